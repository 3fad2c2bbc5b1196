"""Decide whether a series departs from one line, and if so, which shapes remain plausible."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..core.arrays import Floats
from ..core.parallel import Workers
from ..inference.changes.candidates import Candidate, get_criterion
from ..inference.changes.line_tests import LineTests
from ..inference.changes.null_distribution import NullDistribution
from ..inference.changes.problem import Problem
from ..inference.changes.selection import MAX_CHANGES, ModelScores, score_models
from ..inference.changes.smooth_drift import compute_smooth_drift_deviance
from ..inference.monte_carlo import MonteCarloTest
from ..models.error_model import MAX_FIT_UNITS
from ..models.gls import PARAMETER_PENALTY
from ..models.seasonality import Period
from ..search.dictionary import MIN_SEPARATION

LEVEL = 0.05
# A difference in Schwarz's criterion that is strong evidence (Kass and Raftery 1995): 20 to 1.
STRONG_EVIDENCE = 6.0
_DECISIVE_EVIDENCE = 10.0  # their "very strong": 150 to 1
# A cycle that repeats fewer times than this could be a few bends or steps.
_DISTINCT_CYCLE_COUNT = 8


@dataclass
class Evidence:
    """The tests of one line and the scores of its rivals. Each is computed when first needed."""

    problem: Problem
    n_resamples: int
    seed: int
    workers: Workers
    max_changes: int = MAX_CHANGES

    @cached_property
    def tests(self) -> LineTests:
        return LineTests.from_design(self.problem.linearize_for_tests(), self.problem.search)

    @cached_property
    def any_change(self) -> MonteCarloTest:
        fine = self._fine_tests
        return self._coarse_any_change if fine is None else self._run_test(fine.any_change)

    @cached_property
    def against_drift(self) -> MonteCarloTest:
        """Drift includes its stationary limit, so this p-value is never the smaller of the two."""
        if not self.tests.has_drift_rival:
            return self.any_change
        test = self._run_test((self._fine_tests or self.tests).against_drift)
        return max(self.any_change, test, key=lambda outcome: outcome.pvalue)

    @cached_property
    def _coarse_any_change(self) -> MonteCarloTest:
        return self._run_test(self.tests.any_change)

    @cached_property
    def _fine_tests(self) -> LineTests | None:
        """The tests on the finer units of ``scores``, if ``tests`` accept one line and those units
        decisively prefer changes. In long runs, sharp steps resemble correlated noise."""
        noise, problem = self.tests.any_change.noise, self.problem
        is_correlated = noise.grid.structures[noise.index].is_serial
        is_accepted = self._coarse_any_change.pvalue > LEVEL
        if not (is_accepted and self.tests.series.is_merged and is_correlated):
            return None
        criteria = {kind: each.criterion for kind, each in self.scores.candidates.items()}
        null_criterion = min(criteria["line"], criteria.get("drift", np.inf))
        if min(criteria.values()) + _DECISIVE_EVIDENCE > null_criterion:
            return None
        tests = LineTests.from_design(problem.linearize_for_tests(), problem.search, MAX_FIT_UNITS)
        indicators = tests.series.build_indicators(self.scores.outliers)
        return replace(tests, linear=np.vstack([tests.linear, indicators]))

    def _run_test(self, distribution: NullDistribution) -> MonteCarloTest:
        return distribution.run_test(self.n_resamples, self.seed, self.workers)

    @cached_property
    def scores(self) -> ModelScores:
        return score_models(self.problem, self.max_changes)

    def release_workers(self) -> None:
        """Run any later test in this process, since the caller's executor may be shut down."""
        self.workers = 1

    @property
    def rejects_line(self) -> bool:
        return self.any_change.pvalue <= LEVEL

    @cached_property
    def has_clear_drift(self) -> bool:
        """Do the residuals from one line drift, on strong evidence?"""
        grid = self.tests.full_grid
        deviances = grid.compute_deviance(grid.rss)
        is_drift = np.array([structure.is_drift for structure in grid.structures])
        return self.tests.has_drift_rival and bool(
            deviances[is_drift].min() + STRONG_EVIDENCE < deviances[~is_drift].min()
        )


@dataclass(frozen=True)
class Verdict:
    """What the evidence supports."""

    name: str
    best: str
    plausible: tuple[str, ...]
    is_borderline: bool


def gather_evidence(
    problem: Problem,
    period: Period,
    n_resamples: int,
    seed: int,
    workers: Workers,
    max_changes: int = MAX_CHANGES,
) -> Evidence:
    """Settle the seasonal cycles and the changes together, since either can imitate the other."""
    seasonal = problem.add_cycles(period)
    evidence = Evidence(seasonal, n_resamples, seed, workers, max_changes)
    if period != "auto":
        return evidence
    if _has_slow_cycle(seasonal):
        plain = replace(evidence, problem=problem)
        if _compute_seasonal_criterion(evidence, plain.scores) > min(
            map(get_criterion, plain.scores.candidates.values())
        ):
            return plain
    if evidence.rejects_line and (change := evidence.scores.best_change):
        revised = problem.add_cycles(period, evidence.scores.locate_steps(change))
        # Beside the changes a cycle is clearer.
        if revised.design.cycles != seasonal.design.cycles:
            return replace(evidence, problem=revised)
    return evidence


def decide_verdict(evidence: Evidence, candidates: dict[str, Candidate] | None = None) -> Verdict:
    """``candidates`` replace those of ``evidence.scores``."""
    is_borderline = evidence.any_change.is_borderline
    if not evidence.rejects_line or evidence.scores.best_change is None:
        if evidence.has_clear_drift:
            return Verdict("drift", "drift", ("drift",), False)
        return Verdict("none", "line", (), is_borderline)
    candidates = evidence.scores.candidates if candidates is None else candidates
    allows_drift = evidence.against_drift.pvalue > LEVEL
    best, *others = sorted(
        (
            c
            for kind, c in candidates.items()
            if kind != "line" and (kind != "drift" or allows_drift)
        ),
        key=get_criterion,
    )
    if best.kind == "drift":  # a change that needs drift as well is no rival to drift alone
        structures = evidence.scores.finder.grid.structures
        others = [other for other in others if not structures[other.structure_index].is_drift]
    if best.kind == "step":  # two bends as close as they may be are the same step, drawn steeply
        values = evidence.scores.finder.values
        others = [other for other in others if not _has_shortest_segment(other, values)]
    others = [other for other in others if other.kind == "drift" or not _is_ruled_out(other, best)]
    plausible = tuple(candidate.kind for candidate in (best, *others))
    excess = compute_smooth_drift_deviance(evidence.scores.finder.grid) - best.criterion
    if best.kind != "drift" and "curve" not in plausible and excess <= STRONG_EVIDENCE:
        plausible += ("curve",)
    is_borderline |= evidence.against_drift.is_borderline
    name = "unclear" if len(plausible) > 1 else best.kind
    return Verdict(name, best.kind, plausible, is_borderline)


def _is_ruled_out(rival: Candidate, best: Candidate) -> bool:
    """A rival that Akaike's criterion accepts loses only for having more parameters, so ruling it
    out takes decisive evidence."""
    akaike = rival.deviance - best.deviance + PARAMETER_PENALTY * (rival.size - best.size)
    excess = rival.criterion - best.criterion
    return excess > (STRONG_EVIDENCE if akaike > PARAMETER_PENALTY else _DECISIVE_EVIDENCE)


def _has_shortest_segment(candidate: Candidate, values: Floats) -> bool:
    ranks = np.interp(candidate.basis.knots, values, np.arange(len(values)))
    return bool((np.diff(ranks) < MIN_SEPARATION + 1).any())


def _has_slow_cycle(problem: Problem) -> bool:
    time = problem.design.time_column
    span = np.ptp(time.values) * time.axis.unit
    cycles = problem.design.cycles if problem.design.time is None else ()
    return any(span < _DISTINCT_CYCLE_COUNT * cycle.period for cycle in cycles)


def _compute_seasonal_criterion(evidence: Evidence, plain: ModelScores) -> float:
    """The criterion of the cycles with their best change, on the scale of scores without them."""
    design, series = evidence.problem.design, plain.finder.series
    seasonal = series.embed(
        series.average(design.covariates[:, design.formula_covariate_count :].T)
    )
    candidates = [plain.candidates["line"]]
    if evidence.rejects_line and evidence.scores.best_change:
        candidates.append(evidence.scores.best_change)
    criteria = []
    for candidate in candidates:
        changes = series.embed(candidate.basis.build_columns(series.x).T[2:])
        size = candidate.size + len(seasonal) + len(design.cycles)
        columns = np.vstack([seasonal, changes])
        criteria.append(
            plain.finder.score_columns("line", candidate.basis, columns, size).criterion
        )
    return min(criteria)
