"""Measure time and memory, and call R, in the same way for every benchmark."""

import itertools
import json
import math
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

COMMAND = str(Path(sysconfig.get_path("scripts"), "analysis-book"))
_SLOW_JOB_SECONDS = 3
MISSING = math.nan
"""The time of a peer that is not installed."""


@dataclass(frozen=True)
class Timing:
    """One job, ours beside a peer's or beside a stated floor, in seconds."""

    job: str
    ours: float
    peer: str
    theirs: float
    target: float = 1.0
    """The least acceptable ``theirs / ours``. Beside a floor it is below 1."""
    megabytes: float = math.nan
    most_megabytes: float = math.inf

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    @property
    def verdict(self) -> str:
        if self.ratio < self.target or self.megabytes > self.most_megabytes:
            return "missed"
        return "peer missing" if math.isnan(self.theirs) else "met"


def measure_time(job: Callable[[], Any], budget: float = 0.5) -> tuple[float, Any]:
    """The best time of as many runs as fit in ``budget`` seconds, and the job's answer.

    The first run may import modules, so a job that is not slow runs at least twice.
    """
    best, end = math.inf, time.perf_counter() + budget
    for run_index in itertools.count():
        start = time.perf_counter()
        result = job()
        best = min(best, time.perf_counter() - start)
        if time.perf_counter() > end and (run_index or best > _SLOW_JOB_SECONDS):
            break
    return best, result


def measure_megabytes(job: Callable[[], Any]) -> float:
    """The most memory that a job holds at once, beyond what was in use before it."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def measure_process(*command: str) -> tuple[float, float]:
    """Seconds for a whole command, and the peak resident megabytes of its largest process."""
    watcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    seconds, peak = subprocess.check_output([sys.executable, "-c", watcher, *command]).split()
    return float(seconds), int(peak) / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def measure_best_process(*command: str, runs: int = 3) -> tuple[float, float]:
    return min(measure_process(*command) for _ in range(runs))


def compare_with_tenth(job: str, larger: Callable[[], Any], smaller: Callable[[], Any]) -> Timing:
    """Ten times the rows should cost at most twelve times the time and the memory."""
    seconds, tenth = measure_time(larger, 1)[0], measure_time(smaller)[0]
    megabytes, most = measure_megabytes(larger), 12 * measure_megabytes(smaller)
    return Timing(job, seconds, "a tenth of the rows", tenth, 1 / 12, megabytes, most)


def require_agreement(agree: Any, job: str) -> None:
    """Times mean nothing unless the answers are the same."""
    if not agree:
        raise AssertionError(f"Our answer and the peer's differ: {job}")


def describe_machine() -> str:
    """The hardware and software that the timings depend on."""
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return (
        f"{os.cpu_count()} cores of {named[1] if named else platform.machine()}, under "
        f"{platform.system()}, with Python {platform.python_version()} and NumPy {version('numpy')}"
    )


def has_python(module: str) -> bool:
    return find_spec(module) is not None


@cache
def has_r(package: str) -> bool:
    check = ["Rscript", "-e", f"library({package}); library(jsonlite)"]
    found = shutil.which("Rscript") is not None
    return found and subprocess.run(check, capture_output=True).returncode == 0


def measure_time_in_r(
    setup: str, job: str, data: pd.DataFrame, budget: float = 1.0
) -> tuple[float, Any]:
    """:func:`measure_time` for R code that sees ``data`` as ``d``, without R's start-up."""
    script = f"""
        d <- read.csv("data.csv")
        {setup}
        best <- Inf; end <- Sys.time() + {budget}
        repeat {{
            start <- Sys.time(); result <- {{ {job} }}
            best <- min(best, as.numeric(Sys.time() - start, units = "secs"))
            if (Sys.time() > end) break
        }}
        jsonlite::write_json(list(best, result), "out.json", auto_unbox = TRUE, digits = NA)
    """
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        data.to_csv(directory / "data.csv", index=False)
        (directory / "job.R").write_text(script)
        subprocess.run(["Rscript", "job.R"], cwd=directory, check=True, capture_output=True)
        seconds, result = json.loads((directory / "out.json").read_text())
    return seconds, result
