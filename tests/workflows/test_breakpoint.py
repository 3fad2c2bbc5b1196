"""The verdict, the number of knots, and many groups at once."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.multitest import multipletests

import analysis_lib as al
from benchmarks.studies._noise import draw_errors, draw_x
from benchmarks.studies.verdicts import draw_mean


def simulate_table(rng, mean, n=80, sd=1.0):
    x = np.linspace(0, 10, n)
    return pd.DataFrame({"x": x, "y": mean(x) + sd * rng.normal(size=n)})


def run_analysis(data, formula="y ~ x", **options):
    return al.analyse_breakpoint(formula, data, **{"n_resamples": 399, "rng": 1} | options)


def compute_zigzag(x):
    return np.interp(x, [0, 3, 7, 10], [0, 8, 0, 8])


@pytest.mark.parametrize("truth", ["line", "bend", "step", "curve"])
def test_verdict_identifies_clear_shape(truth):
    rng, analyses = np.random.default_rng(1), []
    for _ in range(25):
        x = draw_x(rng, 40, "uneven")
        y = draw_mean(rng, x, truth, "clear")[0] + draw_errors(rng, x, "normal")
        analyses.append(run_analysis(pd.DataFrame({"x": x, "y": y}), rng=rng))
    # Several bends can imitate a curve, so the verdict may be unclear, but it is seldom wrong.
    assert sum(analysis.best == truth for analysis in analyses) >= 22
    expected = "none" if truth == "line" else truth
    verdicts = [analysis.verdict for analysis in analyses]
    assert verdicts.count(expected) > len(verdicts) / 2
    assert sum(verdict not in (expected, "unclear") for verdict in verdicts) <= 2


def test_verdict_is_unclear_for_weak_bend():
    data = simulate_table(np.random.default_rng(2), lambda x: 0.8 * np.maximum(x - 5, 0))
    analysis = run_analysis(data)
    assert analysis.verdict == "unclear"
    assert {"bend", "curve"} <= set(analysis.plausible)


def test_verdict_finds_two_bends_in_zigzag():
    analysis = run_analysis(simulate_table(np.random.default_rng(3), compute_zigzag, sd=0.3))
    assert analysis.verdict == "bend"
    assert analysis.fit.knots == pytest.approx((3, 7), abs=0.2)


def test_verdict_identifies_logistic_curve():
    data = simulate_table(
        np.random.default_rng(4), lambda x: 10 / (1 + np.exp(-(x - 5) / 0.7)), 120, 0.15
    )
    assert run_analysis(data).verdict == "curve"


EVEN, DOSES = np.linspace(0, 100, 60), np.repeat([0, 1, 3, 10, 30, 100.0], 4)
LOGGED = np.logspace(0, 3, 40)


@pytest.mark.parametrize(
    ("x", "mean", "sd", "verdict", "n_knots"),
    [
        pytest.param(DOSES, 100 * DOSES / (DOSES + 5), 3, "curve", 0, id="dose and response"),
        pytest.param(EVEN, 100 * np.exp(-EVEN / 5), 1, "curve", 0, id="fast decay"),
        pytest.param(EVEN, 100 * EVEN / (EVEN + 3), 0.1, "curve", 0, id="hyperbola"),
        pytest.param(EVEN, np.sqrt(EVEN), 0.03, "curve", 0, id="root"),
        pytest.param(LOGGED, np.log(LOGGED), 0.1, "curve", 0, id="logarithm"),
        pytest.param(EVEN, np.exp(-((EVEN - 40) ** 2) / 128), 0.02, "curve", 0, id="peak"),
        pytest.param(EVEN, np.interp(EVEN, [30, 45, 60], [0, 15, 0]), 0.2, "bend", 3, id="tent"),
        pytest.param(EVEN, EVEN // 34, 0.05, "step", 2, id="stairs"),
        pytest.param(EVEN, EVEN // 34 == 1, 0.15, "step", 2, id="pulse"),
        pytest.param(EVEN[:8], EVEN[:8] > 6, 0.01, "step", 1, id="step in eight rows"),
        pytest.param(EVEN[:6], abs(EVEN[:6] - 4), 0.01, "bend", 1, id="bend in six rows"),
    ],
)
def test_verdict_identifies_low_noise_shapes(x, mean, sd, verdict, n_knots):
    rng = np.random.default_rng(13)
    analyses = [run_analysis({"x": x, "y": mean + rng.normal(0, sd, len(x))}) for _ in range(3)]
    assert [(a.verdict, len(a.fit.knots)) for a in analyses].count((verdict, n_knots)) >= 2
    assert {analysis.verdict for analysis in analyses} <= {verdict, "unclear"}


def test_step_is_located_exactly_in_long_series():
    data = simulate_table(np.random.default_rng(5), lambda x: 12.0 * (x > 6.123), 5000)
    analysis, after = run_analysis(data), np.searchsorted(data["x"], 6.123)
    assert (analysis.verdict, analysis.knot) == ("step", data["x"][after - 1])
    assert analysis.confidence_set == [(data["x"][after - 1], data["x"][after])]


@pytest.mark.parametrize("noise", ["normal", "fanning", "AR(1) 0.7"])
def test_step_set_covers_and_is_narrow(noise):
    rng, x, covered, widths = np.random.default_rng(9), np.linspace(0, 1, 80), [], []
    for _ in range(80):
        data = {"x": x, "y": 2.5 * (x > 0.6) + draw_errors(rng, x, noise)}
        fit = al.find_knots("y ~ x", data, jumps=True)
        gaps = fit.inference.compute_knot_set(0, 0.95)
        covered.append(any(low < 0.6 < high for low, high in gaps))
        widths.append(sum(high - low for low, high in gaps) * 79)
    assert np.mean(covered) >= 0.93
    assert np.median(widths) <= 10


def test_verdict_adjusts_for_confounding_covariate():
    rng = np.random.default_rng(6)
    data = simulate_table(rng, lambda x: x)
    data["z"] = np.maximum(data["x"] - 5, 0) + rng.normal(0, 0.5, len(data))
    data["y"] += 4 * data["z"]
    assert run_analysis(data).verdict != "none"
    assert run_analysis(data, "y ~ x + z").verdict == "none"


def test_analysis_reports_influential_outlier():
    data = simulate_table(np.random.default_rng(7), lambda x: x)
    data.loc[79, "y"] += 15
    analysis = run_analysis(data)
    assert analysis.verdict in ("none", "unclear")
    assert analysis.carried_by == (10, data.loc[79, "y"])
    assert (
        run_analysis(simulate_table(np.random.default_rng(7), lambda x: 3 * abs(x - 5))).carried_by
        is None
    )


def test_plateau_is_contradicted_only_by_sloping_data():
    rng = np.random.default_rng(8)
    flat = run_analysis(simulate_table(rng, lambda x: 4 * np.minimum(x, 5)), shape="line-threshold")
    assert flat.segments["slope"].tolist() == pytest.approx([4, 0], abs=0.3)
    assert not flat.plateau_is_contradicted
    sloping = simulate_table(rng, lambda x: 4 * np.minimum(x, 5) + x)
    freed = run_analysis(sloping, shape="line-threshold")
    assert freed.plateau_is_contradicted
    assert freed.segments["slope"].tolist() == pytest.approx([5, 1], abs=0.4)


def test_contradicted_plateau_gets_free_slopes():
    rising = simulate_table(np.random.default_rng(8), lambda x: 5 * np.maximum(x - 7, 0))
    analysis = run_analysis(rising, shape="line-threshold")
    assert analysis.plateau_is_contradicted
    assert analysis.knot == pytest.approx(7, abs=0.3)
    assert np.isfinite(analysis.segments["slope"]).all()


def test_bend_outside_search_range_stays_plausible():
    data = simulate_table(np.random.default_rng(9), lambda x: 5 * abs(x - 3), sd=0.3)
    analysis = run_analysis(data, search_range=(6, 9))
    assert (analysis.verdict, analysis.knot_is_at_limit) == ("unclear", True)
    assert "bend" in analysis.plausible
    assert not run_analysis(data).knot_is_at_limit


def test_knot_and_set_respect_search_range():
    analysis = run_analysis(
        simulate_table(np.random.default_rng(9), lambda x: abs(x - 5)), search_range=(5.2, 8)
    )
    assert 5.2 <= analysis.knot <= 8
    assert analysis.confidence_set[0][0] == pytest.approx(5.2)


@pytest.mark.parametrize(
    "corners", [[0, 10], [0, 5, 10], [0, 3, 7, 10], [0, 2.5, 5, 7.5, 10]], ids="0123"
)
def test_select_knots_recovers_knot_count(corners):
    rng, heights = np.random.default_rng(10), 10 * (np.arange(len(corners)) % 2)
    tables = (simulate_table(rng, lambda x: np.interp(x, corners, heights)) for _ in range(10))
    chosen = [al.select_knots("y ~ x", data, n_resamples=199, rng=rng) for data in tables]
    assert [selection.n_knots for selection in chosen].count(len(corners) - 2) >= 8
    assert all(len(s.fit.knots) == s.n_knots == s.table.index[-1] for s in chosen)


def test_select_knots_respects_max_knots_and_ar1_errors(load_case):
    data = simulate_table(
        np.random.default_rng(11), lambda x: np.interp(x, [0, 3, 7, 10], [0, 0, 20, 80])
    )
    assert al.select_knots("y ~ x", data, max_knots=1, rng=1).n_knots == 1
    assert al.select_knots("y ~ x", load_case("autocorrelated_line"), rng=1).n_knots == 0
    with pytest.raises(al.InputError, match="max_knots"):
        al.select_knots("y ~ x", data, max_knots=21)


def test_groups_match_separate_analyses_and_statsmodels_adjustment():
    rng = np.random.default_rng(12)
    parts = {
        f"g{i}": simulate_table(rng, lambda x, i=i: 0.25 * i * abs(x - 5), 30) for i in range(5)
    }
    data = pd.concat(parts | {"short": parts["g0"][:3]}, names=["site"]).reset_index(0)
    data = pd.concat([data, parts["g0"][:2]]).sample(frac=1, random_state=0)
    results = al.analyse_groups("y ~ x", data, by="site", n_resamples=399, rng=1).table
    for name, part in parts.items():
        alone = run_analysis(part).summary
        assert results.loc[name, list(alone)].tolist() == list(alone.values())
    assert "Too few points" in results.loc["short", "error"]
    assert results.iloc[-1][["n_dropped", "error"]].tolist() == [2, "These rows have no group."]
    for column, method in (("pvalue_adjusted", "fdr_bh"), ("pvalue_holm", "holm")):
        expected = multipletests(results["pvalue_any_change"][:5], method=method)[1]
        np.testing.assert_allclose(results[column][:5], expected)


def test_analyse_groups_raises_if_all_groups_fail(load_case):
    data = load_case("straight_line").assign(y="text", site=[1, 2] * 20)
    with pytest.raises(al.InputError, match="No group of 'site'"):
        al.analyse_groups("y ~ x", data, by="site")


def test_results_print_and_plot(load_case):
    data = load_case("missing_values").assign(site="<b>")
    groups = al.analyse_groups("y ~ x", data, by="site", rng=1)
    for result in (run_analysis(data), al.select_knots("y ~ x", data, rng=1), groups):
        assert "10.69" in repr(result)
        assert result.plot().has_data()
    assert "<b>" not in groups._repr_html_()
