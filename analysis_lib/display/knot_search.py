"""The sentences, tables and figures of a search for one knot in each of a few groups."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from ..workflows.knot_search import ALL_ROWS, KnotSearchAnalysis
from . import verdicts
from .figures import label_axes, new_figure, show_figure
from .findings import describe_break, describe_influential_row
from .prose import Prose, describe_evidence, join_sentences, phrase
from .results.piecewise import describe_error_model
from .tables import Formats, show_table

_MAX_TITLE_LENGTH = 28


def list_by_group(sentences: Mapping[str, Prose]) -> Prose:
    """A list with an item for each group of ``analyse_knot_search``; with no groups, a sentence."""
    if list(sentences) == [ALL_ROWS]:
        return sentences[ALL_ROWS]
    template = "- **{name}.** {text}"
    return Prose("\n".join(phrase(template, name=n, text=text) for n, text in sentences.items()))


def show_group_table(
    rows: Mapping[str, Mapping[str, Any]], caption: str, formats: Formats | None = None
) -> None:
    """Show a table with a row for each group of ``analyse_knot_search``."""
    table = pd.DataFrame.from_dict(dict(rows), orient="index").rename_axis("Group")
    show_table(
        table.reset_index(drop=True) if list(rows) == [ALL_ROWS] else table, caption, formats
    )


def show_group_panels(
    analysis: KnotSearchAnalysis,
    draw: Callable[[str, Any], object],
    labels: tuple[str | None, str | None],
    caption: str,
    *,
    alt: str,
) -> None:
    """Call ``draw(group, ax)`` on one panel for each group, and show the figure. A label that is
    None stays as ``draw`` set it."""
    names = list(analysis.robust)
    column_count = min(len(names), 2)
    row_count = -(-len(names) // column_count)
    height = 1.4 + 2.1 * row_count
    axes = new_figure(row_count, column_count, height=height, squeeze=False, sharey=True)
    for index, (name, ax) in enumerate(zip(names, axes.flat, strict=False)):
        draw(name, ax)
        ax.set_title(name[:_MAX_TITLE_LENGTH] if analysis.by else "")
        if column_count > 1 and ax.xaxis.get_converter():  # date labels would overlap
            ax.tick_params("x", labelrotation=90)
        label_axes(ax, labels[0], "" if index % column_count else labels[1])
        if ax.get_legend():
            ax.get_legend().remove()
    for ax in axes.flat[len(names) :]:
        ax.set_visible(False)
    show_figure(axes, caption, alt=alt)


def describe_knot_search_answer(analysis: KnotSearchAnalysis) -> Prose:
    """The finding of ``analyse_knot_search``, for each group and over them all."""
    findings = {
        name: join_sentences(
            describe_break(test.fit, test.pvalue, test.naive_pvalue),
            describe_error_model(test.fit.error_model),
            describe_influential_row(test),
        )
        for name, test in analysis.robust.items()
    }
    overall = phrase(
        "Testing {count} groups is a search of its own. Multiplying the smallest robust p-value by "
        "{count} allows for it (Bonferroni's rule). That leaves {evidence} that the slope changes "
        "in at least one group ({pvalue:p}).",
        count=len(findings),
        evidence=describe_evidence(analysis.pvalue),
        pvalue=analysis.pvalue,
    )
    paragraphs = [list_by_group(findings), overall * (len(findings) > 1)]
    return Prose("\n\n".join(filter(None, [*paragraphs, verdicts.describe_scale(analysis)])))
