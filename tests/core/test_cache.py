import numpy as np
import pandas as pd
import pytest

import analysis_lib as al
from analysis_lib.core import cache
from analysis_lib.core.cache import ArrayCache, hash_arrays


def test_cache_evicts_least_recently_used_entry_and_skips_oversized_one():
    arrays = ArrayCache(20_000)
    first = arrays.get_or_compute("first", lambda: np.zeros(1000))
    second = arrays.get_or_compute("second", lambda: np.zeros(1000))
    assert arrays.get_or_compute("large", lambda: np.zeros(10_000)).size == 10_000
    assert arrays.get_or_compute("first", lambda: np.ones(1)) is first
    arrays.get_or_compute("third", lambda: np.zeros(1000))
    assert arrays.get_or_compute("second", lambda: np.ones(1)) is not second
    with pytest.raises(ValueError, match="read-only"):
        first[0] = 1


def test_hash_distinguishes_shapes_and_types():
    zeros = np.zeros(4)
    keys = map(hash_arrays, [zeros, zeros.copy(), zeros.reshape(2, 2), zeros.astype(np.int64)])
    assert len(set(keys)) == 3


@pytest.mark.slow
def test_analysis_is_independent_of_cache_contents(monkeypatch):
    rng, x = np.random.default_rng(0), np.arange(40.0)
    columns = {"x": x, "y": 0.3 * np.maximum(x - 25, 0) + rng.normal(size=40)}
    table = pd.DataFrame(columns | {"z": rng.normal(size=40), "w": rng.uniform(1, 3, 40)})
    calls = [
        ("y ~ x", table, {}),
        ("y ~ x", table.assign(y=table["z"]), {}),
        ("y ~ x + z", table, {}),
        ("y ~ x", table, {"weights": "w"}),
        ("y ~ x", table, {"search_range": (5, 20)}),
    ]

    def run_analyses():
        return [
            al.analyse_breakpoint(formula, data, n_resamples=199, rng=1, **options).summary
            for formula, data, options in calls
        ]

    expected = run_analyses()
    for shared in (cache.FACTORIZATIONS, cache.NULL_STATISTICS):
        monkeypatch.setattr(shared, "get_or_compute", lambda key, compute: compute())
    assert run_analyses() == expected
