"""The interface of a response family."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from ...core.arrays import Floats
from ...core.errors import InputError
from ...data.design import Design


class Family(ABC):
    """A response distribution and its link function.

    Methods are elementwise, and work per unit of the design's ``denominator``: ``mean`` and
    ``observed`` are rates or proportions, and ``predictor`` is the link of ``mean``, with no
    offset. The response has expectation ``denominator * mean`` and variance
    ``dispersion * denominator * compute_variance(mean)``.
    """

    name: ClassVar[str]
    """The value of ``family=`` that selects this family."""
    link_name: ClassVar[str]
    """The scale of the linear predictor, as a noun phrase."""
    denominator_argument: ClassVar[str | None] = None
    """``"exposure"`` or ``"trials"``, if the family takes one."""
    min_dispersion: ClassVar[float] = 0.0
    """The least dispersion that inference assumes. Zero means that it is a free parameter."""

    @abstractmethod
    def apply_link(self, mean: Floats) -> Floats: ...

    @abstractmethod
    def invert_link(self, predictor: Floats) -> Floats: ...

    @abstractmethod
    def compute_variance(self, mean: Floats) -> Floats: ...

    @abstractmethod
    def compute_unit_deviance(self, observed: Floats, predictor: Floats, mean: Floats) -> Floats:
        """Twice the log-likelihood ratio of the saturated model, at dispersion 1."""

    @abstractmethod
    def compute_loglik(self, design: Design, deviance: float) -> float:
        """The log-likelihood of a fit with this deviance."""

    @abstractmethod
    def draw_responses(
        self, mean: Floats, denominator: Floats, dispersion: float, rng: np.random.Generator
    ) -> Floats:
        """Independent responses on the scale of ``design.y``, with the shape of ``mean``."""

    def compute_mean_derivative(self, mean: Floats) -> Floats | None:
        """The derivative of the mean in the predictor, or None if the link is canonical."""
        return None

    def differentiate_mean(self, mean: Floats) -> Floats:
        """The derivative of the mean in the predictor, for any link."""
        derivative = self.compute_mean_derivative(mean)
        return self.compute_variance(mean) if derivative is None else derivative

    def has_dispersion(self, design: Design) -> bool:
        """Whether this design carries information about the dispersion."""
        return True

    @abstractmethod
    def check_response(self, design: Design) -> None:
        """Raise ``InputError`` if the response is outside the family's support."""


def require_counts(design: Design, values: Floats, name: str, remedy: str) -> None:
    """Raise ``InputError`` if any of the (n,) ``values`` is negative or fractional."""
    # The tolerance admits a count that was computed as a rate times its denominator.
    is_fractional = np.abs(values - np.round(values)) > 1e-12 * np.abs(values)
    for is_invalid, problem in ((values < 0, "negative"), (is_fractional, "fractional")):
        if is_invalid.any():
            index = np.flatnonzero(is_invalid)[design.rows[is_invalid].argmin()]
            raise InputError(
                f"family={design.family!r} needs whole, non-negative counts, but {name!r} is "
                f"{problem} ({values[index]:.10g}) {design.describe_row(index)}. {remedy}"
            )
