"""Score every kind of mean function on one design, and fit the one that is chosen."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Floats
from ...core.errors import InputError
from ...models.basis import Basis
from ...models.error_model import MAX_FIT_UNITS, select_structures
from ...models.gls import GlsGrid
from ...models.linear import PiecewiseFit
from ...models.series import Series, build_series
from ...models.spread import estimate_spread_slope
from ...search.dictionary import MIN_SEPARATION, build_dictionary
from .candidates import Candidate, CandidateFinder, get_criterion
from .problem import Problem, refit_under_errors

MAX_CHANGES = 20
_MAX_PASSES = 4
_MAX_DICTIONARY_NUMBERS = 2**23  # positions times units, where units cannot be merged


@dataclass(frozen=True)
class ModelScores:
    """The best candidate of each kind, on one scale."""

    problem: Problem
    finder: CandidateFinder
    candidates: dict[str, Candidate]
    bends: tuple[Candidate, ...]
    """The best joined lines with 1, 2, ... knots."""
    outliers: Floats
    """The scaled x of each unit that every candidate fits by itself."""

    @property
    def best_change(self) -> Candidate | None:
        changes = [c for kind, c in self.candidates.items() if kind not in ("line", "drift")]
        return min(changes, key=get_criterion, default=None)

    def locate_steps(self, candidate: Candidate) -> Basis:
        """The candidate's basis, with each step placed between two rows."""
        return _locate_steps(self.problem, self.finder.series, candidate.basis)

    def fit_candidate(self, candidate: Candidate) -> PiecewiseFit:
        """The candidate's fit under the error model that it supports."""
        problem, basis = self.problem, self.locate_steps(candidate)
        fit = problem.fit_basis(basis)
        # Joined lines are located again on the rows, which is exact for independent errors.
        if (
            candidate.kind == "bend"
            and not len(self.outliers)
            and fit.inference.errors.is_independent
        ):
            with suppress(InputError):
                count = len(basis.knots)
                exact = problem.single_bend if count == 1 else problem.search_knots(count)
                ranks = np.searchsorted(np.unique(problem.design.x), exact.basis.knots)
                if np.all(np.diff(ranks) >= MIN_SEPARATION):
                    fit = exact
        return refit_under_errors(fit, moves_bends=problem.search.candidates is None)


def score_models(
    problem: Problem, max_changes: int = MAX_CHANGES, *, only_bends: bool = False
) -> ModelScores:
    """Search for every kind of mean function.

    The spread, the outliers, the working response and the units all depend on the mean, so the
    search is repeated from its own best fit until they settle.
    """
    working = problem.line.linearize()
    cuts: Floats = np.empty(0)
    spread_slope, outliers = 0.0, cuts
    for _ in range(_MAX_PASSES):
        series = build_series(working, MAX_FIT_UNITS, cuts)
        indicators = series.build_indicators(outliers)
        linear = np.vstack([series.build_linear_part(), indicators])
        grid = GlsGrid(series, linear, select_structures(series, linear), spread_slope)
        size = min(2 * MAX_FIT_UNITS, _MAX_DICTIONARY_NUMBERS // (2 * series.size))
        dictionary = build_dictionary(working, series, problem.search, size, size)
        limits = problem.search.get_allowed_range(working)
        finder = CandidateFinder(grid, linear, dictionary, limits, max_changes)
        scores, best = _collect_candidates(problem, finder, outliers, only_bends)
        try:
            fit = problem.fit_basis(scores.locate_steps(best))
        except InputError:  # separation, or a covariate that duplicates a change
            break
        if fit.perfect:
            break
        mean = fit.inference.mean
        fitted_series = mean.build_series()
        new_outliers = np.union1d(outliers, _find_outliers(series, best))
        fitted_linear = np.vstack(
            [mean.build_linear_part(fitted_series), fitted_series.build_indicators(new_outliers)]
        )
        new_slope = estimate_spread_slope(
            fitted_series, fitted_linear, grid.structures[best.structure_index]
        )
        is_relinearized = fit.linearize() is not problem.design or series.is_merged
        is_moved = (
            len(cuts) != len(fit.basis.knots)
            or (
                np.abs(
                    np.searchsorted(working.x, cuts) - np.searchsorted(working.x, fit.basis.knots)
                )
                > 1
            ).any()
        )
        if (
            new_slope == spread_slope
            and len(new_outliers) == len(outliers)
            and not (is_relinearized and is_moved)
        ):
            break
        working, spread_slope, cuts, outliers = (
            fit.linearize(),
            new_slope,
            fit.basis.knots,
            new_outliers,
        )
    return scores


def _collect_candidates(
    problem: Problem, finder: CandidateFinder, outliers: Floats, only_bends: bool
) -> tuple[ModelScores, Candidate]:
    """The scores, and the best candidate of all, which may have new outliers."""
    bends = [bend for bend in finder.find_bends() if problem.has_room(bend.basis)]
    found: Sequence[Candidate | None] = [
        finder.find_line(with_drift=drift) for drift in (False, True)
    ]
    found = [*found, *bends]
    if not only_bends:
        found = [*found, *finder.find_steps(), finder.find_curve()]
    ranked = sorted(
        (c for c in found if c and np.isfinite(c.criterion) and problem.has_room(c.basis)),
        key=get_criterion,
    )
    # A mixture contains the pure kinds, so it counts only if it beats them all.
    mixture = None if only_bends else finder.find_mixture()
    if mixture and mixture.criterion < ranked[0].criterion and problem.has_room(mixture.basis):
        ranked.insert(0, mixture)
    candidates: dict[str, Candidate] = {}
    for candidate in ranked:
        candidates.setdefault(candidate.kind, candidate)
    return ModelScores(problem, finder, candidates, tuple(bends), outliers), ranked[0]


def _find_outliers(series: Series, candidate: Candidate) -> Floats:
    """The x of each unit that the candidate fits by itself. Beside other changes, a bend that
    only the first or the last row follows marks an outlier too."""
    knots, is_step = candidate.basis.knots, candidate.basis.is_step
    ends = np.array([0, series.unit_count - 1])
    if len(knots) < 2 or not series.follows_x:
        return series.x[candidate.outliers]
    is_outer = np.array([knots[0] <= series.x[1], knots[-1] >= series.x[-2]]) & ~is_step[[0, -1]]
    is_single_row = np.bincount(series.unit_indices)[ends] == 1
    return series.x[np.append(candidate.outliers, ends[is_outer & is_single_row])]


def _locate_steps(problem: Problem, series: Series, basis: Basis) -> Basis:
    """Move each step to the last x before it. In a merged series, that is the best split of the
    rows in the few units around it."""
    if not basis.is_step.any():
        return basis
    x, knots = problem.design.x, basis.knots.copy()
    steps = np.flatnonzero(basis.is_step)
    if not series.is_merged:
        knots[steps] = x[np.searchsorted(x, knots[steps], side="right") - 1]
        return replace(basis, knots=knots)
    starts = np.searchsorted(series.unit_indices, np.arange(series.unit_count + 1))
    units = np.searchsorted(series.x, knots[steps], side="right")
    knots[steps] = x[starts[units] - 1]
    fit = problem.fit_basis(replace(basis, knots=knots))
    weighting = fit.linearize().weighting
    residuals = weighting.unwhiten(fit.whitened_residuals)
    weights = np.ones(len(x)) if weighting.weights is None else weighting.weights
    jumps = fit.coefficients[basis.size - len(steps) : basis.size]
    for step, unit, jump in zip(steps, units, jumps, strict=True):
        rows = np.arange(starts[max(unit - 3, 0)], starts[min(unit + 3, series.unit_count)])
        # The jump is held. The level is free, since correlated errors shift it locally.
        level = residuals[rows] - np.average(residuals[rows], weights=weights[rows])
        level += jump * (x[rows] > knots[step])
        costs = np.cumsum(weights[rows] * jump * (2 * level - jump))[:-1]
        # Each side keeps two values of x, short of the next knot.
        edges = np.concatenate([[-np.inf], knots, [np.inf]])[[step, step + 2]]
        between = np.unique(x[slice(*np.searchsorted(x, edges, side="right"))])
        low, high = between[[1, -3]].clip(*fit.knot_limits)
        is_allowed = (np.diff(x[rows]) > 0) & (low <= x[rows[:-1]]) & (x[rows[:-1]] <= high)
        if is_allowed.any():
            knots[step] = x[rows[np.where(is_allowed, costs, np.inf).argmin()]]
    return replace(basis, knots=knots)
