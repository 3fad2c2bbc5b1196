"""Inverse square roots of block-diagonal matrices of the form I ± F F', without forming them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...core.arrays import Floats, Ints
from ...core.errors import InputError
from ...core.limits import MAX_EFFECTS_IN_SUBJECT
from ..mixed.design import get_group_values
from ..mixed.fit import MixedFit

_LEVERAGE_TOLERANCE = 1e-8  # a leverage this close to 1 leaves a residual of rounding error only


@dataclass(frozen=True)
class BlockOperator:
    """The symmetric matrix I + F M F'. Each subject has r columns of F, and one block of M."""

    factor: Any
    """Sparse (n, subjects × r): F."""
    blocks: Floats
    """(subjects, r, r): M."""

    def apply(self, columns: Floats) -> Floats:
        """Multiply (n, k) ``columns`` by the matrix."""
        reduced = (self.factor.T @ columns).reshape(*self.blocks.shape[:2], -1)
        return columns + self.factor @ (self.blocks @ reduced).reshape(-1, columns.shape[1])


def build_whitener(fit: MixedFit, subject_codes: Ints) -> BlockOperator:
    """V^(-1/2), where the fitted covariance of the responses is σ² V = σ² (I + Z Ψ Z')."""
    values, indices, width = [], [], 0
    for term, root in zip(fit.design.terms, fit.roots, strict=True):
        subject = pd.Series(get_group_values(subject_codes, term.grouping.codes))
        rank = subject.groupby(subject).cumcount().to_numpy()[term.grouping.codes]
        values.append(term.z @ root)
        indices.append(width + rank[:, None] * len(root) + np.arange(len(root)))
        width += (rank.max() + 1) * len(root)
    if width > MAX_EFFECTS_IN_SUBJECT:
        raise InputError(
            f"Intervals for a searched knot allow {MAX_EFFECTS_IN_SUBJECT:,} random effects that "
            f"are crossed or nested in one subject, and this model has {width:,}. Remove a term."
        )
    factor, squares, axes = _decompose_factor(np.hstack(values), np.hstack(indices), subject_codes)
    root = np.sqrt(1 + squares)
    return BlockOperator(factor, -axes / (root * (1 + root))[:, None] @ axes.mT)


def build_leverage_correction(basis: Floats, subject_codes: Ints) -> tuple[BlockOperator, Floats]:
    """Bell and McCaffrey's (2002) correction (I - H_ii)^(-1/2), for an orthonormal (n, m) basis.

    Also returns, as (n, k) columns, the unit vectors of leverage 1. One subject alone determines
    each of them, so no residual measures their variance, and the correction maps them to zero.
    """
    indices = np.broadcast_to(np.arange(basis.shape[1]), basis.shape)
    factor, leverages, axes = _decompose_factor(basis, indices, subject_codes)
    is_saturated = leverages > 1 - _LEVERAGE_TOLERANCE
    root = np.sqrt(np.where(is_saturated, 1, 1 - leverages))
    weights = np.where(is_saturated, -1, 1 / (root * (1 + root)))
    subject, index = np.nonzero(is_saturated)
    saturated = basis @ axes[subject, :, index].T * (subject_codes[:, None] == subject)
    return BlockOperator(factor, axes * weights[:, None] @ axes.mT), saturated


def _decompose_factor(values: Floats, indices: Ints, codes: Ints) -> tuple[Any, Floats, Floats]:
    """F from each row's ``values`` at its subject's ``indices``; and the eigensystem of F'F."""
    (n, row_size), width, count = values.shape, indices.max() + 1, codes.max() + 1
    columns = (indices + width * codes[:, None]).ravel()
    factor = sparse.csr_array(
        (values.ravel(), columns, row_size * np.arange(n + 1)), shape=(n, count * width)
    )
    entries = (factor.T @ factor).tocoo()
    gram = np.zeros((count * width, width))
    gram[entries.row, entries.col % width] = entries.data
    squares, axes = np.linalg.eigh(gram.reshape(count, width, width))
    return factor, squares.clip(0), axes
