"""Read tables as people save them, and refuse to guess at what a file leaves open.

``delimited`` and ``workbook`` produce a file's cells, ``layout`` and ``summaries`` find the rows of
data among them, ``cells`` parses each column, and ``table`` combines those steps.
"""

from collections.abc import Sequence

import pandas as pd

from .options import Options
from .source import File
from .table import read_file


def read_table(
    path: File,
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    missing: str | Sequence[str] | None = None,
    as_text: str | Sequence[str] | None = None,
    date_unit: str | None = None,
    summary_rows: str | None = None,
    skip_rows: int | Sequence[int] | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV or Excel file, with numbers as numbers and dates as dates.

    Separators, decimal commas, titles, units, totals, blank rows and the common spellings of dates
    need no option. Where any column could be read in two ways, the error names the cell and the
    option that settles it; :func:`load_data` checks only the columns that you name.

    ``table.attrs["source"]`` records the file's ``name``, the ``sha256`` of the bytes parsed, the
    ``skipped_rows`` (each with its ``row``, ``reason`` and ``text``) and the ``hidden_rows``.

    Args:
        path: A path, or a binary file object whose ``name`` has the file's extension.
        sheet: The name of the sheet, if a workbook has several; or its position, from 0.
        encoding: Of a text file that is not UTF-8, such as cp1252 or utf-16.
        header_row: The row that holds the column names, counting from 1; 0 if there is none.
        decimal: The decimal mark, '.' or ',', if a number such as 1,234 leaves it open.
        date_order: dmy, mdy or ymd, if a date such as 01/02/2024 leaves it open.
        missing: What else, besides an empty cell and NA, means no value, such as -999.
        as_text: Columns to keep as they are written, as categories.
        date_unit: What a code such as 202401 or 2020-1 counts: week, month, quarter, half or day;
            or number, if it is not a date.
        summary_rows: skip or keep, if a row could be either a total or data.
        skip_rows: The numbers of rows that are not data, counting from 1.

    >>> from analysis_lib.core.paths import DATA
    >>> read_table(DATA / "indy500.csv").shape
    (109, 2)
    """
    options = Options(
        sheet,
        encoding,
        header_row,
        decimal,
        date_order,
        missing,
        as_text,
        date_unit,
        summary_rows,
        skip_rows,
    )
    return read_file(path, options, None).reset_index(drop=True)
