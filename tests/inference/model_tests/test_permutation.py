import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import analysis_lib as al
from analysis_lib.inference.model_tests import permutation


def compute_likelihood_ratio(test, table):
    null, alternative = (
        al.fit_mixed(fit.formula, table, reml=False)
        for fit in (test.null_fit, test.alternative_fit)
    )
    return 2 * (alternative.loglik - null.loglik)


@pytest.mark.parametrize("scale", [1, 1e-6, 1e6])
def test_complementary_assignments_have_tied_statistics(load_case, scale):
    table = load_case("three_against_three").eval("y = y * @scale")
    test = al.permutation_test("y ~ time + (1|id)", "y ~ time + trt + (1|id)", table, permute="trt")
    assert test.statistic == pytest.approx(14.10425, abs=1e-5)
    assert (test.exact, test.pvalue, test.smallest_pvalue, test.mc_error) == (True, 0.1, 0.1, 0)
    assert "smallest possible p-value is 0.100" in " ".join(repr(test).split())


@pytest.mark.parametrize(
    ("null", "alternative", "random"),
    [
        ("time", "time * arm", "(time | id)"),
        ("time + arm", "time + time:arm", "(time || id)"),
        ("hinge(time, 2)", "hinge(time, 2) + arm:time", "(1 | id)"),
    ],
)
def test_enumerated_statistics_equal_single_fits(simulate_subjects, null, alternative, random):
    table = simulate_subjects(0, 6, sd=0.5).assign(arm=lambda t: np.array(list("aabbbc"))[t["id"]])
    formulas = (f"y ~ {fixed} + {random}" for fixed in (null, alternative))
    test = al.permutation_test(*formulas, table, permute="arm")
    assignments = test.assignments
    assert len(assignments.drop_duplicates()) == len(assignments) == 60
    assert all(sorted(row) == list("aabbbc") for row in assignments.to_numpy())
    single_fits = [
        compute_likelihood_ratio(test, table.assign(arm=table["id"].map(a)))
        for _, a in assignments[::10].iterrows()
    ]
    assert_allclose(test.null_distribution[::10], single_fits, atol=1e-6)


def test_two_samples_match_scipy():
    y = np.random.default_rng(1).exponential(size=12)
    table = pd.DataFrame({"y": y, "group": np.repeat(["a", "b"], [5, 7])})
    expected = stats.permutation_test(
        (y[:5], y[5:]), lambda a, b, axis: abs(a.mean(axis) - b.mean(axis)), alternative="greater"
    )
    test = al.permutation_test("y ~ 1", "y ~ group", table, permute="group")
    assert (test.n_resamples, test.pvalue) == (792, pytest.approx(expected.pvalue))
    drawn = al.permutation_test(
        "y ~ 1", "y ~ group", table, permute="group", exhaustive=False, rng=0
    )
    assert drawn.pvalue == (1 + np.sum(drawn.null_distribution >= drawn.statistic)) / 10_000
    assert abs(drawn.pvalue - test.pvalue) < 3 * drawn.mc_error


def test_permutation_unit_and_strata_follow_design(simulate_subjects):
    table = simulate_subjects(2, 8, rows=(2, 4))
    table = table.assign(first=~table["id"].duplicated())

    def permute_column(column, random):
        return al.permutation_test(
            f"y ~ {random}", f"y ~ {column} + {random}", table, permute=column
        )

    assert permute_column("trt", "(1 | id)").n_resamples == math.comb(8, 4)
    nested = permute_column("trt", "(1 | id) + (1 | site)")
    assert nested.n_resamples == math.comb(4, 2) ** 2
    assert (nested.assignments[[0, 1, 2, 3]].sum(axis=1) == 2).all()
    assert "whole 'id' groups that share the same 'site'" in nested.null_hypothesis
    within = permute_column("first", "(1 | id)")
    assert within.n_resamples == table.groupby("id").size().prod()
    assert (within.assignments.T.groupby(table["id"]).sum() == 1).all(axis=None)
    shuffled = table.assign(first=within.assignments.iloc[17])
    assert within.null_distribution[17] == pytest.approx(
        compute_likelihood_ratio(within, shuffled), abs=1e-6
    )

    drawn = nested.scheme.draw_assignments(np.random.default_rng(0), 3600)
    listed = nested.scheme.unrank_assignments(np.arange(36))
    counts = (drawn[:, None] == listed).all(axis=2).sum(axis=0)
    assert counts.sum() == 3600
    assert stats.chisquare(counts).pvalue > 0.001


def test_site_level_column_is_permuted_between_sites(simulate_subjects):
    table = simulate_subjects(2, 20).eval("urban = site < 2")
    formulas = "y ~ (1 | site/id)", "y ~ urban + (1 | site/id)"
    assert al.permutation_test(*formulas, table, permute="urban").n_resamples == math.comb(5, 2)


def test_crossed_design_is_permutable_only_if_complete(simulate_subjects):
    table = simulate_subjects(3, 6, rows=(5, 6)).assign(item=lambda t: t.index % 5)
    formulas = "y ~ (1 | id) + (1 | item)", "y ~ trt + (1 | id) + (1 | item)"
    assert al.permutation_test(*formulas, table, permute="trt").n_resamples == 20
    with pytest.raises(al.InputError, match=r"crossed.*bootstrap_test"):
        al.permutation_test(*formulas, table.iloc[1:], permute="trt")
    with pytest.raises(al.InputError, match=r"crossed.*bootstrap_test"):
        al.permutation_test(formulas[0], formulas[1].replace("trt", "dose"), table, permute="dose")


def test_permutation_collinear_with_covariate_has_zero_statistic(simulate_subjects):
    table = simulate_subjects(4, 6).assign(older=lambda t: t["id"] < 3)
    test = al.permutation_test(
        "y ~ older + (1|id)", "y ~ older + trt + (1|id)", table, permute="trt"
    )
    is_collinear = test.assignments[[0, 1, 2]].nunique(axis=1) == 1
    assert test.null_distribution[is_collinear].tolist() == [0, 0]
    assert (test.null_distribution[~is_collinear] > 0).all()


@pytest.mark.parametrize("column", ["dose", "band"])
def test_batch_encoding_equals_lookup_table(simulate_subjects, monkeypatch, column):
    table = simulate_subjects(5).assign(band=lambda t: pd.cut(t["dose"], 3))
    formulas = "y ~ time + (1 | id)", f"y ~ time * {column} + (1 | id)"
    looked_up = al.permutation_test(*formulas, table, permute=column, n_resamples=50, rng=0)
    monkeypatch.setattr(permutation, "_MAX_LOOKUP_ELEMENTS", 0)
    encoded = al.permutation_test(*formulas, table, permute=column, n_resamples=50, rng=0)
    assert_allclose(encoded.null_distribution, looked_up.null_distribution, atol=1e-9)


@pytest.mark.parametrize("run_test", [al.bootstrap_test, al.permutation_test])
def test_null_distribution_is_determined_by_seed(simulate_subjects, run_test):
    table = simulate_subjects(6, 20, sd=2)
    options = {"n_resamples": 900, "rng": 5} | (
        {} if run_test is al.bootstrap_test else {"permute": "trt"}
    )
    formulas = "y ~ time + (time || id)", "y ~ time + trt + (time || id)"
    first = run_test(*formulas, table, **options).null_distribution
    with ThreadPoolExecutor(2) as pool:
        assert_array_equal(
            run_test(*formulas, table, workers=pool, **options).null_distribution, first
        )
    other = table.sample(frac=1, random_state=1).assign(id=lambda t: -t["id"], y=table["y"] * 50)
    random = "(0 + time | id) + (1 | id)"
    again = run_test(f"y ~ {random} + time", f"y ~ trt + time + {random}", other, **options)
    assert_allclose(again.null_distribution, first, atol=1e-6)


def test_both_models_use_common_complete_rows(simulate_subjects):
    table = simulate_subjects(7)
    table.loc[[2, 9], "dose"] = np.nan
    test = al.permutation_test(
        "y ~ (1|id)", "y ~ dose + (1|id)", table, permute="dose", n_resamples=9
    )
    assert test.n_dropped == 2
    assert test.statistic == pytest.approx(compute_likelihood_ratio(test, table.dropna()))


def test_null_hypothesis_states_assumptions(growth):
    formulas = (f"response ~ time + {term} + (time || subject)" for term in ("cov", "time:cov"))
    hypothesis = al.permutation_test(*formulas, growth, permute="cov").null_hypothesis
    assert "'cov' has no bearing at all on 'response'" in hypothesis
    assert "not the same as the null model being true" in hypothesis
    cars = al.load_dataset("mtcars")
    hypothesis = al.permutation_test(
        "mpg ~ wt", "mpg ~ wt + hp", cars, permute="hp"
    ).null_hypothesis
    assert "once 'wt' is allowed for" in hypothesis
    assert "approximate" in hypothesis
    with pytest.raises(al.InputError, match=r"correlated with 'wt'.*bootstrap_test"):
        al.permutation_test("mpg ~ wt", "mpg ~ hp", cars, permute="hp")


@pytest.mark.parametrize(
    ("null", "alternative", "permute", "message"),
    [
        ("(time | id)", "time + (time | id)", "time", "random slope.*bootstrap_test"),
        ("trt + (1 | id)", "trt + (time | id)", "trt", "no term in 'trt'.*bootstrap_test"),
        ("trt + (1 | id)", "trt + time + (1 | id)", "trt", "no term in 'trt'"),
        ("1", "(1 | id)", "id", "defines the groups.*bootstrap_test"),
        ("(1 | id)", "time + (1 | id)", "trt", "must name a predictor"),
        ("(1 | id)", "time + (1 | id)", "y", "must name a predictor"),
        ("(1 | id)", "time + (1 | id)", "nothing", "no column"),
        ("time + trt + (1 | id)", "trt + (1 | id)", "trt", "Swap them"),
        ("trt + (time | id)", "trt + (time || id)", "trt", "Swap them"),
        ("trt + (1 | id)", "C(trt) + (1 | id)", "trt", "same model"),
    ],
)
def test_invalid_model_pair_raises_input_error(
    simulate_subjects, null, alternative, permute, message
):
    with pytest.raises(al.InputError, match=message):
        al.permutation_test(
            f"y ~ {null}", f"y ~ {alternative}", simulate_subjects(8), permute=permute
        )
