"""The commands that run no analysis, and the import, beside the least that each could cost."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..harness import COMMAND, Timing, measure_best_process, measure_process


def measure_timings() -> Iterator[Timing]:
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        pandas = measure_best_process(sys.executable, "-c", "import pandas")[0]
        for job, command, target in (
            ("analysis-book --help", [COMMAND, "--help"], 1),
            ("analysis-book list", [COMMAND, "list"], 1 / 2),
            ("import analysis_lib", [sys.executable, "-c", "import analysis_lib"], 1 / 3),
            ("import every function", [sys.executable, "-c", "from analysis_lib import *"], 1 / 3),
        ):
            seconds, megabytes = measure_best_process(*command)
            yield Timing(job, seconds, "import pandas", pandas, target, megabytes)
        seconds, megabytes = measure_best_process(COMMAND, "course")
        yield Timing("analysis-book course", seconds, "two seconds", 2, 1, megabytes)

        seconds, megabytes = measure_process(COMMAND, "build")
        yield Timing("A full build", seconds, "two minutes", 120, 1, megabytes)
        next(Path("_build/executed").glob("fev.*")).unlink()  # what an edit to its code amounts to
        again, megabytes = measure_process(COMMAND, "build")
        yield Timing("A rebuild after one edit", again, "a full build", seconds, 1, megabytes)
