"""Satterthwaite's degrees of freedom for contrasts of the fixed effects.

A contrast's estimated variance v is matched to a scaled chi-squared: df = 2 / Var(log v). The
delta method gives that variance from the curvature of the deviance (Giesbrecht and Burns 1985).
"""

import numpy as np

from ...core.arrays import Floats, divide_or_zero, sum_squares
from .cross_products import Layout
from .likelihood import ProfiledDeviance
from .optimiser import compute_tangent_derivatives


def compute_satterthwaite_df(
    layout: Layout, at: ProfiledDeviance, psi: Floats, contrasts: Floats, residual_df: float
) -> Floats:
    """For (m, p) ``contrasts`` of the whitened X, given the deviance ``at`` the optimum ``psi``.

    σ is profiled out, so it is orthogonal to Ψ and adds the separate term ``1 / residual_df``.
    A singular Ψ varies only among matrices of its own rank: a zero variance is taken as known.
    """
    derivatives = at.product_derivatives[0]
    numerator = np.einsum("mx,xyi,my->mi", contrasts, derivatives[:-1, :-1], contrasts)
    log_gradient = numerator / sum_squares(contrasts)[:, None] - derivatives[-1, -1]
    jacobian, hessian = compute_tangent_derivatives(layout, at, psi)
    curvature, directions = np.linalg.eigh(hessian)
    squares = (log_gradient @ jacobian @ directions) ** 2
    return 1 / (squares @ divide_or_zero(1.0, curvature) + 1 / residual_df)
