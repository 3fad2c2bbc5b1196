"""compare_knots for independent series."""

import json

import numpy as np
import pandas as pd
import pytest

import analysis_lib as al
from analysis_lib.display import describe_knot_comparison


def simulate_series(knots, changes=(-1, -1), deviations=(0.3, 0.6), row_count=40):
    rng, x, tables = np.random.default_rng(0), np.linspace(0, 20, row_count), []
    for index, (knot, change, deviation) in enumerate(zip(knots, changes, deviations, strict=True)):
        y = 5 * index + 0.5 * x + change * (x - knot).clip(0) + rng.normal(0, deviation, len(x))
        tables.append(pd.DataFrame({"site": "abc"[index], "x": x, "y": y}))
    return pd.concat(tables)


@pytest.mark.parametrize(
    ("knots", "changes", "verdict"),
    [
        ((10, 10), (-1, -1), "no difference"),
        ((10, 10), (-1, -2), "slopes differ"),
        ((8, 12), (-1, -1), "knots differ"),
    ],
)
def test_verdict_separates_knots_from_slopes(knots, changes, verdict):
    comparison = al.compare_knots("y ~ x + site", simulate_series(knots, changes), by="site", rng=1)
    (difference,) = json.loads(json.dumps(comparison.to_dict(), allow_nan=False))["differences"]

    assert comparison.verdict == verdict
    assert difference["low"] < knots[1] - knots[0] < difference["high"]
    widths = comparison.groups["high"] - comparison.groups["low"]
    assert difference["high"] - difference["low"] < widths.sum()


def test_sharp_bends_match_delta_method():
    """With 200 rows and clear bends, two knots are independent normal estimates."""
    table = simulate_series((10, 10.1), row_count=200, deviations=(0.1, 0.2))
    variance = 0
    for _, rows in table.groupby("site"):
        fit, x = al.find_knots("y ~ x", rows), rows["x"].to_numpy()
        is_after = x > fit.knots[0]
        tangent = fit.params["slope change 1"] * is_after
        jacobian = np.column_stack([np.ones(len(x)), x, (x - fit.knots[0]) * is_after, tangent])
        variance += fit.sigma**2 * np.linalg.inv(jacobian.T @ jacobian)[-1, -1]
    difference = al.compare_knots("y ~ x", table, by="site", rng=1).differences.iloc[0]

    # Not knowing that the errors are independent costs a little width.
    ratio = (difference["high"] - difference["low"]) / (2 * 1.96 * np.sqrt(variance))
    assert 0.9 < ratio < 1.25


def test_pvalues_ignore_units_row_order_and_seed():
    table = simulate_series((10, 10.7, 10), (-1, -1, -1), (0.3, 0.6, 0.4))
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(table["x"], "D")
    changed = table.assign(x=dates, y=3 - 100 * table["y"]).sample(frac=1, random_state=0)
    first, second = (
        al.compare_knots("y ~ x", rows, by="site", rng=seed)
        for seed, rows in enumerate([table, changed])
    )

    # The sign of y reverses the draws, which leaves Monte Carlo error.
    assert second.pvalue == pytest.approx(first.pvalue, abs=0.03)
    assert second.pvalue_parallel == pytest.approx(first.pvalue_parallel, abs=0.03)


@pytest.mark.parametrize("argument", ["exposure", "trials", "standard_errors"])
def test_counts_and_rates_are_compared_on_their_link_scale(argument):
    table = simulate_series((8, 12), deviations=(0, 0))
    cases = np.random.default_rng(0).poisson(3000 * np.exp(table["y"] / 10))
    sizes = np.sqrt(cases) if argument == "standard_errors" else np.full(len(table), 1e6)
    comparison = al.compare_knots("y ~ x", table.assign(y=cases), by="site", **{argument: sizes})

    assert comparison.verdict == "knots differ"
    assert comparison.knots.tolist() == pytest.approx([8, 12], abs=0.5)
    assert comparison.estimates["estimate"]["a", "slope 1"] == pytest.approx(0.05, abs=0.005)
    assert len(comparison.plot().get_legend().get_texts()) == 2
    assert "independent" in comparison.describe_methods()


def test_plateau_shape_compares_thresholds():
    table = simulate_series((8, 12), changes=(-0.5, -0.5), deviations=(0.2, 0.3))
    comparison = al.compare_knots("y ~ x", table, by="site", shape="line-threshold", rng=1)
    difference = comparison.differences.iloc[0]

    assert 0 < difference["low"] < 4 < difference["high"]
    assert comparison.pvalue_parallel < 0.01


def test_difference_is_unbounded_if_group_has_no_break():
    comparison = al.compare_knots("y ~ x", simulate_series((10, 10), (-1, 0)), by="site", rng=1)

    assert comparison.differences[["low", "high"]].to_numpy().tolist() == [[-np.inf, np.inf]]


@pytest.mark.parametrize(
    ("query", "options", "message"),
    [
        ("site == 'a' or x < 1", {}, "Where 'site' is 'b': Too few points"),
        ("(site == 'a') == (x < 10)", {}, "do not overlap"),
        ("x >= 0", {"shape": "line-threshold-line"}, "one knot"),
        ("x >= 0", {"standard_errors": "x", "exposure": "x"}, "is for rates"),
    ],
)
def test_invalid_input_is_rejected(query, options, message):
    with pytest.raises(al.InputError, match=message):
        al.compare_knots("y ~ x", simulate_series((5, 15)).query(query), by="site", **options)


def test_finding_keeps_integer_group_labels():
    milk = al.load_dataset("milk_protein").assign(diet=lambda t: t["diet"].factorize(sort=True)[0])
    comparison = al.compare_knots("protein ~ week + (1 | cow)", milk, by="diet")
    assert "knots, 2 less 0, is" in describe_knot_comparison(comparison)
