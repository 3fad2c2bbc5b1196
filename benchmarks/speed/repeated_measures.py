"""A searched knot in a mixed model, beside segmented.lme with its default settings."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

import analysis_lib as al

from ..harness import MISSING, Timing, has_r, measure_time, measure_time_in_r, require_agreement

_MODELS = [
    ("random intercepts", "(1 | cow)", "~ 1 | cow", "pdDiag(~ 1)"),
    ("random slopes", "(week | cow)", "~ week | cow", "pdSymm(~ 1 + week)"),
]


def measure_timings() -> Iterator[Timing]:
    milk = al.load_dataset("milk_protein")
    for name, term, line_random, knot_random in _MODELS:
        formula = f"protein ~ week + diet + {term}"
        seconds, fit = measure_time(partial(al.find_knots, formula, milk), 1)
        peer_seconds = MISSING
        if has_r("segmented"):
            setup = f"""library(nlme); library(segmented); set.seed(1)
                line <- lme(protein ~ week + diet, d, random = {line_random}, method = "ML")"""
            job = f"""f <- segmented.lme(line, ~ week, random = list(cow = {knot_random}), psi = 4)
                f$lme.fit$logLik"""
            peer_seconds, loglik = measure_time_in_r(setup, job, milk)
            # The peer iterates from a start, and may stop at a lower, local optimum.
            require_agreement(loglik - 1e-3 < fit.loglik < loglik + 1, name)
        yield Timing(f"A fit to the milk data, {name}", seconds, "segmented.lme", peer_seconds, 20)
        seconds = measure_time(partial(_test_and_invert, formula, milk), 1)[0]
        yield Timing(f"A test with its set, {name}", seconds, "one segmented.lme fit", peer_seconds)


def _test_and_invert(formula: str, table: pd.DataFrame) -> object:
    test = al.calibrate_breakpoint(formula, table)
    return test.pvalue, test.confidence_set()
