"""Set up the tests of one straight line: against a knot, against any change, and beside drift."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.arrays import Floats, divide_or_zero, sum_squares
from ...core.subspaces import orthogonalize
from ...data.design import Design
from ...models.covariance import UNIT_ROOT, ArmaErrors, CovarianceStructure
from ...models.error_model import MeanFunction, select_structures
from ...models.gls import GlsGrid, subtract_reduction
from ...models.series import Series, build_series
from ...models.spread import (
    CHI_SQUARED_99,
    SPREAD_SLOPES,
    compute_spread_deviances,
    estimate_spread_slope,
)
from ...search.dictionary import ChangeDictionary, build_dictionary
from ...search.options import KnotSearch
from .candidates import CandidateFinder
from .noise import NULL_WEIGHT, NoiseModel, fit_noise, select_predictor, select_structure
from .null_distribution import NullDistribution
from .statistics import AnyChangeStatistic, OneKnotStatistic

# A longer series is tested on the means of runs, which keeps the cost of a resample bounded.
MAX_TEST_UNITS = 100
# Neighbouring hinges are nearly collinear, and the arcs between them are searched too.
_MAX_TEST_BENDS = 32


def _build_test_dictionary(
    design: Design, series: Series, search: KnotSearch, max_units: int
) -> ChangeDictionary:
    max_steps = 3 * max_units // 2  # one for each unit of the longest unmerged series
    return build_dictionary(design, series, search, _MAX_TEST_BENDS, max_steps)


@dataclass(frozen=True)
class LineTests:
    """The null distributions of the tests, for a series and the (p, m) linear part under test."""

    series: Series
    linear: Floats
    dictionary: ChangeDictionary

    @classmethod
    def from_design(
        cls, design: Design, search: KnotSearch, max_units: int = MAX_TEST_UNITS
    ) -> "LineTests":
        series = build_series(design, max_units)
        dictionary = _build_test_dictionary(design, series, search, max_units)
        return cls(series, series.build_linear_part(), dictionary)

    @classmethod
    def from_mean(cls, mean: MeanFunction, search: KnotSearch) -> "LineTests":
        """The tests for a change beyond those that ``mean`` has."""
        series = mean.build_series(MAX_TEST_UNITS)
        dictionary = _build_test_dictionary(mean.design, series, search, MAX_TEST_UNITS)
        return cls(series, mean.build_linear_part(series), dictionary)

    @cached_property
    def structures(self) -> tuple[CovarianceStructure, ...]:
        return select_structures(self.series, self.linear)

    @cached_property
    def has_drift_rival(self) -> bool:
        """Can drift along x imitate a change? Along another column it is only noise."""
        return self.series.follows_x and any(structure.is_drift for structure in self.structures)

    @cached_property
    def spread_slope(self) -> float:
        """That of the line's residuals, unless the residuals from the best bend reject it: a strong
        bend near one end leaves large residuals there, and must not be weighted away."""
        series, grid = self.series, GlsGrid(self.series, self.linear, self.structures)
        index = grid.compute_deviance(grid.rss).argmin()
        slope = estimate_spread_slope(series, self.linear, self.structures[index])
        if not slope or not len(columns := self.bends.build_columns(series)):
            return slope
        reductions = (grid.build_directions(columns) @ grid.residuals[..., None])[..., 0] ** 2
        index = grid.compute_deviance(subtract_reduction(grid.rss, reductions.max(axis=1))).argmin()
        bent = np.vstack([self.linear, columns[reductions[index].argmax()]])
        deviances = compute_spread_deviances(series, bent, self.structures[index])
        is_rejected = deviances[slope == SPREAD_SLOPES] > deviances.min() + CHI_SQUARED_99
        return estimate_spread_slope(series, bent, self.structures[index]) if is_rejected else slope

    @cached_property
    def bends(self) -> ChangeDictionary:
        return self.dictionary.select(~self.dictionary.is_step)

    @cached_property
    def autoregressive_grid(self) -> GlsGrid:
        """Stationary errors, and an autoregression of any strength. Drift plus noise is left out,
        since it would imitate a bend."""
        return self.build_grid(
            [s for s in self.structures if not self._is_rival(s) or s.parameter_count == 1]
        )

    @cached_property
    def stationary_grid(self) -> GlsGrid:
        return self.build_grid([s for s in self.structures if not self._is_rival(s)])

    @cached_property
    def full_grid(self) -> GlsGrid:
        return self.build_grid(self.structures)

    @cached_property
    def one_bend(self) -> NullDistribution:
        """One bend, where the errors may be an autoregression of any strength. The statistic does
        not try a random walk, which would absorb most of a strong bend, but a draw may be one."""
        noise_grid = self.autoregressive_grid
        noise = self.estimate_noise(noise_grid, 1.5, 0.0)
        grid = self.build_grid([s for s in noise_grid.structures if not self._is_walk(s)], noise)
        columns = self.bends.build_columns(self.series)
        statistic = OneKnotStatistic(grid, columns, self.bends.is_continuous)
        return NullDistribution(statistic, noise, None, self._build_identity("bend"))

    @cached_property
    def any_change(self) -> NullDistribution:
        """Any change, where the errors are stationary."""
        noise = self.estimate_noise(self.stationary_grid, 2, NULL_WEIGHT)
        grid = self.build_grid(self.stationary_grid.structures, noise)
        statistic = AnyChangeStatistic(grid, self.dictionary)
        return NullDistribution(statistic, noise, None, self._build_identity("any"))

    @cached_property
    def against_drift(self) -> NullDistribution:
        """Any change, where the errors are the drift that fits the line best."""
        grid = self.full_grid
        is_drift = [structure.is_drift for structure in self.structures]
        index = np.where(is_drift, grid.compute_deviance(grid.rss), np.inf).argmin()
        # To a random walk, a step is an outlying innovation. Drift with heavy tails would
        # therefore explain every step, so the rival is normal drift.
        noise = fit_noise(grid, int(index), grid.rss)
        statistic = AnyChangeStatistic(grid, self.dictionary)
        return NullDistribution(statistic, noise, None, self._build_identity("any"))

    def build_grid(
        self, structures: Sequence[CovarianceStructure], noise: NoiseModel | None = None
    ) -> GlsGrid:
        """An outlier of ``noise`` at either end of x is fitted by itself. A bend could fit it
        exactly, and would then outweigh any true change in the data and in every resample."""
        linear, x = self.linear, self.series.x
        if noise is not None and noise.outlier is not None:
            position = x[np.abs(noise.outlier).argmax()]
            if position in (x.min(), x.max()):
                linear = np.vstack([linear, noise.outlier])
        return GlsGrid(self.series, linear, structures, self.spread_slope)

    def estimate_noise(
        self, grid: GlsGrid, parameter_count: float, null_weight: float
    ) -> NoiseModel:
        """The noise beside each structure's own best bend.

        The restricted likelihood counts ``parameter_count`` for the bend: 1 for its size, and up
        to 1 for its position. A larger count estimates a higher correlation.
        """
        columns = orthogonalize(self.bends.build_columns(self.series), grid.linear)
        if not len(columns):
            index = select_structure(grid, grid.rss, 0.0, null_weight)
            return fit_noise(grid, index, grid.rss, select_predictor(grid, index))
        whitened = grid.residualize(columns)
        information = sum_squares(whitened)
        reductions = divide_or_zero(
            (whitened @ grid.residuals[..., None])[..., 0] ** 2, information
        )
        best = np.arange(len(reductions)), reductions.argmax(axis=1)
        rss = subtract_reduction(grid.rss, reductions[best])
        restriction = parameter_count * np.log(information[best].clip(min=1e-300) / rss)
        rss *= grid.df / max(grid.df - 2, 1)
        if grid.within_df and not any(structure.is_serial for structure in grid.structures):
            # A bend fitted to a few means absorbs much of any error that their replicates share,
            # so its variance is taken from the line.
            rss, restriction = grid.rss, np.zeros_like(rss)
        index = select_structure(grid, rss, restriction, null_weight)
        bend = columns[[best[1][index]]]
        noise = fit_noise(grid, index, rss, select_predictor(grid, index, bend))
        if noise.is_normal:
            return noise
        # The steep end of a curve looks like a run of outliers, and costs more to try.
        finder = CandidateFinder(grid, self.linear, self.dictionary, (-np.inf, np.inf), 1)
        if (curve := finder.find_curve()) is None:
            return noise
        curve_columns = self.series.embed(curve.basis.build_columns(self.series.x).T[2:])
        return fit_noise(grid, index, rss, select_predictor(grid, index, bend, curve_columns))

    def _is_rival(self, structure: CovarianceStructure) -> bool:
        return structure.is_drift and self.has_drift_rival

    def _is_walk(self, structure: CovarianceStructure) -> bool:
        is_unit_root = isinstance(structure, ArmaErrors) and structure.correlation == UNIT_ROOT
        return is_unit_root and self.has_drift_rival

    def _build_identity(self, name: str) -> tuple[object, ...]:
        changes = self.dictionary
        positions = changes.positions.tobytes(), changes.is_step.tobytes()
        return name, self.series.follows_x, *positions, changes.separation, changes.is_continuous
