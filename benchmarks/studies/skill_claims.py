"""How often ``analyse_skill`` claims that a shape predicts, with and without its tests."""

from functools import partial

import numpy as np
import pandas as pd

import analysis_lib as al
from analysis_lib.core.arrays import Floats
from analysis_lib.inference.monte_carlo import draw_resamples

from ._noise import draw_errors, draw_x

RUNS = 200
SETTINGS = [  # rows, errors, and the rise of the true line in standard deviations
    (20, "normal", 0),
    (20, "AR(1) 0.7", 0),
    (60, "AR(1) 0.7", 0),
    (20, "AR(1) 0.7", 6),
]
MEASURES = ["any_shape", "any_shape_by_interval_alone", "beyond_line"]


def simulate_claims(n: int, noise: str, rise: float, rng: np.random.Generator, size: int) -> Floats:
    """(size, 3): the ``MEASURES``."""
    x, rows = draw_x(rng, n, "even"), []
    for _ in range(size):
        data = pd.DataFrame({"x": x, "y": rise * x + draw_errors(rng, x, noise)})
        analysis = al.analyse_skill("y ~ x", data, repeats=2, rng=1)
        verdict = analysis.verdict
        rows.append([verdict != "none", bool(analysis.predictive), verdict not in ("none", "line")])
    return np.array(rows, dtype=float)


def run_setting(index: int, workers: int) -> list[object]:
    simulate = partial(simulate_claims, *SETTINGS[index])
    runs = draw_resamples(simulate, RUNS, width=1000, rng=index, workers=workers)
    return [*SETTINGS[index], *runs.mean(axis=0)]


def study(workers: int) -> pd.DataFrame:
    rows = [run_setting(index, workers) for index in range(len(SETTINGS))]
    return pd.DataFrame(rows, columns=["n", "noise", "rise", *MEASURES])
