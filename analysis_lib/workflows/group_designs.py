"""From one table to a design and a one-knot fit for each of its independent series."""

from collections.abc import Hashable
from dataclasses import replace
from numbers import Real
from typing import Any

import pandas as pd

from ..core.errors import InputError
from ..data.axis import Axis
from ..data.design import Design
from ..data.formula import format_formula, parse_formula, remove_group_terms
from ..data.weighting import read_weights
from ..inference.calibration.calibrate import calibrate_problem
from ..inference.changes.problem import Problem
from ..inference.equality import prefix_group_errors
from ..inference.series_equality import SeriesGroup, SeriesKnotEquality
from ..models.families import FAMILIES, build_family_design
from ..models.seasonality import Period
from ..models.shapes import create_basis
from ..search.options import KnotSearch
from .rates_input import read_rate_data

_BREAK_RESAMPLES = 1999


def build_group_designs(
    formula: str, table: pd.DataFrame, by: Hashable, family: str | None, columns: dict[str, Any]
) -> dict[Hashable, Design]:
    """Each group's design, on one axis. ``columns`` are the per-row arguments that were given."""
    if "standard_errors" in columns and (len(columns) > 1 or family not in (None, "gaussian")):
        raise InputError(
            "standard_errors= is for rates, and cannot be given with family, weights, exposure or "
            "trials."
        )
    if family is None:
        owners = (name for name, f in FAMILIES.items() if f.denominator_argument in columns)
        family = next(owners, "gaussian")
    formula, designs = _build_group_formula(formula, table, by), {}
    is_per_row = {name: not isinstance(value, str | Real) for name, value in columns.items()}
    arrays = {
        name: read_weights(columns[name], table, name) for name in columns if is_per_row[name]
    }
    labels = table[by].reset_index(drop=True)
    for label, members in labels.groupby(labels, observed=True):
        indices = members.index.to_numpy()
        rows, options = table.iloc[indices], columns | {k: v[indices] for k, v in arrays.items()}
        with prefix_group_errors(by, label):
            if "standard_errors" in options:
                design = read_rate_data(formula, rows, **options).design
                designs[label] = replace(design, response=f"log({design.response})")
            else:
                designs[label] = build_family_design(formula, rows, family=family, **options)
    positions = {label: pd.Series(d.axis.decode_all(d.x)) for label, d in designs.items()}
    axis = Axis.from_values(designs[label].axis.name, pd.concat(positions.values()))
    return {
        label: replace(design, axis=axis, x=axis.encode(positions[label]))
        for label, design in designs.items()
    }


def build_series_knot_equality(
    designs: dict[Hashable, Design],
    by: Hashable,
    shape: str,
    search: KnotSearch,
    period: Period,
    seed: int,
) -> SeriesKnotEquality:
    if len(create_basis(shape).knots) != 1:
        raise InputError(f"compare_knots needs a shape with one knot, and {shape!r} has two.")
    groups = []
    for index, (label, design) in enumerate(designs.items()):
        with prefix_group_errors(by, label):
            problem = Problem(design, search).add_cycles(period)
            test = calibrate_problem(problem, _BREAK_RESAMPLES, seed, 1, shape)
        groups.append(SeriesGroup(test, index))
    equality = SeriesKnotEquality(groups)
    equality.common_knot  # noqa: B018  # refuses groups whose ranges do not overlap, now
    return equality


def _build_group_formula(formula: str, table: pd.DataFrame, by: Hashable) -> str:
    response, predictors = parse_formula(formula, list(table))
    kept = remove_group_terms(predictors, by, response.columns)
    return formula if kept.terms == predictors.terms else format_formula(response, kept)
