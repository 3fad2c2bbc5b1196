"""Format per-group results as CSV that is safe to open in a spreadsheet."""

import csv
import io
import json
import re
from typing import Any

BYTE_ORDER_MARK = "\N{ZERO WIDTH NO-BREAK SPACE}"
"""Without it, Excel on Windows decodes a UTF-8 file with the system code page."""

_FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")


def format_csv(by: str, rows: list[dict[str, Any]]) -> str:
    """One line for each of ``rows``. The first column, the group, is named ``by``."""
    # A grouping column named like a result, such as "n", would give two columns one name.
    _, *names = rows[0]
    header = [by if by not in names else "group", *names]
    text = io.StringIO()
    csv.writer(text).writerows(
        map(_format_cell, row) for row in [header, *(row.values() for row in rows)]
    )
    return text.getvalue()


def _format_cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, list):
        return json.dumps(value)
    is_formula = isinstance(value, str) and _FORMULA_START.match(value)
    return f"'{value}" if is_formula and not re.fullmatch(r"-\d+(\.\d+)?", value) else value
