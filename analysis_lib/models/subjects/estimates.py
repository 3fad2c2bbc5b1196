"""Intervals for the knots, heights and slopes of a mean curve that allow for the search."""

import math

import numpy as np
import pandas as pd
from scipy import special

from ...core.arrays import Floats, divide_or_zero, sum_squares
from ...data.design import Design
from ..basis import Basis
from .curve_space import CurveSpace

_RANK_TOLERANCE = 1e-10
_TRIAL_OFFSETS = np.union1d(2.0 ** -np.arange(0, 24, 0.125), np.linspace(0, 1, 201))


def compute_estimates(
    design: Design, basis: Basis, space: CurveSpace, knot_ranges: Floats, level: float = 0.95
) -> pd.DataFrame:
    """Columns ``estimate``, ``se``, ``low`` and ``high``, in the user's units but for the knots.

    Each interval is the union of two. The delta method is right where the knots are well
    determined. The profile interval moves one knot over its (K, 2) ``knot_ranges``, and so also
    holds where the fit has a second optimum or the knot is a step.
    """
    contrasts = basis.build_contrasts(design)
    columns = space.encode_columns(basis.build_columns(space.nodes))
    coefficients = np.linalg.pinv(columns, _RANK_TOLERANCE) @ space.observed
    estimate = contrasts.matrix @ coefficients

    # The delta method, with the rows for the bends' own positions last.
    bends = np.flatnonzero(~basis.is_step)
    tangents = basis.differentiate_knots(
        lambda k: basis.build_columns(space.nodes, k), coefficients
    )
    tangents = space.encode_columns(tangents[:, bends])
    drift = basis.differentiate_knots(
        lambda k: basis.build_contrasts(design, k).matrix, coefficients
    )
    jacobian = np.hstack([columns, tangents])
    lengths = np.sqrt(sum_squares(jacobian.T))
    inverse = divide_or_zero(
        np.linalg.pinv(divide_or_zero(jacobian, lengths), 1e-6), lengths[:, None]
    )
    weights = np.hstack([contrasts.matrix, drift[:, bends]]) @ inverse
    se = np.sqrt(sum_squares(weights @ space.scores.T))
    quantiles = special.stdtrit([space.compute_df(row) for row in weights], (1 + level) / 2)
    low, high = estimate - quantiles * se, estimate + quantiles * se

    knot_rows = []
    for index, knot in enumerate(basis.knots):
        direction = inverse[basis.size + np.searchsorted(bends, index)] if index in bends else None
        others = tangents[:, bends != index]
        knots, share = _profile_knot(
            basis, space, index, knot_ranges[index], others, direction, level
        )
        solve = np.linalg.pinv(_append_tangents(space, basis, knots, others), _RANK_TOLERANCE)
        weights = basis.build_contrasts(design, knots).matrix @ solve[:, : basis.size]
        margin = quantiles * np.sqrt(sum_squares(weights @ space.scores.T) * (1 - share[:, None]))
        low = np.minimum(low, (weights @ space.observed - margin).min(axis=0))
        high = np.maximum(high, (weights @ space.observed + margin).max(axis=0))
        knot_rows.append((knot, math.nan, knots[:, index].min(), knots[:, index].max()))
    labels = [f"knot {index + 1}" for index in range(len(knot_rows))] + list(contrasts.labels)
    rows = [*knot_rows, *zip(estimate, se, low, high, strict=True)]
    return pd.DataFrame(rows, index=labels, columns=["estimate", "se", "low", "high"])


def _profile_knot(
    basis: Basis,
    space: CurveSpace,
    index: int,
    knot_range: Floats,
    other_tangents: Floats,
    direction: Floats | None,
    level: float,
) -> tuple[Floats, Floats]:
    """The (M, K) knots that are not rejected as knot ``index`` moves, and the share of the
    critical value that each uses. ``direction`` estimates the knot, and is None for a step."""
    knot, (first, last) = basis.knots[index], knot_range
    if direction is None:
        trials = space.nodes
        direction = space.transform.T @ (space.nodes > knot)
        # The position of a step has a heavier-tailed likelihood ratio than chi-squared on 1 df
        # (Siegmund 1988).
        inflation = -2 * math.log(1 - math.sqrt(level)) / special.ndtri((1 + level) / 2) ** 2
    else:
        trials = knot + (last - first) * np.append(-_TRIAL_OFFSETS, _TRIAL_OFFSETS)
        inflation = 1.0
    knots = np.tile(basis.knots, (len(trials) + 1, 1))
    knots[1:, index] = trials.clip(first, last)
    columns = _append_tangents(space, basis, knots, other_tangents)
    fitted = np.einsum(
        "mrk,mk->mr", columns, np.linalg.pinv(columns, _RANK_TOLERANCE) @ space.observed
    )
    shifts = fitted - fitted[0]
    variance = divide_or_zero(sum_squares(shifts @ space.scores.T), sum_squares(shifts))
    critical = inflation * special.stdtrit(space.compute_df(direction), (1 + level) / 2) ** 2
    misfit = sum_squares(space.observed - fitted)
    share = divide_or_zero((misfit - misfit[0]).clip(0), critical * variance)
    return knots[share <= 1], share[share <= 1]


def _append_tangents(space: CurveSpace, basis: Basis, knots: Floats, tangents: Floats) -> Floats:
    """(M, r, size + k): the columns at each row of ``knots``, then the (r, k) ``tangents``."""
    columns = space.encode_columns(basis.build_columns(space.nodes, knots))
    return np.concatenate([columns, np.broadcast_to(tangents, (len(knots), *tangents.shape))], 2)
