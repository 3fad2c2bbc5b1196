"""The robust methods, against measured error rates, invariances and exact special cases.

The error rates here are coarse guards. benchmarks/studies measures them closely.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import analysis_lib as al
from benchmarks.studies._noise import build_bend, draw_errors, draw_x


def simulate_series(rng, n=60, noise="normal", strength=0.0, spacing="even"):
    x = draw_x(rng, n, spacing)
    bend, _ = build_bend(x, 0.5, strength)
    return pd.DataFrame({"x": x, "y": bend + draw_errors(rng, x, noise)})


def compute_pvalue(data, formula="y ~ x", **options):
    return al.calibrate_breakpoint(formula, data, **{"n_resamples": 99, "rng": 1} | options).pvalue


@pytest.mark.parametrize(
    ("noise", "spacing"),
    [("fanning", "uneven"), ("AR(1) 0.7", "even"), ("shared at each x", "tied")],
)
def test_calibrate_controls_error_rate_where_normal_errors_do_not(noise, spacing):
    rng = np.random.default_rng(1)
    lines = [simulate_series(rng, noise=noise, spacing=spacing) for _ in range(200)]
    assert np.mean([compute_pvalue(data, rng=rng) <= 0.05 for data in lines]) <= 0.10
    assert (
        np.mean([compute_pvalue(data, rng=rng, errors="normal") <= 0.05 for data in lines]) >= 0.2
    )


def test_calibrate_retains_power_under_normal_errors():
    rng = np.random.default_rng(2)
    bends = [simulate_series(rng, strength=3.5) for _ in range(150)]
    robust, normal = (
        sum(compute_pvalue(d, errors=e) <= 0.05 for d in bends) for e in ("robust", "normal")
    )
    assert robust >= 0.85 * normal


def test_calibrate_controls_error_rate_and_detects_late_bend_in_long_series():
    rng = np.random.default_rng(3)
    assert (
        sum(compute_pvalue(simulate_series(rng, 1500, "AR(1) 0.7")) <= 0.05 for _ in range(50)) <= 6
    )
    data = simulate_series(rng, 20_000)
    data["y"] += 0.2 * np.maximum(np.arange(20_000) - 19_950, 0)
    assert compute_pvalue(data) == 0.01


def test_intervals_cover_under_ar1():
    rng, sets, slopes, textbook = np.random.default_rng(4), [], [], []
    for _ in range(80):
        data = simulate_series(rng, 40, "AR(1) 0.7", strength=12)
        test = al.calibrate_breakpoint("y ~ x", data, n_resamples=99, rng=rng)
        sets.append(any(low <= 0.5 <= high for low, high in test.confidence_set()))
        for outcomes, table in (
            (slopes, al.robust_segments(test.fit)),
            (textbook, test.fit.segments),
        ):
            outcomes.append(table["low"].iloc[0] <= 0 <= table["high"].iloc[0])
    assert min(np.mean(sets), np.mean(slopes)) >= 0.86
    assert np.mean(textbook) <= 0.75


@pytest.mark.parametrize("name", ["shuffled_ties", "mostly_zero_x", "autocorrelated_line"])
def test_calibrate_is_invariant_to_row_order_units_and_workers(load_case, name):
    data = load_case(name)
    first = al.calibrate_breakpoint("y ~ x", data, n_resamples=1999, rng=5)
    other = data.sample(frac=1, random_state=0).assign(
        x=lambda d: d.x * 60 + 1e6, y=lambda d: d.y * 9
    )
    second = al.calibrate_breakpoint("y ~ x", other, n_resamples=1999, rng=5, workers=2)
    assert second.pvalue == first.pvalue
    ends = (np.array(second.confidence_set()) - 1e6) / 60
    np.testing.assert_allclose(ends, first.confidence_set(), rtol=1e-3)


@pytest.mark.parametrize("name", ["autocorrelated_line", "straight_line"])
def test_calibrate_returns_unbounded_set_for_line(load_case, name):
    test = al.calibrate_breakpoint("y ~ x", load_case(name), rng=1)
    assert test.naive_pvalue < 0.05 < test.pvalue
    assert (test.confidence_set()[0][0], test.confidence_set()[-1][1]) == (-np.inf, np.inf)


@pytest.mark.parametrize("name", ["local_optimum", "mostly_zero_x", "shuffled_ties"])
@pytest.mark.parametrize("shape", ["line-line", "line-threshold"])
def test_normal_set_matches_exact_set(load_case, name, shape):
    data = load_case(name)
    test = al.calibrate_breakpoint("y ~ x", data, shape=shape, errors="normal", rng=1)
    exact = al.fit_broken_line("y ~ x", data, shape=shape)
    assert test.knot == pytest.approx(exact.knot)
    assert test.fit.rss == pytest.approx(exact.rss)
    assert test.fit.segments["slope"].tolist() == pytest.approx(list(exact.slopes))
    for end in np.ravel(test.confidence_set()):
        assert np.isinf(end) or exact.pvalue(end) == pytest.approx(0.05, abs=0.025)


@pytest.mark.parametrize("errors", ["robust", "normal"])
def test_bounds_control_error_rate_for_clamped_line(errors):
    rng, x = np.random.default_rng(8), np.linspace(0, 1, 200)
    lines = [
        pd.DataFrame({"x": x, "y": (6 * x + rng.normal(size=200)).clip(max=5)}) for _ in range(60)
    ]
    assert sum(compute_pvalue(data, errors=errors) <= 0.05 for data in lines) >= 20
    assert sum(compute_pvalue(data, errors=errors, bounds=(None, 5)) <= 0.05 for data in lines) <= 7


@pytest.mark.parametrize(("n", "row", "size"), [(60, 59, 8), (60, 0, 50), (20, 19, -15)])
def test_calibrate_resists_and_reports_end_outlier(n, row, size):
    rng, tests = np.random.default_rng(12), []
    for _ in range(60):
        data = simulate_series(rng, n)
        data.loc[row, "y"] += size
        tests.append(al.calibrate_breakpoint("y ~ x", data, n_resamples=99, rng=rng))
    assert np.mean([test.pvalue <= 0.05 for test in tests]) <= 0.10
    assert np.mean([test.carried_by is not None for test in tests]) >= 0.9


def test_robust_segments_converge_to_least_squares_errors():
    fit = al.fit_piecewise(
        "y ~ x", simulate_series(np.random.default_rng(9), 3000, strength=20), knots=0.5
    )
    np.testing.assert_allclose(al.robust_segments(fit)["se"], fit.segments["se"], rtol=0.25)


def test_robust_f_test_controls_error_rate_and_detects_bend():
    rng = np.random.default_rng(10)

    def run_test(data):
        fits = (al.fit_piecewise("y ~ x", data, knots=knots) for knots in ([], [0.5]))
        return al.robust_f_test(*fits, n_resamples=99, rng=rng)

    lines = [run_test(simulate_series(rng, noise="AR(1) 0.7")) for _ in range(150)]
    assert np.mean([t.pvalue <= 0.05 for t in lines]) <= 0.10
    assert np.mean([t.textbook_pvalue <= 0.05 for t in lines]) >= 0.25
    assert run_test(simulate_series(rng, strength=8)).pvalue == 0.01


def test_robust_f_test_rejects_searched_knot(load_case):
    data = load_case("local_optimum")
    with pytest.raises(al.InputError, match="searched"):
        al.robust_f_test(al.fit_piecewise("y ~ x", data, knots=[]), al.find_knots("y ~ x", data))


@pytest.mark.parametrize(
    ("noise", "spacing", "problem"),
    [
        ("AR(1) 0.4", "even", "serial correlation"),
        ("fanning", "even", "uneven spread"),
        ("skewed", "even", "skew"),
        ("heavy-tailed", "even", "heavy tails"),
        ("shared at each x", "tied", "errors shared at the same x"),
    ],
)
def test_check_residuals_detects_each_violation(noise, spacing, problem):
    rng = np.random.default_rng(11)

    def count_detections(kind):
        fits = (
            al.find_knots("y ~ x", simulate_series(rng, 200, kind, 8, spacing)) for _ in range(40)
        )
        return sum(problem in al.check_residuals(fit).problems for fit in fits)

    assert count_detections(noise) >= 34
    assert count_detections("normal") <= 6


def test_check_residuals_moments_match_scipy(load_case):
    fit = al.find_knots("y ~ x", load_case("autocorrelated_line"))
    values = al.check_residuals(fit).table.set_index("measure")["value"]
    assert values["skewness"] == pytest.approx(stats.skew(fit.residuals))
    assert values["excess kurtosis"] == pytest.approx(stats.kurtosis(fit.residuals))


@pytest.mark.parametrize("row_count", [250, 251, 300, 374, 375, 500, 626])
def test_check_residuals_detects_serial_correlation_at_every_run_length(row_count):
    rng = np.random.default_rng(row_count)
    for noise, expected in (("normal", False), ("AR(1) 0.7", True)):
        fit = al.fit_piecewise("y ~ x", simulate_series(rng, row_count, noise), knots=0.5)
        assert ("serial correlation" in al.check_residuals(fit).problems) == expected
