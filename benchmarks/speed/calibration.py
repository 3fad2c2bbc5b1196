"""Calibration, beside the same loop in statsmodels and the cost of its random numbers."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm

import analysis_lib as al

from ..harness import Timing, measure_megabytes, measure_time, require_agreement
from .one_knot import simulate_bent_line

RESAMPLES = 100_000
_LOOPED = 500  # the loop's cost is the same for each resample, so a few are timed and scaled up
_CANDIDATES = range(6, 20)
_BOUNDS = (102, 204)


def measure_timings() -> Iterator[Timing]:
    scores = al.load_dataset("critical_period").query("study == 'North America'")
    calibrate = partial(
        al.calibrate_breakpoint,
        "gjt ~ aoa",
        scores,
        candidates=_CANDIDATES,
        errors="normal",
        bounds=_BOUNDS,
        round_to=1,
        rng=1,
    )
    job = f"{RESAMPLES:,} resamples of the North American study"
    published = partial(calibrate, n_resamples=RESAMPLES)
    ours, megabytes = measure_time(published, 1)[0], measure_megabytes(published)

    looped, (responses, pvalues) = measure_time(partial(_run_statsmodels_loop, scores))
    replayed = iter(responses)
    same = calibrate(
        errors=lambda _, size: [next(replayed) for _ in range(size[0])], n_resamples=_LOOPED
    )
    require_agreement(np.allclose(same.null_distribution, pvalues, rtol=1e-6), job)
    peer = f"statsmodels loop, scaled up from {_LOOPED}"
    yield Timing(job, ours, peer, looped * RESAMPLES / _LOOPED, 1000, megabytes)
    yield _compare_with_random_draws(job, ours, RESAMPLES, len(scores), megabytes)

    # A resample may leave three numbers behind (two statistics and the result's copy of one),
    # but none of its 76 simulated scores.
    longer = partial(calibrate, n_resamples=10 * RESAMPLES)
    yield Timing(
        "A million resamples of that study",
        measure_time(longer)[0],
        "a tenth of the resamples",
        ours,
        target=1 / 12,
        megabytes=measure_megabytes(longer),
        most_megabytes=megabytes + 3 * 8 * 9 * RESAMPLES / 1e6,
    )

    for n, n_resamples in ((100, 9_999), (10_000, 999)):
        table = simulate_bent_line(n, slope_change=0)
        anywhere = partial(
            al.calibrate_breakpoint, "y ~ x", table, errors="normal", n_resamples=n_resamples, rng=1
        )
        job = f"{n_resamples:,} resamples of {n:,} rows, with the knot anywhere"
        yield _compare_with_random_draws(
            job, measure_time(anywhere)[0], n_resamples, n, measure_megabytes(anywhere)
        )


def _compare_with_random_draws(
    job: str, ours: float, n_resamples: int, n: int, megabytes: float
) -> Timing:
    floor, _ = measure_time(lambda: np.random.default_rng(1).standard_normal((n_resamples, n)))
    return Timing(job, ours, "drawing its random numbers", floor, 1 / 3, megabytes)


def _run_statsmodels_loop(scores: pd.DataFrame) -> tuple[list[np.ndarray], list[float]]:
    """The published recipe, with no formulas and each design matrix built only once."""
    x, rng = scores["aoa"].to_numpy(dtype=float), np.random.default_rng(1)
    line = sm.OLS(scores["gjt"].to_numpy(), sm.add_constant(x)).fit()
    designs = [np.column_stack([line.model.exog, np.maximum(x - knot, 0)]) for knot in _CANDIDATES]
    responses, pvalues = [], []
    for _ in range(_LOOPED):
        y = rng.normal(line.fittedvalues, np.sqrt(line.scale)).round().clip(*_BOUNDS)
        best = min((sm.OLS(y, design).fit() for design in designs), key=lambda fit: fit.ssr)
        responses.append(y)
        pvalues.append(best.pvalues[2])
    return responses, pvalues
