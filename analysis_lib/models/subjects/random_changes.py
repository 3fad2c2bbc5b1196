"""Let the change at each knot vary between subjects, as one more random effect."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...core.arrays import Floats
from ...data.design import Design
from ..basis import Basis
from ..least_squares import factorise_matrix
from ..mixed.design import RandomTerm
from .design import SubjectDesign


@dataclass(frozen=True)
class _ChangeTerm(RandomTerm):
    """The effects of ``base``, if there is one, followed by the changes at the knots."""

    base: RandomTerm | None
    fixed: Design
    basis: Basis

    def encode(self, table: pd.DataFrame) -> Floats:
        changes = _build_changes(self.fixed, self.basis, self.fixed.encode_new(table)[0])
        base = None if self.base is None else self.base.encode(table)
        return _join_effects(self.base, base, changes) @ self.to_user_units


def add_random_changes(design: SubjectDesign, basis: Basis) -> tuple[RandomTerm, ...]:
    """The random terms of ``design``, with the changes of ``basis`` added to the first grouping.

    They correlate with that grouping's other effects, unless those are themselves uncorrelated.
    """
    first, *others = terms = design.mixed.terms
    is_single_term = not others or others[0].grouping.columns != first.grouping.columns
    base, fixed = first if is_single_term else None, design.fixed
    names = basis.get_names(fixed.axis.name)[basis.change_columns]
    if basis.has_plateau:  # their columns have the name of x, which the formula's slope also has
        names = [f"slope change {number + 1}" for number in range(len(names))]
    all_names = (*(base.names if base else ()), *names)
    matrix = _join_effects(base, first.z, _build_changes(fixed, basis, fixed.x))
    projection = factorise_matrix(matrix, all_names)
    scale = np.sign(np.diag(projection.inverse)) * np.sqrt(first.grouping.size)
    z, to_user_units = projection.basis * scale, projection.inverse * scale
    term = _ChangeTerm(
        first.grouping, all_names, first.encoder, z, to_user_units, base, fixed, basis
    )
    return (term, *(others if base else terms))


def _build_changes(fixed: Design, basis: Basis, x: Floats) -> Floats:
    """(n, changes): the columns of the changes, with x in the user's units."""
    units = basis.build_unit_conversion(fixed.axis).diagonal()
    return (basis.build_columns(x) / units)[:, basis.change_columns]


def _join_effects(base: RandomTerm | None, z: Floats | None, changes: Floats) -> Floats:
    if base is None or z is None:
        return changes
    matrix = np.hstack([np.linalg.solve(base.to_user_units.T, z.T).T, changes])
    if base.names[0] == "Intercept":
        matrix[:, 0] = 1  # exactly, so that the other columns are centred on it
    return matrix
