"""Several knots, and steps, against a separate least-squares fit of every arrangement."""

import numpy as np
import pandas as pd
import pytest

import analysis_lib as al
from analysis_lib.data.design import build_design
from analysis_lib.search import branch_and_bound, multiple_knots
from analysis_lib.search.knots import build_candidates
from analysis_lib.search.lower_bounds import LowerBounds

SEARCH_KINDS = [(1, True), (2, False), (2, True), (3, False), (3, True)]


@pytest.mark.parametrize(("n_knots", "jumps"), SEARCH_KINDS)
@pytest.mark.parametrize("seed", range(12))
def test_find_knots_matches_brute_force(
    seed, n_knots, jumps, monkeypatch, make_random_frame, compute_brute_force_rss
):
    # Small problems are otherwise enumerated outright, and the pruning would go untested.
    monkeypatch.setattr(branch_and_bound, "_MIN_BATCH_SIZE", 1)
    monkeypatch.setattr(multiple_knots, "_MAX_SMALL_CANDIDATES", 0)
    rng = np.random.default_rng([seed, n_knots, jumps])
    frame, formula = make_random_frame(rng, 10 if (n_knots, jumps) == (3, False) else 18)
    x = frame["x"]
    options = [
        {},
        {"min_size": 3},
        {"search_range": tuple(np.quantile(x, [0.1, 0.9]) + rng.normal(0, 0.1, 2))},
        {"candidates": np.append(rng.uniform(0, x.max() + 1, 8), rng.choice(x, 8))},
    ][seed % 4]
    expected = compute_brute_force_rss(frame, n_knots, jumps, **options)
    fit = al.find_knots(formula, frame, n_knots=n_knots, jumps=jumps, weights="w", **options)
    assert fit.rss == pytest.approx(expected, rel=1e-8)
    if "candidates" in options:
        assert set(fit.knots) <= set(options["candidates"])
    elif jumps and not options:
        assert set(fit.knots) <= set(x)


@pytest.mark.parametrize(("n_knots", "jumps"), SEARCH_KINDS[1:])
@pytest.mark.parametrize("seed", range(6))
def test_lower_bound_never_exceeds_rss_inside_box(seed, n_knots, jumps, make_random_frame):
    rng = np.random.default_rng([seed, n_knots, jumps])
    frame, formula = make_random_frame(rng, 300)
    design = build_design(formula, frame, weights="w")
    hinges, candidates = build_candidates(design, n_knots, jumps)
    lower_bounds = LowerBounds(design, hinges.linear, candidates)
    inner = np.sort(rng.integers(len(candidates.low), size=(n_knots, 3000)), axis=0)
    inner = inner[:, candidates.is_feasible(inner, inner)]
    exact = lower_bounds.compute_bounds(inner, 2 * lower_bounds.total)
    for i in np.flatnonzero(np.isfinite(exact.rss))[:3]:
        knots = design.axis.decode_all(exact.knots[:, i])
        known = al.fit_piecewise(formula, frame, knots=knots, jumps=jumps, weights="w")
        assert exact.rss[i] == pytest.approx(known.rss, rel=1e-7)

    parent = np.arange(len(lower_bounds.first))
    parent[lower_bounds.children[:, len(candidates.low) :]] = np.arange(
        len(candidates.low), len(parent)
    )
    outer, is_fitted = inner, np.isfinite(exact.rss)
    for _ in range(12):
        outer = np.where(rng.random(outer.shape) < 0.6, parent[outer], outer)
        bounds = lower_bounds.compute_bounds(outer, 2 * lower_bounds.total).rss
        assert (bounds <= exact.rss + 1e-10 * lower_bounds.total)[is_fitted].all()


def test_find_knots_matches_two_knots_case(load_case):
    data = load_case("two_knots")
    fit = al.find_knots("y ~ x", data, n_knots=2)
    assert fit.knots == pytest.approx((8.6836, 10.1548), abs=5e-5)
    assert fit.rss == pytest.approx(31.32299, abs=5e-6)
    assert al.find_knots("y ~ x", data.sample(frac=1, random_state=0), n_knots=2).knots == fit.knots
    assert fit.pvalues.filter(like="change").isna().all()


def test_find_knots_matches_level_shift_case(load_case):
    data = load_case("level_shift")
    step = al.find_knots("y ~ x", data, jumps=True)
    assert (step.knots, step.flat_stretches) == ((23,), ((23, 24),))
    assert step.rss == pytest.approx(35.965, abs=5e-4)
    assert al.find_knots("y ~ x", data).rss == pytest.approx(128.45, abs=5e-3)


@pytest.mark.parametrize("jumps", [False, True])
def test_find_knots_returns_dates_for_dates(load_case, jumps):
    data = load_case("timestamps")
    fits = [
        al.find_knots(f"y ~ {x}", data, n_knots=2, jumps=jumps)
        for x in ("minute", "time", "unix_ns")
    ]
    assert [fit.rss for fit in fits] == pytest.approx([fits[0].rss] * 3, rel=1e-9)
    start = pd.Timestamp(data["time"][0]) - pd.Timedelta(minutes=data["minute"][0])
    minutes = [(knot - start) / pd.Timedelta(minutes=1) for knot in fits[1].knots]
    assert minutes == pytest.approx(fits[0].knots, abs=1e-6)


def test_find_knots_recovers_knots_from_exact_data():
    x = np.linspace(0, 10, 500)
    y = np.interp(x, [0, 2.345, 5, 8.01, 10], [0, 3, -1, 2, 2])
    fit = al.find_knots("y ~ x", {"x": x, "y": y}, n_knots=3)
    assert fit.knots == pytest.approx((2.345, 5, 8.01), abs=1e-9)
    assert fit.perfect


def test_redundant_knot_has_flat_interval():
    x = np.arange(2000.0)
    assert al.find_knots("y ~ x", {"x": x, "y": 2 * x}, n_knots=3).flat_stretches
    fit = al.find_knots("y ~ x", {"x": x, "y": np.abs(x - 700.5)}, n_knots=2)
    assert fit.perfect
    assert fit.flat_stretches


def test_two_bends_bracket_gap_of_step():
    x = np.arange(40.0)
    y = 50 * (x > 23) + np.random.default_rng(0).normal(size=40) * (np.abs(x - 23.5) > 1)
    fit = al.find_knots("y ~ x", {"x": x, "y": y}, n_knots=2)
    assert fit.rss <= al.find_knots("y ~ x", {"x": x, "y": y}, jumps=True).rss * (1 + 1e-12)
    assert fit.knots == pytest.approx((23, 24), abs=0.05)


@pytest.mark.parametrize(("n_knots", "jumps"), SEARCH_KINDS)
@pytest.mark.parametrize("offset", [1e-15, 1e-8])
def test_near_ties_do_not_increase_rss(n_knots, jumps, offset):
    rng = np.random.default_rng(3)
    x = np.repeat(np.arange(1.0, 16), 2)
    near, y = x * (1 + offset * np.tile([0, 1], 15)), rng.normal(size=30)
    exact, near_fit = (
        al.find_knots("y ~ x", {"x": values, "y": y}, n_knots=n_knots, jumps=jumps)
        for values in (x, near)
    )
    assert near_fit.rss <= exact.rss * (1 + 1e-6)
    assert offset > 1e-12 or near_fit.rss == pytest.approx(exact.rss)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_knots": 0}, "n_knots must be a whole number from 1 to 30"),
        ({"n_knots": 31}, "n_knots must be a whole number from 1 to 30"),
        ({"n_knots": 3, "min_size": 6}, "needs 21 distinct values of 'x', and there are 20"),
        ({"jumps": True, "min_size": 11}, "needs 22 distinct values"),
        ({"n_knots": 2, "candidates": [5]}, "candidates leaves no room for 2 knots"),
        ({"n_knots": 2, "candidates": []}, "candidates leaves no room for 2 knots"),
        ({"n_knots": 2, "search_range": (5.2, 5.8)}, "search_range leaves no room for 2 knots"),
        ({"jumps": True, "search_range": (30, 40)}, "search_range leaves no room for 1 step"),
        ({"jumps": "no"}, "jumps must be True or False"),
    ],
)
def test_find_knots_rejects_infeasible_options(options, message):
    data = {"x": np.arange(20.0), "y": np.random.default_rng(0).normal(size=20)}
    with pytest.raises(al.InputError, match=message):
        al.find_knots("y ~ x", data, **options)


def test_find_knots_rejects_too_many_positions_for_three_knots():
    x = np.arange(200_100.0)
    with pytest.raises(al.InputError, match=r"limited to 200,000 positions.* candidates"):
        al.find_knots("y ~ x", {"x": x, "y": np.sin(x)}, n_knots=3, jumps=True)


@pytest.mark.parametrize(("formula", "is_local"), [("y ~ x", False), ("y ~ x + z", True)])
def test_find_knots_finishes_by_other_search_after_box_limit(formula, is_local, monkeypatch):
    rng, x = np.random.default_rng(0), np.arange(300.0)
    y = np.interp(x, [0, 70.3, 150.6, 220.2, 299], [0, 9, 0, 9, 0]) + rng.normal(size=300)
    data = {"x": x, "y": y, "z": rng.normal(size=300)}
    expected = al.find_knots(formula, data, n_knots=3)
    monkeypatch.setattr(branch_and_bound, "MAX_BOXES", 1)
    monkeypatch.setattr(branch_and_bound, "MAX_BOXES_PER_VALUE", 0)
    actual = al.find_knots(formula, data, n_knots=3)
    assert actual.knots == pytest.approx(expected.knots)
    assert (expected.is_local_optimum, actual.is_local_optimum) == (False, is_local)
    assert ("too large to prove" in " ".join(repr(actual).split())) == is_local


def test_clear_step_has_standard_errors_of_known_step():
    x = np.arange(60.0)
    data = {"x": x, "y": 20 * (x > 30) + np.random.default_rng(0).normal(size=60)}
    searched = al.find_knots("y ~ x", data, jumps=True)
    known = al.fit_piecewise("y ~ x", data, knots=30, jumps=True)
    np.testing.assert_allclose(searched.bse / searched.sigma, known.bse / known.sigma)


def test_intervals_cover_when_step_position_is_uncertain():
    # Treated as known, the same steps give a coverage of about 0.58 for the slope. The band
    # is judged on its average over x: right beside so weak a step, no band of this kind covers.
    x, rng, covered = np.linspace(0, 1, 60), np.random.default_rng(0), []
    for _ in range(100):
        fit = al.find_knots("y ~ x", {"x": x, "y": (x > 0.4) + rng.normal(size=60)}, jumps=True)
        slope, bands = fit.segments.iloc[0], fit.bands()
        inside = (bands["mean_low"] < (x > 0.4)) & (bands["mean_high"] > (x > 0.4))
        covered.append([slope["low"] < 0 < slope["high"], inside.mean()])
    assert (np.mean(covered, axis=0) > 0.88).all()


def test_bend_before_last_point_has_flat_interval():
    x = np.arange(30.0)
    y = np.abs(x - 10.4) + 40 * (x == 29) + np.random.default_rng(0).normal(0, 0.1, 30)
    fit = al.find_knots("y ~ x", {"x": x, "y": y}, n_knots=2)
    assert fit.flat_stretches == ((28, 29),)
    assert al.fit_piecewise(
        "y ~ x", {"x": x, "y": y}, knots=[fit.knots[0], 28.7]
    ).rss == pytest.approx(fit.rss)
