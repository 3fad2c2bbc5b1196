import inspect

import pytest
from hypothesis import given
from hypothesis import strategies as st

import analysis_lib as al
from analysis_lib.publishing.cli import READER_OPTIONS
from analysis_lib.publishing.parameters import Parameter, parse_values, read_cell, write_cell


def parse_value(kind, *texts):
    return parse_values({"p": Parameter("p", kind, None, "")}, [("p", t) for t in texts])["p"]


@pytest.mark.parametrize(
    ("kind", "texts", "expected"),
    [
        ("str", ["2020"], "2020"),
        ("str", ["none"], "none"),
        ("str | None", ["None"], None),
        ("int", ["1e4"], 10_000),
        ("float", ["-0.5"], -0.5),
        ("bool", ["False"], False),
        ("bool", ["yes"], True),
        ("dict", ['{"sheet": "2020"}'], {"sheet": "2020"}),
        ("list[str]", ["2020, b"], ["2020", "b"]),
        ("list[str]", ["a", "b"], ["a", "b"]),
        ("list[str]", ['["a, b", 2020]'], ["a, b", "2020"]),
        ("list[str]", ["[Na]"], ["[Na]"]),
        ("list[str]", ["none"], []),
        ("list[float] | None", ["[]"], []),
        ("list[float | str]", ["1.5,2020-01-31"], [1.5, "2020-01-31"]),
        ("list[float | str]", ["1700000000000000001"], [1_700_000_000_000_000_001]),
    ],
)
def test_parse_values_uses_declared_type(kind, texts, expected):
    assert repr(parse_value(kind, *texts)) == repr(expected)


@pytest.mark.parametrize(
    ("kind", "texts", "message"),
    [
        ("int", ["2.5"], "p must be a whole number, not '2.5'"),
        ("int", ["none"], "whole number"),
        ("float", ["nan"], "must be a number"),
        ("bool", ["maybe"], "true or false"),
        ("dict", ["[1]"], "JSON object"),
        ("dict", ['{"a": NaN}'], "JSON object"),
        ("list[float]", ["1,two"], "not 'two'"),
        ("str", ["a", "b"], "takes one value"),
    ],
)
def test_parse_values_rejects_wrong_type(kind, texts, message):
    with pytest.raises(al.InputError, match=message):
        parse_value(kind, *texts)


@given(st.text())
def test_write_cell_round_trips_any_string(text):
    cell = write_cell([Parameter("x", "str", "", "the column")], {"x": text})
    assert read_cell(cell) == {"x": Parameter("x", "str", text, "the column")}


def test_reader_options_match_read_table_signature():
    assert {"path", *READER_OPTIONS} == set(inspect.signature(al.read_table).parameters)
