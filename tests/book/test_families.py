"""The chapters that fit a knot take counts and proportions."""

import pytest

from tests.book.synthetic import COLUMNS, simulate_counts


@pytest.mark.parametrize("chapter", ["indy500", "fev", "critical_period", "cross_validation"])
def test_chapter_detects_bend_in_poisson_rate(run_chapter, chapter):
    options = {"family": "poisson", "exposure": "volume"}
    options |= {"knots": [30]} if chapter in ("indy500", "fev") else {}
    options |= {"repeats": 1} if chapter == "cross_validation" else {"n_resamples": 999}
    report = run_chapter(chapter, simulate_counts(bend=-0.1), **COLUMNS, **options)

    assert (report.results["verdict"], report.results["family"]) == ("bend", "poisson")
    assert "on the log scale" in report.text
