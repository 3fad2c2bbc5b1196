"""Each chapter on other data, through the command, beside a notebook that does nothing."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator

import nbformat
import numpy as np
import pandas as pd

from analysis_lib.publishing.chapters import list_chapter_names

from ..harness import COMMAND, Timing, measure_best_process, measure_process

_EMPTY_RUN = """
import nbformat, pathlib
from analysis_lib.publishing import kernel, report
with kernel.open_kernel(pathlib.Path()) as k:
    report.render_notebook(kernel.execute_notebook(nbformat.read("empty.ipynb", 4), k))
"""
_IMPORTS = """
import analysis_lib as al, analysis_lib.display.results, matplotlib.figure
al.read_table, al.analyse_breakpoint
"""


def measure_timings() -> Iterator[Timing]:
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        empty = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(_IMPORTS)])
        empty.metadata["language_info"] = {"name": "python"}
        nbformat.write(empty, "empty.ipynb")
        floor = measure_best_process(sys.executable, "-c", _EMPTY_RUN)[0]
        for name in list_chapter_names():
            is_report = name == "breakpoint"
            seconds, megabytes = measure_best_process(
                *_build_command(name, 200), runs=1 + 2 * is_report
            )
            target = 1 / 2 if is_report else 1 / 4
            yield Timing(
                f"{name}, 200 rows", seconds, "an empty notebook", floor, target, megabytes
            )
        for name in list_chapter_names():
            rows = 5_000 if name in ("mixed_permutation", "repeated_measures") else 100_000
            seconds, megabytes = measure_process(*_build_command(name, rows))
            yield Timing(f"{name}, {rows:,} rows", seconds, "one minute", 60, 1, megabytes, 2000)


def _build_command(chapter: str, row_count: int) -> list[str]:
    """Write a file with a bend, and return the command that runs ``chapter`` on it."""
    rng, subject = np.random.default_rng(row_count), np.arange(row_count) // 10
    x, noise = rng.uniform(0, 10, row_count), rng.normal(size=row_count)
    table, options = {"x": x, "y": x - 0.6 * np.maximum(x - 6, 0) + noise}, []
    level, slope = rng.normal(size=(2, row_count))[:, subject]
    if chapter == "mixed_permutation":
        y = level + (1 + slope / 5) * x + noise
        table = {"x": x, "y": y, "subject": subject, "permute": subject % 2}
    elif chapter == "repeated_measures":
        table |= {"y": table["y"] + level + slope / 5 * x, "subject": subject}
    elif chapter == "rates":
        table = {"x": 1970 + (5 * x).astype(int), "y": np.exp(table["y"] / 10)}
    elif chapter == "intervention":
        options = ["-p", "start", "6", "-p", "log", "false"]
    pd.DataFrame(table).to_csv("input.csv", index=False)
    options += [word for name in table for word in ("-p", name, name)]
    return [COMMAND, "run", chapter, "--data", "input.csv", *options]
