"""The scan against a separate least-squares fit at every knot."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis_lib.data.design import build_design
from analysis_lib.search.hinge_scan import HINGE_SHAPES, build_hinge_scan, build_linear_part


def simulate_design(rng, shape, zero):
    n = rng.integers(7, 30)
    x = np.round(rng.gamma(2, 3, n), rng.integers(0, 3))
    x[:4] = [0, 1, 2, 3]
    frame = pd.DataFrame({"x": x, "z": rng.normal(size=n), "y": rng.normal(size=n)})
    root = rng.normal(size=(n, n))
    errors = [{}, {"weights": rng.uniform(0.1, 5, n)}, {"cov": root @ root.T + np.eye(n)}]
    formula = "y ~ x" + rng.choice(["", " + z"]) + " + 0" * (zero and shape != "line-line")
    return build_design(formula, frame, **errors[rng.integers(3)])


def compute_expected_drops(design, shape, knots, whitened):
    linear = design.weighting.whiten(build_linear_part(design, shape)[0].T).T
    sign = -1 if shape == "line-threshold" else 1

    def compute_rss(columns):
        fitted = columns @ np.linalg.lstsq(columns, whitened.T, rcond=1e-11)[0]
        return ((whitened.T - fitted) ** 2).sum(axis=0)

    hinges = design.weighting.whiten(np.maximum(sign * (design.x - knots[:, None]), 0))
    return compute_rss(linear) - np.array(
        [compute_rss(np.column_stack([linear, hinge])) for hinge in hinges]
    )


@given(st.integers(0, 10**6), st.sampled_from(HINGE_SHAPES), st.booleans(), st.sampled_from([1, 5]))
def test_scan_finds_best_knot_and_rss_reduction(seed, shape, zero, batch):
    rng = np.random.default_rng(seed)
    design = simulate_design(rng, shape, zero)
    hinges = build_hinge_scan(design, shape)
    responses = rng.normal(size=(batch, design.n))
    residuals = hinges.linear.compute_residuals(responses)
    grid = np.concatenate([np.linspace(-3, 4, 120), design.x])

    on_grid = compute_expected_drops(design, shape, grid, responses)
    np.testing.assert_allclose(
        hinges.build_points(grid).compute_reductions(residuals), on_grid, atol=1e-8
    )
    np.testing.assert_allclose((hinges.get_directions(grid) @ residuals.T) ** 2, on_grid, atol=1e-8)

    path = hinges.build_path()
    best, along = path.find_best_points(residuals)
    np.testing.assert_allclose(path.compute_max_reduction(residuals), along**2, atol=1e-10)
    np.testing.assert_allclose(
        (best.compute_directions() * residuals).sum(axis=1), along, atol=1e-8
    )
    assert (along**2 >= on_grid.max(axis=0) - 1e-8).all()
    at_best = compute_expected_drops(design, shape, best.low.clip(-1e7, 1e7), responses)
    np.testing.assert_allclose(np.diag(at_best), along**2, atol=1e-5)


@pytest.mark.parametrize(
    "x",
    [
        np.append(np.arange(30.0), 1e7),
        np.append(-1e7, np.arange(30.0)),
        np.concatenate([np.arange(15.0), np.arange(15.0) + 1e-9]),
        10.0 ** np.linspace(-4, 4, 30),
    ],
    ids=["far right", "far left", "near ties", "eight decades"],
)
def test_scan_is_accurate_on_ill_conditioned_x(x):
    rng = np.random.default_rng(1)
    design = build_design("y ~ x", pd.DataFrame({"x": x, "y": rng.normal(size=len(x))}))
    hinges = build_hinge_scan(design)
    residuals = hinges.linear.compute_residuals(design.y[None])
    for knot in design.x[2:-2]:
        # Two tent-shaped columns and a constant span the same model, and are well conditioned.
        tents = [np.interp(design.x, [design.x[0], knot, design.x[-1]], row) for row in np.eye(3)]
        rss = np.linalg.lstsq(np.transpose(tents), design.y)[1][0]
        drop = hinges.build_points(np.array([knot])).compute_max_reduction(residuals)[0]
        assert (residuals**2).sum() - drop == pytest.approx(rss, rel=1e-7)


def test_blocked_path_gives_global_optimum():
    rng = np.random.default_rng(2)
    x = rng.random(40_000)
    hinges = build_hinge_scan(
        build_design("y ~ x", pd.DataFrame({"x": x, "y": rng.normal(size=len(x))}))
    )
    bends = np.maximum(hinges.x - np.array([[0.1], [0.6], [0.95]]), 0)
    residuals = hinges.linear.compute_residuals(1e3 * bends + rng.normal(size=bends.shape))
    best, along = hinges.build_path().find_best_points(residuals)
    np.testing.assert_allclose(best.low, [0.1, 0.6, 0.95], atol=1e-3)
    np.testing.assert_allclose(
        along**2, hinges.build_path().compute_max_reduction(residuals), rtol=1e-12
    )
