"""A formula means what an R user expects, or is refused; a column's name is never code."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import analysis_lib as al
from analysis_lib.data.design import build_design
from analysis_lib.data.formula import parse_formula


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(z^2)", lambda t: t.z**2),
        ("I(z**2)", lambda t: t.z**2),
        ("{z**2}", lambda t: t.z**2),
        ("I(2 * z^2 + 1)", lambda t: 2 * t.z**2 + 1),
        ("I(-z^2)", lambda t: -(t.z**2)),
        ("I(z * z)", lambda t: t.z**2),
        ("I(dose^15)", lambda t: t.dose.astype(float) ** 15),
        ("np.log(dose)", lambda t: np.log(t.dose)),
        ("hinge(z, 0.5)", lambda t: (t.z - 0.5).clip(lower=0)),
        ("I(site == 'bay')", lambda t: t.site == "bay"),
        ("log(dose, 10)", lambda t: np.log10(t.dose)),
        ("log(x, dose)", lambda t: np.log(t.x) / np.log(t.dose)),
        ("log(dose, base=2)", lambda t: np.log2(t.dose)),
        ("I((dose > 10) + (dose > 20))", lambda t: np.log2(t.dose / 10)),
        ("exp(dose > 10)", lambda t: np.exp(1.0 * (t.dose > 10))),
        ("I((dose > 10) & (z > 0))", lambda t: (t.dose > 10) & (t.z > 0)),
        ("x:z", lambda t: t.x * t.z),
        ("Q('z')", lambda t: t.z),
        ("Z", lambda t: t.z),
    ],
)
def test_terms_evaluate_as_arithmetic(table, term, expected):
    design = build_design(f"y ~ x + {term}", table)
    np.testing.assert_allclose(design.covariates[:, 0], expected(table), rtol=1e-14)


def test_response_and_x_accept_expressions(table):
    design = build_design("I(y - z) ~ log(x)", table)
    np.testing.assert_allclose(design.y, table.y - table.z)
    np.testing.assert_allclose(design.axis.decode_all(design.x), np.log(table.x))
    assert (design.response, design.axis.name) == ("I(y - z)", "log(x)")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + x**2", r"bare power.*I\(x\^2\)"),
        ("y ~ x^2", "bare power"),
        ("y ~ (x + z)^2", "bare power"),
        ("y ~ x + x*x", r"not arithmetic.*I\(\)"),
        ("y - z ~ x", "not arithmetic"),
        ("y + 1 ~ x", "not arithmetic"),
        ("y / z ~ x", "not arithmetic"),
        ("y", "needs one '~'"),
        ("y ~ x ~ z", "needs one '~'"),
        (None, "needs one '~'"),
        ("~ x", "one response"),
        ("y ~ x + y", "on both sides"),
        ("y ~ x +", "not a valid part"),
        ("y ~ 1", "first term.*must be the x that bends"),
        ("y ~ x:z + x", "first term"),
        ("y ~ depth", "no column 'depth'. The columns are 'x', 'y'"),
        ("y ~ x + (1 | site)", "use fit_mixed"),
        ("y ~ x + flow (m3)", "no function 'flow'.*backticks"),
        ("y ~ x + $z", "Unexpected '\\$'.*backticks"),
        ("y ~ x + log(site)", r"cannot be evaluated.*log\(site\)"),
        ("y ~ log(x - 1)", r"'log\(x - 1\)' is infinite or undefined in row 0"),
        ("y ~ poly(x, 2)", "2 columns where one is needed"),
        ("y ~ x + I(z - z[0])", "each row from that row's own values"),
        ("y ~ x + log(dose[::-1])", "each row from that row's own values"),
        ("y ~ x + scale(z, center=dose)", "column as an option"),
        ("y ~ x + sqrt(dose, z)", "cannot be evaluated"),
        ("y ~ x + maximum(dose, z, x)", "cannot be evaluated"),
        ("y ~ x + bs(dose, knots=[50])", "strictly between 10 and 40"),
        ("y ~ x + I(open('f'))", "no function 'open'"),
        ("y ~ x + I((z).real)", r"Unexpected '\.'"),
    ],
)
def test_invalid_formula_raises_input_error(table, formula, message):
    with pytest.raises(al.InputError, match=message):
        build_design(formula, table)


@pytest.mark.parametrize(
    "name",
    ["flow (m3/s)", "a`b\\", "y ~ x", "print(1)", "I", "class", "True", "größe", "_column0_", 2020],
)
def test_quoted_column_name_gives_identical_fit(table, name):
    plain = al.fit_piecewise("y ~ x + site", table, knots=9)
    for old in "x", "y", "site":
        names = [name if column == old else column for column in ("y", "x", "site")]
        renamed = table.rename(columns={old: name})
        fit = al.fit_piecewise(al.make_formula(*names), renamed, knots=9)
        np.testing.assert_array_equal(fit.predict(renamed), plain.predict(table))
        assert fit.params.index[[1, -1]].tolist() == [str(names[1]), f"{names[2]}[T.weir]"]


@given(st.text(), st.text())
def test_column_names_round_trip_through_formula(y, x):
    assume(y != x)
    response, predictors = parse_formula(al.make_formula(y, x), [x, y])
    assert (response.columns, predictors.columns) == ([y], [x])


def test_exact_name_takes_precedence_over_normalized_match():
    assert parse_formula("y ~ Flow", ["y", "flow", "Flow"])[1].columns == ["Flow"]
    assert parse_formula("y ~ `é a`", ["y", "E\u0301  a "])[1].columns == ["E\u0301  a "]
    with pytest.raises(al.InputError, match="could mean any of the columns 'flow', 'Flow'"):
        parse_formula("y ~ FLOW", ["y", "flow", "Flow"])
