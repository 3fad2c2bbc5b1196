"""A searched knot in the milk protein data of Diggle, Liang and Zeger (1994), against lme4."""

from collections.abc import Iterator
from typing import cast

from ..data.datasets import load_dataset
from ..search.knots import find_knots
from .entry import Entry

_LME4_PROFILES = [
    ("Random intercept", "(1 | cow)", "2.6374", "256.5362"),
    ("Random intercept and slope", "(week | cow)", "2.5291", "116.3589"),
]


def compute_entries() -> Iterator[Entry]:
    milk = load_dataset("milk_protein")
    for name, term, knot, deviance in _LME4_PROFILES:
        fit = find_knots(f"protein ~ week + diet + {term}", milk)
        yield Entry(f"{name}: knot", knot, cast(float, fit.knots[0]), in_source=False)
        yield Entry(f"{name}: −2 log-likelihood", deviance, -2 * fit.loglik, in_source=False)
