"""The entry point for two or more knots: choose the algorithm, and refuse what is too large."""

from math import comb
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.errors import InputError
from ..core.limits import (
    MAX_BOUND_ELEMENTS,
    MAX_EXACT_BEND_CANDIDATES,
    MAX_EXACT_STEP_CANDIDATES,
    MAX_SEARCH_ELEMENTS,
    MAX_THREE_KNOT_CANDIDATES,
)
from ..data.design import Design
from ..models.least_squares import Projection
from .branch_and_bound import run_branch_and_bound
from .candidates import Candidates
from .dynamic_programming import find_best_partition
from .enumeration import find_best_subset
from .local_search import LocalSearch, Solution, is_better
from .lower_bounds import LowerBounds, build_adjusted_columns

MAX_BRANCH_AND_BOUND_KNOTS = 3
_MAX_SMALL_CANDIDATES = 500  # up to here dynamic programming is faster than branch and bound
_GRID_SIZE = 256  # candidates in the coarse pass of a search that is too large to be exact
_MAX_ENUMERATED_ELEMENTS = 10_000_000  # subsets times matrix elements: about a quarter of a second
_FINE_GRID_RADIUS = 7  # candidates on each side of a bend, which alternate between points and gaps
_GAP_SUBDIVISIONS = 4
_MAX_PASSES = 20


class SearchResult(NamedTuple):
    knots: Floats
    """In scaled x, ascending."""
    is_proved: bool
    """Whether no set of candidate points has a lower RSS."""


def find_multiple_knots(
    design: Design, linear: Projection, candidates: Candidates, knot_count: int
) -> SearchResult | None:
    """The knots with the least RSS, or None if the covariates duplicate every set.

    ``linear`` projects on the constant, x and the covariates, in that order. The guarantee for each
    size of problem is tabulated in the book's page on searches.
    """
    points = candidates.select(np.flatnonzero(candidates.low == candidates.high))
    _require_within_limits(design, points, knot_count)
    is_discrete, has_covariates = len(points.low) == len(candidates.low), linear.basis.shape[1] > 2
    is_small = is_discrete and not has_covariates and len(points.low) <= _MAX_SMALL_CANDIDATES
    incumbent = None
    if knot_count <= MAX_BRANCH_AND_BOUND_KNOTS and not is_small:
        bounds = LowerBounds(design, linear, candidates)
        incumbent, is_complete = run_branch_and_bound(bounds, knot_count)
        if is_complete:
            return None if incumbent is None else SearchResult(incumbent, True)

    search, is_proved = LocalSearch(design, linear, candidates), True
    matrix_size = 1 + knot_count * (1 + points.jumps)
    if not has_covariates and len(points.low) <= _get_exact_limit(points):
        knots = _partition_response(design, search.residuals, points, knot_count)
        if is_discrete:
            return SearchResult(knots, True)
        best = search.refine_knots(knots)
    elif comb(len(points.low), knot_count) * matrix_size**2 <= _MAX_ENUMERATED_ELEMENTS:
        columns = linear.compute_residuals(search.build_columns(points.low))
        if (indices := find_best_subset(columns, search.residuals, points, knot_count)) is None:
            return None
        best = search.refine_knots(points.low[indices])
    else:
        best, is_proved = _alternate_searches(search, points, knot_count), False
    if incumbent is not None and is_better(refined := search.refine_knots(incumbent), best):
        best = refined
    if not np.isfinite(best.rss):
        return None
    return SearchResult(
        (best if is_discrete else _search_within_gaps(search, best)).knots, is_proved
    )


def _search_within_gaps(search: LocalSearch, best: Solution) -> Solution:
    """Repeat the dynamic programming on a finer grid near each bend.

    Neighbouring bends may gain by changing gaps together, which no move of one bend finds.
    """
    candidates, knot_count = search.candidates, len(best.knots)
    offsets = np.arange(-_FINE_GRID_RADIUS, _FINE_GRID_RADIUS + 1)
    nearby = candidates.find_indices(best.knots)[:, None] + offsets
    grid = candidates.select(np.unique(nearby.clip(0, len(candidates.low) - 1)))
    response = search.remove_covariates(best.knots)
    knots = _partition_response(
        search.design, response, grid.subdivide_intervals(_GAP_SUBDIVISIONS), knot_count
    )
    if np.array_equal(candidates.find_indices(knots), candidates.find_indices(best.knots)):
        return best
    trial = search.refine_knots(knots)
    return trial if is_better(trial, best) else best


def _alternate_searches(search: LocalSearch, points: Candidates, knot_count: int) -> Solution:
    """Alternate dynamic programming, with the covariates' effects held, and local search."""
    design, best = search.design, Solution(np.empty(0), np.inf)
    responses = [build_adjusted_columns(design, search.linear)[:, 0]]
    if design.covariate_names:
        # Covariates can be confounded with the knots, so one start is not enough.
        knots: Floats | None = np.empty(0)
        while knots is not None and len(knots) < knot_count:
            knots = search.insert_knot(knots)
        if knots is not None:
            best = search.refine_knots(knots)
            responses.append(search.remove_covariates(best.knots))
    for response in responses:
        current = Solution(best.knots, np.inf)
        for _ in range(_MAX_PASSES):
            grid = points.select(_build_grid(points, current.knots, knot_count))
            trial = search.refine_knots(_partition_response(design, response, grid, knot_count))
            if not is_better(trial, current):
                break
            current, response = trial, search.remove_covariates(trial.knots)
        best = current if is_better(current, best) else best
    return best


def _build_grid(points: Candidates, knots: Floats, knot_count: int) -> Ints:
    """Indices of evenly spaced candidates, and of more at doubling distances from each knot."""
    count = len(points.low)
    distances = 2 ** np.arange((count // _GRID_SIZE).bit_length())
    nearby = np.searchsorted(points.low, knots)[:, None] + np.r_[-distances, 0, distances]
    even = np.linspace(0, count - 1, _GRID_SIZE).round().astype(int)
    # The earliest allowed set keeps the problem feasible, however large min_size is.
    indices = np.concatenate([even, nearby.ravel(), points.find_earliest_indices(knot_count)])
    return np.unique(indices.clip(0, count - 1))


def _partition_response(
    design: Design, whitened: Floats, points: Candidates, knot_count: int
) -> Floats:
    weights = design.weighting.whiten(np.ones(design.n)) ** 2
    y = design.weighting.unwhiten(whitened)
    return points.low[find_best_partition(y, weights, points, knot_count)]


def _get_exact_limit(points: Candidates) -> int:
    return MAX_EXACT_STEP_CANDIDATES if points.jumps else MAX_EXACT_BEND_CANDIDATES


def _require_within_limits(design: Design, points: Candidates, knot_count: int) -> None:
    name, covariate_count = design.axis.name, len(design.covariate_names)
    if knot_count > MAX_BRANCH_AND_BOUND_KNOTS:
        unit, count, remedy = "rows", design.n, f"Average the rows in bins of {name!r}"
        limit = MAX_SEARCH_ELEMENTS // (2 + covariate_count + 2 * knot_count)
    elif knot_count == 3 and len(points.low) > MAX_THREE_KNOT_CANDIDATES:
        unit, count, remedy = "positions", len(points.low), "Give a shorter list as candidates"
        limit = MAX_THREE_KNOT_CANDIDATES
    else:
        unit, count, remedy = f"distinct values of {name!r}", len(points.values), f"Round {name!r}"
        limit = MAX_BOUND_ELEMENTS // (3 + covariate_count)
    if count > limit:
        raise InputError(
            f"A search for {knot_count} knots in this model is limited to {limit:,} {unit}, and "
            f"there are {count:,}. {remedy}, or search for fewer knots."
        )
