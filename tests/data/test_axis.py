"""Encoding and decoding x is lossless for every dtype and magnitude."""

import math
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import analysis_lib as al
from analysis_lib.data.axis import Axis
from analysis_lib.data.design import build_design

DAYS = pd.Series(pd.date_range("2020-03-20", periods=24))


def encode_and_decode(values):
    axis = Axis.from_values("x", values)
    return [axis.decode(scaled) for scaled in axis.encode(values)]


@given(st.lists(st.floats(-1e15, 1e15).map(lambda v: round(v, 12)), min_size=2, unique=True))
def test_float_round_trip_is_exact(values):
    assert encode_and_decode(pd.Series(values)) == values


@pytest.mark.parametrize(
    "values",
    [
        pd.Series(1_700_000_000_000_000_001 + np.arange(5)),
        pd.Series(1_700_000_000_000_000_001 + np.arange(5), dtype="UInt64"),
        pd.Series([-128, 0, 127], dtype="int8"),
        DAYS,
        DAYS.dt.tz_localize("Europe/London"),
        pd.Series(pd.date_range("2020-01-01", periods=5, freq="7ns")),
        pd.Series(pd.date_range("1659-01-01", periods=30, freq="12YS", unit="s")),
    ],
    ids=["ns", "unsigned", "int8", "days", "summer time", "ns dates", "centuries"],
)
def test_integer_and_date_round_trip_is_exact(values):
    assert encode_and_decode(values) == values.tolist()


@pytest.mark.parametrize(
    "given", ["2020-04-01", date(2020, 4, 1), np.datetime64("2020-04-01"), "2020-03-31T23:00Z"]
)
def test_naive_date_takes_time_zone_of_axis(given):
    axis = Axis.from_values("day", DAYS.dt.tz_localize("Europe/London"))
    assert axis.decode(axis.encode(given)[0]) == pd.Timestamp("2020-04-01", tz="Europe/London")


def test_mixed_utc_offsets_preserve_intervals(table):
    local = table["day"].dt.tz_localize("Europe/London")
    as_text, as_dates = (
        build_design("y ~ x", table.assign(x=x)) for x in (local.astype(str), local)
    )
    np.testing.assert_array_equal(as_text.x, as_dates.x)


def test_unbounded_end_stays_infinite():
    assert Axis.from_values("day", DAYS).decode(-math.inf) == -math.inf


@pytest.mark.parametrize(
    ("values", "given", "message"),
    [
        (DAYS, 2020, "knots must be given as dates"),
        (DAYS, ["2020-04-01", 5], "knots must be given as dates"),
        (DAYS, "01/04/2020", "knots must be given as dates"),
        (DAYS.dt.day, "2020-04-01", "knots must be given as numbers"),
        (DAYS.dt.day, np.datetime64("2020-04-01"), "knots must be given as numbers"),
        (DAYS.dt.day, np.ones((3, 2)), r"one list of values, not of shape \(3, 2\)"),
    ],
)
def test_positions_of_wrong_type_are_rejected(values, given, message):
    with pytest.raises(al.InputError, match=message):
        Axis.from_values("x", values).encode(given, "knots")
