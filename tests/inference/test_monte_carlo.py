"""Reproducibility and memory use of resampling, and Monte Carlo p-values."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import analysis_lib as al
from analysis_lib.inference.monte_carlo import (
    compute_monte_carlo_error,
    compute_resampled_pvalue,
    draw_resamples,
    run_monte_carlo_test,
)


def draw_uniform(rng, size):
    return rng.random(size)


def draw_values(count=5000, **options):
    return draw_resamples(draw_uniform, count, **{"width": 1000, "rng": 1} | options)


def test_batches_and_seeds_have_independent_streams():
    values = np.concatenate([draw_values(), draw_values(rng=2)])
    assert len(set(values)) == 10_000
    assert stats.kstest(values, "uniform").pvalue > 0.001


@pytest.mark.parametrize("settled", [None, lambda values: values.sum() > 700])
def test_draws_are_invariant_to_workers(settled):
    alone = draw_values(settled=settled)
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(draw_values(workers=pool, settled=settled), alone)
    np.testing.assert_array_equal(alone, draw_values()[: len(alone)])
    assert 1300 < len(alone) < 2000 if settled else len(alone) == 5000


def test_generator_is_reproducible_and_advances():
    rng = np.random.default_rng(5)
    first, second = draw_values(9, rng=rng), draw_values(9, rng=rng)
    np.testing.assert_array_equal(first, draw_values(9, rng=np.random.default_rng(5)))
    assert not np.isin(first, second).any()
    assert not np.isin(draw_values(9, rng=None), draw_values(9, rng=None)).any()


def test_working_memory_does_not_grow_with_resamples():
    def measure_peak_memory(count):
        tracemalloc.start()
        draw_resamples(
            lambda rng, size: rng.random((size, 200)).sum(axis=1), count, width=200, rng=0
        )
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes - 8 * count  # less the results themselves

    assert measure_peak_memory(50_000) < 1.5 * measure_peak_memory(500)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 0}, "n_resamples must be a whole number from 1 to 100,000,000"),
        ({"count": 10**9}, "n_resamples"),
        ({"count": 99.5}, "n_resamples"),
        ({"rng": -1}, "rng must be a seed"),
        ({"rng": "one"}, "rng must be a seed"),
        ({"workers": 0}, "workers must be a whole number"),
    ],
)
def test_invalid_arguments_raise_named_errors(options, message):
    with pytest.raises(al.InputError, match=message):
        draw_values(**options)


@pytest.mark.parametrize("sign", [1, -1])
def test_pvalue_counts_observed_statistic_and_ties(sign):
    observed = sign * 0.3
    null = observed + np.array([-1, -1e-6, -1e-15, 1e-15, 1])
    assert compute_resampled_pvalue(null, observed) == 4 / 6
    assert compute_resampled_pvalue(null, observed, enumerated=True) == 3 / 5
    assert compute_resampled_pvalue(null, np.inf) == 1 / 6


def test_pvalue_raises_on_nan_statistic():
    with pytest.raises(FloatingPointError):
        compute_resampled_pvalue(np.array([1, np.nan]), 0.5)


def test_monte_carlo_error_is_binomial():
    assert compute_monte_carlo_error(0.2, 400) == pytest.approx(stats.binom(400, 0.2).std() / 400)


def draw_chi_squared(rng, size):
    return rng.chisquare(2, size)


@pytest.mark.parametrize("pvalue", [0.045, 0.049, 0.051, 0.055])
def test_decision_near_level_is_invariant_to_seed(pvalue):
    observed = -2 * np.log(pvalue)
    tests = [
        run_monte_carlo_test(draw_chi_squared, observed, 9999, width=64, rng=s) for s in range(12)
    ]
    assert len({test.pvalue <= 0.05 for test in tests}) == 1
    assert tests[0].pvalue == pytest.approx(pvalue, abs=0.009)  # four Monte Carlo errors


def test_extrapolated_pvalue_is_small_and_conservative():
    exact = np.exp(-30 / 2)
    for seed in range(20):
        assert (
            exact
            < run_monte_carlo_test(draw_chi_squared, 30, 9999, width=64, rng=seed).pvalue
            < 2e-4
        )
