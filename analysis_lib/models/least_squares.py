"""Least squares by QR, with errors that name the column at fault."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from ..core.arrays import Floats, sum_squares
from ..core.errors import InputError, format_values, require_rows
from ..data.weighting import Weighting

COLLINEAR = 1e-8
SEARCHED_COLLINEAR = 1e-14  # a search has proved its fit determinate, however close its knots are
# COLLINEAR allows for values rounded in a file. An interaction is computed in full precision, and
# inherits its factors' offsets: with x in Unix seconds, x:g is a multiple of g to nine digits.
_COLLINEAR_PRODUCT = 1e-13


@dataclass(frozen=True)
class Projection:
    """``basis`` (n, p) is orthonormal and spans the whitened columns; ``inverse`` (p, p) turns
    coordinates in it into coefficients, so their covariance is ``sigma² inverse @ inverse.T``."""

    basis: Floats
    inverse: Floats

    def solve_coefficients(self, whitened: Floats) -> Floats:
        """(..., n) whitened responses to (..., p) coefficients."""
        return whitened @ self.basis @ self.inverse.T

    def compute_residuals(self, whitened: Floats) -> Floats:
        """(..., n) whitened responses to their whitened residuals."""
        fitted = whitened @ self.basis @ self.basis.T
        return np.subtract(whitened, fitted, out=fitted)


def factorise_matrix(
    matrix: Floats,
    names: Sequence[str],
    weighting: Weighting | None = None,
    collinear: float = COLLINEAR,
) -> Projection:
    """Factorise an (n, p) model matrix, refusing one whose columns are not independent."""
    n, p = matrix.shape
    require_rows(n, p)
    # Centring on an intercept keeps the digits of a column that is far from zero.
    centring = np.eye(p)
    centred = matrix
    if p and (matrix[:, 0] == 1).all():
        means = np.append(0.0, matrix[:, 1:].mean(axis=0))
        centring[0] -= means
        centred = matrix - means
        constant = sum_squares(centred.T) <= 1e-28 * n * means**2
        if constant.any():
            name = names[int(constant.argmax())]
            raise InputError(f"{name!r} is constant, so its effect cannot be fitted. Leave it out.")
    whitened = (weighting or Weighting()).whiten(centred.T).T
    basis, triangle = qr(whitened, mode="economic", check_finite=False)
    lengths = np.sqrt(sum_squares(triangle.T))
    is_product = np.array([":" in name for name in names], dtype=bool)
    tolerance = np.where(is_product, min(collinear, _COLLINEAR_PRODUCT), collinear)
    redundant = np.abs(np.diag(triangle)) <= tolerance * lengths
    if redundant.any():
        j = int(redundant.argmax())
        loadings = np.abs(np.linalg.solve(triangle[:j, :j], triangle[:j, j])) * lengths[:j]
        duplicates = [names[i] for i in range(j) if loadings[i] > 1e-6 * lengths[j]]
        cause = (
            f"duplicates (is collinear with) {format_values(duplicates)}"
            if duplicates
            else "is always zero"
        )
        raise InputError(f"{names[j]!r} {cause}, so its effect cannot be fitted. Leave it out.")
    return Projection(basis, centring @ np.linalg.inv(triangle))


def is_perfect_fit(rss: float, whitened: Floats) -> bool:
    """Is a residual sum of squares no more than the rounding error of this response?"""
    return bool(rss <= 1e-27 * sum_squares(whitened) + 1e-22 * len(whitened) * whitened.var())


def require_residual_variance(rss: float, whitened: Floats) -> None:
    """Refuse inference from a perfect fit."""
    if is_perfect_fit(rss, whitened):
        raise InputError(
            "The fit is perfect, so there is no scatter from which to estimate the error variance, "
            "and no p-value or interval. Check that the response was measured, not computed."
        )
