"""A knot for each subject: the likelihood against direct integration, and the lactate case."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import analysis_lib as al
from analysis_lib.inference.subjects.random_knot import fit_random_knot
from analysis_lib.models.subjects.random_knot import build_random_knot_model
from benchmarks.studies._subjects import simulate_subjects


@pytest.fixture(scope="module", params=["independent", "correlated"])
def model_and_parameters(request):
    rng = np.random.default_rng(0)
    table = simulate_subjects(rng, 5, lambda time: 2 * (time - 4.3).clip(0), schedule="dropout")
    model, start = build_random_knot_model(al.find_knots("y ~ time + (1 | id)", table), 41)
    if request.param == "correlated":
        model, start = model.add_correlations(start)
    return model, start + 0.02 * np.arange(len(start))


def test_likelihood_matches_dense_normal_densities(model_and_parameters):
    model, parameters = model_and_parameters
    mean, sd, change, log_sigma, spread, raw_correlation, level, slope, *entries = parameters
    factor = np.array([[entries[0], 0], entries[1:3]])
    regressions = np.array(entries[3:] or [0, 0])
    scores, expected = np.linspace(-5, 5, 41), []
    for x, y, z, used in zip(
        model.x, model.y, model.random_columns[0], model.is_observed, strict=True
    ):
        x, y, z, index = x[used], y[used], z[used], np.arange(used.sum())
        error_sd = np.exp(log_sigma + spread * (x - model.x[model.is_observed].mean()))
        errors = np.outer(error_sd, error_sd) * (0.95 * np.tanh(raw_correlation)) ** abs(
            index - index[:, None]
        )
        densities = []
        for score in scores:
            hinge = (x - mean - sd * score).clip(0)
            columns = np.column_stack([z, hinge])
            effects = columns @ factor
            normal = stats.multivariate_normal(
                level + slope * x + change * hinge + score * columns @ regressions,
                errors + effects @ effects.T,
            )
            densities.append(normal.logpdf(y) + len(y) * np.log(2 * np.pi) / 2)
        expected.append(special.logsumexp(densities, b=special.softmax(-(scores**2) / 2)))

    assert model.evaluate(parameters).logliks == pytest.approx(expected)


def test_gradient_matches_finite_differences(model_and_parameters):
    model, parameters = model_and_parameters
    expected = optimize.approx_fprime(parameters, lambda p: model.evaluate(p).logliks.sum(), 1e-7)

    assert model.evaluate(parameters).gradient == pytest.approx(expected, rel=1e-3, abs=1e-3)


def test_make_sd_positive_preserves_likelihood(model_and_parameters):
    model, parameters = model_and_parameters
    negative = parameters * np.where(np.arange(len(parameters)) == 1, -1, 1)
    positive = model.make_sd_positive(negative)

    assert positive[1] > 0
    assert model.evaluate(positive).logliks == pytest.approx(model.evaluate(negative).logliks)


def test_knot_that_determines_plateau_height_is_recovered():
    rng = np.random.default_rng(0)
    knots, (subject, x) = rng.normal(5, 1, 20), np.divmod(np.arange(220), 11)
    y = 2 * np.minimum(x, knots[subject]) + rng.normal(0, 0.5, 220)
    table = pd.DataFrame({"id": subject, "x": x, "y": y})
    fit = fit_random_knot(al.find_knots("y ~ x + (1 | id)", table, shape="line-threshold"))

    assert "correlated with" in fit.describe_methods()
    # A plateau of five rows measures a knot to 0.5 / 2 / sqrt(5) = 0.11.
    assert np.std(fit.subject_knots["estimate"] - knots) < 0.15
    assert pickle.loads(pickle.dumps(fit)).loglik == fit.loglik


def test_lactate_recovers_population_and_each_athlete(load_case):
    table = load_case("lactate")
    truth = table.groupby("athlete")["true_knot"].first()
    analysis = al.analyse_breakpoint("lactate ~ watts + (1 | athlete)", table, random_knot=True)
    estimates, errors = analysis.estimates, analysis.subject_knots["estimate"] - truth

    assert analysis.verdict == "bend"
    assert (analysis.knot, analysis.knot_sd) == pytest.approx((truth.mean(), truth.std()), abs=1.5)
    # The knots are measured precisely, so the interval is nearly that for their mean.
    expected = stats.ttest_1samp(truth, 0).confidence_interval()
    assert analysis.confidence_set == [pytest.approx(tuple(expected), abs=1.5)]
    assert estimates.loc["knot sd", "low"] < truth.std() < estimates.loc["knot sd", "high"]
    assert np.sqrt(np.mean(errors**2)) < 1.5 * analysis.subject_knots["sd"].mean() < truth.std() / 5
    finer = replace(analysis.fit, model=replace(analysis.fit.model, node_count=1081))
    assert analysis.fit.loglik == pytest.approx(finer.loglik, abs=0.05)


def test_random_slope_changes_are_not_reported_as_random_knots():
    rng = np.random.default_rng(1)
    changes = rng.normal(3, 1, (20, 1))
    table = simulate_subjects(rng, 20, lambda time: changes * (time - 4.3).clip(0), errors="AR(1)")
    analysis = al.analyse_breakpoint("y ~ time + (1 | id)", table, random_knot=True)

    assert analysis.estimates.loc["knot sd", "low"] == 0
    assert analysis.estimates.loc["knot sd", "high"] < 0.5


@pytest.mark.parametrize(
    ("query", "message"),
    [("id < 4", "Too few subjects.*at least 5 subjects"), ("time < 4", "Too few times.*5 or more")],
)
def test_random_knot_errors_state_minimum_requirements(query, message):
    table = simulate_subjects(np.random.default_rng(2), 10, lambda time: time).query(query)
    with pytest.raises(al.InputError, match=message):
        al.analyse_breakpoint("y ~ time + (1 | id)", table, random_knot=True)


def test_mean_knot_stays_within_search_range():
    table = simulate_subjects(np.random.default_rng(3), 12, lambda time: 3 * (time - 5.5).clip(0))
    options = {"random_knot": True, "search_range": (2, 4)}
    analysis = al.analyse_breakpoint("y ~ time + (1 | id)", table, **options)
    ((low, high),) = analysis.confidence_set

    assert 2 <= low <= analysis.knot <= high <= 4
