"""Choose the number of joinpoints, with knots on observed periods and at Joinpoint's spacing."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError, check_count
from ..core.limits import MAX_JOINPOINTS
from ..data.design import Design
from ..inference.changes.candidates import Candidate, get_criterion
from ..inference.changes.penalties import BEND_SIZE, compute_penalty
from ..models.basis import Basis
from ..models.fitting import fit_basis
from ..models.linear import PiecewiseFit
from ..search.knots import search_knots
from ..search.options import KnotSearch
from .verdict import Evidence, Verdict, decide_verdict

MIN_PERIODS_BETWEEN = 2
"""Observed periods strictly between two joinpoints, and beyond the outermost."""
_PERIODS_PER_DEFAULT_KNOT = 5
_DEFAULT_MAX_KNOTS = 5
# Below this difference in Schwarz's criterion, neither of two counts has positive evidence.
_NEGLIGIBLE_EVIDENCE = 2.0


def build_joinpoint_search(design: Design, jumps: Floats) -> KnotSearch:
    """Segment sizes count the knots at their ends."""
    values = np.unique(design.x)
    # A knot just before a known jump gives the same fit as one just after it, and is left out.
    values = np.delete(values, np.searchsorted(values, jumps) - 1)
    return KnotSearch(
        candidates=design.axis.decode_all(values),
        min_size=MIN_PERIODS_BETWEEN + 1,
        min_inner_size=MIN_PERIODS_BETWEEN + 2,
    )


def resolve_max_knots(design: Design, n_knots: int | None, max_knots: int | None) -> int:
    """The most joinpoints to consider. ``max_knots`` is lowered to what the series has room for."""
    period_count = len(np.unique(design.x))
    # A search needs two rows for each knot, and three more.
    capacity = min(
        (period_count - MIN_PERIODS_BETWEEN) // (MIN_PERIODS_BETWEEN + 1),
        max(design.n - len(design.covariate_names) - 3, 0) // 2,
    )
    if max_knots is not None:
        max_knots = check_count("max_knots", max_knots, 0, MAX_JOINPOINTS)
    if n_knots is not None:
        if check_count("n_knots", n_knots, 0, MAX_JOINPOINTS) > capacity:
            raise InputError(
                f"n_knots={n_knots} is too many: {period_count} distinct values of "
                f"{design.axis.name!r} have room for at most {capacity}, with "
                f"{MIN_PERIODS_BETWEEN} between joinpoints and at each end."
            )
        if max_knots is not None and n_knots > max_knots:
            raise InputError(f"n_knots={n_knots} exceeds max_knots={max_knots}. Give only one.")
        max_knots = max(n_knots, max_knots or 0) or None
    if max_knots is None:
        max_knots = min((period_count - 2) // _PERIODS_PER_DEFAULT_KNOT, _DEFAULT_MAX_KNOTS)
    return min(max_knots, capacity)


@dataclass(frozen=True)
class JoinpointSelection:
    """The test of one trend, and Schwarz's criterion for each number of joinpoints."""

    evidence: Evidence
    max_knots: int

    @cached_property
    def perfect_count(self) -> int | None:
        """0 or 1, if that many knots fit with no scatter, which leaves nothing to test."""
        problem = self.evidence.problem
        if problem.line.perfect:
            return 0
        has_free_scale = problem.design.family == "gaussian"
        return 1 if self.max_knots and has_free_scale and problem.single_bend.perfect else None

    @property
    def is_testable(self) -> bool:
        return self.max_knots > 0 and self.perfect_count is None

    @cached_property
    def verdict(self) -> Verdict:
        """Of :func:`analyse_breakpoint`, with the bends restricted to joinpoints."""
        if not self.is_testable:
            if self.perfect_count:
                return Verdict("bend", "bend", ("bend",), False)
            return Verdict("none", "line", (), False)
        evidence = self.evidence
        if not evidence.rejects_line:
            return decide_verdict(evidence)
        bends = {"bend": min(self._bends.values(), key=get_criterion)} if self._bends else {}
        return decide_verdict(evidence, evidence.scores.candidates | bends)

    @cached_property
    def count(self) -> int:
        """0 unless one trend is rejected and drift is no better; then by the criterion, which
        may still prefer 0."""
        if self.perfect_count is not None:
            return self.perfect_count
        if self.verdict.best in ("line", "drift"):
            return 0
        return min(self.criteria, key=self.criteria.__getitem__)

    @cached_property
    def criteria(self) -> dict[int, float]:
        """By number of knots, less the criterion of one trend."""
        if not self.is_testable:
            return {0: 0.0}
        line = self.evidence.scores.candidates["line"].criterion
        return {0: 0.0} | {count: bend.criterion - line for count, bend in self._bends.items()}

    @property
    def rival_counts(self) -> tuple[int, ...]:
        """The other numbers of knots that are supported about as well as ``count``."""
        if not self.is_testable:
            return ()
        rivals = set()
        if self.evidence.any_change.is_borderline:
            rivals = {0, min(self._bends, key=self.criteria.__getitem__, default=0)}
        if self.verdict.best not in ("line", "drift"):
            threshold = self.criteria[self.count] + _NEGLIGIBLE_EVIDENCE
            rivals |= {count for count, value in self.criteria.items() if value < threshold}
        return tuple(sorted(rivals - {self.count}))

    @property
    def outliers(self) -> Floats:
        """The scaled periods that the criterion fits by themselves."""
        if not self.is_testable or not self.evidence.rejects_line:
            return np.empty(0)
        return self.evidence.scores.outliers

    def fit_count(self, count: int) -> PiecewiseFit:
        """The maximum-likelihood joinpoints, as if the errors were independent."""
        problem = self.evidence.problem
        return problem.search_knots(count) if count else problem.line

    @cached_property
    def _bends(self) -> dict[int, Candidate]:
        """For each count: the better of the stepwise search under correlated errors, and the exact
        least-squares search, which alone is sure to find a short segment."""
        finder, candidates = self.evidence.scores.finder, list(self._stepwise_bends)
        for count, basis in self._exact_bases.items():
            hinges = finder.series.embed(basis.build_columns(finder.series.x).T[2:])
            candidates.append(finder.score_columns("bend", basis, hinges, BEND_SIZE * count))
        best = {len(c.basis.knots): c for c in sorted(candidates, key=get_criterion, reverse=True)}
        best = dict(sorted(best.items()))
        if self.evidence.problem.design.family == "gaussian":
            return best
        # The criterion rests on a normal approximation, which fails where counts are near zero.
        # Extra variance only weakens evidence, so the Poisson deviance bounds each further gain.
        design, poisson = self.evidence.problem.design, {}
        for count, basis in self._exact_bases.items():
            fit = fit_basis(
                design, basis, np.column_stack([basis.knots] * 2), allow_separation=True
            )
            poisson[count] = fit.deviance + compute_penalty(finder.grid, BEND_SIZE * count)
            if count - 1 in poisson:
                floor = best[count - 1].criterion + poisson[count] - poisson[count - 1]
                best[count] = replace(best[count], criterion=max(best[count].criterion, floor))
        return best

    @property
    def _stepwise_bends(self) -> list[Candidate]:
        return [b for b in self.evidence.scores.bends if len(b.basis.knots) <= self.max_knots]

    @cached_property
    def _exact_bases(self) -> dict[int, Basis]:
        """By count: the least-squares joinpoints, linearised about the best stepwise fit."""
        problem, bases = self.evidence.problem, {}
        working = problem.line.linearize()
        if self._stepwise_bends:
            with suppress(InputError):  # separation
                fit = problem.fit_basis(min(self._stepwise_bends, key=get_criterion).basis)
                working = working if fit.separated else fit.linearize()
        for count in range(1, self.max_knots + 1):
            with suppress(InputError):  # the covariates duplicate every set of knots
                bases[count] = search_knots(working, count, problem.search).basis
        return bases
