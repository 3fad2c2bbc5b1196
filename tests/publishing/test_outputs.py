"""Which files a run may replace, and what a failed write leaves."""

import errno
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import pytest
from click import ClickException

from analysis_lib import InputError
from analysis_lib.publishing.chapters import load_chapter
from analysis_lib.publishing.job import Job, plan_job
from analysis_lib.publishing.run import open_outputs
from analysis_lib.publishing.staging import read_files

PLAIN = ("html", "ipynb", "json")
GROUPED = (*PLAIN, "csv")


@pytest.fixture(scope="module")
def job():
    return plan_job(load_chapter("breakpoint"), {})


def write_run(job, directory, text, suffixes=PLAIN):
    with open_outputs(job, directory, *set(suffixes) - set(PLAIN)) as write_outputs:
        write_outputs({f"{job.chapter.name}.{suffix}": text for suffix in suffixes})


def read_outputs(directory):
    return {path.suffix[1:]: path.read_text() for path in directory.glob("breakpoint.*")}


def extract_release_outputs(kind, directory):
    """What release 0.1.0 wrote for 24 simulated rows, with the PNG data truncated."""
    with zipfile.ZipFile(Path(__file__).with_name("outputs_0.1.0.zip")) as archive:
        archive.extractall(directory)
    return directory / kind


def test_run_replaces_unedited_outputs_and_removes_stale_csv(job, tmp_path):
    write_run(job, tmp_path, "first", GROUPED)
    write_run(plan_job(load_chapter("fev"), {}), tmp_path, "another chapter")
    write_run(job, tmp_path, "second")
    assert read_outputs(tmp_path) == dict.fromkeys(PLAIN, "second")
    assert (tmp_path / "fev.json").read_text() == "another chapter"


@pytest.mark.parametrize("suffix", GROUPED)
@pytest.mark.parametrize("has_previous_run", [False, True])
def test_run_rejects_edited_or_unrelated_file(job, tmp_path, suffix, has_previous_run):
    if has_previous_run:
        write_run(job, tmp_path, "first", GROUPED)
    (tmp_path / f"breakpoint.{suffix}").write_text("user content")
    before = read_files(tmp_path)
    with pytest.raises(InputError, match=rf"breakpoint\.{suffix} has been edited"):
        open_outputs(job, tmp_path, "csv").__enter__()
    assert read_files(tmp_path) == before


def test_run_rejects_file_edited_during_analysis(job, tmp_path):
    write_run(job, tmp_path, "first")
    with open_outputs(job, tmp_path) as write_outputs:
        (tmp_path / "breakpoint.ipynb").write_text("user content")
        with pytest.raises(InputError, match="has been edited"):
            write_outputs({f"breakpoint.{suffix}": "second" for suffix in PLAIN})
    assert read_outputs(tmp_path) == {"html": "first", "ipynb": "user content", "json": "first"}


def test_plain_run_keeps_unrelated_csv(job, tmp_path):
    (tmp_path / "breakpoint.csv").write_text("user content")
    write_run(job, tmp_path, "first")
    assert read_outputs(tmp_path)["csv"] == "user content"


def test_plain_run_never_removes_stale_csv_that_is_its_input(job, tmp_path):
    write_run(job, tmp_path, "first", GROUPED)
    values = job.values | {"data": str(tmp_path / "breakpoint.csv")}
    with pytest.raises(InputError, match="is the input"):
        write_run(Job(job.chapter, values), tmp_path, "second")


@pytest.mark.parametrize(
    ("method", "error_number", "suffixes"),
    [
        ("replace", errno.EACCES, GROUPED),
        ("unlink", errno.EACCES, PLAIN),
        ("write_bytes", errno.ENOSPC, GROUPED),
    ],
)
def test_failed_write_is_rolled_back(job, tmp_path, monkeypatch, method, error_number, suffixes):
    write_run(job, tmp_path, "first", GROUPED)
    before, original = read_files(tmp_path), getattr(Path, method)

    def raise_error(path, *arguments):
        if method == "write_bytes" or tmp_path / "breakpoint.csv" in (path, *arguments):
            raise OSError(error_number, "Simulated failure")
        return original(path, *arguments)

    monkeypatch.setattr(Path, method, raise_error)
    with pytest.raises(ClickException, match=r"Cannot write .*breakpoint\.\w+: Simulated failure"):
        write_run(job, tmp_path, "second", suffixes)
    assert read_files(tmp_path) == before


def test_outputs_can_be_written_from_worker_thread(job, tmp_path):
    with ThreadPoolExecutor(1) as executor:
        executor.submit(write_run, job, tmp_path, "first").result()
    assert read_outputs(tmp_path) == dict.fromkeys(PLAIN, "first")


@pytest.mark.parametrize("kind", ["plain", "groups"])
def test_run_replaces_unedited_release_outputs(job, tmp_path, kind):
    directory = extract_release_outputs(kind, tmp_path)
    write_run(job, directory, "second")
    assert read_outputs(directory) == dict.fromkeys(PLAIN, "second")


@pytest.mark.parametrize(
    ("kind", "suffix", "old", "new"),
    [
        ("plain", "ipynb", "say(", "print("),  # in cells that the HTML omits
        ("plain", "ipynb", "## The slopes", "## My slopes"),
        ("plain", "html", "The slopes", "My slopes"),
        ("plain", "html", "44rem", "60rem"),
        ("plain", "json", '"n": 24', '"n": 23'),
        ("groups", "ipynb", "al.select_rows", "select_rows"),
        ("groups", "json", '"n": 12', '"n": 11'),
        ("groups", "csv", "Bern", "Berne"),
    ],
)
def test_run_rejects_edited_release_outputs(job, tmp_path, kind, suffix, old, new):
    path = extract_release_outputs(kind, tmp_path) / f"breakpoint.{suffix}"
    content = path.read_bytes()
    assert old.encode() in content
    path.write_bytes(content.replace(old.encode(), new.encode()))
    with pytest.raises(InputError, match="has been edited"):
        write_run(job, path.parent, "second")


def test_run_rejects_release_notebook_with_added_cell(job, tmp_path):
    path = extract_release_outputs("plain", tmp_path) / "breakpoint.ipynb"
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell("analysis.knot"))
    path.write_text(nbformat.writes(notebook), "utf-8")
    with pytest.raises(InputError, match=r"breakpoint\.ipynb has been edited"):
        write_run(job, path.parent, "second")


def test_corrupt_manifest_permits_no_overwriting(job, tmp_path):
    write_run(job, tmp_path, "first")
    (manifest,) = tmp_path.glob(".*.json")
    manifest.write_text(json.dumps([1]))
    with pytest.raises(InputError, match="has been edited"):
        write_run(job, tmp_path, "second")
