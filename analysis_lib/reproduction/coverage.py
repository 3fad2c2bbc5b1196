"""Coverage of the confidence set for a knot: the simulations in Adams's vignette for lm.br."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..data.datasets import load_study
from ..inference.conditional_lr.coverage import simulate_coverage
from .entry import Entry, compute_simulation_allowance

SIZES = (10, 30, 100)
MODELS = 100
RANGES = {
    10: {"clr": ("95.0", "95.2"), "af": ("90.0", "97.5")},
    30: {"clr": ("95.0", "95.2"), "af": ("90.8", "95.0")},
    100: {"clr": ("95.0", "95.2"), "af": ("91.3", "95.0")},
}
"""The lowest and highest published coverage, in per cent, among the models of each size."""

_PUBLISHED_RESAMPLE_COUNT = 10_000  # in the same example on lm.br's help pages
_RESAMPLE_COUNT = 1_000_000
_RANDOM_MODEL_REASON = "The source's random models are not published, so ours are other draws: "
_ALLOWANCES = {
    "clr": (0.07, _RANDOM_MODEL_REASON + "three Monte Carlo standard errors are allowed."),
    "af": (1.5, _RANDOM_MODEL_REASON + "the extremes of 100 agree only roughly."),
}


def generate_random_model(n: int, number: int) -> dict[str, Any]:
    """One of our models from the published recipe, as arguments for ``simulate_coverage``."""
    rng = np.random.default_rng([n, number])
    x = np.append(1, 1 + np.cumsum(2 * rng.random(n - 1)))
    knot = rng.uniform(x[0] - 1, x[-1] + 1) if n == 10 else rng.uniform(x[9], x[19])
    slopes = -1.0, 2 - 2.5 * rng.random()
    return {"x": x, "knot": knot, "slopes": slopes, "sigma": 0.1 + 2 * rng.random()}


def compute_entries() -> Iterator[Entry]:
    x = [1.0, 1.1, 1.3, 1.7, 2.4, 3.9, 5.7, 7.6, 8.4, 8.6]
    coverage = simulate_coverage(x, knot=3, slopes=(-1, 0.5), n_resamples=_RESAMPLE_COUNT, rng=1)
    for method, published, share in (("CLR", "95.2", coverage.clr), ("AF", "90.7", coverage.af)):
        allowance, reason = compute_simulation_allowance(
            share, _PUBLISHED_RESAMPLE_COUNT, _RESAMPLE_COUNT
        )
        label = f"Ten points: {method} coverage (%)"
        yield Entry(label, published, 100 * share, 100 * allowance, reason)

    table = load_study("coverage_table")
    for n, methods in RANGES.items():
        for method, (lowest, highest) in methods.items():
            computed = 100 * table.loc[table["n"] == n, method]
            label = f"Random models of {n} points: {method.upper()} coverage (%)"
            yield Entry(f"{label}, lowest", lowest, computed.min(), *_ALLOWANCES[method])
            yield Entry(f"{label}, highest", highest, computed.max(), *_ALLOWANCES[method])
