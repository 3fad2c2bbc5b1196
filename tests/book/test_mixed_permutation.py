import re

import numpy as np
import pandas as pd
import pytest

import analysis_lib as al

COLUMNS = {"y": "mass $*", "x": "weighed on", "subject": "hen no.", "permute": "feed"}
FAST = {"n_resamples": 199}


def simulate_hens(effect, count=12):
    rng = np.random.default_rng(0)
    hen, week = np.divmod(np.arange(5 * count), 5)
    level, gain = rng.normal(size=(2, count))
    mass = level[hen] + (3 + gain[hen] + effect * (hen % 2)) * week + rng.normal(size=len(hen))
    mass[7] = np.nan
    dates = pd.Timestamp("2024-03-04") + pd.to_timedelta(7 * week, unit="D")
    columns = [mass, dates, hen + 100, np.where(hen % 2, "oats", "maize")]
    return pd.DataFrame(dict(zip(COLUMNS.values(), columns, strict=True)))


def find_case_study_words(report):
    return re.findall(r"\b(?:eight|growth|cov|mouksassi|model [0-3])\b", report.text, re.IGNORECASE)


@pytest.mark.parametrize(("effect", "verdict"), [(5, "rejected"), (0, "not rejected")])
def test_treatment_is_permuted_between_subjects(run_chapter, effect, verdict):
    report = run_chapter("mixed_permutation", simulate_hens(effect), **COLUMNS, **FAST)

    results = report.results
    assert (results["verdict"], results["method"], results["n"]) == (verdict, "permutation", 59)
    assert ("no clear evidence that" in report.text) == (effect == 0)
    assert "Rows dropped for a missing value: 1." in report.text
    assert not find_case_study_words(report)


def test_column_with_random_slope_uses_bootstrap(run_chapter):
    table = simulate_hens(0).set_axis(["mass", "day", "hen", "feed"], axis=1)
    formulas = {"null": "mass ~ (day | hen)", "alternative": "mass ~ day + (day | hen)"}
    report = run_chapter("mixed_permutation", table, **formulas, permute="day", **FAST)

    assert (report.results["method"], report.results["verdict"]) == ("wild bootstrap", "rejected")
    assert "No shuffle is valid here" in report.text
    assert not find_case_study_words(report)


def test_polynomial_test_does_not_reject_under_autocorrelation(run_chapter, load_case):
    formulas = {"null": "y ~ x", "alternative": "y ~ x + I(x^2) + I(x^3)", "permute": None}
    report = run_chapter("mixed_permutation", load_case("autocorrelated_line"), **formulas, **FAST)

    assert report.results["naive_pvalue"] < 0.05 < report.results["pvalue"]


def test_random_slope_test_does_not_reject_under_autocorrelation(run_chapter):
    hen, week = np.divmod(np.arange(180), 6)
    cov = (hen[:, None] == hen) * (1 + 0.7 ** np.abs(week[:, None] - week))
    mass = np.linalg.cholesky(cov) @ np.random.default_rng(0).normal(size=180)
    table = pd.DataFrame({"mass": mass, "week": week, "hen": hen})
    formulas = {"null": "mass ~ week + (1 | hen)", "alternative": "mass ~ week + (week | hen)"}
    report = run_chapter("mixed_permutation", table, **formulas, permute=None, **FAST)

    assert report.results["naive_pvalue"] < 0.05 < report.results["pvalue"]
    assert "once fanning and serial correlation are allowed for" in report.text


def test_report_states_when_significance_is_unattainable(run_chapter, load_case):
    columns = {"y": "y", "x": "time", "subject": "id", "permute": "trt"}
    report = run_chapter("mixed_permutation", load_case("three_against_three"), **columns, **FAST)

    assert (report.results["pvalue"], report.results["exact"]) == (0.1, True)
    assert "could not have reached 0.05" in report.text


def test_chapter_requires_both_formulas(run_chapter):
    with pytest.raises(al.InputError, match="both formulas"):
        run_chapter("mixed_permutation", simulate_hens(0), **COLUMNS, null="y ~ 1")


@pytest.mark.parametrize(("numeric", "term"), [(False, "C(feed)"), (True, "feed")])
def test_integer_treatment_codes_are_categorical_by_default(run_chapter, numeric, term):
    table = simulate_hens(0).assign(feed=lambda t: t["hen no."] % 3 + 1)
    report = run_chapter("mixed_permutation", table, **COLUMNS, **FAST, numeric_treatment=numeric)

    assert f"* {term} +" in report.results["alternative"]
