"""When did the trend in a rate turn, and by what percentage a year did it change?"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Floats
from ..core.errors import InputError, check_count, check_level
from ..core.result import Result
from ..data.axis import Position
from ..data.design import Design
from ..inference.changes.problem import Problem
from ..inference.monte_carlo import Seed, resolve_seed
from ..models.linear import PiecewiseFit
from ..models.results import DesignResult
from ..models.seasonality import DAYS_IN_YEAR, Period
from .rates_input import RateData, encode_periods, read_rate_data
from .rates_selection import JoinpointSelection, build_joinpoint_search, resolve_max_knots
from .verdict import gather_evidence

_LEVEL = 0.95
_COLUMNS = ["estimate", "low", "high"]


@dataclass(frozen=True, repr=False, eq=False)
class AveragePercentChange(Result):
    """The average annual percent change over a period, with an interval."""

    JSON_MEMBERS = ("start", "end", "estimate", "low", "high", "level")

    analysis: "RateAnalysis"
    start: Position
    """The beginning of the period."""
    end: Position
    """Its end."""
    estimate: float
    """The steady percentage a year that would give the same total change as the fitted trend."""
    low: float
    """The lower end of the interval."""
    high: float
    """The upper end."""
    level: float
    """The interval's confidence level."""


@dataclass(frozen=True, repr=False, eq=False)
class RateAnalysis(DesignResult):
    """A trend in rates, as joined straight lines on the log scale."""

    JSON_MEMBERS = (
        *("formula", "kind", "nobs", "n_dropped", "excluded", "n_knots", "max_knots", "knots"),
        *("segments", "trends", "aapc", "jumps", "estimates", "pvalue", "criteria"),
        *("rival_counts", "best", "plausible", "step_positions", "outliers"),
        *("error_model", "dispersion", "fitted"),
    )
    OTHER_MEMBERS = ("compute_aapc",)

    data: RateData
    selection: JoinpointSelection
    fit: PiecewiseFit
    is_count_given: bool

    @property
    def design(self) -> Design:  # type: ignore[override]
        return self.fit.design

    @property
    def formula(self) -> str:
        """The formula as given."""
        return self.design.formula

    @property
    def kind(self) -> str:
        """What the response is: ``counts``, ``rates with standard errors`` or ``rates``."""
        return self.data.kind

    @property
    def excluded(self) -> tuple[Position, ...]:
        """The values of x that ``exclude`` left out."""
        return self._decode_positions(np.unique(self.data.excluded_x))

    @property
    def knots(self) -> tuple[Position, ...]:
        """The joinpoints. Each is a value of x in the data, and belongs to both its segments."""
        return self.fit.knots

    @property
    def n_knots(self) -> int:
        """The number of joinpoints."""
        return len(self.knots)

    @property
    def max_knots(self) -> int:
        """The most that were considered."""
        return self.selection.max_knots

    @property
    def pvalue(self) -> float:
        """For one steady percent change, against any change in it. It allows for the search.
        NaN if no joinpoint was considered, or the rates have no scatter."""
        selection = self.selection
        return selection.evidence.any_change.pvalue if selection.is_testable else math.nan

    @property
    def criteria(self) -> pd.Series:
        """Schwarz's criterion for each number of joinpoints, less that for none."""
        return pd.Series(self.selection.criteria, name="criterion").rename_axis("n_knots")

    @property
    def rival_counts(self) -> tuple[int, ...]:
        """Other numbers of joinpoints that the data support about as well as the one chosen."""
        return () if self.is_count_given else self.selection.rival_counts

    @property
    def best(self) -> str:
        """The best-supported of ``line``, ``bend``, ``step``, ``curve`` and ``drift`` on the log
        scale, as in :func:`analyse_breakpoint`. Joinpoints only approximate a step or a curve."""
        return self.selection.verdict.best

    @property
    def plausible(self) -> tuple[str, ...]:
        """``best``, and its rivals that the data do not rule out. Empty for one steady trend."""
        return self.selection.verdict.plausible

    @property
    def step_positions(self) -> tuple[Position, ...]:
        """If ``best`` is ``step``: the first x after each step, as ``jump`` would take it."""
        if self.best != "step":
            return ()
        scores, x = self.selection.evidence.scores, self.design.x
        basis = scores.locate_steps(scores.candidates["step"])
        return self._decode_positions(
            x[np.searchsorted(x, basis.knots[basis.is_step], side="right")]
        )

    @property
    def outliers(self) -> tuple[Position, ...]:
        """Periods far from the trend. They stay in the fit, but earn no joinpoint of their own."""
        return self._decode_positions(self.selection.outliers)

    @property
    def error_model(self) -> str:
        """The error model that the residuals support, in words."""
        return self.fit.error_model

    @property
    def dispersion(self) -> float:
        """The variance about the trend, as a multiple of what the counts or the standard errors
        imply. For rates alone, the variance of the logarithms."""
        return self.fit.dispersion

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """Each knot, height, slope, slope change and known jump, with a 95% interval.

        All but the knots are on the log scale, and slopes are per year. The interval of a knot is
        widened to values of x in the data.
        """
        fit, values = self.fit, np.unique(self.design.x)
        rows = {str(name): list(row) for name, row in fit.estimates.iterrows()}
        for name in rows:
            if name.startswith("slope"):
                rows[name] = [value * self._units_per_year for value in rows[name]]
        for number in range(1, self.n_knots + 1):
            knot, low, high = rows[f"knot {number}"]
            # A date is decoded to the microsecond, which may move it across a value of x.
            low, high = self.axis.encode([low, high]) + np.array([1e-9, -1e-9])
            indices = np.searchsorted(values, low, "right") - 1, np.searchsorted(values, high)
            rows[f"knot {number}"] = [
                knot,
                *self._decode_positions(values.take(indices, mode="clip")),
            ]
        if len(self.data.jumps):
            heights = self._compute_log_rates(fit.basis.knots).T.tolist()
            rows |= {f"height {index + 1}": row for index, row in enumerate(heights)}
            contrasts = np.eye(len(fit.coefficients))[fit.basis.size :][self.data.jump_columns]
            jumps = self._estimate_contrasts(
                lambda knots: np.broadcast_to(contrasts, (len(knots), *contrasts.shape)), _LEVEL
            )
            rows |= {f"jump {index + 1}": row for index, row in enumerate(jumps.T.tolist())}
        return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="quantity"), _COLUMNS)

    @property
    def segments(self) -> pd.DataFrame:
        """Each segment's ``start`` and ``end``, its annual percent change ``apc``, and ``low`` and
        ``high`` of a 95% interval, which allows for the search for the knots."""
        ends = self._decode_positions(self.fit.segment_ends)
        apc, low, high = _convert_to_percent(self._select_estimates("slope", len(ends) - 1))
        table = {"start": ends[:-1], "end": ends[1:], "apc": apc, "low": low, "high": high}
        return pd.DataFrame(table, index=pd.RangeIndex(1, len(ends), name="segment"))

    @property
    def trends(self) -> tuple[str, ...]:
        """For each segment: ``rising`` or ``falling`` if its interval excludes zero, or else
        ``no clear trend``."""
        return tuple(
            "rising" if low > 0 else "falling" if high < 0 else "no clear trend"
            for low, high in self.segments[["low", "high"]].to_numpy()
        )

    @property
    def jumps(self) -> pd.DataFrame:
        """For each known jump: its ``position``, and the ``ratio`` of the rate after it to the rate
        before, with ``low`` and ``high`` of a 95% interval."""
        positions = self._decode_positions(self.data.jumps)
        ratio, low, high = np.exp(self._select_estimates("jump", len(positions)))
        return pd.DataFrame({"position": positions, "ratio": ratio, "low": low, "high": high})

    @cached_property
    def fitted(self) -> pd.DataFrame:
        """For each value ``x``: the ``observed`` rate, and the ``fitted`` trend with ``low`` and
        ``high`` of a pointwise 95% band. For counts, rates are per unit of exposure. Rows that
        share an x are pooled. With covariates, all are standardised to the mix of the whole table.
        The trend leaves out any seasonal cycle."""
        design, fit, count = self.design, self.fit, self.data.jump_columns.start
        values, indices = np.unique(design.x, return_inverse=True)
        covariates = design.covariates[:, :count] - design.covariates[:, :count].mean(axis=0)
        relative_rates = np.exp(covariates @ fit.coefficients[fit.basis.size :][:count])
        scale = np.average(relative_rates, weights=design.denominators)
        totals = np.bincount(indices, self.data.rates * design.denominators)
        observed = scale * totals / np.bincount(indices, relative_rates * design.denominators)
        with np.errstate(over="ignore"):
            fitted, low, high = scale * np.exp(self._compute_log_rates(values))
        table = {"x": self._decode_positions(values), "observed": observed, "fitted": fitted}
        return pd.DataFrame(table | {"low": low, "high": high})

    @cached_property
    def aapc(self) -> AveragePercentChange:
        """The average annual percent change over the whole series."""
        return self.compute_aapc()

    def compute_aapc(
        self, start: Any = None, end: Any = None, *, level: float = _LEVEL
    ) -> AveragePercentChange:
        """The average annual percent change from ``start`` to ``end``, by default the ends of the
        data. Each segment's log slope counts in proportion to its length within that period, and a
        known jump does not count. The interval allows for the search for the knots."""
        fit, period = self.fit, self._encode_period(start, end)
        years = np.ptp(period) * self.axis.unit / self._units_per_year
        covariates = np.zeros((2, len(self.design.covariate_names)))

        def build_rows(knots: Floats) -> Floats:
            return np.diff(fit.basis.build_model_matrix(period, covariates, knots), axis=-2) / years

        slope = self._estimate_contrasts(build_rows, check_level(level))[:, 0]
        overlaps = np.diff(fit.segment_ends.clip(*period)) > 0
        if (
            fit.separated
            and np.isinf(self._select_estimates("slope", len(overlaps))[1, overlaps]).any()
        ):
            slope[1:] = -np.inf, np.inf
        estimate, low, high = _convert_to_percent(slope).tolist()
        first, last = self._decode_positions(period)
        return AveragePercentChange(self, first, last, estimate, low, high, level)

    @property
    def _units_per_year(self) -> float:
        return DAYS_IN_YEAR if self.axis.is_dates else 1.0

    def _decode_positions(self, scaled: Floats) -> tuple[Position, ...]:
        return tuple(map(self.axis.decode, scaled))

    def _select_estimates(self, name: str, count: int) -> Floats:
        """(3, count): the estimates and interval ends of rows "name 1", "name 2", ..."""
        labels = [f"{name} {index + 1}" for index in range(count)]
        return self.estimates.loc[labels].to_numpy(dtype=float).T

    def _encode_period(self, start: Any, end: Any) -> Floats:
        design, period = self.design, self.design.x[[0, -1]]
        for side, (name, value) in enumerate({"start": start, "end": end}.items()):
            if value is None:
                continue
            bounds = np.concatenate(encode_periods(self.axis, value, name))
            if len(bounds) != 2 or bounds[1] < design.x[0] or bounds[0] > design.x[-1]:
                raise InputError(
                    f"{name}={value!r} must be one value within the data, which run "
                    f"{design.axis.describe_range(design.x)}."
                )
            period[side] = bounds[side].clip(design.x[0], design.x[-1])
        if period[0] >= period[1]:
            first, last = (design.axis.describe_position(value) for value in period)
            raise InputError(f"start ({first}) must come before end ({last}).")
        return period

    def _estimate_contrasts(self, build_rows: Callable[[Floats], Floats], level: float) -> Floats:
        """(3, C): the values and interval ends of contrasts that do not involve the intercept."""
        fit = self.fit
        values = build_rows(fit.basis.knots[None])[0] @ fit.coefficients
        if fit.perfect:
            return np.array([values] * 3)
        low, high = fit.inference.estimator.compute_intervals(build_rows, level)
        return np.array([values, np.minimum(low, values), np.maximum(high, values)])

    def _compute_log_rates(self, x: Floats) -> Floats:
        """(3, n): the trend at scaled ``x`` with any jumps, and the ends of its interval."""
        fit = self.fit
        covariates = np.tile(self.design.covariates.mean(axis=0), (len(x), 1))
        covariates[:, self.data.jump_columns] = x[:, None] >= self.data.jumps
        values = fit.basis.build_model_matrix(x, covariates) @ fit.coefficients
        if not len(x):
            return np.empty((3, 0))
        return np.vstack([values, fit.inference.compute_band(x, covariates, _LEVEL)])


def analyse_rates(
    formula: str,
    data: pd.DataFrame,
    *,
    exposure: Any = None,
    standard_errors: Any = None,
    n_knots: int | None = None,
    max_knots: int | None = None,
    jump: Any = None,
    exclude: Any = None,
    period: Period = "auto",
    n_resamples: int = 9999,
    rng: Seed = None,
) -> RateAnalysis:
    """Joinpoint regression: find when a rate's trend turned, and its annual percent changes.

    The logarithm of the rate follows joined straight lines (Kim and colleagues 2000). Their knots,
    or joinpoints, lie on observed values of x, with at least two observations between them and two
    beyond the outermost. There are none unless a calibrated test rejects one steady trend, and
    drift does not explain the data better; Schwarz's criterion then sets their number. The test and
    the intervals allow for the search, for overdispersion and for serial correlation. The intervals
    take the number of joinpoints as known.

    Args:
        formula: Such as ``"rate ~ year"``. x holds years or dates. For any other numbers, the
            percentages are per unit of x. Later terms, such as an age group, multiply the rate.
        exposure: If the response is a count: the column of populations or times at risk, or 1.
        standard_errors: If the response is a rate: the column of its standard errors. They set
            each row's weight, and the least scatter that the intervals assume.
        n_knots: The number of joinpoints, if it is not to be chosen from the data.
        max_knots: The most to consider, up to 10. The default is one for 7 periods, and one more
            for every further 5, up to five.
        jump: The first x after a known change in level, such as new coding; or a list of them.
        exclude: A value of x to leave out, such as 2020, or a list. Where x holds dates, a whole
            number here or in ``jump`` stands for that calendar year.
        period: Of a seasonal cycle, as in :func:`analyse_breakpoint`. ``"auto"`` takes whole
            numbers for years, which have no seasons.

    >>> import analysis_lib as al
    >>> rates = al.load_dataset("colorectal_incidence").query("sex == 'both'")
    >>> trend = al.analyse_rates("rate ~ year", rates, standard_errors="se", max_knots=3, rng=1)
    >>> trend.knots, trend.segments["apc"].round(2).tolist()
    ((1985.0, 1995.0, 1998.0), [0.81, -1.82, 1.6, -2.5])
    >>> round(trend.compute_aapc(2000, 2009).estimate, 2)
    -2.5
    """
    rates = read_rate_data(
        formula,
        data,
        exposure=exposure,
        standard_errors=standard_errors,
        jump=jump,
        exclude=exclude,
    )
    return analyse_rate_data(
        rates, n_knots=n_knots, max_knots=max_knots, period=period, n_resamples=n_resamples, rng=rng
    )


def analyse_rate_data(
    rates: RateData,
    *,
    n_knots: int | None = None,
    max_knots: int | None = None,
    period: Period = "auto",
    n_resamples: int = 9999,
    rng: Seed = None,
) -> RateAnalysis:
    """:func:`analyse_rates` for checked data."""
    check_count("n_resamples", n_resamples, 99)
    design = rates.design
    limit = resolve_max_knots(design, n_knots, max_knots)
    if period == "auto" and not design.axis.is_dates:
        is_yearly = not ((design.x - design.x[0]) * design.axis.unit % 1).any()
        period = None if is_yearly else period
    problem = Problem(design, build_joinpoint_search(design, rates.jumps))
    evidence = gather_evidence(problem, period, n_resamples, resolve_seed(rng), 1, max(limit, 1))
    selection = JoinpointSelection(evidence, limit)
    fit = selection.fit_count(selection.count if n_knots is None else n_knots)
    return RateAnalysis(rates, selection, fit, n_knots is not None)


def _convert_to_percent(log_ratios: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return 100 * np.expm1(log_ratios)
