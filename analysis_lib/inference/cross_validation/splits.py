"""Assign rows to folds, independently of the model and of the order of the rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import Bools, Floats, Ints
from ...core.errors import InputError, check_count
from ...core.limits import MAX_PREDICTIONS
from ...data.columns import coerce_numeric, find_column, find_complete_rows
from ...data.design import Design
from ..monte_carlo import Seed, draw_resamples, resolve_seed


@dataclass(frozen=True)
class Splits:
    """R divisions of n rows into folds."""

    rows: Ints
    """(n,) positions in the user's table."""
    labels: Ints
    """(R, n): each row's fold."""
    clusters: Ints
    """(n,): the row, group or block to which each row belongs. These count as independent."""
    scheme: str

    def iterate_folds(self) -> Iterator[tuple[int, Bools]]:
        """Each repeat's number, with each of its sets of held-out rows."""
        for repeat, labels in enumerate(self.labels):
            for fold in np.flatnonzero(np.bincount(labels)):
                yield repeat, labels == fold

    def select_rows(self, kept: Bools | Ints) -> "Splits":
        return Splits(self.rows[kept], self.labels[:, kept], self.clusters[kept], self.scheme)


def split_table(
    table: pd.DataFrame,
    weights: Floats,
    folds: int | str,
    repeats: int,
    groups: Any,
    blocks: str | None,
    rng: Seed,
) -> Splits:
    """Splits of the rows with positive ``weights``, less any that have no group or block."""
    if groups is not None and blocks is not None:
        raise InputError("Give groups or blocks, not both.")
    order, usable = _order_by_value(table, weights), weights > 0
    if blocks is not None:
        column = find_column(blocks, table.columns)
        rows = order[(usable & find_complete_rows(table, [column]))[order]]
        return _assign_blocks(
            rows, pd.factorize(coerce_numeric(table[column].iloc[rows]), sort=True)[0], folds
        )
    complete = table.notna().all(axis=1).to_numpy()[order]
    units = np.arange(len(table)) if groups is None else _read_groups(groups, table)[order]
    grouped = units >= 0
    is_complete = np.bincount(units[grouped], complete[grouped]) > 0
    kept = grouped & usable[order]
    return _assign_folds(
        order[kept], units[kept], is_complete, folds, repeats, rng, groups is not None
    )


def split_design_rows(
    design: Design,
    table: pd.DataFrame,
    folds: int | str,
    repeats: int,
    groups: Any,
    blocks: str | None,
    rng: Seed,
) -> Splits:
    """:func:`split_table` for the rows of a design that was built from ``table``, in its order."""
    weights = np.zeros(len(table))
    weights[design.rows] = design.weights
    splits = split_table(table, weights, folds, repeats, groups, blocks, rng)
    indices = np.full(len(table), -1)
    indices[splits.rows] = np.arange(len(splits.rows))
    return splits.select_rows(indices[design.rows[indices[design.rows] >= 0]])


def split_design(
    design: Design,
    folds: int | str = 10,
    repeats: int = 20,
    *,
    blocked: bool = False,
    rng: Seed = None,
) -> Splits:
    """Splits of a design's rows, in its order: at random, or into blocks of neighbouring x."""
    if blocked:
        return _assign_blocks(design.rows, np.unique(design.x, return_inverse=True)[1], folds)
    units, is_complete = np.arange(design.n), np.ones(design.n, dtype=bool)
    folds = min(folds, design.n) if isinstance(folds, int) else folds
    return _assign_folds(design.rows, units, is_complete, folds, repeats, rng, grouped=False)


def _assign_blocks(rows: Ints, ranks: Ints, folds: int | str) -> Splits:
    """Runs of about equal numbers of rows. Rows of one rank stay together."""
    counts = np.bincount(ranks)
    blocks = np.arange(len(counts))
    if (n_folds := _count_folds(folds, len(counts), "distinct values in blocks")) < len(counts):
        middles = (counts.cumsum() - counts / 2) / len(ranks)
        blocks = np.unique(np.floor(middles * n_folds), return_inverse=True)[1]
    scheme = f"{blocks[-1] + 1:,} blocks of neighbouring rows, each held out in turn"
    return Splits(rows, blocks[ranks][None], blocks[ranks], scheme)


def _assign_folds(
    rows: Ints,
    units: Ints,
    is_complete: Bools,
    folds: int | str,
    repeats: int,
    rng: Seed,
    grouped: bool,
) -> Splits:
    """Assign each row or group to a fold at random, with equal numbers in each.

    Those marked ``is_complete``, with no missing value in any column, are assigned first. So the
    others neither change nor unbalance their folds, whichever of the others a model can use.
    """
    repeats, seed = check_count("repeats", repeats, 1), resolve_seed(rng)
    present = np.bincount(units, minlength=1) > 0
    clusters, count, unit = present.cumsum()[units] - 1, present.sum(), ("row", "group")[grouped]
    n_folds = _count_folds(folds, count, f"complete {unit}s")
    if n_folds > count and not grouped:
        raise InputError(
            f"There are {count} complete rows, too few for folds={folds}. "
            "Use fewer folds, or folds='loo' to leave out one row at a time."
        )
    if n_folds >= count:
        return Splits(rows, clusters[None], clusters, f"each {unit} held out in turn")
    check_count(f"With {len(rows):,} rows, repeats", repeats, 1, MAX_PREDICTIONS // len(rows))
    labels = np.empty((repeats, len(is_complete)), np.min_scalar_type(n_folds))
    for start, subset in ((0, is_complete), (is_complete.sum(), ~is_complete)):
        if len(fold_labels := ((start + np.arange(subset.sum())) % n_folds).astype(labels.dtype)):
            labels[:, subset] = _draw_permutations(fold_labels, repeats, seed)
    scheme = f"{n_folds:,} random folds of {unit}s"
    if repeats > 1:
        scheme += f", drawn {repeats:,} times"
    return Splits(rows, labels.take(units, axis=1), clusters, scheme)


def _draw_permutations(fold_labels: Ints, repeats: int, seed: int) -> Ints:
    def shuffle_labels(rng: np.random.Generator, size: int) -> Ints:
        return rng.permuted(np.tile(fold_labels, (size, 1)), axis=1)

    return draw_resamples(
        shuffle_labels, repeats, width=len(fold_labels), rng=seed, description="Splitting"
    )


def _count_folds(folds: int | str, count: int, what: str) -> int:
    if count < 2:
        raise InputError(f"Cross-validation needs at least 2 {what}, and there are {count}.")
    if pd.api.types.is_list_like(folds):
        raise InputError("folds is a count, or 'loo'. To give each row's fold, use groups.")
    return count if folds == "loo" else check_count("folds, unless it is 'loo',", folds, 2)


def _read_groups(groups: Any, table: pd.DataFrame) -> Ints:
    """Number the groups in order of their labels, with -1 for a missing one."""
    if isinstance(groups, str):
        groups = table[find_column(groups, table.columns)]
    elif np.shape(groups) != (len(table),):
        raise InputError(f"groups must be a column name, or {len(table)} labels, one for each row.")
    elif isinstance(groups, pd.Series) and not groups.index.equals(table.index):
        raise InputError("The index of groups does not match the data's. Pass a column name.")
    return _compute_ranks(pd.Series(groups))


def _order_by_value(table: pd.DataFrame, weights: Floats) -> Ints:
    """Sort the rows by the first column, and break ties by the next, so that a column added on the
    right changes nothing."""
    ranks = np.zeros(len(table), dtype=int)
    for _, column in chain(table.items(), [(None, pd.Series(weights))]):
        ranks = np.unique(ranks * (len(table) + 1) + _compute_ranks(column), return_inverse=True)[1]
        if ranks.max() == len(table) - 1:
            break
    return np.argsort(ranks, stable=True)


def _compute_ranks(column: pd.Series) -> Ints:
    return pd.factorize(column.astype(str) if column.dtype.kind == "O" else column, sort=True)[0]
