"""A fit, a test and an analysis of a knot in repeated measures, in words and in figures."""

import re
from typing import Any

import numpy as np

from ...inference.subjects.calibration import MixedCalibration
from ...inference.subjects.random_knot import RandomKnotFit
from ...models.subjects.fit import MixedPiecewiseFit
from ...workflows.repeated_measures import RepeatedMeasuresAnalysis
from ..numbers import format_knot_set, format_number, format_p, format_position
from ..prose import join_phrases, phrase
from ..style import BLUE
from ..subjects import (
    SubjectFit,
    draw_knot_set,
    draw_mean_curve,
    draw_subjects,
    format_subject_estimates,
)
from ..tables import format_cells
from .breakpoint import VERDICTS
from .registry import Description, describe, describe_methods, describe_row_counts, draw

_SHAPES = {
    "line-threshold": "a line followed by a plateau",
    "threshold-line": "a plateau followed by a line",
    "quadratic-threshold": "a parabola followed by a plateau",
    "line-threshold-line": "two lines with a plateau between them",
    "threshold-line-threshold": "a line between two plateaus",
}
ROBUST_VARIANCE_METHOD = (
    "Variances were estimated from the scatter between subjects, with the small-sample correction "
    "and degrees of freedom of Bell and McCaffrey (2002), so they allow any correlation and spread "
    "of the errors within a subject."
)


def describe_subject_counts(fit: SubjectFit) -> str:
    sizes = {term.grouping.name: term.grouping.size for term in fit.subject_design.mixed.terms}
    counts = ", ".join(f"{name} ({size:,})" for name, size in sizes.items())
    return f"{describe_row_counts(fit.nobs, fit.n_dropped)} Grouped by {counts}."


def describe_mixed_model(fit: SubjectFit) -> str:
    """The model in Markdown, as the object of a sentence."""
    design = fit.design
    covariates = phrase(", adjusted for {names}", names=join_phrases(design.covariate_terms))
    terms = (
        fit.mixed.design.terms
        if isinstance(fit, MixedPiecewiseFit)
        else fit.subject_design.mixed.terms
    )
    effects = [
        phrase(
            "a random {names} for each {grouping}",
            names=join_phrases(_name_effect(name) for name in term.names),
            grouping=term.grouping.name,
        )
        for term in terms
    ]
    return phrase(
        "a mixed model of {y} whose mean in {x} is {shape}{covariates}, with {effects}",
        y=design.response,
        x=design.axis.name,
        shape=_describe_shape(fit),
        covariates=covariates if design.covariate_terms else "",
        effects=join_phrases(effects),
    )


def _name_effect(name: str) -> str:
    if name == "Intercept":
        return "intercept"
    return name if re.fullmatch(r"(slope change|jump) \d+", name) else f"{name} slope"


def _describe_shape(fit: SubjectFit) -> str:
    basis = fit.basis
    if not len(basis.knots):
        return "one line" if basis.size == 2 else f"a polynomial of degree {basis.size - 1}"
    description = _SHAPES.get(basis.shape, basis.describe_shape())
    return re.sub(r"^\d", lambda count: ("two", "three", "four")[int(count[0]) - 2], description)


@describe.register
def _describe_fit(fit: MixedPiecewiseFit) -> Description:
    variances = fit.variances["sd"].rename("SD").rename_axis(["Group", "Random effect"])
    is_crossed = fit.subject_design.subjects is None
    return Description(
        f"{fit.formula}: {_describe_shape(fit)}",
        [
            describe_subject_counts(fit),
            format_cells(format_subject_estimates(fit.estimates, fit.axis)),
            format_cells(variances.to_frame()),
            f"Log-likelihood {format_number(fit.loglik, 5)}, by maximum likelihood.",
            "A variance is zero, or a correlation perfect." if fit.singular else "",
            "The groupings are crossed, so the intervals assume independent errors of equal spread."
            if is_crossed
            else "Intervals allow for errors that are correlated or uneven within a subject.",
            f"The slopes leave out the covariates that also involve {fit.axis.name}."
            if fit.design.x_in_covariates
            else "",
            "A search always finds a knot. To test for a break, use calibrate_breakpoint."
            if fit.knots
            else "",
        ],
    )


@describe_methods.register
def _describe_fit_methods(fit: MixedPiecewiseFit) -> str:
    search = (
        f" The {'knot was' if len(fit.knots) == 1 else 'knots were'} found by a global search of "
        "the profile likelihood, for which every interval allows."
    )
    return (
        f"We fitted {describe_mixed_model(fit)}, by maximum likelihood to {fit.nobs:,} "
        f"observations.{search * bool(fit.knots)}"
        + (f" {ROBUST_VARIANCE_METHOD}" if fit.subject_design.subjects is not None else "")
    )


@draw.register(MixedPiecewiseFit)
@draw.register(RandomKnotFit)
def _draw_fit(fit: SubjectFit, ax: Any, *, points: bool = True, **line: Any) -> None:
    """``points=False`` leaves out the subjects' own lines. Other options style the mean curve."""
    if points:
        draw_subjects(ax, fit)
    draw_mean_curve(ax, fit, **line)
    if points and isinstance(fit, RandomKnotFit):
        knots = fit.subject_knots["estimate"]
        style = {"color": BLUE, "markersize": 9, "label": "Each subject's knot"}
        ax.plot(knots, np.full(len(knots), 0.03), "|", transform=ax.get_xaxis_transform(), **style)


@describe.register
def _describe_random_knot(fit: RandomKnotFit) -> Description:
    return Description(
        f"{fit.design.formula}: {_describe_shape(fit)}, with a knot for each subject",
        [
            describe_subject_counts(fit),
            format_cells(format_subject_estimates(fit.estimates, fit.axis)),
        ],
    )


@describe_methods.register
def _describe_random_knot_methods(fit: RandomKnotFit) -> str:
    relation = "correlated with" if fit.model.is_correlated else "independent of"
    return (
        f"We fitted {describe_mixed_model(fit)}, by maximum likelihood to {fit.nobs:,} "
        "observations. The knot and the change of slope also varied between subjects, with normal "
        f"distributions. The knot was {relation} the other random effects, as chosen by BIC, and "
        "was integrated out numerically. Errors within a subject were first-order "
        "autoregressive, with a standard deviation that was log-linear in the predictor. Intervals "
        "for the mean and the standard deviation of the knots come from the profile likelihood, "
        "with a critical value adjusted for the number of subjects."
    )


@describe.register
def _describe_test(test: MixedCalibration) -> Description:
    errors = {
        "robust": "errors that may be correlated or uneven in spread within a subject",
        "normal": "independent normal errors",
    }
    return Description(
        f"Is there a break in {test.design.formula}?",
        [
            describe_subject_counts(test.fit),
            f"Best knot: {format_position(test.knot, test.axis)}.",
            f"Allowing for the search, {format_p(test.pvalue)}, on {format_number(test.df, 2)} "
            f"degrees of freedom, for {errors[test.errors]}.",
            f"The naive test gives {format_p(test.naive_pvalue)}, but with such errors it finds a "
            f"break at the 5% level in {test.false_positive_rate:.0%} of data sets that have none.",
        ],
    )


@describe_methods.register
def _describe_test_methods(test: MixedCalibration) -> str:
    variance = {
        "robust": ROBUST_VARIANCE_METHOD,
        "normal": "Errors were taken to be independent and normal.",
    }
    return (
        f"We fitted {describe_mixed_model(test.fit)}, by maximum likelihood to {test.nobs:,} "
        "observations. The break was tested by the largest likelihood ratio over all the knots "
        "searched, referred to the distribution of that maximum when there is no break. The "
        "confidence set holds every knot that a conditional likelihood-ratio test does not reject. "
        f"{variance[test.errors]}"
    )


@describe.register
def _describe_analysis(analysis: RepeatedMeasuresAnalysis) -> Description:
    axis, fit = analysis.axis, analysis.fit
    name = "The subjects' mean knot" if analysis.has_random_knot else "Knot"
    return Description(
        f"{analysis.design.formula}: {VERDICTS[analysis.verdict]}",
        [
            describe_subject_counts(fit),
            f"Not ruled out: {', '.join(analysis.plausible)}."
            if analysis.verdict == "unclear"
            else "",
            f"Against one line: any change, {format_p(analysis.pvalue_any_change)}; a bend, "
            f"{format_p(analysis.pvalue)}. Both allow for the search, and for errors that are "
            "correlated or uneven within a subject.",
            "The side that was to be flat has a slope, so it is left free."
            if analysis.plateau_is_contradicted
            else "",
            f"{name}: {format_position(analysis.knot, axis)}; 95% confidence set "
            f"{format_knot_set(analysis.confidence_set, axis)}."
            if len(fit.knots) == 1
            else "",
            f"The estimates are for {_describe_shape(fit)}.",
            format_cells(format_subject_estimates(analysis.estimates, axis)),
        ],
    )


@describe_methods.register
def _describe_analysis_methods(analysis: RepeatedMeasuresAnalysis) -> str:
    return (
        f"{describe_methods(analysis.fit)} One line was tested against a bend, a step and a smooth "
        "curve by the largest likelihood ratio over each family, referred to the distribution of "
        "that maximum under the line, and the three shapes were compared with each other in the "
        "same way."
        + (
            " These tests rest on the scatter between subjects (Bell and McCaffrey 2002)."
            if analysis.has_random_knot
            else ""
        )
    )


@draw.register
def _draw_analysis(analysis: RepeatedMeasuresAnalysis, ax: Any) -> None:
    draw(analysis.fit, ax)
    if len(analysis.fit.knots) == 1:
        draw_knot_set(ax, analysis.fit, analysis.confidence_set)
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, ncols=2)
