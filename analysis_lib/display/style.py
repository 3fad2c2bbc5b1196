"""The look of every figure."""

from typing import Any

# From Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE = "#0072B2"
ORANGE = "#D55E00"
GREEN = "#009E73"
PURPLE = "#CC79A7"
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, "#E69F00", "#56B4E9")
GREY = "#7A828A"
INK = "#22272B"

WIDTH = 6.0  # inches: with 12-point type, still legible when a phone halves it
HEIGHT = 3.7


def get_style_settings() -> dict[Any, Any]:
    """Matplotlib's settings. Figures keep a white ground, so they read the same on a dark page."""
    from cycler import cycler

    return {
        "axes.prop_cycle": cycler(color=PALETTE),
        "axes.edgecolor": GREY,
        "axes.formatter.limits": (-4, 7),
        "axes.formatter.offset_threshold": 6,
        "axes.labelcolor": INK,
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlelocation": "left",
        "axes.titlesize": 12,
        "date.converter": "concise",
        "figure.constrained_layout.use": True,
        "figure.facecolor": "white",
        "figure.figsize": (WIDTH, HEIGHT),
        "figure.labelsize": 12,
        "font.size": 12,
        "legend.fontsize": 11,
        "legend.frameon": False,
        "lines.linewidth": 2,
        "lines.markersize": 4.5,
        "scatter.edgecolors": "none",
        "text.color": INK,
        "text.parse_math": False,  # a "$" in a column name is text
        "xtick.color": GREY,
        "xtick.labelcolor": INK,
        "xtick.labelsize": 11,
        "ytick.color": GREY,
        "ytick.labelcolor": INK,
        "ytick.labelsize": 11,
    }
