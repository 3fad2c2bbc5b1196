"""Four or more knots, against exhaustive search, branch and bound, and known truths."""

import numpy as np
import pandas as pd
import pytest

import analysis_lib as al
from analysis_lib.search import envelope, multiple_knots


def simulate_zigzag(row_count, knot_count, amplitude, seed=0):
    """Noise of SD 1 about a zigzag with evenly spaced knots, and those knots."""
    rng, corners = np.random.default_rng(seed), np.linspace(0, 100, knot_count + 2)
    x, z = np.sort(rng.uniform(0, 100, row_count)), rng.normal(size=row_count)
    y = amplitude * np.interp(x, corners, np.arange(len(corners)) % 2) + rng.normal(size=row_count)
    return pd.DataFrame({"x": x, "y": y, "z": z}), corners[1:-1]


@pytest.mark.parametrize("jumps", [False, True])
@pytest.mark.parametrize("seed", range(16))
def test_find_knots_matches_brute_force_on_candidates(
    seed, jumps, monkeypatch, make_random_frame, compute_brute_force_rss
):
    monkeypatch.setattr(envelope, "_MIN_PRUNED_COUNT", 2)  # small problems otherwise skip pruning
    rng, knot_count = np.random.default_rng([seed, jumps]), 4 + (seed % 4 == 0)
    frame, formula = make_random_frame(rng, 16 + jumps, max_covariates=2 * (seed >= 10))
    x = frame["x"]
    options = {"candidates": x} | [
        {},
        {"min_size": 3},
        {"search_range": (x.min() + 0.5, x.max() - 0.5)},
        {"candidates": np.append(rng.uniform(0, x.max(), 7), np.unique(x)[1::2])},
    ][seed % 4]
    expected = compute_brute_force_rss(frame, knot_count, jumps, **options)
    fit = al.find_knots(formula, frame, n_knots=knot_count, jumps=jumps, weights="w", **options)
    assert fit.rss == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("jumps", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_dynamic_programming_matches_branch_and_bound(seed, jumps, monkeypatch, make_random_frame):
    frame, formula = make_random_frame(np.random.default_rng(seed), 200, max_covariates=0)
    options = {"n_knots": 3, "jumps": jumps, "candidates": frame["x"], "min_size": 2 + seed % 3}
    actual = al.find_knots(formula, frame, weights="w", **options).rss
    monkeypatch.setattr(multiple_knots, "_MAX_SMALL_CANDIDATES", 0)
    assert actual == pytest.approx(al.find_knots(formula, frame, weights="w", **options).rss, 1e-9)


def test_prune_quadratics_preserves_lower_envelope():
    rng = np.random.default_rng(0)
    group, heights = rng.integers(5, size=2000), np.linspace(-6, 6, 601)
    # Rounding makes exact duplicates, equal curvatures and curvatures of zero.
    minimum, centre = rng.uniform(0, 4, 2000).round(), rng.normal(0, 2, 2000).round(1)
    curvature = rng.uniform(0, 8, 2000).round() * (minimum < 4) + (minimum < 4)
    kept = envelope.prune_quadratics(group, minimum, centre, curvature, np.full(2000, 9.0))
    values = minimum[:, None] + curvature[:, None] * (heights - centre[:, None]) ** 2
    assert len(kept) < 400
    for label in range(5):
        expected = values[group == label].min(axis=0)
        np.testing.assert_allclose(values[kept[group[kept] == label]].min(axis=0), expected)


@pytest.mark.parametrize("seed", range(4))
def test_refined_bends_cannot_be_improved_by_moving_one_knot(seed):
    data, _ = simulate_zigzag(60, 5, amplitude=6, seed=seed)
    fit = al.find_knots("y ~ x", data, n_knots=5)
    assert fit.rss <= al.find_knots("y ~ x", data, n_knots=5, candidates=data["x"]).rss
    for shift in np.vstack([np.eye(5), -np.eye(5)]) * 1e-3:
        assert al.fit_piecewise("y ~ x", data, knots=fit.knots + shift).rss >= fit.rss - 1e-9


def test_find_knots_recovers_twenty_bends_from_exact_data():
    rng, x = np.random.default_rng(0), np.arange(300.0)
    knots = np.linspace(14, 285, 20) + rng.uniform(-3, 3, 20)
    y = np.interp(x, [0, *knots, 299], np.arange(22) % 2 + rng.uniform(0, 0.5, 22))
    fit = al.find_knots("y ~ x", {"x": x, "y": y}, n_knots=20)
    assert fit.knots == pytest.approx(knots, abs=1e-7)


def test_find_knots_recovers_twenty_steps():
    x = np.arange(420)
    y = 12 * (x // 20 % 2) + np.random.default_rng(0).normal(size=len(x))
    fit = al.find_knots("y ~ x", {"x": x, "y": y}, n_knots=20, jumps=True)
    assert fit.knots == pytest.approx(range(19, 419, 20))


@pytest.mark.parametrize("jumps", [False, True])
def test_coarse_to_fine_search_matches_exact_search_on_clear_knots(jumps, monkeypatch):
    data, _ = simulate_zigzag(700, 5, amplitude=8)
    data["y"] += 6 * jumps * (data["x"] // (100 / 6))
    expected = al.find_knots("y ~ x", data, n_knots=5, jumps=jumps).rss
    monkeypatch.setattr(multiple_knots, "_get_exact_limit", lambda points: 0)
    assert al.find_knots("y ~ x", data, n_knots=5, jumps=jumps).rss == pytest.approx(expected)


@pytest.mark.parametrize("jumps", [False, True])
def test_alternating_search_matches_enumeration_with_covariates(jumps, monkeypatch):
    data, _ = simulate_zigzag(30, 4, amplitude=10)
    data["y"] += 5 * data["z"]
    options = {"n_knots": 4, "jumps": jumps, "candidates": data["x"]}
    expected = al.find_knots("y ~ x + z", data, **options).rss
    monkeypatch.setattr(multiple_knots, "_MAX_ENUMERATED_ELEMENTS", 0)
    assert al.find_knots("y ~ x + z", data, **options).rss == pytest.approx(expected)


def test_find_knots_is_invariant_to_row_order_and_units():
    data, _ = simulate_zigzag(80, 6, amplitude=4)
    expected = np.array(al.find_knots("y ~ x", data, n_knots=6).knots)
    moved = data.assign(x=1e9 + 1e3 * data["x"], y=1e6 + data["y"] / 100).sample(
        frac=1, random_state=0
    )
    actual = np.array(al.find_knots("y ~ x", moved, n_knots=6).knots)
    np.testing.assert_allclose((actual - 1e9) / 1e3, expected, atol=1e-5)


def test_find_knots_rejects_too_many_rows(monkeypatch):
    monkeypatch.setattr(multiple_knots, "MAX_SEARCH_ELEMENTS", 1000)
    with pytest.raises(al.InputError, match="limited to 100 rows, and there are 101"):
        al.find_knots("y ~ x", simulate_zigzag(101, 4, 1)[0], n_knots=4)


@pytest.mark.parametrize("seed", range(6))
def test_refined_bends_fit_as_well_as_best_on_finer_grid(seed):
    data, _ = simulate_zigzag(40, 6, amplitude=5, seed=seed)
    quarters = np.interp(np.arange(0, 39, 0.25), np.arange(40), data["x"])
    expected = al.find_knots("y ~ x", data, n_knots=6, candidates=quarters).rss
    assert al.find_knots("y ~ x", data, n_knots=6).rss <= expected * (1 + 1e-9)
