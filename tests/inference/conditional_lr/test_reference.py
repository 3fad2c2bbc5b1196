"""Sixty fits, against exhaustive generalised least squares and R's lm.br."""

import json
from pathlib import Path

import numpy as np
import pytest

import analysis_lib as al

FITS = json.loads((Path(__file__).parents[2] / "reference" / "broken_line.json").read_text())


@pytest.mark.parametrize("expected", FITS, ids=lambda fit: fit["name"])
def test_fit_matches_reference_estimates_pvalues_and_sets(expected):
    options = {key: expected.get(key) for key in ("shape", "weights", "cov", "variance_known")}
    fit = al.fit_broken_line(expected["formula"], expected["data"], **options)
    assert fit.rss == pytest.approx(expected["rss"], rel=1e-7)
    estimates = [expected["knot"], expected["height"], *expected["slopes"]]
    assert [fit.knot, fit.height, *fit.slopes] == pytest.approx(estimates, abs=1e-5)

    for test in expected["pvalues"] + expected.get("joint_pvalues", []):
        hypothesis = test["knot"], test.get("height")
        assert fit.pvalue(*hypothesis, method="af") == pytest.approx(test["af"], abs=1e-6)
        tolerance = 2e-4 if test["clr"] < 0.2 else 3e-3
        assert fit.pvalue(*hypothesis) == pytest.approx(test["clr"], abs=tolerance)

    for method in ("clr", "af"):
        ends = list(map(float, expected[f"set95_{method}"]))
        assert np.ravel(fit.confidence_set(method=method)) == pytest.approx(ends, abs=0.01)
