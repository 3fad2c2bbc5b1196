"""Held-out errors of a linear model, from one factorisation of all the rows.

With Q an orthonormal basis of the columns and e the residuals from all the rows, a fit without
fold f misses that fold's rows by ``(I - Q_f Q_f')⁻¹ e_f``.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.arrays import Bools, Floats, Ints
from ...core.errors import InputError
from ...data.weighting import Weighting
from ...models.least_squares import Projection, factorise_matrix

_BATCH_ELEMENTS = 2**16
# A share of a direction's squared length. Below it the downdate would lose too many digits.
_DOWNDATE_TOLERANCE = 1e-6
_RANK_TOLERANCE = 1e-10  # of its length


@dataclass(frozen=True)
class TrainingFit:
    """A linear model fitted without some rows."""

    basis: Floats
    """(training rows, rank), orthonormal."""
    extension: Floats
    """(held-out rows, rank): turns coordinates in that basis into whitened predictions."""
    unseen: Bools
    """(held-out rows,): did the training rows leave this row's prediction open?"""

    def compute_errors(self, whitened: Floats, is_held: Bools) -> tuple[Floats, Floats]:
        """Training residuals and held-out errors of (..., n) whitened responses."""
        known = whitened[..., ~is_held]
        coordinates = known @ self.basis
        held_errors = whitened[..., is_held] - coordinates @ self.extension.T
        return known - coordinates @ self.basis.T, held_errors


class LinearModel:
    """The (n, p) columns of a model, ready to be fitted to any subset of the rows."""

    def __init__(self, matrix: Floats, names: Sequence[str], weighting: Weighting) -> None:
        self.matrix, self.names, self.weighting = matrix, names, weighting
        self.projection: Projection = factorise_matrix(matrix, names, weighting)

    def fit_without(self, is_held: Bools) -> TrainingFit:
        """Fit the other rows. An effect that they say nothing about, such as that of a category
        which they lack, is taken to be average."""
        basis = self.projection.basis
        self._require_training_rows(len(is_held) - int(is_held.sum()))
        left, lengths, right = np.linalg.svd(basis[~is_held], full_matrices=False)
        seen = lengths > _RANK_TOLERANCE
        coordinates, free = right[seen].T / lengths[seen], right[~seen].T
        if free.size:
            coordinates -= (
                free @ np.linalg.lstsq(self._spread @ free, self._spread @ coordinates)[0]
            )
        unseen = (np.abs(basis[is_held] @ free) > 1e3 * _RANK_TOLERANCE).any(axis=1)
        return TrainingFit(left[:, seen], basis[is_held] @ coordinates, unseen)

    def compute_held_out_errors(self, whitened: Floats, labels: Ints) -> tuple[Floats, Bools]:
        """(R, n) whitened errors for (R, n) fold labels, and the (n,) rows that were unseen."""
        basis = np.ascontiguousarray(self.projection.basis)
        (n, p), residuals = basis.shape, self.projection.compute_residuals(whitened)
        errors, unseen = np.empty(labels.shape), np.zeros(n, dtype=bool)
        step = max(1, _BATCH_ELEMENTS // (n * p))
        for first in range(0, len(labels), step):
            batch = labels[first : first + step]
            order = np.argsort(batch, axis=1, stable=True).ravel()
            sizes = np.concatenate([np.bincount(row) for row in batch])
            starts = sizes.cumsum() - sizes
            self._require_training_rows(n - sizes.max())
            for size in np.unique(sizes[sizes > 0]):
                at = starts[sizes == size, None]
                rows, repeat = order[at + np.arange(size)], first + at // n
                errors[repeat, rows], safe = _downdate_errors(
                    basis.take(rows, axis=0), residuals[rows]
                )
                for r, fold in zip(repeat[~safe, 0], rows[~safe], strict=True):
                    is_held = labels[r] == labels[r, fold[0]]
                    training = self.fit_without(is_held)
                    errors[r, is_held] = training.compute_errors(whitened, is_held)[1]
                    unseen[is_held] |= training.unseen
        return errors, unseen

    @cached_property
    def _spread(self) -> Floats:
        """Turns coordinates into a vector as long as the terms' effects about their means. Making
        that least, unlike the coefficients, does not depend on which category is the reference."""
        terms = np.array([re.sub(r"\[.*?\]", "", name) for name in self.names])
        centred, inverse = self.matrix - self.matrix.mean(axis=0), self.projection.inverse
        masks = (terms == term for term in np.unique(terms))
        return np.vstack([np.linalg.qr(centred[:, mask], "r") @ inverse[mask] for mask in masks])

    def _require_training_rows(self, count: int) -> None:
        if count < len(self.names):
            raise InputError(
                f"Too few points: the model has {len(self.names)} coefficients, and one fold "
                f"leaves only {count} rows to fit them. Use more folds, or a smaller model."
            )


def _downdate_errors(basis: Floats, residuals: Floats) -> tuple[Floats, Bools]:
    """For F folds of m rows, with (F, m, p) ``basis``: their (F, m) errors, and which are sound."""
    across, residuals = basis.swapaxes(1, 2), residuals[..., None]
    few_rows = basis.shape[1] <= basis.shape[2]
    taken = basis @ across if few_rows else across @ basis
    # The trace is a cheap bound on the largest eigenvalue, and usually settles the matter.
    safe = np.trace(taken, axis1=1, axis2=2) < 1 - _DOWNDATE_TOLERANCE
    safe[~safe] = np.linalg.eigvalsh(taken[~safe])[:, -1] < 1 - _DOWNDATE_TOLERANCE
    remaining = np.eye(taken.shape[1]) - taken * safe[:, None, None]
    if few_rows:
        return np.linalg.solve(remaining, residuals)[..., 0], safe
    return (residuals + basis @ np.linalg.solve(remaining, across @ residuals))[..., 0], safe
