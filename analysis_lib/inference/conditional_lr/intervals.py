"""From a p-value for each knot to the set of knots that are not rejected."""

import math
from collections.abc import Callable

import numpy as np

from ...core.arrays import Floats, divide_or_zero
from ...core.errors import check_level
from ...search.hinge_scan import HingePath
from .knot_tests import Sample
from .path_projection import find_run_endpoints
from .roots import MIN_DISTANCE, find_roots

_SCORE_STEP = 0.5
_ANGLE_STEP = 0.15
_EXTERIOR_DISTANCES = np.append(4.0 ** np.arange(16), 1e30)  # in spans of the data


def find_accepted_knots(
    sample: Sample, pvalues: Callable[[Floats], Floats], level: float
) -> Floats:
    """The (I, 2) scaled intervals of knots that a test of this sample does not reject."""
    alpha, values = 1 - check_level(level), sample.path.hinges.values
    # Where the F test gives a p-value this small, no other test accepts the knot.
    knots = _select_initial_knots(
        sample, float(sample.invert_f_pvalue(np.array(2.0), np.array(alpha / 200)))
    )
    # The less noise there is, the narrower the set.
    tolerance = 1e-6 * math.sqrt(sample.variance / (sample.variance + sample.total))
    ends = find_accepted_intervals(pvalues, knots, alpha, max(tolerance, 4 * MIN_DISTANCE))
    # An end at which the p-value jumps is a value of x, and should be so exactly.
    nearest = values[np.searchsorted(values, ends - 2 * MIN_DISTANCE).clip(max=len(values) - 1)]
    return np.where(np.abs(nearest - ends) <= 2 * MIN_DISTANCE, nearest, ends)


def find_accepted_intervals(
    pvalues: Callable[[Floats], Floats], knots: Floats, alpha: float, tolerance: float
) -> Floats:
    """The (I, 2) ends of the intervals on which ``pvalues`` exceeds ``alpha``, to ``tolerance``.

    The search starts from the sorted ``knots``, which must show every peak and trough roughly. It
    looks closer at any that might conceal a crossing. Beyond the outer knots the p-value is taken
    to be constant, so an interval that reaches them is unbounded.
    """

    def compute_margin(knots: Floats) -> Floats:
        # A p-value falls like a normal tail, so this is nearly linear in the knot.
        depth = -np.log(pvalues(knots).clip(1e-300, 1))
        return np.sqrt(-np.log(alpha)) - np.sqrt(depth)

    values = compute_margin(knots)
    while len(new_knots := _find_refinement_points(knots, values, tolerance)):
        indices = np.searchsorted(knots, new_knots)
        knots, values = (
            np.insert(knots, indices, new_knots),
            np.insert(values, indices, compute_margin(new_knots)),
        )
    inside = values > 0
    bracket = np.flatnonzero(inside[1:] != inside[:-1]) + np.array([[0], [1]])
    ends = find_roots(lambda _, x: compute_margin(x), knots[bracket], values[bracket], tolerance)
    unbounded = np.concatenate([[-np.inf] if inside[0] else [], [np.inf] if inside[-1] else []])
    return np.sort(np.append(ends, unbounded)).reshape(-1, 2)


def _find_refinement_points(knots: Floats, values: Floats, tolerance: float) -> Floats:
    """Midpoints beside each point where the values have a local extremum close to zero."""
    offsets = np.sign(values[1:-1]) * (np.stack([values[:-2], values[2:]]) - values[1:-1])
    near = 1 + np.flatnonzero(
        (offsets >= 0).all(axis=0) & (offsets.max(axis=0) > np.abs(values[1:-1]))
    )
    gap = np.union1d(near - 1, near)
    gap = gap[knots[gap + 1] - knots[gap] > tolerance]
    return (knots[gap] + knots[gap + 1]) / 2


def _select_initial_knots(sample: Sample, max_excess: float) -> Floats:
    """Knots that resolve the p-value curve, wherever the excess is under ``max_excess``.

    The p-value depends mostly on the excess, whose peaks and troughs the scan gives exactly, and
    otherwise changes slowly along the path. So we take every peak and trough, and fill in between
    at small steps of both. Within one step, the best and the worst knot suffice.
    """
    path, residuals, variance = sample.path, sample.residuals, sample.variance
    hinges, half = path.hinges, np.abs(path.turn)
    along, across = (part[:, 0] for part in path.compute_coordinates(residuals[None]))
    height, peak = np.hypot(along, across), np.arctan2(across, along)
    best = path.compute_max_reduction(residuals[None])[0]
    top = np.sqrt(max_excess / variance)
    scores = np.linspace(0, top, 2 + min(int(top / _SCORE_STEP), 40))[1:, None]
    levels = np.sqrt((best - variance * scores**2).clip(0))
    offsets = np.arccos(divide_or_zero(np.minimum(levels, height), height))
    # On a sphere of few dimensions, the curve has small cusps of its own.
    stride = _ANGLE_STEP * (1 if sample.variance_known else min(1, sample.df_resid / 32))
    strides = np.arange(0, 2 * half.max(), stride)[:, None] - half
    angles = np.vstack([peak, peak + np.pi / 2, peak - offsets, peak + offsets])
    angles = np.vstack([(angles + np.pi / 2) % np.pi - np.pi / 2, strides])
    indices, arc = np.nonzero(np.abs(angles) < half)
    beyond = np.append(hinges.x[0] - _EXTERIOR_DISTANCES, hinges.x[-1] + _EXTERIOR_DISTANCES)
    inner = path.convert_angles(arc, angles[indices, arc])
    knots = np.unique(np.concatenate([hinges.values, inner, beyond]))

    points = hinges.build_points(knots)
    score = np.sqrt(
        (best - points.compute_reductions(residuals[None])[:, 0]).clip(0, max_excess) / variance
    )
    turned = np.sign(path.turn[points.gap]) * (points.middle - path.middle[points.gap])
    position = (2 * np.cumsum(half) - half)[points.gap] + turned
    is_candidate = np.minimum(score[1:], score[:-1]) < top
    step_lengths = np.abs(np.diff(score)) / _SCORE_STEP + is_candidate * np.diff(position) / stride
    group = np.append(0, np.cumsum(step_lengths)).astype(int)
    order = np.lexsort([score, group])
    firsts = np.flatnonzero(np.diff(group, prepend=-1))
    kept = np.concatenate([order[firsts], order[firsts - 1], [0, len(knots) - 1]])
    best_knot = path.find_best_points(residuals[None])[0].low
    return np.unique(
        np.concatenate([knots[kept], _find_discontinuities(path), best_knot.clip(*knots[[0, -1]])])
    )


def _find_discontinuities(path: HingePath) -> Floats:
    """Both sides of each end of a run, where the p-value jumps, and the middle of its last arc."""
    starts, finishes = find_run_endpoints(path)
    ends = np.concatenate([path.low[starts], path.high[finishes]])
    middles = (path.low + path.high)[starts | finishes] / 2
    knots = np.append(np.add.outer(ends, [-MIN_DISTANCE, 0, MIN_DISTANCE]), middles)
    return knots[np.isfinite(knots)]
