"""A cell is parsed identically in the sampled rows and after them."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook

import analysis_lib as al
from analysis_lib.data.columns import coerce_dtype

ROW_COUNT = 1100
DAYS = pd.date_range("2001-01-01", periods=ROW_COUNT)
COLUMNS = {
    "integers": [str(900 + i % 90) for i in range(ROW_COUNT)],
    "gaps": [str(900 + i % 90) if i % 7 != 3 else "" for i in range(ROW_COUNT)],
    "decimals": [str(i / 4) for i in range(ROW_COUNT)],
    "three decimals": [f"{1.001 + i / 500:.3f}" for i in range(ROW_COUNT)],
    "dates": list(DAYS.strftime("%Y-%m-%d")),
    "day first": list(DAYS.strftime("%d/%m/%Y")),
}
POSITIONS = pytest.mark.parametrize("index", [0, 50, 1050, ROW_COUNT - 1])


@pytest.fixture
def read_with_cell(read_cells):
    def read_column(column, index, cell):
        return read_cells([*COLUMNS[column][:index], cell, *COLUMNS[column][index + 1 :]])

    return read_column


@POSITIONS
@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("integers", "1,234", "--decimal"),
        ("integers", "1.234", "--decimal"),
        ("gaps", "1.000", "--decimal"),
        ("integers", "<0.5", "not a number"),
        ("decimals", "ND", "not a number"),
        ("decimals", "-nan", "not a number"),
        ("decimals", "True", "not a number"),
        ("decimals", "5%", "has a '%'"),
        ("dates", "today", "not a date"),
        ("dates", "2024", "not a date"),
        ("dates", "2023-02-29", "not a date"),
        ("dates", "2023-02-0100", "not a date"),
        ("dates", "01/02/2024", "unlike the other dates"),
        ("day first", "01/31/2024", "not a date"),
    ],
)
def test_invalid_cell_is_rejected_in_any_row(read_with_cell, column, index, cell, message):
    with pytest.raises(al.InputError, match=f"'y', row {index + 2}: '{cell}'.*{message}"):
        read_with_cell(column, index, cell)


@POSITIONS
@pytest.mark.parametrize(
    ("column", "cell", "expected"),
    [
        ("integers", "007", "007"),
        ("integers", "1,234.5", 1234.5),
        ("gaps", "1700000000000000001", 1700000000000000001),
        ("decimals", "0.000000000000000012345", 1.2345e-17),
        ("dates", "2024/02/01", pd.Timestamp("2024-02-01")),
        ("dates", "2024-02-01 09:30", pd.Timestamp("2024-02-01 09:30")),
    ],
)
def test_valid_cell_has_one_value_in_any_row(read_with_cell, column, index, cell, expected):
    assert read_with_cell(column, index, cell).tolist()[index] == expected


@POSITIONS
def test_hundreds_among_three_decimals_require_decimal(read_with_cell, index):
    with pytest.raises(al.AmbiguousFileError, match="--decimal"):
        read_with_cell("three decimals", index, "983")


SITES = [f"s{i},{i + 1},{10 + i * 7 % 5}" for i in range(10)]


def save_sites(save_text, index, row):
    return save_text("\n".join(["site,x,y", *SITES[:index], row, *SITES[index:]]))


@pytest.mark.parametrize("index", [0, 5, 10])
def test_text_row_is_never_skipped_implicitly(save_text, index):
    for row in "s,<0.5,<0.1", "s,control,ND", "s,low,high", "s,n/d,n/d":
        path = save_sites(save_text, index, row)
        with pytest.raises(al.InputError, match=f"'x', row {index + 2}"):
            al.load_data(path, ["x", "y"])
        with pytest.raises(al.InputError, match=f"(row|and) {index + 2}"):
            al.read_table(path)
    assert len(al.read_table(path, skip_rows=index + 2)) == 10


@pytest.mark.parametrize("index", [0, 5, 10])
def test_total_is_never_fitted_as_data(save_text, index):
    for row in "Total,55,120", "Both banks,55,120", ",55,120.4":
        path = save_sites(save_text, index, row)
        try:
            table = al.read_table(path)
        except al.AmbiguousFileError:
            assert len(al.read_table(path, summary_rows="keep")) == 11
            table = al.read_table(path, summary_rows="skip")
        assert table["x"].tolist() == list(range(1, 11))
        assert [row["row"] for row in table.attrs["source"]["skipped_rows"]] == [index + 2]


@pytest.mark.parametrize("index", [0, 5, 10])
@pytest.mark.parametrize("row", ["Average,11,13", "Max,4,12", "SD,4,12", "All Saints,4,12"])
def test_label_that_resembles_summary_is_kept(save_text, index, row):
    assert len(al.read_table(save_sites(save_text, index, row))) == 11


def test_summary_that_does_not_match_requires_summary_rows(save_text):
    for row in "Total,70,150", "Average,5,12.5":
        with pytest.raises(al.AmbiguousFileError, match=r"Row 12 .*--summary-rows"):
            al.read_table(save_sites(save_text, 10, row))
    assert len(al.read_table(save_sites(save_text, 10, "Mean,5.5,12\nSD,3,1.5"))) == 10


def test_total_as_category_and_doubling_series_are_kept(save_text):
    rows = [f"{year},{sex}" for year in range(2001, 2005) for sex in ("F,3", "M,4", "Total,7")]
    assert len(al.read_table(save_text("\n".join(["year,sex,y", *rows])))) == 12
    rows = [f"{2**i},{3 * 2**i}" for i in range(10)]
    assert len(al.read_table(save_text("\n".join(["dose,y", *rows])))) == 10


@pytest.mark.parametrize("index", [0, 2, 4])
@pytest.mark.parametrize(
    ("text", "decimal", "value"), [("2,5", None, 2.5), ("2.500", ",", 2500), ("007", None, 7)]
)
def test_typed_cells_keep_their_values(save_workbook, index, text, decimal, value):
    cells = [1.234, 12.345, 1e-20, -0.1 + 0.3, 3]
    path = save_workbook(data=[["x", "y"], *enumerate([*cells[:index], text, *cells[index:]])])
    stored = [row[1] for row in load_workbook(path).active.values][1:]
    stored[index] = value
    assert al.read_table(path, decimal=decimal)["y"].tolist() == stored


def test_typed_numbers_and_dates_are_not_reinterpreted(save_workbook):
    rows = [[202001 + i % 12 + i // 12 * 100, datetime(2024, 1, i + 1)] for i in range(20)]
    path = save_workbook(data=[["code", "day"], *rows])
    with pytest.raises(al.AmbiguousFileError, match="--date-unit"):
        al.read_table(path)
    assert al.read_table(path, date_unit="number", date_order="dmy").to_numpy().tolist() == rows


def test_hidden_rows_are_read_and_listed(save_workbook):
    path = save_workbook(data=[["x", "y"], [1, 5], [2, 3], [3, 4]])
    book = load_workbook(path)
    book.active.row_dimensions[3].hidden = True
    book.save(path)
    with path.open("rb") as file:
        table = al.read_table(file)
    assert (table["x"].tolist(), table.attrs["source"]["hidden_rows"]) == ([1, 2, 3], [3])


@pytest.mark.parametrize(
    "labels",
    [
        ["2020-W51", "2020-W52", "2020-W53", "2021-W01", "2021-W02"],
        ["1997-98", "1998-99", "1999-00", "2000-01", "2001-02"],
        ["2001/02", "2002/03", "2003/04", "2004/05", "2005/06"],
        ["1998–1999", "1999–2000", "2000–2001", "2001–2002", "2002–2003"],
    ],
)
def test_period_labels_serve_as_x(save_text, labels):
    table = pd.DataFrame({"x": labels, "y": [1, 2.5, 2.5, 4.5, 5]})
    expected = np.polyval(np.polyfit(range(5), table["y"], 1), range(5))
    for data in table, al.read_table(save_text(table.to_csv(index=False))):
        np.testing.assert_allclose(
            al.fit_piecewise("y ~ x", data, knots=[]).predict(data), expected
        )


def test_irregular_period_labels_are_rejected(read_cells):
    with pytest.raises(al.InputError, match="row 3: '2021-W53' is not a week"):
        read_cells(["2021-W52", "2021-W53", "2022-W01"])
    spans = read_cells(["2001-02", "2002-03", "2003-05", "2004-05"])
    with pytest.raises(al.InputError, match="'2003-05' is not a period of the same"):
        al.fit_piecewise("z ~ y", spans.to_frame().assign(z=[1, 3, 2, 4]), knots=[])


@pytest.mark.parametrize("form", ["{}{}", "{}.{}", "{}-{}", "{}-0{}", "{1}/{0}"])
def test_quarter_codes_are_never_months_or_numbers(read_cells, form):
    cells = [form.format(year, quarter) for year in (2020, 2021) for quarter in (1, 2, 3, 4)]
    with pytest.raises(al.AmbiguousFileError, match="--date-unit"):
        read_cells(cells)
    assert read_cells(cells, date_unit="quarter").dt.month.tolist() == [1, 4, 7, 10] * 2


@pytest.mark.parametrize("offsets", [("+0100", "+0200"), ("+01:00", "+02:00"), ("Z", "+01")])
def test_mixed_offsets_convert_to_utc(read_cells, offsets):
    cells = [f"2024-03-31T01:30:00{offsets[0]}", f"2024-03-31T03:30:00{offsets[1]}"]
    for dates in read_cells(cells), coerce_dtype(pd.Series(cells)):
        assert dates[1] - dates[0] == pd.Timedelta(hours=1)


@POSITIONS
def test_row_of_missing_values_is_kept_and_blank_row_is_not(save_text, index):
    rows = [f"{i},{i / 4}" for i in range(ROW_COUNT)]
    table = al.read_table(save_text("\n".join(["x,y", *rows[:index], "NA,NA", "", *rows[index:]])))
    assert (len(table), table["x"].isna().argmax()) == (ROW_COUNT + 1, index)


def test_decimal_comma_applies_in_large_comma_separated_file(read_cells):
    assert read_cells(COLUMNS["three decimals"], decimal=",")[0] == 1001
