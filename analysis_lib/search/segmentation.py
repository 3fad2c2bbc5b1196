"""A description of a series as flat or sloping segments, joined by bends or separated by steps."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..core.arrays import Bools, Floats, Ints, divide_or_zero
from .points import Points

MIN_SEGMENT_SIZE = 3
"""Distinct values of x in a segment, its ends included. A line fits any two exactly."""
POSITION_PENALTY = 2
"""A searched position counts as two parameters, because the best of many fits noise better."""
_RELATIVE_TOLERANCE = 1e-9
_MAX_ITERATIONS = 12


@dataclass(frozen=True)
class Segmentation:
    """K changes, and the K + 1 segments around them."""

    knots: Floats
    """(K,). A step's knot is the last x before it."""
    is_step: Bools
    is_sloped: Bools
    """(K + 1,)."""

    @property
    def parameter_count(self) -> int:
        """The first level, the jumps and the slopes, and the penalty for each position."""
        sizes = 1 + self.is_step.sum() + self.is_sloped.sum()
        return int(sizes) + POSITION_PENALTY * len(self.knots)

    def find_edges(self, x: Floats) -> Ints:
        """(K + 2,): the index in ``x`` at which each segment starts, then ``len(x)``."""
        return np.concatenate([[0], np.searchsorted(x, self.knots, side="right"), [len(x)]])

    def is_feasible(self, x: Floats) -> bool:
        """Does every segment hold ``MIN_SEGMENT_SIZE`` values of ``x``?"""
        edges = self.find_edges(x)
        starts = np.where(self.is_step, edges[1:-1], np.searchsorted(x, self.knots))
        return bool((edges[1:] - np.append(0, starts)).min() >= MIN_SEGMENT_SIZE)


STRAIGHT_LINE = Segmentation(np.empty(0), np.empty(0, dtype=bool), np.ones(1, dtype=bool))


@dataclass(frozen=True)
class SegmentationFit:
    """The least-squares fit of a segmentation."""

    points: Points
    segmentation: Segmentation
    ends: Floats
    """(K + 2,): the first x, the knots and the last x."""
    heights: Floats
    """(2, K + 1): each segment's line at its two ends."""
    effects: Floats
    """(c,), of the covariates."""
    residuals: Floats
    """(U,), whitened."""

    @cached_property
    def within_rss(self) -> float:
        contrast = np.append(self.effects, -1)
        return max(float(contrast @ self.points.within_products @ contrast), 0.0)

    @cached_property
    def rss(self) -> float:
        return float(self.residuals @ self.residuals) + self.within_rss

    @cached_property
    def slopes(self) -> Floats:
        return (self.heights[1] - self.heights[0]) / np.diff(self.ends)

    @cached_property
    def adjusted_y(self) -> Floats:
        return self.points.y - self.effects @ self.points.covariates


def fit_segmentation(points: Points, segmentation: Segmentation) -> SegmentationFit:
    """Fit in O(U), with the heights at the ends of the segments as the parameters.

    A flat segment has one height for both ends, and the segments at a bend share one.
    """
    x, weights = points.x, points.weights
    ends = np.concatenate([x[:1], segmentation.knots, x[-1:]])
    edges = segmentation.find_edges(x)
    segment = np.repeat(np.arange(len(ends) - 1), np.diff(edges))
    right = np.cumsum(np.append(False, segmentation.is_step).astype(int) + segmentation.is_sloped)
    indices, size = np.stack([right - segmentation.is_sloped, right]), right[-1] + 1
    fraction = (x - ends[segment]) / np.diff(ends)[segment]
    hats, others = np.stack([1 - fraction, fraction]), np.vstack([points.covariates, points.y])

    products = np.zeros((size + len(others),) * 2)
    weighted = hats[:, None] * weights
    hat_sums = np.add.reduceat(weighted * hats, edges[:-1], axis=2)
    np.add.at(products, (indices[:, None], indices), hat_sums)
    cross_sums = np.add.reduceat(weighted * others, edges[:-1], axis=2)
    np.add.at(products[:size, size:], indices, cross_sums.swapaxes(1, 2))
    products[size:, :size] = products[:size, size:].T
    products[size:, size:] = (others * weights) @ others.T + points.within_products
    solution = solve_normal_equations(products)
    heights, effects = solution[indices], solution[size:]
    fitted = (hats * heights.take(segment, axis=1)).sum(axis=0) + effects @ points.covariates
    residuals = (points.y - fitted) * np.sqrt(weights)
    return SegmentationFit(points, segmentation, ends, heights, effects, residuals)


def solve_normal_equations(products: Floats) -> Floats:
    """The coefficients, from the cross-products of some columns and then the response.

    A covariate may duplicate a change, so the equations may be singular.
    """
    scale = divide_or_zero(1.0, np.sqrt(products.diagonal()[:-1]))
    matrix = products[:-1, :-1] * scale * scale[:, None]
    return scale * np.linalg.lstsq(matrix, products[:-1, -1] * scale, rcond=1e-12)[0]


def refine_segmentation(
    points: Points, segmentation: Segmentation, *, moves_steps: bool = True
) -> SegmentationFit:
    """Move the changes, keeping their kinds, until the RSS stops decreasing."""
    best = fit_segmentation(points, segmentation)
    for _ in range(_MAX_ITERATIONS):
        initial = best
        if moves_steps:
            best = _accept_first_improvement(best, [_move_steps(best)])
        if not segmentation.is_step.all():
            knots, shift = best.segmentation.knots, _compute_bend_shifts(best)
            # The RSS has a kink at each x, so the last resort keeps every bend in its own gap.
            next_indices = best.segmentation.find_edges(points.x)[1:-1]
            clipped = (knots + shift).clip(points.x[next_indices - 1], points.x[next_indices])
            best = _accept_first_improvement(best, [knots + shift, knots + shift / 3, clipped])
        if best is initial:
            break
    return best


def _accept_first_improvement(best: SegmentationFit, proposals: list[Floats]) -> SegmentationFit:
    for knots in proposals:
        moved = replace(best.segmentation, knots=knots)
        if (knots != best.segmentation.knots).any() and moved.is_feasible(best.points.x):
            trial = fit_segmentation(best.points, moved)
            if trial.rss < best.rss * (1 - _RELATIVE_TOLERANCE):
                return trial
    return best


def _move_steps(fit: SegmentationFit) -> Floats:
    """The knots with each step at its best position between its two fitted lines."""
    x, knots = fit.points.x, fit.segmentation.knots.copy()
    edges = fit.segmentation.find_edges(x)
    for j in np.flatnonzero(fit.segmentation.is_step):
        rows = slice(edges[j] + MIN_SEGMENT_SIZE - 1, edges[j + 2] - MIN_SEGMENT_SIZE)
        if rows.start < edges[j + 1] <= rows.stop:
            left, right = (
                fit.adjusted_y[rows] - fit.heights[0, k] - fit.slopes[k] * (x[rows] - fit.ends[k])
                for k in (j, j + 1)
            )
            last = rows.start + np.cumsum(fit.points.weights[rows] * (left**2 - right**2)).argmin()
            knots[j], edges[j + 1] = x[last], last + 1
    return knots


def _compute_bend_shifts(fit: SegmentationFit) -> Floats:
    """(K,): the distance from each bend to where its two lines cross if they are left unjoined."""
    is_bend = ~fit.segmentation.is_step
    unjoined = fit_segmentation(
        fit.points, replace(fit.segmentation, is_step=np.ones_like(is_bend))
    )
    jumps, slope_changes = (
        unjoined.heights[0, 1:] - unjoined.heights[1, :-1],
        np.diff(unjoined.slopes),
    )
    return -jumps * np.sign(slope_changes) * divide_or_zero(1.0 * is_bend, np.abs(slope_changes))
