"""The test and the confidence set for a knot in repeated measures, against closed forms."""

import math

import numpy as np
import pytest
from scipy import stats

import analysis_lib as al
from analysis_lib.inference.subjects.inversion import KnotTest
from benchmarks.studies._subjects import simulate_subjects

FORMULA = "y ~ time + (1 | id)"


def simulate_bend(seed, subject_count, change, **options):
    rng = np.random.default_rng(seed)
    return simulate_subjects(rng, subject_count, lambda t: change * (t - 4.3).clip(0), **options)


def fit_each_subject(table, *columns):
    """(columns, subjects): the least-squares coefficients after those of a line."""
    wide = table.pivot(index="time", columns="id", values="y")
    time = wide.index.to_numpy()
    matrix = np.column_stack([time**0, time, *(column(time) for column in columns)])
    return np.linalg.lstsq(matrix, wide)[0][2:]


@pytest.mark.parametrize("subject_count", [3, 8, 30])
def test_single_candidate_matches_t_test_of_subject_slope_changes(subject_count):
    table = simulate_bend(1, subject_count, 0.3, errors="AR(1)")
    (changes,) = fit_each_subject(table, lambda time: (time - 4).clip(0))
    test = al.calibrate_breakpoint(FORMULA, table, candidates=[4])

    assert test.df == pytest.approx(subject_count - 1)
    assert test.pvalue == pytest.approx(stats.ttest_1samp(changes, 0).pvalue, abs=0.002)


def test_sharp_bend_set_matches_fieller_interval():
    table = simulate_bend(
        2, 8, 20.0, errors="fanning"
    )  # sharp enough for the set to lie in one gap
    changes, jumps = fit_each_subject(table, lambda t: (t - 4).clip(0), lambda t: t > 4)
    ((low, high),) = al.calibrate_breakpoint(FORMULA, table).confidence_set()

    # Each subject's two lines meet at t if jump + change (t - 4) is zero.
    for end in (low, high):
        pvalue = stats.ttest_1samp(jumps + changes * (end - 4), 0).pvalue
        assert pvalue == pytest.approx(0.05, abs=0.004)


def test_normal_errors_match_exact_test_for_fixed_subject_effects():
    table = simulate_bend(3, 10, 0.3, slope_sd=0)
    test = al.calibrate_breakpoint(FORMULA, table, errors="normal")
    exact = al.calibrate_breakpoint("y ~ time + C(id)", table, errors="normal", rng=1)

    assert 0.005 < exact.pvalue < 0.5
    assert test.pvalue == pytest.approx(exact.pvalue, rel=0.25)


def test_pvalue_for_four_subjects_has_no_floor_and_is_invariant_to_seed():
    table = simulate_bend(4, 4, 5.0)
    first, second = (al.calibrate_breakpoint(FORMULA, table, rng=seed) for seed in (1, 2))

    assert first.pvalue == second.pvalue < 0.001  # sign flips could not go below 1/8


def test_results_are_invariant_to_row_order_and_units():
    table = simulate_bend(5, 10, 0.6, schedule="staggered")
    scaled = table.assign(y=1000 - 7 * table["y"], id=table["id"].map("s{}".format))
    test = al.calibrate_breakpoint(FORMULA, table)
    other = al.calibrate_breakpoint(FORMULA, scaled.sample(frac=1, random_state=0))

    assert other.pvalue == pytest.approx(test.pvalue, rel=1e-4)
    assert np.ravel(other.confidence_set(0.8)) == pytest.approx(
        np.ravel(test.confidence_set(0.8)), abs=1e-3
    )


def test_set_is_unbounded_when_there_may_be_no_break():
    test = al.calibrate_breakpoint(FORMULA, simulate_bend(6, 10, 0.0))
    intervals = test.confidence_set()

    assert test.pvalue > 0.05
    assert (intervals[0][0], intervals[-1][1]) == (-math.inf, math.inf)


def test_error_rates_hold_with_staggered_entry_and_serial_correlation():
    count, rejections, naive_rejections, misses = 200, 0, 0, 0
    for seed in range(count):
        # With a change of zero every knot is true, which is the hardest case for the set.
        table = simulate_bend(seed, 12, 0.0, errors="AR(1)", schedule="staggered")
        test = al.calibrate_breakpoint(FORMULA, table)
        rejections += test.pvalue <= 0.05
        naive_rejections += test.naive_pvalue <= 0.05
        misses += (
            KnotTest(test.family, test.noise).compute_margin(test.axis.encode(4.3)[0], 0.95) < 0
        )

    limit = stats.binom.ppf(0.99, count, 0.05)
    assert max(rejections, misses) <= limit < naive_rejections


def test_crossed_groupings_need_normal_errors():
    table = simulate_bend(7, 8, 1.0)
    table["item"] = (table["id"] + table["time"]) % 5
    formula = f"{FORMULA} + (1 | item)"

    with pytest.raises(al.InputError, match=r"crossed.*errors='normal'"):
        al.calibrate_breakpoint(formula, table)
    assert al.calibrate_breakpoint(formula, table, errors="normal").pvalue < 0.001


def test_period_with_random_terms_is_rejected():
    with pytest.raises(al.InputError, match="period"):
        al.calibrate_breakpoint(FORMULA, simulate_bend(7, 8, 1.0), period=4)
