"""A response with a floor or a ceiling: the model beneath it, and the curvature that it adds."""

from collections.abc import Callable

import numpy as np
from scipy import special

from ...core.arrays import Floats, sum_squares
from ...data.design import Design

Bounds = tuple[float, float]

_MAX_ITERATIONS = 500


def fit_unclamped(
    design: Design, compute_residuals: Callable[[Floats], Floats], df: int, bounds: Bounds | None
) -> tuple[Floats, Floats]:
    """The mean and the standard deviation of each row, had nothing been clamped.

    A value on a bound stands for one beyond it. Least squares would flatten the model toward the
    bound, so such values are filled in by their expectations until the fit settles (Dempster, Laird
    and Rubin 1977). With none, this is least squares.
    """
    weighting, (low, high) = design.weighting, bounds or (-np.inf, np.inf)
    side = 1.0 * (design.y >= high) - (design.y <= low)
    y, censored_df, mean = design.y, 0.0, design.y
    for _ in range(_MAX_ITERATIONS):
        residuals, previous_mean = compute_residuals(weighting.whiten(y)), mean
        sigma = np.sqrt(sum_squares(residuals) / (df - censored_df))
        mean, spread = y - weighting.unwhiten(residuals), weighting.unwhiten(sigma)
        if not side.any() or np.abs((mean - previous_mean) / spread).max() < 1e-6:
            break
        z = side * (design.y.clip(low, high) - mean) / spread
        tail_mean = np.sqrt(2 / np.pi) / special.erfcx(z / np.sqrt(2))  # the mean of a normal tail
        y = np.where(side == 0, design.y, mean + side * spread * tail_mean)
        censored_df = min(float((1 - tail_mean * (tail_mean - z))[side != 0].sum()), df - 1)
    return mean, spread


def shift_by_clamping(mean: Floats, spread: Floats, bounds: Bounds) -> Floats:
    """How far clamping moves the mean of each row's normal response."""
    z = (np.array([bounds[0] - mean, mean - bounds[1]]) / spread).clip(min=-40)
    up, down = z * special.ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return spread * (up - down)
