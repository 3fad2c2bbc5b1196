"""Describe a series by its bends and steps, with no resampling."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError, check_choice, check_count, require_rows
from ..core.limits import MAX_DETECTED_CHANGES, MAX_DETECTION_ROWS, MAX_MODEL_MATRIX_ELEMENTS
from ..data.design import Design, build_design
from ..models.basis import PiecewiseBasis
from ..models.fitting import fit_basis
from ..models.linear import PiecewiseFit
from ..models.periodogram import screen_periods
from ..models.results import DesignResult
from ..models.seasonality import Period, add_seasonal_cycles, get_candidate_periods
from ..search.candidates import find_candidates, find_distinct_starts
from ..search.change_criterion import estimate_autocorrelation
from ..search.change_selection import ChangeSelector, Selection
from ..search.hinge_scan import build_hinge_scan
from ..search.segmentation import MIN_SEGMENT_SIZE, Segmentation
from ..search.steps import add_alternative_knots
from .change_table import tabulate_changes

_MIN_VALUE_COUNT = 2 * MIN_SEGMENT_SIZE - 1  # two segments that share a bend


@dataclass(frozen=True, repr=False, eq=False)
class ChangeDetection(DesignResult):
    """The bends and steps that describe a series. It is a description, and no test."""

    design: Design
    point_fit: PiecewiseFit
    """``fit``, without the slower allowance for uncertainty in the positions of steps."""
    kind: str
    """The kinds of change that were allowed: ``"auto"``, ``"bend"`` or ``"step"``."""
    is_count_given: bool
    is_drifting: bool
    """Whether the series drifts like a random walk, so that only its large changes are listed."""
    is_at_limit: bool
    """Whether the search stopped at the most changes that it can report."""

    JSON_MEMBERS = (
        *("changes", "n_changes", "period", "kind", "is_drifting", "is_at_limit"),
        *("nobs", "n_dropped"),
    )
    OTHER_MEMBERS = ("fit", "estimates")

    @property
    def n_changes(self) -> int:
        """The number of rows in ``changes``."""
        return len(self.point_fit.knots)

    @property
    def changes(self) -> pd.DataFrame:
        """A row for each change: ``position``, ``kind``, ``level_change`` and ``slope_change``.

        A step's position is the last x before it. For dates, slopes are per day.
        """
        return tabulate_changes(self.point_fit)

    @property
    def period(self) -> float | None:
        """The strongest seasonal cycle's length, in units of x (days, for dates), or None."""
        return self.design.period

    @cached_property
    def fit(self) -> PiecewiseFit:
        """The least-squares fit at these changes, with the covariates and any seasonal cycle."""
        design, fit = self.design, self.point_fit
        if not fit.basis.is_step.any():
            return fit
        limits = design.x[0], design.x[-1]
        candidates = find_candidates(build_hinge_scan(design), None, limits, jumps=True, min_size=2)
        return add_alternative_knots(fit, candidates)

    @property
    def estimates(self) -> pd.DataFrame:
        """The estimates of ``fit``. Their intervals take the number of changes as known."""
        return self.fit.estimates


def detect_changes(
    formula: str,
    data: pd.DataFrame,
    *,
    kind: str = "auto",
    n_changes: int | None = None,
    period: Period = "auto",
    weights: Any = None,
) -> ChangeDetection:
    """Describe a series by any number of bends and steps, quickly and with no resampling.

    A change is listed if it stands out from the noise, which may be correlated or heavy-tailed.
    In a series that drifts, the large changes are listed, whether or not drift could explain them.
    So this is a description and no test: :func:`analyse_breakpoint` weighs the evidence.

    Args:
        kind: ``"bend"`` for joined lines, ``"step"`` for separate ones, or ``"auto"`` for a mix.
        n_changes: The number of changes, up to 100. By default it is chosen from the data.
        period: The length of a seasonal cycle in units of x (days, for dates), ``None`` for no
            cycle, or ``"auto"`` to try the calendar's periods.
        weights: A column name, or one number a row, inversely proportional to the error variance.

    >>> import analysis_lib as al
    >>> x = np.arange(100)
    >>> y = 5 * (x > 29) + np.maximum(x - 70, 0) + np.random.default_rng(0).normal(size=100)
    >>> al.detect_changes("y ~ x", {"x": x, "y": y}).changes[["position", "kind"]].round()
       position  kind
    0      29.0  step
    1      70.0  bend
    """
    check_choice("kind", kind, ("auto", "bend", "step"))
    if n_changes is not None:
        n_changes = check_count("n_changes", n_changes, 0, MAX_DETECTED_CHANGES)
    design = build_design(formula, data, weights=weights)
    if design.n > MAX_DETECTION_ROWS:
        raise InputError(
            f"detect_changes is limited to {MAX_DETECTION_ROWS:,} rows, and there are "
            f"{design.n:,}. Average the rows in bins of {design.axis.name!r}."
        )
    if (value_count := len(find_distinct_starts(design.x))) < _MIN_VALUE_COUNT:
        raise InputError(
            f"Too few points: detect_changes needs {_MIN_VALUE_COUNT} distinct values of "
            f"{design.axis.name!r}, and there are {value_count}."
        )
    line = fit_basis(design, PiecewiseBasis(np.empty(0)))
    seasonal = design
    if period != "auto" or _has_cycle(line):
        seasonal = add_seasonal_cycles(design, period)
    selection, is_at_limit = _select_changes(seasonal, kind, n_changes)
    if period == "auto" and seasonal.cycles:
        # Evenly spaced changes resemble a cycle, so they compete with it.
        cycle_count = np.ptp(design.x) * design.axis.unit / seasonal.cycles[0].period
        if cycle_count < MAX_DETECTED_CHANGES / 2:
            plain, is_plain_at_limit = _select_changes(design, kind, n_changes)
            has_changes = len(plain.segmentation.knots) and not plain.is_drifting
            if has_changes and plain.criterion < selection.criterion:
                seasonal, selection, is_at_limit = design, plain, is_plain_at_limit
    fit, is_count_given = _fit_changes(seasonal, selection.segmentation), n_changes is not None
    return ChangeDetection(seasonal, fit, kind, is_count_given, selection.is_drifting, is_at_limit)


def _select_changes(design: Design, kind: str, n_changes: int | None) -> tuple[Selection, bool]:
    """The changes, and whether their number is the most that may be chosen."""
    column_count, change_size = 2 + len(design.covariate_names), 1 + (kind != "bend")
    max_changes = min(
        MAX_DETECTED_CHANGES, (MAX_MODEL_MATRIX_ELEMENTS // design.n - column_count) // change_size
    )
    if n_changes is not None:
        check_count(f"With {design.n:,} rows, n_changes", n_changes, 0, max_changes)
        required_count = column_count + (change_size + 1) * n_changes + 1
        require_rows(design.n, required_count, f"n_changes={n_changes}")
        return ChangeSelector(design, kind, n_changes, n_changes).select_segmentation(), False
    fittable_count = max(0, design.n - column_count - 1) // (change_size + 1)
    selection = ChangeSelector(
        design, kind, 0, min(max_changes, fittable_count)
    ).select_segmentation()
    return selection, len(selection.segmentation.knots) == max_changes


def _has_cycle(line: PiecewiseFit) -> bool:
    """Try only the periods that the periodogram of the AR(1) innovations suggests."""
    design = line.design
    periods = get_candidate_periods(design, "auto")
    if line.perfect or not periods:
        return False
    x, indices, counts = np.unique(design.x, return_inverse=True, return_counts=True)
    residuals = np.bincount(indices, line.whitened_residuals) / np.sqrt(counts)
    innovations = residuals[1:] - estimate_autocorrelation(residuals) * residuals[:-1]
    shortlist = screen_periods(x[1:] * design.axis.unit, innovations, periods)
    return bool(add_seasonal_cycles(design, "auto", shortlist=shortlist).cycles)


def _fit_changes(design: Design, segmentation: Segmentation) -> PiecewiseFit:
    knots, is_step = segmentation.knots, segmentation.is_step
    gap_ends = np.where(is_step, design.x[np.searchsorted(design.x, knots, side="right")], knots)
    return fit_basis(design, PiecewiseBasis(knots, is_step), np.column_stack([knots, gap_ends]))
