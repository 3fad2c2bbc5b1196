"""Counts, proportions and Huber's loss at known knots, against statsmodels."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import special

import analysis_lib as al
from analysis_lib.models.families import FAMILIES, Family
from analysis_lib.models.fitting import fit_basis

BIRTHS = al.load_dataset("down_syndrome").sample(frac=1, random_state=0)
OPTIONS = {
    "poisson": {"family": "poisson", "exposure": "births"},
    "binomial": {"family": "binomial", "trials": "births"},
    "huber": {"loss": "huber"},
    "gaussian": {},
}


def build_matrix(knots=(31,)):
    return np.column_stack(
        [BIRTHS["age"] ** 0, *((BIRTHS["age"] - t).clip(0) for t in (0, *knots))]
    )


def fit_births(name, knots=(31,)):
    return al.fit_piecewise("cases ~ age", BIRTHS, knots=knots, **OPTIONS[name])


def fit_statsmodels(name, knots=(31,)):
    cases, births = BIRTHS["cases"].to_numpy(), BIRTHS["births"].to_numpy()
    if name == "poisson":
        model = sm.GLM(cases, build_matrix(knots), sm.families.Poisson(), exposure=births)
    else:
        model = sm.GLM(np.c_[cases, births - cases], build_matrix(knots), sm.families.Binomial())
    return model.fit(tol=1e-13)


@pytest.mark.parametrize("name", ["poisson", "binomial"])
def test_fit_matches_statsmodels_with_pearson_dispersion(name):
    fit, expected = fit_births(name), fit_statsmodels(name)
    dispersion = expected.pearson_chi2 / expected.df_resid
    assert_allclose(fit.params, expected.params, rtol=1e-6)
    assert_allclose(fit.bse, expected.bse * np.sqrt(dispersion), rtol=1e-6)
    assert_allclose(fit.predict(), expected.fittedvalues, rtol=1e-6)
    assert_allclose(fit.predict(BIRTHS), expected.fittedvalues, rtol=1e-6)
    assert_allclose(fit.predict(BIRTHS["age"]), expected.predict(build_matrix()), rtol=1e-6)
    assert_allclose(fit.bands()["fit"], expected.fittedvalues, rtol=1e-6)
    assert_allclose(
        [fit.deviance, fit.dispersion, fit.loglik, fit.aic, fit.r2],
        [
            *(expected.deviance, dispersion, expected.llf, expected.aic),
            1 - expected.deviance / expected.null_deviance,
        ],
        rtol=1e-6,
    )


@pytest.mark.parametrize("name", ["poisson", "binomial"])
def test_compare_gives_quasi_likelihood_f_test(name):
    smaller, larger = fit_statsmodels(name), fit_statsmodels(name, (31, 40))
    dispersion = larger.pearson_chi2 / larger.df_resid
    f = (smaller.deviance - larger.deviance) / dispersion
    row = al.compare(fit_births(name), fit_births(name, (31, 40))).iloc[1]
    expected = [f, special.fdtrc(1, larger.df_resid, f), 8 - 2 * larger.llf / dispersion]
    assert_allclose(row[["F", "pvalue", "qaic"]].astype(float), expected, rtol=1e-6)


def test_huber_fit_matches_statsmodels_and_its_test_is_wald_test():
    fit, expected = fit_births("huber"), sm.RLM(BIRTHS["cases"], build_matrix()).fit()
    assert_allclose(fit.params, expected.params, rtol=1e-5)
    # statsmodels multiplies by Huber's small-sample factor, which is under 1 + p / n here.
    assert_allclose(expected.bse / fit.bse.to_numpy(), 1.05, atol=0.05)
    table = al.compare(fit_births("huber", ()), fit, fit_births("gaussian"))
    assert table["pvalue"].iloc[1] == pytest.approx(fit.pvalues["slope change 1"])
    assert table["note"].iloc[2] == "different losses"


@pytest.mark.parametrize("name", OPTIONS)
def test_least_squares_on_linearization_reproduces_fit(name):
    fit = fit_births(name)
    linear = fit_basis(fit.linearize(), fit.basis)
    assert_allclose(linear.params, fit.params, rtol=1e-6)
    assert_allclose(linear.bse, fit.bse, rtol=1e-6)
    assert (fit.linearize().rows == fit.design.rows).all()
    json.dumps(fit.to_dict(), allow_nan=False)


@pytest.mark.parametrize("name", OPTIONS)
def test_batch_of_responses_and_bases_matches_single_fits(name):
    fit = fit_births(name)
    design, responses = fit.design, fit.simulate(3, np.random.default_rng(0))
    matrices = fit.basis.build_columns(design.x, design.axis.encode([25, 35])[:, None])
    batch = fit.model.fit_batch(design, matrices[:, None], responses)
    single = fit.model.fit_batch(design, matrices[1], responses[2])
    assert batch.converged.all()
    assert batch.deviance[1, 2] == pytest.approx(single.deviance)
    assert_allclose(batch.coefficients[1, 2], single.coefficients, rtol=1e-4)


@pytest.mark.parametrize("name", ["poisson", "binomial"])
@pytest.mark.parametrize("dispersion", [1, 3])
def test_draws_have_given_mean_and_dispersion(name, dispersion):
    family, count = FAMILIES[name], 200_000
    draws = family.draw_responses(
        np.full(count, 0.3), np.array(20.0), dispersion, np.random.default_rng(0)
    )
    variance = dispersion * 20 * family.compute_variance(0.3)
    assert draws.mean() == pytest.approx(6, abs=4 * np.sqrt(variance / count))
    assert draws.var() == pytest.approx(variance, rel=0.02)  # four standard errors


X = np.arange(20.0)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (X - 1, {"family": "poisson"}, r"'y' is negative \(-1\) where 'x' is 0"),
        (X / 2, {"family": "poisson"}, r"'y' is fractional \(0.5\).*exposure="),
        (X / 20, {"family": "binomial"}, "fractional.*trials="),
        (X, {"family": "binomial"}, "needs trials=, or a response of 0 and 1"),
        (X, {"family": "binomial", "trials": 10}, "more cases than trials"),
        (X, {"family": "binomial", "trials": X + 0.5}, "'trials' is fractional"),
        (X, {"family": "poisson", "exposure": X - 1}, "exposure cannot be negative"),
        (X, {"family": "poisson", "exposure": X[::-1]}, "exposure is 0 in row 19"),
        (X, {"exposure": "x"}, "exposure= needs family='poisson'"),
        (X, {"family": "poisson", "trials": "x"}, "trials= needs family='binomial'"),
        (X, {"family": "poisson", "weights": "x"}, "cannot take weights"),
        (X, {"family": "poisson", "loss": "huber"}, "needs family='gaussian'"),
        (X, {"family": "gamma"}, "family must be one of"),
        (X > 9, {"family": "binomial"}, "separation.*all 20 rows"),
        (abs(X - 9) > 4, {"family": "binomial"}, "separation"),
    ],
)
def test_invalid_input_is_rejected(y, options, message):
    with pytest.raises(al.InputError, match=message):
        al.fit_piecewise("y ~ x", {"x": X, "y": y}, knots=9.5, **options)
    with pytest.raises(al.InputError, match=message):
        al.find_knots("y ~ x", {"x": X, "y": y}, **options)


def test_category_with_only_zeros_is_named():
    data = {"x": X, "y": X % 2 * X, "group": np.where(X % 2, "a", "b")}
    with pytest.raises(al.InputError, match=r"separation.*group\[T.b\]"):
        al.find_knots("y ~ x + group", data, family="poisson")


@pytest.mark.parametrize("y", [X * (X > 9), (5 + X % 3) * (X < 16)])
def test_run_of_zeros_beyond_searched_knot_has_unbounded_slope(y):
    fit = al.find_knots("y ~ x", {"x": X, "y": y}, family="poisson")
    assert fit.separated
    assert np.isinf(fit.segments["se"]).tolist() == [y[0] == 0, y[-1] == 0]
    assert "(separation)" in repr(fit)


def test_plateau_between_separated_ends_is_not_complete_separation():
    y = [0, 0, 0, *[1, 0] * 7, 1, 1, 1]
    fit = al.find_knots("y ~ x", {"x": X, "y": y}, family="binomial", shape="line-threshold-line")
    assert fit.separated
    assert fit.predict([10])[0] == pytest.approx(0.5, abs=1e-4)


def test_rows_with_missing_or_zero_exposure_are_dropped():
    extra = pd.DataFrame({"age": [20, 21], "births": [0, np.nan], "cases": [0, 3]})
    data = pd.concat([BIRTHS, extra], ignore_index=True)
    fit = al.fit_piecewise("cases ~ age", data, knots=31, **OPTIONS["poisson"])
    assert fit.n_dropped == 2
    assert_allclose(fit.params, fit_births("poisson").params)


def test_plot_shows_proportions():
    ax = fit_births("binomial").plot(Figure().subplots())
    assert ax.get_ylabel() == "cases / births"
    assert ax.lines[0].get_ydata().max() == (BIRTHS["cases"] / BIRTHS["births"]).max()
    assert ax.lines[2].get_ydata().max() == pytest.approx(fit_births("binomial").predict().max())


def test_printed_step_names_first_row_after_it():
    text = " ".join(
        repr(al.fit_piecewise("y ~ x", {"x": X, "y": X % 3}, knots=9, jumps=True)).split()
    )
    assert "on a knot comes before the jump. The first x after the jump: 10." in text


class Gamma(Family):
    """The example in book/using/adding.md."""

    name, link_name = "gamma", "log"

    def apply_link(self, mean):
        return np.log(mean)

    def invert_link(self, predictor):
        return np.exp(predictor.clip(-100, 100))

    def compute_mean_derivative(self, mean):
        return mean

    def compute_variance(self, mean):
        return mean**2

    def compute_unit_deviance(self, observed, predictor, mean):
        return 2 * (observed / mean - 1 - np.log(observed) + predictor)

    def compute_loglik(self, design, deviance):
        shape = design.n / deviance
        constant = shape * np.log(shape) - shape - special.gammaln(shape)
        return design.n * (constant - 0.5) - np.log(design.y).sum()

    def draw_responses(self, mean, denominator, dispersion, rng):
        return rng.gamma(1 / dispersion, mean * dispersion)

    def check_response(self, design):
        if design.y.min() <= 0:
            raise al.InputError(f"family='gamma' needs positive values of {design.response!r}.")


def test_new_family_needs_one_class_and_one_registration(monkeypatch):
    monkeypatch.setitem(FAMILIES, Gamma.name, Gamma())
    x = np.linspace(0, 10, 60)
    y = np.random.default_rng(0).gamma(10, np.exp(0.5 * (x - 6).clip(0)))
    fit = al.find_knots("y ~ x", {"x": x, "y": y}, family="gamma")

    def fit_expected(knot):
        family = sm.families.Gamma(sm.families.links.Log())
        return sm.GLM(y, np.c_[x**0, x, (x - knot).clip(0)], family).fit(tol=1e-12)

    assert_allclose(fit.params, fit_expected(fit.knots[0]).params, atol=1e-6)
    assert fit.deviance <= min(fit_expected(knot).deviance for knot in x[1:-1:2]) + 1e-9
    assert len(al.check_residuals(fit).checks) == 4
    results = al.cross_validate_shapes(
        "y ~ x", {"x": x, "y": y}, family="gamma", degrees=[2], folds=3, repeats=1, rng=0
    )
    assert results["bend"].r2 > results["line"].r2
    assert "log scale" in repr(fit)
