"""Error rates of the tests and intervals for a knot in repeated measures.

Subjects differ in slope. A quarter of the data sets are analysed with a random slope, and the rest
with a random intercept alone, so that the fitted covariance is wrong. Bends range from barely
detectable to sharp, in proportion to the standard error at each sample size.
"""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

import analysis_lib as al
from analysis_lib.core.arrays import Floats
from analysis_lib.core.parallel import Workers, run_jobs, show_progress
from analysis_lib.inference.monte_carlo import compute_monte_carlo_error
from analysis_lib.inference.subjects.inversion import KnotTest
from analysis_lib.inference.subjects.random_knot import fit_random_knot
from analysis_lib.models.subjects.random_knot import MEAN_INDEX, SD_INDEX
from analysis_lib.workflows.knot_comparison import KnotComparison

from ._subjects import simulate_subjects

_KNOT, _KNOT_DIFFERENCE, _KNOT_SD = 4.3, 1.5, 0.8
BLOCK_SIZE = 25
_FORMULAS = ("y ~ time + (1 | id)", "y ~ time + (time | id)")
_CHANGES = (1.5, 3.0, 8.0)  # of slope, times the root of the number of subjects
_SHAPES: dict[str, Callable[[Floats], Floats]] = {
    "bend": lambda time: np.maximum(time - _KNOT, 0),
    "step": lambda time: 2.0 * (time > _KNOT),
    "parabola": lambda time: time**2 / 12,
    "exponential": lambda time: 5 * np.exp(-time / 2.5),
    "sigmoid": lambda time: 6 * special.expit(time - _KNOT),
}


@dataclass(frozen=True)
class Cell:
    question: str
    subject_count: int
    errors: str
    schedule: str
    data_set_count: int

    def simulate(self, rng: np.random.Generator, mean: Callable[[Floats], Floats]) -> pd.DataFrame:
        return simulate_subjects(
            rng, self.subject_count, mean, errors=self.errors, schedule=self.schedule
        )


_ERRORS = ("independent", "AR(1)", "fanning")
_DESIGNS = [(count, errors, "balanced") for count in (8, 30, 100) for errors in _ERRORS]
_STAGGERED = [(count, "AR(1)", "staggered") for count in (8, 30, 100)]
CELLS = [
    *(Cell("one knot", *design, 200) for design in _DESIGNS + _STAGGERED),
    *(Cell("parallel groups", *design, 75) for design in _DESIGNS + _STAGGERED[1:2]),
    *(Cell("shifted groups", *design, 50) for design in _DESIGNS + _STAGGERED[1:2]),
    *(Cell(shape, 30, "AR(1)", "balanced", 25) for shape in _SHAPES),
    *(Cell("random knot", 8, errors, "balanced", 25) for errors in _ERRORS),
]


def study(workers: Workers) -> pd.DataFrame:
    jobs = [(cell, block) for cell in CELLS for block in range(cell.data_set_count // BLOCK_SIZE)]
    blocks = []
    with (
        show_progress(len(jobs), "Blocks") as bar,
        closing(run_jobs(run_block, jobs, workers)) as results,
    ):
        for block in results:
            blocks.append(block)
            bar.update()
    return summarise_blocks(blocks)


def run_block(job: tuple[Cell, int]) -> pd.DataFrame:
    """A row for each measure of each data set in one block of a cell."""
    cell, block = job
    labels = {"question": cell.question, "subjects": cell.subject_count}
    labels |= {"errors": cell.errors, "schedule": cell.schedule}
    rng = np.random.default_rng([block, *repr(labels).encode()])
    runners = {"one knot": _run_one_knot, "random knot": _run_random_knot}
    runners |= {"parallel groups": _run_parallel_groups, "shifted groups": _run_shifted_groups}
    run = runners.get(cell.question, _run_verdict)
    indices = range(block * BLOCK_SIZE, (block + 1) * BLOCK_SIZE)
    changes = np.array(_CHANGES) / np.sqrt(cell.subject_count)
    outcomes = pd.DataFrame(run(cell, rng, _FORMULAS[i % 4 == 0], changes[i % 3]) for i in indices)
    return outcomes.melt(var_name="measure").assign(**labels)


def summarise_blocks(blocks: list[pd.DataFrame]) -> pd.DataFrame:
    keys = ["question", "subjects", "errors", "schedule", "measure"]
    outcomes = pd.concat(blocks).groupby(keys, sort=False)["value"]
    table = outcomes.agg(rate="mean", data_sets="size").reset_index()
    return table.assign(mc_error=[compute_monte_carlo_error(0.05, n) for n in table["data_sets"]])


def _run_one_knot(
    cell: Cell, rng: np.random.Generator, formula: str, change: float
) -> dict[str, bool]:
    line = al.analyse_breakpoint(formula, cell.simulate(rng, lambda time: 0 * time))
    test = al.calibrate_breakpoint(
        formula, cell.simulate(rng, lambda t: change * _SHAPES["bend"](t))
    )
    # The set holds the knot if the test at the knot accepts it, which is far cheaper to check.
    margin = KnotTest(test.family, test.noise).compute_margin(test.axis.encode(_KNOT)[0], 0.95)
    _, low, high = test.fit.estimates.loc["slope change 1"]
    return {
        "false positive, naive": line.test.naive_pvalue <= 0.05,
        "false positive, bend": line.pvalue <= 0.05,
        "false positive, any change": line.pvalue_any_change <= 0.05,
        "power": test.pvalue <= 0.05,
        "coverage, knot": margin >= 0,
        "coverage, slope change": low <= change <= high,
    }


def _compare_groups(
    cell: Cell, rng: np.random.Generator, formula: str, changes: Floats, knots: Floats
) -> KnotComparison:
    """Two groups of half the subjects each, with their own levels, ``changes`` and ``knots``."""
    group = np.arange(cell.subject_count)[:, None] % 2
    table = cell.simulate(rng, lambda t: group + changes[group] * np.maximum(t - knots[group], 0))
    return al.compare_knots(formula, table, by="group")


def _run_parallel_groups(
    cell: Cell, rng: np.random.Generator, formula: str, change: float
) -> dict[str, bool]:
    comparison = _compare_groups(cell, rng, formula, np.full(2, 2 * change), np.full(2, _KNOT))
    return {
        "false positive, common knot": comparison.pvalue <= 0.05,
        "false positive, parallel": comparison.pvalue_parallel <= 0.05,
    }


def _run_shifted_groups(
    cell: Cell, rng: np.random.Generator, formula: str, change: float
) -> dict[str, bool]:
    knots = np.array([_KNOT, _KNOT + _KNOT_DIFFERENCE])
    comparison = _compare_groups(cell, rng, formula, change * np.array([2, 3]), knots)
    equality, difference = comparison.equality, _KNOT_DIFFERENCE / comparison.axis.unit
    is_accepted = equality.compute_difference_margin(1, 0, difference, 0.95) >= 0
    return {"power": comparison.pvalue <= 0.05, "coverage, difference": is_accepted}


def _run_verdict(
    cell: Cell, rng: np.random.Generator, formula: str, change: float
) -> dict[str, bool]:
    table = cell.simulate(rng, lambda time: change * _SHAPES[cell.question](time))
    verdict = al.analyse_breakpoint(formula, table).verdict
    return {
        f"verdict {name}": verdict == name for name in ("none", "unclear", "bend", "step", "curve")
    }


def _run_random_knot(
    cell: Cell, rng: np.random.Generator, formula: str, change: float
) -> dict[str, bool]:
    knots, changes = rng.normal(
        [[[_KNOT]], [[3]]], [[[_KNOT_SD]], [[0.3]]], (2, cell.subject_count, 1)
    )
    table = cell.simulate(rng, lambda time: changes * np.maximum(time - knots, 0))
    fit = fit_random_knot(al.find_knots(formula, table))
    return {
        "coverage, mean knot": fit.compute_profile_margin(MEAN_INDEX, fit.axis.encode(_KNOT)[0])
        >= 0,
        "coverage, knot SD": fit.compute_profile_margin(SD_INDEX, _KNOT_SD / fit.axis.unit) >= 0,
    }
