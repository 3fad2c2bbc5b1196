"""Degrees of freedom, intervals and p-values of the fixed effects."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import analysis_lib as al

REFERENCE = json.loads((Path(__file__).parents[2] / "reference" / "satterthwaite.json").read_text())


@pytest.mark.parametrize("criterion", ["ml", "reml"])
@pytest.mark.parametrize("case", REFERENCE, ids=lambda case: case["name"])
def test_estimates_match_lmertest(case, criterion):
    fit = al.fit_mixed(case["formula"], case["data"], reml=criterion == "reml")
    assert fit.singular == case[criterion]["singular"]
    for name, actual in fit.estimates.items():
        assert_allclose(actual, case[criterion][name], rtol=1e-5, atol=1e-6, err_msg=name)


def test_balanced_treatment_gives_t_test_on_subject_means(simulate_subjects):
    table = simulate_subjects(0, 8, sd=5, rows=(6, 7)).eval("y = y / time.max() + id")
    means = table.groupby("id")["y"].mean()
    expected = stats.ttest_ind(means[1::2], means[::2])
    actual = al.fit_mixed("y ~ trt + (1 | id)", table).compute_estimates(0.9).loc["trt"]
    assert_allclose(
        actual[["df", "pvalue", "low", "high"]],
        [6, expected.pvalue, *expected.confidence_interval(0.9)],
        rtol=1e-6,
    )


def test_model_without_random_terms_gives_least_squares_t_tests(simulate_subjects):
    table = simulate_subjects(1)
    expected = stats.linregress(table["dose"], table["y"]).pvalue
    assert al.fit_mixed("y ~ dose", table).pvalues["dose"] == pytest.approx(expected)


def test_singular_fit_exports_strict_json_and_methods_paragraph():
    fit = al.fit_mixed(REFERENCE[-1]["formula"], REFERENCE[-1]["data"])
    exported = json.loads(json.dumps(fit.to_dict(), allow_nan=False))
    assert [row["term"] for row in exported["estimates"]] == fit.params.index.tolist()
    assert np.allclose(
        [row["variance"] for row in exported["variances"]], fit.variances["variance"]
    )
    assert all(word in fit.describe_methods() for word in ("REML", "Satterthwaite", "singular"))
