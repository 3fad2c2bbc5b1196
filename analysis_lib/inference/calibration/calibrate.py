"""The p-value of a searched knot, by repeating the search on data that have no break."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ...core.arrays import Floats
from ...core.errors import InputError, check_choice, check_count, check_level
from ...core.limits import MAX_RESAMPLES
from ...core.parallel import Workers
from ...data.axis import Position
from ...data.design import Design
from ...models.families import build_family_design
from ...models.least_squares import require_residual_variance
from ...models.linear import PiecewiseFit
from ...models.mixed.syntax import has_random_terms
from ...models.results import DesignResult
from ...models.seasonality import Period
from ...models.shapes import create_basis
from ...models.subjects.design import build_subject_design, reject_options, require_random_terms
from ...search.bends import build_search_path
from ...search.hinge_scan import HINGE_SHAPES
from ...search.options import KnotSearch
from ..changes.line_tests import LineTests
from ..changes.problem import Problem
from ..inversion import merge_intervals
from ..monte_carlo import Seed, compute_monte_carlo_error, compute_resampled_pvalue, resolve_seed
from ..subjects.calibration import calibrate_subject_design
from .influence import find_influential_point
from .reference import ReferenceDistribution, RobustReference, SpecifiedReference
from .specified_errors import Responses, SimulatedNull


@dataclass(frozen=True, repr=False, eq=False)
class Calibration(DesignResult):
    """The naive and the calibrated p-value of a searched knot."""

    design: Design
    problem: Problem
    fit: PiecewiseFit
    """The fit at the best knot."""
    errors: str
    reference: ReferenceDistribution
    n_resamples: int
    seed: int
    workers: Workers

    JSON_MEMBERS = (
        *("nobs", "n_dropped", "knot", "pvalue", "mc_error", "n_resamples", "errors", "statistic"),
        *("naive_pvalue", "false_positive_rate", "carried_by", "estimates"),
    )
    OTHER_MEMBERS = ("fit", "confidence_set", "null_statistics", "null_distribution")

    @property
    def knot(self) -> Position:
        """The best knot."""
        return self.fit.knots[0]

    @property
    def estimates(self) -> pd.DataFrame:
        """Those of ``fit``. They take the break for granted."""
        return self.fit.estimates

    @cached_property
    def pvalue(self) -> float:
        """The calibrated p-value, which allows for the search."""
        null = self.reference.draw_statistics(self.n_resamples, self.seed, self.workers)
        return compute_resampled_pvalue(null, self.reference.observed)

    @cached_property
    def statistic(self) -> float:
        """F for the best knot against one line."""
        reduction = self.problem.line.deviance - self.fit.deviance
        return reduction / (self.fit.sigma**2 * self.fit.df_resid / self._naive_df)

    @cached_property
    def null_statistics(self) -> Floats:
        """The same F in each data set simulated with no break."""
        ratios = self.reference.draw_naive_ratios(self.n_resamples, self.seed)
        return ratios * self._naive_df

    @cached_property
    def carried_by(self) -> tuple[Position, float] | None:
        """The (x, y) of a single point without which the best bend all but disappears."""
        working = self.problem.line.linearize()
        index = find_influential_point(working, self.problem.search, self.naive_pvalue)
        if index is None:
            return None
        return self.axis.decode(self.design.x[index]), float(self.design.y[index])

    @property
    def mc_error(self) -> float:
        """The Monte Carlo standard error of ``pvalue``."""
        return compute_monte_carlo_error(self.pvalue, self.n_resamples)

    @property
    def naive_pvalue(self) -> float:
        """The F test that treats the knot as fixed beforehand. It is too small."""
        return float(self._compute_naive_pvalue(self.statistic))

    @property
    def null_distribution(self) -> Floats:
        """The naive p-value in each data set simulated with no break."""
        return self._compute_naive_pvalue(self.null_statistics)

    @property
    def false_positive_rate(self) -> float:
        """How often the naive test finds a break at the 5% level when there is none."""
        return float(np.mean(self.null_statistics >= special.fdtri(1, self._naive_df, 0.95)))

    def confidence_set(
        self, level: float = 0.95, *, workers: Workers = 1
    ) -> list[tuple[Position, Position]]:
        """Every knot that a test under the same errors does not reject, as ``[(low, high), ...]``.

        A knot outside the data means no break, so the set is unbounded whenever ``pvalue`` is above
        ``1 - level``. After a search over candidates, the knots between them are tested too.
        """
        (low, high), flat_segments = self.fit.knot_limits, self.fit.basis.flat_segments
        is_line_accepted = self.pvalue > 1 - check_level(level) + 1e-12
        if is_line_accepted and self.errors == "robust" and not flat_segments:
            return [(-math.inf, math.inf)]  # one line is a broken line with any knot
        intervals = self.reference.find_accepted_knots(level, self.seed, workers)
        # With its knot at or beyond its flat end, a threshold shape is one sloping line; with its
        # knot beyond the other end, it is flat.
        reaches = intervals[0][0] <= self.design.x[0], intervals[-1][1] >= self.design.x[-1]
        for segment, outside in enumerate([(-math.inf, low), (high, math.inf)]):
            is_line = not flat_segments or segment in flat_segments
            if is_line_accepted if is_line else reaches[segment]:
                intervals.append(outside)
        return merge_intervals(intervals, self.axis)

    @property
    def _naive_df(self) -> int:
        return self.fit.df_resid + 1

    def _compute_naive_pvalue(self, statistic: Any) -> Any:
        return special.fdtrc(1, self._naive_df, np.maximum(statistic, 0))


def calibrate_breakpoint(
    formula: str,
    data: pd.DataFrame,
    *,
    candidates: Any = None,
    search_range: Any = None,
    min_size: int = 2,
    shape: str = "line-line",
    weights: Any = None,
    family: str = "gaussian",
    exposure: Any = None,
    trials: Any = None,
    loss: str = "squared",
    period: Period = "auto",
    time: str | None = None,
    groups: str | None = None,
    errors: str | Responses = "robust",
    bounds: tuple[float | None, float | None] | None = None,
    round_to: float | None = None,
    n_resamples: int = 9999,
    rng: Seed = None,
    workers: Workers = 1,
    random_slope_change: bool = False,
) -> Calibration | Any:
    """Test for a break, allowing for the search for its knot.

    Data are simulated from one straight line, the same search is run on each set, and the p-value
    is the share in which the best knot looks at least as good as the real one (Vanhove 2014).
    The options of the search, the family and the loss are as in :func:`find_knots`, and
    ``period``, ``time`` and ``groups`` are as in :func:`analyse_breakpoint`.

    With random terms, as in ``"y ~ time + (time | id)"``, the result is a ``MixedCalibration``. Its
    null distribution is integrated, so ``n_resamples``, ``rng`` and ``workers`` have no effect.
    ``random_slope_change`` is as in :func:`find_knots`.

    Args:
        shape: Any shape with one knot. No break always means one line of any slope, so a
            threshold shape asks whether the trend levels off.
        errors: ``"robust"`` fits an error model along with the mean, and draws from it: its
            errors may be correlated, shared by replicates, seasonal, uneven in spread or
            heavy-tailed. ``"normal"`` draws independent normal errors. Or give a
            function ``(rng, size) -> responses`` with no break, where ``size`` is the shape (data
            sets, rows used) and the rows are in the data's order.
        bounds: ``(lowest, highest)`` possible response. Simulated ones are clamped to it, so that
            a line that merely meets a floor or a ceiling does not count as a break.
        round_to: The step to which the response is recorded. Simulated ones are rounded to it,
            except under ``"robust"``, whose variance includes the rounding already.

    >>> import analysis_lib as al
    >>> scores = al.load_dataset("critical_period").query("study == 'North America'")
    >>> test = al.calibrate_breakpoint(
    ...     "gjt ~ aoa", scores, candidates=range(5, 20), errors="normal", rng=1
    ... )
    >>> test.knot, round(test.naive_pvalue, 3), round(test.pvalue, 1)
    (16.0, 0.047, 0.1)
    """
    if has_random_terms(formula):
        reject_options(weights=weights, bounds=bounds, round_to=round_to, family=family, loss=loss)
        reject_options(time=time, groups=groups, exposure=exposure, trials=trials, period=period)
        return calibrate_subject_design(
            build_subject_design(formula, data),
            create_basis(shape),
            KnotSearch(candidates=candidates, search_range=search_range, min_size=min_size),
            errors=errors,
            random_changes=random_slope_change,
        )
    require_random_terms(random_slope_change=random_slope_change)
    if not callable(errors):
        check_choice("errors", errors, ["robust", "normal"])
    if round_to is not None and not (isinstance(round_to, Real) and 0 < float(round_to) < np.inf):
        raise InputError(f"round_to must be a positive step, such as 1 or 0.1, not {round_to!r}.")
    design = build_family_design(
        formula,
        data,
        family=family,
        exposure=exposure,
        trials=trials,
        weights=weights,
        time=time,
        groups=groups,
    )
    search = KnotSearch(candidates=candidates, search_range=search_range, min_size=min_size)
    if len(create_basis(shape).knots) > 1:
        raise InputError(
            f"calibrate_breakpoint tests one knot, and shape={shape!r} has two. "
            "Use analyse_breakpoint, and its pvalue_any_change."
        )
    is_least_squares = family == "gaussian" and loss == "squared"
    if errors != "robust" and not (
        is_least_squares and shape in HINGE_SHAPES and time is None and groups is None
    ):
        raise InputError(
            "errors other than 'robust' need least squares on straight segments, with no time or "
            "groups. Leave errors out."
        )
    if bounds is not None and not is_least_squares:
        raise InputError("bounds needs family='gaussian' and loss='squared'. Leave it out.")
    clamp = None if bounds is None else _check_bounds(design, bounds)
    problem = Problem(design, search, loss)
    if errors == "robust":
        problem = problem.add_cycles(period)
    test = calibrate_problem(
        problem, n_resamples, resolve_seed(rng), workers, shape, errors, clamp, round_to
    )
    test.pvalue  # noqa: B018 (resample now, while the caller's executor is open)
    return test


def calibrate_problem(
    problem: Problem,
    n_resamples: int,
    seed: int,
    workers: Workers,
    shape: str = "line-line",
    errors: str | Responses = "robust",
    bounds: tuple[float, float] | None = None,
    round_to: float | None = None,
    tests: LineTests | None = None,
) -> Calibration:
    """:func:`calibrate_breakpoint`, for input that has been checked. It resamples on demand."""
    check_count("n_resamples", n_resamples, 1, MAX_RESAMPLES)
    problem.require_testable()
    design = problem.design
    fit = problem.single_bend if shape == "line-line" else problem.search_knots(1, shape=shape)
    if fit.perfect:
        require_residual_variance(fit.rss, fit.linearize().whitened_y)
    reference: ReferenceDistribution
    if errors == "robust":
        tests = tests or LineTests.from_design(problem.linearize_for_tests(), problem.search)
        reference = RobustReference(problem, fit, tests, bounds)
    else:
        path = build_search_path(design, problem.search, shape)
        null = SimulatedNull(design, path, errors if callable(errors) else None, bounds, round_to)
        reference = SpecifiedReference(null, fit)
    name = "custom" if callable(errors) else errors
    return Calibration(design, problem, fit, name, reference, n_resamples, seed, workers)


def _check_bounds(design: Design, bounds: Any) -> tuple[float, float]:
    try:
        low, high = bounds
        low, high = -np.inf if low is None else float(low), np.inf if high is None else float(high)
    except (TypeError, ValueError) as error:
        raise InputError(f"bounds must be (lowest, highest), not {bounds!r}.") from error
    # A floor such as a test's chance level is soft: the odd real score falls below it.
    if not np.mean((low <= design.y) & (design.y <= high)) >= 0.95:
        raise InputError(
            f"bounds {bounds} must contain nearly all of {design.response!r}, which runs from "
            f"{design.y.min():g} to {design.y.max():g}. To limit the knot, use search_range."
        )
    return low, high
