"""From the start, the phase-in and the comparison series to an intervention's basis and designs."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError
from ..data.design import Design
from ..data.formula import Terms, format_formula, parse_formula
from ..models.families import build_family_design
from .intervention_model import InterventionBasis, get_min_side_count

_START_TOLERANCE = 0.05  # in gaps of x: a month in decimal years, rounded to two places


def build_control_design(
    formula: str,
    table: pd.DataFrame,
    response: Terms,
    column: Any,
    size: Any,
    options: dict[str, Any],
) -> Design:
    """The design of the same model, with ``column`` in place of the response's column."""
    if len(response.columns) != 1:
        raise InputError(
            f"control= needs a response made from one column, and that of {formula!r} uses "
            f"{len(response.columns)}. Compute the response and the comparison as columns first."
        )
    arguments = [name for name in ("exposure", "trials") if options[name] is not None]
    if bool(arguments) != (size is not None):
        raise InputError(
            "With control=, give control_size= if and only if you give exposure= or trials=. It "
            "is the comparison series' own exposure or trials, and may be the same column."
        )
    predictors = parse_formula(formula, table.columns.tolist())[1]
    left = replace(response, aliases=dict.fromkeys(response.aliases, column))
    return build_family_design(
        format_formula(left, predictors),
        table,
        **options | dict.fromkeys(arguments, size),
    )


def align_rows(treated: Design, control: Design, labels: pd.Index) -> list[Design]:
    """The two designs on the rows that both have, in the same order and on the same axis."""
    is_shared = np.isin(treated.rows, control.rows)
    if not is_shared.any():
        raise InputError(f"No row has both {treated.response!r} and {control.response!r}.")
    treated = treated.select_rows(is_shared)
    treated = replace(treated, dropped=labels.delete(treated.rows))
    order = np.argsort(control.rows)
    control = control.select_rows(order[np.searchsorted(control.rows[order], treated.rows)])
    control = replace(
        treated, y=control.y, response=control.response, denominator=control.denominator
    )
    return [treated, control]


def encode_position(design: Design, value: Any, argument_name: str) -> float:
    """The scaled ``value``. On an axis of numbers, it is moved to an x that it nearly equals."""
    encoded = design.axis.encode(value, argument_name)
    if len(encoded) != 1 or not np.isfinite(encoded[0]):
        raise InputError(
            f"{argument_name} must be one value of {design.axis.name!r}, such as "
            f"{design.axis.describe_position(design.x[design.n // 2])}, not {value!r}."
        )
    values = np.unique(design.x)
    nearest = values[np.abs(values - encoded[0]).argmin()]
    is_rounded = abs(nearest - encoded[0]) <= _START_TOLERANCE * np.diff(values).min(initial=1)
    return float(nearest if is_rounded and not design.axis.is_dates else encoded[0])


def build_intervention_basis(
    design: Design, start: float, phase_in: int, has_slope_change: bool
) -> InterventionBasis:
    values, name = np.unique(design.x), design.axis.name
    shown = design.axis.describe_position(start)
    if not values[0] <= start <= values[-1]:
        raise InputError(
            f"start={shown} is outside the data: {name!r} runs "
            f"{design.axis.describe_range(values)}. Give the first {name!r} under the intervention."
        )
    before_count = int(np.searchsorted(values, start))
    after_count = max(0, len(values) - before_count - phase_in)
    if min(before_count, after_count) < (min_count := get_min_side_count(len(values))):
        raise InputError(
            f"Too few points: start={shown} leaves {before_count:,} values of {name!r} before it "
            f"and {after_count:,} {f'after phase_in={phase_in}' if phase_in else 'from it on'}. "
            f"Each side needs at least {min_count}."
        )
    origin = float(values[before_count + phase_in]) if phase_in else start
    return InterventionBasis(values[[before_count - 1]], origin, has_slope_change)
