"""Comparisons of piecewise fits: an F test where it is valid, and a reason where it is not."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import analysis_lib as al

CARS = al.load_dataset("mtcars")


def fit_cars(formula="mpg ~ wt", data=CARS, knots=(), **options):
    return al.fit_piecewise(formula, data, knots=knots, **options)


@pytest.mark.parametrize("weights", [None, "qsec"])
def test_sequential_f_tests_match_statsmodels(weights):
    bent = "mpg ~ wt + np.maximum(wt - 3, 0)"
    formulas = ["mpg ~ wt", bent, f"{bent} + I(wt > 3)", f"{bent} + I(wt > 3) + C(cyl)"]
    expected = [
        smf.wls(formula, CARS, weights=CARS.get(weights, 1.0)).fit() for formula in formulas
    ]
    actual = [
        fit_cars(weights=weights),
        fit_cars(knots=3, weights=weights),
        fit_cars(knots=3, jumps=True, weights=weights),
        fit_cars("mpg ~ wt + C(cyl)", knots=3, jumps=True, weights=weights),
    ]
    tests = [expected[i + 1].compare_f_test(expected[i]) for i in range(3)]
    table = al.compare(*actual)
    assert_allclose(table[["F", "pvalue", "df"]][1:], tests, rtol=1e-8)
    assert_allclose(table[["rss", "aic"]], [(model.ssr, model.aic + 2) for model in expected])
    assert_allclose(al.compare(*actual[::-1])["pvalue"][1:], table["pvalue"][:0:-1])


def test_nesting_is_determined_by_column_space():
    expected = smf.ols("mpg ~ hp + wt", CARS).fit()
    table = al.compare(fit_cars(), fit_cars("mpg ~ hp + wt"))
    assert table["pvalue"].iloc[1] == pytest.approx(expected.pvalues["hp"])


EXACT = CARS.assign(mpg=(CARS["wt"] - 3).abs())


@pytest.mark.parametrize(
    ("pair", "note"),
    [
        (lambda: (fit_cars(knots=3), fit_cars(knots=[2.5, 4])), "not nested"),
        (lambda: (fit_cars(knots=3), fit_cars(degree=4)), "not nested"),
        (lambda: (fit_cars(knots=3), fit_cars(knots=3)), "same model"),
        (lambda: (fit_cars(), al.find_knots("mpg ~ wt", CARS)), "searched knot"),
        (lambda: (fit_cars(), al.find_knots("mpg ~ wt", CARS, candidates=[2, 3])), "searched knot"),
        (lambda: (fit_cars(data=EXACT), fit_cars(data=EXACT, knots=3)), "perfect fit"),
    ],
)
def test_invalid_test_is_omitted_with_reason(pair, note):
    row = al.compare(*pair()).iloc[1]
    assert np.isnan([row["F"], row["pvalue"]]).all()
    assert row["note"].startswith(note)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (
            lambda: fit_cars("mpg ~ wt + hp", CARS.assign(hp=CARS["hp"].mask(CARS.index == 3))),
            "different rows.*32 rows.*with 31.*Drop incomplete rows first",
        ),
        (lambda: fit_cars("log(mpg) ~ wt"), "different rows or responses"),
        (lambda: fit_cars(weights="qsec"), "different weights"),
        (lambda: "mpg ~ wt", "compare takes fitted models"),
    ],
)
def test_fits_of_different_observations_are_rejected(other, message):
    with pytest.raises(ValueError, match=message):
        al.compare(fit_cars(), other())
