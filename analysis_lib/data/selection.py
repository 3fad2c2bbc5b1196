"""Choose rows by simple conditions, which are read as text and never evaluated."""

import operator
import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from ..core.errors import InputError, format_values
from .columns import coerce_dtype, coerce_table, find_column

_OPERATORS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_CONDITION = re.compile(
    rf"""\s*(?P<tick>`?)(?P<name>.+?)(?P=tick)\s*(?P<test>{"|".join(_OPERATORS)})
    \s*(?P<quote>['"]?)(?P<value>.+?)(?P=quote)\s*""",
    re.VERBOSE,
)


def select_rows(data: pd.DataFrame, where: str | Iterable[str] | None) -> pd.DataFrame:
    """Keep the rows that meet every condition. A missing value meets none.

    A condition is a column, one of ``== != < <= > >=``, and a number, a date or some text. A
    column's name needs `backticks` only if it contains one of those signs.

    >>> import analysis_lib as al
    >>> len(al.select_rows(al.load_dataset("fev"), ["sex == girl", "age >= 18"]))
    5
    """
    table = coerce_table(data)
    for condition in [where] if isinstance(where, str) else where or []:
        parts = _CONDITION.fullmatch(str(condition))
        if parts is None:
            raise InputError(f"Write a condition as in 'depth <= 20', not as {condition!r}.")
        column, test = coerce_dtype(table[find_column(parts["name"], table.columns)]), parts["test"]
        present = column.notna()
        if column.dtype.kind in "fiuM":
            value = _parse_operand(column, parts["value"])
        elif test in ("==", "=", "!="):
            column, value = column.astype(str), parts["value"]
            if not (column == value).any():
                raise InputError(
                    f"{str(column.name)!r} is never {value!r}. "
                    f"Its values are {format_values(column[present].unique(), 10)}."
                )
        else:
            raise InputError(f"{str(column.name)!r} holds text, so compare it by == or != only.")
        table = table[present & _OPERATORS[test](column, value)]
        if table.empty:
            raise InputError(f"No rows are left after the condition {condition!r}. Widen it.")
    return table


def _parse_operand(column: pd.Series, text: str) -> Any:
    is_dates = column.dtype.kind == "M"
    try:
        if not is_dates:
            return int(text) if text.isdecimal() else float(text)
        date = pd.to_datetime(text, format="ISO8601")
        return date if date.tz and column.dt.tz else date.tz_localize(column.dt.tz)
    except ValueError as error:
        kind = "a date such as 2024-03-05" if is_dates else "a number"
        raise InputError(f"Compare {str(column.name)!r} with {kind}, not {text!r}.") from error
