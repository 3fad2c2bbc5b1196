"""One entry of the ledger, and the kinds of entry that several chapters share."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import cast

import pandas as pd

from ..inference.conditional_lr.fit import fit_broken_line
from ..inference.monte_carlo import compute_monte_carlo_error
from ..models.linear import PiecewiseFit


@dataclass(frozen=True)
class Entry:
    """A published value, as it was printed, and the value that the library computes.

    >>> Entry("Slope", "1.9878", 1.98784).agrees, Entry("Slope", "1.9878", 1.9879).agrees
    (True, False)
    """

    label: str
    published: str
    computed: float
    allowance: float = 0.0
    """Added to the rounding of the printed digits; for instance, Monte Carlo error."""
    reason: str = ""
    """Why there is an allowance, or how we depart from the source."""
    in_source: bool = True
    """False for a figure that the source does not print, which was computed separately in R."""

    @property
    def tolerance(self) -> float:
        return 0.5 * 10.0**self._last_exponent + self.allowance

    @property
    def formatted_value(self) -> str:
        """``computed``, to one more digit than the source gives."""
        digits = len(Decimal(self.published).as_tuple().digits)
        style = f".{digits}e" if "e" in self.published else f".{max(0, 1 - self._last_exponent)}f"
        return format(self.computed, style)

    @property
    def _last_exponent(self) -> int:
        return int(Decimal(self.published).as_tuple().exponent)

    @property
    def agrees(self) -> bool:
        return bool(abs(self.computed - float(self.published)) <= self.tolerance)


def build_coefficient_entries(
    model: str, fit: PiecewiseFit, *, estimates: str, errors: str
) -> Iterator[Entry]:
    """A printed table of coefficients and standard errors, in the order of ``fit.params``."""
    for name, estimate, error in zip(
        fit.params.index, estimates.split(), errors.split(), strict=True
    ):
        yield Entry(f"{model}: {name.lower()}", estimate, fit.params[name])
        yield Entry(f"{model}: {name.lower()}, standard error", error, fit.bse[name])


def build_knot_set_entries(
    label: str, formula: str, data: pd.DataFrame, *ends: str
) -> Iterator[Entry]:
    """The two ends of an exact 95% set for the knot, as R's lm.br gives them."""
    (computed,) = fit_broken_line(formula, data).confidence_set()
    for side, published, end in zip(("lower", "upper"), ends, computed, strict=True):
        yield Entry(f"{label}: 95% set, {side} end", published, cast(float, end), in_source=False)


def compute_simulation_allowance(share: float, *resample_counts: int) -> tuple[float, str]:
    """The ``allowance`` and ``reason`` for a proportion that both sides estimate by simulation."""
    error = math.hypot(*(compute_monte_carlo_error(share, count) for count in resample_counts))
    return 3 * error, "Both figures are simulated: three Monte Carlo standard errors are allowed."
