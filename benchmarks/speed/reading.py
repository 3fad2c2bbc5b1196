"""Reading a file with every check, beside pandas told exactly how that file is written."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import analysis_lib as al

from ..harness import Timing, measure_megabytes, measure_time, require_agreement

GERMAN = {"sep": ";", "decimal": ","}
DATES = {"parse_dates": ["time"]}
DAY_FIRST = {"date_format": "%d/%m/%Y %H:%M"}
FILES: list[tuple[str, int, list[str], dict[str, Any], dict[str, Any]]] = [
    # What it is, its rows and columns, how it is written, and what else pandas needs to read it.
    ("numbers", 100_000, ["x", "y", "count"], {}, {}),
    ("numbers", 1_000_000, ["x", "y", "count"], {}, {}),
    ("decimal commas", 1_000_000, ["x", "y", "count"], GERMAN, {}),
    ("ISO dates and labels", 1_000_000, ["time", "y", "site"], {}, DATES),
    ("day-first dates", 100_000, ["time", "y"], DAY_FIRST, DATES),
]


def make_table(n: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "time": pd.date_range("2001-01-01", periods=n, freq="7min"),
            "x": rng.uniform(0, 100, n).round(4),
            "y": np.where(rng.random(n) < 0.01, np.nan, rng.normal(size=n)),
            "count": rng.poisson(40, n),
            "site": rng.choice(["upper weir", "mill", "estuary"], n),
        }
    )


def compare_with_pandas(job: str, path: Path, theirs: Any) -> Timing:
    ours = partial(al.read_table, path)
    (seconds, table), (floor, expected) = measure_time(ours), measure_time(partial(theirs, path))
    require_agreement(table.equals(expected), job)
    return Timing(job, seconds, "pandas, unchecked", floor, 1 / 1.5, measure_megabytes(ours))


def measure_timings() -> Iterator[Timing]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "table.csv"
        for kind, n, columns, written, hints in FILES:
            make_table(n)[columns].to_csv(path, index=False, **written)
            theirs = partial(pd.read_csv, **written, **hints)
            yield compare_with_pandas(f"Read {n:,} rows of {kind}", path, theirs)
        path = path.with_suffix(".xlsx")
        make_table(10_000).to_excel(path, index=False)
        yield compare_with_pandas("Read 10,000 rows of a workbook", path, pd.read_excel)
