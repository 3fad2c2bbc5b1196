"""Cases out of trials, or a 0/1 response, with the logit link."""

import numpy as np
from scipy import special

from ...core.arrays import Floats
from ...core.errors import InputError
from ...data.design import Design
from .base import Family, require_counts

_MAX_PREDICTOR = 700.0  # its exponential is still finite
MIN_BETA_SHAPE = 1e-9  # a beta distribution needs positive parameters


def draw_beta(mean: Floats, precision: Floats | float, rng: np.random.Generator) -> Floats:
    """Beta variates with the given ``mean``, whose two shape parameters sum to ``precision``."""
    shapes = (np.maximum(p * precision, MIN_BETA_SHAPE) for p in (mean, 1 - mean))
    return np.asarray(rng.beta(*shapes))


class Binomial(Family):
    name = "binomial"
    link_name = "log-odds"
    denominator_argument = "trials"
    min_dispersion = 1.0

    def apply_link(self, mean: Floats) -> Floats:
        return special.logit(mean)

    def invert_link(self, predictor: Floats) -> Floats:
        return 1 / (1 + np.exp(np.minimum(-predictor, _MAX_PREDICTOR)))

    def compute_variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def compute_unit_deviance(self, observed: Floats, predictor: Floats, mean: Floats) -> Floats:
        # log(1 + exp(predictor)), from the larger of the two probabilities, in place for speed.
        deviance = np.maximum(predictor, 0)
        deviance -= np.log(np.maximum(mean, 1 - mean))
        deviance = deviance - observed * predictor
        if self.compute_variance(observed).any():  # the saturated term of a 0/1 response is zero
            deviance += sum(p * np.log(np.where(p > 0, p, 1)) for p in (observed, 1 - observed))
        deviance *= 2
        return deviance

    def compute_loglik(self, design: Design, deviance: float) -> float:
        trials = design.denominators
        saturated = special.gammaln(trials + 1)
        for count in (design.y, trials - design.y):
            saturated += special.xlogy(count, count / trials) - special.gammaln(count + 1)
        return float(saturated.sum()) - deviance / 2

    def draw_responses(
        self, mean: Floats, denominator: Floats, dispersion: float, rng: np.random.Generator
    ) -> Floats:
        """Beta-binomial if ``dispersion`` exceeds 1. A row's dispersion is at most its trials."""
        if dispersion > 1:
            precision = np.maximum(denominator - dispersion, 1e-3) / (dispersion - 1)
            mean = draw_beta(mean, precision, rng)
        return np.asarray(rng.binomial(np.round(denominator).astype(int), mean), dtype=float)

    def has_dispersion(self, design: Design) -> bool:
        return bool((design.denominators > 1).any())

    def check_response(self, design: Design) -> None:
        remedy = "For a proportion, give the cases as the response and their total as trials=."
        require_counts(design, design.y, design.response, remedy)
        trials = design.denominators
        require_counts(design, trials, design.denominator_name or "trials", "Correct that value.")
        if (design.y > trials).any():
            index = int((design.y > trials).argmax())
            found = f"{design.response!r} is {design.y[index]:.10g} {design.describe_row(index)}"
            raise InputError(
                f"family='binomial' needs trials=, or a response of 0 and 1, but {found}."
                if design.denominator is None
                else f"There are more cases than trials: {found}, and trials is "
                f"{trials[index]:.10g}. trials must count the cases and the non-cases together."
            )
