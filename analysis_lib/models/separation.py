"""Detect separation: a likelihood that keeps rising as some coefficients go to infinity."""

import numpy as np

from ..core.arrays import Bools, Floats
from ..core.errors import InputError, format_values
from ..data.design import Design
from .basis import Basis
from .families import get_family

# The iteration leaves a separated row with a deviance far below this. A row that is merely well
# predicted may be below it too, but then the other rows still determine every coefficient.
_NEGLIGIBLE_DEVIANCE = 1e-6
_RANK_TOLERANCE = 1e-8  # above the error of a finite-difference tangent


def find_boundary_rows(design: Design, predictor: Floats) -> Bools:
    """The rows that are fitted exactly, at a mean whose variance is zero."""
    family, observed = get_family(design.family), design.y / design.denominators
    deviance = family.compute_unit_deviance(observed, predictor, family.invert_link(predictor))
    is_exact = deviance * design.denominators < _NEGLIGIBLE_DEVIANCE
    return is_exact & (family.compute_variance(observed) == 0)


def find_separated_directions(design: Design, matrix: Floats, predictor: Floats) -> Floats:
    """(p, r): a basis of the coefficient directions that only the boundary rows depend on."""
    is_boundary, size = find_boundary_rows(design, predictor), matrix.shape[1]
    if not is_boundary.any():
        return np.empty((size, 0))
    scales = np.abs(matrix).max(axis=0).clip(min=1e-150)
    interior = np.vstack([matrix[~is_boundary] / scales, np.zeros((size, size))])
    _, lengths, directions = np.linalg.svd(interior, full_matrices=False)
    null_space = (directions[lengths <= _RANK_TOLERANCE * lengths[0]] / scales).T
    # A direction that moves no row at all is collinearity, and not separation.
    _, effects, rotation = np.linalg.svd(matrix @ null_space, full_matrices=False)
    return null_space @ rotation[effects > 10 * _RANK_TOLERANCE * lengths[0]].T


def check_separation(
    design: Design, basis: Basis, matrix: Floats, predictor: Floats, *, searched: bool
) -> None:
    """Raise ``InputError`` for separation, unless it is partial and due to searched knots alone.

    A search through sparse counts often finds a few zeros at one end. That is no fault in the
    input, so the fit is returned, with unbounded intervals for what diverges.
    """
    directions = find_separated_directions(design, matrix, predictor)
    if not directions.size:
        return
    effects = np.abs(matrix @ directions)
    is_separated = (effects > 1e-8 * effects.max(axis=0)).any(axis=1)
    without_knots = np.delete(matrix, basis.change_columns, axis=1)
    fixed = find_separated_directions(design, without_knots, predictor)
    is_complete = len(np.unique(design.x[~is_separated])) <= 1 and design.trials is not None
    if searched and not fixed.size and not is_complete:
        return
    loadings = (np.abs(fixed).T * np.abs(without_knots).max(axis=0)).T
    is_involved = (loadings > 1e-6).any(axis=1)[len(loadings) - len(design.covariate_names) :]
    outcome = "0" if not design.y[is_separated].any() else "at its lowest or highest possible value"
    if is_involved.any() and not is_complete:
        cause = f"picked out by {format_values(np.array(design.covariate_names)[is_involved])}"
        remedy = "Merge that category with another, or leave out the term or those rows."
    else:
        cause = f"with {design.axis.name!r} {design.axis.describe_range(design.x[is_separated])}"
        remedy = "Use fewer knots or terms, move the knots, or add data that overlap."
    raise InputError(
        f"The data show separation: {design.response!r} is {outcome} in all "
        f"{is_separated.sum():,} rows {cause}, and the model predicts them perfectly, so its "
        f"coefficients have no finite estimate. {remedy}"
    )
