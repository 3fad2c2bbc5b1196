"""Reduce a design, and a stack of responses, to the cross-products that the likelihood needs.

The grouping with the most groups is *primary*: it has q effects in each group. The effects of any
other grouping are m more columns, W. Where one grouping contains all the rest, its groups are S
independent *clusters*, each with its own few columns of W and up to J primary groups; otherwise
S = 1. With X and y that makes c columns, [W X y], and B data sets are reduced at once.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from scipy import sparse

from ...core.arrays import Floats, Ints, divide_or_zero, sum_squares
from ...core.errors import InputError, format_values
from ...core.limits import MAX_NUMBERS_IN_MIXED_FIT
from .design import Grouping, RandomTerm, get_group_values

LARGE_SECONDARY_COUNT = 100  # above this m, operations on m by m matrices dominate a fit
_MAX_SPARSE_DENSITY = 0.08  # a sparse product costs density² of the operations, each 150 times more


@dataclass(frozen=True)
class CrossProducts:
    """The sufficient statistics of B data sets."""

    between: Floats
    """(c, q, B, S, J): each column's coordinates in each primary group's own effects."""
    within: Floats
    """(B, S, c, c): cross-products of the remainders. Those of X and y count only summed over S."""

    def take(self, indices: Ints) -> "CrossProducts":
        return CrossProducts(self.between.take(indices, axis=2), self.within[indices])


@dataclass(frozen=True)
class Layout:
    """The part of a model that is the same for every resample."""

    blocks: tuple[slice, ...]
    """Each term's rows of the relative covariance matrix, Ψ, which is block diagonal."""
    entries: Ints
    """(2, k): row and column of each free entry of Ψ, on or below its diagonal."""
    group_indices: tuple[Ints, ...]
    """For each effect, where its groups are: in (S, J) if primary, or else in (S, m), flattened."""
    min_effective_group_count: float
    """In any grouping, as Kish's effective number: small groups beside large ones count little."""
    roots: Floats
    """(q, q, S, J): R, where Z = QR in each primary group."""
    primary_derivatives: Floats
    """(primary entries, q²): the derivative of Ψ by each entry, flattened."""
    secondary_derivatives: tuple[Ints, Floats]
    """The same for the covariance of W's effects. A row of such a derivative has at most one
    nonzero element: these (m, secondary entries) arrays hold its column and its value."""
    rotation: Any
    """Sparse (q S J, n): every group's Q, transposed."""
    secondary_design: Any
    """Sparse (S m, n): W, transposed."""
    basis: Floats
    """(n, p): orthonormal columns of X."""
    basis_within: Floats
    fixed: CrossProducts
    """Of W and ``basis``, with B = 1."""

    @property
    def n(self) -> int:
        return len(self.basis)

    @property
    def secondary_count(self) -> int:
        """m, the number of W's columns in a cluster."""
        return len(self.secondary_derivatives[0])

    @cached_property
    def root_products(self) -> Floats:
        """(q, q, q², S J): maps a flattened Ψ to R Ψ R' in each group."""
        q, _, clusters, groups = self.roots.shape
        products = np.einsum("ixsj,kysj->ikxysj", self.roots, self.roots)
        return products.reshape(q, q, q * q, clusters * groups)

    @cached_property
    def derivative_pairs(self) -> Floats:
        """(q⁴, primary entries²): maps a flattened A ⊗ B to tr(A Ψᵢ B Ψₖ)."""
        q, count = len(self.roots), len(self.primary_derivatives)
        derivatives = self.primary_derivatives.reshape(count, q, q)
        return np.einsum("iax,kyc->yaxcik", derivatives, derivatives).reshape(q**4, count**2)

    def apply_secondary_derivatives(self, matrices: Floats) -> Floats:
        """Multiply (B, S, m, d) by each of ``secondary_derivatives``: (B, S, m, d, entries)."""
        columns, values = self.secondary_derivatives
        return (matrices.take(columns, axis=2) * values[..., None]).swapaxes(3, 4)

    @property
    def element_count(self) -> int:
        """The approximate number of array elements for one data set."""
        return self.n + self.fixed.between.size + self.fixed.within.size * (1 + self.entries.size)

    def compute_products(self, varying: Floats) -> CrossProducts:
        """For (n, columns, B): any columns of X that vary, of length near 1, then the response."""
        n, extra, count = varying.shape
        fixed_count, q, _, clusters, groups = self.fixed.between.shape
        m, c = self.secondary_count, fixed_count + extra
        flat = varying.reshape(n, -1)
        # Projecting X out preserves the likelihood, and the precision of a small residual.
        flat = flat - self.basis @ (self.basis.T @ flat)
        # A column that repeats a fixed one is now rounding error, which must not be fitted.
        predictors = flat[:, :-count]
        predictors[:, sum_squares(predictors.T) < 1e-18] = 0
        coordinates = self.rotation @ flat
        flat -= self.rotation.T @ coordinates

        between = np.empty((c, q, count, clusters, groups))
        between[:fixed_count] = self.fixed.between
        coordinates = coordinates.reshape(q, clusters, groups, extra, count)
        between[fixed_count:] = coordinates.transpose(3, 0, 4, 1, 2)
        products = np.empty((clusters, c, extra, count))
        products[:, :m] = (self.secondary_design @ flat).reshape(clusters, m, extra, count)
        products[:, m:fixed_count] = (self.basis_within.T @ flat).reshape(
            fixed_count - m, extra, count
        ) / clusters
        remainder = flat.reshape(varying.shape)
        products[:, fixed_count:] = np.einsum("nib,njb->ijb", remainder, remainder) / clusters
        within = np.empty((count, clusters, c, c))
        within[..., :fixed_count, :fixed_count] = self.fixed.within
        within[..., fixed_count:] = products.transpose(3, 0, 1, 2)
        within[..., fixed_count:, :] = products.transpose(3, 0, 2, 1)
        return CrossProducts(between, within)


def build_layout(terms: tuple[RandomTerm, ...], basis: Floats) -> Layout:
    """Arrange random terms, with the primary grouping's first, beside an orthonormal X."""
    n, p = basis.shape
    ends = np.cumsum([0, *(len(term.names) for term in terms)])
    blocks = tuple(map(slice, ends[:-1], ends[1:]))
    pairs = [(a, b) for s in blocks for a in range(s.start, s.stop) for b in range(s.start, a + 1)]
    effects = [(term.grouping, column) for term in terms for column in term.z.T]
    z = np.array([column for _, column in effects]).reshape(-1, n)
    by_grouping = [list(run) for _, run in groupby((g for g, _ in effects), lambda g: g.columns)]
    q = len(by_grouping[0]) if terms else 0

    cluster = _assign_clusters([run[0] for run in by_grouping], n)
    clusters = cluster.max() + 1
    ranks = [_rank_in_cluster(grouping, cluster) for grouping, _ in effects]
    groups = ranks[0].max() + 1 if terms else 1
    starts = np.cumsum([0, *(rank.max() + 1 for rank in ranks[q:])])
    m = int(starts[-1])
    _check_memory_limit(
        terms, clusters * (m + p) * (5 * q * groups + (m + p) * (8 + 3 * len(pairs)))
    )
    group_index = cluster * groups + ranks[0] if terms else cluster
    column = np.array(ranks[q:], dtype=int).reshape(-1, n) + starts[:-1, None]

    directions, roots = _factorise_groups(z[:q], group_index, clusters * groups)
    row_indices = group_index + clusters * groups * np.arange(q)[:, None]
    rotation = _build_sparse_transpose(directions, row_indices, q * clusters * groups)
    coordinates = rotation @ basis
    basis_within = basis - rotation.T @ coordinates
    between = np.empty((m + p, q, 1, clusters, groups))
    between[m:] = coordinates.T.reshape(between[m:].shape)
    within = np.empty((1, clusters, m + p, m + p))
    secondary_design: Any = np.empty((0, n))
    if m:
        secondary_design = _build_sparse_transpose(z[q:], cluster * m + column, clusters * m)
        w = _build_sparse_transpose(z[q:], column, m).T
        between[:m] = (rotation @ w).T.toarray().reshape(between[:m].shape)
        totals = (secondary_design @ w).toarray().reshape(clusters, m, m)
        within[..., :m, :m] = totals - compute_gram(between[:m])
        within[..., :m, m:] = (secondary_design @ basis_within).reshape(clusters, m, p)
        within[..., m:, :m] = within[..., :m, m:].mT
    within[..., m:, m:] = basis_within.T @ basis_within / clusters

    spans = list(map(range, starts[:-1], starts[1:]))
    group_indices = [*[group_index] * q, *(cluster * m + column)]
    return Layout(
        blocks=blocks,
        entries=np.array(pairs, dtype=int).reshape(-1, 2).T,
        group_indices=tuple(
            get_group_values(at, g.codes) for at, (g, _) in zip(group_indices, effects, strict=True)
        ),
        min_effective_group_count=min(
            (n**2 / np.sum(np.bincount(g.codes) ** 2) for g, _ in effects), default=np.inf
        ),
        roots=roots.reshape(q, q, clusters, groups),
        primary_derivatives=_build_primary_derivatives([pair for pair in pairs if pair[0] < q], q),
        secondary_derivatives=_build_secondary_derivatives(
            [(spans[a - q], spans[b - q]) for a, b in pairs if a >= q], m
        ),
        rotation=rotation,
        secondary_design=secondary_design,
        basis=basis,
        basis_within=basis_within,
        fixed=CrossProducts(between, within),
    )


def compute_gram(columns: Floats) -> Floats:
    """(c, q, B, S, J) to cross-products (B, S, c, c)."""
    c, q, count, clusters, groups = columns.shape
    stacked = columns.transpose(2, 3, 0, 1, 4).reshape(count, clusters, c, q * groups)
    return multiply_by_transpose(stacked)


def multiply_by_transpose(rows: Floats) -> Floats:
    """(B, S, c, J) to (B, S, c, c). In a large crossed design, most elements of W are zero."""
    if rows.shape[2] > LARGE_SECONDARY_COUNT:
        is_nonzero = rows != 0
        if np.count_nonzero(is_nonzero) < _MAX_SPARSE_DENSITY * rows.size:
            products = np.empty((*rows.shape[:3], rows.shape[2]))
            for index in np.ndindex(rows.shape[:2]):
                positions = np.divmod(np.flatnonzero(is_nonzero[index]), rows.shape[3])
                matrix = sparse.csr_array((rows[index][positions], positions), rows.shape[2:])
                (matrix @ matrix.T).toarray(out=products[index])
            return products
    return rows @ rows.mT


def _assign_clusters(groupings: list[Grouping], n: int) -> Ints:
    if len(groupings) > 1 and all(g.is_nested_in(groupings[-1].codes) for g in groupings):
        return groupings[-1].codes
    return np.zeros(n, dtype=int)


def _rank_in_cluster(grouping: Grouping, cluster: Ints) -> Ints:
    """For each row, the number of its group among those of the same cluster."""
    if not cluster.any():
        return grouping.codes
    parent = get_group_values(cluster, grouping.codes)
    sizes = np.bincount(parent)
    ranks = np.argsort(np.argsort(parent, kind="stable")) - (np.cumsum(sizes) - sizes)[parent]
    return ranks[grouping.codes]


def _factorise_groups(z: Floats, group_index: Ints, size: int) -> tuple[Floats, Floats]:
    """Gram-Schmidt in every group at once. A direction that a group lacks is left as zero."""
    directions, roots = z.copy(), np.zeros((len(z), len(z), size))
    for a, column in enumerate(directions):
        for b in [*range(a)] * 2:  # the second pass removes the first one's rounding
            overlap = np.bincount(group_index, directions[b] * column, size)
            column -= overlap[group_index] * directions[b]
            roots[b, a] += overlap
        remainder = np.bincount(group_index, column**2, size)
        roots[a, a] = np.sqrt(remainder) * (
            remainder > 1e-20 * np.bincount(group_index, z[a] ** 2, size)
        )
        column *= divide_or_zero(1.0, roots[a, a])[group_index]
    return directions, roots


def _build_sparse_transpose(values: Floats, positions: Ints, size: int) -> Any:
    """A sparse (size, n) matrix from (entries, n) values and their positions in each column."""
    entries, n = values.shape
    parts = values.T.ravel(), positions.T.ravel(), entries * np.arange(n + 1)
    return sparse.csc_array(parts, shape=(size, n))


def _build_primary_derivatives(pairs: list[tuple[int, int]], q: int) -> Floats:
    derivatives = np.zeros((len(pairs), q * q))
    for derivative, (a, b) in zip(derivatives, pairs, strict=True):
        derivative[a * q + b] = derivative[b * q + a] = 1
    return derivatives


def _build_secondary_derivatives(pairs: list[tuple[range, range]], m: int) -> tuple[Ints, Floats]:
    columns, values = np.zeros((m, len(pairs)), dtype=np.intp), np.zeros((m, len(pairs)))
    for entry, (first, second) in enumerate(pairs):
        columns[first, entry], columns[second, entry] = second, first
        values[first, entry] = values[second, entry] = 1
    return columns, values


def _check_memory_limit(terms: tuple[RandomTerm, ...], element_count: int) -> None:
    if element_count > MAX_NUMBERS_IN_MIXED_FIT:
        raise InputError(
            f"The random terms {format_values(term.label for term in terms)} "
            "have too many groups to "
            f"fit together: they need about {element_count * 8e-9:.0f} GB, and the limit is "
            f"{MAX_NUMBERS_IN_MIXED_FIT * 8e-9:.0f} GB. Leave one out, or use fewer groups."
        )
