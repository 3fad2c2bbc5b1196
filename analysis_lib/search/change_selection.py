"""Choose the changes that describe a series.

Partitioning at increasing penalties gives a few segmentations, and Schwarz's criterion chooses one.
If its residuals drift, no segmentation leaves only noise, so the changes reported are those that
are large beside the variance of the whole series.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Floats, sum_squares
from ..core.errors import InputError
from ..data.design import Design
from .change_criterion import (
    Score,
    estimate_autocorrelation,
    get_parameter_penalty,
    score_segmentation,
)
from .partitioning import Partitioner
from .points import condense_design, estimate_noise_variance, measure_outliers
from .segmentation import (
    MIN_SEGMENT_SIZE,
    POSITION_PENALTY,
    STRAIGHT_LINE,
    Segmentation,
    SegmentationFit,
    fit_segmentation,
    refine_segmentation,
    solve_normal_equations,
)

# benchmarks/studies/change_detection.py measures the method with the next four constants.
LARGE_CHANGE_SHARE = 0.01
"""A change is large if it explains this share of the response's sum of squares."""
_MAX_NOISE_CORRELATION = 0.7  # residuals that are more correlated are no background for small ones
_MIN_DRIFT_CORRELATION = 0.5
_DRIFT_VARIANCE_RATIO = 4  # to the mean squared difference: a random walk then has few changes
_UNIT_ROOT_LIMIT = 20  # about the 5% point of Dickey and Fuller's n (1 - correlation), with a trend

_MIN_VARIANCE_SHARE = 1e-8  # of the variance about a line: less scatter counts as rounding error
_PENALTY_RATIO = 3  # between successive partitions
_MIN_GRID_SIZE, _MAX_GRID_SIZE = 64, 320  # partitioning takes time in the square of these
_MAX_PASSES = 4


@dataclass(frozen=True)
class Selection:
    segmentation: Segmentation
    is_drifting: bool
    criterion: float
    """Comparable between designs that differ only in their covariates."""


@dataclass(frozen=True)
class _Candidate:
    fit: SegmentationFit
    penalty: float
    score: Score


class ChangeSelector:
    """Segmentations of one design, with isolated outliers clipped."""

    def __init__(self, design: Design, kind: str, min_changes: int, max_changes: int) -> None:
        self.kind, self.min_changes, self.max_changes = kind, min_changes, max_changes
        points = condense_design(design)
        x, weights, size = points.x, points.weights, len(points.x)
        line = fit_segmentation(points, STRAIGHT_LINE)
        rounding_error = 1e-24 * float(sum_squares(design.whitened_y))
        self.min_variance = max(_MIN_VARIANCE_SHARE * line.rss, rounding_error) / design.n
        self.effects = _estimate_initial_effects(line)
        y = points.y - self.effects @ points.covariates - line.slopes[0] * x
        outliers = measure_outliers(y, weights)
        self.points, y = replace(points, y=points.y - outliers), y - outliers

        variance = estimate_noise_variance(x, y, weights)
        if design.n > size:
            variance = min(variance, line.within_rss / (design.n - size))
        self.parameter_penalty = get_parameter_penalty(size)
        self.noise_penalty = self.parameter_penalty * max(variance, self.min_variance)

        grid_size = int(np.clip(2 * math.sqrt(size), _MIN_GRID_SIZE, _MAX_GRID_SIZE))
        grid_size = max(grid_size, 2 * MIN_SEGMENT_SIZE * (min_changes + 1))
        even = np.linspace(0, size - 1, grid_size).round().astype(int)
        # The largest differences mark the steps that are too close together for the even grid.
        self.grid = x[np.append(even, np.argsort(np.abs(np.diff(y)))[-grid_size // 2 :])]

    def select_segmentation(self) -> Selection:
        """Choose the number of changes, unless it is fixed, and their positions and kinds."""
        fit, partitioner = self._partition_points(self.noise_penalty, None)
        if self.min_changes == self.max_changes:
            # With too few changes, the scatter that is left decides what a jump or slope is worth.
            penalty = self.parameter_penalty * fit.rss / self.points.row_count
            fit, is_drifting = (
                self._partition_points(max(penalty, self.noise_penalty), fit)[0],
                False,
            )
        else:
            fit, is_drifting = self._choose_candidate(self._list_candidates(fit, partitioner))
        criterion = score_segmentation(fit, self.min_variance).criterion
        return Selection(self._free_slopes(fit.segmentation), is_drifting, criterion)

    def _list_candidates(self, fit: SegmentationFit, partitioner: Partitioner) -> list[_Candidate]:
        """From ``fit``, which has the most changes, to a straight line."""
        penalty, candidates = self.noise_penalty, [self._score_fit(fit, self.noise_penalty)]
        while len(fit.segmentation.knots):
            penalty *= _PENALTY_RATIO
            segmentation = self._find_segmentation(partitioner, penalty)
            if not np.array_equal(segmentation.knots, fit.segmentation.knots):
                fit = fit_segmentation(self.points, segmentation)
                candidates.append(self._score_fit(fit, penalty))
        return [*candidates, self._score_fit(fit_segmentation(self.points, STRAIGHT_LINE), np.inf)]

    def _choose_candidate(self, candidates: list[_Candidate]) -> tuple[SegmentationFit, bool]:
        best = min(candidates, key=lambda candidate: candidate.score.criterion)
        y, weights = best.fit.adjusted_y, self.points.weights
        total = float(weights @ (y - np.average(y, weights=weights)) ** 2)
        large_penalty = LARGE_CHANGE_SHARE * total / (POSITION_PENALTY + 1)

        if self._is_drifting(best):
            variance = _DRIFT_VARIANCE_RATIO * float(np.mean(np.diff(best.fit.residuals) ** 2))
            penalty = max(large_penalty, min(self.parameter_penalty * variance, best.penalty))
            return self._partition_points(penalty, best.fit)[0], True

        refined = [candidates[0]]
        # Every change is large if partitioning kept them all up to that penalty.
        next_penalty = min(
            (c.penalty for c in candidates if c.penalty > best.penalty), default=np.inf
        )
        if next_penalty < _PENALTY_RATIO * large_penalty:
            fit = self._partition_points(large_penalty, best.fit)[0]
            refined.append(self._score_fit(fit, large_penalty))
            finer = [
                candidate
                for candidate in candidates
                if best.penalty <= candidate.penalty < large_penalty
                and candidate.score.autocorrelation < _MAX_NOISE_CORRELATION
            ]
            best = min([refined[-1], *finer], key=lambda each: each.score.strict_criterion)
        if len(best.fit.segmentation.knots) and all(best is not each for each in refined):
            return self._partition_points(best.penalty, best.fit)[0], False
        return best.fit, self._is_drifting(best)

    def _is_drifting(self, candidate: _Candidate) -> bool:
        limit = max(_MIN_DRIFT_CORRELATION, 1 - _UNIT_ROOT_LIMIT / len(self.points.x))
        return bool(candidate.score.autocorrelation > limit)

    def _partition_points(
        self, penalty: float, start: SegmentationFit | None
    ) -> tuple[SegmentationFit, Partitioner]:
        """Alternate partitioning, on the grid and the current knots, with refining those knots."""
        points, best, best_cost = self.points, None, np.inf
        knots = np.empty(0) if start is None else start.segmentation.knots
        effects = self.effects if start is None else start.effects
        for _ in range(_MAX_PASSES):
            y = points.y - effects @ points.covariates
            partitioner = Partitioner(points, y, np.append(knots, self.grid), self.kind)
            segmentation = self._find_segmentation(partitioner, penalty)
            if best is not None and np.array_equal(segmentation.knots, knots):
                break
            fit = refine_segmentation(points, segmentation)
            cost = fit.rss + penalty * segmentation.parameter_count
            if cost >= best_cost:
                break
            best, best_cost, knots, effects = fit, cost, fit.segmentation.knots, fit.effects
            if not len(effects) and np.array_equal(segmentation.knots, knots):
                break
        return best or fit, partitioner

    def _find_segmentation(self, partitioner: Partitioner, penalty: float) -> Segmentation:
        segmentation = partitioner.find_segmentation(penalty, self.min_changes, self.max_changes)
        if segmentation is None:
            raise InputError(
                f"n_changes={self.min_changes} is too many for {len(self.points.x)} distinct "
                f"values of x. Each segment needs {MIN_SEGMENT_SIZE}."
            )
        return segmentation

    def _score_fit(self, fit: SegmentationFit, penalty: float) -> _Candidate:
        return _Candidate(fit, penalty, score_segmentation(fit, self.min_variance))

    def _free_slopes(self, segmentation: Segmentation) -> Segmentation:
        """Move the bends to suit the fit that is reported, in which no slope is fixed at zero."""
        if segmentation.is_step.all() or segmentation.is_sloped.all():
            return segmentation
        sloped = replace(segmentation, is_sloped=np.ones_like(segmentation.is_sloped))
        return refine_segmentation(self.points, sloped, moves_steps=False).segmentation


def _estimate_initial_effects(line: SegmentationFit) -> Floats:
    """The covariates' effects under AR(1) errors, which absorb the changes not yet fitted."""
    points = line.points
    if not len(points.covariates):
        return line.effects
    columns = np.vstack([np.ones(len(points.x)), points.x, points.covariates, points.y])
    columns *= np.sqrt(points.weights)
    columns = columns[:, 1:] - estimate_autocorrelation(line.residuals) * columns[:, :-1]
    products = columns @ columns.T + np.pad(points.within_products, (2, 0))
    return solve_normal_equations(products)[2:]
