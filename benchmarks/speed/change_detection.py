"""detect_changes, beside ruptures and R's strucchange, and as the rows grow."""

import math
from collections.abc import Iterator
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
    measure_time,
    measure_time_in_r,
    require_agreement,
)

STEP_FRACTIONS = np.array([0.22, 0.5, 0.81])


def simulate_steps(row_count: int) -> pd.DataFrame:
    """Three steps of 4 standard deviations, on a trend."""
    x = np.arange(row_count)
    levels = (x[:, None] >= np.round(STEP_FRACTIONS * row_count)) @ np.array([4, -4, 4])
    noise = np.random.default_rng(row_count).normal(size=row_count)
    return pd.DataFrame({"x": x, "y": levels + 2 * x / row_count + noise})


def time_detection(table: pd.DataFrame) -> float:
    seconds, result = measure_time(partial(al.detect_changes, "y ~ x", table))
    errors = result.changes["position"] + 1 - STEP_FRACTIONS * len(table)
    require_agreement(np.abs(errors).max() <= 2, "the steps that were simulated")
    return seconds


def time_pelt(table: pd.DataFrame, stride: int) -> float:
    if not has_python("ruptures"):
        return MISSING
    import ruptures

    signal = np.column_stack([table["y"], np.ones(len(table)), table["x"]])
    penalty = 4 * math.log(len(table))
    return measure_time(lambda: ruptures.Pelt("linear", jump=stride).fit(signal).predict(penalty))[
        0
    ]


def measure_timings() -> Iterator[Timing]:
    table = simulate_steps(1_000)
    ours = time_detection(table)
    for stride, peer in [(1, "every position"), (5, "every fifth position, its default")]:
        theirs = time_pelt(table, stride)
        yield Timing("Three steps, 1,000 rows", ours, f"ruptures' Pelt ({peer})", theirs, 20)

    table, theirs = simulate_steps(400), MISSING
    if has_r("strucchange"):
        job = "breakpoints(y ~ x, data = d)$breakpoints"
        theirs = measure_time_in_r("library(strucchange)", job, table)[0]
    yield Timing("Three steps, 400 rows", time_detection(table), "strucchange", theirs, 100)

    larger, smaller = (
        partial(al.detect_changes, "y ~ x", simulate_steps(n)) for n in (10**5, 10**4)
    )
    yield compare_with_tenth("Three steps, 100,000 rows", larger, smaller)
