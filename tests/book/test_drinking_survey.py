"""The chapter on confidence sets, on data unrelated to its case study."""

import re

import numpy as np
import pandas as pd
import pytest

import analysis_lib as al

CASE_STUDY_TERMS = re.compile(
    r"survey|drink|driv|season|log.odds|\bcars?\b|mpg|2001|plateau", re.IGNORECASE
)


def test_bend_in_dates_uses_exact_method(run_chapter, load_case):
    table = load_case("timestamps")[["time", "y"]].rename(columns={"y": "flow ($/s)"})
    table.loc[3, "flow ($/s)"] = np.nan
    report = run_chapter("drinking_survey", table, x="time", y="flow ($/s)")
    fit, results = al.fit_broken_line("`flow ($/s)` ~ time", table), report.results
    assert (results["verdict"], results["method"], results["n"]) == ("bend", "exact", 59)
    assert [tuple(map(pd.Timestamp, ends)) for ends in results["confidence_set"]] == (
        fit.confidence_set()
    )
    assert "missing value or a weight of zero: 1" in report.text
    assert not CASE_STUDY_TERMS.findall(report.text.replace("drinking_survey", ""))


def test_correlated_errors_use_robust_method(run_chapter, load_case):
    report = run_chapter("drinking_survey", load_case("autocorrelated_line"), x="x", y="y")
    results = report.results
    assert results["exact_pvalue"] < 0.001
    assert (results["verdict"], results["method"]) == ("none", "robust")
    assert results["confidence_set"] == [[None, None]]
    assert "because the residuals show serial correlation" in report.text


def test_supplied_covariance_is_used_with_shape(run_chapter, load_case, workspace):
    table, steps = load_case("autocorrelated_line"), np.arange(80)
    cov = 0.7 ** np.abs(steps - steps[:, None])
    np.savetxt(workspace / "cov.csv", cov, delimiter=",")
    options = {"x": "x", "y": "y", "shape": "line-threshold", "cov": str(workspace / "cov.csv")}
    report = run_chapter("drinking_survey", table, **options)
    fit = al.fit_broken_line("y ~ x", table, shape="line-threshold", cov=cov)
    assert report.results["method"] == "exact"
    assert report.results["pvalue"] == pytest.approx(fit.pvalue())
    assert "is not rejected at the 5% level" in " ".join(report.text.split())


def test_contradicted_covariance_is_ignored(run_chapter, load_case, workspace):
    np.savetxt(workspace / "cov.csv", np.eye(80), delimiter=",")
    options = {"x": "x", "y": "y", "cov": str(workspace / "cov.csv")}
    results = run_chapter("drinking_survey", load_case("autocorrelated_line"), **options).results
    assert (results["verdict"], results["method"]) == ("none", "robust")


def test_four_rows_raise_input_error(run_chapter, load_case):
    with pytest.raises(al.InputError, match="at least 5"):
        run_chapter("drinking_survey", load_case("four_points"), x="x", y="y")
