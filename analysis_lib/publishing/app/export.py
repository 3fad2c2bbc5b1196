"""Turn a result into the tables and figure files that the app shows and offers for download."""

import base64
import io
from typing import Any

import matplotlib
import pandas as pd

from ...core.rendering import get_renderer
from ...core.serialization import to_json
from ...display.figures import encode_png, label_axes, new_figure
from ...display.outputs import emit_output
from ...display.sketches import describe_sample, draw_sketch
from ...display.tables import format_table_html
from ...workflows.sketch import Sketch
from ..spreadsheet import BYTE_ORDER_MARK, format_csv

_PRINT_DPI = 300


def emit_exports(
    analysis: Any, x_label: str | None, y_label: str | None, summary_table: str | None
) -> None:
    """Inside a chapter's kernel, emit its result's exports as the output metadata ``exports``."""
    ax = analysis.plot(new_figure())
    label_axes(ax, x_label, y_label)
    tables = [
        part for part in get_renderer().describe(analysis).parts if isinstance(part, pd.DataFrame)
    ]
    exports = export_figure(ax) | {
        "tables": "".join(map(format_table_html, tables)),
        "methods": analysis.describe_methods(),
        "estimates": export_table(analysis.estimates),
        "summary": summary_table and export_table(getattr(analysis, summary_table)),
    }
    emit_output({"text/plain": ""}, {"exports": exports})


def export_table(table: pd.DataFrame) -> str:
    """CSV at full precision, in which no text is a spreadsheet formula."""
    rows = to_json(table.reset_index(drop=isinstance(table.index, pd.RangeIndex)))
    return BYTE_ORDER_MARK + format_csv(next(iter(rows[0])), rows)


def export_figure(ax: Any) -> dict[str, str]:
    """The figure that holds ``ax``, as ``png`` and ``svg``, both in base 64."""
    png, svg = encode_png(ax.figure, _PRINT_DPI), io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": ""}):  # the same figure gives the same bytes
        ax.figure.savefig(svg, format="svg", metadata={"Date": None})
    return {"png": png, "svg": base64.b64encode(svg.getvalue()).decode()}


def export_sketch(
    sketch: Sketch, title: str, x_label: str | None, y_label: str | None
) -> dict[str, str]:
    """One group's figure, as :func:`export_figure` gives it."""
    ax = new_figure()
    draw_sketch(sketch, ax)
    label_axes(ax, x_label, y_label)
    ax.set_title(f"{title}\n{describe_sample(sketch)}".strip())
    return export_figure(ax)
