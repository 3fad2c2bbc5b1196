"""A mixed fit, and a test of two models, in words and in a figure."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ...inference.comparison import describe_model
from ...inference.model_tests.model_pair import ModelTest
from ...models.mixed.fit import MixedFit
from ...workflows.model_comparison import ModelComparison
from ..figures import label_axes
from ..model_comparison import format_model_verdict, tabulate_pvalues
from ..numbers import format_interval, format_number, format_p
from ..prose import phrase
from ..style import BLUE, GREY, INK, ORANGE
from ..tables import format_cells
from .registry import Description, describe, describe_methods, describe_row_counts, draw

_MAX_POINTS = 5_000
_RESAMPLING_METHODS = {
    "permutation": "a permutation test (Ernst 2004)",
    "wild bootstrap": "a wild bootstrap (Cameron, Gelbach and Miller 2008)",
    "autoregressive bootstrap": "a parametric bootstrap of serially correlated errors",
    "parametric bootstrap": "a parametric bootstrap (Davison and Hinkley 1997)",
    "safeguarded bootstrap": "a parametric bootstrap (Davison and Hinkley 1997)",
}


@describe.register
def _describe_fit(fit: MixedFit) -> Description:
    variances = fit.variances.reset_index().set_axis(["Group", "Effect", "Variance", "SD"], axis=1)
    groups = ", ".join(f"{name} {count:,}" for name, count in fit.n_groups.items())
    return Description(
        describe_model(fit),
        [
            describe_row_counts(fit.nobs, fit.n_dropped)
            + (f" Groups: {groups}." if groups else " There is no random part."),
            _format_estimates(fit),
            format_cells(variances),
            "Intervals and p-values use Satterthwaite's degrees of freedom (df)."
            + (
                " Under ML they overstate the evidence from few groups: report REML's."
                if not fit.reml
                else ""
            ),
            *(
                f"Correlation of {first} and {second} over {group}: {format_number(value)}."
                for group, first, second, value in fit.correlations.dropna().to_numpy()
            ),
            f"{'Restricted log' if fit.reml else 'Log'}-likelihood "
            f"{_format_two_decimals(fit.loglik)}; "
            f"AIC {_format_two_decimals(fit.aic)}; BIC {_format_two_decimals(fit.bic)}.",
            "The fit is singular: a variance is zero, or some effects are perfectly correlated. "
            "That is the true optimum, and a simpler random part may do as well."
            if fit.singular
            else "",
        ],
    )


def _format_estimates(fit: MixedFit) -> pd.DataFrame:
    estimates = fit.estimates
    columns = {
        "Estimate": estimates["estimate"],
        "Std. error": estimates["se"],
        "95% interval": list(map(format_interval, estimates["low"], estimates["high"])),
        "df": estimates["df"],
        "p": estimates["pvalue"],
    }
    return format_cells(pd.DataFrame(columns).rename_axis("Fixed effect"), {"df": ".1f", "p": "p"})


@describe_methods.register
def _describe_fit_methods(fit: MixedFit) -> str:
    return phrase(
        "We fitted the linear {kind} {formula} to {n} rows by {criterion}, with normal "
        "{effects}errors of constant variance{citation}. Intervals and two-sided p-values for the "
        "fixed effects use t distributions with the degrees of freedom of Satterthwaite (1946)."
        + (" The fit was singular." if fit.singular else ""),
        kind="mixed model" if fit.design.terms else "model",
        formula=fit.formula,
        n=fit.nobs,
        criterion="restricted maximum likelihood (REML)" if fit.reml else "maximum likelihood",
        effects="random effects and independent normal " if fit.design.terms else "",
        citation=" (Bates, Mächler, Bolker and Walker 2015)" if fit.design.terms else "",
    )


@draw.register
def _draw_fit(fit: MixedFit, ax: Any) -> None:
    shown = slice(None, None, -(-fit.nobs // _MAX_POINTS))
    ax.axhline(0, color=GREY, linewidth=1)
    ax.plot(fit.predict()[shown], fit.residuals[shown], "o", color=BLUE, alpha=0.6, mew=0)
    label_axes(ax, f"Fitted {fit.design.response}", "Residual")


@describe.register
def _describe_test(test: ModelTest) -> Description:
    count = f"{test.n_resamples:,}"
    source = (
        f"exact over all {count} distinct assignments"
        if test.exact
        else f"from {count} resamples (Monte Carlo error {format_number(test.mc_error, 2)})"
    )
    return Description(
        f"{test.method.capitalize()} test of {test.null_fit.formula} against "
        f"{test.alternative_fit.formula}",
        [
            describe_row_counts(test.nobs, test.n_dropped),
            f"Null hypothesis: {test.null_hypothesis}",
            f"{_get_statistic_name(test)} {format_number(test.statistic)}: "
            f"{format_p(test.resampled_pvalue)}, {source}. The smallest possible p-value is "
            f"{'about ' * (not test.exact)}{format_number(test.smallest_pvalue)}.",
            f"Those resamples have independent errors of constant spread. With the richer errors "
            f"the statistic is {format_number(test.safeguard.statistic)}, and a large-sample test "
            f"gives {format_p(test.safeguard.pvalue)}. Report the larger: {format_p(test.pvalue)}."
            if test.safeguard
            else "",
            f"The naive chi-squared test, on {test.df} df, gives {format_p(test.naive_pvalue)}."
            if test.nested
            else "The models are not nested, so there is no chi-squared test.",
        ],
    )


@describe_methods.register
def _describe_test_methods(test: ModelTest) -> str:
    count = "all {count} distinct assignments" if test.exact else "{count} resamples"
    safeguard = (
        " We also fitted both models with heteroscedastic{serial} errors, referred that likelihood "
        "ratio to its large-sample distribution, and report the larger of the two p-values."
    )
    return phrase(
        "We tested the model {null} against {alternative}, each fitted by maximum likelihood to "
        f"the same {{n}} rows. The null distribution of the {{statistic}} came from {count} of "
        f"{_RESAMPLING_METHODS[test.method]}.{safeguard if test.safeguard else ''} The null "
        "hypothesis was as follows. {hypothesis}",
        null=test.null,
        alternative=test.alternative,
        n=test.nobs,
        statistic=(name := _get_statistic_name(test))[0].lower() + name[1:],
        count=test.n_resamples,
        serial=", autoregressive" if test.safeguard and test.safeguard.time else "",
        hypothesis=test.null_hypothesis,
    )


@describe.register
def _describe_comparison(comparison: ModelComparison) -> Description:
    return Description(
        f"Comparison of {comparison.null} with {comparison.alternative}",
        [
            describe_row_counts(comparison.n, comparison.n_dropped),
            format_model_verdict(comparison),
            f"Null hypothesis: {comparison.test.null_hypothesis}",
            format_cells(tabulate_pvalues(comparison), {"p": "p"}),
        ],
    )


@describe_methods.register
def _describe_comparison_methods(comparison: ModelComparison) -> str:
    return describe_methods(comparison.test)


@draw.register
def _draw_comparison(comparison: ModelComparison, ax: Any) -> None:
    _draw_test(comparison.test, ax)


@draw.register
def _draw_test(test: ModelTest, ax: Any) -> None:
    values, statistic = test.null_distribution, test.statistic
    low, high = min(values.min(), statistic, 0), max(values.max(), 1e-3)
    beyond = statistic > 4 * high - 3 * low  # so far out that the histogram would be one bar
    edges = np.linspace(low, high if beyond else max(high, statistic), 31)
    share = np.full(len(values), 100 / len(values))
    ax.hist(values, edges, weights=share, color=BLUE, edgecolor="white", label="Resampled")
    if test.nested and statistic == test.pair.statistic:
        expected = 100 * np.diff(special.chdtr(test.df, edges.clip(0)))
        ax.stairs(expected, edges, color=INK, linewidth=1.2, label=f"Chi-squared, {test.df} df")
    if beyond:
        ax.plot([], [], ">", color=ORANGE, label=f"Observed: {format_number(statistic)}, off scale")
    else:
        ax.axvline(statistic, color=ORANGE, label="Observed")
    ax.legend(loc="upper center")
    label_axes(ax, _get_statistic_name(test), "Share of resamples (%)")


def _get_statistic_name(test: ModelTest) -> str:
    is_ratio = test.statistic == test.pair.statistic
    return "Likelihood-ratio statistic" if is_ratio else "Relative fall in RSS"


def _format_two_decimals(value: float) -> str:
    return f"{value:.2f}".replace("-", "−")
