"""Estimate the tails of a series' errors, and draw errors like them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ...core.arrays import Floats, divide_or_zero, sum_squares
from ...core.subspaces import orthogonalize, orthonormalize
from ...models.gls import PARAMETER_PENALTY, GlsGrid

# Residuals from the null model take a true change for correlation, which costs power. Those from
# the alternative miss the very correlation that imitates a change, which costs level. This weight
# on the first keeps 20 points under AR(1) 0.7 within 10% false positives: see the verdicts study.
NULL_WEIGHT = 0.3
_MIN_DF_FOR_TAILS = 6  # fewer residuals are too constrained by the fit to show their tails
# A change that rests on one unit more than this, as a bend in the last two does, was shaped by that
# unit's value, and cannot vouch for it.
_MAX_LEVERAGE = 2 / 3
_MIN_FREEDOM = 1e-6
_TAIL_DFS = np.array([2.0, 3.0, 4.5, 8.0])


def fit_student_t(errors: Floats, penalty: float = PARAMETER_PENALTY) -> tuple[float, float]:
    """The degrees of freedom and squared scale of centred errors. The first is infinite unless
    Student's t lowers the deviance of the normal distribution by ``penalty``."""
    squares, dfs = errors**2, _TAIL_DFS[:, None]
    variance = float(squares.mean())
    scales = np.full_like(dfs, variance)
    for _ in range(12):  # the fast EM iteration of Kent, Tyler and Vardi (1994)
        weights = 1 / (dfs * scales + squares)
        scales = np.maximum(weights @ squares / weights.sum(axis=1), 1e-12 * variance)[:, None]
    deviances = (dfs + 1) * np.log1p(squares / (dfs * scales)) + np.log(dfs * scales)
    deviances = deviances.sum(axis=1) + 2 * len(errors) * special.betaln(0.5, _TAIL_DFS / 2)
    best = deviances.argmin()
    if deviances[best] + penalty < len(errors) * (np.log(2 * np.pi * variance) + 1):
        return float(_TAIL_DFS[best]), float(scales[best, 0])
    return np.inf, variance


@dataclass(frozen=True)
class NoiseModel:
    """Errors from structure ``index`` of a grid, at the scale of its residuals.

    With heavy tails, each innovation is normal with its posterior mean variance under Student's t.
    An outlier then recurs where it was seen, and no resample repeats the data. The largest keeps
    its size, with a random sign: at several times that size it would outweigh any true change.
    """

    grid: GlsGrid
    index: int
    variance: float
    within_variance: float
    variances: Floats | None = None
    """(U,), of the innovations, if the tails are heavy."""
    outlier: Floats | None = None
    """(m,): what the largest outlier adds to the errors."""

    @property
    def is_normal(self) -> bool:
        return self.variances is None

    def draw(self, rng: np.random.Generator, size: int) -> tuple[Floats, Floats]:
        """(size, m) errors, and their (size,) within-unit sums of squares."""
        grid, count = self.grid, self.grid.series.unit_count
        innovations = rng.standard_normal((size, grid.series.size))
        innovations[:, :count] *= np.sqrt(
            self.variance if self.variances is None else self.variances
        )
        innovations[:, count:] *= np.sqrt(self.within_variance)
        within_ss = rng.chisquare(grid.within_df, size) if grid.within_df else np.zeros(size)
        errors = grid.covariances.color(self.index, innovations)
        if self.outlier is not None:
            errors += rng.choice([-1, 1], (size, 1)) * self.outlier
        return errors, self.within_variance * within_ss


def select_structure(
    grid: GlsGrid, alternative_rss: Floats, restriction: Floats | float, null_weight: float
) -> int:
    """The index of the structure with the best restricted likelihood under the alternative.

    ``restriction`` is what the alternative's columns add to each structure's restricted deviance.
    The first parameter of a structure is free of penalty, so that independence is not favoured.
    """
    deviances = (1 - null_weight) * (grid.compute_deviance(alternative_rss) + restriction)
    deviances += null_weight * grid.compute_deviance(grid.rss)
    deviances -= grid.penalty * (grid.parameter_counts > 0)
    return int(deviances.argmin())


def fit_noise(grid: GlsGrid, index: int, rss: Floats, fitted: Floats | None = None) -> NoiseModel:
    """The noise under structure ``index``, at the scale of the (E,) ``rss``.

    Its tails are those of the residuals once the orthonormal (k, m) whitened directions ``fitted``
    have joined the linear part. If that is None, they are normal.
    """
    variance, within_variance, _ = (float(part[index]) for part in grid.estimate_variances(rss))
    normal = NoiseModel(grid, index, variance, within_variance)
    if fitted is None or grid.df - len(fitted) < _MIN_DF_FOR_TAILS:
        return normal
    basis, count = np.vstack([grid.get_basis(index), fitted]), grid.series.unit_count
    residuals = (grid.residuals[index] - fitted @ grid.residuals[index] @ fitted)[:count]
    freedom = (1 - sum_squares(basis.T)[:count]).clip(min=_MIN_FREEDOM)
    if not residuals.any() or np.isinf(fit_student_t(residuals / np.sqrt(freedom))[0]):
        return normal
    # The largest outlier has tilted the fit, which swells the other residuals and hides its size.
    # It is either an innovation, which decays, or one stray value. Under serial correlation a stray
    # value also disturbs the next innovation, so it may be one unit earlier.
    largest = (residuals**2 / freedom).argmax()
    indicators = 1.0 * (np.arange(grid.series.size) == np.array([[largest], [max(largest - 1, 0)]]))
    indicators = np.vstack([indicators, grid.covariances.color(index, indicators[:1])])
    effects = grid.residualize(indicators)[index]
    effects -= effects @ fitted.T @ fitted
    sizes = divide_or_zero(effects[:, :count] @ residuals, sum_squares(effects))
    best = (sizes**2 * sum_squares(effects)).argmax()
    remainder = residuals - sizes[best] * effects[best, :count]
    tail_df, scale = fit_student_t(remainder + _MIN_FREEDOM * residuals, penalty=-np.inf)
    variances = tail_df * scale + remainder**2
    variances *= sum_squares(remainder) / variances.sum() + _MIN_FREEDOM
    factor = variance * count / sum_squares(residuals)
    outlier = np.sqrt(factor) * sizes[best] * indicators[best]
    return replace(normal, variances=factor * variances, outlier=outlier)


def select_predictor(grid: GlsGrid, index: int, *alternatives: Floats) -> Floats:
    """The whitened directions of whichever of the ``alternatives``, each (k, m) columns, best
    predicts each unit from the others. There are none if the linear part does so better.

    A true change makes the linear part's residuals look heavy-tailed, while a fitted change can
    absorb an outlier. Prediction tells the two apart.
    """
    residuals, count = grid.residuals[index], grid.series.unit_count
    freedom = 1 - sum_squares(grid.get_basis(index).T)

    def compute_prediction_error(directions: Floats) -> float:
        remaining = freedom - sum_squares(directions.T)
        errors = (residuals - directions @ residuals @ directions) / remaining.clip(
            min=_MIN_FREEDOM
        )
        return float(sum_squares(errors[:count]))

    options = [
        orthonormalize(grid.build_directions(columns)[index])
        for columns in alternatives
        if sum_squares(orthonormalize(orthogonalize(columns, grid.linear)).T).max() <= _MAX_LEVERAGE
    ]
    return min([np.empty((0, len(residuals))), *options], key=compute_prediction_error)
