"""The likelihood of a model in which each subject has their own knot.

Knots are normal across subjects, and may be correlated with the other random effects. Given its
knot a subject follows a linear mixed model, so the knot alone is integrated numerically, on an even
grid of normal scores. Two more features keep other variation from passing for variation of the
knot: the change at the knot is random too, and errors are AR(1) with a log-linear SD.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special
from scipy.linalg import block_diag

from ...core.arrays import Bools, Floats, Ints, sum_squares
from ..basis import Basis
from ..mixed.likelihood import invert_cholesky
from .fit import MixedPiecewiseFit

MEAN_INDEX, SD_INDEX, CHANGE_INDEX = 0, 1, 2
_LOG_SIGMA_INDEX, _SPREAD_INDEX, _CORRELATION_INDEX, _FIRST_COEFFICIENT_INDEX = 3, 4, 5, 6
_MAX_SCORE = 5.0  # the normal density beyond it holds a mass of 6e-7
_KNOT_INCREMENT = 2.0**-20
_MAX_CORRELATION = 0.95  # nearer to 1, serial errors are a second random intercept


@dataclass(frozen=True)
class Evaluation:
    logliks: Floats
    """(N,): each subject's log-likelihood, less a constant."""
    gradient: Floats
    """(parameters,): of their sum."""
    knots: Floats
    """(M,): the grid, in scaled x."""
    posterior: Floats
    """(N, M): each subject's conditional probabilities on it."""


@dataclass(frozen=True)
class RandomKnotModel:
    """N subjects, each padded to T rows. The response is in units of ``y_scale``.

    The parameters are the knots' mean and SD, the mean change, log σ, the slope of log σ in x, the
    transformed autocorrelation, the other coefficients, the free entries of the random effects'
    Cholesky factor and, if ``is_correlated``, each effect's regression on the knot's normal score.
    The SD enters as a signed scale, so that zero is no boundary.
    """

    x: Floats
    """(N, T), ascending in each subject."""
    y: Floats
    is_observed: Bools
    fixed_columns: Floats
    """(p, N, T): the constant, x unless the shape has a plateau, and the centred covariates."""
    random_columns: Floats
    """(q, N, T): the effects of the formula. The change is one more."""
    factor_entries: tuple[Ints, Ints]
    y_scale: float
    basis: Basis
    mean_limits: Floats
    """(2,): the range of the mean knot. Outside the data, no likelihood would determine it."""
    node_count: int
    is_correlated: bool = False

    def evaluate(self, parameters: Floats) -> Evaluation:
        mean, sd, change, log_sigma, spread, raw_correlation = parameters[:_FIRST_COEFFICIENT_INDEX]
        coefficients, factor, regressions = self._split_parameters(parameters)
        size = len(factor)
        scores = np.linspace(-_MAX_SCORE, _MAX_SCORE, self.node_count)
        knots = mean + sd * scores
        column = self._build_change(knots)
        derivative = (self._build_change(knots + _KNOT_INCREMENT) - column) / _KNOT_INCREMENT

        # Row 0 is the residual from the fixed effects, and the rest are the columns of Z L.
        residual = self.y - np.tensordot(coefficients, self.fixed_columns, 1)
        base = np.vstack([residual[None], np.tensordot(factor[:-1].T, self.random_columns, 1)])
        loadings = np.append(-change, factor[-1])
        log_sd = (log_sigma + spread * self._centred_x) * self.is_observed
        weights = (np.exp(-log_sd) * self.is_observed)[:, None]
        scaled = base[:, :, None] + loadings[:, None, None, None] * column
        if self.is_correlated:
            shift = np.tensordot(regressions[:-1], self.random_columns, 1)[:, None]
            scaled[0] -= scores[:, None] * (shift + regressions[-1] * column)
        scaled *= weights
        correlation = _MAX_CORRELATION * np.tanh(raw_correlation)
        lags = (correlation * self._has_lag)[:, None]
        innovation_sd = np.sqrt(1 - lags**2)
        previous = np.roll(scaled, 1, axis=-1)
        whitened = (scaled - lags * previous) / innovation_sd

        errors, effects = whitened[0], whitened[1:]
        precision = np.einsum("anmt,bnmt->abnm", effects, effects) + np.eye(size)[..., None, None]
        inverse_root, pivots = invert_cholesky(precision)
        covariance = np.einsum("xanm,xbnm->abnm", inverse_root, inverse_root)
        modes = np.einsum("abnm,bnm->anm", covariance, np.einsum("anmt,nmt->anm", effects, errors))
        conditional = errors - np.einsum("anmt,anm->nmt", effects, modes)
        deviance = (
            sum_squares(conditional) + np.square(modes).sum(axis=0) + np.log(pivots).sum(axis=0)
        )
        log_joint = special.log_softmax(-(scores**2) / 2) - deviance / 2
        logliks = special.logsumexp(log_joint, axis=1)
        posterior = np.exp(log_joint - logliks[:, None])
        logliks -= (log_sd + np.log(innovation_sd[:, 0])).sum(axis=1)

        # The gradient is the posterior mean of the conditional one, taken back through each step.
        adjoint = np.empty_like(whitened)
        adjoint[0] = -conditional
        adjoint[1:] = modes[..., None] * conditional - np.einsum(
            "abnm,bnmt->anmt", covariance, effects
        )
        adjoint *= posterior[..., None] / innovation_sd
        by_lag = np.einsum("anmt,anmt->nt", adjoint, whitened * (lags / innovation_sd) - previous)
        by_lag += (lags / innovation_sd**2)[:, 0]
        adjoint -= np.roll(adjoint * lags, -1, axis=-1)
        by_log_sd = -np.einsum("anmt,anmt->nt", adjoint, scaled) - self.is_observed
        adjoint *= weights
        by_base, by_loading = adjoint.sum(axis=2), np.tensordot(adjoint, column, 3)
        by_knot = np.einsum("nmt,nmt->m", np.tensordot(loadings, adjoint, 1), derivative)
        by_factor = np.vstack(
            [np.einsum("qnt,ant->qa", self.random_columns, by_base[1:]), by_loading[1:]]
        )
        by_regression = []
        if self.is_correlated:
            by_shift = -scores[:, None] * adjoint[0]
            by_knot += regressions[-1] * np.einsum("nmt,nmt->m", by_shift, derivative)
            by_regression = [
                *np.tensordot(self.random_columns, by_shift.sum(axis=1), 2),
                np.sum(by_shift * column),
            ]
        gradient = [
            *(by_knot.sum(), by_knot @ scores, -by_loading[0]),
            *(by_log_sd.sum(), np.sum(by_log_sd * self._centred_x)),
            by_lag[self._has_lag].sum() * (_MAX_CORRELATION - correlation**2 / _MAX_CORRELATION),
            *-np.tensordot(self.fixed_columns, by_base[0], 2),
            *by_factor[self.factor_entries],
            *by_regression,
        ]
        return Evaluation(logliks, np.array(gradient), knots, posterior)

    def get_curve_indices(self, size: int) -> Ints:
        """The indices of the coefficients of a basis with ``size`` columns, in its order."""
        return np.append(_FIRST_COEFFICIENT_INDEX + np.arange(size - 1), CHANGE_INDEX)

    def add_correlations(self, parameters: Floats) -> tuple["RandomKnotModel", Floats]:
        """The model whose knot is correlated with the other effects, and a start for it.

        With an SD of zero, no correlation is a stationary point. So the start moves half of the
        variance of the first effect to the knot's score, which changes no likelihood there.
        """
        coefficients, factor, _ = self._split_parameters(parameters)
        regressions = factor[:, 0] = factor[:, 0] / np.sqrt(2)
        head = parameters[:_FIRST_COEFFICIENT_INDEX]
        start = np.concatenate([head, coefficients, factor[self.factor_entries], regressions])
        return replace(self, is_correlated=True), start

    def make_sd_positive(self, parameters: Floats) -> Floats:
        """The equivalent parameters whose SD is not negative."""
        signs = np.ones(len(parameters))
        first_regression = len(parameters) - len(self._split_parameters(parameters)[2])
        signs[SD_INDEX] = signs[first_regression:] = np.copysign(1, parameters[SD_INDEX])
        return signs * parameters

    def _split_parameters(self, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        """The coefficients, the Cholesky factor, and any regressions on the knot's score."""
        sizes = len(self.fixed_columns), len(self.factor_entries[0])
        coefficients, entries, regressions = np.split(
            parameters[_FIRST_COEFFICIENT_INDEX:], np.cumsum(sizes)
        )
        factor = np.zeros((len(self.random_columns) + 1,) * 2)
        factor[self.factor_entries] = entries
        return coefficients, factor, regressions

    def _build_change(self, knots: Floats) -> Floats:
        """(N, M, T): the column that each of the (M,) ``knots`` adds."""
        return self.basis.compute_columns(self.x[:, None], knots[None, None, :, None])[-1]

    @cached_property
    def _centred_x(self) -> Floats:
        return self.x - self.x[self.is_observed].mean()

    @cached_property
    def _has_lag(self) -> Bools:
        """(N, T): rows whose error follows the row before. None do if any x are tied."""
        has_lag = self.is_observed & (np.arange(self.x.shape[1]) > 0)
        return has_lag & (np.diff(self.x, prepend=-np.inf) > 0)[has_lag].all()


def build_random_knot_model(
    fit: MixedPiecewiseFit, node_count: int
) -> tuple[RandomKnotModel, Floats]:
    """The model that frees the one knot of ``fit``, and parameters from which to start."""
    design, basis, terms = fit.design, fit.basis, fit.subject_design.mixed.terms
    codes = terms[0].grouping.codes
    counts, order = np.bincount(codes), np.argsort(codes, kind="stable")
    is_observed = np.arange(counts.max()) < counts[:, None]

    def pad_by_subject(values: Floats) -> Floats:
        padded = np.zeros((*values.shape[1:], *is_observed.shape))
        padded[..., is_observed] = values[order].T
        return padded

    columns = basis.build_columns(design.x)
    covariates = design.covariates - design.covariates.mean(axis=0)
    covariates = np.linalg.qr(covariates)[0] * np.sqrt(design.n)
    fixed_columns = np.hstack([columns[:, :-1], covariates])
    y = (design.y - design.y.mean()) / fit.sigma
    *coefficients, change = np.linalg.lstsq(np.column_stack([fixed_columns, columns[:, -1]]), y)[0]

    # As in add_random_changes, the change correlates with a single term and with no other.
    sizes = [len(terms[0].names) + 1] if len(terms) == 1 else [*(len(t.names) for t in terms), 1]
    entries = np.nonzero(np.tril(block_diag(*(np.ones((size, size)) for size in sizes))))
    z = np.hstack([term.z for term in terms])
    start_factor = np.diag([*[np.sqrt(counts.mean())] * z.shape[1], 1 + abs(change) / 10])
    start_sd = (design.x[-1] - design.x[0]) / 10
    start = [basis.knots[0], start_sd, change, 0, 0, 0, *coefficients, *start_factor[entries]]
    model = RandomKnotModel(
        x=pad_by_subject(design.x),
        y=pad_by_subject(y),
        is_observed=is_observed,
        fixed_columns=pad_by_subject(fixed_columns),
        random_columns=pad_by_subject(z),
        factor_entries=(entries[0], entries[1]),
        y_scale=fit.sigma,
        basis=basis,
        mean_limits=fit.knot_ranges[0],
        node_count=node_count,
    )
    return model, np.array(start)
