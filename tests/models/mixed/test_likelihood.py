import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import analysis_lib as al
from analysis_lib.inference.model_tests.model_pair import Refitter
from analysis_lib.models.mixed import cross_products, optimiser
from analysis_lib.models.mixed.cross_products import build_layout
from analysis_lib.models.mixed.likelihood import evaluate_deviance, get_pivot_weights
from analysis_lib.models.mixed.optimiser import minimize_newton

STRUCTURES = [
    "(1 | id)",
    "(time || id)",
    "(time | id)",
    "(1 | id) + (time | site)",
    "(time | id) + (1 | item)",
]


def prepare_likelihood_inputs(random, table):
    fit = al.fit_mixed(f"y ~ time + trt + {random}", table, reml=False)
    layout = build_layout(fit.design.terms, fit.projection.basis)
    return fit, layout, layout.compute_products(fit.design.y[:, None, None])


@pytest.mark.parametrize("reml", [False, True])
@pytest.mark.parametrize("random", STRUCTURES)
def test_derivatives_match_finite_differences(simulate_subjects, random, reml):
    fit, layout, products = prepare_likelihood_inputs(random, simulate_subjects(0))
    weights, psi = get_pivot_weights(fit.nobs, 3, reml), fit.psi[None] + np.eye(len(fit.psi))
    at = evaluate_deviance(layout, products, psi, weights)
    for i, (a, b) in enumerate(layout.entries.T):
        perturbation = np.zeros_like(psi)
        perturbation[0, a, b] = perturbation[0, b, a] = 1e-4
        up, down = (
            evaluate_deviance(layout, products, psi + s * perturbation, weights) for s in (1, -1)
        )
        assert_allclose((up.deviance - down.deviance) / 2e-4, at.gradient[:, i], atol=1e-6)
        assert_allclose((up.gradient - down.gradient) / 2e-4, at.hessian[:, i], atol=1e-6)


@pytest.mark.parametrize("random", STRUCTURES)
def test_newton_converges_from_zero_variance(simulate_subjects, random):
    """The slope is exactly zero there, whatever the data."""
    fit, layout, products = prepare_likelihood_inputs(random, simulate_subjects(1, 24))
    found = minimize_newton(
        layout, products, get_pivot_weights(fit.nobs, 3, False), 0 * fit.psi[None]
    )
    assert_allclose(found.psi[0], fit.psi, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_batched_refits_equal_single_fits(simulate_subjects, seed):
    rng = np.random.default_rng(seed)
    table = simulate_subjects(seed, rng.choice([9, 12, 45]), rows=(1, 9))
    fit, layout, _ = prepare_likelihood_inputs(STRUCTURES[seed % 5], table)
    shared = fit.predict() - fit.predict(population=True)
    responses = rng.normal(size=(10, len(table))) + np.outer(np.linspace(0, 1, 10) ** 2, shared)
    responses[0] -= pd.Series(responses[0]).groupby(table["id"]).transform("mean")
    single_fits = [al.fit_mixed(fit.formula, table.assign(y=y), reml=False) for y in responses]
    deviance = Refitter.from_fit(fit, layout).compute_deviance(
        responses.T[fit.design.sample.rows, None]
    )
    constant = fit.nobs * (1 + np.log(2 * np.pi / fit.nobs))
    assert_allclose(
        deviance + constant, [-2 * each.loglik for each in single_fits], rtol=0, atol=1e-6
    )
    assert any(each.singular for each in single_fits)


@pytest.mark.parametrize("item_sd", [0, 1])
@pytest.mark.parametrize("random", ["(1 | id) + (1 | item)", "(time | id) + (time | item)"])
def test_sparse_average_information_fit_equals_dense_exact_fit(
    simulate_subjects, monkeypatch, random, item_sd
):
    rng, table = np.random.default_rng(0), simulate_subjects(2, 150)
    table["item"] = rng.integers(0, 110, len(table))
    table["y"] += rng.normal(0, item_sd, 110)[table["item"]]
    actual = al.fit_mixed(f"y ~ time + {random}", table)
    for module in (cross_products, optimiser):
        monkeypatch.setattr(module, "LARGE_SECONDARY_COUNT", np.inf)
    expected = al.fit_mixed(actual.formula, table)
    assert actual.loglik == pytest.approx(expected.loglik, abs=1e-6)
    assert actual.singular == expected.singular
    assert_allclose(actual.estimates, expected.estimates, rtol=1e-3, atol=1e-9)


def test_large_batch_of_multimodal_refits_reaches_best_minimum_of_every_start():
    rng, subject = np.random.default_rng(0), np.repeat(range(6), [1, 2, 3, 6, 11, 20])
    time = rng.normal(size=43) + rng.normal(size=6)[subject]
    level, slope = rng.normal(size=(2, 6, 300))[:, subject]
    y = 0.7 * level + 0.3 * slope * time[:, None] + rng.normal(size=(43, 300))
    fit = al.fit_mixed(
        "y ~ time + trt + (time | id)",
        {"trt": subject % 2, "y": y[:, 0], "time": time, "id": subject},
    )
    layout, weights = (
        build_layout(fit.design.terms, fit.projection.basis),
        get_pivot_weights(43, 3, False),
    )
    products = layout.compute_products(y[fit.design.rows, None])
    by_start = [
        minimize_newton(
            layout, products, weights, np.tile(start, (300, 1, 1)), scoring_steps=0
        ).deviance
        for start in optimiser.generate_starts(layout)
    ]
    assert (np.ptp(by_start, axis=0) > 1e-3).sum() > 10
    actual = optimiser.refit_deviance(layout, products, weights, fit.psi)
    assert (actual < np.min(by_start, axis=0) + 1e-5).all()
