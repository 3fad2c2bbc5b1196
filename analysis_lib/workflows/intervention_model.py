"""The regression of an interrupted time series, averaged over the error structures."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from ..core.arrays import Bools, Floats
from ..core.errors import InputError
from ..data.dependence import Cycle
from ..data.design import Design
from ..data.weighting import Weighting
from ..models.basis import Basis
from ..models.error_model import MAX_FIT_UNITS, MeanFunction
from ..models.fitting import fit_basis
from ..models.gls import GlsGrid
from ..models.intervals import IntervalEstimator, Mixture
from ..models.linear import PiecewiseFit
from ..models.seasonality import Period, add_seasonal_cycles
from ..models.series import MAX_ROW_LEVEL_UNITS, Series

MIN_SIDE_COUNT = 3
"""Distinct values of x on each side of the start: two determine a line, and one shows scatter."""
_MIN_HARMONIC_COUNT = 6  # in monthly data, equivalent to an effect for each month
_MAX_CONTRASTS_IN_BATCH = 2_000  # bounds the memory of a band


@dataclass(frozen=True)
class InterventionBasis(Basis):
    """A line, a level change and optionally a slope change. The knot is the last untreated x."""

    origin: float
    """The scaled x at which the level change is measured."""
    has_slope_change: bool

    shape = "intervention"

    @property
    def is_step(self) -> Bools:
        return np.ones(1, dtype=bool)

    @property
    def change_columns(self) -> slice:
        return slice(2, self.size)

    def compute_columns(self, x: Floats, knots: Floats) -> list[Floats]:
        is_treated = 1.0 * (x > knots[0])
        return [x, is_treated, is_treated * (x - self.origin)][: self.size - 1]

    def get_terms(self, x_name: str) -> list[tuple[str, int]]:
        terms = [("Intercept", 0), (x_name, 1), ("level_change", 0), ("slope_change", 1)]
        return terms[: 3 + self.has_slope_change]


class _InterventionMean(MeanFunction):
    def build_series(self, max_units: int = MAX_FIT_UNITS) -> Series:
        """Merge a long series only so far that its shorter side still determines a line."""
        is_treated = np.unique(self.design.x) > self.basis.knots[0]
        share = min(is_treated.mean(), 1 - is_treated.mean())
        return super().build_series(max(max_units, int(2 * MIN_SIDE_COUNT / share)))


class _InterventionEstimator(IntervalEstimator):
    @cached_property
    def weighted_grid(self) -> tuple[GlsGrid, Floats]:
        """For counts, error structures have no penalty for their parameters.

        A penalty favours independent errors with exactly the family's variance. A series of small
        counts cannot rule that out, though a little correlated variation dominates a level change.
        """
        grid, offsets = super().weighted_grid
        if self.series.has_known_variance:
            offsets = offsets - grid.penalty * grid.parameter_counts
        return grid, offsets


def get_min_side_count(value_count: int) -> int:
    """The fewest distinct x on a side, in a series with ``value_count`` of them."""
    return max(MIN_SIDE_COUNT, -(-2 * MIN_SIDE_COUNT * value_count // MAX_ROW_LEVEL_UNITS))


@dataclass(frozen=True)
class InterventionModel:
    """Inference on linear contrasts, whose rows cover the basis and the uncentred covariates."""

    fit: PiecewiseFit
    """With independent errors. Its design has any seasonal cycles as covariates."""
    basis: InterventionBasis

    @cached_property
    def estimator(self) -> IntervalEstimator:
        fit = self.fit
        mean = _InterventionMean(
            fit.linearize(), self.basis, fit.coefficients[: self.basis.size], is_searched=False
        )
        return _InterventionEstimator(mean, fit.knot_limits)

    @cached_property
    def coefficients(self) -> Floats:
        """Generalised least-squares estimates, weighted by each error structure's likelihood."""
        if self.fit.perfect:
            return self.fit.coefficients
        mixture = self._compute_mixture(np.eye(len(self.fit.coefficients)))
        return mixture.weights @ mixture.centres

    def compute_intervals(self, rows: Floats, level: float) -> Floats:
        """(2, C) for (C, p) contrasts."""
        if self.fit.perfect:
            return np.tile(rows @ self.coefficients, (2, 1))
        batches = np.array_split(rows, -(-len(rows) // _MAX_CONTRASTS_IN_BATCH))
        return np.hstack([self._compute_mixture(part).compute_interval(level) for part in batches])

    def compute_pvalues(self, rows: Floats) -> Floats:
        """(C,), two-sided. A perfect fit has none."""
        if self.fit.perfect:
            return np.full(len(rows), np.nan)
        return self._compute_mixture(rows).compute_pvalues()

    def build_rows(self, x: Floats, covariates: Floats | None = None) -> Floats:
        """(n, p) for scaled ``x`` and the formula's covariates.

        With no ``covariates``, the rows give the trend: seasonal cycles are at zero, and the
        covariates are at their means over the treated rows.
        """
        design = self.fit.design
        if covariates is None:
            means = design.covariates[design.x > self.basis.knots[0]].mean(axis=0)
            means[design.formula_covariate_count :] = 0
            return self.basis.build_model_matrix(x, np.tile(means, (len(x), 1)))
        cycles = [cycle.build_columns(x).T for cycle in design.cycles]
        return self.basis.build_model_matrix(x, np.hstack([covariates, *cycles]))

    def remove_changes(self, rows: Floats) -> Floats:
        """``rows`` as they would be with no intervention."""
        untreated = rows.copy()
        untreated[:, self.basis.change_columns] = 0
        return untreated

    def build_change_rows(self) -> Floats:
        """The contrasts of the level change, and of any slope change per unit of the user's x."""
        rows = np.eye(len(self.fit.coefficients))[self.basis.change_columns]
        rows[1:] /= self.fit.axis.unit
        return rows

    def _compute_mixture(self, rows: Floats) -> Mixture:
        centred = rows.copy()
        centred[:, self.basis.size :] -= rows[:, :1] * self.fit.design.covariates.mean(axis=0)
        return self.estimator.compute_mixture(lambda knots: centred[None])


def fit_intervention(design: Design, basis: InterventionBasis, period: Period) -> InterventionModel:
    """Fit ``basis``, with the seasonal cycles that its residuals show."""
    fit = fit_basis(design, basis)
    if period is None or fit.perfect:
        return InterventionModel(replace(fit, period=None), basis)
    trend = basis.build_columns(design.x).T
    if cycles := add_seasonal_cycles(fit.linearize(), period, trend).cycles:
        completed = [_complete_cycle(design, cycle) for cycle in cycles]
        try:
            fit = fit_basis(reduce(Design.add_cycle, completed, design), basis)
        except InputError:  # the extra harmonics duplicate other columns, or cause separation
            fit = fit_basis(reduce(Design.add_cycle, cycles, design), basis)
    return InterventionModel(replace(fit, period=None), basis)


def _complete_cycle(design: Design, cycle: Cycle) -> Cycle:
    """``cycle`` with the higher harmonics too, up to a third as many columns as values of x.

    Harmonics that are kept only if they fit absorb noise, which narrows the intervals: in 36
    monthly values under AR(1) 0.5, that lowers coverage by about two percentage points.
    """
    values = np.unique(design.x)
    phase_count = round(cycle.period / (float(np.median(np.diff(values))) * design.axis.unit))
    count = min(phase_count - 1, 2 * min(_MIN_HARMONIC_COUNT, len(values) // 6))
    return replace(cycle, column_count=max(cycle.column_count, count))


def subtract_control(treated: PiecewiseFit, control: PiecewiseFit) -> Design:
    """The Gaussian design of the difference between two series with the same rows, on the link
    scale, with no seasonal cycle. For counts, the two sampling variances add."""
    first, second = treated.linearize(), control.linearize()
    weighting, count = first.weighting, first.formula_covariate_count
    if weighting.weights is not None and second.weighting.weights is not None:
        weighting = Weighting(1 / (1 / weighting.weights + 1 / second.weighting.weights))
    return replace(
        first,
        y=first.y - second.y,
        weighting=weighting,
        covariates=first.covariates[:, :count],
        covariate_names=first.covariate_names[:count],
        cycles=(),
    )
