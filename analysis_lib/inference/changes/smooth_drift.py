"""Score a curve of unlimited flexibility: a random walk whose increments are autocorrelated.

Populations and economic totals wander like this. Bends can trace such a path closely, and neither
the parametric curves nor the error structures can.
"""

import math

import numpy as np

from ...models.covariance import UNIT_ROOT, ArmaErrors
from ...models.gls import GlsGrid

_RANDOM_WALK = ArmaErrors(UNIT_ROOT, 1.0)
_INCREMENT_CORRELATIONS = np.array([0.5, 0.7, 0.85, 0.95])


def compute_smooth_drift_deviance(grid: GlsGrid) -> float:
    """The lowest penalised restricted deviance of the linear part under ARIMA(1, 1, 0) errors, on
    the scale of ``grid.compute_deviance``. Infinite if the grid has no random walk along x."""
    series = grid.series
    if not series.follows_x or _RANDOM_WALK not in grid.structures:
        return math.inf
    index, count = grid.structures.index(_RANDOM_WALK), series.unit_count
    increments = grid.covariances.whiten(np.vstack([grid.linear, series.y]))[index]
    filtered = np.tile(increments, (len(_INCREMENT_CORRELATIONS), 1, 1))
    innovation_shares = 1 - _INCREMENT_CORRELATIONS**2
    filtered[..., 1] *= np.sqrt(innovation_shares)[:, None]  # the first coordinate is the level
    filtered[..., 2:count] -= _INCREMENT_CORRELATIONS[:, None, None] * increments[:, 1 : count - 1]
    squared_pivots = np.diagonal(np.linalg.qr(filtered.mT, mode="r"), axis1=1, axis2=2) ** 2
    squared_pivots = squared_pivots.clip(min=1e-290)
    deviances = grid.compute_deviance(squared_pivots[None, :, -1], index=[index])[0]
    deviances += np.log(squared_pivots[:, :-1]).sum(axis=1) - grid.restriction[index]
    return float((deviances - np.log(innovation_shares)).min()) + grid.penalty
