import pandas as pd
import pytest

from analysis_lib.publishing.chapters import get_code_cells, iter_output_metadata, load_chapter
from tests.book.synthetic import COLUMNS, find_case_study_terms, simulate_series


def test_groups_have_separate_verdicts(run_chapter):
    parts = {
        "bent": simulate_series(bend=-3),
        "straight": simulate_series(),
        "tiny": simulate_series(n=4),
    }
    table = pd.concat(part.assign(bank=name) for name, part in parts.items())
    report = run_chapter("critical_period", table, **COLUMNS, group="bank", knots=[30])

    groups = report.results["groups"]
    assert {name: group["verdict"] for name, group in groups.items()} == {
        "bent": "bend",
        "straight": "none",
    }
    assert groups["bent"]["knot"] == pytest.approx(30, abs=1)
    assert report.results["pvalue"] == 2 * groups["bent"]["pvalue"]
    assert "*tiny* is left out. Too few points" in report.text
    assert not find_case_study_terms(report)


def test_correlated_errors_give_no_bend(run_chapter, load_case):
    report = run_chapter("critical_period", load_case("autocorrelated_line"), x="x", y="y")

    results = report.results
    assert results["normal_pvalue"] < 0.01 < 0.05 < results["pvalue"]
    assert results["verdict"] == "none"
    assert "no clear evidence that the slope" in report.text
    assert not find_case_study_terms(report)


def test_stored_results_match_case_study_prose():
    (results,) = iter_output_metadata(
        get_code_cells(load_chapter("critical_period").notebook), "results"
    )
    america = results["groups"]["North America"]

    assert america["naive_pvalue"] < 0.05 < min(america["normal_pvalue"], america["pvalue"])
