import numpy as np
import pytest
from scipy import stats

import analysis_lib as al


def fit_terms(formula, table, reml=False):
    return al.fit_mixed(f"y ~ {formula}", table, reml=reml)


def test_nested_fixed_effects_use_chi_squared_in_either_order(simulate_subjects):
    table = simulate_subjects(0)
    small, large = (
        fit_terms("time + (time | id)", table),
        fit_terms("time * trt + (time | id)", table),
    )
    ratio = 2 * (large.loglik - small.loglik)
    for row in (al.compare(small, large).iloc[1], al.compare(large, small).iloc[1]):
        assert (row["df"], row["chi2"]) == (2, pytest.approx(ratio))
        assert row["pvalue"] == pytest.approx(stats.chi2.sf(ratio, 2))


def test_variance_and_non_nested_comparisons_have_no_pvalue(simulate_subjects):
    table = simulate_subjects(1)
    randoms = ["(1 | id)", "(time || id)", "(time | id)", "(1 | item)"]
    line = al.fit_piecewise("y ~ time", table, knots=[])
    compared = al.compare(line, *(fit_terms(f"time + {random}", table) for random in randoms))
    assert compared["pvalue"].isna().all()
    assert compared["chi2"].notna().tolist() == [False, True, True, True, False]
    assert compared["note"].iloc[-1] == "not nested"


def test_model_without_random_terms_equals_least_squares(simulate_subjects):
    table = simulate_subjects(2)
    line, bent = (al.fit_piecewise("y ~ time", table, knots=knots) for knots in ([], [3]))
    same = fit_terms("time + hinge(time, 3)", table)
    assert (same.aic, same.bic) == pytest.approx((bent.aic, bent.bic))
    assert al.compare(line, same)["pvalue"].iloc[1] == pytest.approx(bent.pvalues.iloc[2])


def test_reml_comparison_requires_equal_fixed_effects(simulate_subjects):
    table = simulate_subjects(3)
    first = fit_terms("time + trt + (1 | id)", table, reml=True)
    assert (
        al.compare(first, fit_terms("trt + time + (time | id)", table, reml=True))["df"].iloc[1]
        == 2
    )
    for fixed in ("time", "time + dose", "I(10 * time) + trt"):
        with pytest.raises(al.InputError, match="different fixed effects"):
            al.compare(first, fit_terms(f"{fixed} + (1 | id)", table, reml=True))
    for other in (
        fit_terms("time + trt + (1 | id)", table),
        al.fit_piecewise("y ~ time", table, knots=3),
    ):
        with pytest.raises(al.InputError, match="reml=False"):
            al.compare(other, first)


def test_fits_of_different_rows_are_rejected(simulate_subjects):
    table = simulate_subjects(4)
    table.loc[5, "dose"] = np.nan
    with pytest.raises(al.InputError, match="different rows"):
        al.compare(fit_terms("time + (1 | id)", table), fit_terms("time + dose + (1 | id)", table))
