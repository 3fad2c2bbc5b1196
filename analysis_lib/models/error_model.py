"""Choose an error model for a fitted mean function."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Floats
from ..data.design import Design
from .basis import Basis
from .covariance import INDEPENDENT, OVERDISPERSED, UNIT_ROOT, ArmaErrors, CovarianceStructure
from .error_structures import propose_structures
from .gls import GlsGrid
from .series import MAX_ROW_LEVEL_UNITS, Series, build_series
from .spread import CHI_SQUARED_99, estimate_spread_slope

MAX_FIT_UNITS = 256
"""A longer series is described on the means of runs, which are cut at the knots."""

# Searches for several changes are run under no, moderate and extreme dependence.
_ANCHORS = (INDEPENDENT, OVERDISPERSED, ArmaErrors(0.55, 1.0), ArmaErrors(UNIT_ROOT, 1.0))
_NEGLIGIBLE_DEVIANCE = 20.0
_MAX_WHITENED_LENGTH = 10_000  # structures times units, where units cannot be merged


def select_structures(series: Series, linear: Floats) -> tuple[CovarianceStructure, ...]:
    """The structures to fit beside a change along x.

    Errors that follow a time or groups cannot be confused with a change, so they are judged once,
    beside a flexible curve in x, and only the plausible structures are kept, the best first.
    """
    structures = propose_structures(series)
    if series.follows_x:
        return structures
    count = min(12, (series.size - len(linear)) // 4, len(np.unique(series.x)) - 2)
    cosines = np.cos(np.pi * np.arange(2, count + 2)[:, None] * (series.x_ranks + 0.5))
    grid = GlsGrid(series, np.vstack([linear, series.embed(cosines)]), structures)
    deviances = grid.compute_deviance(grid.rss)
    order = np.argsort(deviances, kind="stable")[: max(2, _MAX_WHITENED_LENGTH // series.size)]
    return tuple(
        structures[i] for i in order if deviances[i] < deviances.min() + _NEGLIGIBLE_DEVIANCE
    )


def select_anchors(grid: GlsGrid) -> list[int]:
    """The indices of the structures under which to search for several changes."""
    if not grid.series.follows_x:
        return [0]
    return [index for index, structure in enumerate(grid.structures) if structure in _ANCHORS]


@dataclass(frozen=True)
class MeanFunction:
    """A basis with its coefficients, fitted to a Gaussian (or linearised) design."""

    design: Design
    basis: Basis
    coefficients: Floats
    """Of the basis alone."""
    is_searched: bool

    def build_series(self, max_units: int = MAX_FIT_UNITS) -> Series:
        """A series whose units lose none of this function's curvature."""
        design = self.design
        trend = self.basis.build_columns(design.x) @ self.coefficients
        series = build_series(replace(design, y=design.y - trend), max_units, self.basis.knots)
        return replace(series, y=series.y + self.coefficients @ self.build_columns(series))

    def build_columns(self, series: Series, knots: Floats | None = None) -> Floats:
        """(..., size, m)."""
        return series.embed(self.basis.build_columns(series.x, knots).mT)

    def build_tangents(self, series: Series) -> Floats:
        """(searched knots, m): how the function changes as each knot moves. 0 for a step."""
        if not self.is_searched or not len(self.basis.knots):
            return np.empty((0, series.size))
        basis = self.basis
        tangents = basis.differentiate_knots(
            lambda knots: basis.build_columns(series.x, knots), self.coefficients
        )
        return series.embed(tangents.T * ~basis.is_step[:, None])

    def build_linear_part(self, series: Series) -> Floats:
        """(p, m): the basis, the covariates and the tangents."""
        return np.vstack(
            [self.build_columns(series), series.covariates, self.build_tangents(series)]
        )


@dataclass(frozen=True)
class ErrorModel:
    """The error structure and the spread that a mean function's residuals support."""

    structure: CovarianceStructure
    spread_slope: float
    dispersion: float
    """The variance between units, as a multiple of what independent rows would give."""

    @property
    def is_independent(self) -> bool:
        """Is least squares the efficient estimator?"""
        return self.structure in (INDEPENDENT, OVERDISPERSED) and self.spread_slope == 0


def select_error_model(mean: MeanFunction, max_units: int = MAX_ROW_LEVEL_UNITS) -> ErrorModel:
    """Choose by Schwarz's criterion, so that a feature is named only on clear evidence.

    Intervals do not rest on this choice: they average over all the structures.
    """
    series = mean.build_series(max_units)
    linear = mean.build_linear_part(series)
    penalty = max(math.log(series.unit_count), CHI_SQUARED_99)

    def select(
        structures: tuple[CovarianceStructure, ...], spread_slope: float
    ) -> tuple[CovarianceStructure, float]:
        grid = GlsGrid(series, linear, structures, spread_slope, penalty)
        index = grid.compute_deviance(grid.rss).argmin()
        between, within, _ = grid.estimate_variances(grid.rss)
        return structures[index], float(between[index] / within[index])

    structures = propose_structures(series)
    structure, dispersion = select(structures, 0.0)
    if spread_slope := estimate_spread_slope(series, linear, structure, CHI_SQUARED_99):
        structure, dispersion = select(structures, spread_slope)
    if isinstance(structure, ArmaErrors) and 0 < structure.correlation < UNIT_ROOT:
        correlations = np.append(np.arange(1, 20) / 20, 0.98).tolist()
        finer = tuple(replace(structure, correlation=value) for value in correlations)
        structure, dispersion = select(finer, spread_slope)
    return ErrorModel(structure, spread_slope, dispersion)
