"""The least-squares line between every pair of nodes, as the costs for dynamic programming.

A *node* is an index into the sorted distinct values of x at which a segment may start. The last
node is the number of values. Sums run from each segment's own first point, because differences of
cumulative sums would lose every digit on a short segment of a long series.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints, divide_or_zero

_BLOCK_ELEMENTS = 2**14  # the temporary arrays of one block then fit in the processor's cache


class SegmentLines(NamedTuple):
    """Weighted statistics of segments. All fields have one shape."""

    weight: Floats
    x_mean: Floats
    y_mean: Floats
    x_squares: Floats
    """The sum of squares of centred x: exactly zero where x does not vary."""
    slope: Floats
    rss: Floats

    def predict_height(self, x: Floats) -> tuple[Floats, Floats]:
        """Each line's height at ``x``, and its variance in units of the error variance."""
        distance = x - self.x_mean
        with np.errstate(divide="ignore", invalid="ignore"):
            variance = 1 / self.weight + np.fmax(distance**2 / self.x_squares, 0)
        return self.y_mean + self.slope * distance, variance

    def propagate_height(
        self, start: Floats, height: Floats, precision: Floats, end: Floats
    ) -> tuple[Floats, Floats]:
        """Each line's height at ``end``, and its precision, given a prior ``height`` at ``start``.

        The prior acts as one more point, whose weight is its ``precision``.
        """
        dx, dy = start - self.x_mean, height - self.y_mean
        weight = self.weight + precision
        share = precision / weight
        moment = self.weight * share * dx
        x_squares = self.x_squares + moment * dx
        slope = divide_or_zero(self.slope * self.x_squares + moment * dy, x_squares)
        distance = end - self.x_mean - share * dx
        return (
            self.y_mean + share * dy + slope * distance,
            weight * x_squares / (x_squares + weight * distance**2),
        )


class SegmentSums:
    """Sums over the rows between each node and the next."""

    def __init__(self, x: Floats, y: Floats, weights: Floats, node_rows: Ints) -> None:
        """``node_rows`` is non-decreasing from 0 to ``len(x)``: each node's first row."""
        self.node_count = len(node_rows)
        interval = np.repeat(np.arange(self.node_count - 1), np.diff(node_rows))
        self._x_origin, self._y_origin = x[node_rows[:-1]], y[node_rows[:-1]]
        dx, dy = x - self._x_origin[interval], y - self._y_origin[interval]
        terms = 1.0, dx, dy, dx * dx, dx * dy, dy * dy
        self._sums = [np.bincount(interval, weights * term, self.node_count - 1) for term in terms]

    def generate_blocks(self) -> Iterator[tuple[slice, SegmentLines]]:
        """Blocks of start nodes, last first, with (starts, ends) lines to nodes ``start + 1:``."""
        stop = self.node_count - 1
        while stop > 0:
            # The solution of height * (width + height) = _BLOCK_ELEMENTS.
            width = self.node_count - stop
            height = int((np.sqrt(width**2 + 4 * _BLOCK_ELEMENTS) - width) / 2) + 1
            starts = slice(max(0, stop - height), stop)
            yield starts, self._compute_lines(starts)
            stop = starts.start

    def _compute_lines(self, starts: slice) -> SegmentLines:
        later = slice(starts.start, None)
        w, sx, sy, sxx, sxy, syy = (sums[later] for sums in self._sums)
        x_origin, y_origin = self._x_origin[starts, None], self._y_origin[starts, None]
        dx, dy = self._x_origin[later] - x_origin, self._y_origin[later] - y_origin
        terms = np.empty((6, *dx.shape))
        terms[0], terms[1], terms[2] = w, sx + w * dx, sy + w * dy
        terms[3] = sxx + dx * (sx + terms[1])
        terms[4] = sxy + dx * terms[2] + dy * sx
        terms[5] = syy + dy * (sy + terms[2])
        terms[:, :, : len(dx)] *= np.arange(len(dx)) >= np.arange(len(dx))[:, None]
        w, sx, sy, sxx, sxy, syy = terms.cumsum(axis=2, out=terms)
        inverse_weight = divide_or_zero(1.0, w)
        x_shift, y_shift = sx * inverse_weight, sy * inverse_weight
        sxx -= sx * x_shift
        sxy -= sx * y_shift
        slope = divide_or_zero(sxy, sxx)
        syy -= sy * y_shift + slope * sxy
        return SegmentLines(w, x_origin + x_shift, y_origin + y_shift, sxx, slope, syy)
