"""Reduce repeated measures to a few coordinates that hold all they say about the mean curve.

A function of x is represented by its values at D nodes. After whitening by the fitted random
effects and removing the covariates, those functions span r ≤ D dimensions. Every fit of a mean
curve is then least squares in r coordinates, and every test needs only their covariance, which is
estimated from the scatter between subjects. That estimate assumes nothing about the errors within
a subject, so the fitted covariance affects only the efficiency.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ...core.arrays import Floats, Ints, sum_squares
from ...core.subspaces import orthogonalize, orthonormalize
from ..mixed.fit import MixedFit
from .block_operator import BlockOperator, build_leverage_correction, build_whitener
from .design import SubjectDesign

# With more distinct x than this, functions are interpolated between quantiles of x, and between
# closer nodes beside each fitted knot.
_MAX_NODE_COUNT = 64
_MAX_EXTRA_COLUMNS = 12  # enough to absorb six steps with their slopes from the residuals


@dataclass(frozen=True)
class SubjectResiduals:
    """What the degrees of freedom of a variance estimated between subjects depend on."""

    curve_basis: Floats
    """(n, r), orthonormal: maps coordinates to whitened rows."""
    model_basis: Floats
    """(n, m), orthonormal: the model whose residuals were used."""
    correction: BlockOperator
    indicator: Any
    """Sparse (subjects, n): sums the rows of each subject."""

    def compute_score_covariance(self, direction: Floats) -> tuple[Floats, Floats]:
        """``(a, B)`` such that diag(a) - B B' is the covariance of the subjects' scores along an
        (r,) ``direction``, if the fitted random effects are the whole covariance."""
        weights = self.correction.apply(self.curve_basis @ direction[:, None])
        return self.indicator @ weights[:, 0] ** 2, self.indicator @ (self.model_basis * weights)


@dataclass(frozen=True)
class CurveSpace:
    """Coordinates are in units of the fitted residual standard deviation."""

    nodes: Floats
    """(D,), in scaled x."""
    transform: Floats
    """(D, r): maps a function's values at the nodes to its coordinates."""
    observed: Floats
    """(r,): the coordinates of the response."""
    scores: Floats
    """(k, r): ``scores.T @ scores`` estimates the covariance of ``observed``. With ``residuals``,
    the first rows are the subjects' scores, in the order of their codes."""
    residuals: SubjectResiduals | None
    """None where the fitted covariance is taken as correct."""
    max_df: float

    def encode_columns(self, columns: Floats) -> Floats:
        """(..., D, k) columns of a model matrix at the nodes to (..., r, k) coordinates."""
        return self.transform.T @ columns

    def compute_df(self, direction: Floats) -> float:
        """Satterthwaite's degrees of freedom for the variance along an (r,) ``direction``."""
        if self.residuals is None:
            return self.max_df
        parts = self.residuals.compute_score_covariance(direction)
        return min(compute_satterthwaite_df(*parts, float(direction @ direction)), self.max_df)


def compute_satterthwaite_df(diagonal: Floats, factor: Floats, variance: float) -> float:
    """The degrees of freedom of a sum of squared scores of covariance diag(a) - B B'.

    The part of ``variance`` that no score measures comes from one subject, and counts as one more.
    """
    lengths = sum_squares(factor)
    unmeasured = variance - (diagonal - lengths).sum()
    square = diagonal @ (diagonal - 2 * lengths) + np.square(factor.T @ factor).sum()
    return max(1.0, variance**2 / float(square + unmeasured**2)) if variance > 0 else 1.0


def select_nodes(x_values: Floats, knots: Floats) -> Floats:
    """All of ``x_values``, or quantiles of them and a geometric sequence on each side of a knot."""
    count = len(x_values)
    if count <= _MAX_NODE_COUNT:
        return x_values
    offsets = 2 ** np.arange(math.ceil(math.log2(count / _MAX_NODE_COUNT)) + 1)
    beside = np.searchsorted(x_values, knots, "right")[:, None] + np.append(offsets - 1, -offsets)
    by_rank = np.linspace(0, count - 1, _MAX_NODE_COUNT * 3 // 4).round().astype(int)
    by_value = np.searchsorted(
        x_values, np.linspace(x_values[0], x_values[-1], _MAX_NODE_COUNT // 4)
    )
    return np.unique(
        x_values.take(np.concatenate([beside.ravel(), by_rank, by_value]), mode="clip")
    )


def build_curve_space(
    design: SubjectDesign, fit: MixedFit, nodes: Floats, fitted_columns: Floats, *, robust: bool
) -> CurveSpace:
    """Reduce ``design`` under the covariance of ``fit``.

    ``fitted_columns`` (D, k) span the fitted curve and its derivatives in the knots. With
    ``robust=False`` the covariance of ``fit`` is taken as correct.
    """
    fixed, subjects = design.fixed, design.subjects
    codes = np.zeros(fixed.n, dtype=int) if subjects is None else subjects.codes
    interpolation = np.array([np.interp(fixed.x, nodes, unit) for unit in np.eye(len(nodes))]).T
    centred = fixed.covariates - fixed.covariates.mean(axis=0)
    whitened = build_whitener(fit, codes).apply(np.column_stack([centred, interpolation, fixed.y]))
    covariate_basis = np.linalg.qr(whitened[:, : centred.shape[1]])[0]
    whitened = whitened[:, centred.shape[1] :] / fit.sigma
    whitened -= covariate_basis @ (covariate_basis.T @ whitened)
    curve_basis = orthonormalize(whitened[:, :-1].T).T
    transform, observed = whitened[:, :-1].T @ curve_basis, whitened[:, -1] @ curve_basis

    model = orthonormalize(fitted_columns.T @ transform).T
    residual_df = fixed.n - centred.shape[1] - model.shape[1]
    if not robust or subjects is None:
        scores = math.sqrt(fixed.n / residual_df) * np.eye(len(observed))
        return CurveSpace(nodes, transform, observed, scores, None, _count_df(fit, residual_df))

    model = _absorb_misfit(model, nodes, transform, observed)
    model_basis = np.hstack([covariate_basis, curve_basis @ model])
    correction, saturated = build_leverage_correction(model_basis, codes)
    residuals = whitened[:, -1] - curve_basis @ (model @ (observed @ model))
    indicator = _build_indicator(codes)
    scores = indicator @ (curve_basis * correction.apply(residuals[:, None]))
    return CurveSpace(
        nodes,
        transform,
        observed,
        np.vstack([scores, saturated.T @ curve_basis]),
        SubjectResiduals(curve_basis, model_basis, correction, indicator),
        subjects.size - 1,
    )


def _absorb_misfit(model: Floats, nodes: Floats, transform: Floats, observed: Floats) -> Floats:
    """Extend ``model`` by each hinge or step that the mean clearly needs.

    A misfit that all subjects share is signal. Left in the residuals it would count as variance,
    and would hide the very change that caused it. The threshold is the risk inflation criterion
    (Foster and George 1994), which noise alone rarely exceeds.
    """
    distances = nodes - nodes[:-1, None]
    candidates = np.vstack([distances.clip(0), distances > 0]) @ transform
    for _ in range(_MAX_EXTRA_COLUMNS):
        directions = orthogonalize(candidates, model.T)
        gains = (directions @ observed) ** 2
        if gains.max() <= 2 * math.log(len(candidates)):
            break
        model = np.column_stack([model, directions[gains.argmax()]])
    return model


def _count_df(fit: MixedFit, residual_df: int) -> float:
    """Under random intercepts a curve is estimated within groups; under random slopes, between."""
    terms = fit.design.terms
    slope_group_counts = [term.grouping.size for term in terms if term.names != ("Intercept",)]
    within_df = residual_df - sum(term.grouping.size - 1 for term in terms)
    return max(1, min(slope_group_counts) - 1 if slope_group_counts else within_df)


def _build_indicator(codes: Ints) -> Any:
    return sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
