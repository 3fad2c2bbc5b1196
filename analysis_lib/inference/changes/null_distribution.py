"""Draw a statistic under its null hypothesis, sharing the draws between series of one design."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ...core.arrays import Floats
from ...core.cache import NULL_STATISTICS
from ...core.parallel import Workers
from ..monte_carlo import MonteCarloTest, draw_resamples, run_monte_carlo_test
from .noise import NoiseModel
from .statistics import Statistic

# Noise with this many degrees of freedom is never fitted so closely that single precision matters.
# In a longer series, the banded solve is quicker than a dense product.
_MIN_SINGLE_PRECISION_DF, _MAX_SINGLE_PRECISION_DF = 15, 200


@dataclass(frozen=True)
class NullDistribution:
    """The distribution of ``statistic`` when the response is ``mean`` plus ``noise``."""

    statistic: Statistic
    noise: NoiseModel
    mean: Floats | None = None
    """(m,), if the mean is not in the linear part."""
    identity: Hashable = None
    """With the grid, this determines the statistic. None if its draws cannot be shared."""

    @cached_property
    def observed(self) -> float:
        grid = self.statistic.grid
        return float(self.statistic(grid.series.y[None], grid.within_ss[:, None])[0])

    def __call__(self, rng: np.random.Generator, size: int) -> Floats:
        stream = rng.bit_generator.seed_seq
        assert isinstance(stream, np.random.SeedSequence)
        if self._cache_key is None:
            return self._simulate(rng, size)
        key = self._cache_key, stream.entropy, stream.spawn_key, size
        return NULL_STATISTICS.get_or_compute(key, partial(self._simulate, rng, size))

    def draw(self, count: int, seed: int, workers: Workers) -> Floats:
        draw = partial(
            draw_resamples, self._simulate, count, width=self.width, rng=seed, workers=workers
        )
        if self._cache_key is None:
            return draw()
        return NULL_STATISTICS.get_or_compute((self._cache_key, seed, count), draw)

    def run_test(self, max_count: int, seed: int, workers: Workers) -> MonteCarloTest:
        return run_monte_carlo_test(
            self, self.observed, max_count, width=self.width, rng=seed, workers=workers
        )

    def draw_responses(self, rng: np.random.Generator, size: int) -> tuple[Floats, Floats]:
        """(size, m) responses, and their (size,) within-unit sums of squares."""
        errors, within_ss = self.noise.draw(rng, size)
        return errors if self.mean is None else errors + self.mean, within_ss

    def _simulate(self, rng: np.random.Generator, size: int) -> Floats:
        responses, within_ss = self.draw_responses(rng, size)
        grid = self.statistic.grid
        if self.mean is None and _MIN_SINGLE_PRECISION_DF <= grid.df <= _MAX_SINGLE_PRECISION_DF:
            scale = np.abs(responses).max()
            responses, within_ss = (responses / scale).astype(np.float32), within_ss / scale**2
        return self.statistic(responses, within_ss)

    @property
    def width(self) -> int:
        return max(256, self.statistic.grid.series.size)

    @cached_property
    def _cache_key(self) -> Hashable:
        """Under normal errors the distribution depends on the design, and not on the response."""
        noise, grid = self.noise, self.statistic.grid
        if self.identity is None or self.mean is not None or not noise.is_normal:
            return None
        ratio = noise.variance / noise.within_variance
        return self.identity, grid.key, noise.grid.structures[noise.index], ratio
