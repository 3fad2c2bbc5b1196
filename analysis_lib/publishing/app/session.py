"""The reactive logic of one browser tab: the data, the form, the run and its result."""

import base64
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from htmltools import HTML, TagChild, TagList, tags
from shiny import Inputs, Outputs, Session, reactive, render, req, ui
from starlette.responses import HTMLResponse

from ...core.errors import AmbiguousFileError, InputError
from ...display.results.groups import format_group_title, render_group_page
from ...workflows.groups import MAX_GROUP_PAGES
from ..chapters import load_chapter
from ..cli import parse_arguments
from . import views, worker
from .export import export_sketch
from .forms import Form
from .preview import Preview, build_preview, guess_columns, load_table
from .questions import EXAMPLES, QUESTIONS, READER_FIELDS, Example, Question
from .request import DataFile, Request, Values, build_request
from .runner import AnalysisRun

_POLL_SECONDS = 0.25


@dataclass(frozen=True, eq=False)
class Source:
    """The chosen file, with the form for its reader options."""

    file: DataFile
    form: Form
    example: Example | None = None


@dataclass(frozen=True, eq=False)
class Selection:
    """A file, a question, and the current value of every field."""

    file: DataFile
    question: Question
    values: Values


def serve_session(inputs: Inputs, outputs: Outputs, session: Session) -> None:
    get_source = _connect_source(inputs)
    get_selection, get_preview = _connect_form(inputs, session, get_source)
    get_finished_run = _connect_run(inputs, session, get_selection, get_preview)
    _connect_result(inputs, outputs, session, get_finished_run)

    @render.ui
    def preview() -> TagChild:
        if get_source() is None:
            return views.render_welcome()
        sketch, run = get_preview().sketch, get_finished_run()
        return views.render_preview(sketch) if sketch and not run else None


def _connect_source(inputs: Inputs) -> Callable[[], Source | InputError | None]:
    source: reactive.Value[Source | InputError | None] = reactive.value(None)

    @reactive.effect
    @reactive.event(inputs.upload)
    def receive_upload() -> None:
        # Shiny rejects a datapath that this session did not upload.
        upload, *_ = inputs.upload()
        path = Path(upload["datapath"])
        content = path.read_bytes()
        path.unlink()
        ui.update_select("example", selected="")
        try:
            source.set(Source(DataFile.from_upload(upload["name"], content), Form(READER_FIELDS)))
        except InputError as error:
            source.set(error)

    @reactive.effect
    @reactive.event(inputs.example_button)
    def select_example() -> None:
        ui.update_select("example", selected=inputs.example_button())

    @reactive.effect
    def load_example() -> None:
        if example := EXAMPLES.get(inputs.example()):
            source.set(Source(DataFile(example.dataset), Form(READER_FIELDS), example))
            ui.update_radio_buttons("question", selected=example.chapter)

    @render.ui
    def reader_form() -> TagChild:
        if not isinstance(current := source(), Source):
            return None
        return views.render_reader_form(current.form, current.file.name)

    return source.get


def _connect_form(
    inputs: Inputs, session: Session, get_source: Callable[[], Source | InputError | None]
) -> tuple[Callable[[], Selection | None], Callable[[], Preview]]:
    active_form: reactive.Value[tuple[Source, Question, Form] | None] = reactive.value(None)

    @reactive.calc
    def read_file() -> Preview:
        """The table before any column is chosen."""
        if not isinstance(source := get_source(), Source):
            return Preview(error=source)
        if (values := source.form.read_values(inputs)) is None:
            return Preview()
        try:
            return Preview(load_table(source.file, values, []))
        except InputError as error:
            return Preview(error=error)

    @reactive.effect(priority=1)
    def update_form() -> None:
        source, table, question = get_source(), read_file().table, QUESTIONS[inputs.question()]
        if table is None or not isinstance(source, Source):
            active_form.set(None)
            return
        columns, initial_values = list(map(str, table.columns)), guess_columns(table)
        with reactive.isolate():
            if (active := active_form()) and active[0] is source and active[2].columns == columns:
                if active[1] is question:
                    return
                previous = active[2].read_values(inputs) or {}
                initial_values |= {name: str(previous[name]) for name in "xy" if previous.get(name)}
        if source.example and source.example.chapter == question.chapter:
            initial_values |= source.example.values
        active_form.set((source, question, Form(question.all_fields, initial_values, columns)))

    @reactive.calc
    def get_selection() -> Selection | None:
        if (active := active_form()) is None:
            return None
        source, question, form = active
        reading, values = source.form.read_values(inputs), form.read_values(inputs)
        return Selection(source.file, question, reading | values) if reading and values else None

    @reactive.calc
    def get_preview() -> Preview:
        if (selection := get_selection()) is None:
            return read_file()
        return build_preview(selection.file, selection.question, selection.values)

    @reactive.effect
    @reactive.event(inputs.reading_choice)
    def apply_reading_choice() -> None:
        source, error = get_source(), get_preview().error
        if isinstance(source, Source) and isinstance(error, AmbiguousFileError):
            value, _ = error.choices[int(inputs.reading_choice())]
            session.send_input_message(
                source.form.get_input_id(error.option), {"value": str(value)}
            )

    @render.ui
    def question_form() -> TagChild:
        if (active := active_form()) is None:
            return tags.p("Your file’s columns will be listed here.", class_="hint")
        return views.render_question_form(active[2], active[1])

    @render.ui
    def problem() -> TagChild:
        error = get_preview().error
        return views.render_problem(error) if error else None

    @render.ui
    def table() -> TagChild:
        if (rows := get_preview().table) is None and (rows := read_file().table) is None:
            return None
        selection = get_selection()
        return views.render_table(rows, [str(selection.values[n]) for n in "xy" if selection])

    return get_selection, get_preview


def _connect_run(
    inputs: Inputs,
    session: Session,
    get_selection: Callable[[], Selection | None],
    get_preview: Callable[[], Preview],
) -> Callable[[], AnalysisRun | None]:
    """Return a function that gives the run, once it has finished with outputs."""
    current_run: reactive.Value[AnalysisRun | None] = reactive.value(None)
    finished_run: reactive.Value[AnalysisRun | None] = reactive.value(None)
    status_panel: reactive.Value[TagChild] = reactive.value(None)

    def discard_run(panel: TagChild = None) -> None:
        with reactive.isolate():
            if run := current_run():
                run.cancel()
        current_run.set(None)
        finished_run.set(None)
        status_panel.set(panel)

    @session.on_ended
    def cancel_on_disconnect() -> None:
        with reactive.isolate():
            if run := current_run():
                run.cancel()

    # This precedes start_run, since a click on Analyse also commits the text field being edited.
    @reactive.effect(priority=-1)
    def discard_stale_run() -> None:
        get_selection()
        discard_run()

    @reactive.effect(priority=-2)
    @reactive.event(inputs.analyse)
    def start_run() -> None:
        if (selection := get_selection()) is None or get_preview().error:
            return
        try:
            request = _build_complete_request(selection)
        except InputError as error:
            discard_run(views.render_problem(error))
            return
        discard_run(views.render_running())
        current_run.set(AnalysisRun(request))

    @reactive.effect
    @reactive.event(inputs.cancel)
    def cancel_run() -> None:
        discard_run(views.render_notice("The analysis was cancelled."))

    @reactive.effect
    def poll_run() -> None:
        if (run := current_run()) is None:
            return
        if run.is_running:
            reactive.invalidate_later(_POLL_SECONDS)
        elif isinstance(failure := run.outcome, worker.Failure):
            render_failure = views.render_problem if failure.is_input_error else views.render_crash
            status_panel.set(render_failure(failure.message))
        else:
            status_panel.set(None)
            finished_run.set(run if run.outcome else None)

    @render.ui
    def status() -> TagChild:
        return status_panel()

    @render.ui
    def progress() -> TagChild:
        if (run := current_run()) is None or not run.is_running:
            return None
        reactive.invalidate_later(_POLL_SECONDS)
        return views.render_progress(run)

    return finished_run.get


def _build_complete_request(selection: Selection) -> Request:
    question, values = selection.question, selection.values
    if missing := [f"“{f.label}”" for f in question.fields if f.is_required and not values[f.name]]:
        raise InputError(f"Fill in {' and '.join(missing)}.")
    return build_request(question, load_chapter(question.chapter), selection.file, values)


def _connect_result(
    inputs: Inputs, outputs: Outputs, session: Session, get_run: Callable[[], AnalysisRun | None]
) -> None:
    @reactive.calc
    def get_result() -> tuple[Request, worker.Outputs]:
        run = get_run()
        req(run)
        assert run and isinstance(run.outcome, worker.Outputs)  # noqa: PT018
        return run.request, run.outcome

    @reactive.calc
    def get_group_index() -> int:
        # The input keeps the previous run's value until the new list has been rendered.
        index = int(inputs.group_index())
        req(get_result()[1].groups and index < len(get_result()[1].groups.groups))
        return index

    @reactive.calc
    def get_adjusted_pvalues() -> list[float]:
        return get_result()[1].groups.table["pvalue_adjusted"].tolist()

    def serve_report(_: Any) -> HTMLResponse:
        if get_run() is None:
            return HTMLResponse("This result has been discarded. Press Analyse again.", 404)
        return HTMLResponse(get_result()[1].files["html"])

    report_url = session.dynamic_route("report", serve_report)

    @render.ui
    def result() -> TagChild:
        return views.render_result(*get_result(), report_url) if get_run() else None

    @render.ui
    def group_page() -> TagChild:
        analyses, index = get_result()[1].groups, get_group_index()
        page = HTML(render_group_page(analyses, index, get_adjusted_pvalues()[index]))
        downloads = tags.div(views.render_figure_downloads("This group’s figure"), class_="buttons")
        return TagList(page, downloads if analyses.details[index] else None)

    @reactive.effect
    @reactive.event(inputs.group_step)
    def step_through_groups() -> None:
        count = min(len(get_adjusted_pvalues()), MAX_GROUP_PAGES)
        index = (get_group_index() + int(inputs.group_step())) % count
        ui.update_select("group_index", selected=str(index))

    def get_content(kind: str) -> bytes:
        request, result = get_result()
        if kind not in ("svg", "png"):
            return (result.files | result.exports)[kind].encode(errors="replace")
        figures = result.exports
        if result.groups is not None:
            index, given = (
                get_group_index(),
                parse_arguments(load_chapter(request.chapter), request.pairs),
            )
            title = format_group_title(result.groups, index)
            labels = given.get("x_label"), given.get("y_label")
            figures = export_sketch(result.groups.details[index].sketch, title, *labels)
        return base64.b64decode(figures[kind])

    def register_download(kind: str, suffix: str) -> None:
        def get_file_name() -> str:
            return get_result()[0].chapter + suffix

        @outputs(id=f"download_{kind}")
        @render.download_button(filename=get_file_name)
        def download() -> Iterator[bytes]:
            yield get_content(kind)

    for kind in ("html", "ipynb", "svg", "png"):
        register_download(kind, f".{kind}")
    for kind in ("estimates", "summary"):
        register_download(kind, f"-{kind}.csv")
