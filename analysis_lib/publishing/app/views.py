"""The app's page and its panels. A string inside a tag is escaped; only ``HTML(...)`` is not."""

import re
import time
from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd
from htmltools import HTML, Tag, TagChild, TagList, tags
from shiny import ui

from ...core.errors import AmbiguousFileError
from ...display.results.groups import format_group_label
from ...display.sketches import FULL_SIZE, describe_sample, render_svg
from ...workflows.groups import MAX_GROUP_PAGES
from ...workflows.sketch import Sketch
from ..report import TEMPLATES, format_ranges
from .forms import Form
from .questions import EXAMPLES, QUESTIONS, READER_FIELDS, Question
from .request import Request
from .runner import AnalysisRun
from .worker import Outputs

_TITLE = "Where Does the Line Bend?"
_HEAD_ROW_COUNT, _TAIL_ROW_COUNT, _MAX_SKIPPED_ROW_COUNT, _MAX_COLUMN_COUNT = 100, 5, 200, 40
_READER_OPTION = re.compile(r"(\w+) \(--[\w-]+\)")
_READER_FIELDS = {form_field.name: form_field for form_field in READER_FIELDS}


def render_page() -> Tag:
    questions = {
        name: tags.span(tags.strong(question.title), tags.small(question.description))
        for name, question in QUESTIONS.items()
    }
    examples = {"": "Choose an example"} | {name: e.title for name, e in EXAMPLES.items()}
    return ui.page_bootstrap(
        ui.head_content(
            tags.link(rel="icon", href="data:,"),
            tags.link(rel="stylesheet", href="static/app.css"),
            tags.script(src="static/app.js"),
        ),
        tags.header(tags.h1(_TITLE), tags.p("Your data stay on this computer.")),
        tags.p(
            "The app has stopped. Start it again, and then reload this page.",
            id="stopped",
            role="alert",
            hidden=True,
        ),
        tags.div(
            tags.aside(
                _render_step(
                    "Data",
                    ui.input_file(
                        "upload", None, button_label="Drop a CSV or Excel file here, or browse"
                    ),
                    ui.input_select("example", "Or try an example", examples),
                    ui.output_ui("reader_form"),
                ),
                _render_step("Question", ui.input_radio_buttons("question", None, questions)),
                _render_step("Columns", ui.output_ui("question_form")),
            ),
            tags.main(*map(ui.output_ui, ["problem", "status", "result", "preview", "table"])),
            class_="layout",
        ),
        title=_TITLE,
        lang="en-GB",
    )


def render_welcome() -> Tag:
    buttons = [
        _render_event_button(
            "example_button", name, tags.strong(e.title), tags.small(QUESTIONS[e.chapter].title)
        )
        for name, e in EXAMPLES.items()
    ]
    return _render_card(
        "Find where a trend changes",
        tags.p(
            "Give the app a table with a row for each observation. It tests whether the trend "
            "really changes, says where and by how much, and writes a report that you can send on."
        ),
        tags.h3("No file to hand? Start from an example"),
        tags.div(buttons, class_="examples"),
    )


def render_reader_form(form: Form, file_name: str) -> TagList:
    return TagList(
        tags.p("Using ", tags.strong(file_name), class_="file-name"),
        tags.details(tags.summary("How the file is read"), form.render_fields(form.fields)),
    )


def render_question_form(form: Form, question: Question) -> TagList:
    advanced = question.advanced_fields
    has_preset = any(form_field.name in form.initial_values for form_field in advanced)
    return TagList(
        form.render_fields(question.fields),
        tags.details(tags.summary("More options"), form.render_fields(advanced), open=has_preset),
        _render_analyse_button(),
    )


def render_problem(error: Exception | str, title: str = "This needs a change") -> Tag:
    """An error in the app's own terms. An ambiguous file becomes a question with buttons."""
    message = str(error)
    if isinstance(error, AmbiguousFileError):
        names: Mapping[Any, str] = _READER_FIELDS[error.option].choices
        buttons = [
            _render_event_button(
                "reading_choice",
                str(index),
                f"{names[value]}: {label}" if value in names else label,
            )
            for index, (value, label) in enumerate(error.choices)
        ]
        return _render_card(
            "Which sheet holds the data?" if error.option == "sheet" else "Which reading is right?",
            tags.p(message.rpartition(" Set ")[0]) if error.option != "sheet" else None,
            tags.div(buttons, class_="buttons"),
            class_="query",
            role="alert",
        )
    message, option_count = _READER_OPTION.subn(
        lambda m: f"“{_READER_FIELDS[m[1]].label}”" if m[1] in _READER_FIELDS else m[0],
        message,
    )
    location = " You will find that under “How the file is read”." if option_count else ""
    return _render_card(title, tags.p(message + location), class_="error", role="alert")


def render_crash(message: str) -> Tag:
    return _render_card(
        "The analysis failed",
        tags.p("This is a fault in the program, or the computer ran out of memory or disk space."),
        tags.details(tags.summary("Technical details"), tags.pre(message)),
        class_="error",
        role="alert",
    )


def render_running() -> Tag:
    cancel = _render_event_button("cancel", "", "Cancel")
    return tags.section(ui.output_ui("progress"), cancel, class_="panel running")


def render_progress(run: AnalysisRun) -> TagList:
    count, total = run.progress.completed_count, run.progress.total_count
    unit = "steps" if run.request.by is None else "groups"
    text = f"Analysing: {count:,} of {total:,} {unit} done" if total else "Starting the analysis"
    return TagList(
        tags.p(tags.strong(text), f" · {time.monotonic() - run.start_time:.0f} s"),
        tags.progress(value=count, max=total or 1, aria_label="Progress"),
    )


def render_notice(text: str) -> Tag:
    return tags.p(text, class_="panel notice", role="status")


def render_preview(sketch: Sketch) -> Tag:
    title = f"{sketch.response} against {sketch.axis.name}"
    plot = HTML(render_svg(sketch, FULL_SIZE, f"Scatter plot of {title}."))
    figure = tags.figure(plot, tags.figcaption(describe_sample(sketch)))
    return _render_card(title, _render_analyse_button(), figure, class_="preview")


def render_result(request: Request, outputs: Outputs, report_url: str) -> TagList:
    report_link = tags.a("Read the full report", href=report_url, target="_blank")
    if outputs.groups is None:
        render_markdown, exports = TEMPLATES.filters["markdown"], outputs.exports
        answer = _render_card(
            "The answer",
            HTML(render_markdown(exports["answer"])),
            tags.img(
                src=f"data:image/svg+xml;base64,{exports['svg']}", alt="The data and the fit."
            ),
            HTML(exports["tables"]),
            tags.h3("For a methods section"),
            HTML(render_markdown(exports["methods"])),
            tags.p(report_link, ", which has the checks behind this answer."),
        )
    else:
        answer = _render_group_browser(outputs.groups, report_link)
    return TagList(answer, _render_downloads(request, outputs))


def render_table(table: pd.DataFrame, chosen_columns: Collection[str]) -> Tag:
    """The first and last rows as they were read, with the skipped rows in their positions."""
    source, shown = table.attrs["source"], table.iloc[:, :_MAX_COLUMN_COUNT]
    shown = shown.loc[table.index[:_HEAD_ROW_COUNT].union(table.index[-_TAIL_ROW_COUNT:])]
    classes = [
        ("chosen " if name in chosen_columns else "")
        + ("number" if column.dtype.kind in "fiu" else "")
        for name, column in shown.items()
    ]
    rows: dict[float, Tag] = {}
    for number, *texts in shown.astype(str).where(shown.notna(), "").itertuples():
        cells = [tags.td(text, class_=name) for text, name in zip(texts, classes, strict=True)]
        rows[number] = tags.tr(tags.th(number), cells)
    for skipped in source["skipped_rows"][:_MAX_SKIPPED_ROW_COUNT]:
        reason = tags.span(f"Skipped: {skipped['reason']}", class_="tag")
        cell = tags.td(reason, tags.s(skipped["text"][:200]), colspan=len(classes))
        rows[skipped["row"]] = tags.tr(tags.th(skipped["row"]), cell, class_="skipped")
    if omitted_count := len(table) - len(shown):
        cell = tags.td(f"{omitted_count:,} more rows", colspan=len(classes))
        rows[shown.index[_HEAD_ROW_COUNT - 1] + 0.5] = tags.tr(tags.th("⋮"), cell)
    header = [
        tags.th(str(name), tags.small(_describe_type(column)), class_=class_name)
        for (name, column), class_name in zip(shown.items(), classes, strict=True)
    ]
    summary = f"{len(table):,} rows and {table.shape[1]:,} columns."
    if len(classes) < table.shape[1]:
        summary += f" The first {len(classes)} columns are shown."
    if source["skipped_rows"]:
        summary += f" Skipped rows: {format_ranges(r['row'] for r in source['skipped_rows'])}."
    if source["hidden_rows"]:
        summary += f" Hidden rows, read like the rest: {format_ranges(source['hidden_rows'])}."
    body = tags.tbody([rows[number] for number in sorted(rows)])
    grid = tags.table(tags.thead(tags.tr(tags.th("Row"), header)), body)
    return _render_card(
        "The table as it was read", tags.p(summary), tags.div(grid, class_="table-view", tabindex=0)
    )


def _describe_type(column: pd.Series) -> str:
    return {"M": "dates", "O": "text", "b": "yes or no"}.get(column.dtype.kind, "numbers")


def _render_group_browser(analyses: Any, report_link: Tag) -> Tag:
    labels = map(format_group_label, analyses.groups[:MAX_GROUP_PAGES])
    choices = {str(index): label for index, label in enumerate(labels)}
    first = (
        f" The first {len(choices):,} are listed." if len(choices) < len(analyses.groups) else ""
    )
    return _render_card(
        "The answer for each group",
        tags.p(f"Groups: {len(analyses.groups):,}.{first} ", report_link, " to compare them all."),
        tags.div(
            ui.input_select("group_index", "Group", choices),
            _render_event_button("group_step", "-1", "Previous"),
            _render_event_button("group_step", "1", "Next"),
            class_="group-browser",
        ),
        ui.output_ui("group_page"),
    )


def render_figure_downloads(prefix: str) -> TagList:
    return TagList(
        ui.download_button("download_svg", f"{prefix} (SVG)"),
        ui.download_button("download_png", f"{prefix} (PNG)"),
    )


def _render_downloads(request: Request, outputs: Outputs) -> Tag:
    _, summary_label = QUESTIONS[request.chapter].summary_table or (None, None)
    summary_label = summary_label if outputs.groups is None else "Table of groups"
    location = " Run it, or the notebook, in the folder that holds your file."
    return _render_card(
        "Take it with you",
        tags.div(
            ui.download_button("download_html", "Report (HTML)", class_="btn-primary"),
            ui.download_button("download_ipynb", "Notebook"),
            ui.download_button("download_estimates", "Estimates (CSV)"),
            summary_label and ui.download_button("download_summary", f"{summary_label} (CSV)"),
            render_figure_downloads("Figure") if outputs.groups is None else None,
            class_="buttons",
        ),
        tags.p(
            "This command gives the same numbers."
            + ("" if request.file.content is None else location),
            class_="hint",
        ),
        tags.div(
            tags.code(request.format_command(), id="command"),
            tags.button("Copy", id="copy", type="button", class_="btn", aria_live="polite"),
            class_="command",
        ),
    )


def _render_analyse_button() -> Tag:
    return _render_event_button("analyse", "", "Analyse", class_="btn-primary")


def _render_step(title: str, *content: TagChild) -> Tag:
    return tags.section(tags.h2(title), *content, class_="step", aria_label=title)


def _render_card(title: str, *content: TagChild, **attributes: Any) -> Tag:
    return tags.section(tags.h2(title), *content, **attributes).add_class("panel")


def _render_event_button(event: str, value: str, *label: TagChild, **attributes: Any) -> Tag:
    """A button that sets the input ``event`` to ``value`` on every click; see ``app.js``."""
    button = tags.button(*label, type="button", data_event=event, value=value, **attributes)
    return button.add_class("btn")
