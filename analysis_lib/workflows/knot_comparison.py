"""Do several groups bend at the same knot, and if not, how far apart are their knots?"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, Protocol

import pandas as pd

from ..core.errors import InputError
from ..core.limits import MAX_COMPARED_GROUPS
from ..core.result import Result
from ..data.axis import Axis, Position
from ..data.columns import coerce_table, find_column
from ..inference.inversion import merge_intervals
from ..inference.monte_carlo import Seed, resolve_seed
from ..inference.subjects.knot_equality import build_subject_knot_equality
from ..models.mixed.syntax import has_random_terms
from ..models.seasonality import Period
from ..models.shapes import create_basis
from ..models.subjects.design import reject_options
from ..search.options import KnotSearch
from .group_designs import build_group_designs, build_series_knot_equality

_LEVEL = 0.95


class KnotEquality(Protocol):
    """The tests behind a comparison, for one kind of data. Groups are numbered from 0, and every
    position is in the scaled x of ``axis``."""

    @property
    def axis(self) -> Axis: ...

    @property
    def fits(self) -> Sequence[Any]:
        """Each group's own fit, which has ``knots``, ``estimates``, ``nobs`` and ``plot``."""

    @property
    def common_knot(self) -> float: ...

    def compute_common_knot_pvalue(self) -> float: ...

    def compute_parallel_pvalue(self) -> float: ...

    def compute_break_pvalue(self, group: int) -> float: ...

    def find_knot_set(self, group: int, level: float) -> list[tuple[float, float]]: ...

    def find_difference_interval(
        self, group: int, reference: int, level: float
    ) -> tuple[float, float]: ...


@dataclass(frozen=True, repr=False, eq=False)
class KnotComparison(Result):
    """The knots of several groups. Costly parts are computed when first asked for."""

    JSON_MEMBERS = (
        *("formula", "by", "nobs", "n_dropped", "verdict", "pvalue", "pvalue_parallel"),
        *("common_knot", "knots", "groups", "differences", "estimates"),
    )
    OTHER_MEMBERS = ("fits",)

    formula: str
    """The formula as given."""
    by: str
    """The column that names the groups."""
    labels: pd.Index
    row_count: int
    equality: KnotEquality

    @property
    def axis(self) -> Axis:
        return self.equality.axis

    @property
    def nobs(self) -> int:
        """Rows used."""
        return sum(fit.nobs for fit in self.equality.fits)

    @property
    def n_dropped(self) -> int:
        """Rows left out for a missing value."""
        return self.row_count - self.nobs

    @cached_property
    def pvalue(self) -> float:
        """For one knot common to all the groups, each with its own level and slopes."""
        return float(self.equality.compute_common_knot_pvalue())

    @cached_property
    def pvalue_parallel(self) -> float:
        """For parallel lines: one knot and one set of slopes, with a level for each group."""
        return float(self.equality.compute_parallel_pvalue())

    @property
    def verdict(self) -> str:
        """At the 5% level: ``knots differ``; ``slopes differ``, where only parallel lines are
        rejected; or ``no difference``, which is absence of evidence and no proof of equality."""
        if self.pvalue <= 1 - _LEVEL:
            return "knots differ"
        return "slopes differ" if self.pvalue_parallel <= 1 - _LEVEL else "no difference"

    @property
    def common_knot(self) -> Position:
        """The one knot that fits all the groups best."""
        return self.axis.decode(self.equality.common_knot)

    @property
    def fits(self) -> dict[Hashable, Any]:
        """Each group's own fit."""
        return dict(zip(self.labels, self.equality.fits, strict=True))

    @property
    def knots(self) -> pd.Series:
        """Each group's own knot."""
        return pd.Series([fit.knots[0] for fit in self.equality.fits], self.labels, name="knot")

    @cached_property
    def groups(self) -> pd.DataFrame:
        """A row a group: its ``knot``, the ends ``low`` and ``high`` of its 95% set, and the
        ``pvalue`` for a break. Where there may be no break, the knot means little."""
        rows = []
        for group, knot in enumerate(self.knots):
            intervals = merge_intervals(self.equality.find_knot_set(group, _LEVEL), self.axis)
            rows.append(
                (knot, intervals[0][0], intervals[-1][1], self.equality.compute_break_pvalue(group))
            )
        return pd.DataFrame(rows, self.labels, ["knot", "low", "high", "pvalue"])

    @cached_property
    def differences(self) -> pd.DataFrame:
        """For each pair, the knot of ``group`` less that of ``reference``: its ``estimate``, and
        ``low`` and ``high`` of a 95% interval for that pair alone. For dates they are in days."""
        knots, unit, rows = self.axis.encode(self.knots), self.axis.unit, {}
        for reference, group in combinations(range(len(self.labels)), 2):
            low, high = self.equality.find_difference_interval(group, reference, _LEVEL)
            names = self.labels[group], self.labels[reference]
            estimate = knots[group] - knots[reference]
            rows["{} - {}".format(*names)] = (*names, estimate * unit, low * unit, high * unit)
        columns = ["group", "reference", "estimate", "low", "high"]
        return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("comparison")

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """Each group's knot, height, slopes and slope change, with 95% intervals."""
        tables = {label: fit.estimates.copy() for label, fit in self.fits.items()}
        for table, (low, high) in zip(
            tables.values(), self.groups[["low", "high"]].to_numpy(), strict=True
        ):
            table.loc["knot 1", ["low", "high"]] = low, high
        return pd.concat(tables, names=["group", "parameter"])


def compare_knots(
    formula: str,
    data: pd.DataFrame,
    *,
    by: str,
    shape: str = "line-line",
    search_range: Any = None,
    min_size: int = 2,
    weights: Any = None,
    family: str | None = None,
    exposure: Any = None,
    trials: Any = None,
    standard_errors: Any = None,
    period: Period = "auto",
    rng: Seed = None,
) -> KnotComparison:
    """Test whether groups share one knot, and give an interval for each difference of two knots.

    Each group gets its own level, slopes, covariate effects and variances. A term of the formula
    that involves ``by`` is therefore redundant, and is left out. Every p-value and interval allows
    for the search, and for errors that are serially correlated or uneven in spread.

    Args:
        formula: As in :func:`find_knots`. With a random term, such as ``(1 | id)``, the groups are
            groups of subjects, and each needs at least three. Otherwise each group is one series,
            independent of the others.
        by: The column that names the groups.
        shape: Any shape of :func:`find_knots` that has one knot.
        family: For series, as in :func:`find_knots`, as are ``weights``, ``exposure`` and
            ``trials``. By default it is the family that takes whichever of those is given.
        standard_errors: For series of rates, as in :func:`analyse_rates`. The lines are then on the
            log scale. A knot may lie between two years.
        period: For series, as in :func:`analyse_breakpoint`.
        rng: For each series' own test of a break. The comparisons do not depend on it.

    >>> import analysis_lib as al
    >>> milk = al.load_dataset("milk_protein")
    >>> diets = al.compare_knots("protein ~ week + (1 | cow)", milk, by="diet")
    >>> diets.knots.round(1).tolist(), diets.pvalue > 0.05
    ([3.4, 2.7, 2.4], True)
    >>> sexes = al.compare_knots("fev ~ age", al.load_dataset("fev"), by="sex", rng=1)
    >>> sexes.knots.round(1).to_dict()
    {'boy': 13.6, 'girl': 11.3}
    """
    table = coerce_table(data)
    seed = resolve_seed(rng)
    column = find_column(by, table.columns)
    groups = _split_groups(table, column)
    search = KnotSearch(search_range=search_range, min_size=min_size)
    columns = {"weights": weights, "exposure": exposure, "trials": trials}
    columns = {
        k: v for k, v in (columns | {"standard_errors": standard_errors}).items() if v is not None
    }
    equality: KnotEquality
    if has_random_terms(formula):
        reject_options(family=family, **columns, period=period)
        equality = build_subject_knot_equality(formula, groups, column, create_basis(shape), search)
    else:
        designs = build_group_designs(formula, table, column, family, columns)
        equality = build_series_knot_equality(designs, column, shape, search, period, seed)
    return KnotComparison(
        formula, str(column), pd.Index(list(groups), name=column), len(table), equality
    )


def _split_groups(table: pd.DataFrame, column: Hashable) -> dict[Hashable, pd.DataFrame]:
    """The rows of each group, in the order of the labels. Rows with no label are left out."""
    groups = table.groupby(table[column], observed=True)
    if not 2 <= groups.ngroups <= MAX_COMPARED_GROUPS:
        raise InputError(
            f"by={str(column)!r} must name from 2 to {MAX_COMPARED_GROUPS} groups, and it names "
            f"{groups.ngroups:,}. For a knot that varies between many subjects, use "
            "analyse_breakpoint with random_knot=True."
        )
    return dict(iter(groups))
