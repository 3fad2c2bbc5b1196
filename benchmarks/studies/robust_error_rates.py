"""How often the test of one bend is wrong, and the intervals miss, under realistic errors.

Runs alternate between an even and an uneven x. A knot lies between the 30th and 70th percentiles
of x. Power is for a bend of 3.3 standard errors, which the test for normal errors finds about three
times in four. Intervals are for bends of 3 (barely visible) to 12 (obvious) standard errors, and
for steps of 3 to 6 standard deviations.
"""

from itertools import product

import numpy as np
import pandas as pd

import analysis_lib as al
from analysis_lib.core.arrays import Floats
from analysis_lib.core.parallel import run_jobs

from ._noise import NOISES, SIZES, SPACINGS, build_bend, draw_errors, get_design

TEST_RUNS, INTERVAL_RUNS, RESAMPLES = 400, 400, 999


def study(workers: int) -> pd.DataFrame:
    return pd.DataFrame(run_jobs(measure_cell, list(enumerate(product(NOISES, SIZES))), workers))


def measure_cell(job: tuple[int, tuple[str, int]]) -> dict[str, object]:
    seed, (noise, n) = job
    rng, designs = np.random.default_rng([2027, seed]), [get_design(n, s) for s in SPACINGS]
    tests = [run_tests(rng, designs[run % 2], noise) for run in range(TEST_RUNS)]
    if noise == "normal":
        tests += [measure_power(rng, designs[run % 2]) for run in range(TEST_RUNS)]
    intervals = [
        check_intervals(rng, designs[run % 2], noise, run % 4 > 1) for run in range(INTERVAL_RUNS)
    ]
    rates = pd.DataFrame(tests + intervals, dtype=float).mean().to_dict()
    return {"noise": noise, "n": n, "test_runs": TEST_RUNS, "interval_runs": INTERVAL_RUNS} | rates


def draw_knot(rng: np.random.Generator, x: Floats) -> float:
    return float(np.quantile(x, rng.uniform(0.3, 0.7)))


def run_tests(rng: np.random.Generator, x: Floats, noise: str) -> dict[str, bool]:
    data = {"x": x, "y": draw_errors(rng, x, noise)}
    robust = al.calibrate_breakpoint("y ~ x", data, n_resamples=RESAMPLES, rng=1)
    normal = al.calibrate_breakpoint("y ~ x", data, errors="normal", n_resamples=199, rng=rng)
    return {
        "false_positives_robust": robust.pvalue <= 0.05,
        "false_positives_normal": normal.pvalue <= 0.05,
    }


def measure_power(rng: np.random.Generator, x: Floats) -> dict[str, bool]:
    data = {"x": x, "y": build_bend(x, draw_knot(rng, x), 3.3)[0] + rng.normal(size=len(x))}
    analysis = al.analyse_breakpoint("y ~ x", data, n_resamples=RESAMPLES, rng=1)
    normal = al.calibrate_breakpoint("y ~ x", data, errors="normal", n_resamples=199, rng=rng)
    return {
        "power_any_change": analysis.pvalue_any_change <= 0.05,
        "power_robust": analysis.pvalue <= 0.05,
        "power_normal": normal.pvalue <= 0.05,
    }


def check_intervals(
    rng: np.random.Generator, x: Floats, noise: str, is_step: bool
) -> dict[str, bool]:
    knot = draw_knot(rng, x)
    truths = {"knot": knot, "height": 0.0, "slope": 0.0}
    if is_step:
        truths["jump"] = rng.uniform(3, 6)
        mean = truths["jump"] * (x > knot)
    else:
        mean, truths["slope change"] = build_bend(x, knot, rng.uniform(3, 12))
    fit = al.find_knots("y ~ x", {"x": x, "y": mean + draw_errors(rng, x, noise)}, jumps=is_step)
    low, high = fit.estimates["low"], fit.estimates["high"]
    covered = {
        name: low[f"{name} 1"] <= value <= high[f"{name} 1"] for name, value in truths.items()
    }
    covered["textbook slope"] = fit.segments["low"].iloc[0] <= 0 <= fit.segments["high"].iloc[0]
    return {f"covers_{name.replace(' ', '_')}": value for name, value in covered.items()}
