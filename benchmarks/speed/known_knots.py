"""Known knots: two fits, their F test and a band, beside statsmodels' formulas."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import analysis_lib as al

from ..harness import Timing, measure_megabytes, measure_time, require_agreement
from .one_knot import simulate_bent_line


def measure_timings() -> Iterator[Timing]:
    for n, more in ((100, ""), (100, " + site"), (100_000, ""), (100_000, " + site")):
        rng = np.random.default_rng(n)
        table = simulate_bent_line(n).assign(
            site=rng.choice(list("abcd"), n), w=rng.uniform(1, 3, n)
        )
        run = partial(_fit_library, table, more)
        (ours, answer), (theirs, expected) = (
            measure_time(run),
            measure_time(partial(_fit_statsmodels, table, more)),
        )
        job = f"Weighted fits, F test and band, {n:,} rows" + " and a factor" * bool(more)
        require_agreement(np.allclose(answer, expected), job)
        yield Timing(job, ours, "statsmodels", theirs, 1, measure_megabytes(run))


def _fit_library(table: pd.DataFrame, more: str) -> np.ndarray:
    line, bent = (al.fit_piecewise(f"y ~ x{more}", table, knots=k, weights="w") for k in ([], [6]))
    return np.append(bent.bands(table)["mean_low"], al.compare(line, bent)["F"].iloc[1])


def _fit_statsmodels(table: pd.DataFrame, more: str) -> np.ndarray:
    formulas = (f"y ~ x{hinge}{more}" for hinge in ("", " + np.maximum(x - 6, 0)"))
    line, bent = (smf.wls(formula, table, weights=table["w"]).fit() for formula in formulas)
    return np.append(bent.get_prediction(table).conf_int()[:, 0], bent.compare_f_test(line)[0])
