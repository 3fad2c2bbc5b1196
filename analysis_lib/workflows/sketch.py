"""The coordinates of a plot of data and their fit, small enough to keep for every group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats
from ..data.axis import Axis, Position
from ..models.linear import PiecewiseFit

_MAX_POINTS = 2_000  # more would not be told apart at the size of the plot
_POINTS_IN_CURVE = 25


@dataclass(frozen=True)
class Sketch:
    """``points`` and each of ``lines`` have shape (2, count): scaled x, then y."""

    axis: Axis
    response: str
    row_count: int
    points: Floats
    lines: Sequence[Floats] = ()
    knot_intervals: Sequence[Sequence[float]] = ()
    """Each ``(low, high)`` in scaled x, clipped to the range of the data."""
    is_adjusted: bool = False
    """Whether the effects of covariates and seasonal cycles were removed from ``points``."""


def sample_points(x: Floats, y: Floats) -> Floats:
    """(2, count): all the points, or an evenly spaced sample of the rows that keeps both ends."""
    indices = np.linspace(0, len(x) - 1, min(len(x), _MAX_POINTS)).round().astype(int)
    return np.array([x[indices], y[indices]])


def sketch_fit(fit: PiecewiseFit, knot_intervals: Sequence[Sequence[Position]]) -> Sketch:
    """The data and the segments of ``fit``, with the covariates at their means."""
    design = fit.design
    shape, effects = np.split(fit.coefficients, [fit.basis.size])
    level, y = design.covariates.mean(axis=0) @ effects, design.y / design.denominators
    is_gaussian = design.family == "gaussian"
    if is_gaussian:
        y = y - design.covariates @ effects + level
    point_count = 2 if fit.basis.max_power == 1 and is_gaussian else _POINTS_IN_CURVE
    ends, invert_link = fit.segment_ends, fit.distribution.invert_link
    segments = np.linspace(np.nextafter(ends[:-1], np.inf), ends[1:], point_count).T
    lines = [
        np.array([x, invert_link(fit.basis.build_columns(x) @ shape + level)]) for x in segments
    ]

    def encode_end(end: Position) -> float:
        scaled = end if isinstance(end, float) and np.isinf(end) else design.axis.encode(end)[0]
        return float(np.clip(scaled, ends[0], ends[-1]))

    return Sketch(
        design.axis,
        design.response,
        design.n,
        sample_points(design.x, y),
        lines,
        [[encode_end(end) for end in interval] for interval in knot_intervals],
        is_adjusted=is_gaussian and bool(effects.size),
    )
