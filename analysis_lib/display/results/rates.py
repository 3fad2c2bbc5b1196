"""A trend in rates in words, as a table and as a figure."""

import math
from itertools import cycle, pairwise
from typing import Any

import numpy as np

from ...workflows.rates import AveragePercentChange, RateAnalysis
from ...workflows.rates_selection import MIN_PERIODS_BETWEEN
from ..figures import label_axes
from ..prose import Prose, join_phrases, phrase
from ..rates import (
    build_trend_table,
    describe_joinpoints,
    describe_trend_test,
    format_change,
    format_period,
    get_change_unit,
    is_in_years,
    list_positions,
    list_trend_caveats,
)
from ..style import GREY, INK, PALETTE
from ..tables import format_cells
from .piecewise import describe_allowances, draw_scatter
from .registry import Description, describe, describe_methods, describe_row_counts, draw

_LEGEND_CHARACTERS = 56  # in one row, above the axes, where the legend covers no data
_LEGEND_STYLE = {"fontsize": 9.5, "title_fontsize": 9.5, "alignment": "left"}
_LEGEND_STYLE |= {"handlelength": 1.2, "handletextpad": 0.5, "columnspacing": 1, "borderpad": 0}
_MODELS = {
    "counts": "Poisson regression of the counts, with the logarithm of the exposure as an offset",
    "rates with standard errors": "least squares on the logarithms of the rates, each weighted by "
    "the square of the rate over its standard error",
    "rates": "least squares on the logarithms of the rates",
}


@describe.register
def _describe_analysis(analysis: RateAnalysis) -> Description:
    errors = describe_allowances(analysis.error_model, is_searched=bool(analysis.n_knots))
    return Description(
        f"{analysis.formula}: {describe_joinpoints(analysis).lower()}",
        [
            describe_row_counts(analysis.nobs, analysis.n_dropped),
            describe_trend_test(analysis),
            build_trend_table(analysis).pipe(format_cells),
            *list_trend_caveats(analysis),
            "The fit is perfect, so the intervals have no width."
            if analysis.fit.perfect
            else errors,
        ],
    )


@describe.register
def _describe_average(average: AveragePercentChange) -> Description:
    analysis = average.analysis
    estimate, interval = format_change(average.estimate, average.low, average.high)
    return Description(
        f"Average change, {format_period(analysis, average.start, average.end)}",
        [
            f"{estimate}% {get_change_unit(analysis)} "
            f"({100 * average.level:g}% interval {interval})."
        ],
    )


@describe_methods.register
def _describe_rate_methods(analysis: RateAnalysis) -> str:
    design, jump_count = analysis.design, len(analysis.jumps)
    sentences = [
        phrase(
            "The trend in {response} over {x} (n = {count:,}) was modelled as joined straight "
            "lines on the log scale (joinpoint regression; Kim and colleagues 2000), by {model}.",
            response=design.response,
            x=analysis.axis.name,
            count=analysis.nobs,
            model=Prose(_MODELS[analysis.kind]),
        )
    ]
    terms = design.covariate_terms[: len(design.covariate_terms) - jump_count]
    if terms := terms + (["a seasonal cycle"] if design.cycles else []):
        sentences.append(phrase("The model adjusted for {terms}.", terms=join_phrases(terms)))
    if jump_count:
        positions = list_positions(analysis, analysis.jumps["position"])
        sentences.append(phrase("The level was allowed to jump at {at}.", at=positions))
    if analysis.excluded:
        positions = list_positions(analysis, analysis.excluded)
        sentences.append(phrase("The data for {at} were excluded.", at=positions))
    if analysis.is_count_given or not analysis.max_knots:
        template = "The number of joinpoints was fixed at {count}."
    else:
        template = (
            "One steady trend was tested by a Monte Carlo likelihood-ratio test at the 5% level. "
            "If it was rejected, and a random walk fitted no better, the number of joinpoints, up "
            "to {limit}, was chosen by Schwarz's criterion. This gave {count}."
        )
    sentences.append(phrase(template, count=analysis.n_knots, limit=analysis.max_knots))
    if analysis.n_knots:
        template = (
            "Joinpoints were sought among the observed values of {x}, with at least {gap} "
            "observations between them and beyond the outermost."
        )
        sentences.append(phrase(template, x=analysis.axis.name, gap=MIN_PERIODS_BETWEEN))
    sentences.append(
        phrase(
            "A segment with slope *b* has a percent change of 100(exp(*b*) − 1) {unit}, and the "
            "average change weights each slope by its segment's length. The 95% intervals average "
            "over {knots}error models that allow for overdispersion and serial correlation, "
            "and are conditional on the number of joinpoints.",
            unit=get_change_unit(analysis),
            knots=Prose("the joinpoints' positions, and over " if analysis.n_knots else ""),
        )
    )
    return Prose(" ".join(sentences))


@draw.register
def _draw_rates(
    analysis: RateAnalysis, ax: Any, *, log: bool = False, band: bool = False, per: float = 0
) -> None:
    """``log`` makes the vertical scale logarithmic, and ``band`` shades a pointwise 95% interval.
    Counts are shown ``per`` so many units of exposure, by default a conventional number."""
    design, data, table = analysis.design, analysis.data, analysis.fitted
    per = per or data.base
    x, positions = np.unique(design.x), design.axis.decode_all(np.unique(design.x))
    observed = per * table["observed"].to_numpy()
    draw_scatter(ax, design, observed[np.searchsorted(x, design.x)], color=INK, zorder=3)
    if len(data.excluded_x):
        excluded = design.axis.decode_all(data.excluded_x), per * data.excluded_rates
        ax.plot(*excluded, "o", color=GREY, markerfacecolor="none", label="Left out")
    # A NaN between the two sides of a known jump interrupts the line and the band there.
    breaks = np.searchsorted(x, data.jumps)
    indices = np.insert(np.arange(len(x)), breaks, breaks)
    fitted, low, high = np.insert(
        per * table[["fitted", "low", "high"]].to_numpy(), breaks, np.nan, 0
    ).T
    for (start, end), (_, first, last, apc, *interval), color in zip(
        pairwise(analysis.fit.segment_ends), analysis.segments.itertuples(), cycle(PALETTE)
    ):
        is_inside = (start <= x[indices]) & (x[indices] <= end)
        change = format_change(apc, *interval)[0]
        legend = f"{format_period(analysis, first, last)}: {change}%"
        ax.plot(positions[indices][is_inside], fitted[is_inside], color=color, label=legend)
    if log:
        ax.set_yscale("log")
    if band and not analysis.fit.separated:
        ax.fill_between(positions[indices], low, high, color=GREY, alpha=0.2, linewidth=0)
    if not design.axis.is_dates and is_in_years(analysis):
        ax.locator_params(axis="x", integer=True, steps=[1, 2, 5, 10])
    labels = ax.get_legend_handles_labels()[1]
    row_count = math.ceil(len(labels) / max(1, _LEGEND_CHARACTERS // max(map(len, labels))))
    ax.legend(
        title=f"Change {get_change_unit(analysis)}",
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=math.ceil(len(labels) / row_count),
        **_LEGEND_STYLE,
    )
    label_axes(ax, design.axis.name, data.format_label(per))
