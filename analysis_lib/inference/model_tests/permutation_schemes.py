"""Derive the permutations of a column that preserve the design, and enumerate or sample them."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from ...core.arrays import Ints
from ...core.errors import InputError
from ...core.limits import MAX_RESAMPLES
from ...models.mixed.design import Grouping, MixedDesign, factorize_columns, get_group_values


class NoValidPermutationError(InputError):
    """The design allows no permutation under which the null distribution is invariant."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} Use bootstrap_test, which needs no shuffle.")


@dataclass(frozen=True)
class PermutationScheme:
    """Whole *units*, which are groups or single rows, exchange values within their *stratum*."""

    column: Hashable
    values: pd.Series
    """The column's distinct values."""
    between: Grouping | None
    """The grouping whose groups are the units, unless rows are."""
    within: tuple[str, ...]
    """The groupings that define the strata."""
    unit: Ints
    """(n,): each row's unit."""
    stratum: Ints
    """(units,)"""
    observed: Ints
    """(units,): positions in ``values``."""
    labels: pd.Series
    """Each unit's number, indexed by its label, in the order that a reader would list them."""

    @property
    def level(self) -> str:
        """The units and strata, as a phrase."""
        units = f"between whole {self.between.name!r} groups" if self.between else "between rows"
        strata = " and ".join(map(repr, self.within))
        return f"{units} that share the same {strata}" if strata else units

    @cached_property
    def count(self) -> int | None:
        """The number of distinct assignments, or None where it exceeds ``MAX_RESAMPLES``."""
        cells = np.bincount(factorize_columns([self.stratum, self.observed], len(self.stratum)))
        log = (
            special.gammaln(np.bincount(self.stratum) + 1).sum() - special.gammaln(cells + 1).sum()
        )
        if log > math.log(MAX_RESAMPLES):
            return None
        return math.prod(_count_orderings(self.observed[units]) for units in self._varied_strata)

    def draw_assignments(self, rng: np.random.Generator, size: int) -> Ints:
        """(size, units) random assignments."""
        shuffled = np.argsort(self.stratum + rng.random((size, len(self.stratum))), axis=1)
        return self.observed[shuffled[:, np.argsort(np.argsort(self.stratum, kind="stable"))]]

    def unrank_assignments(self, numbers: Ints) -> Ints:
        """(len(numbers), units): those assignments, when all are numbered from 0 to ``count``."""
        assigned, batch_index = np.tile(self.observed, (len(numbers), 1)), np.arange(len(numbers))
        for units in self._varied_strata:
            values, multiplicities = np.unique(self.observed[units], return_counts=True)
            remaining = np.tile(multiplicities, (len(numbers), 1))
            completion_count = np.full(len(numbers), _count_orderings(self.observed[units]))
            numbers, rank = np.divmod(numbers, completion_count)
            for done, unit in enumerate(units):
                starting_with = completion_count[:, None] * remaining // (len(units) - done)
                ends = starting_with.cumsum(axis=1)
                chosen = (rank[:, None] >= ends).sum(axis=1)
                completion_count = starting_with[batch_index, chosen]
                rank -= ends[batch_index, chosen] - completion_count
                remaining[batch_index, chosen] -= 1
                assigned[:, unit] = values[chosen]
        return assigned

    def tabulate_assignments(self, numbers: Ints) -> pd.DataFrame:
        """The listed assignments, with a column for each unit."""
        assigned = self.unrank_assignments(numbers)[:, self.labels.to_numpy()]
        return pd.DataFrame(self.values.to_numpy()[assigned], columns=self.labels.index)

    @cached_property
    def _varied_strata(self) -> list[Ints]:
        order = np.argsort(self.stratum, kind="stable")
        strata = np.split(order, np.cumsum(np.bincount(self.stratum))[:-1])
        return [units for units in strata if np.ptp(self.observed[units])]


def build_permutation_scheme(column: Hashable, designs: list[MixedDesign]) -> PermutationScheme:
    """Permute at the highest level at which ``column`` is constant, within any level above it."""
    name, sample, n = str(column), designs[0].sample, designs[0].n
    for design in designs:
        if column in design.formula.slope_columns:
            raise NoValidPermutationError(
                f"{name!r} has a random slope in {design.formula.text!r}. Each group then has its "
                "own effect of it even if the average effect is zero, so its values cannot be "
                "shuffled."
            )
        if column in design.formula.grouping_columns:
            raise NoValidPermutationError(f"{name!r} defines the groups, so it cannot be shuffled.")
    named = {term.grouping.name: term.grouping for design in designs for term in design.terms}
    groupings = sorted(named.values(), key=lambda grouping: (grouping.size, grouping.name))
    codes = factorize_columns([sample.table[column]], n)
    between = next((g for g in groupings if g.is_nested_in(codes)), None)
    enclosing = [
        g
        for g in groupings
        if between is None or (g.size < between.size and between.is_nested_in(g.codes))
    ]
    strata = factorize_columns((g.codes for g in enclosing), n)
    if between:
        unit = between.codes
        labels = pd.Series(between.label_order, between.labels[between.label_order])
        for other in groupings:
            _require_even_crossing(name, between, other, strata)
    else:
        unit = np.arange(n)
        labels = pd.Series(unit, sample.table.index).iloc[np.argsort(sample.rows)]
    scheme = PermutationScheme(
        column=column,
        values=sample.table[column].iloc[get_group_values(np.arange(n), codes)],
        between=between,
        within=tuple(g.name for g in enclosing),
        unit=unit,
        stratum=get_group_values(strata, unit),
        observed=get_group_values(codes, unit),
        labels=labels,
    )
    if scheme.count == 1:
        raise NoValidPermutationError(
            f"In this crossed design {name!r} could be shuffled only {scheme.level}, and no two "
            "of those differ in it."
        )
    return scheme


def _require_even_crossing(name: str, between: Grouping, other: Grouping, strata: Ints) -> None:
    """Units are exchangeable only if those of a stratum are crossed with the same groups."""
    if other.is_nested_in(between.codes) or between.is_nested_in(other.codes):
        return
    n = len(strata)
    unit_pairs, stratum_pairs = (
        factorize_columns([codes, other.codes], n) for codes in (between.codes, strata)
    )
    per_unit = np.bincount(get_group_values(between.codes, unit_pairs))[between.codes]
    if (per_unit != np.bincount(get_group_values(strata, stratum_pairs))[strata]).any():
        raise NoValidPermutationError(
            f"{name!r} varies between {between.name!r} groups, but in this crossed design they do "
            f"not all meet the same {other.name!r} groups, so they are not interchangeable."
        )


def _count_orderings(values: Ints) -> int:
    multiplicities = np.unique(values, return_counts=True)[1].tolist()
    return math.prod(map(math.comb, np.cumsum(multiplicities).tolist(), multiplicities))
