from itertools import product

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import analysis_lib as al
from analysis_lib.inference.model_tests.bootstrap import _make_parametric_noise


def test_parametric_null_of_linear_model_is_f_distributed():
    cars = al.load_dataset("mtcars")
    test = al.bootstrap_test("mpg ~ wt", "mpg ~ wt + drat + gear", cars, errors="normal", rng=0)
    f = np.expm1(np.append(test.null_distribution, test.statistic) / 32) * 28 / 2
    assert stats.kstest(f[:-1], stats.f(2, 28).cdf).pvalue > 0.001
    assert abs(test.pvalue - stats.f.sf(f[-1], 2, 28)) < 3 * test.mc_error
    assert not test.exact


def test_balanced_treatment_gives_t_test_on_subject_means(simulate_subjects):
    table = simulate_subjects(0, 8, sd=5, rows=(6, 7))
    test = al.bootstrap_test(
        "y ~ (1 | id)",
        "y ~ trt + (1 | id)",
        table.eval("y = y / time.max() + id"),
        errors="normal",
        rng=0,
    )
    assert stats.kstest(np.expm1(test.null_distribution / 8) * 6, stats.f(1, 6).cdf).pvalue > 0.001


def test_variance_test_has_exact_point_mass_at_zero():
    """With k groups of m, the ML variance is zero when F is below k / (k - 1)."""
    rng = np.random.default_rng(1)
    y = rng.normal(size=(6, 4)) + 0.8 * rng.normal(size=(6, 1))
    table = pd.DataFrame({"y": y.ravel(), "g": np.repeat(range(6), 4)})
    test = al.bootstrap_test(
        "y ~ 1", "y ~ (1 | g)", table, errors="normal", n_resamples=4000, rng=0
    )
    zeros = int(np.sum(test.null_distribution == 0))
    assert stats.binomtest(zeros, 4000, stats.f.cdf(6 / 5, 5, 18)).pvalue > 0.001
    assert abs(test.pvalue - stats.f_oneway(*y).pvalue) < 3 * test.mc_error
    flat = table.assign(y=(y - y.mean(axis=1, keepdims=True)).ravel())
    assert al.bootstrap_test("y ~ 1", "y ~ (1 | g)", flat, n_resamples=99).pvalue == 1


def test_simulated_responses_have_null_covariance(simulate_subjects):
    table = simulate_subjects(2).sort_values("y")
    fit = al.fit_mixed("y ~ time + (time | id) + (1 | item)", table, reml=False)
    sd, r = fit.variances["sd"].to_numpy(), fit.correlations["correlation"][0]
    time, (person, item) = table["time"].to_numpy(), (table[g].to_numpy() for g in ("id", "item"))
    own = (
        sd[0] ** 2 + r * sd[0] * sd[1] * (time[:, None] + time) + sd[1] ** 2 * np.outer(time, time)
    )
    expected = (person[:, None] == person) * own + (item[:, None] == item) * sd[2] ** 2
    expected += sd[3] ** 2 * np.eye(len(table))
    noise = _make_parametric_noise(fit)[2](np.random.default_rng(0), 20_000)
    whitened = np.linalg.solve(np.linalg.cholesky(expected), noise)
    assert np.abs(np.cov(whitened) - np.eye(len(table))).max() < 5 * np.sqrt(2 / 20_000)


def test_non_nested_models_are_simulated_from_null_mean():
    cars, rng = al.load_dataset("mtcars"), np.random.default_rng(1)
    test = al.bootstrap_test(
        "mpg ~ hp", "mpg ~ disp", cars, errors="normal", n_resamples=3000, rng=0
    )
    line = stats.linregress(cars["hp"], cars["mpg"])
    mean = line.intercept + line.slope * cars["hp"].to_numpy()
    y = rng.normal(mean, np.std(cars["mpg"] - mean), (3000, 32))
    rss = [np.polyfit(cars[x], y.T, 1, full=True)[1] for x in ("hp", "disp")]
    assert stats.ks_2samp(test.null_distribution, 32 * np.log(rss[0] / rss[1])).pvalue > 0.001
    assert np.isnan(test.naive_pvalue)


def test_wild_bootstrap_flips_whole_groups(simulate_subjects):
    table, formulas = simulate_subjects(3, 4), ("y ~ time + (1 | id)", "y ~ time + dose + (1 | id)")
    test = al.bootstrap_test(*formulas, table, errors="robust", n_resamples=200, rng=0)
    mean, expected = test.null_fit.predict(population=True), []
    for signs in product([1], *[[1, -1]] * 3):
        flipped = table.assign(y=mean + np.array(signs)[table["id"]] * (table["y"] - mean))
        null, alternative = (al.fit_mixed(f, flipped, reml=False).loglik for f in formulas)
        expected.append(2 * (alternative - null))
    close = np.abs(test.null_distribution[:, None] - expected) < 1e-6
    assert close.any(axis=0).all()
    assert close.any(axis=1).all()
    assert test.smallest_pvalue > 0.05


@pytest.mark.parametrize(
    ("null", "alternative", "permute", "method"),
    [
        ("time + (1 | id)", "time + trt + (1 | id)", "trt", "permutation"),
        ("time + (1 | id)", "time + trt + (1 | id)", None, "wild bootstrap"),
        ("(1 | id)", "time + (1 | id)", "time", "wild bootstrap"),
        ("(1 | id) + (1 | item)", "trt + (1 | id) + (1 | item)", "trt", "wild bootstrap"),
        ("time + (1 | id)", "time + (time | id)", "time", "safeguarded bootstrap"),
        ("time + (1 | id)", "time + (time | id) + (1 | site)", None, "safeguarded bootstrap"),
        ("time", "time + (1 | id)", None, "wild bootstrap"),
        ("(1 | id)", "(1 | id) + (1 | site)", None, "wild bootstrap"),
        ("(1 | site)", "(1 | site/id)", None, "parametric bootstrap"),
        ("1", "time", "time", "autoregressive bootstrap"),
        ("1", "C(item)", None, "wild bootstrap"),
    ],
)
def test_robust_model_test_selects_method_from_design(
    simulate_subjects, null, alternative, permute, method
):
    formulas = f"y ~ {null}", f"y ~ {alternative}"
    test = al.robust_model_test(
        *formulas, simulate_subjects(4), permute=permute, n_resamples=39, rng=0
    )
    assert test.method == method
    assert test.method in test._repr_html_().lower()
    assert test.to_dict()["pvalue"] == test.pvalue
    assert str(test.n_resamples) in test.describe_methods()
    assert test.plot(Figure().subplots()).patches


def test_series_column_is_independent_of_term_order(load_case):
    table = load_case("autocorrelated_line")
    table = table.assign(dose=np.random.default_rng(0).normal(size=len(table)), arm=["a", "b"] * 40)
    tests = [
        al.robust_model_test(f"y ~ {null}", f"y ~ {null} + I(x^2) + I(x^3)", table, rng=0)
        for null in ("x + dose + arm", "dose + arm + x", "arm + x + dose")
    ]
    assert all("serially correlated in 'x'" in test.null_hypothesis for test in tests)
    assert len({test.pvalue for test in tests}) == 1
    assert tests[0].naive_pvalue < 0.05 < tests[0].pvalue


def test_invalid_model_pair_raises_input_error(simulate_subjects):
    table = simulate_subjects(5)
    with pytest.raises(al.InputError, match="random parts differ"):
        al.bootstrap_test("y ~ (1 | site)", "y ~ (1 | site/id)", table, errors="robust")
    with pytest.raises(al.InputError, match="different responses"):
        al.bootstrap_test("y ~ 1", "dose ~ time", table)
    with pytest.raises(al.InputError, match="formula as text"):
        al.bootstrap_test(al.fit_mixed("y ~ (1 | id)", table), "y ~ time + (1 | id)", table)
