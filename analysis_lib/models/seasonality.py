"""Find seasonal cycles, and add them to a design as covariates."""

from dataclasses import replace
from numbers import Real
from typing import Literal, NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError
from ..data.axis import SECONDS_IN_DAY
from ..data.dependence import Cycle
from ..data.design import Design
from .covariance import INDEPENDENT
from .error_structures import propose_structures
from .gls import GlsGrid, compute_parameter_penalty, subtract_reduction
from .series import MAX_ROW_LEVEL_UNITS, build_series

Period = Literal["auto"] | float | None

DAYS_IN_YEAR = 365.25
_DATE_PERIODS = (1.0, 7.0, DAYS_IN_YEAR / 12, DAYS_IN_YEAR)
# A whole number may count quarters, days, months, hours, half-hours, weeks, minutes or seconds.
_INTEGER_PERIODS = (
    *(4.0, 7.0, 12.0, 24.0, 48.0, DAYS_IN_YEAR / 7, 168.0, DAYS_IN_YEAR, 1440.0),
    *(days * SECONDS_IN_DAY for days in (1.0, 7.0, DAYS_IN_YEAR)),
)
_FRACTIONAL_PERIODS = (1.0,)  # fractional years, or fractional days
_MIN_CYCLE_COUNT = 1.95  # two cycles, less a few missing rows
_MIN_SAMPLES_IN_CYCLE = 3.5  # quarterly data, whose quarters differ in length
_MAX_COLUMNS = 24
_MAX_FULL_GRID_UNITS = 2000
_CHANCE_BACKGROUND = 2.5  # the 99th percentile of the mean of 8 squared standard normals


class _Selection(NamedTuple):
    cycle: Cycle
    likelihood_ratio: float
    penalty: float


def add_seasonal_cycles(
    design: Design,
    period: Period,
    trend: Floats | None = None,
    *,
    shortlist: list[float] | None = None,
) -> Design:
    """The Gaussian ``design``, with the harmonics of each cycle that it has as covariates.

    ``"auto"`` tries the calendar's periods, and keeps those that lower Schwarz's criterion. A
    number is always kept, and only its harmonics are chosen. The errors may be correlated or
    drift, so an unmodelled change is not taken for a cycle. ``trend`` is any (k, n) columns of a
    mean function that is already known. A ``shortlist`` replaces the calendar's periods.
    """
    remaining = get_candidate_periods(design, period) if shortlist is None else list(shortlist)
    trend = np.empty((0, design.n)) if trend is None else trend
    while remaining:
        series = build_series(design, MAX_ROW_LEVEL_UNITS)
        linear = np.vstack([series.build_linear_part(), series.embed(series.average(trend))])
        grid = GlsGrid(series, linear, propose_structures(series))
        if series.size > _MAX_FULL_GRID_UNITS:  # the line's own best structure is then clear
            best = grid.structures[grid.compute_deviance(grid.rss).argmin()]
            grid = GlsGrid(series, linear, list(dict.fromkeys([INDEPENDENT, best])))
        selections = [_select_harmonics(design, grid, candidate) for candidate in remaining]
        selections.sort(key=lambda selection: selection.penalty - selection.likelihood_ratio)
        accepted = (
            cycle
            for cycle, ratio, penalty in selections
            if period != "auto"
            or (ratio > penalty and ratio > penalty * _measure_background(design, grid, cycle))
        )
        cycle = next(accepted, None)
        if cycle is None or cycle.column_count == 0:
            break
        design = design.add_cycle(cycle)
        remaining.remove(cycle.period)
    return design


def get_candidate_periods(design: Design, period: Period) -> list[float]:
    if period is None:
        return []
    axis, time = design.time_column.axis, np.unique(design.time_column.values)
    gap = float(np.median(np.diff(time))) * axis.unit
    span = (time[-1] - time[0]) * axis.unit + gap
    if isinstance(period, Real) and not isinstance(period, bool):
        if not 2 * gap <= float(period) <= span / 1.5:
            unit = " days" if axis.is_dates else ""
            raise InputError(
                f"period={period!r} cannot be fitted along {axis.name!r}. It must be from two "
                f"sampling intervals ({2 * gap:g}{unit}) to two thirds of the span "
                f"({span / 1.5:g}{unit})."
            )
        return [float(period)]
    if not isinstance(period, str) or period != "auto":
        raise InputError(
            f"period must be 'auto', None, or a length in units of {axis.name!r} (days, for "
            f"dates), not {period!r}."
        )
    periods: tuple[float, ...] = _DATE_PERIODS
    if not axis.is_dates:
        is_integer = not ((time - time[0]) * axis.unit % 1).any()
        periods = _INTEGER_PERIODS if is_integer else _FRACTIONAL_PERIODS
    return [p for p in periods if _MIN_SAMPLES_IN_CYCLE * gap <= p <= span / _MIN_CYCLE_COUNT]


def _select_harmonics(design: Design, grid: GlsGrid, period: float) -> _Selection:
    """The cycle of this period whose harmonics give the lowest criterion."""
    time = design.time_column
    gap = np.median(np.diff(np.unique(time.values))) * time.axis.unit
    count = max(0, min(_MAX_COLUMNS, round(period / gap) - 1, int(grid.df) - 4))
    cycle = Cycle(period, time.axis, float(time.values.min()), count)
    if count == 0:
        return _Selection(cycle, 0, np.inf)
    columns = cycle.build_columns(time.values)
    # A column that is zero at every sampled phase holds only rounding error.
    columns *= np.abs(columns).max(axis=1, keepdims=True) > 1e-6
    ratios, rank = _compute_likelihood_ratios(grid, columns)
    counts = np.arange(1, count + 1)
    penalties = compute_parameter_penalty(grid, counts + 1)  # the period is a parameter too
    # Harmonics are added whole, as far as the sampled phases and the covariates determine them.
    penalties[(counts > rank) | ((counts % 2 == 1) & (counts < rank))] = np.inf
    best = int((ratios - penalties).argmax())
    return _Selection(
        replace(cycle, column_count=min(best + 1, rank)), ratios[best], penalties[best]
    )


def _measure_background(design: Design, grid: GlsGrid, cycle: Cycle) -> float:
    """How far the nearest other Fourier frequencies fit better than chance allows, or 1.

    It exceeds 1 where the trend is smoother than any error structure, so that every slow cycle
    would appear to fit. A true cycle stands out from that background.
    """
    time = design.time_column
    span = np.ptp(time.values) * time.axis.unit
    cycle_counts = span / cycle.period + np.array([-2, -1, 1, 2])
    neighbours = [
        replace(cycle, period=span / cycle_count, column_count=2).build_columns(time.values)
        for cycle_count in cycle_counts[cycle_counts > 0.5]
    ]
    ratios = [_compute_likelihood_ratios(grid, columns)[0][1] for columns in neighbours]
    return max(1.0, float(np.mean(ratios)) / 2 / _CHANCE_BACKGROUND)


def _compute_likelihood_ratios(grid: GlsGrid, columns: Floats) -> tuple[Floats, int]:
    """The fall in deviance from the first 1, 2, ... of the (k, n) columns; and how many of the
    leading columns are linearly independent."""
    directions = grid.build_directions(grid.series.embed(grid.series.average(columns)))
    factor = np.linalg.cholesky(directions @ directions.mT + 1e-10 * np.eye(len(columns)))
    coordinates = np.linalg.solve(factor, directions @ grid.residuals[..., None])[..., 0]
    rss = subtract_reduction(grid.rss[:, None], np.cumsum(coordinates**2, axis=1))
    ratios = grid.compute_deviance(grid.rss).min() - grid.compute_deviance(rss).min(axis=0)
    return ratios, int(np.cumprod(np.diag(factor[0]) > 1e-3).sum())
