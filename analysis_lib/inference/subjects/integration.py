"""The null distribution of a curve's coordinates, as a fixed set of integration points.

The coordinates are multivariate t: normal with the covariance estimated between subjects, divided
by the root of an independent chi-squared that allows for the error of that estimate. The points
are a Kronecker sequence (Genz and Bretz 2009), so no result depends on a seed.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from ...core.arrays import Floats

POINT_COUNT = 4096  # the integration error of a p-value of 0.05 is then below 0.003
_SCREENING_POINT_COUNT = 128


@dataclass(frozen=True)
class NullNoise:
    normal: Floats
    """(points, r): normal vectors with the estimated covariance."""
    factor: Floats
    """(k, r): ``factor.T @ factor`` is that covariance."""

    def draw_points(self, df: float, *, screening: bool = False) -> Floats:
        """(points, r): multivariate t on ``df`` degrees of freedom. ``screening`` gives a few."""
        count = _SCREENING_POINT_COUNT if screening else POINT_COUNT
        return self.normal[:count] * _get_t_scales(round(df, 1))[:count, None]


def build_null_noise(scores: Floats, directions: Floats) -> NullNoise:
    """Integration points for the covariance ``scores.T @ scores``.

    The leading dimensions of the sequence, which are the most evenly filled, go to the components
    that matter most along the (M, r) ``directions``.
    """
    factor = np.linalg.qr(scores, mode="r")
    loadings = factor @ directions.T
    factor = np.linalg.eigh(loadings @ loadings.T)[1].T[::-1] @ factor
    loadings = factor @ directions.T
    largest = loadings[np.arange(len(factor)), np.abs(loadings).argmax(axis=1)]
    factor *= np.where(largest < 0, -1, 1)[:, None]  # an eigenvector's sign is arbitrary
    return NullNoise(_get_normal_points(len(factor) + 1)[:, 1:] @ factor, factor)


@lru_cache(maxsize=16)
def _get_normal_points(dimension: int) -> Floats:
    sieve = np.ones(16 * dimension + 2, dtype=bool)  # the k-th prime is below 16 k up to k = 10**6
    for number in range(2, int(len(sieve) ** 0.5) + 1):
        sieve[number * number :: number] = False
    roots = np.sqrt(np.flatnonzero(sieve)[2 : 2 + dimension])
    return special.ndtri(np.arange(1, POINT_COUNT + 1)[:, None] * roots % 1)


@lru_cache(maxsize=256)
def _get_t_scales(df: float) -> Floats:
    """(points,): sqrt(df / χ²), interpolated in the normal score because chdtri is slow."""
    scores = np.linspace(-4.5, 4.5, 46)
    log_scales = np.log(df / special.chdtri(df, special.ndtr(scores))) / 2
    return np.exp(np.interp(_get_normal_points(1)[:, 0], scores, log_scales))
