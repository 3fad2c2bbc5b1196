"""Stepwise selection of columns from a dictionary, for many responses at once.

Columns have length 1. ``gram`` holds their inner products, and ``scores`` their inner products
with each response, so nothing here touches the rows.
"""

import math

import numpy as np

from ..core.arrays import Bools, Floats, Ints

_MIN_SQUARED_LENGTH = 1e-10


class ForwardSelection:
    """Forward selection by a partial Cholesky factorisation, under each of A (G, G) ``grams``.

    ``conflicts`` (G, G) marks the pairs that may not be in one model. The best single hinge is
    seldom one of the best two, as in a ramp, so ``starts_from_pair`` tries every pair first.
    """

    def __init__(self, grams: Floats, conflicts: Bools, *, starts_from_pair: bool) -> None:
        self._grams = grams
        self._exclusions = np.where(conflicts, np.inf, 0)  # an infinite length excludes a column
        self._first, second = np.nonzero(np.triu(~conflicts) & starts_from_pair)
        # Each pair's second column is made orthogonal to its first, by one matrix product.
        cosines, pairs = grams[:, self._first, second], np.arange(len(second))
        squared_sines = 1 - cosines**2
        scales = np.where(squared_sines > _MIN_SQUARED_LENGTH, squared_sines, np.inf) ** -0.5
        self._mixing = np.zeros((*grams.shape[:2], len(pairs)), np.float32)
        self._mixing[:, second, pairs] = scales
        self._mixing[:, self._first, pairs] = -cosines * scales

    def compute_reductions(self, scores: Floats, count: int) -> Floats:
        """(A, B, count): the fall in the residual sum of squares as each column is added, in the
        precision of the (A, B, G) ``scores``."""
        (gram_count, batch_size, size), dtype = scores.shape, scores.dtype
        best = self._select_first(scores).ravel()
        grams, exclusions = (
            self._grams.reshape(-1, size).astype(dtype),
            self._exclusions.astype(dtype),
        )
        scores = scores.reshape(-1, size).copy()
        rows = np.arange(len(scores))
        gram_offsets = rows // batch_size * size
        lengths, work = np.ones_like(scores), np.empty_like(scores)
        factor = np.empty((count - 1, *scores.shape), dtype)
        reductions = np.empty((count, len(scores)))
        floor = max(_MIN_SQUARED_LENGTH, 1000 * float(np.finfo(dtype).eps))
        for step in range(count):
            scale = lengths[rows, best] ** -0.5
            reductions[step] = coordinates = scores[rows, best] * scale
            if step == count - 1:
                break
            column = grams.take(gram_offsets + best, axis=0, out=factor[step], mode="clip")
            if step:
                column -= np.einsum(
                    "sb,sbg->bg", factor[:step, rows, best], factor[:step], out=work
                )
            column *= scale[:, None]
            scores -= np.multiply(column, coordinates[:, None], out=work)
            lengths -= np.square(column, out=work)
            np.maximum(lengths, floor, out=lengths)
            lengths += exclusions.take(best, axis=0, out=work, mode="clip")
            best = np.divide(np.square(scores, out=work), lengths, out=work).argmax(axis=1)
        return np.square(reductions).cumsum(axis=0).T.reshape(gram_count, batch_size, count)

    def _select_first(self, scores: Floats) -> Ints:
        if not len(self._first):
            return np.abs(scores).argmax(axis=2)
        scale = np.abs(scores).max(axis=2, keepdims=True).clip(min=1e-300)
        scaled = (scores / scale).astype(np.float32)
        gains = scaled @ self._mixing
        np.square(gains, out=gains)
        gains += np.square(scaled).take(self._first, axis=2)
        return self._first[gains.argmax(axis=2)]


class ExchangeSearch:
    """Forward selection for one response, in which each addition is followed by exchanges.

    Forward selection alone misplaces the knots of a zigzag. ``costs`` (G,) are the penalties of
    the columns, in units of the residual variance, so that kinds of column can be mixed.
    """

    def __init__(
        self, gram: Floats, scores: Floats, conflicts: Bools, costs: Floats, rss: float, df: float
    ) -> None:
        self._gram, self._scores, self._conflicts, self._costs = gram, scores, conflicts, costs
        self._total, self._df = rss, df
        self.selected: Ints = np.empty(0, dtype=int)
        self.rss = rss
        self._addition_values = self._evaluate()[0][-1]

    def add_column(self) -> bool:
        """Add the best column, then exchange until no exchange helps. False if none has room."""
        if not np.isfinite(self._addition_values).any():
            return False
        self.selected = np.append(self.selected, self._addition_values.argmin())
        for _ in range(20 * len(self.selected)):  # rounding error could otherwise cause a cycle
            values, current = self._evaluate()
            position, column = np.unravel_index(values[:-1].argmin(), values[:-1].shape)
            self._addition_values = values[-1]
            if values[position, column] > current - 1e-6:
                break
            self.selected[position] = column
        return True

    def _evaluate(self) -> tuple[Floats, float]:
        """(k + 1, G) criteria after exchanging each selected column, then after an addition; and
        the current criterion."""
        selected, count = self.selected, len(self.selected)
        cross = self._gram[selected]
        inverse = np.linalg.inv(cross[:, selected] + 1e-14 * np.eye(count))
        coefficients = inverse @ self._scores[selected]
        floor = 1e-13 * self._total
        self.rss = max(self._total - float(coefficients @ self._scores[selected]), floor)
        # Row i describes the fit without selected column i. The last row removes nothing.
        shares, removed = np.zeros((count + 1, len(self._scores))), np.zeros((count + 1, 1))
        savings, conflicts = np.zeros((count + 1, 1)), np.zeros(shares.shape, bool)
        loadings, scales = inverse @ cross, np.abs(inverse.diagonal()) ** -0.5
        shares[:-1], removed[:-1, 0] = loadings * scales[:, None], coefficients * scales
        savings[:-1, 0], conflicts[:-1] = self._costs[selected], self._conflicts[selected]
        scores = shares * removed + (self._scores - coefficients @ cross)
        lengths = shares**2 + (self._gram.diagonal() - (cross * loadings).sum(axis=0))
        rss = self.rss + removed**2 - scores**2 / np.maximum(lengths, _MIN_SQUARED_LENGTH)
        cost = savings.sum()
        values = self._df * np.log(np.maximum(rss, floor)) + self._costs + (cost - savings)
        values[(conflicts.sum(axis=0) > conflicts) | (lengths <= _MIN_SQUARED_LENGTH)] = np.inf
        return values, self._df * math.log(self.rss) + cost
