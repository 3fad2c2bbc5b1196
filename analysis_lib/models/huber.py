"""Huber's M-estimator: squared loss for small residuals, and absolute loss for large ones."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..core.arrays import Floats
from ..data.design import Design
from .model import LeastSquares, Model
from .newton import Derivatives

THRESHOLD = 1.345  # in units of the scale: 95% efficiency under normal errors (Huber 1981)
_NORMAL_MAD = float(special.ndtri(0.75))
# The true curvature beyond the threshold is zero, which can make the Hessian singular. This
# fraction of the reweighting curvature keeps it positive definite, and affects only the speed.
_TAIL_CURVATURE = 0.1
_MIN_RELATIVE_SCALE = 1e-6  # of the least-squares scale, for data that mostly lie on the fit
_SCALE_TOLERANCE = 1e-7
_MAX_SCALE_ITERATIONS = 100


@dataclass(frozen=True)
class Huber(Model):
    """The deviance is twice Huber's loss of the whitened residuals, at a fixed ``scale``."""

    scale: float = math.inf
    """The median absolute residual over that of a standard normal. Infinite until estimated."""
    is_degenerate: bool = False
    """Whether half the rows lie exactly on the fit, so that ``scale`` is only its lower limit."""

    loss = "huber"

    @property
    def deviance_unit(self) -> float:
        return self.scale**2

    def differentiate(self, design: Design, responses: Floats, predictor: Floats) -> Derivatives:
        whiten, limit = design.weighting.whiten, THRESHOLD * self.scale
        residuals = whiten(responses - predictor)
        clipped = residuals.clip(-limit, limit)
        deviance = (clipped * (2 * residuals - clipped)).sum(axis=-1)
        is_outlier = clipped != residuals
        curvature = np.ones_like(residuals)
        np.divide(_TAIL_CURVATURE * clipped, residuals, out=curvature, where=is_outlier)
        return deviance, whiten(clipped), whiten(whiten(curvature))

    def estimate_scale(self, design: Design, matrix: Floats) -> "Huber":
        """Alternate between the coefficients and the median absolute residual."""
        fit = LeastSquares().fit_batch(design, matrix)
        rounding = 1e-12 * np.abs(design.whitened_y).max()
        floor = max(_MIN_RELATIVE_SCALE * math.sqrt(fit.deviance / design.n), rounding)
        model = self
        for _ in range(_MAX_SCALE_ITERATIONS):
            residuals = design.weighting.whiten(design.y - fit.predictor)
            scale = max(float(np.median(np.abs(residuals))) / _NORMAL_MAD, floor)
            if abs(scale - model.scale) <= _SCALE_TOLERANCE * scale:
                break
            model = Huber(scale, is_degenerate=scale == floor)
            fit = model.fit_batch(design, matrix, start=fit.predictor, tolerance=1e-15)
        return model

    def linearize(self, design: Design, predictor: Floats) -> Design:
        """Pseudo-observations (Bickel 1976): least squares on them reproduces the coefficients,
        and their residual variance gives the M-estimator's asymptotic covariance."""
        residuals, limit = design.weighting.whiten(design.y - predictor), THRESHOLD * self.scale
        inlier_share = max(np.mean(np.abs(residuals) <= limit), 0.5)  # by the scale's definition
        pseudo_residuals = design.weighting.unwhiten(residuals.clip(-limit, limit) / inlier_share)
        return replace(design, y=predictor + pseudo_residuals)

    def compute_loglik(self, design: Design, predictor: Floats) -> float:
        """Under the density proportional to ``exp(-loss)``, maximised over its scale."""
        sizes = np.abs(design.weighting.whiten(design.y - predictor))
        scale = math.sqrt(np.mean(sizes**2))
        for _ in range(_MAX_SCALE_ITERATIONS):  # a contraction, with a factor of at most 1/2
            scale = math.sqrt(np.mean(sizes * np.minimum(sizes, THRESHOLD * scale)))
        constant = math.sqrt(2 * math.pi) * (2 * special.ndtr(THRESHOLD) - 1)
        constant += 2 * math.exp(-(THRESHOLD**2) / 2) / THRESHOLD
        deviance = float(Huber(scale).compute_deviance(design, predictor)) / scale**2
        penalty = 2 * design.n * math.log(constant * scale) + design.weighting.log_determinant
        return -(deviance + penalty) / 2
