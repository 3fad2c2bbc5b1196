"""Find the best bends, the best steps and the best smooth curve for one series."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from ...core.arrays import Bools, Floats, Ints
from ...models.basis import Basis, PiecewiseBasis
from ...models.curves import CurveBasis, CurveFamily, build_curve_families
from ...models.error_model import select_anchors
from ...models.gls import GlsGrid, subtract_reduction
from ...models.gls_fit import compute_rss, get_knot_bounds, refine_parameters
from ...search.dictionary import ChangeDictionary
from ...search.stepwise import ExchangeSearch
from .penalties import BEND_SIZE, STEP_SIZE, compute_penalty, get_unit_penalty

_MAX_DEGREE = 6
_REFINED_CURVES = 3
# A search stops when its criterion is this many parameters above its best.
_STOPPING_MARGIN = 5.0
_FAMILY_SIZE = 0.5  # for the choice among the families of curves
_MIXING_SIZE = 1.0  # for the choice of kind at each change


@dataclass(frozen=True)
class Candidate:
    """A mean function, scored beside the error structure that suits it best."""

    kind: str
    """``line``, ``drift``, ``bend``, ``step`` (which may include bends) or ``curve``."""
    basis: Basis
    deviance: float
    size: float
    """Its parameters beyond a line, as the penalties count them."""
    criterion: float
    structure_index: int
    outliers: Ints = field(default_factory=lambda: np.empty(0, int))
    """The units that it fits by themselves."""


class CandidateFinder:
    """Searches under the structures of ``grid``, whose ``linear`` part starts with 1 and x."""

    def __init__(
        self,
        grid: GlsGrid,
        linear: Floats,
        dictionary: ChangeDictionary,
        limits: tuple[float, float],
        max_count: int,
    ) -> None:
        self.grid, self.dictionary, self.limits = grid, dictionary, limits
        self.linear = linear
        self.series, self.values = grid.series, np.unique(grid.series.x)
        self.unit_penalty = get_unit_penalty(grid.series)
        self._persistences = grid.covariances.persistences
        self._single_grids: dict[int, GlsGrid] = {}
        self.max_count = max(1, min(max_count, int(grid.df - 1) // 2))

    def score_columns(
        self, kind: str, basis: Basis, columns: Floats, size: float, allowed: Bools | bool = True
    ) -> Candidate:
        """The candidate that adds (k, m) ``columns`` to the line, under ``allowed`` structures."""
        grid = self.grid
        rss = compute_rss(grid, columns) if len(columns) else grid.rss
        deviances = np.where(allowed, grid.compute_deviance(rss), np.inf)
        # In correlated errors, each further change also lowers their apparent correlation, so its
        # null likelihood ratio grows: to about double for a random walk.
        further_size = size * (1 - 1 / max(len(basis.knots), 1)) * self.series.follows_x
        surcharges = further_size * self.unit_penalty * self._persistences
        index = int((deviances + surcharges).argmin())
        criterion = deviances[index] + surcharges[index] + compute_penalty(grid, size)
        criterion += math.lgamma(len(basis.knots) + 1)  # many changes are less likely than few
        return Candidate(kind, basis, float(deviances[index]), size, float(criterion), index)

    def find_line(self, *, with_drift: bool) -> Candidate:
        is_drift = np.array([structure.is_drift for structure in self.grid.structures])
        is_drift &= self.series.follows_x
        kind, columns = "drift" if with_drift else "line", np.empty((0, self.series.size))
        return self.score_columns(
            kind, PiecewiseBasis(np.empty(0)), columns, 0, is_drift == with_drift
        )

    def find_bends(self) -> list[Candidate]:
        """The best joined lines with 1, 2, ... knots, as far as more knots are worth trying."""
        selections = self._search(np.flatnonzero(~self.dictionary.is_step))
        return list(map(self._score_changes, selections))

    def find_steps(self) -> list[Candidate]:
        """The same for steps in level about a common slope."""
        selections = self._search(np.flatnonzero(self.dictionary.is_step))
        return list(map(self._score_changes, selections))

    def find_mixture(self) -> Candidate | None:
        """The best combination of bends, steps and single outliers."""
        selections = self._search(np.arange(len(self._columns)), only_best=True)
        return min(map(self._score_changes, selections), key=get_criterion, default=None)

    def find_curve(self) -> Candidate | None:
        """The best polynomial, or exponential, power, logistic or bell-shaped curve."""
        grid, series = self.grid, self.series
        spare = int(min(grid.df, len(self.values) - 2)) - 1
        position = 2 * (series.x - self.values[0]) / np.ptp(self.values) - 1
        powers = series.embed(np.polynomial.legendre.legvander(position, _MAX_DEGREE).T)
        # The degree is a parameter too, so a parabola costs as much as a bend.
        candidates = [
            self.score_columns(
                "curve",
                PiecewiseBasis(np.empty(0), degree=degree),
                powers[2 : degree + 1],
                degree,
            )
            for degree in range(2, min(_MAX_DEGREE, spare + 1) + 1)
        ]
        starts = []
        for family in build_curve_families(self.values) if spare >= 2 else []:
            if len(family.grids) < spare:
                directions = grid.build_directions(
                    series.embed(family.evaluate(series.x, family.starts))
                )
                reductions = (directions @ grid.residuals[..., None])[..., 0] ** 2
                deviances = grid.compute_deviance(subtract_reduction(grid.rss[:, None], reductions))
                index, start = np.unravel_index(deviances.argmin(), deviances.shape)
                starts.append((deviances[index, start], int(index), family, family.starts[start]))
        starts.sort(key=lambda start: start[0])
        candidates += filter(
            None, (self._refine_curve(*start[1:]) for start in starts[:_REFINED_CURVES])
        )
        return min(candidates, key=get_criterion, default=None)

    def select_grid(self, index: int) -> GlsGrid:
        """The grid of structure ``index`` alone."""
        grid = self.grid
        if index not in self._single_grids:
            structures, slope = grid.structures[index : index + 1], grid.spread_slopes[index]
            self._single_grids[index] = GlsGrid(self.series, grid.linear, structures, slope)
        return self._single_grids[index]

    def _refine_curve(self, index: int, family: CurveFamily, start: Floats) -> Candidate | None:
        series = self.series

        def build_columns(parameters: Floats) -> Floats:
            return series.embed(family.evaluate(series.x, parameters))[..., None, :]

        low, high = np.array([grid[[0, -1]] for grid in family.grids]).T
        parameters = refine_parameters(self.select_grid(index), build_columns, start, (low, high))
        if family.is_degenerate(parameters):
            return None
        basis = CurveBasis(np.empty(0), family=family, parameters=parameters)
        return self.score_columns(
            "curve", basis, build_columns(parameters), 1 + len(parameters) + _FAMILY_SIZE
        )

    @cached_property
    def _columns(self) -> Floats:
        """The dictionary's columns, then an indicator of each unit that could be an outlier."""
        series = self.series
        count = series.unit_count * series.follows_x
        return np.vstack([self.dictionary.build_columns(series), np.eye(count, series.size)])

    @cached_property
    def _sizes(self) -> Floats:
        sizes = np.full(len(self._columns), STEP_SIZE)
        sizes[: len(self.dictionary)][~self.dictionary.is_step] = BEND_SIZE
        return sizes

    @cached_property
    def _conflicts(self) -> Bools:
        changes, conflicts = self.dictionary, np.eye(len(self._columns), dtype=bool)
        # A bend may share its position with a step.
        is_pair = (changes.positions[:, None] == changes.positions) & ~conflicts[
            : len(changes), : len(changes)
        ]
        conflicts[: len(changes), : len(changes)] = changes.find_conflicts() & ~is_pair
        return conflicts

    @cached_property
    def _products(self) -> list[tuple[int, Floats, Floats]]:
        """For each anchor structure: its index, the Gram matrix and the scores."""
        products = []
        for index in select_anchors(self.grid):
            grid = self.select_grid(index)
            directions = grid.build_directions(self._columns)[0]
            products.append((index, directions @ directions.T, directions @ grid.residuals[0]))
        return products

    def _search(self, subset: Ints, *, only_best: bool = False) -> list[tuple[int, ...]]:
        """Selections of columns under each anchor: that with the lowest criterion, and unless
        ``only_best``, each smaller one."""
        grid, pairs, selections = self.grid, np.ix_(subset, subset), set()
        for index, gram, scores in self._products:
            costs = self._sizes[subset] * self.unit_penalty
            search = ExchangeSearch(
                gram[pairs], scores[subset], self._conflicts[pairs], costs, grid.rss[index], grid.df
            )
            path: list[tuple[int, ...]] = []
            criteria = []
            while len(path) < self.max_count and search.add_column():
                path.append(tuple(sorted(subset[search.selected].tolist())))
                deviance = grid.compute_deviance(np.array([search.rss]), index=[index])[0]
                criteria.append(deviance + compute_penalty(grid, self._sizes[list(path[-1])].sum()))
                if criteria[-1] > min(criteria) + _STOPPING_MARGIN * self.unit_penalty:
                    break
            if path:
                best = int(np.argmin(criteria))
                selections.update(path[best if only_best else 0 : best + 1])
        return self._keep_best_by_count(
            sorted(selections, key=lambda chosen: (len(chosen), chosen))
        )

    def _keep_best_by_count(self, selections: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
        """Keep, for each number of columns, the selection that fits best under any structure."""
        by_count: dict[int, list[tuple[int, ...]]] = {}
        for selection in selections:
            by_count.setdefault(len(selection), []).append(selection)

        def compute_deviance(selection: tuple[int, ...]) -> float:
            rss = compute_rss(self.grid, self._columns[list(selection)])
            return (
                self.grid.compute_deviance(rss).min()
                + self._sizes[list(selection)].sum() * self.unit_penalty
            )

        return [
            group[0] if len(group) == 1 else min(group, key=compute_deviance)
            for group in by_count.values()
        ]

    def _score_changes(self, selection: tuple[int, ...]) -> Candidate:
        """Score dictionary columns, with the bends moved to their best continuous positions."""
        chosen, changes = np.array(selection), self.dictionary
        outliers = chosen[chosen >= len(changes)] - len(changes)
        chosen = chosen[chosen < len(changes)]
        positions, is_step = changes.positions[chosen], changes.is_step[chosen]
        steps, bends = np.sort(positions[is_step]), np.sort(positions[~is_step])
        score = partial(self._score_positions, steps, outliers)
        best = score(bends)
        if len(bends) and changes.is_continuous:
            knots = np.union1d(steps, bends)
            ranks = np.searchsorted(knots, bends)
            low, high = get_knot_bounds(knots, self.values, self.limits)
            bends = refine_parameters(
                self.select_grid(best.structure_index),
                partial(self._build_columns, steps, outliers),
                bends,
                (low[ranks], high[ranks]),
                ~np.isin(bends, steps),
                tolerance=0.05,
            )
            best = min(best, score(bends), key=get_criterion)
        # A change of slope at a step has no position of its own, so it costs one parameter less.
        for index in range(len(bends) * bool(len(steps))):
            moved = bends.copy()
            moved[index] = steps[np.abs(steps - bends[index]).argmin()]
            if len(set(moved)) == len(moved) and (trial := score(moved)).criterion < best.criterion:
                best, bends = trial, moved
        return best

    def _score_positions(self, steps: Floats, outliers: Ints, bends: Floats) -> Candidate:
        knots = np.union1d(steps, bends)
        free_count = len(knots) - len(steps)
        size = STEP_SIZE * (len(steps) + len(outliers)) + len(bends) + (BEND_SIZE - 1) * free_count
        size += _MIXING_SIZE * bool(free_count and len(steps))
        kind = "step" if len(steps) else "bend" if len(bends) else "line"
        basis = PiecewiseBasis(knots, jumps=np.isin(knots, steps))
        candidate = self.score_columns(
            kind, basis, self._build_columns(steps, outliers, bends), size
        )
        return replace(candidate, outliers=outliers)

    def _build_columns(self, steps: Floats, outliers: Ints, bends: Floats) -> Floats:
        """(..., k, m), for (..., K) bends."""
        series = self.series
        fixed = np.vstack(
            [series.x > steps[:, None], np.arange(series.unit_count) == outliers[:, None]]
        )
        fixed = np.broadcast_to(fixed, (*bends.shape[:-1], *fixed.shape))
        return series.embed(np.concatenate([np.maximum(series.x - bends[..., None], 0), fixed], -2))


def get_criterion(candidate: Candidate) -> float:
    return candidate.criterion
