"""Schwarz's criterion for a segmentation, with errors that may be correlated or heavy-tailed."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Floats, sum_squares
from .segmentation import POSITION_PENALTY, SegmentationFit, fit_segmentation

_MAX_ORDER = 2  # the second order describes a smooth series, whose differences drift
_LAPLACE_OFFSET = math.log(2 * math.e / math.pi)  # between the two maximised log-likelihoods
# Schwarz's penalty is asymptotic. With fewer points than this, it admits changes in pure noise.
_MIN_PENALTY_SIZE = 50
_STRICT_PENALTY_RATIO = 1.5  # at 1, a smooth series of 60 rows gets about three times the bends


@dataclass(frozen=True)
class Score:
    criterion: float
    strict_criterion: float
    """With a heavier penalty, because a smooth trend has many small, significant bends."""
    autocorrelation: float
    """Of neighbouring residuals; 0 if independent errors have the lower criterion."""


def get_parameter_penalty(point_count: int) -> float:
    """The deviance that each parameter must remove."""
    return math.log(max(point_count, _MIN_PENALTY_SIZE))


def score_segmentation(fit: SegmentationFit, min_variance: float) -> Score:
    """The lower of the scores with the fit's own slopes and, for steps, with one common slope."""
    fits, segmentation = [fit], fit.segmentation
    if segmentation.is_step.all() and segmentation.is_sloped.sum() > 1:
        parallel = replace(segmentation, is_sloped=np.zeros_like(segmentation.is_sloped))
        fits.append(fit_segmentation(fit.points.add_trend_covariate(), parallel))
    return min((_score_fit(each, min_variance) for each in fits), key=lambda s: s.criterion)


def estimate_autocorrelation(residuals: Floats) -> float:
    """The AR(1) coefficient, by maximum likelihood but for its determinant, kept in [0, 1)."""
    product, squares = float(residuals[1:] @ residuals[:-1]), float(sum_squares(residuals[1:-1]))
    return min(product / squares, 1 - 1 / len(residuals)) if min(product, squares) > 0 else 0.0


def _score_fit(fit: SegmentationFit, min_variance: float) -> Score:
    size, row_count = len(fit.residuals), fit.points.row_count
    penalty = get_parameter_penalty(size)
    errors, order_cost, deviances = fit.residuals, 0.0, []
    for _ in range(_MAX_ORDER + 1):
        normal = math.log(errors @ errors / size + min_variance)
        laplace = math.log(np.abs(errors).mean() ** 2 + min_variance) + _LAPLACE_OFFSET
        deviances.append(size * min(normal, laplace) + order_cost)
        correlation = estimate_autocorrelation(errors)
        scale = math.sqrt(1 - correlation**2)
        errors = np.append(scale * errors[0], errors[1:] - correlation * errors[:-1])
        order_cost += penalty - 2 * math.log(scale)
    deviance, is_correlated = min(deviances), min(deviances) < deviances[0]
    count = fit.segmentation.parameter_count
    fitted_count = count - len(fit.segmentation.knots)
    deviance += _compute_small_sample_term(fitted_count, size)
    if within_df := row_count - size:
        # Rows at one x may share an error. If not, one variance serves within and between them.
        deviance += within_df * math.log(fit.within_rss / within_df + min_variance) + penalty
        pooled = row_count * math.log(fit.rss / row_count + min_variance)
        pooled += _compute_small_sample_term(fitted_count, row_count)
        deviance, is_correlated = min(deviance, pooled), is_correlated and deviance < pooled

    penalty *= count + len(fit.effects)
    # The K! orders of the positions are one segmentation, so the penalty counts them once.
    order_credit = POSITION_PENALTY * math.lgamma(len(fit.segmentation.knots) + 1)
    return Score(
        criterion=deviance + penalty - order_credit,
        strict_criterion=deviance + _STRICT_PENALTY_RATIO * penalty,
        autocorrelation=estimate_autocorrelation(fit.residuals) * is_correlated,
    )


def _compute_small_sample_term(parameter_count: int, size: int) -> float:
    """As in AICc. Without it, a fit with almost no residual degrees of freedom always wins."""
    return parameter_count * (parameter_count + 1) / max(size - parameter_count - 1, 0.1)
