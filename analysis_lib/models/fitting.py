"""Fit a basis to a checked design, in any family and with any loss."""

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError, check_choice, require_rows
from ..data.design import Design
from .basis import Basis
from .huber import Huber
from .least_squares import COLLINEAR, SEARCHED_COLLINEAR, Projection, factorise_matrix
from .linear import PiecewiseFit
from .model import GeneralizedLinear, LeastSquares, Model
from .separation import check_separation


def select_model(design: Design, loss: str = "squared") -> Model:
    """The model for a design's family and a loss."""
    check_choice("loss", loss, ("squared", "huber"))
    if design.family == "gaussian":
        return Huber() if loss == "huber" else LeastSquares()
    if loss != "squared":
        raise InputError(f"loss={loss!r} needs family='gaussian', not {design.family!r}.")
    return GeneralizedLinear()


def require_intercept(design: Design) -> None:
    if not design.has_intercept:
        raise InputError(
            f"A piecewise fit needs an intercept, which {design.formula!r} leaves out. "
            "For a threshold whose level is zero, use fit_broken_line."
        )


def fit_basis(
    design: Design,
    basis: Basis,
    knot_intervals: Floats | None = None,
    *,
    loss: str = "squared",
    allow_separation: bool = False,
) -> PiecewiseFit:
    """Fit a checked design. Give ``knot_intervals`` if and only if the knots were searched for."""
    model = select_model(design, loss)
    require_intercept(design)
    searched_count = 0 if knot_intervals is None else len(basis.knots)
    require_rows(design.n, basis.size + len(design.covariate_names) + searched_count + 1)
    matrix = basis.build_model_matrix(design.x, design.covariates)
    names = basis.get_column_names(design)
    threshold = SEARCHED_COLLINEAR if searched_count else COLLINEAR
    try:
        projection = factorise_matrix(matrix, names, design.weighting, threshold)
    except InputError:
        _require_distinct_x(design, basis)
        raise
    if isinstance(model, LeastSquares):
        return build_least_squares_fit(design, basis, projection, knot_intervals)

    # The iteration uses orthogonal columns, scaled so that the first is still the constant.
    rotation = projection.inverse / projection.inverse[0, 0]
    orthogonal = design.weighting.unwhiten(projection.basis.T).T / projection.inverse[0, 0]
    model = model.estimate_scale(design, orthogonal)
    result = model.fit_batch(design, orthogonal, tolerance=1e-14)
    working = model.linearize(design, result.predictor)
    residuals = design.weighting.whiten(design.y - result.predictor)
    if isinstance(model, GeneralizedLinear):
        if not allow_separation:
            check_separation(design, basis, matrix, result.predictor, searched=bool(searched_count))
        projection = factorise_matrix(matrix, names, working.weighting, 0)
        residuals = working.weighting.whiten(working.y - result.predictor)
    coefficients = rotation @ result.coefficients
    return PiecewiseFit(
        design, basis, model, working, projection, coefficients, residuals, knot_intervals
    )


def build_least_squares_fit(
    design: Design, basis: Basis, projection: Projection, knot_intervals: Floats | None
) -> PiecewiseFit:
    """The least-squares fit, given the factorised model matrix."""
    y = design.whitened_y
    solution = projection.solve_coefficients(y), projection.compute_residuals(y)
    return PiecewiseFit(
        design, basis, LeastSquares(), design, projection, *solution, knot_intervals
    )


def _require_distinct_x(design: Design, basis: Basis) -> None:
    """Name the knots, not a covariate, as the cause if the basis alone cannot be fitted."""
    try:
        factorise_matrix(basis.build_columns(design.x), basis.get_names(design.axis.name))
    except InputError as error:
        segment = np.searchsorted(basis.knots, np.unique(design.x))
        counts = np.bincount(segment, minlength=len(basis.knots) + 1).tolist()
        raise InputError(
            f"Too few points, or points too bunched, for pieces of degree {basis.max_power}: the "
            f"numbers of distinct values of {design.axis.name!r} in the segments are {counts}. "
            + ("Use fewer knots, or move them. " if len(basis.knots) else "")
            + "A lower degree may help, or the logarithm of a very skewed x."
        ) from error
