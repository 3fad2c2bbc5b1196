import pandas as pd
import pytest

from tests.book.synthetic import COLUMNS, find_case_study_terms, simulate_series


def test_plateau_is_detected_in_selected_rows(run_chapter):
    table = pd.concat(
        [simulate_series(bend=-2).assign(bank="east"), simulate_series().assign(bank="west")]
    )
    report = run_chapter("fev", table, **COLUMNS, where=["bank == east"])

    results = report.results
    assert (results["verdict"], results["n"], results["searched"]) == ("bend", 80, True)
    assert results["knot"] == pytest.approx(30, abs=1)
    assert [part["slope"] for part in results["segments"]] == pytest.approx([2, 0], abs=0.1)
    assert "The last slope cannot be told from zero" in report.text
    assert not find_case_study_terms(report)


def test_line_has_no_bend_at_known_knot(run_chapter):
    report = run_chapter("fev", simulate_series(), **COLUMNS, knots=[30])

    assert (report.results["verdict"], report.results["searched"]) == ("none", False)
    assert "no clear evidence that the slope" in report.text
    assert not find_case_study_terms(report)


def test_parabola_is_reported_as_curve(run_chapter):
    report = run_chapter("fev", simulate_series(square=-0.03), **COLUMNS)

    assert report.results["verdict"] in ("curve", "unclear")
    assert (len(report.results["segments"]), report.results["final_trend"]) == (1, None)
    assert "a smooth curve (quadratic)" in report.text


def test_step_is_not_reported_as_bend(run_chapter, load_case):
    results = run_chapter("fev", load_case("level_shift"), x="x", y="y").results

    assert (results["verdict"], results["knot"]) == ("step", 23)
