"""Branch and bound: bisect boxes of knots, and discard those that cannot beat the incumbent."""

import numpy as np

from ..core.arrays import Bools, Floats, Ints
from ..core.limits import MAX_BOXES, MAX_BOXES_PER_VALUE
from ..core.parallel import show_progress
from .lower_bounds import LowerBounds

_BATCH_ELEMENTS = 2**16
_MIN_BATCH_SIZE = 100  # a call on fewer boxes than this takes about as long
_PROBE_COUNT = 48
_RELATIVE_TOLERANCE = 1e-13  # of the total sum of squares
_MAX_SPIKE_LEVELS = 7  # spikes up to 64 values wide; the first bisections find wider ones
_SPIKES_PER_LEVEL = 4


def run_branch_and_bound(bounds: LowerBounds, knot_count: int) -> tuple[Floats | None, bool]:
    """The best knots found, or None if none can be fitted; and whether the search is complete.

    The batch with the lowest bounds is taken next, which finds a good fit early and limits memory.
    """
    candidates = bounds.candidates
    best_knots, upper_bound = None, 2 * bounds.total
    budget = MAX_BOXES + MAX_BOXES_PER_VALUE * len(candidates.values)
    batch_size = 1 + _BATCH_ELEMENTS // (2 * knot_count + 1 + len(bounds.products)) ** 2
    root = np.full((knot_count, 1), len(bounds.first) - 1)
    stack: list[tuple[np.ndarray, ...]] = [(root, np.ones(root.shape), np.zeros(1))]
    probes = _propose_spikes(bounds, knot_count)  # single sets of knots that may lower the bound
    with show_progress(None, "Searching") as progress:
        while stack and upper_bound > 0:
            if budget < 0:
                return best_knots, False
            boxes, slack, rss = stack.pop()
            while stack and len(rss) < batch_size / 2:
                pairs = zip((boxes, slack, rss), stack.pop(), strict=True)
                boxes, slack, rss = map(np.hstack, pairs)
            is_open = rss < upper_bound
            boxes = _generate_child_boxes(bounds, boxes[:, is_open], slack[:, is_open], batch_size)
            if not boxes.size:
                continue
            boxes = np.hstack([boxes, probes])
            result = bounds.compute_bounds(boxes, upper_bound)
            is_single = boxes < len(candidates.low)
            is_leaf = is_single.all(axis=0)
            leaf_rss = np.where(is_leaf, result.rss, np.inf)
            if leaf_rss.min() < upper_bound:
                best_knots = result.knots[:, leaf_rss.argmin()]
                upper_bound = leaf_rss.min() - _RELATIVE_TOLERANCE * bounds.total

            kept = np.flatnonzero(~is_leaf & (result.rss < upper_bound))
            kept = kept[np.argsort((result.rss + result.slack.sum(axis=0))[kept], stable=True)]
            slack = np.where(is_single, -1, result.slack)
            for start in reversed(range(0, len(kept), batch_size)):
                batch = kept[start : start + batch_size]
                stack.append((boxes[:, batch], slack[:, batch], result.rss[batch]))
            probes = np.searchsorted(candidates.high, result.knots[:, kept[:_PROBE_COUNT]])
            probes = probes[:, candidates.is_feasible(probes, probes)]
            progress.update(boxes.shape[1])
            budget -= boxes.shape[1]
    return best_knots, True


def _propose_spikes(bounds: LowerBounds, knot_count: int) -> Ints:
    """(knot_count, N) candidates around the runs of residuals with the largest sums.

    With no real break, the best three knots enclose such a run, which bisection reaches late.
    """
    candidates = bounds.candidates
    if knot_count != 3:
        return np.empty((knot_count, 0), dtype=int)
    sums, triples = np.add.reduceat(bounds.response, candidates.starts).cumsum(), []
    for width in 2 ** np.arange(min(_MAX_SPIKE_LEVELS, len(sums).bit_length() - 1)):
        starts = np.argsort(np.abs(sums[width:] - sums[:-width]))[-_SPIKES_PER_LEVEL:]
        for margin in (0, width // 2):
            first, last = starts - margin, starts + width + 1 + margin
            peaks = first + 1, (first + last) // 2, last - 1
            triples += [[first, peak, last - candidates.jumps] for peak in peaks]
    knots = candidates.values.take(np.hstack(triples), mode="clip")
    probes = np.unique(np.searchsorted(candidates.low[:-1], knots), axis=1)
    return probes[:, candidates.is_feasible(probes, probes)]


def _generate_child_boxes(bounds: LowerBounds, boxes: Ints, slack: Floats, batch_size: int) -> Ints:
    """Bisect each box's blocks with the most slack; or, while the boxes are few, all blocks."""
    boxes = _bisect_blocks(bounds, boxes, slack >= slack.max(axis=0) / 2)
    min_count = min(_MIN_BATCH_SIZE, batch_size)
    while boxes.shape[1] < min_count and (boxes >= len(bounds.candidates.low)).any():
        boxes = _bisect_blocks(bounds, boxes, np.ones(boxes.shape, dtype=bool))
    return boxes


def _bisect_blocks(bounds: LowerBounds, boxes: Ints, is_selected: Bools) -> Ints:
    for j in range(len(boxes)):
        lower, upper = np.where(is_selected[j], bounds.children[:, boxes[j]], boxes[j])
        split = np.flatnonzero(lower < upper)
        boxes = np.hstack([boxes, boxes[:, split]])
        is_selected = np.hstack([is_selected, is_selected[:, split]])
        boxes[j] = np.append(lower, upper[split])
    return boxes[:, bounds.candidates.is_feasible(bounds.first[boxes], bounds.last[boxes])]
