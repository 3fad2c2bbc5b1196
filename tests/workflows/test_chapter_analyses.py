"""The workflows behind the teaching chapters."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import analysis_lib as al

X = np.arange(40.0)
RESAMPLING = {"n_resamples": 499, "rng": 1}
WORKFLOWS = {
    "known_knots": partial(al.analyse_known_knots, knots=25, **RESAMPLING),
    "plateau": partial(al.analyse_plateau, knots=25, **RESAMPLING),
    "knot_search": partial(al.analyse_knot_search, **RESAMPLING),
    "knot_location": partial(al.analyse_knot_location, **RESAMPLING),
    "skill": partial(al.analyse_skill, repeats=1, rng=1),
}
RELEASED_KEYS = {
    "known_knots": "knots knot searched pvalue textbook_pvalue tests segments",
    "plateau": "knots knot searched pvalue textbook_pvalue segments search_pvalue "
    "confidence_set aic",
    "knot_search": "knot pvalue mc_error naive_pvalue normal_pvalue false_positive_rate "
    "fixed_knot_pvalue",
    "knot_location": "method pvalue knot confidence_set height slopes exact_pvalue exact_set "
    "approximate_set",
    "skill": "r2 r2_interval rmse r2_by_shape splits",
}


def simulate_ar1(rng, n, correlation):
    lags = np.abs(np.subtract.outer(np.arange(n), np.arange(n)))
    return np.linalg.cholesky(correlation**lags) @ rng.standard_normal(n)


@pytest.mark.parametrize("name", WORKFLOWS)
def test_workflow_detects_bend_and_exports_released_keys(name):
    y = np.minimum(X, 25) + np.random.default_rng(0).standard_normal(40)
    analysis = WORKFLOWS[name]("y ~ x", pd.DataFrame({"x": X, "y": y}))
    assert analysis.verdict == "bend"
    assert {"n", "n_dropped", "verdict", *RELEASED_KEYS[name].split()} <= set(analysis.to_dict())
    assert "40 rows used" in repr(analysis)
    assert "n = 40" in analysis.describe_methods()
    assert analysis.plot(Figure().subplots()).lines


@pytest.mark.parametrize("name", WORKFLOWS)
def test_workflow_does_not_report_link_function_as_bend(name):
    counts = np.random.default_rng(0).poisson(np.exp(1 + 0.1 * X))
    table = pd.DataFrame({"x": X, "y": counts})
    assert al.calibrate_breakpoint("y ~ x", table, **RESAMPLING).pvalue < 0.05
    analysis = WORKFLOWS[name]("y ~ x", table)
    assert (analysis.family, analysis.verdict) == ("poisson", "line" if name == "skill" else "none")


@pytest.mark.parametrize("name", ["known_knots", "plateau", "knot_search"])
def test_workflow_accepts_binomial_trials(name):
    probability = 1 / (1 + np.exp(3 - 0.15 * np.minimum(X, 25)))
    table = pd.DataFrame({"x": X, "y": np.random.default_rng(0).binomial(200, probability)})
    analysis = WORKFLOWS[name]("y ~ x", table.assign(n=200), family="binomial", trials="n")
    assert analysis.verdict == "bend"
    assert analysis.fit.segments["slope"].tolist() == pytest.approx([0.15, 0], abs=0.03)


def test_known_knots_verdict_requires_overall_test():
    rng, analyses = np.random.default_rng(0), []
    for y in rng.standard_normal((40, 40)):
        analyses.append(WORKFLOWS["known_knots"]("y ~ x", pd.DataFrame({"x": X, "y": y})))
    assert all((a.verdict == "none") == (a.pvalue_any_change > 0.05) for a in analyses)
    ungated = [a for a in analyses if min(test["pvalue"] for test in a.tests.values()) <= 0.05]
    assert "none" in [analysis.verdict for analysis in ungated]


def test_plateau_reports_curve_that_it_selects():
    y = -0.05 * (X - 30) ** 2 + np.random.default_rng(0).standard_normal(40)
    analysis = WORKFLOWS["plateau"]("y ~ x", pd.DataFrame({"x": X, "y": y}))
    assert (analysis.verdict, analysis.fit.knots, analysis.final_trend) == ("curve", (), None)


@pytest.mark.parametrize("shape", ["line-threshold", "threshold-line"])
def test_knot_location_does_not_report_sloping_line_as_threshold(shape):
    analyse = partial(WORKFLOWS["knot_location"], "y ~ x", shape=shape, variance_known=True)
    noises = np.random.default_rng(0).standard_normal((20, 40))
    analyses = [analyse(pd.DataFrame({"x": X, "y": X + noise})) for noise in noises]
    exact = [analysis for analysis in analyses if analysis.method == "exact"]
    assert {(a.null_hypothesis, a.pvalue < 0.001) for a in exact} == {("a flat line", True)}
    assert sum(a.verdict == "bend" for a in analyses) <= 3  # 98% of Binomial(20, 0.05)


def test_knot_location_supports_zero_threshold_with_correlated_errors():
    y = np.maximum(X - 15, 0) + simulate_ar1(np.random.default_rng(0), 40, 0.8)
    table = pd.DataFrame({"x": X, "y": y})
    analysis = WORKFLOWS["knot_location"]("y ~ x + 0", table, shape="threshold-line")
    assert (analysis.method, analysis.verdict) == ("robust", "bend")
    assert analysis.knot == pytest.approx(15, abs=2)


def test_skill_is_supported_by_covariate_alone():
    z, noise = np.random.default_rng(0).standard_normal((2, 40))
    table = pd.DataFrame({"x": X, "z": z, "y": 2 * z + noise})
    assert WORKFLOWS["skill"]("y ~ x + z", table).verdict == "line"


def test_skill_controls_false_claims_under_ar1():
    rng = np.random.default_rng(0)
    tables = [pd.DataFrame({"x": X[:20], "y": simulate_ar1(rng, 20, 0.7)}) for _ in range(200)]
    analyses = [WORKFLOWS["skill"]("y ~ x", table) for table in tables]
    limit = 0.1 + 2 * np.sqrt(0.1 * 0.9 / len(tables))
    assert np.mean([analysis.verdict != "none" for analysis in analyses]) < limit
    assert np.mean([bool(analysis.predictive) for analysis in analyses]) > limit
