"""The rows of a table that a model can use. Every path from a formula to arrays starts here."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Floats, Ints
from ..core.errors import require_rows
from .columns import find_complete_rows
from .formula import Terms
from .weighting import read_denominators, read_weights


@dataclass(frozen=True)
class Sample:
    """The rows that have a value in every column of the model, and a positive weight."""

    table: pd.DataFrame
    rows: Ints
    """(n,): each row's index in the user's table."""
    dropped: pd.Index
    """The labels of the other rows."""
    weights: Floats | None = None
    denominators: Floats | None = None
    """Each row's exposure or number of trials."""

    @property
    def n_dropped(self) -> int:
        return len(self.dropped)

    def reorder_rows(self, order: Ints) -> "Sample":
        arrays = (None if v is None else v[order] for v in (self.weights, self.denominators))
        return Sample(self.table.take(order), self.rows[order], self.dropped, *arrays)


def select_complete_rows(
    table: pd.DataFrame,
    response: Terms,
    predictors: Iterable[Hashable],
    weights: Any = None,
    denominator: tuple[str, Any] | None = None,
) -> Sample:
    """The usable rows of ``table``, in its order. Fewer than three are refused."""
    columns = list(dict.fromkeys([*response.columns, *predictors]))
    require_rows(len(table), 1, "any fit")
    usable = find_complete_rows(table, columns)
    if weights is not None:
        weights = read_weights(weights, table)
        usable &= weights > 0
    denominators = None
    if denominator is not None:
        denominators = read_denominators(denominator, table, response, usable)
        usable &= denominators > 0
    rows = np.flatnonzero(usable)
    require_rows(len(rows), 3, "even a straight line")
    return Sample(
        table if len(rows) == len(table) else table[columns].take(rows),
        rows,
        table.index[~usable],
        *(None if values is None else values[rows] for values in (weights, denominators)),
    )
