"""Locate the header, and the titles and units around it."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from itertools import zip_longest

import pandas as pd

from ...core.errors import InputError, format_values
from ..columns import normalize_name
from .cells import MISSING_VALUES, is_value
from .dates import DATE
from .options import Options, format_option, make_ambiguity_error

SAMPLE_ROW_COUNT = 1000
"""The header must be among this many rows."""

CENSORED = re.compile(r"[<>≤≥].*|n[./]?d\.?|bdl|b?lo[dq]|trace|missing|\?+|#\S+[!?]", re.I)
"""Text that stands for a measurement, and so marks a row of data."""
_PROSE = re.compile(r"#.*|.*:|.+\s.+\s.+")
_NOTE = re.compile(r"\s*(#\s|\*|(sources?|notes?)\b.*:)", re.I)
_COMMON_NAME = re.compile("^(year|month|week|day|date|time|age|count|score|index|x|y)$", re.I)
_UNIT = re.compile(
    r"""[(\[].*[)\]] | .*[/%‰°²³$€£].* | [kMGcdmµμun]?(m[23]?|g|l|L|s|t|mol|Pa|Wh?|V|A|J|Hz|N|M|bar)
    | [CFK] | (?i: mph|kph|pp[mbt]|ha|ft|in|lbs?|oz|cfs|bpm|mmhg|db|psi|ntu|usd|eur|gbp|pct|deg.*
    | yyyy.* | (y|yr|year|month|week|day|d|h|hr|hour|min|minute|sec|second|date|unit|count|number
    | percent|index|score|point|person|people|case|dollar|euro|pound|thousand|million|tonne|ton
    | celsius|kelvin|inch|inche|feet|mile|\w*(met|lit)(re|er)|\w*gram)s?)""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Layout:
    """Where a table starts. ``first_row`` and column indices count from 0, row numbers from 1."""

    names: list[str]
    """Empty for a column with no name."""
    first_row: int
    value_columns: list[int]
    """The columns whose sample is mostly numbers or dates."""
    sample_columns: list[tuple[str, ...]]
    sample_width: int
    is_sampled: bool
    """Whether the file may have more rows than the sample."""
    skip_rows: dict[int, str]
    """The reason for skipping each row, by row number."""


def find_layout(rows: list[list[str]], options: Options, required: Collection[str]) -> Layout:
    """Find the header in a file's first ``rows``, by the ``required`` names if there are any."""
    skipped = {int(row): "skip_rows" for row in options.get_list("skip_rows")}
    rows = [[] if number in skipped else row for number, row in enumerate(rows, 1)]
    filled = [row for row in rows[options.header_row or 0 :] if any(row)]
    if not filled:
        raise InputError("The file has no rows of data.")
    wide = [row for row in filled if sum(map(bool, row)) > 1] or filled
    typical = wide[len(wide) // 3 :][-100:]  # titles and metadata come first
    values = [
        j
        for j, cells in enumerate(zip_longest(*typical, fillvalue=""))
        if sum(map(is_value, cells)) > sum(map(_is_word, cells))
    ]
    names, first_row = [""] * max(map(len, rows)), 0
    if options.header_row != 0:
        first_row = options.header_row or _find_header(rows, values, required) + 1
        if not any(rows[first_row - 1]):
            raise InputError(f"Row {first_row} is empty. Check {format_option('header_row')}.")
        names = [unicodedata.normalize("NFC", " ".join(n.split())) for n in rows[first_row - 1]]
        skipped |= {i: "title" for i, row in enumerate(rows[: first_row - 1], 1) if any(row)}
        for row in rows[first_row:-1]:
            if any(row) and not _is_units_row(row, values):
                break
            first_row += 1
            skipped |= {first_row: "units"} if any(row) else {}
    body = rows[first_row:]
    columns = [cells[1:] for cells in zip_longest(names, *body, fillvalue="")][: len(names)]
    values = [j for j in values if j < len(names)]
    width = max(map(len, body), default=0)
    return Layout(names, first_row, values, columns, width, len(rows) == SAMPLE_ROW_COUNT, skipped)


def is_note(row: list[str]) -> bool:
    """Whether ``row`` starts as a comment or a footnote does, and has no value in it."""
    return bool(_NOTE.match(row[0])) and not any(is_value(cell.strip()) for cell in row)


def _is_word(cell: str) -> bool:
    return cell not in MISSING_VALUES and not is_value(cell) and not CENSORED.fullmatch(cell)


def _is_units_row(row: list[str], values: list[int]) -> bool:
    """A row is skipped as units only if it names a unit, and nothing in it is a measurement."""
    if any(is_value(cell) or CENSORED.fullmatch(cell) for cell in row):
        return False
    words = [j for j, cell in enumerate(row) if _is_word(cell)]
    units = [j for j in words if _UNIT.fullmatch(row[j])]
    # A dash marks a dimensionless column, but beside a label it is a missing value.
    if words and all(row[j] in "-–—" or j in units for j in words):
        return bool(set(words) & set(values))
    units += [j for j in words if any(map(_UNIT.fullmatch, row[j].split()))]
    return bool(set(units) & set(values)) and len(set(words) & set(values)) > 1


def _find_header(rows: list[list[str]], values: list[int], required: Collection[str]) -> int:
    keys = set(map(normalize_name, required))
    for i, row in enumerate(rows if keys else []):
        if keys <= set(map(normalize_name, row)):
            return i

    def is_data(row: list[str]) -> bool:
        cells = [row[j] for j in values if j < len(row)]
        is_full = len(cells) == len(values) and (sum(map(bool, row)) > 1 or values == [0])
        return is_full and any(map(is_value, cells)) and not any(map(_is_word, cells))

    data = next((i for i, row in enumerate(rows) if is_data(row)), min(len(rows) - 1, 20))
    width = max(map(len, rows[data : data + 20]))

    def score_header(i: int) -> tuple[int, ...]:
        row = rows[i]
        return (
            any(row[1:]) or width == 1,
            len(set(filter(_is_word, row[:width]))),
            not any(row[width:]),
            not any(is_value(cell) for between in rows[i + 1 : data] for cell in between),
            all(map(any, rows[i:data])),
            not any(map(_PROSE.fullmatch, row)),
            not (i and _is_units_row([_COMMON_NAME.sub("name", cell) for cell in row], values)),
            any(map(_COMMON_NAME.fullmatch, row)),
        )

    scores = list(map(score_header, range(data + 1)))
    best = [i for i, score in enumerate(scores) if score == max(scores)]
    # Under a single value column, a second row of words is data with one invalid cell.
    if len(best) > 1 and len(values) > 1:
        problem = f"Rows {best[0] + 1} and {best[1] + 1} could each hold the column names."
        choices = [(i + 1, format_values(rows[i], 3)) for i in best[:5]]
        raise make_ambiguity_error(problem, "header_row", choices)
    row = rows[best[0]]
    if (is_data(row) or not any(map(_is_word, row))) and not _is_series(row):
        problem = f"Row {best[0] + 1} holds {format_values(row, 3)}, which look like data."
        choices = [(0, "there is no header"), (best[0] + 1, "these are the column names")]
        raise make_ambiguity_error(problem, "header_row", choices)
    return best[0]


def _is_series(row: list[str]) -> bool:
    """Dates, or years or wavelengths in increasing order, can name columns."""
    cells = list(filter(is_value, row))
    numbers = pd.to_numeric(pd.Series(cells, dtype=object), errors="coerce")
    has_label = any(map(_is_word, row))
    if has_label and len(cells) > 1 and all(map(DATE.fullmatch, cells)):
        return True
    required_count = 4 if not has_label else 2 if numbers.between(1700, 2200).all() else 3
    return len(cells) >= required_count and bool((numbers.diff()[1:] > 0).all())
