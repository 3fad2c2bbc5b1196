"""Error rates of ``compare_knots`` for independent series, where the null hypothesis is true."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import analysis_lib as al
from analysis_lib.core.arrays import Floats
from analysis_lib.inference.monte_carlo import draw_resamples
from analysis_lib.models.families import get_family

from ._noise import build_bend, draw_errors

RUN_COUNT = 400
KNOT, SHIFT = 0.45, 0.15


class Setting(NamedTuple):
    noise: str
    row_count: int
    strength: float
    """Of the bend in the noisier group, in standard errors. The other group's is twice that."""
    options: dict[str, Any] = {}  # noqa: RUF012 (never mutated)


SETTINGS = {
    "Independent, 15 rows": Setting("normal", 15, 5),
    "Independent, 40 rows, faint bend": Setting("normal", 40, 1.5),
    "AR(1) 0.4, 40 rows": Setting("AR(1) 0.4", 40, 7),
    "AR(1) 0.7, 40 rows": Setting("AR(1) 0.7", 40, 10),
    "Fanning, 40 rows": Setting("fanning", 40, 6),
    "Poisson, mean 5": Setting("counts", 40, 3, {"family": "poisson", "exposure": "size"}),
    "Binomial, mean 20": Setting("counts", 40, 4, {"family": "binomial", "trials": "size"}),
    "Rates with standard errors, AR(1) 0.4": Setting("AR(1) 0.4", 40, 7, {"standard_errors": "se"}),
}


def draw_table(setting: Setting, knots: tuple[float, float], rng: np.random.Generator) -> Any:
    """Two groups with the same slopes. The second has a quarter of the first one's variance."""
    x, tables = np.linspace(0, 1, setting.row_count), []
    change = build_bend(x, KNOT, setting.strength)[1]
    for group, (knot, scale) in enumerate(zip(knots, (1, 0.5), strict=True)):
        mean = change * ((x - knot).clip(0) - 0.3 * x)
        if name := setting.options.get("family"):
            size, deviation = (5, 5**-0.5) if name == "poisson" else (40, 10**-0.5)
            family, sizes = get_family(name), np.full(len(x), size / scale**2)
            y = family.draw_responses(family.invert_link(deviation * mean), sizes, 1, rng)
            columns = {"y": y, "size": sizes}
        else:
            columns = {"y": mean + scale * draw_errors(rng, x, setting.noise)}
        if "standard_errors" in setting.options:
            rate = np.exp(0.05 * columns["y"])
            columns = {"y": rate, "se": 0.05 * scale * rate}
        tables.append(pd.DataFrame({"group": group, "x": x} | columns))
    return pd.concat(tables)


def simulate_runs(setting: Setting, rng: np.random.Generator, size: int) -> Floats:
    """(size, 3): a common knot rejected; parallel lines rejected; a true difference covered."""
    compare = partial(al.compare_knots, "y ~ x", by="group", period=None, **setting.options)
    rows = []
    for _ in range(size):
        equal = compare(draw_table(setting, (KNOT, KNOT), rng), rng=0)
        unequal: Any = compare(draw_table(setting, (KNOT, KNOT + SHIFT), rng), rng=0).equality
        # The interval holds every difference that this test accepts, and so covers no less.
        margin = unequal.compute_difference_margin(1, 0, SHIFT / unequal.axis.scale, 0.95)
        rows.append([equal.pvalue <= 0.05, equal.pvalue_parallel <= 0.05, margin >= 0])
    return np.array(rows, dtype=float)


def study(workers: int) -> pd.DataFrame:
    rows = []
    for seed, (name, setting) in enumerate(SETTINGS.items()):
        simulate = partial(simulate_runs, setting)
        runs = draw_resamples(simulate, RUN_COUNT, width=1000, rng=seed, workers=workers)
        rows.append([name, RUN_COUNT, *runs.mean(axis=0)])
    columns = ["data", "runs", "common_knot_rejected", "parallel_rejected", "difference_covered"]
    return pd.DataFrame(rows, columns=columns)
