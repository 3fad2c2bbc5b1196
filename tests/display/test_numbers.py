"""Numbers are written as a person would, and rounding never changes a verdict."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis_lib.data.axis import Axis
from analysis_lib.display import (
    format_interval,
    format_knot_set,
    format_number,
    format_p,
    format_position,
)


def parse_number(text):
    return float(text.replace("−", "-").replace(",", ""))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.99996, "1.00"),
        (99.96, "100"),
        (-0.000123456, "−0.000123"),
        (123456.7, "123,457"),
        (np.int64(1971), "1971"),
        (10_000, "10,000"),
        (-0.0, "0"),
        (2.5e12, "2.50e+12"),
        (math.nan, "–"),
        (-math.inf, "−∞"),
    ],
)
def test_format_number_matches_examples(value, text):
    assert format_number(value) == text


@given(st.floats(allow_nan=False, min_value=-1e300, max_value=1e300, allow_subnormal=False))
def test_format_number_keeps_three_significant_digits(value):
    assert parse_number(format_number(value)) == pytest.approx(value, rel=0.005, abs=0)


@pytest.mark.parametrize(
    ("p", "text"),
    [
        (0.0, "p < 0.001"),
        (0.00099, "p < 0.001"),
        (0.001, "p = 0.0010"),
        (0.05, "p = 0.050"),
        (0.0504, "p = 0.0504"),
        (0.996, "p > 0.99"),
        (1.0, "p = 1.0"),
        (math.nan, "–"),
    ],
)
def test_format_p_matches_examples(p, text):
    assert format_p(p) == text


@given(st.floats(1e-7, 0.01), st.sampled_from([-1, 1]))
def test_format_p_preserves_side_of_significance_level(gap, side):
    assert np.sign(parse_number(format_p(0.05 + side * gap, bare=True)) - 0.05) == side


@pytest.mark.parametrize(
    ("ends", "value", "text"),
    [
        ([1911, 2025], 1971.04, "1971"),
        ([0.001, 0.002], 0.00123456, "0.001235"),
        ([0, 10_000], 1.23456, "1.23"),
        ([-5, 5], -1e-17, "0"),
        ([10**18, 10**18 + 9], 10**18 + 1, "1000000000000000001"),
        (["2000", "2020"], "2011-03-04 13:00", "2011-03-04"),
        (["2024-01-01", "2024-01-09"], "2024-01-03 09:24:50", "2024-01-03 09:25"),
        (["2024-01-01 09:00", "2024-01-01 10:00"], "2024-01-01 09:24:49.9", "2024-01-01 09:24:50"),
    ],
)
def test_format_position_uses_axis_precision(ends, value, text):
    if isinstance(value, str):
        ends, value = pd.to_datetime(ends), pd.Timestamp(value)
    assert format_position(value, Axis.from_values("x", pd.Series(ends))) == text


def test_unbounded_sets_and_intervals_are_labelled():
    days = Axis("day", pd.Timestamp("2020"), 2.0**25)
    assert format_knot_set([(-math.inf, math.inf)], days) == "anywhere"
    assert format_knot_set([(days.origin, math.inf)], days) == "anywhere from 2020-01-01 on"
    assert format_knot_set([], days) == "empty"
    assert format_interval(-math.inf, math.inf) == "unbounded"
