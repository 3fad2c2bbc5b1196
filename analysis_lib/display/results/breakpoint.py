"""A whole breakpoint analysis, and a choice of the number of knots, in words and in figures."""

from typing import Any

import numpy as np
import pandas as pd

from ...models.linear import PiecewiseFit
from ...workflows.breakpoint import BreakpointAnalysis
from ...workflows.knot_selection import KnotSelection
from .. import verdicts
from ..numbers import format_p, format_position
from ..prose import strip_markdown
from ..style import BLUE, ORANGE
from ..tables import format_cells
from .piecewise import build_estimate_table, describe_intervals, draw_points
from .registry import Description, describe, describe_methods, describe_row_counts, draw

VERDICTS = {
    "none": "no evidence against one line",
    "bend": "a bend",
    "step": "a step",
    "curve": "a smooth curve",
    "drift": "drift",
    "unclear": "not one line, but the shape is unclear",
}


@describe.register
def _describe_analysis(analysis: BreakpointAnalysis) -> Description:
    fit, verdict = analysis.fit, VERDICTS[analysis.verdict]
    if analysis.verdict in ("bend", "step"):
        verdict = verdicts.name_changes(fit)
    elif analysis.verdict == "unclear":
        verdict = f"unclear (the best model is {verdicts.name_best_model(analysis)})"
    sentences = verdicts.describe_answer(analysis, has_details=False)
    return Description(
        f"{analysis.design.formula}: {verdict}",
        [
            describe_row_counts(analysis.nobs, analysis.n_dropped),
            strip_markdown(sentences),
            format_cells(build_estimate_table(fit)),
            describe_intervals(fit),
        ],
    )


@describe_methods.register
def _describe_analysis_methods(analysis: BreakpointAnalysis) -> str:
    return verdicts.describe_methods(analysis)


@draw.register
def _draw_analysis(analysis: BreakpointAnalysis, ax: Any) -> None:
    draw_model(analysis.fit, ax)
    estimates = analysis.estimates.filter(like="knot", axis=0)
    intervals = list(zip(estimates["low"], estimates["high"], strict=True))
    label = "95% interval for each knot"
    if len(intervals) == 1:
        intervals, label = analysis.confidence_set, "95% set for the knot"
    for index, (low, high) in enumerate(intervals):
        ax.axvspan(low, high, color=ORANGE, alpha=0.14, linewidth=0, label=None if index else label)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, ncols=2)


def draw_model(fit: PiecewiseFit, ax: Any) -> None:
    """Draw a fit. A seasonal cycle along x is drawn on the data, and not removed from them."""
    design = fit.design
    is_seasonal = bool(design.cycles) and design.time is None
    draw(fit, ax, band=None, points=not is_seasonal)
    if not is_seasonal:
        return
    count, effects = design.formula_covariate_count, fit.coefficients[fit.basis.size :]
    draw_points(ax, design, np.where(np.arange(len(effects)) < count, effects, 0))
    typical = np.tile(design.covariates.mean(axis=0), (design.n, 1))
    typical[:, count:] = design.covariates[:, count:]
    predictor = fit.basis.build_model_matrix(design.x, typical) @ fit.coefficients
    style = {"color": BLUE, "linewidth": 0.7, "alpha": 0.6, "label": "With the seasonal cycle"}
    ax.plot(design.axis.decode_all(design.x), fit.distribution.invert_link(predictor), **style)


@describe.register
def _describe_selection(selection: KnotSelection) -> Description:
    fit, evidence = selection.fit, selection.evidence
    return Description(
        f"{fit.design.formula}: {selection.n_knots} knot{'s' * (selection.n_knots != 1)}",
        [
            describe_row_counts(fit.nobs, fit.n_dropped),
            f"Against one line, {format_p(evidence.any_change.pvalue)}.",
            "Drift explains the data better than any knot does."
            if evidence.rejects_line and not selection.n_knots
            else "",
            "The number is a close call." if selection.is_borderline else "",
            format_cells(build_selection_table(selection)) if selection.n_knots else "",
            "Each fit has its own error model, and the lowest criterion is chosen."
            if selection.n_knots
            else "",
            format_cells(build_estimate_table(fit)),
            describe_intervals(fit),
        ],
    )


@describe_methods.register
def _describe_selection_methods(selection: KnotSelection) -> str:
    return (
        f"{describe_methods(selection.fit)} One straight line was tested by a parametric bootstrap "
        "of a likelihood ratio that allowed for the search and for correlated errors. If it was "
        "rejected at the 5% level, the number of knots was chosen by Schwarz's criterion."
    )


def build_selection_table(selection: KnotSelection) -> pd.DataFrame:
    """The fits with each number of knots, labelled for a reader."""
    rows = [
        {
            "Knots": len(fit.knots),
            "At": ", ".join(format_position(knot, fit.axis) for knot in fit.knots) or "–",
            "Criterion": f"{criterion:z.1f}".replace("-", "−"),
        }
        for fit, criterion in zip(selection.fits, selection.criteria, strict=True)
    ]
    return pd.DataFrame(rows)


@draw.register
def _draw_selection(selection: KnotSelection, ax: Any, **options: Any) -> None:
    draw(selection.fit, ax, **options)
