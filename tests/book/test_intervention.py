import re

import numpy as np
import pandas as pd
import pytest

import analysis_lib as al
from tests.book.synthetic import COLUMNS, simulate_series

CASE_STUDY_TERMS = re.compile(r"seat.?belt|driver|casualt|petrol|britain|1983", re.IGNORECASE)


def test_step_is_estimated_on_other_data(run_chapter):
    report = run_chapter("intervention", simulate_series(step=8), **COLUMNS, start=30.2)

    assert report.results["verdict"] == "level"
    assert report.results["effects"][0]["estimate"] == pytest.approx(8, abs=1)
    assert not CASE_STUDY_TERMS.findall(report.text)


def test_counts_with_no_effect_give_no_verdict_of_change(run_chapter):
    weeks = pd.date_range("2021-01-04", periods=80, freq="7D")
    table = pd.DataFrame({"week": weeks, "beds": 200 + 100 * (np.arange(80) >= 50)})
    table["falls"] = np.random.default_rng(0).poisson(0.05 * table["beds"])
    options = {"family": "poisson", "exposure": "beds", "start": "2021-12-20", "phase_in": 2}
    report = run_chapter("intervention", table, x="week", y="falls", **options)

    assert (report.results["verdict"], report.results["n_after"]) == ("none", 28)
    assert "no clear evidence of a change" in report.text


def test_missing_start_raises_input_error(run_chapter):
    with pytest.raises(al.InputError, match="start must be one value"):
        run_chapter("intervention", simulate_series(), **COLUMNS)
