"""What a search for one knot does to its p-value, in one series or in a few groups."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError, check_count
from ..core.limits import MAX_RESAMPLES
from ..core.parallel import Workers
from ..core.result import Result
from ..core.serialization import to_json
from ..data.columns import coerce_table, find_column
from ..inference.calibration.calibrate import Calibration, calibrate_breakpoint, calibrate_problem
from ..inference.changes.nested import RobustTest, robust_f_test
from ..inference.changes.problem import Problem
from ..inference.monte_carlo import Seed, resolve_seed
from ..models.known_knots import fit_piecewise
from ..models.linear import PiecewiseFit
from ..search.options import KnotSearch
from .omission import run_optional_jobs
from .response_scale import analyse_on_simpler_scale
from .verdict import LEVEL

ALL_ROWS = "All rows"
_MAX_GROUPS = 24  # each has a panel in every figure
_MAX_SIMULATED_VALUES = 200_000_000  # rows times resamples, for the tests
_MAX_TRACED_VALUES = 4_000_000  # the same, for each range of a widening search


@dataclass(frozen=True, repr=False, eq=False)
class KnotSearchAnalysis(Result):
    """The naive and calibrated p-values of a searched knot. Each dictionary is by group, or has
    the one key ``"All rows"``."""

    by: str | None
    pooled: PiecewiseFit
    """One line through the rows of all the groups that were analysed."""
    lines: dict[str, PiecewiseFit]
    """One straight line."""
    robust: dict[str, Calibration]
    """The test under the error model, on which the verdict rests."""
    normal: dict[str, Calibration]
    """The test under independent normal errors. It is empty for counts and proportions."""
    fixed: dict[str, RobustTest]
    """The test at ``knots``, if they were given."""
    omitted: dict[str, str]
    """Why each group that could not be analysed was left out."""
    n_resamples: int
    """The number that was used, which is lower than requested for a very long table."""
    n_dropped: int
    """Rows with a missing value, with no group, or in a group that was left out."""
    other_family: str | None = None
    """The family that was tried and not used, if the response is counts or proportions."""

    JSON_MEMBERS = ("n", "n_dropped", "verdict", "pvalue", "family", "other_family")
    OTHER_MEMBERS = (
        *("robust", "normal", "fixed", "lines", "pooled", "omitted", "n_resamples"),
        *("estimates", "trace_false_positive_rate"),
    )

    @property
    def n(self) -> int:
        """Rows used."""
        return self.pooled.nobs

    @property
    def family(self) -> str:
        """The family of every fit, which sets the scale on which lines are straight."""
        return self.pooled.family

    @property
    def pvalue(self) -> float:
        """For a bend in any group: the smallest p-value of ``robust``, by Bonferroni's rule."""
        return min(1.0, len(self.robust) * min(test.pvalue for test in self.robust.values()))

    @property
    def verdict(self) -> str:
        """``bend`` or ``none``. A bend is tested against one line, and against no other shape."""
        return _get_verdict(self.pvalue)

    @property
    def verdicts(self) -> dict[str, str]:
        return {name: _get_verdict(test.pvalue) for name, test in self.robust.items()}

    @property
    def fit(self) -> PiecewiseFit:
        """The joined lines of the group with the smallest p-value."""
        return min(self.robust.values(), key=lambda test: test.pvalue).fit

    @property
    def estimates(self) -> pd.DataFrame:
        """Those of each test in ``robust``, with the group in the index if there are groups."""
        tables = {name: test.estimates for name, test in self.robust.items()}
        return pd.concat(tables, names=["group"]) if self.by else tables[ALL_ROWS]

    @property
    def model_size(self) -> float:
        return list(self.verdicts.values()).count("bend")

    def trace_false_positive_rate(self, group: str = ALL_ROWS) -> pd.Series:
        """The naive test's false-positive rate, against the highest knot that a search tries.

        The errors are independent and normal, on the link scale for counts and proportions.
        """
        design, seed = self.lines[group].linearize(), self.robust[group].seed
        inner = np.unique(design.x)[1:-1]
        # The rate rises fastest at first, so the ranges are closest there.
        shares = np.linspace(0, 1, 12 if self.n < 10_000 else 5) ** 1.5
        count = min(self.n_resamples, 20_000, max(499, _MAX_TRACED_VALUES // design.n))
        rates = {}
        for index in np.unique((shares * (len(inner) - 1)).astype(int)):
            highest = design.axis.decode(float(inner[index]))
            problem = Problem(design, KnotSearch(search_range=(None, highest)))
            test = calibrate_problem(problem, count, seed, 1, errors="normal")
            rates[highest] = test.false_positive_rate
        return pd.Series(rates)

    def to_dict(self) -> dict[str, Any]:
        """The results, as in the JSON file of the ``critical_period`` chapter."""
        groups = {name: self._summarise_group(name) for name in self.robust}
        return to_json(super().to_dict() | ({"groups": groups} if self.by else groups[ALL_ROWS]))

    def _summarise_group(self, name: str) -> dict[str, Any]:
        test, normal, fixed = self.robust[name], self.normal.get(name), self.fixed.get(name)
        return {
            "n": test.nobs,
            "verdict": self.verdicts[name],
            "knot": test.knot,
            "pvalue": test.pvalue,
            "mc_error": test.mc_error,
            "naive_pvalue": test.naive_pvalue,
            "normal_pvalue": normal and normal.pvalue,
            "false_positive_rate": (normal or test).false_positive_rate,
            "fixed_knot_pvalue": fixed and fixed.pvalue,
            "error_model": test.fit.error_model,
        }


def analyse_knot_search(
    formula: str,
    data: pd.DataFrame,
    *,
    by: str | None = None,
    knots: Any = None,
    candidates: Any = None,
    bounds: tuple[float | None, float | None] | None = None,
    round_to: float | None = None,
    family: str | None = None,
    exposure: Any = None,
    trials: Any = None,
    weights: Any = None,
    n_resamples: int = 9999,
    rng: Seed = None,
    workers: Workers = 1,
) -> KnotSearchAnalysis:
    """Set the naive p-value of a searched knot beside its calibrated ones, for each group.

    ``family`` is as in :func:`analyse_breakpoint`, and the options that are not listed here are as
    in :func:`calibrate_breakpoint`.

    Args:
        by: A column of at most 24 groups, to be analysed separately.
        knots: Knots that were fixed beforehand, to be tested beside the search.

    >>> import analysis_lib as al
    >>> scores = al.load_dataset("critical_period")
    >>> al.analyse_knot_search("gjt ~ aoa", scores, by="study", n_resamples=999, rng=1).verdict
    'none'
    """
    table, seed = coerce_table(data), resolve_seed(rng)
    groups = _split_groups(table, by)
    requested_count = check_count("n_resamples", n_resamples, 1, MAX_RESAMPLES)
    count = min(requested_count, max(999, _MAX_SIMULATED_VALUES // max(len(table), 1)))
    resampling: dict[str, Any] = {"n_resamples": count, "rng": seed, "workers": workers}
    search: dict[str, Any] = {"candidates": candidates, "bounds": bounds, "round_to": round_to}

    def analyse_family(family: str) -> KnotSearchAnalysis:
        options: dict[str, Any] = {
            "family": family,
            "exposure": exposure,
            "trials": trials,
            "weights": weights,
        }
        fit_known: Callable[..., PiecewiseFit] = partial(fit_piecewise, formula, **options)
        calibrate: Callable[..., Calibration] = partial(
            calibrate_breakpoint, formula, **search, **options, **resampling
        )
        fit_known(table, knots=[])  # an error in the arguments is not the fault of one group
        omitted: dict[str, str] = {}
        jobs = {name: partial(calibrate, rows) for name, rows in groups.items()}
        if not (robust := run_optional_jobs(jobs, omitted)):
            raise InputError(next(iter(omitted.values())))
        lines = {name: fit_known(groups[name], knots=[]) for name in robust}

        def run_fixed_test(name: str) -> RobustTest:
            return robust_f_test(lines[name], fit_known(groups[name], knots=knots), **resampling)

        fixed = {}
        if knots is not None and np.size(knots):
            failures: dict[str, str] = {}
            fixed = run_optional_jobs({n: partial(run_fixed_test, n) for n in robust}, failures)
            if not fixed:
                raise InputError(next(iter(failures.values())))
            omitted |= {f"The fixed knot in {name}": error for name, error in failures.items()}
        normal = {}
        if family == "gaussian":
            normal = {name: calibrate(groups[name], errors="normal") for name in robust}
        pooled = fit_known(pd.concat(groups[name] for name in robust), knots=[])
        dropped_count = len(table) - pooled.nobs
        return KnotSearchAnalysis(
            by, pooled, lines, robust, normal, fixed, omitted, count, dropped_count
        )

    # Bounds describe a Gaussian response, so they settle the family.
    return analyse_on_simpler_scale(
        analyse_family, family or ("gaussian" if bounds is not None else None)
    )


def _split_groups(table: pd.DataFrame, by: str | None) -> dict[str, pd.DataFrame]:
    if by is None:
        return {ALL_ROWS: table}
    labels = table[find_column(by, table.columns)].convert_dtypes()
    groups = {str(name): rows for name, rows in table.groupby(labels, observed=True)}
    if not 1 <= len(groups) <= _MAX_GROUPS:
        raise InputError(
            f"{by!r} has {len(groups):,} groups, and this analysis takes from 1 to {_MAX_GROUPS}. "
            "For more, use: analysis-book run breakpoint --by COLUMN"
        )
    return groups


def _get_verdict(pvalue: float) -> str:
    return "bend" if pvalue <= LEVEL else "none"
