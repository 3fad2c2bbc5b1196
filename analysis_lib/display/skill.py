"""The sentences and the table of a comparison of shapes by cross-validation."""

import pandas as pd

from ..workflows.skill import SkillAnalysis
from . import verdicts
from .numbers import format_interval
from .prose import Prose, join_phrases, join_sentences, phrase, say
from .tables import show_table

_LOW_R2 = 0.1
_HELD_OUT_REASONS = {
    "groups": "As asked, rows are held out together according to *{column}*.",
    "blocks": "As asked, runs of rows are held out together along *{column}*.",
    "runs": "Neighbouring residuals are alike, so we hold out blocks along *{x}*. That is a stern "
    "test, since the two end blocks must be extrapolated.",
    "replicates": "Rows with the same *{x}* have similar residuals, so we hold them out together.",
    "rows": "The residuals show no sign of dependence along *{x}*, so the folds are random. They "
    "cannot reveal repeated subjects, or an order in time that is not *{x}*: if your rows have "
    "either, set `groups` or `blocks`.",
}


def describe_held_out(analysis: SkillAnalysis) -> Prose:
    """Which rows ``analyse_skill`` held out together, and why."""
    template = _HELD_OUT_REASONS[analysis.held_out]
    return phrase(template, x=analysis.axis.name, column=analysis.unit_column)


def build_skill_table(analysis: SkillAnalysis) -> pd.DataFrame:
    line = analysis.skill["line"]
    rows = {
        name.capitalize(): {
            "Fitted R²": analysis.fits[name].r2,
            "Held-out R²": skill.r2,
            "Lead over the line": "–" if skill is line else format_interval(*skill.interval(line)),
        }
        for name, skill in analysis.skill.items()
    }
    return pd.DataFrame.from_dict(rows, "index").rename_axis("Shape")


def show_skill(analysis: SkillAnalysis) -> None:
    """Show each shape's fitted and held-out R², and its lead over the line."""
    show_table(
        build_skill_table(analysis),
        f"Skill with {analysis.splits}. The lead is a rough 95% interval for the difference in "
        "held-out R²."
        + (" R² is a share of the deviance." if analysis.family != "gaussian" else ""),
        {"Fitted R²": ".3f", "Held-out R²": ".3f"},
    )
    if count := analysis.skill["line"].n_unseen:
        say(
            "Rows that needed an effect, such as that of a rare category, which the other folds "
            "did not show: {count}. It was taken to be average.",
            count=count,
        )


def describe_skill_answer(analysis: SkillAnalysis) -> Prose:
    """The finding of ``analyse_skill``, in a few plain sentences."""
    is_low, others = analysis.r2 < _LOW_R2, analysis.contenders[1:]
    if analysis.verdict == "none":
        template = (
            "**No shape clearly predicts *{y}* better than its mean does.** The best, the {shape}, "
            "has a held-out R² of {r2} (rough 95% interval {interval}; {n} rows; {splits}). That "
            "does not show that *{x}* is unrelated to it, only that these data give no dependable "
            "forecast."
        )
    else:
        template = (
            "**A {shape} in *{x}*{covariates} predicts {only}{r2:.1%} of the {loss} of *{y}* in "
            "held-out rows** (R² = {r2}, rough 95% interval {interval}; {n} rows; {splits}), with "
            "a typical error of {rmse}."
            + (
                " That is clearly better than one line, whose R² is {line}."
                if analysis.beats_line
                else ""
            )
            + (
                " The {others} {verb} not clearly better than the {shape}, which is simpler."
                if others
                else ""
            )
            + (" That is too little to say much about any one row." if is_low else "")
        )
    if analysis.unsupported_leaders:
        template += (
            " The score of the {unsupported} is not counted: by a test under the error model, "
            "noise alone could have made that pattern, and then it would not recur in new data."
        )
    finding = phrase(
        template,
        x=analysis.axis.name,
        y=analysis.design.response,
        n=analysis.n,
        shape=analysis.shape,
        splits=analysis.splits,
        r2=analysis.r2,
        interval=format_interval(*analysis.r2_interval),
        rmse=analysis.rmse,
        line=analysis.r2_by_shape["line"],
        loss="variance" if analysis.family == "gaussian" else "deviance",
        covariates=Prose(", with the covariates," if analysis.design.covariate_terms else ""),
        only=Prose("only " if is_low else ""),
        others=join_phrases(others),
        verb="are" if len(others) > 1 else "is",
        unsupported=join_phrases(analysis.unsupported_leaders, "or"),
    )
    return join_sentences(finding, verdicts.describe_scale(analysis))
