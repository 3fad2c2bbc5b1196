"""The candidate positions for a step, or for one of several knots."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..core.arrays import Bools, Floats, Ints
from .hinge_scan import HingeScan

# In units of the scaled x. No line can be fitted between values that differ by rounding.
_TIE_TOLERANCE = 1e-11


@dataclass(frozen=True)
class Candidates:
    """P candidates in order, each a point or an interval from ``low`` to ``high`` within a gap.

    In the distinct x ``values``, index ``before`` ends the segment to the left, and index
    ``after`` begins the next. They are the same where lines join on a value of x.
    """

    starts: Ints
    """The first row of each distinct value."""
    values: Floats
    low: Floats
    high: Floats
    before: Ints
    after: Ints
    jumps: bool
    min_size: int

    def is_feasible(self, first: Ints, last: Ints) -> Bools:
        """Can K knots, each with an index from ``first`` to ``last``, leave ``min_size`` values of
        x in every segment? From (K, ...) to (...)."""
        earliest, is_feasible = np.zeros_like(first[0]), np.ones(first.shape[1:], dtype=bool)
        for start, end in zip(first, last, strict=True):
            index = np.maximum(earliest, start)
            is_feasible &= index <= end
            earliest = self._next_indices[index]
        return is_feasible

    def select(self, indices: Ints) -> "Candidates":
        """The candidates at ascending ``indices``."""
        fields = {name: getattr(self, name)[indices] for name in ("low", "high", "before", "after")}
        return replace(self, **fields)

    def subdivide_intervals(self, part_count: int) -> "Candidates":
        """Replace each interval by the points that divide it into ``part_count`` equal parts."""
        is_kept = (self.low < self.high)[:, None] | (np.arange(part_count - 1) == 0)
        indices, offsets = np.nonzero(is_kept)
        points = self.low[indices] + (self.high - self.low)[indices] * (offsets + 1) / part_count
        return replace(self.select(indices), low=points, high=points)

    def find_indices(self, knots: Floats) -> Ints:
        """The last candidate that starts before each knot, unless one starts exactly on it."""
        indices = np.searchsorted(self.low, knots)
        return indices - (self.low.take(indices, mode="clip") != knots)

    def allows_knots(self, knots: Floats) -> bool:
        """Are these knots candidates, in order, with ``min_size`` values of x in each segment?"""
        indices = self.find_indices(knots)
        is_inside = (indices >= 0) & (knots <= self.high[indices])
        return bool(is_inside.all() and (self._next_indices[indices[:-1]] <= indices[1:]).all())

    def find_free_indices(self, occupied: Ints) -> Ints:
        """The candidates at which one more knot may join those at the ascending ``occupied``."""
        indices = np.arange(len(self.low))
        rank = np.searchsorted(occupied, indices)
        is_free = np.append(0, self._next_indices[occupied])[rank] <= indices
        is_free &= self._next_indices[:-1] <= np.append(occupied, len(indices))[rank]
        return np.flatnonzero(is_free)

    def find_earliest_indices(self, knot_count: int) -> Ints:
        """The allowed set of ``knot_count`` candidates in which each is as early as possible."""
        indices = np.zeros(knot_count, dtype=int)
        for k in range(1, knot_count):
            indices[k] = self._next_indices[indices[k - 1]]
        return indices

    def enumerate_subsets(self, knot_count: int) -> Ints:
        """(knot_count, N): every allowed set of candidates."""
        subsets = np.empty((0, 1), dtype=int)
        first = np.zeros(1, dtype=int)
        for later_count in reversed(range(knot_count)):
            indices = np.arange(len(self.low) - later_count)
            parents, last = np.nonzero(indices >= first[:, None])
            subsets, first = np.vstack([subsets[:, parents], last]), self._next_indices[last]
        return subsets

    def build_blocks(self) -> tuple[Ints, Ints, Ints]:
        """The first index, the last index and the (2, blocks) children of each block of 1, 2, 4,
        ... candidates. Block i is candidate i for i < P, and the last block is the root. A block
        with only one child lists it twice."""
        level = np.arange(len(self.low))
        firsts, lasts, children = [level], [level], [np.stack([level, level])]
        while len(level) > 1:
            pairs = np.minimum(np.add([[0], [1]], np.arange(0, len(level), 2)), len(level) - 1)
            firsts.append(firsts[-1][pairs[0]])
            lasts.append(lasts[-1][pairs[1]])
            children.append(level[pairs])
            level = level[-1] + 1 + np.arange(pairs.shape[1])
        return np.hstack(firsts), np.hstack(lasts), np.hstack(children)

    @cached_property
    def _next_indices(self) -> Ints:
        """The first index allowed for a knot after one at each index, or P if there is none."""
        indices = np.searchsorted(self.before, self.after + self.min_size - 1)
        return np.append(indices, len(indices))


def find_distinct_starts(x: Floats) -> Ints:
    """The first row of each distinct value of sorted, scaled ``x``."""
    return np.flatnonzero(np.append(True, np.diff(x) > _TIE_TOLERANCE))


def find_candidates(
    hinges: HingeScan,
    candidates: Floats | None,
    limits: tuple[float, float],
    jumps: bool,
    min_size: int,
) -> Candidates:
    """Every candidate within ``limits`` that leaves ``min_size`` distinct values on each side."""
    starts = find_distinct_starts(hinges.x)
    values = np.maximum.reduceat(hinges.x, starts)
    low = np.union1d(values, limits) if candidates is None else candidates
    low = high = low[(limits[0] <= low) & (low <= limits[1])]
    if candidates is None and not jumps:
        ends = np.repeat(low, 2)
        low, high = ends[:-1], ends[1:]
    before = np.searchsorted(values, low, side="right") - 1
    after = before + 1 if jumps else np.searchsorted(values, high)
    is_allowed = (before >= min_size - 1) & (after <= len(values) - min_size)
    if jumps:
        # All steps within one gap are the same step, and a covariate may already make it.
        gap = np.searchsorted(hinges.values, low, side="right")
        is_allowed &= np.diff(before, prepend=-1) > 0
        is_allowed &= (hinges.step_length[gap] > 0) & (hinges.rest_length[gap] > 0)
    return Candidates(
        starts,
        values,
        low[is_allowed],
        high[is_allowed],
        before[is_allowed],
        after[is_allowed],
        jumps,
        min_size,
    )
