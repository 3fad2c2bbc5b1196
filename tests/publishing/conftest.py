"""A copy of the project whose book is one small chapter, and the command line run against it."""

import os
import shutil
import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from analysis_lib.core.paths import DATA, PACKAGE, ROOT
from analysis_lib.publishing.chapters import read_chapter

PARAMETERS = """\
data: str = "indy500"  # a data set or a file
reading: dict = {}  # options for the reader
x: str = "year"  # the column that bends
y: str = "speed"  # the response
covariates: list[str] = []  # more columns
cov: str | None = "drinking_survey_cov"  # a second file
knots: list[float | str] | None = [1942]  # where it bends
failure_mode: str | None = None  # the failure to simulate
seed: int = 1  # the seed"""

ANALYSIS = """\
import os, time
import analysis_lib as al
from analysis_lib.display import answer, headline

table = al.load_data(data, [x, y, *covariates], **reading)
if failure_mode == "bug":
    1 / 0
if failure_mode == "crash":
    os._exit(1)
if failure_mode == "overwrite_input":
    with open(data, "a") as file:
        print("4,6,9", file=file)
if failure_mode == "wait":
    with open(os.environ["KERNEL_PID"], "w") as file:
        print(os.getpid(), file=file)
    time.sleep(100)
headline("{y} against {x}.", {"n": len(table), "pvalue": float("nan")}, x=x, y=y)"""


def make_cell(make, source, *tags):
    return make(source, metadata={"tags": list(tags)})


def make_toy_notebook():
    cells = [
        make_cell(new_markdown_cell, "# Racing cars", "case-study"),
        make_cell(new_markdown_cell, "You will learn to count.", "teaching"),
        make_cell(new_code_cell, PARAMETERS, "parameters"),
        make_cell(new_markdown_cell, r"The hinge $(x - \tau)_+$ is in [the preface](index.md)."),
        make_cell(new_code_cell, ANALYSIS),
        make_cell(new_markdown_cell, "## Exercises", "exercise"),
        make_cell(new_markdown_cell, "### Exercise 1: rows\nHow many?", "exercise"),
        make_cell(new_code_cell, 'answer(len(table), "Rows")', "solution"),
    ]
    declared = {
        "summary": "A small chapter",
        "report_title": "A neutral title",
        "columns": ["x", "y", "covariates"],
        "other_data": {"knots": None, "covariates": [], "cov": None},
    }
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return new_notebook(cells=cells, metadata={"analysis_book": declared, "kernelspec": kernel})


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "project"
    shutil.copytree(PACKAGE, root / "analysis_lib")
    shutil.copytree(DATA, root / "data")
    shutil.copytree(ROOT / "book/_static", root / "book/_static")
    for name in ("_config.yml", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, root)
    (root / "_toc.yml").write_text(
        "format: jb-book\nroot: book/index\nchapters:\n  - file: book/toy\n"
    )
    (root / "book/index.md").write_text("# Preface\n")
    (root / "book/references.bib").touch()
    nbformat.write(make_toy_notebook(), root / "book/toy.ipynb")
    return root


@pytest.fixture
def toy(tmp_path):
    nbformat.write(make_toy_notebook(), tmp_path / "chapter.ipynb")
    return read_chapter(tmp_path / "chapter.ipynb")


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """The user's directory, with one file of data in it."""
    directory = tmp_path / "working_directory"
    directory.mkdir()
    (directory / "flow.csv").write_text("x,2020,depth\n1,2,9\n2,4,7\n3,5,8\n")
    monkeypatch.chdir(directory)
    return directory


@pytest.fixture
def start_cli(project, working_directory):
    """Start ``analysis-book`` in the user's directory, as the leader of its own process group."""

    def start_process(*arguments, **options):
        program = [
            sys.executable,
            "-P",
            "-c",
            # A shell that starts the tests in the background leaves SIGINT ignored.
            "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
            "from analysis_lib.publishing.cli import main; main()",
        ]
        env = os.environ | {
            "PYTHONPATH": str(project),
            "KERNEL_PID": str(working_directory.parent / "pid"),
        }
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen(
            [*program, *arguments], env=env, text=True, start_new_session=True, **options
        )

    return start_process


@pytest.fixture
def run_cli(start_cli):
    def run_process(*arguments, status=0):
        process = start_cli(*arguments)
        out, err = process.communicate()
        assert process.returncode == status, err
        assert status or not err
        return err if status else out

    return run_process
