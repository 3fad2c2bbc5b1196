"""Equivalent file layouts give the same table, and ambiguous layouts are rejected."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import analysis_lib as al
from analysis_lib.core.paths import DATA, list_dataset_names
from analysis_lib.data.reading import source

CLEAN = pd.DataFrame({"year": [2001, 2002, 2003, 2004], "flow": [1.5, 2.25, -3.0, 1200.5]})
ROWS = "2001,1.5 / 2002,2.25 / 2003,-3 / 2004,1200.5"
PLAIN = f"year,flow / {ROWS}"
GERMAN = PLAIN.replace(",", ";").replace(".", ",")

SPELLINGS = {
    "plain": PLAIN,
    "semicolons": PLAIN.replace(",", ";"),
    "decimal commas": GERMAN,
    "tabs": PLAIN.replace(",", "\t"),
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "aligned with spaces": "  " + PLAIN.replace(",", "   "),
    "stray spaces": " " + PLAIN.replace(",", " , ").replace(" / ", "  / "),
    "byte-order mark": "\ufeff" + PLAIN,
    "Windows line ends": PLAIN.replace(" / ", "\r\n"),
    "old Mac line ends": PLAIN.replace(" / ", "\r"),
    "quoted": '"' + PLAIN.replace(",", '","').replace(" / ", '"\n"') + '"',
    "title": f"River flow / {PLAIN}",
    "padded title": f"River flow, / , / {PLAIN}",
    "title with a comma": f"Flow at the weir, by year / {PLAIN}",
    "title with commas": f"Flow, weir, upstream /  / {GERMAN}",
    "title of two lines": f'"River\nflow" / {PLAIN}',
    "export details": f"Site,Weir / Station,39001 / Saved,2024-01-31 /  / {PLAIN}",
    "details with no gap": f"Site,Weir / Station,39001 / {PLAIN}",
    "comments": f"# gauge 7, left bank / # checked / {PLAIN}",
    "long preamble": "A note / " * 30 + PLAIN,
    "separator line": f"sep=; / {GERMAN}",
    "group names": f"When, / {PLAIN}",
    "full row of group names": f"When,Measured / {PLAIN}",
    "units": f"year,flow / AD,m3/s / {ROWS}",
    "units in words": f"year,flow / calendar year,cubic metres per second / {ROWS}",
    "no units": f"year,flow / -,- / {ROWS}",
    "one unit": f"year,flow / ,(m3/s) / {ROWS}",
    "gap under the header": f"year,flow /  / {ROWS}",
    "blank rows": "\n" + PLAIN.replace(" / 2003", " /  /    / , / 2003") + "\n\n",
    "trailing separators": PLAIN.replace(" / ", ", / ") + ",",
    "trailing separators below": f"year,flow / {ROWS.replace(' / ', ', / ')},",
    "empty first column": "," + PLAIN.replace(" / ", " / ,"),
    "total": f"{PLAIN} / Total,1201.25",
    "summaries and a note": f"{PLAIN} /  / Mean:,300.3 / SD,600 / Source: the agency",
    "code fence": f"```csv / {PLAIN} / ```",
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_equivalent_layouts_give_same_table(save_text, text):
    assert_frame_equal(al.read_table(save_text(text)), CLEAN, check_exact=True)
    loaded = al.load_data(save_text(text), ["YEAR", None, "flow"]).reset_index(drop=True)
    assert_frame_equal(loaded, CLEAN.rename(columns={"year": "YEAR"}), check_exact=True)


@pytest.mark.parametrize("name", list_dataset_names())
def test_regular_files_match_pandas(name):
    table = al.read_table(DATA / f"{name}.csv")
    dates = list(table.select_dtypes("datetime"))
    assert_frame_equal(
        table, pd.read_csv(DATA / f"{name}.csv", parse_dates=dates), check_exact=True
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y / 1,2 / 2,3,5 / 3,4", "Row 3 has 3 cells, but the header has 2"),
        ("x,y / 1,2,5 / 2,3,5 / 3,4,5", "Row 2 has 3 cells, but the header has 2"),
        ("x,y,z / 1,2,3 / 2,4 / 3,4,5 / 4,5,6,7", "Row 3 has 2 cells.*empty cell"),
        ('x,y,note / 1,2,ok / 2,3," / 3,4," / 4,5,ok', "quotation mark in row 3"),
        ('x,y,note / 1,2,ok / 2,3,"oops / 3,4,ok', "quotation mark in row 3"),
        ('x,y,note / 1,2,ok / 2,3,"oops', "quotation mark in row 3"),
        ("x,y,y / 1,2,3 / 2,3,4", "'y' could mean any.*Rename"),
        ("1,2.5 / 2,3.5 / 3,1.5", "Row 1.*look like data.*--header-row"),
        ("x,y / 1,2 / 2,1 / 3,5 / 4,4 / 10,12", "Row 6 holds the totals of 'x', 'y'"),
        ("x,y / 1,2 / 2,1 / x,y / 4,4 / 5,1", "Column 'x', row 4: 'x' is not a number"),
        ("site,y / a,low / b,1 / c,2 / d,3", "Column 'y', row 2: 'low'"),
        ("x,y", "no rows of data"),
        ("", "no rows of data"),
        ("x,y\n1,2\n2,é".encode("cp1252"), "Row 3 is not UTF-8.*--encoding"),
        ("x,y\n1,2".encode("utf-16-le"), "Row 1 is not UTF-8.*utf-16"),
    ],
)
def test_ambiguous_layouts_are_rejected(save_text, text, message):
    with pytest.raises(al.InputError, match=message):
        al.read_table(save_text(text))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_encoding_option_decodes_non_utf8_file(save_text, encoding):
    path = save_text("année\t°C\r\n1\t2\r\n".encode(encoding))
    assert al.read_table(path, encoding=encoding).to_dict("list") == {"année": [1], "°C": [2]}


def test_header_row_option_selects_header(save_text):
    path = save_text("1,2.5 / 2,3.5")
    assert al.read_table(path, header_row=0).to_dict("list") == {
        "column 1": [1, 2],
        "column 2": [2.5, 3.5],
    }
    assert al.read_table(path, header_row=1).to_dict("list") == {"1": [2], "2.5": [3.5]}


def test_header_may_be_numeric_or_absent(save_text):
    wide = al.read_table(save_text("Yields / farm,2019,2020 / a,1,2 / b,3,4"))
    assert list(wide) == ["farm", "2019", "2020"]
    assert list(al.read_table(save_text(",y / 0,1.5 / 1,2.5"))) == ["column 1", "y"]
    assert al.read_table(save_text("my value / 1.5 / 2"))["my value"].tolist() == [1.5, 2]


def test_rows_that_only_resemble_footer_are_kept(save_text):
    assert len(al.read_table(save_text("sex,y / F,1 / Total,3 / F,2 / Total,5"))) == 4
    assert len(al.read_table(save_text("x,y,mark / 1,1,good / 2,3,average"))) == 2
    assert len(al.read_table(save_text("name,y / Ann,1 / Bo,3 / Max,7"))) == 3
    assert len(al.read_table(save_text("x,y / 1,1 / 2,3 / 3"))) == 3
    assert len(al.read_table(save_text("test,y / Total phosphorus,2 / pH,7 / Iron,1"))) == 3
    assert len(al.read_table(save_text("x,y / 1,10 / 2,2 / 3,3 / 4,2 / 5,3"))) == 5


def test_quoted_separators_and_optional_trailing_fields_are_accepted(save_text):
    table = al.read_table(
        save_text('x,y,note / 1,2,"wet, cold" / 2,3 / 3,4,"two\nlines" / 4,5,a;b')
    )
    assert table["y"].tolist() == [2, 3, 4, 5]
    assert table["note"].fillna("").tolist() == ["wet, cold", "", "two\nlines", "a;b"]


def test_load_data_uses_spreadsheet_row_numbers(save_text):
    path = save_text('Title /  / x,y,note / 1,2,"a\nb" /  / 2,,c / 3,4,d / 4,3,e / 5,7,f')
    table = al.load_data(path, ["x", "y"])
    assert table.index.tolist() == [4, 6, 7, 8, 9]
    assert al.fit_piecewise("y ~ x", table, knots=[]).design.dropped.tolist() == [6]


def test_invalid_cell_in_unused_column_is_ignored(save_text):
    path = save_text(
        'x,y,z,z,when,n / 1,2,1,1,01/02/2024,"1,234" / 2,3,2,2,01/03/2024,7 / 3,5,?,3,,8'
    )
    table = al.load_data(path, ["x", "y"])
    assert list(table) == ["x", "y", "z", "z (column 4)", "when", "n"]
    assert table["n"].tolist() == ["1,234", "7", "8"]
    for name, message in {"z": "Rename", "when": "--date-order", "n": "--decimal"}.items():
        with pytest.raises(al.InputError, match=message):
            al.load_data(path, ["x", name])
    with pytest.raises(al.InputError, match=r"no column 'q'. The columns are 'x', 'y'"):
        al.load_data(path, ["q"])
    with pytest.raises(al.InputError, match="'x' and 'X' are the same column"):
        al.load_data(path, ["x", "X"])


@pytest.mark.parametrize(
    ("row", "outcome"),
    [
        ("", 1200),
        ("Total,5", 1200),
        ("1200,NA", 1201),
        ('1200,"1,234.5"', 1201),
        ("1200,oops", "'y', row 1202: 'oops'"),
        ("1200,1,5", "Row 1202 has 3 cells"),
    ],
)
def test_rows_past_sample_follow_same_rules(save_text, row, outcome):
    path = save_text("\n".join(["x,y", *(f"{i},{i / 4}" for i in range(1200)), row]))
    if isinstance(outcome, str):
        with pytest.raises(al.InputError, match=outcome):
            al.read_table(path)
    else:
        table = al.read_table(path)
        np.testing.assert_array_equal(table["x"], np.arange(outcome), strict=True)
        np.testing.assert_array_equal(table["y"][:1200], np.arange(1200) / 4)


def test_dates_and_labels_past_sample_follow_same_rules(save_text):
    rows = ["day,site,y", *["2024-01-31,a,1", "2024-02-01, b ,2"] * 600]
    table = al.read_table(save_text("\n".join([*rows, "", "2024/02/02,NA,3", "Total,,1803"])))
    assert table["day"].dt.day.tolist() == [31, 1] * 600 + [2]
    assert table["site"].fillna("").tolist() == ["a", "b"] * 600 + [""]
    with pytest.raises(al.InputError, match="'day', row 1202: 'soon'"):
        al.read_table(save_text("\n".join([*rows, "soon,a,3"])))


@pytest.mark.parametrize(
    ("limit", "unit"),
    [
        ("MAX_FILE_BYTES", "bytes"),
        ("MAX_ROWS", "rows"),
        ("MAX_COLUMNS_IN_FILE", "columns"),
        ("MAX_CELLS", "cells"),
    ],
)
def test_files_over_limits_are_rejected(save_text, save_workbook, monkeypatch, limit, unit):
    monkeypatch.setattr(source, limit, 1)
    for path in save_text(PLAIN), save_workbook(data=[["x", "y"], [1, 2]]):
        with pytest.raises(al.InputError, match=f"{unit}, and the limit is 1\\."):
            al.read_table(path)


def test_invalid_paths_and_options_raise_named_errors(save_text, tmp_path):
    path = save_text(PLAIN)
    for target, options, message in [
        (tmp_path / "absent.csv", {}, "Cannot read.*absent.csv"),
        (tmp_path, {}, "Cannot read"),
        (CLEAN, {}, "file object, not a DataFrame"),
        (save_text(PLAIN, "old.xls"), {}, "Save the table as .xlsx or .csv"),
        (save_text(PLAIN, "fake.xlsx"), {}, "not an Excel workbook"),
        (path, {"sheet": "a"}, "not a workbook"),
        (path, {"encoding": "klingon"}, "no encoding 'klingon'"),
        (path, {"decimal": ";"}, "decimal must be"),
        (path, {"date_order": "day"}, "date_order must be"),
        (path, {"header_row": -1}, "header_row must be"),
        (path, {"header_row": 9}, "no rows of data"),
        (path, {"as_text": "site"}, "no column 'site'"),
    ]:
        with pytest.raises(al.InputError, match=message):
            al.read_table(target, **options)
