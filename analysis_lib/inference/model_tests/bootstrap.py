"""Compare two models by simulating responses from the null model and refitting both."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ...core.arrays import Floats
from ...core.errors import InputError, check_choice, check_count
from ...core.limits import MAX_RESAMPLES
from ...core.parallel import Workers
from ...models.mixed.cross_products import build_layout
from ...models.mixed.design import RandomTerm
from ...models.mixed.fit import MixedFit
from ...models.mixed.nesting import is_random_part_nested
from ..monte_carlo import Seed, draw_resamples
from .model_pair import ModelPair, ModelTest, Refitter, Safeguard, fit_model_pair
from .slopes import run_slope_safeguard_test

NoiseGenerator = Callable[[np.random.Generator, int], Floats]
"""``noise(rng, size)`` gives (n, size) departures from the null model's fixed part."""


def bootstrap_test(
    null: str,
    alternative: str,
    data: pd.DataFrame,
    *,
    errors: str = "auto",
    n_resamples: int = 9999,
    rng: Seed = None,
    workers: Workers = 1,
) -> ModelTest:
    """Test whether the model ``null`` is enough, against ``alternative``.

    The statistic is the likelihood ratio of the two formulas, fitted by maximum likelihood to the
    rows that both can use. Its null distribution comes from refitting both to responses simulated
    from the fitted null model (Davison and Hinkley 1997). The models may differ in their fixed or
    their random terms, need not be nested, and need not have a random part.

    Args:
        errors: ``"normal"`` simulates the model as it is written, so it also rejects a model whose
            errors are serially correlated or fan out. ``"robust"`` allows for both. It is a wild
            bootstrap (Cameron, Gelbach and Miller 2008), which gives each group's residuals a
            random sign; with no random part each row has its own sign, and rows must be
            independent. Signs cannot test random slopes, so for those it reports the larger of the
            normal p-value and that of a large-sample test with heteroscedastic, autoregressive
            errors. ``"auto"`` is ``"robust"`` for every pair of models that allows it, and
            otherwise ``"normal"``. The result's ``null_hypothesis`` states what was assumed.

    >>> import analysis_lib as al
    >>> cars = al.load_dataset("mtcars")
    >>> test = al.bootstrap_test("mpg ~ wt", "mpg ~ wt + drat", cars, rng=0)
    >>> round(test.statistic, 2), round(test.pvalue, 1)
    (1.06, 0.3)
    """
    check_choice("errors", errors, ["auto", "robust", "normal"])
    pair = fit_model_pair(null, alternative, data)
    return run_bootstrap_test(pair, errors, n_resamples, rng, workers)


def run_bootstrap_test(
    pair: ModelPair, errors: str, n_resamples: int, rng: Seed, workers: Workers
) -> ModelTest:
    """:func:`bootstrap_test`, for models that are already fitted."""
    n_resamples = check_count("n_resamples", n_resamples, 1, MAX_RESAMPLES)
    safeguard = None if errors == "normal" else run_slope_safeguard_test(pair)
    is_wild = errors != "normal" and safeguard is None and _allows_sign_flips(pair)
    if errors == "robust" and not (is_wild or safeguard):
        raise InputError(
            "errors='robust' cannot compare these models, whose random parts differ by more than "
            "added slopes or an added outer or crossed grouping. Use errors='normal'."
        )
    fit = pair.null
    mean = fit.design.encoder(fit.design.sample.table) @ fit.coefficients
    method, assumed, noise = _make_wild_noise(fit, mean) if is_wild else _make_parametric_noise(fit)
    if safeguard is not None:
        method, assumed = "safeguarded bootstrap", _describe_safeguard_errors(safeguard)
    smaller, larger = (
        Refitter.from_fit(each, build_layout(each.design.terms, each.design.projection.basis))
        for each in (pair.null, pair.alternative)
    )

    def simulate_statistics(rng: np.random.Generator, size: int) -> Floats:
        responses = noise(rng, size)[:, None]
        responses += mean[:, None, None]
        return smaller.compute_deviance(responses) - larger.compute_deviance(responses)

    width = max(smaller.width, larger.width)
    values = draw_resamples(
        simulate_statistics,
        n_resamples,
        width=width,
        rng=rng,
        workers=workers,
        description="Simulating",
    )
    hypothesis = f"The model {fit.formula!r} {assumed}."
    return ModelTest(
        pair, method, hypothesis, pair.statistic, pair.snap_ties(values), safeguard=safeguard
    )


def _allows_sign_flips(pair: ModelPair) -> bool:
    """Flips preserve all covariance inside a flipped unit, so no added term may lie inside one."""
    null = pair.null.design
    return is_random_part_nested(null, pair.alternative.design) and not any(
        term.grouping.is_nested_in(unit.grouping.codes)
        for term in pair.added_terms
        for unit in null.terms[:1]
    )


def _describe_safeguard_errors(safeguard: Safeguard) -> str:
    dependence = (
        "but which are independent"
        if safeguard.time is None
        else f"and which may be serially correlated in {safeguard.time!r}"
    )
    return (
        "is true, with normal group effects and normal errors whose spread may grow or shrink "
        f"steadily, {dependence}"
    )


def _make_parametric_noise(fit: MixedFit) -> tuple[str, str, NoiseGenerator]:
    def draw_noise(rng: np.random.Generator, size: int) -> Floats:
        errors = rng.normal(0, fit.sigma, (fit.nobs, size))
        for term, root in zip(fit.design.terms, fit.roots, strict=True):
            _add_group_effects(errors, term, fit.sigma * root, rng)
        return errors

    effects = "normal group effects and " if fit.design.terms else ""
    assumed = f"is true, with {effects}independent normal errors of constant variance"
    return "parametric bootstrap", assumed, draw_noise


def _make_wild_noise(fit: MixedFit, mean: Floats) -> tuple[str, str, NoiseGenerator]:
    """Flip the grouping with the most groups. Any other, which may have too few, is simulated."""
    terms = fit.design.terms
    unit = terms[0].grouping.codes if terms else np.arange(fit.nobs)
    residuals, simulated = fit.design.y - mean, []
    for term, root, effects in zip(terms, fit.roots, fit.effects, strict=True):
        if term.grouping.columns != terms[0].grouping.columns:
            residuals -= np.einsum("ni,ni->n", term.z, effects[term.grouping.codes])
            simulated.append((term, fit.sigma * root))

    def draw_noise(rng: np.random.Generator, size: int) -> Floats:
        errors = rng.choice([-1.0, 1.0], (unit.max() + 1, size))[unit] * residuals[:, None]
        for term, root in simulated:
            _add_group_effects(errors, term, root, rng)
        return errors

    assumed = "gives the right mean, with errors that may be uneven in spread" + (
        f" and correlated within each {terms[0].grouping.name!r} group, but not between groups"
        if terms
        else " but are independent"
    )
    return "wild bootstrap", assumed, draw_noise


def _add_group_effects(
    errors: Floats, term: RandomTerm, root: Floats, rng: np.random.Generator
) -> None:
    for loading in (term.z @ root).T:
        draws = rng.standard_normal((term.grouping.size, errors.shape[1]))
        errors += loading[:, None] * draws[term.grouping.codes]
