"""Decide whether one model is a special case of another."""

import numpy as np

from ...core.arrays import Floats, Ints, sum_squares
from .design import MixedDesign, RandomTerm


def contains_span(outer: Floats, inner: Floats) -> bool:
    """Whether ``outer`` spans ``inner``. Each has orthogonal columns."""
    left = inner.T - (inner.T @ outer / sum_squares(outer.T)) @ outer.T
    return bool((sum_squares(left) / sum_squares(inner.T)).sum() < 1e-14)


def is_random_part_nested(smaller: MixedDesign, larger: MixedDesign) -> bool:
    """Whether the larger model's random terms give every covariance that the smaller's can."""
    order = np.argsort(smaller.sample.rows)[np.argsort(np.argsort(larger.sample.rows))]
    return all(is_term_nested(term, larger.terms, order) for term in smaller.terms)


def is_term_nested(
    inner: RandomTerm, terms: tuple[RandomTerm, ...], order: Ints | slice = slice(None)
) -> bool:
    """Whether one of ``terms`` contains ``inner``, whose rows are taken in ``order``."""
    return any(
        inner.grouping.size == outer.grouping.size
        and outer.grouping.is_nested_in(inner.grouping.codes[order])
        and contains_span(outer.z, inner.z[order])
        for outer in terms
    )
