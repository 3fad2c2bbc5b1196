"""The sentences, tables and figure with which a report compares two mixed models."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..data.columns import coerce_dtype
from .prose import Prose, describe_evidence, join_phrases, phrase
from .style import PALETTE
from .tables import show_table

if TYPE_CHECKING:  # importing the display package must not load the models
    from ..inference.model_tests.model_pair import ModelTest
    from ..models.mixed.fit import MixedFit
    from ..workflows.model_comparison import ModelComparison

_MAX_PROFILES = 60
_LINE_STYLES = ("-", "--", ":", "-.")
_METHOD_DESCRIPTIONS = {
    "permutation": "The test shuffles values between whole groups, and refits both models each "
    "time. Each group's record stays intact, so skew, fanning and serial correlation within a "
    "group do it no harm.",
    "wild bootstrap": "The test is a wild bootstrap. It makes new data from the null model by "
    "giving the residuals of each group, or of each row if there are no groups, a random sign. "
    "That keeps their spread, and any correlation within a group.",
    "autoregressive bootstrap": "With no groups, the rows are taken as one series. The test makes "
    "new data from the null model, with noise from an error model that is fitted to the spread "
    "and the serial correlation of the residuals.",
    "safeguarded bootstrap": "The alternative adds random slopes, and errors that fan out or drift "
    "can pass for those. So there are two tests, and the larger p-value is reported. One simulates "
    "new data from the fitted null model, with independent normal errors, and its statistic is "
    "the one drawn below. The other gives both models richer errors, and refers their likelihood "
    "ratio to its distribution in large samples.",
    "parametric bootstrap": "The models differ in their random parts, so the test simulates new "
    "data from the fitted null model, with normal errors, and refits both models to each set.",
}
_SECONDARY_TEST_LABELS = {
    "row_permutation": "Permutation of single rows, if assigned at random",
    "parametric_bootstrap": "Parametric bootstrap, if the errors are normal and independent",
}
_CLAIMS = {
    "association": "that *{x}* is related to *{y}*",
    "better_description": "that the alternative describes the effect of *{x}* on *{y}* any better",
    "mean_differs": "that the mean of *{y}* departs from the null model",
    "slopes_needed": "that the added random slopes are needed, once {allowed} allowed for",
    "terms_needed": "that the added terms are needed, once {allowed} allowed for",
    "groups_dependent": "against the null model, which leaves out a grouping",
    "normal_model_false": "against the null model with independent normal errors",
}
_CAVEATS = {
    "model_not_identified": "That does not say which of the two models is right.",
    "shared_effect_untested": "Both models give it an effect, which this test does not judge.",
    "other_terms_untested": "The models differ in other terms too, and those are not tested.",
    "errors_may_be_cause": "Fanning or serial correlation can have that effect too, so it does not "
    "show that the alternative's random terms are the cause.",
    "serial_correlation_may_be_cause": "Serial correlation could not be allowed for, and can have "
    "that effect too.",
    "slopes_not_excluded": "The null model with independent errors of constant spread is rejected, "
    "but these data cannot say that slopes are the cause. That is no reason to leave them out.",
    "cannot_reach_significance": "This test could not have reached 0.05, however large the effect.",
    "smallest_pvalue_reached": "No smaller p-value is possible with this design.",
}


def describe_grouped_rows(fit: MixedFit) -> Prose:
    """How many rows and groups were used, and how many rows were dropped."""
    groups = [phrase("{k} levels of *{name}*", k=k, name=name) for name, k in fit.n_groups.items()]
    return phrase(
        "We model *{y}* using {n} rows{groups}. {dropped}",
        y=fit.design.response,
        n=fit.nobs,
        groups=phrase(", from {all}", all=join_phrases(groups)) if groups else Prose(),
        dropped=phrase("Rows dropped for a missing value: {n}.", n=fit.n_dropped)
        if fit.n_dropped
        else Prose("No row was dropped for a missing value."),
    )


def draw_profiles(ax: Any, fit: MixedFit, x: str, colour_by: str | None) -> int:
    """Join each group's responses in order of ``x``, and return how many groups were drawn."""
    table, grouping = fit.design.sample.table, fit.design.terms[0].grouping
    kinds = pd.Series("", table.index) if colour_by is None else table[colour_by]
    kind, labels = pd.factorize(kinds, sort=True)
    styled = 1 < len(labels) <= len(_LINE_STYLES) and grouping.is_nested_in(kind)
    chosen, lines = grouping.label_order[:: -(-grouping.size // _MAX_PROFILES)], {}
    rows = pd.DataFrame(
        {"x": coerce_dtype(table[x]).array, "y": fit.design.y, "kind": kind * styled}
    )
    for group in chosen:
        own = rows[grouping.codes == group].sort_values("x")
        k = own["kind"].iloc[0]
        (lines[k],) = ax.plot(
            own["x"], own["y"], c=PALETTE[k], ls=_LINE_STYLES[k], lw=1.2, marker="o", ms=3
        )
    if styled:
        shown = sorted(lines)
        ax.legend([lines[k] for k in shown], [f"{colour_by} = {labels[k]}" for k in shown])
    return len(chosen)


def show_model_pair(test: ModelTest) -> None:
    """Show the two models of a test side by side."""
    fits = {"Null": test.null_fit, "Alternative": test.alternative_fit}
    rows = [(fit.formula, fit.n_params, fit.loglik, fit.aic) for fit in fits.values()]
    columns = ["Formula", "Parameters", "Log-likelihood", "AIC"]
    show_table(
        pd.DataFrame(rows, pd.Index(fits, name="Model"), columns),
        "Both models, fitted by maximum likelihood to the same rows.",
        {"Log-likelihood": ".2f", "AIC": ".2f"},
    )


def describe_resampling(comparison: ModelComparison) -> Prose:
    """How the resamples were made, what they stand for, and why any permutation was refused."""
    test, error = comparison.test, comparison.permutation_error
    refusal = "\n\nNo shuffle is valid here, so a bootstrap takes its place. {error}"
    return phrase(
        "{how} Its null hypothesis is this: {hypothesis}" + (refusal if error else ""),
        how=Prose(_METHOD_DESCRIPTIONS[test.method]),
        hypothesis=test.null_hypothesis,
        error=error,
    )


def tabulate_pvalues(comparison: ModelComparison) -> pd.DataFrame:
    """The reported p-value, above those that assume more."""
    test = comparison.test
    pvalues = {f"{test.method.capitalize()}, as reported": test.pvalue}
    for name, secondary in comparison.secondary_tests.items():
        pvalues[_SECONDARY_TEST_LABELS[name]] = secondary.pvalue
    if test.nested:
        pvalues["Naive chi-squared"] = test.naive_pvalue
    return pd.DataFrame({"p": pvalues}).rename_axis("Test")


def show_model_tests(comparison: ModelComparison) -> None:
    """Show the reported p-value above those that assume more."""
    caption = "The reported test, and any that assume more."
    show_table(tabulate_pvalues(comparison), caption, {"p": "p"})


def describe_model_verdict(comparison: ModelComparison) -> Prose:
    """What the test shows, worded to claim no more than its null hypothesis allows."""
    return Prose(_build_verdict(comparison, phrase))


def format_model_verdict(comparison: ModelComparison) -> str:
    """:func:`describe_model_verdict` as plain text."""
    return _build_verdict(comparison, _format_plain_text)


def _format_plain_text(template: str, **values: Any) -> str:
    return template.replace("*", "'").format(**values)


def _build_verdict(comparison: ModelComparison, fill: Callable[..., str]) -> str:
    test = comparison.test
    has_time = test.safeguard is not None and test.safeguard.time is not None
    source = "exact over {n} assignments" if test.exact else "from {n} resamples"
    if test.safeguard_decides:
        source = "by a large-sample approximation"
    sentence = (
        f"There is {{evidence}} {_CLAIMS[comparison.claim]} ({{method}} test, {{p}}, {source})."
    )
    notes = [_CAVEATS[name] for name in comparison.caveats]
    if comparison.coded_columns:
        notes.append(
            "The whole numbers in {coded} were taken as categories; `numeric_treatment` fits a "
            "slope instead."
        )
    return fill(
        " ".join([sentence, *notes]),
        coded=", ".join(comparison.coded_columns),
        evidence=describe_evidence(test.pvalue),
        x=str(test.scheme.column) if test.scheme else "",
        y=test.null_fit.design.response,
        allowed="fanning and serial correlation are" if has_time else "fanning is",
        method=test.method,
        p=phrase("{p:p}", p=test.pvalue),
        n=test.n_resamples,
    )
