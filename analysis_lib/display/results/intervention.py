"""An intervention analysis in words, in tables and in figures."""

from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import check_choice
from ...models.families import get_family
from ...workflows.intervention import InterventionAnalysis
from ..figures import label_axes
from ..numbers import format_interval, format_number, format_position
from ..prose import Prose, describe_evidence, join_phrases, phrase, strip_markdown
from ..style import BLUE, GREY, ORANGE
from ..tables import format_cells, show_table
from .piecewise import describe_allowances, draw_scatter
from .registry import Description, describe, describe_methods, describe_row_counts, draw

_CHANGES = {"level": "level", "slope": "slope", "both": "both level and slope"}


@describe.register
def _describe_analysis(result: InterventionAnalysis) -> Description:
    return Description(
        f"Intervention from {_format_x(result, result.start)}: {result.design.response} along "
        f"{result.axis.name}",
        [
            describe_row_counts(result.nobs, result.n_dropped),
            strip_markdown(describe_intervention_rows(result)),
            strip_markdown(_describe_verdict(result)),
            format_cells(_build_effect_table(result), {"p": "p"}),
            _describe_units(result),
            strip_markdown(describe_intervention_errors(result)),
            strip_markdown(describe_placebo(result)),
        ],
    )


def show_intervention_effects(result: InterventionAnalysis) -> None:
    """Show the changes and the cumulative effect, in the response's units and in percent."""
    show_table(_build_effect_table(result), _describe_units(result), {"p": "p"})


def describe_intervention_rows(result: InterventionAnalysis) -> Prose:
    """Which rows are untreated, left out and treated."""
    x, decode = result.design.x, result.axis.decode
    return phrase(
        "There are {before} rows before the intervention, up to {last}, and {after} under it, from "
        "{first}."
        + (" The {count} between them are left out as a phase-in." if result.phase_in else "")
        + (
            " Effects are net of the changes in the comparison series, *{control}*."
            if result.control is not None
            else ""
        ),
        before=result.n_before,
        last=_format_x(result, decode(result.model.basis.knots[0])),
        after=result.n_after,
        first=_format_x(result, decode(x[result.is_treated][0])),
        count=int(result.is_phase_in.sum()),
        control=result.control or "",
    )


def describe_intervention_errors(result: InterventionAnalysis) -> Prose:
    """The error model, and whether there are seasons."""
    if result.model.fit.perfect:
        return phrase("The fit is perfect, so the intervals have no width.")
    return phrase(
        "{errors}" + (" The model has no seasonal cycle." if result.period is None else ""),
        errors=describe_allowances(result.error_model, is_searched=False),
    )


def describe_placebo(result: InterventionAnalysis) -> Prose:
    """The outcome of the placebo check."""
    if result.placebo.empty:
        return phrase("No placebo check could be run on the rows before the intervention.")
    template = (
        "**The placebo check fails:** the same analysis finds a change at an earlier date ({p:p}, "
        "allowing for the {count} tried). The earlier trend may be a poor counterfactual."
        if result.has_placebo_effect
        else "A placebo check finds no clear change at any earlier date ({count} tried)."
    )
    return phrase(template, p=result.placebo_pvalue, count=len(result.placebo))


def describe_intervention(result: InterventionAnalysis) -> Prose:
    """The answer in a paragraph: the verdict, each effect, and any failed placebo check."""
    absolute, percent = result.compute_changes(result.reporting_span)
    cumulative = result.cumulative_effect

    def format_effect(amount: pd.Series, share: pd.Series) -> Prose:
        row, unit = (amount, "") if share.isna().all() or result.scale.is_linear else (share, "%")
        return phrase(
            "{estimate}{unit} ({level} interval {low}{unit} to {high}{unit})",
            **{str(name): value for name, value in row.items()},
            unit=Prose(unit),
            level=_format_level(result),
        )

    sentences = [
        _describe_verdict(result),
        phrase(
            "At {origin}, the level of *{name}* changed by {effect}"
            + (", net of the change in *{control}*" if result.control is not None else "")
            + ".",
            origin=_format_x(result, result.axis.decode(result.model.basis.origin)),
            name=_name_mean(result),
            effect=format_effect(absolute.iloc[0], percent.iloc[0]),
            control=result.control or "",
        ),
    ]
    if len(absolute) > 1:
        template = "Its slope changed by {effect} {unit}."
        effect = format_effect(absolute.iloc[1], percent.iloc[1])
        sentences.append(phrase(template, unit=_name_slope_unit(result), effect=effect))
    sentences.append(
        phrase(
            "Over the {count} treated rows, the total of *{name}* differed from the counterfactual "
            "by {estimate} ({level} interval {low} to {high}).",
            level=_format_level(result),
            count=result.n_after,
            name=result.scale.name,
            **{str(name): value for name, value in cumulative.loc["absolute"].items()},
        )
    )
    sentences += [describe_placebo(result)] if result.has_placebo_effect else []
    return Prose(" ".join(sentences))


def _describe_verdict(result: InterventionAnalysis) -> Prose:
    if result.verdict == "unclear":
        return phrase("There is no scatter, so no change can be tested.")
    has_slope_change = result.model.basis.has_slope_change
    return phrase(
        "There is {evidence} of a change in {kind} ({p:p}"
        + (", adjusted for testing both level and slope" if has_slope_change else "")
        + ").",
        evidence="no clear evidence"
        if result.verdict == "none"
        else describe_evidence(min(result.pvalue, 0.05)),
        kind=_CHANGES.get(result.verdict, "level" + (" or slope" if has_slope_change else "")),
        p=result.pvalue,
    )


def _build_effect_table(result: InterventionAnalysis) -> pd.DataFrame:
    labels = ["Level change", f"Slope change, {_name_slope_unit(result)}"][: len(result.effects)]
    table = {"Effect": [*labels, "Cumulative effect"]}
    for changes, total, (title, unit) in zip(
        result.compute_changes(result.reporting_span),
        result.cumulative_effect.to_numpy(),
        [(f"Estimate ({_format_level(result)} interval)", ""), ("In percent", "%")],
        strict=True,
    ):
        table[title] = [
            "–"
            if np.isnan(estimate)
            else f"{format_number(estimate)}{unit} ({format_interval(low, high)})"
            for estimate, low, high in [*changes.to_numpy(), total]
        ]
    return pd.DataFrame(table).assign(p=[*result.effects["pvalue"], np.nan])


def _describe_units(result: InterventionAnalysis) -> str:
    text = (
        f"Changes are in the units of {_name_mean(result)}, and in percent of the counterfactual."
    )
    if result.percent_effects["estimate"].isna().all():
        text += " Percentages need a clearly positive response that is logged or untransformed."
    return f"{text} The cumulative effect is the sum of {result.scale.name} over the treated rows."


def _name_mean(result: InterventionAnalysis) -> str:
    design = result.design
    size = design.denominator_name or ("exposure" if design.trials is None else "trials")
    return result.scale.name + (f" / {size}" if design.denominator is not None else "")


def _name_link(result: InterventionAnalysis) -> str:
    return get_family(result.family).link_name


def _name_slope_unit(result: InterventionAnalysis) -> str:
    if result.axis.is_dates:
        return "per day" if result.reporting_span == 1 else "per year"
    return f"per unit of {result.axis.name}"


def _format_x(result: InterventionAnalysis, position: Any) -> str:
    return format_position(position, result.axis)


def _format_level(result: InterventionAnalysis) -> str:
    return f"{100 * result.level:g}%"


@describe_methods.register
def _describe_analysis_methods(result: InterventionAnalysis) -> str:
    design = result.model.fit.design
    unit = " days" if result.axis.is_dates else ""
    terms = [
        *design.covariate_terms,
        *(
            f"a seasonal cycle of period {cycle.period:g}{unit} ({cycle.column_count} Fourier "
            "terms)"
            for cycle in design.cycles
        ),
    ]
    template = (
        "We analysed *{response}* as an interrupted time series along *{x}*, with {before} "
        "observations before the intervention began at {start} and {after} under it."
        + (
            " The first {phase_in} time points under it were excluded as a phase-in."
            if result.phase_in
            else ""
        )
        + " The segmented regression had a linear trend and a change in level"
        + (" and in slope" if result.model.basis.has_slope_change else "")
        + (", and adjusted for {terms}" if terms else "")
        + "."
        + (
            " It was a {family} model of {mean} on the {link} scale, allowing for overdispersion."
            if result.family != "gaussian"
            else ""
        )
        + (
            " It was fitted to the difference from a comparison series, {control}, on the "
            "same scale."
            if result.control is not None
            else ""
        )
        + " Coefficients were estimated by {weighted}generalised least squares under independent, "
        "AR(1), ARMA(1, 1) and random-walk errors. Estimates, {level} intervals and p-values were "
        "averaged over those error models, weighted by penalised restricted likelihood."
        + (
            " Means were back-transformed with Duan's smearing factor."
            if result.scale.log_base is not None
            else ""
        )
        + " The counterfactual was the fitted model without the changes."
        + (
            " As a placebo check, the analysis was repeated at {placebo_count} earlier dates on "
            "untreated observations."
            if not result.placebo.empty
            else ""
        )
    )
    return phrase(
        template,
        response=design.response,
        x=result.axis.name,
        before=result.n_before,
        after=result.n_after,
        start=_format_x(result, result.start),
        phase_in=result.phase_in,
        terms=join_phrases(terms),
        family=result.family.replace("poisson", "Poisson"),
        mean=_name_mean(result),
        link=_name_link(result),
        control=result.control or "",
        weighted="weighted " if result.design.weighting.weights is not None else "",
        level=_format_level(result),
        placebo_count=len(result.placebo),
    )


@draw.register
def _draw_analysis(result: InterventionAnalysis, ax: Any, *, kind: str = "trend") -> None:
    """``kind`` is "trend" (seasons and covariates removed), "series" (kept) or "placebo"."""
    check_choice("kind", kind, ("trend", "series", "placebo"))
    if kind == "placebo":
        _draw_placebo(result, ax)
        return
    table = result.trend if kind == "trend" else result.counterfactual
    draw_scatter(ax, result.design, table["observed"].to_numpy())
    before, after = table[~result.is_treated], table[result.is_treated]
    width = 2 if kind == "trend" else 1.3
    ax.plot(before["fitted"], color=BLUE, linewidth=width, label="Fitted")
    ax.plot(after["fitted"], color=BLUE, linewidth=width)
    ax.plot(after["counterfactual"], "--", color=ORANGE, linewidth=width, label="Counterfactual")
    ax.fill_between(after.index, after["low"], after["high"], color=ORANGE, alpha=0.18, linewidth=0)
    ax.axvline(result.start, color=GREY, linestyle=":", linewidth=1.2)
    if result.phase_in:
        ax.axvspan(result.start, after.index[0], color=GREY, alpha=0.15, lw=0, label="Phase-in")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0)
    has_covariates = any(
        m and m.fit.design.covariate_names for m in (result.model, result.control_model)
    )
    is_adjusted = kind == "trend" and has_covariates and result.family in ("gaussian", "poisson")
    label_axes(ax, result.axis.name, _name_mean(result) + (", adjusted" if is_adjusted else ""))


def _draw_placebo(result: InterventionAnalysis, ax: Any) -> None:
    placebo, actual = result.placebo, result.effects.iloc[:1]
    ax.axhline(0, color=GREY, linewidth=0.8)
    for x, estimates, table, color, label in (
        ([result.start], actual["estimate"], actual, ORANGE, "Intervention"),
        (placebo["start"], placebo["level_change"], placebo, BLUE, "Placebo dates"),
    ):
        if len(table):
            ax.plot(x, estimates, "o", color=color, markersize=6, label=label)
            ax.vlines(x, table["low"], table["high"], color=color, linewidth=1.5)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0, reverse=True)
    is_gaussian = result.family == "gaussian"
    scale = f"in {result.design.response}" if is_gaussian else f"({_name_link(result)} scale)"
    label_axes(ax, result.axis.name, f"Level change {scale}")
