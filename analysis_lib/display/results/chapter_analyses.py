"""The analyses behind the teaching chapters, in words and in figures."""

from typing import Any

import pandas as pd

from ...workflows.knot_changes import KnownKnotsAnalysis
from ...workflows.knot_location import KnotLocationAnalysis
from ...workflows.knot_search import KnotSearchAnalysis
from ...workflows.known_knots import KnotAnalysis
from ...workflows.plateau import PlateauAnalysis
from ...workflows.skill import SkillAnalysis
from .. import knot_search, knot_sets, known_knots, skill
from ..prose import Prose, join_sentences, phrase, strip_markdown
from ..style import PALETTE
from ..tables import format_cells
from .piecewise import build_estimate_table, describe_error_model
from .registry import Description, describe, describe_methods, describe_row_counts, draw


def _build_description(analysis: Any, answer: Prose, *tables: pd.DataFrame) -> Description:
    return Description(
        analysis.fit.design.formula,
        [
            describe_row_counts(analysis.n, analysis.n_dropped),
            *strip_markdown(answer).splitlines(),
            *map(format_cells, tables),
        ],
    )


@describe.register
def _describe_known_knots(analysis: KnownKnotsAnalysis) -> Description:
    answer = known_knots.describe_known_knots_answer(analysis)
    return _build_description(analysis, answer, build_estimate_table(analysis.fit))


@describe.register
def _describe_plateau(analysis: PlateauAnalysis) -> Description:
    answer = known_knots.describe_plateau_answer(analysis)
    return _build_description(analysis, answer, build_estimate_table(analysis.fit))


@describe.register
def _describe_knot_search(analysis: KnotSearchAnalysis) -> Description:
    return _build_description(analysis, knot_search.describe_knot_search_answer(analysis))


@describe.register
def _describe_knot_location(analysis: KnotLocationAnalysis) -> Description:
    return _build_description(analysis, knot_sets.describe_knot_location_answer(analysis))


@describe.register
def _describe_skill(analysis: SkillAnalysis) -> Description:
    answer = skill.describe_skill_answer(analysis)
    return _build_description(analysis, answer, skill.build_skill_table(analysis))


@describe_methods.register
def _describe_known_knots_methods(analysis: KnotAnalysis) -> str:
    if analysis.search:
        return describe_methods(analysis.search)
    return join_sentences(
        describe_methods(analysis.fit),
        "Changes at the given knots were tested against one line by a restricted likelihood ratio, "
        "maximised over models for correlated errors and calibrated by a parametric bootstrap.",
        describe_error_model(analysis.error_model),
    )


@describe_methods.register
def _describe_knot_search_methods(analysis: KnotSearchAnalysis) -> str:
    methods = {name: Prose(describe_methods(test)) for name, test in analysis.robust.items()}
    adjustment = (
        "\n\nThe smallest p-value was adjusted by Bonferroni's rule." if len(methods) > 1 else ""
    )
    return Prose(knot_search.list_by_group(methods) + adjustment)


@describe_methods.register
def _describe_knot_location_methods(analysis: KnotLocationAnalysis) -> str:
    return describe_methods(analysis.robust or analysis.exact)


@describe_methods.register
def _describe_skill_methods(analysis: SkillAnalysis) -> str:
    return join_sentences(
        describe_methods(analysis.fit),
        phrase(
            "Each shape was cross-validated with {splits}, and any knot was estimated afresh in "
            "each fold. Held-out errors were pooled over the folds.",
            splits=analysis.splits,
        ),
    )


@draw.register
def _draw_reported_fit(
    analysis: KnotAnalysis | KnotLocationAnalysis | SkillAnalysis, ax: Any, **options: Any
) -> None:
    draw(analysis.fit, ax, **options)


@draw.register
def _draw_knot_search(analysis: KnotSearchAnalysis, ax: Any) -> None:
    for index, (name, test) in enumerate(analysis.robust.items()):
        draw(test.fit, ax, band=None, color=PALETTE[index % len(PALETTE)], label=name)
    if analysis.by:
        ax.legend()
