"""The best K of P candidate knots, exactly, by dynamic programming.

Segments that do not join have independent costs. Joined segments interact only through the height
at their shared knot, so the least cost up to a knot is a minimum of quadratics in that height
(Fearnhead, Maidstone and Letchford 2019).

Node 0 is the start of the data, nodes 1 to P are the candidates, and node P + 1 is the end.
"""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints
from .candidates import Candidates
from .envelope import prune_quadratics
from .segment_lines import SegmentLines, SegmentSums

_BEAM_WIDTH = 24  # paths kept for each knot in the pass that finds an upper bound
_BLOCK_ELEMENTS = 2**15  # the temporary arrays of one block then fit in the processor's cache
_MAX_UNPRUNED_PATHS = 2**14
_RELATIVE_TOLERANCE = 1e-13  # of the RSS with no knot


class _Paths(NamedTuple):
    """Partial fits. The rows before ``node`` cost ``rss + curvature * (height - centre)**2``."""

    node: Ints
    parent: Ints
    rss: Floats
    centre: Floats
    curvature: Floats

    def select(self, index: Ints | slice) -> "_Paths":
        return _Paths(*(field[index] for field in self))  # type: ignore[arg-type]


def find_best_partition(
    y: Floats, weights: Floats, candidates: Candidates, knot_count: int
) -> Ints:
    """The indices of the ``knot_count`` candidates with the least weighted RSS.

    ``candidates`` must be single positions, with room for that many knots.
    """
    first_rows = np.append(candidates.starts, len(y))
    x = np.repeat(candidates.values, np.diff(first_rows))
    sums = SegmentSums(x, y, weights, first_rows[np.r_[0, candidates.after, -1]])
    size = sums.node_count
    # Every candidate leaves enough values at both ends, so only inner segments are constrained.
    last_value = np.append(candidates.before, len(candidates.values) + candidates.min_size)
    min_last_value = np.append(0, candidates.after + candidates.min_size - 1)

    # remaining[k, s] is the least RSS from node s onward, with k more knots and no joins.
    remaining = np.full((knot_count + 1, size), np.inf)
    successor = np.zeros(remaining.shape, dtype=int)
    table = np.zeros((len(SegmentLines._fields), *[0 if candidates.jumps else size] * 2))
    for starts, lines in sums.generate_blocks():
        ends, rows = slice(starts.start + 1, None), np.arange(starts.stop - starts.start)
        lines.rss[last_value[starts.start :] < min_last_value[starts, None]] = np.inf
        remaining[0, starts] = lines.rss[:, -1]
        for k in range(1, knot_count + 1):
            total = lines.rss + remaining[k - 1, ends]
            best = total.argmin(axis=1)
            remaining[k, starts], successor[k, starts] = total[rows, best], ends.start + best
        if not candidates.jumps:
            table[:, starts, ends] = lines

    if candidates.jumps:
        nodes = [0]
        for k in range(knot_count, 0, -1):
            nodes.append(successor[k, nodes[-1]])
        return np.array(nodes[1:]) - 1
    positions = np.concatenate([x[:1], candidates.low, x[-1:]])
    search = _JoinedSearch(SegmentLines(*table), positions, remaining)
    upper_bound, best = search.find_best_path(np.inf, _BEAM_WIDTH)
    upper_bound -= _RELATIVE_TOLERANCE * remaining[0, 0]
    if upper_bound > max(remaining[-1, 0], 0):
        rss, path = search.find_best_path(upper_bound, None)
        best = path if rss < upper_bound else best
    return best - 1


class _JoinedSearch:
    """Extends paths by one segment at a time, with the unjoined RSS as a lower bound."""

    def __init__(self, lines: SegmentLines, positions: Floats, remaining: Floats) -> None:
        self.lines, self.positions, self.remaining = lines, positions, remaining
        self._is_flat = (lines.x_squares == 0) & (lines.x_mean == positions[:, None])

    def find_best_path(self, upper_bound: float, beam_width: int | None) -> tuple[float, Ints]:
        """The least RSS below ``upper_bound``, and its nodes. A ``beam_width`` makes it inexact."""
        size = len(self.positions)
        layers = [_Paths(*np.zeros((2, 1), dtype=int), *np.zeros((3, 1)))]
        for lower_bound in self.remaining[-2::-1]:
            if beam_width is None:
                paths = self._extend_all(layers[-1], upper_bound, lower_bound)
            else:
                paths = self._extend_best(layers[-1], lower_bound, beam_width)
            if not len(paths.node):
                return np.inf, paths.node
            layers.append(paths)
        total = self._compute_costs(layers[-1], slice(size - 1, size))[:, 0]
        index, nodes = total.argmin(), []
        for paths in layers[:0:-1]:
            nodes.append(paths.node[index])
            index = paths.parent[index]
        return float(total.min()), np.array(nodes[::-1])

    def _extend_best(self, paths: _Paths, lower_bound: Floats, beam_width: int) -> _Paths:
        """The best path to each of the ``beam_width`` nodes with the least lower bound."""
        costs = self._compute_costs(paths, slice(None))
        total = costs.min(axis=0) + lower_bound
        nodes = np.argsort(total)[:beam_width]
        nodes = nodes[np.isfinite(total[nodes])]
        parents = costs[:, nodes].argmin(axis=0)
        return self._join_segments(paths, parents, nodes, costs[parents, nodes])

    def _extend_all(self, paths: _Paths, upper_bound: float, lower_bound: Floats) -> _Paths:
        """Every extension that may be part of a fit with an RSS below ``upper_bound``."""
        ceiling = upper_bound - lower_bound
        first, stop = paths.node.min() + 1, np.flatnonzero(ceiling > -np.inf)[-1] + 1
        width = max(8, _BLOCK_ELEMENTS // len(paths.node))
        pruned: list[_Paths] = []
        pending: list[_Paths] = []
        for start in range(first, stop, width):
            ends = slice(start, min(start + width, stop))
            sources = paths.select(slice(np.searchsorted(paths.node, ends.stop)))
            costs = self._compute_costs(sources, ends)
            is_viable = costs < ceiling[ends]
            # A last segment whose only point is at its start reaches every height at no cost.
            is_flat = self._is_flat[sources.node, ends]
            is_viable &= costs <= costs.min(axis=0, where=is_flat, initial=np.inf)
            parents, offsets = np.nonzero(is_viable)
            pending.append(
                self._join_segments(sources, parents, start + offsets, costs[parents, offsets])
            )
            if ends.stop == stop or sum(len(p.node) for p in pending) > _MAX_UNPRUNED_PATHS:
                pruned.append(_prune_paths(_concatenate_paths(pending), ceiling))
                pending = []
        return _concatenate_paths(pruned)

    def _compute_costs(self, paths: _Paths, ends: slice) -> Floats:
        """(paths, ends): the least RSS of each path with one more segment, its end left free."""
        nodes, index = np.unique(paths.node, return_inverse=True)
        lines = SegmentLines(*(field[nodes, ends] for field in self.lines))
        height, variance = lines.predict_height(self.positions[nodes, None])
        with np.errstate(divide="ignore"):
            variance = variance[index] + 1 / paths.curvature[:, None]
        rss = np.where(np.arange(len(self.positions))[ends] > nodes[:, None], lines.rss, np.inf)
        costs = height[index] - paths.centre[:, None]
        costs *= costs
        costs /= variance
        costs += rss[index]
        costs += paths.rss[:, None]
        return costs

    def _join_segments(self, paths: _Paths, parents: Ints, nodes: Ints, rss: Floats) -> _Paths:
        """The path from each of ``parents`` to the matching one of ``nodes``."""
        starts = paths.node[parents]
        pairs = starts * len(self.positions) + nodes
        lines = SegmentLines(*(field.take(pairs) for field in self.lines))
        prior = self.positions[starts], paths.centre[parents], paths.curvature[parents]
        return _Paths(nodes, parents, rss, *lines.propagate_height(*prior, self.positions[nodes]))


def _prune_paths(paths: _Paths, ceiling: Floats) -> _Paths:
    """The paths that are best at some height, in order of node."""
    kept = prune_quadratics(
        paths.node, paths.rss, paths.centre, paths.curvature, ceiling[paths.node]
    )
    return paths.select(kept[np.argsort(paths.node[kept], stable=True)])


def _concatenate_paths(parts: list[_Paths]) -> _Paths:
    return _Paths(*map(np.concatenate, zip(*parts, strict=True)))
