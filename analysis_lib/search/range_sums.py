"""The least-squares line through any run of consecutive points, in constant time.

Differences of cumulative sums would lose every digit on a short run in a long series. So the sums
are kept in a disjoint sparse table: each run is two stored sums, taken about a point inside it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Floats, Ints, divide_or_zero


@dataclass(frozen=True)
class Lines:
    """Lines through runs, in each run's orthonormal basis of a constant and centred x."""

    centre: Floats
    lengths: Floats
    """(2, ...): of the constant and of centred x. The second is zero where x does not vary."""
    coordinates: Floats
    """(2, columns, ...)."""

    def __getitem__(self, index: slice) -> "Lines":
        return Lines(self.centre[index], self.lengths[:, index], self.coordinates[:, :, index])

    @property
    def explained(self) -> Floats:
        """The sum of squares of the line through the first column."""
        return np.square(self.coordinates[:, 0]).sum(axis=0)

    @cached_property
    def slope(self) -> Floats:
        """(2, ...): turns coordinates into the slope."""
        return np.stack([np.zeros_like(self.centre), divide_or_zero(1.0, self.lengths[1])])

    def build_height_contrast(self, x: Floats) -> Floats:
        """(2, ...): turns coordinates into the height at x."""
        return np.stack([divide_or_zero(1.0, self.lengths[0]), (x - self.centre) * self.slope[1]])


class RangeSums:
    """U sorted points, each with a weight and the (U, columns) weighted values there."""

    def __init__(self, x: Floats, weights: Floats, weighted: Floats) -> None:
        self._x, level_count = x, len(x).bit_length()
        values = np.vstack([weights, weighted.T])
        table = np.empty((level_count, len(x) + 1, 2 * len(values) + 1))
        for level in range(level_count):
            half = 2**level
            middles = np.minimum(np.arange(half, len(x) + 1 + half, 2 * half), len(x))
            offset = x - np.repeat(x[middles - 1], 2 * half)[: len(x)]
            terms = np.zeros((table.shape[2], len(middles) * 2 * half))
            np.concatenate([values, values * offset, [weights * offset**2]], out=terms[:, : len(x)])
            # Sums run outward from each middle, and on the right they stop short of their point.
            halves = terms.reshape(len(terms), -1, 2, half)
            halves[:, :, 0, ::-1] = halves[:, :, 0, ::-1].cumsum(axis=2)
            halves[:, :, 1, 1:] = halves[:, :, 1, :-1].cumsum(axis=2)
            halves[:, :, 1, 0] = 0
            table[level] = terms[:, : len(x) + 1].T
        self._table = table.reshape(-1, table.shape[2])

    def fit_lines(self, start: Ints, stop: Ints) -> Lines:
        """The lines through points ``start`` to ``stop - 1``. An empty run gives zeros."""
        is_empty = stop <= start
        start, stop = np.where(is_empty, 1, start), np.where(is_empty, 1, stop)
        level = np.frexp((start ^ stop) | 1)[1] - 1
        rows = level * (len(self._x) + 1)
        sums = self._table.take(rows + start, axis=0) + self._table.take(rows + stop, axis=0)
        sums = np.ascontiguousarray(np.moveaxis(sums, -1, 0))
        totals, moment = np.split(sums[:-1], 2)
        shift = divide_or_zero(moment[0], totals[0])
        lengths = np.sqrt(np.stack([totals[0], np.maximum(sums[-1] - shift * moment[0], 0)]))
        products = np.stack([totals[1:], moment[1:] - shift * totals[1:]])
        centre = self._x[(stop >> level << level) - 1] + shift
        return Lines(centre, lengths, divide_or_zero(products, lengths[:, None]))
