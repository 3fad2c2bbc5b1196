"""Excel workbooks."""

from datetime import datetime
from zipfile import ZipFile

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import analysis_lib as al

ROWS = [["x", "y"], [1, 2.5], [2, 3.5]]


def replace_in_sheet_xml(path, old, new):
    """Edit a sheet's XML, to get what Excel writes and openpyxl does not."""
    with ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert old in parts["xl/worksheets/sheet1.xml"]
    with ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part.replace(old, new))
    return path


@pytest.mark.parametrize("decimal", [None, ","])
def test_formatted_sheet_gives_same_table(save_workbook, decimal):
    clean = pd.DataFrame(
        {
            "day": [datetime(2024, 1, 2), datetime(2024, 2, 1, 9, 30), datetime(2024, 3, 1)],
            "flow": [1.234, 987, None],
            "id": pd.Categorical(["007", "008", "009"]),
            "wet": [True, False, True],
            "n": [1, 2, 3],
        }
    )
    rows = [
        ["River flow"],
        [],
        [None, " day", "flow", "id", "wet", "n"],
        [None, None, "m3/s", None, None, "fish"],
        [None, datetime(2024, 1, 2), 1.234, "007", True, 1],
        [],
        [None, datetime(2024, 2, 1, 9, 30), 987, "008", False, "2"],
        [None, datetime(2024, 3, 1), "#N/A", "009", True, 3],
        [None, "Total", "=SUM(C5:C8)"],
        [None, "Source: the agency"],
    ]
    path = save_workbook(data=rows, empty=[], hidden=ROWS)
    assert_frame_equal(al.read_table(path, decimal=decimal), clean, check_exact=True)
    assert al.load_data(path).index.tolist() == [5, 7, 8]


def test_multiple_sheets_require_sheet_option(save_workbook):
    path = save_workbook(first=ROWS, second=[["z"], [1]])
    with pytest.raises(al.InputError, match=r"several sheets: 'first', 'second'.*--sheet"):
        al.read_table(path)
    assert list(al.read_table(path, sheet="Second")) == list(al.read_table(path, sheet=1)) == ["z"]
    with pytest.raises(al.InputError, match=r"no sheet 'third'. The sheets are 'first', 'second'"):
        al.read_table(path, sheet="third")


def test_formulas_give_their_stored_values_and_are_never_evaluated(save_workbook):
    rows = [*ROWS, [3, "=A4*2"]]
    with pytest.raises(al.InputError, match=r"'y', row 4: .*formula.*save it again"):
        al.read_table(save_workbook(data=rows))
    assert al.load_data(save_workbook(data=rows), ["x"])["x"].tolist() == [1, 2, 3]
    stored = replace_in_sheet_xml(save_workbook(data=rows), b"A4*2</f><v />", b"A4*2</f><v>7</v>")
    assert al.read_table(stored)["y"].tolist() == [2.5, 3.5, 7]
    blank = replace_in_sheet_xml(save_workbook(data=rows), b'<c r="B4">', b'<c r="B4" t="str">')
    assert al.read_table(blank)["y"].isna().tolist() == [False, False, True]


def test_incorrect_sheet_dimension_drops_no_row(save_workbook):
    assert (
        len(
            al.read_table(
                replace_in_sheet_xml(save_workbook(data=ROWS), b'ref="A1:B3"', b'ref="A1:B2"')
            )
        )
        == 2
    )


def test_partially_converted_excel_dates_are_rejected(save_workbook):
    # Given 01/02/2024 and 13/02/2024, an American Excel makes the first 2 January.
    rows = [["day", "y"], [datetime(2024, 1, 2), 1], ["13/02/2024", 2]]
    with pytest.raises(al.InputError, match=r"'day', row 3: '13/02/2024'"):
        al.read_table(save_workbook(data=rows))
