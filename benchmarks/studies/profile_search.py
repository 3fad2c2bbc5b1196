"""How often the profile search falls short of an exhaustive search over the same positions."""

from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import analysis_lib as al
from analysis_lib.models.linear import PiecewiseFit
from analysis_lib.search.options import UNRESTRICTED
from analysis_lib.search.positions import build_positions
from analysis_lib.search.profile import Profile

RUN_COUNT = 6
TOLERANCE = 1e-4  # in units of the dispersion
SETTINGS: list[tuple[int, dict[str, Any]]] = [
    (40, {"family": "poisson"}),
    (700, {"family": "poisson"}),
    (700, {"family": "binomial"}),
    (700, {"loss": "huber"}),
    (1200, {"family": "binomial", "jumps": True}),
    (40, {"family": "poisson", "n_knots": 2}),
    (50, {"family": "binomial", "n_knots": 2}),
    (40, {"loss": "huber", "n_knots": 2}),
    (36, {"family": "poisson", "n_knots": 3, "jumps": True}),
    (18, {"family": "poisson", "n_knots": 3}),
    (1500, {"shape": "quadratic-threshold"}),
    (170, {"shape": "line-threshold-line"}),
    (170, {"shape": "threshold-line-threshold"}),
]


def simulate_series(row_count: int, options: dict[str, Any], run: int) -> pd.DataFrame:
    """A line, one bend or a wave, by turns. A line has the most local minima."""
    rng = np.random.default_rng([row_count, run])
    x = rng.uniform(0, 10, row_count) if run % 2 else rng.exponential(3, row_count)
    signal = [0.05 * x, 0.3 * np.minimum(x, 4) - 0.5, np.sin(x)][run % 3]
    if options.get("family") == "poisson":
        y = rng.poisson(3 * np.exp(signal))
    elif options.get("family") == "binomial":
        y = rng.binomial(1, special.expit(signal))
    else:
        y = signal + rng.standard_t(3, row_count)
    return pd.DataFrame({"x": x, "y": y})


def compute_exhaustive_deviance(fit: PiecewiseFit) -> float:
    """The least deviance after refining every allowed set of positions."""
    design, basis = fit.design, fit.basis
    step_knots = np.unique(design.x) if basis.is_step.any() else None
    positions = build_positions(design, basis, UNRESTRICTED, step_knots)
    sets = np.array(list(combinations_with_replacement(range(len(positions)), len(basis.knots))))
    sets, profile = sets[positions.is_allowed(sets)], Profile(design, basis, fit.model)
    return min(
        profile.refine_knots(positions.low[sets[part]], positions.high[sets[part]])[1].min()
        for part in profile.split_batches(len(sets))
    )


def measure_shortfalls(run_count: int) -> Iterator[dict[str, Any]]:
    for row_count, options in SETTINGS:
        shortfalls = []
        for run in range(run_count):
            fit = al.find_knots("y ~ x", simulate_series(row_count, options, run), **options)
            shortfalls.append((fit.deviance - compute_exhaustive_deviance(fit)) / fit.sigma**2)
        yield {
            "options": ", ".join(f"{name}={value}" for name, value in options.items()),
            "rows": row_count,
            "runs": run_count,
            "misses": int((np.array(shortfalls) > TOLERANCE).sum()),
            "largest_shortfall": round(max(0.0, *shortfalls), 4),
        }


def study(workers: int) -> pd.DataFrame:
    return pd.DataFrame(measure_shortfalls(RUN_COUNT))
