"""Choose the number of knots for joined lines."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import check_count
from ..core.parallel import Workers
from ..core.result import Result
from ..inference.changes.candidates import get_criterion
from ..inference.changes.line_tests import LineTests
from ..inference.changes.problem import Problem
from ..inference.changes.selection import MAX_CHANGES
from ..inference.monte_carlo import Seed, resolve_seed
from ..models.families import build_family_design
from ..models.linear import PiecewiseFit
from ..models.seasonality import Period
from ..search.options import KnotSearch
from .verdict import Evidence, decide_verdict, gather_evidence


@dataclass(frozen=True, repr=False, eq=False)
class KnotSelection(Result):
    """How many knots joined lines need."""

    evidence: Evidence

    JSON_MEMBERS = ("n_knots", "knots", "estimates", "error_model", "is_borderline", "table")
    OTHER_MEMBERS = ("fit", "fits", "pvalues", "criteria")

    @cached_property
    def n_knots(self) -> int:
        """The number chosen."""
        if decide_verdict(self.evidence).best in ("line", "drift"):
            return 0
        bends = self.evidence.scores.bends
        return len(min(bends, key=get_criterion).basis.knots) if bends else 0

    @cached_property
    def fit(self) -> PiecewiseFit:
        """The joined lines with that many knots."""
        return self._fit_count(self.n_knots)

    @property
    def knots(self) -> tuple[Any, ...]:
        """Those of ``fit``."""
        return self.fit.knots

    @property
    def estimates(self) -> pd.DataFrame:
        """Those of ``fit``."""
        return self.fit.estimates

    @property
    def error_model(self) -> str:
        """That of ``fit``."""
        return self.fit.error_model

    @property
    def is_borderline(self) -> bool:
        """Whether a test was too close to call, or another count scores nearly as well."""
        if self.evidence.any_change.is_borderline or not self.n_knots:
            return self.evidence.any_change.is_borderline
        criteria = sorted(map(get_criterion, self.evidence.scores.bends))
        return len(criteria) > 1 and criteria[1] - criteria[0] < 2

    @cached_property
    def fits(self) -> tuple[PiecewiseFit, ...]:
        """The best fit with 0, 1, ... knots, up to the number chosen."""
        return *map(self._fit_count, range(self.n_knots)), self.fit

    @cached_property
    def pvalues(self) -> tuple[float, ...]:
        """For each of ``fits``, against any further change. NaN where there is no room for one."""
        return self.evidence.any_change.pvalue, *map(self._test_further_change, self.fits[1:])

    @property
    def criteria(self) -> tuple[float, ...]:
        """For each of ``fits``, Schwarz's criterion, less that of one line."""
        if not self.n_knots:
            return (0.0,)
        scores = self.evidence.scores
        line = scores.candidates["line"].criterion
        return 0.0, *(bend.criterion - line for bend in scores.bends[: self.n_knots])

    @property
    def table(self) -> pd.DataFrame:
        """A row for each of ``fits``."""
        rows = [{"knots": fit.knots, "rss": fit.rss, "bic": fit.bic} for fit in self.fits]
        table = pd.DataFrame(rows).assign(pvalue=self.pvalues, criterion=self.criteria)
        return table.rename_axis("n_knots")

    def _fit_count(self, count: int) -> PiecewiseFit:
        if not count:
            return self.evidence.problem.fit_line_under_errors()
        scores = self.evidence.scores
        return scores.fit_candidate(next(b for b in scores.bends if len(b.basis.knots) == count))

    def _test_further_change(self, fit: PiecewiseFit) -> float:
        """The knots of ``fit`` are free to first order, as they would be in a new search."""
        evidence = self.evidence
        tests = LineTests.from_mean(fit.inference.mean, evidence.problem.search)
        if fit.perfect or tests.series.size - len(tests.linear) < 4:
            return np.nan
        return tests.any_change.run_test(
            evidence.n_resamples, evidence.seed, evidence.workers
        ).pvalue


def select_knots(
    formula: str,
    data: pd.DataFrame,
    *,
    max_knots: int = MAX_CHANGES,
    search_range: Any = None,
    min_size: int = 2,
    weights: Any = None,
    family: str = "gaussian",
    exposure: Any = None,
    trials: Any = None,
    loss: str = "squared",
    period: Period = "auto",
    time: str | None = None,
    groups: str | None = None,
    n_resamples: int = 9999,
    rng: Seed = None,
    workers: Workers = 1,
) -> KnotSelection:
    """Choose how many knots joined lines need, as :func:`analyse_breakpoint` does.

    There are none unless a calibrated test rejects one line, and drift does not explain the data
    better. The number is then the one with the lowest Schwarz criterion, with each fit beside its
    own best error model. A smooth curve or a step earns knots too: :func:`analyse_breakpoint`
    tells those apart, and describes the other arguments.

    >>> import analysis_lib as al
    >>> girls = al.load_dataset("fev").query("sex == 'girl'")
    >>> al.select_knots("fev ~ age", girls, rng=1).n_knots
    1
    """
    max_knots = check_count("max_knots", max_knots, 1, MAX_CHANGES)
    check_count("n_resamples", n_resamples, 99)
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
    problem = Problem(design, KnotSearch(search_range=search_range, min_size=min_size), loss)
    problem.require_testable()
    selection = KnotSelection(
        gather_evidence(problem, period, n_resamples, resolve_seed(rng), workers, max_knots)
    )
    selection.n_knots  # noqa: B018 (resample now, while the caller's executor is open)
    selection.evidence.release_workers()
    return selection
