"""The bends and steps that a series has room for, as columns."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Bools, Floats, Ints
from ..data.design import Design
from ..models.series import Series
from .options import KnotSearch

# Two changes are at least this many distinct values of x apart. Any closer, and a pair of them
# would fit one outlier, or two bends would fit a step. It is also Joinpoint's default.
MIN_SEPARATION = 3


@dataclass(frozen=True)
class ChangeDictionary:
    """G candidate changes. A bend is a hinge at its position; a step follows its position."""

    positions: Floats
    is_step: Bools
    ranks: Ints
    """Of each position among the distinct values of x."""
    separation: int
    is_continuous: bool
    """May a bend lie between its neighbouring positions?"""

    def __len__(self) -> int:
        return len(self.positions)

    def select(self, index: Bools | Ints) -> "ChangeDictionary":
        parts = self.positions[index], self.is_step[index], self.ranks[index]
        return ChangeDictionary(*parts, self.separation, self.is_continuous)

    def build_columns(self, series: Series) -> Floats:
        """(G, m)."""
        hinges = np.maximum(series.x - self.positions[:, None], 0)
        return series.embed(np.where(self.is_step[:, None], hinges > 0, hinges))

    def find_conflicts(self) -> Bools:
        """(G, G): the pairs that are too close to be in one model."""
        return np.abs(self.ranks[:, None] - self.ranks) < self.separation


EMPTY_DICTIONARY = ChangeDictionary(np.empty(0), np.empty(0, bool), np.empty(0, int), 1, False)


def build_dictionary(
    design: Design, series: Series, search: KnotSearch, max_bends: int, max_steps: int
) -> ChangeDictionary:
    """The bends, then the steps, that ``search`` allows, thinned to about the given numbers."""
    row_values, values = np.unique(design.x), np.unique(series.x)
    size, (low, high) = max(2, search.min_size), search.get_limits(design)
    size = min(size, len(row_values))
    low = max(low, row_values[size - 1])
    bend_high, step_high = min(high, row_values[-size]), min(high, row_values[-size:][0])
    candidates = search.encode_candidates(design)
    if candidates is None:
        bends = np.unique(values[1:-1].clip(low, bend_high)) if low <= bend_high else values[:0]
        steps = values[:-1]
    else:
        bends = steps = candidates
    bends = bends[(low <= bends) & (bends <= bend_high)]
    steps = steps[(low <= steps) & (steps <= step_high) & (steps < row_values[-size])]
    bends, steps = _thin_positions(bends, max_bends), _thin_positions(steps, max_steps)
    positions = np.concatenate([bends, steps])
    return ChangeDictionary(
        positions,
        np.arange(len(positions)) >= len(bends),
        np.searchsorted(values, positions, side="right"),
        MIN_SEPARATION if series.is_merged else max(MIN_SEPARATION, search.min_size),
        candidates is None,
    )


def _thin_positions(positions: Floats, max_count: int) -> Floats:
    """Keep more positions near the ends, where the direction of a change turns fastest."""
    if len(positions) <= max_count:
        return positions
    quantiles = np.linspace(0, 1, max_count)
    quantiles = (quantiles + np.sin(np.pi * quantiles / 2) ** 2) / 2
    return positions[np.unique(np.rint(quantiles * (len(positions) - 1)).astype(int))]
