"""Coverage from the critical curve, against a fit of each data set."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import analysis_lib as al
from analysis_lib.reproduction.coverage import generate_random_model

X = np.array([8.6, 1.0, 1.1, 1.3, 1.7, 2.4, 3.9, 5.7, 7.6, 8.4])


@pytest.mark.parametrize(("n", "knot"), [(10, 3.0), (10, 8.5), (10, 0.0), (5, 1.5)])
def test_coverage_matches_individual_fits(n, knot):
    x, errors = X[:n], np.random.default_rng(n).standard_t(3, (120, n))
    truth = -np.minimum(x - knot, 0) + 0.5 * np.maximum(x - knot, 0)
    fits = [al.fit_broken_line("y ~ x", {"x": x, "y": truth + 0.7 * e}) for e in errors]
    model = {"knot": knot, "slopes": (-1, 0.5), "sigma": 0.7, "n_resamples": len(errors)}
    for level in (0.8, 0.95):
        result = al.simulate_coverage(x, **model, level=level, errors=lambda *_: errors)
        for method in ("clr", "af"):
            accepted = [fit.pvalue(knot, method=method) > 1 - level for fit in fits]
            assert getattr(result, method) == np.mean(accepted)


@pytest.mark.parametrize("change", [1, 10])
def test_coverage_is_nominal_with_five_rows(change):
    result = al.simulate_coverage(range(5), knot=1.8, slopes=(0, change), n_resamples=10**6, rng=1)
    assert result.clr == pytest.approx(0.95, abs=4 * result.mc_error)


def test_stored_coverage_table_is_nominal_and_reproducible():
    table = al.load_study("coverage_table")
    assert table.groupby("n").size().to_dict() == {10: 100, 30: 100, 100: 100}
    assert table["clr"].between(0.949, 0.954).all()
    for n, model, *stored in table.loc[table.groupby("n")["af"].idxmin()].itertuples(index=False):
        result = al.simulate_coverage(**generate_random_model(n, model), n_resamples=50_000, rng=1)
        assert [result.clr, result.af] == pytest.approx(stored[1:], abs=4 * result.mc_error)


@pytest.mark.parametrize("variance_known", [False, True])
def test_fit_coverage_is_nominal_with_shape_covariate_and_weights(variance_known):
    options = {"shape": "line-threshold", "weights": "gear", "variance_known": variance_known}
    fit = al.fit_broken_line("mpg ~ wt + hp", al.load_dataset("mtcars"), **options)
    result = al.simulate_fit_coverage(fit, errors="normal", rng=1)
    assert 0.95 - 3 * result.mc_error < result.clr < 0.954 + 3 * result.mc_error


def test_fit_coverage_is_low_under_correlated_errors(load_case):
    fit = al.fit_broken_line("y ~ x", load_case("autocorrelated_line"))
    assert al.simulate_fit_coverage(fit, n_resamples=5_000, rng=1).clr < 0.8


def test_coverage_is_invariant_to_workers_and_row_order():
    model = {"knot": 3, "slopes": (-1, 0.5), "n_resamples": 20_000, "rng": 1}
    with ThreadPoolExecutor(2) as pool:
        pooled = al.simulate_coverage(X[::-1], **model, workers=pool)
    assert vars(pooled) == vars(al.simulate_coverage(X, **model))
    assert f"{pooled.clr:.1%}" in repr(pooled)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": X[:4]}, "at least 5"),
        ({"x": [*X, np.nan]}, "missing value"),
        ({"x": 3}, "x must be a list"),
        ({"knot": np.nan}, "knot must be"),
        ({"slopes": (1,)}, "slopes must be"),
        ({"slopes": (0, [1])}, "slopes must be"),
        ({"sigma": 0}, "sigma must be"),
        ({"level": 95}, "level must"),
        ({"errors": lambda rng, size: np.zeros(3)}, "of shape"),
    ],
)
def test_simulate_coverage_rejects_invalid_arguments(change, message):
    with pytest.raises(al.InputError, match=message):
        al.simulate_coverage(**{"x": X, "knot": 3, "slopes": (-1, 0.5)} | change)
