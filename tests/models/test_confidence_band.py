"""The band that allows for the search and for the error model."""

import numpy as np
import pandas as pd
import pytest

import analysis_lib as al


@pytest.mark.slow
def test_band_covers_mean_beside_doubtful_step():
    x = np.linspace(0, 1, 40)
    mean, is_adjacent = 2.0 * (x > 0.4), np.abs(x - 0.4) < 0.06
    is_covered = []
    for noise in np.random.default_rng(0).standard_normal((150, len(x))):
        fit = al.find_knots("y ~ x", pd.DataFrame({"x": x, "y": mean + noise}), jumps=True)
        band = fit.confidence_band(x[is_adjacent])
        is_covered.append((band["low"] <= mean[is_adjacent]) & (mean[is_adjacent] <= band["high"]))
    assert np.mean(is_covered) > 0.95 - 2 * np.sqrt(0.95 * 0.05 / len(is_covered))


def test_band_is_wider_than_textbook_under_correlated_errors(load_case):
    fit = al.fit_piecewise("y ~ x", load_case("autocorrelated_line"), knots=[])
    band, textbook = fit.confidence_band(), fit.bands()
    assert (band["high"] - band["low"] > 1.5 * (textbook["mean_high"] - textbook["mean_low"])).all()


def test_band_uses_scale_of_predict():
    x, exposure = np.arange(30.0), np.resize([1.0, 50.0], 30)
    counts = np.random.default_rng(0).poisson(exposure * np.exp(1 + 0.05 * x))
    table = pd.DataFrame({"x": x, "y": counts, "e": exposure}, index=np.arange(30)[::-1])
    fit = al.fit_piecewise("y ~ x", table, knots=15, family="poisson", exposure="e")
    band = fit.confidence_band(table)
    assert band.index.equals(table.index)
    np.testing.assert_allclose(band["fit"], fit.predict(table))
    np.testing.assert_allclose(band["high"], fit.bands(table)["mean_high"], rtol=0.1)
