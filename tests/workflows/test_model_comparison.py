"""The verdict on two models claims what was tested, and no more."""

import json
from functools import partial

import numpy as np
import pytest

import analysis_lib as al
from analysis_lib.display import describe_model_verdict

analyse = partial(al.analyse_model_pair, n_resamples=99, rng=0)


def test_json_has_released_keys_and_reml_estimates(growth):
    formulas = al.profile_formulas(growth, "response", "time", "subject", "cov")
    comparison = analyse(*formulas, growth, permute="cov")
    results = json.loads(json.dumps(comparison.to_dict(), allow_nan=False))
    assert set(results) == {
        *("n", "n_dropped", "null", "alternative", "method", "null_hypothesis", "statistic"),
        *("pvalue", "naive_pvalue", "smallest_pvalue", "exact", "n_resamples", "verdict"),
        *("estimates", "coded_columns"),
    }
    assert (results["pvalue"], results["verdict"]) == (1 / 28, "rejected")
    assert results["estimates"] == al.fit_mixed(formulas[1], growth).to_dict()["estimates"]
    assert comparison.caveats == ["smallest_pvalue_reached"]
    assert "'cov' is related to 'response'" in repr(comparison)
    assert "all 28 distinct assignments" in comparison.describe_methods()


def test_verdict_does_not_deny_untested_effect(simulate_subjects):
    table = simulate_subjects(0).eval("y = y + 100 * trt")
    formulas = "y ~ time + trt + (time | id)", "y ~ time * trt + (time | id)"
    comparison = analyse(*formulas, table, permute="trt")
    assert (comparison.verdict, comparison.caveats) == ("not rejected", ["shared_effect_untested"])
    assert "is related to" not in describe_model_verdict(comparison)
    comparison = analyse("y ~ (1 | id)", "y ~ time + trt + (1 | id)", table, permute="trt")
    assert "other terms" in describe_model_verdict(comparison)


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        ([1, 2, 3] * 4, "C(diet)"),
        ([0.0, 10.0, 40.0] * 4, "C(diet)"),
        ([1, 2] * 6, "diet"),
        ([0.5, 1, 2] * 4, "diet"),
        ([31, 45, 52, 45, 28, 60, 33, 39, 41, 57, 49, 36], "diet"),
    ],
)
def test_treatment_of_few_whole_numbers_is_categorical(simulate_subjects, codes, expected):
    table = simulate_subjects(0).assign(diet=lambda t: np.array(codes)[t["id"]])
    make_formulas = partial(al.profile_formulas, table, "y", "time", "id", "diet")
    assert make_formulas()[1] == f"y ~ time * {expected} + (time | id)"
    assert make_formulas(numeric_treatment=True)[1] == "y ~ time * diet + (time | id)"


def test_coded_and_labelled_treatments_give_same_test(simulate_subjects):
    coded = simulate_subjects(0).eval("diet = id % 3 + 1").eval("y = y + 9 * (diet == 2)")
    labelled = coded.assign(diet=coded["diet"].map({1: "a", 2: "b", 3: "c"}))
    actual, expected = (
        analyse(*al.profile_formulas(t, "y", "time", "id", "diet"), t, permute="diet").test
        for t in (coded, labelled)
    )
    assert actual.statistic == pytest.approx(expected.statistic)
    assert actual.pvalue == expected.pvalue <= 0.05


def test_block_of_few_whole_numbers_is_categorical_in_formula(simulate_subjects):
    coded = simulate_subjects(0).eval("block = id % 3 + 1").eval("y = y + 9 * (block == 2)")

    def analyse_block(term, **options):
        null = f"y ~ {term} + (1 | id)"
        return analyse(null, f"{null} + time", coded, **options)

    default, explicit = analyse_block("block"), analyse_block("C(block)")
    assert (default.coded_columns, explicit.coded_columns) == (("block",), ())
    assert default.test.null_fit.loglik == pytest.approx(explicit.test.null_fit.loglik)
    assert "block were taken as categories" in describe_model_verdict(default)
    for numeric in (analyse_block("I(block)"), analyse_block("block", numeric_treatment=True)):
        assert numeric.test.null_fit.n_params == default.test.null_fit.n_params - 1
