"""Columns of every type give the right matrix, for the fitted rows and for new ones."""

import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import patsy
import pytest

import analysis_lib as al
from analysis_lib.data.design import build_design

FORMULA = "y ~ x + z + site + wet + day:z"


@pytest.mark.parametrize(
    "terms",
    [
        "site",
        "C(dose)",
        "C(site, Treatment('weir'))",
        "C(dose > 10)",
        "x * site",
        "z + z:site",
        "dose + z + C(dose):z",
    ],
)
def test_covariate_encoding_matches_patsy(table, terms):
    expected = patsy.dmatrix(f"x + {terms}", table, return_type="dataframe")
    expected = expected.drop(columns=["Intercept", "x"]).to_numpy()
    actual = build_design(f"y ~ x + {terms}", table).covariates
    assert sorted(actual.T.tolist()) == sorted(expected.T.tolist())


def test_reference_level_is_first_observed_category(table):
    order = pd.CategoricalDtype(["unused", "weir", "mill", "bay"])
    design = build_design("y ~ x + site", table.astype({"site": order}))
    assert design.covariate_names == ("site[T.mill]", "site[T.bay]")


def convert_to_arrow(table):
    pytest.importorskip("pyarrow")
    return table.convert_dtypes(dtype_backend="pyarrow").astype({"day": "date32[pyarrow]"})


STORAGE = {
    "nullable": lambda t: t.convert_dtypes(),
    "arrow": convert_to_arrow,
    "objects": lambda t: t.astype(object),
    "categories": lambda t: t.astype(dict.fromkeys(["x", "y", "site"], "category")),
    "padded x": lambda t: t.assign(x=pd.Categorical(t.x.map("{:03}".format))),
    "small integers": lambda t: t.astype({"x": "UInt8"}),
    "decimals": lambda t: t.assign(x=t.x.map(Decimal), z=t.z.map(Decimal)),
    "ISO text": lambda t: t.assign(day=t.day.astype(str)),
    "date objects": lambda t: t.assign(day=t.day.dt.date),
    "periods": lambda t: t.assign(day=t.day.dt.to_period("D")),
    "time zone": lambda t: t.assign(day=t.day.dt.tz_localize("Asia/Tokyo")),
    "repeated index": lambda t: t.set_axis([7] * len(t)),
    "nested index": lambda t: t.set_index(["dose", "site"], drop=False),
}


@pytest.mark.parametrize("store", STORAGE.values(), ids=STORAGE)
def test_fit_is_invariant_to_column_dtype(table, store):
    stored = store(table)
    for row, name in enumerate(["x", "y", "site", "day"]):
        stored[name] = stored[name].mask(np.arange(24) == row)
    fit, expected = (al.fit_piecewise(FORMULA, data, knots=9) for data in (stored, table[4:]))
    assert fit.n_dropped == 4
    pd.testing.assert_series_equal(fit.params, expected.params, rtol=1e-12)
    np.testing.assert_allclose(fit.predict(table), expected.predict(table), rtol=1e-10)
    assert np.isnan(fit.predict(stored)).nonzero()[0].tolist() == [0, 2, 3]


@pytest.mark.parametrize("term", ["site", "dose", "poly(z, 2)", "scale(z)", "bs(z, df=4)", "z:day"])
def test_single_new_row_uses_fitted_encoding(table, term):
    fit = al.fit_piecewise(f"y ~ x + {term}", table.astype({"dose": "category"}), knots=9)
    reordered = table.astype({"site": pd.CategoricalDtype(["weir", "sea", "mill", "bay"])})
    for new in table, reordered:
        assert fit.predict(new[14:15]) == pytest.approx(fit.predict()[14:15])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"site": "sea"}, "did not include the category 'sea'"),
        ({"site": 2}, "did not include the category 2"),
        ({"z": "high"}, "'z' must hold numbers.*'high' in row 0"),
        ({"z": pd.Timestamp("2020")}, "'z' must hold numbers, as it did"),
        ({"day": 3.0}, "'day' must hold dates, as it did"),
        ({"x": pd.Timestamp("2020")}, "x must be given as numbers"),
    ],
)
def test_new_rows_of_different_dtype_are_rejected(table, change, message):
    with pytest.raises(al.InputError, match=message):
        al.fit_piecewise(FORMULA, table, knots=9).predict(table.assign(**change))


def replace_cell(column, value):
    return column.astype(object).mask(column.index == 5, value)


@pytest.mark.parametrize(
    ("name", "corrupt", "message"),
    [
        ("x", lambda c: c * 0, "'x' is constant"),
        ("y", lambda c: c * 0, "'y' is constant"),
        ("z", lambda c: c * 0 + 3, "'z' is constant"),
        ("site", lambda c: "bay", "'site' is constant"),
        ("x", lambda c: replace_cell(c, "six"), "'x' must hold numbers.*'six' in row 5"),
        ("y", lambda c: c.astype(str), "'y' must hold numbers.*stored as text"),
        ("z", lambda c: replace_cell(c, "<0.1"), r"'<0.1' in row 5.*write C\(z\)"),
        ("x", lambda c: replace_cell(c, np.inf), "'x' is infinite in row 5"),
        ("y", lambda c: replace_cell(c, -np.inf).astype(float), "'y' is infinite in row 5"),
        ("z", lambda c: np.nan, "'z' has no values"),
        ("x", lambda c: pd.to_timedelta(c, "D"), "'x' holds timedelta"),
        ("y", lambda c: pd.to_datetime(c.index), "response 'y' holds dates"),
        ("day", lambda c: replace_cell(c.astype(str), "2021-02-30"), "cannot be read as dates"),
    ],
)
def test_invalid_column_error_names_column(table, name, corrupt, message):
    table[name] = corrupt(table[name])
    with pytest.raises(ValueError, match=message):
        al.fit_piecewise(FORMULA, table, knots=9)


def test_too_many_levels_raise_input_error():
    rows = np.arange(1500)
    data = {"x": rows, "y": rows % 7, "id": [f"s{row}" for row in rows]}
    with pytest.raises(al.InputError, match="'id' has 1,500 categories, and the limit is 1,000"):
        build_design("y ~ x + id", data)


@pytest.mark.parametrize("dtype", [bool, object, "boolean"])
@pytest.mark.parametrize("terms", ["x + wet", "x + z:wet", "0 + x + wet", "x + site:wet"])
def test_boolean_column_spans_same_columns_as_labels(table, terms, dtype):
    labelled = table.assign(wet=table["wet"].map({False: "no", True: "yes"}))
    design = build_design(f"y ~ {terms}", table.astype({"wet": dtype}))
    expected = build_design(f"y ~ {terms}", labelled).covariates
    np.testing.assert_array_equal(design.covariates, expected)
    np.testing.assert_array_equal(design.encode_new(table[3:4])[1], expected[3:4])


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("wet", ("wet",)),
        ("z:wet", ("z:wet[False]", "z:wet[True]")),
        ("I(dose > 10):z", ("I(dose > 10)[False]:z", "I(dose > 10)[True]:z")),
        ("wet + I(wet * z)", ("wet", "I(wet * z)")),
        ("I((dose > 10) + (dose > 20))", ("I((dose > 10) + (dose > 20))",)),
    ],
)
def test_logical_values_give_columns_of_r_model_matrix(table, terms, expected):
    assert build_design(f"y ~ x + {terms}", table).covariate_names == expected


def test_logical_response_and_x_stay_numeric(table):
    design = build_design("I(y > 0) ~ 0 + I(x > 9) + z", table)
    np.testing.assert_array_equal(design.restore_row_order(design.y), table["y"] > 0)
    assert design.covariate_names == ("z",)


def test_spline_basis_is_independent_of_knot_order(table):
    knots = [0.4, -0.5, 0.1]
    expected = patsy.bs(table["z"], knots=sorted(knots))
    np.testing.assert_allclose(
        build_design(f"y ~ x + bs(z, knots={knots})", table).covariates, expected
    )


@pytest.mark.parametrize(
    "terms", ["g", "C(k)", "C(k + 1)", "a:b", "poly(z, 900)", "bs(z, df=900)", "a:poly(z, 30)"]
)
def test_oversized_model_matrix_is_rejected_before_allocation(terms):
    rows = np.arange(100_000)
    data = {"x": rows, "y": rows % 7, "z": np.sqrt(rows), "k": rows % 999}
    data |= {n: pd.Categorical(rows % k) for n, k in {"g": 999, "a": 29, "b": 31}.items()}
    tracemalloc.start()
    with pytest.raises(al.InputError, match=r"100,000 rows by about [\d,]+ columns"):
        build_design(f"y ~ x + {terms}", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


@pytest.mark.parametrize("factor", ["site", "wet", "dose", "z"])
def test_interaction_with_unix_seconds_equals_that_with_elapsed_seconds(table, factor):
    formula, shifted = f"y ~ x * {factor}", table.assign(x=table["x"] + 1_700_000_000)
    expected = al.fit_piecewise(formula, table, knots=[]).predict()
    actual = al.fit_piecewise(formula, shifted, knots=[]).predict()
    np.testing.assert_allclose(actual, expected, atol=1e-5)
