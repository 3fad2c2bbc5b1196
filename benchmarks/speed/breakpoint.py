"""The robust methods have no peer, so they are timed beside normal errors and themselves."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import analysis_lib as al

from ..harness import (
    COMMAND,
    Timing,
    compare_with_tenth,
    measure_megabytes,
    measure_process,
    measure_time,
)


def simulate_series(n: int, bend: float, seed: int = 0) -> pd.DataFrame:
    """Dates with ties, a covariate and weights."""
    rng = np.random.default_rng([n, seed])
    day, z, w = rng.integers(0, 2 * n, n), rng.normal(size=n), rng.uniform(0.5, 2, n)
    y = bend * np.maximum(day / n - 1.2, 0) + z + rng.standard_t(5, n) / np.sqrt(w)
    x = pd.Timestamp("2020-01-01") + pd.to_timedelta(day, unit="h")
    return pd.DataFrame({"x": x, "y": y, "z": z, "w": w})


def run_test(data: pd.DataFrame, errors: str = "robust") -> object:
    """With a fresh seed, so that no null distribution is reused from an earlier repetition."""
    return al.calibrate_breakpoint("y ~ x + z", data, weights="w", errors=errors)


def analyse(data: pd.DataFrame) -> object:
    analysis = al.analyse_breakpoint("y ~ x + z", data, weights="w")
    return analysis.summary, analysis.segments, analysis.selection, analysis.skill


def compute_knot_set(data: pd.DataFrame) -> object:
    return al.calibrate_breakpoint("y ~ x + z", data, weights="w").confidence_set()


def analyse_known_knot(data: pd.DataFrame) -> object:
    fit = partial(al.fit_piecewise, "y ~ x + z", data, weights="w")
    line, bent = fit(knots=[]), fit(knots=data["x"].median())
    return al.robust_f_test(line, bent, rng=1), al.robust_segments(bent), al.check_residuals(bent)


def measure_timings() -> Iterator[Timing]:
    for n, target in ((100, 1 / 6), (10_000, 1)):
        test = partial(run_test, simulate_series(n, 3))
        normal = measure_time(partial(test, errors="normal"))[0]
        job = f"Robust p-value, {n:,} rows"
        yield Timing(
            job, measure_time(test)[0], "normal errors", normal, target, measure_megabytes(test)
        )

    for kind, bend in (("a clear bend", 8), ("a weak bend", 0.1), ("no bend", 0)):
        smaller, larger = (partial(analyse, simulate_series(n, bend)) for n in (10_000, 100_000))
        yield compare_with_tenth(f"Whole analysis, 100,000 rows, {kind}", larger, smaller)
    for name, work in (
        ("Robust set", compute_knot_set),
        ("Robust F test and slopes", analyse_known_knot),
    ):
        smaller, larger = (partial(work, simulate_series(n, 1)) for n in (1_000, 10_000))
        yield compare_with_tenth(f"{name}, 10,000 rows", larger, smaller)

    with tempfile.TemporaryDirectory() as directory:
        yield from time_groups(Path(directory))


def time_groups(directory: Path) -> Iterator[Timing]:
    def run(count: int, has_common_x: bool, *options: str) -> tuple[float, float]:
        parts = [simulate_series(50, 2.0 * (i % 4), i).assign(site=i) for i in range(count)]
        if has_common_x:
            parts = [part.sort_values("x").assign(x=range(50)) for part in parts]
        pd.concat(parts).to_csv(path := directory / "sites.csv", index=False)
        options += ("--data", str(path), "--by", "site", "-p", "x", "x", "-p", "y", "y")
        return measure_process(COMMAND, "run", "breakpoint", *options, "--out", str(directory))

    for has_common_x, name in ((False, "each with its own x"), (True, "with the same x")):
        job = f"500 groups of 50 {name}, by the command"
        seconds, megabytes = run(500, has_common_x)
        yield Timing(job, seconds, "twelve seconds", 12, 1, megabytes, 2000)
    yield Timing(job, seconds, "a tenth of the groups", run(50, True)[0], 1 / 12)
    yield Timing(job, seconds, "one worker", run(500, True, "--workers", "1")[0], 1.5)
