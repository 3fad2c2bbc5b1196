"""The resampling driver: seeds, batches, workers, progress and the p-value rule."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ..core.arrays import Floats
from ..core.errors import InputError, check_count
from ..core.limits import MAX_RESAMPLES
from ..core.parallel import Workers, run_jobs, show_progress

Seed = int | np.random.Generator | np.random.SeedSequence | None
Simulate = Callable[[np.random.Generator, int], NDArray[Any]]
"""``simulate(rng, size)`` gives an array with one entry for each resample on its first axis."""

_NUMBERS_IN_BATCH = 2**15  # small enough for a batch's arrays to stay in the processor's cache
_BATCHES_IN_JOB = 64
_TIE = 1e-9

_DECISION_RISK = 1e-4  # that resampling error puts a settled p-value on the wrong side of the level
_EXCEEDANCES_FOR_PRECISION = 100  # a relative Monte Carlo error of a tenth
_FIRST_STAGE_RESAMPLES = 1999
_SHARED_SEED = 0
_TAIL_COUNT = 25
_MIN_PVALUE = 1e-7  # small enough for Holm's method on the largest number of groups allowed


@dataclass(frozen=True)
class MonteCarloTest:
    """A p-value from resampling, and whether it is too near the level to call."""

    pvalue: float
    resample_count: int
    is_borderline: bool


def resolve_seed(rng: Seed) -> int:
    """One integer from which a whole analysis can be repeated."""
    if isinstance(rng, Integral) and int(rng) >= 0:
        return int(rng)
    if rng is None or isinstance(rng, np.random.Generator | np.random.SeedSequence):
        return int(np.random.default_rng(rng).integers(2**63))
    raise InputError(f"rng must be a seed of 0 or more, or a numpy Generator, not {rng!r}.")


def draw_resamples(
    simulate: Simulate,
    n_resamples: int,
    *,
    width: int,
    rng: Seed,
    workers: Workers = 1,
    description: str = "Resampling",
    settled: Callable[[NDArray[Any]], bool] | None = None,
) -> NDArray[Any]:
    """Gather ``n_resamples`` results from ``simulate``, in batches of bounded memory.

    ``width`` is about how many numbers one resample holds, and sets the size of a batch. Each batch
    has its own random stream, so the workers never change the answer. ``settled`` sees the results
    so far, whenever they have grown by a quarter, and may stop the run early.

    >>> draw_resamples(lambda rng, size: rng.random(size), 5, width=1, rng=0).shape
    (5,)
    """
    total = check_count("n_resamples", n_resamples, 1, MAX_RESAMPLES)
    batch = get_batch_size(width)
    starts = range(0, total, batch)
    step = 1 if settled and workers == 1 else min(_BATCHES_IN_JOB, math.ceil(len(starts) / 16))
    jobs = (starts[first : first + step] for first in range(0, len(starts), step))
    work = partial(_run_batches, simulate, resolve_seed(rng), total)

    results: NDArray[Any] = np.empty(0)
    done = looked_at = 0
    with (
        show_progress(total, description) as bar,
        closing(run_jobs(work, jobs, workers)) as outputs,
    ):
        for values in (values for output in outputs for values in output):
            if not done:
                results = np.empty((total, *values.shape[1:]), values.dtype)
            results[done : done + len(values)] = values
            done += len(values)
            bar.update(len(values))
            if settled and done >= 1.25 * looked_at:
                looked_at = done
                if settled(results[:done]):
                    return results[:done].copy()
    return results


def run_monte_carlo_test(
    simulate: Simulate,
    observed: float,
    n_resamples: int,
    *,
    width: int,
    rng: Seed,
    workers: Workers = 1,
    level: float = 0.05,
) -> MonteCarloTest:
    """Test on the scale of a log-likelihood ratio, resampling until the decision is settled.

    Resampling stops once the p-value is clearly on one side of ``level`` and has a relative error
    of a tenth (Besag and Clifford 1991). If the stream from ``rng`` does not settle it, the test is
    repeated on a stream that is the same for every seed, for up to ``n_resamples``, so that the
    decision does not depend on the seed. Beyond the largest resample, see :func:`_extend_tail`.

    >>> test = run_monte_carlo_test(lambda rng, n: rng.chisquare(1, n), 0.5, 9999, width=128, rng=1)
    >>> round(test.pvalue, 1), test.resample_count, test.is_borderline
    (0.5, 256, False)
    """

    def is_settled(null: Floats) -> bool:
        count, total = int(count_exceedances(null, observed)), len(null)
        below, above = special.bdtr(count, total, level), special.bdtrc(count - 1, total, level)
        return bool(min(below, above) < _DECISION_RISK)

    def can_stop(null: Floats) -> bool:
        is_precise = count_exceedances(null, observed) >= _EXCEEDANCES_FOR_PRECISION
        # Further resamples cannot reach a statistic that is so far out.
        is_out_of_reach = _extend_tail(null, observed) * _FIRST_STAGE_RESAMPLES < 0.1
        return (is_precise or is_out_of_reach) and is_settled(null)

    draw = partial(draw_resamples, simulate, width=width, workers=workers, settled=can_stop)
    check_count("n_resamples", n_resamples, 1, MAX_RESAMPLES)
    null = draw(min(n_resamples, _FIRST_STAGE_RESAMPLES), rng=rng)
    if not is_settled(null):
        null = draw(n_resamples, rng=_SHARED_SEED)
    pvalue = _extend_tail(null, observed)
    is_borderline = abs(pvalue - level) < 2 * compute_monte_carlo_error(level, len(null))
    return MonteCarloTest(pvalue, len(null), is_borderline)


def _extend_tail(null: Floats, observed: float) -> float:
    """The resampled p-value, with no floor where ``observed`` exceeds every resample.

    The upper tail of a log-likelihood ratio is exponential. It is continued from the largest
    resample at half the rate of decay that the resamples show, which errs on the large side.
    """
    pvalue = compute_resampled_pvalue(null, observed)
    if observed > null.max() and len(null) > 4 * _TAIL_COUNT:
        threshold, *tail = np.sort(null)[-_TAIL_COUNT - 1 :]
        mean_excess = max(float(np.mean(tail) - threshold), np.finfo(float).eps)
        pvalue *= math.exp(-(observed - tail[-1]) / (2 * mean_excess))
    return max(pvalue, min(_MIN_PVALUE, 1 / (len(null) + 1)))


def get_batch_size(width: int) -> int:
    """How many resamples of about ``width`` numbers each to hold at once."""
    return max(1, _NUMBERS_IN_BATCH // width)


def _run_batches(simulate: Simulate, seed: int, total: int, starts: range) -> list[NDArray[Any]]:
    return [
        simulate(
            np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=(start,)))),
            min(starts.step, total - start),
        )
        for start in starts
    ]


def count_exceedances(null: Floats, observed: Any, tolerance: float = _TIE) -> Any:
    """How many null statistics, along the first axis, reach the observed one.

    A statistic within a relative ``tolerance`` is a tie, which rounding must not break.
    """
    if np.isnan(null).any() or np.isnan(observed).any():
        raise FloatingPointError("A test statistic is undefined, so there is no p-value.")
    return np.count_nonzero(null >= observed * (1 - tolerance * np.sign(observed)), axis=0)


def compute_resampled_pvalue(
    null: Floats, observed: float, *, enumerated: bool = False, tolerance: float = _TIE
) -> float:
    """``(1 + count) / (1 + resamples)``; or ``count / total`` where ``null`` lists every case.

    The observed data count as one more resample, which keeps the test valid and the p-value above
    zero (Phipson and Smyth 2010).

    >>> compute_resampled_pvalue(np.array([1.0, 2.0, 3.0]), 3.0)
    0.5
    """
    extra = 0 if enumerated else 1
    return (extra + int(count_exceedances(null, observed, tolerance))) / (extra + len(null))


def compute_monte_carlo_error(share: float, n_resamples: int) -> float:
    """The standard error of a share estimated from ``n_resamples`` resamples."""
    return math.sqrt(share * (1 - share) / n_resamples)
