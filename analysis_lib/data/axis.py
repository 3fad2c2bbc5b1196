"""The x axis: from the user's numbers or dates to well-scaled floats, and back."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Floats
from ..core.errors import InputError

Position = float | pd.Timestamp
"""A position on the x axis in the user's units. An unbounded end is an infinite float."""

SECONDS_IN_DAY = 86_400
_LARGEST_EXACT_FLOAT = 2**53


@dataclass(frozen=True)
class Axis:
    """``scaled = (x - origin) / scale``, with dates counted in seconds.

    The scale is a power of two, and the origin is zero unless subtracting it is exact, so a value
    of the data is unchanged by encoding and decoding.
    """

    name: str
    origin: Position
    scale: float

    @classmethod
    def from_values(cls, name: str, values: pd.Series) -> "Axis":
        """The axis for a column of numbers or dates with no missing value."""
        if values.dtype.kind == "M":
            low, high = values.min(), values.max()
            origin, span = low, (high - low) / pd.Timedelta(seconds=1)
        else:
            numbers = values.to_numpy(dtype=None if values.dtype.kind in "iu" else float)
            low, high = numbers.min().item(), numbers.max().item()
            span = high - low
            origin = low if span <= min(abs(low), abs(high)) else 0
        if span == 0:
            raise InputError(f"{name!r} is constant (always {low}), so no slope can be fitted.")
        return cls(name, origin, 2.0 ** math.ceil(math.log2(span)))

    @property
    def is_dates(self) -> bool:
        return isinstance(self.origin, pd.Timestamp)

    @property
    def unit(self) -> float:
        """The length of one scaled unit in the units that slopes are given in: days, for dates."""
        return self.scale / SECONDS_IN_DAY if self.is_dates else self.scale

    @property
    def zero(self) -> float:
        """The scaled position that an intercept refers to: x = 0, or the first date."""
        return 0.0 if isinstance(self.origin, pd.Timestamp) else -self.origin / self.scale

    def encode(self, values: Any, argument_name: str = "x") -> Floats:
        """Scale one position or many, as a flat array. ``argument_name`` names them in an error."""
        if not isinstance(values, np.ndarray | pd.Series | pd.Index):
            values = list(values) if pd.api.types.is_list_like(values) else [values]
        if isinstance(values, np.ndarray) and values.squeeze().ndim > 1:
            raise InputError(
                f"{argument_name} must be one list of values, not of shape {values.shape}."
            )
        try:
            if isinstance(self.origin, pd.Timestamp):
                return _compute_elapsed_seconds(self.origin, values) / self.scale
            return _subtract_origin(self.origin, np.ravel(values)) / self.scale
        except (TypeError, ValueError, OverflowError) as error:
            kind = "dates such as '2024-03-05'" if self.is_dates else "numbers"
            raise InputError(
                f"{argument_name} must be given as {kind}, like {self.name!r}."
            ) from error

    def decode(self, scaled: float) -> Position:
        """The user's position for a scaled one."""
        distance = float(scaled) * self.scale
        if not math.isfinite(distance):
            return distance
        if isinstance(self.origin, pd.Timestamp):
            if self.scale < 1_000:
                return self.origin + pd.Timedelta(round(distance * 1e9), "ns")
            return self.origin + pd.Timedelta(round(distance * 1e6), "us")
        if isinstance(self.origin, int) and abs(self.origin) > _LARGEST_EXACT_FLOAT:
            return self.origin + round(distance)
        return self.origin + distance

    def decode_all(self, scaled: Floats) -> Any:
        """Many finite positions, as a float array or a ``DatetimeIndex``."""
        if isinstance(self.origin, pd.Timestamp):
            return self.origin + pd.to_timedelta(np.round(scaled * self.scale * 1e6), unit="us")
        return float(self.origin) + scaled * self.scale

    def describe_position(self, scaled: float) -> str:
        """The user's position for a scaled one, as text for an error message."""
        value = self.decode(scaled)
        return f"{value:.10g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")

    def describe_range(self, scaled: Floats) -> str:
        """Such as "from 1911 to 1971", for the least and the greatest of ``scaled``."""
        first, last = map(self.describe_position, (scaled.min(), scaled.max()))
        return f"from {first} to {last}"


def _subtract_origin(origin: float, values: np.ndarray) -> Floats:
    if values.dtype.kind in "mM":
        raise TypeError("dates on an axis of numbers")
    if values.dtype.kind in "iu" and isinstance(origin, int):
        # Subtract first: a nanosecond timestamp has more digits than a float.
        return (values.astype(np.int64) - origin).astype(float)
    return values.astype(float) - origin


def _compute_elapsed_seconds(origin: pd.Timestamp, values: Any) -> Floats:
    given = pd.Index(values)
    if isinstance(given, pd.PeriodIndex):
        given = given.to_timestamp()
    if len(given) and (given.dtype.kind in "fiub" or given.inferred_type == "mixed-integer"):
        raise TypeError("numbers on an axis of dates")
    dates = pd.to_datetime(given, format="ISO8601")
    if dates.tz is None:
        dates = dates.tz_localize(origin.tz)
    return np.asarray((dates - origin) / pd.Timedelta(seconds=1), dtype=float)
