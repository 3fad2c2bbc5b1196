import re

import numpy as np
import pandas as pd
import pytest

COLUMNS = {"y": "deaths $*", "x": "année", "exposure": "people at risk"}


@pytest.mark.parametrize(("change", "knots"), [(-0.08, [2008]), (0, [])])
def test_chapter_reports_joinpoints_in_other_counts(run_chapter, change, knots):
    years = np.arange(1995, 2023)
    expected = 3000 * np.exp(0.03 * (years - 1995) + change * (years - 2008).clip(0))
    deaths = np.random.default_rng(0).poisson(expected * np.where(years == 2020, 1.3, 1))
    table = pd.DataFrame(dict(zip(COLUMNS.values(), [deaths, years, 5e6], strict=True)))
    report = run_chapter("rates", table, **COLUMNS, exclude=[2020])

    assert (report.results["knots"], report.results["excluded"]) == (knots, [2020])
    first = report.results["segments"][0]
    assert first["low"] < 100 * np.expm1(0.03) < first["high"]
    assert "Left out: 2020" in report.html
    assert not re.findall(r"colorectal|cancer incidence|1985|diagnosis", report.text, re.IGNORECASE)
