"""The words of a breakpoint report: its answer, its caveats and its methods."""

import pandas as pd

from ..core.version import __version__
from ..models.linear import PiecewiseFit
from ..workflows.breakpoint import BreakpointAnalysis
from ..workflows.response_scale import ScaledAnalysis
from .findings import describe_influential_row, describe_slopes
from .numbers import format_interval, format_knot_set, format_position
from .prose import Prose, join_phrases, phrase
from .results.piecewise import describe_error_model

KINDS = {
    "line": "one line",
    "bend": "a bend",
    "step": "a step",
    "curve": "a smooth curve",
    "drift": "drift",
}
_NUMBER_WORDS = ("no", "a", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_MAX_LISTED_CHANGES = 6
_MAX_LISTED_SLOPES = 3  # more are easier to read in the table of estimates
_SCALES = {
    "gaussian": "original",
    "poisson": "log",
    "binomial": "log-odds",
    "proportion": "log-odds",
}


def name_changes(fit: PiecewiseFit) -> str:
    """Such as "three bends", or "a bend and two steps"."""
    step_count = int(fit.basis.is_step.sum())
    counts = {"bend": len(fit.knots) - step_count, "step": step_count}
    return " and ".join(
        f"{_NUMBER_WORDS[count] if count < 10 else count} {kind}{'s' * (count > 1)}"
        for kind, count in counts.items()
        if count
    )


def name_best_model(analysis: BreakpointAnalysis) -> str:
    return name_changes(analysis.fit) or KINDS[analysis.best]


def describe_answer(analysis: BreakpointAnalysis, *, has_details: bool = True) -> Prose:
    """The finding in a few plain sentences. The details are the slopes and the error model."""
    fit, parts = analysis.fit, [_describe_best_model(analysis), _describe_evidence(analysis)]
    # Beside several steps, the slopes of short segments would only bury the sizes.
    is_brief = len(fit.knots) < _MAX_LISTED_SLOPES and fit.basis.is_step.sum() < 2
    if has_details and is_brief and analysis.best != "curve":
        parts.append(describe_slopes(fit, analysis.segments))
    parts.append(describe_scale(analysis))
    if has_details:
        parts.append(describe_error_model(analysis.error_model))
    return Prose(" ".join(filter(None, [*parts, *describe_caveats(analysis)])))


def _describe_best_model(analysis: BreakpointAnalysis) -> Prose:
    fit, names = analysis.fit, {"x": analysis.axis.name, "y": analysis.design.response}
    if analysis.best == "line":
        return phrase(
            "There is no clear evidence of a change: *{y}* strays from one straight line in *{x}* "
            "no more than noise could explain ({pvalue:p}).",
            pvalue=analysis.pvalue_any_change,
            **names,
        )
    lead = Prose("is best described by" if analysis.verdict == "unclear" else "shows")
    subject = phrase("Against *{x}*, *{y}* {lead}", lead=lead, **names)
    if analysis.best == "drift":
        return Prose(f"{subject} drift: it wanders about a line, with no knot to report.")
    if analysis.best == "curve":
        template = "{subject} a smooth curve ({shape}), with no knot to report."
        return phrase(template, subject=subject, shape=fit.basis.describe_shape())
    changes = [_describe_change(analysis, number) for number in range(1, len(fit.knots) + 1)]
    summary = phrase("{subject} {changes}", subject=subject, changes=name_changes(fit))
    if len(changes) > _MAX_LISTED_CHANGES:
        return Prose(f"{summary}, which are listed in the table of estimates.")
    if len(changes) == 1:
        return Prose(f"{summary} {changes[0]}.")
    if analysis.best == "bend":
        return Prose(f"{summary}, at {join_phrases(changes)}.")
    return Prose(f"{summary}: {'; '.join(changes)}.")


def _describe_change(analysis: BreakpointAnalysis, number: int) -> Prose:
    estimates, axis = analysis.estimates, analysis.axis
    knot, low, high = estimates.loc[[f"knot {number}"]].to_numpy()[0]
    is_single = len(analysis.fit.knots) == 1
    region = format_knot_set(analysis.confidence_set if is_single else [(low, high)], axis)
    label = "95% confidence set " if is_single else ("95% interval " if number == 1 else "")
    position = phrase(
        "{knot} ({label}{region})",
        knot=format_position(knot, axis),
        label=Prose(label),
        region=region,
    )
    if f"jump {number}" not in estimates.index:
        lead = "at " if is_single else ("a bend at " if analysis.best == "step" else "")
        return Prose(lead + position)
    jump: pd.Series = estimates.loc[f"jump {number}"]  # type: ignore[assignment]
    return phrase(
        "{noun}{size} ({label}{interval}) just after {position}",
        noun=Prose(
            "of " if is_single else ("a step of " if not analysis.fit.basis.is_step.all() else "")
        ),
        size=float(jump["estimate"]),
        label=Prose("95% interval " if is_single else ""),
        interval=format_interval(jump["low"], jump["high"]),
        position=position,
    )


def _describe_evidence(analysis: BreakpointAnalysis) -> Prose:
    if analysis.verdict == "none":
        return Prose()
    sentences = []
    if analysis.evidence.rejects_line:
        sentences.append(
            phrase("One straight line is rejected ({p:p}).", p=analysis.pvalue_any_change)
        )
    if analysis.best == "drift":
        template = "Once drift is allowed for, there is no evidence of a change ({p:p})."
        sentences.append(phrase(template, p=analysis.pvalue_against_drift))
    rivals = [
        phrase("drift with no change ({p:p})", p=analysis.pvalue_against_drift)
        if kind == "drift"
        else Prose({"bend": "joined lines", "step": "steps"}.get(kind, KINDS[kind]))
        for kind in analysis.plausible[1:]
    ]
    if rivals:
        sentences.append(
            phrase("**The data cannot rule out {rivals}.**", rivals=join_phrases(rivals, "or"))
        )
    return Prose(" ".join(sentences))


def describe_scale(analysis: ScaledAnalysis) -> Prose:
    family, other = analysis.family, analysis.other_family
    kind = "counts" if "poisson" in (family, other) else "proportions"
    if other and family == "gaussian":
        return Prose(
            f"The response looks like {kind}, but the {_SCALES[other]} scale gives no simpler "
            "model, so the original scale is used."
        )
    if other:
        return Prose(
            f"**The response looks like {kind}, and the model is simpler on the {_SCALES[family]} "
            "scale**, so lines, slopes and steps are on that scale."
        )
    scale = analysis.fit.distribution.link_name
    return Prose(
        f"Lines, slopes and steps are on the {scale} scale." if family != "gaussian" else ""
    )


def describe_caveats(analysis: BreakpointAnalysis) -> list[Prose]:
    """What a reader must know before quoting the result."""
    axis, caveats = (
        analysis.axis,
        [describe_influential_row(analysis.test)] if analysis.carried_by else [],
    )
    if analysis.is_borderline:
        caveats.append(Prose("**This is borderline**: a p-value is too close to 0.05 to call."))
    if analysis.verdict == "none" and analysis.fit.inference.errors.structure.parameter_count:
        caveats.append(Prose("Correlated errors can hide a real change, so one is not ruled out."))
    if "bend" in analysis.plausible and analysis.knot_is_at_limit:
        caveats.append(
            Prose("**The knot is at the edge of the range searched**, and may lie beyond it.")
        )
    if analysis.best == "bend" or analysis.carried_by:
        for stretch in (
            analysis.fit if analysis.best == "bend" else analysis.single
        ).flat_stretches:
            low, high = (format_position(end, axis) for end in stretch)
            caveats.append(phrase("Any knot from {a} to {b} fits equally well.", a=low, b=high))
    if analysis.plateau_is_contradicted:
        caveats.append(
            Prose("**The shape that was asked for does not fit**, so no slope is held flat.")
        )
    if analysis.design.x_in_covariates:
        caveats.append(phrase("Slopes leave out the covariates that involve *{x}*.", x=axis.name))
    return caveats


def describe_methods(analysis: BreakpointAnalysis) -> Prose:
    """A paragraph for the methods section of a paper, about the model that is reported."""
    design, fit, evidence = analysis.design, analysis.fit, analysis.evidence
    method = "generalised least squares" if fit.is_generalized else "least squares"
    if analysis.family != "gaussian":
        family = analysis.family.replace("poisson", "Poisson").replace("proportion", "binomial")
        method = (
            f"quasi-likelihood in the {family} family, on the {fit.distribution.link_name} scale"
        )
    elif fit.loss == "huber":
        method = "Huber's M-estimator"
    elif design.weighting.weights is not None:
        method = f"weighted {method}"
    terms, resample_count = design.covariate_terms, evidence.any_change.resample_count
    is_extrapolated = analysis.pvalue_any_change < 1 / (resample_count + 1)
    sentences = [
        phrase(
            "We regressed *{y}* on *{x}* (n = {count}){others} by {method}.",
            y=design.response,
            x=design.axis.name,
            count=design.n,
            others=phrase(", adjusting for {names},", names=join_phrases(terms))
            if terms
            else Prose(),
            method=Prose(method),
        ),
        phrase(
            "One straight line was tested against any bends, steps or smooth curve by a restricted "
            "likelihood ratio, maximised over the positions of the changes and over models for "
            "correlated errors, and calibrated by a parametric bootstrap ({count} resamples; "
            "{p:p}" + (", extrapolated from their upper tail" if is_extrapolated else "") + ").",
            count=f"{resample_count:,}",
            p=analysis.pvalue_any_change,
        ),
    ]
    if evidence.rejects_line:
        if evidence.tests.has_drift_rival:
            template = (
                "The test was repeated with errors that may drift as a random walk does ({p:p})."
            )
            sentences.append(phrase(template, p=analysis.pvalue_against_drift))
        sentences.append(
            Prose("The kind and the number of changes were chosen by Schwarz's criterion.")
        )
    shape = f" (shape: {fit.shape})" if fit.basis.has_plateau else ""
    shape += f" ({fit.basis.describe_shape()})" if analysis.best == "curve" else ""
    model = {"line": "is one line", "drift": "is one line with drift", "curve": "is a smooth curve"}
    sentences += [
        Prose(f"The reported model {model.get(analysis.best, 'has ' + name_changes(fit))}{shape}."),
        describe_error_model(analysis.error_model),
        Prose(
            "The 95% intervals average over error models, weighted by restricted likelihood"
            + (", and allow for the search for each knot, given their number" if fit.knots else "")
            + "."
        ),
        phrase("The analysis used analysis-book {version}.", version=__version__),
    ]
    return Prose(" ".join(sentences))
