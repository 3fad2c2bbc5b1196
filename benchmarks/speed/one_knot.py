"""One searched knot, beside pwlf, piecewise-regression and R's segmented."""

import sys
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

import analysis_lib as al

from ..harness import (
    MISSING,
    Timing,
    compare_with_tenth,
    has_python,
    has_r,
    measure_megabytes,
    measure_process,
    measure_time,
    measure_time_in_r,
    require_agreement,
)


def simulate_bent_line(n: int, slope_change: float = -1.5) -> pd.DataFrame:
    """Unsorted, uneven x, with a knot at 6 and noise of standard deviation 1."""
    rng = np.random.default_rng(n)
    x = rng.uniform(0, 10, n)
    y = x + slope_change * np.maximum(x - 6, 0) + rng.standard_normal(n)
    return pd.DataFrame({"x": x, "y": y})


def measure_timings() -> Iterator[Timing]:
    for n in (100, 10_000):
        yield from _compare_with_peers(f"One knot, {n:,} rows", simulate_bent_line(n))

    table = simulate_bent_line(2_000, slope_change=-0.3)
    rng = np.random.default_rng(0)
    table = table.assign(x=table["x"].round(1), z=rng.random(2_000), w=rng.uniform(1, 3, 2_000))
    job = "One knot, 2,000 rows: a weak bend, ties, a covariate and weights"
    search = partial(al.find_knots, "y ~ x + z", table, weights="w")
    yield _compare_with_peer(
        job, search, "segmented", time_segmented(table, 1, "y ~ x + z, weights = w")
    )

    smaller, larger = (
        partial(al.find_knots, "y ~ x", simulate_bent_line(n)) for n in (10**5, 10**6)
    )
    yield compare_with_tenth("One knot, a million rows", larger, smaller)
    yield _time_fresh_process()


def _compare_with_peers(job: str, table: pd.DataFrame) -> Iterator[Timing]:
    search = partial(al.find_knots, "y ~ x", table)
    yield _compare_with_peer(job, search, "pwlf", time_pwlf(table, 1))
    yield _compare_with_peer(job, search, "piecewise-regression", _time_piecewise_regression(table))
    yield _compare_with_peer(job, search, "segmented", time_segmented(table, 1))


def _compare_with_peer(
    job: str, search: Callable, peer: str, outcome: tuple[float, float] | None
) -> Timing:
    """``outcome`` is the peer's time and RSS. It may stop short of the optimum, never beat it."""
    ours, fit = measure_time(search)
    theirs, rss = outcome or (MISSING, fit.rss)
    require_agreement(-1e-9 < rss / fit.rss - 1 < 1e-3, f"{job}, {peer}")
    return Timing(job, ours, peer, theirs, target=10, megabytes=measure_megabytes(search))


def time_pwlf(table: pd.DataFrame, n_knots: int) -> tuple[float, float] | None:
    if not has_python("pwlf"):
        return None
    import pwlf

    def fit() -> float:
        model = pwlf.PiecewiseLinFit(table["x"].to_numpy(), table["y"].to_numpy(), seed=0)
        model.fit(n_knots + 1)
        return model.ssr

    return measure_time(fit)


def _time_piecewise_regression(table: pd.DataFrame) -> tuple[float, float] | None:
    if not has_python("piecewise_regression"):
        return None
    from piecewise_regression import Fit

    x, y = table["x"].to_numpy(), table["y"].to_numpy()
    return measure_time(lambda: Fit(x, y, n_breakpoints=1).get_results()["rss"])


def time_segmented(
    table: pd.DataFrame, n_knots: int, model: str = "y ~ x"
) -> tuple[float, float] | None:
    if not has_r("segmented"):
        return None
    job = f"deviance(segmented(lm({model}, data = d), seg.Z = ~x, npsi = {n_knots}))"
    return measure_time_in_r("library(segmented); set.seed(1)", job, table)


def _time_fresh_process() -> Timing:
    """Peak resident memory, which counts the interpreter, the libraries and the data too."""
    load = f"from analysis_lib import find_knots; from {__name__} import simulate_bent_line"
    load += "; table = simulate_bent_line(10**6)"
    floor, _ = measure_process(sys.executable, "-c", load)
    seconds, peak = measure_process(sys.executable, "-c", f"{load}; find_knots('y ~ x', table)")
    job = "One knot, a million rows, in a fresh process"
    return Timing(job, seconds, "starting up and making the data", floor, 1 / 3, peak, 500)
