"""Draw errors for every row of a fit, from the error model that its residuals support."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Floats
from ...data.weighting import Weighting
from ...models.gls import GlsGrid
from ...models.linear import PiecewiseFit
from .noise import NoiseModel, fit_noise


@dataclass(frozen=True)
class RowSampler:
    """``sampler(rng, (count, n))`` gives whitened errors in order of x, in units of ``sigma``."""

    noise: NoiseModel
    weighting: Weighting
    sigma: float

    @classmethod
    def from_fit(cls, fit: PiecewiseFit) -> "RowSampler":
        mean, errors = fit.inference.mean, fit.inference.errors
        series = mean.build_series(fit.nobs)
        grid = GlsGrid(
            series, mean.build_linear_part(series), [errors.structure], errors.spread_slope
        )
        noise = fit_noise(grid, 0, grid.rss, np.empty((0, series.size)))
        return cls(noise, Weighting(fit.design.weighting.weights), fit.sigma)

    def __call__(self, rng: np.random.Generator, size: tuple[int, int]) -> Floats:
        noise, series = self.noise, self.noise.grid.series
        units = series.unit_indices
        variances = noise.within_variance * noise.grid.covariances.spreads[0, units]
        rows = self.weighting.unwhiten(rng.standard_normal(size) * np.sqrt(variances))
        means = noise.draw(rng, size[0])[0][:, : series.unit_count]
        return self.weighting.whiten(rows + (means - series.average(rows))[:, units]) / self.sigma
