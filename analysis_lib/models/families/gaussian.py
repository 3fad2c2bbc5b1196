"""Normal errors with the identity link."""

import math

import numpy as np

from ...core.arrays import Floats
from ...data.design import Design
from .base import Family


class Gaussian(Family):
    name = "gaussian"
    link_name = "response"

    def apply_link(self, mean: Floats) -> Floats:
        return mean

    def invert_link(self, predictor: Floats) -> Floats:
        return predictor

    def compute_variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def compute_unit_deviance(self, observed: Floats, predictor: Floats, mean: Floats) -> Floats:
        return (observed - mean) ** 2

    def compute_loglik(self, design: Design, deviance: float) -> float:
        profiled = design.n * (math.log(2 * math.pi * deviance / design.n) + 1)
        return -(profiled + design.weighting.log_determinant) / 2

    def draw_responses(
        self, mean: Floats, denominator: Floats, dispersion: float, rng: np.random.Generator
    ) -> Floats:
        return rng.normal(denominator * mean, np.sqrt(dispersion * denominator))

    def check_response(self, design: Design) -> None:
        """Any finite response is valid."""
