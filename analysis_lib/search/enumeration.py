"""The best K candidates by fitting every allowed set, for small problems with covariates."""

import numpy as np

from ..core.arrays import Floats, Ints, divide_or_zero, sum_squares
from .candidates import Candidates
from .continuity import PIVOT_TOLERANCE, factorise_batch

_BATCH_ELEMENTS = 2**17


def find_best_subset(
    columns: Floats, residuals: Floats, candidates: Candidates, knot_count: int
) -> Ints | None:
    """The indices of the best candidates, or None if no set of them can be fitted.

    ``columns`` is (P, n) for bends, or (2 P, n) for steps, with the P hinges first. They and the
    (n,) ``residuals`` are whitened and have had the linear part projected out.
    """
    vectors = np.vstack([columns, residuals])
    vectors *= divide_or_zero(1.0, np.sqrt(sum_squares(vectors)))[:, None]
    products, subsets = vectors @ vectors.T, candidates.enumerate_subsets(knot_count)
    offsets = range(0, len(columns), len(candidates.low))
    rows = np.vstack([*(subsets + offset for offset in offsets), np.full(subsets.shape[1], -1)])
    rss = []
    for batch in np.array_split(rows, 1 + rows.size * len(rows) // _BATCH_ELEMENTS, axis=1):
        pivots = factorise_batch(products[batch[:, None], batch])
        rss.append(np.where(pivots[:-1].min(axis=0) > PIVOT_TOLERANCE, pivots[-1], np.inf))
    total = np.concatenate(rss)
    return subsets[:, total.argmin()] if np.isfinite(total.min()) else None
