"""Fit coefficients and nonlinear parameters by generalised least squares."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..core.arrays import Bools, Floats, sum_squares
from .error_model import ErrorModel, MeanFunction
from .gls import GlsGrid

_STEP_LENGTHS = np.array([1.0, 0.5, 0.2, 0.05, 0.01])[:, None]
_INCREMENT = 2.0**-24
_RIDGE = 1e-13


def residualize_columns(grid: GlsGrid, columns: Floats) -> Floats:
    """(..., k, m) columns to their (E, ..., k, m) whitened residuals from the linear part."""
    flat = grid.residualize(columns.reshape(-1, columns.shape[-1]))
    return flat.reshape(len(flat), *columns.shape)


def solve_least_squares(columns: Floats, response: Floats) -> tuple[Floats, Floats]:
    """The coefficients and residuals of (..., m) responses on (..., k, m) columns."""
    gram = columns @ columns.mT
    diagonal = np.arange(gram.shape[-1])
    gram[..., diagonal, diagonal] += _RIDGE * gram[..., diagonal, diagonal] + 1e-200
    coefficients = np.linalg.solve(gram, columns @ response[..., None])
    return coefficients[..., 0], response - (coefficients.mT @ columns)[..., 0, :]


def compute_rss(grid: GlsGrid, columns: Floats) -> Floats:
    """(E,): the residual sums of squares once (k, m) columns join the linear part."""
    residuals = solve_least_squares(grid.build_directions(columns), grid.residuals)[1]
    return np.maximum(sum_squares(residuals), 1e-26 * grid.rss)


def refine_parameters(
    grid: GlsGrid,
    build_columns: Callable[[Floats], Floats],
    start: Floats,
    bounds: tuple[Floats, Floats],
    is_free: Bools | None = None,
    tolerance: float = 1e-3,
) -> Floats:
    """Minimise the residual sum of squares over (K,) parameters, under a grid of one structure.

    ``build_columns`` maps (..., K) parameters to (..., k, m) columns. This is Gauss-Newton with a
    line search, from ``start``, until the deviance falls by less than ``tolerance``.
    """
    free = np.arange(len(start)) if is_free is None else np.flatnonzero(is_free)
    parameters, response = start, grid.residuals[0]
    increments = np.vstack([np.zeros(len(start)), _INCREMENT * np.eye(len(start))[free]])
    for _ in range(40 * bool(len(free))):
        columns = residualize_columns(grid, build_columns(parameters + increments))[0]
        coefficients, residuals = solve_least_squares(columns[0], response)
        tangents = coefficients @ (columns[1:] - columns[0]) / _INCREMENT
        step = np.zeros(len(start))
        step[free] = solve_least_squares(np.vstack([tangents, columns[0]]), residuals)[0][
            : len(free)
        ]
        trials = (parameters + _STEP_LENGTHS * step).clip(*bounds)
        columns = residualize_columns(grid, build_columns(trials))[0]
        trial_rss = sum_squares(solve_least_squares(columns, response)[1])
        rss = sum_squares(residuals)
        if trial_rss.min() < rss:
            parameters = trials[trial_rss.argmin()]
        if not trial_rss.min() < rss * (1 - tolerance / grid.df):
            break
    return parameters


def get_knot_bounds(
    knots: Floats, values: Floats, limits: tuple[float, float]
) -> tuple[Floats, Floats]:
    """How far each knot may move: within ``limits``, and so that neighbours stay two gaps of the
    sorted distinct ``values`` apart. Any closer, and two bends could fit a step."""
    indices = np.arange(len(values))
    ranks = np.interp(knots, values, indices)
    middle = (ranks[1:] + ranks[:-1]) / 2
    low = np.interp(np.append(1, middle + 1), indices, values).clip(*limits)
    high = np.interp(np.append(middle - 1, len(values) - 2), indices, values).clip(*limits)
    return np.minimum(low, knots), np.maximum(high, knots)


def refit_mean(
    mean: MeanFunction, errors: ErrorModel, limits: tuple[float, float] | None
) -> tuple[MeanFunction, Floats]:
    """The mean function under ``errors``, and the coefficients of the covariates.

    Bends move within the scaled ``limits``. If that is None, they are held.
    """
    series, basis = mean.build_series(), mean.basis
    grid = GlsGrid(series, series.build_linear_part(0), [errors.structure], errors.spread_slope)
    if limits is not None and len(basis.knots):
        knots = refine_parameters(
            grid,
            lambda knots: mean.build_columns(series, knots)[..., 1:, :],
            basis.knots,
            get_knot_bounds(basis.knots, np.unique(mean.design.x), limits),
            ~basis.is_step,
            tolerance=1e-8,
        )
        basis = replace(basis, knots=knots)
    columns = np.vstack([mean.build_columns(series, basis.knots), series.covariates, series.y])
    whitened = grid.covariances.whiten(columns)[0]
    lengths = np.sqrt(sum_squares(whitened[:-1])).clip(min=1e-150)
    solution = np.linalg.lstsq(whitened[:-1].T / lengths, whitened[-1])[0] / lengths
    coefficients, effects = np.split(solution, [basis.size])
    coefficients[0] -= mean.design.covariates.mean(axis=0) @ effects  # the series' are centred
    return replace(mean, basis=basis, coefficients=coefficients), effects
