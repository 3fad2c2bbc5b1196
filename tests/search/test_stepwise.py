"""Forward selection and exchange on a Gram matrix, against least squares on the columns."""

import numpy as np
import pytest

from analysis_lib.search.stepwise import ExchangeSearch, ForwardSelection


def test_stepwise_searches_match_least_squares():
    rng = np.random.default_rng(2)
    columns, y = rng.normal(size=(9, 30)).cumsum(axis=0), rng.normal(size=30)
    columns /= np.linalg.norm(columns, axis=1, keepdims=True)
    gram, scores, conflicts = columns @ columns.T, columns @ y, np.eye(9, dtype=bool)

    def compute_subset_rss(subset):
        return np.linalg.lstsq(columns[list(subset)].T, y)[1][0]

    lowest = min(compute_subset_rss((i, j)) for i in range(9) for j in range(i))
    selection = ForwardSelection(gram[None], conflicts, starts_from_pair=True)
    reductions = selection.compute_reductions(scores[None, None], 9)[0, 0]
    assert y @ y - reductions[[1, 8]] == pytest.approx([lowest, compute_subset_rss(range(9))])
    search = ExchangeSearch(gram, scores, conflicts, np.zeros(9), y @ y, 30)
    for _ in range(3):
        search.add_column()
    assert search.rss == pytest.approx(compute_subset_rss(search.selected))
    exchanges = [
        np.where(np.arange(3) == i, j, search.selected) for i in range(3) for j in range(9)
    ]
    assert search.rss <= min(compute_subset_rss(set(subset)) for subset in exchanges) + 1e-6
