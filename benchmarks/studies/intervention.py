"""Error rates of analyse_intervention, for monthly series with seasons and serial correlation.

The series have no effect. In the Gaussian family the fit is equivariant, so coverage is the same
for an effect of any size.
"""

from functools import partial

import numpy as np
import pandas as pd

import analysis_lib as al
from analysis_lib.core.arrays import Floats
from analysis_lib.inference.monte_carlo import draw_resamples

from ._noise import draw_errors

RUNS = 400
# Months before, months after, autocorrelation, family.
SCENARIOS = (
    (24, 12, 0.5, "gaussian"),
    (36, 24, 0.5, "gaussian"),
    (240, 60, 0.5, "gaussian"),
    (36, 24, 0.5, "poisson"),
)
RATES = ("false_positives", "level_coverage", "slope_coverage", "cumulative_coverage")


def simulate_runs(
    scenario: tuple[int, int, float, str], rng: np.random.Generator, size: int
) -> Floats:
    """(size, 4): the indicator of each of ``RATES``."""
    before_count, after_count, correlation, family = scenario
    month, rows = np.arange(before_count + after_count), []
    for _ in range(size):
        phase = 2 * np.pi * (month / 12 + rng.random())
        y = 0.02 * month + 1.5 * np.sin(phase) + 0.5 * np.cos(2 * phase)
        y += draw_errors(rng, month * 1.0, f"AR(1) {correlation}")
        y = rng.poisson(5 * np.exp(0.25 * y)) if family == "poisson" else y
        data = pd.DataFrame({"month": month, "y": y})
        result = al.analyse_intervention("y ~ month", data, start=before_count, family=family)
        intervals = pd.concat([result.effects, result.cumulative_effect.iloc[:1]])
        is_covered = (intervals["low"] <= 0) & (intervals["high"] >= 0)
        rows.append([result.verdict != "none", *is_covered])
    return np.array(rows, dtype=float)


def run_scenario(index: int, workers: int) -> dict[str, object]:
    scenario = SCENARIOS[index]
    simulate = partial(simulate_runs, scenario)
    runs = draw_resamples(simulate, RUNS, width=1000, rng=index, workers=workers)
    names = ("before", "after", "correlation", "family", "runs", *RATES)
    return dict(zip(names, (*scenario, RUNS, *runs.mean(axis=0)), strict=True))


def study(workers: int) -> pd.DataFrame:
    return pd.DataFrame([run_scenario(index, workers) for index in range(len(SCENARIOS))])
