"""Newton's method on a stack of deviances, with zero variances and perfect correlations allowed.

At each step Ψ is written as (U L)(U L)', where U holds its eigenvectors, largest first, and L is
lower triangular and starts diagonal. That is unconstrained, and a point of the
boundary that is not a true minimum has negative curvature, which the step follows. L's diagonal
is sinh(t): linear near zero, and logarithmic where only a variance's order of magnitude is known.
"""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Bools, Floats, Ints, sum_squares
from .cross_products import LARGE_SECONDARY_COUNT, CrossProducts, Layout
from .likelihood import ProfiledDeviance, evaluate_deviance, invert_cholesky

ZERO_VARIANCE = 1e-8  # relative to the residual variance, over an average group
_MAX_ROOT = 1e7
_DEVIANCE_TOLERANCE = 1e-7
_MAX_ITERATIONS = 300
_MAX_STEP = 1.5
_MAX_BATCH_ELEMENTS = 2**19
_INTERIOR_Z_SCORE = 2.5
_NOT_CONVERGED = -1.0
_LARGE_GROUP_COUNT = 40
# Two starts are in one basin once their Ψ agree to this relative distance, measured from
# Ψ + _MERGE_OFFSET I. The study `mixed_optima` counts the minima that these values miss.
_MERGE_DISTANCE = 0.5
_MERGE_OFFSET = 0.25
_SCORING_STEPS = 2
_MIN_SCORING_GAIN = 1.0  # within this deviance of a minimum, Newton's step is the better one
_AUDIT_SIZE = 100


@dataclass(frozen=True)
class Optimum:
    deviance: Floats
    """(B,)"""
    psi: Floats
    """(B, effects, effects)"""
    min_z_score: Floats
    """(B,): the smallest ratio of a random effect's standard deviation to its standard error.
    It is negative where the iteration did not converge."""


def minimize_multistart(
    layout: Layout, products: CrossProducts, weights: Floats, psi: Floats | None = None
) -> tuple[Optimum, Bools]:
    """Each data set's best minimum from several starts, and whether it has any other.

    ``psi`` adds a start for each data set. At a known minimum, it lets the others merge early.
    """
    count = len(products.within)
    starts = np.tile(generate_starts(layout), (count, 1, 1, 1))
    if psi is not None:
        starts = np.concatenate([psi[:, None], starts], axis=1)
    found = minimize_newton(layout, products, weights, np.concatenate(starts))
    by_start = found.deviance.reshape(count, -1)
    best = by_start.argmin(axis=1) + starts.shape[1] * np.arange(count)
    if (found.min_z_score[best] == _NOT_CONVERGED).any():
        raise FloatingPointError("A mixed model did not converge, so its likelihood is unknown.")
    excess = by_start - found.deviance[best, None]
    is_multimodal = np.count_nonzero((excess > 1e-4) & np.isfinite(excess), axis=1) > 0
    return Optimum(found.deviance[best], found.psi[best], found.min_z_score[best]), is_multimodal


def refit_deviance(
    layout: Layout,
    products: CrossProducts,
    weights: Floats,
    psi: Floats | None,
    *,
    audit_all: bool = False,
) -> Floats:
    """The minimum deviance of each of a batch of resamples, starting from ``psi`` if it is given.

    Other local minima arise where groups are few and a variance is near zero. The first
    ``_AUDIT_SIZE`` resamples that end there are also fitted from every start, and so are all the
    rest if any of those has a second minimum. With ``audit_all`` they always are, as is any
    resample that did not converge.
    """
    if psi is None:
        return minimize_multistart(layout, products, weights)[0].deviance
    found = minimize_newton(layout, products, weights, np.tile(psi, (len(products.within), 1, 1)))
    deviance = found.deviance

    def restart(indices: Ints) -> bool:
        if not len(indices):
            return False
        subset = products.take(indices)
        optimum, is_multimodal = minimize_multistart(layout, subset, weights, found.psi[indices])
        deviance[indices] = optimum.deviance
        return bool(is_multimodal.any())

    failed = found.min_z_score == _NOT_CONVERGED
    restart(np.flatnonzero(failed))
    if layout.min_effective_group_count < _LARGE_GROUP_COUNT:
        near_boundary = np.flatnonzero(~failed & (found.min_z_score < _INTERIOR_Z_SCORE))
        audit_size = len(near_boundary) if audit_all else _AUDIT_SIZE
        if restart(near_boundary[:audit_size]):
            restart(near_boundary[audit_size:])
    return deviance


def minimize_newton(
    layout: Layout,
    products: CrossProducts,
    weights: Floats,
    psi: Floats,
    *,
    scoring_steps: int = _SCORING_STEPS,
) -> Optimum:
    """The local minimum from each start in ``psi``, which has equally many for each data set.

    Far from a minimum, the first ``scoring_steps`` steps are those of Fisher scoring.
    A start that merges with a better one of its data set is abandoned, with an infinite deviance.
    """
    count, start_count = len(psi), len(psi) // len(products.within)
    best = Optimum(np.full(count, np.inf), psi.copy(), np.zeros(count))
    frame, root = _diagonalise_blocks(layout, psi)
    step, gain = np.zeros((count, layout.entries.shape[1])), np.zeros(count)
    active: Ints = np.arange(count)
    for iteration in range(_MAX_ITERATIONS):
        trial = best.psi[active]
        deviance, gradient, hessian, *traces = _evaluate_in_chunks(
            layout, products, active // start_count, trial, weights
        )
        new_frame, new_root = _diagonalise_blocks(layout, trial)
        new_step, new_gain, z_score = _compute_newton_step(
            layout, gradient, hessian, new_frame, new_root
        )
        improved = deviance < best.deviance[active]
        accepted, rejected = active[improved], active[~improved]
        frame[accepted], root[accepted] = new_frame[improved], new_root[improved]
        step[accepted], gain[accepted] = new_step[improved], new_gain[improved]
        best.deviance[accepted], best.min_z_score[accepted] = deviance[improved], z_score[improved]
        # Convergence is quadratic at an interior minimum, but can be slow near the boundary.
        is_interior = best.min_z_score[active] > _INTERIOR_Z_SCORE
        gain[rejected] /= 4
        done = gain[active] < _DEVIANCE_TOLERANCE * np.where(is_interior, 100, 1)
        step[rejected] *= np.where(done[~improved], 0, 1 / 4)[:, None]
        # This near the minimum the quadratic model is exact, so the last step is not evaluated.
        best.deviance[active] -= gain[active] * (done & improved)
        best.psi[active] = _apply_step(layout, frame[active], root[active], step[active])
        is_far = improved & (new_gain > _MIN_SCORING_GAIN)
        if iteration < scoring_steps and is_far.any():
            updated = _apply_scoring_step(layout, trial, gradient, *traces)
            best.psi[active[is_far]] = updated[is_far]
        active = active[~done]
        if start_count > 1:
            active = _drop_merged_starts(best, active, start_count, frame, root)
        if not len(active):
            return best
    best.min_z_score[active] = _NOT_CONVERGED
    return best


def _evaluate_in_chunks(
    layout: Layout, products: CrossProducts, indices: Ints, psi: Floats, weights: Floats
) -> list[Floats]:
    """The deviance, gradient, Hessian and both traces of data set ``indices[i]`` at ``psi[i]``."""
    size = max(1, _MAX_BATCH_ELEMENTS // layout.element_count)
    # With many groups the traces are close to their estimates, so convergence remains fast.
    approximate = (
        layout.secondary_count > LARGE_SECONDARY_COUNT
        and layout.min_effective_group_count >= _LARGE_GROUP_COUNT
    )
    chunks = []
    for start in range(0, len(psi), size):
        chunk = slice(start, start + size)
        at = evaluate_deviance(
            layout,
            products.take(indices[chunk]),
            psi[chunk],
            weights,
            average_information=approximate,
        )
        chunks.append(
            (at.deviance, at.gradient, at.hessian, at.log_determinant_gradient, at.information)
        )
    return [np.concatenate(parts) for parts in zip(*chunks, strict=True)]


def _drop_merged_starts(
    best: Optimum, active: Ints, start_count: int, frame: Floats, root: Floats
) -> Ints:
    """Abandon each start whose next Ψ is close to that of its data set's best start."""
    data_set = active // start_count
    leader = (
        best.deviance.reshape(-1, start_count)[data_set].argmin(axis=1) + data_set * start_count
    )
    if (leader == active).all():
        return active
    scaling = frame[leader] / np.sqrt(_MERGE_OFFSET + root[leader, None] ** 2)
    difference = scaling.mT @ (best.psi[active] - best.psi[leader]) @ scaling
    is_merged = (sum_squares(difference).sum(axis=1) < _MERGE_DISTANCE**2) & (leader != active)
    best.deviance[active[is_merged]] = np.inf
    return active[~is_merged]


def generate_starts(layout: Layout) -> Floats:
    """Zero, small and large variances. With few groups, each effect and each pair alone too."""
    identity = np.eye(len(layout.group_indices))
    starts = [0 * identity, 2 * identity, 300 * identity]
    if layout.min_effective_group_count < _LARGE_GROUP_COUNT:
        rows, columns = layout.entries
        apart = (identity[rows] - identity[columns])[rows != columns]
        directions = np.vstack([identity[rows] + identity[columns], apart])
        starts += [0.03 * identity + 8 * np.outer(v, v) for v in directions if len(v) > 1]
    return np.array(starts)


def _diagonalise_blocks(layout: Layout, psi: Floats) -> tuple[Floats, Floats]:
    """Each block's eigenvectors and the square roots of its eigenvalues, largest first."""
    frame, values = np.zeros_like(psi), np.empty(psi.shape[:2])
    for block in layout.blocks:
        if block.stop - block.start == 1:
            values[:, block], frame[:, block, block] = psi[:, block, block.start], 1
        elif block.stop - block.start == 2:  # in closed form, since LAPACK costs 1 µs a matrix
            a, b = block.start, block.start + 1
            mean, half_gap = (psi[:, a, a] + psi[:, b, b]) / 2, (psi[:, a, a] - psi[:, b, b]) / 2
            radius, angle = np.hypot(half_gap, psi[:, b, a]), np.arctan2(psi[:, b, a], half_gap) / 2
            values[:, a], values[:, b] = mean + radius, mean - radius
            frame[:, a, a] = frame[:, b, b] = np.cos(angle)
            frame[:, b, a] = np.sin(angle)
            frame[:, a, b] = -frame[:, b, a]
        else:
            negated, frame[:, block, block] = np.linalg.eigh(-psi[:, block, block])
            values[:, block] = -negated
    return frame, np.sqrt(np.maximum(values, 0))


def compute_tangent_derivatives(
    layout: Layout, at: ProfiledDeviance, psi: Floats
) -> tuple[Floats, Floats]:
    """The Jacobian of one Ψ's entries, and the Hessian, in parameters that preserve its rank."""
    frame, root = _diagonalise_blocks(layout, psi[None])
    jacobian, _, hessian = _transform_derivatives(layout, at.gradient, at.hessian, frame, root)
    variances = root[0, layout.entries[1]] ** 2
    free = variances > ZERO_VARIANCE + 1e-14 * variances.max(initial=0)
    return jacobian[0][:, free], hessian[0][np.ix_(free, free)]


def _transform_derivatives(
    layout: Layout, psi_gradient: Floats, psi_hessian: Floats, frame: Floats, root: Floats
) -> tuple[Floats, Floats, Floats]:
    """The Jacobian of Ψ's entries by L's, and the gradient and Hessian by L's."""
    rows, columns = layout.entries
    diagonal = rows == columns
    scale = np.hypot(1, root)[:, columns]
    left, right = frame[:, :, rows], frame[:, :, columns]
    jacobian = left[:, rows] * right[:, columns] + left[:, columns] * right[:, rows]
    jacobian *= (scale * root[:, columns])[:, None]
    gradient = np.einsum("bi,bik->bk", psi_gradient, jacobian)
    slopes = np.zeros_like(frame)
    slopes[:, rows, columns] = psi_gradient
    left *= scale[:, None]
    hessian = jacobian.mT @ psi_hessian @ jacobian
    hessian += left.mT @ (slopes + slopes.mT) @ left * (columns[:, None] == columns)
    k = np.arange(len(rows))
    hessian[:, k, k] += diagonal * gradient * root[:, rows] / scale
    return jacobian, gradient, hessian


def _compute_newton_step(
    layout: Layout, psi_gradient: Floats, psi_hessian: Floats, frame: Floats, root: Floats
) -> tuple[Floats, Floats, Floats]:
    """The step, its predicted decrease in deviance, and this point's ``min_z_score``."""
    _, gradient, hessian = _transform_derivatives(layout, psi_gradient, psi_hessian, frame, root)
    rows, columns = layout.entries
    diagonal, k, scale = rows == columns, np.arange(len(rows)), np.hypot(1, root)[:, columns]
    inverse, _ = invert_cholesky(hessian.transpose(1, 2, 0).copy())
    step = -np.einsum("xib,xb->bi", inverse, np.einsum("xkb,bk->xb", inverse, gradient))
    gain = -np.einsum("bi,bi->b", gradient, step) / 2
    errors = np.sqrt(2 * np.einsum("xib,xib->bi", inverse, inverse))[:, diagonal]
    convex = (inverse[k, k] > 0).all(axis=0)
    min_z_score = convex * (root / scale[:, diagonal] / np.maximum(errors, 1e-300)).min(
        axis=1, initial=np.inf
    )
    if not convex.all():
        step[~convex], gain[~convex] = _compute_nonconvex_step(gradient[~convex], hessian[~convex])
    max_component = np.abs(step).max(axis=1, keepdims=True, initial=0)
    return step / np.maximum(1, max_component / _MAX_STEP), gain, min_z_score


def _apply_scoring_step(
    layout: Layout, psi: Floats, gradient: Floats, traces: Floats, information: Floats
) -> Floats:
    """Fisher scoring in σ² and σ² Ψ, which solves a balanced design in one step from any ``psi``.

    Negative eigenvalues of the result are set to zero.
    """
    rows, columns = layout.entries
    profiled = information - traces[:, :, None] * traces[:, None] / layout.n
    inverse, _ = invert_cholesky(profiled.transpose(1, 2, 0).copy())
    change = -np.einsum("xib,xb->bi", inverse, np.einsum("xkb,bk->xb", inverse, gradient))
    # The ratio of the new σ² to the old. Unequal groups can make it negative, so it has a floor.
    variance_ratio = np.maximum(1 - (traces * change).sum(axis=1, keepdims=True) / layout.n, 0.01)
    updated = np.zeros_like(psi)
    updated[:, rows, columns] = updated[:, columns, rows] = (
        psi[:, rows, columns] + change / variance_ratio
    )
    frame, root = _diagonalise_blocks(layout, updated)
    factor = frame * np.minimum(root, _MAX_ROOT)[:, None]
    return factor @ factor.mT.copy()


def _compute_nonconvex_step(gradient: Floats, hessian: Floats) -> tuple[Floats, Floats]:
    """A step that follows each direction of negative curvature, even where the gradient is zero."""
    curvature, directions = np.linalg.eigh(hessian)
    slope = np.einsum("bi,bik->bk", gradient, directions)
    length = (np.abs(slope) / np.abs(curvature).clip(1e-9)).clip(0.3 * (curvature < 0), _MAX_STEP)
    gain = (np.abs(slope) * length - curvature * length**2 / 2).sum(axis=1)
    return np.einsum("bik,bk->bi", directions, -np.copysign(length, slope)), gain


def _apply_step(layout: Layout, frame: Floats, root: Floats, step: Floats) -> Floats:
    """Ψ after a step."""
    rows, columns = layout.entries
    scale = np.hypot(1, root)
    lower = np.zeros_like(frame)
    lower[:, rows, columns] = step * scale[:, columns]
    # A large variance has a deviance like 2t + exp(-2t), for which this stretch is exact.
    curvature_ratio = 2 * (root / scale) ** 2 + 1e-9
    stretched = (
        -np.log1p(-np.minimum(curvature_ratio * step[:, rows == columns], 0.97)) / curvature_ratio
    )
    each = np.arange(root.shape[1])
    lower[:, each, each] = np.minimum(np.sinh(np.arcsinh(root) + stretched), _MAX_ROOT)
    factor = frame @ lower
    return factor @ factor.mT.copy()
