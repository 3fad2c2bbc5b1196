"""Sets of real numbers, as lists of closed intervals."""

import numpy as np

from .arrays import Floats

Interval = tuple[float, float]


def find_positive_intervals(positions: Floats, margins: Floats) -> list[Interval]:
    """Where the linear interpolation of ``margins`` is at least 0."""
    i = np.flatnonzero(np.diff(margins >= 0))
    crossings = positions[i] + np.diff(positions)[i] * margins[i] / (margins[i] - margins[i + 1])
    ends = [*positions[:1][margins[:1] >= 0], *crossings, *positions[-1:][margins[-1:] >= 0]]
    return list(zip(ends[::2], ends[1::2], strict=True))


def extend_to_limits(
    intervals: list[Interval], first: float, last: float, limits: Interval
) -> list[Interval]:
    """Extend an interval that reaches ``first`` or ``last`` to that end of ``limits``."""
    low, high = limits
    return [
        (low if start <= first else start, high if end >= last else end) for start, end in intervals
    ]


def merge_overlapping(intervals: list[Interval]) -> list[Interval]:
    """Their union, in order.

    >>> merge_overlapping([(3, 4), (0, 1), (1, 2)])
    [(0, 2), (3, 4)]
    """
    union: list[Interval] = []
    for start, end in sorted(intervals):
        if union and start <= union[-1][1]:
            union[-1] = union[-1][0], max(union[-1][1], end)
        else:
            union.append((start, end))
    return union
