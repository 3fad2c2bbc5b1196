"""Cross-validation against fitting every fold afresh."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.interpolate import make_lsq_spline

import analysis_lib as al
from analysis_lib.data.design import build_design
from analysis_lib.inference.cross_validation.shapes import cross_validate_design
from analysis_lib.inference.cross_validation.splits import split_design


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(0, 10, 47).round(1), rng.normal(size=47)
    g, subject = rng.choice(list("abc"), 47), rng.integers(12, size=47)
    y = np.abs(x - 4) + z + (g == "b") + rng.normal(size=12)[subject] + rng.normal(size=47)
    return pd.DataFrame({"x": x, "z": z, "g": g, "id": subject, "w": rng.uniform(1, 4, 47), "y": y})


def refit_folds(skill, table, predict):
    predictions = np.empty(skill.predictions.shape)
    for row, labels in zip(predictions, skill.fold_labels, strict=True):
        for fold in set(labels):
            row[labels == fold] = predict(table[labels != fold], table[labels == fold])
    return predictions


SCHEMES = [{"folds": 4}, {"folds": 23}, {"groups": "id"}, {"blocks": "x", "folds": 5}]


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ x * g + z", "y ~ 0 + I(center(x)**2)"])
def test_formula_matches_statsmodels_in_every_fold(table, formula, scheme):
    skill = al.cross_validate(formula, table, repeats=1, weights="w", rng=1, **scheme)
    expected = refit_folds(
        skill,
        table,
        lambda train, test: smf.wls(formula, train, weights=train["w"]).fit().predict(test),
    )
    np.testing.assert_allclose(skill.predictions, expected, atol=1e-9)
    mse = np.average((table["y"] - expected[0]) ** 2, weights=table["w"])
    assert skill.rmse == pytest.approx(mse**0.5)
    assert skill.r2 == pytest.approx(1 - mse / np.cov(table["y"], aweights=table["w"], ddof=0))


def test_cross_validation_matches_small_folds_case(load_case):
    data = load_case("tiny_folds")
    single = al.cross_validate("y ~ x", data, folds="loo")
    assert single.r2 == pytest.approx(0.563611, abs=5e-7)
    assert al.cross_validate("y ~ x", data, folds=len(data)).r2 == single.r2
    assert np.isnan(single.r2_by_fold).all()
    skill = al.cross_validate("y ~ x", data, rng=0)
    assert skill.r2 == pytest.approx(single.r2, abs=0.02)
    assert skill.r2_by_fold.mean() < -1
    within = data["y"] - data["y"].groupby(skill.fold_labels[3]).transform("mean")
    missed = data["y"] - skill.predictions[3]
    assert skill.r2_within_folds[3] == pytest.approx(1 - (missed @ missed) / (within @ within))
    fold = skill.fold_labels[3] == 7
    y, predicted = skill.observed[fold], skill.predictions[3, fold]
    assert skill.r2_by_fold[3, 7] == pytest.approx(1 - np.mean((y - predicted) ** 2) / y.var())


def test_spline_knots_use_training_rows_only(table):
    def predict_by_spline(train, test):
        train = train.sort_values("x")
        knots = np.repeat(np.quantile(train["x"], [0, 0.5, 1]), [4, 1, 4])
        return make_lsq_spline(train["x"], train["y"], knots)(test["x"])

    skill = al.cross_validate("y ~ bs(x, df=4)", table, folds=5, repeats=2, rng=1)
    np.testing.assert_allclose(
        skill.predictions, refit_folds(skill, table, predict_by_spline), atol=1e-8
    )


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ bs(x, df=4) + g"])
def test_unseen_category_is_predicted_as_average(table, formula):
    predictions = []
    for name, y in [("0 first", 0), ("z last", 1000)]:
        table.loc[0, ["g", "y"]] = name, y
        skill = al.cross_validate(formula, table, blocks="z")
        assert skill.n_unseen == 1
        predictions.append(skill.predictions[0, 0])
    train = table[skill.fold_labels[0] != skill.fold_labels[0, 0]]
    as_others = table[1:].assign(x=table["x"][0])
    fit = al.fit_mixed(formula, train) if "bs" in formula else smf.ols(formula, train).fit()
    assert predictions == pytest.approx([fit.predict(as_others).mean()] * 2)


def test_high_leverage_row_is_accurate():
    data = pd.DataFrame({"x": [*range(20), 1e7], "y": np.random.default_rng(0).normal(size=21)})
    skill = al.cross_validate("y ~ x", data, folds="loo")
    expected = np.polyval(np.polyfit(data["x"][:20], data["y"][:20], 1), 1e7)
    assert (skill.predictions[0, -1], skill.n_unseen) == (pytest.approx(expected), 0)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_splits_ignore_model_row_order_and_incomplete_rows(table, scheme):
    options = {"repeats": 3, "rng": 5, **scheme}
    first = al.cross_validate("y ~ x", table, **options)
    shuffled = table.assign(extra=1.0).sample(frac=1, random_state=0)
    other = al.cross_validate("z ~ g", shuffled, **options)
    np.testing.assert_array_equal(first.fold_labels[:, shuffled.index], other.fold_labels)
    incomplete = al.cross_validate(
        "y ~ x", pd.concat([table[:3].assign(y=np.nan), table]), **options
    )
    assert (incomplete.n_dropped, incomplete.nobs, incomplete.r2) == (3, 47, first.r2)
    assert incomplete.rows.tolist() == list(range(3, 50))


def test_folds_are_balanced_and_keep_groups_and_blocks_whole(table):
    labels = al.cross_validate("y ~ x", table, rng=0).fold_labels
    assert {size for row in labels for size in np.bincount(row)} == {4, 5}
    assert len(np.unique(labels, axis=0)) == 20
    for row in al.cross_validate("y ~ x", table, groups=table["id"], folds=3, rng=0).fold_labels:
        assert table.groupby(row)["id"].nunique().tolist() == [4, 4, 4]
    assert al.cross_validate("y ~ x", table, groups="g").r2_by_fold.shape == (1, 3)
    dated = table.assign(day=pd.Timestamp("2024") + pd.to_timedelta(table["x"], unit="D"))
    (row,) = al.cross_validate("y ~ x", dated, blocks="day").fold_labels
    ends = table.groupby(row)["x"].agg(["min", "max"]).to_numpy()
    assert len(ends) == 10
    assert (ends[:-1, 1] < ends[1:, 0]).all()


def test_functions_match_formula_and_drop_same_rows(table):
    table = table.rename(columns={"y": "a ~ b"})
    table.loc[3, "x"] = table.loc[4, "a ~ b"] = table.loc[5, "z"] = np.nan
    options, formula = {"folds": 3, "repeats": 2, "rng": 1}, "exp(`a ~ b`) ~ x"
    expected = al.cross_validate(formula, table, **options)
    table["e"] = np.exp(table["a ~ b"])
    for model in (
        lambda rows: al.fit_piecewise(formula, rows, knots=[]),
        lambda rows: smf.ols("e ~ x", rows).fit(),
    ):
        skill = al.cross_validate(model, table, **options)
        assert (skill.n_dropped, skill.r2) == (2, pytest.approx(expected.r2))


def test_fit_function_receives_no_held_out_rows(table):
    def fit_row_detector(train):
        return SimpleNamespace(predict=lambda rows: rows.index.isin(train.index))

    assert (
        not al.cross_validate(fit_row_detector, table, repeats=2, response="y")
        .predictions.round(9)
        .any()
    )


def test_random_terms_improve_predictions_for_training_groups_only():
    growth, formula = al.load_dataset("growth"), "response ~ time + (time | subject)"
    assert al.cross_validate(formula, growth, folds=4, repeats=1, rng=0).r2 > 0.99
    # The design is balanced, so a new subject is predicted as by ordinary least squares.
    mixed, plain = (
        al.cross_validate(model, growth, groups="subject") for model in (formula, "response ~ time")
    )
    np.testing.assert_allclose(mixed.predictions, plain.predictions, rtol=1e-7)


@pytest.mark.parametrize("scheme", [SCHEMES[0], *SCHEMES[2:]])
def test_shapes_match_searching_inside_every_fold(table, scheme):
    formula, options = "y ~ x + z + g", {"repeats": 1, "weights": "w", "rng": 2, **scheme}
    table.loc[0, "id"] = np.nan

    def fit_polynomial(rows, degrees):
        fits = [al.fit_piecewise(formula, rows, knots=[], degree=d, weights="w") for d in degrees]
        return min(fits, key=lambda fit: fit.bic)

    models = {
        "line": formula,
        "bend": lambda rows: al.find_knots(formula, rows, weights="w"),
        "step": lambda rows: al.find_knots(formula, rows, weights="w", jumps=True),
        "curve": lambda rows: fit_polynomial(rows, [2, 3, 5]),
    }
    for shape, fast in al.cross_validate_shapes(
        formula, table, degrees=[2, 3, 5], **options
    ).items():
        slow = al.cross_validate(models[shape], table, **options)
        np.testing.assert_allclose(fast.predictions, slow.predictions, atol=1e-7)
        assert fast.n_dropped == slow.n_dropped
        assert np.mean(fast.interval(slow)) == pytest.approx(0, abs=1e-7)


def test_shapes_without_feasible_knot_equal_line():
    x = np.repeat([0.0, 1, 2], 4)
    design = build_design("y ~ x", {"x": x, "y": np.random.default_rng(0).normal(size=12)})
    skill = cross_validate_design(design, split_design(design, blocked=True))
    assert [result.r2 for result in skill.values()] == pytest.approx([skill["line"].r2] * 4)


def test_block_folds_do_not_select_curve_under_serial_correlation():
    rng, x, leads = np.random.default_rng(0), np.arange(60.0), []
    for _ in range(20):
        noise = np.convolve(rng.normal(size=120), 0.8 ** np.arange(61), "valid")
        design = build_design("y ~ x", {"x": x, "y": 0.1 * x + noise})
        splits = (split_design(design, repeats=1, blocked=b, rng=rng) for b in (False, True))
        skills = (cross_validate_design(design, split) for split in splits)
        leads.append([skill["curve"].r2 - skill["line"].r2 for skill in skills])
    at_random, in_blocks = np.median(leads, axis=0)
    assert in_blocks < 0 < at_random


@pytest.mark.parametrize("slope", [0, 1])
def test_interval_covers_true_r2(slope):
    # The expected squared error of a line through 99 normal points, over the expected spread.
    truth = 1 - (100 / 99 * 97 / 96) / (0.99 * (1 + slope**2))
    covered = []
    for x, noise in np.random.default_rng(0).normal(size=(200, 2, 100)):
        skill = al.cross_validate("y ~ x", {"x": x, "y": slope * x + noise}, folds="loo")
        low, high = skill.interval()
        covered.append(low < truth < high)
    assert np.mean(covered) > 0.9


def test_interval_rejects_incompatible_results(table):
    first, second = (al.cross_validate("y ~ x", table, rng=seed) for seed in (0, 1))
    with pytest.raises(al.InputError, match="differ in their rows, responses or splits"):
        first.interval(second)
    with pytest.raises(al.InputError, match="level by name"):
        first.interval(0.9)
    assert "47 rows used" in repr(first)
    assert first.plot().get_ylabel() == "Observed y"


def make_constant_fitter(values):
    return lambda train: SimpleNamespace(predict=lambda rows: values(len(rows)))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("y ~ x", {"folds": 1}, "folds, unless it is 'loo', must be"),
        ("y ~ x", {"folds": 48}, "47 complete rows, too few"),
        ("y ~ x", {"folds": np.arange(47) % 3}, "use groups"),
        ("y ~ x", {"repeats": 0}, "repeats must be"),
        ("y ~ x", {"repeats": 10**8}, "With 47 rows, repeats must be"),
        ("y ~ x", {"groups": [1, 2]}, "47 labels"),
        ("y ~ x", {"groups": [1] * 47}, "at least 2 complete groups"),
        ("y ~ x", {"groups": "id", "blocks": "x"}, "not both"),
        ("y ~ x", {"blocks": "g"}, "must hold numbers"),
        ("y ~ 0", {}, "nothing to predict with"),
        ("y ~ C(id) + poly(x, 6) * g", {"folds": 2}, "Too few points"),
        ("y ~ x + (1 | id)", {"weights": "w"}, "cannot take weights"),
        (len, {}, "no method predict"),
        (make_constant_fitter(np.zeros), {}, "response='y'"),
        (make_constant_fitter(lambda n: [0]), {"response": "y"}, "gave 1 values"),
        (
            make_constant_fitter(lambda n: [np.nan] * n),
            {"response": "y", "repeats": 1},
            "no finite prediction",
        ),
    ],
)
def test_invalid_input_is_rejected(table, model, options, message):
    with pytest.raises(al.InputError, match=message):
        al.cross_validate(model, table, **options)
