"""The null hypothesis of a permutation test, and its relevance to a pair of models."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from scipy import special

from ...core.arrays import Bools, Floats, sum_squares
from ...core.errors import InputError, format_values
from ...models.mixed.design import MixedDesign
from ...models.mixed.nesting import contains_span
from .model_pair import ModelPair
from .permutation_schemes import (
    NoValidPermutationError,
    PermutationScheme,
    build_permutation_scheme,
)


def plan_permutation_test(pair: ModelPair, column: Hashable) -> PermutationScheme:
    """The permutation scheme of ``column``, which must be in a term that the alternative adds."""
    null, alternative = pair.null.design, pair.alternative.design
    formula = alternative.formula
    if column in formula.response.columns or column not in formula.columns:
        raise InputError(
            f"permute must name a predictor in the alternative, {formula.text!r}, and "
            f"{str(column)!r} is not one."
        )
    scheme = build_permutation_scheme(column, [null, alternative])
    x, is_permuted = split_columns(alternative, column)
    if all(_has_column(null, values) for values in x.T[is_permuted]):
        raise NoValidPermutationError(
            f"The alternative adds no term in {str(column)!r} to the null model, so shuffling it "
            "says nothing about how they differ. Permute a column in which they do."
        )
    return scheme


def split_columns(design: MixedDesign, column: Hashable) -> tuple[Floats, Bools]:
    """X, and which of its columns involve ``column``."""
    encoder = design.encoder
    involved = [column in encoder.terms.select_terms([t]).columns for t in encoder.column_terms]
    return encoder(design.sample.table), np.array(involved, dtype=bool)


def _has_column(design: MixedDesign, values: Floats) -> bool:
    return contains_span(design.projection.basis, values[:, None])


def has_untested_differences(pair: ModelPair, column: Hashable) -> bool:
    """Whether the models also differ in a term that does not involve ``column``."""
    return not pair.same_random_part or bool(_find_other_predictors(pair, column)[1])


def _find_other_predictors(
    pair: ModelPair, column: Hashable
) -> tuple[dict[str, Floats], list[str]]:
    """The columns of either X that do not involve ``column``, and those that only one model has."""
    designs = pair.null.design, pair.alternative.design
    others: dict[str, Floats] = {}
    for design in designs:
        x, is_permuted = split_columns(design, column)
        others |= {
            n: v for n, v, m in zip(design.encoder.names, x.T, is_permuted, strict=True) if not m
        }
    unshared = (n for n, v in others.items() if not all(_has_column(d, v) for d in designs))
    return others, sorted(unshared)


def describe_null_hypothesis(pair: ModelPair, scheme: PermutationScheme) -> str:
    """The null hypothesis as a sentence, with its assumptions about the other predictors."""
    name = repr(str(scheme.column))
    others, unshared = _find_other_predictors(pair, scheme.column)
    correlated = sorted(
        n for n, v in others.items() if _compute_association_pvalue(scheme, v) < 0.01 / len(others)
    )
    if confounders := [other for other in correlated if other in unshared]:
        raise NoValidPermutationError(
            f"{name} is correlated with {format_values(confounders)}, "
            "which only one of the models allows for. "
            "A shuffle would break that link, and take it for an effect."
        )
    names, verb = format_values(correlated), "is" if len(correlated) == 1 else "are"
    sentence = (
        f"{name} has no bearing at all on {pair.null.design.response!r}"
        + (f", once {names} {verb} allowed for" if correlated else "")
        + (f", and no link with {format_values(unshared)}" if unshared else "")
        + f", so its values could as well have been shuffled {scheme.level}."
    )
    if scheme.column in pair.null.design.formula.columns:
        sentence += f" That is not the same as the null model being true, since it too uses {name}."
    if correlated:
        sentence += f" Shuffles ignore its correlation with {names}: the test is approximate."
    return sentence


def _compute_association_pvalue(scheme: PermutationScheme, predictor: Floats) -> float:
    """The p-value of an F test that ``predictor`` is associated with the permuted column."""
    unit, stratum = scheme.unit, scheme.stratum
    if scheme.values.dtype.kind in "fiubM":
        coding = pd.to_numeric(scheme.values).to_numpy(dtype=float)[:, None]
    else:
        coding = np.eye(len(scheme.values))
    both = np.column_stack(
        [coding[scheme.observed], np.bincount(unit, predictor) / np.bincount(unit)]
    )
    both -= pd.DataFrame(both).groupby(stratum).mean().to_numpy()[stratum]
    slopes, _, rank, _ = np.linalg.lstsq(both[:, :-1], both[:, -1], rcond=1e-9)
    total, df = sum_squares(both[:, -1]), len(stratum) - stratum.max() - 1 - rank
    if df < 1 or total <= 1e-24 * sum_squares(predictor):
        return 1.0
    unexplained = sum_squares(both[:, -1] - both[:, :-1] @ slopes) / total
    return float(special.betainc(df / 2, rank / 2, min(unexplained, 1)))
