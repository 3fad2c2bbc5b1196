"""Simulated repeated measures, for the studies and the tests of knots with random terms."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from analysis_lib.core.arrays import Floats

TIME_COUNT = 10
ERRORS = ("independent", "AR(1)", "fanning", "skewed")


def simulate_subjects(
    rng: np.random.Generator,
    subject_count: int,
    compute_mean: Callable[[Floats], Floats],
    *,
    errors: str = "independent",
    schedule: str = "balanced",
    slope_sd: float = 0.1,
) -> pd.DataFrame:
    """Columns ``id``, ``group``, ``time`` and ``y``. Times are 0 to 9, and the noise SD near 1.

    ``compute_mean`` gets the (subjects, times) array of times. The ``schedule`` is ``balanced``,
    ``staggered`` (each subject is seen over half of the range, from a random start), ``dropout``
    (each leaves at a random time after the fourth) or ``unbalanced`` (30% of rows are missing).
    """
    shape = subject_count, TIME_COUNT
    time = np.broadcast_to(np.arange(TIME_COUNT, dtype=float), shape)
    if schedule == "staggered":
        time = (time + rng.integers(0, TIME_COUNT, (subject_count, 1))) / 2
    noise = rng.exponential(size=shape) - 1 if errors == "skewed" else rng.standard_normal(shape)
    if errors == "AR(1)":
        for index in range(1, TIME_COUNT):
            noise[:, index] = 0.7 * noise[:, index - 1] + np.sqrt(1 - 0.7**2) * noise[:, index]
    elif errors == "fanning":
        noise *= 0.3 + 1.5 * time / 9
    intercepts, slopes = rng.standard_normal((2, subject_count, 1))
    y = compute_mean(time) + 2 * intercepts + slope_sd * slopes * time + noise
    subject, visit = np.indices(shape)
    is_kept = np.ones(shape, dtype=bool)
    if schedule == "dropout":
        is_kept = visit < rng.integers(4, TIME_COUNT + 4, (subject_count, 1))
    elif schedule == "unbalanced":
        is_kept = rng.random(shape) > 0.3
    columns = {"id": subject, "group": subject % 2, "time": time, "y": y}
    return pd.DataFrame({name: values[is_kept] for name, values in columns.items()})
