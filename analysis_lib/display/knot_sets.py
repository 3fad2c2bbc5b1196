"""Sentences about a broken line's confidence set, and about whether the exact one applies."""

import math
from collections.abc import Sequence

from ..data.axis import Axis, Position
from ..inference.conditional_lr.fit import BrokenLineFit
from ..inference.diagnostics import ResidualChecks
from ..workflows.knot_location import KnotLocationAnalysis
from . import verdicts
from .numbers import format_knot_set, format_position
from .prose import Prose, describe_evidence, join_phrases, join_sentences, phrase
from .results.exact import describe_assumed_errors, describe_flat_stretches
from .results.piecewise import describe_error_model

_ROBUST = "Both come from the robust method, because "
_METHODS = {
    None: "Both are exact for {errors}.",
    "residuals": _ROBUST + "the residuals show {problems}. {error_model}",
    "errors": _ROBUST + "the errors are not as the exact one assumes. {error_model}",
    "unconfirmed": _ROBUST + "the bend that the exact one finds could be correlated noise.",
    "scale": _ROBUST + "the exact one needs a normal response. {error_model}",
}


def describe_assumptions(fit: BrokenLineFit, checks: ResidualChecks) -> Prose:
    """What the residual checks of a broken line found, and what that means for the exact method."""
    if checks.ok:
        return phrase(
            "The checks find nothing to contradict those assumptions. Passing is not proof{few}.",
            few=phrase(", least of all with {n} rows", n=fit.nobs) if fit.nobs < 30 else Prose(),
        )
    if not fit.problems:
        return phrase(
            "The checks flag {problems}, but their p-values are rough when a covariance is "
            "supplied. Data simulated with that covariance often fare as badly, so the exact "
            "method stands.",
            problems=join_phrases(checks.problems),
        )
    has_covariance = fit.design.weighting.factor is not None
    return phrase(
        "The checks find {problems}{even}, which the exact method does not allow for. Its set may "
        "be too narrow and its p-value too small. The answer below therefore comes from the robust "
        "method, which fits a model for the errors{aside}.",
        problems=join_phrases(checks.problems),
        even=Prose(" even with the covariance that was supplied" if has_covariance else ""),
        aside=Prose(", and sets that covariance aside" if has_covariance else ""),
    )


def describe_knot_location_answer(analysis: KnotLocationAnalysis) -> Prose:
    """The finding of ``analyse_knot_location``, and the method that it rests on."""
    axis, exact = analysis.axis, analysis.exact
    sentences = [
        phrase(
            "There is {evidence} that a broken line describes *{y}* against *{x}* better than "
            "{null} does ({pvalue:p}).",
            evidence=describe_evidence(analysis.pvalue),
            y=analysis.design.response,
            x=axis.name,
            null=analysis.null_hypothesis,
            pvalue=analysis.pvalue,
        )
    ]
    if analysis.method == "exact" and exact.shape != "line-line":
        template = "One sloping line, with no threshold within the data, {verb} at the 5% level."
        verb = "is rejected" if analysis.verdict == "bend" else "is not rejected"
        sentences.append(phrase(template, verb=verb))
    if analysis.verdict == "bend":
        sentences.append(
            phrase(
                "The best knot is at {knot}, where the slope{unit} goes from {before} to {after}.",
                knot=format_position(analysis.knot, axis),
                unit=Prose(" per day" if axis.is_dates else ""),
                before=analysis.slopes[0],
                after=analysis.slopes[1],
            )
        )
    sentences.append(describe_set(analysis.confidence_set, axis))
    if analysis.verdict == "bend" and analysis.knot == exact.knot:
        sentences.append(phrase("{note}", note=describe_flat_stretches(exact)))
    method = phrase(
        "The test and the set allow for the search for the knot. " + _METHODS[analysis.objection],
        errors=describe_assumed_errors(exact),
        problems=join_phrases(exact.problems),
        error_model=describe_error_model(analysis.fit.error_model) if analysis.robust else "",
    )
    return Prose(f"{join_sentences(*sentences, verdicts.describe_scale(analysis))}\n\n{method}")


def describe_set(intervals: Sequence[tuple[Position, Position]], axis: Axis) -> Prose:
    """A 95% confidence set as a sentence that says if it is unbounded or disconnected."""
    if list(intervals) == [(-math.inf, math.inf)]:
        return Prose("The 95% confidence set is unbounded: no position of the knot is ruled out.")
    unbounded = intervals[0][0] == -math.inf or intervals[-1][1] == math.inf
    traits = (["is unbounded"] if unbounded else []) + (
        [f"has {len(intervals)} pieces"] if len(intervals) > 1 else []
    )
    return phrase(
        "The 95% confidence set for the knot {traits} {knots}.",
        traits=phrase("{traits}:", traits=join_phrases(traits)) if traits else Prose("is"),
        knots=format_knot_set(intervals, axis),
    )
