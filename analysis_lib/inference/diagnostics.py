"""Test the residuals for departures from a model's assumptions about its errors."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse, special

from ..core.arrays import Floats, Ints, divide_or_zero, sum_squares
from ..core.result import Result
from ..data.design import Design, build_design
from ..data.weighting import Weighting
from ..models.least_squares import is_perfect_fit
from ..models.linear import PiecewiseFit
from ..models.mixed.fit import MixedFit
from ..models.results import FitResult
from ..models.series import build_series
from .comparison import get_base_fit
from .monte_carlo import compute_resampled_pvalue

_LEVEL = 0.05
_MIN_ROWS = 5
_MAX_RUNS = 250
_DRAW_COUNTS = (59, 399)  # the least and the most: 59 allows a two-sided p-value below _LEVEL
_DRAW_ELEMENTS = 2_000_000  # rows times draws, between those limits


@dataclass(frozen=True)
class Check:
    problem: str
    measure: str
    value: float
    pvalue: float


@dataclass(frozen=True, repr=False, eq=False)
class ResidualChecks(Result):
    """Tests of independence, spread and distribution. Passing them proves nothing, least of all on
    few rows, and a wrong shape for the mean shows up here as serial correlation."""

    design: Design
    """Its x is what the residuals are plotted against."""
    whitened_residuals: Floats
    checks: tuple[Check, ...]
    assumption: str = "independent normal errors"

    JSON_MEMBERS = ("ok", "problems", "table")

    @property
    def problems(self) -> tuple[str, ...]:
        """What the residuals show at the 5% level, as noun phrases."""
        return tuple(check.problem for check in self.checks if check.pvalue < _LEVEL)

    @property
    def ok(self) -> bool:
        """Whether no check found a problem."""
        return not self.problems

    @property
    def table(self) -> pd.DataFrame:
        """A row for each check: the problem, its measure, that measure's value, and a p-value."""
        columns = ["problem", "measure", "value", "pvalue"]
        return pd.DataFrame([vars(check) for check in self.checks], columns=columns)


def check_residuals(fit: FitResult) -> ResidualChecks:
    """Check any fit for serial correlation, uneven spread, skew and heavy tails.

    The residuals of counts and of mixed models are not independent and normal even when the model
    is right, so their p-values come from simulating the fit, with a fixed seed. A mixed model is
    checked for correlation within groups, and for spread against its fitted values. A 0/1 response
    is checked only for dependence, and a fit with Huber's loss is not checked for skew or tails.

    >>> import analysis_lib as al
    >>> girls = al.load_dataset("fev").query("sex == 'girl'")
    >>> "uneven spread" in al.check_residuals(al.find_knots("fev ~ age", girls)).problems
    True
    """
    base = get_base_fit(fit, "check_residuals")
    if isinstance(base, MixedFit):
        return _check_mixed_fit(base, getattr(fit, "formula", base.formula))
    design, residuals = base.linearize(), base.whitened_residuals
    if design.n < _MIN_ROWS or is_perfect_fit(float(sum_squares(residuals)), design.whitened_y):
        return ResidualChecks(design, residuals, ())
    size = design.n - base.df_resid - len(design.covariate_names)
    if base.family != "gaussian":
        return _check_family_fit(base, size)
    if base.loss == "huber":
        clipped = design.weighting.whiten(design.y - base.predictor)
        checks = [*_check_dependence(design, clipped, size), _check_spread(design.x, clipped)]
        return ResidualChecks(design, residuals, tuple(checks), "independent errors of even spread")
    checks = [*_check_dependence(design, residuals, size), _check_spread(design.x, residuals)]
    return ResidualChecks(design, residuals, (*checks, *_check_normality(residuals)))


def _check_family_fit(fit: PiecewiseFit, size: int) -> ResidualChecks:
    design, working = fit.design, fit.linearize()
    has_dispersion = fit.distribution.has_dispersion(design)

    def run_checks(residuals: Floats) -> list[Check]:
        checks = _check_dependence(working, residuals, size, has_pvalues=False)
        if has_dispersion:
            checks += [_check_spread(design.x, residuals), *_check_normality(residuals)]
        return checks

    def draw_checks(rng: np.random.Generator) -> list[Check]:
        # One scoring step from the fitted model stands for a refit.
        score = fit.model.differentiate(design, fit.simulate(1, rng)[0], fit.predictor)[1]
        return run_checks(fit.projection.compute_residuals(working.weighting.unwhiten(score)))

    checks = _calibrate_checks(run_checks(fit.whitened_residuals), draw_checks, design.n)
    assumption = f"independent rows from the {fit.family} family"
    if has_dispersion:
        assumption += ", with one dispersion"
    return ResidualChecks(working, fit.whitened_residuals, checks, assumption)


def _check_mixed_fit(fit: MixedFit, formula: str) -> ResidualChecks:
    from scipy.sparse.linalg import splu  # a slow import that only this function needs

    design, n = fit.design, fit.nobs
    # With effects scaled to unit variance, the residuals are those of a ridge regression.
    blocks = [sparse.csc_array(design.projection.basis)]
    for term, root in zip(design.terms, fit.roots, strict=True):
        rows, effects = np.indices(term.z.shape)
        columns = term.grouping.codes[:, None] * len(root) + effects
        blocks.append(sparse.csc_array(((term.z @ root).ravel(), (rows.ravel(), columns.ravel()))))
    matrix, fixed_count = sparse.hstack(blocks, format="csc"), len(fit.coefficients)
    is_random = np.arange(matrix.shape[1]) >= fixed_count
    solver = splu(sparse.csc_array(matrix.T @ matrix + sparse.diags_array(1.0 * is_random)))
    fixed = design.projection.basis @ np.linalg.inv(design.projection.inverse)
    previous, following = _find_successive_rows(fit, fixed)

    def compute_residuals(y: Floats) -> Floats:
        return y - matrix @ solver.solve(matrix.T @ y)

    def run_checks(y: Floats) -> list[Check]:
        residuals = compute_residuals(y)
        order = np.argsort(y - residuals, stable=True)
        checks = [
            _check_spread((y - residuals)[order], residuals[order]),
            *_check_normality(residuals),
        ]
        if len(previous) < _MIN_ROWS:
            return checks
        lag = float(np.mean(residuals[previous] * residuals[following]) / np.mean(residuals**2))
        return [Check("serial correlation", "lag-one autocorrelation in groups", lag, 1), *checks]

    def draw_checks(rng: np.random.Generator) -> list[Check]:
        noise = matrix @ (rng.standard_normal(len(is_random)) * is_random) + rng.standard_normal(n)
        return run_checks(fixed @ fit.coefficients + fit.sigma * noise)

    residuals = compute_residuals(design.y)
    # The first value is perturbed if all are equal, since an axis needs a range.
    fitted = design.y - residuals + (np.arange(n) == 0) * 1e-9 * fit.sigma
    plotted = build_design("residual ~ Fitted", {"residual": residuals, "Fitted": fitted})
    checks = _calibrate_checks(run_checks(design.y), draw_checks, n) if n >= _MIN_ROWS else ()
    return ResidualChecks(replace(plotted, formula=formula), plotted.y, checks)


def _find_successive_rows(fit: MixedFit, fixed: Floats) -> tuple[Ints, Ints]:
    """Pairs of rows that are neighbours within a group, along the first fixed-effect column that
    has at least three values in one."""
    for term in fit.design.terms[:1]:
        for column in fixed.T:
            order = np.lexsort([column, term.grouping.codes])
            codes = term.grouping.codes[order]
            rounding = 1e-12 * np.abs(column).max()
            is_pair = (np.diff(codes) == 0) & (np.diff(column[order]) > rounding)
            if np.bincount(codes[1:][is_pair], minlength=1).max() >= 2:
                return order[:-1][is_pair], order[1:][is_pair]
    return np.empty(0, dtype=int), np.empty(0, dtype=int)


def _calibrate_checks(
    checks: Iterable[Check],
    draw_checks: Callable[[np.random.Generator], list[Check]],
    row_count: int,
) -> tuple[Check, ...]:
    """Replace each p-value by the rank of the check's value among those of simulated data."""
    rng, count = np.random.default_rng(0), int(np.clip(_DRAW_ELEMENTS // row_count, *_DRAW_COUNTS))
    draws = np.array([[check.value for check in draw_checks(rng)] for _ in range(count)])
    calibrated = []
    for check, null in zip(checks, draws.T, strict=True):
        pvalue = compute_resampled_pvalue(null, check.value)
        if check.problem == "skew":
            pvalue = min(1, 2 * pvalue, 2 * compute_resampled_pvalue(-null, -check.value))
        calibrated.append(replace(check, pvalue=pvalue))
    return tuple(calibrated)


def _check_dependence(
    design: Design, residuals: Floats, size: int, *, has_pvalues: bool = True
) -> list[Check]:
    """``size`` counts the model's parameters in x. ``has_pvalues=False`` skips costly p-values."""
    weighting = Weighting(design.weighting.weights)
    rows = replace(
        design, covariates=design.covariates[:, :0], weighting=weighting, time=None, groups=None
    )
    rows = replace(rows, y=weighting.unwhiten(residuals))

    def compute_means(max_units: int) -> Floats:
        series = build_series(rows, max_units)
        return series.y / np.sqrt(series.variances)

    def compute_lack_of_fit_pvalue(means: Floats) -> float:
        """Do the rows of a unit stray from the model together?"""
        between_df, within_df = len(means) - size, design.n - len(means)
        within_ss = max(float(sum_squares(residuals) - sum_squares(means)), 1e-150)
        ratio = sum_squares(means) / between_df / (within_ss / within_df)
        return float(special.fdtrc(between_df, within_df, ratio))

    checks: list[Check] = []
    means = compute_means(design.n)
    if (count := len(means)) < size + 3:
        return checks
    lag = float(divide_or_zero(means[1:] @ means[:-1], sum_squares(means)))
    # Each smooth term of the model lowers the expected value by about 1 / (count - size).
    pvalue = special.ndtr(-(lag + (size - 0.5) / (count - size / 2)) * math.sqrt(count + 2))
    if has_pvalues and count > _MAX_RUNS > 4 * size:  # slow drift can leave the lag-one value small
        run_means = compute_means(min(_MAX_RUNS, count // 2))  # a run of one value has no scatter
        pvalue = min(1, 2 * pvalue, 2 * compute_lack_of_fit_pvalue(run_means))
    checks.append(Check("serial correlation", "lag-one autocorrelation", lag, pvalue))
    if count <= design.n - 3:
        share = float(divide_or_zero(sum_squares(means), sum_squares(residuals)))
        checks.append(
            Check(
                "errors shared at the same x",
                "share of the RSS",
                share,
                compute_lack_of_fit_pvalue(means),
            )
        )
    return checks


def _check_spread(x: Floats, residuals: Floats) -> Check:
    """Regress the residuals' sizes on a parabola in the rank of ascending x (Glejser 1969)."""
    rank = (np.searchsorted(x, x) + np.searchsorted(x, x, side="right") + 1) / (2 * len(x))
    powers, sizes = np.vander(rank, 3), np.abs(residuals)
    fitted = powers @ np.linalg.lstsq(powers, sizes)[0]
    r2 = float(divide_or_zero(fitted.var(), sizes.var()))
    pvalue = special.betainc((len(x) - 3) / 2, 1, max(1 - r2, 0))
    thirds = [part.mean() for part in np.array_split(fitted.clip(min=sizes.mean() / 100), 3)]
    ratio = float(divide_or_zero(max(thirds), min(thirds)))
    return Check("uneven spread", "widest third over narrowest", ratio, pvalue)


def _check_normality(residuals: Floats) -> list[Check]:
    """Skewness and kurtosis, against their exact means and variances in normal samples."""
    n, z = len(residuals), divide_or_zero(residuals - residuals.mean(), residuals.std())
    squares = z * z
    skewness, kurtosis = float(np.mean(squares * z)), float(np.mean(squares * squares)) - 3
    skewness_sd = math.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))
    kurtosis_sd = math.sqrt(24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5)))
    heavy = (kurtosis + 6 / (n + 1)) / kurtosis_sd
    return [
        Check("skew", "skewness", skewness, 2 * special.ndtr(-abs(skewness) / skewness_sd)),
        # Doubled, because the sample kurtosis has a long right tail itself.
        Check("heavy tails", "excess kurtosis", kurtosis, min(1, 2 * special.ndtr(-heavy))),
    ]
