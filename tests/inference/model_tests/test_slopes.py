"""The test of random slopes that allows for heteroscedastic and autoregressive errors."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import analysis_lib as al
from analysis_lib.inference.model_tests.model_pair import fit_model_pair
from analysis_lib.inference.model_tests.slopes import run_slope_safeguard_test

FORMULAS = "y ~ time + (1 | id)", "y ~ time + (time | id)"


def simulate_panel(kind, subjects=40):
    rng, time = np.random.default_rng(0), np.arange(6)
    noise = rng.normal(size=(subjects, 6))
    level, slope = rng.normal(size=(2, subjects, 1))
    y = {
        "serial": noise @ np.linalg.cholesky(0.7 ** np.abs(time - time[:, None])).T,
        "fanning": noise * np.geomspace(0.3, 3, 6),
        "slopes": noise + slope * time,
    }[kind]
    subject, time = np.divmod(np.arange(y.size), 6)
    return pd.DataFrame({"id": subject, "time": time, "y": (y + level).ravel()})


@pytest.mark.parametrize("kind", ["serial", "fanning", "slopes"])
def test_default_bootstrap_rejects_only_for_random_slopes(kind):
    test = al.bootstrap_test(*FORMULAS, simulate_panel(kind), n_resamples=99, rng=0)
    assert test.resampled_pvalue <= 0.05
    assert (test.pvalue <= 0.05) == (kind == "slopes")
    assert "Report the larger" in " ".join(str(test).split())


@pytest.mark.parametrize("sd", [3, 10])
def test_safeguard_statistic_matches_dense_likelihood(simulate_subjects, sd):
    table = simulate_subjects(1, 8, sd=sd).round(
        {"time": 0}
    )  # with ties, uneven gaps and unequal groups
    y, time, subject = (table[name].to_numpy() for name in ("y", "time", "id"))
    x, same = np.column_stack([np.ones(len(y)), time - 3]), subject[:, None] == subject

    def compute_deviance(values):
        fan, correlation, share, *lower = values
        root = np.zeros((2, 2))
        root[[0, 1, 1][: len(lower)], [0, 0, 1][: len(lower)]] = lower
        drift = share / (1 - correlation**2) * correlation ** np.abs(time - time[:, None])
        spread = np.exp(fan * (time - time.mean()))
        errors = np.outer(spread, spread) * (drift + (1 - share) * np.eye(len(y)))
        factor = np.linalg.cholesky(same * (errors + x @ root @ root.T @ x.T))
        rss = np.linalg.lstsq(np.linalg.solve(factor, x), np.linalg.solve(factor, y))[1][0]
        return len(y) * np.log(rss) + 2 * np.log(factor.diagonal()).sum()

    def minimize_deviance(size):
        bounds = [(-1, 1), (0.01, 0.999), (0, 0.999), *[(None, None)] * size]
        starts = ([0, r, 0.5, *[1] * size] for r in (0.2, 0.6, 0.95))
        return min(
            optimize.minimize(compute_deviance, start, bounds=bounds).fun for start in starts
        )

    ratio, safeguard = (
        minimize_deviance(1) - minimize_deviance(3),
        run_slope_safeguard_test(fit_model_pair(*FORMULAS, table)),
    )
    assert safeguard.statistic == pytest.approx(
        ratio, abs=0.02
    )  # both searches stop on flat ground
    assert safeguard.pvalue == pytest.approx(stats.chi2([1, 2]).sf(safeguard.statistic).mean())


def test_safeguard_is_invariant_to_dates_units_labels_and_order():
    table = simulate_panel("serial", 10)
    dates = pd.Timestamp("2024") + pd.to_timedelta(7 * table["time"], unit="D")
    other = table.assign(time=dates, y=1e4 * table["y"], id=-table["id"]).iloc[::-1]
    first, second = (run_slope_safeguard_test(fit_model_pair(*FORMULAS, t)) for t in (table, other))
    assert second.statistic == pytest.approx(first.statistic, abs=0.01)
    assert second.time == "time"


def test_binary_slope_column_is_not_used_as_time():
    table = simulate_panel("fanning", 20).eval("late = time > 2")
    formulas = "y ~ late + (1 | id)", "y ~ late + (1 | id) + (0 + I(1 * late) | id)"
    safeguard = run_slope_safeguard_test(fit_model_pair(*formulas, table))
    assert safeguard.time is None
    assert safeguard.pvalue in (1, pytest.approx(special.chdtrc(1, safeguard.statistic) / 2))


def test_time_is_found_among_several_slope_columns():
    table = simulate_panel("serial", 15).assign(dose=np.random.default_rng(1).normal(size=90))
    pair = fit_model_pair("y ~ (dose | id)", "y ~ (dose + time | id)", table)
    assert run_slope_safeguard_test(pair).time == "time"


def test_added_correlation_is_not_boundary_parameter():
    pair = fit_model_pair("y ~ time + (time || id)", FORMULAS[1], simulate_panel("slopes", 15))
    safeguard = run_slope_safeguard_test(pair)
    assert safeguard.pvalue == pytest.approx(special.chdtrc(1, safeguard.statistic))
