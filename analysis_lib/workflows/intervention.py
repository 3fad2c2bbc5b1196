"""An interrupted time series: what changed at a known date, and by how much."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Bools, Floats
from ..core.errors import InputError, check_count, check_flag, check_level
from ..core.limits import MAX_INTERVENTION_ROWS
from ..data.axis import Position
from ..data.columns import coerce_table, find_column
from ..data.design import Design
from ..data.formula import parse_formula
from ..inference.monte_carlo import Seed, resolve_seed
from ..models.families import build_family_design
from ..models.results import DesignResult
from ..models.seasonality import DAYS_IN_YEAR, Period
from .intervention_input import (
    align_rows,
    build_control_design,
    build_intervention_basis,
    encode_position,
)
from .intervention_model import (
    InterventionModel,
    fit_intervention,
    subtract_control,
)
from .intervention_placebo import combine_pvalues, run_placebo_tests
from .intervention_scale import ResponseScale, Total, compare_totals, read_response_scale

_COLUMNS = ["estimate", "low", "high"]


@dataclass(frozen=True, repr=False, eq=False)
class InterventionAnalysis(DesignResult):
    """The effect of an intervention. Intervals allow for seasons and serial correlation."""

    design: Design
    """Every complete row, those of the phase-in included."""
    model: InterventionModel
    """Of the response, or of its difference from the comparison series."""
    control_model: InterventionModel | None
    scale: ResponseScale
    control: str | None
    """The column of the comparison series, or None."""
    start: Position
    """The first x under the intervention."""
    phase_in: int
    """How many values of x, from ``start`` on, were left out."""
    level: float
    """The confidence level of every interval."""

    JSON_MEMBERS = (
        *("verdict", "pvalue", "effects", "absolute_effects", "percent_effects"),
        *("cumulative_effect", "estimates", "placebo", "placebo_pvalue", "has_placebo_effect"),
        *("start", "phase_in", "control", "family", "error_model", "period", "level"),
        *("nobs", "n_before", "n_after", "n_dropped"),
    )
    OTHER_MEMBERS = ("counterfactual", "trend", "residuals", "compute_cumulative_effect")

    @property
    def family(self) -> str:
        """``"gaussian"``, ``"poisson"`` or ``"binomial"``."""
        return self.design.family

    @property
    def is_treated(self) -> Bools:
        """(n,): the rows after the start and after any phase-in."""
        return self.design.x >= self.model.basis.origin

    @property
    def is_phase_in(self) -> Bools:
        return ~self.is_treated & (self.design.x > self.model.basis.knots[0])

    @property
    def nobs(self) -> int:
        """Rows used, which excludes any phase-in."""
        return self.model.fit.nobs

    @property
    def n_before(self) -> int:
        """Rows before ``start``."""
        return self.nobs - self.n_after

    @property
    def n_after(self) -> int:
        """Rows from ``start`` on, less any phase-in."""
        return int(self.is_treated.sum())

    @property
    def error_model(self) -> str:
        """The error model that the residuals support, in words."""
        return self.model.fit.error_model

    @property
    def period(self) -> float | None:
        """The strongest seasonal cycle's length, in units of x (days, for dates), or None."""
        return self.model.fit.design.period

    @cached_property
    def effects(self) -> pd.DataFrame:
        """Rows ``level_change`` and ``slope_change``; columns estimate, low, high and pvalue.

        They are on the model's scale: that of the formula's left side, or the log or log-odds
        scale of a family. The level change is at ``start``, or just after any phase-in. For
        dates, the slope change is per day. A model with no slope change has no such row.
        """
        rows = self.model.build_change_rows()
        labels = pd.Index(["level_change", "slope_change"][: len(rows)], name="effect")
        return self._tabulate_contrasts(rows, labels).assign(
            pvalue=self.model.compute_pvalues(rows)
        )

    @property
    def pvalue(self) -> float:
        """For any change, in level or in slope, with Bonferroni's allowance for two tests."""
        return combine_pvalues(self.effects["pvalue"].to_numpy())

    @property
    def verdict(self) -> str:
        """What changed, by Holm's procedure: "none", "level", "slope" or "both". It is "unclear"
        for a perfect fit, which has no p-value."""
        pvalues, alpha = self.effects["pvalue"].to_numpy(), 1 - self.level
        if not self.pvalue <= alpha:
            return "unclear" if np.isnan(self.pvalue) else "none"
        return "both" if (pvalues <= alpha).sum() == 2 else ("level", "slope")[pvalues.argmin()]

    @property
    def absolute_effects(self) -> pd.DataFrame:
        """Each change in the response's own units: with no logarithm, and as a rate or a
        probability in a family. The slope change is what it adds over one unit of x."""
        return self.compute_changes(1.0)[0]

    @property
    def percent_effects(self) -> pd.DataFrame:
        """``absolute_effects`` as percentages of the counterfactual trend at the start. They are
        NaN unless it is clearly positive, and for a transformation other than a logarithm."""
        return self.compute_changes(1.0)[1]

    @property
    def reporting_span(self) -> float:
        """The units of x per slope in a report: a year for dates that span two years, or else 1."""
        span = np.ptp(self.design.x) * self.axis.unit
        return DAYS_IN_YEAR if self.axis.is_dates and span > 1.9 * DAYS_IN_YEAR else 1.0

    def compute_changes(self, span: float) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The absolute and percentage effects, with the slope change over ``span`` units of x."""
        x, model = np.array([self.model.basis.origin]), self.model
        untreated, offset = model.remove_changes(model.build_rows(x)), self._predict_control(x)
        changes = model.build_change_rows()
        changes[1:] *= span
        absolute, percent = np.stack(
            [
                self._compare_totals(untreated + row, untreated, offset, np.ones(1))
                for row in changes
            ],
            1,
        )
        labels = self.effects.index
        return pd.DataFrame(absolute, labels, _COLUMNS), pd.DataFrame(percent, labels, _COLUMNS)

    @cached_property
    def cumulative_effect(self) -> pd.DataFrame:
        """The observed total of the treated rows, less what it would have been untreated.

        Rows ``absolute`` (in the response's units; events, in a family) and ``percent``.
        """
        return self.compute_cumulative_effect()

    def compute_cumulative_effect(self, end: Any = None) -> pd.DataFrame:
        """``cumulative_effect`` over the treated rows up to and including x = ``end``."""
        design, is_included = self.design, self.is_treated
        if end is not None:
            is_included = is_included & (design.x <= encode_position(design, end, "end"))
        if not is_included.any():
            raise InputError(f"end={end!r} is before the first treated row. Give a later one.")
        x, covariates = design.x[is_included], design.covariates[is_included]
        rows, sizes = self.model.build_rows(x, covariates), design.denominators[is_included]
        offset = self._predict_control(x, covariates)
        observed = float(sizes @ self._observed_means[is_included])
        values = self._compare_totals(
            rows, self.model.remove_changes(rows), offset, sizes, observed
        )
        return pd.DataFrame(values, pd.Index(["absolute", "percent"], name="scale"), _COLUMNS)

    @cached_property
    def counterfactual(self) -> pd.DataFrame:
        """For each row, in order of x: ``observed``, ``fitted``, and the ``counterfactual`` mean
        with no intervention, in the units of ``absolute_effects``.

        Treated rows have a pointwise band, ``low`` to ``high``: the fitted value less the interval
        for the effect at that time. A phase-in row has no fitted value.
        """
        return self._tabulate_series(self.design.covariates)

    @cached_property
    def trend(self) -> pd.DataFrame:
        """``counterfactual`` with the seasons removed, and the covariates held at their means
        over the treated rows. Observed proportions are left as they are."""
        table = self._tabulate_series(None)
        if self.family in ("gaussian", "poisson"):
            actual, trend = (
                self.scale.compute_mean(self._compute_predictor(covariates))
                for covariates in (self.design.covariates, None)
            )
            observed = table["observed"]
            table["observed"] = (
                observed + trend - actual if self.scale.is_linear else observed * trend / actual
            )
        return table

    @property
    def residuals(self) -> pd.Series:
        """Observed less fitted on the model's scale, for the rows used, indexed by x."""
        design = self.model.fit.linearize()
        fitted = self.model.basis.build_model_matrix(design.x, design.covariates)
        index = pd.Index(self.axis.decode_all(design.x), name=self.axis.name)
        return pd.Series(design.y - fitted @ self.model.coefficients, index, name="residual")

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """The knot, the counterfactual trend's height there, the slopes and the changes, on the
        model's scale. With a comparison series, they describe the difference from it."""
        model, origin = self.model, self.model.basis.origin
        jump, *slope_change = model.build_change_rows()
        slope = np.eye(len(jump))[1] / self.axis.unit
        rows = {
            "height 1": model.remove_changes(model.build_rows(np.array([origin])))[0],
            "slope 1": slope,
            "slope 2": slope + sum(slope_change),
            **({"slope change 1": slope_change[0]} if slope_change else {}),
            "jump 1": jump,
        }
        table = self._tabulate_contrasts(np.array(list(rows.values())), pd.Index(list(rows)))
        knot = pd.DataFrame([[self.axis.decode(origin)] * 3], ["knot 1"], _COLUMNS)
        return pd.concat([knot, table]).rename_axis("quantity")

    @cached_property
    def placebo(self) -> pd.DataFrame:
        """The analysis repeated at up to ten earlier dates, on untreated rows alone.

        Columns: ``start``; ``level_change``, ``low`` and ``high``; and ``pvalue``, for any change.
        """
        return run_placebo_tests(self.model, self.level)

    @property
    def placebo_pvalue(self) -> float:
        """For a change at any placebo date, allowing for their number. NaN if there are none."""
        return combine_pvalues(self.placebo["pvalue"].to_numpy()) if len(self.placebo) else np.nan

    @property
    def has_placebo_effect(self) -> bool:
        """Whether a placebo date shows a change, which makes the counterfactual doubtful."""
        return self.placebo_pvalue <= 1 - self.level

    def _tabulate_contrasts(self, rows: Floats, labels: pd.Index) -> pd.DataFrame:
        values = [rows @ self.model.coefficients, *self.model.compute_intervals(rows, self.level)]
        return pd.DataFrame(np.transpose(values), labels, _COLUMNS)

    def _predict_control(self, x: Floats, covariates: Floats | None = None) -> Floats:
        model = self.control_model
        if model is None:
            return np.zeros(len(x))
        return model.build_rows(x, covariates) @ model.coefficients

    def _compute_predictor(self, covariates: Floats | None) -> Floats:
        """(n,): the linear predictor of the response at every row."""
        rows = self.model.build_rows(self.design.x, covariates)
        return rows @ self.model.coefficients + self._predict_control(self.design.x, covariates)

    @cached_property
    def _calibrated_scale(self) -> ResponseScale:
        if self.scale.log_base is None:
            return self.scale
        residuals = (self.design.y - self._compute_predictor(self.design.covariates))[
            ~self.is_phase_in
        ]
        return replace(self.scale, smearing_factor=float(np.mean(self.scale.log_base**residuals)))

    @property
    def _observed_means(self) -> Floats:
        """(n,): the response with no logarithm, per unit of exposure or per trial."""
        observed = self.design.y / self.design.denominators
        return self.scale.compute_mean(observed) if self.scale.log_base else observed

    def _compare_totals(
        self,
        treated: Floats,
        untreated: Floats,
        offset: Floats,
        sizes: Floats,
        observed: float | None = None,
    ) -> Floats:
        scale, totals = self._calibrated_scale, []
        with np.errstate(over="ignore", invalid="ignore"):  # a slope over a unit far beyond x
            for rows in (treated, untreated):
                means = scale.compute_mean(rows @ self.model.coefficients + offset)
                gradient = (sizes * scale.differentiate_mean(means)) @ rows
                totals.append(Total(float(sizes @ means), gradient))
            return compare_totals(self.model, scale, totals, self.level, observed)

    def _tabulate_series(self, covariates: Floats | None) -> pd.DataFrame:
        x, model, compute_mean = self.design.x, self.model, self._calibrated_scale.compute_mean
        rows, predictor = model.build_rows(x, covariates), self._compute_predictor(covariates)
        effects = rows - model.remove_changes(rows)
        low, high = np.full((2, len(x)), np.nan)
        distinct, indices = np.unique(effects[self.is_treated], axis=0, return_inverse=True)
        ends = model.compute_intervals(distinct, self.level)[:, indices]
        high[self.is_treated], low[self.is_treated] = compute_mean(
            predictor[self.is_treated] - ends
        )
        table = {
            "observed": self._observed_means,
            "fitted": np.where(self.is_phase_in, np.nan, compute_mean(predictor)),
            "counterfactual": compute_mean(predictor - effects @ model.coefficients),
        }
        index = pd.Index(self.axis.decode_all(x), name=self.axis.name)
        return pd.DataFrame(table | {"low": low, "high": high}, index)


def analyse_intervention(
    formula: str,
    data: pd.DataFrame,
    *,
    start: Any,
    period: Period = "auto",
    control: str | None = None,
    phase_in: int = 0,
    slope_change: bool = True,
    family: str = "gaussian",
    exposure: Any = None,
    trials: Any = None,
    control_size: Any = None,
    weights: Any = None,
    level: float = 0.95,
    rng: Seed = None,
) -> InterventionAnalysis:
    """Estimate how the level and the slope of a time series changed at a known date.

    The first term on the right of ``formula`` is time, as numbers or dates, and later terms are
    covariates. The counterfactual is the earlier trend, continued. Estimates and intervals average
    over error models from independent to a random walk, each weighted by its likelihood. The date
    must not have been chosen from the response: for that, use :func:`analyse_breakpoint`.

    Args:
        start: The first x under the intervention. A row at ``start`` is treated.
        period: The length of a seasonal cycle in units of x (days, for dates), ``None`` for no
            cycle, or ``"auto"`` to try the calendar's periods.
        control: The column of a comparison series, in the response's units. It gets the same
            transformation as the response, and its own changes are subtracted.
        phase_in: How many distinct values of x, from ``start`` on, to leave out.
        slope_change: ``False`` fits a change in level alone.
        family: As in :func:`find_knots`, as are ``exposure`` and ``trials``.
        control_size: The comparison series' exposure or trials, if the response has them.
        weights: A column name, or one number a row, inversely proportional to the error variance.
        level: The confidence level.
        rng: Accepted as in the other analyses. Nothing here is random, so it changes no result.

    >>> import analysis_lib as al
    >>> months = al.load_dataset("seatbelts")
    >>> result = al.analyse_intervention("log(drivers) ~ month", months, start="1983-02-01")
    >>> result.verdict, round(result.percent_effects.loc["level_change", "estimate"])
    ('level', -22)
    """
    resolve_seed(rng)
    level, phase_in = check_level(level), check_count("phase_in", phase_in, 0)
    table = coerce_table(data)
    options = {"family": family, "exposure": exposure, "trials": trials, "weights": weights}
    design = build_family_design(formula, table, **options)
    if design.n > MAX_INTERVENTION_ROWS:
        raise InputError(
            f"analyse_intervention is limited to {MAX_INTERVENTION_ROWS:,} rows, and there are "
            f"{design.n:,}. Average or total the rows in bins of {design.axis.name!r}."
        )
    response, predictors = parse_formula(formula, table.columns.tolist())
    designs = [design]
    if control is not None:
        control = str(column := find_column(control, table.columns))
        if column in (*response.columns, *predictors.columns):
            raise InputError(f"control={control!r} is already in the formula. Name another column.")
        comparison = build_control_design(formula, table, response, column, control_size, options)
        designs = align_rows(design, comparison, table.index)
    elif control_size is not None:
        raise InputError("control_size= needs control=, the column of the comparison series.")
    design = designs[0]
    position = encode_position(design, start, "start")
    basis = build_intervention_basis(
        design, position, phase_in, check_flag("slope_change", slope_change)
    )
    is_used = (design.x < position) | (design.x >= basis.origin)
    model, *control_models = (
        fit_intervention(each.select_rows(is_used), basis, period) for each in designs
    )
    control_model = next(iter(control_models), None)
    if control_model is not None:
        model = fit_intervention(subtract_control(model.fit, control_model.fit), basis, period)
    scale, start = read_response_scale(response, design), design.axis.decode(position)
    return InterventionAnalysis(
        design, model, control_model, scale, control, start, phase_in, level
    )
