"""A design reduced to one point for each distinct x, and its noise before any change is fitted."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..core.arrays import Floats
from ..data.design import Design
from .candidates import find_distinct_starts

_MAD_TO_SD = 1.4826  # for normal errors
_OUTLIER_WINDOW = 5  # a running median of 5 ignores runs of 2, which are too short for a segment
_OUTLIER_LIMIT = 3.0  # in standard deviations


@dataclass(frozen=True)
class Points:
    """U distinct values of scaled x, ascending, with the weighted means of the rows at each."""

    x: Floats
    y: Floats
    weights: Floats
    covariates: Floats
    """(c, U)."""
    within_products: Floats
    """(c + 1, c + 1): of the covariates and y, about their means at each value of x."""
    row_count: int

    def add_trend_covariate(self) -> "Points":
        """These points with x as the first covariate, which gives flat segments a common slope."""
        covariates = np.vstack([self.x, self.covariates])
        products = np.pad(self.within_products, (1, 0))
        return replace(self, covariates=covariates, within_products=products)


def condense_design(design: Design) -> Points:
    """Average the rows at each x. The response and the covariates are centred."""
    weights = design.weighting.whiten(np.ones(design.n)) ** 2
    starts = find_distinct_starts(design.x)
    sizes, totals = np.diff(starts, append=design.n), np.add.reduceat(weights, starts)
    columns = np.vstack([design.covariates.T, design.y])
    columns -= columns.mean(axis=1, keepdims=True)
    means = np.add.reduceat(columns * weights, starts, axis=1) / totals
    deviations = columns - np.repeat(means, sizes, axis=1)
    products = (deviations * weights) @ deviations.T
    return Points(design.x[starts + sizes - 1], means[-1], totals, means[:-1], products, design.n)


def measure_outliers(residuals: Floats, weights: Floats) -> Floats:
    """(U,): how far each unwhitened residual lies beyond the limit around its running median.

    A running median follows steps and ramps, so only isolated points are beyond the limit.
    """
    differences = np.diff(residuals) / np.sqrt(1 / weights[1:] + 1 / weights[:-1])
    # Removing a line leaves equal differences where y is constant, so centre them on their median.
    spread = _estimate_spread(differences - np.median(differences))
    if spread <= 1e-9 * np.abs(differences).max():  # y is mostly constant, as sparse counts are
        spread = float(differences.std())
    padded = np.pad(residuals, _OUTLIER_WINDOW // 2, mode="reflect")
    windows = np.sort(sliding_window_view(padded, _OUTLIER_WINDOW), axis=1)
    deviations = residuals - windows[:, _OUTLIER_WINDOW // 2]
    # At a corner or an end the median lags by up to one typical difference, with no outlier.
    limit = _OUTLIER_LIMIT * max(spread, _estimate_spread(differences)) / np.sqrt(weights)
    return deviations - deviations.clip(-limit, limit)


def estimate_noise_variance(x: Floats, y: Floats, weights: Floats) -> float:
    """From each point's distance to the chord between its neighbours, which few changes affect."""
    fraction = (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
    errors = y[1:-1] - (1 - fraction) * y[:-2] - fraction * y[2:]
    variances = 1 / weights[1:-1] + (1 - fraction) ** 2 / weights[:-2] + fraction**2 / weights[2:]
    return _estimate_spread(errors / np.sqrt(variances)) ** 2


def _estimate_spread(errors: Floats) -> float:
    return _MAD_TO_SD * float(np.median(np.abs(errors)))
