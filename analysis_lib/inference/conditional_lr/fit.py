"""A broken line, with exact tests and confidence sets for its knot."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import Floats, sum_squares
from ...core.errors import InputError, check_choice, require_rows
from ...core.parallel import Workers
from ...core.serialization import to_json
from ...data.axis import Position
from ...data.design import Design, build_design
from ...models.fitting import build_least_squares_fit
from ...models.least_squares import SEARCHED_COLLINEAR, factorise_matrix, require_residual_variance
from ...models.linear import PiecewiseFit
from ...models.results import Criteria, DesignResult
from ...models.shapes import SHAPES
from ...models.shapes.zero_threshold import ZERO_THRESHOLDS
from ...search.bends import find_flat_interval, make_collinearity_error
from ...search.hinge_scan import HingePath, build_hinge_scan, build_linear_part
from ..diagnostics import check_residuals
from ..monte_carlo import Seed, compute_resampled_pvalue
from .heights import HeightTests, compute_outline, find_accepted_region
from .intervals import find_accepted_knots
from .knot_tests import LOW_NOISE_RATIO, Sample
from .simulation import PvalueEstimate, simulate_pvalue

_MAX_TIGHT_BOUND = 0.1  # above this, the bound can exceed the exact p-value by more than 0.01
_CHECK_RESAMPLE_COUNT = 199


@dataclass(frozen=True, repr=False, eq=False)
class BrokenLineFit(DesignResult, Criteria):
    """The least-squares broken line. Where x holds dates, slopes are per day."""

    design: Design
    base_fit: PiecewiseFit
    sample: Sample

    JSON_MEMBERS = (
        *("shape", "nobs", "n_dropped", "knot", "flat_stretches", "height", "slopes", "params"),
        *("null_hypothesis", "variance_known", "rss", "sigma", "df_resid", "n_params", "loglik"),
        *("aic", "bic", "problems"),
    )
    OTHER_MEMBERS = (
        *("pvalue", "evidence", "confidence_set", "confidence_region", "estimates", "effects"),
        *("residuals", "predict", "axis"),
    )

    def to_dict(self) -> dict[str, Any]:
        """The result as strict JSON values, with the p-value of ``evidence`` and the 95% set."""
        inference = {"pvalue": self.evidence.pvalue, "confidence_set": self.confidence_set()}
        return super().to_dict() | to_json(inference)

    @property
    def null_hypothesis(self) -> str:
        """What "no break" means for this shape, in words. A threshold shape without its break is
        flat, so its p-value does not say whether a slope levels off."""
        if self.shape == "line-line":
            return "one straight line"
        return "a flat line" if self.design.has_intercept else "a line at zero"

    @property
    def shape(self) -> str:
        """The shape's name, as in :func:`fit_broken_line`."""
        return self.base_fit.shape

    @property
    def estimates(self) -> pd.DataFrame:
        """The knot, its height and the slopes, with 95% intervals that do not assume independent
        normal errors. For the exact set under those errors, see ``confidence_set``."""
        return self.base_fit.estimates

    @property
    def scaled_knot(self) -> float:
        return float(self.base_fit.basis.knots[0])

    @property
    def whitened_residuals(self) -> Floats:
        return self.base_fit.whitened_residuals

    @property
    def n_params(self) -> int:
        """Coefficients, the knot, and the error variance unless it is known."""
        return self.base_fit.n_params - self.variance_known

    @property
    def loglik(self) -> float:
        """The maximised log-likelihood."""
        if not self.variance_known:
            return self.base_fit.loglik
        constant = self.nobs * math.log(2 * math.pi) + self.design.weighting.log_determinant
        return -(self.rss + constant) / 2

    @property
    def variance_known(self) -> bool:
        """Whether the errors' variances were given, and not estimated."""
        return self.sample.variance_known

    @property
    def knot(self) -> Position:
        """The best knot."""
        return self.axis.decode(self.scaled_knot)

    @property
    def flat_stretches(self) -> tuple[tuple[Position, Position], ...]:
        """The stretch of x, if there is one, over which the knot can move and fit as well."""
        return self.base_fit.flat_stretches

    @property
    def height(self) -> float:
        """Of the line at the knot, with every covariate at zero."""
        if not self.design.has_intercept:
            return 0.0
        covariates = np.zeros((1, len(self.effects)))
        return float(self.compute_means(self.base_fit.basis.knots, covariates)[0])

    @property
    def slopes(self) -> tuple[float, float]:
        """Before the knot and after it. A threshold's is zero."""
        if not math.isfinite(self.scaled_knot):
            return 0.0, 0.0
        basis, coefficients = self.base_fit.basis, self.base_fit.coefficients
        increments = np.diff(basis.build_columns(basis.knots + np.array([-1, 0, 1])), axis=0)
        before, after = increments @ coefficients[: basis.size] / self.axis.unit
        return float(before), float(after)

    @property
    def effects(self) -> Floats:
        """The coefficients of the covariates."""
        return self.base_fit.coefficients[self.base_fit.basis.size :]

    @property
    def params(self) -> pd.Series:
        """The height, the two slopes and the effects of the covariates."""
        names = ["height", "slope before", "slope after", *self.design.covariate_names]
        return pd.Series([self.height, *self.slopes, *self.effects], index=names)

    @property
    def rss(self) -> float:
        """The residual sum of squares, weighted if the fit is."""
        return self.sample.best_rss

    @property
    def df_resid(self) -> int:
        """Rows, less coefficients and the knot."""
        return self.sample.df_resid

    @property
    def sigma(self) -> float:
        """The errors' standard deviation, as a multiple of that which weights or cov imply."""
        return math.sqrt(self.sample.variance)

    @property
    def residuals(self) -> Floats:
        """Observed less fitted, for the rows used, in the data's order."""
        return self.base_fit.residuals

    def predict(self, data: Any = None) -> Floats:
        """The fitted mean for a table of new rows or bare x values; by default, the rows used."""
        return self.base_fit.predict(data)

    def compute_means(self, x: Floats, covariates: Floats) -> Floats:
        """:meth:`predict` for scaled x and encoded covariates."""
        return self.base_fit.compute_means(x, covariates)

    def pvalue(
        self,
        knot: Any = None,
        height: float | None = None,
        *,
        method: str = "clr",
        n_resamples: int | None = None,
        rng: Seed = None,
        workers: Workers = 1,
    ) -> float:
        """Test ``null_hypothesis``; or that the break is at ``knot``; or at ``(knot, height)``.

        Args:
            method: ``"clr"`` is the conditional likelihood-ratio test, by a formula that errs on
                the high side: by up to 0.01 below 0.1, and by more for large p-values. ``"mc"``
                removes that excess by simulation. ``"af"`` is the usual approximate F test.
            n_resamples: For ``"mc"``. By default 99,999, and fewer beyond 200 rows.
        """
        check_choice("method", method, ("clr", "mc", "af"))
        hypothesis, constraint = (
            self.sample.build_hypotheses(self._encode_hypothesis(knot, height)),
            None,
        )
        if height is not None:
            heights = HeightTests(hypothesis, self.design, self._get_height_covariates())
            offset = (heights.fitted - height) / heights.spread
            if method != "mc":
                return float(heights.compute_pvalues(method, np.array([0]), offset)[0])
            constraint = offset[0], heights.coupling[0]
        if method == "mc":
            return simulate_pvalue(hypothesis, constraint, n_resamples, rng, workers).pvalue
        return float(
            (
                hypothesis.compute_clr_pvalues()
                if method == "clr"
                else hypothesis.compute_af_pvalues()
            )[0]
        )

    @cached_property
    def evidence(self) -> PvalueEstimate:
        """The p-value to report for "no break": simulated, with a fixed seed, if it is large."""
        hypothesis = self.sample.build_hypotheses(self._encode_hypothesis(None, None))
        bound = float(hypothesis.compute_clr_pvalues()[0])
        return (
            PvalueEstimate(bound)
            if bound <= _MAX_TIGHT_BOUND
            else simulate_pvalue(hypothesis, rng=0)
        )

    @cached_property
    def problems(self) -> tuple[str, ...]:
        """What the residuals show that the exact method does not allow for.

        Residuals that were whitened by a full covariance can fail :func:`check_residuals` half the
        time by chance. So there the worst check must also be rare in data simulated from the fit.
        """
        problems = check_residuals(self).problems
        if not problems or self.design.weighting.factor is None:
            return problems
        path, bend = self.sample.path, self.sample.residuals - self.whitened_residuals
        noise = np.random.default_rng(0).normal(0, self.sigma, (_CHECK_RESAMPLE_COUNT, self.nobs))
        draws = (
            _find_best_knot(path, row)[2]
            for row in bend + path.hinges.linear.compute_residuals(noise)
        )
        min_pvalues = [
            min((check.pvalue for check in check_residuals(fit).checks), default=1.0)
            for fit in (
                self.base_fit,
                *(replace(self.base_fit, whitened_residuals=draw) for draw in draws),
            )
        ]
        return (
            problems
            if compute_resampled_pvalue(-np.array(min_pvalues[1:]), -min_pvalues[0]) <= 0.05
            else ()
        )

    def confidence_set(
        self, level: float = 0.95, *, method: str = "clr"
    ) -> list[tuple[Position, Position]]:
        """Every knot that ``method``, ``"clr"`` or ``"af"``, does not reject, as intervals.

        There may be several, and an end is infinite if the data set no limit on that side. At
        levels below about 0.8, the ``"clr"`` set is noticeably wider than it need be.
        """
        check_choice("method", method, ("clr", "af"))
        pvalues = partial(self.sample.compute_pvalues, method)
        return self._decode_intervals(find_accepted_knots(self.sample, pvalues, level))

    def confidence_region(
        self, level: float = 0.95, *, method: str = "clr", knots: Any = None
    ) -> pd.DataFrame:
        """The joint region for the knot and the height, as the accepted heights at many knots.

        It too may be in pieces, or unbounded: ``attrs["knot_set"]`` lists the intervals that it
        spans. The rows follow an unbounded one a little way past the data.

        Args:
            knots: Give the heights at these knots only. They are NaN outside the region.
        """
        check_choice("method", method, ("clr", "af"))
        arguments = self.sample, self.design, self._get_height_covariates(), level, method
        if knots is None:
            spans, pieces = find_accepted_region(*arguments)
            rows, knot_set = np.vstack(pieces), self._decode_intervals(spans)
        else:
            rows, knot_set = compute_outline(*arguments, self._encode_finite_knots(knots)), None
            rows[rows[:, 1] == rows[:, 2], 1:] = np.nan
        heights = {"height_low": rows[:, 1], "height_high": rows[:, 2]}
        region = pd.DataFrame({"knot": self.axis.decode_all(rows[:, 0])} | heights)
        region.attrs["knot_set"] = knot_set
        return region

    def _decode_intervals(self, intervals: Iterable[Any]) -> list[tuple[Position, Position]]:
        return [(self.axis.decode(low), self.axis.decode(high)) for low, high in intervals]

    def _encode_finite_knots(self, knots: Any) -> Floats:
        scaled = self.axis.encode(knots, "A knot")
        if not (len(scaled) and np.isfinite(scaled).all()):
            raise InputError(f"A knot must be a finite value of {self.axis.name!r}, not {knots!r}.")
        return scaled

    def _encode_hypothesis(self, knot: Any, height: Any) -> Floats:
        if height is not None and not (isinstance(height, Real) and math.isfinite(height)):
            raise InputError(f"height must be a number, not {height!r}.")
        if knot is None and height is None:  # where the hinge vanishes
            return self.design.x[:1] if self.shape == "line-threshold" else self.design.x[-1:]
        if knot is None or pd.api.types.is_list_like(knot):
            raise InputError(f"knot must be one value of {self.axis.name!r}, not {knot!r}.")
        if height is None and isinstance(knot, float) and math.isinf(knot):
            return np.array([knot])
        return self._encode_finite_knots(knot)

    def _get_height_covariates(self) -> Floats:
        """The covariates' values at which a height is tested."""
        if not self.design.has_intercept:
            raise InputError(
                f"{self.design.formula!r} fixes the height at zero, so only the knot can be "
                "tested. Use confidence_set, or leave out '+ 0'."
            )
        return np.zeros_like(self.effects)


def fit_broken_line(
    formula: str,
    data: pd.DataFrame,
    *,
    shape: str = "line-line",
    weights: Any = None,
    cov: Any = None,
    variance_known: bool = False,
) -> BrokenLineFit:
    """Fit a broken line, for exact inference on its knot.

    The first term on the right of ``formula`` bends, and later terms are covariates. The tests are
    exact at any sample size if the errors are normal, with a covariance that is known up to a
    constant (Knowles, Siegmund and Zhang 1991). Where that is in doubt, see
    :func:`check_residuals` and :func:`calibrate_breakpoint`.

    Args:
        shape: ``"line-line"``, or ``"line-threshold"`` or ``"threshold-line"`` for a line that
            meets a flat level. End the formula with ``+ 0`` if that level is known to be zero.
        weights: A column name, or one number a row, inversely proportional to the error variance.
        cov: A matrix proportional to the errors' covariance, in the order of the data's rows.
        variance_known: The constant is 1: the variances are ``1 / weights``, or ``cov`` is exact.

    >>> import analysis_lib as al
    >>> fit = al.fit_broken_line("mpg ~ wt + hp", al.load_dataset("mtcars"))
    >>> fit.knot, round(fit.pvalue(), 3), np.round(fit.confidence_set(), 2).tolist()
    (2.62, 0.011, [[2.14, 5.15]])
    """
    if not isinstance(variance_known, bool | np.bool_):
        raise InputError(
            f"variance_known must be True or False, not {variance_known!r}. For a known standard "
            "deviation, also give each row a weight of 1 / sd**2."
        )
    design = build_design(formula, data, weights=weights, cov=cov)
    return fit_broken_design(design, shape, bool(variance_known))


def _refit_design(design: Design, shape: str, variance_known: bool) -> PiecewiseFit:
    return fit_broken_design(design, shape, variance_known).base_fit


def fit_broken_design(design: Design, shape: str, variance_known: bool) -> BrokenLineFit:
    path = build_full_path(design, shape, variance_known)
    y = design.whitened_y
    line_residuals = path.hinges.linear.compute_residuals(y)
    rss, knot, residuals = _find_best_knot(path, line_residuals)
    if rss < LOW_NOISE_RATIO * sum_squares(line_residuals):
        # The scan compares drops, whose rounding error could now exceed the noise.
        gap = path.hinges.find_gap(np.array(knot))
        near = np.flatnonzero(path.has_direction & (np.abs(path.gap - gap) <= 1))
        arcs = (path.hinges.build_path(path.low[arc], path.high[arc]) for arc in near)
        rss, knot, residuals = min(
            (_find_best_knot(arc, line_residuals) for arc in arcs), key=itemgetter(0)
        )
    if not variance_known:
        require_residual_variance(rss, y)
    basis = (SHAPES if design.has_intercept else ZERO_THRESHOLDS)[shape](np.array([knot]))
    names = basis.get_column_names(design)
    matrix = basis.build_model_matrix(design.x, design.covariates)
    projection = factorise_matrix(matrix, names, design.weighting, SEARCHED_COLLINEAR)
    drop = path.compute_max_reduction(line_residuals[None])[0]
    interval = np.array([find_flat_interval(path.hinges, line_residuals[None], knot, drop)])
    base_fit = replace(
        build_least_squares_fit(design, basis, projection, interval),
        whitened_residuals=residuals,
        repeat_search=partial(_refit_design, shape=shape, variance_known=variance_known),
    )
    return BrokenLineFit(design, base_fit, Sample(path, line_residuals, rss, variance_known))


def build_full_path(design: Design, shape: str, variance_known: bool) -> HingePath:
    """The path of every knot, for a design with enough points to test one."""
    required_count = len(build_linear_part(design, shape)[1]) + 3 - variance_known
    require_rows(design.n, required_count, f"inference on the knot of a {shape} fit")
    path, name = build_hinge_scan(design, shape).build_path(), design.axis.name
    if shape == "line-line" and len(path.hinges.values) < 3:
        raise InputError(f"Too few points: two lines need 3 distinct values of {name!r}, not 2.")
    if not path.has_direction.any():
        raise make_collinearity_error(design, "bend")
    return path


def _find_best_knot(path: HingePath, line_residuals: Floats) -> tuple[float, float, Floats]:
    """The least RSS on a path, its scaled knot, and its residuals."""
    best, (along,) = path.find_best_points(line_residuals[None])
    residuals = line_residuals - along * best.compute_directions()[0]
    return float(sum_squares(residuals)), float(best.low[0]), residuals
