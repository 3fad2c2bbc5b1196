"""Draw a sketch as inline SVG, or on Matplotlib axes.

Matplotlib takes longer to draw a group than the analysis takes to fit it, so pages use the SVG.
"""

import html
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Floats
from ..data.axis import Axis
from ..workflows.sketch import Sketch
from .figures import label_axes
from .style import BLUE, GREY, ORANGE

Ticks = list[tuple[float, str]]

_PADDING = 0.04  # of the data's range, on each side
_CHARACTER_WIDTH = 0.6  # of a digit, in em
_MAX_LABEL_LENGTH = 36
# The approximate length in seconds, the pandas frequency and the format of each step for dates.
_DATE_STEPS = [
    *((n, f"{n}s", "%H:%M:%S") for n in (1, 5, 15, 30)),
    *((60 * n, f"{n}min", "%H:%M") for n in (1, 5, 15, 30)),
    *((3_600 * n, f"{n}h", "%H:%M") for n in (1, 3, 6)),
    (43_200, "12h", "%d %b %H:%M"),
    *((86_400 * n, f"{n}D", "%d %b") for n in (1, 2, 7, 14)),
    *((2_630_000 * n, f"{n}MS", "%b %Y") for n in (1, 2, 3, 6)),
    *((31_560_000 * n, f"{n}YS", "%Y") for n in (1, 2, 5, 10, 20, 50, 100, 500)),
]


@dataclass(frozen=True)
class PlotSize:
    """Dimensions in SVG units. A plot scales with its container."""

    width: int
    height: int
    font_size: int
    point_size: int
    max_tick_count: int
    has_labels: bool


THUMBNAIL = PlotSize(300, 210, 19, 6, 4, has_labels=False)
FULL_SIZE = PlotSize(600, 370, 17, 7, 7, has_labels=True)


def render_svg(sketch: Sketch, size: PlotSize, alt_text: str) -> str:
    """An ``<svg>`` element with axes. Its text takes the colour of the page's text."""
    coordinates = np.hstack([sketch.points, *sketch.lines])
    coordinates = coordinates[:, np.isfinite(coordinates).all(axis=0)]
    low, high = coordinates.min(axis=1), coordinates.max(axis=1)
    padding = _PADDING * np.where(high > low, high - low, np.abs(low) + (low == 0))
    low, high = low - padding, high + padding
    x_ticks = compute_axis_ticks(sketch.axis, low[0], high[0], size.max_tick_count)
    y_ticks = compute_number_ticks(low[1], high[1], size.max_tick_count)

    em = size.font_size
    label_margin = 1.5 * em * size.has_labels
    left = round(label_margin + _CHARACTER_WIDTH * em * (_get_label_length(y_ticks) + 1))
    right = round(size.width - _CHARACTER_WIDTH * em * _get_label_length(x_ticks) / 2)
    top, bottom = em // 2, round(size.height - label_margin - 1.6 * em)
    while len(x_ticks) > 2 and _CHARACTER_WIDTH * em * (_get_label_length(x_ticks) + 1) > (
        x_ticks[1][0] - x_ticks[0][0]
    ) / (high[0] - low[0]) * (right - left):
        x_ticks = x_ticks[::2]  # adjacent labels would overlap

    def scale_x(x: Any) -> Any:
        return np.interp(x, [low[0], high[0]], [left, right]).round().astype(int).tolist()

    def scale_y(y: Any) -> Any:
        return np.interp(y, [low[1], high[1]], [bottom, top]).round().astype(int).tolist()

    def format_pixels(points: Floats) -> list[str]:
        x, y = points[:, np.isfinite(points).all(axis=0)]
        return list(dict.fromkeys(map("{} {}".format, scale_x(x), scale_y(y))))

    bands = "".join(
        f"M{start - 1} {top}H{end + 1}V{bottom}H{start - 1}z"
        for start, end in map(scale_x, sketch.knot_intervals)
    )
    points = "".join(f"M{pixel}h0" for pixel in format_pixels(sketch.points))
    lines = "".join(f"M{'L'.join(format_pixels(line))}" for line in sketch.lines)
    frame, x_labels, y_labels = f"M{left} {top}V{bottom}H{right}", "", ""
    for value, text in x_ticks:
        frame += f"M{scale_x(value)} {bottom}v5"
        x_labels += f'<text x="{scale_x(value)}" y="{bottom + em + 6}">{text}</text>'
    for value, text in y_ticks:
        frame += f"M{left} {scale_y(value)}h-5"
        y_labels += f'<text x="{left - 8}" y="{scale_y(value) + em // 3}">{text}</text>'
    if size.has_labels:
        x_name, y_name = map(_format_axis_label, (sketch.axis.name, sketch.response))
        x_labels += (
            f'<text x="{(left + right) // 2}" y="{size.height - em // 3}">{x_name}</text>'
            f'<text transform="translate({em} {(top + bottom) // 2})rotate(-90)">{y_name}</text>'
        )
    return (
        f'<svg viewBox="0 0 {size.width} {size.height}" role="img" '
        f'aria-label="{html.escape(alt_text)}" fill="none" stroke-linecap="round" font-size="{em}">'
        f'<path d="{bands}" fill="{ORANGE}" opacity=".18"/><path d="{frame}" stroke="{GREY}"/>'
        f'<path class="points" d="{points}" stroke="{GREY}" stroke-width="{size.point_size}"/>'
        f'<path d="{lines}" style="stroke:var(--accent,{BLUE})" stroke-width="3.5"/>'
        f'<g fill="currentColor" text-anchor="middle">{x_labels}</g>'
        f'<g fill="currentColor" text-anchor="end">{y_labels}</g></svg>'
    )


def draw_sketch(sketch: Sketch, ax: Any) -> None:
    """The same plot on Matplotlib axes, for export."""
    decode = sketch.axis.decode_all
    for interval in sketch.knot_intervals:
        ax.axvspan(*decode(np.array(interval)), color=ORANGE, alpha=0.14, linewidth=0)
    ax.scatter(decode(sketch.points[0]), sketch.points[1], color=GREY)
    for x, y in sketch.lines:
        ax.plot(decode(x), y, color=BLUE)
    label_axes(ax, sketch.axis.name, sketch.response)


def describe_sample(sketch: Sketch) -> str:
    """A sentence if only a sample of the rows is drawn, and otherwise an empty string."""
    count = sketch.points.shape[1]
    return (
        f"{count:,} of the {sketch.row_count:,} rows are drawn." if count < sketch.row_count else ""
    )


def compute_number_ticks(low: float, high: float, max_count: int) -> Ticks:
    """The multiples in ``[low, high]`` of a step of 1, 2 or 5 times a power of ten.

    >>> [text for _, text in compute_number_ticks(-0.25, 0.5, 4)]
    ['−0.2', '0.0', '0.2', '0.4']
    """
    min_step = (high - low) / max_count
    power = 10.0 ** math.floor(math.log10(min_step))
    steps = [power * factor for factor in (1, 2, 5, 10)]
    step = next((step for step in steps if step >= min_step), steps[-1])
    if math.floor(high / step) - math.ceil(low / step) < 1:  # one tick gives no scale
        step = steps[max(steps.index(step) - 1, 0)]
    values = step * np.arange(math.ceil(low / step), math.floor(high / step) + 1, dtype=float)
    exponent = math.floor(math.log10(step) + 1e-9)
    digit_count = math.floor(math.log10(max(abs(low), abs(high)))) - exponent + 1
    style = f"z.{max(0, -exponent)}f" if -6 < exponent < 5 else f"z.{max(digit_count, 1)}g"
    return [(value, format(value, style).replace("-", "−")) for value in values.tolist()]


def compute_axis_ticks(axis: Axis, low: float, high: float, max_count: int) -> Ticks:
    """Ticks between the scaled positions ``low`` and ``high``, at round numbers or dates."""
    start, end = axis.decode_all(np.array([low, high]))
    if not axis.is_dates:
        ticks = compute_number_ticks(start, end, max_count) if start < end else []
        return [(axis.encode(value)[0], text) for value, text in ticks]
    min_step = (end - start).total_seconds() / max_count
    seconds, frequency, style = next((s for s in _DATE_STEPS if s[0] >= min_step), _DATE_STEPS[-1])
    first = start.tz_localize(None).floor(frequency if seconds < 86_400 else "D")
    dates = pd.date_range(first, end.tz_localize(None), freq=frequency)
    dates = dates.tz_localize(start.tz, ambiguous="NaT", nonexistent="NaT")
    dates = dates[dates >= start]
    return list(zip(axis.encode(dates), dates.strftime(style), strict=True))


def _get_label_length(ticks: Ticks) -> int:
    return max((len(text) for _, text in ticks), default=0)


def _format_axis_label(name: str) -> str:
    return html.escape(name[:_MAX_LABEL_LENGTH] + ("…" if len(name) > _MAX_LABEL_LENGTH else ""))
