"""The form's values become arguments that the command reads back unchanged."""

import shutil
import socket
import subprocess

import pytest
from click.testing import CliRunner

from analysis_lib.core.errors import InputError
from analysis_lib.data.columns import find_column
from analysis_lib.publishing import cli
from analysis_lib.publishing.app.preview import build_preview, guess_columns, load_table
from analysis_lib.publishing.app.questions import EXAMPLES, QUESTIONS, READER_FIELDS
from analysis_lib.publishing.app.request import DataFile, Request, build_request
from analysis_lib.publishing.chapters import get_code_cells, load_chapter
from analysis_lib.publishing.job import plan_job
from analysis_lib.publishing.run import prepare_notebook

NAMES = [
    "a b",
    "it's",
    "$(echo a)",
    "`echo a`",
    "a;b",
    "*",
    "~",
    "-p",
    "=a",
    "a\nb",
    "a\x03é",
    "[1]",
]


def fill_form(question, values):
    return {field.name: field.default for field in question.all_fields} | values


def build_breakpoint_request(**values):
    question, file = QUESTIONS["breakpoint"], DataFile("flow.csv", b"")
    values = fill_form(question, {"x": "x", "y": "y"} | values)
    return build_request(question, load_chapter("breakpoint"), file, values)


@pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)
def test_example_has_preview_and_job_with_form_values_only(example):
    question, chapter = QUESTIONS[example.chapter], load_chapter(example.chapter)
    file, values = DataFile(example.dataset), fill_form(question, example.values)
    assert build_preview(file, question, values).sketch is not None
    request = build_request(question, chapter, file, values)
    job = plan_job(chapter, cli.parse_arguments(chapter, [("data", file.name), *request.pairs]))
    assert not job.is_case_study
    for name in values.keys() - {"by"}:
        assert values[name] or not job.values[name], name
    # A default of the case study must not survive in a parameter that the form does not show.
    hidden = {name: value for name, value in chapter.other_data.items() if name not in values}
    assert {name: job.values[name] for name in hidden} == hidden


def test_every_reader_option_has_field():
    assert {field.name for field in READER_FIELDS} == set(cli.READER_OPTIONS)


def test_command_omits_defaults():
    command = build_breakpoint_request(by="site", decimal=",").format_command(is_powershell=False)
    assert command == (
        "analysis-book run breakpoint --data flow.csv -p x x -p y y --decimal , --by site"
    )


@pytest.mark.parametrize("names", [["a,b", "c"], ["none"], ["[1]"], ["2020", "a b"]])
def test_column_names_survive_parsing(names):
    request = build_breakpoint_request(covariates=names, weights="None")
    values = cli.parse_arguments(load_chapter("breakpoint"), request.pairs)
    assert values["covariates"] == names
    assert find_column(values["weights"], ["x", "None"]) == "None"


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_shell_passes_command_arguments_literally(tmp_path):
    request = Request("breakpoint", DataFile("~a.csv", b""), tuple(("x", name) for name in NAMES))
    command = request.format_command(is_powershell=False)
    assert command.isprintable()
    script = command.replace("analysis-book", r"printf '%s\0'", 1)
    output = subprocess.check_output(["bash", "-c", script], cwd=tmp_path, encoding="utf-8")
    assert output.split("\0")[:-1] == request.list_arguments()


def test_powershell_command_doubles_every_kind_of_single_quote():
    request = Request("rates", DataFile("a.csv", b""), (("x", "$a's \u2019b"), ("y", "1,2")))
    expected = "--data 'a.csv' -p x '$a''s \u2019\u2019b' -p y '1,2'"
    assert request.format_command(is_powershell=True).endswith(expected)


@pytest.mark.parametrize("name", ["../a.csv", "/tmp/a.csv", "C:\\data\\a.csv", "C:a.csv"])
def test_upload_keeps_base_name_only(name):
    assert DataFile.from_upload(name, b"").name == "a.csv"


@pytest.mark.parametrize("name", ["..", "", "indy500", "matplotlibrc"])
def test_upload_without_extension_is_rejected(name):
    with pytest.raises(InputError, match="no extension"):
        DataFile.from_upload(name, b"")


def test_guess_columns_prefers_dates_and_skips_labels():
    file = DataFile("a.csv", b"site,flow,day\nA1,5,2024-01-13\nA2,6,2024-01-14\n")
    assert guess_columns(load_table(file, {}, [])) == {"x": "day", "y": "flow"}


def test_preview_of_groups_omits_invalid_cell():
    rows = "".join(f"a,{x},{'lost' if x == 3 else x}\n" for x in range(20))
    file, question = DataFile("a.csv", f"site,x,y\n{rows}".encode()), QUESTIONS["breakpoint"]
    values = fill_form(question, {"x": "x", "y": "y"})
    assert "lost" in str(build_preview(file, question, values).error)
    assert build_preview(file, question, values | {"by": "site"}).sketch.row_count == 19


def test_app_command_names_missing_extra(monkeypatch):
    monkeypatch.setattr(cli, "find_spec", lambda name: None)
    result = CliRunner().invoke(cli.commands, ["app"])
    assert (result.exit_code, "'app' extra" in result.output) == (2, True)


def test_app_command_reports_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
        result = CliRunner().invoke(cli.commands, ["app", "--no-browser", "--port", port])
    assert (result.exit_code, f"Port {port} is in use" in result.output) == (2, True)


@pytest.mark.parametrize("question", QUESTIONS.values(), ids=QUESTIONS)
def test_chapter_assigns_result_variable_on_other_data(question, tmp_path):
    chapter = load_chapter(question.chapter)
    notebook = prepare_notebook(plan_job(chapter, {"x_label": "x"}), tmp_path)
    code = "\n".join(cell.source for cell in get_code_cells(notebook))
    assert f"\n{question.result_variable} = " in code


def test_column_name_that_would_parse_as_number_is_rejected():
    question = QUESTIONS["rates"]
    values = fill_form(question, {"x": "year", "y": "cases", "exposure": "2020"})
    with pytest.raises(InputError, match="Rename the column"):
        build_request(question, load_chapter("rates"), DataFile("a.csv", b""), values)
