"""Colorectal cancer against Joinpoint 4.9, and Down syndrome against a profile over R's glm."""

from collections.abc import Iterator
from typing import cast

from ..data.datasets import load_dataset
from ..search.knots import find_knots
from ..workflows.rates import analyse_rates
from .entry import Entry

_JOINPOINT_RESULTS = [
    ("both", "Both sexes", "1985 1995 1998", "0.81 -1.82 1.60 -2.50"),
    ("male", "Men", "1986 1995 1998", "1.11 -2.15 1.44 -2.91"),
]


def compute_entries() -> Iterator[Entry]:
    incidence = load_dataset("colorectal_incidence")
    for sex, name, knots, changes in _JOINPOINT_RESULTS:
        rows = incidence[incidence["sex"] == sex]
        trend = analyse_rates("rate ~ year", rows, standard_errors="se", max_knots=3, rng=1)
        for label, published, values in (
            ("joinpoint", knots, trend.knots),
            ("annual percent change", changes, trend.segments["apc"]),
        ):
            for index, (text, value) in enumerate(zip(published.split(), values, strict=True)):
                yield Entry(f"{name}: {label} {index + 1}", text, cast(float, value))

    births = load_dataset("down_syndrome")
    fit = find_knots("cases ~ age", births, family="binomial", trials="births")
    for label, text, value in (
        ("knot", "31.0812", fit.knots[0]),
        ("deviance", "43.93868", fit.deviance),
        ("first slope", "-0.01341", fit.params["age"]),
        ("slope change", "0.27422", fit.params["slope change 1"]),
    ):
        yield Entry(f"Down syndrome: {label}", text, cast(float, value), in_source=False)
