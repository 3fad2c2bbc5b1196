"""Figures and tables of repeated measures, for results and for chapters."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Floats
from ..data.axis import Axis, Position
from ..inference.subjects.random_knot import RandomKnotFit
from ..models.subjects.fit import MixedPiecewiseFit
from .figures import label_axes
from .numbers import format_interval, format_knot_set, format_number, format_position
from .style import BLUE, GREY, ORANGE

SubjectFit = MixedPiecewiseFit | RandomKnotFit
_MAX_DRAWN_SUBJECTS = 200


def draw_subjects(ax: Any, fit: SubjectFit) -> None:
    """A faint line through the measurements of each subject, up to 200 of them."""
    design, grouping = fit.design, fit.subject_design.mixed.terms[0].grouping
    shown = grouping.label_order[:: -(-grouping.size // _MAX_DRAWN_SUBJECTS)]
    alpha = float(np.clip(3 / np.sqrt(len(shown)), 0.2, 0.7))
    for code in shown:
        rows = grouping.codes == code
        ax.plot(design.axis.decode_all(design.x[rows]), design.y[rows], c=GREY, lw=0.7, alpha=alpha)
    label_axes(ax, design.axis.name, design.response)


def draw_mean_curve(ax: Any, fit: SubjectFit, **line: Any) -> None:
    """The fitted curve at the covariates' means. Options style the line."""
    design, line = fit.design, {"color": BLUE, "linewidth": 2.5, "zorder": 3} | line
    ends = np.concatenate([design.x[:1], fit.basis.knots.clip(*design.x[[0, -1]]), design.x[-1:]])
    for start, end in pairwise(ends):
        x: Floats = np.linspace(np.nextafter(start, end), end, 60)
        ax.plot(
            design.axis.decode_all(x), fit.basis.build_columns(x) @ fit.curve_coefficients, **line
        )
        line.pop("label", None)


def draw_knot_set(ax: Any, fit: SubjectFit, intervals: list[tuple[Position, Position]]) -> None:
    """Shade a confidence set, as far as the data go."""
    first, last = map(fit.axis.decode, fit.design.x[[0, -1]])
    for index, (low, high) in enumerate(intervals):
        ends = first if low == -np.inf else low, last if high == np.inf else high
        label = None if index else "95% set for the knot"
        ax.axvspan(*ends, color=ORANGE, alpha=0.18, linewidth=0, label=label)


def format_subject_estimates(estimates: pd.DataFrame, axis: Axis) -> pd.DataFrame:
    """A table of ``estimates`` as text. Rows that the shape fixes at zero are left out."""
    rows = []
    for label, (estimate, low, high) in zip(estimates.index, estimates.to_numpy(), strict=True):
        name = label.capitalize().replace(" sd", " SD between subjects")
        if label.startswith("knot") and label != "knot sd":
            rows.append(
                (name, format_position(estimate, axis), format_knot_set([(low, high)], axis))
            )
        elif low != high:
            unit = {"slope": ", per day", "knot ": ", in days"}.get(label[:5], "") * axis.is_dates
            rows.append((name + unit, format_number(estimate), format_interval(low, high)))
    return pd.DataFrame(rows, columns=["", "Estimate", "95% interval"])
