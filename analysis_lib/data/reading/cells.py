"""Infer the type of a column from all of its cells: numbers, dates, booleans or labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..columns import InvalidCell
from ..periods import YEAR_SPAN, parse_year_spans
from .dates import DATE, parse_dates
from .numbers import NUMBER, NumericCell, infer_decimal_mark, mask_digits, parse_numbers
from .options import CellError, Options
from .period_codes import convert_date_codes

UNCALCULATED = "(formula never calculated)"
"""The text of a workbook cell that has a formula and no value."""
MISSING_LABELS = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "NULL"})
MISSING_VALUES = MISSING_LABELS | {"na", "n.a.", "nan", "NAN", "null", "None", "NaT", "."}
"""The additional strings are valid labels: "None" may be a treatment."""
ZERO_PADDED = re.compile(r"0\d\d+")


def is_value(cell: str) -> bool:
    """Whether ``cell`` resembles a number or a date."""
    return bool(NUMBER.fullmatch(cell) or DATE.fullmatch(cell))


@dataclass(frozen=True)
class ColumnParser:
    """Parses the columns of one file. Each is named, and indexed by row number."""

    options: Options
    expected_marks: Collection[str]
    keep_invalid: bool = False

    def parse_column(self, column: pd.Series) -> pd.Series:
        """Parse stripped text, or finish a column that pandas has already parsed."""
        if isinstance(column.dtype, pd.CategoricalDtype):
            parsed = self.parse_column(column.drop_duplicates().astype(object))
            return parsed.take(pd.factorize(column)[0]).set_axis(column.index)
        try:
            parsed = (
                self._parse_text(column)
                if column.dtype.kind == "O"
                else self._convert_numeric_codes(column)
            )
        except CellError as error:
            if not self.keep_invalid:
                raise
            valid = self.parse_column(column.drop(error.cells.index)).astype(object)
            invalid = [InvalidCell.create(str(cell), error.problem) for cell in error.cells]
            parsed = pd.concat([valid, pd.Series(invalid, error.cells.index, object)])
        return _convert_to_numpy_dtype(parsed.reindex(column.index))

    def _convert_numeric_codes(self, column: pd.Series, is_typed: bool = False) -> pd.Series:
        if column.dtype.kind == "M":
            return column
        if self.options.missing is not None:
            codes = pd.to_numeric(pd.Series(self.options.get_list("missing")), errors="coerce")
            column = column[~column.isin(codes.dropna())]
        return convert_date_codes(column, self.options, is_typed)

    def _parse_text(self, cells: pd.Series) -> pd.Series:
        """The result omits the rows that have no value."""
        if len(formulas := cells[cells.isin([UNCALCULATED])]):
            raise CellError(formulas, "has no value. Open the workbook and save it again.")
        cells = cells[~cells.isin(self.options.get_list("missing"))]
        present = cells[~cells.isin(MISSING_VALUES)]
        distinct = present.unique().tolist()
        if not distinct:
            return pd.Series(dtype=float)
        if all(cell.lower() in ("true", "false") for cell in distinct):
            return (present.str.lower() == "true").astype("boolean")
        masks = Counter(mask_digits(distinct))

        def is_majority(pattern: re.Pattern[str]) -> bool:
            return 2 * sum(masks[m] for m in filter(pattern.fullmatch, masks)) > len(distinct)

        # Beside 2002-03, the label 2001-02 is a span of years, and not February.
        are_spans = is_majority(YEAR_SPAN) and (
            parse_year_spans(pd.Series(distinct)).notna().mean() > 0.5
        )
        if is_majority(DATE) and not are_spans and any(map(DATE.fullmatch, distinct)):
            return parse_dates(present, self.options)
        is_typed = NumericCell in set(map(type, present.tolist()))
        are_digits = not is_typed and all(map(str.isdigit, distinct))
        if are_digits and any(map(ZERO_PADDED.fullmatch, distinct)):
            return present.astype("str").astype("category")
        if is_majority(NUMBER):
            mark = self.options.decimal or infer_decimal_mark(present, self.expected_marks)
            return self._convert_numeric_codes(
                parse_numbers(present, mark).rename(str(cells.name)), is_typed
            )
        # Beside EU and AS, NA is North America.
        are_codes = all(re.fullmatch("[A-Z]{2,4}", cell) for cell in distinct)
        return parse_labels(cells, MISSING_LABELS - {"NA"} if are_codes else MISSING_LABELS)


def parse_labels(cells: pd.Series, missing: Collection[str] = ("",)) -> pd.Series:
    """Keep the text of ``cells``, in Unicode normal form C."""
    labels = cells.map(lambda cell: unicodedata.normalize("NFC", str(cell))).astype("str")
    return labels.mask(labels.isin(missing))


def _convert_to_numpy_dtype(column: pd.Series) -> pd.Series:
    """Use the dtype that ``pandas.read_csv`` would, wherever that loses nothing."""
    if not isinstance(column.dtype, pd.Int64Dtype | pd.BooleanDtype):
        return column
    if not column.hasnans:
        return column.astype(np.int64 if column.dtype.kind == "i" else bool)
    is_exact = column.dtype.kind == "i" and (column.abs() < 2**53).all()
    return column.astype(np.float64) if is_exact else column
