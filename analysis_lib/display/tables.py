"""Tables with formatted numbers, as HTML and as text."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import pandas as pd

from .numbers import format_number, format_p
from .outputs import emit_output, escape_html

Formats = Mapping[str, str | Callable[[Any], str]]
"""For each column that needs one: ``"p"``, a format such as ``".1%"``, or a function."""

_TEXT_PATTERN = r"^[^\W\d]|[^\W\d]{5}"  # "3 knots" is a label, and "3 to 4" is not


def show_table(table: pd.DataFrame, caption: str, formats: Formats | None = None) -> None:
    """Show a table under a caption. An index of plain row numbers is left out."""
    cells = format_cells(table, formats)
    emit_output(
        {
            "text/html": format_table_html(cells, caption),
            "text/plain": f"{caption}\n{format_table_text(cells)}",
        }
    )


def format_cells(table: pd.DataFrame, formats: Formats | None = None) -> pd.DataFrame:
    """The table as text, with a meaningful index moved into its first columns."""
    if table.index.name is not None or table.index.dtype.kind != "i":
        names = [name or "" for name in table.index.names]
        table = table.reset_index(names=names, allow_duplicates=True)
    columns = [
        [_format_cell(value, (formats or {}).get(str(name))) for value in column]
        for name, column in table.items()
    ]
    return pd.DataFrame(list(zip(*columns, strict=True)), columns=table.columns.map(str))


def format_table_text(cells: pd.DataFrame) -> str:
    return cells.to_string(index=False)


def format_table_html(cells: pd.DataFrame, caption: str = "") -> str:
    """Numbers align right and words left. A wide table scrolls, so the page never does."""
    is_text_column = [
        column.str.contains(_TEXT_PATTERN).mean() > 0.5 for _, column in cells.items()
    ]
    sides = ["left" if is_text else "right" for is_text in is_text_column]

    def format_row(tag: str, values: Any) -> str:
        pairs = zip(sides, map(escape_html, values), strict=True)
        content = "".join(f'<{tag} style="text-align:{s}">{v}</{tag}>' for s, v in pairs)
        return f"<tr>{content}</tr>"

    body = "\n".join(format_row("td", values) for values in cells.itertuples(index=False))
    title = f"<caption>{escape_html(caption)}</caption>" if caption else ""
    return (
        f'<div class="result-table tex2jax_ignore" style="overflow-x:auto"><table>{title}\n'
        f"<thead>{format_row('th', cells.columns)}</thead>\n<tbody>{body}</tbody></table></div>"
    )


def _format_cell(value: Any, style: str | Callable[[Any], str] | None) -> str:
    if isinstance(value, str):
        return value
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "–"
    if callable(style):
        return style(value)
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if style == "p":
        return format_p(value, bare=True)
    if style:
        return format(value, style).replace("-", "−" if isinstance(value, Real) else "-")
    return format_number(value) if isinstance(value, Real) else str(value)  # type: ignore[arg-type]
