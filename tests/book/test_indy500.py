import numpy as np
import pandas as pd
import pytest

import analysis_lib as al
from tests.book.synthetic import COLUMNS, find_case_study_terms, simulate_series


def test_bend_at_known_date_is_detected(run_chapter):
    table = simulate_series(bend=-3, n=51)
    table[COLUMNS["x"]] = pd.date_range("2024-01-01", periods=51)
    table.loc[3, COLUMNS["y"]] = np.nan
    report = run_chapter("indy500", table, **COLUMNS, knots=["2024-01-31"])

    results = report.results
    assert (results["verdict"], results["n"], results["n_dropped"]) == ("bend", 50, 1)
    assert [part["slope"] for part in results["segments"]] == pytest.approx([2, -1], abs=0.1)
    assert "changes at 2024-01-31 (robust" in report.text
    assert not find_case_study_terms(report)


def test_step_is_not_reported_as_slope_change(run_chapter):
    report = run_chapter("indy500", simulate_series(step=20), **COLUMNS, knots=[30])

    assert report.results["verdict"] == "step"
    assert report.results["pvalue"] > 0.05
    assert "strong evidence of a jump" in report.text


def test_searched_knot_uses_calibrated_pvalue(run_chapter, load_case):
    report = run_chapter("indy500", load_case("straight_line"), x="x", y="y")

    results = report.results
    assert (results["verdict"], results["searched"]) == ("none", True)
    assert results["textbook_pvalue"] == pytest.approx(0.038, abs=5e-4)
    assert (
        results["pvalue"]
        == al.calibrate_breakpoint("y ~ x", load_case("straight_line"), rng=1).pvalue
    )
    assert len(results["segments"]) == 1
    assert "no clear evidence" in report.text
    assert not find_case_study_terms(report)


def test_small_sample_omits_cubic_pieces(run_chapter):
    report = run_chapter("indy500", simulate_series(bend=-3, n=9), **COLUMNS, knots=[10, 30])

    assert "*Cubic pieces* is left out. Too few points" in report.text
    assert report.results["n"] == 9
