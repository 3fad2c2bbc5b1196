"""The overview of many groups, and the page of each."""

import re

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import analysis_lib as al
from analysis_lib.data.axis import Axis
from analysis_lib.display.prose import strip_markdown
from analysis_lib.display.sketches import FULL_SIZE, compute_axis_ticks, render_svg
from analysis_lib.workflows import groups
from analysis_lib.workflows.sketch import Sketch

OPTIONS = {"n_resamples": 199, "rng": 1}


@pytest.fixture(scope="module")
def data():
    rng, x = np.random.default_rng(1), np.arange(30)
    parts = [
        pd.DataFrame({"site": site, "x": x, "y": slope * abs(x - 15) + rng.normal(size=30)})
        for site, slope in {"site 10": 0, "site 2": 1}.items()
    ]
    parts[1].loc[3, "y"] = np.nan
    return pd.concat([*parts, parts[0][:3].assign(site="short"), parts[0][:2].assign(site=None)])


@pytest.fixture(scope="module")
def analyses(data):
    return al.analyse_groups("y ~ x", data, by="site", **OPTIONS)


def test_row_and_thumbnail_link_to_results_of_group_alone(data, analyses):
    page = BeautifulSoup(analyses._repr_html_(), "html.parser")
    for site in ("site 2", "site 10"):
        alone = al.analyse_breakpoint("y ~ x", data[data["site"] == site], **OPTIONS)
        target = page.select_one("table").find("a", string=site)["href"]
        assert page.select_one(f".gallery a[href='{target}'] strong").text == site
        section, expected = (
            page.select_one(target),
            BeautifulSoup(alone._repr_html_(), "html.parser"),
        )
        assert section.h2.text == f"site: {site}"
        assert section.table == expected.table
        assert all(paragraph.text in section.text for paragraph in expected.select("p")[1:])
        assert strip_markdown(alone.describe_methods()) in section.text
        pd.testing.assert_frame_equal(analyses.estimates.loc[site], alone.estimates)
    assert {link["href"][1:] for link in page("a")} <= {tag["id"] for tag in page(id=True)}


def test_overview_states_dropped_rows(analyses):
    text = " ".join(repr(analyses).split())
    assert "59 used; 1 dropped for a missing value or zero weight; 2 dropped for having no" in text
    assert "29 (1 dropped)" in text


def test_groups_beyond_page_limit_keep_estimates(data, analyses, monkeypatch):
    monkeypatch.setattr(groups, "MAX_GROUP_PAGES", 2)
    monkeypatch.setattr("analysis_lib.display.results.groups.MAX_GROUP_PAGES", 2)
    limited = al.analyse_groups("y ~ x", data, by="site", **OPTIONS)
    assert limited.to_dict() == analyses.to_dict()
    assert limited._repr_html_().count("<section") == 2


@pytest.mark.parametrize("dtype", ["str", "category", object])
@pytest.mark.parametrize(
    "expected",
    [["1", "2", "10"], ["-2", "-1", "0.25", "0.5", "a"], ["p2", "p2b", "p10", "q", None]],
)
def test_factorize_groups_sorts_numbers_by_value(expected, dtype):
    column = pd.Series(expected[::-1] * 2, dtype=dtype)
    codes, labels = groups._factorize_groups(column)
    assert [None if pd.isna(label) else label for label in labels] == expected
    assert codes.tolist() == list(range(len(expected)))[::-1] * 2


def test_factorize_groups_keeps_explicit_category_order():
    column = pd.Series(pd.Categorical(["high", "low"], ["low", "high"]))
    assert list(groups._factorize_groups(column)[1]) == ["low", "high"]


def test_svg_ticks_align_with_points():
    axis = Axis.from_values("<x>", pd.Series([1990, 2010]))
    points = np.array([axis.encode([1990, 2000, 2010]), [-1, 0.5, 2]])
    svg = BeautifulSoup(render_svg(Sketch(axis, "y", 3, points), FULL_SIZE, '"'), "html.parser")
    x, y = map(int, re.findall(r"M(\d+) (\d+)", svg.select_one(".points")["d"])[1])
    assert int(svg.find("text", string="2000")["x"]) == x
    assert int(svg.find("text", string="0.5")["y"]) == y + FULL_SIZE.font_size // 3
    assert svg.find("text", string="<x>")


@pytest.mark.parametrize("timezone", [None, "Europe/Zurich"])
@pytest.mark.parametrize("duration", ["20s", "3h", "30h", "9D", "100D", "900D", "40000D"])
def test_date_ticks_lie_within_range(duration, timezone):
    start = pd.Timestamp("2020-03-28 17:20", tz=timezone)
    dates = pd.Series([start, start + pd.Timedelta(duration)])
    axis = Axis.from_values("date", dates)
    low, high = axis.encode(dates)
    ticks = compute_axis_ticks(axis, low, high, 7)
    assert 2 <= len(ticks) <= 8
    assert all(low <= value <= high for value, _ in ticks)
