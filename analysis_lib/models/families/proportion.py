"""A proportion whose number of trials is not known, with the logit link."""

import numpy as np

from ...core.arrays import Floats
from ...core.errors import InputError
from ...data.design import Design
from .binomial import MIN_BETA_SHAPE, Binomial, draw_beta


class Proportion(Binomial):
    """The quasi-binomial model of Wedderburn (1974): its dispersion is a free parameter."""

    name = "proportion"
    denominator_argument = None  # type: ignore[assignment]
    min_dispersion = 0.0

    def draw_responses(
        self, mean: Floats, denominator: Floats, dispersion: float, rng: np.random.Generator
    ) -> Floats:
        return draw_beta(mean, max(1 / dispersion - 1, MIN_BETA_SHAPE), rng)

    def compute_loglik(self, design: Design, deviance: float) -> float:
        """The extended quasi-likelihood (Nelder and Pregibon 1987), without its constant."""
        return -design.n / 2 * float(np.log(max(deviance, 1e-300) / design.n))

    def has_dispersion(self, design: Design) -> bool:
        return True

    def check_response(self, design: Design) -> None:
        is_outside = (design.y < 0) | (design.y > 1)
        if is_outside.any():
            index = int(is_outside.argmax())
            raise InputError(
                f"family='proportion' needs values from 0 to 1, but {design.response!r} is "
                f"{design.y[index]:.10g} {design.describe_row(index)}. Divide a percentage by 100."
            )
