"""The overview of many groups' trends in rates."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from ...workflows.rates_groups import RateGroupAnalyses
from ..figures import label_axes
from ..numbers import format_position
from ..rates import format_change
from ..style import BLUE, GREY
from ..tables import format_cells
from .groups import (
    Overview,
    describe_adjustment,
    describe_finding,
    describe_group_rows,
    format_group_label,
)
from .registry import Description, describe, draw

_MAX_DRAWN_GROUPS = 25  # beyond this, their names would overlap


@describe.register
def _describe_rate_groups(analyses: RateGroupAnalyses) -> Description:
    table, rows = analyses.table, []
    for group, row, details in zip(
        analyses.groups, table.to_dict("records"), analyses.details, strict=True
    ):
        cells = [row["error"], None, None]
        if details:
            knots = ", ".join(format_position(k, details.sketch.axis) for k in row["knots"])
            cells = [knots or "none", *(_format_cell(row, key) for key in ("last_apc", "aapc"))]
        rows.append([format_group_label(group), *cells, row["pvalue_adjusted"]])
    columns = ["Group", "Joinpoints", "Latest APC, %", "Average APC, %", "Adjusted p"]
    trends = Counter(table["last_trend"].dropna())
    counts = [f"{count:,} {'with ' * ('no' in trend)}{trend}" for trend, count in trends.items()]
    if failed_count := table["error"].notna().sum():
        counts.append(f"{failed_count:,} that could not be analysed")
    return Overview(
        f"{analyses.formula}, for each {analyses.by}",
        [
            f"Groups, by their latest segment: {'; '.join(counts)}. An APC is an annual percent "
            "change, with its 95% interval. The average is over the whole of each group's series.",
            describe_group_rows(analyses, table),
            describe_adjustment(table),
            format_cells(pd.DataFrame(rows, columns=columns, dtype=object), {"Adjusted p": "p"}),
        ],
        analyses=analyses,
    )


@describe_finding.register
def _describe_rate_finding(analyses: RateGroupAnalyses, summary: Any) -> str:
    count = summary["n_knots"]
    return f"{count or 'no'} joinpoint{'s' * (count > 1)}, latterly {summary['last_trend']}"


def _format_cell(row: Any, key: str) -> str:
    return "{} ({})".format(*format_change(row[key], row[f"{key}_low"], row[f"{key}_high"]))


@draw.register
def _draw_rate_groups(analyses: RateGroupAnalyses, ax: Any) -> None:
    """Each group's average annual percent change, with its interval, in order of size."""
    table = analyses.table[["aapc", "aapc_low", "aapc_high"]].astype(float)
    table = table.replace(np.inf, np.nan).dropna().sort_values("aapc")
    positions = np.arange(len(table))
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(positions, table["aapc_low"], table["aapc_high"], color=BLUE)
    ax.plot(table["aapc"], positions, "o", color=BLUE)
    labels = list(map(format_group_label, table.index)) * (len(table) <= _MAX_DRAWN_GROUPS)
    ax.set_yticks(positions[: len(labels)], labels, parse_math=False)
    label_axes(ax, "Average annual percent change", analyses.by)
