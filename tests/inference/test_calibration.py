"""Calibration under normal errors and under the user's own, against a plain loop."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import analysis_lib as al

CANDIDATES = [2, 3.5, 5, 8]


def simulate_table():
    rng = np.random.default_rng(3)
    x, z, w = rng.integers(0, 11, 25), rng.normal(size=25), rng.uniform(0.2, 5, 25)
    y = x + 0.3 * np.abs(x - 5) + z + rng.normal(size=25) / np.sqrt(w)
    return pd.DataFrame({"x": x, "y": y, "z": z, "w": w})


def run_calibration(data, formula="y ~ x", **options):
    return al.calibrate_breakpoint(formula, data, **{"errors": "normal", "rng": 1} | options)


def build_line_columns(data):
    return np.column_stack([np.ones(len(data)), data["x"], data["z"]])


def compute_naive_pvalues(data, responses):
    """The smallest F-test p-value over the candidates, by a separate fit at each."""
    root, line = np.sqrt(data[["w"]].to_numpy()), build_line_columns(data)
    bends = [np.column_stack([line, np.maximum(data["x"] - knot, 0)]) for knot in CANDIDATES]
    null, *bent = (np.linalg.lstsq(c * root, responses.T * root)[1] for c in [line, *bends])
    df = len(data) - 4
    return stats.f.sf((null / np.min(bent, axis=0) - 1) * df, 1, df)


def calibrate_sample(data, **options):
    return run_calibration(data, "y ~ x + z", candidates=CANDIDATES, weights="w", **options)


@pytest.mark.parametrize("recorded", [False, True])
def test_custom_errors_match_reference_loop(recorded):
    data, drawn = simulate_table(), []
    data.loc[4, "z"] = np.nan
    used = data.dropna()

    def draw_errors(rng, size):
        drawn.append(used["x"].to_numpy() + 3 * rng.standard_t(3, size))
        return drawn[-1]

    options = {"bounds": (-1, 14), "round_to": 0.5} if recorded else {}
    test = calibrate_sample(data, errors=draw_errors, n_resamples=2000, **options)
    responses = np.vstack(drawn)
    null = compute_naive_pvalues(
        used, (np.rint(2 * responses) / 2).clip(-1, 14) if recorded else responses
    )
    (observed,) = compute_naive_pvalues(used, used[["y"]].to_numpy().T)
    assert_allclose(test.null_distribution, null, rtol=1e-7)
    assert test.naive_pvalue == pytest.approx(observed)
    assert test.pvalue == (1 + np.sum(null <= observed)) / 2001
    assert test.false_positive_rate == np.mean(null <= 0.05)
    assert (test.nobs, test.n_dropped, test.n_resamples) == (24, 1, 2000)


@pytest.mark.parametrize("bounds", [None, (None, 12)])
def test_normal_errors_match_reference_distribution(bounds):
    data = simulate_table().assign(y=lambda rows: rows["y"].clip(upper=12))
    root, line = np.sqrt(data["w"].to_numpy()), build_line_columns(data)
    coefficients, (rss,), *_ = np.linalg.lstsq(line * root[:, None], data["y"] * root)
    responses = np.random.default_rng(0).normal(
        line @ coefficients, np.sqrt(rss / 22) / root, (20_000, 25)
    )
    expected = compute_naive_pvalues(data, responses.clip(*bounds or (None, np.inf)))
    test = calibrate_sample(data, bounds=bounds, n_resamples=20_000)
    assert stats.ks_2samp(test.null_distribution, expected).pvalue > 0.001


def test_single_candidate_matches_t_test():
    data = simulate_table()
    test = run_calibration(data, candidates=[5], n_resamples=20_000)
    known = al.fit_piecewise("y ~ x", data, knots=5).pvalues["slope change 1"]
    assert test.naive_pvalue == pytest.approx(known)
    assert test.pvalue == pytest.approx(known, abs=4 * test.mc_error)
    assert stats.kstest(test.null_distribution, "uniform").pvalue > 0.001


def test_false_positive_rate_increases_with_search_range():
    ranges = [(5, 5), (4, 6), (2, 8), None]
    rates = [
        run_calibration(simulate_table(), search_range=ends).false_positive_rate for ends in ranges
    ]
    assert rates[0] == pytest.approx(0.05, abs=0.009)  # four Monte Carlo errors
    assert (np.diff(rates) > 0.01).all()


def test_calibrate_accepts_straight_line(load_case):
    test = run_calibration(load_case("straight_line"))
    assert round(test.naive_pvalue, 3) == 0.038
    assert test.pvalue == pytest.approx(0.22, abs=0.005 + 4 * test.mc_error)
    assert "naive test gives p = 0.038" in " ".join(repr(test).split())


def test_custom_ar1_errors_accept_autocorrelated_line(load_case):
    data = load_case("autocorrelated_line")
    rows = np.arange(len(data))
    root = np.linalg.cholesky(0.7 ** np.abs(rows[:, None] - rows))
    test = run_calibration(data, errors=lambda rng, size: rng.standard_normal(size) @ root.T)
    assert test.pvalue == pytest.approx(0.22, abs=0.005 + 4 * test.mc_error)
    assert run_calibration(data).pvalue < 0.002


def test_resamples_are_invariant_to_workers_and_row_order(load_case):
    data = load_case("shuffled_ties")
    test = run_calibration(data, n_resamples=50_000)
    assert test.pvalue == pytest.approx(0.00053, abs=4 * test.mc_error)
    with ThreadPoolExecutor(2) as pool:
        for rows, workers in (data[::-1], 1), (data, pool), (data, 2):
            again = run_calibration(rows, n_resamples=50_000, workers=workers)
            assert_array_equal(again.null_distribution, test.null_distribution)
    assert not np.isin(run_calibration(data, rng=2).null_distribution, test.null_distribution).any()


def test_pvalue_is_invariant_to_units(load_case):
    data = load_case("timestamps")
    data["y"] = np.random.default_rng(0).normal(size=len(data))
    tests = [
        run_calibration(data, f"y ~ {x}", n_resamples=999) for x in ("minute", "time", "unix_ns")
    ]
    tests.append(run_calibration(data, "I(1e6 + 1e3 * y) ~ minute", n_resamples=999))
    assert len({test.pvalue for test in tests}) == 1
    assert isinstance(tests[1].knot, pd.Timestamp)


def test_calibrate_rejects_too_few_rows_and_perfect_fit(load_case):
    with pytest.raises(ValueError, match=r"Too few points.*at least 5 complete rows.*are 4"):
        run_calibration(load_case("four_points"))
    with pytest.raises(ValueError, match="The fit is perfect"):
        run_calibration({"x": range(9), "y": np.abs(np.arange(9) - 3.5)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"errors": "t"}, "errors must be one of 'robust', 'normal'"),
        ({"errors": lambda rng, size: np.zeros(25)}, r"must return an array of shape size"),
        ({"errors": lambda rng, size: np.full(size, np.nan)}, "missing or infinite response"),
        ({"bounds": 5}, r"bounds must be \(lowest, highest\)"),
        ({"bounds": (2, 8)}, "must contain.*'y'.*use search_range"),
        ({"bounds": (99, -99)}, "must contain"),
        ({"round_to": 0}, "round_to must be a positive step"),
        ({"n_resamples": 0}, "n_resamples must be"),
        ({"rng": 0.5}, "rng must be"),
    ],
)
def test_invalid_arguments_raise_named_errors(options, message):
    with pytest.raises(ValueError, match=message):
        run_calibration(simulate_table(), **options)
