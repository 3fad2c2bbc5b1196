"""Error rates under independent errors, for counts, proportions and Huber's loss."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import analysis_lib as al
from analysis_lib.core.arrays import Floats
from analysis_lib.inference.monte_carlo import draw_resamples
from analysis_lib.models.families import get_family

RUN_COUNT = 400
X = np.linspace(0, 10, 40)
SETTINGS: dict[str, tuple[dict[str, Any], float]] = {
    "Poisson, mean 2": ({"family": "poisson", "exposure": 2}, 1),
    "Poisson, mean 2, dispersion 3": ({"family": "poisson", "exposure": 2}, 3),
    "Poisson, mean 10,000, dispersion 10": ({"family": "poisson", "exposure": 10_000}, 10),
    "Binomial, 20 trials, dispersion 2": ({"family": "binomial", "trials": 20}, 2),
    "Huber, t on 3 df": ({"loss": "huber"}, 1),
}


def draw_table(name: str, predictor: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    options, dispersion = SETTINGS[name]
    if "family" not in options:
        return {"x": X, "y": predictor + 0.2 * rng.standard_t(3, len(X))}
    family, size = get_family(options["family"]), options.get("exposure") or options["trials"]
    mean = family.invert_link(predictor)
    return {"x": X, "y": family.draw_responses(mean, np.array(size), dispersion, rng)}


def simulate_runs(name: str, rng: np.random.Generator, size: int) -> Floats:
    """(size, 2): whether ``compare`` rejects a true line, and whether the interval for the slope
    change at a known knot covers it."""
    fit, rows = partial(al.fit_piecewise, "y ~ x", **SETTINGS[name][0]), []
    for _ in range(size):
        table = draw_table(name, 0.05 * (X - 5), rng)
        pvalue = al.compare(fit(table, knots=[]), fit(table, knots=6))["pvalue"].iloc[1]
        bent = fit(draw_table(name, 0.3 * (X - 6).clip(0) - 0.3, rng), knots=6)
        error = (bent.params.iloc[2] - 0.3) / bent.bse.iloc[2]
        rows.append([pvalue <= 0.05, abs(error) < special.stdtrit(bent.df_resid, 0.975)])
    return np.array(rows, dtype=float)


def study(workers: int) -> pd.DataFrame:
    rows = []
    for seed, name in enumerate(SETTINGS):
        simulate = partial(simulate_runs, name)
        runs = draw_resamples(simulate, RUN_COUNT, width=1000, rng=seed, workers=workers)
        rows.append([name, RUN_COUNT, *runs.mean(axis=0)])
    return pd.DataFrame(rows, columns=["errors", "runs", "false_positives", "coverage"])
