"""A fitted piecewise regression in any family and with any loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..core.arrays import Floats, sum_squares
from ..core.errors import check_level
from ..data.axis import Position
from ..data.design import Design
from ..data.weighting import read_weights
from .basis import Basis, Contrasts
from .error_model import MeanFunction
from .estimates import FitInference
from .families import Family, get_family
from .huber import THRESHOLD, Huber
from .least_squares import (
    Projection,
    is_perfect_fit,
)
from .model import GeneralizedLinear, LeastSquares, Model
from .results import Criteria, DesignResult
from .seasonality import Period
from .separation import find_separated_directions
from .standard_errors import DeltaMethod

_BAND_BATCH_SIZE = 512  # each point is evaluated at every position of a searched knot


@dataclass(frozen=True, repr=False, eq=False)
class PiecewiseFit(DesignResult, Criteria):
    """A fitted piecewise regression.

    Standard errors and intervals assume independent errors of constant variance, after any weights.
    For counts and proportions they allow for overdispersion, and coefficients and slopes are on
    the log or log-odds scale. Where x holds dates, slopes are per day and the intercept is the
    height at the first date.
    """

    design: Design
    basis: Basis
    model: Model
    working_design: Design
    """See :meth:`linearize`."""
    projection: Projection
    """Of the model matrix, whitened by the working weights."""
    coefficients: Floats
    """Of the basis's columns in scaled x, then of the covariates."""
    whitened_residuals: Floats
    """In order of x. For counts and proportions, the Pearson residuals."""
    knot_intervals: Floats | None
    """For searched knots, (K, 2): the scaled ends of the interval that fits as well as each."""
    alternative_knots: Floats | None = None
    """For searched steps, (steps, M, K): M equally likely sets of knots as each step moves."""
    repeat_search: "Callable[[Design], PiecewiseFit] | None" = None
    """Runs the search that found these knots on another design."""
    is_local_optimum: bool = False
    """Whether a search for several knots was too large to prove its result best."""
    knot_limits: tuple[float, float] = (-math.inf, math.inf)
    """The scaled range to which the search was restricted."""
    period: Period = "auto"
    """Of any seasonal cycle that the error model should add to the design's own."""
    is_generalized: bool = False
    """Were the coefficients estimated under the error model, and not as if it were independent?"""

    JSON_MEMBERS = (
        *("estimates", "error_model"),
        *("family", "loss", "shape", "nobs", "n_dropped", "knots", "searched", "flat_stretches"),
        *("params", "bse", "pvalues", "segments", "rss", "deviance", "dispersion", "sigma", "r2"),
        *("df_resid", "n_params", "loglik", "aic", "bic", "separated"),
    )
    OTHER_MEMBERS = (
        *("residuals", "perfect", "is_local_optimum", "predict", "confidence_band", "bands"),
        *("segments_at", "estimates_at", "axis"),
    )

    @property
    def family(self) -> str:
        """``"gaussian"``, ``"poisson"``, ``"binomial"`` or ``"proportion"``."""
        return self.design.family

    @property
    def distribution(self) -> Family:
        return get_family(self.design.family)

    @property
    def loss(self) -> str:
        """``"squared"`` or ``"huber"``."""
        return self.model.loss

    @property
    def shape(self) -> str:
        """The shape's name, as in :func:`find_knots`."""
        return self.basis.shape

    @property
    def searched(self) -> bool:
        """Whether the knots were estimated from these data."""
        return self.knot_intervals is not None

    @property
    def knots(self) -> tuple[Position, ...]:
        """The knots, in the units of x. A step's knot is the last x before it."""
        return tuple(map(self.axis.decode, self.basis.knots))

    @property
    def flat_stretches(self) -> tuple[tuple[Position, Position], ...]:
        """Each interval of x over which a searched knot can move without changing the fit."""
        ends = [] if self.knot_intervals is None else self.knot_intervals.tolist()
        return tuple((self.axis.decode(a), self.axis.decode(b)) for a, b in ends if a < b)

    @property
    def n_params(self) -> int:
        """Coefficients, searched knots and any error variance, as R counts them for AIC."""
        return self.nobs - self.df_resid + (self.distribution.min_dispersion == 0)

    @property
    def df_resid(self) -> int:
        """Rows, less coefficients and searched knots."""
        return self.nobs - len(self.coefficients) - self.searched * len(self.basis.knots)

    @cached_property
    def predictor(self) -> Floats:
        """The linear predictor, with no offset, in order of x."""
        design = self.design
        return self.basis.build_model_matrix(design.x, design.covariates) @ self.coefficients

    @cached_property
    def rss(self) -> float:
        """The residual sum of squares, weighted if the fit is. For counts, Pearson's statistic."""
        return float(sum_squares(self.whitened_residuals))

    @cached_property
    def deviance(self) -> float:
        """What the fit minimises: ``rss``, the family's deviance, or twice Huber's loss."""
        if isinstance(self.model, LeastSquares):
            return self.rss
        return max(float(self.model.compute_deviance(self.design, self.predictor)), 0.0)

    @cached_property
    def dispersion(self) -> float:
        """The error variance; or, for counts and proportions, the variance as a multiple of the
        family's, by Pearson's statistic. It is 1 for a 0/1 response, which cannot show it."""
        if not self.distribution.has_dispersion(self.design):
            return 1.0
        if self.loss == "squared":
            return self.rss / self.df_resid
        working = self.working_design
        residuals = working.weighting.whiten(working.y - self.predictor)
        return float(sum_squares(residuals)) / self.df_resid

    @cached_property
    def perfect(self) -> bool:
        """Whether there is no scatter at all. Then there are no p-values."""
        if isinstance(self.model, Huber) and self.model.is_degenerate:
            return True
        has_free_scale = self.distribution.min_dispersion == 0
        return has_free_scale and is_perfect_fit(self.rss, self.working_design.whitened_y)

    @cached_property
    def separated_directions(self) -> Floats:
        """(coefficients + searched bends, r): the directions in which the estimates diverge."""
        if not isinstance(self.model, GeneralizedLinear):
            return np.empty((0, 0))
        matrix = self.basis.build_model_matrix(self.design.x, self.design.covariates)
        # A slope can also diverge while its knot approaches a value of x.
        matrix = np.hstack([matrix, self.build_knot_tangents(self.design.x)])
        return find_separated_directions(self.design, matrix, self.predictor)

    @property
    def separated(self) -> bool:
        """Whether a searched knot cuts off rows that are fitted with a mean of exactly 0, or a
        probability of 1. Some slope then has no finite estimate, and its interval is unbounded."""
        return bool(self.separated_directions.size)

    @property
    def downweighted_count(self) -> int:
        """The number of rows whose residuals are beyond the threshold of Huber's loss."""
        limit = THRESHOLD * self.model.scale if isinstance(self.model, Huber) else math.inf
        return int((np.abs(self.whitened_residuals) > limit).sum())

    @property
    def sigma(self) -> float:
        """The root of ``dispersion``, which scales the standard errors. For counts, at least 1."""
        return math.sqrt(max(self.dispersion, self.distribution.min_dispersion))

    @property
    def r2(self) -> float:
        """The share of a constant model's deviance that the fit explains."""
        constant = self.model.fit_batch(self.design, np.ones((self.nobs, 1)))
        return 1 - self.deviance / float(constant.deviance)

    @cached_property
    def loglik(self) -> float:
        """The maximised log-likelihood. For counts and proportions it has no overdispersion."""
        if self.perfect:
            return math.inf
        if self.loss == "squared":
            return self.distribution.compute_loglik(self.design, self.deviance)
        return self.model.compute_loglik(self.design, self.predictor)

    @property
    def residuals(self) -> Floats:
        """Observed less :meth:`predict`, for the rows used, in the data's order."""
        design = self.design
        if design.family == "gaussian":
            return design.restore_row_order(design.weighting.unwhiten(self.whitened_residuals))
        observed = design.y if design.trials is None else design.y / design.trials
        return design.restore_row_order(observed) - self.predict()

    @property
    def params(self) -> pd.Series:
        """The coefficients, in the units of x."""
        names = self.basis.get_column_names(self.design)
        return pd.Series(self._unit_conversion @ self.coefficients, index=names)

    @property
    def bse(self) -> pd.Series:
        """Standard errors. They are infinite for what the data do not determine."""
        return pd.Series(
            self._delta_method.compute_errors(self._unit_conversion), index=self.params.index
        )

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided t tests. A change at a searched knot has none: see calibrate_breakpoint."""
        if self.perfect:
            return self.params * np.nan
        pvalues = 2 * special.stdtr(self.df_resid, -(self.params / self.bse).abs())
        if self.searched:
            pvalues.iloc[self.basis.change_columns] = np.nan
        return pvalues.where(np.isfinite(self.bse)) if self.separated else pvalues

    @cached_property
    def inference(self) -> FitInference:
        """The error model and the intervals that allow for it."""
        mean = MeanFunction(
            self.working_design, self.basis, self.coefficients[: self.basis.size], self.searched
        )
        return FitInference(mean, self.coefficients, self.knot_limits, self.period, self.perfect)

    @property
    def error_model(self) -> str:
        """The error model that the residuals support, in words."""
        return self.inference.error_model_name

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """Each knot, the height there, each slope, slope change and jump, with a 95% interval.

        The intervals allow for the search, and for errors that are correlated, shared by
        replicates, seasonal or uneven in spread. Heights are at the covariates' means.
        """
        return self.estimates_at(0.95)

    def estimates_at(self, level: float) -> pd.DataFrame:
        """``estimates``, with intervals at another level."""
        table = self.inference.compute_estimates(check_level(level))
        if self.separated:  # the likelihood has no maximum in these directions
            contrasts = self.build_contrasts()
            is_unbounded = np.isinf(self._delta_method.compute_errors(contrasts.matrix))
            table.loc[np.array(contrasts.labels)[is_unbounded], ["low", "high"]] = [-np.inf, np.inf]
        return table

    @property
    def segments(self) -> pd.DataFrame:
        """Each segment's ends, and its slope with a 95% interval."""
        return self.segments_at(0.95)

    def segments_at(self, level: float) -> pd.DataFrame:
        """The segments, with intervals at another level. A curved piece has its mean slope."""
        contrasts, gradients = self.slope_contrasts, None
        if self.searched and self.basis.max_power > 1:  # a mean slope depends on the knots
            build_rows = partial(self.basis.build_slope_contrasts, self.design)
            gradients = self.basis.differentiate_knots(build_rows, self.coefficients)
        slope, se = (
            contrasts @ self.coefficients,
            self._delta_method.compute_errors(contrasts, None, gradients),
        )
        margin = self._get_critical_value(level) * se
        ends = [self.axis.decode(end) for end in self.segment_ends]
        table = {"start": ends[:-1], "end": ends[1:], "slope": slope, "se": se}
        table |= {"low": slope - margin, "high": slope + margin}
        return pd.DataFrame(table, index=pd.RangeIndex(1, len(ends), name="segment"))

    @property
    def segment_ends(self) -> Floats:
        return np.concatenate([self.design.x[:1], self.basis.knots, self.design.x[-1:]])

    @property
    def slope_contrasts(self) -> Floats:
        """(segments, coefficients): each row gives a slope in the user's units."""
        contrasts = self.basis.build_slope_contrasts(self.design)
        return np.pad(contrasts, ((0, 0), (0, len(self.design.covariate_names))))

    def build_contrasts(self, knots: Floats | None = None) -> Contrasts:
        """The basis's contrasts over all the coefficients, with heights at the mean covariates."""
        contrasts = self.basis.build_contrasts(self.design, knots)
        return contrasts.append_covariates(self.design.covariates.mean(axis=0))

    def linearize(self) -> Design:
        """A Gaussian design, in the same row order, whose least-squares fit reproduces this one.

        It holds the working response (link scale, no offset) and the working weights; for Huber's
        loss, pseudo-observations. For least squares it is the design itself.
        """
        return self.working_design

    def simulate(
        self, count: int, rng: np.random.Generator, dispersion: float | None = None
    ) -> Floats:
        """(count, n) responses from the fit, in order of x, by default at ``sigma ** 2``."""
        dispersion = self.sigma**2 if dispersion is None else dispersion
        return self.model.simulate(self.design, self.predictor, dispersion, count, rng)

    def predict(self, data: Any = None) -> Floats:
        """The fitted mean for a table of new rows or bare x values; by default, the rows used.

        A binomial fit gives probabilities. A Poisson fit gives expected counts for rows that have
        the exposure column, and otherwise the rate per unit of exposure, as statsmodels does.
        """
        return self.compute_means(*self._encode_rows(data)) * self._get_exposure(data)

    def compute_means(self, x: Floats, covariates: Floats) -> Floats:
        """:meth:`predict` for scaled x and encoded covariates, per unit of exposure."""
        predictor = self.basis.build_model_matrix(x, covariates) @ self.coefficients
        return self.distribution.invert_link(predictor)

    def confidence_band(self, data: Any = None, *, level: float = 0.95) -> pd.DataFrame:
        """The ``fit`` of :meth:`predict`, with a pointwise interval from ``low`` to ``high``.

        Like ``estimates``, it allows for the search and for the error model. Beside a step whose
        position is in doubt, it reaches both levels. A ``separated`` fit gets the textbook band.
        """
        x, covariates = self._encode_rows(data)
        band = self.compute_confidence_band(x, covariates, level)
        index = data.index if isinstance(data, pd.DataFrame) else band.index
        return band.mul(self._get_exposure(data), axis=0).set_axis(index)

    def compute_confidence_band(
        self, x: Floats, covariates: Floats, level: float = 0.95
    ) -> pd.DataFrame:
        """:meth:`confidence_band` for scaled x and encoded covariates, per unit of exposure."""
        if self.separated:  # working weights of zero leave no error model to estimate
            bands = self.compute_bands(x, covariates, level=level)
            return bands[["fit", "mean_low", "mean_high"]].set_axis(["fit", "low", "high"], axis=1)
        ends = np.empty((2, len(x)))
        for start in range(0, len(x), _BAND_BATCH_SIZE):
            rows = slice(start, start + _BAND_BATCH_SIZE)
            ends[:, rows] = self.inference.compute_band(
                x[rows], covariates[rows], check_level(level)
            )
        low, high = np.sort(self.distribution.invert_link(ends), axis=0)
        return pd.DataFrame({"fit": self.compute_means(x, covariates), "low": low, "high": high})

    def bands(self, data: Any = None, *, level: float = 0.95, weights: Any = 1.0) -> pd.DataFrame:
        """Textbook pointwise intervals for the mean, on the scale of :meth:`predict`; and, in the
        Gaussian family, for a new observation with the given weight. They assume independent
        errors of constant variance, which :meth:`confidence_band` does not."""
        x, covariates = self._encode_rows(data)
        rows = data if isinstance(data, pd.DataFrame) else pd.DataFrame(index=range(len(x)))
        each = np.full(len(x), weights) if isinstance(weights, Real) else weights
        bands = self.compute_bands(x, covariates, level=level, weights=read_weights(each, rows))
        return bands.mul(self._get_exposure(data), axis=0).set_axis(rows.index)

    def compute_bands(
        self, x: Floats, covariates: Floats, *, level: float = 0.95, weights: Any = 1.0
    ) -> pd.DataFrame:
        """:meth:`bands` for scaled x and encoded covariates, per unit of exposure."""
        columns, critical = (
            self.basis.build_model_matrix(x, covariates),
            self._get_critical_value(level),
        )
        fit = columns @ self.coefficients
        se = self._delta_method.compute_errors(columns, x, self.build_knot_tangents(x))
        table = {"fit": fit, "se": se, "mean_low": fit - critical * se}
        table["mean_high"] = fit + critical * se
        if self.family != "gaussian":
            table = {name: self.distribution.invert_link(value) for name, value in table.items()}
            derivative = self.distribution.differentiate_mean(table["fit"])
            table["se"] = np.where(np.isfinite(se), np.abs(derivative), np.inf) * se
            return pd.DataFrame(table, copy=False)
        with np.errstate(divide="ignore"):  # an observation of zero weight has infinite variance
            new = critical * np.sqrt(se**2 + self.sigma**2 / np.asarray(weights))
        return pd.DataFrame(table | {"new_low": fit - new, "new_high": fit + new}, copy=False)

    def _encode_rows(self, data: Any) -> tuple[Floats, Floats]:
        design = self.design
        if data is None:
            return design.restore_row_order(design.x), design.restore_row_order(design.covariates)
        return design.encode_new(data)

    def _get_exposure(self, data: Any) -> Floats | float:
        design = self.design
        if design.denominator is None or design.trials is not None:
            return 1.0
        if data is None:
            return design.restore_row_order(design.denominator)
        if isinstance(data, pd.DataFrame | dict) and design.denominator_name in data:
            return read_weights(design.denominator_name, pd.DataFrame(data), "exposure")
        return 1.0

    def _get_critical_value(self, level: float) -> float:
        return float(special.stdtrit(self.df_resid, (1 + check_level(level)) / 2))

    @cached_property
    def _unit_conversion(self) -> Floats:
        matrix, size = np.eye(len(self.coefficients)), self.basis.size
        matrix[:size, :size] = self.basis.build_unit_conversion(self.axis)
        return matrix

    def build_knot_tangents(self, x: Floats) -> Floats:
        """(n, searched bends): how the fit changes as each bend moves, to first order."""
        if self.knot_intervals is None:
            return np.empty((len(x), 0))
        central = replace(self.basis, knots=self.knot_intervals.mean(axis=1))
        return central.build_knot_tangents(x, self.coefficients)

    @cached_property
    def _delta_method(self) -> DeltaMethod:
        return DeltaMethod(self)
