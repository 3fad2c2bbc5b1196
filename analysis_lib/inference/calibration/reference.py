"""The two reference distributions for a searched knot: under a fitted error model, and under
errors that the user specifies."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from ...core.arrays import Floats
from ...core.interval_sets import Interval, extend_to_limits
from ...core.parallel import Workers
from ...models.covariance import INDEPENDENT, CovarianceStructure
from ...models.gls import GlsGrid
from ...models.linear import PiecewiseFit
from ..changes.line_tests import LineTests
from ..changes.null_distribution import NullDistribution
from ..changes.problem import Problem
from ..changes.statistics import OneKnotStatistic
from ..inversion import find_accepted_knots
from ..monte_carlo import draw_resamples
from .clamping import Bounds, fit_unclamped, shift_by_clamping
from .specified_errors import SimulatedNull


class ReferenceDistribution(Protocol):
    @property
    def observed(self) -> float: ...

    def draw_statistics(self, count: int, seed: int, workers: Workers) -> Floats:
        """The test statistic, in data sets with no break."""
        ...

    def draw_naive_ratios(self, count: int, seed: int) -> Floats:
        """In the same data sets, the fall in RSS from the best knot over the RSS that remains."""
        ...

    def find_accepted_knots(self, level: float, seed: int, workers: Workers) -> list[Interval]:
        """The scaled knots, within the range searched, that are not rejected."""
        ...


@dataclass(frozen=True)
class SpecifiedReference:
    """The naive statistic is the test statistic, and the set inverts a simulated test."""

    null: SimulatedNull
    fit: PiecewiseFit
    _draws: dict[tuple[int, int], Floats] = field(default_factory=dict)

    @property
    def _line_knot(self) -> float | None:
        """The knot at which a threshold shape is one sloping line."""
        flat_segments = self.fit.basis.flat_segments
        return self.fit.design.x[-flat_segments[0]] if flat_segments else None

    @cached_property
    def observed(self) -> float:
        path, residuals = self.null.path, self.null.residuals[None]
        reduction = path.compute_max_reduction(residuals)[0]
        if self._line_knot is not None:
            line = path.hinges.build_points(np.array([self._line_knot]))
            reduction -= line.compute_max_reduction(residuals)[0]
        # A best knot that is the line itself is no evidence, whatever the rounding.
        ratio = float(reduction * self.null.scale)
        return ratio if ratio > 1e-9 else -np.inf

    def draw_statistics(self, count: int, seed: int, workers: Workers) -> Floats:
        if (count, seed) not in self._draws:
            self._draws[count, seed] = self.null.simulate(self._line_knot, count, seed, workers)
        return self._draws[count, seed]

    def draw_naive_ratios(self, count: int, seed: int) -> Floats:
        return self.draw_statistics(count, seed, 1)

    def find_accepted_knots(self, level: float, seed: int, workers: Workers) -> list[Interval]:
        intervals = find_accepted_knots(self.null, level, seed, workers)
        # Past the outermost knots that were tried, the data cannot reject what they accept there.
        path = self.null.path
        return extend_to_limits(intervals, path.low[0], path.high[-1], self.fit.knot_limits)


@dataclass(frozen=True)
class RobustReference:
    """A likelihood ratio that fits the errors too. The set is that of ``fit.estimates``."""

    problem: Problem
    fit: PiecewiseFit
    tests: LineTests
    bounds: Bounds | None

    @cached_property
    def distribution(self) -> NullDistribution:
        distribution = self.tests.one_bend
        if self.fit.basis.has_plateau:
            # The statistic now depends on the line's slope, so the draws must have it.
            grid = distribution.statistic.grid
            statistic = self._build_statistic(grid.structures, grid.spread_slopes)
            line = self.tests.series.y @ grid.linear.T @ grid.linear
            distribution = NullDistribution(statistic, distribution.noise, line)
        if self.bounds is None:
            return distribution
        design, projection = self.problem.design, self.problem.line.projection
        moments = fit_unclamped(
            design, projection.compute_residuals, self.problem.line.df_resid, self.bounds
        )
        mean = moments[0] + shift_by_clamping(*moments, self.bounds)
        return replace(distribution, mean=self.tests.series.condense(mean[None])[0])

    @property
    def observed(self) -> float:
        observed = self.distribution.observed
        return -np.inf if abs(observed) < 1e-9 else observed

    def draw_statistics(self, count: int, seed: int, workers: Workers) -> Floats:
        return self.distribution.draw(count, seed, workers)

    def draw_naive_ratios(self, count: int, seed: int) -> Floats:
        statistic = self._build_statistic((INDEPENDENT,), 0.0)
        # Rows hold more scatter than their units do, and the naive test counts all of it.
        row_rss = self.problem.line.rss - statistic.compute_rss(self.tests.series.y[None])[0][0, 0]
        simulate = partial(_compute_naive_ratios, self.distribution, statistic, max(row_rss, 0))
        return draw_resamples(simulate, count, width=self.distribution.width, rng=seed)

    def find_accepted_knots(self, level: float, seed: int, workers: Workers) -> list[Interval]:
        return self.fit.inference.compute_knot_set(0, level)

    def _build_statistic(
        self, structures: tuple[CovarianceStructure, ...], spread_slopes: Floats | float
    ) -> OneKnotStatistic:
        series, bends, basis = self.tests.series, self.tests.bends, self.fit.basis
        if not basis.has_plateau:
            grid = GlsGrid(series, self.tests.linear, structures, spread_slopes)
            return OneKnotStatistic(grid, bends.build_columns(series), bends.is_continuous)
        grid = GlsGrid(series, series.build_linear_part(0), structures, spread_slopes)
        flat_end = np.clip(series.x[[0, -1]][basis.flat_segments[0]], *self.fit.knot_limits)
        positions = np.union1d(bends.positions, [flat_end] if bends.is_continuous else [])
        columns = series.embed(basis.build_columns(series.x, positions[:, None])[..., 1])
        return OneKnotStatistic(grid, columns, bends.is_continuous, series.embed(series.x))


def _compute_naive_ratios(
    distribution: NullDistribution,
    statistic: OneKnotStatistic,
    row_rss: float,
    rng: np.random.Generator,
    size: int,
) -> Floats:
    (null,), (alternative,) = statistic.compute_rss(distribution.draw_responses(rng, size)[0])
    return (null - alternative) / (alternative + row_rss)
