"""How often each true shape gets each verdict, and the right number of changes.

Runs alternate between an even and an uneven x. A *clear* single shape lies 7 standard errors from
the nearest simple shape of another kind, so that the question has an answer; a *faint* one lies 5
from a straight line. Several changes are a zigzag 12 standard deviations high, or steps of 8 that
alternate or climb, with two to six changes (at 20 rows, two or three). All runs use the same
resampling seed, so the rates share a Monte Carlo error of about 0.2 points.
"""

from itertools import product

import numpy as np
import pandas as pd

import analysis_lib as al
from analysis_lib.core.arrays import Floats
from analysis_lib.core.parallel import run_jobs

from ._noise import DRIFTS, NOISES, SIZES, SPACINGS, draw_errors, get_design

LINE_RUNS, DRIFT_RUNS, SHAPE_RUNS = 300, 100, 100
BATCH_RUNS = 1500  # these are cheap, and 300 left it in doubt whether the rate is below 8%
VERDICTS = ["none", "bend", "step", "curve", "drift", "unclear"]
Cell = tuple[str, str, str, int]


def list_cells() -> list[Cell]:
    return [
        *product(["line"], [""], NOISES + DRIFTS, SIZES),
        ("line", "", "8 batches of 4", 32),
        ("line", "", "yearly cycle", 730),
        ("step", "clear", "monthly cycle", 72),
        *product(["bend", "step", "curve"], ["clear"], ["normal"], SIZES),
        *product(["bend", "step", "curve"], ["faint"], ["normal"], [60]),
        *product(["bend", "step"], ["several"], ["normal"], SIZES),
    ]


def study(workers: int) -> pd.DataFrame:
    return pd.DataFrame(run_jobs(measure_cell, list(enumerate(list_cells())), workers))


def measure_cell(job: tuple[int, Cell], run_count: int | None = None) -> dict[str, object]:
    seed, (truth, strength, noise, n) = job
    rng, outcomes = np.random.default_rng([2028, seed]), []
    if run_count is None:
        is_cheap = truth == "line" and noise not in (*DRIFTS, "yearly cycle")
        run_count = LINE_RUNS if is_cheap else DRIFT_RUNS if truth == "line" else SHAPE_RUNS
        run_count = BATCH_RUNS if "batches" in noise else run_count
    for run in range(run_count):
        x, y, change_count = draw_series(rng, job[1], SPACINGS[run % 2])
        analysis = al.analyse_breakpoint("y ~ x", {"x": x, "y": y}, rng=1)
        is_right = (
            truth != "line" and analysis.best == truth and len(analysis.fit.knots) == change_count
        )
        outcomes.append((analysis.verdict, is_right))
    verdicts, are_right = zip(*outcomes, strict=True)
    return {
        **{"truth": truth, "strength": strength, "noise": noise, "n": n, "runs": run_count},
        **{verdict: verdicts.count(verdict) / run_count for verdict in VERDICTS},
        "right_count": np.nan if truth == "line" else np.mean(are_right),
    }


def draw_series(rng: np.random.Generator, cell: Cell, spacing: str) -> tuple[Floats, Floats, int]:
    """x, y and the true number of changes."""
    truth, strength, noise, n = cell
    if noise == "8 batches of 4":
        x = get_design(n, "tied")
        return x, draw_errors(rng, x, "shared at each x"), 0
    if noise.endswith("cycle"):
        x, period = np.arange(float(n)), 365.25 if noise == "yearly cycle" else 12
        y = rng.uniform(1, 4) * np.sin(2 * np.pi * (x / period + rng.random())) + rng.normal(size=n)
        return x, y + 5 * (truth == "step") * (x > n * rng.uniform(0.3, 0.7)), int(truth == "step")
    x = get_design(n, spacing)
    errors = draw_errors(rng, x, noise)
    if strength != "several":
        return x, draw_mean(rng, x, truth, strength)[0] + errors, int(truth in ("bend", "step"))
    count = int(rng.integers(2, 4 if n < 60 else 7))
    knots = np.quantile(
        x, (np.arange(1, count + 1) + rng.uniform(-0.15, 0.15, count)) / (count + 1)
    )
    levels = np.arange(count + 2) % 2
    if truth == "bend":
        return x, np.interp(x, [0, *knots, 1], 12 * levels) + errors, count
    levels = np.arange(count + 1) if rng.random() < 0.3 else levels
    return x, 8 * levels[np.searchsorted(knots, x)] + errors, count


def draw_mean(
    rng: np.random.Generator, x: Floats, truth: str, strength: str
) -> tuple[Floats, float]:
    """A mean of the given kind, in units of the errors' standard deviation, and its knot."""
    knot = float(np.quantile(x, rng.uniform(0.3, 0.7))) + 1e-9
    if truth == "line":
        return 0 * x, knot
    curves = [x**2, np.exp(3 * x), np.exp(-3 * x), np.log(x + 0.2), np.sin(np.pi * x)]
    mean = {"bend": (x - knot).clip(min=0), "step": 1.0 * (x > knot)}.get(truth)
    mean = curves[rng.integers(len(curves))] if mean is None else mean
    others = {
        "bend": (x - np.linspace(0, 1, 201)[1:-1, None]).clip(min=0),
        "step": 1.0 * (x > x[:-1, None]),
        "curve": np.array([*curves, np.exp(6 * x), np.exp(-6 * x)]),
    }
    line = np.linalg.qr(np.vander(x, 2))[0]
    rest = mean - line @ (line.T @ mean)
    if strength == "faint":
        return mean * 5 / np.linalg.norm(rest), knot
    rivals = np.vstack([shapes for kind, shapes in others.items() if kind != truth])
    rivals -= rivals @ line @ line.T
    nearest = ((rivals @ rest) ** 2 / (rivals**2).sum(axis=1)).max()
    return mean * 7 / np.sqrt(rest @ rest - nearest), knot
