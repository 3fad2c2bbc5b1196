"""Fit a knot for each subject, with profile-likelihood intervals for their mean and their SD."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from ...core.arrays import Floats, sum_squares
from ...core.errors import InputError, format_values
from ...core.limits import MAX_ROWS_WITH_RANDOM_KNOT
from ...data.axis import Position
from ...data.design import Design
from ...models.basis import Basis
from ...models.results import Criteria, DesignResult
from ...models.subjects.design import SubjectDesign
from ...models.subjects.fit import MixedPiecewiseFit, build_segments, decode_knot_rows
from ...models.subjects.random_knot import (
    MEAN_INDEX,
    SD_INDEX,
    Evaluation,
    RandomKnotModel,
    build_random_knot_model,
)
from ..conditional_lr.roots import find_roots

MIN_SUBJECT_COUNT = 5  # with fewer, the interval for the SD spans more than a factor of 12
_NODE_COUNTS = (31, 61, 121, 361, 1081)
# An even grid integrates a normal density to 1e-3 while no node holds more than this share.
_MAX_NODE_PROBABILITY = 0.6
_LOGLIK_TOLERANCE = 1e-4
_MAX_ITERATIONS = 200
_MIN_STEP_LENGTH = 1e-4


@dataclass(frozen=True, repr=False, eq=False)
class RandomKnotFit(DesignResult, Criteria):
    """A broken line for each subject, with knots that are normal across subjects.

    The size of the change varies between subjects too. Errors within a subject may be serially
    correlated, and their spread may grow or shrink with x.
    """

    JSON_MEMBERS = ("nobs", "n_dropped", "knot", "knot_sd", "estimates", "subject_knots", "loglik")
    OTHER_MEMBERS = ("knots", "segments", "aic", "bic")

    design: Design
    subject_design: SubjectDesign
    basis: Basis
    """At the mean knot."""
    model: RandomKnotModel
    parameters: Floats

    @property
    def knot(self) -> Position:
        """The population's mean knot."""
        return self.axis.decode(self.parameters[MEAN_INDEX])

    @property
    def knots(self) -> tuple[Position, ...]:
        """``(knot,)``."""
        return (self.knot,)

    @property
    def knot_sd(self) -> float:
        """The standard deviation of the knots between subjects, in units of x; days, for dates."""
        return float(self.parameters[SD_INDEX] * self.axis.unit)

    @property
    def loglik(self) -> float:
        """The maximised log-likelihood."""
        constant = self.nobs * math.log(math.sqrt(2 * math.pi) * self.model.y_scale)
        return float(self._optimum.logliks.sum() - constant)

    @property
    def n_params(self) -> int:
        return len(self.parameters)

    @property
    def subject_knots(self) -> pd.DataFrame:
        """Each subject's knot: its conditional mean, ``estimate``, and its conditional ``sd``.

        An estimate is pulled towards the population's mean, the more so the less the subject's own
        rows say. The SD takes the population's parameters as known.
        """
        knots, posterior = self._optimum.knots, self._optimum.posterior
        means = posterior @ knots
        sd = np.sqrt(np.sum(posterior * (knots - means[:, None]) ** 2, axis=1)) * self.axis.unit
        grouping = self.subject_design.mixed.terms[0].grouping
        table = pd.DataFrame({"estimate": self.axis.decode_all(means), "sd": sd}, grouping.labels)
        return table.iloc[grouping.label_order]

    @property
    def estimates(self) -> pd.DataFrame:
        """The mean knot, its SD, and a typical subject's height and slopes, with 95% intervals."""
        return decode_knot_rows(self.scaled_estimates, self.design)

    @property
    def segments(self) -> pd.DataFrame:
        """The segments of a subject whose knot is the mean, with 95% intervals for the slopes."""
        return build_segments(self.scaled_estimates, self.design)

    @cached_property
    def curve_coefficients(self) -> Floats:
        """Of ``basis``, for the typical subject, at the covariates' means."""
        coefficients = self.parameters[self.model.get_curve_indices(self.basis.size)]
        return coefficients * self.model.y_scale + np.eye(self.basis.size)[0] * self.design.y.mean()

    @cached_property
    def scaled_estimates(self) -> pd.DataFrame:
        """``estimates`` with standard errors, and with the mean knot in scaled x."""
        basis, design, count = self.basis, self.design, len(self.model.x)
        contrasts, coefficients = basis.build_contrasts(design), self.curve_coefficients
        drift = basis.differentiate_knots(
            lambda k: basis.build_contrasts(design, k).matrix, coefficients
        )
        jacobian = np.hstack([contrasts.matrix * self.model.y_scale, drift])
        root = self._covariance_root[
            np.append(self.model.get_curve_indices(basis.size), MEAN_INDEX)
        ]
        estimate = contrasts.matrix @ coefficients
        se = np.sqrt(sum_squares(jacobian @ root) * count / (count - 1))
        margin = special.stdtrit(count - 1, 0.975) * se
        mean, sd = self.parameters[[MEAN_INDEX, SD_INDEX]]
        span = design.x[-1] - design.x[0]
        mean_ends = [
            self._find_limit(MEAN_INDEX, bound)
            for bound in (design.x[0] - span, design.x[-1] + span)
        ]
        sd_ends = max(0, self._find_limit(SD_INDEX, 0)), self._find_limit(SD_INDEX, sd + span)
        rows = [
            (mean, math.nan, *mean_ends),
            np.array([sd, math.nan, *sd_ends]) * design.axis.unit,
            *zip(estimate, se, estimate - margin, estimate + margin, strict=True),
        ]
        labels = ["knot 1", "knot sd", *contrasts.labels]
        return pd.DataFrame(np.array(rows), labels, ["estimate", "se", "low", "high"])

    def compute_profile_margin(self, index: int, value: float) -> float:
        """Positive where the 95% test accepts ``value`` for parameter ``index``."""
        root = self._covariance_root
        start = self.parameters.copy()
        # An SD of zero is a stationary point, which the optimiser would not leave.
        start[SD_INDEX] = max(start[SD_INDEX], min(float(np.linalg.norm(root[SD_INDEX])), 0.05))
        start[index] = value
        loglik = _maximize_loglik(self.model, start, _fix_parameter(root @ root.T, index))[1]
        statistic = max(0.0, 2 * (self._optimum.logliks.sum() - loglik))
        is_upper_sd = index == SD_INDEX and value > self.parameters[index]
        return 1 - math.sqrt(statistic / _get_critical_value(len(self.model.x), is_upper_sd))

    def _find_limit(self, index: int, bound: float) -> float:
        """The end of the interval towards ``bound``. It is infinite if ``bound`` is accepted."""
        estimate = self.parameters[index]
        reach, direction = abs(bound - estimate), math.copysign(1, bound - estimate)
        inner, inner_margin = 0.0, 1.0
        distance = min(2 * float(np.linalg.norm(self._covariance_root[index])), reach / 2)
        while (margin := self.compute_profile_margin(index, estimate + direction * distance)) >= 0:
            if distance >= reach:
                return direction * math.inf if reach else -math.inf
            inner, inner_margin, distance = distance, margin, min(2 * distance, reach)
        (limit,) = find_roots(
            lambda _, values: np.array([self.compute_profile_margin(index, values[0])]),
            estimate + direction * np.array([[inner], [distance]]),
            np.array([[inner_margin], [margin]]),
            distance / 100,
        )
        return float(limit)

    @cached_property
    def _optimum(self) -> Evaluation:
        return self.model.evaluate(self.parameters)

    @cached_property
    def _covariance_root(self) -> Floats:
        return _compute_covariance_root(self.model, self.parameters)


def fit_random_knot(fit: MixedPiecewiseFit) -> RandomKnotFit:
    """Free the one knot of ``fit`` to vary between subjects. BIC decides whether it is correlated
    with the other effects, as it is where subjects rise along one line to different plateaus."""
    model, parameters = build_random_knot_model(fit, _NODE_COUNTS[0])
    optima = [_find_optimum(model, parameters)]
    parameters, gap = optima[0][0], float(np.median(np.diff(model.x)[model.is_observed[:, 1:]]))
    if abs(parameters[SD_INDEX]) < gap / 2:
        # So small an SD does not smooth over the kinks, and each gap of x can have an optimum.
        root = _compute_covariance_root(model, parameters)
        for shift, sd in [(-gap, gap / 8), (gap, gap / 8), (0, gap / 2)]:
            start = parameters.copy()
            start[[MEAN_INDEX, SD_INDEX]] = (
                np.clip(parameters[MEAN_INDEX] + shift, *model.mean_limits),
                sd,
            )
            optima.append(_maximize_loglik(model, start, root @ root.T))
    parameters = max(optima, key=lambda optimum: optimum[1])[0]
    independent = _refine_grid(fit, model, parameters)
    model, start = independent.model.add_correlations(independent.parameters)
    parameters, _ = _find_optimum(model, start)
    if replace(independent, model=model, parameters=parameters).bic >= independent.bic:
        return independent
    return min(independent, _refine_grid(fit, model, parameters), key=lambda each: each.bic)


def _refine_grid(
    fit: MixedPiecewiseFit, model: RandomKnotModel, parameters: Floats
) -> RandomKnotFit:
    """Refit with more nodes until the grid resolves a typical subject's conditional density."""
    for node_count in _NODE_COUNTS[_NODE_COUNTS.index(model.node_count) :]:
        model = replace(model, node_count=node_count)
        parameters, _ = _find_optimum(model, parameters)
        if np.median(model.evaluate(parameters).posterior.max(axis=1)) < _MAX_NODE_PROBABILITY:
            break
    parameters = model.make_sd_positive(parameters)
    basis = replace(fit.basis, knots=parameters[[MEAN_INDEX]])
    return RandomKnotFit(fit.design, fit.subject_design, basis, model, parameters)


def require_random_knot_design(design: SubjectDesign) -> None:
    """Refuse a design that cannot show how knots vary, and say what would be enough."""
    terms = design.mixed.terms
    grouping, names = terms[0].grouping, dict.fromkeys(term.grouping.name for term in terms)
    if len(names) > 1:
        raise InputError(
            f"random_knot=True needs one grouping, and the formula has {format_values(names)}. "
            "Keep the subjects as the random term, and write the others as covariates."
        )
    # The knot and the change at it are random effects too.
    effect_count = 2 + sum(len(term.names) for term in terms)
    subject_count = max(MIN_SUBJECT_COUNT, effect_count + 1)
    time_count = max(5, effect_count + 1)  # a subject's broken line has four parameters
    pairs = pd.DataFrame({"subject": grouping.codes, "x": design.fixed.x}).drop_duplicates()
    usable_count = int((pairs["subject"].value_counts() >= time_count).sum())
    if usable_count < subject_count:
        shortage = "subjects" if grouping.size < subject_count else "times"
        raise InputError(
            f"Too few {shortage}: random_knot=True needs at least {subject_count} subjects with "
            f"{time_count} or more distinct values of {design.fixed.axis.name!r} each, and "
            f"{grouping.name!r} has {usable_count} such among {grouping.size}. Add data, or use "
            "random_knot=False for one common knot."
        )
    if (size := grouping.size * np.bincount(grouping.codes).max()) > MAX_ROWS_WITH_RANDOM_KNOT:
        raise InputError(
            f"random_knot=True is limited to {MAX_ROWS_WITH_RANDOM_KNOT:,} for the number of "
            f"subjects times the most rows of any one, and these data have {size:,}. Average "
            "neighbouring rows of each subject."
        )


def _get_critical_value(subject_count: int, is_upper_sd: bool) -> float:
    """The 95% point of the likelihood ratio that is exact for a normal sample of subjects.

    The sample has two degrees of freedom fewer than subjects, because a subject's knot and change
    are estimated together. Maximum likelihood underestimates an SD, so its upper limit has the
    larger value that the lower tail of chi-squared gives.
    """
    df = subject_count - 2
    if is_upper_sd:
        ratio = special.chdtri(df, 0.975) / subject_count
        return subject_count * (ratio - 1 - math.log(ratio))
    return subject_count * math.log1p(special.stdtrit(df, 0.975) ** 2 / df)


def _compute_covariance_root(model: RandomKnotModel, parameters: Floats) -> Floats:
    """R such that R R' inverts the information, with any negative curvature reflected.

    The increments are wide enough to average over the kinks at the values of x.
    """
    increments = 0.01 * np.maximum(
        1, np.abs(parameters) * (np.arange(len(parameters)) > SD_INDEX) / 10
    )
    increments[[MEAN_INDEX, SD_INDEX]] = 0.002
    gradient = model.evaluate(parameters).gradient
    moved = np.array([model.evaluate(parameters + step).gradient for step in np.diag(increments)])
    hessian = (moved - gradient) / increments[:, None]
    scales = 1 / np.sqrt(np.abs(hessian.diagonal()) + 1e-6)
    curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2 * np.outer(scales, scales))
    return scales[:, None] * axes / np.sqrt(np.abs(curvatures) + 1e-4)


def _fix_parameter(covariance: Floats, index: int) -> Floats:
    """The covariance conditional on parameter ``index``."""
    row = covariance[index]
    conditional = covariance - np.outer(row, row) / row[index]
    conditional[index] = conditional[:, index] = 0
    return conditional


def _find_optimum(model: RandomKnotModel, start: Floats) -> tuple[Floats, float]:
    root = _compute_covariance_root(model, start)
    return _maximize_loglik(model, start, root @ root.T)


def _maximize_loglik(
    model: RandomKnotModel, start: Floats, covariance: Floats
) -> tuple[Floats, float]:
    """BFGS from an inverse Hessian, ``covariance``, whose zero rows hold their parameters fixed.

    SciPy's stops on the size of the gradient, which at a kink of the likelihood never vanishes.
    This stops on the predicted gain. No step takes the mean knot beyond ``model.mean_limits``.
    """
    parameters, current, identity = start, model.evaluate(start), np.eye(len(start))
    for _ in range(_MAX_ITERATIONS):
        step = covariance @ current.gradient
        length = 1.0
        if move := step[MEAN_INDEX]:
            room = (model.mean_limits[int(move > 0)] - parameters[MEAN_INDEX]) / move
            if room > _MIN_STEP_LENGTH:
                length = min(length, room)
            else:
                step = _fix_parameter(covariance, MEAN_INDEX) @ current.gradient
        if (slope := step @ current.gradient) < _LOGLIK_TOLERANCE:
            break
        while length > _MIN_STEP_LENGTH:
            with np.errstate(
                all="ignore"
            ):  # a step that overflows is not an ascent, and is shortened
                trial = model.evaluate(parameters + length * step)
            if trial.logliks.sum() - current.logliks.sum() > 1e-4 * length * slope:
                break
            length /= 4
        else:
            break
        step, change = length * step, current.gradient - trial.gradient
        parameters, current = parameters + step, trial
        if (curvature := step @ change) > 0:
            update = identity - np.outer(step, change) / curvature
            covariance = update @ covariance @ update.T + np.outer(step, step) / curvature
    return parameters, float(current.logliks.sum())
