"""Settings and fixtures for every test."""

from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import analysis_lib as al

matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def case_directory():
    """The directory of small inputs on which other tools give wrong results."""
    return Path(__file__).parent / "cases"


@pytest.fixture(scope="session")
def load_case(case_directory):
    return lambda name: pd.read_csv(case_directory / f"{name}.csv")


@pytest.fixture(scope="session")
def growth():
    return al.load_dataset("growth")


@pytest.fixture(scope="session")
def simulate_subjects():
    def simulate_table(seed, subjects=12, *, sd=1.0, rows=(3, 8)):
        """Unbalanced subjects, four to a site, crossed with items. ``trt`` does nothing."""
        rng = np.random.default_rng(seed)
        subject = np.repeat(np.arange(subjects), rng.integers(*rows, subjects))
        n, site = len(subject), subject // 4
        time, item = rng.uniform(0, 6, n).round(2), rng.integers(0, 5, n)
        level, slope, by_site = rng.normal(0, sd, (3, subjects))
        y = level[subject] + by_site[site] + rng.normal(0, sd, 5)[item] + rng.normal(size=n)
        y += (1 + slope[subject] / 2) * time
        columns = {"id": subject, "site": site, "item": item, "time": time, "trt": subject % 2}
        return pd.DataFrame(columns | {"dose": rng.normal(size=n), "y": y})

    return simulate_table
