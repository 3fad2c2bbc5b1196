"""The rows that a design keeps, their order, and their weights."""

import numpy as np
import pandas as pd
import pytest

import analysis_lib as al
from analysis_lib.data import columns, weighting
from analysis_lib.data.design import build_design


def test_only_unusable_rows_are_dropped(table):
    table.index = [f"row {i}" for i in range(24)]
    table.loc["row 2", "y"] = table.loc["row 5", "z"] = table.loc["row 7", "site"] = None
    weights = np.ones(24)
    weights[[10, 11]] = 0, np.nan
    before = table.copy()
    design = build_design("y ~ x + site", table, weights=weights)
    assert design.dropped.tolist() == ["row 2", "row 7", "row 10", "row 11"]
    np.testing.assert_array_equal(design.y, table["y"].drop(design.dropped))
    pd.testing.assert_frame_equal(table, before)


def test_design_is_invariant_to_order_of_tied_rows(table):
    table = table.assign(y=table["y"].round(), w=table["x"])
    shuffled = table.sample(frac=1, random_state=1)
    first, second = (build_design("y ~ dose + site", t, weights="w") for t in (table, shuffled))
    for name in "x", "y", "covariates", "whitened_y":
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))
    np.testing.assert_array_equal(second.restore_row_order(second.y), shuffled["y"])


def test_weights_are_aligned_with_rows(table):
    table = table.sample(frac=1, random_state=1)
    for weights in "X", table["x"].tolist(), table["x"].sort_index():
        design = build_design("y ~ x", table, weights=weights)
        assert design.weighting.weights.tolist() == list(range(1, 25))


@pytest.mark.parametrize("kind", ["weights", "cov"])
def test_whitening_inverts_covariance_of_rows_used(table, kind):
    rng = np.random.default_rng(1)
    root, weights = rng.normal(size=(24, 24)), rng.uniform(0.5, 3, 24)
    cov = root @ root.T + np.eye(24) if kind == "cov" else np.diag(1 / weights)
    table.loc[3, "y"] = np.nan
    design = build_design("y ~ z", table, **{kind: cov if kind == "cov" else weights})
    used = table.dropna().sort_values("z").index
    cov, whiten = cov[np.ix_(used, used)], design.weighting.whiten
    matrix = whiten(np.eye(23)).T
    np.testing.assert_allclose(matrix @ cov @ matrix.T, np.eye(23), atol=1e-12)
    np.testing.assert_allclose(whiten(np.eye(23), transpose=True), matrix, atol=1e-12)
    np.testing.assert_allclose(design.weighting.unwhiten(design.whitened_y), design.y)
    assert design.weighting.log_determinant == pytest.approx(np.linalg.slogdet(cov)[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "mass"}, "no column 'mass'"),
        ({"weights": "site"}, "'site' must hold numbers"),
        ({"weights": [1, 2]}, "24 numbers, one for each row"),
        ({"weights": [1] * 23 + [-2]}, "negative or infinite, but row 23 has -2"),
        ({"weights": [np.inf] * 24}, "negative or infinite"),
        ({"weights": [0] * 22 + [1, 1]}, "needs at least 3 complete rows, and there are 2"),
        ({"weights": pd.Series(1, index=range(1, 25))}, "index of weights does not match"),
        ({"weights": "x", "cov": np.eye(24)}, "not both"),
        ({"cov": np.eye(3)}, "must be 24 by 24"),
        ({"cov": [["a"]]}, "table of numbers"),
        ({"cov": np.eye(24) * np.nan}, "missing or infinite"),
        ({"cov": np.eye(24) + np.eye(24, k=2) / 2}, r"not symmetric: entries \[0, 2\]"),
        ({"cov": np.ones((24, 24))}, "not positive definite"),
        ({"cov": -np.eye(24)}, "not positive definite"),
    ],
)
def test_invalid_weights_and_covariance_raise_input_error(table, options, message):
    with pytest.raises(al.InputError, match=message):
        build_design("y ~ x", table, **options)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("flow.csv", "not str. Use read_table"),
        ({"x": [1, 2], "y": [1]}, "list of one length"),
        ({"x": [], "y": []}, "Too few points"),
        (pd.DataFrame(np.eye(3), columns=["x", "x", "y"]), "Rename one"),
    ],
)
def test_invalid_data_argument_raises_input_error(data, message):
    with pytest.raises(al.InputError, match=message):
        build_design("y ~ x", data)


def test_sizes_over_limits_are_rejected(table, monkeypatch):
    monkeypatch.setattr(weighting, "MAX_ROWS_WITH_COVARIANCE", 20)
    with pytest.raises(al.InputError, match="cov is limited to 20 rows"):
        build_design("y ~ x", table, cov=np.eye(24))
    monkeypatch.setattr(columns, "MAX_ROWS", 20)
    with pytest.raises(al.InputError, match="24 rows, and the limit is 20"):
        build_design("y ~ x", table)
