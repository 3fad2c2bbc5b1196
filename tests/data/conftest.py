"""A small table with a column of each common kind."""

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "x": np.arange(1, 25),
            "y": rng.normal(size=24),
            "z": rng.normal(size=24),
            "dose": np.tile([10, 20, 40], 8),
            "site": np.repeat(["mill", "bay", "weir", "bay"], 6),
            "wet": rng.random(24) < 0.5,
            "day": pd.date_range("2020-03-20", periods=24),
        }
    )
