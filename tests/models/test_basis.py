"""The basis interface: batched columns and contrasts, and the recipe for a new shape."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import analysis_lib as al
from analysis_lib.data.design import build_design
from analysis_lib.models.basis import Basis, PiecewiseBasis
from analysis_lib.models.fitting import fit_basis
from analysis_lib.models.shapes import SHAPES, create_basis

X = np.arange(2000.0, 2040)


@pytest.mark.parametrize("shape", SHAPES)
def test_batched_columns_and_contrasts_match_each_set_of_knots(shape):
    design, basis = build_design("y ~ x", {"x": X, "y": np.sin(X)}), create_basis(shape)
    knots = np.sort(np.random.default_rng(0).uniform(0, design.x[-1], (3, 2, len(basis.knots))))
    columns, contrasts = basis.build_columns(design.x, knots), basis.build_contrasts(design, knots)
    assert columns.shape == (3, 2, design.n, basis.size)
    single = replace(basis, knots=knots[2, 1])
    assert_allclose(columns[2, 1], single.build_columns(design.x))
    assert_allclose(contrasts.matrix[2, 1], single.build_contrasts(design).matrix)
    for index in basis.flat_segments:
        assert not contrasts.matrix[..., contrasts.labels.index(f"slope {index + 1}"), :].any()


def test_contrasts_of_bend_and_step_are_in_user_units():
    z = np.cos(X)
    y = 1 + 2 * (X - 2000) - 3 * (X - 2010).clip(0) + (X > 2025) * (7 + 0.5 * (X - 2025)) + 4 * z
    design = build_design("y ~ x + z", {"x": X, "y": y, "z": z})
    fit = fit_basis(design, PiecewiseBasis(design.axis.encode([2010, 2025]), np.array([0, 1]) > 0))
    contrasts = fit.build_contrasts()
    expected = {"height 1": 21 + 4 * z.mean(), "height 2": 6 + 4 * z.mean()}
    expected |= {"slope 1": 2, "slope 2": -1, "slope 3": -0.5}
    expected |= {"slope change 1": -3, "slope change 2": 0.5, "jump 2": 7}
    values = dict(zip(contrasts.labels, contrasts.matrix @ fit.coefficients, strict=True))
    assert values == pytest.approx(expected)


@pytest.mark.parametrize(
    ("shape", "function"),
    [
        ("line-threshold", lambda x, a, b, t: a + b * np.minimum(x - t, 0)),
        ("threshold-line", lambda x, a, b, t: a + b * np.maximum(x - t, 0)),
        ("quadratic-threshold", lambda x, a, b, t: a + b * np.minimum(x - t, 0) ** 2),
        ("threshold-line-threshold", lambda x, a, b, s, t: a + b * (np.clip(x, s, t) - s)),
    ],
)
def test_standard_errors_match_nonlinear_least_squares(shape, function):
    x, truth = np.linspace(0, 10, 15), (5, -2, 3.2, 6.8)[: 2 + SHAPES[shape].knot_count]
    y = function(x, *truth) + np.random.default_rng(0).normal(0, 0.1, len(x))
    estimates, covariance = optimize.curve_fit(function, x, y, truth)
    fit = al.find_knots("y ~ x", {"x": x, "y": y}, shape=shape)
    assert_allclose([*fit.params, *fit.knots], estimates, rtol=1e-5)
    assert_allclose(fit.bse, np.sqrt(covariance.diagonal()[:2]), rtol=1e-4)
    if shape == "quadratic-threshold":  # the mean slope is -b t
        gradient = np.array([0, estimates[2], estimates[1]])
        expected = np.sqrt(gradient @ covariance @ gradient)
        assert fit.segments["se"].iloc[0] == pytest.approx(expected, rel=1e-4)


class ThresholdQuadratic(Basis):
    """The example in book/using/adding.md."""

    shape = "threshold-quadratic"
    knot_count = 1
    flat_segments = (0,)

    def compute_columns(self, x, knots):
        return [np.maximum(x - knots[0], 0) ** 2]

    def get_terms(self, x_name):
        return [("Plateau", 0), (f"({x_name} - knot)^2", 2)]


def test_new_shape_needs_one_class_and_one_registration(monkeypatch):
    monkeypatch.setitem(SHAPES, ThresholdQuadratic.shape, ThresholdQuadratic)
    x = np.arange(30.0)
    data = {
        "x": x,
        "y": np.random.default_rng(0).poisson(20 * np.exp(0.01 * (x - 12).clip(0) ** 2)),
    }
    fit = al.find_knots("y ~ x", data, shape="threshold-quadratic", family="poisson")
    mirrored = al.find_knots(
        "y ~ x", data | {"x": -x}, shape="quadratic-threshold", family="poisson"
    )
    assert fit.knots[0] == pytest.approx(-mirrored.knots[0], abs=1e-4)
    line = al.fit_piecewise("y ~ x", data, knots=[], family="poisson")
    assert al.compare(line, fit)["bic"].idxmin().startswith("y ~ x: threshold-quadratic")
    assert al.cross_validate(fit, folds=3, repeats=1, rng=0).r2 > 0.9
    assert "threshold-quadratic" in repr(fit)
