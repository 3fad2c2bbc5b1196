"""A broken line with its exact inference, and a study of coverage, in words and in figures."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import Floats
from ...core.errors import check_choice
from ...inference.conditional_lr.coverage import Coverage
from ...inference.conditional_lr.fit import BrokenLineFit
from ...inference.conditional_lr.heights import find_accepted_region
from ...inference.conditional_lr.intervals import find_accepted_knots
from ...inference.monte_carlo import compute_monte_carlo_error
from ..figures import label_axes
from ..numbers import format_knot_set, format_number, format_p, format_position
from ..prose import describe_evidence, join_sentences, phrase
from ..style import BLUE, INK, ORANGE
from ..tables import format_cells
from .piecewise import draw_points
from .registry import Description, describe, describe_methods, describe_row_counts, draw

METHODS = {"clr": "Exact (CLR)", "af": "Approximate F (AF)"}
_ERRORS = {
    "normal": "normal errors",
    "robust": "errors that imitate the residuals",
    "custom": "the given errors",
}


def describe_flat_stretches(fit: BrokenLineFit) -> str:
    """A sentence for a knot that the data do not pin down, or nothing."""
    if not fit.flat_stretches:
        return ""
    where = format_knot_set(fit.flat_stretches, fit.axis)
    note = f"Other knots fit equally well ({where}), and would give other slopes."
    sloping = [part == "line" for part in fit.shape.split("-")]
    sides = [fit.design.x < fit.scaled_knot, fit.design.x > fit.scaled_knot]
    has_isolated_point = any(
        slopes and side.sum() == 1 for slopes, side in zip(sloping, sides, strict=True)
    )
    return note + (
        " One point carries the break, so check that it is not an error."
        if has_isolated_point
        else ""
    )


def describe_assumed_errors(fit: BrokenLineFit) -> str:
    """The errors under which a fit's tests are exact, as a noun phrase."""
    weighting, known = fit.design.weighting, fit.variance_known
    if weighting.factor is not None:
        errors = "normal errors with the given covariance"
    elif weighting.weights is not None:
        errors = "independent normal errors with variances of 1 / weight"
    else:
        spread = "known to be 1" if known else f"estimated as {format_number(fit.sigma)}"
        return f"independent normal errors of constant spread (standard deviation {spread})"
    return (
        errors if known else f"{errors}, times a factor estimated as {format_number(fit.sigma**2)}"
    )


@describe_methods.register
def _describe_fit_methods(fit: BrokenLineFit) -> str:
    return join_sentences(
        describe_methods(fit.base_fit),
        "The test and the confidence set are by the conditional likelihood ratio of Knowles, "
        "Siegmund and Zhang (1991),",
        phrase("assuming {errors}.", errors=describe_assumed_errors(fit)),
    )


@describe.register
def _describe_fit(fit: BrokenLineFit) -> Description:
    test, (before, after) = fit.evidence, map(format_number, fit.slopes)
    effects = pd.DataFrame({"Effect": fit.effects}, pd.Index(fit.design.covariate_names))
    precision = (
        f" (Monte Carlo error {format_number(test.mc_error, 1)})" if test.n_resamples else ""
    )
    problems = ", ".join(fit.problems)
    return Description(
        f"Broken line ({fit.shape}): {fit.design.formula}",
        [
            describe_row_counts(fit.nobs, fit.n_dropped),
            f"Knot: {format_position(fit.knot, fit.axis)}, at height {format_number(fit.height)}"
            f"{' with the covariates at zero' * bool(len(effects))}. "
            f"95% confidence set: {format_knot_set(fit.confidence_set(), fit.axis)}.",
            describe_flat_stretches(fit),
            f"Slope{' per day' * fit.axis.is_dates}: {before} before the knot, and {after} after.",
            format_cells(effects) if len(effects) else "",
            f"There is {describe_evidence(test.pvalue)} against the null hypothesis of "
            f"{fit.null_hypothesis}: {format_p(test.pvalue)}{precision}.",
            "One sloping line would fail that test too. To test whether the slope levels off, use "
            "calibrate_breakpoint with this shape."
            if fit.shape != "line-line"
            else "",
            "The set and the test allow for the search. They assume "
            f"{describe_assumed_errors(fit)}.",
            f"But the residuals show {problems}, so do not rely on this set or test: use "
            "calibrate_breakpoint."
            if problems
            else "",
        ],
    )


@draw.register
def _draw_by_kind(
    fit: BrokenLineFit, ax: Any, *, kind: str = "fit", level: float | None = 0.95
) -> None:
    """``kind`` is "fit", with the region at ``level`` (or none), or "pvalue", against the knot."""
    check_choice("kind", kind, ("fit", "pvalue"))
    (_draw_fit if kind == "fit" else _draw_pvalues)(fit, ax, level)


def _draw_fit(fit: BrokenLineFit, ax: Any, level: float | None) -> None:
    design, decode = fit.design, fit.axis.decode_all
    typical = design.covariates.mean(axis=0)
    draw_points(ax, design, fit.effects)
    x = np.array([design.x[0], np.clip(fit.scaled_knot, design.x[0], design.x[-1]), design.x[-1]])
    ax.plot(decode(x), fit.compute_means(x, np.tile(typical, (3, 1))), color=BLUE)
    if level is None:
        return
    style = {"color": ORANGE, "alpha": 0.25, "linewidth": 0}
    if design.has_intercept:
        _, pieces = find_accepted_region(fit.sample, design, typical, level, "clr")
        shapes = [ax.fill_between(decode(rows[:, 0]), *rows.T[1:], **style) for rows in pieces]
    else:
        shapes = [ax.axvspan(*decode(span), **style) for span in _find_visible_set(fit, level)]
    shapes[0].set_label(f"{100 * level:g}% region for the corner")
    ax.legend()


def _draw_pvalues(fit: BrokenLineFit, ax: Any, level: float | None) -> None:
    spans = _find_visible_set(fit, 0.999)
    margin = np.ptp(spans) / 4
    low, high = np.clip([spans.min() - margin, spans.max() + margin], *_get_plot_limits(fit))
    knots = np.union1d(
        np.linspace(low, high, 200), [*spans.flat, np.clip(fit.scaled_knot, low, high)]
    )
    for (method, label), color, dashes in zip(METHODS.items(), (BLUE, ORANGE), "-:", strict=True):
        pvalues = fit.sample.compute_pvalues(method, knots).clip(min=1e-12)
        ax.plot(fit.axis.decode_all(knots), pvalues, dashes, color=color, label=label)
    if level is not None:
        ax.axhline(1 - level, color=INK, linestyle="--", linewidth=1)
    ax.set(yscale="log", ylim=(min(1e-3, (1 - (level or 0)) / 10), 1.5))
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)
    label_axes(ax, f"Candidate knot ({fit.axis.name})", "p-value")


def _get_plot_limits(fit: BrokenLineFit) -> tuple[float, float]:
    low, high = fit.design.x[[0, -1]]
    return low - (high - low) / 20, high + (high - low) / 20


def _find_visible_set(fit: BrokenLineFit, level: float) -> Floats:
    return find_accepted_knots(fit.sample, partial(fit.sample.compute_pvalues, "clr"), level).clip(
        *_get_plot_limits(fit)
    )


@describe.register
def _describe_coverage(coverage: Coverage) -> Description:
    error = format_number(100 * coverage.mc_error, 1)
    return Description(
        f"Coverage of the {100 * coverage.level:g}% confidence set for the knot",
        [
            f"In {coverage.n_resamples:,} data sets of {coverage.nobs:,} rows with "
            f"{_ERRORS[coverage.errors]}, the exact (CLR) set held the true knot in "
            f"{coverage.clr:.1%} and the approximate F set in {coverage.af:.1%}."
            + (
                f" The Monte Carlo error is about {error} percentage points."
                if coverage.mc_error > 0
                else ""
            )
        ],
    )


@draw.register
def _draw_coverage(coverage: Coverage, ax: Any) -> None:
    for row, share, color in ((1, coverage.clr, BLUE), (0, coverage.af, ORANGE)):
        margin = 200 * compute_monte_carlo_error(share, coverage.n_resamples)
        ax.errorbar(100 * share, row, xerr=margin, fmt="o", color=color, markersize=7)
    ax.axvline(100 * coverage.level, color=INK, linestyle="--", linewidth=1)
    ax.set_yticks([1, 0], METHODS.values())
    ax.set_ylim(-0.6, 1.6)
    label_axes(ax, "Sets that held the true knot (%)")
