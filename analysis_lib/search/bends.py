"""One bend on the hinge scan, and the interval of positions that tie with a searched bend."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import Floats, sum_squares
from ..core.errors import InputError, require_rows
from ..data.design import Design
from ..models.basis import Basis, PiecewiseBasis
from ..models.fitting import fit_basis
from ..models.least_squares import is_perfect_fit
from ..models.linear import PiecewiseFit
from ..models.shapes import create_basis
from .candidates import Candidates
from .hinge_scan import HingePath, HingeScan, build_hinge_scan
from .options import UNRESTRICTED, KnotSearch
from .steps import build_conditional_scan


def build_search_path(
    design: Design,
    search: KnotSearch = UNRESTRICTED,
    shape: str = "line-line",
) -> HingePath:
    """The path of every position where a single knot is allowed."""
    require_rows(design.n, 5 + len(design.covariate_names), "a search for a knot")
    hinges, axis = build_hinge_scan(design, shape), design.axis
    size, values = search.min_size, hinges.values
    if len(values) < max(3, 2 * size - 1):
        raise InputError(
            f"Too few points: a knot with min_size={size} needs {max(3, 2 * size - 1)} distinct "
            f"values of {axis.name!r}, and there are {len(values)}."
        )
    path = restrict_path(hinges, search.get_limits(design), size, search.encode_candidates(design))
    if path is None:
        raise InputError(
            f"Every knot in {search.restriction_name} is outside "
            f"the data or too near their edge. With min_size={size}, a knot must lie from "
            f"{axis.decode(values[size - 1])} to {axis.decode(values[-size])}."
        )
    if not path.has_direction.any():
        raise make_collinearity_error(design, "bend")
    return path


def restrict_path(
    hinges: HingeScan, limits: tuple[float, float], min_size: int, candidates: Floats | None = None
) -> HingePath | None:
    """The path of the knots within ``limits`` that respect ``min_size``, if there is any."""
    # A flat side has no slope to estimate, so it needs one value fewer.
    flat_segments = create_basis(hinges.shape).flat_segments
    before, after = (max(1, min_size - (index in flat_segments)) for index in (0, 1))
    low, high = max(limits[0], hinges.values[before - 1]), min(limits[1], hinges.values[-after])
    if candidates is None:
        return hinges.build_path(low, high) if low <= high else None
    candidates = candidates[(low <= candidates) & (candidates <= high)]
    return hinges.build_points(candidates) if len(candidates) else None


def find_best_bend(
    design: Design, path: HingePath, limits: tuple[float, float]
) -> tuple[Basis, Floats]:
    best, _ = path.find_best_points(path.hinges.linear.compute_residuals(design.whitened_y[None]))
    if (path.low == path.high).all():
        limits = path.low[0], path.high[-1]
    interval = _find_tied_interval(design, path.hinges, best.low[0], limits)
    return replace(create_basis(path.hinges.shape), knots=best.low), interval[None]


def fit_bends(design: Design, allowed: Candidates, knots: Floats, limits: Any) -> PiecewiseFit:
    """The fit at several searched bends, with how far each can move while the others are held."""
    fit = fit_basis(design, PiecewiseBasis(knots), np.column_stack([knots, knots]))
    ends = np.searchsorted(allowed.values, fit.segment_ends)
    # A bend can move freely only beside a very short segment, or with the help of a covariate.
    if np.diff(ends).min() > 3 and not design.covariate_names and not fit.perfect:
        return fit
    lows, highs = [limits[0], *knots[:-1]], [*knots[1:], limits[1]]
    intervals = [
        _find_tied_interval(
            design,
            build_conditional_scan(design, PiecewiseBasis(np.delete(knots, j))),
            knots[j],
            between,
        )
        for j, between in enumerate(zip(lows, highs, strict=True))
    ]
    return replace(fit, knot_intervals=np.array(intervals))


def find_flat_interval(
    hinges: HingeScan, residuals: Floats, knot: float, drop: float
) -> tuple[float, float]:
    """The ends of the interval of knots, around ``knot``, that give (1, n) residuals this drop."""
    gap = np.flatnonzero((hinges.rest_length == 0) | (hinges.step_length == 0))
    low = high = knot
    if (hinges.edges[[gap, gap + 1]] == knot).any() or hinges.find_gap(np.array(knot)) in gap:
        flat = hinges.build_arcs(gap, hinges.edges[gap], hinges.edges[gap + 1])
        tied = np.isclose(flat.compute_reductions(residuals)[:, 0], drop, rtol=1e-9, atol=0)
        intervals = list(zip(flat.low[tied], flat.high[tied], strict=True))
        for start, end in intervals + intervals[::-1]:
            if start <= high and low <= end:
                low, high = min(low, start), max(high, end)
    return low, high


def _find_tied_interval(
    design: Design, hinges: HingeScan, knot: float, limits: tuple[float, float]
) -> Floats:
    """The ends, within ``limits``, of the interval of knots that fit as well as this one."""
    residuals = hinges.linear.compute_residuals(design.whitened_y[None])
    if is_perfect_fit(float(sum_squares(residuals[0])), design.whitened_y):
        return np.array(limits)
    (drop,) = hinges.build_points(np.array([knot])).compute_max_reduction(residuals)
    return np.clip(find_flat_interval(hinges, residuals, knot, drop), *limits)


def make_collinearity_error(design: Design, description: str) -> InputError:
    """The error for covariates that leave no bend, or no step, to be found."""
    return InputError(
        f"The covariates duplicate every possible {description} in {design.axis.name!r}. Leave "
        "out any that is a function of it."
    )
