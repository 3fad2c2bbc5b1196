"""The search for one knot, against brute force and against nonlinear least squares."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

import analysis_lib as al


def simulate_table(seed, n=None, bend=None):
    rng = np.random.default_rng(seed)
    n = n or rng.integers(8, 25)
    x = np.round(rng.gamma(2, 2, n), rng.integers(0, 3))
    x[:6] = [5, 0, 1, 2, 3, 4]
    z, w = rng.normal(size=n), rng.uniform(0.3, 3, n)
    y = (bend or rng.choice([0, 1])) * np.abs(x - 3.4) + z + rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": y, "z": z, "w": w})


def compute_rss(data, knot):
    x, y, z, w = data.to_numpy().T
    columns = np.column_stack([x**0, x, np.maximum(x - knot, 0), z]) * np.sqrt(w)[:, None]
    y = y * np.sqrt(w)
    return np.sum((y - columns @ np.linalg.lstsq(columns, y)[0]) ** 2)


def search_knot(data, **options):
    return al.find_knots("y ~ x + z", data, weights="w", **options)


@given(st.integers(0, 10**6), st.sampled_from([2, 3]), st.sampled_from([None, (1.5, 3.7)]))
def test_find_knots_reaches_global_minimum(seed, min_size, search_range):
    data = simulate_table(seed)
    fit = search_knot(data, min_size=min_size, search_range=search_range)
    values = np.unique(data["x"])
    low, high = np.clip(values[[min_size - 1, -min_size]], *search_range or (0, None))
    grid = np.append(np.linspace(low, high, 60), values.clip(low, high))
    nearby = np.clip(fit.knots[0] + np.array([-1e-4, 1e-4]), low, high)
    assert low <= fit.knots[0] <= high
    assert fit.rss == pytest.approx(compute_rss(data, fit.knots[0]), rel=1e-9)
    assert fit.rss <= min(compute_rss(data, knot) for knot in [*grid, *nearby]) * (1 + 1e-10)


@pytest.mark.parametrize("seed", range(5))
def test_best_allowed_candidate_is_selected(seed):
    data, usable = simulate_table(seed), [3.5, 1, 2.25, 4]
    fit = search_knot(data, candidates=[-3, 0, *usable, 99])
    assert fit.knots == (min(usable, key=lambda knot: compute_rss(data, knot)),)


@pytest.mark.parametrize("seed", range(4))
def test_standard_errors_and_bands_match_nonlinear_least_squares(seed):
    data = simulate_table(seed, n=40, bend=2)
    data["x"] += np.random.default_rng(seed).uniform(-0.5, 0.5, 40)
    fit = search_knot(data)

    def compute_gradient(rows, *p):
        x, z = rows["x"], rows["z"]
        return np.column_stack([x**0, x, np.maximum(x - p[4], 0), z, -p[2] * (x > p[4])])

    found, cov = optimize.curve_fit(
        lambda _, *p: compute_gradient(data, *p)[:, :4] @ p[:4],
        data["x"],
        data["y"],
        p0=[*fit.params, *fit.knots],
        sigma=data["w"] ** -0.5,
        jac=lambda _, *p: compute_gradient(data, *p),
    )
    assert_allclose([*fit.params, *fit.knots], found, rtol=1e-6)
    assert_allclose(fit.bse, np.sqrt(np.diag(cov))[:4], rtol=1e-6)
    assert fit.segments["se"][2] ** 2 == pytest.approx(cov[1:3, 1:3].sum())
    slopes = compute_gradient(data, *found)
    margin = stats.t.ppf(0.975, 40 - 5) * np.sqrt(np.diag(slopes @ cov @ slopes.T))
    assert_allclose(fit.bands(data)["mean_high"] - fit.predict(), margin, rtol=1e-6)


def test_searched_knot_is_never_treated_as_known():
    data = simulate_table(0, n=40, bend=2)
    fit = search_knot(data)
    known = al.fit_piecewise("y ~ x + z", data, knots=fit.knots, weights="w")
    assert fit.pvalues.index[fit.pvalues.isna()].tolist() == ["slope change 1"]
    assert (fit.bse > known.bse).all()
    assert fit.aic == pytest.approx(known.aic + 2)
    assert "use calibrate_breakpoint" in repr(fit)


@pytest.mark.parametrize(
    ("change", "moved"),
    [
        (lambda d: d.sample(frac=1, random_state=0), lambda knot: knot),
        (lambda d: d.assign(x=-d.x), lambda knot: -knot),
        (lambda d: d.assign(x=1e6 + d.x * 60), lambda knot: 1e6 + knot * 60),
        (lambda d: d.assign(y=1e6 + 50 * d.x - d.y), lambda knot: knot),
        (lambda d: d.assign(y=d.y * 1e-20, z=1e6 + d.z, w=d.w * 1e9), lambda knot: knot),
    ],
    ids=["row order", "mirror", "units of x", "added line", "other units"],
)
def test_knot_is_equivariant_under_affine_transformation(change, moved):
    data = simulate_table(1, n=30, bend=1)
    assert search_knot(change(data)).knots[0] == pytest.approx(
        moved(search_knot(data).knots[0]), rel=1e-9
    )


@pytest.mark.parametrize(
    ("name", "knot", "rss", "dropped"),
    [
        ("local_optimum", "8.2018", "8.61951", 0),
        ("mostly_zero_x", "3.5541", "8.83358", 0),
        ("missing_values", "10.6869", "1.89337", 2),
        ("shuffled_ties", "3.7337", "5.6447", 0),
    ],
)
def test_find_knots_matches_hard_cases(load_case, name, knot, rss, dropped):
    fit = al.find_knots("y ~ x", load_case(name))
    assert f"{fit.knots[0]:.4f}" == knot
    assert round(fit.rss, len(rss) - 2) == float(rss)
    assert (fit.n_dropped, fit.flat_stretches) == (dropped, ())


def test_fit_is_invariant_to_time_representation(load_case):
    data = load_case("timestamps")
    fits = {x: al.find_knots(f"y ~ {x}", data) for x in ("minute", "time", "unix_s", "unix_ns")}
    minute, time, seconds, nanoseconds = (fit.knots[0] for fit in fits.values())
    assert {round(fit.rss, 5) for fit in fits.values()} == {2.92331}
    assert (round(minute, 4), time.round("s").strftime("%X")) == (24.8323, "09:24:50")
    assert (seconds - data["unix_s"][0]) / 60 == pytest.approx(minute - data["minute"][0])
    assert (nanoseconds - data["unix_ns"][0]) / 6e10 == pytest.approx(minute - data["minute"][0])


@pytest.mark.parametrize("sign", [1, -1])
def test_flat_interval_is_reported(load_case, sign):
    data = load_case("last_point_only")
    fit = al.find_knots("y ~ x", data.assign(x=sign * data["x"]))
    assert round(fit.rss, 7) == 0.0013033
    assert fit.flat_stretches == ((220, 260) if sign > 0 else (-260, -220),)
    assert np.isinf(fit.segments["se"]).tolist() == [False, True][::sign]
    assert "fits equally well" in repr(fit)


def test_all_knots_tie_on_exact_line():
    fit = al.find_knots("y ~ x", {"x": range(10), "y": np.arange(10) / 3})
    assert fit.flat_stretches == ((0, 9),)
    assert fit.pvalues.isna().all()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"candidates": [0, 99]}, "Every knot in candidates is outside.*from 1.0 to 8.0"),
        ("y ~ x", {"candidates": []}, "Every knot in candidates"),
        ("y ~ x", {"candidates": [3, np.nan]}, "candidates has a missing value"),
        ("y ~ x", {"search_range": (20, None)}, "Every knot in search_range is outside"),
        ("y ~ x", {"search_range": (5, 2)}, "must run from low to high"),
        ("y ~ x", {"search_range": 5}, r"must be \(low, high\)"),
        ("y ~ x", {"min_size": 6}, "needs 11 distinct values of 'x', and there are 10"),
        ("y ~ x", {"min_size": 0}, "min_size must be a whole number"),
        ("y ~ x + poly(x, 2)", {}, "duplicates"),
        ("y ~ x + hinge(x, 4)", {"candidates": [4]}, "duplicate every possible bend"),
    ],
)
def test_impossible_searches_raise_input_error(formula, options, message):
    data = {"x": np.arange(10), "y": np.sin(np.arange(10))}
    with pytest.raises(ValueError, match=message):
        al.find_knots(formula, data, **options)
