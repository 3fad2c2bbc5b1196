import pandas as pd
import pytest

import analysis_lib as al

TABLE = pd.DataFrame(
    {
        "depth (m)": [1.0, 2.0, None, 4.0],
        "site": ["north bank", "a=b", "north bank", None],
        "day": ["2024-01-01", "2024-02-01", "2024-03-01", None],
        "a<b": [True, False, True, False],
        "ns": [2**60, 2**60 + 1, 2**60 + 2, 2**60 + 3],
        "moment": pd.date_range("2024-01-01", periods=4, freq="h", tz="Asia/Tokyo"),
    }
)


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        (None, [0, 1, 2, 3]),
        ("depth (m) <= 2", [0, 1]),
        ("Depth (m)!=2", [0, 3]),
        ("depth (m) > -1e3", [0, 1, 3]),
        ("site = north bank", [0, 2]),
        ("site != 'north bank'", [1]),
        ("site == a=b", [1]),
        ("day >= 2024-02-01", [1, 2]),
        ("moment < 2024-01-01 02:00", [0, 1]),
        ("moment < 2023-12-31T16:00Z", [0]),
        ("`a<b` == True", [0, 2]),
        (f"ns > {2**60 + 1}", [2, 3]),
        (["site == north bank", "day > 2024-01-15"], [2]),
    ],
)
def test_conditions_select_matching_rows(where, rows):
    assert al.select_rows(TABLE, where).index.tolist() == rows


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("site", "Write a condition"),
        ("height > 1", "no column 'height'"),
        ("site == south", "never 'south'.*'north bank'"),
        ("site > a", "holds text"),
        ("depth (m) > 1 + 1", "with a number"),
        ("day > 1/2/2024", "with a date"),
        ("depth (m) > 9", "No rows are left"),
    ],
)
def test_invalid_condition_raises_named_error(where, message):
    with pytest.raises(al.InputError, match=message):
        al.select_rows(TABLE, where)
