import re

import numpy as np
import pandas as pd
import pytest

COLUMNS = {"y": "mass $*", "x": "weighed on", "subject": "hen no."}


def simulate_hens(changes, knots=(24, 24)):
    """Twelve hens weighed weekly, half on each feed. ``changes`` are in slope per day."""
    rng = np.random.default_rng(0)
    hen, day = np.arange(12).repeat(9), np.tile(7 * np.arange(9), 12)
    feed = hen % 2
    bend = np.array(changes)[feed] * (day - np.array(knots)[feed]).clip(0)
    mass = rng.normal(size=12)[hen] + 0.1 * day + bend + rng.normal(0, 0.5, len(day))
    mass[7] = np.nan
    columns = [mass, pd.Timestamp("2024-03-04") + pd.to_timedelta(day, "D"), hen + 100]
    return pd.DataFrame(dict(zip(COLUMNS.values(), columns, strict=True))).assign(feed=feed)


def find_case_study_words(report):
    return re.findall(r"\b(?:cows?|milk|protein|diet|calving)\b", report.text, re.IGNORECASE)


def test_chapter_reports_knots_that_differ_between_groups(run_chapter):
    table = simulate_hens([-0.4, -0.4], knots=(22, 32))
    report = run_chapter("repeated_measures", table, **COLUMNS, group="feed")

    (difference,) = report.results["comparison"]["differences"]
    assert difference["low"] < 10 < difference["high"]
    assert (report.results["nobs"], report.results["n_dropped"]) == (107, 1)
    assert "**The knot differs**" in report.text
    assert not find_case_study_words(report)


@pytest.mark.parametrize(("change", "verdict"), [(-0.4, "bend"), (0, "none")])
def test_chapter_reports_verdict_without_groups(run_chapter, change, verdict):
    report = run_chapter("repeated_measures", simulate_hens([change, change]), **COLUMNS)

    assert (report.results["verdict"], report.results["comparison"]) == (verdict, None)
    assert ("the knot is at 2024-03-2" in report.text.lower()) == (verdict == "bend")
    assert not find_case_study_words(report)


def test_chapter_reports_knot_for_each_subject(run_chapter, load_case):
    columns = {"y": "lactate", "x": "watts", "subject": "athlete", "random_slope": False}
    report = run_chapter("repeated_measures", load_case("lactate"), **columns, random_knot=True)

    assert report.results["knot_sd"] == pytest.approx(20.6, abs=1.5)
    assert len(report.results["subject_knots"]) == 30
    assert "The knots' standard deviation is" in report.text


def test_breakpoint_chapter_describes_only_methods_used_for_subjects(run_chapter):
    report = run_chapter("breakpoint", simulate_hens([-0.4, -0.4]), **COLUMNS)
    outputs = [output for cell in report.notebook.cells for output in cell.get("outputs", [])]
    prose = " ".join(output.get("data", {}).get("text/markdown", "") for output in outputs)

    assert (report.results["verdict"], report.results["n_subjects"]) == ("bend", 12)
    assert "scatter between subjects" in prose
    assert "simulate lines" not in prose
