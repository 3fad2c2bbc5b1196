"""The profile search, against published fits and against brute force with independent fitters."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special

import analysis_lib as al
from analysis_lib.search import profile

CASES = Path(__file__).parents[1] / "cases"
GLM_FAMILIES = {"poisson": sm.families.Poisson(), "binomial": sm.families.Binomial()}


@pytest.mark.parametrize(
    ("case", "formula", "options", "knots", "rss"),
    [
        (
            "fertiliser",
            "quadratic_plateau ~ nitrogen + C(block)",
            {"shape": "quadratic-threshold"},
            [167.965],
            2.10256,
        ),
        ("ramp_between_plateaus", "y ~ x", {"n_knots": 2}, [36.276, 66.141], 1.4067),
        (
            "ramp_between_plateaus",
            "y ~ x",
            {"shape": "threshold-line-threshold"},
            [36.153, 64.839],
            1.5542,
        ),
        (
            "building_energy",
            "kwh ~ temperature",
            {"shape": "line-threshold-line"},
            [12.174, 19.576],
            136221.2,
        ),
    ],
)
def test_shape_matches_exhaustive_search(case, formula, options, knots, rss):
    fit = al.find_knots(formula, pd.read_csv(CASES / f"{case}.csv"), **options)
    assert_allclose(fit.knots, knots, atol=1e-3)  # the references have three decimals
    assert fit.rss == pytest.approx(rss, rel=4e-5)  # and at least five digits


def test_huber_loss_resists_outlier_peaks_and_is_global_optimum():
    data = pd.read_csv(CASES / "spectrum_with_outlier_peaks.csv")
    fit, x = al.find_knots("y ~ x", data, loss="huber"), data["x"].to_numpy()
    assert fit.knots[0] == pytest.approx(-1.3, abs=0.05)
    assert (fit.segments["low"] < [-0.3, -2]).all() & (fit.segments["high"] > [-0.3, -2]).all()

    def compute_deviance(knot):
        model = sm.RLM(data["y"], np.c_[x**0, x, (x - knot).clip(0)])
        residuals = model.fit(update_scale=False, start_scale=fit.model.scale).resid
        return 2 * fit.model.scale**2 * model.M.rho(residuals / fit.model.scale).sum()

    assert compute_deviance(fit.knots[0]) == pytest.approx(fit.deviance, rel=1e-6)
    knots = [*np.sort(x)[2:-2:8], fit.knots[0] - 0.002, fit.knots[0] + 0.002]
    assert fit.deviance <= min(map(compute_deviance, knots))


def test_down_syndrome_matches_profile_over_r_glm():
    data = al.load_dataset("down_syndrome")
    fit = al.find_knots("cases ~ age", data, family="binomial", trials="births")
    assert fit.knots[0] == pytest.approx(31.0812, abs=5e-5)
    assert_allclose([fit.deviance, *fit.params[1:]], [43.93868, -0.01341, 0.27422], atol=5e-6)


def simulate_counts(seed, family, row_count):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(0, 10, row_count).round(1 + seed % 2), rng.normal(size=row_count)
    predictor = 0.3 * z + seed % 3 * 0.4 * np.sin(x)
    if family == "poisson":
        return pd.DataFrame({"x": x, "z": z, "y": rng.poisson(4 * np.exp(predictor))})
    return pd.DataFrame({"x": x, "z": z, "y": rng.binomial(1, special.expit(predictor))})


def compute_glm_deviance(data, family, knots, jumps=False):
    x = data["x"].to_numpy()
    columns = [
        x**0,
        x,
        data["z"],
        *((x - t).clip(0) for t in knots),
        *(x > t for t in knots if jumps),
    ]
    return (
        sm.GLM(data["y"].to_numpy(), np.column_stack(columns), GLM_FAMILIES[family]).fit().deviance
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("family", GLM_FAMILIES)
@pytest.mark.parametrize("jumps", [False, True])
def test_one_knot_is_never_worse_than_statsmodels_profile(seed, family, jumps):
    data = simulate_counts(seed, family, 120)
    fit = al.find_knots("y ~ x + z", data, family=family, jumps=jumps, min_size=10)
    values = np.unique(data["x"])
    knots = values[9:-10] if jumps else [*values[9:-9], *np.linspace(values[9], values[-10], 40)]
    assert fit.deviance <= min(compute_glm_deviance(data, family, [t], jumps) for t in knots) + 1e-7
    assert fit.deviance == pytest.approx(compute_glm_deviance(data, family, fit.knots, jumps))
    assert values[9] <= fit.knots[0] <= values[-10]


@pytest.mark.parametrize(("n_knots", "jumps"), [(2, False), (3, False), (2, True), (4, False)])
def test_several_knots_are_best_set_of_candidates(n_knots, jumps):
    data, candidates = simulate_counts(1, "poisson", 100), np.arange(1.5, 9)
    options = {"n_knots": n_knots, "jumps": jumps, "candidates": candidates}
    fit = al.find_knots("y ~ x + z", data, family="poisson", **options)
    sets = list(combinations(candidates, n_knots))
    deviances = [compute_glm_deviance(data, "poisson", knots, jumps) for knots in sets]
    assert fit.knots == sets[np.argmin(deviances)]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "options",
    [
        {"family": "poisson"},
        {"family": "poisson", "jumps": True},
        {"family": "poisson", "n_knots": 2},
        {"shape": "line-threshold-line"},
        {"shape": "threshold-line-threshold", "weights": np.arange(1, 51)},
    ],
    ids=lambda options: str(list(options.values())[:1] + list(options)[1:]),
)
def test_coarse_first_grid_reaches_exhaustive_optimum(monkeypatch, seed, options):
    data = simulate_counts(seed, "poisson", 50)
    exhaustive = al.find_knots("y ~ x + z", data, **options)
    monkeypatch.setattr(profile, "_BEND_BUDGET", 2**9)
    monkeypatch.setattr(profile, "_GENERAL_BUDGET", 2**9)
    coarse = al.find_knots("y ~ x + z", data, **options)
    assert coarse.deviance == pytest.approx(exhaustive.deviance, rel=1e-8)


@pytest.mark.parametrize("shape", ["line-threshold", "threshold-line"])
def test_threshold_shape_matches_fit_broken_line(shape):
    cars = al.load_dataset("mtcars")
    fit = al.find_knots("mpg ~ wt + hp", cars, shape=shape, weights="qsec")
    expected = al.fit_broken_line("mpg ~ wt + hp", cars, shape=shape, weights="qsec")
    assert fit.rss == pytest.approx(expected.rss)
    assert_allclose(fit.segments["slope"], expected.slopes, atol=1e-9)


def test_many_knots_in_counts_are_found():
    x, knots = np.arange(140.0), np.arange(20, 140, 20)
    y = np.random.default_rng(0).poisson(200 * np.exp(np.abs(x % 40 - 20) / 20))
    fit = al.find_knots("y ~ x", {"x": x, "y": y}, family="poisson", n_knots=6)
    assert_allclose(fit.knots, knots, atol=1)
    assert (
        fit.deviance
        <= al.fit_piecewise("y ~ x", {"x": x, "y": y}, knots=knots, family="poisson").deviance
    )


@pytest.mark.parametrize("options", [{"family": "poisson"}, {"loss": "huber"}], ids=str)
def test_result_is_invariant_to_row_order_and_units(options):
    data = simulate_counts(2, "poisson", 60)
    fit = al.find_knots("y ~ x + z", data, **options)
    moved = data.assign(x=1e9 + 1e3 * data["x"], z=1e6 + data["z"]).sample(frac=1, random_state=0)
    other = al.find_knots("y ~ x + z", moved, **options)
    assert (other.knots[0] - 1e9) / 1e3 == pytest.approx(fit.knots[0], abs=1e-4)
    assert other.deviance == pytest.approx(fit.deviance, rel=1e-6)


def test_unidentified_knot_is_reported_as_interval():
    data = {"x": np.arange(10.0), "y": [20, 21, 19, 22, 20, 21, 19, 20, 18, 90]}
    assert al.find_knots("y ~ x", data, family="poisson").flat_stretches == ((8, 9),)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": "plateau"}, "shape must be one of"),
        ({"loss": "absolute"}, "loss must be one of"),
        ({"shape": "line-threshold", "n_knots": 2}, "has 1 knot, not 2"),
        ({"shape": "line-threshold", "jumps": True}, "is continuous"),
        ({"loss": "huber", "min_size": 30}, "Too few points"),
        ({"shape": "line-threshold-line", "search_range": (50, 60)}, "search_range leaves no room"),
        ({"loss": "huber", "candidates": [0, 99]}, "candidates leaves no room"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(al.InputError, match=message):
        al.find_knots("mpg ~ wt", al.load_dataset("mtcars"), **options)
