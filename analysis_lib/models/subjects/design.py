"""From a formula with random terms to the arrays of a regression in which one predictor bends."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...core.arrays import Floats
from ...core.errors import InputError, format_quantity, format_values
from ...core.limits import MAX_ROWS_WITH_RANDOM_TERMS
from ...data.columns import coerce_table
from ...data.design import Design, build_design
from ...data.formula import format_formula
from ..mixed.design import Grouping, MixedDesign, build_mixed_design, select_sample
from ..mixed.syntax import MixedFormula, parse_mixed

MIN_SUBJECT_COUNT = 3  # two subjects leave one degree of freedom for their variance
_DEFAULTS = {"family": "gaussian", "loss": "squared", "period": "auto"}


@dataclass(frozen=True)
class SubjectDesign:
    """Two views of the same rows, both sorted by x."""

    fixed: Design
    """The bending predictor and the covariates."""
    mixed: MixedDesign
    """The model with no knot, and its random terms."""

    @cached_property
    def x_values(self) -> Floats:
        """The distinct values of scaled x, ascending."""
        return np.unique(self.fixed.x)

    @cached_property
    def subjects(self) -> Grouping | None:
        """The grouping in which all others are nested, or None if the groupings are crossed."""
        outermost = self.mixed.terms[-1].grouping
        is_nested = all(term.grouping.is_nested_in(outermost.codes) for term in self.mixed.terms)
        return outermost if is_nested else None

    def require_subjects(self, purpose: str, remedy: str = "") -> Grouping:
        """Return ``subjects``, or refuse crossed groupings."""
        if self.subjects is None:
            names = dict.fromkeys(term.grouping.name for term in self.mixed.terms)
            raise InputError(
                f"The groupings {format_values(names)} are crossed, and {purpose} needs "
                f"independent subjects. Write all but one as a covariate, with C(){remedy}."
            )
        return self.subjects


def build_subject_design(formula: str | MixedFormula, data: Any) -> SubjectDesign:
    """Check the input once. The first fixed term of ``formula`` is the one that bends."""
    table = coerce_table(data)
    model = formula if isinstance(formula, MixedFormula) else parse_mixed(formula, list(table))
    varying = [term for term in model.fixed.terms if term.degree]
    if not varying or varying[0].degree > 1:
        raise InputError(
            f"The first term on the right of {model.text!r} must be the x that bends, as in "
            "'y ~ time + (1 | id)'."
        )
    if not model.fixed.has_intercept:
        raise InputError(f"A piecewise fit needs an intercept, which {model.text!r} leaves out.")
    sample = select_sample(table, [model])
    if len(sample.rows) > MAX_ROWS_WITH_RANDOM_TERMS:
        raise InputError(
            f"A knot search with random terms is limited to {MAX_ROWS_WITH_RANDOM_TERMS:,} rows, "
            f"and there are {len(sample.rows):,}. Average neighbouring rows of each subject."
        )
    for part in model.random:
        count = len(sample.table[list(part.grouping)].drop_duplicates())
        require_subject_count(":".join(map(str, part.grouping)), count, len(part.effects.terms))
    fixed = build_design(format_formula(model.response, model.fixed), sample.table)
    sample = sample.reorder_rows(fixed.rows)
    return SubjectDesign(
        replace(fixed, formula=model.text, rows=sample.rows, dropped=sample.dropped),
        build_mixed_design(model, sample),
    )


def require_subject_count(name: str, count: int, effect_count: int) -> None:
    """Refuse fewer groups than a covariance matrix of ``effect_count`` random effects needs."""
    required_count = max(MIN_SUBJECT_COUNT, effect_count + 1)
    if count < required_count:
        effects = format_quantity(effect_count, "random effect")
        raise InputError(
            f"Too few subjects: a searched knot with {effects} for each {name!r} needs at least "
            f"{required_count} subjects, and the data have {count}. Add subjects, or write "
            f"{name!r} as a covariate with C() in place of the random term."
        )


def reject_options(**options: Any) -> None:
    """Refuse each of ``options`` that is not at its default, since random terms exclude it."""
    for name, value in options.items():
        if value is not None and not (isinstance(value, str) and value == _DEFAULTS.get(name)):
            raise InputError(
                f"{name} cannot be used with random terms. Leave out one or the other."
            )


def require_random_terms(**is_given: bool) -> None:
    """Refuse each named option that was given with a formula that has no random term."""
    for name in (name for name, flag in is_given.items() if flag):
        raise InputError(
            f"{name}=True needs a random term for the subjects, as in 'y ~ x + (1 | id)'."
        )
