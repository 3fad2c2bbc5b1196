"""The fit: hard cases, units, dropped rows, bad input, and how it prints and plots."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import analysis_lib as al
from analysis_lib.search.hinge_scan import HINGE_SHAPES


def get_text(result):
    return " ".join(repr(result).split())


@pytest.mark.parametrize(
    ("name", "knot", "rss", "ends"),
    [
        ("local_optimum", 8.2018, 8.61951, (4.75, 23.07)),
        ("mostly_zero_x", 3.5541, 8.83358, (2.545, 4.870)),
    ],
)
def test_fit_matches_reference_on_local_optima_and_ties(load_case, name, knot, rss, ends):
    fit = al.fit_broken_line("y ~ x", load_case(name))
    assert (fit.knot, fit.rss) == pytest.approx((knot, rss), abs=5e-5)
    assert fit.confidence_set() == [pytest.approx(ends, abs=0.005)]


@pytest.mark.parametrize("x", ["time", "minute", "unix_s", "unix_ns"])
def test_fit_is_invariant_to_time_units(load_case, x):
    table = load_case("timestamps").assign(time=lambda t: pd.to_datetime(t["time"]))
    fit = al.fit_broken_line(f"y ~ {x}", table)
    start, minute = table[x][0], table[x][1] - table[x][0]
    (ends,) = fit.confidence_set()
    minutes = [(position - start) / minute for position in (fit.knot, *ends)]
    assert minutes == pytest.approx([24.8323, 23.74, 25.78], abs=0.01)
    assert fit.rss == pytest.approx(2.92331, abs=5e-6)
    assert fit.pvalue(ends[0]) == pytest.approx(0.05, abs=1e-4)
    assert fit.predict([fit.knot]) == pytest.approx([fit.height])
    assert fit.confidence_region(method="af")["knot"].dtype.kind == ("M" if x == "time" else "f")


def test_fit_is_invariant_to_order_of_tied_rows(load_case):
    fit = al.fit_broken_line("y ~ x", load_case("shuffled_ties").iloc[::-1])
    assert (fit.knot, fit.rss) == pytest.approx((3.7337, 5.6447), abs=5e-5)
    assert fit.pvalue() == pytest.approx(0.00053, abs=5e-6)


def test_repr_uses_seeded_simulation_for_large_pvalue(load_case):
    fit, repeated = (al.fit_broken_line("y ~ x", load_case("straight_line")) for _ in range(2))
    assert fit.pvalue() == pytest.approx(0.255, abs=5e-4)
    assert fit.evidence == repeated.evidence
    assert (
        "no clear evidence against the null hypothesis of one straight line: p = 0.22"
        in get_text(fit)
    )
    assert fit.confidence_set() == [(-np.inf, np.inf)]


def test_repr_reports_influential_point(load_case):
    fit = al.fit_broken_line("y ~ x", load_case("last_point_only"))
    assert fit.flat_stretches == ((220, 260),)
    assert fit.rss == pytest.approx(0.0013033, abs=5e-8)
    assert fit.pvalue(250) == 1
    assert "(220 to 260)" in get_text(fit)
    assert "One point carries the break" in get_text(fit)


def test_repr_reports_residual_problems(load_case):
    assert "serial correlation" in get_text(
        al.fit_broken_line("y ~ x", load_case("autocorrelated_line"))
    )


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x + z + 0"])
@pytest.mark.parametrize("shape", HINGE_SHAPES[1:])
def test_threshold_estimates_use_original_units_and_are_symmetric(shape, formula):
    rng = np.random.default_rng(1)
    x, z, side = 1e4 + 50 * rng.random(30), rng.random(30), 1 if shape == "threshold-line" else -1
    height = 0 if "0" in formula else 7
    y = height + 0.3 * np.maximum(side * (x - 10_020), 0) + 2 * z + 1e-4 * rng.standard_normal(30)
    table = pd.DataFrame({"x": x, "y": y, "z": z})
    fit = al.fit_broken_line(formula, table, shape=shape)
    expected = [10_020, height, *[0, 0.3 * side][::side], 2]
    assert [fit.knot, *fit.params] == pytest.approx(expected, abs=1e-3)
    assert fit.predict(table) == pytest.approx(fit.predict())
    assert fit.predict() + fit.residuals == pytest.approx(y)
    mirror = al.fit_broken_line(formula, table.assign(x=-x), shape=HINGE_SHAPES[1 + (side < 0)])
    assert mirror.pvalue(-10_020) == pytest.approx(fit.pvalue(10_020), rel=1e-4)


def test_zero_threshold_knot_is_infinite_for_constant_response():
    table = {"x": np.arange(8.0), "y": [5.2, 5.1, 5.3, 4.9, 5.0, 4.8, 4.9, 4.7]}
    fit = al.fit_broken_line("y ~ x + 0", table, shape="threshold-line")
    assert (fit.knot, fit.slopes) == (-np.inf, (0, 0))
    assert fit.predict([3.5]) == pytest.approx([np.mean(table["y"])])
    assert fit.confidence_set()[0][0] == -np.inf


def test_dropped_rows_are_removed_from_weights_and_covariance(load_case):
    table = load_case("missing_values")
    is_complete = table.notna().all(axis=1).to_numpy()
    assert "2 dropped" in get_text(al.fit_broken_line("y ~ x", table))
    steps = np.arange(len(table))
    weights, cov = 1.0 + steps, 0.5 ** np.abs(steps - steps[:, None]) + np.diag(steps)
    for name, full_value, subset in (
        ("weights", weights, weights[is_complete]),
        ("cov", cov, cov[is_complete][:, is_complete]),
    ):
        fit = al.fit_broken_line("y ~ x", table, **{name: full_value})
        clean = al.fit_broken_line("y ~ x", table[is_complete], **{name: subset})
        assert (fit.n_dropped, fit.rss, fit.pvalue(9)) == (2, clean.rss, clean.pvalue(9))


def test_problems_control_error_rate_under_correct_covariance():
    table, cov = al.load_dataset("drinking_survey"), al.load_dataset("drinking_survey_cov")
    fit_survey = partial(al.fit_broken_line, "log_odds ~ year", cov=cov, variance_known=True)
    studies = np.random.default_rng(0).multivariate_normal(fit_survey(table).predict(), cov, 20)
    fits = [fit_survey(table.assign(log_odds=study)) for study in studies]
    assert sum(bool(fit.problems) for fit in fits) <= 3  # 98% of Binomial(20, 0.05)


def test_problems_detect_misspecified_covariance(load_case):
    fit = al.fit_broken_line("y ~ x", load_case("autocorrelated_line"), cov=np.eye(80))
    assert "serial correlation" in fit.problems
    assert "do not rely on" in " ".join(str(fit).split())


def test_fit_rejects_four_rows(load_case):
    with pytest.raises(al.InputError, match=r"Too few points.*at least 5 complete rows"):
        al.fit_broken_line("y ~ x", load_case("four_points"))


_X = np.arange(6.0)
_TABLE = {"x": _X, "y": [0.1, 1, 2.2, 1.9, 1, 0.2], "perfect": abs(_X - 2.5), "two": _X // 3}


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"cov": np.eye(5)}, "wrong size"),
        ("y ~ x", {"cov": np.eye(6) + np.eye(6, k=1)}, "not symmetric"),
        ("y ~ x", {"cov": np.ones((6, 6))}, "not positive definite"),
        ("y ~ x", {"weights": _X - 1}, "negative"),
        ("y ~ x", {"shape": "LL"}, "shape must be one of"),
        ("y ~ x", {"variance_known": 0.25}, "True or False"),
        ("y ~ x + 0", {}, "need an intercept"),
        ("y ~ two", {}, "3 distinct values"),
        ("perfect ~ x", {}, "fit is perfect"),
    ],
)
def test_fit_rejects_invalid_arguments(formula, options, message):
    with pytest.raises(al.InputError, match=message):
        al.fit_broken_line(formula, _TABLE, **options)


def test_known_variance_allows_perfect_fit():
    fit = al.fit_broken_line("perfect ~ x", _TABLE, weights=np.full(6, 100), variance_known=True)
    ((low, high),) = fit.confidence_set()
    assert 2.3 < low < fit.knot < high < 2.7


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.pvalue(method="exact"), "method must be"),
        (lambda fit: fit.pvalue([1, 2]), "one value"),
        (lambda fit: fit.pvalue(np.nan), "finite value"),
        (lambda fit: fit.pvalue(height=1), "one value"),
        (lambda fit: fit.pvalue(1, "high"), "height must be"),
        (lambda fit: fit.pvalue(1, 1), "fixes the height at zero"),
        (lambda fit: fit.confidence_region(), "fixes the height at zero"),
        (lambda fit: fit.confidence_set(95), "level must"),
    ],
)
def test_methods_reject_invalid_arguments(call, message):
    with pytest.raises(al.InputError, match=message):
        call(al.fit_broken_line("y ~ x + 0", _TABLE, shape="line-threshold"))


def test_plotted_region_contains_corner_with_covariate():
    fit = al.fit_broken_line("mpg ~ wt + hp", al.load_dataset("mtcars"))
    ax = fit.plot(Figure().subplots())
    corner = ax.lines[1].get_xydata()[1]
    assert corner[0] == fit.knot
    assert ax.collections[0].get_paths()[0].contains_point(corner)


def test_plotted_pvalues_match_fit(load_case):
    fit = al.fit_broken_line("y ~ x", load_case("local_optimum"))
    knot, pvalue = fit.plot(Figure().subplots(), kind="pvalue").lines[0].get_xydata()[100]
    assert pvalue == pytest.approx(fit.pvalue(knot))


@pytest.mark.parametrize(
    ("formula", "shape", "expected"),
    [
        ("y ~ x", "line-line", "one straight line"),
        ("y ~ x", "line-threshold", "a flat line"),
        ("y ~ x + 0", "line-threshold", "a line at zero"),
    ],
)
def test_output_names_null_hypothesis(formula, shape, expected):
    fit = al.fit_broken_line(formula, _TABLE, shape=shape)
    assert f"null hypothesis of {expected}:" in get_text(fit)
    assert fit.to_dict()["null_hypothesis"] == expected
