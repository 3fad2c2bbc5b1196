"""Each file in tests/cases/files gives the right table, or an error that names its remedy."""

import hashlib
import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import analysis_lib as al

FILES = Path(__file__).parents[2] / "cases" / "files"


def get_skipped_rows(table):
    return [(row["row"], row["reason"]) for row in table.attrs["source"]["skipped_rows"]]


@pytest.mark.parametrize(
    ("name", "decimal"),
    [
        ("euro_thousands.tsv", ","),
        ("dollar_thousands_semicolon.csv", "."),
        ("point_thousands.csv", ","),
    ],
)
def test_thousands_require_decimal(name, decimal):
    with pytest.raises(al.AmbiguousFileError, match=r"'price', row 17.*--decimal") as caught:
        al.read_table(FILES / name)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.option, dict(error.choices)[decimal]) == ("decimal", "it is 1009")
    assert al.read_table(FILES / name, decimal=decimal)["price"][14:16].tolist() == [983, 1009]


def test_text_cell_does_not_change_numeric_cells():
    y = al.read_table(FILES / "one_text_cell.xlsx").iloc[:, 1]
    assert y.iloc[[0, 1, -1]].tolist() == [1.234, 1.871, 4.002]
    assert 2.5 in y.tolist()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("censored_leading.csv", "'nitrate', row 2: '<0.5' is not a number"),
        ("first_row_both_text.csv", "'x', row 2: 'control' is not a number"),
        ("one_bad_cell.csv", "'y', row 47: '<0.5' is not a number"),
    ],
)
def test_text_in_numeric_column_is_rejected(name, message):
    with pytest.raises(al.InputError, match=message):
        al.read_table(FILES / name)


@pytest.mark.parametrize(
    ("name", "row_count", "total_rows"),
    [
        ("last_label_average.csv", 5, []),
        ("subtotals.csv", 30, [12, 23, 34]),
        ("total_first.csv", 30, [2]),
        ("total_rounded.csv", 6, [8]),
    ],
)
def test_only_totals_are_skipped(name, row_count, total_rows):
    table = al.read_table(FILES / name)
    assert len(table) == row_count
    assert get_skipped_rows(table) == [(row, "total") for row in total_rows]


@pytest.mark.parametrize(
    ("name", "start", "frequency", "unit"),
    [
        ("weeks_compact.csv", "2024-01-01", "7D", "week"),
        ("weeks_year_end.csv", "2023-07-03", "7D", "week"),
        ("quarters_dash.csv", "2020-01-01", "QS", "quarter"),
    ],
)
def test_period_unit_comes_from_column_name_or_option(save_text, name, start, frequency, unit):
    periods = al.read_table(FILES / name)[unit]
    assert periods.tolist() == pd.date_range(start, periods=len(periods), freq=frequency).tolist()
    unnamed = save_text((FILES / name).read_bytes().replace(unit.encode(), b"x"))
    with pytest.raises(al.AmbiguousFileError, match=r"'x', row \d+.*--date-unit") as caught:
        al.read_table(unnamed)
    assert unit in dict(caught.value.choices)
    assert al.read_table(unnamed, date_unit=unit)["x"].tolist() == periods.tolist()


def test_year_spans_are_evenly_spaced():
    table = al.read_table(FILES / "seasons_two_year.csv")
    assert table["x"][0] == "2000-02"
    expected = np.polyval(np.polyfit(np.arange(8), table["y"], 1), np.arange(8))
    np.testing.assert_allclose(al.fit_piecewise("y ~ x", table, knots=[]).predict(table), expected)


@pytest.mark.parametrize("column", ["x", "y", "w"])
def test_invalid_cell_fails_only_its_group(save_text, column):
    cells = pd.read_csv(FILES / "one_bad_cell.csv", dtype=str).replace("<0.5", "0.5")
    cells["w"] = (1 + cells.index % 3).astype(str)
    cells.loc[45, column] = "<0.5"
    table = al.load_data(save_text(cells.to_csv(index=False)), ["x", "y", "w"], keep_invalid=True)
    options = {"by": "g", "weights": "w", "rng": 1, "n_resamples": 99}
    results = al.analyse_groups("y ~ x", table, **options).table
    assert f"'{column}', row 47: '<0.5' is not a number" in results["error"]["c"]
    valid = cells[:40].astype({"x": int, "y": float, "w": int})
    expected = al.analyse_groups("y ~ x", valid, **options).table
    assert results["pvalue"][:2].tolist() == expected["pvalue"].tolist()


def test_source_record_describes_bytes_and_survives_selection():
    content = b"River flow\n\nyear,flow\n,(m3/s)\n2001,1.5\n2002,2\nTotal,3.5\nSource: us\n"
    upload = io.BytesIO(content)
    upload.name = r"C:\private\flow.csv"
    table = al.select_rows(al.load_data(upload, ["Year"]), "year > 2001")
    assert table.attrs["source"] == {
        "name": "flow.csv",
        "sha256": hashlib.sha256(content).hexdigest(),
        "skipped_rows": [
            {"row": 1, "reason": "title", "text": "River flow"},
            {"row": 4, "reason": "units", "text": "(m3/s)"},
            {"row": 7, "reason": "total", "text": "Total, 3.5"},
            {"row": 8, "reason": "note", "text": "Source: us"},
        ],
        "hidden_rows": [],
    }
    assert table.copy().attrs["source"] is table.attrs["source"]
