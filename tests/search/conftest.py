"""An exhaustive search, and ill-conditioned random data, for the tests of several knots."""

from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest

import analysis_lib as al


@pytest.fixture
def compute_brute_force_rss():
    return _compute_brute_force_rss


@pytest.fixture
def make_random_frame():
    return _make_random_frame


def _compute_brute_force_rss(
    frame, n_knots, jumps, candidates=None, search_range=(-np.inf, np.inf), min_size=2
):
    """The least RSS. A joined knot is on a value of x, or where free lines cross in a gap."""
    x, root_weights = frame["x"].to_numpy(), np.sqrt(frame["w"].to_numpy())
    y, values = frame["y"].to_numpy() * root_weights, np.unique(x)
    fixed_columns = [np.ones(len(x)), x, *frame.filter(like="z").to_numpy().T]
    points = np.unique([*values, *search_range] if candidates is None else candidates)
    points = [t for t in points if search_range[0] <= t <= search_range[1] and np.isfinite(t)]
    gaps = list(pairwise(points)) if candidates is None and not jumps else []
    best_rss = np.inf
    for intervals in combinations(sorted([(t, t) for t in points] + gaps), n_knots):
        knots = [(low + high) / 2 for low, high in intervals]
        starts = np.searchsorted(values, [-np.inf, *knots], side="right" if jumps else "left")
        if (np.searchsorted(values, [*knots, np.inf], side="right") - starts).min() < min_size:
            continue
        free = [j for j, (low, high) in enumerate(intervals) if jumps or low < high]
        columns = [np.maximum(x - t, 0) for t in knots] + [x > knots[j] for j in free]
        matrix = np.column_stack(columns + fixed_columns) * root_weights[:, None]
        beta, _, rank, _ = np.linalg.lstsq(matrix, y, rcond=1e-11)
        is_valid = jumps or all(
            abs(beta[n_knots + i]) <= abs(beta[j]) * (intervals[j][1] - knots[j])
            for i, j in enumerate(free)
        )
        if rank == matrix.shape[1] and is_valid:
            best_rss = min(best_rss, np.sum((y - matrix @ beta) ** 2))
    return best_rss


def _make_random_frame(rng, value_count, max_covariates=2):
    """Uneven, tied x with heavy-tailed y, weights w and covariates z*; and its formula."""
    values = np.cumsum(rng.choice([0.01, 0.3, 1, 4], value_count, p=[0.1, 0.3, 0.5, 0.1]))
    x = np.append(values, rng.choice(values, rng.choice([5, value_count])))
    y = rng.standard_t(4, len(x)) * rng.choice([0.05, 1, 5])
    for knot in rng.uniform(x.min(), x.max(), rng.integers(4)):
        y += rng.normal() * np.maximum(x - knot, 0) + rng.choice([0, 5]) * (x > knot)
    covariates = [rng.normal(size=len(x)), x > np.median(x), np.sin(x), x * rng.random(len(x))]
    frame = pd.DataFrame({"x": x, "y": y, "w": rng.uniform(0.1, 5, len(x)) ** rng.integers(2)})
    for i in rng.permutation(4)[: rng.integers(max_covariates + 1)]:
        frame[f"z{i}"] = covariates[i] * 1.0
        frame["y"] += 3 * covariates[i]
    return frame, al.make_formula("y", "x", *frame.filter(like="z"))
