"""A spread that rises or falls along x."""

import numpy as np

from ..core.arrays import Floats
from .covariance import INDEPENDENT, CovarianceStructure
from .gls import GlsGrid
from .series import Series

# The rise in log standard deviation across the series: up to a ratio of 90.
SPREAD_SLOPES = np.arange(-6, 7) * 0.75
# In fewer residuals, any misfit of the mean at one end passes for a trend in their spread.
_MIN_DF = 10
CHI_SQUARED_95, CHI_SQUARED_99 = 3.84, 6.63


def compute_spread_deviances(
    series: Series, linear: Floats, structure: CovarianceStructure
) -> Floats:
    """The restricted deviance at each of ``SPREAD_SLOPES``, less that at a slope of 0."""
    if series.known_covariance is not None:
        return np.where(SPREAD_SLOPES == 0, 0, np.inf)
    grid = GlsGrid(series, linear, [structure] * len(SPREAD_SLOPES), SPREAD_SLOPES)
    deviances = grid.compute_deviance(grid.rss)
    return deviances - deviances[SPREAD_SLOPES == 0]


def estimate_spread_slope(
    series: Series,
    linear: Floats,
    structure: CovarianceStructure,
    threshold: float = CHI_SQUARED_95,
) -> float:
    """The best of ``SPREAD_SLOPES``, or 0 unless that lowers the deviance by ``threshold``.

    One outlier is no trend in spread, so the trend must also remain without the largest residual.
    """
    if series.size - len(linear) + series.within_df.sum() < _MIN_DF:
        return 0.0
    deviances = compute_spread_deviances(series, linear, structure)
    if deviances.min() >= -threshold:
        return 0.0
    residuals = GlsGrid(series, linear, [INDEPENDENT]).residuals[0]
    without = np.vstack([linear, np.arange(series.size) == np.abs(residuals).argmax()])
    is_confirmed = compute_spread_deviances(series, without, structure).min() < -CHI_SQUARED_95
    return float(SPREAD_SLOPES[deviances.argmin()]) if is_confirmed else 0.0
