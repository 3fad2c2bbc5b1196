"""A comparison of the knots of groups, in words and in a figure."""

from itertools import cycle
from typing import Any

import pandas as pd

from ...inference.series_equality import SeriesKnotEquality
from ...inference.subjects.knot_equality import SubjectKnotEquality
from ...workflows.knot_comparison import KnotComparison
from ..figures import label_axes
from ..numbers import format_interval, format_knot_set, format_p, format_position
from ..prose import Prose, phrase
from ..style import PALETTE
from ..tables import format_cells
from .piecewise import draw_points
from .registry import Description, describe, describe_methods, describe_row_counts, draw
from .repeated_measures import ROBUST_VARIANCE_METHOD, describe_mixed_model

_VERDICTS = {
    "knots differ": "the knots differ",
    "slopes differ": "no evidence that the knots differ, but the lines are not parallel",
    "no difference": "no evidence that the knots or the slopes differ",
}


@describe.register
def _describe_comparison(comparison: KnotComparison) -> Description:
    axis, differences = comparison.axis, comparison.differences
    groups = [
        (str(label), format_position(knot, axis), format_knot_set([(low, high)], axis), pvalue)
        for label, knot, low, high, pvalue in comparison.groups.itertuples()
    ]
    pairs = {
        "Knots compared": differences.index.str.replace(" - ", " − "),
        "Difference" + (", in days" if axis.is_dates else ""): differences["estimate"].to_numpy(),
        "95% interval": list(map(format_interval, differences["low"], differences["high"])),
    }
    columns = ["Group", "Knot", "95% interval", "p, for a break"]
    return Description(
        f"{comparison.formula}, by {comparison.by}: {_VERDICTS[comparison.verdict]}",
        [
            describe_row_counts(comparison.nobs, comparison.n_dropped),
            f"One common knot, best at {format_position(comparison.common_knot, axis)}: "
            f"{format_p(comparison.pvalue)}. "
            f"Parallel lines: {format_p(comparison.pvalue_parallel)}.",
            format_cells(pd.DataFrame(groups, columns=columns), {columns[-1]: "p"}),
            format_cells(pd.DataFrame(pairs)),
            "Each interval holds for its own pair, with no adjustment for the number of pairs."
            if len(differences) > 1
            else "",
        ],
    )


@describe_methods.register
def _describe_methods(comparison: KnotComparison) -> str:
    return phrase(
        "Each of the {count} groups of {by} was fitted separately. {model} One common knot, and "
        "parallel lines, were tested by likelihood ratios whose null distributions allow for the "
        "search over knots. The interval for each difference of two knots inverts the same test, "
        "and is not adjusted for multiple comparisons.",
        count=len(comparison.labels),
        by=comparison.by,
        model=Prose(describe_methods(comparison.equality)),
    )


@describe_methods.register
def _describe_subject_methods(equality: SubjectKnotEquality) -> str:
    model = describe_mixed_model(equality.fits[0])
    return f"The model, fitted by maximum likelihood, was {model}. {ROBUST_VARIANCE_METHOD}"


@describe_methods.register
def _describe_series_methods(equality: SeriesKnotEquality) -> str:
    fit = equality.fits[0]
    family = fit.family.replace("poisson", "Poisson").replace("gaussian", "Gaussian")
    return phrase(
        "The model for {response} was {shape} in {x} ({family} family, {link} scale). The groups "
        "were taken to be independent. Each had its own variance, serial correlation and trend in "
        "spread, over whose uncertainty the tests were averaged.",
        response=fit.design.response,
        shape=fit.basis.describe_shape(),
        x=fit.axis.name,
        family=family,
        link=fit.distribution.link_name,
    )


@draw.register
def _draw_comparison(comparison: KnotComparison, ax: Any) -> None:
    styles = [(color, dashes) for dashes in ("-", "--") for color in PALETTE]
    is_series = isinstance(comparison.equality, SeriesKnotEquality)
    for (label, fit), (color, dashes) in zip(comparison.fits.items(), cycle(styles)):
        draw(fit, ax, points=False, color=color, linestyle=dashes, label=f" {label}")
        if is_series:
            effects = fit.coefficients[fit.basis.size :]
            draw_points(ax, fit.design, effects, color=color, alpha=0.45)
        ax.axvline(fit.knots[0], color=color, linestyle=":", linewidth=1.2)
    ax.legend()
    if not is_series:
        label_axes(ax, comparison.axis.name, comparison.equality.fits[0].design.response)
