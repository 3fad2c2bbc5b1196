"""Orthonormal bases of vectors that may be linearly dependent. Vectors are rows."""

import numpy as np

from .arrays import Floats, sum_squares

_RANK_TOLERANCE = 1e-9


def orthogonalize(vectors: Floats, basis: Floats) -> Floats:
    """The (..., m) ``vectors`` less their projections on the orthonormal rows of ``basis``, each
    scaled to length 1. One that lies in that span becomes 0."""
    remainders = vectors - vectors @ basis.T @ basis
    squares = sum_squares(remainders)
    is_distinct = squares > _RANK_TOLERANCE**2 * sum_squares(vectors)
    return remainders / np.sqrt(np.where(is_distinct, squares, np.inf))[..., None]


def orthonormalize(vectors: Floats, *, normalize: bool = True) -> Floats:
    """(rank, m) orthonormal rows that span the (k, m) ``vectors``."""
    if normalize:
        lengths = np.sqrt(sum_squares(vectors))
        vectors = vectors[lengths > 0] / lengths[lengths > 0, None]
    left, singular_values, _ = np.linalg.svd(vectors.T, full_matrices=False)
    return left[:, singular_values > _RANK_TOLERANCE].T
