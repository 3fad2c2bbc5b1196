"""Text files whose cells are separated by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import InputError
from ...core.limits import MAX_CELLS, MAX_ROWS
from .cells import MISSING_VALUES, ZERO_PADDED, is_value
from .layout import SAMPLE_ROW_COUNT, Layout, is_note
from .numbers import NUMBER, find_proven_marks, suggests_grouping
from .options import Options, format_option, make_ambiguity_error
from .source import check_size

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")
_DIGIT_MASK = bytes.maketrans(b"023456789", b"111111111")
# Before 3.1, pandas' default parser reads only 17 digits, leading zeros included.
_PRECISION: Any = {"float_precision": "round_trip"} if pd.__version__.startswith("3.0.") else {}


@dataclass(frozen=True)
class TextFile:
    """``content`` is UTF-8, with LF line endings."""

    content: bytes
    separator: str
    hidden_rows: tuple[int, ...] = ()

    def iterate_rows(self) -> Iterator[list[str]]:
        """Yield the cells of each row, as a spreadsheet would number the rows."""
        lines, row_count = map(bytes.decode, io.BytesIO(self.content)), 0
        try:
            for row in csv.reader(lines, delimiter=self.separator, skipinitialspace=True):
                row_count += 1
                yield row
        except csv.Error as error:  # a cell of over 100,000 characters
            raise _make_quote_error(row_count + 1) from error

    def read_body(
        self, layout: Layout, text_columns: Collection[int], options: Options
    ) -> tuple[pd.DataFrame, set[str]]:
        """The table's cells, and the decimal marks that are plausible for the file.

        A column is text, unless pandas has parsed all of it as ``ColumnParser`` would. The sample
        only selects the faster route, and never changes a value.
        """
        samples = [set(cells) - MISSING_VALUES for cells in layout.sample_columns]
        proven = [find_proven_marks(cells) for cells in samples]
        usual_mark = "," if self.separator == ";" else "."
        marks = set().union(*proven)
        mark = options.decimal or (min(marks) if len(marks) == 1 else usual_mark)
        is_fast = layout.is_sampled and options.decimal != self.separator
        mark = "." if mark == self.separator else mark
        dtypes: dict[int, str | None] = {
            j: _select_dtype(cells, options) if is_fast and j not in text_columns else "object"
            for j, cells in enumerate(samples)
        }
        table = self._parse_csv(layout, dtypes, mark)
        for j, dtype in dtypes.items():
            if dtype is not None:
                table[j] = (_strip_cells if dtype == "object" else _parse_iso_dates)(table[j])
            elif mark not in proven[j] and self._has_integers_with_gaps(table[j], mark):
                table[j] = table[j].astype("Int64")

        def reread_as_text(indices: list[int]) -> None:
            text = (
                self._parse_csv(layout, dict.fromkeys(dtypes, "object"), mark) if indices else table
            )
            for j in indices:
                table[j] = _strip_cells(text[j])

        def find_expected_marks() -> set[str]:
            texts = (column.unique().tolist() for _, column in table.items() if _is_text(column))
            found = marks.union(*map(find_proven_marks, texts))
            return found if len(found) == 1 else {usual_mark}

        reread_as_text(
            [j for j in dtypes if dtypes[j] != "object" and not self._is_parsed(table[j], j)]
        )
        expected_marks = find_expected_marks()
        unproven = [j for j in dtypes if table[j].dtype.kind == "f" and mark not in proven[j]]
        doubtful = [j for j in unproven if mark not in expected_marks or _may_be_grouped(table[j])]
        if doubtful:
            reread_as_text(doubtful)
            expected_marks = find_expected_marks()
        return table, expected_marks

    def _parse_csv(self, layout: Layout, dtypes: dict[int, str | None], mark: str) -> pd.DataFrame:
        """Parse the columns whose dtype is ``None`` as numbers, if they are numbers."""
        width = len(layout.names)

        def call_pandas(column_count: int) -> pd.DataFrame:
            stream = io.BytesIO(self.content)
            for row in islice(self.iterate_rows(), layout.first_row):
                list(islice(stream, 1 + "".join(row).count("\n")))
            columns: Any = range(column_count)
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                return pd.read_csv(
                    stream,
                    sep=self.separator,
                    decimal=mark,
                    names=columns,
                    dtype={j: dtype for j, dtype in dtypes.items() if dtype},
                    keep_default_na=False,
                    na_values={j: [] if dtypes.get(j) else list(MISSING_VALUES) for j in columns},
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    nrows=min(MAX_ROWS, MAX_CELLS // column_count) + 1,
                    **_PRECISION,
                )

        table = None
        if layout.sample_width <= width:
            with suppress(pd.errors.ParserError):
                table = call_pandas(width)
        if table is None or not self._is_rectangular(table, layout):
            column_count = self._check_rows(layout)
            try:
                table = call_pandas(column_count).iloc[:, :width] if table is None else table
            except pd.errors.ParserError as error:
                raise _make_quote_error(sum(1 for _ in self.iterate_rows())) from error
        check_size(len(table), width)
        return table

    def _is_rectangular(self, table: pd.DataFrame, layout: Layout) -> bool:
        """A quick proof that no row is short or spans lines. pandas has refused any long row."""
        last = table[max(layout.value_columns, default=0)]
        has_gaps = last.dtype.kind not in "fi" or last.hasnans
        if not has_gaps and b'"' not in self.content:
            return True
        separator = self.separator.encode()
        skeleton = self.content.translate(None, bytes(set(range(256)) - {*separator, *b'"\n'}))
        full_row = separator * (table.shape[1] - 1)
        return self.separator != " " and (
            skeleton == (full_row + b"\n") * (len(skeleton) // table.shape[1])
            or all(
                line.count(b'"') % 2 == 0 and b"".join(line.split(b'"')[::2]) in (full_row, b"")
                for line in set(skeleton.split(b"\n")[layout.first_row :])
            )
        )

    def _check_rows(self, layout: Layout) -> int:
        """Refuse a row whose cells may be in the wrong columns. Return the largest cell count."""
        column_count = width = len(layout.names)
        # A row may omit trailing labels: a shifted cell would show as text among numbers.
        required_count = max(layout.value_columns, default=0) + 1
        for number, row in islice(enumerate(self.iterate_rows(), 1), layout.first_row, None):
            column_count = max(column_count, len(row))
            check_size(number - layout.first_row, column_count)
            is_ragged = "".join(row[width:] if len(row) >= required_count else row[1:]).strip()
            if is_ragged and number not in layout.skip_rows and not is_note(row):
                remedy = "Put quotation marks round any cell that contains the separator"
                raise InputError(
                    f"Row {number} has {len(row)} cells, but the header has {width}. "
                    + (remedy if len(row) > width else "Give each missing value an empty cell")
                    + f", or set {format_option('header_row')} if the header is another row."
                )
            # An unpaired quotation mark makes one cell of all the rows up to the next one.
            lines = (line.split(self.separator) for cell in row for line in cell.split("\n")[1:])
            if any(len(line) >= max(2, width - 1) and any(map(is_value, line)) for line in lines):
                raise _make_quote_error(number)
        return column_count

    def _has_integers_with_gaps(self, column: pd.Series, mark: str) -> bool:
        """One empty cell makes pandas parse integers as floats, but so would the cell 1.000."""
        if column.dtype.kind != "f" or not column.hasnans:
            return False
        values = column.dropna().to_numpy()
        are_integers = ((values == np.floor(values)) & (np.abs(values) < 2**53)).all()
        return are_integers and not re.search(rf"\{mark}000\b".encode(), self.content)

    def _is_parsed(self, column: pd.Series, index: int) -> bool:
        """Whether pandas parsed every cell, and none can be an identifier such as 007."""
        if column.dtype.kind != "i" or (column.iloc[:SAMPLE_ROW_COUNT] < 0).any():
            return column.dtype.kind in "fiM"
        prefixes = [self.separator if index else "\n", '"', " "]
        patterns = (re.escape(p) + ZERO_PADDED.pattern for p in prefixes if ord(p) in self.content)
        return not any(re.search(pattern.encode(), self.content) for pattern in patterns)


def open_text(content: bytes, options: Options) -> TextFile:
    """Decode a file, and choose the separator that gives most rows one width."""
    encoding = options.encoding or "utf-8"
    try:
        if options.encoding or not content.isascii():  # ASCII is UTF-8 already
            content = content.decode(encoding).removeprefix("\ufeff").encode()
    except LookupError as error:
        raise InputError(f"There is no encoding {encoding!r}. Try cp1252 or utf-16.") from error
    except UnicodeDecodeError as error:
        content = content[: error.start] + b"\0"
    if b"\0" in content:
        row = content.count(b"\n", 0, content.index(b"\0")) + 1
        problem = f"Row {row} is not {encoding.upper()} text."
        choices = [("cp1252", "Excel's CSV on Windows"), ("utf-16", "Excel's Unicode text")]
        raise make_ambiguity_error(problem, "encoding", choices)
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    content = content.rstrip(b"\n") + b"\n" if content.endswith(b"\n\n") else content

    def count_equal_rows(separator: str) -> int:
        rows = islice(TextFile(content, separator).iterate_rows(), SAMPLE_ROW_COUNT)
        return max((n for width, n in Counter(map(len, rows)).items() if width > 1), default=0)

    counts = {s: count_equal_rows(s) if ord(s) in content else 0 for s in "\t;|,"}
    best = max(counts, key=counts.__getitem__)  # a comma may be a decimal mark, so it loses ties
    is_spaced = counts[best] < 2 <= count_equal_rows(" ")
    return TextFile(content, " " if is_spaced else best if counts[best] else ",")


def _is_text(column: pd.Series) -> bool:
    return column.dtype.kind == "O"


def _strip_cells(column: pd.Series) -> pd.Series:
    """A categorical, so that each distinct cell is parsed once."""
    codes, distinct = pd.factorize(column)
    stripped_codes, stripped = pd.factorize(
        pd.Index(list(map(str.strip, distinct.tolist())), dtype=object)
    )
    return pd.Series(pd.Categorical.from_codes(stripped_codes[codes], stripped))


def _select_dtype(sample: set[str], options: Options) -> str | None:
    """``None`` for numbers, and for ISO 8601 bytes with room to detect a longer cell."""
    if all(map(NUMBER.fullmatch, sample)):
        return None
    are_dates = options.missing is None and all(map(_ISO_DATE.fullmatch, sample))
    return f"S{max(map(len, sample)) + 1}" if are_dates else "object"


def _parse_iso_dates(column: pd.Series) -> pd.Series:
    """Dates if every cell has the digit mask of the first, and otherwise ``column``."""
    cells = column.to_numpy(dtype=bytes)
    mask = cells[0].translate(_DIGIT_MASK).ljust(cells.itemsize, b"\0")
    dates = np.empty(len(cells), "datetime64[us]")
    for start in range(0, len(cells), 4096):
        chunk = cells[start : start + 4096]
        if chunk.tobytes().translate(_DIGIT_MASK) != mask * len(chunk):
            return column
        try:  # NumPy's direct cast from bytes can crash on an invalid date
            dates[start : start + 4096] = chunk.tolist()
        except ValueError:
            return column
    return pd.Series(dates, copy=False) if _ISO_DATE.fullmatch(cells[0].decode()) else column


def _may_be_grouped(column: pd.Series) -> bool:
    values = column.dropna().to_numpy()
    is_whole = values == np.floor(values)
    return suggests_grouping(values[is_whole], values[~is_whole])


def _make_quote_error(row: int) -> InputError:
    return InputError(f"A quotation mark in row {row} takes in the rows below it. Remove it.")
