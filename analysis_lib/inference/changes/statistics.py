"""Likelihood-ratio statistics for a change, each maximised over a grid of error structures.

A statistic takes (B, m) responses and their (B,) or (E, 1) within-unit sums of squares.
"""

from typing import Protocol

import numpy as np

from ...core.arrays import Bools, Floats, divide_or_zero, sum_squares
from ...models.curves import build_monotone_families
from ...models.error_model import select_anchors
from ...models.gls import GlsGrid, subtract_reduction
from ...search.dictionary import ChangeDictionary
from ...search.stepwise import ForwardSelection
from .penalties import BEND_SIZE, STEP_SIZE, compute_penalty, get_unit_penalty

_MAX_FORWARD_CHANGES = 7
_MAX_COSINES = 24
_PHASE_SEGMENTS = 4  # the cosines advance equally over each quarter of the values of x
# One bend is the commonest alternative, and keeps most of the test's level with this head start.
_SINGLE_BEND_ADVANTAGE = 2.0


class Statistic(Protocol):
    @property
    def grid(self) -> GlsGrid: ...

    def __call__(self, responses: Floats, within_ss: Floats) -> Floats: ...


class BestColumn:
    """The best of G columns, each tried alone. Between neighbours, their mixtures may count too."""

    def __init__(self, grid: GlsGrid, columns: Floats, *, is_continuous: bool = False) -> None:
        self.directions = directions = grid.build_directions(columns)
        self._cosines = None
        if is_continuous and len(columns) > 1:
            self._cosines = (directions[:, 1:] * directions[:, :-1]).sum(axis=2)[..., None]
            sines = 1 - self._cosines**2
            self._inverse_sines = divide_or_zero(1, sines * (sines > 1e-8))

    def compute_reductions(self, residuals: Floats) -> Floats:
        """(E, B), for (E, B, m) residuals."""
        dtype = residuals.dtype
        # Columns come before responses, so that each operation runs along contiguous memory.
        scores = self.directions.astype(dtype, copy=False) @ residuals.mT
        if self._cosines is None:
            return np.square(scores, out=scores).max(axis=1)
        cosines = self._cosines.astype(dtype)
        # Each neighbour pair spans an arc. Its maximum is interior if both weights agree in sign.
        left, right = scores[:, :-1], scores[:, 1:]
        across = right - cosines * left
        across *= across * (left - cosines * right) > 0
        across *= across
        across *= self._inverse_sines.astype(dtype)
        np.square(scores, out=scores)
        left += across
        return scores.max(axis=1)


class BestColumns:
    """Several changes, from their (A, G, m) directions under A structures."""

    def __init__(self, directions: Floats, conflicts: Bools, is_step: bool) -> None:
        self._directions, self._is_step = directions.mT, is_step
        grams = directions @ directions.mT
        self._selection = ForwardSelection(grams, conflicts, starts_from_pair=not is_step)

    def compute_reductions(self, residuals: Floats, count: int) -> Floats:
        """(A, B, count), for (A, B, m) residuals."""
        # Several hinges are nearly collinear, so a search of bends alone needs double precision.
        dtype = residuals.dtype if self._is_step else np.dtype(float)
        scores: Floats = np.matmul(residuals, self._directions, dtype=dtype)
        return self._selection.compute_reductions(scores, count)


class OneKnotStatistic:
    """The best of the ``columns`` against the linear part, with any ``null_column`` added to it."""

    def __init__(
        self, grid: GlsGrid, columns: Floats, is_continuous: bool, null_column: Floats | None = None
    ) -> None:
        self.grid, self.best = grid, BestColumn(grid, columns, is_continuous=is_continuous)
        self._null = None if null_column is None else BestColumn(grid, null_column[None])

    def compute_rss(self, responses: Floats) -> tuple[Floats, Floats]:
        """(E, B) residual sums of squares under the null hypothesis, and at the best knot."""
        residuals = self.grid.residualize(responses)
        rss = sum_squares(residuals)
        alternative = subtract_reduction(rss, self.best.compute_reductions(residuals))
        if self._null is not None:
            rss = subtract_reduction(rss, self._null.compute_reductions(residuals))
        return rss, alternative

    def __call__(self, responses: Floats, within_ss: Floats) -> Floats:
        null, alternative = (
            self.grid.compute_deviance(rss, within_ss).min(axis=0)
            for rss in self.compute_rss(responses)
        )
        return null - alternative


class GivenColumnsStatistic:
    """All of the (k, m) ``columns`` together, against the linear part."""

    def __init__(self, grid: GlsGrid, columns: Floats) -> None:
        self.grid, self._basis = grid, np.linalg.qr(grid.residualize(columns).mT)[0]

    def __call__(self, responses: Floats, within_ss: Floats) -> Floats:
        residuals = self.grid.residualize(responses)
        rss = sum_squares(residuals)
        alternative = subtract_reduction(rss, sum_squares(residuals @ self._basis))
        deviances = [
            self.grid.compute_deviance(r, within_ss).min(axis=0) for r in (rss, alternative)
        ]
        return deviances[0] - deviances[1]


class AnyChangeStatistic:
    """The best penalised likelihood ratio among bends, steps and smooth curves of any complexity.

    The curves are exponentials, powers, and the first few terms of a cosine series. The cosines
    also approximate a zigzag, whose knots forward selection would misplace.
    """

    def __init__(self, grid: GlsGrid, dictionary: ChangeDictionary) -> None:
        self.grid, series = grid, grid.series
        self._anchors = select_anchors(grid)
        self._kinds, unit_penalty = [], get_unit_penalty(series)
        # An alternative that leaves fewer degrees of freedom than it uses fits noise too easily.
        parameter_limit, anchored = grid.df // 2, []
        for is_step, size in ((False, BEND_SIZE), (True, STEP_SIZE)):
            changes = dictionary.select(dictionary.is_step == is_step)
            if not len(changes):
                continue
            is_continuous = changes.is_continuous and not is_step
            best = BestColumn(grid, changes.build_columns(series), is_continuous=is_continuous)
            count = int(np.clip(parameter_limit // 2, 1, _MAX_FORWARD_CHANGES))
            penalties = unit_penalty * size * np.arange(1, count + 1)
            penalties[0] -= _SINGLE_BEND_ADVANTAGE * (not is_step)
            # Steps may be mixed with bends, which are then charged as steps are.
            pool = dictionary if is_step else changes
            anchored.append(best.directions[self._anchors])
            forward = BestColumns(np.concatenate(anchored, axis=1), pool.find_conflicts(), is_step)
            self._kinds.append((best, forward, penalties))
        count = int(
            np.clip(min(parameter_limit - 1, len(np.unique(series.x)) // 2), 1, _MAX_COSINES)
        )
        # Ranks would follow every irregular gap of x, which no smooth function of x does.
        levels = np.linspace(0, 1, _PHASE_SEGMENTS + 1)
        phases = np.interp(series.x, np.quantile(np.unique(series.x), levels), levels)
        cosines = np.cos(np.pi * np.arange(2, count + 2)[:, None] * phases)
        directions = grid.build_directions(series.embed(cosines))
        factor = np.linalg.cholesky(directions @ directions.mT + 1e-10 * np.eye(count))
        self._cosine_basis = np.linalg.solve(factor, directions).mT
        families = build_monotone_families(np.unique(series.x))
        curves = [
            family.evaluate(series.x, family.starts[:: len(family.grids) ** 2])
            for family in families
        ]
        self._curves = BestColumn(grid, series.embed(np.vstack(curves)))
        self._cosine_penalties = compute_penalty(grid, BEND_SIZE + np.arange(count))

    def __call__(self, responses: Floats, within_ss: Floats) -> Floats:
        residuals = self.grid.residualize(responses)
        rss = sum_squares(residuals)
        within_ss = np.broadcast_to(within_ss, rss.shape)

        def compute_criterion(
            reductions: Floats, penalties: Floats, index: slice | list[int]
        ) -> Floats:
            """(B,): the minimum over (structures, B, models) reductions."""
            remaining = subtract_reduction(rss[index, :, None], reductions)
            deviances = self.grid.compute_deviance(remaining, within_ss[index, :, None], index)
            return (deviances.min(axis=0) + penalties).min(axis=1)

        reductions = np.cumsum(
            np.square(residuals @ self._cosine_basis.astype(residuals.dtype)), axis=2
        )
        criteria = [compute_criterion(reductions, self._cosine_penalties, slice(None))]
        reductions = self._curves.compute_reductions(residuals)[..., None]
        criteria.append(compute_criterion(reductions, self._cosine_penalties[:1], slice(None)))
        for best, forward, penalties in self._kinds:
            reductions = best.compute_reductions(residuals)[..., None]
            criteria.append(compute_criterion(reductions, penalties[:1], slice(None)))
            if len(penalties) > 1:
                reductions = forward.compute_reductions(residuals[self._anchors], len(penalties))
                criteria.append(compute_criterion(reductions, penalties, self._anchors))
        return self.grid.compute_deviance(rss, within_ss).min(axis=0) - np.min(criteria, axis=0)
