"""The formula against simulation, and both against brute force and closed forms."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import analysis_lib as al
from analysis_lib.inference.conditional_lr.heights import HeightTests
from analysis_lib.inference.conditional_lr.simulation import simulate_counts, simulate_pvalue
from analysis_lib.search.hinge_scan import HINGE_SHAPES


def simulate_bend(n, seed, change=1.0, noise=1.0):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(0, 10, n))
    y = change * np.maximum(x - 5, 0) + noise * rng.standard_normal(n)
    return {"x": x, "y": y, "z": rng.standard_normal(n), "w": rng.lognormal(size=n)}


def compute_brute_force_pvalue(x, y, knot, height, known, count=40_000):
    """Condition on the null model's fit, and search a fine grid of knots by QR."""
    sides = [np.minimum(x - knot, 0), np.maximum(x - knot, 0)]
    columns = [c for c in [*sides, *[np.ones_like(x)] * (height is None)] if c.any()]
    null = np.linalg.qr(np.column_stack(columns))[0]
    y = y - (height or 0)
    noise = np.random.default_rng(1).standard_normal((count, len(x)))
    noise -= noise @ null @ null.T
    mean = null @ null.T @ y
    if not known:
        noise *= np.linalg.norm(y - mean) / np.linalg.norm(noise, axis=1, keepdims=True)
    responses = np.vstack([y, mean + noise])
    grid = np.union1d(np.linspace(x[1], x[-2], 150), x[1:-1])
    bases = (np.linalg.qr(np.column_stack([x**0, x, np.maximum(x - t, 0)]))[0] for t in grid)
    best = np.max([((responses @ basis) ** 2).sum(axis=1) for basis in bases], axis=0)
    gain = best - ((responses @ null) ** 2).sum(axis=1)
    return np.mean(gain[1:] >= gain[0])


@pytest.mark.parametrize(
    ("knot", "height", "known"),
    [
        (0, None, False),
        (7.5, None, False),
        (7.5, None, True),
        (9.5, None, False),
        (0, 1.0, False),
        (1.5, 1.9, False),
        (5.5, 4.9, False),
        (5.5, 4.9, True),
    ],
)
def test_simulation_matches_brute_force_within_formula_bound(knot, height, known):
    x, y = np.arange(1.0, 11), np.array([1, 2.5, 2.9, 4.4, 5, 5.2, 6.3, 6.1, 7.4, 7])
    y, height = 3 * y, height and 3 * height
    fit = al.fit_broken_line("y ~ x", {"x": x, "y": y}, variance_known=known)
    expected = compute_brute_force_pvalue(x, y, knot, height, known)
    error = 4 * np.sqrt(expected * (1 - expected) / 40_000)
    simulated = fit.pvalue(knot, height, method="mc", rng=2)
    assert simulated == pytest.approx(expected, abs=error)
    assert fit.pvalue(knot, height) >= expected - error


@pytest.mark.parametrize("seed", range(36))
def test_formula_equals_mean_excursion_count(seed):
    n, shape = (6, 7, 12, 40)[seed % 4], HINGE_SHAPES[seed % 3]
    table = simulate_bend(n, seed, change=(0.5, 2)[seed % 2])
    zero = shape != "line-line" and seed % 5 == 0
    formula = "y ~ x" + " + z" * (seed % 7 < 2) + " + 0" * zero
    weights = "w" if seed % 5 == 1 else None
    fit = al.fit_broken_line(formula, table, shape=shape, weights=weights, variance_known=seed > 26)
    knots = np.linspace(-1, 11, 200)
    knot = knots[np.abs(fit.sample.compute_pvalues("clr", fit.axis.encode(knots)) - 0.07).argmin()]
    hypothesis, first = fit.sample.build_hypotheses(fit.axis.encode(knot)), np.array([0])
    height, (expected,) = (
        None,
        hypothesis.compute_expected_count(first, hypothesis.z, hypothesis.excess),
    )
    if not zero and seed % 2:
        coupling = HeightTests(hypothesis, fit.design, 0 * fit.effects).coupling
        height = fit.sigma, coupling[0]
        (expected,) = hypothesis.compute_joint_pvalues(
            first, np.array([fit.sigma]), coupling, cap=np.inf
        )
    counts = simulate_counts(hypothesis, height, 40_000, rng=seed)
    error = 4 * max(counts.std(), np.sqrt(expected)) / 200
    assert counts.mean() == pytest.approx(expected, abs=error)
    if expected < 0.1:
        assert np.mean(counts > 0) == pytest.approx(expected, abs=0.01 + error)


def test_formula_holds_when_hinge_covariate_splits_path():
    table = simulate_bend(15, 3) | {"x": np.arange(15.0)}
    fit = al.fit_broken_line("y ~ x + hinge(x, 6)", table)
    for knot in (-1, 3.5, 11):
        hypothesis = fit.sample.build_hypotheses(fit.axis.encode(knot))
        (expected,) = hypothesis.compute_expected_count(
            np.array([0]), hypothesis.z, hypothesis.excess
        )
        counts = simulate_counts(hypothesis, None, 40_000, rng=1)
        assert counts.mean() == pytest.approx(expected, abs=4 * counts.std() / 200)


def test_subsampled_path_matches_full_integral():
    fit = al.fit_broken_line("y ~ x", simulate_bend(10_000, 1, change=0.05))
    hypotheses = fit.sample.build_hypotheses(fit.axis.encode(np.linspace(1, 9, 9)))
    cases = np.arange(9), hypotheses.z, hypotheses.excess
    assert hypotheses.compute_expected_count(*cases) == pytest.approx(
        hypotheses.compute_expected_count(*cases, 10**6), 1e-3
    )


def test_pvalue_equals_t_test_with_three_x_values():
    x = np.repeat([0.0, 1, 3], 4)
    table = {"x": x, "y": np.random.default_rng(0).standard_normal(12) + (x == 1)}
    fit = al.fit_broken_line("y ~ x", table)
    expected = al.fit_piecewise("y ~ x", table, knots=1).pvalues["slope change 1"]
    assert fit.pvalue() == pytest.approx(expected)
    assert fit.pvalue(0.5) == fit.pvalue(2) == 1


@pytest.mark.parametrize("noise", [1e-3, 1e-6, 1e-8])
def test_pvalue_converges_to_t_test_as_noise_vanishes(noise):
    fit = al.fit_broken_line("y ~ x", simulate_bend(12, 0, noise=noise))
    knot = fit.knot + 3 * noise
    excess = al.fit_piecewise("y ~ x", simulate_bend(12, 0, noise=noise), knots=knot).rss - fit.rss
    assert fit.pvalue(knot) == pytest.approx(stats.f.sf(8 * excess / fit.rss, 1, 8), rel=1e-3)


def test_pvalue_at_path_vertex_is_invariant_to_noise_scale():
    x, errors = np.arange(10.0), np.random.default_rng(5).standard_normal(10)
    pvalues = [
        al.fit_broken_line("y ~ x", {"x": x, "y": abs(x - 4) + noise * errors}).pvalue(4 - noise)
        for noise in (1e-3, 1e-6, 1e-8)
    ]
    assert pvalues == pytest.approx([pvalues[0]] * 3, rel=2e-3)


def test_monte_carlo_error_matches_spread_over_seeds(load_case):
    fit = al.fit_broken_line("y ~ x", load_case("straight_line"))
    hypothesis = fit.sample.build_hypotheses(fit.design.x[:1])
    runs = [simulate_pvalue(hypothesis, None, 2000, seed) for seed in range(100)]
    spread = np.std([run.pvalue for run in runs])
    assert np.mean([run.mc_error for run in runs]) == pytest.approx(spread, rel=0.25)


def test_simulated_pvalue_is_invariant_to_workers_and_row_order(load_case):
    table, options = load_case("shuffled_ties"), {"method": "mc", "rng": 3, "n_resamples": 20_000}
    expected = al.fit_broken_line("y ~ x", table).pvalue(5, **options)
    with ThreadPoolExecutor(2) as pool:
        fit = al.fit_broken_line("y ~ x", table.sample(frac=1, random_state=1))
        assert fit.pvalue(5, workers=pool, **options) == expected
