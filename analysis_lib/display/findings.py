"""The sentences and tables that several chapters share."""

from collections.abc import Mapping, Sequence
from functools import partial

import pandas as pd

from ..inference.calibration.calibrate import Calibration
from ..inference.diagnostics import ResidualChecks
from ..models.linear import PiecewiseFit
from .numbers import format_interval, format_knot_set, format_number, format_position
from .prose import Prose, describe_evidence, join_phrases, phrase
from .results.piecewise import build_estimate_table
from .tables import show_table


def describe_omissions(omitted: Mapping[str, str]) -> Prose:
    """Why each part in the ``omitted`` of an analysis was left out."""
    template = "*{name}* is left out. {reason}"
    return Prose("\n\n".join(phrase(template, name=n, reason=r) for n, r in omitted.items()))


def describe_rows(fit: PiecewiseFit, where: Sequence[str] | None = None) -> Prose:
    """What is modelled, on how many rows, and how many were dropped."""
    design, others, selection = fit.design, Prose(), Prose()
    if design.covariate_terms:
        others = phrase(", allowing for {names}", names=join_phrases(design.covariate_terms))
    if where:
        signs = [c.replace("<=", "≤").replace(">=", "≥").replace("==", "=") for c in where]
        selection = phrase(" (those with {where})", where=join_phrases(signs))
    dropped = "Rows dropped for a missing value or a weight of zero: {n_dropped}."
    return phrase(
        "We model *{y}* against *{x}*{others}, using {n} {weighted}rows{selection}. "
        + (dropped if fit.n_dropped else "None was dropped for a missing value."),
        y=design.response,
        x=fit.axis.name,
        others=others,
        n=fit.nobs,
        weighted=Prose("weighted " if design.weighting.weights is not None else ""),
        selection=selection,
        n_dropped=fit.n_dropped,
    )


def list_knots(fit: PiecewiseFit) -> Prose:
    """A fit's knots, for a sentence."""
    return join_phrases([format_position(knot, fit.axis) for knot in fit.knots])


def describe_knots(fit: PiecewiseFit) -> Prose:
    """Where the knots are, and whether they were given or searched for."""
    if not fit.searched:
        return phrase(
            "We take the {noun} at {knots} as known. Tests that do so hold only if the choice "
            "owed nothing to the response, not even a glance at a plot.",
            noun="knot" if len(fit.knots) == 1 else "knots",
            knots=list_knots(fit),
        )
    return phrase(
        "No knot was given, so one was searched for, and the best is at {knot}. Some knot always "
        "fits best, even on a straight line, so the test below allows for the search.",
        knot=list_knots(fit),
    )


def describe_break(fit: PiecewiseFit, pvalue: float, textbook: float) -> Prose:
    """The verdict on a change of slope by the robust test, with the textbook p-value beside it."""
    location = ties = Prose()
    if not fit.searched:
        some = Prose("one or more of the knots " if len(fit.knots) > 1 else "")
        location = phrase(" at {some}{knots}", some=some, knots=list_knots(fit))
    elif pvalue <= 0.05:
        location = phrase(" near {knot}", knot=list_knots(fit))
        if fit.flat_stretches:
            ties = phrase(
                " Any knot from {stretch} fits as well, so the break may rest on one value of x.",
                stretch=format_knot_set(fit.flat_stretches, fit.axis),
            )
    return phrase(
        "There is {evidence} that the slope of *{y}* against *{x}* changes{location} "
        "(robust {pvalue:p}{search}; {other} {textbook:p}).{ties}",
        evidence=describe_evidence(pvalue),
        y=fit.design.response,
        x=fit.axis.name,
        location=location,
        pvalue=pvalue,
        search=Prose(", allowing for the search" if fit.searched else ""),
        other="naive" if fit.searched else "textbook",
        textbook=textbook,
        ties=ties,
    )


def describe_influential_row(test: Calibration) -> Prose:
    """A warning if the best bend depends on a single row, and otherwise nothing."""
    if test.carried_by is None:
        return Prose()
    return phrase(
        "**One point carries the break**: without the row at {x}, where *{name}* is {y}, it all "
        "but disappears. Check that value, for it can also hide a real break.",
        x=format_position(test.carried_by[0], test.axis),
        name=test.design.response,
        y=test.carried_by[1],
    )


def describe_slopes(fit: PiecewiseFit, segments: pd.DataFrame) -> Prose:
    """Each segment's slope, with its 95% interval from ``segments``."""
    knots = [format_position(knot, fit.axis) for knot in fit.knots]
    locations = [phrase(" up to {knot}", knot=knot) for knot in knots[:1]]
    locations += [phrase(" from there to {knot}", knot=knot) for knot in knots[1:]]
    locations += [Prose(" after that" if knots else "")]
    slopes = [
        phrase(
            "{slope} ({label}{interval}){location}",
            slope=row["slope"],
            label=Prose("95% interval " if i == 0 else ""),
            interval=format_interval(row["low"], row["high"]),
            location=locations[i],
        )
        for i, row in enumerate(segments.to_dict("records"))
    ]
    noun = (
        ("mean " if fit.basis.max_power > 1 else "")
        + "slope"
        + (" per day" if fit.axis.is_dates else "")
    )
    return phrase("The {noun} is {slopes}.", noun=noun, slopes=join_phrases(slopes))


def describe_checks(checks: ResidualChecks) -> Prose:
    """What ``check_residuals`` found, and what follows from it."""
    if checks.ok:
        return Prose(
            "The checks find nothing amiss. They can miss a modest fault, above all in a small "
            "sample, so the answer below rests on the robust methods all the same."
        )
    return phrase(
        "The checks find {problems}. The textbook tests and intervals do not allow for that, so "
        "the answer below rests on the robust ones.",
        problems=join_phrases(checks.problems),
    )


def show_estimates(fit: PiecewiseFit, caption: str) -> None:
    """Show ``fit.estimates``: each knot, height, slope and jump, with its 95% interval."""
    if fit.knots:
        jump = ", just before any jump" if fit.basis.is_step.any() else ""
        caption += f" A height is the fitted value at a knot{jump}."
    show_table(build_estimate_table(fit), caption)


def show_coefficients(fit: PiecewiseFit, caption: str) -> None:
    """Show the estimates and their textbook standard errors, to as many digits as R prints."""
    table = pd.DataFrame({"Estimate": fit.params, "Standard error": fit.bse}).rename_axis("Term")
    if fit.family != "gaussian":
        caption += f" Coefficients are on the {fit.distribution.link_name} scale."
    show_table(table, caption, dict.fromkeys(table.columns, partial(format_number, digits=5)))
