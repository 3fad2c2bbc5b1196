"""Recognise counts and proportions, whose line may be straight on another scale."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol, TypeVar

import numpy as np

from ..core.errors import InputError
from ..models.linear import PiecewiseFit

# Counts vary at least as much as their mean. Whole numbers that vary less than half as much are
# rounded measurements.
_MIN_COUNT_DISPERSION = 0.5


class ScaledAnalysis(Protocol):
    """A frozen dataclass that reports one model, on the scale of its family."""

    @property
    def fit(self) -> PiecewiseFit: ...
    @property
    def family(self) -> str: ...
    @property
    def other_family(self) -> str | None: ...


Analysis = TypeVar("Analysis", bound=ScaledAnalysis)


def analyse_on_simpler_scale(analyse: Callable[[str], Analysis], family: str | None) -> Analysis:
    """Call ``analyse(family)``. With no family, use the Gaussian, unless the response is counts or
    proportions and their family gives a smaller ``model_size``, the parameters beyond a line's."""
    analysis: Any = analyse(family or "gaussian")
    if family is not None or not analysis.model_size:
        return analysis
    linked = propose_family(analysis.fit)
    if linked is None or (linked == "poisson" and not has_count_dispersion(analysis.fit)):
        return analysis
    with suppress(InputError):  # separation
        other: Any = analyse(linked)
        if other.model_size < analysis.model_size:
            return replace(other, other_family="gaussian")
    return replace(analysis, other_family=linked)


def propose_family(fit: PiecewiseFit) -> str | None:
    """The family that the response of a Gaussian fit suggests, if that is another."""
    design = fit.design
    if design.weighting.weights is not None or fit.loss != "squared" or design.y.min() < 0:
        return None
    is_whole = bool((design.y == np.round(design.y)).all())
    if design.y.max() <= 1:
        return "binomial" if is_whole else "proportion"
    return "poisson" if is_whole else None


def has_count_dispersion(fit: PiecewiseFit) -> bool:
    """Do the residuals of a Gaussian fit to whole numbers vary as much as counts would?"""
    return fit.dispersion >= _MIN_COUNT_DISPERSION * float(np.mean(fit.design.y))
