"""The critical period: Vanhove (2014), on calibrating the p-value of a searched knot."""

from collections.abc import Iterator
from functools import partial
from typing import cast

from ..data.datasets import load_dataset
from ..inference.calibration.calibrate import calibrate_breakpoint
from ..models.known_knots import fit_piecewise
from .entry import Entry, compute_simulation_allowance

_FORMULA = "gjt ~ aoa"
_PUBLISHED_RESAMPLE_COUNT = 10_000
_RESAMPLE_COUNT = 100_000
_calibrate = partial(
    calibrate_breakpoint,
    _FORMULA,
    errors="normal",
    bounds=(102, 204),
    round_to=1,
    n_resamples=_RESAMPLE_COUNT,
    rng=1,
)

# p at 18 (as printed, and in full), best knot, naive p (likewise), false positives, calibrated p
_PUBLISHED = {
    "Israel": ("0.98", "0.98135", "6", "0.62", "0.61729", "0.135", "0.96"),
    "North America": ("0.07", "0.07471", "16", "0.047", "0.04730", "0.104", "0.098"),
}


def compute_entries() -> Iterator[Entry]:
    yield Entry("Five independent tests: chance of a false positive", "0.2262", 1 - 0.95**5)
    studies = dict(iter(load_dataset("critical_period").groupby("study")))
    for study, published_values in _PUBLISHED.items():
        fixed, fixed_in_full, knot, naive, naive_in_full, false_positives, calibrated = (
            published_values
        )
        at_18 = fit_piecewise(_FORMULA, studies[study], knots=18).pvalues["slope change 1"]
        test = _calibrate(studies[study], candidates=range(5, 20))
        yield Entry(f"{study}: p with the knot fixed at 18", fixed, at_18)
        yield Entry(f"{study}: that p to five places", fixed_in_full, at_18, in_source=False)
        yield Entry(f"{study}: best knot", knot, cast(float, test.knot))
        yield Entry(f"{study}: naive p", naive, test.naive_pvalue)
        yield Entry(
            f"{study}: naive p to five places", naive_in_full, test.naive_pvalue, in_source=False
        )
        yield _build_simulated_entry(
            f"{study}: false-positive rate", false_positives, test.false_positive_rate
        )
        yield _build_simulated_entry(f"{study}: calibrated p", calibrated, test.pvalue)

    unrestricted = _calibrate(studies["North America"], bounds=None, round_to=None)
    label = "North America: calibrated p, searching every age, with no rounding or clamping"
    yield _build_simulated_entry(label, "0.22", unrestricted.pvalue, in_source=False)


def _build_simulated_entry(
    label: str, published: str, computed: float, *, in_source: bool = True
) -> Entry:
    allowance = compute_simulation_allowance(computed, _PUBLISHED_RESAMPLE_COUNT, _RESAMPLE_COUNT)
    return Entry(label, published, computed, *allowance, in_source)
