"""Confidence sets and regions are what their tests accept, whatever their shape."""

import numpy as np
import pytest

import analysis_lib as al
from analysis_lib.inference.conditional_lr.intervals import find_accepted_intervals
from analysis_lib.search.hinge_scan import HINGE_SHAPES


def test_find_accepted_intervals_refines_between_initial_knots():
    def compute_pvalues(t):
        return 0.051 * np.exp(-((t - 2.3) ** 2)) + (t > 6) * (0.049 + 0.1 * (t - 8.37) ** 2)

    piece, hole = np.sqrt(np.log(0.051 / 0.05)), 0.1
    expected = [[2.3 - piece, 2.3 + piece], [6, 8.37 - hole], [8.37 + hole, np.inf]]
    result = find_accepted_intervals(compute_pvalues, np.arange(11.0), 0.05, 1e-9)
    assert result == pytest.approx(np.array(expected), abs=1e-6)


def test_confidence_set_matches_dense_grid():
    observed_shapes, grid = set(), np.linspace(-3, 13, 801)
    for seed in range(60):
        rng, n, shape = (
            np.random.default_rng(seed),
            (5, 8, 25)[seed // 3 % 3],
            HINGE_SHAPES[seed % 3],
        )
        x = rng.uniform(0, 10, n)
        y = rng.standard_normal(n) + rng.choice([0.3, 1, 30]) * abs(x - 4) + 1.5 * np.sin(x)
        formula = "y ~ x" + " + 0" * (shape != "line-line" and seed % 4 == 0)
        fit = al.fit_broken_line(formula, {"x": x, "y": y}, shape=shape)
        for method in ("clr", "af"):
            low, high = np.array(fit.confidence_set(0.9, method=method)).T[:, :, None]
            accepted = fit.sample.compute_pvalues(method, fit.axis.encode(grid)) > 0.1
            assert (((low <= grid) & (grid <= high)).any(axis=0) == accepted).all()
            observed_shapes.add((len(low) > 1, bool(np.isinf([low, high]).any())))
    assert observed_shapes >= {(False, False), (False, True), (True, True)}


def test_confidence_set_finds_two_narrow_intervals():
    x = np.linspace(-1, 1, 4001)
    noise = np.random.default_rng(0).standard_normal(len(x))
    y = np.clip(x, -0.3, 0.3) + 0.01 * (noise - noise[::-1])  # odd, so two knots fit alike
    (a, b), (c, d) = al.fit_broken_line("y ~ x", {"x": x, "y": y}).confidence_set()
    assert (a, b) == pytest.approx((-d, -c), abs=1e-4)
    assert 0 < d - c < 0.1


@pytest.mark.parametrize("noise", [1e-2, 1e-8])
def test_confidence_set_ends_are_accurate_at_low_noise(noise):
    x = np.arange(20.0)
    y = abs(x - 7.3) + noise * np.random.default_rng(1).standard_normal(20)
    fit = al.fit_broken_line("y ~ x", {"x": x, "y": y})
    (ends,) = fit.confidence_set()
    assert [fit.pvalue(end) for end in ends] == pytest.approx([0.05, 0.05], rel=1e-3)


@pytest.mark.parametrize("method", ["clr", "af"])
@pytest.mark.parametrize("shape", HINGE_SHAPES)
def test_region_boundary_has_joint_pvalue_at_level(shape, method):
    fit = al.fit_broken_line("mpg ~ wt + hp", al.load_dataset("mtcars"), shape=shape)
    region = fit.confidence_region(0.9, method=method)
    assert list(region) == ["knot", "height_low", "height_high"]
    for knot, low, high in region.to_numpy()[5:-5:9]:
        pvalues = [fit.pvalue(knot, height, method=method) for height in (low, high)]
        assert pvalues == pytest.approx([0.1, 0.1], rel=2e-3)


def test_region_reports_unbounded_knot_set(load_case):
    table = load_case("straight_line")
    region = al.fit_broken_line("y ~ x", table).confidence_region(method="af", level=0.99)
    assert region.attrs["knot_set"] == [(-np.inf, np.inf)]
    assert region["knot"].min() < table["x"].min() < table["x"].max() < region["knot"].max()


def test_region_heights_are_nan_outside_knot_set(load_case):
    fit = al.fit_broken_line("y ~ x", load_case("mostly_zero_x"))
    inside, outside = fit.confidence_region(knots=[fit.knot, -5]).to_numpy()[:, 1:]
    assert inside[0] < fit.height < inside[1]
    assert np.isnan(outside).all()
