"""compare, check_residuals and cross_validate accept every kind of fit."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import signal

import analysis_lib as al

CARS, BIRTHS = al.load_dataset("mtcars"), al.load_dataset("down_syndrome")
SPLITS = {"folds": 3, "repeats": 1, "rng": 0}
POISSON = {"family": "poisson", "exposure": "births"}
BINOMIAL = {"family": "binomial", "trials": "births"}


def test_broken_line_compares_like_same_searched_fit():
    fits = al.fit_broken_line("mpg ~ wt", CARS), al.find_knots("mpg ~ wt", CARS)
    table = al.compare(*fits)
    assert_allclose(*table[["n_params", "rss", "sigma", "loglik", "bic"]].to_numpy())
    assert table["note"].iloc[1].startswith("searched knot")


@pytest.mark.parametrize("function", [al.compare, al.check_residuals, al.cross_validate])
def test_non_fit_argument_is_rejected(function):
    with pytest.raises(al.InputError, match=r"takes fitted models.*not DataFrame"):
        function(CARS)


def test_fits_of_different_families_or_exposures_are_rejected():
    fit = partial(al.fit_piecewise, "cases ~ age", BIRTHS, knots=[])
    with pytest.raises(al.InputError, match="different families"):
        al.compare(fit(), fit(**POISSON))
    with pytest.raises(al.InputError, match="different exposures"):
        al.compare(fit(family="poisson"), fit(**POISSON))


@pytest.mark.parametrize(
    ("fitter", "data"),
    [
        (partial(al.fit_piecewise, "mpg ~ wt + C(am)", knots=3), CARS),
        (partial(al.find_knots, "mpg ~ wt + hp", min_size=5), CARS),
        (partial(al.find_knots, "mpg ~ wt", shape="quadratic-threshold"), CARS),
        (partial(al.find_knots, "mpg ~ wt", loss="huber"), CARS),
        (partial(al.fit_broken_line, "mpg ~ wt", shape="line-threshold"), CARS),
        (partial(al.fit_broken_line, "mpg ~ wt + 0", shape="line-threshold"), CARS),
        (partial(al.find_knots, "cases ~ age", **POISSON), BIRTHS),
        (partial(al.find_knots, "cases ~ age", **BINOMIAL), BIRTHS),
        (partial(al.fit_mixed, "response ~ time + (1 | subject)"), al.load_dataset("growth")),
    ],
)
def test_cross_validation_of_fit_matches_its_fit_function(fitter, data):
    fit = fitter(data)
    result, expected = (al.cross_validate(model, data, **SPLITS) for model in (fit, fitter))
    assert_allclose(result.predictions, expected.predictions, rtol=1e-5)
    assert result.r2 == pytest.approx(expected.r2, rel=1e-5)
    assert al.cross_validate(fit, **SPLITS).nobs == len(data)
    assert repr(al.check_residuals(fit)).startswith("Residual checks")


def test_cross_validate_rejects_fit_with_covariance_or_another_table():
    with pytest.raises(al.InputError, match="cov="):
        al.cross_validate(al.fit_broken_line("mpg ~ wt", CARS, cov=np.eye(32)))
    with pytest.raises(al.InputError, match="the table that the fit came from"):
        al.cross_validate(al.find_knots("mpg ~ wt", CARS), CARS[::-1])


def test_held_out_deviance_matches_statsmodels():
    family, matrix = sm.families.Poisson(), np.vander(BIRTHS["age"], 3)
    y, births = BIRTHS["cases"].to_numpy(), BIRTHS["births"].to_numpy()
    expected = np.empty(len(y))
    for row in range(len(y)):
        kept = np.arange(len(y)) != row
        fit = sm.GLM(y[kept], matrix[kept], family, exposure=births[kept]).fit(tol=1e-12)
        expected[row] = births[row] * np.exp(matrix[row] @ fit.params)
    result = al.cross_validate("cases ~ age + I(age^2)", BIRTHS, folds="loo", **POISSON)
    assert_allclose(result.predictions[0], expected, rtol=1e-5)
    null = family.deviance(y, births * y.sum() / births.sum())
    assert result.r2 == pytest.approx(1 - family.deviance(y, expected) / null, rel=1e-5)


@pytest.mark.parametrize("options", [POISSON, BINOMIAL, {"loss": "huber"}], ids=str)
def test_shapes_match_separate_cross_validations(options):
    results = al.cross_validate_shapes("cases ~ age", BIRTHS, degrees=[2], **options, **SPLITS)
    fitters = {
        "line": partial(al.fit_piecewise, knots=[]),
        "curve": partial(al.fit_piecewise, knots=[], degree=2),
        "bend": al.find_knots,
        "step": partial(al.find_knots, jumps=True),
    }
    for name, fitter in fitters.items():
        expected = al.cross_validate(partial(fitter, "cases ~ age", **options), BIRTHS, **SPLITS)
        assert results[name].r2 == pytest.approx(expected.r2, rel=1e-5)
        assert np.isfinite(results[name].interval(expected)).all()


def test_sparse_binary_data_and_rare_category_give_finite_scores():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": np.arange(40), "y": rng.random(40) < 0.2, "g": ["a"] * 39 + ["b"]})
    results = al.cross_validate_shapes("y ~ x + g", data, family="binomial", **SPLITS)
    assert all(-20 < result.r2 < 1 and result.n_unseen == 1 for result in results.values())


@pytest.mark.parametrize("correlation", [0, 0.8])
def test_check_residuals_detects_correlation_only_where_it_exists(correlation):
    rng = np.random.default_rng(0)
    noise = signal.lfilter([1], [1, -correlation], rng.normal(size=200))
    data = pd.DataFrame({"time": np.arange(200) % 20, "id": np.arange(200) // 20, "x": range(200)})
    data = data.assign(
        y=noise + rng.normal(size=10)[data["id"]], count=rng.poisson(2 * np.exp(noise / 2))
    )
    counts = al.fit_piecewise("count ~ x", data, knots=[], family="poisson")
    for fit in (counts, al.fit_mixed("y ~ time + (1 | id)", data)):
        assert ("serial correlation" in al.check_residuals(fit).problems) == bool(correlation)


def test_searched_mixed_fit_is_accepted():
    growth, formula = al.load_dataset("growth"), "response ~ time + (1 | subject)"
    fit = al.find_knots(formula, growth)
    table = al.compare(al.fit_mixed(formula, growth, reml=False), fit)
    assert table["n_params"].tolist() == [4, 6]
    assert table["note"].iloc[1].startswith("searched knot")
    assert "serial correlation" in al.check_residuals(fit).problems  # the slopes vary by subject
    expected = al.cross_validate(partial(al.find_knots, formula), growth, **SPLITS)
    assert al.cross_validate(fit, growth, **SPLITS).r2 == expected.r2
