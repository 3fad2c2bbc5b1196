"""Minimise a batched function of one to three parameters: a grid, then a pattern search."""

from collections.abc import Callable
from itertools import product

import numpy as np

from ..core.arrays import Floats

Objective = Callable[[Floats], Floats]
"""From (M, k) points to (M,) values, which are infinite at points that are not allowed."""

_MAX_START_COUNT = 6
_MAX_ITERATIONS = 200
_MIN_RADIUS = 1e-13  # parameters are of order 1


def minimize_on_grid(
    objective: Objective, axes: list[Floats], *, tolerance: float, steps: int | None = None
) -> tuple[Floats, float]:
    """The best point within the range of ``axes``, and its value.

    Every local minimum of the grid that could hold the global one is refined, until the values on
    its stencil agree within ``tolerance``. A stencil has ``steps`` points on each side of its
    centre along each axis: many suit an objective whose cost is mostly overhead.
    """
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    values = objective(points.reshape(-1, len(axes))).reshape(points.shape[:-1])
    centres, radii = _select_starts(axes, values)
    best_index = np.unravel_index(values.argmin(), values.shape)
    best_point, best_value = points[best_index], float(values[best_index])

    steps = steps or {1: 16, 2: 3}.get(len(axes), 2)
    offsets = np.array(list(product(np.linspace(-1, 1, 2 * steps + 1), repeat=len(axes))))
    offsets = offsets[np.abs(offsets).sum(axis=1).argsort(kind="stable")]  # ties keep the centre
    lower, upper = np.array([axis[[0, -1]] for axis in axes]).T
    for _ in range(_MAX_ITERATIONS):
        if not len(centres):
            break
        trials = (centres[:, None] + radii[:, None] * offsets).clip(lower, upper)
        values = objective(trials.reshape(-1, len(axes))).reshape(trials.shape[:-1])
        chosen, lowest = values.argmin(axis=1), values.min(axis=1)
        centres = trials[np.arange(len(trials)), chosen]
        if lowest.min() < best_value:
            best_point, best_value = centres[lowest.argmin()], float(lowest.min())
        spread = np.where(np.isfinite(values), values, -np.inf).max(axis=1) - lowest
        # A best point on the stencil's edge may be on a slope, so the stencil moves unshrunk.
        is_inside = (lower < centres) & (centres < upper)
        is_moving = ((np.abs(offsets[chosen]) == 1) & is_inside).any(axis=1)
        is_moving &= lowest < values[:, 0] - tolerance
        radii = radii / np.where(is_moving, 1, max(steps, 2))[:, None]
        is_active = (spread > tolerance) & (lowest - spread <= best_value)
        is_active &= radii.max(axis=1) > _MIN_RADIUS
        centres, radii = centres[is_active], radii[is_active]
    return best_point, best_value


def _select_starts(axes: list[Floats], values: Floats) -> tuple[Floats, Floats]:
    """The (S, k) centres and radii of the stencils around the promising minima of the grid."""
    is_minimum, rise = np.isfinite(values), np.zeros(values.shape)
    padded = np.pad(np.where(is_minimum, values, np.nan), 1, constant_values=np.nan)
    for axis, shift in product(range(len(axes)), (-1, 1)):
        difference = np.roll(padded, shift, axis)[(slice(1, -1),) * len(axes)] - values
        is_minimum &= ~(difference < 0)
        rise = np.fmax(rise, difference)
    # Between grid points a smooth function falls by less than it rises to its neighbours.
    indices = np.argwhere(is_minimum & (values - len(axes) * rise <= values.min()))
    indices = indices[values[tuple(indices.T)].argsort(kind="stable")[:_MAX_START_COUNT]]
    below, centres, above = (
        np.array(
            [axis.take(i + shift, mode="clip") for axis, i in zip(axes, indices.T, strict=True)]
        ).T
        for shift in (-1, 0, 1)
    )
    if len(axes) > 1:
        return centres, np.maximum(above - centres, centres - below)
    # A grid point may be a kink with a minimum on each side, so the sides are searched apart.
    lower, upper = np.vstack([below, centres]), np.vstack([centres, above])
    return (lower + upper) / 2, (upper - lower) / 2
