"""The options of ``read_table``, and the errors that refer to them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ...core.errors import AmbiguousFileError, InputError, check_choice, check_count
from ..periods import PERIODS_PER_YEAR

CHOICES = {
    "decimal": (".", ","),
    "date_order": ("dmy", "mdy", "ymd"),
    "date_unit": (*PERIODS_PER_YEAR, "day", "number"),
    "summary_rows": ("skip", "keep"),
}


@dataclass(frozen=True)
class Options:
    """See :func:`read_table`."""

    sheet: str | int | None = None
    encoding: str | None = None
    header_row: int | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: Any = None
    as_text: Any = None
    date_unit: str | None = None
    summary_rows: str | None = None
    skip_rows: Any = None

    def __post_init__(self) -> None:
        if self.header_row is not None:
            check_count("header_row", self.header_row, 0, 500)
        for name, choices in CHOICES.items():
            if getattr(self, name) is not None:
                check_choice(name, getattr(self, name), choices)
        for row in self.get_list("skip_rows"):
            check_count("Each of skip_rows", int(row) if row.isdecimal() else row, 1)

    def get_list(self, name: str) -> list[str]:
        """An option that takes one value or several, as a list of strings."""
        given = getattr(self, name)
        values = given if pd.api.types.is_list_like(given) else [given]
        return [str(value).strip() for value in values if value is not None]


def format_option(name: str) -> str:
    """An option's name in both Python and the command line: date_order (--date-order)."""
    return f"{name} (--{name.replace('_', '-')})"


def make_ambiguity_error(
    problem: str, option: str, choices: Iterable[tuple[Any, str]]
) -> AmbiguousFileError:
    """Append to ``problem`` each value of ``option``, with the reading that it selects."""
    choices = list(choices)
    values = " or ".join(f"{value!r} ({label})" for value, label in choices)
    message = f"{problem} Set {format_option(option)} to {values}."
    return AmbiguousFileError(message, option, choices)


def describe_cell(cells: pd.Series) -> str:
    """The column, row number and text of the first of ``cells``, to begin a message."""
    text = str(cells.iloc[0])
    shown = f"{text[:40]}…" if len(text) > 40 else text
    return f"Column {cells.name!r}, row {cells.index[0]}: {shown!r}"


class CellError(InputError):
    """Some cells of a column are invalid. ``cells`` has all of them, indexed by row number.

    Internal: callers of the reader get a plain ``InputError``.
    """

    def __init__(self, cells: pd.Series, problem: str) -> None:
        super().__init__(f"{describe_cell(cells)} {problem}")
        self.cells, self.problem = cells, problem


def reject_cells(cells: pd.Series, expected_type: str) -> None:
    """Raise for ``cells``, if any, which are not of their column's type."""
    if len(cells):
        raise CellError(
            cells,
            f"is not a {expected_type} like the rest. Correct it; or list it in "
            f"{format_option('missing')} if it means no value, the row in "
            f"{format_option('skip_rows')} if it is not data, or the column in "
            f"{format_option('as_text')} if it holds labels.",
        )
