"""The sentences, tables and figures of the analyses at given knots."""

from typing import Any

import numpy as np
import pandas as pd

from ..models.linear import PiecewiseFit
from ..workflows.knot_changes import ANY_CHANGE, BENDS, JUMPS, KnownKnotsAnalysis
from ..workflows.known_knots import KnotAnalysis
from ..workflows.plateau import PlateauAnalysis
from . import verdicts
from .findings import describe_break, describe_slopes, list_knots
from .numbers import format_interval, format_knot_set, format_number, format_position
from .prose import Prose, describe_evidence, join_phrases, join_sentences, phrase
from .results.piecewise import build_segment_grid, describe_error_model
from .style import GREY
from .tables import show_table

_MAX_POINTS = 5000
_PVALUES = "(robust {pvalue:p}; textbook {textbook_pvalue:p})"


def show_models(analysis: KnotAnalysis, caption: str) -> None:
    """Show the ``comparison`` of an analysis at known knots: each model's fit, and its AIC."""
    is_gaussian = analysis.family == "gaussian"
    loss = "RSS" if is_gaussian else "Deviance"
    table = analysis.comparison.set_axis(["Terms", loss, "σ", "AIC"], axis=1).rename_axis("Model")
    formats: dict[str, Any] = {"σ": lambda value: format_number(value, 4), "AIC": ".1f"}
    formats[loss] = lambda value: format_number(value, 5)
    if is_gaussian:
        show_table(table, f"{caption} σ is the residual standard deviation.", formats)
    else:
        show_table(table.drop(columns="σ"), f"{caption} AIC allows for overdispersion.", formats)


def show_knot_tests(analysis: KnownKnotsAnalysis) -> None:
    """Show the tests of ``analyse_known_knots``, with the textbook p-value beside each."""
    table = pd.DataFrame(analysis.tests).T[["F", "textbook_pvalue", "pvalue"]]
    table = table.set_axis(["F", "Textbook p", "Robust p"], axis=1).rename_axis("Test of")
    caption = "Joined lines against one line."
    if analysis.searched:
        caption = "The best single bend. Only the robust p-value allows for the search."
    elif ANY_CHANGE in analysis.tests:
        caption = "The first test decides whether anything changes. If so, the others say what."
    show_table(table, caption, {"Textbook p": "p", "Robust p": "p"})


def draw_departure(ax: Any, analysis: KnownKnotsAnalysis, fit: PiecewiseFit, **style: Any) -> None:
    """Draw the residuals from one line, and how far ``fit`` lies above or below that line."""
    line, points = analysis.line, analysis.departures[:: 1 + analysis.nobs // _MAX_POINTS]
    ax.plot(points["x"], points["residual"], ".", color=GREY, alpha=0.6, markersize=7)
    ax.axhline(0, color=GREY, linewidth=0.8)
    for x in build_segment_grid(fit):
        gap = _compute_typical_predictor(fit, x) - _compute_typical_predictor(line, x)
        ax.plot(line.axis.decode_all(x), gap, **style)
        style.pop("label", None)
    for knot in fit.knots:
        ax.axvline(knot, color=GREY, linestyle=":", linewidth=1.2)
    if line.axis.is_dates:
        ax.tick_params("x", labelrotation=90)


def _compute_typical_predictor(fit: PiecewiseFit, x: Any) -> Any:
    covariates = np.tile(fit.design.covariates.mean(axis=0), (len(x), 1))
    return fit.basis.build_model_matrix(x, covariates) @ fit.coefficients


def describe_known_knots_answer(analysis: KnownKnotsAnalysis) -> Prose:
    """The finding of ``analyse_known_knots``, in a few plain sentences."""
    if analysis.search:
        return verdicts.describe_answer(analysis.search)
    tests, joined = analysis.tests, analysis.joined
    if ANY_CHANGE not in tests:
        finding = describe_break(joined, tests[BENDS]["pvalue"], tests[BENDS]["textbook_pvalue"])
        return join_sentences(finding, _describe_model(analysis))
    sentences = [
        phrase(
            "There is {evidence} that the slope or the level of *{y}* against *{x}* changes at "
            "{some}{knots} " + _PVALUES + ".",
            evidence=describe_evidence(analysis.pvalue_any_change),
            y=analysis.design.response,
            x=analysis.axis.name,
            some=Prose("one or more of the knots " if len(joined.knots) > 1 else ""),
            knots=list_knots(joined),
            **tests[ANY_CHANGE],
        )
    ]
    has_jumps = bool(analysis.fit.basis.is_step.any())
    if analysis.fit.knots and JUMPS in tests:
        sentences.append(
            phrase(
                "There is {jump} of a jump in level ({jump_pvalue:p}), and {bend} of a change of "
                "slope{given} ({pvalue:p}).",
                jump=describe_evidence(tests[JUMPS]["pvalue"]),
                jump_pvalue=tests[JUMPS]["pvalue"],
                bend=describe_evidence(analysis.pvalue),
                given=Prose(", allowing for the jumps" if has_jumps else ""),
                pvalue=analysis.pvalue,
            )
        )
    if has_jumps:
        sentences.append(_describe_jumps(analysis.fit))
    return join_sentences(*sentences, _describe_model(analysis))


def _describe_jumps(fit: PiecewiseFit) -> Prose:
    jumps = fit.estimates.filter(like="jump", axis=0).to_numpy(dtype=float)
    sizes = [
        phrase(
            "{size} ({label}{interval}) at {knot}",
            size=size,
            label=Prose("95% interval " if index == 0 else ""),
            interval=format_interval(low, high),
            knot=format_position(fit.knots[index], fit.axis),
        )
        for index, (size, low, high) in enumerate(jumps)
    ]
    return phrase("The jump is {sizes}.", sizes=join_phrases(sizes))


def _describe_model(analysis: KnotAnalysis, *details: Prose) -> Prose:
    doubt = Prose()
    if analysis.better_curve and analysis.verdict != "curve":
        doubt = phrase(
            "**A curve ({name}) fits clearly better, so the shape is in doubt.**",
            name=analysis.better_curve.lower(),
        )
    return join_sentences(
        describe_slopes(analysis.fit, analysis.segments),
        *details,
        verdicts.describe_scale(analysis),
        describe_error_model(analysis.error_model),
        doubt,
    )


def describe_aic_preference(analysis: PlateauAnalysis) -> Prose:
    """What the textbook AIC says about joined lines against the best polynomial."""
    if analysis.best_polynomial is None:
        return Prose("There are too few points to compare a bend with a smooth curve.")
    name = analysis.best_polynomial.lower()
    gap = analysis.aic[name] - analysis.aic["bend"]
    meanings = {
        "curve": "so one sharp bend is the poorer description",
        "bend": "so the bend is the better description",
        None: "so fit alone cannot choose between them",
    }
    return phrase(
        "The best polynomial, a {name}, has an AIC {gap:.1f} {side} than the joined lines, {so}.",
        name=name,
        gap=abs(gap),
        side="higher" if gap > 0 else "lower",
        so=meanings[analysis.aic_preference],
    )


def describe_best_knot(analysis: PlateauAnalysis) -> Prose:
    """The test of the best single knot, with its position if one bend is what the data show."""
    test = phrase(
        "Allowing for a search over every position, there is {evidence} for one bend against one "
        "line ({pvalue:p}).",
        evidence=describe_evidence(analysis.search_pvalue),
        pvalue=analysis.search_pvalue,
    )
    if not analysis.locates_single_bend:
        return join_sentences(test, Prose("The search does not point to one particular bend."))
    return phrase(
        "{test} The best single knot is {knot} (95% confidence set: {knot_set}).",
        test=test,
        knot=format_position(analysis.knot, analysis.axis),
        knot_set=format_knot_set(analysis.confidence_set, analysis.axis),
    )


def describe_plateau_answer(analysis: PlateauAnalysis) -> Prose:
    """The finding of ``analyse_plateau``, in a few plain sentences."""
    names, trend = {"x": analysis.axis.name, "y": analysis.design.response}, Prose()
    if analysis.final_trend == "level":
        trend = Prose("The last slope cannot be told from zero.")
    elif analysis.final_trend:
        template = "In the last segment *{y}* is {trend}, not level."
        trend = phrase(template, trend=analysis.final_trend, **names)
    if analysis.search:
        return join_sentences(verdicts.describe_answer(analysis.search), trend)
    finding = describe_break(analysis.joined, analysis.pvalue, analysis.textbook_pvalue)
    if analysis.verdict == "curve":
        finding = phrase(
            "Against *{x}*, *{y}* is not one straight line ({pvalue:p}), and a smooth curve "
            "({name}) fits clearly better than a bend at {knots}.",
            pvalue=analysis.pvalue,
            name=str(analysis.better_curve).lower(),
            knots=list_knots(analysis.joined),
            **names,
        )
    return join_sentences(finding, _describe_model(analysis, trend))
