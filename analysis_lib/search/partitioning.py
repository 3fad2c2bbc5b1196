"""Penalised partitioning into flat or sloping segments, with a bend or a step at each node.

This is optimal partitioning with one path kept for each node. It is exact for steps.
A bend makes a segment's cost depend on the path before it, so there it is a heuristic.
"""

import numpy as np

from ..core.arrays import Floats, Ints
from .points import Points
from .segment_lines import SegmentLines, SegmentSums
from .segmentation import MIN_SEGMENT_SIZE, POSITION_PENALTY, Segmentation

_FIXED_SLOPE = 1e30  # a sum of squares of x so large that the data cannot move the slope from 0


class Partitioner:
    """The costs of every segment between some nodes, for any penalty.

    Tables have the axes (join, form, start, end). Join 0 is a bend and 1 a step at the segment's
    start. Form 0 is flat and 1 sloping.
    """

    def __init__(self, points: Points, y: Floats, positions: Floats, kind: str) -> None:
        """``positions`` are the allowed knots. In each gap of x, the first listed is used."""
        x = points.x
        positions = positions[(x[0] < positions) & (positions < x[-1])]
        cuts, first = np.unique(np.searchsorted(x, positions, side="right"), return_index=True)
        cuts = np.concatenate([[0], cuts, [len(x)]])
        self.bend_knots = np.concatenate([x[:1], positions[first], x[-1:]])
        self.step_knots = x[cuts - 1]
        table = np.zeros((len(SegmentLines._fields), 2, len(cuts), len(cuts)))
        for starts, lines in SegmentSums(x, y, points.weights, cuts).generate_blocks():
            table[:, 1, starts, starts.start + 1 :] = lines
        table[:, 0] = table[:, 1]
        self.table, flat = table, SegmentLines(*table[:, 0])
        flat.rss[:] += flat.slope**2 * flat.x_squares
        flat.slope[:], flat.x_squares[:] = 0, _FIXED_SLOPE
        lines = SegmentLines(*table)
        self.heights, self.variances = lines.predict_height(self.bend_knots[:, None])

        first_values = np.stack([np.searchsorted(x, self.bend_knots), cuts])
        is_allowed = cuts - first_values[:, :, None] >= MIN_SEGMENT_SIZE
        is_allowed[:, 1:] &= np.array([kind != "step", kind != "bend"])[:, None, None]
        is_allowed[0, 0] = False  # the first segment has no line to join
        self.rss = np.where(is_allowed[:, None], lines.rss, np.inf)

    def find_segmentation(
        self, penalty: float, min_changes: int, max_changes: int
    ) -> Segmentation | None:
        """The least RSS plus ``penalty`` for each parameter, or None if the nodes are too few."""
        size = len(self.bend_knots)
        penalties = penalty * (POSITION_PENALTY + np.array([[0, 1], [1, 2]]))[..., None, None]
        nodes: Ints = np.zeros(1, dtype=int)
        costs: Floats = np.zeros(1)
        heights, precisions = costs, costs
        least_costs, last_layer = np.full(size, np.inf), None
        layers: list[tuple[Ints, Ints, Ints, Ints]] = []
        for change_count in range(max_changes + 1):
            totals = self.rss.take(nodes, axis=2) + (penalties + costs[:, None])
            if change_count:
                gaps = self.heights.take(nodes, axis=1) - heights[:, None]
                totals[0] += gaps**2 / (
                    self.variances.take(nodes, axis=1) + 1 / precisions[:, None]
                )
            totals = totals.reshape(-1, size)
            choices, costs = totals.argmin(axis=0), totals.min(axis=0)
            # A path is extended only if it beats those with fewer changes to the same node.
            ends = np.flatnonzero(costs < least_costs)
            if change_count >= min_changes:
                np.minimum(least_costs, costs, out=least_costs)
                last_layer = change_count if size - 1 in ends else last_layer
            joins, forms, parents = np.unravel_index(choices[ends], (2, 2, len(nodes)))
            layers.append((ends, joins, forms, parents))
            count = np.searchsorted(ends, size - 1)
            if count == 0:
                break
            ends, joins, forms, parents = (
                ends[:count],
                joins[:count],
                forms[:count],
                parents[:count],
            )
            lines = SegmentLines(*self.table[:, forms, nodes[parents], ends])
            heights, precisions = lines.propagate_height(
                self.bend_knots[nodes[parents]],
                heights[parents],
                precisions[parents] * (joins == 0),
                self.bend_knots[ends],
            )
            nodes, costs = ends, costs[ends]
        return None if last_layer is None else self._trace_path(layers[: last_layer + 1])

    def _trace_path(self, layers: list[tuple[Ints, Ints, Ints, Ints]]) -> Segmentation:
        index, segments = -1, []
        for ends, joins, forms, parents in reversed(layers):
            segments.append((ends[index], joins[index], forms[index]))
            index = parents[index]
        ends, joins, forms = np.array(segments[::-1]).T
        is_step = joins[1:] == 1
        knots = np.where(is_step, self.step_knots[ends[:-1]], self.bend_knots[ends[:-1]])
        return Segmentation(knots, is_step, forms == 1)
