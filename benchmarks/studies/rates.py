"""False joinpoints and interval coverage for counts and proportions, with a searched knot."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import analysis_lib as al
from analysis_lib.core.arrays import Floats
from analysis_lib.inference.monte_carlo import draw_resamples
from analysis_lib.models.families import get_family

from ._noise import build_bend, draw_errors

RESAMPLE_COUNT = 499
YEARS = np.arange(1990.0, 2020)
KNOT = 2007.0
STRENGTH = 4.0
"""Of the bend, in standard errors."""
PROPORTION = 0.1


class Setting(NamedTuple):
    function: str
    family: str
    mean: float
    dispersion: float = 1
    serial_deviation: float = 0
    """Of a further AR(1) 0.5 error on the link scale."""
    run_count: int = 120


SETTINGS = {
    "Poisson, mean 2": Setting("analyse_rates", "poisson", 2),
    "Counts, mean 5, dispersion 3": Setting("analyse_rates", "poisson", 5, 3),
    "Counts, mean 10,000, AR(1) 0.5": Setting("analyse_rates", "poisson", 10_000, 1, 0.03, 360),
    "Counts, mean 100, dispersion 4": Setting("analyse_breakpoint", "poisson", 100, 4),
    "Binomial, mean 2": Setting("analyse_breakpoint", "binomial", 2),
    "Binomial, mean 10,000, dispersion 5": Setting("analyse_breakpoint", "binomial", 10_000, 5),
}


def draw_table(setting: Setting, trend: Floats, rng: np.random.Generator) -> pd.DataFrame:
    family, sizes = get_family(setting.family), np.full(len(YEARS), setting.mean / PROPORTION)
    predictor = family.apply_link(np.array(PROPORTION)) + trend - trend.mean()
    predictor += setting.serial_deviation * draw_errors(rng, YEARS, "AR(1) 0.5")
    cases = family.draw_responses(family.invert_link(predictor), sizes, setting.dispersion, rng)
    return pd.DataFrame({"year": YEARS, "cases": cases, "size": sizes})


def simulate_runs(setting: Setting, rng: np.random.Generator, size: int) -> Floats:
    """(size, 5): whether one true line is rejected; then whether the intervals of a one-knot fit
    cover the knot, each slope, and the average slope."""
    deviation = np.hypot(np.sqrt(setting.dispersion / setting.mean), setting.serial_deviation)
    hinge, change = build_bend(YEARS, KNOT, STRENGTH * deviation)
    line = -0.3 * change * YEARS
    average = 100 * np.expm1(((line + hinge)[-1] - line[0]) / np.ptp(YEARS))
    truth = pd.Series({"knot 1": KNOT, "slope 1": -0.3 * change, "slope 2": 0.7 * change})
    options: dict[str, Any] = {str(get_family(setting.family).denominator_argument): "size"}
    resampling: dict[str, Any] = {"n_resamples": RESAMPLE_COUNT, "rng": 0}
    rows = []
    for _ in range(size):
        straight, bent = (draw_table(setting, trend, rng) for trend in (line, line + hinge))
        if setting.function == "analyse_rates":
            is_rejected = (
                al.analyse_rates("cases ~ year", straight, **options, **resampling).n_knots > 0
            )
            trend = al.analyse_rates("cases ~ year", bent, n_knots=1, **options)
            estimates, covers_average = (
                trend.estimates,
                float(trend.aapc.low <= average <= trend.aapc.high),
            )
        else:
            options["family"] = setting.family
            analysis = al.analyse_breakpoint("cases ~ year", straight, **options, **resampling)
            is_rejected, covers_average = analysis.verdict != "none", np.nan
            estimates = al.find_knots("cases ~ year", bent, **options).estimates
        covers = truth.between(*(estimates.loc[truth.index, end] for end in ("low", "high")))
        rows.append([is_rejected, *covers, covers_average])
    return np.array(rows, dtype=float)


def study(workers: int) -> pd.DataFrame:
    rows = []
    for seed, (name, setting) in enumerate(SETTINGS.items()):
        simulate = partial(simulate_runs, setting)
        runs = draw_resamples(simulate, setting.run_count, width=1000, rng=seed, workers=workers)
        rows.append([name, setting.function, setting.run_count, *runs.mean(axis=0)])
    coverages = [f"{name}_covered" for name in ("knot", "slope_1", "slope_2", "aapc")]
    return pd.DataFrame(rows, columns=["data", "function", "runs", "false_positives", *coverages])
