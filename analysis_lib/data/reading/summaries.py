"""Find the totals, other summary rows and footnotes in a table."""

import math
import re
from typing import Any, cast

import numpy as np
import pandas as pd

from ...core.errors import format_values
from .cells import MISSING_VALUES, is_value
from .layout import CENSORED, is_note
from .numbers import match_cells, parse_valid_numbers
from .options import make_ambiguity_error

_STATISTICS = {
    "sum": r"(.* )?(sub-?)?totals?( .*)?|sum|all( .*)?|overall|gesamt|summe|totaal|totale",
    "mean": "mean|average|avg",
    "median": "median",
    "std": r"sd|std\.? ?dev",
    "sem": "se",
    "min": "min",
    "max": "max",
    "count": "count|n",
}
_LABEL = re.compile("|".join(f"(?P<{k}>({v}):?)" for k, v in _STATISTICS.items()), re.I)
_SUM_TOLERANCE = 0.01
"""Relative to the sum. Published parts and totals are rounded separately."""
_STATISTIC_TOLERANCE = 0.05
"""In standard deviations: the rounding error of two significant digits."""
_MAX_BLOCK_SIZE = 366  # the days of a year
_MIN_BLOCK_COUNT = 3  # for rounded subtotals; two blocks must add up exactly
_CHOICES = [("skip", "it is a summary"), ("keep", "it is data")]


def find_footnotes(cells: pd.DataFrame, labelled_rows: pd.Index) -> list[int]:
    """The rows of text alone that follow the last row of data."""
    footnotes = []
    for i in range(len(cells) - 1, 0, -1) if cells.shape[1] > 1 else ():
        row = {j: str(c) for j in cells if pd.notna(c := cells[j].iloc[i]) and c != ""}
        j, text = next(iter(row.items()), (0, ""))
        is_text = len(row) == 1 and not (
            text in MISSING_VALUES or is_value(text) or CENSORED.fullmatch(text)
        )
        if is_note([*row.values(), ""]) or (is_text and (cells[j] == text).sum() == 1):
            footnotes.append(cells.index[i])
        elif cells.index[i] not in labelled_rows:
            break
    return footnotes


def find_summary_labels(cells: pd.DataFrame) -> pd.DataFrame:
    """The ``column`` and ``label`` of each row that has a cell such as Total or Mean."""
    found = [pd.DataFrame({"column": 0, "label": pd.Series(dtype=object)})]
    for j, column in cells.items():
        if column.dtype.kind == "O":
            distinct = pd.Series(column.unique().tolist(), dtype=object)
            labels = column[column.isin(distinct[match_cells(distinct, _LABEL)])]
            found.append(pd.DataFrame({"column": j, "label": labels.astype(object)}))
    rows = pd.concat(found)
    return rows[~rows.index.duplicated()].sort_index()


def select_summary_rows(
    cells: pd.DataFrame,
    labels: pd.DataFrame,
    data: pd.DataFrame,
    values: set[int],
    rule: str | None,
) -> list[int]:
    """The labelled rows that are not data, judged against the other rows, which are ``data``.

    A label in one of the ``values`` columns cannot be data. Any other row must have numbers that
    equal its statistic, of all the data or of the adjacent block. ``rule`` decides doubtful rows.
    """
    numbers = data.loc[:, [dtype.kind in "fi" for dtype in data.dtypes]].astype(float)
    blocks = numbers.groupby(labels.index.searchsorted(numbers.index))
    selected, edge_rows = [], []
    for (j, label), group in labels.groupby(["column", "label"], sort=False):
        rows, match = cells.loc[group.index], _LABEL.fullmatch(str(label))
        statistic = next(name for name in _STATISTICS if match and match[name])
        is_edge = ~rows.index.to_series().between(data.index.min(), data.index.max())
        if j in values:
            follows_value = rows.iloc[:, :j].astype(object).map(str).map(is_value).any(axis=1)
            selected += list(rows.index[~follows_value & (is_edge | (statistic == "sum"))])
            continue
        readings = [rows[numbers.columns].apply(_parse_floats, mark=mark) for mark in ".,"]
        stated = readings[0].fillna(readings[1])
        block_values = blocks.agg(statistic).where(blocks.count() > 1)
        indices = labels.index.get_indexer(rows.index)
        expected = [block_values.reindex(indices).set_axis(rows.index)]
        expected.append(stated.mul(0).add(numbers.agg(statistic)).where(is_edge, axis=0))
        if statistic == "sum":  # a total may also precede its block
            expected.append(block_values.reindex(indices + 1).set_axis(rows.index))
        equal = stated.isin([])
        for value in expected:
            tolerance: Any = _STATISTIC_TOLERANCE * numbers.std()
            tolerance = _SUM_TOLERANCE * value.abs() if statistic == "sum" else tolerance
            for reading in readings:
                equal |= (reading - value).abs().le(tolerance)
        match_count = (equal & (stated != 0)).sum(axis=1)
        others = rows.drop(columns=[j, *numbers.columns]).astype(object)
        has_key = (others.notna() & (others != "")).any(axis=1)  # as in "2020-01, Total, 55"
        is_exact = (equal | stated.isna()).all(axis=1) & (match_count > has_key)
        is_single_edge = len(rows) == 1 and is_edge.all() and not has_key.any()
        is_total = statistic == "sum" and bool(re.search("tota|sum|gesamt", str(label), re.I))
        is_inside = (stated.ge(numbers.min()) & stated.le(numbers.max())) | stated.isna()
        if is_inside.all(axis=None) and not re.fullmatch(r"(?i)(grand )?\S+", str(label)):
            is_total = False  # such as "Total phosphorus"
        if is_exact.all() or (is_total and is_single_edge and match_count.all()):
            selected += list(rows.index)
        elif is_exact.mean() > 0.5 or (
            is_single_edge and (is_total or (statistic == "mean" and is_inside.all(axis=None)))
        ):
            problem = f"Row {is_exact.idxmin()} is labelled {label!r}, but the other rows do not "
            selected += _resolve_rows(list(rows.index), problem + "give its numbers.", rule)
        elif is_single_edge:
            edge_rows.append(rows.index[0])
    # Max may be a name and SD a state, but not below a confirmed summary.
    return selected + [row for row in edge_rows if row - 1 in selected]


def find_unlabelled_total(table: pd.DataFrame, rule: str | None) -> list[int]:
    """A row that is the sum of all the others: in two columns, or exactly in its only one."""
    matches: dict[int, list[str]] = {}
    is_certain = False
    for name, column in table.items():
        if column.dtype.kind not in "fi" or len(column) < 5:
            continue
        values = column.to_numpy(na_value=0) if column.dtype == "Int64" else column.to_numpy()
        with np.errstate(invalid="ignore", over="ignore"):
            total = float(np.fmax.reduce(values))
            error = abs(values.sum(dtype=float, where=values == values) - 2 * total)
        if error < _SUM_TOLERANCE * total and np.count_nonzero(values) > 3:
            index = int(np.nanargmax(values))
            # In a doubling series, the last term is also near the sum of the others.
            ratio, is_exact = total / np.nanmax(np.delete(values, index)), error < 1e-9 * total
            if is_exact or ratio > 2.5:
                matches.setdefault(table.index[index], []).append(str(name))
                is_alone = table.iloc[[index]].select_dtypes("number").count().sum() == 1
                is_certain |= is_exact and ratio > 2.5 and is_alone
    for row, names in matches.items():
        if len(names) > 1 or is_certain:
            return _resolve_rows(
                [row], f"Row {row} holds the totals of {format_values(names, 3)}.", rule
            )
    return []


def find_unlabelled_subtotals(table: pd.DataFrame, rule: str | None) -> list[int]:
    """Rows that divide a column into blocks, and each hold the sum of the adjacent block.

    Complete rows with a label of their own in common, such as "Both sexes", are a category of a
    long table. They are data, which a condition or a grouping can select.
    """
    for name, column in table.items():
        if column.dtype.kind not in "fi":
            continue
        for step in (1, -1):  # a subtotal follows its block, or precedes it
            rows = sorted(_find_block_sums(column.iloc[::step]))
            if rows and (rule == "skip" or not _is_category(table, rows)):
                listed = ", ".join(map(str, rows[:3])) + (", ..." if len(rows) > 3 else "")
                return _resolve_rows(rows, f"Rows {listed} hold subtotals of {name!r}.", rule)
    return []


def _find_block_sums(column: pd.Series) -> list[int]:
    """The rows that equal the sum since the previous such row, and any grand total at either end.
    There are none unless every other row is in a block."""
    for first in (0, 1):
        rows, sums, total, size, is_exact = [], [], 0.0, 0, True
        block_start = 0
        for index, (row, value) in enumerate(column.iloc[first:].items()):
            value = 0 if pd.isna(value) else value
            if size > 1 and abs(value - total) < _SUM_TOLERANCE * value:
                is_exact &= math.isclose(value, total)
                rows.append(cast(int, row))
                sums.append(value)
                total, size, block_start = 0.0, 0, index + 1
            elif value < 0 or index - block_start >= _MAX_BLOCK_SIZE:
                total = math.nan
                break
            else:
                total, size = total + value, size + (value > 0)
        grand_total = column.iloc[0] if first else total
        has_grand_total = pd.notna(grand_total) and math.isclose(
            grand_total, sum(sums), rel_tol=_SUM_TOLERANCE
        )
        # Codes such as 1, 2, 3, 1, 2, 3 add up too, but always to the same sum.
        is_varied = len(set(sums)) > max(len(sums) / 2, 1 if is_exact else _MIN_BLOCK_COUNT - 1)
        if is_varied and total >= 0 and size + first <= has_grand_total:
            grand_total_row = int(column.index[0 if first else -1])
            return [*rows, grand_total_row] if size + first else rows
    return []


def _is_category(table: pd.DataFrame, rows: list[int]) -> bool:
    selected, others = table.loc[rows], table.drop(rows)
    is_complete = not (selected.isna().any() & others.notna().all()).any()
    return is_complete and any(
        column.nunique() == 1 and column.iloc[0] not in set(others[name])
        for name, column in selected.select_dtypes(exclude=["number", "datetime"]).items()
    )


def _parse_floats(column: pd.Series, mark: str) -> pd.Series:
    return parse_valid_numbers(column, mark) if column.dtype.kind == "O" else column.astype(float)


def _resolve_rows(rows: list[int], problem: str, rule: str | None) -> list[int]:
    if rule is None:
        raise make_ambiguity_error(problem, "summary_rows", _CHOICES)
    return rows if rule == "skip" else []
