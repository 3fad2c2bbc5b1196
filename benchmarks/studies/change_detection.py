"""How many changes detect_changes reports, in series whose changes are known."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import analysis_lib as al
from analysis_lib.core.arrays import Floats
from analysis_lib.inference.monte_carlo import draw_resamples

RUN_COUNT = 100
ROW_COUNTS = (30, 60, 250)
CHANGE_COUNTS = {
    "Line": 0,
    "Line, t errors on 3 df": 0,
    "Line, spread growing elevenfold": 0,
    "Line, AR(1) of 0.4": 0,
    "Line, AR(1) of 0.7": 0,
    "Line with a cycle of 12": 0,
    "Random walk": 0,
    "Three steps of 4 SD": 3,
    "Three steps of 6 SD, on a trend of 100 SD": 3,
    "Three steps of 6 SD, AR(1) of 0.5": 3,
    "Zigzag with three bends, 8 SD high": 3,
    "A step of 6 SD and a bend": 2,
}


def simulate_series(name: str, row_count: int, rng: np.random.Generator) -> Floats:
    """The response at x = 0, 1, ..., with noise of SD about 1."""
    u, noise = np.arange(row_count) / row_count, rng.normal(size=row_count)
    line, knots = rng.choice([0, 3, 30]) * u, (np.arange(1, 4) + rng.uniform(-0.2, 0.2, 3)) / 4
    steps = (u[:, None] > knots) @ np.array([1, -1, 1])

    def simulate_ar1(correlation: float) -> Floats:
        scale = np.sqrt(1 - correlation**2)
        return lfilter([1], [1, -correlation], np.append(noise[0], scale * noise[1:]))

    responses = (
        line + noise,
        line + rng.standard_t(3, row_count),
        line + noise * (0.2 + 2 * u),
        line + simulate_ar1(0.4),
        line + simulate_ar1(0.7),
        line + noise + 3 * np.sin(2 * np.pi * (np.arange(row_count) / 12 + rng.random())),
        noise.cumsum(),
        4 * steps + noise,
        100 * u + 6 * steps + noise,
        6 * steps + simulate_ar1(0.5),
        8 * np.interp(u, [0, *knots, 1], [0, 1, 0, 1, 0]) + noise,
        6 * (u > knots[0]) + 25 * np.maximum(u - 0.6, 0) + noise,
    )
    return dict(zip(CHANGE_COUNTS, responses, strict=True))[name]


def count_changes(name: str, row_count: int, rng: np.random.Generator, size: int) -> Floats:
    x = np.arange(row_count)
    tables = (
        pd.DataFrame({"x": x, "y": simulate_series(name, row_count, rng)}) for _ in range(size)
    )
    return np.array([al.detect_changes("y ~ x", table).n_changes for table in tables], dtype=float)


def study(workers: int) -> pd.DataFrame:
    """The share of runs with exactly the true number of changes."""
    table = pd.DataFrame({"Truth": list(CHANGE_COUNTS)})
    for row_count in ROW_COUNTS:
        shares = []
        for index, (name, expected) in enumerate(CHANGE_COUNTS.items()):
            draw, seed = partial(count_changes, name, row_count), 100 * row_count + index
            counts = draw_resamples(draw, RUN_COUNT, width=1000, rng=seed, workers=workers)
            shares.append(np.mean(counts == expected))
        table[f"{row_count} rows"] = shares
    return table
