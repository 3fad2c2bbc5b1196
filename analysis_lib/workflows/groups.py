"""Analyse each group of rows by itself, and adjust the p-values for their number."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ..core.arrays import Floats
from ..core.errors import InputError, check_count
from ..core.limits import MAX_GROUPS
from ..core.parallel import Workers, run_jobs, show_progress
from ..core.rendering import get_renderer
from ..core.result import Result
from ..core.serialization import to_json
from ..data.columns import coerce_table, find_column
from ..data.formula import parse_formula
from ..data.weighting import read_weights
from ..inference.monte_carlo import Seed, resolve_seed
from .breakpoint import BreakpointAnalysis, analyse_breakpoint
from .sketch import Sketch, sketch_fit

_COLUMNS = (
    *("n", "n_dropped", "verdict", "knot", "pvalue", "confidence_set"),
    *("n_knots", "knots", "carried_by", "plateau_is_contradicted", "error"),
    *("best", "pvalue_any_change", "slopes", "heights", "jumps", "family", "error_model", "period"),
)
_COLUMN_OPTIONS = ("exposure", "trials", "time", "groups", "standard_errors")
MAX_GROUP_PAGES = 5_000
"""Groups beyond this count keep their numbers, but no text: a browser could not hold it all."""


@dataclass(frozen=True)
class GroupDetails:
    """What is kept of one group's analysis besides its summary."""

    estimates: pd.DataFrame
    sketch: Sketch
    description: Any = None
    """The renderer's description of the analysis. None after ``MAX_GROUP_PAGES`` groups."""
    methods: str = ""


GroupAnalyser = Callable[..., tuple[dict[str, Any], GroupDetails]]
"""``analyse(formula, rows, has_page, **options)`` gives one group's summary and details."""


@dataclass(frozen=True, repr=False, eq=False)
class GroupAnalyses(Result):
    """One analysis for each group."""

    formula: str
    by: str
    groups: tuple[Any, ...]
    summaries: tuple[dict[str, Any], ...]
    details: tuple[GroupDetails | None, ...]

    COLUMNS: ClassVar[tuple[str, ...]] = _COLUMNS
    PVALUE_COLUMN: ClassVar[str] = "pvalue_any_change"
    """The column of ``table`` that is adjusted for the number of groups."""
    OTHER_MEMBERS: ClassVar[tuple[str, ...]] = ("table", "estimates", "to_dict")

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """The ``estimates`` of every group that was analysed, indexed by group and quantity."""
        pairs = zip(self.groups, self.details, strict=True)
        tables = {group: details.estimates for group, details in pairs if details}
        return pd.concat(tables, names=["group"])

    def to_dict(self) -> dict[str, Any]:
        """``by``, and in ``groups`` each row of ``table`` with that group's ``estimates``."""
        table = self.table.rename_axis("group").reset_index()
        rows = table.astype(object).where(table.notna(), None).to_dict("records")
        estimates = [{"estimates": details and details.estimates} for details in self.details]
        groups = [row | extra for row, extra in zip(rows, estimates, strict=True)]
        return to_json({"by": self.by, "groups": groups})

    @property
    def table(self) -> pd.DataFrame:
        """A row for each group, with ``error`` where it could not be analysed.

        Two columns adjust the test of any change for the number of groups. ``pvalue_adjusted``
        controls the share of false discoveries (Benjamini and Hochberg 1995), and ``pvalue_holm``
        the chance of even one (Holm 1979). ``verdict`` is not adjusted.
        """
        table = pd.DataFrame(list(self.summaries), columns=self.COLUMNS, dtype=object)
        table = table.astype(
            dict.fromkeys(["n", "n_dropped", "n_knots"], "Int64")
            | dict.fromkeys(["pvalue", self.PVALUE_COLUMN], float)
        )
        ranked = table[self.PVALUE_COLUMN].dropna().sort_values()
        count, rank = len(ranked), np.arange(1, len(ranked) + 1)
        table.insert(5, "pvalue_adjusted", (ranked * count / rank)[::-1].cummin().clip(upper=1))
        table.insert(6, "pvalue_holm", (ranked * rank[::-1]).cummax().clip(upper=1))
        return table.set_axis(pd.Index(self.groups, name=self.by, dtype=object))


def analyse_groups(
    formula: str,
    data: pd.DataFrame,
    *,
    by: str,
    weights: Any = None,
    rng: Seed = None,
    workers: Workers = 1,
    **options: Any,
) -> GroupAnalyses:
    """:func:`analyse_breakpoint`, with its ``options``, on the rows of each value of column ``by``.

    Every group gets the same seed, so its numbers are those of an analysis of its rows alone. A
    group that cannot be analysed is a row with its reason. If none can, that is an error.

    >>> import analysis_lib as al
    >>> children = al.load_dataset("fev")
    >>> list(al.analyse_groups("fev ~ age", children, by="sex", rng=1).table.index)
    ['boy', 'girl']
    """
    parts = collect_group_results(_analyse_bends, formula, data, by, weights, rng, workers, options)
    return GroupAnalyses(formula, str(by), *parts)


def collect_group_results(
    analyse: GroupAnalyser,
    formula: str,
    data: pd.DataFrame,
    by: str,
    weights: Any,
    rng: Seed,
    workers: Workers,
    options: dict[str, Any],
) -> tuple[tuple[Any, ...], tuple[dict[str, Any], ...], tuple[GroupDetails | None, ...]]:
    """The label, summary and details of each group."""
    table = coerce_table(data)
    column = find_column(by, table.columns)
    used = [name for side in parse_formula(formula, list(table.columns)) for name in side.columns]
    if column in used:
        raise InputError(f"{by!r} is in the model, so it cannot also split the rows into groups.")
    if isinstance(weights, str):  # each group reads its own, so an invalid one fails that group
        used.append(weights := str(find_column(weights, table.columns)))
    elif weights is not None:
        weights = read_weights(weights, table)
    for option in _COLUMN_OPTIONS:
        # One exposure or number of trials may serve every row.
        if (name := options.get(option)) is not None and not isinstance(name, Real):
            if not isinstance(name, str):
                raise InputError(f"With by=, {option} must be the name of a column.")
            used.append(str(find_column(name, table.columns)))
    codes, groups = _factorize_groups(table[column])
    check_count(f"The number of groups in {by!r}", len(groups), 1, MAX_GROUPS)
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    table = table[list(dict.fromkeys(used))]
    jobs = (
        (
            group,
            table.iloc[rows],
            weights[rows] if isinstance(weights, np.ndarray) else weights,
            index < MAX_GROUP_PAGES,
        )
        for index, (group, rows) in enumerate(zip(groups, members, strict=True))
    )
    work = partial(_analyse_group, analyse, formula, options | {"rng": resolve_seed(rng)})
    outcomes = []
    with show_progress(len(groups), "Groups") as bar:
        for outcome in run_jobs(work, jobs, workers):
            outcomes.append(outcome)
            bar.update()
    summaries, details = zip(*outcomes, strict=True)
    if not any(details):
        raise InputError(f"No group of {by!r} could be analysed. {summaries[0]['error']}")
    labels = tuple(None if pd.isna(group) else group for group in groups)
    return labels, summaries, details


def _factorize_groups(column: pd.Series) -> tuple[np.ndarray, Any]:
    """Each row's group index, and the labels. Numbers in text sort by value: 1, 2, 10."""
    codes, groups = pd.factorize(column, sort=True, use_na_sentinel=False)
    labels = [group for group in groups if isinstance(group, str)]
    is_text = len(labels) == pd.notna(groups).sum()
    # Categories keep an order that the user gave them.
    if not is_text or getattr(column.dtype, "ordered", False) or labels != sorted(labels):
        return codes, groups
    order = sorted(range(len(groups)), key=lambda index: _get_sort_key(groups[index]))
    return np.argsort(order)[codes], groups[order]


def _get_sort_key(label: Any) -> tuple[int, Any]:
    """Numbers, then text with its runs of digits compared by value, then a missing label."""
    if not isinstance(label, str):
        return 2, None
    if re.fullmatch(r"[-+]?\d*\.?\d+", label):
        return 0, float(label)
    parts = re.split(r"(\d+)", label)
    return 1, [float(part) if index % 2 else part for index, part in enumerate(parts)]


def _analyse_group(
    analyse: GroupAnalyser,
    formula: str,
    options: dict[str, Any],
    job: tuple[Any, pd.DataFrame, Floats | str | None, bool],
) -> tuple[dict[str, Any], GroupDetails | None]:
    group, rows, weights, has_page = job
    if pd.isna(group):
        return {"n": 0, "n_dropped": len(rows), "error": "These rows have no group."}, None
    try:
        return analyse(formula, rows, has_page, weights=weights, **options)
    except InputError as error:
        return {"error": str(error)}, None


def _analyse_bends(
    formula: str, rows: pd.DataFrame, has_page: bool, **options: Any
) -> tuple[dict[str, Any], GroupDetails]:
    analysis = analyse_breakpoint(formula, rows, **options)
    return analysis.summary, _collect_details(analysis, has_page)


def _collect_details(analysis: BreakpointAnalysis, has_page: bool) -> GroupDetails:
    """The text is rendered here, since an analysis is too large to keep for every group."""
    estimates = analysis.estimates
    intervals = estimates.filter(like="knot", axis=0)[["low", "high"]].to_numpy().tolist()
    sketch = sketch_fit(analysis.fit, analysis.confidence_set if len(intervals) == 1 else intervals)
    if not has_page:
        return GroupDetails(estimates, sketch)
    description = get_renderer().describe(analysis)
    return GroupDetails(estimates, sketch, description, analysis.describe_methods())
