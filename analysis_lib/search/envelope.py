"""Functional pruning: discard quadratics that are nowhere on the lower envelope of their group."""

import numpy as np

from ..core.arrays import Floats, Ints

_TIE_BREAK = 1e-100  # orders identical quadratics, so that exactly one of them is kept
_MIN_REMOVED_SHARE = 0.05  # a pass that removes less costs more than it saves
_MIN_PRUNED_COUNT = 48  # fewer quadratics than this cost less to extend than to prune


def prune_quadratics(
    group: Ints, minimum: Floats, centre: Floats, curvature: Floats, ceiling: Floats
) -> Ints:
    """The indices to keep, of quadratics ``minimum + curvature * (height - centre)**2``.

    Every quadratic that is the lowest of its ``group`` at some height, and is below its ``ceiling``
    there, is kept. So are a few others: each is compared only with its group's least minimum and
    with its neighbours in order of ``centre``, which needs no loop over groups.
    """
    if len(group) < _MIN_PRUNED_COUNT:
        return np.arange(len(group))
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        radius = np.sqrt((ceiling - minimum) / curvature)
        # The last two rows bound the offsets from `centre` at which a quadratic may be lowest.
        table = np.stack([minimum, centre, curvature, -radius, radius])
        kept = np.arange(len(group))
        # The flattest quadratic bounds the envelope far from its minimum. Ties go to the lowest.
        for key in (curvature + _TIE_BREAK * minimum, minimum):
            _narrow_intervals(
                table, np.arange(len(kept)), _find_group_minima(group[kept], key[kept])
            )
            remaining = np.flatnonzero(table[3] < table[4])
            kept, table = kept[remaining], table.take(remaining, axis=1)
        while len(kept) >= _MIN_PRUNED_COUNT:
            order = np.lexsort((table[1] + (table[3] + table[4]) / 2, group[kept]))
            kept, table = kept[order], table.take(order, axis=1)
            index = np.arange(len(kept))
            has_next = np.diff(group[kept], append=-1) == 0
            _narrow_intervals(table, index, index + has_next)
            _narrow_intervals(table, index, index - has_next[index - 1])
            remaining = np.flatnonzero(table[3] < table[4])
            kept, table = kept[remaining], table.take(remaining, axis=1)
            if len(kept) > (1 - _MIN_REMOVED_SHARE) * len(index):
                break
    return kept


def _find_group_minima(group: Ints, key: Floats) -> Ints:
    """For each element, the index of the one in its group with the least ``key``."""
    least = np.full(group.max() + 1, np.inf)
    np.minimum.at(least, group, key)
    best = np.zeros(len(least), dtype=int)
    leaders = np.flatnonzero(key == least[group])
    best[group[leaders]] = leaders
    return best[group]


def _narrow_intervals(table: Floats, index: Ints, other: Ints) -> None:
    """Shrink each interval to the hull of its part in which the ``other`` quadratic is higher."""
    minimum, centre, curvature, low, high = table
    other_curvature, shift = curvature[other], centre - centre[other]
    tie_break = np.where(index > other, _TIE_BREAK, -_TIE_BREAK)
    # The difference between the two is a u² - 2 b u + c, at offset u.
    a, b = curvature - other_curvature + tie_break, other_curvature * shift
    c = minimum - minimum[other] - b * shift + tie_break
    q = b + np.copysign(np.sqrt(b * b - a * c), b)
    roots = q / a, c / q
    first, second = np.minimum(*roots), np.maximum(*roots)
    # With no real roots these are NaN, which empties the interval if a > 0 and else leaves it.
    is_convex = a > 0
    np.maximum(low, np.where(is_convex, first, np.where(first <= low, second, low)), out=low)
    np.minimum(high, np.where(is_convex, second, np.where(high <= second, first, high)), out=high)
