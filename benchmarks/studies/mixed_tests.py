"""How often each test of two models rejects a true null hypothesis at the 5% level."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pandas as pd

import analysis_lib as al
from analysis_lib.core.parallel import Workers, run_jobs, show_progress
from analysis_lib.inference.model_tests.bootstrap import run_bootstrap_test
from analysis_lib.inference.model_tests.hypothesis import plan_permutation_test
from analysis_lib.inference.model_tests.model_pair import fit_model_pair
from analysis_lib.inference.model_tests.permutation import run_permutation_test
from analysis_lib.inference.model_tests.slopes import run_slope_safeguard_test
from analysis_lib.inference.monte_carlo import compute_monte_carlo_error

_DATA_SETS = 800
_RESAMPLES = 39  # a resampled test has the same size with 39 resamples as with 9,999
_TIMES = 6
_ERRORS = ("normal", "skewed", "fanning", "serial")


@dataclass(frozen=True)
class Question:
    name: str
    null: str
    added: str
    permute: str | None
    subjects: int
    errors: tuple[str, ...] = _ERRORS
    confounded: bool = False
    default_only: bool = False
    """Measure ``bootstrap_test`` with its default errors, in place of ``robust_model_test``."""
    data_sets: int = _DATA_SETS


_QUESTIONS = (
    Question("Treatment, 8 subjects", "time + (1 | id)", "trt + trt:time", "trt", 8),
    Question("Treatment, 30 subjects", "time + (1 | id)", "trt + trt:time", "trt", 30, ("normal",)),
    Question("Treatment, tied to age", "age + (1 | id)", "trt", "trt", 12, ("normal",), True),
    Question("Trend, 12 subjects", "1 + (1 | id)", "time", "time", 12),
    Question("Random slope, 8 subjects", "time + (1 | id)", "(0 + time | id)", None, 8),
    Question("Trend, no groups", "1", "time", "time", 1),
    *(
        Question(
            f"{name}, {count} subjects, default",
            "time + (1 | id)",
            added,
            None,
            count,
            ("fanning", "serial"),
            default_only=True,
            data_sets=data_sets,
        )
        for name, added, counts, data_sets in [
            ("Treatment", "trt + trt:time", (8, 30, 100), 400),
            # With 8 subjects, the robust choice above is this same test.
            ("Random slope", "(0 + time | id)", (30, 100), 150),
        ]
        for count in counts
    ),
)


def study(workers: Workers) -> pd.DataFrame:
    cells = [(question, errors) for question in _QUESTIONS for errors in question.errors]
    rows = []
    with (
        show_progress(len(cells), "Cells") as bar,
        closing(run_jobs(_measure_rejection_rates, cells, workers)) as done,
    ):
        for rates in done:
            rows += rates
            bar.update()
    return pd.DataFrame(rows)


def _measure_rejection_rates(cell: tuple[Question, str]) -> list[dict[str, object]]:
    question, errors = cell
    rng = np.random.default_rng([_QUESTIONS.index(question), _ERRORS.index(errors)])
    pvalues = pd.DataFrame(
        _compute_pvalues(question, _simulate_table(question, errors, rng), rng)
        for _ in range(question.data_sets)
    )
    return [
        {"question": question.name, "errors": errors, "test": test, "rate": rate}
        | {
            "mc_error": compute_monte_carlo_error(0.05, question.data_sets),
            "data_sets": question.data_sets,
        }
        for test, rate in (pvalues <= 0.05).mean().items()
    ]


def _compute_pvalues(
    question: Question, table: pd.DataFrame, rng: np.random.Generator
) -> dict[str, float]:
    formulas = f"y ~ {question.null}", f"y ~ {question.null} + {question.added}"

    # Fitting costs more than resampling here, so the two tests share one pair of fits.
    pair, options = (
        fit_model_pair(*formulas, table),
        {"n_resamples": _RESAMPLES, "rng": rng, "workers": 1},
    )
    if question.default_only and pair.same_random_part:
        return {"default bootstrap": run_bootstrap_test(pair, "auto", **options).pvalue}
    bootstrap = run_bootstrap_test(pair, "normal", **options)
    pvalues = {"chi-squared": bootstrap.naive_pvalue, "bootstrap": bootstrap.pvalue}
    if question.permute is None:
        # The default keeps the larger p-value, so the second matters only after a rejection.
        guard = run_slope_safeguard_test(pair) if bootstrap.pvalue <= 0.05 else None
        name = "default bootstrap" if question.default_only else "robust choice"
        return pvalues | {name: max(bootstrap.pvalue, guard.pvalue if guard else 0)}
    scheme = plan_permutation_test(pair, question.permute)
    shuffled = run_permutation_test(pair, scheme, exhaustive=True, **options)
    chosen = shuffled if scheme.between else al.robust_model_test(*formulas, table, **options)
    return pvalues | {"permutation": shuffled.pvalue, "robust choice": chosen.pvalue}


def _simulate_table(question: Question, errors: str, rng: np.random.Generator) -> pd.DataFrame:
    """Subjects differ in level alone, and half are treated, to no effect."""
    subjects = question.subjects
    times = _TIMES if subjects > 1 else 60
    noise = rng.standard_normal((subjects, times))
    level = rng.standard_normal(subjects)
    if errors == "skewed":
        noise, level = rng.exponential(size=noise.shape) - 1, rng.exponential(size=subjects) - 1
    elif errors == "fanning":
        noise *= 0.3 + 3 * np.linspace(0, 1, times) ** 2
    elif errors == "serial":
        noise[:, 1:] *= np.sqrt(1 - 0.7**2)
        for time in range(1, times):
            noise[:, time] += 0.7 * noise[:, time - 1]
    trt = rng.permutation(subjects) % 2
    age = rng.standard_normal(subjects) + 2 * trt
    level += question.confounded * age
    subject, time = np.divmod(np.arange(subjects * times), times)
    columns = {"id": subject, "time": time, "trt": trt[subject], "age": age[subject]}
    return pd.DataFrame(columns | {"y": (level[:, None] + noise).ravel()})
