"""Drinking and driving, and the cars example: Adams's vignette for lm.br."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from ..data.datasets import load_covariance, load_dataset
from ..inference.conditional_lr.fit import fit_broken_line
from .entry import Entry

_INTEGRATION_REASON = "lm.br integrates to a tolerance of 0.001; a twentieth of that is allowed."
_ROOT_FINDING_REASON = (
    "lm.br locates the ends of a set to about 0.01; a fiftieth of that is allowed."
)

_PVALUES = {
    1998: "9.386e-6",
    2000: "0.03889",
    2001.29: "0.05025",
    2002.5: "0.22377",
    2002.88: "0.05049",
    2004: "0.000595",
}
_REGION = {
    2000: ("-2.3194", "-2.1064"),
    2002: ("-2.4531", "-1.8734"),
    2002.6: ("-2.3571", "-1.9274"),
}


def compute_entries() -> Iterator[Entry]:
    yield from _compute_survey_entries()
    yield from _compute_car_entries()


def _compute_survey_entries() -> Iterator[Entry]:
    surveys, cov = load_dataset("drinking_survey"), load_covariance("drinking_survey_cov")
    fit = fit_broken_line("log_odds ~ year", surveys, cov=cov, variance_known=True)
    yield Entry("Surveys: knot", "2001.91", cast(float, fit.knot))
    yield Entry("Surveys: height", "-2.16774", fit.height)
    yield Entry("Surveys: slope before", "-0.3256", fit.slopes[0])
    yield Entry("Surveys: slope after", "0.149478", fit.slopes[1])
    for method, published in (("clr", ("2001.29", "2002.88")), ("af", ("1998.92", "2002.82"))):
        (ends,) = np.array(fit.confidence_set(method=method))
        for side, expected, end in zip(("lower", "upper"), published, ends, strict=True):
            yield Entry(f"Surveys: 95% {method.upper()} set, {side} end", expected, end)
    for knot, expected in _PVALUES.items():
        allowance = (5e-5, _INTEGRATION_REASON) if knot == 2002.5 else (0.0, "")
        label = f"Surveys: CLR p for a knot at {knot}"
        yield Entry(label, expected, fit.pvalue(knot), *allowance, in_source=False)

    ((first, last),) = fit.confidence_region(0.9).attrs["knot_set"]
    yield Entry("Surveys: 90% region, first knot", "1998.92", first, in_source=False)
    yield Entry("Surveys: 90% region, last knot", "2003.005", last, in_source=False)
    rows = fit.confidence_region(0.9, knots=list(_REGION)).to_numpy()
    for (knot, published), heights in zip(_REGION.items(), rows[:, 1:], strict=True):
        for side, expected, height in zip(("lowest", "highest"), published, heights, strict=True):
            label = f"Surveys: 90% region, {side} height at {knot}"
            yield Entry(label, expected, height, 2e-4, _ROOT_FINDING_REASON, in_source=False)

    raw = fit_broken_line("log_odds_unadjusted ~ year", surveys, cov=cov, variance_known=True)
    yield Entry("Unadjusted surveys: CLR p for no break", "0.142", raw.pvalue(), in_source=False)


def _compute_car_entries() -> Iterator[Entry]:
    fit = fit_broken_line("mpg ~ wt + hp", load_dataset("mtcars"))
    yield Entry("Cars: knot", "2.62", cast(float, fit.knot))
    yield Entry("Cars: height", "25.0275", fit.height)
    yield Entry("Cars: slope before", "-8.81519", fit.slopes[0])
    yield Entry("Cars: slope after", "-2.51738", fit.slopes[1])
    yield Entry("Cars: effect of horsepower", "-0.03003", fit.params["hp"])
    yield Entry("Cars: CLR p for no break", "0.0110841", fit.pvalue())
    ((low, high),) = np.array(fit.confidence_set())
    yield Entry("Cars: 95% CLR set, lower end", "2.13813", low, 2e-4, _ROOT_FINDING_REASON)
    yield Entry("Cars: 95% CLR set, upper end", "5.14625", high, 2e-4, _ROOT_FINDING_REASON)
