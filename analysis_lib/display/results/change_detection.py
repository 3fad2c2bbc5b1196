"""The detected changes in words and in a figure."""

from typing import Any

import pandas as pd

from ...search.change_selection import LARGE_CHANGE_SHARE
from ...search.segmentation import MIN_SEGMENT_SIZE
from ...workflows.change_detection import ChangeDetection
from ..numbers import format_number, format_position
from ..prose import Prose, join_phrases, phrase
from ..tables import format_cells
from .registry import Description, describe, describe_methods, describe_row_counts, draw


@describe.register
def _describe_changes(result: ChangeDetection) -> Description:
    changes, axis, design = result.changes, result.axis, result.design
    is_step = changes["kind"] == "step"
    table = pd.DataFrame(
        {
            "Position": [format_position(position, axis) for position in changes["position"]],
            "Kind": changes["kind"],
            "Level change": changes["level_change"].map(format_number).where(is_step, "none"),
            "Slope change" + (" per day" if axis.is_dates else ""): changes["slope_change"],
        }
    )
    return Description(
        f"{_count_changes(result).capitalize()} in {design.response} along {axis.name}",
        [
            describe_row_counts(result.nobs, result.n_dropped),
            format_cells(table),
            f"A step's position is the last {axis.name} before it." if is_step.any() else "",
            *(
                f"A seasonal cycle of {length} is allowed for."
                for length in _format_periods(result)
            ),
            "The series drifts, like a random walk, so only large changes are listed. Drift alone "
            "can make such changes."
            if result.is_drifting
            else "",
            "That is the most changes that can be listed, so there may be more. Split the series."
            if result.is_at_limit
            else "",
            "This is a description, not a test. To test for a change, use analyse_breakpoint.",
        ],
    )


@describe_methods.register
def _describe_detection_methods(result: ChangeDetection) -> str:
    design = result.design
    joins = {"auto": "bends or steps", "bend": "bends", "step": "steps"}[result.kind]
    sentences = [
        phrase(
            "The relation of {response} to {x} (n = {count:,}) was described by straight segments "
            "with {joins} between them, found by penalised {weighted}least squares after clipping "
            "isolated outliers. Each segment held at least {size} distinct values of {x}.",
            response=design.response,
            x=result.axis.name,
            count=result.nobs,
            joins=joins,
            weighted="weighted " if design.weighting.weights is not None else "",
            size=MIN_SEGMENT_SIZE,
        )
    ]
    cycles = [f"a seasonal cycle of {length}" for length in _format_periods(result)]
    if terms := [*design.covariate_terms, *cycles]:
        sentences.append(phrase("The model adjusted for {terms}.", terms=join_phrases(terms)))
    if result.is_count_given:
        rule = "The number of changes was fixed in advance"
    elif result.is_drifting:
        rule = (
            "The residuals drifted, so a change was kept only if it explained at least about "
            f"{LARGE_CHANGE_SHARE:.0%} of the variance"
        )
    else:
        rule = (
            "The number of changes was chosen by a modified Bayesian information criterion that "
            "allowed for autoregressive errors"
        )
    template = "{rule}, which gave {count}. This is a description; no hypothesis was tested."
    sentences.append(phrase(template, rule=rule, count=_count_changes(result)))
    return Prose(" ".join(sentences))


@draw.register
def _draw_changes(result: ChangeDetection, ax: Any, **options: Any) -> None:
    """The options are those of a fit's plot. A description has no band unless one is asked for."""
    fit = result.fit if options.setdefault("band", None) else result.point_fit
    draw(fit, ax, **options)


def _count_changes(result: ChangeDetection) -> str:
    counts = result.changes["kind"].value_counts().sort_index()
    return (
        " and ".join(f"{n} {kind}{'s' * (n > 1)}" for kind, n in counts.items())
        or "no bend or step"
    )


def _format_periods(result: ChangeDetection) -> list[str]:
    unit = "days" if result.axis.is_dates else f"units of {result.axis.name}"
    return [f"{cycle.period:g} {unit}" for cycle in result.design.cycles]
