"""Many groups' analyses: an overview, and a page of full results for each group."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any

import numpy as np
import pandas as pd

from ...workflows.groups import MAX_GROUP_PAGES, GroupAnalyses, GroupDetails
from ..figures import label_axes
from ..numbers import format_knot_set, format_p, format_position
from ..outputs import escape_html
from ..prose import Prose, phrase, strip_markdown
from ..sketches import FULL_SIZE, THUMBNAIL, describe_sample, render_svg
from ..style import BLUE, INK
from ..tables import format_cells, format_table_html
from .breakpoint import VERDICTS
from .registry import Description, describe, describe_methods, draw

# A group's page replaces the index while it is the target of the URL, so no script is needed.
_STYLE = """<style>
.group-overview .group-page:not(:target), .group-overview:has(:target.group-page) .group-index
  { display: none }
.group-overview .group-page { scroll-margin-top: 100vh }
.group-overview nav { display: flex; gap: 1.2em }
.group-overview nav a:first-child { margin-right: auto }
.group-overview :is(h2, figcaption, td.wrap:first-child, td[colspan]) { overflow-wrap: anywhere }
.group-overview h2 { margin-top: 1em }
.group-overview :is(th, td).wrap { min-width: 4em; text-align: left }
.group-overview .group-index :is(th, td):not(.wrap) { text-align: right }
.group-overview .group-index td:nth-last-child(-n+2):not(.wrap) { white-space: nowrap }
.group-overview tr:target { background: #8883; scroll-margin-top: 30vh }
.group-overview .gallery
  { display: grid; gap: 1.2em; grid-template-columns: repeat(auto-fill, minmax(9em, 1fr)) }
.group-overview .gallery a { color: inherit; text-decoration: none }
.group-overview .gallery strong { color: var(--accent, #0072B2); text-decoration: underline }
.group-overview .gallery figure { margin: 0 }
.group-overview svg { display: block; max-width: 600px }
@media screen and (max-width: 540px) { .group-overview .secondary { display: none } }
</style>"""
_COLUMN_CLASSES = {
    "Group": "wrap",
    "Rows": "secondary",
    "Verdict": "wrap",
    "Knot": "",
    "95% set": "secondary",
    "p for any change": "secondary",
    "Adjusted p": "",
}
_OTHER_CLASSES = {"Joinpoints": "wrap", "Average APC, %": "secondary"}


@dataclass(frozen=True)
class Overview(Description):
    """Its ``parts`` are sentences and then the table. The HTML adds a page for each group."""

    analyses: GroupAnalyses = field(kw_only=True)

    def as_html(self) -> str:
        *sentences, cells = self.parts
        assert isinstance(cells, pd.DataFrame)
        # Two overviews in one notebook must not share element ids.
        digest = hashlib.sha256(cells.to_csv().encode(errors="replace")).hexdigest()
        prefix, analyses = f"group-{digest[:6]}", self.analyses
        page_count = min(len(cells), MAX_GROUP_PAGES)
        first = f" Only the first {page_count:,} have a page." if page_count < len(cells) else ""
        thumbnails = [
            f'<a href="#{prefix}-{index}">{_render_thumbnail(analyses, index, details)}</a>'
            for index, details in enumerate(analyses.details[:page_count])
            if details
        ]
        pages = [
            f'<section class="group-page" id="{prefix}-{index}">'
            f"{_render_navigation(prefix, index, page_count)}"
            f"{render_group_page(analyses, index, adjusted_pvalue)}</section>"
            for index, adjusted_pvalue in enumerate(analyses.table["pvalue_adjusted"][:page_count])
        ]
        return "\n".join(
            [
                f'<div class="group-overview tex2jax_ignore">{_STYLE}<div class="group-index">',
                f"<p><strong>{escape_html(self.title)}</strong></p>",
                *(f"<p>{escape_html(sentence)}</p>" for sentence in sentences),
                f"<p>Choose a group's name or its plot to open its full results.{first}</p>",
                _render_table(analyses, cells, prefix),
                "<p>Each group on its own scales, with the shape that its verdict calls for.</p>",
                '<div class="gallery">',
                *thumbnails,
                "</div></div>",
                *pages,
                "</div>",
            ]
        )


@describe.register
def _describe_groups(analyses: GroupAnalyses) -> Description:
    table = analyses.table
    found = Counter(table["verdict"].dropna())
    verdicts = "; ".join(f"{found[v]:,} with {words}" for v, words in VERDICTS.items() if found[v])
    failed = table["error"].notna().sum()
    return Overview(
        f"{analyses.formula}, for each {analyses.by}",
        [
            f"Groups: {verdicts}"
            + (f"; {failed:,} that could not be analysed" if failed else "")
            + ".",
            describe_group_rows(analyses, table),
            describe_adjustment(table),
            format_cells(_build_table(analyses), {"p for any change": "p", "Adjusted p": "p"}),
        ],
        analyses=analyses,
    )


@describe_methods.register
def _describe_groups_methods(analyses: GroupAnalyses) -> str:
    introduction = phrase(
        "Each group of {by} was analysed separately, and the p-values were adjusted for the number "
        "of groups by the methods of Benjamini and Hochberg (1995) and of Holm (1979).",
        by=analyses.by,
    )
    paragraphs = [
        phrase("**{name}.** {text}", name=format_group_label(group), text=details.methods)
        for group, details in zip(analyses.groups, analyses.details, strict=True)
        if details and details.methods
    ]
    return "\n\n".join([introduction, *paragraphs])


def describe_adjustment(table: pd.DataFrame) -> str:
    return (
        "Each verdict stands alone, so about one straight line in twenty gets a wrong one. The "
        "adjusted p-values allow for the number of groups, by Benjamini and Hochberg's method: "
        "of the changes that they keep at the 5% level, about 5% or fewer are expected to be "
        f"false. Groups with such a change: {(table['pvalue_adjusted'] <= 0.05).sum():,}."
    )


def render_group_page(analyses: GroupAnalyses, index: int, adjusted_pvalue: float) -> str:
    """The HTML of one group's answer, figure, estimates and methods, or of its error."""
    title = f"<h2>{escape_html(format_group_title(analyses, index))}</h2>"
    details = analyses.details[index]
    if details is None:
        return f"{title}<p>Not analysed. {escape_html(analyses.summaries[index]['error'])}</p>"
    sketch, parts = details.sketch, [part for part in details.description.parts if len(part)]
    table_index = next(i for i, part in enumerate(parts) if not isinstance(part, str))
    blocks = [
        f"<p>{escape_html(part)}</p>" if isinstance(part, str) else format_table_html(part)
        for part in parts
    ]
    caption = (
        "The data and the fit."
        + (
            " Shading marks where a knot could be, with 95% confidence."
            if sketch.knot_intervals
            else ""
        )
        + (
            " The points are adjusted for any covariates and seasonal cycle."
            if sketch.is_adjusted
            else ""
        )
    )
    return "".join(
        [
            title,
            "<blockquote>",
            *blocks[:table_index],
            f"<p>Adjusted for the number of groups, {escape_html(format_p(adjusted_pvalue))}.</p>",
            f"</blockquote><figure>{render_svg(sketch, FULL_SIZE, _get_alt_text(analyses, index))}",
            f"<figcaption>{caption} {describe_sample(sketch)}</figcaption></figure>",
            *blocks[table_index:],
            "<h3>For a methods section</h3>",
            f"<p>{escape_html(strip_markdown(Prose(details.methods)))}</p>",
        ]
    )


def format_group_title(analyses: GroupAnalyses, index: int) -> str:
    """Such as "river: Aare"."""
    return f"{analyses.by}: {format_group_label(analyses.groups[index])}"


def format_group_label(group: object) -> str:
    return "(none)" if group is None else str(group)


def describe_group_rows(analyses: GroupAnalyses, table: pd.DataFrame) -> str:
    has_group = np.array([group is not None for group in analyses.groups])
    dropped = table["n_dropped"]
    dropped_count, ungrouped_count = dropped[has_group].sum(), dropped[~has_group].sum()
    return (
        f"Rows in the groups analysed: {table['n'].sum():,} used; {dropped_count:,} dropped for a "
        "missing value or zero weight"
        + (f"; {ungrouped_count:,} dropped for having no group" if ungrouped_count else "")
        + "."
    )


def _build_table(analyses: GroupAnalyses) -> pd.DataFrame:
    rows = []
    for group, row, details in zip(
        analyses.groups, analyses.table.to_dict("records"), analyses.details, strict=True
    ):
        row_count = knots = knot_set = None
        if details:
            row_count = f"{row['n']:,}" + (
                f" ({row['n_dropped']:,} dropped)" if row["n_dropped"] else ""
            )
        if details and row["knots"]:
            axis = details.sketch.axis
            knots = ", ".join(format_position(knot, axis) for knot in row["knots"])
            if len(row["knots"]) == 1:
                knot_set = format_knot_set(row["confidence_set"], axis)
        finding = describe_finding(analyses, row) if details else row["error"]
        pvalues = row["pvalue_any_change"], row["pvalue_adjusted"]
        rows.append([format_group_label(group), row_count, finding, knots, knot_set, *pvalues])
    return pd.DataFrame(rows, columns=list(_COLUMN_CLASSES), dtype=object)


@singledispatch
def describe_finding(analyses: GroupAnalyses, summary: Any) -> str:
    """One group's result in a few words."""
    words = summary["best"] if summary["verdict"] != "none" else "none"
    if summary["n_knots"] > 1:
        is_mixed = words == "step" and not all(summary["jumps"])
        words = f"{summary['n_knots']} {'change' if is_mixed else words}s"
    words += " (unclear)" if summary["verdict"] == "unclear" else ""
    words += ", by one point" if summary["carried_by"] and summary["verdict"] != "none" else ""
    words += ", not flat" if summary["plateau_is_contradicted"] else ""
    return str(words)


def _render_table(analyses: GroupAnalyses, cells: pd.DataFrame, prefix: str) -> str:
    """An error spans the columns of results, so that its length sets no column's width."""
    classes = [(_COLUMN_CLASSES | _OTHER_CLASSES).get(str(name), "") for name in cells]

    def render_cells(tag: str, texts: Any) -> str:
        pairs = zip(classes, texts, strict=False)
        return "".join(f'<{tag} class="{name}">{text}</{tag}>' for name, text in pairs)

    rows = []
    for index, values in enumerate(cells.itertuples(index=False)):
        label, *results = map(escape_html, values)
        if index < MAX_GROUP_PAGES:
            label = f'<a href="#{prefix}-{index}">{label}</a>'
        if analyses.details[index]:
            content = render_cells("td", [label, *results])
        else:
            error = escape_html(analyses.summaries[index]["error"])
            content = render_cells("td", [label])
            content += f'<td class="wrap" colspan="{len(results)}" style="max-width:0">{error}</td>'
        rows.append(f'<tr id="{prefix}-row-{index}">{content}</tr>')
    body = "\n".join(rows)
    return (
        f"<table><thead><tr>{render_cells('th', cells)}</tr></thead><tbody>{body}</tbody></table>"
    )


def _render_navigation(prefix: str, index: int, page_count: int) -> str:
    return (
        f'<nav><a href="#{prefix}-row-{index}">← All groups</a>'
        + (f'<a href="#{prefix}-{index - 1}">Previous</a>' if index > 0 else "")
        + (f'<a href="#{prefix}-{index + 1}">Next</a>' if index + 1 < page_count else "")
        + "</nav>"
    )


def _render_thumbnail(analyses: GroupAnalyses, index: int, details: GroupDetails) -> str:
    summary, label = analyses.summaries[index], format_group_label(analyses.groups[index])
    finding = f"{describe_finding(analyses, summary)}, {format_p(summary[analyses.PVALUE_COLUMN])}"
    return (
        f"<figure>{render_svg(details.sketch, THUMBNAIL, _get_alt_text(analyses, index))}"
        f"<figcaption><strong>{escape_html(label)}</strong><br>{escape_html(finding)}</figcaption>"
        "</figure>"
    )


def _get_alt_text(analyses: GroupAnalyses, index: int) -> str:
    label, finding = analyses.groups[index], describe_finding(analyses, analyses.summaries[index])
    return f"The data and fit of {label}. Verdict: {finding}."


@draw.register
def _draw_groups(analyses: GroupAnalyses, ax: Any) -> None:
    pvalues = analyses.table[analyses.PVALUE_COLUMN].dropna()
    ax.hist(pvalues, np.linspace(0, 1, 21), color=BLUE, edgecolor="white")
    ax.axhline(len(pvalues) / 20, color=INK, linestyle="--", linewidth=1.2, label="If none changes")
    ax.legend()
    label_axes(ax, "p-value for any change", "Groups")
