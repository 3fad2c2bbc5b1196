"""The conditional likelihood-ratio test by simulation, which has none of the bound's excess."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ...core.arrays import Floats, Ints, divide_or_zero, sum_squares
from ...core.parallel import Workers
from ..monte_carlo import Seed, draw_resamples
from .excursions import count_excursions
from .knot_tests import KnotHypotheses, Sample

_DEFAULT_SIMULATED_VALUES = 20_000_000

Height = tuple[float, float]
"""The offset and the coupling of a hypothesised height."""


@dataclass(frozen=True)
class PvalueEstimate:
    """A p-value. If it was not simulated, its error and number of resamples are zero."""

    pvalue: float
    mc_error: float = 0.0
    n_resamples: int = 0


def simulate_pvalue(
    hypothesis: KnotHypotheses,
    height: Height | None = None,
    n_resamples: int | None = None,
    rng: Seed = None,
    workers: Workers = 1,
) -> PvalueEstimate:
    """The chance of at least one excursion, for a single hypothesis.

    The mean number of excursions is known, so it serves as a control variate. What is left to
    chance is how often a data set has several, and for a small p-value that is seldom.
    """
    if n_resamples is None:
        n_resamples = int(
            np.clip(_DEFAULT_SIMULATED_VALUES // hypothesis.directions.size, 999, 99_999)
        )
    counts = simulate_counts(hypothesis, height, n_resamples, rng, workers)
    if height is None:
        (expected,) = hypothesis.compute_expected_count(
            np.array([0]), hypothesis.z, hypothesis.excess
        )
    else:
        offset, coupling = np.array(height)[:, None]
        (expected,) = hypothesis.compute_joint_pvalues(np.array([0]), offset, coupling, cap=np.inf)
    reached, centred_counts = counts > 0, counts - counts.mean()
    spread = sum_squares(centred_counts)
    slope = reached @ centred_counts / spread if spread else float(not reached.any())
    adjusted = reached - slope * (counts - expected)
    pvalue = float(np.clip(adjusted.mean(), 0, min(1, expected)))
    return PvalueEstimate(pvalue, float(adjusted.std() / np.sqrt(n_resamples)), n_resamples)


def simulate_counts(
    hypothesis: KnotHypotheses,
    height: Height | None,
    n_resamples: int,
    rng: Seed,
    workers: Workers = 1,
) -> Ints:
    """The number of excursions in each data set drawn from the conditional null distribution."""
    (direction,), (z,), (excess,) = hypothesis.directions, hypothesis.z, hypothesis.excess
    draw = partial(_simulate_batch, hypothesis.sample, direction, z, excess, height)
    return draw_resamples(draw, n_resamples, width=len(direction), rng=rng, workers=workers)


def _simulate_batch(
    sample: Sample,
    direction: Floats,
    z: float,
    excess: float,
    height: Height | None,
    rng: np.random.Generator,
    size: int,
) -> Ints:
    path, n = sample.path, len(direction)
    fixed = np.column_stack([path.hinges.linear.basis, direction])
    offset, coupling = height or (0.0, 0.0)
    excess += offset**2
    noise = rng.standard_normal((size, n))
    noise -= noise @ fixed @ fixed.T
    other = rng.standard_normal(size) if height else np.zeros(size)
    if not sample.variance_known:
        scale = np.sqrt(divide_or_zero(sample.best_rss + excess, sum_squares(noise) + other**2))
        noise *= scale[:, None]
        other *= scale
    along, remaining_excess = z + coupling * (other - offset), excess - other**2
    noise += along[:, None] * direction
    counts = (remaining_excess <= 0).astype(np.int16)
    reached = np.flatnonzero(
        (remaining_excess > 0) & (path.compute_max_reduction(noise) >= along**2 + remaining_excess)
    )
    if len(reached):
        w = np.sqrt(along[reached] ** 2 + remaining_excess[reached])
        counts[reached] = count_excursions(path, noise[reached], w).clip(1)
    return counts
