"""The coverage of a knot's sets for one design, in words and in a figure."""

from typing import Any

from ...workflows.design_coverage import CoverageAnalysis
from .. import knot_sets
from ..prose import Prose, join_sentences, phrase, strip_markdown
from .exact import describe_assumed_errors
from .registry import Description, describe, describe_methods, describe_row_counts, draw

_VERDICTS = {"close": "close to", "low": "short of", "high": "more than"}


def describe_coverage_answer(analysis: CoverageAnalysis) -> Prose:
    """The finding of ``analyse_coverage``: the coverages, and the set to use."""
    location, coverage = analysis.location, analysis.coverage
    setting = phrase(
        "For this design and fitted line, under {errors},",
        errors=describe_assumed_errors(location.exact),
    )
    if location.method == "robust":
        setting = Prose(
            "The exact set's promise does not apply here. With errors like the residuals,"
        )
    return phrase(
        "{setting} the exact set holds the true knot in {clr:.1%} of {count:,} simulated studies, "
        "{clr_verdict} the promised 95%. The approximate F set does so in {af:.1%}, {af_verdict} "
        "it. For the data themselves, use the {method} method. {knot_set}",
        setting=setting,
        clr=coverage.clr,
        af=coverage.af,
        count=coverage.n_resamples,
        clr_verdict=_VERDICTS[analysis.verdicts["clr"]],
        af_verdict=_VERDICTS[analysis.verdicts["af"]],
        method=location.method,
        knot_set=knot_sets.describe_set(location.confidence_set, location.axis),
    )


@describe.register
def _describe_analysis(analysis: CoverageAnalysis) -> Description:
    counts = describe_row_counts(analysis.nobs, analysis.n_dropped)
    answer = strip_markdown(describe_coverage_answer(analysis))
    return Description(analysis.design.formula, [counts, answer])


@describe_methods.register
def _describe_analysis_methods(analysis: CoverageAnalysis) -> str:
    return join_sentences(
        describe_methods(analysis.location),
        phrase(
            "The coverage of the exact and the approximate confidence set was estimated from "
            "{count:,} data sets simulated from the fitted line, with the same design.",
            count=analysis.coverage.n_resamples,
        ),
    )


@draw.register
def _draw_analysis(analysis: CoverageAnalysis, ax: Any) -> None:
    draw(analysis.coverage, ax)
