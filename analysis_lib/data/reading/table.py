"""From a file to a table."""

from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

import pandas as pd

from ...core.errors import InputError
from ..columns import find_column
from .cells import ColumnParser, parse_labels
from .delimited import TextFile, open_text
from .layout import SAMPLE_ROW_COUNT, find_layout
from .numbers import NumericCell
from .options import CellError, Options, format_option
from .source import File, check_size, open_file
from .summaries import (
    find_footnotes,
    find_summary_labels,
    find_unlabelled_subtotals,
    find_unlabelled_total,
    select_summary_rows,
)
from .workbook import Worksheet, open_workbook

_OTHER_FORMATS = ".xls .xlsb .ods .numbers .sav .dta .rds .parquet .zip .gz"


def read_file(
    file: File, options: Options, required: Collection[str] | None, keep_invalid: bool = False
) -> pd.DataFrame:
    """The table in ``file``, indexed by row number.

    An invalid cell is an error in a ``required`` column, or in any column if that is ``None``.
    Any other column that has one is left as text.
    """
    with open_file(file) as (content, record):
        source = open_source(content, record["name"], options)
        table, reasons = _parse_table(source, options, required, keep_invalid)
    rows = enumerate(islice(iterate_stripped_rows(source), max(reasons, default=0)), 1)
    record["skipped_rows"] = [
        {"row": number, "reason": reasons[number], "text": ", ".join(filter(None, row))}
        for number, row in rows
        if number in reasons
    ]
    record["hidden_rows"] = [row for row in source.hidden_rows if row in table.index]
    table.attrs["source"] = record
    return table


def open_source(content: bytes, name: str, options: Options) -> TextFile | Worksheet:
    suffix = Path(name).suffix.lower()
    if suffix in _OTHER_FORMATS.split():
        raise InputError(f"{suffix} files cannot be read. Save the table as .xlsx or .csv.")
    if suffix in (".xlsx", ".xlsm"):
        return open_workbook(content, name, options)
    if options.sheet is not None:
        raise InputError(f"{name} is not a workbook, so leave out {format_option('sheet')}.")
    return open_text(content, options)


def iterate_stripped_rows(source: TextFile | Worksheet) -> Iterator[list[str]]:
    for row in source.iterate_rows():
        yield [cell if type(cell) is NumericCell else cell.strip() for cell in row]


def _parse_table(
    source: TextFile | Worksheet,
    options: Options,
    required: Collection[str] | None,
    keep_invalid: bool,
) -> tuple[pd.DataFrame, dict[int, str]]:
    """The table, and the reason for each skipped row."""
    sample = list(islice(iterate_stripped_rows(source), SAMPLE_ROW_COUNT))
    check_size(len(sample), max(map(len, sample), default=0))
    layout = find_layout(sample, options, required or ())
    if layout.first_row == len(sample):
        raise InputError("The file has no rows of data.")
    names = [name or f"column {j}" for j, name in enumerate(layout.names, 1)]
    checked = {_get_index(name, names) for name in (names if required is None else required)}
    text_columns = {_get_index(name, names) for name in options.get_list("as_text")}
    cells, expected_marks = source.read_body(layout, text_columns, options)
    cells.index += layout.first_row + 1

    def parse_columns(rows: pd.DataFrame, strict: Collection[int]) -> pd.DataFrame:
        columns = {}
        for j, name in enumerate(names):
            parser = ColumnParser(options, expected_marks, keep_invalid and j in strict)
            try:
                is_text, column = j in text_columns, rows[j].rename(name)
                columns[j] = (
                    parse_labels(column).astype("category")
                    if is_text
                    else parser.parse_column(column)
                )
            except InputError as error:
                if j in strict and isinstance(error, CellError):
                    raise InputError(str(error)) from None
                if j in strict:
                    raise
                columns[j] = parse_labels(rows[j].dropna()).reindex(rows.index)
        return pd.DataFrame(columns, copy=False)

    reasons = dict(layout.skip_rows)
    if blank := set(_find_valueless_rows(cells)):  # a row of NA is not blank
        rows = enumerate(islice(source.iterate_rows(), max(blank)), 1)
        blank = {number for number, row in rows if number in blank and not "".join(row).strip()}
    cells = _drop_rows(cells, [*blank, *reasons])
    labels = find_summary_labels(cells)
    reasons |= dict.fromkeys(find_footnotes(cells, labels.index), "note")
    cells, labels = _drop_rows(cells, reasons), _drop_rows(labels, reasons)
    if 0 < len(labels) < len(cells) and options.summary_rows != "keep":
        data = parse_columns(cells.drop(labels.index), ())
        values = {j for j in range(len(names)) if data[j].dtype.kind in "fiM" and data[j].count()}
        values.update(layout.value_columns)
        summaries = select_summary_rows(cells, labels, data, values, options.summary_rows)
        reasons |= dict.fromkeys(summaries, "total")
        cells = cells.drop(summaries)
    if cells.empty:
        raise InputError("The file has no rows of data.")
    table = parse_columns(cells, checked)
    table.columns = pd.Index(
        f"{name} (column {j + 1})" if name in names[:j] else name for j, name in enumerate(names)
    )
    empty = [name for j, name in enumerate(table) if not (layout.names[j] or table[name].count())]
    rule = options.summary_rows
    totals = find_unlabelled_subtotals(table, rule) or find_unlabelled_total(table, rule)
    return _drop_rows(table.drop(columns=empty), totals), reasons | dict.fromkeys(totals, "total")


def _get_index(name: str, names: list[str]) -> int:
    return names.index(str(find_column(name, names)))


def _drop_rows(table: pd.DataFrame, rows: Collection[int]) -> pd.DataFrame:
    present = [row for row in rows if row in table.index]
    return table.drop(present) if present else table


def _find_valueless_rows(cells: pd.DataFrame) -> pd.Index:
    for j in sorted(cells, key=lambda j: cells[j].dtype.kind == "O"):  # the fast columns first
        column = cells[j]
        cells = cells[column == "" if column.dtype.kind == "O" else column.isna()]
        if cells.empty:
            break
    return cells.index
