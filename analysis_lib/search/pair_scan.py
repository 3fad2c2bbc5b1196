"""Rank every pair of knots by least squares, for three joined lines of which some are flat.

Each sloping segment's column is a difference of two among x, the hinge at the first knot, the hinge
at the second, and zero. Their inner products are cumulative sums, so a pair costs O(1), not O(n).
"""

import numpy as np

from ..core.arrays import Floats, divide_or_zero
from ..data.design import Design
from ..models.basis import Basis
from .hinge_scan import build_hinge_scan
from .positions import Positions

MAX_PAIR_POSITIONS = 2048  # beyond this many, evenly spaced positions stand for the rest
_BLOCK_SIZE = 16  # first knots at once, which keeps the arrays in cache
_RESULT_COUNT = 16
_ROUNDING = 1e-13  # relative to the squared length of x: a shorter column has no accurate digits


def can_scan_pairs(basis: Basis) -> bool:
    return len(basis.knots) == 2 and basis.max_power == 1 and basis.has_plateau


def scan_pairs(design: Design, basis: Basis, positions: Positions) -> Floats:
    """(M, 2): the pairs at the best local minima of the RSS along the first knot."""
    count = min(len(positions), MAX_PAIR_POSITIONS)
    indices = np.linspace(0, len(positions) - 1, count).round().astype(int)
    knots = positions.centres[indices]
    scan = build_hinge_scan(design, "threshold-line")  # projects out all but x and the hinges
    gap = scan.find_gap(knots)
    distance = scan.compute_distance(gap, knots)

    def multiply_hinges(whitened: Floats) -> Floats:
        """(B, n) to (B, count)."""
        step, hinge = scan.compute_sums(whitened)
        return hinge[:, gap] + distance * step[:, gap]

    x, y = scan.linear.compute_residuals(design.weighting.whiten(np.array([design.x, design.y])))
    (hx, hy), projected = multiply_hinges(np.array([x, y])), multiply_hinges(scan.linear.basis.T)
    ss, sh, hh = (products[gap] for products in scan.raw_products)
    hinge_sums, raw_squares = sh + distance * ss, hh + 2 * distance * sh + distance**2 * ss
    squares, xx, xy = raw_squares - (projected**2).sum(axis=0), x @ x, x @ y
    best_drops, best_seconds = np.empty(count), np.empty(count, dtype=int)
    for start in range(0, count, _BLOCK_SIZE):
        a, b = np.arange(start, min(start + _BLOCK_SIZE, count)), slice(start, None)
        cross = raw_squares[b] + (knots[b] - knots[a, None]) * hinge_sums[b]
        cross -= projected[:, a].T @ projected[:, b]
        ax, ay, aa = hx[a, None], hy[a, None], squares[a, None]
        # For each segment's column: its product with y, and its squared length.
        lengths = [xx - 2 * ax + aa, aa - 2 * cross + squares[b], squares[b]]
        products = [xy - ay, ay - hy[b], hy[b]]
        overlaps = {
            (0, 1): ax - hx[b] - aa + cross,
            (0, 2): hx[b] - cross,
            (1, 2): cross - squares[b],
        }
        first, *others = (k for k in range(3) if k not in basis.flat_segments)
        floor = _ROUNDING * xx
        drops = divide_or_zero(products[first] ** 2, lengths[first] * (lengths[first] > floor))
        for second in others:  # at most one, since a segment is flat
            ratio = divide_or_zero(overlaps[first, second], lengths[first])
            remainder = lengths[second] - ratio * overlaps[first, second]
            product = products[second] - ratio * products[first]
            drops = drops + divide_or_zero(product**2, remainder * (remainder > floor))
        sizes = positions.left_counts[indices[b]] - positions.right_starts[indices[a], None]
        is_allowed = (sizes >= positions.min_sizes[1]) & (knots[b] >= knots[a, None])
        drops = np.where(is_allowed, drops, -1)
        best_drops[a], best_seconds[a] = drops.max(axis=1), start + drops.argmax(axis=1)
    padded = np.pad(best_drops, 1, constant_values=-1)
    peaks = np.flatnonzero((best_drops >= padded[:-2]) & (best_drops >= padded[2:]))
    peaks = peaks[np.argsort(-best_drops[peaks], stable=True)[:_RESULT_COUNT]]
    return np.column_stack([knots[peaks], knots[best_seconds[peaks]]])
