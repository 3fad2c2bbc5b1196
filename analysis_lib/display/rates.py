"""The sentences and the table of a trend in rates."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ..data.axis import Position
from ..workflows.rates import RateAnalysis
from .numbers import format_number, format_p, format_position
from .prose import Prose, join_phrases, phrase, strip_markdown

_CALENDAR_YEARS = (1000, 3000)
_MAX_LISTED_POSITIONS = 6


def format_percent(value: float) -> str:
    """Two decimals, as percent changes are usually published, with an explicit sign.

    >>> format_percent(0.8149), format_percent(-2.5), format_percent(0.0012)
    ('+0.81', '−2.50', '+0.0012')
    """
    if not 0.01 <= abs(value) < 1000:
        return ("+" if value > 0 else "") + format_number(value, 2)
    return f"{value:+.2f}".replace("-", "−")


def build_trend_table(analysis: RateAnalysis) -> pd.DataFrame:
    """The usual table of a joinpoint analysis: a row for each segment, and one for the average."""
    rows = []
    for (number, start, end, *change), trend in zip(
        analysis.segments.itertuples(), analysis.trends, strict=True
    ):
        joinpoint = ""
        if number > 1:
            knot, low, high = analysis.estimates.to_numpy()[number - 2]
            joinpoint = f"{format_rate_x(analysis, knot)} ({format_period(analysis, low, high)})"
        rows.append(
            [format_period(analysis, start, end), joinpoint, *format_change(*change), trend]
        )
    if analysis.n_knots:
        average = analysis.aapc
        cells = format_change(average.estimate, average.low, average.high)
        rows.append([format_period(analysis, average.start, average.end), "", *cells, "average"])
    columns = [
        "Period",
        "Joinpoint (95% interval)",
        f"% {get_change_unit(analysis)}",
        "95% interval",
    ]
    table = pd.DataFrame(rows, columns=[*columns, "Trend"])
    return table if analysis.n_knots else table.drop(columns=columns[1])


def describe_trend(analysis: RateAnalysis) -> Prose:
    """The finding, in sentences that could go in a paper."""
    clauses: list[Prose] = []
    for (_, start, end, apc, low, high), trend in zip(
        analysis.segments.itertuples(), analysis.trends, strict=True
    ):
        estimate, interval = format_change(apc, low, high)
        template = {
            "rising": "rose by {size}% {unit} from {start} to {end} ({interval})",
            "falling": "fell by {size}% {unit} from {start} to {end} ({interval})",
        }.get(trend, "showed no clear trend from {start} to {end} ({estimate}{interval})")
        clauses.append(
            phrase(
                template,
                size=Prose(estimate[1:]),
                estimate=Prose(f"{estimate}%; " if np.isfinite(high) else ""),
                unit=get_change_unit(analysis),
                start=format_rate_x(analysis, start),
                end=format_rate_x(analysis, end),
                interval=Prose(("95% interval " if not clauses else "") + interval),
            )
        )
    return phrase(
        "**{heading}.** {test} The rate {clauses}.",
        heading=describe_joinpoints(analysis),
        test=Prose(describe_trend_test(analysis)),
        clauses=join_phrases(clauses),
    )


def list_trend_caveats(analysis: RateAnalysis) -> list[str]:
    """Plain sentences on what was left out, and on what could make the table mislead."""
    name, sentences = analysis.axis.name, []
    if analysis.excluded:
        sentences.append(f"Left out: {list_positions(analysis, analysis.excluded)}.")
    for _, position, ratio, low, high in analysis.jumps.itertuples():
        sentences.append(
            f"The known jump at {format_rate_x(analysis, position)} multiplied the rate by "
            f"{ratio:.3f} (95% interval {low:.3f} to {high:.3f}). The percentages leave it out."
        )
    if len(analysis.fitted) < analysis.nobs and not analysis.design.covariate_terms:
        sentences.append(
            f"Several rows have the same {name}, and all follow one trend here. If they are "
            "different populations, analyse each by itself."
        )
    if analysis.rival_counts:
        counts = join_phrases(analysis.rival_counts, "or")
        sentences.append(f"The number of joinpoints is a close call: it could also be {counts}.")
    elif not analysis.is_count_given and 0 < analysis.n_knots == analysis.max_knots:
        sentences.append(
            f"The limit of {analysis.max_knots} on the number of joinpoints was reached, so there "
            "may be more."
        )
    if analysis.best == "step":
        sentences.append(
            f"A sudden jump in level, at {list_positions(analysis, analysis.step_positions)}, "
            "fits better than joinpoints. If the coding or the coverage changed then, give that "
            "as jump."
        )
    elif analysis.best == "curve" and "bend" not in analysis.plausible:
        sentences.append(
            "A smooth curve fits better than joinpoints, so read the segments as a summary of a "
            "gradual change, and the joinpoints as no special dates."
        )
    elif analysis.best == "drift":
        sentences.append(
            "The rate drifts about its trend like a random walk, which makes apparent turns by "
            "chance."
            + (" To describe them all the same, give n_knots." if not analysis.n_knots else "")
        )
    if analysis.outliers:
        sentences.append(
            "Far from the trend, but still in the fit: "
            f"{list_positions(analysis, analysis.outliers)}. Consider exclude."
        )
    if analysis.fit.separated:
        sentences.append("A run of zero counts leaves a segment with no finite percent change.")
    return sentences


def describe_joinpoints(analysis: RateAnalysis) -> str:
    count = analysis.n_knots
    if not count:
        return "No joinpoint"
    positions = strip_markdown(join_phrases(format_rate_x(analysis, k) for k in analysis.knots))
    return f"{count} joinpoint{'s' * (count > 1)}, at {positions}"


def describe_trend_test(analysis: RateAnalysis) -> str:
    given = "The number of joinpoints was given. " if analysis.is_count_given else ""
    if np.isnan(analysis.pvalue):
        return given + (
            "No joinpoint was considered." if not analysis.max_knots and not given else ""
        )
    return f"{given}Against one steady trend, {format_p(analysis.pvalue)}."


def is_in_years(analysis: RateAnalysis) -> bool:
    if analysis.axis.is_dates:
        return True
    first, last = analysis.axis.decode_all(analysis.design.x[[0, -1]])
    return bool(_CALENDAR_YEARS[0] <= first <= last <= _CALENDAR_YEARS[1])


def get_change_unit(analysis: RateAnalysis) -> str:
    return "a year" if is_in_years(analysis) else f"per unit of {analysis.axis.name}"


def format_rate_x(analysis: RateAnalysis, position: Position) -> str:
    """A date is shown as a year or a month if every date in the data is the first day of one."""
    text, axis = format_position(position, analysis.axis), analysis.axis
    if axis.is_dates:
        dates = axis.decode_all(np.append(analysis.design.x, axis.encode(position))).round("s")
        if dates.is_month_start.all():
            return text[: len("2000" if dates.is_year_start.all() else "2000-01")]
    return text


def format_period(analysis: RateAnalysis, start: Position, end: Position) -> str:
    first, last = format_rate_x(analysis, start), format_rate_x(analysis, end)
    return f"{first}–{last}" if first.isdigit() else f"{first} to {last}"


def format_change(estimate: float, low: float, high: float) -> tuple[str, str]:
    if np.isinf(high):  # a diverging estimate is only the value at which the iteration stopped
        return "–", "unbounded"
    return format_percent(estimate), f"{format_percent(low)} to {format_percent(high)}"


def list_positions(analysis: RateAnalysis, positions: Iterable[Position]) -> str:
    texts = [format_rate_x(analysis, position) for position in positions]
    if len(texts) > _MAX_LISTED_POSITIONS:
        return f"{len(texts)} periods from {texts[0]} to {texts[-1]}"
    return strip_markdown(join_phrases(texts))
