"""Two to twenty knots: beside pwlf and R's segmented, and as the rows grow."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

import analysis_lib as al

from ..harness import MISSING, Timing, measure_megabytes, measure_time, require_agreement
from .one_knot import time_pwlf, time_segmented

TRUTHS = {"two breaks": {3: 2, 7: -3}, "no break": {}}


def simulate_breaks(n: int, truth: str, jumps: bool = False) -> pd.DataFrame:
    rng = np.random.default_rng(n)
    x, y = rng.uniform(0, 10, n), rng.normal(size=n)
    for knot, change in TRUTHS[truth].items():
        y += change * (np.maximum(x - knot, 0) + jumps * (x > knot))
    return pd.DataFrame({"x": x, "y": y})


def simulate_zigzag(row_count: int, knot_count: int, amplitude: float) -> pd.DataFrame:
    rng = np.random.default_rng(row_count)
    x, heights = rng.uniform(0, 10, row_count), np.arange(knot_count + 2) % 2
    y = amplitude * np.interp(x, np.linspace(0, 10, len(heights)), heights)
    return pd.DataFrame({"x": x, "y": y + rng.normal(size=row_count)})


def time_many_knots() -> Iterator[Timing]:
    for row_count, amplitude in [(100, 5), (100, 0), (1_000, 5), (1_000, 0), (10_000, 5)]:
        table = simulate_zigzag(row_count, 6, amplitude)
        name = f"6 knots, {row_count:,} rows, {'six breaks' if amplitude else 'no break'}"
        ours, fit = measure_time(partial(al.find_knots, "y ~ x", table, n_knots=6))
        theirs, rss = time_segmented(table, 6) or (MISSING, fit.rss)
        require_agreement(fit.rss <= rss * (1 + 1e-10), name)
        yield Timing(
            name, ours, "segmented" + " (a worse fit)" * (rss > fit.rss * (1 + 1e-5)), theirs
        )

    table = simulate_zigzag(50, 5, 5)
    job = partial(al.find_knots, "y ~ x", table, n_knots=5, candidates=table["x"])
    yield Timing("5 knots on candidates, 50 rows", measure_time(job)[0], "5 milliseconds", 0.005)
    job = partial(al.find_knots, "y ~ x", simulate_zigzag(1_000, 20, 10), n_knots=20)
    yield Timing("20 knots, 1,000 rows, twenty breaks", measure_time(job)[0], "one second", 1.0)


def measure_timings() -> Iterator[Timing]:
    yield from time_many_knots()
    for (n, n_knots), truth in product([(100, 2), (1_000, 2), (10_000, 2), (1_000, 3)], TRUTHS):
        table, name = simulate_breaks(n, truth), f"{n_knots} knots, {n:,} rows, {truth}"
        job = partial(al.find_knots, "y ~ x", table, n_knots=n_knots)
        (ours, fit), megabytes = measure_time(job), measure_megabytes(job)
        for peer, fit_by in (("pwlf", time_pwlf), ("segmented", time_segmented)):
            theirs, rss = fit_by(table, n_knots) or (MISSING, fit.rss)
            require_agreement(fit.rss <= rss * (1 + 1e-10), name)
            target = {2: 10, 3: 5}[n_knots] if peer == "pwlf" else 1
            worse = " (a worse fit)" * bool(rss > fit.rss * (1 + 1e-5))
            yield Timing(name, ours, peer + worse, theirs, target, megabytes)

    for n_knots, jumps, truth in product([2, 3], [False, True], TRUTHS):
        search = partial(al.find_knots, "y ~ x", n_knots=n_knots, jumps=jumps)
        jobs = [partial(search, simulate_breaks(n, truth, jumps)) for n in (10_000, 100_000)]
        small, large = (measure_time(job)[0] for job in jobs)
        name = f"{n_knots} {'steps' if jumps else 'knots'}, 100,000 rows, {truth}"
        # Memory does not depend on the truth, so it is measured on the faster search.
        memory = measure_megabytes(jobs[1]) if TRUTHS[truth] else MISSING
        yield Timing(name, large, "a tenth of the rows", small, 1 / 12, memory, 1000)
