"""Write numbers, p-values and x positions as a person would."""

import math
from collections.abc import Sequence
from numbers import Integral

import pandas as pd

from ..data.axis import Axis, Position

_MINUS = "−"


def format_number(value: float, digits: int = 3) -> str:
    """Three significant digits, or all those before the decimal point.

    >>> [format_number(v) for v in (0.24083, -7.1176, 3723.02, 1.0, 2.5e-9, 12)]
    ['0.241', '−7.12', '3723', '1.00', '2.50e−09', '12']
    """
    if isinstance(value, Integral):
        text = f"{value:,}" if abs(value) >= 10_000 else str(value)
    elif math.isnan(value):
        return "–"
    elif math.isinf(value):
        text = "∞" if value > 0 else "-∞"
    elif value == 0:
        text = "0"
    elif 1e-5 <= abs(value) < 1e9:
        magnitude = math.floor(math.log10(abs(float(f"{value:.{digits}g}"))))
        text = f"{value:{',' * (magnitude >= 4)}.{max(0, digits - 1 - magnitude)}f}"
    else:
        text = f"{value:.{digits - 1}e}"
    return text.replace("-", _MINUS)


def format_p(p: float, *, bare: bool = False) -> str:
    """A p-value, which is never rounded to zero, to one, or on to 0.05.

    >>> format_p(0.0473), format_p(1e-7), format_p(0.04996), format_p(0.617, bare=True)
    ('p = 0.047', 'p < 0.001', 'p = 0.04996', '0.62')
    """
    if math.isnan(p):
        return "–"
    if p < 0.001 or 0.995 <= p < 1:
        text = "< 0.001" if p < 0.001 else "> 0.99"
        return text if bare else f"p {text}"
    digits = next((d for d in range(2, 7) if float(f"{p:.{d}g}") != 0.05), 2)
    return format_number(p, digits) if bare else f"p = {format_number(p, digits)}"


def format_interval(low: float, high: float) -> str:
    """An interval for a slope or another estimate.

    >>> format_interval(-0.031, 0.05), format_interval(0.9934, 1.0021)
    ('−0.0310 to 0.0500', '0.9934 to 1.002')
    """
    if math.isinf(low) and math.isinf(high):
        return "unbounded"
    # A narrow interval far from zero needs more digits to show its width.
    size, width = max(abs(low), abs(high)), high - low
    digits = min(9, 2 + int(math.log10(size / width))) if 0 < width < size / 100 else 3
    return f"{format_number(low, digits)} to {format_number(high, digits)}"


def format_position(value: Position, axis: Axis) -> str:
    """A position on the x axis, to about a thousandth of the data's range.

    >>> format_position(2001.9132, Axis("year", 1998.92, 16.0))
    '2001.91'
    """
    resolution = axis.scale / 1000
    if isinstance(value, pd.Timestamp):
        if axis.scale > 86_400 * 40:
            return value.round("s").strftime("%Y-%m-%d")
        unit = "min" if resolution > 60 else "s" if resolution > 0.1 else "us"
        text = value.tz_localize(None).round(unit).isoformat(sep=" ")
        return text.removesuffix(":00") if unit == "min" else text
    if isinstance(value, Integral) or not math.isfinite(value):
        return format_number(value).replace(",", "")
    decimals = max(0, -math.floor(math.log10(resolution)))
    if value and abs(value) < 100 * resolution:  # on a skewed axis, small values keep their digits
        decimals = min(decimals + 4, max(decimals, 2 - math.floor(math.log10(abs(value)))))
    text = f"{value:z.{decimals}f}"
    return (text.rstrip("0").rstrip(".") if decimals else text).replace("-", _MINUS)


def format_knot_set(intervals: Sequence[tuple[Position, Position]], axis: Axis) -> str:
    """A confidence set for a knot, in words.

    >>> format_knot_set([(-math.inf, 2.0), (5.0, 7.5)], Axis("x", 0, 16.0))
    'anywhere up to 2, or 5 to 7.5'
    """
    parts = []
    for low, high in intervals:
        start, end = format_position(low, axis), format_position(high, axis)
        if low == -math.inf:
            parts.append("anywhere" if high == math.inf else f"anywhere up to {end}")
        else:
            parts.append(f"anywhere from {start} on" if high == math.inf else f"{start} to {end}")
    return ", or ".join(parts) or "empty"
