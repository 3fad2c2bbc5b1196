"""Run a chapter, and write its notebook, its report and its results."""

import copy
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell

from ..core.errors import InputError
from ..display.prose import Prose, phrase, strip_markdown
from .chapters import get_code_cells, get_tags, iter_output_metadata, make_standalone
from .job import Job, Sources
from .kernel import Kernel, execute_notebook, open_kernel
from .legacy import reconstruct_manifest
from .parameters import write_cell
from .progress import track_progress
from .report import render_notebook, render_page
from .sources import START_CODE, STOP_CODE
from .staging import (
    MANIFEST_NAME,
    Manifest,
    format_json,
    is_generated_file,
    prepare_output_directory,
    read_manifest,
    update_directory,
)

FORMAT_VERSION = 1
_BOOK_ONLY_TAGS = {"case-study", "teaching", "exercise", "solution"}


def run_chapter(job: Job, output_directory: Path) -> list[Path]:
    """Write the three outputs in ``output_directory``, or leave it as it was."""
    with open_outputs(job, output_directory) as write_outputs:
        with open_kernel(output_directory) as kernel:
            files = make_outputs(job, kernel, output_directory)
        return write_outputs(files)


@contextmanager
def open_outputs(
    job: Job, output_directory: Path, *extra_suffixes: str
) -> Iterator[Callable[[Mapping[str, str]], list[Path]]]:
    """Yield a function that replaces the chapter's previous outputs with the given texts.

    A run that would overwrite an input, or a file that the user created or edited, raises
    ``InputError``: before the analysis, and again on writing, since files may change meanwhile.
    """
    manifest_name = f".{job.chapter.name}{MANIFEST_NAME}"

    def check_outputs(names: list[str]) -> Manifest:
        manifest = read_manifest(output_directory, manifest_name) or reconstruct_manifest(
            output_directory, job.chapter.name
        )
        for name in dict.fromkeys([*names, *manifest]):
            path = output_directory / name
            if not path.is_file():
                continue
            if any(file.exists() and path.samefile(file) for file in job.files.values()):
                raise InputError(f"{path} is the input, and would be lost. Use another --out.")
            if not is_generated_file(output_directory, name, manifest):
                raise InputError(
                    f"{path} has been edited, or was not written by a run. "
                    "Move or delete it, or use another --out."
                )
        return manifest

    def write_outputs(texts: Mapping[str, str]) -> list[Path]:
        files = {name: text.encode(errors="replace") for name, text in texts.items()}
        update_directory(output_directory, files, check_outputs(list(files)), manifest_name)
        return [output_directory / name for name in files]

    with prepare_output_directory(output_directory):
        suffixes = ("ipynb", "html", "json", *extra_suffixes)
        check_outputs([f"{job.chapter.name}.{suffix}" for suffix in suffixes])
        yield write_outputs


def make_outputs(job: Job, kernel: Kernel, output_directory: Path) -> dict[str, str]:
    """The text of each output by its file name, from a kernel in ``output_directory``."""
    notebook = prepare_notebook(job, output_directory)
    notebook.cells = [new_code_cell(START_CODE), *notebook.cells, new_code_cell(STOP_CODE)]
    with track_progress(len(get_code_cells(notebook)), f"Running {job.chapter.name}") as advance:
        notebook = execute_notebook(notebook, kernel, advance)
    (sources,) = iter_output_metadata(notebook.cells, "sources")
    notebook.cells = notebook.cells[1:-1]
    for execution_count, cell in enumerate(get_code_cells(notebook), start=1):
        for node in (cell, *cell.outputs):
            if "execution_count" in node:
                node.execution_count = execution_count
    (results,) = iter_output_metadata(notebook.cells, "results")
    return render_outputs(job, notebook, results, sources, output_directory)


def render_outputs(
    job: Job,
    notebook: NotebookNode,
    results: dict[str, Any],
    sources: Sources,
    output_directory: Path,
) -> dict[str, str]:
    """The text of each output by its file name, from an executed notebook and its results."""
    name = job.chapter.name
    provenance = notebook.metadata["provenance"] = job.get_provenance(sources)
    title = strip_markdown(Prose(notebook.cells[0].source.splitlines()[0].lstrip("# ")))
    header = {"format_version": FORMAT_VERSION, "chapter": name}
    # The notebook needs each file's path. The HTML, which is for sending, gets only the name.
    redacted = copy.deepcopy(notebook)
    for cell in get_code_cells(redacted):
        for file in job.files.values():
            path = _get_relative_path(file, output_directory)
            cell.source = cell.source.replace(repr(path), repr(file.name))
    return {
        f"{name}.html": render_page(title, render_notebook(redacted), provenance),
        f"{name}.ipynb": nbformat.writes(notebook),
        f"{name}.json": format_json(header | results | {"provenance": provenance}),
    }


def prepare_notebook(job: Job, output_directory: Path) -> NotebookNode:
    """The chapter with the job's values, ready to run in ``output_directory``."""
    notebook = make_standalone(job.chapter.notebook)
    if not job.is_case_study:
        heading = format_title(job.chapter.report_title, job.values.get("where") or [])
        title = new_markdown_cell(heading, id="title")
        notebook.cells = [title, *(c for c in notebook.cells if not get_tags(c) & _BOOK_ONLY_TAGS)]
    values = get_notebook_values(job, output_directory)
    for cell in notebook.cells:
        if "parameters" in get_tags(cell):
            cell.source = write_cell(job.chapter.parameters.values(), values)
    return notebook


def format_title(title: str, conditions: Sequence[str]) -> str:
    """A Markdown heading that names the subset of rows, if there is one.

    >>> format_title("Is there a break?", ["river == Aare"])
    '# Is there a break? (river = Aare)'
    """
    subset = "; ".join(condition.replace("==", "=", 1) for condition in conditions)
    return f"# {title}" + (phrase(" ({subset})", subset=subset) if subset else "")


def get_notebook_values(job: Job, output_directory: Path) -> dict[str, Any]:
    """The job's values, with file paths relative to ``output_directory``."""
    paths = {name: _get_relative_path(path, output_directory) for name, path in job.files.items()}
    return job.values | paths


def _get_relative_path(file: Path, output_directory: Path) -> str:
    """A relative path stays valid when the whole project is moved."""
    start = output_directory.resolve()
    path = Path(os.path.relpath(file, start)) if file.drive == start.drive else file
    # A bare name without a suffix could be taken for a bundled data set.
    return path.as_posix() if path.suffix else os.path.join(os.curdir, path)
