"""analyse_breakpoint and compare_knots for formulas with random terms."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import special, stats

import analysis_lib as al
from benchmarks.studies._subjects import simulate_subjects

FORMULA = "y ~ time + (1 | id)"


def analyse_subjects(compute_mean, **options):
    table = simulate_subjects(np.random.default_rng(0), 20, compute_mean, errors="AR(1)")
    return al.analyse_breakpoint(FORMULA, table, **options)


def simulate_groups(knots, changes, subject_count=20, seed=0):
    group = np.arange(subject_count)[:, None] % 2
    knots, changes = np.array(knots)[group], np.array(changes)[group]
    rng = np.random.default_rng(seed)
    return simulate_subjects(
        rng, subject_count, lambda t: 3 * group + changes * (t - knots).clip(0)
    )


def check_outputs(result):
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["nobs"] == result.nobs
    assert "nan" not in repr(result)
    assert "mixed model" in result.describe_methods()
    assert result.plot(Figure().subplots()).lines


@pytest.mark.parametrize(
    ("compute_mean", "verdict", "positions"),
    [
        (lambda time: time, "none", []),
        (lambda time: 2 * (time - 4.3).clip(0), "bend", [4.3]),
        (lambda time: 4 * time.clip(2.5, 6.5), "bend", [2.5, 6.5]),
        (lambda time: 3.0 * (time > 5), "step", [5]),
        (lambda time: 8.0 * ((time > 2) & (time < 7)), "step", [2, 6]),
        (lambda time: time**2 / 4, "curve", []),
        (lambda time: 20 * np.exp(-time / 2), "curve", []),
        (lambda time: 30 * special.expit(time - 4.3), "curve", []),
        (lambda time: 10 * np.sin(time), "curve", []),
    ],
)
def test_analyse_breakpoint_identifies_clear_shape(compute_mean, verdict, positions):
    analysis = analyse_subjects(compute_mean)

    assert analysis.verdict == verdict
    assert analysis.best == ("line" if verdict == "none" else verdict)
    assert analysis.changes["position"].tolist() == pytest.approx(positions, abs=0.25)
    assert analysis.summary["n_knots"] == len(positions) == len(analysis.segments) - 1
    check_outputs(analysis)


def test_step_has_confidence_set_and_jump_interval():
    analysis = analyse_subjects(lambda time: 3.0 * (time > 5))

    assert analysis.confidence_set == [(5, 6)]
    assert analysis.estimates.loc["jump 1", "low"] < 3 < analysis.estimates.loc["jump 1", "high"]


def test_step_is_detected_with_subject_specific_times():
    rng = np.random.default_rng(0)
    table = simulate_subjects(rng, 12, lambda time: 0 * time)
    table["time"] += rng.uniform(-0.5, 0.5, len(table))
    analysis = al.analyse_breakpoint(
        FORMULA, table.assign(y=table["y"] + 6 * (table["time"] > 5.2))
    )

    assert (analysis.verdict, analysis.knot) == ("step", table.query("time <= 5.2")["time"].max())
    assert any(low <= 5.2 <= high for low, high in analysis.confidence_set)


@pytest.mark.parametrize(("final_slope", "is_contradicted"), [(0, False), (1, True)])
def test_plateau_is_contradicted_only_by_sloping_data(final_slope, is_contradicted):
    analysis = analyse_subjects(
        lambda t: 2 * t.clip(max=4.3) + final_slope * t, shape="line-threshold"
    )

    assert analysis.plateau_is_contradicted == is_contradicted
    assert analysis.estimates.loc["slope 2", "estimate"] == pytest.approx(final_slope, abs=0.15)
    assert analysis.knot == pytest.approx(4.3, abs=0.25)


def test_fit_and_calibration_print_plot_and_export():
    table = simulate_groups([4, 4], [1, 1], 8)
    check_outputs(al.find_knots(FORMULA, table, random_slope_change=True))
    test = al.calibrate_breakpoint(FORMULA, table)
    assert test.to_dict()["pvalue"] == test.pvalue
    assert sum(bar.get_height() for bar in test.plot(Figure().subplots()).patches) == pytest.approx(
        100
    )
    assert "7.0 degrees of freedom" in " ".join(repr(test).split())


@pytest.mark.parametrize(
    ("knots", "changes", "verdict"),
    [
        ([3.3, 5.8], [2, 2], "knots differ"),
        ([4.3, 4.3], [2, 3], "slopes differ"),
        ([4.3, 4.3], [2, 2], "no difference"),
    ],
)
def test_compare_knots_separates_knots_from_slopes(knots, changes, verdict):
    table = simulate_groups(knots, changes)
    comparison = al.compare_knots("y ~ time + C(group) + (1 | id)", table, by="group")
    difference = comparison.differences.loc["1 - 0"]

    assert comparison.verdict == verdict
    assert difference["low"] < knots[1] - knots[0] < difference["high"] < difference["low"] + 1.5
    for group, rows in table.groupby("group"):
        assert comparison.knots[group] == pytest.approx(al.find_knots(FORMULA, rows).knots[0])
    check_outputs(comparison)


def test_sharp_bends_match_two_sample_t_interval_of_subject_knots():
    table = simulate_groups([3.5, 5.5], [30, 30], 12)
    own = table.groupby(["group", "id"]).apply(
        lambda rows: al.find_knots("y ~ time", rows).knots[0]
    )
    expected = stats.ttest_ind(own[1], own[0]).confidence_interval()
    difference = al.compare_knots(FORMULA, table, by="group").differences.iloc[0]

    tolerance = (expected.high - expected.low) / 20
    assert difference[["low", "high"]].tolist() == pytest.approx(list(expected), abs=tolerance)


def test_subjects_in_both_groups_use_paired_comparison():
    rng = np.random.default_rng(1)
    shared = simulate_subjects(rng, 10, lambda time: 0 * time)
    conditions = [
        shared.assign(
            group=name,
            y=shared["y"] + 2 * (shared["time"] - knot).clip(0) + rng.normal(0, 0.05, 100),
        )
        for name, knot in [("a", 4.4), ("b", 4.5)]
    ]
    paired = pd.concat(conditions)
    unpaired = paired.assign(id=paired["id"] + 100 * (paired["group"] == "b"))

    assert al.compare_knots(FORMULA, paired, by="group").verdict == "knots differ"
    assert al.compare_knots(FORMULA, unpaired, by="group").pvalue > 0.3


def test_difference_is_unbounded_when_group_may_have_no_break():
    comparison = al.compare_knots(FORMULA, simulate_groups([4, 4], [2, 0]), by="group")

    assert comparison.differences[["low", "high"]].to_numpy().tolist() == [[-np.inf, np.inf]]
    assert comparison.verdict == "slopes differ"


@pytest.mark.parametrize(
    ("query", "by", "message"),
    [
        ("id < 5", "group", "Where 'group' is '1': Too few subjects.*at least 3"),
        ("group == 0", "group", "from 2 to 12 groups"),
        ("id < 6", "id", "random_knot=True"),
        ("id < 6", "time", "group labels"),
        ("(time < 5) == (group == 0)", "group", "do not overlap"),
    ],
)
def test_compare_knots_rejects_invalid_groups(query, by, message):
    with pytest.raises(al.InputError, match=message):
        al.compare_knots(FORMULA, simulate_groups([4, 4], [2, 2]).query(query), by=by)
