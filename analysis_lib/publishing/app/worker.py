"""The process that runs one request, so that cancelling it stops all its work.

It reads a pickled ``Request`` from stdin, and writes pickled messages to stdout: any number of
``Progress``, then an ``Outputs`` or a ``Failure``. An upload is in its working directory.
"""

import json
import os
import pickle
import signal
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from click import ClickException

from ...core.errors import InputError
from ...core.parallel import PROGRESS_LISTENERS
from ..chapters import load_chapter
from ..cli import parse_arguments
from ..job import Job, plan_job
from .questions import QUESTIONS
from .request import Request


@dataclass(frozen=True)
class Progress:
    completed_count: int = 0
    total_count: int | None = None


@dataclass(frozen=True)
class Failure:
    message: str
    is_input_error: bool


@dataclass(frozen=True)
class Outputs:
    """The command's files by extension, with ``exports`` or, for ``--by``, with ``groups``."""

    files: dict[str, str]
    exports: dict[str, str]
    """See ``emit_exports``. ``answer`` is the chapter's headline, in Markdown."""
    groups: Any = None


def run_request(request: Request, directory: Path) -> Outputs:
    """What the command would write in ``directory``, so the notebook runs beside the data file."""
    from ..groups import make_group_outputs
    from .export import export_table

    chapter = load_chapter(request.chapter)
    given = parse_arguments(chapter, [("data", request.file.argument), *request.pairs])
    job, groups = plan_job(chapter, given), None
    if request.by is None:
        files, exports = _run_chapter(job, directory)
    else:
        files, groups = make_group_outputs(job, request.by, directory)
        estimates = export_table(groups.estimates)
        exports = {"estimates": estimates, "summary": files[f"{chapter.name}.csv"]}
    return Outputs({Path(name).suffix[1:]: text for name, text in files.items()}, exports, groups)


def _run_chapter(job: Job, directory: Path) -> tuple[dict[str, str], dict[str, str]]:
    from nbformat.v4 import new_code_cell, new_notebook

    from ..chapters import iter_output_metadata
    from ..kernel import execute_notebook, open_kernel
    from ..run import make_outputs
    from .export import emit_exports

    question = QUESTIONS[job.chapter.name]
    summary_table, _ = question.summary_table or (None, None)
    code = (
        f"from {emit_exports.__module__} import emit_exports\n"
        f"emit_exports({question.result_variable}, x_label, y_label, {summary_table!r})"
    )
    notebook = new_notebook(cells=[new_code_cell(code)], metadata=job.chapter.notebook.metadata)
    with open_kernel(directory) as kernel:
        files = make_outputs(job, kernel, directory)
        (exports,) = iter_output_metadata(execute_notebook(notebook, kernel).cells, "exports")
    (headline,) = (
        "".join(output["data"]["text/markdown"])
        for cell in json.loads(files[f"{job.chapter.name}.ipynb"])["cells"]
        for output in cell.get("outputs", [])
        if "results" in output.get("metadata", {})
    )
    return files, {**exports, "answer": headline}


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop the kernel, as on Ctrl-C
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as pipe:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a print must not corrupt a message

        def send_message(message: Progress | Outputs | Failure) -> None:
            pipe.write(pickle.dumps(message))
            pipe.flush()

        PROGRESS_LISTENERS.append(lambda count, total: send_message(Progress(count, total)))
        try:
            send_message(run_request(pickle.load(sys.stdin.buffer), Path.cwd()))
        except (InputError, ClickException) as error:
            send_message(Failure(str(error), isinstance(error, InputError)))
