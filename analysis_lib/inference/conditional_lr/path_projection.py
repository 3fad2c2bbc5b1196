"""Project the path of directions on a hypothesised knot's, independently of the response.

Write c0 for the hypothesised knot's direction. A point c of the path is at an angle from c0 whose
cosine is ``rho = c . c0``. Near c0, ``1 - rho`` (the *versine*) keeps digits that rho loses.
"""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Bools, Floats, divide_or_zero, sum_squares
from ...search.hinge_scan import HingePath

# A squared sine below which the scan's rounding error is no longer negligible.
_MIN_RELIABLE_SQUARED_SINE = 1e-9


@dataclass(frozen=True)
class PathProjection:
    """One row for each of K hypothesised knots. Rows are padded with entries of no weight.

    The *critical points* are the path's ends and the extrema of rho. The *pieces* are the parts of
    one arc on which rho is monotone. On a piece, whose plane lies at ``distance`` from c0, the
    part of c that is orthogonal to c0 rotates through the *azimuths* from ``first`` to ``last``,
    and the cotangent of the angle from c0 is ``sin(azimuth) * sqrt(1 / distance² - 1)``.
    """

    critical_versine: Floats
    critical_weight: Floats
    """Weights that sum an increasing function of rho to its total variation."""
    critical_is_endpoint: Floats
    distance: Floats
    first: Floats
    last: Floats
    weight: Floats
    """The sampling weight of each piece."""


def find_run_endpoints(path: HingePath) -> tuple[Bools, Bools]:
    """Which arcs start, and which finish, an unbroken run of the path?

    The path breaks where the hinge vanishes: at its two ends, and where a covariate is a hinge.
    """
    hinges, gap = path.hinges, path.gap
    low, high = (
        (hinges.rest_length[gap] > 0) | (hinges.compute_first_coordinate(gap, end) != 0)
        for end in (path.low, path.high)
    )
    joined = high[:-1] & low[1:]
    starts, finishes = np.append(True, ~joined), np.append(~joined, True)
    return starts & path.has_direction, finishes & path.has_direction


def project_path(
    path: HingePath, points: HingePath, directions: Floats, *, is_precise: bool, max_pieces: int
) -> PathProjection:
    """Project the path on K of its ``points``, which have these (K, n) ``directions``.

    ``is_precise`` is for data with so little noise that angles of a millionth of a radian matter.
    """
    along, across = (part.T for part in path.compute_coordinates(directions))
    cos, sin = np.cos(path.turn), np.abs(np.sin(path.turn))
    # Axis 0 is the end of the arc: low, then high.
    rho = np.stack([along * cos - across * sin, along * cos + across * sin])
    slope = np.stack([across * cos + along * sin, across * cos - along * sin])
    in_plane = along**2 + across**2
    squared = (1 - in_plane).clip(0)
    if is_precise:
        knot, arc = np.nonzero(squared + (slope**2).min(axis=0) < _MIN_RELIABLE_SQUARED_SINE)
        for k, a in zip(knot, arc, strict=True):
            near = path.hinges.build_path(path.low[a], path.high[a])
            nearest = along[k, a] * near.compute_directions() + across[
                k, a
            ] * near.compute_directions(across=True)
            squared[k, a] = sum_squares(directions[k] - nearest[0])
    squared[path.gap == points.gap[:, None]] = 0

    sign = np.where(slope >= 0, 1.0, -1.0) * path.has_direction
    apex = sign[0] * np.sqrt(in_plane)
    critical_points = _find_critical_points(
        path, _compute_versine(rho, squared + slope**2), _compute_versine(apex, squared), sign
    )
    distance = np.sqrt(squared)
    azimuth = np.arctan2(distance * rho, np.abs(slope))
    return PathProjection(
        *critical_points, *_split_monotone_pieces(distance, azimuth, sign, max_pieces)
    )


def _compute_versine(cos: Floats, squared_sin: Floats) -> Floats:
    return np.where(cos > 0, squared_sin / (1 + np.abs(cos)), 1 - cos)


def _find_critical_points(
    path: HingePath, versine: Floats, apex: Floats, sign: Floats
) -> list[Floats]:
    starts, finishes = find_run_endpoints(path)
    low, high = -sign[0], sign[1].copy()
    # Where one arc goes on from another, the two critical points are one, which usually cancels.
    same = np.abs(versine[1, :, :-1] - versine[0, :, 1:]) <= 1e-3 * versine[1, :, :-1]
    same &= path.has_direction[1:] & ~finishes[:-1]
    high[:, :-1] += same * low[:, 1:]
    low[:, 1:] *= ~same
    turn = np.hstack([low, high, sign[0] - sign[1]])
    is_end = np.broadcast_to(np.concatenate([starts, finishes, 0.0 * starts]), turn.shape)
    return _compact_rows((turn != 0) | (is_end > 0), np.hstack([*versine, apex]), turn, is_end)


def _split_monotone_pieces(
    distance: Floats, azimuth: Floats, sign: Floats, max_pieces: int
) -> list[Floats]:
    """Split each arc where rho turns; on a long path, keep a weighted sample of the pieces."""
    turns, apex = sign[0] != sign[1], sign[0] * np.pi / 2
    rest = _compact_rows(turns, distance, apex, azimuth[1])
    whole = distance, azimuth[0], np.where(turns, apex, azimuth[1])
    distance, start, end = map(np.hstack, zip(whole, rest, strict=True))
    size = np.abs(end - start) * (distance > 0)
    # A systematic sample in proportion to size is the midpoint rule across the short pieces.
    step = size.sum(axis=1, keepdims=True) / max_pieces * (size.shape[1] > max_pieces)
    short = size < step
    passed = np.floor(divide_or_zero(np.cumsum(size * short, axis=1), step) + 0.5)
    kept = np.where(short, np.diff(passed, prepend=0) > 0, size > 0)
    distance, start, end, size = _compact_rows(kept, distance, start, end, size)
    weight = divide_or_zero(np.maximum(step, size), size)
    return [distance, np.minimum(start, end), np.maximum(start, end), weight]


def _compact_rows(kept: Bools, *arrays: Floats) -> list[Floats]:
    """The kept entries of (K, A) arrays, moved to the front of their rows and padded with zeros."""
    counts = kept.sum(axis=1)
    filled = np.arange(counts.max(initial=0)) < counts[:, None]
    packed = np.zeros((len(arrays), *filled.shape))
    for target, source in zip(packed, arrays, strict=True):
        target[filled] = source[kept]
    return list(packed)
