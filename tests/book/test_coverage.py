"""The chapter on coverage, on data unrelated to its case study."""

import re

import pytest

CASE_STUDY_TERMS = re.compile(
    r"survey|drink|log.odds|three hundred|ten.point|lm\.br", re.IGNORECASE
)


def test_chapter_reports_nominal_coverage_under_normal_errors(run_chapter, load_case):
    report = run_chapter("coverage", load_case("missing_values"), x="x", y="y")
    results = report.results
    assert (results["errors"], results["n"], results["n_dropped"]) == ("normal", 20, 2)
    assert results["clr"] == pytest.approx(0.951, abs=0.003)
    assert not CASE_STUDY_TERMS.findall(report.text.replace("drinking_survey", ""))


def test_chapter_claims_no_coverage_under_correlated_errors(run_chapter, load_case):
    table = load_case("autocorrelated_line")
    report = run_chapter("coverage", table, x="x", y="y", n_resamples=5000)
    assert (report.results["errors"], report.results["method"]) == ("robust", "robust")
    assert report.results["clr"] < 0.8
    assert report.results["confidence_set"] == [[None, None]]
    assert "The checks find serial correlation" in report.text
