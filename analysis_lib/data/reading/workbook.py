"""Excel workbooks. A number becomes a ``NumericCell`` and a date ISO 8601, which are exact."""

import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from io import BytesIO
from typing import Any
from zipfile import BadZipFile, ZipFile

import pandas as pd

from ...core.errors import AmbiguousFileError, InputError, format_values
from .cells import UNCALCULATED
from .layout import Layout
from .numbers import NumericCell, find_proven_marks
from .options import Options, format_option
from .source import check_size

_HIDDEN_ROW = re.compile(rb"""<(?:\w+:)?row(?=[^>]* hidden=["'][1t])[^>]* r=["'](\d+)""")


@dataclass(frozen=True)
class Worksheet:
    """The same interface as ``TextFile``."""

    rows: list[list[str]]
    hidden_rows: tuple[int, ...]
    separator: str = ","

    def iterate_rows(self) -> Iterator[list[str]]:
        return iter(self.rows)

    def read_body(
        self, layout: Layout, text_columns: Collection[int], options: Options
    ) -> tuple[pd.DataFrame, set[str]]:
        table = pd.DataFrame(self.rows[layout.first_row :], dtype=object)
        return table, find_proven_marks(table.to_numpy().ravel().tolist()) or {"."}


def open_workbook(content: bytes, name: str, options: Options) -> Worksheet:
    """Read one sheet, with the values that its formulas had when it was saved."""
    try:
        with ZipFile(BytesIO(content)) as archive:
            check_size(byte_count=sum(member.file_size for member in archive.infolist()))
        # openpyxl warns of the styles and extensions that it skips, none of which holds data.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            rows, hidden_rows = _read_values(content, options.sheet)
    except InputError:
        raise
    except (BadZipFile, KeyError, OSError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(
            f"{name} is not an Excel workbook, or is damaged or has a password. "
            "Save it again as .xlsx or .csv."
        ) from error
    width = max(map(len, rows), default=0)
    check_size(len(rows), width)
    return Worksheet([[*map(_format_cell, r), *[""] * (width - len(r))] for r in rows], hidden_rows)


def _read_values(content: bytes, sheet: Any) -> tuple[list[list[Any]], tuple[int, ...]]:
    from openpyxl import load_workbook

    with closing(load_workbook(BytesIO(content), read_only=True)) as book:
        for worksheet in book.worksheets:
            worksheet.reset_dimensions()  # some programs record too small a range
        title = _select_sheet(book, sheet)
        rows, cell_count = [], 0
        for row in book[title].values:
            cell_count += len(row)
            check_size(cell_count // max(len(row), 1), len(row))
            rows.append(list(row))
        with book[title]._get_source() as xml:  # read-only mode has no row_dimensions
            hidden_rows = tuple(map(int, _HIDDEN_ROW.findall(xml.read())))
    if any(_is_formula(value) for row in rows for value in row):
        with closing(load_workbook(BytesIO(content), read_only=True, data_only=True)) as book:
            book[title].reset_dimensions()
            for values, stored in zip(rows, book[title].rows, strict=True):
                for j, cell in enumerate(stored):
                    # A formula that returned empty text has no value either, but has type "str".
                    is_pending = _is_formula(values[j]) and cell.data_type == "n"
                    values[j] = UNCALCULATED if is_pending and cell.value is None else cell.value
    for values in rows:
        while values and values[-1] is None:
            values.pop()
    return rows, hidden_rows


def _is_formula(value: Any) -> bool:
    return value.startswith("=") if isinstance(value, str) else hasattr(value, "ref")


def _select_sheet(book: Any, sheet: str | int | None) -> str:
    titles = [worksheet.title for worksheet in book.worksheets]
    if sheet is None:
        in_use = [
            worksheet.title
            for worksheet in book.worksheets
            if worksheet.sheet_state == "visible"
            and any(value is not None for row in worksheet.values for value in row)
        ]
        if len(in_use) > 1:
            problem = f"The workbook has several sheets: {format_values(in_use)}."
            message = f"{problem} Choose one with {format_option('sheet')}."
            raise AmbiguousFileError(message, "sheet", zip(in_use, in_use, strict=True))
        return (in_use or titles)[0]
    for title in titles:  # Excel itself ignores case in a sheet's name
        if title.strip().casefold() == str(sheet).strip().casefold():
            return title
    if isinstance(sheet, int) and 0 <= sheet < len(titles):
        return titles[sheet]
    raise InputError(f"There is no sheet {sheet!r}. The sheets are {format_values(titles)}.")


def _format_cell(value: Any) -> str:
    if type(value) in (int, float):
        return NumericCell(value)
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value).strip()
