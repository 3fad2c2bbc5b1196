"""The breakpoint chapter, on the hard cases and on unrelated data."""

import re

import numpy as np
import pandas as pd
import pytest

CASE_STUDY_TERMS = re.compile(r"colorectal|cancer|1975|100,000", re.IGNORECASE)


@pytest.mark.parametrize(
    ("name", "knot", "rss", "exact_set"),
    [
        ("local_optimum", 8.2018, 8.61951, [4.75, 23.07]),
        ("mostly_zero_x", 3.5541, 8.83358, [2.545, 4.870]),
        ("shuffled_ties", 3.7337, 5.6447, None),
    ],
)
def test_chapter_finds_global_optimum_in_hard_cases(
    run_chapter, case_directory, name, knot, rss, exact_set
):
    results = run_chapter("breakpoint", case_directory / f"{name}.csv").results
    assert (results["knot"], results["rss"]) == pytest.approx((knot, rss), abs=5e-5)
    assert results["pvalue"] < 0.01
    if exact_set:
        assert results["normal_errors"]["confidence_set"] == [pytest.approx(exact_set, abs=0.01)]


@pytest.mark.parametrize("name", ["straight_line", "autocorrelated_line"])
def test_chapter_reports_no_break_in_line(run_chapter, case_directory, name):
    report = run_chapter("breakpoint", case_directory / f"{name}.csv")
    assert report.results["verdict"] == "none"
    assert report.results["naive_pvalue"] < 0.05 < report.results["pvalue"]
    assert report.results["confidence_set"][0][0] is None
    assert "no clear evidence of a change" in report.html
    assert not CASE_STUDY_TERMS.search(report.text)


def test_chapter_distinguishes_curve_and_step_from_bend(run_chapter, case_directory):
    curve = run_chapter("breakpoint", case_directory / "smooth_curve.csv").results
    assert curve["verdict"] == "curve"
    assert curve["rivals"]["curve"]["rss"] == pytest.approx(2.513, abs=5e-4)
    report = run_chapter("breakpoint", case_directory / "level_shift.csv")
    step, data = report.results, pd.read_csv(case_directory / "level_shift.csv")
    before, after = (np.polyfit(part.x, part.y, 1) for _, part in data.groupby(data.x > 23))
    assert f"a step of −{np.polyval(before - after, 23):.2f} (95% interval" in report.html
    assert (step["verdict"], step["knot"], step["confidence_set"]) == ("step", 23, [[23, 24]])
    assert step["rss"] == pytest.approx(35.965, abs=5e-4)


def test_chapter_fits_two_knots_on_request(run_chapter, case_directory):
    asked = run_chapter("breakpoint", case_directory / "two_knots.csv", n_knots=2).results[
        "requested"
    ]
    assert [*asked["knots"], asked["rss"]] == pytest.approx([8.6836, 10.1548, 31.32299], abs=5e-5)


def test_chapter_returns_dates_for_dates(run_chapter, case_directory):
    report = run_chapter("breakpoint", case_directory / "timestamps.csv", x="time")
    assert report.results["verdict"] == "bend"
    assert pd.Timestamp(report.results["knot"]).round("s") == pd.Timestamp("2024-03-05 09:24:50")
    assert all(end.startswith("2024-03-05T09:2") for end in report.results["confidence_set"][0])


def test_chapter_lists_dropped_rows(run_chapter, case_directory, load_case):
    results = run_chapter("breakpoint", case_directory / "missing_values.csv").results
    assert results["dropped_rows"] == list(
        2 + np.flatnonzero(load_case("missing_values").isna().any(axis=1))
    )
    assert (results["n"], results["knot"]) == (20, pytest.approx(10.6869, abs=5e-5))


def test_chapter_reports_influential_point(run_chapter, case_directory):
    report = run_chapter("breakpoint", case_directory / "last_point_only.csv")
    assert report.results["verdict"] in ("none", "unclear")
    assert "One point carries the break" in report.html
    assert "Any knot from 220 to 260 fits equally well" in report.html


def test_chapter_rejects_four_rows(run_chapter, case_directory):
    with pytest.raises(ValueError, match="at least 5 complete rows, and there are 4"):
        run_chapter("breakpoint", case_directory / "four_points.csv")


def test_chapter_accepts_all_options_and_escapes_column_names(run_chapter):
    rng, x = np.random.default_rng(1), np.linspace(0, 50, 90)
    site, w = rng.choice(["<i>", "b"], 90), rng.uniform(0.5, 2, 90)
    y = np.minimum(x, 30) + 3 * (site == "b") + rng.normal(size=90) / np.sqrt(w)
    names = {"x": "$a_{b$ <script>", "y": "2020", "weights": "`w`"}
    data = pd.DataFrame({names["x"]: x, "2020": y, "site": site, "`w`": w})
    options = {"shape": "line-threshold", "search_range": [10, 45], "min_size": 5}
    report = run_chapter("breakpoint", data, covariates=["site"], **names, **options)
    assert (report.results["verdict"], report.results["knot"]) == ("bend", pytest.approx(30, abs=1))
    assert report.results["segments"][1]["slope"] == 0
    assert "<script" not in report.html
    assert "<i>" not in report.html
    assert not CASE_STUDY_TERMS.search(report.text)
