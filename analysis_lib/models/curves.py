"""The smooth curves that compete with a bend. Each is added to a line."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import special

from ..core.arrays import Floats
from .basis import PiecewiseBasis

_MIN_WIDTH = 1.5  # in gaps of x: an S or a peak that is any narrower is a step or an outlier


@dataclass(frozen=True)
class CurveFamily:
    """A function of scaled x with one or two nonlinear parameters."""

    name: str
    function: Callable[..., Floats]
    transform: Callable[[Floats], Floats]
    """From scaled x to the function's argument, which runs from 0 to 1 over the data."""
    grids: tuple[Floats, ...]
    """Starting values of each parameter. Their ends are its bounds."""

    @property
    def starts(self) -> Floats:
        return np.array(list(product(*self.grids)))

    def is_degenerate(self, parameters: Floats) -> bool:
        """Is this an S that would be narrower than it may be, and so a step?"""
        return self.function is _compute_logistic and bool(parameters[1] <= self.grids[1][0])

    def evaluate(self, x: Floats, parameters: Floats) -> Floats:
        """(..., n), for (..., K) parameters."""
        return self.function(self.transform(x), *np.moveaxis(parameters, -1, 0)[..., None])


@dataclass(frozen=True, kw_only=True)
class CurveBasis(PiecewiseBasis):
    """A line plus one member of a family of curves. It has no knots."""

    family: CurveFamily
    parameters: Floats

    @property
    def max_power(self) -> int:
        return 2  # any value above 1 marks the slope as a mean slope

    def compute_columns(self, x: Floats, knots: Floats) -> list[Floats]:
        return [x, self.family.evaluate(x, self.parameters)]

    def get_terms(self, x_name: str) -> list[tuple[str, int]]:
        return [("Intercept", 0), (x_name, 1), (self.family.name, 0)]

    def describe_shape(self) -> str:
        return f"line plus {self.family.name}"


@dataclass(frozen=True)
class _Position:
    """The distance from ``origin``, as a share of that to ``end``; on a log scale if ``offset``."""

    origin: float
    end: float
    offset: float = 0.0

    def __call__(self, x: Floats) -> Floats:
        position = (x - self.origin) / (self.end - self.origin)
        if not self.offset:
            return position
        return np.log1p(position.clip(min=0) / self.offset) / np.log1p(1 / self.offset)


def _compute_exponential(position: Floats, log_scale: Floats) -> Floats:
    return np.exp(-position / np.exp(log_scale))


def _compute_power(position: Floats, exponent: Floats, log_offset: Floats) -> Floats:
    """The logarithm at exponent 0, the root at 1/2 and the hyperbola at -1."""
    return special.boxcox1p(position.clip(min=0) / np.exp(log_offset), exponent)


def _compute_logistic(position: Floats, centre: Floats, log_width: Floats) -> Floats:
    return special.expit((position - centre) / np.exp(log_width))


def _compute_peak(position: Floats, centre: Floats, log_width: Floats) -> Floats:
    return np.exp(-(((position - centre) / np.exp(log_width)) ** 2) / 2)


def build_monotone_families(values: Floats) -> list[CurveFamily]:
    """Curves that are steepest at one end of the sorted distinct ``values``."""
    families = []
    for ordered in (values, values[::-1]):
        position = _Position(ordered[0], ordered[-1])
        # The third value from the end must still be on the curved part, or it is only an outlier.
        first, finest = position(ordered[[1, min(3, len(ordered) - 1)]])
        scales = np.linspace(np.log(min(finest / 2, 0.1)), np.log(2), 7)
        offsets = np.linspace(np.log(first / 100), 0, 6)
        families += [
            CurveFamily("exponential curve", _compute_exponential, position, (scales,)),
            CurveFamily(
                "power curve",
                _compute_power,
                position,
                (np.array([-1.5, -1, 0, 0.5, 0.9]), offsets),
            ),
        ]
    return families


def build_curve_families(values: Floats) -> list[CurveFamily]:
    """The monotone families, then S-shapes and peaks."""
    positions = [_Position(values[0], values[-1])]
    if np.median(positions[0](values)) < 0.2:  # spaced as doses are, so try a log scale too
        positions.append(_Position(values[0], values[-1], float(positions[0](values[1:2])[0])))
    widths = np.linspace(np.log(min(0.05, _MIN_WIDTH / len(values))), np.log(0.4), 5)
    grids = np.linspace(0, 1, 15), widths
    return build_monotone_families(values) + [
        CurveFamily(name, function, position, grids)
        for position in positions
        for name, function in (
            ("logistic curve", _compute_logistic),
            ("bell-shaped curve", _compute_peak),
        )
    ]
