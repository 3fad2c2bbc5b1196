"""The counterpart of the F test between nested fits, for errors that are not textbook ones."""

from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Floats
from ...core.errors import InputError
from ...core.parallel import Workers
from ...core.result import Result
from ...core.subspaces import orthogonalize, orthonormalize
from ...models.gls import GlsGrid
from ...models.least_squares import require_residual_variance
from ...models.linear import PiecewiseFit
from ...models.series import build_series
from ...search.dictionary import EMPTY_DICTIONARY
from ..comparison import compare
from ..monte_carlo import (
    MonteCarloTest,
    Seed,
    compute_monte_carlo_error,
    compute_resampled_pvalue,
    resolve_seed,
)
from .line_tests import MAX_TEST_UNITS, LineTests
from .noise import NULL_WEIGHT, fit_noise, select_predictor, select_structure
from .null_distribution import NullDistribution
from .statistics import GivenColumnsStatistic


@dataclass(frozen=True, repr=False, eq=False)
class RobustTest(Result):
    """Does the larger of two nested fits improve on the smaller?"""

    smaller: PiecewiseFit
    larger: PiecewiseFit
    statistic: float
    """The restricted likelihood ratio, with each model beside its own best error structure."""
    null_distribution: Floats
    pvalue: float
    textbook_pvalue: float

    JSON_MEMBERS = ("statistic", "pvalue", "mc_error", "textbook_pvalue", "n_resamples")
    OTHER_MEMBERS = ("null_distribution",)

    @property
    def n_resamples(self) -> int:
        return len(self.null_distribution)

    @property
    def mc_error(self) -> float:
        return compute_monte_carlo_error(self.pvalue, self.n_resamples)


def robust_f_test(
    smaller: PiecewiseFit,
    larger: PiecewiseFit,
    *,
    n_resamples: int = 9999,
    rng: Seed = None,
    workers: Workers = 1,
) -> RobustTest:
    """Test nested fits with known knots, under the error model that the data support.

    The errors may be correlated, shared by replicates, seasonal, uneven in spread or heavy-tailed.

    >>> import analysis_lib as al
    >>> girls = al.load_dataset("fev").query("sex == 'girl'")
    >>> line, bent = (al.fit_piecewise("fev ~ age", girls, knots=k) for k in ([], [11.5]))
    >>> al.robust_f_test(line, bent, rng=1).pvalue < 0.01
    True
    """
    textbook = compare(smaller, larger).iloc[1]
    smaller, larger = sorted((smaller, larger), key=lambda fit: fit.n_params)
    require_residual_variance(larger.rss, larger.linearize().whitened_y)
    if textbook["note"]:
        raise InputError(f"These fits cannot be tested against each other ({textbook['note']}).")
    distribution = _build_distribution(smaller, larger)
    null, observed = (
        distribution.draw(n_resamples, resolve_seed(rng), workers),
        distribution.observed,
    )
    pvalue = compute_resampled_pvalue(null, observed)
    return RobustTest(smaller, larger, observed, null, pvalue, float(textbook["pvalue"]))


def run_constant_test(
    fit: PiecewiseFit, max_count: int, seed: int, *, allows_drift: bool
) -> MonteCarloTest:
    """Test a fit with no searched knot against a constant, beside any seasonal cycle.

    A short trend cannot be told from a random walk, so ``allows_drift`` costs most of the power.
    """
    added_count = fit.basis.size - 1 + fit.design.formula_covariate_count
    distribution = _build_null_distribution(np.ones((fit.nobs, 1)), fit, added_count, allows_drift)
    return distribution.run_test(max_count, seed, 1)


def _build_distribution(smaller: PiecewiseFit, larger: PiecewiseFit) -> NullDistribution:
    shared = smaller.projection.basis
    if isinstance(smaller, PiecewiseFit):  # a mixed model with no random term has no weights
        shared = smaller.linearize().weighting.unwhiten(shared.T).T
    # The two fits may sort their rows differently.
    shared = smaller.design.restore_row_order(shared)[larger.design.table_ranks]
    return _build_null_distribution(shared, larger, larger.n_params - smaller.n_params)


def _build_null_distribution(
    shared: Floats, larger: PiecewiseFit, added_count: int, allows_drift: bool = True
) -> NullDistribution:
    """For the ``added_count`` columns of ``larger`` beyond the (n, p) ``shared`` ones."""
    design = larger.inference.mean.design
    seasonal = design.covariates[:, design.formula_covariate_count :]
    full = larger.basis.build_model_matrix(design.x, larger.design.covariates)
    columns = np.hstack([shared, seasonal, full])
    series = build_series(
        replace(design, covariates=columns, has_intercept=False), MAX_TEST_UNITS, larger.basis.knots
    )
    linear, added = np.split(series.covariates, [shared.shape[1] + seasonal.shape[1]])
    tests = LineTests(series, linear, EMPTY_DICTIONARY)
    grid = tests.autoregressive_grid if allows_drift else tests.stationary_grid
    added = orthonormalize(orthogonalize(added, grid.linear))
    added = added[:added_count]
    if not len(added):
        raise InputError("The larger fit adds only a seasonal cycle that the errors already have.")
    alternative = GlsGrid(series, np.vstack([linear, added]), grid.structures, grid.spread_slopes)
    restriction = alternative.restriction - grid.restriction - len(added) * np.log(alternative.rss)
    rss = alternative.rss * grid.df / max(alternative.df, 1)
    index = select_structure(grid, rss, restriction, NULL_WEIGHT)
    noise = fit_noise(grid, index, rss, select_predictor(grid, index, added))
    return NullDistribution(GivenColumnsStatistic(grid, added), noise)
