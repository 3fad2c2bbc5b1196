"""Cross-validation beside scikit-learn, which refits every fold, on the same splits."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import analysis_lib as al
from analysis_lib.core.arrays import Floats, Ints

from ..harness import (
    MISSING,
    Timing,
    has_python,
    measure_megabytes,
    measure_time,
    require_agreement,
)

JOBS = [
    # Rows, predictors, and how to split them.
    (20, 2, {}),
    (200, 2, {}),
    (500, 3, {"folds": "loo"}),
    (5_000, 5, {"groups": "site"}),
    (10_000, 20, {}),
    (10_000, 5, {}),
    (100_000, 5, {}),
]


def simulate_table(n: int, p: int) -> pd.DataFrame:
    rng = np.random.default_rng(n)
    x = rng.normal(size=(n, p))
    table = pd.DataFrame(x).add_prefix("x")
    return table.assign(y=np.abs(x[:, 0]) + rng.normal(size=n), site=rng.integers(50, size=n))


def refit_folds(x: Floats, y: Floats, labels: Ints) -> Floats:
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import PredefinedSplit, cross_val_predict

    predict = partial(cross_val_predict, LinearRegression(), x, y)
    return np.array([predict(cv=PredefinedSplit(row)) for row in labels])


def run_cross_validation(model: Any, table: pd.DataFrame, **options: Any) -> Any:
    """Some of the work is done only when a score is asked for, so ask for one."""
    skill = al.cross_validate(model, table, rng=1, **options)
    return skill.r2, skill


def measure_timings() -> Iterator[Timing]:
    seconds = {}
    for n, p, options in JOBS:
        table = simulate_table(n, p)
        x = table.filter(like="x")
        job = partial(run_cross_validation, al.make_formula("y", *x), table, **options)
        seconds[n, p], (_, skill) = measure_time(job)
        name, theirs = f"{n:,} rows, {p} predictors, {skill.splits.scheme}", MISSING
        if has_python("sklearn"):
            arrays = x.to_numpy(), table["y"].to_numpy(), skill.fold_labels
            theirs, predictions = measure_time(partial(refit_folds, *arrays), 2)
            require_agreement(np.allclose(predictions, skill.predictions), name)
        yield Timing(name, seconds[n, p], "scikit-learn", theirs, 10, measure_megabytes(job))
    small, large = seconds[10_000, 5], seconds[100_000, 5]
    yield Timing("100,000 rows, 5 predictors", large, "a tenth of the rows", small, 1 / 12)

    for n, repeats in ((200, 3), (100_000, 1)):
        table, formula = simulate_table(n, 2), "y ~ x0 + x1"
        job = partial(al.cross_validate_shapes, formula, table, repeats=repeats, rng=1)
        ours, skills = measure_time(job)
        search = partial(al.find_knots, formula)
        theirs, (r2, _) = measure_time(
            partial(run_cross_validation, search, table, repeats=repeats)
        )
        name = f"Line, bend, step and curve, {n:,} rows, {skills['bend'].splits.scheme}"
        require_agreement(np.isclose(r2, skills["bend"].r2), name)
        peer = "the bend alone, by find_knots in each fold"
        yield Timing(name, ours, peer, theirs, 0.5, measure_megabytes(job))
