"""Exact inference on a knot, beside R's lm.br."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import analysis_lib as al
from analysis_lib.inference.conditional_lr.simulation import simulate_pvalue
from analysis_lib.inference.monte_carlo import compute_monte_carlo_error
from analysis_lib.reproduction.coverage import MODELS, SIZES, generate_random_model

from ..harness import (
    MISSING,
    Timing,
    has_r,
    measure_megabytes,
    measure_time,
    measure_time_in_r,
    require_agreement,
)
from .one_knot import simulate_bent_line

_PEER = "lm.br"
_FIT = "lm.br(y ~ x, data = d)"
_THEIR_DATA_SETS = 5_000
_OUR_DATA_SETS = 1_000_000


def measure_timings() -> Iterator[Timing]:
    for n, target in ((30, 1), (100, 10), (300, 100)):
        yield _compare_with_r(
            f"Fit and confidence set, {n} rows",
            partial(_compute_confidence_set, simulate_bent_line(n)),
            (f"{_FIT}$ci(output = 'V')", simulate_bent_line(n)),
            lambda ours, theirs: np.allclose(np.ravel(ours), theirs, atol=0.01),
            target,
        )
    yield from _time_large_sets()
    yield from _time_regions()
    for n in (10, 30, 100, 300):
        yield _time_monte_carlo(n)
    yield from _estimate_coverage()


def _compare_with_r(
    job: str,
    ours: Callable[[], Any],
    theirs: tuple[str, pd.DataFrame],
    agree: Callable[[Any, Any], Any],
    target: float,
) -> Timing:
    seconds, answer = measure_time(ours)
    their_seconds = MISSING
    if has_r(_PEER):
        their_seconds, their_answer = measure_time_in_r("library(lm.br)", *theirs)
        require_agreement(agree(answer, their_answer), job)
    return Timing(job, seconds, _PEER, their_seconds, target, measure_megabytes(ours))


def _compute_confidence_set(table: pd.DataFrame) -> Any:
    return al.fit_broken_line("y ~ x", table).confidence_set()


def _time_large_sets() -> Iterator[Timing]:
    """lm.br does not finish these. A weak bend is the hard case: every knot must be tested."""
    for strength, change in (("clear", -1.5), ("weak", -0.02)):
        peer, allowed, target = "a budget of 3 s", 3.0, 1.0
        for n in (1_000, 10_000, 100_000):
            run = partial(_compute_confidence_set, simulate_bent_line(n, change))
            job, ours = (
                f"Fit and confidence set, {n:,} rows with a {strength} bend",
                measure_time(run)[0],
            )
            yield Timing(job, ours, peer, allowed, target, measure_megabytes(run), 1_000)
            if n == 10_000:
                peer, allowed, target = "a tenth of the rows", ours, 1 / 12


def _time_regions() -> Iterator[Timing]:
    surveys = al.load_dataset("drinking_survey")[["year", "log_odds"]].set_axis(["x", "y"], axis=1)
    cov = al.load_covariance("drinking_survey_cov")
    with_cov = "weights = unname(as.matrix(d[-(1:2)])), inverse = TRUE, var.known = TRUE"
    yield _compute_region(
        "Joint region, the surveys",
        al.fit_broken_line("y ~ x", surveys, cov=cov, variance_known=True),
        (f"lm.br(y ~ x, data = d, {with_cov})", surveys.join(pd.DataFrame(cov))),
        target=20,
    )
    table = simulate_bent_line(30)
    yield _compute_region(
        "Joint region, 30 rows", al.fit_broken_line("y ~ x", table), (_FIT, table), 100
    )


def _compute_region(job: str, fit: Any, model: tuple[str, pd.DataFrame], target: float) -> Timing:
    def agree(_: pd.DataFrame, rows: Any) -> bool:
        theirs = np.array(rows)[2:-2]  # the outline is vertical at its ends
        ours = fit.confidence_region(0.9, knots=theirs[:, 0]).to_numpy()
        return np.allclose(ours, theirs, atol=0.01, rtol=0)

    call = f"{model[0]}$cr(0.9, output = 'V')"
    return _compare_with_r(
        job, partial(fit.confidence_region, 0.9), (call, model[1]), agree, target
    )


def _time_monte_carlo(n: int) -> Timing:
    """Test the end of the 95% set, with enough resamples to match the error that lm.br reports."""
    table = simulate_bent_line(n, slope_change=-3)
    fit, job = al.fit_broken_line("y ~ x", table), f"Monte Carlo p-value near 0.05, {n} rows"
    knot = fit.confidence_set()[-1][0]
    pilot = simulate_pvalue(fit.sample.build_hypotheses(fit.axis.encode(knot)), rng=0)
    theirs, error = MISSING, compute_monte_carlo_error(pilot.pvalue, 1_000_000)
    if has_r(_PEER):
        call = f"capture.output(invisible(fit$sl({knot}, 'mc', output = 'V')))"
        theirs, lines = measure_time_in_r(f"library(lm.br); fit <- {_FIT}", call, table)
        count, pvalue, _ = [line.split() for line in lines if line.strip()[:1].isdigit()][-1]
        error = compute_monte_carlo_error(float(pvalue), int(count))
        require_agreement(abs(pilot.pvalue - float(pvalue)) < 4 * (error + pilot.mc_error), job)
    needed = max(999, round(pilot.n_resamples * (pilot.mc_error / error) ** 2))
    run = partial(fit.pvalue, knot, method="mc", n_resamples=needed, rng=1)
    return Timing(job, measure_time(run)[0], _PEER, theirs, 20, measure_megabytes(run))


def _estimate_coverage() -> Iterator[Timing]:
    total = 0.0
    for n in SIZES:
        model, job = generate_random_model(n, 0), f"Coverage, for each data set of {n} rows"
        run = partial(al.simulate_coverage, **model, n_resamples=_OUR_DATA_SETS, rng=1)
        (seconds, found), theirs = measure_time(run), MISSING
        if has_r(_PEER):
            theirs, share = _estimate_coverage_in_r(**model)
            error = compute_monte_carlo_error(share, _THEIR_DATA_SETS)
            require_agreement(abs(found.clr - share) < 4 * error, job)
        yield Timing(job, seconds / _OUR_DATA_SETS, _PEER, theirs, 20, measure_megabytes(run))
        total += MODELS * seconds
    yield Timing("The coverage table, scaled up from 3 models", total, "a budget of 20 min", 1200)


def _estimate_coverage_in_r(x: Any, knot: float, slopes: Any, sigma: float) -> tuple[float, float]:
    mean = slopes[0] * np.minimum(x - knot, 0) + slopes[1] * np.maximum(x - knot, 0)
    loop = f"""set.seed(1); rowMeans(replicate({_THEIR_DATA_SETS}, {{
        fit$sety(d$mean + {sigma} * rnorm(nrow(d)))
        c(fit$sl({knot}, 'clr', 0.0001, 'V'), fit$sl({knot}, 'af', 0.0001, 'V')) > 0.05
    }}))"""
    table = pd.DataFrame({"x": x, "y": np.sin(x), "mean": mean})
    seconds, (share, _) = measure_time_in_r(f"library(lm.br); fit <- {_FIT}", loop, table)
    return seconds / _THEIR_DATA_SETS, share
