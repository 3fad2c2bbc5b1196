"""A joinpoint analysis of 50 years with five joinpoints, intervals included."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import analysis_lib as al

from ..harness import Timing, measure_time, require_agreement

_TURNS = [1970, 1978, 1986, 1995, 2003, 2011, 2019]


def measure_timings() -> Iterator[Timing]:
    years, rng = np.arange(1970, 2020), np.random.default_rng(0)
    expected = 2000 * np.exp(np.interp(years, _TURNS, [0, 0.3, 0, 0.35, 0.05, 0.4, 0]))
    cases = rng.poisson(expected)
    table = pd.DataFrame({"year": years, "cases": cases, "se": np.sqrt(cases)})
    for name, options in (("counts", {"exposure": 1}), ("rates", {"standard_errors": "se"})):
        seconds, results = measure_time(partial(_analyse_table, table, options), 2)
        require_agreement(results["n_knots"] == len(_TURNS) - 2, name)
        yield Timing(f"Five joinpoints in 50 years of {name}", seconds, "one second", 1.0, 0.8)


def _analyse_table(table: pd.DataFrame, options: dict[str, Any]) -> dict[str, Any]:
    """With a new seed each time, so that no simulation is reused."""
    return al.analyse_rates("cases ~ year", table, **options).to_dict()
