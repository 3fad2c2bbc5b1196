"""Condense the rows of a design to the units between which errors may be correlated."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..core.arrays import Floats, Ints, sum_squares
from ..core.cache import hash_arrays
from ..core.subspaces import orthonormalize
from ..data.design import Design
from ..data.weighting import Weighting

# A known variance is an estimate with so many degrees of freedom that its error is negligible.
_KNOWN_VARIANCE_DF = 1e6
MAX_ROW_LEVEL_UNITS = 20_000
"""For fits whose cost is linear in the units. It only bounds their memory."""


@dataclass(frozen=True)
class Series:
    """The weighted means of U units, then R coordinates of the variation within them: m = U + R.

    A unit is the rows that share x (and time and group), or a run of such rows in a long series.
    The R coordinates hold what covariates explain within units, so least squares on the series
    equals least squares on the rows. Their errors are independent, with variance 1.
    """

    x: Floats
    """(U,), scaled."""
    y: Floats
    """(m,)."""
    covariates: Floats
    """(c, m), centred."""
    variances: Floats
    """(U,), of each mean if the rows are independent, for a row of weight 1 and variance 1."""
    shared_variances: Floats
    """(U,), relative variances of an error that the rows of a unit share."""
    gaps: Floats
    """(U,), the distance from the previous unit, in mean gaps. Infinite at the start of a group."""
    within_ss: Floats
    """(U,), sums of squares that estimate the variance of the independent part of the errors."""
    within_df: Floats
    """(U,), their degrees of freedom."""
    has_known_variance: bool
    """Is the variance of the independent part given by a family, or by standard errors?"""
    follows_x: bool
    """Are the units one sequence in order of x?"""
    is_merged: bool
    """Does a unit hold more than one value of x?"""
    unit_indices: Ints
    """(n,), the unit of each row."""
    averaging: sparse.csr_array
    """(U, n)."""
    within_basis: Floats
    """(n, R)."""
    known_covariance: Weighting | None = None
    """If the user gave a full covariance matrix, each row is a unit, and is whitened by it."""

    @property
    def unit_count(self) -> int:
        return len(self.x)

    @property
    def size(self) -> int:
        return len(self.y)

    @cached_property
    def x_ranks(self) -> Floats:
        """(U,): the rank of each unit's x among the distinct values, from -1/2 to 1/2."""
        ranks = np.unique(self.x, return_inverse=True)[1]
        return ranks / ranks.max() - 0.5

    @cached_property
    def design_key(self) -> Hashable:
        """Equal for series whose units differ at most in their responses and covariates."""
        arrays = self.x, self.variances, self.shared_variances, self.gaps, self.within_df
        return hash_arrays(*arrays), self.size, self.follows_x, self.has_known_variance

    def average(self, columns: Floats) -> Floats:
        """(k, n) row values to the (k, U) means of the units."""
        return (self.averaging @ columns.T).T

    def condense(self, columns: Floats) -> Floats:
        """(k, n) row values to (k, m)."""
        return np.hstack([self.average(columns), columns @ self.within_basis])

    def embed(self, columns: Floats) -> Floats:
        """(..., U) functions of x, which do not vary within a unit, to (..., m)."""
        if self.known_covariance is not None:
            flat = columns.reshape(-1, self.size).astype(float)
            return self.known_covariance.whiten(flat).reshape(columns.shape)
        return self.append_zeros(columns)

    def append_zeros(self, columns: Floats) -> Floats:
        """(..., U) to (..., m)."""
        if self.size == self.unit_count:
            return columns
        zeros = np.zeros((*columns.shape[:-1], self.size - self.unit_count))
        return np.concatenate([columns, zeros], axis=-1)

    def build_indicators(self, positions: Floats) -> Floats:
        """(k, m): a column for the unit nearest to each scaled position."""
        units = np.abs(self.x - positions[:, None]).argmin(axis=1)
        return 1.0 * (np.arange(self.size) == units[:, None])

    def build_linear_part(self, degree: int = 1) -> Floats:
        """(p, m): the powers of x up to ``degree``, and the covariates."""
        powers = (self.x - self.x.mean()) ** np.arange(degree + 1)[:, None]
        return np.vstack([self.embed(powers), self.covariates])


def build_series(design: Design, max_units: int, cuts: Floats | None = None) -> Series:
    """Form the units of a design. No unit spans a scaled position in ``cuts``.

    Runs of x are merged to give about ``max_units`` units, unless errors follow a time or groups.
    """
    if design.weighting.factor is not None:
        return _build_whitened_series(design)
    weights = np.ones(design.n) if design.weighting.weights is None else design.weighting.weights
    follows_x = design.time is None and design.groups is None
    time = design.time_column.values
    groups = np.zeros(design.n, int) if design.groups is None else design.groups.codes
    order = np.arange(design.n) if follows_x else np.lexsort([design.x, time, groups])
    is_first = np.append(
        True, sum(np.diff(key[order]) != 0 for key in (design.x, time, groups)) > 0
    )
    ranks = np.cumsum(is_first) - 1
    run_length = round((ranks[-1] + 1) / max_units)
    is_merged = follows_x and run_length > 1
    if is_merged:
        ranks = _merge_ranks(design.x[is_first], run_length, max_units)[ranks]
        ranks += 0 if cuts is None else np.searchsorted(np.sort(cuts), design.x)
        is_first = np.diff(ranks, prepend=-1) > 0
    units = np.empty(design.n, int)
    units[order] = np.cumsum(is_first) - 1
    first_rows = order[is_first]

    totals, counts = np.bincount(units, weights), np.bincount(units)
    starts = np.append(np.flatnonzero(is_first), design.n)
    averaging = sparse.csr_array(((weights / totals[units])[order], order, starts))
    x = averaging @ design.x if is_merged else design.x[first_rows]
    covariates = design.covariates - design.covariates.mean(axis=0) * design.has_intercept
    root_weights = np.sqrt(weights)

    def subtract_means(columns: Floats) -> Floats:
        """(n, k) columns to their whitened deviations from the means of their units."""
        return (columns - (averaging @ columns)[units]) * root_weights[:, None]

    basis: Floats = np.empty((design.n, 0))
    if covariates.size and len(x) < design.n:
        lengths = np.sqrt(weights @ covariates**2)
        deviations = subtract_means(covariates) / np.where(lengths > 0, lengths, 1)
        if is_merged:  # the trend within a run must not be credited to a covariate
            trend = subtract_means(design.x[:, None])
            deviations -= trend @ (trend.T @ deviations) / sum_squares(trend.T)
        basis = orthonormalize(deviations.T, normalize=False).T
    within_y = subtract_means(design.y[:, None])[:, 0]
    coordinates = within_y @ basis

    within_ss, within_df = np.zeros((2, len(x)))
    if design.minimum_dispersion:
        within_df += _KNOWN_VARIANCE_DF / len(x)
        within_ss += within_df * design.minimum_dispersion
    elif not is_merged and design.n - len(x) > basis.shape[1]:
        within_ss += np.bincount(units, (within_y - basis @ coordinates) ** 2)
        within_df = (counts - 1 - np.bincount(units, sum_squares(basis))).clip(min=0)

    gaps = np.diff(x if follows_x else time[first_rows], prepend=0)
    gaps[np.diff(groups[first_rows], prepend=-1) != 0] = np.inf
    positive = gaps[(gaps > 0) & np.isfinite(gaps)]
    within_basis = basis * root_weights[:, None]
    # Extra variation in counts multiplies the mean, so on the link scale it ignores the weights.
    shared = np.ones(len(x)) if design.minimum_dispersion else counts / totals
    if is_merged:  # a short run averages less of the correlated part than a long one does
        shared = shared / np.bincount(units, np.diff(design.x, prepend=-np.inf) > 0)
    return Series(
        x=x,
        y=np.concatenate([averaging @ design.y, coordinates]),
        covariates=np.hstack([(averaging @ covariates).T, covariates.T @ within_basis]),
        variances=1 / totals,
        shared_variances=shared * np.exp(-np.log(shared * totals).mean()),
        gaps=gaps / (positive.mean() if len(positive) else 1),
        within_ss=within_ss,
        within_df=within_df,
        has_known_variance=design.minimum_dispersion > 0,
        follows_x=follows_x,
        is_merged=bool(is_merged),
        unit_indices=units,
        averaging=averaging,
        within_basis=within_basis,
    )


def _build_whitened_series(design: Design) -> Series:
    ones, zeros = np.ones(design.n), np.zeros(design.n)
    covariates = design.covariates - design.covariates.mean(axis=0) * design.has_intercept
    return Series(
        x=design.x,
        y=design.whitened_y,
        covariates=design.weighting.whiten(covariates.T),
        variances=ones,
        shared_variances=ones,
        gaps=ones * np.inf,
        within_ss=zeros,
        within_df=zeros,
        has_known_variance=False,
        follows_x=True,
        is_merged=False,
        unit_indices=np.arange(design.n),
        averaging=sparse.eye_array(design.n, format="csr"),
        within_basis=np.empty((design.n, 0)),
        known_covariance=design.weighting,
    )


def _merge_ranks(values: Floats, length: int, max_units: int) -> Ints:
    """Number runs of the sorted distinct ``values``. Runs have the given ``length``, except that
    they are subdivided where x is sparse, and halved repeatedly at the two ends, so that a change
    there spans several units and cannot pass for one outlier."""
    count = len(values)
    near_end = length >> np.arange(1, length.bit_length())
    cells = np.floor((values - values[0]) / np.ptp(values) * max_units / 2)
    is_sparse = np.bincount(cells.astype(int))[cells.astype(int)] < length
    starts = (
        np.flatnonzero(is_sparse[1:] & (np.diff(cells) > 0) & (np.arange(1, count) < count - 1)) + 1
    )
    starts = np.concatenate([np.arange(0, count - 1, length), starts, near_end, count - near_end])
    return np.searchsorted(np.unique(starts), np.arange(count), side="right")
