"""Parse numbers with decimal commas, digit grouping, currency symbols and percent signs."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from .options import CellError, describe_cell, make_ambiguity_error, reject_cells

NUMBER = re.compile(
    r"[-+−–(]?[$€£]?[-−–]? ?(?=[.,]?\d)[\d.,'’ \xa0\u202f\u2009]+([eE][-+−]?\d+)?[%$€£]?[-)]?"
    r"|[-+]?(?i:inf|infinity)",
    re.ASCII,
)
"""Anything that resembles a number, whether or not it is valid."""

_UNITS = "%$€£"
_NORMALIZATION = str.maketrans("−–'’\xa0\u202f\u2009", "--     ", _UNITS)
_VALID = {
    mark: re.compile(
        rf" *[-+]? *((\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+]?\d+)?|(?i:inf|infinity)"
        rf"|[1-9]\d{{0,2}}(?P<group>[{other} ])(\d\d\d?(?P=group))*\d{{3}}([{mark}]\d*)?) *",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}


class NumericCell(str):
    """The ``repr`` of a number that a workbook stores as a number. No option changes its value."""

    def format_without_mark(self) -> str:
        mantissa, _, exponent = self.partition("e")
        whole, _, fraction = mantissa.partition(".")
        return f"{whole}{fraction}e{int(exponent or 0) - len(fraction)}" if fraction else self


def mask_digits(cells: Collection[str], digits: str = "023456789") -> list[str]:
    """Replace ``digits`` by 1. A column has few distinct masks, so patterns are matched on them."""
    text = "\0".join(cells).translate(str.maketrans(digits, "1" * len(digits)))
    return text.split("\0") if len(cells) else []


def match_cells(cells: pd.Series, pattern: re.Pattern[str]) -> pd.Series:
    """Mark the cells that match ``pattern``, which must not distinguish the digits 1 to 9."""
    masks = pd.Series(mask_digits(cells.tolist(), "23456789"), cells.index, object)
    return masks.isin(list(filter(pattern.fullmatch, masks.unique())))


def find_proven_marks(cells: Collection[str]) -> set[str]:
    """The decimal marks under which alone some text cell is a valid number.

    >>> find_proven_marks(["1,234", "12,5"]), find_proven_marks(["1,234", "7"])
    ({','}, set())
    """
    text_cells = [cell for cell in cells if type(cell) is str]
    masks = {mask.translate(_NORMALIZATION) for mask in set(mask_digits(text_cells, "23456789"))}
    readings = ([mark for mark in ".," if _VALID[mark].fullmatch(mask)] for mask in masks)
    return {marks[0] for marks in readings if len(marks) == 1}


def suggests_grouping(whole: np.ndarray, marked: np.ndarray) -> bool:
    """Whether the numbers without a mark are out of scale, as 983 is beside 1.009."""
    return bool((np.abs(whole) >= min(100, 10 * np.abs(marked).max(initial=1))).any())


def infer_decimal_mark(cells: pd.Series, expected_marks: Collection[str]) -> str:
    """The decimal mark of a column, given the ``expected_marks`` of the rest of the file."""
    proven = find_proven_marks(cells.tolist())
    normalized = _normalize_cells(cells)
    if proven:
        return max(sorted(proven)[::-1], key=lambda m: match_cells(normalized, _VALID[m]).sum())
    is_marked = match_cells(normalized, re.compile(r" *[-+]? *\d+[.,]\d{3} *")).to_numpy()
    marked = normalized[is_marked]
    if marked.empty:
        return "."
    mark = "." if "." in marked.iloc[0] else ","
    whole = pd.to_numeric(normalized[~is_marked], errors="coerce").to_numpy(dtype=float)
    values = _convert_cells(marked.str.replace(",", "."), ".").to_numpy()
    # A price rarely has three decimals, unless it is in the notation of $1.459 a gallon.
    is_currency = re.search("€" if mark == "." else "[$€£]", "".join(cells.tolist()))
    if mark in expected_marks and not is_currency and not suggests_grouping(whole, values):
        return mark
    raise make_ambiguity_error(
        f"{describe_cell(cells[is_marked])} could have a decimal mark or a thousands mark.",
        "decimal",
        [(m, f"it is {values[0] * (1 if m == mark else 1000):g}") for m in ".,"],
    )


def parse_numbers(cells: pd.Series, mark: str) -> pd.Series:
    """Whole numbers stay integers, so that a nanosecond timestamp keeps every digit.

    >>> parse_numbers(pd.Series(["1.234,5", "−0,25"]), ",").tolist()
    [1234.5, -0.25]
    """
    normalized = _normalize_cells(cells)
    reject_cells(cells[~match_cells(normalized, _VALID[mark])], "number")
    for unit in filter("".join(cells.tolist()).__contains__, _UNITS):
        has_unit = cells.str.contains(unit, regex=False)
        if not has_unit.all():
            is_usual = has_unit.mean() >= 0.5
            problem = f"lacks the {unit!r} of" if is_usual else f"has a {unit!r}, unlike the"
            raise CellError(cells[has_unit != is_usual], f"{problem} other rows. Use one format.")
    return _convert_cells(normalized, mark)


def parse_valid_numbers(cells: pd.Series, mark: str) -> pd.Series:
    """Floats, with NaN for each cell that is not a number under ``mark``."""
    normalized = _normalize_cells(cells)
    valid = normalized[match_cells(normalized, _VALID[mark])]
    return _convert_cells(valid, mark).astype(float).reindex(cells.index)


def _normalize_cells(cells: pd.Series) -> pd.Series:
    texts = [c.format_without_mark() if type(c) is NumericCell else c for c in cells.tolist()]
    normalized = "\0".join(texts).translate(_NORMALIZATION).split("\0")
    return pd.Series(normalized[: len(cells)], cells.index, object)


def _convert_cells(cells: pd.Series, mark: str) -> pd.Series:
    text = "\0".join(cells.tolist()).translate(str.maketrans(mark, ".", " .,".replace(mark, "")))
    plain = np.array(text.split("\0")[: len(cells)], dtype=object)
    try:
        return pd.Series(plain.astype(np.int64), cells.index, "Int64")
    except (ValueError, OverflowError):
        return pd.Series(plain.astype(float), cells.index)
