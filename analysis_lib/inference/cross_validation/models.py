"""Cross-validate a formula, or any function that fits a model."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import Bools, Floats
from ...core.errors import InputError, require_rows
from ...data.columns import coerce_table, find_complete_rows
from ...data.design import Design, build_design
from ...data.encoding import Encoder, encode_response, encode_terms
from ...data.formula import Terms, parse_terms, quote_name
from ...data.sample import select_complete_rows
from ...data.weighting import Weighting, read_denominators, read_weights
from ...models.families import get_family, select_denominator
from ...models.fitting import fit_basis
from ...models.linear import PiecewiseFit
from ...models.mixed.fit import MixedFit, fit_mixed
from ...models.mixed.syntax import parse_mixed, split_formula
from ...models.model import GeneralizedLinear
from ...models.results import FitResult
from ...models.separation import find_separated_directions
from ..comparison import describe_model, get_base_fit
from ..monte_carlo import Seed
from .linear import LinearModel
from .refitting import (
    clip_means,
    cross_validate_refits,
    encode_fold_columns,
    iterate_folds,
    prefix_fold_errors,
    score_means,
)
from .scores import CrossValidation
from .splits import Splits, split_design, split_design_rows, split_table

_STATEFUL = re.compile(r"\b(bs|center|poly|scale)\(")


def cross_validate(
    model: str | FitResult | Callable[[pd.DataFrame], Any],
    data: pd.DataFrame | None = None,
    *,
    folds: int | str = 10,
    repeats: int = 20,
    groups: Any = None,
    blocks: str | None = None,
    weights: Any = None,
    family: str = "gaussian",
    exposure: Any = None,
    trials: Any = None,
    response: str | None = None,
    rng: Seed = None,
) -> CrossValidation:
    """Measure how well a model predicts rows that it has not seen (Stone 1974).

    The rows are assigned to folds, each fold is predicted from the others, and the squared errors
    are pooled; for counts and proportions, the deviances.
    Whatever is learnt from the data is learnt afresh without each fold. For one table
    and one ``rng``, every model gets the same splits, whatever the order of the rows.

    Random folds assume independent rows, and flatter a flexible model otherwise: use ``groups`` for
    repeated measures, and ``blocks`` for a series.

    Args:
        model: A formula, which may have random terms; a fit, whose search for knots is repeated in
            each fold; or a function from the training rows to a fit that has ``predict(table)``.
        data: The table. For a fit, give the one that it came from if you need ``groups``,
            ``blocks``, or the same splits as another model.
        folds: How many, or ``"loo"`` to leave out one row, or one group, at a time. With fewer
            groups than folds, each group is a fold.
        repeats: How many random splits to average. Where there is only one split, it is used once.
        groups: A column name, or a label a row. The rows of a group are held out together.
        blocks: A column of numbers or dates. Each fold is then a run of neighbouring values.
        weights: As in :func:`find_knots`. They weight the errors, and the fit of a formula.
        family: With ``exposure`` and ``trials``, as in :func:`find_knots`. Fits from this library
            know their own. Any other must predict per unit of exposure, or a probability.
        response: The column that a function's fits predict. Fits from this library or from
            statsmodels say so themselves.

    >>> import analysis_lib as al
    >>> girls = al.load_dataset("fev").query("sex == 'girl'")
    >>> round(al.cross_validate("fev ~ age", girls, folds="loo").r2, 4)
    0.5397
    >>> bend = al.cross_validate(lambda rows: al.find_knots("fev ~ age", rows), girls, repeats=2)
    >>> round(bend.r2, 1)
    0.6
    """
    if not (isinstance(model, str) or callable(model)):
        if family != "gaussian" or any(
            v is not None for v in (weights, exposure, trials, response)
        ):
            raise InputError("A fit has its own response, weights and family. Leave those out.")
        return _cross_validate_fit(model, data, folds, repeats, groups, blocks, rng)
    table = coerce_table(data)
    denominator = select_denominator(family, exposure, trials, weights)
    require_rows(len(table), 3, "cross-validation")
    row_weights = np.ones(len(table)) if weights is None else read_weights(weights, table)
    split = partial(split_table, table, folds=folds, repeats=repeats, groups=groups, blocks=blocks)
    if callable(model):
        target = _Target(response, family, denominator)
        splits = split(row_weights, rng=rng)
        return _cross_validate_function(model, "a function", table, splits, row_weights, target)
    if response is not None:
        raise InputError("A formula names its own response, so leave out response=.")
    formula = parse_mixed(model, table.columns.tolist())
    if formula.random and (weights is not None or family != "gaussian"):
        raise InputError("A formula with random terms cannot take weights or family.")
    sample = select_complete_rows(table, formula.response, formula.columns, None, denominator)
    splits = split(row_weights * np.isin(np.arange(len(table)), sample.rows), rng=rng)
    if formula.random:
        fitter = partial(fit_mixed, model)
        return _cross_validate_function(fitter, model, table, splits, row_weights, _Target())

    used, dropped_count = table[formula.columns].iloc[splits.rows], len(table) - len(splits.rows)
    if family != "gaussian":
        design = _build_response_design(table, formula.response, splits, family, denominator)
        means, unseen = _compute_family_means(formula.fixed, used, design, splits)
        return score_means(model, design, splits, means, dropped_count, int(unseen.sum()))
    y, name = encode_response(formula.response, used)
    row_weights = row_weights[splits.rows]
    weighting = Weighting(None if weights is None else row_weights)
    errors, unseen = _compute_linear_errors(
        formula.fixed, used, weighting.whiten(y), weighting, splits
    )
    errors = weighting.unwhiten(errors)
    return CrossValidation(
        model, name, splits, y, errors, row_weights, dropped_count, int(unseen.sum())
    )


@dataclass(frozen=True)
class _Target:
    """What a function's fits predict, as far as the caller has said."""

    response: str | None = None
    family: str = "gaussian"
    denominator: tuple[str, Any] | None = None


def _cross_validate_fit(
    fit: FitResult,
    data: pd.DataFrame | None,
    folds: int | str,
    repeats: int,
    groups: Any,
    blocks: str | None,
    rng: Seed,
) -> CrossValidation:
    base = get_base_fit(fit, "Besides a formula or a function, cross_validate")
    repeat_search = getattr(fit, "repeat_search", None)
    if isinstance(base, MixedFit) and (fit is base or repeat_search is not None):
        if data is None and fit is not base:
            raise InputError("A search with random terms needs data, the table that it came from.")
        table = base.design.sample.table.iloc[base.design.rows.argsort()] if data is None else data
        fitter = repeat_search or partial(fit_mixed, base.formula, reml=base.reml)
        options = {"folds": folds, "repeats": repeats, "groups": groups, "blocks": blocks}
        result = cross_validate(fitter, table, rng=rng, **options)
        return replace(result, model=describe_model(fit))
    if isinstance(base, MixedFit) or (base.searched and base.repeat_search is None):
        raise InputError(
            "This fit's search cannot be repeated from the fit alone. Give a function instead, as "
            "in cross_validate(lambda rows: find_knots(formula, rows), data)."
        )
    design = base.design
    if design.weighting.factor is not None:
        raise InputError("The rows of a fit with cov= are correlated, so none can be held out.")
    if data is None:
        if groups is not None or blocks is not None:
            raise InputError("groups= and blocks= need data, the table that the fit came from.")
        splits = split_design(design, folds, repeats, rng=rng)
    else:
        table = coerce_table(data)
        is_same = len(table) == design.n + len(design.dropped)
        if not (
            is_same and np.array_equal(design.encode_new(table.iloc[design.rows])[0], design.x)
        ):
            raise InputError("data must be the table that the fit came from, in the same order.")
        splits = split_design_rows(design, table, folds, repeats, groups, blocks, rng)
    refit = base.repeat_search or partial(
        fit_basis, basis=base.basis, loss=base.loss, allow_separation=True
    )
    return cross_validate_refits(design, splits, {describe_model(fit): refit})[0]


def _build_response_design(
    table: pd.DataFrame,
    response: Terms,
    splits: Splits,
    family: str,
    denominator: tuple[str, Any] | None,
) -> Design:
    """The checked response of the rows in ``splits``, in their order. Its x is the row number."""
    y, name = encode_response(response, table.iloc[splits.rows])
    design = build_design("y ~ row", {"y": y, "row": splits.rows})
    sizes = None
    if denominator is not None:
        sizes = read_denominators(denominator, table, response, np.zeros(len(table), bool))
        sizes = sizes[splits.rows]
    x, rows = design.axis.encode(splits.rows), splits.rows
    design = replace(design, x=x, y=y, rows=rows, response=name, family=family, denominator=sizes)
    get_family(family).check_response(design)
    return design


def _compute_family_means(
    terms: Terms, table: pd.DataFrame, design: Design, splits: Splits
) -> tuple[Floats, Bools]:
    means, unseen = np.empty(splits.labels.shape), np.zeros(len(table), dtype=bool)
    for repeat, is_held, model in _iterate_fold_models(terms, table, Weighting(), splits):
        with prefix_fold_errors():
            columns, is_unseen = encode_fold_columns(model, is_held)
        matrix, training = np.c_[np.ones(len(table)), columns], design.select_rows(~is_held)
        fit = GeneralizedLinear().fit_batch(training, matrix[~is_held])
        predicted = get_family(design.family).invert_link(matrix[is_held] @ fit.coefficients)
        directions = find_separated_directions(training, matrix[~is_held], fit.predictor)
        means[repeat, is_held] = clip_means(training, predicted, bool(directions.size))
        unseen[is_held] |= is_unseen
    return means, unseen


def _compute_linear_errors(
    terms: Terms, table: pd.DataFrame, whitened: Floats, weighting: Weighting, splits: Splits
) -> tuple[Floats, Bools]:
    if not _select_stateful_terms(terms).terms:
        matrix, encoder = encode_terms(terms, table)
        model = LinearModel(matrix, encoder.names, weighting)
        return model.compute_held_out_errors(whitened, splits.labels)
    errors, unseen = np.empty(splits.labels.shape), np.zeros(len(table), dtype=bool)
    for repeat, is_held, model in _iterate_fold_models(terms, table, weighting, splits):
        with prefix_fold_errors():
            training = model.fit_without(is_held)
        errors[repeat, is_held] = training.compute_errors(whitened, is_held)[1]
        unseen[is_held] |= training.unseen
    return errors, unseen


def _iterate_fold_models(
    terms: Terms, table: pd.DataFrame, weighting: Weighting, splits: Splits
) -> Iterator[tuple[int, Bools, LinearModel]]:
    """Each fold, with the columns of all the rows as its training rows would encode them."""
    stateful, (matrix, encoder) = _select_stateful_terms(terms), encode_terms(terms, table)
    model = LinearModel(matrix, encoder.names, weighting)
    for repeat, is_held in iterate_folds(splits):
        if stateful.terms:
            with prefix_fold_errors():
                matrix = _refit_encoder(encoder, stateful, table[~is_held])(table)
                model = LinearModel(matrix, encoder.names, weighting)
        yield repeat, is_held, model


def _select_stateful_terms(terms: Terms) -> Terms:
    """The terms whose encoding depends on the training rows, unless none can change the fit."""
    if not terms.terms:
        raise InputError("The formula has nothing to predict with. For the mean, write 'y ~ 1'.")
    stateful = [term for term in terms.terms if _STATEFUL.search(str(term))]
    return terms.select_terms([] if all(_is_recoding(terms, t) for t in stateful) else stateful)


def _is_recoding(terms: Terms, term: Any) -> bool:
    """Does this term give the same fit, whichever rows its centre and scale were learnt from?"""
    outer, *inner = _STATEFUL.finditer(str(term))
    simple = term.degree == 1 and outer.start() == 0 and not inner
    return simple and outer[1] != "bs" and terms.has_intercept


def _refit_encoder(encoder: Encoder, stateful: Terms, training: pd.DataFrame) -> Encoder:
    """An encoder with every row's categories, but only the training rows' knots and scales."""
    spec, learnt = encoder.spec, encode_terms(stateful, training)[1].spec
    assert spec is not None
    assert learnt is not None
    return replace(encoder, spec=spec.update(transform_state=learnt.transform_state))


def _cross_validate_function(
    fitter: Callable[[pd.DataFrame], Any],
    model: str,
    table: pd.DataFrame,
    splits: Splits,
    weights: Floats,
    target: _Target,
) -> CrossValidation:
    """Fit every fold afresh. Only the fits know which columns they use, so a row counts as dropped
    if it lacks a response, or has a missing value and gets no prediction."""
    used, predictions = table.iloc[splits.rows], np.empty(splits.labels.shape)
    response = target.response
    for repeat, is_held in iterate_folds(splits):
        with prefix_fold_errors():
            fit = fitter(used[~is_held])
            if not hasattr(fit, "predict"):
                raise InputError(f"model gave {type(fit).__name__}, which has no method predict.")
            response = response or _get_response_name(fit)
            if isinstance(fit, PiecewiseFit) and fit.family != "gaussian":
                target = _get_family_target(fit, target)
                predicted = fit.compute_means(*fit.design.encode_new(used[is_held]))
                predicted = clip_means(fit.design, predicted, fit.separated)
            else:
                predicted = np.asarray(fit.predict(used[is_held]), dtype=float).ravel()
            if len(predicted) != is_held.sum():
                raise InputError(f"predict gave {len(predicted)} values for {is_held.sum()} rows.")
        predictions[repeat, is_held] = predicted

    columns = table.columns.tolist()
    text = quote_name(response) if response in columns else str(response)
    terms = parse_terms(text, columns, is_response=True)
    terms = terms.select_terms(term for term in terms.terms if term.degree)
    finite = np.isfinite(predictions).all(axis=0)
    if (failed := ~finite & used.notna().all(axis=1).to_numpy()).any():
        raise InputError(f"The model gave no finite prediction for row {used.index[failed][0]}.")
    kept = finite & find_complete_rows(used, terms.columns)
    if target.denominator is not None:
        is_complete = find_complete_rows(table, terms.columns)
        kept &= read_denominators(target.denominator, table, terms, is_complete)[splits.rows] > 0
    require_rows(int(kept.sum()), 3, "cross-validation")
    if target.family != "gaussian":
        splits = splits.select_rows(kept)
        design = _build_response_design(table, terms, splits, target.family, target.denominator)
        return score_means(model, design, splits, predictions[:, kept], len(table) - design.n, 0)
    y, name = encode_response(terms, used[kept])
    splits, errors = splits.select_rows(kept), y - predictions[:, kept]
    return CrossValidation(
        model, name, splits, y, errors, weights[splits.rows], len(table) - len(y)
    )


def _get_family_target(fit: PiecewiseFit, target: _Target) -> _Target:
    """``target`` with the family of a fit, and its denominator unless the caller gave one."""
    design, argument = fit.design, fit.distribution.denominator_argument
    if target.family not in ("gaussian", fit.family):
        raise InputError(f"family is {target.family!r}, but the fit's is {fit.family!r}.")
    denominator = target.denominator
    if denominator is None and design.denominator is not None:
        if design.denominator_name is None:
            raise InputError(f"Give the fit a column name as {argument}=, so that it can be found.")
        denominator = str(argument), design.denominator_name
    return replace(target, family=fit.family, denominator=denominator)


def _get_response_name(fit: Any) -> str:
    formula = getattr(getattr(fit, "design", None), "formula", None)
    if formula is not None:
        return split_formula(getattr(formula, "text", formula))[0]
    name = getattr(getattr(fit, "model", None), "endog_names", None)
    if not isinstance(name, str):
        raise InputError("Say which column the model predicts, as in response='y'.")
    return name
