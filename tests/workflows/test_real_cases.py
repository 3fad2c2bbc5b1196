"""Series for which a one-bend model is wrong, each with its expected result."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from statsmodels.datasets import nile

import analysis_lib as al


@pytest.fixture
def analyse_case(case_directory):
    def run_analysis(name, formula="y ~ x", **options):
        table = al.read_table(case_directory / f"{name}.csv")
        return al.analyse_breakpoint(formula, table, n_resamples=999, rng=1, **options)

    return run_analysis


def is_covered(analysis, quantity, value):
    return (
        analysis.estimates.loc[quantity, "low"] <= value <= analysis.estimates.loc[quantity, "high"]
    )


@pytest.mark.parametrize(
    ("name", "positions"),
    [
        ("two_rectangular_pulses", [39, 64, 119, 149]),
        ("six_mean_shifts", [219, 244, 279, 309, 349, 373]),
        ("alternating_steps", [19, 39, 59, 79, 99]),
        ("level_shift", [23]),
    ],
)
def test_analysis_counts_and_locates_steps(analyse_case, name, positions):
    analysis = analyse_case(name)
    assert analysis.verdict == "step"
    assert analysis.changes["position"].tolist() == positions
    assert set(analysis.changes["kind"]) == {"step"}


@pytest.mark.parametrize(
    ("name", "shape", "knots", "rss"),
    [
        ("ramp_between_plateaus", "line-line", (36.276, 66.141), 1.4067),
        ("ramp_between_plateaus", "threshold-line-threshold", (36.153, 64.839), 1.5542),
        ("two_knots_same_sign", "line-line", (93.323, 206.002), 8954.45),
    ],
)
def test_two_bends_match_least_squares(analyse_case, name, shape, knots, rss):
    analysis = analyse_case(name, shape=shape)
    assert analysis.best == "bend"
    assert analysis.fit.knots == pytest.approx(knots, abs=1e-3)
    assert analysis.fit.rss == pytest.approx(rss, rel=1e-4)
    assert analysis.selection.n_knots == 2


def test_outputs_describe_same_step(analyse_case):
    analysis = analyse_case("daily_mean_shift")
    day, results = pd.Timestamp("2022-05-10"), analysis.to_dict()
    assert (analysis.best, analysis.knot, analysis.fit.knots) == ("step", day, (day,))
    assert any(low <= day <= high for low, high in analysis.confidence_set)
    assert (
        results["knot"] == results["changes"][0]["position"] == results["estimates"][0]["estimate"]
    )
    assert "just after 2022-05-10" in " ".join(repr(analysis).split())
    assert "has a step" in analysis.describe_methods()


def test_drift_change_set_covers_true_knot(analyse_case):
    analysis = analyse_case("random_walk_drift_change")
    assert len(analysis.changes) == 1
    assert is_covered(analysis, "knot 1", pd.Timestamp("2022-05-12"))


def test_random_walk_is_classified_as_drift(analyse_case):
    analysis = analyse_case("random_walk")
    assert (analysis.best, analysis.fit.knots) == ("drift", ())
    assert analysis.pvalue_any_change < 0.05 < analysis.pvalue_against_drift


def test_seasonal_and_batch_errors_give_verdict_none(analyse_case):
    seasonal, batches = analyse_case("seasonal_daily"), analyse_case("batches")
    assert (seasonal.verdict, seasonal.period) == ("none", 365.25)
    assert analyse_case("seasonal_daily", period=None).verdict != "none"
    assert (batches.verdict, batches.error_model) == ("none", "shared by rows with the same x")


def test_huber_loss_resists_outliers(analyse_case):
    analysis = analyse_case("spectrum_with_outlier_peaks", loss="huber")
    assert analysis.fit.knots == pytest.approx([-1.3], abs=0.05)
    assert is_covered(analysis, "slope 1", -0.3)
    assert is_covered(analysis, "slope 2", -2.0)


def test_time_option_models_serial_correlation(analyse_case):
    analysis = analyse_case("building_energy", "kwh ~ temperature", time="day")
    assert (analysis.verdict, len(analysis.changes)) == ("bend", 2)
    assert is_covered(analysis, "knot 1", 12)
    assert is_covered(analysis, "knot 2", 19)
    assert analysis.error_model.startswith("AR(1)")
    assert analysis.error_model.endswith("along day")


def test_quadratic_threshold_matches_reference(analyse_case):
    formula = "quadratic_plateau ~ nitrogen + C(block)"
    analysis = analyse_case("fertiliser", formula, shape="quadratic-threshold")
    assert (analysis.knot, analysis.fit.rss) == pytest.approx((167.965, 2.10256), rel=1e-5)
    assert is_covered(analysis, "knot 1", 170)


def test_holm_adjustment_retains_most_lactate_thresholds(load_case):
    table = al.analyse_groups("lactate ~ watts", load_case("lactate"), by="athlete", rng=1).table
    assert (table["pvalue_holm"] <= 0.05).sum() > 15


def test_pvalue_has_no_floor_for_five_rows():
    data = {"x": np.arange(5), "y": [0.001, 1.0, 1.999, 1.0, 0.002]}
    assert al.analyse_breakpoint("y ~ x", data, rng=1).pvalue < 0.01


@pytest.mark.parametrize("sex", ["both", "male"])
def test_colorectal_knot_count_is_invariant_to_seed(sex):
    rates = al.load_dataset("colorectal_incidence").query("sex == @sex")
    counts = {
        al.select_knots("rate ~ year", rates, n_resamples=999, rng=seed).n_knots for seed in (1, 2)
    }
    assert len(counts) == 1
    assert counts.pop() == len(al.analyse_breakpoint("rate ~ year", rates, rng=3).changes) >= 3


def test_equally_spaced_steps_have_no_period():
    x, rng = np.arange(60), np.random.default_rng(1)
    analysis = al.analyse_breakpoint(
        "y ~ x", {"x": x, "y": 8 * (x // 12 % 2) + rng.normal(size=60)}, rng=1
    )
    assert (analysis.period, analysis.fit.knots) == (None, (11, 23, 35, 47))


def test_log_linear_counts_select_poisson_family():
    rng, x = np.random.default_rng(2), np.arange(40)
    data = {"x": x, "y": rng.poisson(np.exp(2 + 0.1 * x))}
    analysis = al.analyse_breakpoint("y ~ x", data, n_resamples=999, rng=1)
    assert (analysis.verdict, analysis.family) == ("none", "poisson")
    assert "log scale" in " ".join(repr(analysis).split())
    assert al.analyse_breakpoint("y ~ x", data, family="gaussian", rng=1).verdict != "none"


def test_groups_option_models_shared_errors():
    rng, batch = np.random.default_rng(3), np.arange(60) // 6
    data = {
        "x": np.arange(60),
        "batch": batch,
        "y": 3 * rng.normal(size=10)[batch] + rng.normal(size=60),
    }
    analysis = al.analyse_breakpoint("y ~ x", data, groups="batch", n_resamples=999, rng=1)
    assert analysis.verdict == "none"
    assert "within each batch" in analysis.error_model


@pytest.mark.parametrize("errors", ["robust", "normal"])
def test_threshold_shape_uses_sloping_null(errors):
    rng, x = np.random.default_rng(4), np.linspace(0, 1, 30)

    def compute_pvalue(mean):
        data, options = {"x": x, "y": mean + rng.normal(size=30)}, {"errors": errors, "rng": rng}
        return al.calibrate_breakpoint(
            "y ~ x", data, shape="line-threshold", n_resamples=99, **options
        ).pvalue

    # Of 100 true lines, more than 11 are rejected with probability 0.004.
    assert sum(compute_pvalue(10 * x) <= 0.05 for _ in range(100)) <= 11
    assert compute_pvalue(30 * x.clip(max=0.5)) <= 0.02


def test_nile_step_interval_excludes_zero():
    """Cobb (1978): the flow fell by about 250 after 1898."""
    analysis = al.analyse_breakpoint("volume ~ year", nile.load_pandas().data, rng=1)
    assert (analysis.verdict, analysis.knot) == ("step", 1898)
    assert (
        analysis.estimates.loc["jump 1", "low"]
        < -250
        < analysis.estimates.loc["jump 1", "high"]
        < 0
    )


def test_knot_set_covers_outer_gap_when_last_point_carries_bend(analyse_case):
    analysis = analyse_case("last_point_only")
    assert analysis.verdict == "unclear"
    assert analysis.confidence_set[-1][1] == 260


def test_end_outlier_neither_hides_bends_nor_adds_one():
    x = np.arange(80.0)
    y = np.interp(x, [0, 25, 55, 79], [0, 8, 0, 4]) + np.random.default_rng(0).normal(size=80)
    y[-1] += 15
    analysis = al.analyse_breakpoint("y ~ x", {"x": x, "y": y}, rng=1)
    assert analysis.pvalue_any_change < 0.05
    assert analysis.fit.knots == pytest.approx((25, 55), abs=4)


def test_smooth_drift_is_not_classified_as_bends():
    rng = np.random.default_rng(0)
    series = [lfilter([1], [1, -0.85], rng.normal(size=100)).cumsum() for _ in range(12)]
    analyses = [al.analyse_breakpoint("y ~ x", {"x": range(100), "y": y}, rng=1) for y in series]
    assert sum(analysis.verdict in ("bend", "step") for analysis in analyses) <= 2


@pytest.mark.parametrize("seed", range(3))
def test_epidemic_peak_has_small_pvalue(seed):
    weeks = np.arange(30)
    cases = np.random.default_rng(seed).poisson(200 * np.exp(-0.3 * abs(weeks - 15)))
    analysis = al.analyse_breakpoint("y ~ x", {"x": weeks, "y": cases}, family="poisson", rng=1)
    assert analysis.verdict == "bend"
    assert analysis.pvalue < 0.001


def test_zigzag_on_uneven_x_rejects_line():
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(20):
        x = np.sort(rng.beta(1, 2, 60))
        y = np.interp(x, np.linspace(0, x[-6], 7), 12 * (np.arange(7) % 2)) + rng.normal(size=60)
        analysis = al.analyse_breakpoint("y ~ x", {"x": x, "y": y}, n_resamples=199, rng=1)
        pvalues.append(analysis.pvalue_any_change)
    assert np.mean(np.array(pvalues) <= 0.05) >= 0.9


def test_many_steps_with_outliers_reject_line_in_long_series():
    rng, x = np.random.default_rng(0), np.arange(200)
    for _ in range(10):
        knots = np.sort(rng.choice(np.arange(10, 190, 10), 14, replace=False)) + rng.integers(5)
        y = rng.normal(0, 5, 15)[np.searchsorted(knots, x)] + rng.standard_t(3, 200)
        analysis = al.analyse_breakpoint("y ~ x", {"x": x, "y": y}, n_resamples=199, rng=1)
        assert analysis.pvalue_any_change <= 0.05


def test_decaying_shocks_are_seldom_classified_as_changes():
    rng, x = np.random.default_rng(0), np.arange(200)
    series = lfilter([1], [1, -0.7], rng.standard_t(3, (100, 200)))
    options = {"period": None, "n_resamples": 99, "rng": 1}
    verdicts = [al.analyse_breakpoint("y ~ x", {"x": x, "y": y}, **options).verdict for y in series]
    assert verdicts.count("none") >= 89  # at a level of 5%, 12 or more have probability 0.004
