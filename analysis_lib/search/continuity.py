"""Batches of small least-squares problems, and the cost of constraining their lines to meet.

The batch is the last axis, over which NumPy's loops are fastest.
"""

import numpy as np

from ..core.arrays import Floats, divide_or_zero

PIVOT_TOLERANCE = 1e-10


def factorise_batch(matrix: Floats) -> Floats:
    """Overwrite the lower triangles of (d, d, N) matrices with their Cholesky factors.

    Returns the (d, N) pivots. A pivot within ``PIVOT_TOLERANCE`` of zero is raised to it. A lower
    one invalidates only its own factor, whereas LAPACK would raise an error for the whole batch.
    """
    pivots = np.empty(matrix.shape[1:])
    for i in range(len(matrix)):
        matrix[i:, i] -= np.einsum("jkn,kn->jn", matrix[i:, :i], matrix[i, :i])
        pivots[i] = matrix[i, i]
        diagonal = np.sqrt(np.maximum(pivots[i], PIVOT_TOLERANCE))
        matrix[i + 1 :, i] *= (pivots[i] > -PIVOT_TOLERANCE) / diagonal
        matrix[i, i] = diagonal
    return pivots


def solve_lower_triangular(factor: Floats, vectors: Floats) -> Floats:
    """Forward substitution for (d, ..., N) vectors, in place."""
    for i in range(len(factor)):
        vectors[i] -= np.einsum("kn,k...n->...n", factor[i, :i], vectors[:i])
        vectors[i] /= factor[i, i]
    return vectors


def compute_continuity_cost(
    constraints: Floats, coefficients: Floats, max_cost: Floats
) -> tuple[Floats, Floats]:
    """The least increase in RSS that makes each pair of lines cross within its block.

    Either the free lines cross there, or the optimum has them meet at an end (Hudson 1966).
    ``constraints`` (d, K, 2, N) maps the (d, N) whitened ``coefficients`` to the jumps between the
    lines at each block's two ends. Returns the (N,) costs, which are only lower bounds from
    ``max_cost`` up, and the (K, N) crossing points as fractions of the blocks' widths.
    """
    jumps = np.einsum("dken,dn->ken", constraints, coefficients)
    fractions = _locate_crossings(jumps)
    # The costliest single block bounds the total, and settles most boxes with no enumeration.
    single_costs = divide_or_zero(jumps**2, np.einsum("dken,dken->ken", constraints, constraints))
    min_costs = (single_costs.min(axis=1) * (jumps[:, 0] * jumps[:, 1] > 0)).max(axis=0)
    box = np.flatnonzero((min_costs > 0) & (min_costs < max_cost))
    min_costs[box] = np.inf

    # Enumerate the active sets: each block is free, or constrained at one of its ends.
    constraints, jumps, cost = constraints.take(box, -1), jumps.take(box, -1), np.zeros(len(box))
    for j in range(len(jumps)):
        norms = np.square(constraints[:, j]).sum(axis=0)
        costs = cost + divide_or_zero(jumps[j] ** 2, norms)
        end, parent = np.nonzero((costs < max_cost[box]) & (norms > 0))
        active, others = constraints[:, j, end, parent], constraints.take(parent, axis=-1)
        overlap = np.einsum("dken,dn->ken", others, active) / norms[end, parent]
        overlap[j, end, np.arange(len(parent))] = 1  # exactly, so that this jump stays at zero
        jumps = np.concatenate([jumps, jumps[..., parent] - overlap * jumps[j, end, parent]], -1)
        box, cost = np.append(box, box[parent]), np.append(cost, costs[end, parent])
        if j + 1 < len(jumps):
            others -= overlap * active[:, None, None]
            constraints = np.concatenate([constraints, others], axis=-1)
    cost[(jumps[:, 0] * jumps[:, 1] > 0).any(axis=0)] = np.inf
    np.minimum.at(min_costs, box, cost)
    best = np.flatnonzero(cost == min_costs[box])
    fractions[:, box[best]] = _locate_crossings(jumps[..., best])
    return min_costs, fractions


def _locate_crossings(jumps: Floats) -> Floats:
    sizes = np.abs(jumps)
    return divide_or_zero(sizes[:, 0], sizes.sum(axis=1))
