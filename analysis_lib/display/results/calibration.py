"""A calibrated test in words and in a figure."""

from typing import Any

import numpy as np

from ...inference.calibration.calibrate import Calibration
from ...inference.subjects.calibration import MixedCalibration
from ..figures import label_axes
from ..numbers import format_number, format_p, format_position
from ..style import BLUE, INK, ORANGE
from .registry import Description, describe, describe_methods, describe_row_counts, draw

ERRORS = {
    "robust": "errors like those of the data, which may be correlated or uneven in spread",
    "normal": "independent normal errors",
    "custom": "the given error function",
}


@describe.register
def _describe_test(test: Calibration) -> Description:
    return Description(
        f"Is there a break in {test.design.formula}?",
        [
            describe_row_counts(test.nobs, test.n_dropped),
            f"Best knot: {format_position(test.knot, test.axis)}.",
            f"Allowing for the search, {format_p(test.pvalue)} (Monte Carlo error "
            f"{format_number(test.mc_error, 2)}), from {test.n_resamples:,} data sets with "
            f"one line of any slope and {ERRORS[test.errors]}.",
            f"The naive test gives {format_p(test.naive_pvalue)}, but at the 5% level it finds a "
            f"break in {test.false_positive_rate:.1%} of those data sets.",
            describe_influential_point(test),
        ],
    )


@describe_methods.register
def _describe_methods(test: Calibration) -> str:
    return (
        f"{describe_methods(test.fit)} The knot was tested against one line of any slope by "
        f"repeating the search on {test.n_resamples:,} data sets, simulated from that line with "
        f"{ERRORS[test.errors]}."
    )


def describe_influential_point(test: Calibration) -> str:
    """The line that names a point that carries the bend, or nothing."""
    if test.carried_by is None:
        return ""
    return f"One point, at {format_position(test.carried_by[0], test.axis)}, carries the bend."


@draw.register
def _draw_test(test: Calibration | MixedCalibration, ax: Any) -> None:
    share = np.full(test.n_resamples, 100 / test.n_resamples)
    bins = np.linspace(0, 1, 21)
    ax.hist(test.null_distribution, bins, weights=share, color=BLUE, edgecolor="white")
    ax.axhline(5, color=INK, linestyle="--", linewidth=1.2, label="An honest test")
    ax.axvline(test.naive_pvalue, color=ORANGE, label="Observed")
    ax.legend()
    label_axes(ax, "Naive p-value when there is no break", "Share of data sets (%)")
