"""Tests that independent series share a knot, or their whole curve but its level.

Were each series' error structure and variance known, the likelihood ratio would have a null
distribution that simulation gives, conditional on the fit under the null hypothesis. They are not
known, so each simulated data set is paired with a draw of them from their restricted likelihood,
and the observed ratio is computed at that draw. For two means, this is the Behrens-Fisher test.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ..core.arrays import Floats, Ints, divide_or_zero, sum_squares
from ..core.subspaces import orthonormalize
from ..data.axis import Axis
from ..models.gls import GlsGrid
from ..models.linear import PiecewiseFit
from ..search.grid_refinement import minimize_on_grid
from .calibration.calibrate import Calibration
from .equality import GAIN_TOLERANCE, compute_equality_pvalue, find_overlap
from .inversion import find_nonnegative_intervals

_DRAW_COUNT = 1999
_STREAM_SEED = 0  # the same draws for every call, so that no verdict depends on a seed
_EVEN_GRID = np.linspace(0, 1, 17)
# In standard errors of a knot. With this ratio, a maximum on the grid falls short by under 2%.
_LOCAL_GRID = np.outer([-1, 1], 0.3 * 1.35 ** np.arange(10)).ravel()
_MAX_VERTICES = 40
_DIFFERENCE_GRID_SIZE = 9
# A root likelihood ratio that no null distribution here approaches, so it needs no simulation.
_DECISIVE_ROOT = 6.0


class SeriesGroup:
    """One series, with the error structures that its residuals support and draws from them."""

    def __init__(self, test: Calibration, index: int) -> None:
        self.test, self.basis = test, test.fit.basis
        estimator = test.fit.inference.estimator
        self.series, (grid, offsets) = estimator.series, estimator.weighted_grid
        weights = special.softmax(-(grid.compute_deviance(grid.rss) + offsets) / 2)
        variances, _, dfs = grid.estimate_variances(grid.rss)
        rng = np.random.default_rng([_STREAM_SEED, index])
        drawn = rng.choice(len(weights), _DRAW_COUNT, p=weights)
        dfs = dfs.clip(min=1)
        precisions = rng.chisquare(dfs[drawn]) / (dfs * variances)[drawn]
        kept = np.unique(drawn)
        self.precisions = (kept[:, None] == drawn) * precisions
        """(E, B): the reciprocal of each drawn variance, in the row of its structure."""
        self.best_index = int(weights[kept].argmax())
        self.best_deviation = math.sqrt(variances[kept[self.best_index]])
        self.noise = rng.standard_normal((_DRAW_COUNT, self.series.size))

        level = self.series.build_linear_part(0)
        line = np.vstack([level, self._build_columns(self.basis.knots)[0, :-1]])

        def build_grid(linear: Floats, indices: Ints) -> GlsGrid:
            structures = [grid.structures[index] for index in indices]
            return GlsGrid(self.series, linear, structures, grid.spread_slopes[indices])

        best = kept[[self.best_index]]
        self.level_grid, self.best_level_grid = build_grid(level, kept), build_grid(level, best)
        """Their linear part is what parallel lines leave free: the level and the covariates."""
        self.line_grid, self._best_grid = build_grid(line, kept), build_grid(line, best)
        """Their linear part is every column that does not move with the knot."""

    @cached_property
    def knot_range(self) -> tuple[float, float]:
        design, search = self.test.design, self.test.problem.search
        values, (low, high) = np.unique(design.x), self.test.fit.knot_limits
        sizes = search.get_min_sizes(self.basis)
        return max(low, values[sizes[0] - 1]), min(high, values[-sizes[1]])

    @cached_property
    def vertices(self) -> Floats:
        """Knots that cover the range, with some of the values of x, where the profile has kinks."""
        (low, high), values = self.knot_range, np.unique(self.series.x)
        indices = np.linspace(0, len(values) - 1, min(len(values), _MAX_VERTICES)).round()
        grid = np.append(values[indices.astype(int)], low + (high - low) * _EVEN_GRID)
        return np.unique(grid.clip(low, high))

    def compute_directions(self, knots: Floats) -> Floats:
        """(P, m): the whitened unit direction of the change at each knot, in the best structure."""
        return self._best_grid.build_directions(self._build_columns(knots)[:, -1])[0]

    def compute_scores(self, knots: Floats) -> Floats:
        """(P,): the observed change at each knot in standard errors, under the best structure."""
        return self.compute_directions(knots) @ self._best_grid.residuals[0] / self.best_deviation

    def compute_gains(self, knots: Floats) -> Floats:
        """(E, P): how much each knot lowers the residual sum of squares under each structure."""
        directions = self.line_grid.build_directions(self._build_columns(knots)[:, -1])
        return (directions @ self.line_grid.residuals[..., None])[..., 0] ** 2

    @cached_property
    def max_gains(self) -> Floats:
        """(E,): the maximum of :meth:`compute_gains`."""
        local = self.build_local_grid(self.efficient_knot)
        return self.compute_gains(np.append(self.vertices, local)).max(axis=1)

    @cached_property
    def efficient_knot(self) -> float:
        """The best knot under the best structure."""
        return find_shared_knot([self], np.zeros(1))

    def build_local_grid(self, knot: float) -> Floats:
        """``knot``, then knots within a few standard errors of it."""
        low, high = self.knot_range
        increment = 1e-7 * (high - low) * (1 if 2 * knot < low + high else -1)
        turn = np.linalg.norm(
            np.diff(self.compute_directions(knot + np.array([0, increment])), 1, 0)
        )
        sharpness = abs(self.compute_scores(np.array([knot]))[0]) * turn
        error = abs(increment) / max(sharpness, 1e-6)  # at most a tenth of the range
        return np.append(knot, knot + error * _LOCAL_GRID).clip(low, high)

    def extend_grid(self, knots: Floats) -> Floats:
        """``knots``, then the vertices that lie beyond them."""
        vertices = self.vertices
        return np.append(knots, vertices[(vertices < knots.min()) | (vertices > knots.max())])

    def whiten_shape(self, knots: Floats, grid: GlsGrid) -> Floats:
        """(E, P, k, m): the shape's columns, with the level and the covariates projected out."""
        columns = self._build_columns(knots)
        whitened = grid.residualize(columns.reshape(-1, self.series.size))
        return whitened.reshape(len(whitened), *columns.shape)

    def _build_columns(self, knots: Floats) -> Floats:
        """(P, k, m), without the constant. The last column alone moves with the knot."""
        return self.series.embed(self.basis.build_columns(self.series.x, knots[:, None]).mT[:, 1:])


@dataclass(frozen=True)
class SeriesKnotEquality:
    """For groups that are all on one scale of x."""

    groups: list[SeriesGroup]

    @property
    def axis(self) -> Axis:
        return self.groups[0].test.axis

    @property
    def fits(self) -> list[PiecewiseFit]:
        return [group.test.fit for group in self.groups]

    def compute_break_pvalue(self, group: int) -> float:
        return self.groups[group].test.pvalue

    def find_knot_set(self, group: int, level: float) -> list[tuple[float, float]]:
        """Unbounded if the group may have no break."""
        if self.compute_break_pvalue(group) > 1 - level:
            return [(-math.inf, math.inf)]
        return self.fits[group].inference.compute_knot_set(0, level)

    @cached_property
    def common_knot(self) -> float:
        return find_shared_knot(self.groups, np.zeros(len(self.groups)))

    def compute_common_knot_pvalue(self) -> float:
        shifts = np.zeros(len(self.groups))
        knots = _build_shared_grid(self.groups, shifts, self.common_knot)
        observed = _compute_observed_ratios(self.groups, shifts, knots)
        return compute_equality_pvalue(_simulate_ratios(self.groups, shifts, knots), observed)

    def compute_parallel_pvalue(self) -> float:
        """For one knot and one set of slopes, with a level for each group."""
        groups, shifts = self.groups, np.zeros(len(self.groups))
        knot = _minimize_over_knots(groups, shifts, self._compute_parallel_loss)
        knots = _build_shared_grid(groups, shifts, knot)
        shapes = [group.whiten_shape(knots, group.level_grid) for group in groups]

        # The observed ratio: separate fits against the parallel one, at each draw of the errors.
        observed, gram, scores = np.zeros(_DRAW_COUNT), [], []
        for group, columns in zip(groups, shapes, strict=True):
            grid = group.level_grid
            observed += (grid.rss - group.line_grid.rss + group.max_gains) @ group.precisions
            gram.append(np.einsum("epim,epjm->ijpe", columns, columns))
            scores.append(np.einsum("epim,em->ipe", columns, grid.residuals))
        precisions = np.vstack([group.precisions for group in groups])
        totals = (np.concatenate(parts, axis=-1) @ precisions for parts in (gram, scores))
        observed -= _compute_joint_gains(*totals).max(axis=0)

        best = np.concatenate(
            [c[g.best_index] / g.best_deviation for g, c in zip(groups, shapes, strict=True)],
            axis=-1,
        )
        responses = np.hstack([group.noise for group in groups])
        span = orthonormalize(best[0])
        responses += (self._stacked_residuals - responses) @ span.T @ span
        null = -_compute_joint_gains(
            np.einsum("pim,pjm->ijp", best, best)[..., None], best.swapaxes(0, 1) @ responses.T
        ).max(axis=0)
        ends = np.cumsum([group.series.size for group in groups])[:-1]
        for group, columns, part in zip(groups, shapes, np.hsplit(responses, ends), strict=True):
            directions = group.compute_directions(group.extend_grid(knots))
            null += sum_squares(part @ orthonormalize(columns[group.best_index, 0, :-1]).T)
            null += np.square(directions @ part.T).max(axis=0)
        return compute_equality_pvalue(null, observed)

    def compute_difference_margin(
        self, group: int, reference: int, difference: float, level: float
    ) -> float:
        """Positive where ``difference``, of the two groups' scaled knots, is not rejected. It is on
        the scale of the root of the likelihood ratio, which is nearly linear in ``difference``."""
        pair, shifts = [self.groups[reference], self.groups[group]], np.array([0, difference])
        knots = _build_shared_grid(pair, shifts)
        observed = np.sqrt(_compute_observed_ratios(pair, shifts, knots).clip(min=0))
        if (lowest := np.quantile(observed, (1 - level) / 10)) > _DECISIVE_ROOT:
            return -float(lowest)
        null = np.sqrt(_simulate_ratios(pair, shifts, knots).clip(min=0) + GAIN_TOLERANCE)
        return float(np.quantile(null - observed, level))

    def find_difference_interval(
        self, group: int, reference: int, level: float
    ) -> tuple[float, float]:
        """The smallest interval of all the differences that are not rejected.

        It is unbounded if either group may have no break, because its knot could then be anywhere.
        """
        if max(map(self.compute_break_pvalue, (group, reference))) > 1 - level:
            return -math.inf, math.inf
        pair = self.groups[group], self.groups[reference]
        (first, last), (reference_first, reference_last) = (g.knot_range for g in pair)
        estimate = pair[0].basis.knots[0] - pair[1].basis.knots[0]
        efficient = pair[0].efficient_knot - pair[1].efficient_knot
        grid = np.linspace(first - reference_last, last - reference_first, _DIFFERENCE_GRID_SIZE)
        intervals = find_nonnegative_intervals(
            lambda difference: self.compute_difference_margin(group, reference, difference, level),
            np.union1d(grid, [efficient, np.clip(0, grid[0], grid[-1])]),
        )
        ends = np.append(intervals, [estimate, efficient])
        return float(ends.min()), float(ends.max())

    @cached_property
    def _stacked_residuals(self) -> Floats:
        return np.concatenate(
            [g.level_grid.residuals[g.best_index] / g.best_deviation for g in self.groups]
        )

    def _compute_parallel_loss(self, knots: Floats) -> Floats:
        columns = np.concatenate(
            [g.whiten_shape(knots, g.best_level_grid)[0] / g.best_deviation for g in self.groups],
            axis=-1,
        )
        gram = np.einsum("pim,pjm->ijp", columns, columns)
        return -_compute_joint_gains(gram, (columns @ self._stacked_residuals).T)


def find_shared_knot(groups: Sequence[SeriesGroup], shifts: Floats) -> float:
    """The best t, where each group's knot is t plus its shift."""

    def compute_loss(knots: Floats) -> Floats:
        scores = [g.compute_scores(knots + shift) for g, shift in zip(groups, shifts, strict=True)]
        return -np.square(scores).sum(axis=0)

    return _minimize_over_knots(groups, shifts, compute_loss)


def _minimize_over_knots(
    groups: Sequence[SeriesGroup], shifts: Floats, compute_loss: Callable[[Floats], Floats]
) -> float:
    axis = _clip_to_overlap(groups, shifts, [group.vertices for group in groups])
    knots, _ = minimize_on_grid(
        lambda points: compute_loss(points[:, 0]), [axis], tolerance=1e-3, steps=8
    )
    return float(knots[0])


def _clip_to_overlap(groups: Sequence[SeriesGroup], shifts: Floats, knots: list[Floats]) -> Floats:
    """The distinct values of t for each group's ``knots``, within the range that all allow."""
    first, last = find_overlap([group.knot_range for group in groups], shifts, groups[0].test.axis)
    values = np.concatenate([part - shift for part, shift in zip(knots, shifts, strict=False)])
    return np.unique(values.clip(first, last))


def _build_shared_grid(
    groups: Sequence[SeriesGroup], shifts: Floats, knot: float | None = None
) -> Floats:
    """``knot``, by default the best t; then values of t near it, and across the overlap."""
    knot = find_shared_knot(groups, shifts) if knot is None else knot
    local = [g.build_local_grid(knot + shift) for g, shift in zip(groups, shifts, strict=True)]
    # The sharpest and the flattest profile set the scales that the grid must resolve.
    order = np.argsort([np.ptp(grid) for grid in local])[[0, -1]]
    knots = [grid if i in order else grid[:0] for i, grid in enumerate(local)]
    knots[0] = np.append(knots[0], groups[0].vertices)
    return np.append(knot, _clip_to_overlap(groups, shifts, knots))


def _compute_observed_ratios(
    groups: Sequence[SeriesGroup], shifts: Floats, knots: Floats
) -> Floats:
    """(B,): the likelihood ratio of separate knots against shared ones, at each draw."""
    losses = np.zeros((len(knots), _DRAW_COUNT))
    for group, shift in zip(groups, shifts, strict=True):
        gains = group.compute_gains(knots + shift).T
        losses += (np.maximum(group.max_gains, gains.max(axis=0)) - gains) @ group.precisions
    return losses.min(axis=0)


def _simulate_ratios(groups: Sequence[SeriesGroup], shifts: Floats, knots: Floats) -> Floats:
    """(B,): the same ratio where t is ``knots[0]``, given each group's change there, which
    measures how well its knot is determined (Knowles, Siegmund and Zhang 1991)."""
    separate, shared = np.zeros(_DRAW_COUNT), np.zeros((len(knots), _DRAW_COUNT))
    for group, shift in zip(groups, shifts, strict=True):
        directions = group.compute_directions(group.extend_grid(knots + shift))
        null, change = directions[0], group.compute_scores(knots[:1] + shift)[0]
        cosines = (directions @ null)[:, None]
        gains = (directions - cosines * null) @ group.noise.T
        gains += change * cosines
        np.square(gains, out=gains)
        separate += gains.max(axis=0)
        shared += gains[: len(knots)]
    return separate - shared.max(axis=0)


def _compute_joint_gains(gram: Floats, scores: Floats) -> Floats:
    """The regression sums of squares for (k, k, ...) Gram matrices and (k, ...) scores."""
    gains = np.zeros(scores.shape[1:])
    while len(scores):
        inverse = divide_or_zero(1, gram[0, 0].clip(min=0))
        gains += scores[0] ** 2 * inverse
        multipliers = gram[0, 1:] * inverse
        scores = scores[1:] - multipliers * scores[0]
        gram = gram[1:, 1:] - multipliers[:, None] * gram[0, 1:]
    return gains
