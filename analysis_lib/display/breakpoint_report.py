"""The sections of the ``breakpoint`` chapter, for one series or for repeated measures."""

from collections.abc import Sequence

import pandas as pd

from ..inference.diagnostics import check_residuals
from ..workflows.breakpoint import BreakpointAnalysis
from ..workflows.repeated_measures import RepeatedMeasuresAnalysis
from . import verdicts
from .figures import label_axes, label_figure, new_figure, show_figure
from .findings import describe_rows, list_knots, show_estimates
from .numbers import format_knot_set, format_number
from .prose import Prose, join_phrases, phrase, say
from .results.breakpoint import draw_model
from .results.piecewise import describe_error_model
from .subject_findings import describe_subject_verdict, show_subject_estimates
from .tables import show_table

Analysis = BreakpointAnalysis | RepeatedMeasuresAnalysis
_MAX_LISTED_ROWS = 30


def describe_breakpoint_answer(analysis: Analysis) -> Prose:
    """The finding of ``analyse_breakpoint``, in a few plain sentences."""
    if isinstance(analysis, RepeatedMeasuresAnalysis):
        return describe_subject_verdict(analysis)
    return verdicts.describe_answer(analysis)


def show_breakpoint_model(analysis: Analysis, x_label: str | None, y_label: str | None) -> None:
    """The figure and the estimates of the model that an analysis reports."""
    design, ax = analysis.design, analysis.plot(new_figure())
    label_axes(ax, x_label, y_label)
    is_series = isinstance(analysis, BreakpointAnalysis)
    is_adjusted = is_series and design.family == "gaussian" and bool(design.formula_covariate_count)
    show_figure(
        ax,
        "The data, and the model that the answer describes."
        + (" The points are adjusted to the covariates' means." if is_adjusted else ""),
        alt=f"Scatter plot of {design.response} against {design.axis.name}, with the fitted model.",
    )
    if isinstance(analysis, RepeatedMeasuresAnalysis):
        show_subject_estimates(analysis)
        return
    show_estimates(analysis.fit, "The estimates." if analysis.fit.knots else "The slope.")
    if (requested := analysis.requested) is not None:
        say(
            "With `n_knots` = {count}, as asked, the best fit bends at {knots}, and has a residual "
            "sum of squares of {rss}.",
            count=len(requested.knots),
            knots=list_knots(requested),
            rss=format_number(requested.rss, 7),
        )
        show_estimates(requested, "The estimates of that fit.")


def show_line_tests(analysis: Analysis) -> None:
    """The p-values against one line. Those for one bend are left out if another model is best."""
    rows = [("Any change", "the search and the errors", analysis.pvalue_any_change)]
    if isinstance(analysis, RepeatedMeasuresAnalysis):
        rows.append(("One bend", "the search and the errors", analysis.pvalue))
    else:
        if analysis.evidence.tests.has_drift_rival:
            rows.append(("Any change", "the same, and drift", analysis.pvalue_against_drift))
        if analysis.best == "line" or (analysis.best == "bend" and len(analysis.fit.knots) == 1):
            rows += [
                ("One bend", "the search and the errors", analysis.pvalue),
                ("One bend", "the search alone", analysis.textbook.normal_errors["pvalue"]),
                ("One bend", "nothing", analysis.test.naive_pvalue),
            ]
    table = pd.DataFrame(rows, columns=["Alternative", "Allows for", "p"]).dropna()
    advice = (
        ", and the second too if errors could accumulate"
        if any("drift" in r[1] for r in rows)
        else ""
    )
    show_table(table, f"Tests of one straight line. Quote the first{advice}.", {"p": "p"})
    if analysis.verdict == "none":
        say("One line is not rejected. A small change could still hide in this much noise.")
    is_single_bend = analysis.best == "bend" and len(analysis.fit.knots) == 1
    if (
        isinstance(analysis, BreakpointAnalysis)
        and is_single_bend
        and (exact_set := analysis.textbook.normal_errors["confidence_set"])
    ):
        template = "If the errors were independent and normal, the knot's exact set would be {set}."
        say(template, set=format_knot_set(exact_set, analysis.axis))


def show_shape_comparison(analysis: Analysis, x_label: str | None, y_label: str | None) -> None:
    """The best model of each kind, as a figure and a table."""
    if analysis.verdict == "none":
        say("Since one line is not rejected, there is nothing to choose between.")
        return
    if isinstance(analysis, RepeatedMeasuresAnalysis):
        say(
            "Not ruled out: {kinds}.",
            kinds=join_phrases(verdicts.KINDS[k] for k in analysis.plausible),
        )
        return
    design, comparison = analysis.design, analysis.comparison
    names = {"line": "One line", "drift": "One line with drift", "curve": "A smooth curve"}
    axes = new_figure(2, 2, height=4.8, sharex=True, sharey=True)
    for ax, kind in zip(axes.flat, ("line", "bend", "step", "curve"), strict=True):
        if (fit := analysis.fit_kind(kind)) is None:
            ax.set_title(f"{verdicts.KINDS[kind].capitalize()}: no fit")
            continue
        draw_model(fit, ax)
        names.setdefault(kind, verdicts.name_changes(fit).capitalize())
        ax.set(title=names[kind], xlabel="", ylabel="")
    label_figure(
        axes, x_label or design.axis.name, y_label or axes.flat[0].get_ylabel() or design.response
    )
    show_figure(
        axes,
        "The best model of each kind. Where two look alike, the data can hardly tell them apart. "
        "Each has its own error model, so one that blames long runs on correlated errors may pass "
        "wide of the points.",
        alt=f"Four plots of {design.response}, with a line, bends, steps and a curve.",
    )
    table = pd.DataFrame(
        {
            "Model": [
                names.get(kind, verdicts.KINDS[kind].capitalize()) for kind in comparison.index
            ],
            "Criterion": comparison["criterion"].to_numpy(),
            "Ruled out": ~comparison["plausible"].to_numpy(),
        }
    )
    caption = "Schwarz's criterion for each model, less the lowest. Lower is better."
    show_table(table, caption, {"Criterion": ".1f"})


def show_error_model(analysis: Analysis, x_label: str | None) -> None:
    """The residuals of the reported model, and the error model chosen for them."""
    if isinstance(analysis, BreakpointAnalysis):
        ax = check_residuals(analysis.fit).plot(new_figure(height=2.8))
        label_axes(ax, x_label)
        show_figure(
            ax,
            "The residuals. Streaks suggest serial correlation, and a funnel uneven spread.",
            alt=f"Scatter plot of the residuals against {analysis.axis.name}, about zero.",
        )
    say(describe_error_model(analysis.error_model))


def describe_used_rows(analysis: Analysis, where: Sequence[str] | None = None) -> Prose:
    """What was modelled, on how many rows, and which rows were dropped."""
    dropped, summary = analysis.design.dropped, describe_rows(analysis.fit, where)  # type: ignore[arg-type]
    if not len(dropped):
        return summary
    return phrase(
        "{summary} As a spreadsheet numbers them, those rows {verb} {rows}.",
        summary=summary,
        verb="begin with" if len(dropped) > _MAX_LISTED_ROWS else "are",
        rows=join_phrases(map(str, dropped[:_MAX_LISTED_ROWS])),
    )
