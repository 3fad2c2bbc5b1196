"""How many separate stretches of the path fit as well as the best knot did?

Such a stretch, on which ``|c(t) . r| >= w``, is an *excursion*. The exact p-value is the chance of
at least one. Their expected number has a formula, and is an upper bound that is close when it is
small (Knowles, Siegmund and Zhang 1991).

Lengths are in the distribution's unit. ``z`` is ``c0 . r`` at the hypothesised knot, and
``excess`` is ``w² - z²``: how much better the best knot fits.
"""

import numpy as np

from ...core.arrays import Floats, Ints, divide_or_zero
from ...search.hinge_scan import HingePath
from .distributions import ResidualDistribution
from .path_projection import PathProjection, find_run_endpoints

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(3)
_PANELS_PER_RADIUS = 5
_PANELS_PER_RADIAN = 2
_BATCH_PIECES = 2**14


def count_excursions(path: HingePath, residuals: Floats, w: Floats) -> Ints:
    """The number of excursions beyond (B,) ``w``, for each of (B, n) residuals."""
    along, across = path.compute_coordinates(residuals)
    cos, sin = np.cos(path.turn)[:, None], np.abs(np.sin(path.turn))[:, None]
    start, end = along * cos - across * sin, along * cos + across * sin
    peaks = (np.abs(across) * cos < np.abs(along) * sin) & (along**2 + across**2 >= w**2)
    count = (np.abs(start[find_run_endpoints(path)[0]]) >= w).sum(axis=0)
    for sign in (1, -1):
        upcrossings = (sign * start < w) & ((sign * end >= w) | (peaks & (sign * along > 0)))
        count += upcrossings.sum(axis=0)
    return count


def compute_tube_expectation(
    path: HingePath, distribution: ResidualDistribution, excess: Floats
) -> Floats:
    """Hotelling's tube formula, for a hypothesis that has no direction."""
    runs, length = find_run_endpoints(path)[0].sum(), 2 * np.abs(path.turn).sum()
    return 2 * runs * distribution.compute_tail(
        excess
    ) + length / np.pi * distribution.compute_plane_tail(excess)


def compute_conditional_expectation(
    projection: PathProjection,
    distribution: ResidualDistribution,
    row: Ints,
    z: Floats,
    excess: Floats,
) -> Floats:
    """The expected number for each of C cases, at the knots in these rows of ``projection``."""
    # An excursion below -w is one above w for the opposite residuals.
    row, z, excess = np.tile(row, 2), np.concatenate([z, -z]), np.tile(excess, 2)
    w = np.sqrt(z**2 + excess)
    lead = np.where(z > 0, divide_or_zero(excess, w + z), w - z)
    total = _compute_variation_term(projection, distribution, row, w, lead, excess)
    step = max(1, _BATCH_PIECES // (1 + projection.distance.shape[1]))
    for cases in (slice(start, start + step) for start in range(0, len(row), step)):
        total[cases] += _integrate_crossing_rate(
            projection, distribution, row[cases], w[cases], lead[cases], excess[cases]
        )
    return total.reshape(2, -1).sum(axis=0).clip(0)


def _compute_variation_term(
    projection: PathProjection,
    distribution: ResidualDistribution,
    row: Ints,
    w: Floats,
    lead: Floats,
    excess: Floats,
) -> Floats:
    """The count for a path of constant azimuth: half the variation of the tail, plus its ends.

    A point is beyond w if the free residuals' component toward it passes ``sqrt(excess + eta²)``.
    """
    versine = projection.critical_versine[row]
    sin = np.sqrt((versine * (2 - versine)).clip(1e-60))
    eta = (w[:, None] * versine - lead[:, None]) / sin
    tail = distribution.compute_tail(excess[:, None] + eta**2)
    # The tail peaks at eta = 0. Unfolded there, it rises with rho and has the same variation.
    turn = projection.critical_weight[row] * np.where(eta > 0, 1.0, -1.0)
    unfolded = (turn * tail).sum(axis=1) - turn.sum(axis=1) * distribution.compute_tail(excess)
    return (unfolded + (projection.critical_is_endpoint[row] * tail).sum(axis=1)) / 2


def _integrate_crossing_rate(
    projection: PathProjection,
    distribution: ResidualDistribution,
    row: Ints,
    w: Floats,
    lead: Floats,
    excess: Floats,
) -> Floats:
    """The remaining term: Rice's rate, integrated over the azimuth.

    The rate is negligible unless ``u = (z - rho w) / distance`` is within the support radius, and
    has a kink at u = 0. Cutting each piece there leaves smooth integrands of a known scale.
    """
    distance, radius = projection.distance[row], distribution.compute_support_radius(excess)
    versine = divide_or_zero(
        lead[:, None] + np.multiply.outer([1, 0, -1], radius[:, None] * distance), w[:, None]
    )
    slope = np.sqrt((versine * (2 - versine) - distance**2).clip(0))
    cuts = np.arctan2(distance * (1 - versine), slope).clip(
        projection.first[row], projection.last[row]
    )
    side, case, piece = np.nonzero(cuts[1:] > cuts[:-1])
    start, end = cuts[side, case, piece], cuts[side + 1, case, piece]
    distance, weight = distance[case, piece], projection.weight[row[case], piece]
    steepness = np.sqrt((1 / distance**2 - 1).clip(0))

    cot = steepness * np.sin([start, end])
    csc = np.sqrt(1 + cot**2)
    far, near = _compute_csc_minus_cot(csc, cot) / csc  # the versines at the two ends
    change = w[case] * (far - near) / distance
    share = divide_or_zero(change, radius[case]).clip(0, 1)
    panels = 1 + (_PANELS_PER_RADIUS * share + _PANELS_PER_RADIAN * (end - start)).astype(int)
    part = np.repeat(np.arange(len(panels)), panels)
    position = np.arange(len(part)) - (np.cumsum(panels) - panels)[part]
    width, steepness, case = ((end - start) / panels)[part], steepness[part], case[part]
    azimuth = start[part] + width * (position + (1 + _NODES[:, None]) / 2)

    cot = steepness * np.sin(azimuth)
    csc = np.sqrt(1 + cot**2)
    eta = w[case] * _compute_csc_minus_cot(csc, cot) - lead[case] * csc
    rate = distribution.compute_crossing_rate(
        excess[case] + eta**2, np.abs(eta) * steepness * np.cos(azimuth) / csc
    )
    areas = _WEIGHTS @ rate * width * weight[part] / 2
    return np.bincount(case, areas, minlength=len(row)).astype(float)


def _compute_csc_minus_cot(csc: Floats, cot: Floats) -> Floats:
    """``csc - cot``, without the cancellation at small angles."""
    return 1 / (csc + np.abs(cot)) - 2 * np.minimum(cot, 0)
