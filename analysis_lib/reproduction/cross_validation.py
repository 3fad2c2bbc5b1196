"""P-values and cross-validation: the slides of Katabuchi (2020)."""

from collections.abc import Iterator

import numpy as np

from ..core.arrays import Floats
from ..data.datasets import load_dataset
from ..inference.cross_validation.models import cross_validate
from ..models.known_knots import fit_piecewise
from .entry import Entry, build_coefficient_entries

_FORMULAS = {"quadratic": "y ~ x + I(x^2)", "line": "y ~ x"}
_SPLITS = 2000
_CROSS_VALIDATED = [
    # Sample, model; the source's one split; the median of many scored alike; and pooled.
    ("A", "quadratic", "0.08", "0.41", "0.69"),
    ("A", "line", "0.37", "0.08", "0.51"),
    ("D", "quadratic", "-0.04", "0.02", "0.06"),
]


def compute_entries() -> Iterator[Entry]:
    samples = dict(list(load_dataset("quadratic").groupby("panel")))
    a, d = (fit_piecewise("y ~ x", samples[name], knots=[], degree=2) for name in "AD")
    yield from build_coefficient_entries(
        "D", d, estimates="-1.2873 1.9848 -1.4718", errors="0.7917 0.6677 0.4316"
    )
    yield Entry("D: p-value of the square", "0.000788", d.pvalues["x^2"])
    yield Entry("D: R²", "0.08195", d.r2)
    yield Entry("A: R²", "0.76", a.r2)

    for name, model, single, median, pooled in _CROSS_VALIDATED:
        skill = cross_validate(_FORMULAS[model], samples[name], repeats=_SPLITS, rng=1)
        label, scores = f"{name}, {model}: cross-validated R²", skill.r2_within_folds
        middle = float(np.median(scores))
        end = np.quantile(scores, 0.01 if float(single) < middle else 0.99)
        reason = (
            "The source used one random split, which it does not give. Ours is the median of "
            f"{_SPLITS:,}, and the allowance reaches to the most extreme 1% of them on that side."
        )
        yield Entry(label, single, middle, abs(float(end) - middle), reason)
        yield _build_median_entry(f"{label}, median over splits", median, scores)
        yield _build_median_entry(
            f"{label}, pooled, median over splits", pooled, skill.r2_by_repeat
        )


def _build_median_entry(label: str, published: str, scores: Floats) -> Entry:
    # The rank of a sample median has a standard deviation of half the root of the sample's size.
    low, middle, high = np.quantile(scores, 0.5 + np.array([-1.5, 0, 1.5]) / np.sqrt(len(scores)))
    reason = "Three Monte Carlo standard errors."
    return Entry(label, published, middle, (high - low) / 2, reason, in_source=False)
