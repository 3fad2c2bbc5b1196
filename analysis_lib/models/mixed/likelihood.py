"""The profiled deviance of a batch of mixed models, with its first and second derivatives.

The responses have covariance σ² V, with V = I + Z Ψ Z'. The fixed effects and σ are profiled out,
as in Bates, Mächler, Bolker and Walker (2015), which leaves a function of Ψ alone. Dimensions are
named in ``cross_products``. Here e = p + 1 counts the columns of [X y], r those of them that have
a weight, and k the free entries of Ψ. With no random term this is least squares.
"""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Floats, divide_or_zero
from .cross_products import CrossProducts, Layout, compute_gram, multiply_by_transpose

_PIVOT_TOLERANCE = 1e-13


@dataclass(frozen=True)
class ProfiledDeviance:
    deviance: Floats
    """(B,), up to a constant."""
    gradient: Floats
    """(B, k), by the free entries of Ψ."""
    hessian: Floats
    """(B, k, k)"""
    log_determinant_gradient: Floats
    """(B, k): tr(V⁻¹ Vᵢ), where Vᵢ is the derivative of V by entry i."""
    information: Floats
    """(B, k, k): tr(V⁻¹ Vᵢ V⁻¹ Vₖ), or its estimate."""
    whitener: Floats
    """(B, e, e): the inverse Cholesky factor of [X y]' V⁻¹ [X y]."""
    primary_scores: Floats
    """(q, B, S, J): Z' V⁻¹ times the residual, scaled to unit length."""
    secondary_scores: Floats
    """(B, S, m): the same for W."""
    product_derivatives: Floats
    """(B, e, r, k): minus the derivatives of [X y]' V⁻¹ [X y], whitened on both sides."""


@dataclass(frozen=True)
class _PrimaryStage:
    """Products with V⁻¹, where V has only the primary effects, and D = [W X y]."""

    log_determinant: Floats
    cross: Floats
    """(B, S, c, c): D' V⁻¹ D."""
    scores: Floats
    """(c, q, B, S, J): Z' V⁻¹ D."""
    precision: Floats
    """(q, q, B, S, J): Z' V⁻¹ Z."""


@dataclass(frozen=True)
class _SecondaryStage:
    """The effects of W in each cluster, with C = W' V⁻¹ W from the primary stage."""

    log_determinant: Floats
    shrinkage: Floats
    """(B, S, m, m): (I + Ψ C)⁻¹."""
    posterior: Floats
    """(B, S, m, m): the effects' conditional covariance, (I + Ψ C)⁻¹ Ψ."""
    coefficients: Floats
    """(B, S, m, e): their conditional means, for each column of [X y] as the response."""


def get_pivot_weights(n: int, p: int, reml: bool) -> Floats:
    """The deviance is log |V| plus these multiples of the log pivots of [X y]' V⁻¹ [X y]."""
    return np.append(np.full(p, float(reml)), n - p * reml)


def evaluate_deviance(
    layout: Layout,
    products: CrossProducts,
    psi: Floats,
    weights: Floats,
    *,
    all_columns: bool = False,
    average_information: bool = False,
) -> ProfiledDeviance:
    """Evaluate B data sets, each at its own (effects, effects) matrix ``psi``.

    Args:
        all_columns: Make r = e, even where X has no weight.
        average_information: Estimate the Hessian's traces from the residuals (Gilmour, Thompson and
            Cullis 1995). That avoids half of the m³ operations, and leaves the gradient exact.
    """
    c, q, count, clusters, _ = products.between.shape
    m, e = layout.secondary_count, len(weights)
    primary = _absorb_primary_effects(layout, products, psi)
    cross, deviance = primary.cross, primary.log_determinant
    remaining = cross[..., m:, m:]
    if m:
        secondary = _absorb_secondary_effects(layout, cross, psi)
        deviance = deviance + secondary.log_determinant
        remaining = remaining - cross[..., m:, :m] @ secondary.coefficients
    inverse, pivots = invert_cholesky(remaining.sum(axis=1).transpose(1, 2, 0).copy())
    deviance = deviance + weights @ np.log(pivots)

    # `transform` maps D to the whitened [X y]. The derivatives need its weighted columns.
    transform = np.empty((count, clusters, c, e))
    transform[:, :, m:] = inverse.T[:, None]
    if m:
        transform[:, :, :m] = -secondary.coefficients @ transform[:, :, m:]
    r = e if all_columns or weights[0] else 1
    weights = weights[-r:]
    scores = _transform_columns(transform[..., -r:].mT, primary.scores)
    entry_products = _sum_entry_products(layout, primary.scores, scores)
    derivatives = _compute_inner_products(transform, entry_products)
    log_gradient = primary.precision.sum(axis=(3, 4)).reshape(q * q, count).T
    log_gradient = log_gradient @ layout.primary_derivatives.T
    traces = _sum_group_traces(layout, primary.precision, primary.precision)
    # The average information uses the response alone, with X projected out below.
    form_weights = weights * (np.arange(r) == r - 1) if average_information else weights
    outer = np.einsum("x,xi...,xk...->ik...", form_weights, scores, scores)
    forms = _sum_group_traces(layout, primary.precision, outer)

    secondary_scores = cross[..., :m, :] @ transform
    if m:
        w_scores = primary.scores[:m]
        w_products = _sum_entry_products(layout, w_scores, w_scores)
        applied = layout.apply_secondary_derivatives(secondary_scores[..., -r:])
        derivatives = np.concatenate(
            [derivatives, _compute_inner_products(secondary_scores, applied)], axis=3
        )
        log_gradient = _extend_gradient(layout, log_gradient, cross, secondary, w_products)
        forms = _extend_forms(
            forms, cross, secondary, entry_products[:, :, :m], applied, form_weights
        )
        if not average_information:
            traces = _extend_traces(layout, traces, primary, secondary, w_products)

    gradient = log_gradient - np.einsum("bxxk,x->bk", derivatives[:, -r:], weights)
    # Element (y, x) counts twice for y < x, once for y = x, and not at all for y > x.
    multiplicity = 1 + np.sign(np.arange(e - r, e) - np.arange(e)[:, None])
    if average_information:
        traces = forms - _sum_weighted_squares(derivatives, (multiplicity == 2) * form_weights)
        traces *= _compute_trace_scaling(layout, gradient, weights[-1] * derivatives[:, -1, -1])
    hessian = 2 * forms - traces - _sum_weighted_squares(derivatives, multiplicity * form_weights)
    return ProfiledDeviance(
        deviance,
        gradient,
        hessian,
        log_gradient,
        traces,
        inverse.transpose(2, 0, 1),
        scores[-1],
        secondary_scores[..., -1],
        derivatives,
    )


def invert_cholesky(matrices: Floats) -> tuple[Floats, Floats]:
    """For (d, d, ...) matrices L L', the inverses of L and the (d, ...) squares of its diagonal.

    A linearly dependent row, as when a permutation makes two predictors equal, becomes zero, which
    drops it from the model. LAPACK would fail the whole batch, and is slow on small matrices.
    """
    inverse = np.zeros(matrices.shape)
    pivots = np.einsum("ii...->i...", matrices).copy()
    floors = _PIVOT_TOLERANCE * np.abs(pivots) + 1e-300
    for a, floor in enumerate(floors):
        pivot, leading = pivots[a, ...], inverse[:a, :a]
        if a:
            lower = np.einsum("ik...,k...->i...", leading, matrices[a, :a])
            pivot -= np.einsum("i...,i...->...", lower, lower)
        is_independent = pivot > floor
        inverse[a, a] = scale = is_independent / np.sqrt(np.maximum(pivot, floor, out=pivot))
        if a:
            np.einsum("i...,ik...->k...", lower * -scale, leading, out=inverse[a, :a])
    return inverse, pivots


def _absorb_primary_effects(layout: Layout, products: CrossProducts, psi: Floats) -> _PrimaryStage:
    _, q, count, clusters, groups = products.between.shape
    covariance = psi[:, :q, :q].reshape(count, q * q) @ layout.root_products
    covariance += np.eye(q)[..., None, None]
    inverse, pivots = invert_cholesky(covariance.reshape(q, q, count, clusters, groups))
    z = np.einsum("ixbsj,xksj->ikbsj", inverse, layout.roots)
    whitened = np.einsum("ix...,cx...->ci...", inverse, products.between)
    return _PrimaryStage(
        np.log(pivots.prod(axis=0)).sum(axis=(1, 2)),
        products.within + compute_gram(whitened),
        np.einsum("xi...,cx...->ci...", z, whitened, order="C"),
        np.einsum("xi...,xk...->ik...", z, z, order="C"),
    )


def _absorb_secondary_effects(layout: Layout, cross: Floats, psi: Floats) -> _SecondaryStage:
    m = layout.secondary_count
    entries = psi[:, *layout.entries[:, len(layout.primary_derivatives) :]]

    def multiply_by_psi(matrices: Floats) -> Floats:
        return np.einsum("bsxyk,bk->bsxy", layout.apply_secondary_derivatives(matrices), entries)

    sides = multiply_by_psi(cross[..., :m, :])
    inflation = sides[..., :m] + np.eye(m)
    sides[..., :m] = np.eye(m)
    # Multiplying [X y] by the inverse instead would lose twice the digits when Ψ is large.
    solved = np.linalg.solve(inflation, sides)
    return _SecondaryStage(
        np.linalg.slogdet(inflation)[1].sum(axis=1),
        solved[..., :m],
        multiply_by_psi(solved[..., :m].mT),
        solved[..., m:],
    )


def _extend_gradient(
    layout: Layout, gradient: Floats, cross: Floats, secondary: _SecondaryStage, w_products: Floats
) -> Floats:
    """tr(V⁻¹ Vᵢ) for every entry, from its value with only the primary effects in V."""
    m = layout.secondary_count
    applied = layout.apply_secondary_derivatives(cross[..., :m, :m])
    return np.hstack(
        [
            gradient - np.einsum("bsxy,bsxyk->bk", secondary.posterior, w_products),
            np.einsum("bsyx,bsxyk->bk", secondary.shrinkage, applied),
        ]
    )


def _extend_forms(
    forms: Floats,
    cross: Floats,
    secondary: _SecondaryStage,
    primary_vectors: Floats,
    secondary_vectors: Floats,
    weights: Floats,
) -> Floats:
    """Likewise the weighted sum of u' Vᵢ V⁻¹ Vₖ u. The vectors have shape (B, S, m, r, entries)."""
    m = secondary.shrinkage.shape[2]
    first, second = primary_vectors * weights[:, None], secondary_vectors * weights[:, None]
    shrunk = _multiply_stack(secondary.shrinkage, secondary_vectors)
    return _join_blocks(
        forms - _contract_stacks(first, _multiply_stack(secondary.posterior, primary_vectors)),
        _contract_stacks(first, shrunk),
        _contract_stacks(second, _multiply_stack(cross[..., :m, :m], shrunk)),
    )


def _extend_traces(
    layout: Layout,
    traces: Floats,
    primary: _PrimaryStage,
    secondary: _SecondaryStage,
    w_products: Floats,
) -> Floats:
    """Likewise tr(V⁻¹ Vᵢ V⁻¹ Vₖ). Each term is built from W' V⁻¹ W, which is bounded as Ψ grows."""
    m, shrinkage = layout.secondary_count, secondary.shrinkage
    scores = primary.scores[:m]
    outer = np.einsum("xi...,xk...->ik...", _transform_columns(secondary.posterior, scores), scores)
    scaled = _multiply_stack(secondary.posterior, w_products)
    shrunk = _multiply_stack(shrinkage.mT, w_products)
    applied = layout.apply_secondary_derivatives(primary.cross[..., :m, :m] @ shrinkage)
    return _join_blocks(
        traces
        - 2 * _sum_group_traces(layout, primary.precision, outer)
        + _contract_stacks(scaled, scaled.swapaxes(2, 3)),
        _contract_stacks(shrunk, layout.apply_secondary_derivatives(shrinkage.mT)),
        _contract_stacks(applied, applied.swapaxes(2, 3)),
    )


def _compute_trace_scaling(layout: Layout, gradient: Floats, observed: Floats) -> Floats:
    """(B, k, k) factors that make the estimated traces exact in a balanced design, at any Ψ.

    They come from each variance's ratio of expected to ``observed`` quadratic form, which is 1 at
    an interior minimum.
    """
    rows, columns = layout.entries
    ratios = np.maximum(1 + divide_or_zero(gradient, observed)[:, rows == columns], 0)
    scales = (ratios[:, rows] * ratios[:, columns]) ** 0.25
    return scales[:, :, None] * scales[:, None]


def _transform_columns(matrices: Floats, columns: Floats) -> Floats:
    """(B, S, d, c) times (c, q, B, S, J), to give (d, q, B, S, J)."""
    product = np.empty((matrices.shape[2], *columns.shape[1:]))
    np.matmul(matrices, columns.transpose(1, 2, 3, 0, 4), out=product.transpose(1, 2, 3, 0, 4))
    return product


def _sum_entry_products(layout: Layout, left: Floats, right: Floats) -> Floats:
    """left' Ψᵢ right in each cluster: (c, q, B, S, J) and (r, q, B, S, J) to (B, S, c, r, i)."""
    (c, q, count, clusters, groups), r = left.shape, len(right)
    shape = count, clusters, groups
    rows = left.reshape(c * q, *shape).transpose(1, 2, 0, 3)
    if right is left:
        products = multiply_by_transpose(rows)
    else:
        products = rows @ right.reshape(r * q, *shape).transpose(1, 2, 3, 0)
    products = products.reshape(count * clusters * c, q, r, q).swapaxes(1, 2)
    flat = products.reshape(count * clusters * c * r, q * q) @ layout.primary_derivatives.T
    return flat.reshape(count, clusters, c, r, len(layout.primary_derivatives))


def _sum_group_traces(layout: Layout, left: Floats, right: Floats) -> Floats:
    """tr(left Ψᵢ right Ψₖ) over all groups: two (q, q, B, S, J) arrays to (B, i, k)."""
    q, _, count, clusters, groups = left.shape
    rows = left.reshape(q * q, count, clusters * groups).swapaxes(0, 1)
    # The copy avoids NumPy's routine for symmetric products, which is slow on small matrices.
    products = rows @ right.reshape(q * q, count, clusters * groups).transpose(1, 2, 0).copy()
    entry_count = len(layout.primary_derivatives)
    traces = products.reshape(count, q**4) @ layout.derivative_pairs
    return traces.reshape(count, entry_count, entry_count)


def _compute_inner_products(columns: Floats, stack: Floats) -> Floats:
    """(B, S, c, e) and (B, S, c, r, k) to (B, e, r, k), summed over S and c."""
    count, clusters, c, r, k = stack.shape
    rows = columns.reshape(count, clusters * c, -1).mT
    return (rows @ stack.reshape(count, clusters * c, r * k)).reshape(count, rows.shape[1], r, k)


def _multiply_stack(matrices: Floats, stack: Floats) -> Floats:
    """(B, S, m, m) times each of the k matrices in (B, S, m, r, k)."""
    return (matrices @ stack.reshape(*stack.shape[:3], -1)).reshape(stack.shape)


def _contract_stacks(left: Floats, right: Floats) -> Floats:
    """Inner products of the matrices in (B, S, m, r, i) and (B, S, m, r, k): (B, i, k)."""
    count = len(left)
    return left.reshape(count, -1, left.shape[-1]).mT @ right.reshape(count, -1, right.shape[-1])


def _sum_weighted_squares(derivatives: Floats, weights: Floats) -> Floats:
    """(B, e, r, k) and (e, r) weights to (B, k, k)."""
    flat = derivatives.reshape(len(derivatives), weights.size, derivatives.shape[-1])
    return flat.mT @ (flat * weights.reshape(-1, 1))


def _join_blocks(upper_left: Floats, upper_right: Floats, lower_right: Floats) -> Floats:
    """A batch of symmetric matrices from their blocks."""
    halves = (upper_left, upper_right), (upper_right.mT, lower_right)
    return np.concatenate([np.concatenate(half, axis=2) for half in halves], axis=1)
