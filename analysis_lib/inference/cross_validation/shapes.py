"""Cross-validate a line, a bend, a step and a curve together, choosing each inside the folds.

By least squares, each shape is the line plus a few columns. So a fold costs one fit of the line,
one hinge scan for both searches, and a small regression of the line's residuals on those of the
extra columns. Any other family, loss or shape is refitted in each fold.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import legvander

from ...core.arrays import Bools, Floats, Ints, sum_squares
from ...core.errors import InputError, check_count
from ...data.columns import coerce_table
from ...data.design import Design
from ...data.weighting import Weighting
from ...models.basis import PiecewiseBasis
from ...models.families import build_family_design
from ...models.fitting import fit_basis, select_model
from ...models.least_squares import Projection
from ...models.linear import PiecewiseFit
from ...models.model import LeastSquares
from ...models.results import compute_bic
from ...models.shapes import create_basis
from ...search.bends import restrict_path
from ...search.candidates import find_candidates
from ...search.hinge_scan import HingeScan, build_linear_part
from ...search.knots import search_knots
from ...search.options import UNRESTRICTED, KnotSearch
from ...search.steps import compute_step_reductions
from ..monte_carlo import Seed
from .linear import LinearModel, TrainingFit
from .refitting import cross_validate_refits
from .scores import CrossValidation
from .splits import Splits, split_design_rows

_MODEL_NAMES = ("line", "bend", "step", "curve")


def cross_validate_shapes(
    formula: str,
    data: pd.DataFrame,
    *,
    degrees: Iterable[int] = (2, 3, 4, 5, 6),
    shape: str = "line-line",
    loss: str = "squared",
    family: str = "gaussian",
    exposure: Any = None,
    trials: Any = None,
    folds: int | str = 10,
    repeats: int = 20,
    groups: Any = None,
    blocks: str | None = None,
    weights: Any = None,
    rng: Seed = None,
) -> dict[str, CrossValidation]:
    """Cross-validate a ``line``, a ``bend``, a ``step`` and a polynomial ``curve``.

    The shapes are in the first term on the right of ``formula``. Each training set searches for its
    own knots, and picks one of the ``degrees`` by BIC; with no room for a shape, it predicts with
    the line. The splits and the other arguments are those of :func:`cross_validate`, which gives
    the same answers more slowly. The covariates' columns are made once, from all the rows.
    ``shape`` is that of the bend. It, ``loss`` and ``family`` are as in :func:`find_knots`.

    >>> import analysis_lib as al
    >>> girls = al.load_dataset("fev").query("sex == 'girl'")
    >>> results = al.cross_validate_shapes("fev ~ age", girls, rng=1)
    >>> round(results["line"].r2, 2), round(results["bend"].r2, 2)
    (0.54, 0.63)
    """
    table = coerce_table(data)
    design = build_family_design(
        formula, table, family=family, exposure=exposure, trials=trials, weights=weights
    )
    splits = split_design_rows(design, table, folds, repeats, groups, blocks, rng)
    return cross_validate_design(design, splits, degrees=degrees, shape=shape, loss=loss)


def cross_validate_design(
    design: Design,
    splits: Splits,
    *,
    degrees: Iterable[int] = (2, 3, 4, 5, 6),
    search: KnotSearch = UNRESTRICTED,
    shape: str = "line-line",
    loss: str = "squared",
) -> dict[str, CrossValidation]:
    """:func:`cross_validate_shapes` for a design, and splits of some of its rows in its order."""
    degrees = [check_count("Each of degrees", degree, 2, 8) for degree in degrees]
    if not isinstance(select_model(design, loss), LeastSquares) or shape != "line-line":
        fitters = _build_fitters(degrees, search, create_basis(shape).shape, loss)
        named = {f"{design.formula}: {name}": fitter for name, fitter in fitters.items()}
        return dict(zip(_MODEL_NAMES, cross_validate_refits(design, splits, named), strict=True))
    used = np.isin(design.rows, splits.rows)
    x, y, weights = design.x[used], design.y[used], design.weights[used]
    root, (matrix, names) = np.sqrt(weights), build_linear_part(design)
    line = LinearModel(matrix[used], names, Weighting(weights))
    powers = legvander(np.interp(x, x[[0, -1]], [-1, 1]), max(degrees, default=1)).T[2:]
    limits = search.get_limits(design)

    errors, unseen = (
        np.empty((len(_MODEL_NAMES), *splits.labels.shape)),
        np.zeros(len(y), dtype=bool),
    )
    for repeat, is_held in splits.iterate_folds():
        training = line.fit_without(is_held)
        unseen[is_held] |= training.unseen
        bend, step = _search_fold(x, y * root, weights, training, is_held, limits, search.min_size)
        columns = np.vstack([y - y.mean(), bend, step, powers]) * root
        lengths = np.sqrt(sum_squares(columns)).clip(np.finfo(float).tiny)
        known, held_errors = training.compute_errors(columns / lengths[:, None], is_held)
        extra = np.split(np.arange(1, len(columns)), np.cumsum([len(bend), len(step)]))
        choices = [[], [extra[0]], [extra[1]], [extra[2][: degree - 1] for degree in degrees]]
        triangle: Any = np.linalg.qr(known.T, "r")
        for index, options in enumerate(choices):
            errors[index, repeat, is_held] = (
                lengths[0] * _select_columns(triangle, options, training) @ held_errors
            )

    counts = len(design.dropped) + design.n - len(y), int(unseen.sum())
    return {
        shape: CrossValidation(
            f"{design.formula}: {shape}",
            design.response,
            splits,
            y,
            held_errors / root,
            weights,
            *counts,
        )
        for shape, held_errors in zip(_MODEL_NAMES, errors, strict=True)
    }


def _build_fitters(
    degrees: list[int], search: KnotSearch, shape: str, loss: str
) -> dict[str, Callable[[Design], PiecewiseFit]]:
    """A fitter for each of ``_MODEL_NAMES``."""

    def fit_polynomial(design: Design, degree: int = 1) -> PiecewiseFit:
        return fit_basis(
            design, PiecewiseBasis(np.empty(0), degree=degree), loss=loss, allow_separation=True
        )

    def fit_best(design: Design, options: list[Callable[[Design], PiecewiseFit]]) -> PiecewiseFit:
        fits = []
        for fitter in options:
            with suppress(InputError):  # too few rows, or a covariate duplicates the shape
                fits.append(fitter(design))
        if len(fits) <= 1:
            return fits[0] if fits else fit_polynomial(design)
        # Overdispersion would otherwise pass for evidence of a higher degree.
        dispersion = 1.0 if design.family == "gaussian" else fits[-1].sigma ** 2
        return min(fits, key=lambda f: compute_bic(-2 * f.loglik / dispersion, f.n_params, f.nobs))

    find = partial(search_knots, search=search, loss=loss)
    curves = [partial(fit_polynomial, degree=degree) for degree in sorted(degrees)]
    options: list[Any] = [[], [partial(find, shape=shape)], [partial(find, jumps=True)], curves]
    return {
        name: partial(fit_best, options=o) for name, o in zip(_MODEL_NAMES, options, strict=True)
    }


def _search_fold(
    x: Floats,
    whitened: Floats,
    weights: Floats,
    training: TrainingFit,
    is_held: Bools,
    limits: tuple[float, float],
    min_size: int,
) -> tuple[Floats, Floats]:
    """The extra columns of the training rows' best bend and best step, if there is room for any."""
    bend = step = np.empty((0, len(x)))
    linear = Projection(training.basis, np.empty(0))  # no coefficients are asked for
    hinges = HingeScan(x[~is_held], linear, Weighting(weights[~is_held]), "line-line")
    values, known = hinges.values, whitened[~is_held]
    if len(values) < max(3, 2 * min_size - 1):
        return bend, step
    if (path := restrict_path(hinges, limits, min_size)) is not None:
        best, _ = path.find_best_points(linear.compute_residuals(known[None]))
        bend = np.maximum(x - best.low[:, None], 0)
    knots = find_candidates(hinges, None, limits, True, max(2, min_size)).low
    if len(knots):
        knot = knots[compute_step_reductions(hinges, knots, known).argmax()]
        step = np.vstack([np.maximum(x - knot, 0), x > knot])
    return bend, step


def _select_columns(triangle: Floats, options: Iterable[Ints], training: TrainingFit) -> Floats:
    """Column 0 less its fit on the best set of other columns, by BIC, as multiples of the columns.

    ``triangle`` is the R factor of their training residuals, as shares of their total lengths. A
    set that the training rows cannot determine is passed over.
    """
    (n, rank), least = training.basis.shape, np.inf
    best = nothing = np.eye(triangle.shape[1])[0]
    for chosen in (chosen for chosen in options if 0 < len(chosen) < n - rank):
        fit, rss, _, singular = np.linalg.lstsq(triangle[:, chosen], triangle[:, 0])
        if singular.min() > 1e-12:
            bic = compute_bic(n * np.log(rss[0] + 1e-28), len(chosen), n)
            if bic < least:
                least, best = bic, nothing.copy()
                best[chosen] = -fit
    return best
