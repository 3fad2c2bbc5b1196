"""A confidence set for the knot, by inverting a resampling test.

The observed statistic is known at every knot from one scan. Its critical value needs resampling,
but changes slowly, because every knot uses the same random numbers. So it is found at a few knots
and interpolated, and most resamples are spent where the two cross: at the ends of the set.
"""

import math
from collections.abc import Callable

import numpy as np

from ..core.arrays import Floats
from ..core.interval_sets import find_positive_intervals, merge_overlapping
from ..core.parallel import Workers, show_progress
from ..data.axis import Axis, Position
from .calibration.specified_errors import SimulatedNull
from .conditional_lr.roots import find_roots

_REFINEMENT_COUNT = 3
_ROOT_TOLERANCE = 1e-4  # of the distance between the grid points that bracket a root


def find_accepted_knots(
    null: SimulatedNull, level: float, seed: int, workers: Workers
) -> list[tuple[float, float]]:
    """The intervals of scaled knots, within the range searched, that are not rejected."""
    hinges, residuals = null.path.hinges, null.residuals[None]
    low, high = null.path.low[0], null.path.high[-1]
    best = null.path.find_best_points(residuals)[0].low[0]
    offsets = (high - low) * np.outer([-1, 1], 2.0 ** -np.arange(1, 30, 0.25)).ravel()
    grid = np.concatenate([np.linspace(low, high, 401), hinges.values, best + offsets, [best]])
    grid = np.unique(grid.clip(low, high))
    excess = (
        null.path.compute_max_reduction(residuals)
        - hinges.build_points(grid).compute_reductions(residuals)[:, 0]
    )
    # Its square root is close to linear in the knot, so crossings interpolate well.
    observed = np.sqrt(excess.clip(min=0) * null.scale)

    def compute_critical_value(index: int, tail_count: int) -> float:
        count = math.ceil(tail_count / (1 - level) - 1e-9) - 1
        drawn = np.sort(null.simulate(grid[index], count, seed, workers))
        return math.sqrt(max(drawn[-tail_count], 0))

    anchors = np.append(np.quantile(hinges.values.clip(low, high), np.linspace(0, 1, 9)), best)
    with show_progress(None, "Confidence set") as bar:
        values, refined = {}, np.empty(0, dtype=int)
        for index in np.unique(np.searchsorted(grid, anchors)).tolist():
            values[index] = compute_critical_value(index, 20)
            bar.update()
        for _ in range(_REFINEMENT_COUNT):
            margin = _interpolate_margins(grid, observed, values)
            for index in np.flatnonzero(np.diff(margin >= 0)).tolist():
                if not (np.abs(grid[refined] - grid[index]) < (high - low) / 50).any():
                    values = {
                        other: value
                        for other, value in values.items()
                        if other in refined or abs(grid[other] - grid[index]) > (high - low) / 50
                    }
                    values[index], refined = (
                        compute_critical_value(index, 100),
                        np.append(refined, index),
                    )
                    bar.update()
    return find_positive_intervals(grid, _interpolate_margins(grid, observed, values))


def merge_intervals(
    intervals: list[tuple[float, float]], axis: Axis
) -> list[tuple[Position, Position]]:
    """The union of scaled intervals, in order and in the user's units."""
    return [(axis.decode(start), axis.decode(end)) for start, end in merge_overlapping(intervals)]


def _interpolate_margins(grid: Floats, observed: Floats, critical: dict[int, float]) -> Floats:
    nodes = sorted(critical)
    return np.interp(grid, grid[nodes], [critical[node] for node in nodes]) - observed


def find_nonnegative_intervals(
    compute: Callable[[float], float], grid: Floats
) -> list[tuple[float, float]]:
    """The intervals where ``compute`` is at least 0, with ends refined between ``grid`` points."""
    margins = np.array([compute(point) for point in grid])
    index = np.flatnonzero(np.diff(margins >= 0))
    starts, widths = grid[index], grid[index + 1] - grid[index]
    shares = find_roots(
        lambda which, share: np.array(list(map(compute, starts[which] + widths[which] * share))),
        np.outer([0.0, 1.0], np.ones(len(index))),
        margins[[index, index + 1]],
        _ROOT_TOLERANCE,
    )
    ends = [*grid[:1][margins[:1] >= 0], *(starts + widths * shares), *grid[-1:][margins[-1:] >= 0]]
    return list(zip(ends[::2], ends[1::2], strict=True))
