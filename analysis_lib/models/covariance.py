"""Covariance structures for the errors of a series, whitened many at a time in O(m) each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from ..core.arrays import Floats
from ..core.cache import FACTORIZATIONS
from .series import Series

# The upper limit of serial correlation between units that counts as noise about a fixed trend.
# Errors that persist for longer are drift, which is a rival explanation of an apparent change.
MAX_STATIONARY_CORRELATION = 0.7
UNIT_ROOT = 0.999


class CovarianceStructure(Protocol):
    """Errors that are a first-order autoregression plus independent noise."""

    def __hash__(self) -> int: ...
    @property
    def name(self) -> str: ...
    @property
    def parameter_count(self) -> int: ...
    @property
    def is_serial(self) -> bool: ...
    @property
    def is_drift(self) -> bool: ...

    def build_components(self, series: Series) -> tuple[Floats, Floats, Floats]:
        """For each unit: its coefficient on the previous unit, the variance of its innovation,
        and the variance of its independent noise."""
        ...


@dataclass(frozen=True)
class ArmaErrors:
    """ARMA(1, 1) errors. Independent, shared and grouped errors are its limiting cases."""

    correlation: float = 0.0
    """Of the autoregressive part, between neighbours. At 1, that part is constant in a group."""
    share: float = 0.0
    """The innovation variance, as a share of its sum with the variance of the noise."""
    by_distance: bool = False
    """Does correlation decay with distance, and not with the number of units in between?"""

    @property
    def name(self) -> str:
        if self.share == 0:
            return "independent"
        if self.correlation in (0, 1):
            return "shared"
        return "AR(1)" if self.share == 1 else "ARMA(1, 1)"

    @property
    def parameter_count(self) -> int:
        return (self.share > 0) + (self.is_serial and self.share < 1)

    @property
    def is_serial(self) -> bool:
        return 0 < self.correlation < 1

    @property
    def is_drift(self) -> bool:
        return self.correlation > MAX_STATIONARY_CORRELATION

    def build_components(self, series: Series) -> tuple[Floats, Floats, Floats]:
        gaps = series.gaps if self.by_distance else np.sign(series.gaps)
        coefficients = np.where(np.isinf(series.gaps), 0, self.correlation**gaps)
        innovations = (1 - coefficients**2) / (1 - self.correlation**2 or 1)
        if self.correlation == UNIT_ROOT and np.isfinite(series.gaps[1:]).all():
            innovations[0] = 1  # a random walk starts on the trend, which defines the trend's level
        # Weights scale the innovations, never the accumulated level: near a unit root, their
        # reciprocal would otherwise act as a free covariate.
        innovations *= self.share * series.shared_variances
        return coefficients, innovations, (1 - self.share) * series.variances


INDEPENDENT = ArmaErrors()
OVERDISPERSED = ArmaErrors(0.0, 1e-9)
"""The shape of independent errors, with more variance between units than within them."""


class CovarianceStack:
    """E covariance matrices of one series, factorised as one banded system.

    The log standard deviation of structure e rises by ``spread_slopes[e]`` over the ranks of x.
    Each matrix is scaled to the determinant of independent errors, so that the scale parameter of
    every structure is the variance of a one-step prediction.
    """

    def __init__(
        self, series: Series, structures: Sequence[CovarianceStructure], spread_slopes: Floats
    ) -> None:
        self.key = series.design_key, tuple(structures), spread_slopes.tobytes()
        """Equal for stacks of the same matrices."""
        arrays = FACTORIZATIONS.get_or_compute(
            self.key, lambda: _factorize(series, structures, spread_slopes)
        )
        self.spreads, self.log_determinants, self.persistences = arrays[:3]
        self._coefficients, self._deviations, self._multipliers = arrays[3:]

    def whiten(self, values: Floats) -> Floats:
        """(B, m) vectors to their (E, B, m) standardised one-step prediction errors."""
        output: Floats = np.empty((len(values), *self._coefficients.shape))
        np.multiply(self._coefficients[:, 1:], values[:, None, :-1], out=output[..., 1:])
        output[..., 0] = 0
        np.subtract(values[:, None], output, out=output)
        if self._multipliers.any():
            output = _solve_bidiagonal(self._multipliers, output)
        output /= self._deviations
        return output.transpose(1, 0, 2)

    def color(self, index: int, innovations: Floats) -> Floats:
        """Undo :meth:`whiten` for structure ``index``: (B, m) to (B, m)."""
        scaled = innovations * self._deviations[index]
        scaled[:, 1:] += self._multipliers[index, :-1] * scaled[:, :-1]
        return _solve_bidiagonal(np.append(-self._coefficients[index, 1:], 0), scaled)


def _factorize(
    series: Series, structures: Sequence[CovarianceStructure], spread_slopes: Floats
) -> tuple[Floats, ...]:
    """The attributes of a :class:`CovarianceStack`."""
    components = {s: s.build_components(series) for s in dict.fromkeys(structures)}
    coefficients, innovations, noise = np.array([components[s] for s in structures]).swapaxes(0, 1)
    spreads = np.exp(2 * spread_slopes[:, None] * series.x_ranks)
    innovations, noise = innovations * spreads, noise * spreads
    # Subtracting each unit's autoregression leaves a tridiagonal covariance.
    lagged = coefficients.ravel()[1:] * noise.ravel()[:-1]
    diagonal = (innovations + noise).ravel()
    diagonal[1:] += coefficients.ravel()[1:] * lagged
    variances, multipliers, _ = lapack.dpttrf(diagonal, -lagged)
    multipliers = np.concatenate([multipliers, [0]]).reshape(noise.shape)
    log_variances = np.log(variances).reshape(noise.shape)
    reference = np.log(series.variances * spreads)
    log_variances += (reference - log_variances).mean(axis=1, keepdims=True)
    return (
        spreads,
        reference.sum(axis=1) + np.log(spreads) @ series.within_df,
        # The mean coefficient of each unit on the one before it: 0 if independent, 1 for a walk.
        (coefficients + multipliers).mean(axis=1),
        series.append_zeros(coefficients.copy()),
        np.exp(series.append_zeros(log_variances) / 2),
        series.append_zeros(multipliers),
    )


def _solve_bidiagonal(subdiagonal: Floats, values: Floats) -> Floats:
    """Solve with a unit lower bidiagonal matrix, for each entry of the first axis of ``values``."""
    bands = np.ones((2, subdiagonal.size), order="F")
    bands[1] = subdiagonal.ravel()
    columns = values.reshape(len(values), -1).T
    solution, _ = lapack.dtbtrs(bands, columns, uplo="L", diag="U", overwrite_b=True)
    return solution.T.reshape(values.shape)
