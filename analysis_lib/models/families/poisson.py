"""Counts with the log link."""

import numpy as np
from scipy import special

from ...core.arrays import Floats
from ...data.design import Design
from .base import Family, require_counts

_MAX_PREDICTOR = 300.0  # the square of its exponential is still finite


class Poisson(Family):
    name = "poisson"
    link_name = "log"
    denominator_argument = "exposure"
    min_dispersion = 1.0

    def apply_link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def invert_link(self, predictor: Floats) -> Floats:
        return np.exp(np.minimum(predictor, _MAX_PREDICTOR))

    def compute_variance(self, mean: Floats) -> Floats:
        return mean

    def compute_unit_deviance(self, observed: Floats, predictor: Floats, mean: Floats) -> Floats:
        saturated = observed * (np.log(np.where(observed > 0, observed, 1)) - 1)
        return 2 * (mean - observed * predictor + saturated)

    def compute_loglik(self, design: Design, deviance: float) -> float:
        y = design.y
        return float((special.xlogy(y, y) - y - special.gammaln(y + 1)).sum()) - deviance / 2

    def draw_responses(
        self, mean: Floats, denominator: Floats, dispersion: float, rng: np.random.Generator
    ) -> Floats:
        """Negative binomial if ``dispersion`` exceeds 1."""
        expected = denominator * mean
        if dispersion > 1:
            expected = rng.gamma(expected / (dispersion - 1), dispersion - 1)
        return np.asarray(rng.poisson(expected), dtype=float)

    def check_response(self, design: Design) -> None:
        remedy = "For a rate, give the count as the response and its population as exposure=."
        require_counts(design, design.y, design.response, remedy)
