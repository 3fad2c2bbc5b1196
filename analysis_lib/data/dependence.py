"""The columns along which errors may depend on each other, and seasonal cycles along them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..core.arrays import Floats, Ints
from ..core.errors import InputError
from .axis import Axis
from .columns import coerce_numeric


@dataclass(frozen=True)
class TimeColumn:
    """The column along which errors are correlated, when that is not x."""

    axis: Axis
    values: Floats
    """(n,), scaled by ``axis``."""


@dataclass(frozen=True)
class GroupColumn:
    """Subjects or batches. Errors in different groups are independent."""

    name: str
    codes: Ints
    """(n,), from 0, in the sorted order of the labels."""


@dataclass(frozen=True)
class Cycle:
    """A periodic effect: the first ``column_count`` of cos t, sin t, cos 2t, sin 2t, ..."""

    period: float
    """In the units of the axis; days, for dates."""
    axis: Axis
    origin: float
    """The scaled position of phase 0."""
    column_count: int

    def build_columns(self, time: Floats) -> Floats:
        """(column_count, n), for scaled ``time``."""
        phase = (time - self.origin) * self.axis.unit / self.period % 1
        index = np.arange(self.column_count)[:, None]
        return np.cos(2 * np.pi * (index // 2 + 1) * phase - np.pi / 2 * (index % 2))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(
            f"{('cos', 'sin')[index % 2]} {index // 2 + 1}, period {self.period:g}"
            for index in range(self.column_count)
        )


def read_time_column(column: pd.Series) -> TimeColumn:
    """For a column with no missing value."""
    column = coerce_numeric(column)
    axis = Axis.from_values(str(column.name), column)
    return TimeColumn(axis, axis.encode(column))


def read_group_column(column: pd.Series) -> GroupColumn:
    """For a column with no missing value."""
    codes, labels = pd.factorize(column.astype(str), sort=True)
    if len(labels) < 2:
        raise InputError(f"groups={column.name!r} has only one value, {labels[0]!r}. Leave it out.")
    return GroupColumn(str(column.name), codes)
