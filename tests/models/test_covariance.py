"""The banded error structures and the series, against dense matrices and least squares on rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import analysis_lib as al
from analysis_lib.data.design import build_design
from analysis_lib.models import error_structures
from analysis_lib.models.covariance import INDEPENDENT, ArmaErrors, CovarianceStack
from analysis_lib.models.gls import GlsGrid
from analysis_lib.models.gls_fit import compute_rss
from analysis_lib.models.intervals import Mixture
from analysis_lib.models.series import build_series


@pytest.mark.parametrize("by_distance", [False, True])
@pytest.mark.parametrize("share", [1.0, 0.3])
def test_whitening_inverts_dense_covariance(by_distance, share):
    rng = np.random.default_rng(1)
    x = np.sort(rng.random(15))
    series = build_series(build_design("y ~ x", {"x": x, "y": x}), 100)
    positions = x / np.diff(x).mean() if by_distance else np.arange(15)
    correlations = 0.6 ** np.abs(positions[:, None] - positions)
    expected = share * correlations / (1 - 0.36) + (1 - share) * np.eye(15)
    expected /= np.linalg.det(expected) ** (1 / 15)
    stack = CovarianceStack(series, [INDEPENDENT, ArmaErrors(0.6, share, by_distance)], np.zeros(2))
    whitener = stack.whiten(np.eye(15))[1]
    assert_allclose(np.linalg.inv(whitener @ whitener.T), expected, atol=1e-10)
    assert_allclose(stack.color(1, whitener), np.eye(15), atol=1e-10)


def test_grouped_errors_are_compound_symmetric():
    data = pd.DataFrame({"x": np.arange(12), "g": np.arange(12) // 4, "y": np.arange(12) ** 2})
    series = build_series(build_design("y ~ x", data, groups="g"), 100)
    whitener = CovarianceStack(series, [ArmaErrors(1.0, 0.25)], np.zeros(1)).whiten(np.eye(12))[0]
    covariance = np.linalg.inv(whitener @ whitener.T)
    expected = 0.25 * np.kron(np.eye(3), np.ones((4, 4))) + 0.75 * np.eye(12)
    assert_allclose(covariance / covariance[0, 0], expected, atol=1e-10)


def test_condensing_ties_keeps_least_squares_with_covariates_and_weights():
    rng = np.random.default_rng(6)
    x = np.repeat(np.arange(20.0), rng.integers(1, 5, 20))
    z, weights = np.sqrt(x) + rng.normal(size=len(x)), rng.uniform(0.5, 3, len(x))
    data = pd.DataFrame({"x": x, "z": z, "y": z + rng.normal(size=len(x))})
    fit = al.fit_piecewise("y ~ x + z", data, knots=[7.5], weights=weights)
    series = build_series(fit.design, 100)
    grid = GlsGrid(series, series.build_linear_part(), [INDEPENDENT])
    hinge = series.embed(np.maximum(series.x - fit.basis.knots[:, None], 0))
    assert compute_rss(grid, hinge) + grid.within_ss == pytest.approx(fit.rss)
    assert grid.df + grid.within_df == pytest.approx(fit.df_resid + 1)


def test_mixture_quantiles_match_distribution():
    centres, errors = np.array([[0.0], [3.0]]), np.array([[1.0], [5.0]])
    mixture = Mixture(np.array([0.9, 0.1]), centres, errors, np.full(2, 1e9))
    ends = mixture.compute_interval(0.95)[:, 0]
    shares = [0.9, 0.1] @ stats.norm.cdf(ends, centres, errors)
    assert_allclose(shares, [0.025, 0.975], atol=2e-4)


def test_analysis_uses_registered_error_structure(monkeypatch):
    """The recipe in the manual: one class and one registration."""

    @dataclass(frozen=True)
    class AlternatingErrors:
        name = "alternating"
        parameter_count, is_serial, is_drift = 1, True, False

        def build_components(self, series):
            coefficients = np.where(np.isinf(series.gaps), 0, -0.8)
            return coefficients, series.variances, 0 * series.variances

    monkeypatch.setattr(error_structures, "_proposers", list(error_structures._proposers))
    error_structures.register_error_structure(lambda series: [AlternatingErrors()])
    errors = np.random.default_rng(3).normal(size=80)
    for index in range(1, 80):
        errors[index] -= 0.8 * errors[index - 1]
    data = {"x": np.linspace(0, 1, 80), "y": errors}
    assert al.analyse_breakpoint("y ~ x", data, n_resamples=199, rng=1).error_model == "alternating"
