"""detect_changes on series whose changes are known."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import analysis_lib as al
from analysis_lib.workflows import change_detection


def simulate_mixed_series(seed=0, row_count=200):
    """A step of 8 after 59.0 and a bend of 0.5 at 130, in noise of SD 1."""
    x = np.arange(row_count) * 200 / row_count
    noise = np.random.default_rng(seed).normal(size=row_count)
    return pd.DataFrame({"x": x, "y": 8 * (x > 59) + np.maximum(x - 130, 0) / 2 + noise})


def assert_finds_mixed_changes(result):
    assert list(result.changes["kind"]) == ["step", "bend"]
    assert list(result.changes["position"]) == [pytest.approx(59, abs=1), pytest.approx(130, abs=3)]


@pytest.mark.parametrize(
    ("name", "kind", "expected"),
    [
        ("two_rectangular_pulses", "step", [39, 64, 119, 149]),
        ("six_mean_shifts", "step", [219, 244, 279, 309, 349, 373]),
        ("alternating_steps", "step", [19, 39, 59, 79, 99]),
        ("level_shift", "step", [23]),
        ("ramp_between_plateaus", "bend", [36.276, 66.141]),
        ("two_knots_same_sign", "bend", [93.323, 206.002]),
        ("straight_line", None, []),
        ("autocorrelated_line", None, []),
    ],
)
def test_detect_changes_matches_hard_cases(load_case, name, kind, expected):
    result = al.detect_changes("y ~ x", load_case(name))
    assert list(result.changes["position"]) == pytest.approx(expected, abs=1e-3)
    assert list(result.changes["kind"]) == [kind] * len(expected)
    assert result.period is None


def test_detect_changes_returns_dates_for_dates(load_case):
    result = al.detect_changes("y ~ x", load_case("daily_mean_shift"))
    assert list(result.changes["position"]) == [pd.Timestamp("2022-05-10")]
    assert result.to_dict()["changes"][0]["position"].startswith("2022-05-10")


def test_detect_changes_reports_cycle_instead_of_changes(load_case):
    result = al.detect_changes("y ~ x", load_case("seasonal_daily"))
    assert (result.n_changes, result.period) == (0, pytest.approx(365.25))
    assert al.detect_changes("y ~ x", load_case("seasonal_daily"), period=None).n_changes >= 3


@pytest.mark.parametrize(("period", "row_count"), [(12, 120), (7, 140), (365.25, 1100)])
def test_detect_changes_finds_step_in_seasonal_series(period, row_count):
    x = np.arange(row_count)
    y = 4 * np.sin(2 * np.pi * x / period) + 6 * (x > 0.6 * row_count)
    y += np.random.default_rng(0).normal(size=row_count)
    result = al.detect_changes("y ~ x", {"x": x, "y": y})
    assert (list(result.changes["position"]), result.period) == ([0.6 * row_count], period)


def test_detect_changes_sizes_match_independent_fit():
    data = simulate_mixed_series()
    result = al.detect_changes("y ~ x", data)
    assert_finds_mixed_changes(result)
    x, (step, bend) = data["x"], result.changes["position"]
    matrix = np.column_stack([x > step, (x - step).clip(0), (x - bend).clip(0), x, x**0])
    expected = np.linalg.lstsq(matrix, data["y"])[0]
    np.testing.assert_allclose(result.changes["level_change"], [expected[0], 0])
    np.testing.assert_allclose(result.changes["slope_change"], expected[1:3])
    np.testing.assert_allclose(result.fit.predict(), matrix @ expected, atol=1e-9)
    assert result.fit.searched


@pytest.mark.parametrize("noise", ["normal", "heavy_tailed"])
def test_detect_changes_rarely_reports_change_in_noisy_line(noise):
    # At a true rate of 2%, over 5 of 60 has probability 0.001; at 20%, 5 or fewer has 0.01.
    rng, x, count = np.random.default_rng(0), np.arange(80), 0
    for _ in range(60):
        errors = rng.normal(size=80) if noise == "normal" else rng.standard_t(3, 80)
        y = rng.choice([0, 0.02, 1]) * x + errors
        count += al.detect_changes("y ~ x", {"x": x, "y": y}).n_changes > 0
    assert count <= 5


def test_detect_changes_finds_small_steps_on_steep_trend():
    x = np.arange(150)
    y = 3 * x + 7 * (x // 50) + np.random.default_rng(0).normal(size=150)
    assert list(al.detect_changes("y ~ x", {"x": x, "y": y}).changes["position"]) == [49, 99]


def test_detect_changes_ignores_isolated_outliers():
    data = simulate_mixed_series()
    data.loc[[0, 20, 100, 101, 199], "y"] += 40
    assert_finds_mixed_changes(al.detect_changes("y ~ x", data))


def test_detect_changes_handles_ties_weights_and_covariates():
    rng = np.random.default_rng(1)
    x, z, w = rng.integers(200, size=900), rng.normal(size=900), rng.uniform(0.05, 4, 900)
    y = 8 * (x > 59) + np.maximum(x - 130, 0) / 2 + 30 * z + rng.normal(size=900) / np.sqrt(w)
    data = pd.DataFrame({"x": x, "y": y, "z": z, "w": w})
    result = al.detect_changes("y ~ x + z", data, weights="w")
    assert_finds_mixed_changes(result)
    shuffled = al.detect_changes("y ~ x + z", data.sample(frac=1, random_state=0), weights="w")
    pd.testing.assert_frame_equal(shuffled.changes, result.changes)


def test_detect_changes_uses_replicates_at_few_distinct_x():
    x = np.repeat(np.arange(5.0), 12)
    y = 3 * np.minimum(x, 2) + np.random.default_rng(0).normal(size=60) / 2
    changes = al.detect_changes("y ~ x", {"x": x, "y": y}).changes
    assert list(changes["position"]) == pytest.approx([2], abs=0.1)


def test_detect_changes_is_invariant_to_units():
    data = simulate_mixed_series()
    expected = al.detect_changes("y ~ x", data).changes["position"]
    scaled = data.assign(x=1.6e9 + 61.3 * data["x"], y=5e4 - data["y"] / 1e3)
    actual = al.detect_changes("y ~ x", scaled).changes["position"]
    np.testing.assert_allclose((actual - 1.6e9) / 61.3, expected, atol=1e-5)


def test_detect_changes_locates_changes_in_long_series():
    assert_finds_mixed_changes(al.detect_changes("y ~ x", simulate_mixed_series(row_count=20_000)))


@pytest.mark.parametrize("row_count", [40, 500])
def test_detect_changes_recovers_exact_data(row_count):
    x = np.linspace(0, 10, row_count)
    for y, expected in [(3 * x, []), (np.abs(x - 3.3), [3.3]), (1.0 * (x > x[25]), [x[25]])]:
        changes = al.detect_changes("y ~ x", {"x": x, "y": y}).changes
        assert list(changes["position"]) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("kind", ["auto", "bend", "step"])
@pytest.mark.parametrize("n_changes", [0, 1, 2, 9])
def test_detect_changes_respects_kind_and_n_changes(kind, n_changes):
    result = al.detect_changes("y ~ x", simulate_mixed_series(), kind=kind, n_changes=n_changes)
    assert len(result.changes) == n_changes
    assert kind == "auto" or set(result.changes["kind"]) <= {kind}
    if (kind, n_changes) == ("auto", 2):
        assert_finds_mixed_changes(result)


def test_detect_changes_flags_drift():
    y = np.random.default_rng(0).normal(size=400).cumsum()
    result = al.detect_changes("y ~ x", {"x": np.arange(400), "y": y})
    assert result.is_drifting
    assert "drifts" in repr(result)


def test_detect_changes_flags_reaching_its_limit(load_case, monkeypatch):
    monkeypatch.setattr(change_detection, "MAX_DETECTED_CHANGES", 4)
    result = al.detect_changes("y ~ x", load_case("six_mean_shifts"))
    assert (result.n_changes, result.is_at_limit) == (4, True)


def test_estimates_match_changes_and_cover_truth():
    result = al.detect_changes("y ~ x", simulate_mixed_series())
    rows = result.estimates.loc[["knot 2", "jump 1", "slope change 2"]]
    step, bend = result.changes.to_dict("records")
    expected = [bend["position"], step["level_change"], bend["slope_change"]]
    assert list(rows["estimate"]) == pytest.approx(expected)
    assert ((rows["low"] < [130, 8, 0.5]) & (rows["high"] > [130, 8, 0.5])).all()


def test_result_prints_plots_and_exports():
    result = al.detect_changes("y ~ x", simulate_mixed_series())
    assert repr(result).startswith("1 bend and 1 step in y along x")
    assert "a description, not a test" in repr(result)
    assert "no hypothesis was tested" in result.describe_methods()
    exported = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert exported["changes"] == result.changes.to_dict("records")
    ax = Figure().subplots()
    assert result.plot(ax) is ax
    assert [line.get_xdata()[0] for line in ax.lines[-2:]] == list(result.changes["position"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "jump"}, "kind must be one of"),
        ({"n_changes": -1}, "n_changes must be a whole number from 0 to 100"),
        ({"n_changes": 80}, "n_changes=80"),
        ({"period": "yearly"}, "period must be"),
    ],
)
def test_detect_changes_rejects_invalid_arguments(options, message):
    with pytest.raises(al.InputError, match=message):
        al.detect_changes("y ~ x", simulate_mixed_series(), **options)
