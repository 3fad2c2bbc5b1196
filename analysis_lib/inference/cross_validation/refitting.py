"""Cross-validate models that have no shortcut, by fitting each fold's design afresh."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np

from ...core.arrays import Bools, Floats
from ...core.errors import InputError, prefix_input_errors
from ...core.parallel import show_progress
from ...data.design import Design
from ...data.weighting import Weighting
from ...models.families import get_family
from ...models.linear import PiecewiseFit
from .linear import LinearModel
from .scores import CrossValidation
from .splits import Splits


def cross_validate_refits(
    design: Design, splits: Splits, fitters: Mapping[str, Callable[[Design], PiecewiseFit]]
) -> list[CrossValidation]:
    """A result for each named fitter. ``splits`` holds some of the design's rows, in its order."""
    dropped_count = len(design.dropped) + design.n - len(splits.rows)
    # A point prediction does not depend on the correlation of the errors.
    design = replace(design, time=None, groups=None).select_rows(np.isin(design.rows, splits.rows))
    covariate_model = None
    if design.covariate_names and design.has_intercept:
        matrix = np.column_stack([np.ones(design.n), design.covariates])
        covariate_model = LinearModel(matrix, ["Intercept", *design.covariate_names], Weighting())
    means, unseen = np.empty((len(fitters), *splits.labels.shape)), np.zeros(design.n, dtype=bool)
    for repeat, is_held in iterate_folds(splits):
        with prefix_fold_errors():
            covariates = design.covariates
            if covariate_model is not None:
                covariates, is_unseen = encode_fold_columns(covariate_model, is_held)
                unseen[is_held] |= is_unseen
            names = design.covariate_names[: covariates.shape[1]]
            recoded = replace(design, covariates=covariates, covariate_names=names)
            training = recoded.select_rows(~is_held)
            for index, fitter in enumerate(fitters.values()):
                fit = fitter(training)
                predicted = fit.compute_means(design.x[is_held], covariates[is_held])
                means[index, repeat, is_held] = clip_means(training, predicted, fit.separated)
    return [
        score_means(name, design, splits, predicted, dropped_count, int(unseen.sum()))
        for name, predicted in zip(fitters, means, strict=True)
    ]


def score_means(
    name: str, design: Design, splits: Splits, means: Floats, dropped_count: int, unseen_count: int
) -> CrossValidation:
    """The result for (R, n) held-out means per unit of the denominator, in the design's order."""
    weights = design.weights
    errors = design.y - means * design.denominators
    result = CrossValidation(
        name, design.response, splits, design.y, errors, weights, dropped_count, unseen_count
    )
    if design.family == "gaussian":
        return result
    return replace(result, family=design.family, denominators=design.denominators, means=means)


def clip_means(training: Design, means: Floats, is_separated: bool) -> Floats:
    """Keep a separated fit's predictions within the range of its data, and half a case from zero.

    They would otherwise depend on where a diverging iteration stopped.
    """
    if not is_separated:
        return means
    observed, total = training.y / training.denominators, training.denominators.sum()
    low, high = observed.min(), observed.max()
    is_bounded = get_family(training.family).compute_variance(np.array([low, high])) == 0
    return means.clip(low + is_bounded[0] * 0.5 / total, high - is_bounded[1] * 0.5 / total)


def encode_fold_columns(model: LinearModel, is_held: Bools) -> tuple[Floats, Bools]:
    """(n, r) columns that, with a constant, span what the training rows determine of ``model``;
    and which held-out rows needed more. Any other effect is taken to be average."""
    training = model.fit_without(is_held)
    columns = np.empty((len(is_held), training.basis.shape[1]))
    columns[~is_held], columns[is_held] = training.basis, training.extension
    _, lengths, rotation = np.linalg.svd(training.basis - training.basis.mean(axis=0), False)
    if lengths[-1] > 1e-8:
        raise InputError("A formula with family= needs an intercept.")
    return columns @ rotation[:-1].T * np.sqrt(len(is_held)), training.unseen


def iterate_folds(splits: Splits) -> Iterator[tuple[int, Bools]]:
    """:meth:`Splits.iterate_folds`, with a progress bar."""
    with show_progress(len(splits.labels) * (int(splits.labels.max()) + 1), "Fitting folds") as bar:
        for fold in splits.iterate_folds():
            yield fold
            bar.update()


def prefix_fold_errors() -> AbstractContextManager[None]:
    return prefix_input_errors("With one fold held out")
