"""Coverage of the 95% intervals of a searched step, with and without allowing for the search."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import special

import analysis_lib as al
from analysis_lib.core.arrays import Floats
from analysis_lib.inference.monte_carlo import draw_resamples
from analysis_lib.models.linear import PiecewiseFit

RUNS = 1000


def simulate_coverage(n: int, jump: float, rng: np.random.Generator, size: int) -> Floats:
    """(size, 2, 2): is the first slope covered, and the jump; as searched, and as if known?"""
    x, rows = np.linspace(0, 1, n), []
    for y in jump * (x > 0.4) + rng.normal(size=(size, n)):
        data = pd.DataFrame({"x": x, "y": y})
        searched = al.find_knots("y ~ x", data, jumps=True)
        known = al.fit_piecewise("y ~ x", data, knots=searched.knots, jumps=True)
        rows.append([check_intervals(fit, jump) for fit in (searched, known)])
    return np.array(rows, dtype=float)


def check_intervals(fit: PiecewiseFit, jump: float) -> Floats:
    errors = (fit.params[["x", "jump 1"]] - [0, jump]) / fit.bse[["x", "jump 1"]]
    return np.abs(errors.to_numpy()) < special.stdtrit(fit.df_resid, 0.975)


def study(workers: int) -> pd.DataFrame:
    rows = []
    for seed, (n, jump) in enumerate(product([20, 60, 200], [0, 1, 2, 4])):
        runs = draw_resamples(
            partial(simulate_coverage, n, jump), RUNS, width=1000, rng=seed, workers=workers
        )
        rows.append([n, jump, *runs.mean(axis=0).ravel()])
    columns = ["n", "jump", "slope", "step", "slope_if_known", "step_if_known"]
    return pd.DataFrame(rows, columns=columns)
