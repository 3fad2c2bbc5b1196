"""Drive the real app in a browser. Each screen's layout is checked at desktop and phone widths."""

import csv
import io
import json
import shlex
import subprocess
from xml.etree import ElementTree

import nbformat
import numpy as np
import openpyxl
import pandas as pd
import pytest
from matplotlib.image import imread
from playwright.sync_api import expect

import analysis_lib as al
from tests.publishing.app.driver import (
    PHONE,
    PROGRAM,
    check_layout,
    choose_column,
    download_file,
    run_analysis,
    start_analysis,
    upload_file,
    wait_until,
)

pytestmark = pytest.mark.slow

MARKUP = "<i id=injected>$(echo a)'s `b` *c*"


def make_series(seed=1, slope=0.5):
    x = np.arange(30)
    y = slope * abs(x - 15) + np.random.default_rng(seed).normal(size=30)
    return pd.DataFrame({"x": x, "y": y.round(3)})


def download_table(page, label):
    content = io.BytesIO(download_file(page, label))
    return pd.read_csv(content, index_col=0)


def check_figure_downloads(page):
    assert ElementTree.fromstring(download_file(page, "(SVG)")).tag.endswith("svg")
    assert imread(io.BytesIO(download_file(page, "(PNG)"))).std() > 0


def test_upload_matches_copied_command_and_leaves_no_file(page, server, tmp_path):
    check_layout(page, "welcome")
    name = "-flow <b> $x.csv"
    content = "River flows\n" + make_series().rename(columns={"y": MARKUP}).to_csv(index=False)
    upload_file(page, f"../../{name}", content)
    expect(page.locator("tr.skipped")).to_contain_text("River flows")
    choose_column(page, "Response", MARKUP)
    expect(page.locator("#preview svg")).to_contain_text(MARKUP)
    check_layout(page, "preview")
    result = run_analysis(page)
    expect(result.locator("blockquote")).to_contain_text(MARKUP)
    check_layout(page, "breakpoint")
    assert page.locator("#injected").count() == 0
    assert server.list_temporary_files() == []

    page.get_by_role("button", name="Copy").click()
    expect(page.locator("#copy")).to_have_text("Copied")
    _, *arguments = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    (tmp_path / name).write_text(content)
    subprocess.run(
        [*PROGRAM, *arguments, "--out", "."], cwd=tmp_path, env=server.process.environ(), check=True
    )
    assert download_file(page, "Report") == (tmp_path / "breakpoint.html").read_bytes()
    notebook = nbformat.reads(download_file(page, "Notebook").decode(), 4)
    assert notebook.cells == nbformat.read(tmp_path / "breakpoint.ipynb", 4).cells
    expected = json.loads((tmp_path / "breakpoint.json").read_bytes())["estimates"]
    estimates = download_table(page, "Estimates").reset_index()
    pd.testing.assert_frame_equal(estimates, pd.DataFrame(expected), check_like=True, rtol=1e-12)
    check_figure_downloads(page)

    page.get_by_text("More options").click()
    page.get_by_label("Shape").select_option(label="Ends flat")
    expect(page.locator("#command")).to_have_count(0)  # the answer was for other settings
    check_layout(page, "options")


def test_rate_example_matches_library(page):
    page.set_viewport_size(PHONE)
    page.get_by_role("button", name="Colorectal cancer").click()
    expect(page.get_by_label("Standard error")).to_be_visible()
    run_analysis(page)
    check_layout(page, "rates")
    rates = al.load_dataset("colorectal_incidence").query("sex == 'both'")
    expected = al.analyse_rates(
        "rate ~ year", rates, standard_errors="se", max_knots=3, rng=1
    ).segments
    np.testing.assert_allclose(download_table(page, "Percent changes")["apc"], expected["apc"])


def test_intervention_requires_start_and_matches_library(page):
    table = make_series(slope=0).assign(y=lambda rows: rows["y"] + 5 * (rows["x"] >= 20))
    upload_file(page, "law.csv", table.to_csv(index=False))
    page.get_by_text("What changed after a known date?").click()
    start = page.get_by_label("First time under the intervention")
    expect(start).to_be_visible()
    page.locator("aside").get_by_role("button", name="Analyse").click()
    expect(page.locator(".error")).to_contain_text("Fill in “First time under the intervention”")
    start.fill("20")
    start.blur()
    expect(page.locator(".error")).to_have_count(0)
    run_analysis(page)
    check_layout(page, "intervention")
    expected = al.analyse_intervention("y ~ x", table, start=20, rng=1).effects
    np.testing.assert_allclose(download_table(page, "Effects"), expected)


def test_repeated_measures_match_library(page):
    page.set_viewport_size(PHONE)
    table = pd.concat(make_series(seed)[::3].assign(plot=f"p{seed}") for seed in range(8))
    upload_file(page, "plots.csv", table.to_csv(index=False))
    page.get_by_text("Where do many subjects").click()
    choose_column(page, "Subject", "plot")
    run_analysis(page)
    check_layout(page, "repeated_measures")
    expected = al.analyse_breakpoint("y ~ x + (x | plot)", table).estimates
    np.testing.assert_allclose(download_table(page, "Estimates"), expected, rtol=1e-6)


def test_groups_open_in_app_and_in_report(page):
    labels = ["10", "2", "=1+1", MARKUP]
    parts = [make_series(i, i % 2).assign(site=label) for i, label in enumerate(labels)]
    table = pd.concat([*parts, make_series()[:3].assign(site="short")])
    upload_file(page, "sites.csv", table.to_csv(index=False))
    choose_column(page, "Analyse each group separately", "site")
    run_analysis(page)
    expect(page.locator("#group_page h2")).to_have_text("site: 2")
    check_layout(page, "groups")
    check_figure_downloads(page)
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#group_page h2")).to_have_text("site: 10")
    for label in ("Estimates", "Table of groups"):
        rows = csv.reader(download_file(page, label).decode("utf-8-sig").splitlines())
        assert {"'=1+1", MARKUP} <= {row[0] for row in rows}

    with page.expect_popup() as popup:
        page.get_by_role("link", name="Read the full report").click()
    report = popup.value
    report.set_viewport_size(PHONE)
    expect(report.get_by_role("columnheader", name="Adjusted p")).to_be_visible()
    check_layout(report, "overview")
    for container, label in (("table", "2"), (".gallery", MARKUP)):
        report.locator(container).get_by_text(label, exact=True).first.click()
        expect(report.locator(".group-page:visible h2")).to_have_text(f"site: {label}")
        check_layout(report, "overview_page")
        report.get_by_role("link", name="All groups").click()
    assert report.locator("#injected").count() == 0


@pytest.mark.parametrize("target", [".btn-file", "main"])
def test_file_dropped_anywhere_is_uploaded(page, target):
    transfer = page.evaluate_handle(
        """text => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([text], "dropped.csv"));
            return transfer;
        }""",
        make_series().to_csv(index=False),
    )
    page.dispatch_event(target, "drop", {"dataTransfer": transfer})
    expect(page.locator(".file-name")).to_have_text("Using dropped.csv")
    expect(page.locator("#preview svg")).to_be_visible()


def test_ambiguous_workbook_becomes_buttons(page):
    page.set_viewport_size(PHONE)
    workbook, content = openpyxl.Workbook(), io.BytesIO()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet("<b>flows")
    for row in [["date", "flow"], *([f"{day:02}/02/2024", day**2] for day in range(1, 10))]:
        sheet.append(row)
    workbook.save(content)
    upload_file(page, "flows.xlsx", content.getvalue())
    page.get_by_role("button", name="<b>flows").click()
    expect(page.locator(".query")).to_contain_text("01/02/2024")
    assert "--" not in page.locator(".query").inner_text()
    check_layout(page, "ambiguous")
    page.get_by_role("button", name="Day first").click()
    expect(page.locator("#preview svg")).to_contain_text("Feb")
    expect(page.locator(".table-view")).to_contain_text("2024-02-09")


def test_invalid_files_give_messages_and_app_recovers(page):
    bad_cell = make_series().astype(object)
    bad_cell.loc[4, "y"] = "lost"
    for name, content, message in [
        ("broken.xlsx", "not a workbook", "is not an Excel workbook"),
        ("indy500", "x,y\n1,2", "has no extension"),
        ("cell.csv", bad_cell.to_csv(index=False), "“Codes for no value”"),
    ]:
        upload_file(page, name, content)
        expect(page.locator(".error")).to_contain_text(message)
    page.get_by_text("How the file is read", exact=True).click()
    check_layout(page, "error")
    page.get_by_label("Codes for no value").fill("lost")
    page.keyboard.press("Enter")
    expect(page.locator("#preview svg")).to_be_visible()
    expect(page.locator(".error")).to_have_count(0)


@pytest.mark.parametrize("action", ["cancel", "close"])
def test_interrupted_run_leaves_no_process_or_file(page, server, action):
    upload_file(page, "flow.csv", make_series().to_csv(index=False))
    start_analysis(page)
    expect(page.locator("#progress progress")).to_be_visible()
    wait_until(lambda: len(server.process.children(recursive=True)) > 1)  # a worker and its kernel
    processes = server.process.children(recursive=True)
    if action == "cancel":
        check_layout(page, "running")
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#status")).to_have_text("The analysis was cancelled.")
    else:
        page.close()
    wait_until(lambda: not any(process.is_running() for process in processes))
    wait_until(lambda: not server.list_temporary_files())
    assert page.is_closed() or page.locator("#command").count() == 0
