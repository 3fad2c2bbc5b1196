"""One call that gives the answer a careful statistician would."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError, check_count
from ..core.parallel import Workers
from ..core.serialization import to_json
from ..data.axis import Position
from ..data.design import Design
from ..inference.calibration.calibrate import Calibration, calibrate_problem
from ..inference.changes.candidates import Candidate
from ..inference.changes.problem import Problem
from ..inference.changes.segments import robust_segments
from ..inference.diagnostics import check_residuals
from ..inference.inversion import merge_intervals
from ..inference.monte_carlo import Seed, resolve_seed
from ..models.families import build_family_design
from ..models.linear import PiecewiseFit
from ..models.mixed.syntax import has_random_terms
from ..models.results import DesignResult
from ..models.seasonality import Period
from ..models.shapes import create_basis
from ..models.subjects.design import build_subject_design, reject_options, require_random_terms
from ..search.options import KnotSearch
from .change_table import tabulate_changes
from .fixed_shapes import ShapeCheck, check_shape
from .knot_selection import KnotSelection
from .repeated_measures import analyse_subject_design
from .response_scale import analyse_on_simpler_scale
from .textbook import TextbookComparison
from .verdict import LEVEL, Evidence, Verdict, decide_verdict, gather_evidence


@dataclass(frozen=True, repr=False, eq=False)
class BreakpointAnalysis(DesignResult):
    """Is there a change, of what kind, where, and how large?

    ``fit`` is the model that the analysis reports, and ``changes``, ``estimates``, ``segments`` and
    ``error_model`` describe it. Costly parts are computed when first asked for.
    """

    design: Design
    evidence: Evidence
    shape: str
    requested_count: int | None
    other_family: str | None = None
    """The family that was tried and not used, if the response is counts or proportions."""

    JSON_MEMBERS = (
        *("verdict", "best", "plausible", "is_borderline", "family", "other_family"),
        *("pvalue_any_change", "pvalue_against_drift", "pvalue", "error_model", "period"),
        *("changes", "estimates", "segments", "comparison", "knot", "confidence_set"),
        *("carried_by", "plateau_is_contradicted"),
    )
    OTHER_MEMBERS = (
        *("fit", "single", "test", "selection", "rivals", "skill", "requested", "summary"),
        *("fit_kind", "knot_is_at_limit", "nobs", "n_dropped"),
    )

    @property
    def verdict(self) -> str:
        """``none`` (no evidence against one line), ``bend``, ``step``, ``curve``, ``drift``, or
        ``unclear`` (not one line with stationary noise, but the data cannot say what it is)."""
        return self._verdict.name

    @property
    def best(self) -> str:
        """The best supported of line, bend, step, curve and drift. A mixture counts as step."""
        return self._verdict.best

    @property
    def plausible(self) -> tuple[str, ...]:
        """Which of bend, step, curve and drift are not ruled out, the best first."""
        return self._verdict.plausible

    @property
    def is_borderline(self) -> bool:
        """Whether a p-value behind the verdict is within its Monte Carlo error of 0.05."""
        return self._verdict.is_borderline

    @property
    def family(self) -> str:
        """The family of ``fit``, which sets the scale on which its lines are straight."""
        return self.design.family

    @property
    def pvalue_any_change(self) -> float:
        """For any bends, steps or curve against one line with stationary errors."""
        return self.evidence.any_change.pvalue

    @property
    def pvalue_against_drift(self) -> float:
        """The same, if the errors may also drift as a random walk does."""
        return self.evidence.against_drift.pvalue

    @property
    def pvalue(self) -> float:
        """For one bend against one line. With several changes or a step, it may be large."""
        return self.test.pvalue

    @cached_property
    def test(self) -> Calibration:
        """The test behind ``pvalue``."""
        evidence = self.evidence
        return calibrate_problem(
            evidence.problem, evidence.n_resamples, evidence.seed, 1, tests=evidence.tests
        )

    @cached_property
    def fit(self) -> PiecewiseFit:
        """The ``best`` model, fitted under its error model."""
        if self.best in ("line", "drift"):
            return self.evidence.problem.fit_line_under_errors()
        return self._fit_candidate(self.best)

    def fit_kind(self, kind: str) -> PiecewiseFit | None:
        """The best model of one of the kinds in ``comparison``, or None if it cannot be fitted."""
        if kind in ("line", "drift"):
            return self.fit if self.best in ("line", "drift") else self.evidence.problem.line
        with suppress(InputError, KeyError):
            return self.fit if kind == self.best else self._fit_candidate(kind)
        return None

    def _fit_candidate(self, kind: str) -> PiecewiseFit:
        if kind == "bend" and self._shape_check and not self._shape_check.is_contradicted:
            return self._shape_check.fit
        return self.evidence.scores.fit_candidate(self._candidates[kind])

    @property
    def error_model(self) -> str:
        """The error model of ``fit``, in words."""
        return self.fit.error_model

    @property
    def period(self) -> float | None:
        """The strongest seasonal cycle's length, in units of x (days, for dates), or None."""
        return self.design.period

    @property
    def changes(self) -> pd.DataFrame:
        """A row for each change: ``position``, ``kind``, ``level_change`` and ``slope_change``."""
        return tabulate_changes(self.fit)

    @property
    def estimates(self) -> pd.DataFrame:
        """Each knot, height, slope, slope change and jump of ``fit``, with a 95% interval."""
        return self.fit.estimates

    @cached_property
    def segments(self) -> pd.DataFrame:
        """The ends and slope of each segment of ``fit``, with the intervals of ``estimates``."""
        return self.fit.segments if self.fit.perfect else robust_segments(self.fit)

    @property
    def comparison(self) -> pd.DataFrame:
        """The best model of each kind: its number of knots, how far its Schwarz criterion is above
        the lowest, and whether it is plausible. Under ``none``, only the line is."""
        lowest = min(candidate.criterion for candidate in self._candidates.values())
        rows = {
            kind: [len(c.basis.knots), c.criterion - lowest, kind in (self.plausible or ("line",))]
            for kind, c in self._candidates.items()
        }
        table = pd.DataFrame.from_dict(rows, "index", columns=["n_knots", "criterion", "plausible"])
        return table.sort_values("criterion").rename_axis("kind")

    @cached_property
    def single(self) -> PiecewiseFit:
        """``fit``, if it has one knot. Otherwise the best single step or bend, as ``best`` says."""
        if len(self.fit.knots) == 1:
            return self.fit
        if self.best == "step":
            with suppress(InputError):  # too few points
                return self.evidence.problem.search_knots(1, jumps=True)
        if (
            len(create_basis(self.shape).knots) == 1
            and self.shape != "line-line"
            and not self.plateau_is_contradicted
        ):
            return self.evidence.problem.search_knots(1, shape=self.shape)
        return self.test.fit

    @property
    def knot(self) -> Position:
        """The knot of ``single``. For a step, it is the last x before it."""
        return self.single.knots[0]

    @cached_property
    def confidence_set(self) -> list[tuple[Position, Position]]:
        """The 95% set for ``knot``, as ``[(low, high), ...]``; unbounded if a line is best."""
        if self.best in ("line", "drift"):  # one line is a broken line with any knot
            return [(-math.inf, math.inf)]
        intervals = self.single.inference.compute_knot_set(0, 1 - LEVEL)
        return merge_intervals(intervals, self.axis)

    @property
    def carried_by(self) -> tuple[Position, float] | None:
        """The (x, y) of a single point without which the best bend all but disappears."""
        return self.test.carried_by if len(self.fit.knots) < 2 and self.best != "step" else None

    @property
    def plateau_is_contradicted(self) -> bool:
        """Whether the data reject a flat segment that ``shape`` asked for. It is then free."""
        check = self._shape_check
        return bool(check and check.is_contradicted and "bend" in self.plausible)

    @property
    def knot_is_at_limit(self) -> bool:
        """Whether ``search_range`` or ``min_size`` stopped the best bend from going further."""
        values, search = np.unique(self.design.x), self.evidence.problem.search
        knot, size = self.test.fit.basis.knots[0], search.min_size
        limits = *search.get_limits(self.design), values[size - 1], values[-size]
        return bool(knot in limits and values[1] < knot < values[-2])

    @cached_property
    def selection(self) -> KnotSelection:
        """How many knots joined lines would need."""
        return KnotSelection(self.evidence)

    @cached_property
    def requested(self) -> PiecewiseFit | None:
        """The fit with the number of knots that ``n_knots`` asked for."""
        count = self.requested_count
        return None if count is None else self.evidence.problem.search_knots(count)

    @cached_property
    def textbook(self) -> TextbookComparison:
        return TextbookComparison(self.test, self.single.shape, self.fit)

    @property
    def rivals(self) -> dict[str, PiecewiseFit]:
        """The simplest fits: a ``line``, one ``bend``, one ``step`` and a polynomial ``curve``."""
        return self.textbook.rivals

    @property
    def skill(self) -> dict[str, Any]:
        """The ``rivals``, cross-validated with their knots and degrees chosen inside each fold."""
        return self.textbook.skill

    @property
    def summary(self) -> dict[str, Any]:
        """The headline results, as in a row of the table of groups."""
        contrasts = self.fit.build_contrasts()
        values = pd.Series(contrasts.matrix @ self.fit.coefficients, contrasts.labels)
        return {
            "n": self.nobs,
            "n_dropped": self.n_dropped,
            "verdict": self.verdict,
            "knot": self.knot,
            "pvalue": self.pvalue,
            "confidence_set": self.confidence_set,
            "n_knots": len(self.fit.knots),
            "knots": list(self.fit.knots),
            "carried_by": self.carried_by,
            "plateau_is_contradicted": self.plateau_is_contradicted,
            "best": self.best,
            "pvalue_any_change": self.pvalue_any_change,
            "slopes": values.filter(regex=r"^slope \d").tolist(),
            "heights": values.filter(like="height").tolist(),
            "jumps": self.changes["level_change"].tolist(),
            "family": self.family,
            "error_model": self.error_model,
            "period": self.period,
        }

    def to_dict(self) -> dict[str, Any]:
        """The results, as in the JSON file of the ``breakpoint`` chapter."""
        requested = self.requested
        return to_json(
            self.summary
            | super().to_dict()
            | {
                "segments": self.segments.to_dict("records"),
                "mc_error": self.test.mc_error,
                "naive_pvalue": self.test.naive_pvalue,
                "normal_errors": self.textbook.normal_errors,
                "rss": self.single.rss,
                "flat_stretches": self.single.flat_stretches,
                "selected_knots": self.selection.knots,
                "requested": requested and {"knots": requested.knots, "rss": requested.rss},
                "rivals": {
                    kind: {"rss": fit.rss, "cross_validated_r2": self.textbook.get_r2(kind)}
                    for kind, fit in self.rivals.items()
                },
                "residual_problems": check_residuals(self.fit).problems,
                "dropped_rows": self.design.dropped.tolist(),
            }
        )

    @property
    def model_size(self) -> float:
        """The parameters of ``fit`` beyond those of a line."""
        return 0 if self.best in ("line", "drift") else self._candidates[self.best].size

    @cached_property
    def _shape_check(self) -> ShapeCheck | None:
        if self.shape == "line-line" or not self.evidence.rejects_line:
            return None
        return check_shape(self.evidence.scores, self.shape)

    @cached_property
    def _candidates(self) -> dict[str, Candidate]:
        candidates, check = self.evidence.scores.candidates, self._shape_check
        if check is None or check.is_contradicted:
            return candidates
        lowest = min(check.candidate.criterion, candidates.get("bend", check.candidate).criterion)
        return candidates | {"bend": replace(check.candidate, criterion=lowest)}

    @cached_property
    def _verdict(self) -> Verdict:
        evidence = self.evidence
        verdict = decide_verdict(evidence, self._candidates if evidence.rejects_line else None)
        if verdict.name in ("bend", "curve"):
            is_single = len(self._candidates[verdict.best].basis.knots) < 2
            if is_single and self.test.carried_by:  # the point may be an outlier
                verdict = replace(verdict, name="unclear")
        # A bend beyond the range searched cannot be ruled out.
        is_restricted = evidence.problem.search.search_range is not None
        if (
            verdict.plausible
            and "bend" not in verdict.plausible
            and is_restricted
            and self.knot_is_at_limit
        ):
            return replace(verdict, name="unclear", plausible=(*verdict.plausible, "bend"))
        return verdict


def analyse_breakpoint(
    formula: str,
    data: pd.DataFrame,
    *,
    shape: str = "line-line",
    loss: str = "squared",
    family: str | None = None,
    exposure: Any = None,
    trials: Any = None,
    weights: Any = None,
    period: Period = "auto",
    time: str | None = None,
    groups: str | None = None,
    search_range: Any = None,
    min_size: int = 2,
    n_knots: int | None = None,
    n_resamples: int = 9999,
    rng: Seed = None,
    workers: Workers = 1,
    random_slope_change: bool = False,
    random_knot: bool = False,
) -> BreakpointAnalysis | Any:
    """Test one straight line, and if it fails, find the bends, steps, curve or drift that fit.

    The mean and the errors are fitted together. The errors may be correlated, shared by
    replicates, seasonal, uneven in spread or heavy-tailed, and every test and interval allows for
    that and for the search. Options that are not listed here are as in :func:`find_knots`.

    With random terms, as in ``"y ~ time + (time | id)"``, the result is a
    ``RepeatedMeasuresAnalysis``, and ``random_knot=True`` gives each subject their own knot.

    Args:
        shape: A shape with flat segments replaces the free joined lines, unless the data contradict
            it. The verdict does not assume it.
        family: By default ``"gaussian"``. But if the response is counts or proportions, and a model
            on the log or log-odds scale needs fewer parameters, that one is reported.
        period: ``"auto"`` looks for the calendar's cycles; None for none; or a length in units of x
            or ``time`` (days, for dates).
        time: The column along which errors are correlated, when that is not x.
        groups: The column of subjects or batches whose rows share errors.
        n_knots: Also fit this many knots, whatever the tests say, as ``requested``.
        n_resamples: For ``pvalue``. The other tests stop earlier once their decision is settled.

    >>> import analysis_lib as al
    >>> rates = al.load_dataset("colorectal_incidence").query("sex == 'both'")
    >>> analysis = al.analyse_breakpoint("log(rate) ~ year", rates, rng=1)
    >>> analysis.best, analysis.changes["position"].round().tolist()
    ('bend', [1985.0, 1995.0, 1998.0])
    """
    search, basis = KnotSearch(search_range=search_range, min_size=min_size), create_basis(shape)
    if has_random_terms(formula):
        reject_options(weights=weights, family=family, loss=loss, time=time, groups=groups)
        reject_options(exposure=exposure, trials=trials, period=period, n_knots=n_knots)
        return analyse_subject_design(
            build_subject_design(formula, data),
            basis,
            search,
            random_slope_change=random_slope_change,
            random_knot=random_knot,
        )
    require_random_terms(random_slope_change=random_slope_change, random_knot=random_knot)
    design = build_family_design(
        formula,
        data,
        family=family or "gaussian",
        exposure=exposure,
        trials=trials,
        weights=weights,
        time=time,
        groups=groups,
    )
    check_count("n_resamples", n_resamples, 1)
    seed = resolve_seed(rng)

    def analyse(family: str) -> BreakpointAnalysis:
        problem = Problem(replace(design, family=family), search, loss)
        problem.require_testable()
        evidence = gather_evidence(problem, period, max(n_resamples, 99), seed, workers)
        analysis = BreakpointAnalysis(evidence.problem.design, evidence, shape, n_knots)
        analysis.verdict  # noqa: B018 (resample now, while the caller's executor is open)
        evidence.release_workers()
        return analysis

    return analyse_on_simpler_scale(analyse, family)
