"""Parsing of numbers, dates and labels, and rejection of ambiguous cells."""

import numpy as np
import pandas as pd
import pytest

import analysis_lib as al


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["1.708", "2.345"], ",", [1.708, 2.345]),
        (["2", "2.345"], ",", [2, 2.345]),
        (["1.708", "2.345"], "\t", [1.708, 2.345]),
        (["74,602", "78,719"], ";", [74.602, 78.719]),
        (["1,234", "0,5"], ",", [1.234, 0.5]),
        (["1,234", "1,234.5"], ",", [1234, 1234.5]),
        (["1,234", "1,234,567"], ";", [1234, 1234567]),
        (["1.234", "1.234,5"], ";", [1234, 1234.5]),
        (["1 234,5", "12\xa0345", "1'000"], ";", [1234.5, 12345, 1000]),
        (["1,23,456", "5"], ",", [123456, 5]),
        (["−1.5", "+2", "1E-3", ".5", "5."], ",", [-1.5, 2, 0.001, 0.5, 5]),
        (["12.5%", "7 %"], ",", [12.5, 7]),
        (["$1,200.50", "-$3"], ",", [1200.5, -3]),
        (["01", "02", "12"], ",", [1, 2, 12]),
        (["1", "", "NA", "n/a", "#N/A", ".", "None", " 2 "], ",", [1, *[np.nan] * 6, 2]),
        (["1", "inf"], ",", [1, np.inf]),
    ],
)
@pytest.mark.parametrize("repeats", [1, 400])
def test_number_formats_are_parsed(read_cells, cells, separator, expected, repeats):
    numbers = read_cells(cells * repeats, separator)
    np.testing.assert_array_equal(numbers, np.array(expected * repeats), strict=True)


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["1,234", "5,678"], ","),
        (["1,234", "5,678"], "\t"),
        (["1.234", "5.678"], ";"),
        (["1,234", "987"], ";"),
        (["1.234", "987"], "\t"),
        (["1.234", "987"], ","),
        (["1.234", "85"], ","),
    ],
)
def test_ambiguous_separator_requires_decimal(read_cells, cells, separator):
    with pytest.raises(al.InputError, match=r"Column 'y', row 2: '1.234'.*--decimal"):
        read_cells(cells, separator)
    mark = cells[0][1]
    assert read_cells(cells, separator, decimal=mark)[0] == 1.234
    assert read_cells(cells, separator, decimal=".,".replace(mark, ""))[0] == 1234


def test_other_columns_determine_decimal_mark_but_not_thousands_separator(save_text):
    assert al.read_table(save_text("x;y / 0.5;1.234 / 1;2.345"))["y"][0] == 1.234
    for text in "x;y / 0,5;1.234 / 1;2.345", 'x,y / 0.5,"1,234" / 1,"2,345"':
        with pytest.raises(al.InputError, match="--decimal"):
            al.read_table(save_text(text))


@pytest.mark.parametrize(
    "cell",
    ["<0.1", "about 3", "#DIV/0!", "-", "1.2.3", "1,5", "(4)", "10²", "1_000", "3 4", "=1+1"],
)
def test_text_in_numeric_column_raises_unless_declared(read_cells, cell):
    cells = ["1.5", cell, "2.5", "-999.0"]
    with pytest.raises(al.InputError, match=r"'y', row 3: .* not a number.*--missing.*--as-text"):
        read_cells(cells)
    assert read_cells(cells, missing=[cell, -999]).isna().tolist() == [False, True, False, True]
    assert read_cells(cells, as_text="Y").tolist() == cells


def test_parenthesised_negatives_are_not_parsed_as_labels(read_cells):
    with pytest.raises(al.InputError, match=r"row 2: '\(1.5\)' is not a number"):
        read_cells(["(1.5)", "(2)", "3"])


def test_mixed_fractions_and_percentages_are_rejected(read_cells):
    with pytest.raises(al.InputError, match=r"row 3: '0.2' lacks the '%'"):
        read_cells(["10%", "0.2", "30%"])


def test_numeric_missing_code_applies_to_numeric_column(read_cells):
    np.testing.assert_array_equal(read_cells(["1", "-999", "3"], missing="-999"), [1, np.nan, 3])


@pytest.mark.parametrize("gap", [[], [""]])
def test_nanosecond_integers_keep_every_digit(read_cells, gap):
    stamps = [1_700_000_000_000_000_001, 1_700_000_000_000_000_002]
    assert read_cells([*stamps, *gap]).dropna().tolist() == stamps


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["007", "010", "123"], ["007", "010", "123"]),
        (["None", "low", " low ", "NA", ""], ["None", "low", "low", None, None]),
        (["EU", "NA", "AS", ""], ["EU", "NA", "AS", None]),
        (["2001-02", "2002-03"], ["2001-02", "2002-03"]),
        (["M", "F", "NA"], ["M", "F", None]),
        (["Zu\u0308rich", "Zürich"], ["Zürich", "Zürich"]),
        (["=1+1", "<b>", "$x$"], ["=1+1", "<b>", "$x$"]),
        (["1", "2", "many", "few"], ["1", "2", "many", "few"]),
        (["TRUE", "false", ""], [True, False, None]),
        (["True", "False"], [True, False]),
    ],
)
@pytest.mark.parametrize("repeats", [1, 400])
def test_labels_are_parsed_as_text(read_cells, cells, expected, repeats):
    labels = read_cells(cells * repeats)
    assert [None if pd.isna(label) else label for label in labels] == expected * repeats


DATES = pd.Series(pd.to_datetime(["1999-12-31", "2000-01-02", "2021-09-13", "2021-10-01"] * 2))
DATES += pd.to_timedelta([0] * 4 + [1] * 4, unit="D")
CLOCK = pd.to_timedelta(["00:05:00", "09:30:00", "12:00:00", "23:59:00"] * 2)


@pytest.mark.parametrize(
    "form",
    [
        *["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y"],
        *["%d-%m-%Y", "%d %b %Y", "%d-%b-%y", "%d%b%Y", "%B %d, %Y", "%a %d %B %Y", "%m/%d/%y"],
        *["%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p"],
        *["%Y-%m-%d %I:%M %p", "%d.%m.%Y, %H:%M:%S,%f"],
    ],
)
def test_date_formats_are_parsed(read_cells, form):
    dates = DATES + CLOCK if "%M" in form else DATES
    read = read_cells([*dates.dt.strftime(form), "NA"])
    assert read.tolist() == [*dates, pd.NaT]
    assert read.dtype == "datetime64[us]"


@pytest.mark.parametrize(
    "cell", ["2021-04", "2021/4", "04/2021", "Apr 2021", "2021Q2", "Q2 2021", "1st April 2021"]
)
def test_months_and_quarters_are_parsed_as_first_day(read_cells, cell):
    assert read_cells([cell])[0] == pd.Timestamp("2021-04-01")


@pytest.mark.parametrize(
    ("cell", "order", "expected"),
    [
        ("01/02/2024", "dmy", "2024-02-01"),
        ("01/02/2024", "mdy", "2024-01-02"),
        ("25/03/21", "dmy", "2021-03-25"),
        ("25/03/21", "ymd", "2025-03-21"),
    ],
)
def test_ambiguous_dates_require_date_order(read_cells, cell, order, expected):
    with pytest.raises(al.InputError, match=f"'y', row 2: '{cell}' could be .*--date-order"):
        read_cells([cell])
    assert read_cells([cell], date_order=order)[0] == pd.Timestamp(expected)


def test_dates_equal_in_either_order_require_no_option(read_cells):
    assert read_cells(["01/01/2020", "01/01/2021"]).dt.year.tolist() == [2020, 2021]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["13/01/2024", "14/01/2024", "01/15/2024"], "row 4: '01/15/2024' is not a date"),
        (["2023-02-27", "2023-02-28", "2023-02-29"], "row 4: '2023-02-29' is not a date"),
        (["2023-02-27", "2023-02-28", "today"], "row 4: 'today' is not a date"),
        (["2023-02-27 10:00", "2023-02-28 25:00"], "row 3: .* is not a date"),
        (["1/2/2023 13:00 AM", "13/2/2023 1:00 PM"], "row 2: .* is not a date"),
        (["31-Jan-68", "31-Jan-69"], "row 2: '31-Jan-68' could be in either century"),
        (["2024-01-01 10:00Z", "2024-01-02 10:00"], "row 3: .* lacks the time zone"),
    ],
)
def test_invalid_dates_are_rejected(read_cells, cells, message):
    with pytest.raises(al.InputError, match=message):
        read_cells(cells)


def test_daylight_saving_transition_preserves_intervals(read_cells):
    dates = read_cells(["2024-03-31 00:30+00:00", "2024-03-31 02:30+01:00"])
    assert dates[1] - dates[0] == pd.Timedelta(hours=1)


def test_counts_that_are_not_all_dates_stay_numbers(read_cells):
    counts = [20240131, 20240229, 20240331, 20240430, 20240532]
    assert read_cells(counts).tolist() == counts
    short = [20240131, 20240229, 20240331, 20240430, 2024051]
    assert read_cells(short).tolist() == short


@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize("form", ["%m.%Y", "%Y.%m"])
def test_dotted_year_month_is_not_parsed_as_decimal(read_cells, form, separator):
    months = pd.date_range("2018-09-01", periods=20, freq="MS")
    assert read_cells(months.strftime(form), separator).tolist() == months.tolist()


def test_decimal_years_and_invalid_periods_stay_numeric(read_cells):
    for cells in (
        [f"{2018 + i / 12:.2f}" for i in range(20)],
        [f"1.20{i}" for i in range(10, 30)],
        [f"2018.0{i}" for i in range(1, 10)],
    ):
        assert read_cells(cells).tolist() == list(map(float, cells))


def test_month_with_two_digit_year_requires_date_order(read_cells):
    with pytest.raises(al.InputError, match="date_order"):
        read_cells(["Jan-18", "Feb-18"])
    dates = read_cells(["Dec-18", "Jan-19"], date_order="dmy")
    assert dates.tolist() == [pd.Timestamp("2018-12-01"), pd.Timestamp("2019-01-01")]
