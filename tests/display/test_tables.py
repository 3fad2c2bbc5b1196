"""Tables are formatted, complete, and safe in a page."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from analysis_lib.display import show_table
from analysis_lib.display.tables import format_cells, format_table_html


def test_format_cells_handles_each_dtype():
    table = pd.DataFrame(
        {
            "n": pd.array([12, None], dtype="Int64"),
            "slope": [-1.2345, np.nan],
            "p": [1e-9, 0.5],
            "share": [-0.256, 1],
            "ok": [True, False],
            "day": pd.to_datetime(["2020-01-02", None]),
            "own": [1, "as is"],
        }
    )
    formats = {"p": "p", "share": ".0%", "day": "%Y-%m-%d", "own": "#{}".format}
    assert format_cells(table, formats).to_numpy().tolist() == [
        ["12", "−1.23", "< 0.001", "−26%", "yes", "2020-01-02", "#1"],
        ["–", "–", "0.50", "100%", "no", "–", "as is"],
    ]


@pytest.mark.parametrize(
    ("index", "row"),
    [
        (pd.Index([7]), ["1"]),
        (pd.Index([7], name="a"), ["7", "1"]),
        (pd.Index(["mill"]), ["mill", "1"]),
        (pd.MultiIndex.from_tuples([("mill", 7)]), ["mill", "7", "1"]),
    ],
)
def test_format_cells_omits_only_default_index(index, row):
    assert format_cells(pd.DataFrame({"a": [1]}, index=index)).iloc[0].tolist() == row


@pytest.mark.parametrize("rows", [0, 2])
def test_format_table_html_escapes_text(rows):
    text = '<i>"$1" & $2</i>'
    page = ElementTree.fromstring(
        format_table_html(pd.DataFrame({text: [text] * rows}, dtype=str), text)
    )
    cells = [element for element in page.iter() if element.tag in ("caption", "th", "td")]
    assert ["".join(cell.itertext()) for cell in cells] == [text] * (2 + rows)


def test_show_table_does_not_truncate_text(capsys):
    show_table(pd.DataFrame({"note": ["long " * 30 + "end"] * 100}), "Notes")
    assert capsys.readouterr().out.count("end") == 100
