"""``analysis-book run breakpoint --by``."""

import codecs
import csv
import json

import nbformat
import numpy as np
import openpyxl
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from click.testing import CliRunner
from distributed import LocalCluster

from analysis_lib.publishing.chapters import load_chapter
from analysis_lib.publishing.cli import commands
from analysis_lib.publishing.job import plan_job
from analysis_lib.publishing.run import prepare_notebook

LABELS = ["007", "<img src=x>", "=1+1", "NA", "short"]


@pytest.fixture
def rivers(tmp_path):
    rng, x = np.random.default_rng(1), np.arange(40)
    parts = [
        pd.DataFrame({"river": label, "x": x, "y": i % 2 * 2 * abs(x - 20) + rng.normal(size=40)})
        for i, label in enumerate(LABELS)
    ]
    pd.concat(parts)[:-37].to_csv(tmp_path / "rivers.csv", index=False)
    return tmp_path / "rivers.csv"


def invoke_run(data, output_directory, *options, chapter="breakpoint", by="river"):
    arguments = ["run", chapter, "--data", data, "--by", by, "--out", output_directory, *options]
    return CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.slow
def test_run_groups_writes_one_row_per_group_and_escapes_labels(rivers, tmp_path, monkeypatch):
    output_directory = tmp_path / "out"
    assert invoke_run(rivers, output_directory).exit_code == 0
    rows = list(
        csv.DictReader((output_directory / "breakpoint.csv").read_text("utf-8-sig").splitlines())
    )
    assert (output_directory / "breakpoint.csv").read_bytes().startswith(codecs.BOM_UTF8)
    assert [row["river"] for row in rows] == ["007", "<img src=x>", "'=1+1", "NA", "short"]
    assert [row["verdict"] for row in rows] == ["none", "bend", "none", "bend", ""]
    assert "Too few points" in rows[-1]["error"]
    groups = json.loads((output_directory / "breakpoint.json").read_text())["groups"]
    assert [group["group"] for group in groups] == LABELS
    assert json.loads(rows[1]["confidence_set"]) == groups[1]["confidence_set"]
    page = (output_directory / "breakpoint.html").read_text()
    assert page.count("<svg") == 2 * 4  # a thumbnail and a figure for each analysed group
    assert "estimates" not in rows[0]
    assert groups[1]["estimates"][0]["estimate"] == groups[1]["knot"]
    assert groups[-1]["estimates"] is None
    assert "<img src=x>" not in page
    assert "../rivers.csv" not in page

    monkeypatch.chdir(output_directory)
    cell, names = nbformat.read("breakpoint.ipynb", 4).cells[1], {}
    *setup, last = cell.source.splitlines()
    exec("\n".join(setup), names)
    assert repr(eval(last, names)) == cell.outputs[0].data["text/plain"]


@pytest.mark.slow
def test_run_groups_is_independent_of_executor(rivers, tmp_path):
    with LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        executor_options = {
            "one": [],
            "two": ["--workers", 2],
            "dask": ["--scheduler", cluster.scheduler_address],
        }
        for name, options in executor_options.items():
            assert invoke_run(rivers, tmp_path / name, *options).exit_code == 0
        assert cluster.scheduler.n_tasks >= len(LABELS)
    assert len({(tmp_path / name / "breakpoint.csv").read_text() for name in executor_options}) == 1


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"by": "lake"}, [], "The columns are 'river', 'x', 'y'"),
        ({"by": "x"}, [], "is in the model"),
        ({"chapter": "fev"}, [], "--by works with the chapters 'breakpoint', 'rates'"),
        ({}, ["--workers", 0], "--workers"),
        ({}, ["--scheduler", "nonsense://127.0.0.1"], "Dask scheduler"),
    ],
)
def test_run_groups_rejects_invalid_input_without_writing(
    rivers, tmp_path, changes, options, message
):
    result = invoke_run(rivers, tmp_path / "out", *options, **changes)
    assert (result.exit_code, message in result.output) == (2, True), result.output
    assert not (tmp_path / "out").exists()


def test_run_groups_lists_skipped_and_hidden_rows(rivers, tmp_path):
    workbook = openpyxl.Workbook()
    table = pd.read_csv(rivers).query("river == '=1+1'").assign(river="Aare")
    for row in [["Flows"], list(table), *table.to_numpy().tolist()]:
        workbook.active.append(row)
    for row_number in (5, 6, 7, 20):
        workbook.active.row_dimensions[row_number].hidden = True
    workbook.save(tmp_path / "rivers.xlsx")
    assert invoke_run(tmp_path / "rivers.xlsx", tmp_path).exit_code == 0
    results = json.loads((tmp_path / "breakpoint.json").read_bytes())
    (source,) = results["provenance"]["inputs"]
    assert (source["skipped_rows"][0]["row"], source["hidden_rows"]) == (1, [5, 6, 7, 20])
    assert results["groups"][0]["n"] == 40
    assert "were read like the rest: 5–7, 20." in (tmp_path / "breakpoint.html").read_text("utf-8")


def test_run_groups_never_overwrites_input(rivers, tmp_path):
    data = rivers.rename(tmp_path / "breakpoint.csv")
    before = data.read_bytes()
    assert invoke_run(data, tmp_path).exit_code == 2
    assert data.read_bytes() == before


def test_one_group_report_names_group_in_title(rivers, tmp_path):
    result = invoke_run(rivers, tmp_path / "out", "-p", "where", "river == <img src=x>")
    assert result.exit_code == 0
    page = BeautifulSoup((tmp_path / "out/breakpoint.html").read_bytes(), "html.parser")
    title = load_chapter("breakpoint").report_title
    assert page.title.text == page.h1.text == f"{title} (river: <img src=x>)"


def test_report_on_selected_rows_names_condition_in_title(rivers, tmp_path):
    job = plan_job(load_chapter("breakpoint"), {"data": str(rivers), "where": ["river == *A*"]})
    assert prepare_notebook(job, tmp_path).cells[0].source.endswith(r"(river = \*A\*)")
