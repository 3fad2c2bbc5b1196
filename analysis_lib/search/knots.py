"""Search for knots: the global least-squares optimum, with no starting value."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Floats
from ..core.errors import InputError, check_count, check_flag, format_quantity, require_rows
from ..core.limits import MAX_PROFILE_ELEMENTS, MAX_SEARCHED_KNOTS
from ..data.design import Design
from ..models.basis import Basis, PiecewiseBasis
from ..models.families import build_family_design
from ..models.fitting import fit_basis, require_intercept, select_model
from ..models.linear import PiecewiseFit
from ..models.mixed.syntax import has_random_terms
from ..models.model import LeastSquares, Model
from ..models.shapes import create_basis
from ..models.subjects.design import build_subject_design, reject_options, require_random_terms
from .bends import build_search_path, find_best_bend, fit_bends, make_collinearity_error
from .candidates import Candidates, find_candidates
from .hinge_scan import HINGE_SHAPES, HingeScan, build_hinge_scan
from .mixed_profile import search_mixed_knots
from .multiple_knots import find_multiple_knots
from .options import UNRESTRICTED, KnotSearch
from .pair_scan import MAX_PAIR_POSITIONS, can_scan_pairs, scan_pairs
from .positions import build_positions
from .profile import find_unidentified_intervals, search_profile
from .steps import compute_step_reductions, fit_steps


def find_knots(
    formula: str,
    data: pd.DataFrame,
    *,
    n_knots: int | None = None,
    jumps: bool = False,
    shape: str = "line-line",
    loss: str = "squared",
    family: str = "gaussian",
    exposure: Any = None,
    trials: Any = None,
    candidates: Any = None,
    search_range: Any = None,
    min_size: int = 2,
    weights: Any = None,
    random_slope_change: bool = False,
) -> PiecewiseFit | Any:
    """Find the knots at which straight lines fit best, with no starting value.

    Some knot always fits best, even when the truth is one line, so this is no evidence of a break:
    :func:`calibrate_breakpoint` tests that. Standard errors and bands allow for not knowing where
    the knots are. ``flat_stretches`` lists any interval over which all knots fit equally well.

    With random terms, as in ``"y ~ time + (time | id)"``, up to three knots are found by maximum
    likelihood, and the result is a ``MixedPiecewiseFit``.

    Args:
        n_knots: From 1 to 30. Four or more are the best set of x values or ``candidates``, and
            bends are then refined between x values. With covariates, or over 2,000 positions for
            bends or 10,000 for steps, four or more knots may be only a local optimum.
        jumps: Let the lines part at each knot. A step can lie anywhere in a gap between two values
            of x, so its knot is the last x before it, and ``flat_stretches`` holds the gap.
        shape: ``"line-line"`` leaves every slope free, and has one knot by default. In the others,
            "threshold" is a flat segment, and the name fixes the number of knots:
            ``"line-threshold"``, ``"threshold-line"``, ``"quadratic-threshold"`` (a parabola up to
            its vertex), ``"line-threshold-line"`` and ``"threshold-line-threshold"``.
        loss: ``"squared"``, or ``"huber"`` to limit the pull of outliers in the response.
        family: ``"gaussian"``; ``"poisson"`` for counts, with lines on the log scale; or
            ``"binomial"`` for cases out of ``trials`` or a 0/1 response, on the log-odds scale.
        exposure: For ``"poisson"``: the column of populations or times at risk, not its logarithm.
        trials: For ``"binomial"``: the column that counts cases and non-cases together.
        candidates: The only knots to try. Those that leave a segment too small are skipped.
        search_range: ``(low, high)``, the limits of the search. Either may be ``None``.
        min_size: The fewest distinct x values in a segment, its ends included. Steps and several
            knots always keep at least two. A flat segment needs one fewer.
        weights: A column name, or one number a row, inversely proportional to the error variance.
        random_slope_change: With random terms: let the change at each knot vary by subject too.

    >>> import analysis_lib as al
    >>> girls = al.load_dataset("fev").query("sex == 'girl'")
    >>> round(al.find_knots("fev ~ age", girls).knots[0], 3)
    11.329
    >>> races = al.load_dataset("indy500").query("year <= 1971")
    >>> al.find_knots("speed ~ year", races, jumps=True).flat_stretches
    ((1941.0, 1946.0),)
    >>> births = al.load_dataset("down_syndrome")
    >>> round(al.find_knots("cases ~ age", births, family="binomial", trials="births").knots[0], 2)
    31.08
    """
    search = KnotSearch(candidates=candidates, search_range=search_range, min_size=min_size)
    if has_random_terms(formula):
        reject_options(loss=loss, family=family, exposure=exposure, trials=trials, weights=weights)
        count = None if n_knots is None else check_count("n_knots", n_knots, 1, MAX_SEARCHED_KNOTS)
        basis = create_basis(shape, count, check_flag("jumps", jumps))
        return _search_mixed_table(formula, basis, search, random_slope_change, data)
    require_random_terms(random_slope_change=random_slope_change)
    design = build_family_design(
        formula, data, family=family, exposure=exposure, trials=trials, weights=weights
    )
    return search_knots(design, n_knots, search, jumps=jumps, shape=shape, loss=loss)


def search_knots(
    design: Design,
    n_knots: int | None = None,
    search: KnotSearch = UNRESTRICTED,
    *,
    jumps: bool = False,
    shape: str = "line-line",
    loss: str = "squared",
) -> PiecewiseFit:
    """:func:`find_knots` for a checked design."""
    if n_knots is not None:
        n_knots = check_count("n_knots", n_knots, 1, MAX_SEARCHED_KNOTS)
    jumps = check_flag("jumps", jumps)
    basis, model = create_basis(shape, n_knots, jumps), select_model(design, loss)
    require_intercept(design)
    if isinstance(model, LeastSquares) and shape in HINGE_SHAPES:
        fit = _search_by_least_squares(design, basis, search)
    else:
        fit = _search_by_profile(design, basis, model, search)
    options = {"n_knots": n_knots, "search": search, "jumps": jumps, "shape": shape, "loss": loss}
    fit = replace(fit, knot_limits=search.get_allowed_range(design))
    return replace(fit, repeat_search=partial(search_knots, **options))  # type: ignore[arg-type]


def _search_mixed_table(
    formula: str, basis: Basis, search: KnotSearch, random_changes: bool, data: pd.DataFrame
) -> Any:
    subjects = build_subject_design(formula, data)
    fit = search_mixed_knots(subjects, basis, search, random_changes=random_changes)
    repeat_search = partial(_search_mixed_table, formula, basis, search, random_changes)
    return replace(fit, repeat_search=repeat_search)


def _search_by_least_squares(design: Design, basis: Basis, search: KnotSearch) -> PiecewiseFit:
    n_knots, jumps, limits = len(basis.knots), bool(basis.is_step.any()), search.get_limits(design)
    if n_knots == 1 and not jumps:
        # The scan is let go before the fit, so that the two never hold memory together.
        bend = find_best_bend(design, build_search_path(design, search, basis.shape), limits)
        return fit_basis(design, *bend)
    hinges, allowed = build_candidates(design, n_knots, jumps, search)
    is_proved = True
    if n_knots == 1:
        knots = allowed.low[
            [compute_step_reductions(hinges, allowed.low, design.whitened_y).argmax()]
        ]
    elif (found := find_multiple_knots(design, hinges.linear, allowed, n_knots)) is not None:
        knots, is_proved = found
    else:
        raise make_collinearity_error(design, "step" if jumps else "bend")
    if jumps:
        fit = fit_steps(design, allowed, knots, limits)
    else:
        ends = limits if search.candidates is None else allowed.low[[0, -1]]
        fit = fit_bends(design, allowed, knots, ends)
    return fit if is_proved else replace(fit, is_local_optimum=True)


def _search_by_profile(
    design: Design, basis: Basis, model: Model, search: KnotSearch
) -> PiecewiseFit:
    """:func:`search_knots` for a shape, family or loss that has no exact least-squares search."""
    knot_count, jumps = len(basis.knots), bool(basis.is_step.any())
    column_count = basis.size + len(design.covariate_names)
    require_rows(design.n, column_count + knot_count + 2, "this search")
    if design.n > (limit := MAX_PROFILE_ELEMENTS // (column_count * knot_count**2)):
        raise InputError(
            f"A search with this shape, family or loss, and these terms, is limited to {limit:,} "
            f"rows, and there are {design.n:,}. Pool rows that share a value of "
            f"{design.axis.name!r}, or search for fewer knots."
        )
    # This reports collinear or separated covariates before the search, and not after it.
    if design.covariate_names:
        fit_basis(design, PiecewiseBasis(np.empty(0)), loss=model.loss)
    steps = build_candidates(design, knot_count, True, search)[1] if jumps else None
    positions = build_positions(design, basis, search, None if steps is None else steps.low)

    def propose_knots(working: Design) -> Floats:
        if can_scan_pairs(basis):
            return scan_pairs(working, basis, positions)
        return search_knots(working, knot_count, search, jumps=jumps, shape=basis.shape).basis.knots

    can_propose = basis.shape in HINGE_SHAPES or can_scan_pairs(basis)
    knots, is_exhaustive = search_profile(
        design, basis, model, positions, propose_knots if can_propose else None
    )
    if isinstance(model, LeastSquares) and can_scan_pairs(basis):
        is_exhaustive |= len(positions) <= MAX_PAIR_POSITIONS
    basis, limits = replace(basis, knots=knots), search.get_limits(design)
    if steps is not None:
        fit = fit_steps(design, steps, knots, limits, model.loss)
    else:
        ends = np.unique(design.x.clip(*limits)) if search.candidates is None else np.empty(0)
        intervals = find_unidentified_intervals(design, basis, ends)
        fit = fit_basis(design, basis, intervals, loss=model.loss)
    return replace(fit, is_local_optimum=knot_count > 1 and not is_exhaustive)


def build_candidates(
    design: Design,
    n_knots: int,
    jumps: bool,
    search: KnotSearch = UNRESTRICTED,
) -> tuple[HingeScan, Candidates]:
    """The hinge scan of a design, and the allowed positions of a step or of several knots."""
    description, name = (format_quantity(n_knots, "step" if jumps else "knot"), design.axis.name)
    required_count = 3 + (2 + jumps) * n_knots + len(design.covariate_names)
    require_rows(design.n, required_count, f"a search for {description}")
    hinges, size = build_hinge_scan(design), max(2, search.min_size)
    knots, limits = search.encode_candidates(design), search.get_limits(design)
    allowed = find_candidates(hinges, knots, limits, jumps, size)
    allowed = replace(allowed, min_size=max(size, search.min_inner_size))
    required_count = (n_knots + 1) * size - n_knots * (not jumps)
    if len(allowed.values) < required_count:
        raise InputError(
            f"Too few points: a search for {description} with min_size={size} needs "
            f"{required_count} distinct values of {name!r}, and there are {len(allowed.values)}."
        )
    if not allowed.is_feasible(np.full(n_knots, 0), np.full(n_knots, len(allowed.low) - 1)):
        if search.candidates is None and search.search_range is None:
            raise make_collinearity_error(design, "step")
        raise InputError(
            f"{search.restriction_name} leaves no room for {description}. "
            f"With min_size={size}, each segment needs {size} distinct values of {name!r}, which "
            f"runs {design.axis.describe_range(design.x)}."
        )
    return hinges, allowed
