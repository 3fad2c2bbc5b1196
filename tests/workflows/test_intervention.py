import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure

import analysis_lib as al

TIME = np.arange(60)
IS_TREATED = TIME >= 36
ELAPSED = IS_TREATED * (TIME - 36)
LAW_START = "1983-02-01"


def make_table(mean, noise=1.0, **columns):
    y = mean + noise * np.random.default_rng(0).normal(size=len(TIME))
    return pd.DataFrame({"t": TIME, "y": y, **columns})


def analyse_table(table, formula="y ~ t", **options):
    return al.analyse_intervention(formula, table, **{"start": 36} | options)


@pytest.fixture(scope="module")
def seatbelts():
    return al.load_dataset("seatbelts")


@pytest.fixture(scope="module")
def law(seatbelts):
    return al.analyse_intervention("log(drivers) ~ month", seatbelts, start=LAW_START)


def test_seatbelt_effects_are_close_to_r_arima(law, seatbelts):
    level_only = analyse_table(
        seatbelts, "log(drivers) ~ month", start=LAW_START, slope_change=False
    )
    references = [
        (law.effects.iloc[0], -0.245, 0.055),
        (law.effects.iloc[1] * 365.25, 0.084, 0.052),
        (level_only.effects.iloc[0], -0.198, 0.051),
    ]
    # Averaging over error models moves an estimate slightly, and widens its interval.
    for effect, estimate, error in references:
        assert effect["estimate"] == pytest.approx(estimate, abs=error / 2)
        assert (effect["high"] - effect["low"]) / 3.92 == pytest.approx(error, rel=0.2)
    assert list(level_only.effects.index) == ["level_change"]
    assert (law.verdict, law.n_before, law.n_after, law.period) == ("level", 169, 23, 365.25)


def test_exact_line_gives_closed_form_effects_with_start_row_treated():
    result = analyse_table(make_table(14 + TIME - 10 * IS_TREATED + 0.5 * ELAPSED, noise=0))

    assert result.effects["estimate"].tolist() == pytest.approx([-10, 0.5])
    assert result.percent_effects["estimate"].tolist() == pytest.approx([-20, 1])
    assert result.estimates["estimate"].tolist() == pytest.approx([36, 50, 1, 1.5, 0.5, -10])
    total, baseline = -240 + 0.5 * ELAPSED.sum(), (14 + TIME[36:]).sum()
    assert result.cumulative_effect["estimate"].tolist() == pytest.approx(
        [total, 100 * total / baseline]
    )
    assert result.compute_cumulative_effect(37).iloc[0, 0] == pytest.approx(-19.5)
    assert result.counterfactual["counterfactual"].to_numpy() == pytest.approx(14 + TIME)
    assert result.verdict == "unclear"
    assert "perfect" in str(result)


@pytest.mark.parametrize("response", ["log10(y)", "log2(y)", "log(y, 10)", "I(log(y))"])
def test_percentages_do_not_depend_on_logarithm_base(response):
    table = make_table(5 + np.log(0.8) * IS_TREATED, noise=0.01).eval("y = exp(y)")
    expected = analyse_table(table, "log(y) ~ t")
    result = analyse_table(table, f"{response} ~ t")

    assert expected.percent_effects.iloc[0, 0] == pytest.approx(-20, abs=1)
    assert expected.absolute_effects.iloc[0, 0] == pytest.approx(-0.2 * np.exp(5), rel=0.06)
    for name in ("percent_effects", "absolute_effects", "cumulative_effect"):
        pd.testing.assert_frame_equal(getattr(result, name), getattr(expected, name), rtol=1e-3)


@pytest.mark.parametrize(("formula", "mean"), [("sqrt(y) ~ t", 50), ("y ~ t", 0)])
def test_percentages_are_undefined_without_positive_ratio_scale(formula, mean):
    result = analyse_table(make_table(mean + 3 * IS_TREATED), formula)
    assert result.percent_effects.isna().all(axis=None)
    assert "Percentages need" in str(result).replace("\n", " ")


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_family_effects_match_statsmodels(family):
    rng, sizes = np.random.default_rng(1), 4000 + 100 * TIME
    counts = rng.binomial(sizes, np.where(IS_TREATED, 0.3, 0.4))
    matrix = np.column_stack([np.ones(60), TIME, IS_TREATED, ELAPSED])
    if family == "poisson":
        reference = sm.GLM(counts, matrix, sm.families.Poisson(), exposure=sizes).fit()
    else:
        reference = sm.GLM(np.c_[counts, sizes - counts], matrix, sm.families.Binomial()).fit()
    size_option = {"exposure" if family == "poisson" else "trials": "size"}
    table = pd.DataFrame({"t": TIME, "y": counts, "size": sizes})
    result = analyse_table(table, family=family, **size_option)

    errors = (result.effects["estimate"] - reference.params[2:]) / reference.bse[2:]
    assert errors.abs().max() < 0.5
    for table, truth in [
        (result.percent_effects, -25),
        (result.absolute_effects, -0.1),
        (result.cumulative_effect, -0.1 * sizes[36:].sum()),
    ]:
        assert table["low"].iloc[0] < truth < table["high"].iloc[0] < 0.8 * truth


def test_phase_in_rows_do_not_affect_estimates():
    table = make_table(20 - 5.0 * IS_TREATED + ELAPSED)
    corrupted = table.assign(y=table["y"].mask(table["t"].between(36, 39), 99))
    result = analyse_table(corrupted, phase_in=4)
    expected = analyse_table(table.query("not 36 <= t <= 39"), start=40)

    pd.testing.assert_frame_equal(result.effects, expected.effects)
    pd.testing.assert_frame_equal(result.cumulative_effect, expected.cumulative_effect)
    assert (result.nobs, result.counterfactual["fitted"].isna().sum()) == (56, 4)


def test_control_equals_analysis_of_difference():
    other = 50 - 5 * IS_TREATED + np.random.default_rng(2).normal(size=60)
    table = make_table(60 - 8 * IS_TREATED, z=np.cos(TIME**2), **{"other town": other})
    table.loc[0, "other town"] = table.loc[7, "y"] = np.nan
    result = analyse_table(table[::-1], "log(y) ~ t + z", control="other town")
    expected = analyse_table(table, "log(y / `other town`) ~ t + z")

    pd.testing.assert_frame_equal(result.effects, expected.effects, rtol=1e-6)
    assert result.n_dropped == 2
    assert result.counterfactual["counterfactual"].iloc[-12:].mean() == pytest.approx(54, abs=2)


def test_poisson_control_uses_its_own_exposure():
    rng, sizes = np.random.default_rng(3), np.where(IS_TREATED, 8000, 4000)
    rates = np.where(IS_TREATED, 0.5, 1)
    table = pd.DataFrame({"t": TIME, "y": rng.poisson(3000 * rates * 0.8**IS_TREATED), "n": 3000})
    table = table.assign(other=rng.poisson(sizes * rates), m=sizes)
    result = analyse_table(table, family="poisson", exposure="n", control="other", control_size="m")

    _, low, high = result.percent_effects.iloc[0]
    assert -26 < low < -20 < high < -14


def test_effects_are_invariant_to_row_order_and_time_units():
    table = make_table(20 + 3 * IS_TREATED + 0.2 * ELAPSED)
    expected = analyse_table(table, period=None).effects
    dated = table.assign(t=pd.date_range("2020-01-06", periods=60, freq="7D", tz="UTC"))
    result = analyse_table(dated.sample(frac=1, random_state=0), start="2020-09-14", period=None)
    years = analyse_table(table.assign(t=2000 + TIME / 12), start=2003.001, period=None)

    assert result.effects["low"].mul([1, 7]).tolist() == pytest.approx(expected["low"].tolist())
    assert years.effects["low"].div([1, 12]).tolist() == pytest.approx(expected["low"].tolist())


def test_long_series_with_short_follow_up_keeps_its_slope_change():
    time = np.arange(3000)
    y = 8 * (time >= 2995) + 3 * np.maximum(time - 2995, 0)
    table = pd.DataFrame({"t": time, "y": y + np.random.default_rng(4).normal(size=3000)})
    effects = analyse_table(table, start=2995, period=None).effects

    assert ((effects["low"] < [8, 3]) & (effects["high"] > [8, 3]) & (effects["low"] > 0)).all()


def test_band_excludes_fitted_value_where_effect_is_significant(law):
    first = law.counterfactual.loc[LAW_START]
    ratios = np.log(first["fitted"] / first[["counterfactual", "high", "low"]])
    assert ratios.tolist() == pytest.approx(law.effects.iloc[0, :3].tolist())


def test_placebo_uses_untreated_rows_and_flags_earlier_change():
    table = make_table(20 + 9 * IS_TREATED)
    result = analyse_table(table, period=None)
    expected = analyse_table(table[:24], start=12, period=None)
    earlier = analyse_table(make_table(20 + 9 * (TIME >= 24)))

    first = result.placebo.iloc[0]
    assert first.tolist() == pytest.approx([12, *expected.effects.iloc[0, :3], expected.pvalue])
    assert (result.has_placebo_effect, earlier.has_placebo_effect) == (False, True)
    assert "placebo check fails" in str(earlier)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": 60}, "outside the data: 't' runs from 0 to 59"),
        ({"start": 2}, "leaves 2 values of 't' before"),
        ({"start": 58}, "and 2 from it on"),
        ({"phase_in": 99}, "0 after phase_in=99"),
        ({"phase_in": -1}, "phase_in must be"),
        ({"start": None}, "start must be one value"),
        ({"start": [20, 30]}, "start must be one value"),
        ({"start": "2020-01-01"}, "start must be given as numbers"),
        ({"control": "y"}, "already in the formula"),
        ({"control": "absent"}, "absent"),
        ({"control_size": "t"}, "needs control="),
        ({"period": "yearly"}, "period must be"),
    ],
)
def test_invalid_argument_raises_input_error(options, message):
    with pytest.raises(al.InputError, match=message):
        analyse_table(make_table(20), **options)


@pytest.mark.parametrize("kind", ["trend", "series", "placebo"])
def test_shortest_series_is_exported_described_and_drawn(kind):
    result = analyse_table(make_table(20)[33:40], phase_in=1)

    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["placebo"] == []
    assert "excluded as a phase-in" in result.describe_methods()
    assert "No placebo check" in str(result)
    assert result.plot(Figure().subplots(), kind=kind).get_xlabel() == "t"


def test_seasonal_cycle_keeps_every_monthly_harmonic():
    result = analyse_table(make_table(20 + 4 * np.sin(2 * np.pi * TIME / 12)), period=12)
    assert "period 12 (11 Fourier terms)" in result.describe_methods()
    # 15 coefficients need a placebo window of 30 rows, of which the last 12 are the follow-up.
    assert result.placebo["start"].min() == 18
    assert not result.has_placebo_effect


def test_stored_study_meets_error_rate_targets():
    study = al.load_study("intervention")

    assert study["false_positives"].max() <= 0.08
    assert study.filter(like="coverage").min(axis=None) >= 0.92


def test_start_may_be_period():
    months = al.load_dataset("seatbelts")
    months["month"] = pd.PeriodIndex(months["month"], freq="M")
    result = al.analyse_intervention("drivers ~ month", months, start=pd.Period("1983-02"))
    assert (result.start, result.n_after) == (pd.Timestamp("1983-02-01"), 23)
