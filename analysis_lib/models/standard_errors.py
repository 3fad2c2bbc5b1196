"""Textbook standard errors of a piecewise fit, with an allowance for its searched knots."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..core.arrays import Floats, sum_squares
from .basis import Basis
from .least_squares import SEARCHED_COLLINEAR, factorise_matrix

if TYPE_CHECKING:
    from .linear import PiecewiseFit


@dataclass(frozen=True)
class DeltaMethod:
    """Treats each searched bend as one more parameter (Hinkley 1971), under independent errors."""

    fit: "PiecewiseFit"

    def compute_errors(
        self, contrasts: Floats, x: Floats | None = None, gradients: Floats | None = None
    ) -> Floats:
        """For (C, p) ``contrasts``. ``gradients`` are their derivatives along the bends' tangents.
        Give ``x`` if they are fitted means."""
        fit = self.fit
        variance = sum_squares(contrasts @ fit.projection.inverse)
        rounding = 1e-8 * np.abs(contrasts).sum(axis=1, keepdims=True)
        tangents = fit.build_knot_tangents(fit.design.x).T
        if len(tangents):
            scales = np.abs(tangents).max(axis=1).clip(min=1e-150)
            tangents = fit.working_design.weighting.whiten(tangents / scales[:, None])
            absorbed = contrasts @ fit.projection.solve_coefficients(tangents).T
            rotation, lengths, _ = np.linalg.svd(
                fit.projection.compute_residuals(tangents), full_matrices=False
            )
            loadings = np.abs(
                (absorbed - (0 if gradients is None else gradients / scales)) @ rotation
            )
            is_free = lengths <= 1e-8 * np.linalg.norm(tangents)
            variance += sum_squares(loadings[:, ~is_free] / lengths[~is_free])
            variance[(loadings[:, is_free] > rounding).any(axis=1)] = np.inf
        if fit.separated:
            extra = np.zeros((len(contrasts), len(tangents))) if gradients is None else gradients
            rows, directions = np.hstack([contrasts, extra]), fit.separated_directions
            is_diverging = (
                np.abs(rows @ directions) > 1e-6 * np.abs(rows) @ np.abs(directions) + rounding
            )
            variance[is_diverging.any(axis=1)] = np.inf
        se = np.sqrt(variance) * max(fit.sigma, np.finfo(float).tiny)
        return np.hypot(se, np.sqrt(self._compute_step_variance(contrasts, x)))

    def _compute_step_variance(self, contrasts: Floats, x: Floats | None = None) -> Floats:
        """What uncertainty in the positions of searched steps adds to each contrast's variance, as
        in model averaging (Buckland, Burnham and Augustin 1997)."""
        fit = self.fit
        known = fit.sigma**2 * sum_squares(contrasts @ fit.projection.inverse)
        errors, min_errors = np.zeros((2, len(fit.basis.knots), len(contrasts)))
        for step, share, basis, coefficients, inverse in self._alternative_fits:
            rows = contrasts
            if x is not None:
                rows = basis.build_model_matrix(x, contrasts[:, basis.size :])
            shift = rows @ coefficients - contrasts @ fit.coefficients
            errors[step] += share * (shift**2 + fit.sigma**2 * sum_squares(rows @ inverse) - known)
            # Beside a step the mean is one level or the other, so its band must reach both.
            if x is not None:
                min_errors[step] = np.maximum(min_errors[step], shift**2 / 4)
        return np.maximum(errors, min_errors).sum(axis=0)

    @cached_property
    def _alternative_fits(self) -> list[tuple[int, float, Basis, Floats, Floats]]:
        """For each alternative position: its step, weight, basis, coefficients and R inverse."""
        fit, design, fits = self.fit, self.fit.linearize(), []
        for step, sets in enumerate([] if fit.alternative_knots is None else fit.alternative_knots):
            for knots, count in zip(*np.unique(sets, axis=0, return_counts=True), strict=True):
                basis = replace(fit.basis, knots=knots)
                matrix = basis.build_model_matrix(design.x, design.covariates)
                names = basis.get_column_names(design)
                projection = factorise_matrix(matrix, names, design.weighting, SEARCHED_COLLINEAR)
                coefficients = projection.solve_coefficients(design.whitened_y)
                fits.append((step, count / len(sets), basis, coefficients, projection.inverse))
        return fits
