"""Refuse a mixed model whose variances the data cannot determine, and name the terms at fault."""

import numpy as np

from ...core.arrays import Floats, sum_squares
from ...core.errors import InputError, format_values, require_rows
from ..least_squares import require_residual_variance
from .cross_products import CrossProducts, Layout
from .design import MixedDesign
from .likelihood import evaluate_deviance, invert_cholesky

_MAX_VARIANCE_RATIO = 1e11  # of a group variance to the residual one; rounding dominates above it


def require_identifiable(design: MixedDesign, layout: Layout, products: CrossProducts) -> None:
    """Require a nonsingular information matrix for the variances, and a residual variance."""
    n, p = layout.basis.shape
    require_rows(n, p + 1)
    require_residual_variance(
        float(sum_squares(design.projection.compute_residuals(design.y))), design.y
    )
    if not design.terms:
        return
    # With no weight on y, the derivatives at Ψ = 0 are the traces that make up the information.
    zero = np.zeros((1, len(layout.group_indices), len(layout.group_indices)))
    at = evaluate_deviance(layout, products, zero, np.append(np.ones(p), 0))
    total_information = at.information[0].diagonal()
    projected_information = -at.hessian[0] / np.sqrt(np.outer(total_information, total_information))
    residual_overlap = at.gradient[0] / np.sqrt(total_information * (n - p))
    for information, cause in [
        (np.diag(projected_information.diagonal()), "the fixed effects already fit each group"),
        (projected_information, "one effect repeats another, or does not vary within groups"),
        (
            projected_information - np.outer(residual_overlap, residual_overlap),
            "the groups have too few rows",
        ),
    ]:
        values, directions = np.linalg.eigh(information)
        if values[0] < 1e-11:
            owners = np.array([term.label for term in design.terms for _ in term.names])
            involved = np.abs(directions[:, values < 1e-11]).max(axis=1) > 1e-3
            terms = dict.fromkeys(owners[layout.entries[0, involved]])
            raise InputError(
                f"The variances of {format_values(terms)} cannot be estimated (the model is not "
                f"identifiable), because {cause}. Simplify the random part."
            )

    m = layout.secondary_count
    within = products.within[0, :, m:, m:].sum(axis=0)
    total = within[p, p] + sum_squares(products.between[-1].ravel())
    # The ridge stops the rounding error of a column that is constant in each group being fitted.
    residual_sum = invert_cholesky(within + np.diag(np.append(np.full(p, 1e-20), 0)))[1][p]
    if residual_sum <= 1e-12 * total:
        raise _make_perfect_fit_error(design)


def require_finite_variances(design: MixedDesign, psi: Floats) -> None:
    """Several groupings can fit perfectly together, which shows only as an optimum at infinity."""
    if psi.max(initial=0) > _MAX_VARIANCE_RATIO:
        raise _make_perfect_fit_error(design)


def _make_perfect_fit_error(design: MixedDesign) -> InputError:
    return InputError(
        f"{format_values(term.label for term in design.terms)} and the fixed effects fit "
        f"{design.response!r} perfectly, or all but, so the residual variance cannot be estimated. "
        "The groups have too few rows for this many effects, or no scatter within them. Simplify "
        "the random part."
    )
