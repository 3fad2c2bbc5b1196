"""Find a table's columns by name, and check what they hold."""

import unicodedata
from collections.abc import Hashable, Iterable
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ..core.arrays import Bools
from ..core.errors import InputError, format_values
from ..core.limits import MAX_ROWS
from .periods import parse_weeks, parse_year_spans

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_ISO_DATE = r"\d{4}-\d\d-\d\d([T ].*)?"
_OFFSET = r":\d\d(?:\.\d+)? ?(Z|[-+]\d\d(?::?\d\d)?)$"


class InvalidCell(str):
    """The text of a cell that the reader could not parse. Using its row raises ``InputError``."""

    problem: str

    @classmethod
    def create(cls, text: str, problem: str) -> "InvalidCell":
        cell = cls(text)
        cell.problem = problem
        return cell


def coerce_table(data: Any) -> pd.DataFrame:
    """Take a DataFrame, or a dictionary of columns."""
    if isinstance(data, dict):
        try:
            data = pd.DataFrame(data)
        except ValueError as error:
            raise InputError("data must give each column as a list of one length.") from error
    if not isinstance(data, pd.DataFrame):
        raise InputError(
            f"data must be a pandas DataFrame, not {type(data).__name__}. "
            "Use read_table for a file."
        )
    if len(data) > MAX_ROWS:
        raise InputError(f"The data have {len(data):,} rows, and the limit is {MAX_ROWS:,}.")
    return data


def normalize_name(name: object) -> str:
    """A name without the differences that a person does not see, or does not mean."""
    return unicodedata.normalize("NFC", " ".join(str(name).split())).casefold()


def find_column(name: object, columns: Iterable[Hashable]) -> Hashable:
    """The column called ``name``; failing that, the one that differs in case or spacing.

    >>> find_column("flow", ["Year", "Flow "])
    'Flow '
    """
    columns = list(columns)
    requested = str(name)
    found = [column for column in columns if str(column) == requested] or [
        column for column in columns if normalize_name(column) == normalize_name(requested)
    ]
    if not found:
        raise InputError(
            f"There is no column {requested!r}. The columns are {format_values(columns)}."
        )
    if len(found) > 1:
        raise InputError(
            f"{requested!r} could mean any of the columns {format_values(found)}. Rename one."
        )
    return found[0]


def find_complete_rows(table: pd.DataFrame, columns: Iterable[Hashable]) -> Bools:
    """Mark the rows that have a value in each of ``columns``. Infinities are refused."""
    complete = np.ones(len(table), dtype=bool)
    for name in columns:
        column = table[name]
        missing = np.asarray(pd.isna(column.array))
        if missing.all():
            raise InputError(f"Column {str(name)!r} has no values.")
        if column.dtype.kind == "f" or column.dtype == object:
            infinite = _is_infinite(column)
            if infinite.any():
                raise InputError(
                    f"Column {str(name)!r} is infinite in row {table.index[infinite][0]}. "
                    "Correct that value, or leave it empty."
                )
        complete &= ~missing
    return complete


def _is_infinite(column: pd.Series) -> Bools:
    if column.dtype == object:
        return column.isin([np.inf, -np.inf]).to_numpy()
    return np.isinf(column.to_numpy(dtype=float))


def coerce_dtype(column: pd.Series) -> pd.Series:
    """Give numbers and dates their proper type where pandas holds them as objects."""
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.type in (str, date):
        column = column.astype(object)
    if column.dtype.kind in "fiubM":
        return column
    name = str(column.name)
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    kind = infer_dtype(column, skipna=True)
    if column.dtype == object and InvalidCell in set(map(type, column.tolist())):
        row, cell = next(item for item in column.items() if isinstance(item[1], InvalidCell))
        raise InputError(f"Column {name!r}, row {row}: {cell!r} {cell.problem}")
    if kind in _NUMBERS:
        return column.fillna(np.nan).astype(float)
    if kind in {"timedelta", "timedelta64", "time", "complex"}:
        raise InputError(f"Column {name!r} holds {kind} values. Convert them to plain numbers.")
    if kind in {"date", "datetime"} or (
        kind == "string" and column.dropna().astype(str).str.fullmatch(_ISO_DATE).all()
    ):
        # Summer time gives one column two offsets, which pandas can hold only as UTC.
        offsets = column.dropna().astype(str).str.extract(_OFFSET)[0]
        utc = offsets.nunique() > 1 and not offsets.hasnans
        try:
            return pd.to_datetime(column, format="ISO8601", utc=utc)
        except ValueError as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"Column {name!r} cannot be read as dates: {cause}") from error
    return column


def coerce_numeric(column: pd.Series) -> pd.Series:
    """A column that must hold numbers or dates, even if they are stored as categories."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
        if column.dropna().astype(str).str.fullmatch("[0-9]+").all():  # day 001 of the year
            column = pd.to_numeric(column)
    column = coerce_dtype(column)
    if column.dtype.kind == "O":
        return _parse_period_labels(column)
    return column


def _parse_period_labels(column: pd.Series) -> pd.Series:
    """Weeks such as 2020-W01 become their Mondays, and spans such as 1990-91 their first years."""
    codes, labels = pd.factorize(column)
    for parse in (parse_weeks, parse_year_spans):
        positions = parse(pd.Series(labels).astype(str))
        values = positions.reindex(codes).set_axis(column.index).rename(str(column.name))
        if not positions.hasnans:
            return values
        if positions.notna().mean() > 0.5:
            row, label = next(iter(column[values.isna() & column.notna()].items()))
            raise InputError(
                f"Column {str(column.name)!r}, row {row}: {label!r} is not a period of the same "
                "kind and length as the rest. Correct it, or use a column of numbers."
            )
    raise make_text_error(column)


def make_text_error(column: pd.Series) -> InputError:
    """The error for a column that should hold numbers, with the first value at fault."""
    present = column.dropna().astype(str)
    text = present[pd.to_numeric(present, errors="coerce").isna()]
    found = f"{text.iloc[0]!r} in row {text.index[0]}" if len(text) else "numbers stored as text"
    return InputError(
        f"Column {str(column.name)!r} must hold numbers, but it holds text: {found}. "
        "Correct it, or choose another column."
    )
