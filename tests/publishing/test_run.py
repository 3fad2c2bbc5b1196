import hashlib
import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import nbformat
import psutil
import pytest
from bs4 import BeautifulSoup

from analysis_lib.publishing.chapters import iter_output_metadata
from analysis_lib.publishing.job import plan_job
from analysis_lib.publishing.kernel import execute_notebook, open_kernel
from analysis_lib.publishing.run import open_outputs
from analysis_lib.publishing.staging import read_files

pytestmark = pytest.mark.slow

FLOW_ARGUMENTS = ("run", "toy", "--data", "flow.csv", "-p", "y", "2020")


@pytest.fixture
def initial_files(toy, working_directory):
    """Write the outputs of a previous run, and return every file in the working directory."""
    with open_outputs(
        plan_job(replace(toy, name="toy"), {}), working_directory / "reports"
    ) as write_outputs:
        write_outputs({f"toy.{suffix}": "previous" for suffix in ("html", "ipynb", "json")})
    return read_files(working_directory)


def test_help_imports_no_numerical_stack():
    script = (
        "import sys; from analysis_lib.publishing.cli import commands;"
        "commands(['run', '--help'], standalone_mode=False);"
        "assert not {'numpy', 'pandas', 'nbformat', 'papermill', 'sphinx'} & set(sys.modules)"
    )
    assert "--sheet" in subprocess.check_output([sys.executable, "-c", script], text=True)


def test_list_prints_chapters_and_parameters(run_cli):
    assert run_cli("list").split() == ["toy", "A", "small", "chapter"]
    assert "the response [text; default: speed]" in run_cli("list", "toy")


def test_run_on_bundled_data_keeps_case_study(run_cli, working_directory):
    run_cli("run", "toy", "-p", "seed", "2")
    page = BeautifulSoup((working_directory / "reports/toy.html").read_bytes(), "html.parser")
    assert page.title.text == page.h1.text == "Racing cars"
    assert "Rows: 109" in page.select_one("details.solution").text
    assert page.select("math msub")
    assert not page.select("script, a, details[open]")


def test_run_on_other_data_writes_neutral_reproducible_outputs(
    run_cli, working_directory, monkeypatch
):
    name = """<b>$a$</b> '); 1/0 # "*é*\""""
    (working_directory / "flow.csv").write_text(f"title\n2020\t{name}\n1\t2\n2\t4\n3\t5\n", "utf-8")
    # Neither the user's own kernel nor a module beside the outputs may get in the way.
    (working_directory / "kernels/python3").mkdir(parents=True)
    (working_directory / "kernels/python3/kernel.json").write_text(
        '{"argv": ["false"], "display_name": ""}'
    )
    monkeypatch.setenv("JUPYTER_PATH", str(working_directory))
    output_directory = working_directory / "{out} put"
    output_directory.mkdir()
    (output_directory / "pandas.py").write_text("raise ImportError")

    columns = ("-p", "x", "2020", "-p", "y", name)
    run_cli(
        "run",
        "toy",
        "--data",
        "flow.csv",
        *columns,
        "--header-row",
        "2",
        "--out",
        output_directory.name,
    )

    results = json.loads((output_directory / "toy.json").read_bytes())
    assert (results["format_version"], results["n"], results["pvalue"]) == (1, 3, None)
    assert results["provenance"]["parameters"]["reading"] == {"header_row": 2}
    page = BeautifulSoup((output_directory / "toy.html").read_bytes(), "html.parser")
    assert page.h1.text == "A neutral title"
    assert page.blockquote.text.strip() == f"{name} against 2020."
    for expected in ("flow.csv", results["provenance"]["inputs"][0]["sha256"], name, "numpy"):
        assert expected in page.footer.text
    for path in output_directory.glob("toy.*"):
        for excluded_text in (
            "Racing",
            "indy500",
            "1942",
            "learn",
            "Exercise",
            "index.md",
            str(working_directory),
        ):
            assert excluded_text not in path.read_text("utf-8")

    with open_kernel(output_directory) as kernel:
        rerun = execute_notebook(
            nbformat.read(output_directory / "toy.ipynb", as_version=4), kernel
        )
    assert [results["n"] for results in iter_output_metadata(rerun.cells, "results")] == [3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("run", "fev"), "must be one of 'toy'"),
        (("list", "fev"), "must be one of 'toy'"),
        (("run", "toy", "-p", "colour", "red"), "The parameters are 'data', "),
        (("run", "toy", "-p", "reading", '{"tab": 1}'), "reading takes 'sheet', "),
        (("run", "toy", "--data", "lost.csv"), "There is no file 'lost.csv'"),
        (("run", "toy", "--colour"), "No such option"),
        (("run", "toy", "--out", "flow.csv/below"), "Cannot write in"),
        (("run", "toy", "--out", "../project/book"), "the book's own files"),
        (
            (*FLOW_ARGUMENTS, "-p", "x", "time", "--out", "new/new"),
            "The columns are 'x', '2020', 'depth'",
        ),
    ],
)
def test_invalid_input_prints_one_line_and_changes_nothing(
    run_cli, working_directory, initial_files, arguments, message
):
    (line,) = run_cli(*arguments, status=2).splitlines()
    assert message in line
    assert read_files(working_directory) == initial_files
    assert not (working_directory / "new").exists()


@pytest.mark.parametrize(
    ("failure_mode", "message"), [("bug", "ZeroDivisionError"), ("crash", "died")]
)
def test_internal_failure_exits_with_status_one(
    run_cli, working_directory, initial_files, failure_mode, message
):
    assert message in run_cli(*FLOW_ARGUMENTS, "-p", "failure_mode", failure_mode, status=1)
    assert read_files(working_directory) == initial_files


def test_run_overwrites_neither_input_nor_user_notebook(run_cli, working_directory):
    (working_directory / "flow.csv").rename(working_directory / "toy.json")
    nbformat.write(nbformat.v4.new_notebook(), working_directory / "toy.ipynb")
    before = read_files(working_directory)
    input_arguments = ("--data", "toy.json", "-p", "x", "x", "-p", "y", "depth")
    assert "not written by a run" in run_cli("run", "toy", "--out", ".", status=2)
    assert read_files(working_directory) == before
    (working_directory / "toy.ipynb").unlink()
    assert "is the input" in run_cli("run", "toy", *input_arguments, "--out", ".", status=2)
    assert (working_directory / "toy.json").read_bytes() == before["toy.json"]


def test_provenance_describes_bytes_analysed(run_cli, working_directory):
    data = working_directory / "private" / "flow.csv"
    data.parent.mkdir()
    content = b"River <b>flows</b>\nx,y\n1,2\n2,4\n3,5\n"
    data.write_bytes(content)
    run_cli("run", "toy", "--data", data, "-p", "failure_mode", "overwrite_input")
    assert data.read_bytes() != content

    results = json.loads((working_directory / "reports/toy.json").read_bytes())
    (source,) = results["provenance"]["inputs"]
    assert (results["n"], source["sha256"]) == (3, hashlib.sha256(content).hexdigest())
    assert [skipped["row"] for skipped in source["skipped_rows"]] == [1]
    page = BeautifulSoup((working_directory / "reports/toy.html").read_bytes(), "html.parser")
    assert page.aside.li.text.startswith("Row 1 ")
    assert page.aside.q.text == "River <b>flows</b>"
    assert "private" not in page.text
    notebook = nbformat.read(working_directory / "reports/toy.ipynb", as_version=4)
    assert [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"] == [1, 2]
    assert "../private/flow.csv" in notebook.cells[1].source


@pytest.mark.skipif(os.name != "posix", reason="uses a pseudo-terminal and a process group")
@pytest.mark.parametrize("subcommand", ["run", "build"])
def test_long_job_shows_progress_and_stops_on_sigint(
    start_cli, project, working_directory, initial_files, monkeypatch, subcommand
):
    import termios

    chapter = project / "book/toy.ipynb"
    chapter.write_text(chapter.read_text().replace("None = None", "None = 'wait'"))
    (project / "book/other.ipynb").write_text(chapter.read_text())  # so that a build uses workers
    monkeypatch.delenv("TQDM_DISABLE")
    master_fd, slave_fd = os.openpty()
    termios.tcsetwinsize(slave_fd, (24, 80))
    process = start_cli(*{"run": FLOW_ARGUMENTS, "build": ["build"]}[subcommand], stderr=slave_fd)
    os.close(slave_fd)
    assert b"%|" in os.read(master_fd, 1000)
    pid = working_directory.parent / "pid"
    while not (pid.exists() and pid.read_text()):
        assert process.poll() is None
        time.sleep(0.05)
    descendants = psutil.Process(process.pid).children(recursive=True)
    assert int(pid.read_text()) in [member.pid for member in descendants]

    os.killpg(process.pid, signal.SIGINT)
    process.communicate(timeout=60)

    assert process.returncode == 1
    assert b"Traceback" not in os.read(master_fd, 100_000)
    os.close(master_fd)
    _, left = psutil.wait_procs(descendants, timeout=1)
    assert [member for member in left if member.status() != psutil.STATUS_ZOMBIE] == []
    assert read_files(working_directory) == initial_files
