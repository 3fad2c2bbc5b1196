"""analyse_rates against brute force, statsmodels and invariances."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import analysis_lib as al

YEARS = np.arange(1990, 2020)


def simulate_counts(mean=2000, knots=(2004,), slopes=(0.02, -0.03), seed=0):
    changes = np.diff(slopes) @ (YEARS - np.array(knots)[:, None]).clip(0)
    expected = mean * np.exp(slopes[0] * (YEARS - YEARS[0]) + changes)
    population = np.linspace(1e6, 2e6, len(YEARS))
    cases = np.random.default_rng(seed).poisson(expected * population / 1e6)
    table = pd.DataFrame({"year": YEARS, "cases": cases, "population": population})
    return table.assign(rate=1e5 * cases / population, se=1e5 * np.sqrt(cases) / population)


def analyse_counts(table, **options):
    return al.analyse_rates("cases ~ year", table, exposure="population", rng=1, **options)


def list_allowed_knots(years, count):
    return [k for k in combinations(years[2:-2], count) if all(np.diff(k) >= 3)]


def build_matrix(years, knots, *covariates):
    hinges = [(years - knot).clip(0) for knot in (years[0], *knots)]
    return np.column_stack([np.ones(len(years)), *hinges, *covariates])


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize("jump", [None, 1999])
def test_knots_match_enumeration_at_joinpoint_spacing(count, jump):
    table = simulate_counts(seed=count).head(20)
    table.loc[[0, 9, 19], "rate"] *= 1.15  # these attract knots to the limits of the spacing
    years, precision = table["year"].to_numpy(), (table["rate"] / table["se"]).to_numpy()
    steps = [years >= jump] if jump else []

    def compute_rss(knots):
        matrix = build_matrix(years, knots, *steps) * precision[:, None]
        return np.linalg.lstsq(matrix, np.log(table["rate"]) * precision)[1].item()

    trend = al.analyse_rates("rate ~ year", table, standard_errors="se", n_knots=count, jump=jump)
    allowed = [k for k in list_allowed_knots(years, count) if not (jump and jump - 1 in k)]
    assert trend.knots == min(allowed, key=compute_rss)


def test_counts_match_profile_over_statsmodels():

    table = simulate_counts(mean=2, seed=3).head(14)
    years = table["year"].to_numpy()
    options = {"family": sm.families.Poisson(), "exposure": table["population"]}
    fits = {
        knots: sm.GLM(table["cases"], build_matrix(years, knots), **options).fit()
        for knots in list_allowed_knots(years, 2)
    }
    expected = min(fits, key=lambda knots: fits[knots].deviance)
    trend = analyse_counts(table, n_knots=2)

    assert trend.knots == expected
    slopes = np.cumsum(fits[expected].params.to_numpy()[1:])
    np.testing.assert_allclose(trend.segments["apc"], 100 * np.expm1(slopes), rtol=1e-5)


def test_aapc_weights_slopes_by_segment_length():
    trend = analyse_counts(simulate_counts())
    first, second = np.log1p(trend.segments["apc"] / 100)
    average = trend.compute_aapc(2000, 2010)

    assert (trend.knots, trend.trends) == ((2004,), ("rising", "falling"))
    assert average.estimate == pytest.approx(100 * np.expm1(0.4 * first + 0.6 * second))
    assert average.low < 100 * np.expm1(0.4 * 0.02 - 0.6 * 0.03) < average.high
    inside = trend.compute_aapc(start=2012)
    expected = trend.segments.loc[2, ["apc", "low", "high"]].tolist()
    assert [inside.estimate, inside.low, inside.high] == pytest.approx(expected, abs=0.01)
    assert json.loads(json.dumps(trend.to_dict(), allow_nan=False))["aapc"]["start"] == 1990


def test_known_jump_is_estimated_and_kept_out_of_percentages():
    table = simulate_counts()
    factor = np.where(YEARS >= 2010, 1.3, 1)
    recoded = table.assign(rate=table["rate"] * factor, se=table["se"] * factor)
    plain, shifted = (
        al.analyse_rates("rate ~ year", rows, standard_errors="se", jump=2010, n_knots=1)
        for rows in (table, recoded)
    )

    pd.testing.assert_frame_equal(plain.segments, shifted.segments, rtol=1e-4)
    assert shifted.aapc.estimate == pytest.approx(plain.aapc.estimate)
    assert shifted.jumps["low"].item() < 1.3 < shifted.jumps["high"].item()
    np.testing.assert_allclose(shifted.fitted["fitted"], plain.fitted["fitted"] * factor)
    undeclared = al.analyse_rates("rate ~ year", recoded, standard_errors="se", rng=1)
    assert (undeclared.best, undeclared.step_positions) == ("step", (2010,))


def test_excluded_year_equals_removed_row_even_if_invalid():
    table = simulate_counts()
    table.loc[YEARS == 2015, "rate"] = 0
    excluded = al.analyse_rates("rate ~ year", table, exclude=2015, n_knots=1)
    removed = al.analyse_rates("rate ~ year", table[YEARS != 2015], n_knots=1)

    pd.testing.assert_frame_equal(excluded.estimates, removed.estimates)
    assert (excluded.excluded, excluded.nobs, excluded.n_dropped) == ((2015,), 29, 0)


def test_dates_give_percentages_per_year():
    table = simulate_counts()
    dated = table.assign(year=pd.to_datetime(YEARS.astype(str))).sample(frac=1, random_state=0)
    expected, trend = (analyse_counts(t, n_knots=1, exclude=2015) for t in (table, dated))

    assert trend.knots == (pd.Timestamp("2004-01-01"),)
    columns = ["apc", "low", "high"]
    np.testing.assert_allclose(trend.segments[columns], expected.segments[columns], atol=0.02)
    assert "2004–2019" in repr(trend)


def test_monthly_counts_allow_for_seasons():
    months = pd.date_range("2010-01-01", periods=96, freq="MS")
    time = np.arange(96) / 12
    cases = np.random.default_rng(0).poisson(
        300 * np.exp(0.05 * time + np.cos(2 * np.pi * time) / 3)
    )
    trend = al.analyse_rates("cases ~ month", {"month": months, "cases": cases}, exposure=1, rng=1)

    assert (trend.n_knots, "seasonal" in trend.error_model) == (0, True)
    assert trend.aapc.low < 100 * np.expm1(0.05) < trend.aapc.high


def test_covariate_removes_shift_in_population_mix():
    old_share = np.linspace(0.1, 0.5, len(YEARS))
    table = pd.DataFrame(
        {"year": np.tile(YEARS, 2), "age": np.repeat(["young", "old"], len(YEARS))}
    )
    table["population"] = 1e6 * np.append(1 - old_share, old_share)
    risk = np.where(table["age"] == "old", 1e-2, 1e-3)
    table["cases"] = np.random.default_rng(0).poisson(risk * table["population"])
    trend = al.analyse_rates("cases ~ year + age", table, exposure="population", rng=1)

    assert (trend.n_knots, trend.trends) == (0, ("no clear trend",))
    np.testing.assert_allclose(trend.fitted["observed"], trend.fitted["fitted"], rtol=0.07)


@pytest.mark.parametrize("knots", [(), (2000,), (1997, 2010)])
def test_noiseless_rates_give_exact_knots(knots):
    slopes = [0.02, -0.05, 0.07][: len(knots) + 1]
    rate = np.exp(build_matrix(YEARS, knots) @ [3, *slopes])
    trend = al.analyse_rates("rate ~ year", {"year": YEARS, "rate": rate}, rng=1)

    assert trend.knots == knots
    np.testing.assert_allclose(trend.segments["apc"], 100 * np.expm1(np.cumsum(slopes)))
    assert "perfect" in repr(trend)


@pytest.mark.parametrize(("row_count", "limit"), [(3, 0), (6, 0), (7, 1), (12, 2)])
def test_short_series_limit_number_of_knots(row_count, limit):
    trend = analyse_counts(simulate_counts().head(row_count))

    assert (trend.max_knots, trend.n_knots) == (limit, 0)
    assert trend.aapc.low < 2.02 < trend.aapc.high
    assert repr(trend).startswith("cases ~ year: no joinpoint")


def test_run_of_zero_counts_has_unbounded_percent_change():
    table = simulate_counts(mean=30)
    table.loc[YEARS > 2014, "cases"] = 0
    trend = analyse_counts(table, n_knots=1)

    assert trend.segments["high"].iloc[-1] == trend.aapc.high == np.inf
    assert np.isfinite(trend.compute_aapc(1990, 2000).high)
    assert "unbounded" in repr(trend)
    json.dumps(trend.to_dict(), allow_nan=False)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("cases ~ year", {"exposure": "population", "standard_errors": "se"}, "not both"),
        ("rate ~ year", {"exposure": "population"}, "leave out exposure="),
        ("log(rate) ~ year", {}, "is a logarithm"),
        ("I(rate - 250) ~ year", {}, "exposure=1"),
        ("rate ~ year + year:se", {}, "no single percent change"),
        ("rate ~ year", {"standard_errors": np.zeros(30)}, "standard_errors is 0"),
        ("rate ~ year", {"exclude": 202}, "exclude has 202"),
        ("rate ~ year", {"jump": 2019}, "on each side"),
        ("rate ~ year", {"n_knots": 10}, "room for at most 9"),
        ("rate ~ year", {"n_knots": 3, "max_knots": 2}, "exceeds max_knots"),
    ],
)
def test_invalid_input_is_rejected(formula, options, message):
    with pytest.raises(al.InputError, match=message):
        al.analyse_rates(formula, simulate_counts(), **options)


@pytest.mark.parametrize(("start", "end"), [(1980, None), (2005, 2005), (2010, 2000)])
def test_aapc_rejects_invalid_period(start, end):
    with pytest.raises(al.InputError, match="start"):
        analyse_counts(simulate_counts(), n_knots=0).compute_aapc(start, end)


def test_groups_match_separate_analyses_and_isolate_failures():
    sites = {"a": simulate_counts(), "b": simulate_counts(seed=1).head(12), "c": simulate_counts()}
    sites["c"].loc[3, "cases"] = -1
    table = pd.concat(sites, names=["site", None]).reset_index("site")
    options = {"by": "site", "exposure": "population", "max_knots": 1, "rng": 1}
    groups = al.analyse_rate_groups("cases ~ year", table, exclude=2015, **options)

    expected = analyse_counts(sites["a"], exclude=2015, max_knots=1).segments
    pd.testing.assert_frame_equal(groups.segments.loc["a"], expected)
    assert groups.table["error"].notna().tolist() == [False, False, True]
    assert groups._repr_html_().count('class="group-page"') == 3
    with pytest.raises(al.InputError, match="matches no row"):
        al.analyse_rate_groups("cases ~ year", table, exclude=215, **options)


def test_counts_that_decline_to_zero_get_no_spurious_joinpoints():
    year, rng = np.arange(30), np.random.default_rng(1)
    for _ in range(3):
        table = {"year": year, "cases": rng.poisson(50 * np.exp(-0.3 * (year - 12).clip(0)))}
        trend = al.analyse_rates("cases ~ year", table, exposure=1, n_resamples=499, rng=1)
        assert trend.knots == pytest.approx((12,), abs=1)


@pytest.mark.parametrize(
    ("formula", "argument"),
    [("cbind(cases, births) ~ age", "trials="), ("cases ~ age + offset(log(births))", "exposure=")],
)
def test_glm_syntax_of_r_names_the_argument_to_use(formula, argument):
    with pytest.raises(al.InputError, match=argument):
        al.analyse_rates(formula, al.load_dataset("down_syndrome"))
