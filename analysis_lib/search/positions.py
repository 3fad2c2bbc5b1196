"""The positions that a profile search may give the knots of any basis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Bools, Floats, Ints
from ..core.errors import InputError, format_quantity
from ..data.design import Design
from ..models.basis import Basis
from .options import KnotSearch

_MIN_INTERVAL_COUNT = 16  # a gap in x wider than this fraction of the range is subdivided


@dataclass(frozen=True)
class Positions:
    """P positions in order: single knots, and the intervals ``low`` to ``high`` between them.

    Of the distinct values of x, ``left_counts`` lie in or before a segment that ends at each
    position, and ``right_starts`` lie before a segment that begins there.
    """

    low: Floats
    high: Floats
    left_counts: Ints
    right_starts: Ints
    value_count: int
    min_sizes: Ints
    """(K + 1,): the fewest distinct values of x in each segment."""

    def __len__(self) -> int:
        return len(self.low)

    @cached_property
    def centres(self) -> Floats:
        return (self.low + self.high) / 2

    def is_allowed(self, indices: Ints) -> Bools:
        """(B, K) ascending indices to (B,): whether every segment is large enough."""
        starts, ends = self.right_starts[indices], self.left_counts[indices]
        inner = (ends[:, 1:] - starts[:, :-1] >= self.min_sizes[1:-1]).all(axis=1)
        is_first_valid = ends[:, 0] >= self.min_sizes[0]
        return inner & is_first_valid & (self.value_count - starts[:, -1] >= self.min_sizes[-1])

    def find_indices(self, knots: Floats) -> Ints:
        """The position of each knot: the single knot if it is one, or else its interval."""
        indices = np.searchsorted(self.low, knots)
        return (indices - (self.low.take(indices, mode="clip") != knots)).clip(0)

    def find_earliest_indices(self) -> Ints:
        """(K,): each knot as early as the segment before it permits. ``is_allowed`` is false for
        the result only if no set is allowed."""
        indices, start = [0], 0
        for size in self.min_sizes[:-1]:
            index = max(int(np.searchsorted(self.left_counts, start + size)), indices[-1])
            indices.append(min(index, len(self) - 1))
            start = self.right_starts[indices[-1]]
        return np.array(indices[1:])


def build_positions(
    design: Design, basis: Basis, search: KnotSearch, step_knots: Floats | None = None
) -> Positions:
    """The allowed positions of a basis's bends, or of its steps among ``step_knots``."""
    values, knot_count = np.unique(design.x), len(basis.knots)
    min_sizes = np.array(search.get_min_sizes(basis))
    first, last = search.get_limits(design)
    first = max(first, values.take(min_sizes[0] - 1, mode="clip"))
    last = min(last, values[::-1].take(min_sizes[-1] - 1, mode="clip"))
    knots = search.encode_candidates(design) if step_knots is None else step_knots
    if knots is None:
        grid = np.linspace(first, last, _MIN_INTERVAL_COUNT + 1)[1:-1]
        gap = np.searchsorted(values, grid).clip(1, len(values) - 1)
        clearance = np.minimum(grid - values[gap - 1], values[gap] - grid)
        grid = grid[clearance > (last - first) / (2 * _MIN_INTERVAL_COUNT)]
        ends = np.unique(np.r_[values, grid, first, last])
        ends = np.repeat(ends[(first <= ends) & (ends <= last)], 2)
        low, high = ends[:-1], ends[1:]
    else:
        low = high = knots[(first <= knots) & (knots <= last)]
    left_counts = np.searchsorted(values, low, side="right")
    right_starts = np.searchsorted(values, high) if step_knots is None else left_counts
    positions = Positions(low, high, left_counts, right_starts, len(values), min_sizes)
    if not (len(low) and positions.is_allowed(positions.find_earliest_indices()[None])[0]):
        axis, cause = design.axis, f"{search.restriction_name} leaves"
        if search.candidates is None and search.search_range is None:
            cause = "Too few points: there is"
        raise InputError(
            f"{cause} no room for {format_quantity(knot_count, 'knot')}. With min_size="
            f"{search.min_size}, the segments need {min_sizes.tolist()} distinct values of "
            f"{axis.name!r}, which has {len(values)}, {axis.describe_range(values)}."
        )
    return positions
