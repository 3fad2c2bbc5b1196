"""The cross-validation chapter on data unrelated to its case study."""

import re

import numpy as np
import pandas as pd
import pytest

import analysis_lib as al

CASE_STUDY_TERMS = re.compile(
    r"\b(fev|age|girls?|lungs?|litres|katabuchi|parabola|quartic)\b", re.IGNORECASE
)
NAMES = {"x": "dose $", "y": "yield (t)"}


def simulate_trial(n, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"dose $": np.sort(rng.uniform(0, 10, n)), "yield (t)": rng.normal(size=n)})


def test_bend_is_selected_with_covariate_and_missing_values(run_chapter):
    data = simulate_trial(150, 0).assign(plot=["rare", *["east", "west"] * 74, "east"])
    data["yield (t)"] += 2 * np.abs(data["dose $"] - 4)
    data.loc[5, "yield (t)"] = np.nan
    report = run_chapter("cross_validation", data, covariates=["plot"], repeats=3, **NAMES)
    results = report.results
    assert (results["verdict"], results["n"], results["n_dropped"]) == ("bend", 149, 1)
    formula = al.make_formula("yield (t)", "dose $", "plot")
    line = al.cross_validate(formula, data, repeats=3, rng=1)
    assert results["r2_by_shape"]["line"] == pytest.approx(line.r2)
    assert "clearly better than one line" in report.text
    assert not CASE_STUDY_TERMS.search(report.text)


@pytest.mark.parametrize("n", [6, 80])
def test_noise_has_no_skill(run_chapter, n):
    report = run_chapter("cross_validation", simulate_trial(n, 1), repeats=3, **NAMES)
    assert report.results["verdict"] == "none"
    assert not CASE_STUDY_TERMS.search(report.text)


def test_autocorrelated_series_uses_block_folds(run_chapter):
    noise = np.convolve(np.random.default_rng(2).normal(size=200), 0.9 ** np.arange(101), "valid")
    data = pd.DataFrame({"day": pd.date_range("2024", periods=100), "level": noise})
    results = run_chapter("cross_validation", data, x="day", y="level").results
    assert "blocks" in results["splits"]
    assert results["verdict"] == "none"
    assert al.cross_validate("level ~ poly(day, 4)", data, rng=1).interval()[0] > 0


def test_subjects_use_group_folds(run_chapter):
    report = run_chapter("cross_validation", "growth", x="time", y="response", groups="subject")
    assert report.results["splits"] == "each group held out in turn"
