"""The model interface, and its implementations for least squares and generalised linear models."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from ..core.arrays import Floats, sum_squares
from ..data.design import Design
from ..data.weighting import Weighting
from .families import get_family
from .newton import TOLERANCE, BatchFit, Derivatives, minimize_deviance, solve_regularized

_MIN_RELATIVE_WEIGHT = 1e-14  # keeps the working response finite where a fitted mean underflows
_MIN_VARIANCE = 1e-150


class Model(ABC):
    """A deviance that is convex in the linear predictor. The design names the family.

    Arrays are in the design's row order. A ``predictor`` is (..., n), on the link scale and with
    no offset. ``responses`` are (..., n), on the scale of ``design.y``, which is their default.
    """

    loss: ClassVar[str] = "squared"

    @property
    def deviance_unit(self) -> float:
        """About one row's deviance, if the model fixes that. It gives tolerances a scale."""
        return 0.0

    @abstractmethod
    def differentiate(self, design: Design, responses: Floats, predictor: Floats) -> Derivatives:
        """The deviance, with the score and curvature of each row."""

    @abstractmethod
    def linearize(self, design: Design, predictor: Floats) -> Design:
        """A Gaussian design whose least-squares fit approximates this model near ``predictor``."""

    def compute_loglik(self, design: Design, predictor: Floats) -> float:
        deviance = float(self.compute_deviance(design, predictor))
        return get_family(design.family).compute_loglik(design, deviance)

    def compute_start(self, design: Design, responses: Floats) -> Floats:
        """A predictor from which to start the iteration."""
        return responses

    def estimate_scale(self, design: Design, matrix: Floats) -> "Model":
        """This model with any scale in its loss estimated from a fit of the (n, p) ``matrix``."""
        return self

    def compute_deviance(
        self, design: Design, predictor: Floats, responses: Floats | None = None
    ) -> Floats:
        responses = design.y if responses is None else responses
        return self.differentiate(design, responses, predictor)[0]

    def fit_batch(
        self,
        design: Design,
        matrices: Floats,
        responses: Floats | None = None,
        *,
        start: Floats | None = None,
        tolerance: float = TOLERANCE,
    ) -> BatchFit:
        """Fit (..., n, p) model matrices, whose first column is the constant, to the responses.

        Leading axes are broadcast, so the batch may be of bases, of responses or of both. A
        singular matrix gets the least deviance and arbitrary coefficients. Under separation the
        deviance converges to its infimum. The caller bounds the size of the batch.
        """
        responses = design.y if responses is None else responses
        start = self.compute_start(design, responses) if start is None else start
        differentiate = partial(self.differentiate, design)
        return minimize_deviance(
            differentiate, matrices, responses, start, tolerance, self.deviance_unit
        )

    def simulate(
        self,
        design: Design,
        predictor: Floats,
        dispersion: float,
        count: int,
        rng: np.random.Generator,
    ) -> Floats:
        """(count, n) responses with independent errors, after any known weighting."""
        noise = rng.normal(0, math.sqrt(dispersion), (count, design.n))
        return predictor + design.weighting.unwhiten(noise)


@dataclass(frozen=True)
class LeastSquares(Model):
    """The deviance is the whitened residual sum of squares."""

    def differentiate(self, design: Design, responses: Floats, predictor: Floats) -> Derivatives:
        weighting = design.weighting
        residuals = weighting.whiten(responses - predictor)
        curvature = design.weights
        return sum_squares(residuals), weighting.whiten(residuals, transpose=True), curvature[None]

    def linearize(self, design: Design, predictor: Floats) -> Design:
        return design

    def fit_batch(
        self,
        design: Design,
        matrices: Floats,
        responses: Floats | None = None,
        *,
        start: Floats | None = None,
        tolerance: float = TOLERANCE,
    ) -> BatchFit:
        responses = design.y if responses is None else responses

        def whiten(values: Floats) -> Floats:
            return design.weighting.whiten(values.reshape(-1, design.n)).reshape(values.shape)

        columns = whiten(matrices.swapaxes(-1, -2))
        gram = columns @ columns.swapaxes(-1, -2)
        coefficients = np.zeros((1, columns.shape[-2]))
        residuals = whitened = whiten(responses)[..., None, :]
        for _ in range(2):  # the second pass recovers the digits that the normal equations lose
            step = solve_regularized(gram, columns @ residuals.swapaxes(-1, -2))
            coefficients = coefficients + step.swapaxes(-1, -2)
            residuals = whitened - coefficients @ columns
        deviance = sum_squares(residuals[..., 0, :])
        predictor = (coefficients @ matrices.swapaxes(-1, -2))[..., 0, :]
        return BatchFit(coefficients[..., 0, :], predictor, deviance, np.isfinite(deviance))


@dataclass(frozen=True)
class GeneralizedLinear(Model):
    """Maximum likelihood in the design's family, by Fisher scoring."""

    @property
    def deviance_unit(self) -> float:
        return 1.0

    def differentiate(self, design: Design, responses: Floats, predictor: Floats) -> Derivatives:
        family, sizes = get_family(design.family), design.denominators
        observed, mean = responses / sizes, family.invert_link(predictor)
        deviance = family.compute_unit_deviance(observed, predictor, mean) @ sizes
        score, curvature = observed - mean, family.compute_variance(mean)
        if (derivative := family.compute_mean_derivative(mean)) is not None:
            ratio = derivative / np.maximum(curvature, _MIN_VARIANCE)
            score, curvature = score * ratio, derivative * ratio
        if design.denominator is not None:
            score, curvature = score * sizes, curvature * sizes
        return deviance, score, curvature

    def compute_start(self, design: Design, responses: Floats) -> Floats:
        # Each row is shrunk toward the overall mean, which keeps the link of a zero count finite.
        sizes, padding = design.denominators, 0.5 * design.denominators.mean()
        overall = (responses.sum(axis=-1, keepdims=True) + 0.5) / (sizes.sum() + 1)
        return get_family(design.family).apply_link(
            (responses + padding * overall) / (sizes + padding)
        )

    def linearize(self, design: Design, predictor: Floats) -> Design:
        _, score, weights = self.differentiate(design, design.y, predictor)
        weights = np.maximum(weights, _MIN_RELATIVE_WEIGHT * weights.max() + _MIN_VARIANCE)
        return replace(
            design,
            y=predictor + score / weights,
            weighting=Weighting(weights),
            family="gaussian",
            minimum_dispersion=get_family(design.family).min_dispersion,
            denominator=None,
            denominator_name=None,
        )

    def simulate(
        self,
        design: Design,
        predictor: Floats,
        dispersion: float,
        count: int,
        rng: np.random.Generator,
    ) -> Floats:
        family = get_family(design.family)
        mean = np.broadcast_to(family.invert_link(predictor), (count, design.n))
        return family.draw_responses(mean, design.denominators, dispersion, rng)
