"""One searched knot in counts and proportions, beside R's segmented."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import special

import analysis_lib as al

from ..harness import MISSING, Timing, has_r, measure_time, measure_time_in_r, require_agreement


def simulate_bend(row_count: int, family: str) -> pd.DataFrame:
    """Uneven x with a knot at 6. The binomial has 20 trials a row, or one from 1,000 rows up."""
    rng = np.random.default_rng(row_count)
    x = rng.uniform(0, 10, row_count)
    predictor, size = -1 + 0.1 * x + 0.4 * np.maximum(x - 6, 0), 20 if row_count < 1000 else 1
    if family == "poisson":
        size = 5
        y = rng.poisson(size * np.exp(predictor))
    else:
        y = rng.binomial(size, special.expit(predictor))
    return pd.DataFrame({"x": x, "y": y, "size": size})


def measure_timings() -> Iterator[Timing]:
    models = {
        "poisson": ("exposure", "y ~ x, offset = log(size)"),
        "binomial": ("trials", "share ~ x, weights = size"),
    }
    for row_count, (family, (argument, model)) in product((40, 1000, 10_000), models.items()):
        job, table = f"One knot, {family}, {row_count:,} rows", simulate_bend(row_count, family)
        ours, fit = measure_time(
            partial(al.find_knots, "y ~ x", table, family=family, **{argument: "size"})
        )
        theirs = MISSING
        if has_r("segmented"):
            call = f"deviance(segmented(glm({model}, family = {family}, data = d), seg.Z = ~x))"
            theirs, deviance = measure_time_in_r(
                "library(segmented); set.seed(1)", call, table.eval("share = y / size")
            )
            # The peer may stop short of the optimum, but must never beat it.
            require_agreement(-1e-9 < deviance / fit.deviance - 1 < 0.05, job)
        yield Timing(job, ours, "segmented", theirs, target=10)
