"""A piecewise fit in words and in a figure."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import Floats
from ...core.errors import InputError, check_choice
from ...data.design import Design
from ...inference.comparison import describe_model
from ...models.families import get_family
from ...models.linear import PiecewiseFit
from ..figures import label_axes
from ..numbers import format_interval, format_number, format_position
from ..prose import Prose, join_phrases, phrase, strip_markdown
from ..style import BLUE, GREY
from ..tables import format_cells
from .registry import Description, describe, describe_methods, describe_row_counts, draw

_MAX_POINTS = 20_000
_BANDS = {  # the columns of the ends, the legend's label, and the opacity
    "mean": (["low", "high"], None, 0.2),
    "textbook": (["mean_low", "mean_high"], "Textbook 95% confidence band", 0.3),
    "new": (["new_low", "new_high"], "Textbook 95% prediction band", 0.12),
}


@describe.register
def _describe_fit(fit: PiecewiseFit) -> Description:
    coefficients = pd.DataFrame({"Estimate": fit.params, "Std. error": fit.bse, "p": fit.pvalues})
    coefficients = coefficients[np.isfinite(fit.bse) | (not fit.separated)]
    return Description(
        describe_model(fit),
        [
            describe_row_counts(fit.nobs, fit.n_dropped),
            *describe_knots(fit),
            format_cells(build_estimate_table(fit)),
            describe_intervals(fit),
            "Textbook coefficients:" if len(coefficients) else "",
            format_cells(coefficients, {"p": "p"}) if len(coefficients) else "",
            *describe_errors(fit),
            f"The slopes leave out the covariates that also involve {fit.axis.name}."
            if fit.design.x_in_covariates
            else "",
            "A search always finds a knot. To test for a break, use calibrate_breakpoint."
            if fit.searched and bool(fit.knots)
            else "",
        ],
    )


def build_estimate_table(fit: PiecewiseFit) -> pd.DataFrame:
    """``fit.estimates``, labelled for a reader."""
    rows, format_x = [], partial(format_position, axis=fit.axis)
    for name, (estimate, low, high) in fit.estimates.iterrows():
        label = str(name).capitalize()
        if label.startswith("Knot"):
            rows.append(
                [
                    label,
                    format_x(estimate),
                    f"{format_x(low)} to {format_x(high)}" if fit.searched else "known",
                ]
            )
            continue
        if label.startswith("Slope"):
            label = label.replace("Slope", "Mean slope") if fit.basis.max_power > 1 else label
            label += ", per day" if fit.axis.is_dates else ""
        # A diverging estimate is only the value at which the iteration stopped.
        value = format_number(estimate if np.isfinite(high - low) else np.nan)
        rows.append([label, value, "fixed" if low == high == 0 else format_interval(low, high)])
    return pd.DataFrame(rows, columns=["Quantity", "Estimate", "95% interval"])


def describe_intervals(fit: PiecewiseFit) -> str:
    """What the intervals of ``fit.estimates`` allow for."""
    if fit.perfect:
        return "The fit is perfect, so the intervals have no width."
    return describe_allowances(fit.error_model, is_searched=fit.searched and bool(fit.knots))


def describe_error_model(name: str) -> Prose:
    """The sentence that names an error model. No test or interval assumes that it is the true one.

    >>> describe_error_model("independent")
    'Best-supported error model: independent.'
    """
    return phrase("Best-supported error model: {name}.", name=name)


def describe_allowances(error_model: str, *, is_searched: bool) -> str:
    """Plain text that names ``error_model``, and says what the intervals allow for."""
    return (
        f"{strip_markdown(describe_error_model(error_model))} The intervals allow for "
        f"{'the search for knots, and for ' * is_searched}uncertainty about the error model."
    )


def describe_knots(fit: PiecewiseFit) -> list[str]:
    """Sentences on where the knots are, and on which side of a step a row at the knot lies."""
    if not fit.knots:
        return []
    format_x, x = partial(format_position, axis=fit.axis), fit.design.x
    sentences = [
        f"{'Searched' if fit.searched else 'Known'} knots: {', '.join(map(format_x, fit.knots))}."
    ]
    sentences += [
        f"Any knot from {format_x(low)} to {format_x(high)} fits equally well."
        for low, high in fit.flat_stretches
    ]
    if fit.is_local_optimum:
        sentences.append("The search found no better knots, but was too large to prove these best.")
    if not fit.searched and fit.basis.is_step.any():
        first_after = x[np.searchsorted(x, fit.basis.knots[fit.basis.is_step], side="right")]
        sentences.append(
            f"A row exactly on a knot comes before the jump. The first {fit.axis.name} after "
            f"{'each' if len(first_after) > 1 else 'the'} jump: "
            f"{', '.join(format_x(fit.axis.decode(value)) for value in first_after)}."
        )
    if fit.searched and np.isin(fit.basis.knots, x[[0, -1]]).any():
        sentences.append("A knot is at the end of the data, so they do not show the plateau.")
    return sentences


def describe_errors(fit: PiecewiseFit) -> list[str]:
    """Sentences on the quality of the fit, and on what its intervals assume."""
    residual_df = f"on {fit.df_resid:,} degrees of freedom"
    if fit.loss == "huber":
        return [
            "At least half the rows lie exactly on the fit, so it has no estimate of scale. Do not "
            "use its intervals."
            if fit.perfect
            else "",
            f"Huber's loss gives less weight to large residuals: {fit.downweighted_count:,} of "
            f"{fit.nobs:,}. Textbook standard errors assume independent errors of constant spread.",
        ]
    if fit.family == "gaussian":
        return [
            f"Residual standard deviation {format_number(fit.sigma)} {residual_df}; "
            f"R² = {format_number(fit.r2)}. Textbook standard errors assume independent errors of "
            "constant variance."
        ]
    dispersion = f"; dispersion {format_number(fit.dispersion)}"
    return [
        f"Slopes and coefficients are on the {fit.distribution.link_name} scale. Deviance "
        f"{format_number(fit.deviance)} {residual_df}"
        f"{dispersion * fit.distribution.has_dispersion(fit.design)}. Textbook standard "
        f"errors assume independent rows{', and allow for that dispersion' * (fit.sigma != 1)}.",
        "The best knots cut off rows that are predicted perfectly, such as a run of zeros "
        "(separation). The estimates that are left out above are not finite. A larger min_size or "
        "a search_range may avoid this."
        if fit.separated
        else "",
    ]


@describe_methods.register
def _describe_fit_methods(fit: PiecewiseFit) -> str:
    design, denominator = fit.design, fit.distribution.denominator_argument
    if fit.family != "gaussian":
        method = phrase(
            "{method} in the {family} family, on the {link} scale",
            method="quasi-likelihood" if fit.family == "proportion" else "maximum likelihood",
            family=fit.family.replace("poisson", "Poisson").replace("proportion", "binomial"),
            link=fit.distribution.link_name,
        )
    elif fit.loss == "huber":
        method = phrase(
            "Huber's M-estimator, with a threshold of 1.345 times a scale that was estimated from "
            "the median absolute residual"
        )
    else:
        method = phrase(
            ("weighted " if design.weighting.weights is not None else "") + "least squares"
        )
    sentences = [
        phrase(
            "{response} was regressed on {x} (n = {count:,}; shape: {shape}) by {method}.",
            response=design.response,
            x=fit.axis.name,
            count=fit.nobs,
            shape=fit.basis.describe_shape(),
            method=method,
        )
    ]
    if design.denominator_name is not None:
        template = "The {role} came from {name}."
        sentences.append(phrase(template, role=denominator, name=design.denominator_name))
    if design.covariate_names:
        terms = join_phrases(design.covariate_terms)
        sentences.append(phrase("The model adjusted for {terms}.", terms=terms))
    if fit.knots:
        origin = "estimated from the data" if fit.searched else "treated as known"
        sentences.append(
            phrase(
                "The {noun} at {knots} {verb} {origin}.",
                noun="knot" + ("s" if len(fit.knots) > 1 else ""),
                knots=join_phrases(format_position(knot, fit.axis) for knot in fit.knots),
                verb="were" if len(fit.knots) > 1 else "was",
                origin=origin,
            )
        )
    if fit.family != "gaussian" and fit.sigma != 1:
        template = "Standard errors allow for a dispersion of {value}, from Pearson's statistic."
        sentences.append(phrase(template, value=fit.dispersion))
    return Prose(" ".join(sentences))


@draw.register
def _draw_fit(
    fit: PiecewiseFit,
    ax: Any,
    *,
    band: str | None = "mean",
    points: bool = True,
    knots: bool = True,
    **line: Any,
) -> None:
    """``band`` is "mean" (``fit.confidence_band``), "textbook" (the textbook band for the mean),
    "new" (the textbook prediction band) or None. Other options style the line."""
    design, line = fit.design, {"color": BLUE} | line
    if band:
        check_choice("band", band, _BANDS)
    if band == "new" and fit.family != "gaussian":
        raise InputError(f"band='new' needs family='gaussian', not {fit.family!r}. Use 'mean'.")
    if points:
        draw_points(ax, design, fit.coefficients[fit.basis.size :])
    grid = build_segment_grid(fit)
    x, typical = grid.ravel(), np.tile(design.covariates.mean(axis=0), (grid.size, 1))
    for segment, means in zip(grid, fit.compute_means(x, typical).reshape(grid.shape), strict=True):
        ax.plot(design.axis.decode_all(segment), means, **line)
        line.pop("label", None)
    if band:
        columns, label, opacity = _BANDS[band]
        table = (fit.compute_confidence_band if band == "mean" else fit.compute_bands)(x, typical)
        if fit.separated:  # an unbounded band would flatten the rest of the figure
            table = table.where(np.isfinite(fit.compute_bands(x, typical)["se"]), axis=0)
        ends = table[columns].to_numpy().reshape(*grid.shape, 2)
        style = {"color": line["color"], "alpha": opacity, "linewidth": 0, "label": label}
        for segment, (low, high) in zip(grid, ends.mT, strict=True):
            ax.fill_between(design.axis.decode_all(segment), low, high, **style)
            style.pop("label", None)
        if label:
            ax.legend()
    for knot in fit.knots if knots else ():
        ax.axvline(knot, color=GREY, linestyle=":", linewidth=1.2)


def build_segment_grid(fit: PiecewiseFit) -> Floats:
    """(segments, 60) values of scaled x. A knot itself belongs to the segment on its left."""
    ends = pairwise(fit.segment_ends)
    return np.array([np.linspace(np.nextafter(start, end), end, 60) for start, end in ends])


def draw_points(ax: Any, design: Design, effects: Floats, **style: Any) -> None:
    """Plot the data, moved to the covariates' means by their ``effects``, and label the axes.

    Counts are plotted as observed, over their exposure or trials.
    """
    if design.family != "gaussian":
        draw_scatter(ax, design, design.y / design.denominators, **style)
        name = design.denominator_name or get_family(design.family).denominator_argument
        label = design.response + (f" / {name}" if design.denominator is not None else "")
        label_axes(ax, design.axis.name, label)
        return
    y = design.y - (design.covariates - design.covariates.mean(axis=0)) @ effects
    draw_scatter(ax, design, y, **style)
    label_axes(ax, design.axis.name, design.response + (", adjusted" if effects.any() else ""))


def draw_scatter(ax: Any, design: Design, y: Floats, **style: Any) -> None:
    """Plot one value a row against x. The more rows, the smaller and fainter their points."""
    subsample = slice(None, None, -(-design.n // _MAX_POINTS))
    marker_scale = np.clip(150 / design.n, 0.1, 1) ** 0.5
    style = {
        "color": GREY,
        "alpha": 0.85 * marker_scale,
        "markersize": 5 * marker_scale**0.7,
    } | style
    ax.plot(
        design.axis.decode_all(design.x[subsample]), y[subsample], "o", markeredgewidth=0, **style
    )
