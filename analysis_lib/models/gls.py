"""Generalised least squares on a series, under many error structures at once."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Bools, Floats, Ints, divide_or_zero, sum_squares
from ..core.cache import FACTORIZATIONS, hash_arrays
from ..core.subspaces import orthogonalize, orthonormalize
from .covariance import CovarianceStack, CovarianceStructure
from .series import Series

PARAMETER_PENALTY = 2.0
"""Akaike's penalty, for each parameter of an error structure."""
_ROUNDING = 1e-13
_MAX_DENSE_SIZE = 128  # in a longer series, a banded solve is quicker than a dense product


class GlsGrid:
    """The restricted likelihood of one linear part under each of E error structures."""

    def __init__(
        self,
        series: Series,
        linear: Floats,
        structures: Sequence[CovarianceStructure],
        spread_slopes: Floats | float = 0.0,
        penalty: float = PARAMETER_PENALTY,
    ) -> None:
        self.series, self.structures, self.penalty = series, tuple(structures), penalty
        self.spread_slopes = np.full(len(structures), spread_slopes)
        self.covariances = CovarianceStack(series, structures, self.spread_slopes)
        self.key = self.covariances.key, hash_arrays(linear)
        """Equal for grids that differ at most in their responses and ``penalty``."""
        self.linear, self._basis, self.restriction, self.parameter_counts = (
            FACTORIZATIONS.get_or_compute(self.key, lambda: self._factorize(linear))
        )
        # A saturated fit has no residual between units. The floor keeps its deviance finite.
        self.df = max(series.size - len(self.linear), 1e-9)
        self.within_df = float(series.within_df.sum())
        self._constants = self.covariances.log_determinants + self.restriction
        self._constants += penalty * self.parameter_counts

    def _factorize(self, linear: Floats) -> tuple[Floats, Floats, Floats, Ints]:
        series, linear = self.series, orthonormalize(linear)
        basis, triangle = np.linalg.qr(self.covariances.whiten(linear).mT)
        restriction = 2 * np.log(np.abs(np.diagonal(triangle, axis1=1, axis2=2))).sum(axis=1)
        # Beside replicates, serial correlation needs a shared variance as well.
        has_replicates = series.follows_x and series.within_df.any()
        counts = [s.parameter_count + (s.is_serial and has_replicates) for s in self.structures]
        return linear, basis, restriction, np.array(counts)

    def residualize(self, values: Floats) -> Floats:
        """(B, m) vectors to their (E, B, m) whitened residuals from the linear part.

        Single precision is for simulated errors, which have no line to remove.
        """
        if values.dtype == np.float32:
            return values @ self._single_precision_operators
        # Removing the line first keeps the digits of a response that is far from zero.
        values = values - values @ self.linear.T @ self.linear
        if self.series.size <= _MAX_DENSE_SIZE:
            return values @ self._operators
        return self._solve_residuals(values)

    def _solve_residuals(self, values: Floats) -> Floats:
        whitened = self.covariances.whiten(values)
        fitted = whitened @ self._basis @ self._basis.mT
        return np.subtract(whitened, fitted, out=fitted)

    @cached_property
    def _operators(self) -> Floats:
        """(E, m, m)."""
        key = "operators", self.key
        return FACTORIZATIONS.get_or_compute(
            key, lambda: self._solve_residuals(np.eye(self.series.size))
        )

    @cached_property
    def _single_precision_operators(self) -> Floats:
        return np.ascontiguousarray(self._operators, np.float32)

    def build_directions(self, columns: Floats) -> Floats:
        """:meth:`residualize` to length 1, or 0 for a column that the linear part duplicates."""

        def compute_directions() -> Floats:
            directions = self.residualize(orthogonalize(columns, self.linear))
            directions *= divide_or_zero(1, np.sqrt(sum_squares(directions)))[..., None]
            return directions

        return FACTORIZATIONS.get_or_compute((self.key, hash_arrays(columns)), compute_directions)

    def get_basis(self, index: int) -> Floats:
        """(p, m): orthonormal rows that span the whitened linear part under structure ``index``."""
        return self._basis[index].T

    @cached_property
    def residuals(self) -> Floats:
        """(E, m), of the observed response."""
        y = self.series.y[None]
        return self._solve_residuals(y - y @ self.linear.T @ self.linear)[:, 0]

    @cached_property
    def rss(self) -> Floats:
        """(E,)."""
        return np.maximum(sum_squares(self.residuals), 1e-290)

    @cached_property
    def within_ss(self) -> Floats:
        """(E,). Exact duplicates have no variance, and are given that of rounding error."""
        within_ss = (self.series.within_ss / self.covariances.spreads).sum(axis=1)
        return np.maximum(within_ss, _ROUNDING * self.rss[0])

    def compute_deviance(
        self,
        rss: Floats,
        within_ss: Floats | None = None,
        index: slice | list[int] | np.ndarray = slice(None),
    ) -> Floats:
        """Penalised restricted deviances for (E, ...) sums of squares; or for structures ``index``.

        Under independence, the variance between units is that within them. Under any other
        structure it is at least that.
        """
        expand = (index, *[None] * (rss.ndim - 1))
        rss = np.asarray(rss, float)
        deviance = self.df * np.log(rss / self.df)
        if self.within_df:
            within_ss = self.within_ss[expand] if within_ss is None else within_ss
            total_df = self.df + self.within_df
            pooled = total_df * np.log((rss + within_ss) / total_df)
            deviance += self.within_df * np.log(within_ss / self.within_df)
            deviance = np.where(self._is_pooled(rss, within_ss, expand), pooled, deviance)
        return deviance + self._constants[expand]

    def estimate_variances(self, rss: Floats) -> tuple[Floats, Floats, Floats]:
        """For (E, ...) sums of squares: the variances between and within units at which
        :meth:`compute_deviance` is attained, and the degrees of freedom of the first."""
        expand = (slice(None), *[None] * (rss.ndim - 1))
        if not self.within_df:
            return rss / self.df, rss / self.df, np.full(rss.shape, self.df)
        total_df, within_ss = self.df + self.within_df, self.within_ss[expand]
        is_pooled, pooled = self._is_pooled(rss, within_ss, expand), (rss + within_ss) / total_df
        separate = rss / self.df, within_ss / self.within_df
        between, within = (np.where(is_pooled, pooled, variance) for variance in separate)
        return between, within, np.where(is_pooled, total_df, self.df)

    def _is_pooled(self, rss: Floats, within_ss: Floats, expand: tuple[Any, ...]) -> Bools:
        return (self.parameter_counts[expand] == 0) | (rss * self.within_df <= within_ss * self.df)


def compute_parameter_penalty(grid: GlsGrid, counts: Any) -> Any:
    """Schwarz's penalty for ``counts`` parameters of the mean beyond the linear part.

    It has the small-sample factor of McQuarrie (1999), since a likelihood ratio is larger than
    chi-squared when few degrees of freedom remain.
    """
    df = grid.df + min(grid.within_df, grid.df)
    return counts * np.log(grid.series.unit_count) * df / np.maximum(df - counts, 0.5)


def subtract_reduction(rss: Floats, reduction: Floats) -> Floats:
    """``rss - reduction``, kept above the rounding error of that difference."""
    return np.maximum(rss - reduction, _ROUNDING * rss)
