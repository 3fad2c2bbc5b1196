"""Fits at known knots, against statsmodels on columns built by hand."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.interpolate import make_lsq_spline

import analysis_lib as al

SHAPES = [
    {"knots": []},
    {"knots": [], "degree": 4},
    {"knots": [4.0]},
    {"knots": [2.5, 5.0, 7.5]},
    {"knots": [3.0, 7.0], "jumps": True},
    {"knots": [3.0, 7.0], "degree": 2},
    {"knots": [5.0], "degree": 3, "jumps": True},
    {"knots": [3.0, 7.0], "degree": 2, "smooth": True},
    {"knots": [3.0, 7.0], "degree": 3, "smooth": True},
]


def simulate_table(seed=0, n=60):
    """Shuffled, with ties in x, and with points on the knots."""
    rng = np.random.default_rng(seed)
    x = rng.integers(1, 40, n) / 4
    z, w, group = rng.normal(size=n), rng.uniform(0.3, 3, n), rng.choice(list("abc"), n)
    y = np.abs(x - 4) + z + (group == "b") + rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": y, "z": z, "w": w, "group": group})


def build_expected_columns(data, knots, degree=1, jumps=False, smooth=False):
    x = data["x"].to_numpy()
    columns = [x**power for power in range(degree + 1)]
    for power in [degree] if smooth else range(1, degree + 1):
        columns += [np.where(x > knot, x - knot, 0) ** power for knot in knots]
    columns += [x > knot for knot in knots if jumps]
    return np.column_stack([*columns, data["z"], data["group"] == "b", data["group"] == "c"])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_fits_and_bands_match_statsmodels(shape, weighted):
    data, new = simulate_table(), simulate_table(1, 12)
    new["x"] = np.linspace(-1, 10, 12)
    weights = "w" if weighted else None
    fit = al.fit_piecewise("y ~ x + z + group", data, weights=weights, **shape)
    reference = sm.WLS(
        data["y"].to_numpy(), build_expected_columns(data, **shape), data.get(weights, 1.0)
    ).fit()

    for name in "params", "bse", "pvalues", "nobs", "df_resid":
        assert_allclose(getattr(fit, name), getattr(reference, name), rtol=1e-7, err_msg=name)
    assert_allclose(
        [fit.rss, fit.sigma**2, fit.r2, fit.loglik],
        [reference.ssr, reference.scale, reference.rsquared, reference.llf],
    )
    # statsmodels does not count the error variance as a parameter, and R does.
    assert_allclose([fit.aic, fit.bic], [reference.aic + 2, reference.bic + np.log(60)])
    assert_allclose(fit.predict(), reference.fittedvalues, atol=1e-9)
    assert_allclose(fit.residuals, reference.resid, atol=1e-9)
    bands = reference.get_prediction(
        build_expected_columns(new, **shape), weights=new["w"].to_numpy()
    )
    assert_allclose(fit.bands(new, level=0.9, weights="w"), bands.summary_frame(0.1), rtol=1e-7)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_slopes_match_finite_differences_of_predictions(shape):
    data = simulate_table()
    fit = al.fit_piecewise("y ~ x + z + group", data, **shape)
    reference = sm.OLS(data["y"].to_numpy(), build_expected_columns(data, **shape)).fit()
    ends = np.array([data["x"].min(), *shape["knots"], data["x"].max()])
    left, right = (
        build_expected_columns(pd.DataFrame({"x": x, "z": 0, "group": "a"}), **shape)
        for x in (ends[:-1] + 1e-12, ends[1:])
    )
    slopes = reference.t_test((right - left) / np.diff(ends)[:, None])
    expected = np.column_stack([ends[:-1], ends[1:], slopes.effect, slopes.sd.ravel()])
    assert_allclose(fit.segments, np.hstack([expected, slopes.conf_int()]), rtol=1e-7)
    assert_allclose(fit.segments_at(0.5)[["low", "high"]], slopes.conf_int(0.5), rtol=1e-7)


def test_smooth_cubic_pieces_match_least_squares_spline():
    data = simulate_table().sort_values("x")
    knots = np.r_[[data["x"].min()] * 4, 3, 7, [data["x"].max()] * 4]
    spline = make_lsq_spline(data["x"], data["y"], knots)
    fit = al.fit_piecewise("y ~ x", data, knots=[7, 3], degree=3, smooth=True)
    assert_allclose(fit.predict(), spline(data["x"]))


@pytest.mark.parametrize(("shift", "stretch"), [(2000, 1), (1e9, 4), (0, 1e-9), (0, -1e12)])
def test_fit_is_invariant_to_origin_units_and_direction_of_x(shift, stretch):
    data, knots = simulate_table(), np.array([3.1, 7.1])
    fit = al.fit_piecewise("y ~ x", data, knots=knots, degree=3, jumps=True)
    data["x"] = shift + stretch * data["x"]
    moved = al.fit_piecewise("y ~ x", data, knots=shift + stretch * knots, degree=3, jumps=True)
    assert_allclose(moved.bands(), fit.bands(), rtol=1e-8)
    slopes = moved.segments["slope"][:: int(np.sign(stretch))] * stretch
    assert_allclose(slopes, fit.segments["slope"], rtol=1e-5)  # 1e9 + 12.4 is not an exact float


def test_dates_have_slopes_per_day_from_first_date():
    data, start = simulate_table(), pd.Timestamp("2020-01-01")
    data["x"] -= data["x"].min()
    dated = data.assign(x=start + pd.to_timedelta(data["x"], "D"))
    fit = al.fit_piecewise("y ~ x", dated, knots="2020-01-05")
    assert_allclose(fit.params, al.fit_piecewise("y ~ x", data, knots=4).params)
    assert fit.knots == (pd.Timestamp("2020-01-05"),)
    assert fit.segments["start"].tolist() == [start, *fit.knots]
    assert fit.predict(["2020-01-01"]) == pytest.approx([fit.params["Intercept"]])
    assert "Slope 1, per day" in repr(fit)


def test_predictions_preserve_rows_of_new_data():
    data = simulate_table()
    fit = al.fit_piecewise("y ~ x", data, knots=4)
    new = pd.DataFrame({"X": [5, None, 2]}, index=list("cab"))
    assert fit.bands(new).index.tolist() == list("cab")
    assert_allclose(fit.predict(new), [*fit.predict(5), np.nan, *fit.predict({"x": [2]})])
    assert fit.bands(data[:0]).empty


def test_perfect_fit_has_no_pvalues():
    data = simulate_table()
    fit = al.fit_piecewise("y ~ x", data.assign(y=(data["x"] - 4).abs() / 3), knots=4)
    assert_allclose(fit.segments["slope"], [-1 / 3, 1 / 3])
    assert fit.pvalues.isna().all()


def test_fit_is_frozen_and_picklable():
    data = simulate_table()
    fit = al.fit_piecewise("y ~ x + group + hinge(z, 0)", data, knots=4)
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.coefficients = None
    with pytest.raises(ValueError, match="read-only"):
        fit.coefficients[0] = 0
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(data), fit.predict())


def test_fit_description_escapes_html():
    data = simulate_table().rename(columns={"x": "<x>"})
    data.loc[0, "y"] = None
    fit = al.fit_piecewise("y ~ `<x>`", data, knots=4)
    assert "59 rows used; 1 dropped" in repr(fit)
    assert "Known knots: 4." in repr(fit)
    assert "&lt;x&gt;" in fit._repr_html_()
    assert "<x>" not in fit._repr_html_()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"knots": 12}, "knot 12.0 is outside the data.*between 0.25 and 9.75.*'x'"),
        ("y ~ x", {"knots": 0.25}, "on their edge"),
        ("y ~ x", {"knots": [np.nan]}, "knot nan"),
        ("y ~ x", {"knots": [4, 4]}, "knot 4.0 is given twice"),
        ("y ~ x", {"knots": np.linspace(1, 9, 101)}, "number of knots.*0 to 100"),
        ("y ~ x", {"knots": np.linspace(1, 9, 70)}, "at least 73 complete rows, and there are 60"),
        ("y ~ x", {"knots": [4.05, 4.1, 4.2]}, r"Too few points.*distinct.*, 0, 0, "),
        ("y ~ x", {"knots": 0.3, "jumps": True}, r"Too few points.*\[1, "),
        ("y ~ x", {"degree": 4}, "degree must be a whole number from 1 to 3"),
        ("y ~ x", {"smooth": True}, "needs curved pieces"),
        ("y ~ x", {"smooth": True, "degree": 2, "jumps": True}, "and no jumps"),
        ("y ~ x", {"jumps": "no"}, "jumps must be True or False"),
        ("y ~ x + 0", {}, "needs an intercept"),
        ("y ~ x + z + I(2 * z + 1)", {}, r"'I\(2 \* z \+ 1\)' duplicates .* 'z'"),
        ("y ~ x + hinge(x, 4)", {}, "duplicates .* 'slope change 1'"),
        ("y ~ group", {}, "'group' must hold numbers"),
    ],
)
def test_invalid_models_raise_input_error(formula, options, message):
    with pytest.raises(ValueError, match=message):
        al.fit_piecewise(formula, simulate_table(), **{"knots": 4} | options)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + z", {"data": [1]}, "has covariates, so new data must be a DataFrame"),
        ("y ~ log(x)", {"data": [1]}, r"before or after the change to log\(x\)"),
        ("y ~ x + z", {"data": {"x": [1]}}, "no column 'z'"),
        ("y ~ x", {"level": 95}, "level must lie between 0 and 1"),
        ("y ~ x", {"weights": -1}, "weights cannot be negative"),
    ],
)
def test_invalid_band_arguments_raise_input_error(formula, options, message):
    with pytest.raises(al.InputError, match=message):
        al.fit_piecewise(formula, simulate_table(), knots=1).bands(**options)
