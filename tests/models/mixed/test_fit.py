import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import analysis_lib as al

REFERENCE = json.loads((Path(__file__).parents[2] / "reference" / "mixed.json").read_text())
SLOPES = "y ~ time + trt + (time | id)"


@pytest.mark.parametrize("criterion", ["ml", "reml"])
@pytest.mark.parametrize("case", REFERENCE, ids=lambda case: case["name"])
def test_fit_matches_lme4(case, criterion):
    fit, expected = (
        al.fit_mixed(case["formula"], case["data"], reml=criterion == "reml"),
        case[criterion],
    )
    # lme4's optimisers stop up to 2e-4 short where a 3 by 3 covariance is singular. The higher
    # log-likelihood is checked against the dense likelihood below.
    assert -1e-6 < fit.loglik - expected["loglik"] < (2e-4 if case["name"] == "7-clear" else 1e-6)
    assert fit.singular == expected["singular"] or case["name"] == "7-clear"
    assert fit.sigma == pytest.approx(expected["sigma"], rel=1e-4)
    se = np.array(list(expected["se"].values()))
    assert_allclose(fit.params / se, np.array(list(expected["fixed"].values())) / se, atol=2e-3)
    assert_allclose(fit.bse, se, rtol=2e-3)


def compute_dense_fit(fit, table, x, columns):
    """Log-likelihood, fixed effects, their errors and fitted values, from the n by n covariance."""
    n, sd = len(table), fit.variances["sd"]
    pairs = [(g, e, e, 1.0) for g, e in sd.index[:-1]]
    for g, a, b, r in fit.correlations.fillna(0).to_numpy():
        pairs += [(g, a, b, r), (g, b, a, r)]
    shared = np.zeros((n, n))
    for group, a, b, r in pairs:
        label = table.groupby(group.split(":")).ngroup().to_numpy()
        same = label[:, None] == label
        shared += same * np.outer(columns[a], columns[b]) * r * sd[group, a] * sd[group, b]
    precision = np.linalg.inv(shared + fit.sigma**2 * np.eye(n))
    information, y = x.T @ precision @ x, table["y"].to_numpy()
    beta = np.linalg.solve(information, x.T @ precision @ y)
    left = y - x @ beta
    deviance = n * np.log(2 * np.pi) - np.linalg.slogdet(precision)[1] + left @ precision @ left
    deviance += fit.reml * np.linalg.slogdet(information / (2 * np.pi))[1]
    errors = np.sqrt(np.diag(np.linalg.inv(information)))
    return -deviance / 2, beta, errors, x @ beta + shared @ precision @ left


@pytest.mark.parametrize("reml", [False, True])
@pytest.mark.parametrize(
    "random",
    [
        "(1 | id)",
        "(time || id)",
        "(time | site/id)",
        "(time | id) + (time | item)",
        "(1 | id) + (1 | item) + (1 | site)",
        "(1 | site) + (1 | site:item) + (0 + time | id)",
    ],
)
def test_fit_matches_dense_covariance_model(simulate_subjects, random, reml):
    table = simulate_subjects(1, 16, rows=(1, 9))
    assert table.groupby("id").size().min() == 1
    fit = al.fit_mixed(f"y ~ time + trt + {random}", table, reml=reml)
    columns = {"Intercept": np.ones(len(table)), "time": table["time"], "trt": table["trt"]}
    loglik, beta, errors, fitted = compute_dense_fit(
        fit, table, np.column_stack([*columns.values()]), columns
    )
    assert fit.loglik == pytest.approx(loglik, abs=1e-8)
    assert_allclose([fit.params, fit.bse], [beta, errors], rtol=1e-8)
    assert_allclose([fit.predict(), fit.predict(table)], [fitted, fitted], atol=1e-8)
    expected_mean = fit.predict(population=True)
    for name, effects in fit.random_effects.items():
        rows = effects.loc[table.set_index(name.split(":")).index]
        expected_mean += sum(rows[effect].to_numpy() * columns[effect] for effect in rows)
    assert_allclose(expected_mean, fitted, atol=1e-8)


def test_loglik_above_lme4_matches_dense_likelihood():
    case = next(case for case in REFERENCE if case["name"] == "7-clear")
    fit, table = al.fit_mixed(case["formula"], case["data"]), pd.DataFrame(case["data"])
    values = [np.ones(len(table)), table["time"], table["time"] ** 2, table["trt"]]
    columns = dict(zip(fit.params.index, values, strict=True))
    assert compute_dense_fit(fit, table, np.column_stack(values), columns)[0] == pytest.approx(
        fit.loglik
    )


@pytest.mark.parametrize("ratio", [1e-2, 1, 1e2, 1e4])
def test_balanced_variances_match_anova_estimates(ratio):
    rng = np.random.default_rng(3)
    y = ratio * rng.normal(size=(9, 1)) + ratio * rng.normal(size=5) + rng.normal(size=(9, 5))
    y += 2 * np.arange(9)[:, None] + np.arange(5)
    table = pd.DataFrame({"y": y.ravel(), "a": np.repeat(range(9), 5), "b": np.tile(range(5), 9)})
    noise = ((y - y.mean(0) - y.mean(1)[:, None] + y.mean()) ** 2).sum() / 32
    expected = [y.mean(1).var(ddof=1) - noise / 5, y.mean(0).var(ddof=1) - noise / 9, noise]
    fit = al.fit_mixed("y ~ (1 | a) + (1 | b)", table)
    assert_allclose(fit.variances["variance"], expected, rtol=1e-5)


def test_fit_converges_to_large_rank_one_covariance(simulate_subjects):
    table, noise = simulate_subjects(8, 12), np.random.default_rng(0).normal(size=(3, 100))
    signal = noise[0, table["id"]] + noise[1, table["id"]] * table["time"] + table["site"] ** 2
    errors = noise[2, : len(table)]
    fits = [
        al.fit_mixed("y ~ time + (time | site/id)", table.assign(y=signal + size * errors))
        for size in (1e-3, 1e-4)
    ]
    assert fits[0].sigma == pytest.approx(10 * fits[1].sigma, rel=1e-3)


def test_singular_fit_is_flagged():
    table = pd.DataFrame({"y": [1, 2, 3, 3, 1, 2, 2, 3, 1.0], "g": np.repeat([1, 2, 3], 3)})
    fit = al.fit_mixed("y ~ 1 + (1 | g)", table)
    assert fit.singular
    assert fit.variances["variance"].tolist() == [0, pytest.approx(0.75)]
    assert "singular" in repr(fit)


def test_fit_finds_global_maximum_of_bimodal_likelihood():
    """When the slope between groups contradicts the one within, each has a peak of its own."""
    rng = np.random.default_rng(0)
    centre, noise = rng.normal(0, 3, (200, 1)), rng.normal(size=(2, 200, 3))
    x, y = centre + noise[0], 3 * centre + rng.normal(size=(200, 1)) + noise[1]
    table = pd.DataFrame({"x": x.ravel(), "y": y.ravel(), "g": np.repeat(range(200), 3)})

    def compute_loglik(ratio):
        shrink = 1 - (1 + 3 * ratio) ** -0.5
        one, u, v = ((a - shrink * a.mean(1, keepdims=True)).ravel() for a in (x**0, x, y))
        rss = np.linalg.lstsq(np.column_stack([one, u]), v)[1][0]
        return -100 * np.log1p(3 * ratio) - 300 * (np.log(2 * np.pi * rss / 600) + 1)

    curve = np.array(
        [compute_loglik(ratio) for ratio in np.append(0, np.geomspace(1e-2, 1e3, 300))]
    )
    assert (np.diff(np.sign(np.diff(curve, prepend=-np.inf))) < 0).sum() == 2
    fit = al.fit_mixed("y ~ x + (1 | g)", table, reml=False)
    assert 0 <= fit.loglik - curve.max() + 1e-9 < 0.02
    assert fit.multimodal


@pytest.mark.parametrize("sd", [0.1, 1])
def test_fit_is_invariant_to_order_labels_units_and_origin(simulate_subjects, sd):
    table = simulate_subjects(2, sd=sd)
    fit = al.fit_mixed(SLOPES + " + (1 | item)", table, reml=False)
    seconds = pd.to_timedelta((table["time"] * 86_400).round(), unit="s")
    variants = [
        table.sample(frac=1, random_state=0),
        table.assign(id=-table["id"] * 0.5, item="item " + table["item"].astype(str)),
        table.assign(time=table["time"] + 2015),
        table.assign(time=1.7e9 + 3600 * table["time"], trt=1e-6 * table["trt"]),
        table.assign(time=pd.Timestamp("2021-03-01") + seconds),
        table.assign(y=table["y"] + 1e7),
    ]
    for variant in variants:
        other = al.fit_mixed("y ~ (1 | item) + trt + (time + 1 | id) + time", variant, reml=False)
        assert other.loglik == pytest.approx(fit.loglik, abs=1e-6)
        assert other.singular == fit.singular
        assert_allclose(other.residuals, fit.residuals[variant.index], atol=1e-5)
    tiny = al.fit_mixed(fit.formula, table.assign(y=table["y"] * 1e-12), reml=False)
    assert_allclose(tiny.variances["sd"] * 1e12, fit.variances["sd"], rtol=1e-5)


def test_predict_returns_population_mean_for_new_groups(simulate_subjects):
    fit = al.fit_mixed(SLOPES, simulate_subjects(3))
    new = pd.DataFrame({"time": 2.0, "trt": 1, "id": [3.0, "3", 99, None]})
    mean = fit.params @ [1, 2, 1]
    own = mean + fit.random_effects["id"].loc[3] @ [1, 2]
    assert_allclose(fit.predict(new), [own, own, mean, mean])
    assert_allclose(fit.predict(new.drop(columns="id")), mean)
    assert np.isnan(fit.predict(new.assign(time=np.nan))).all()


def test_hinge_is_valid_in_fixed_and_random_terms(simulate_subjects):
    table = simulate_subjects(4, 20)
    table["late"] = (table["time"] - 3).clip(lower=0)
    fit = al.fit_mixed("y ~ time + hinge(time, 3) + (hinge(time, 3) | id)", table)
    assert fit.loglik == pytest.approx(al.fit_mixed("y ~ time + late + (late | id)", table).loglik)


def test_fit_accepts_quoted_names_and_drops_missing_values(simulate_subjects):
    table = simulate_subjects(5)
    table.loc[3, "y"] = table.loc[7, "id"] = np.nan
    odd = table.rename(columns={"y": "a ~ (b)", "id": "x | y)", "time": "t||"})
    fit = al.fit_mixed("`a ~ (b)` ~ `t||` + trt + (`t||` | `x | y)`)", odd)
    assert (fit.nobs, fit.n_dropped) == (len(table) - 2, 2)
    assert fit.loglik == pytest.approx(al.fit_mixed(SLOPES, table.dropna()).loglik)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ time + (1 | id) + (1 | id)", r"\(1 \| id\).*repeats another"),
        ("y ~ time + (1 | id) + (1 | site:id)", r"\(1 \| id\).*\(1 \| site:id\)"),
        ("y ~ time + (trt | id)", r"\(1 \+ trt \| id\).*does not vary within"),
        ("y ~ time + (C(item) || id)", r"separates terms.*\(C\(item\) \| id\)"),
        ("y ~ time + I(0 * trt + 2):time + (1 | id)", "collinear"),
        ("y ~ C(id) + (1 | id)", "already fit each group"),
        ("y ~ time + (1 | row)", "'row' has a different group for every row"),
        ("y ~ time + (1 | one)", "'one' has only one group"),
        ("y ~ time + (time | pair)", "too few rows"),
        ("level ~ time + (1 | id)", "perfectly"),
        ("sum ~ time + (1 | id) + (1 | item)", "perfectly"),
        ("y ~ time + hinge(time, 7) + (1 | id)", "outside the data"),
        ("y ~ hinge(time, -1) + (1 | id)", "outside the data"),
        ("y ~ time + (hinge(time, knot=-1) | id)", "outside the data"),
        ("y ~ time + I(2 * time) + (1 | id)", "collinear"),
        ("y ~ time + (1 | nobody)", "no column 'nobody'"),
        ("y ~ time + (y | id)", "both sides"),
        ("y ~ time + 1 | id", "own pair of brackets"),
        ("y ~ time * (1 | id)", "must be added"),
        ("y ~ time + (1 | id", "never closed"),
        ("y ~ time + (1 | log(time))", "group labels"),
        ("y ~ time + (0 | id)", "needs effects"),
    ],
)
def test_invalid_model_raises_input_error(simulate_subjects, formula, message):
    table = simulate_subjects(6).assign(one=1, row=lambda t: t.index, pair=lambda t: t.index // 2)
    table = table.assign(level=np.sqrt(table["id"]), sum=np.sqrt(table["id"]) + table["item"] ** 2)
    with pytest.raises(al.InputError, match=message):
        al.fit_mixed(formula, table)


@pytest.mark.parametrize(
    ("random", "megabytes"), [("(1 | site/id)", 20), ("(1|id) + (1|item)", 60)]
)
def test_peak_memory_is_bounded_with_many_groups(simulate_subjects, random, megabytes):
    table = simulate_subjects(7, 2000 if "site" in random else 500)
    table["item"] += 5 * (np.arange(len(table)) % 30)
    tracemalloc.start()
    al.fit_mixed(f"y ~ time + {random}", table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < megabytes * 1e6


def test_crossed_design_over_memory_limit_raises_input_error():
    rng = np.random.default_rng(0)
    table = {"y": rng.normal(size=40_000)} | {g: rng.integers(0, 9_000, 40_000) for g in "ab"}
    with pytest.raises(al.InputError, match="too many groups"):
        al.fit_mixed("y ~ (1 | a) + (1 | b)", table)


@pytest.mark.parametrize("terms", ["time:b + (1 | id)", "0 + b + (1 | id)", "(0 + b | id)"])
def test_boolean_column_fits_same_model_as_labels(simulate_subjects, terms):
    table = simulate_subjects(9, 20).eval("b = dose > 0")
    labelled = table.assign(b=np.where(table["b"], "yes", "no"))
    actual, expected = (al.fit_mixed(f"y ~ {terms}", data) for data in (table, labelled))
    assert (actual.loglik, actual.n_params) == (pytest.approx(expected.loglik), expected.n_params)


@pytest.mark.parametrize(
    ("random", "expansion"),
    [
        ("(poly(time, 2) || id)", "(1 | id) + (0 + poly(time, 2) | id)"),
        ("(0 + time + g || id)", "(0 + time | id) + (0 + g | id)"),
        ("(time:g || id)", "(1 | id) + (0 + time:g | id)"),
    ],
)
def test_double_bar_splits_by_term_as_lme4_does(simulate_subjects, random, expansion):
    table = simulate_subjects(9, 20, rows=(6, 10))
    table["g"] = np.where(table["dose"] > 0, "u", "v")
    actual, expected = (al.fit_mixed(f"y ~ time + {r}", table) for r in (random, expansion))
    assert (actual.loglik, actual.n_params) == (pytest.approx(expected.loglik), expected.n_params)
    assert len(actual.correlations) == 1


def test_predict_matches_group_column_and_labels_in_any_spelling(simulate_subjects):
    table = simulate_subjects(3)
    table["visit day"] = pd.Timestamp("2024") + pd.to_timedelta(table["id"], unit="D")
    fit = al.fit_mixed("y ~ time + (1 | `visit day`)", table)
    assert_allclose(fit.predict(table.rename(columns={"visit day": "Visit  day "})), fit.predict())
    assert_allclose(fit.predict(table.astype({"visit day": str})), fit.predict())


@pytest.mark.parametrize("treatment", ["trt", "C(trt)", "dose"])
def test_interaction_with_unix_seconds_equals_that_with_elapsed_seconds(
    simulate_subjects, treatment
):
    table, formula = (
        simulate_subjects(2).round({"time": 0}),
        f"y ~ time * {treatment} + (time | id)",
    )
    expected = al.fit_mixed(formula, table, reml=False)
    actual = al.fit_mixed(formula, table.assign(time=table["time"] + 1.7e9), reml=False)
    assert actual.loglik == pytest.approx(expected.loglik, abs=1e-5)
    assert actual.params.iloc[-1] == pytest.approx(expected.params.iloc[-1], rel=1e-4)
    assert actual.bse.iloc[-1] == pytest.approx(expected.bse.iloc[-1], rel=1e-4)
