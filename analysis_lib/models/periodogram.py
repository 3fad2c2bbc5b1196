"""A quick screen for seasonal cycles, so that most series skip the full choice of a cycle."""

import math

import numpy as np

from ..core.arrays import Floats

_HARMONIC_COUNT = 3
_NEIGHBOUR_OFFSETS = np.array([-2, -1, 1, 2])  # in cycles over the whole span
# Times log n, the least power as a multiple of the mean. Schwarz's criterion asks for 1 or more.
_MIN_POWER_FACTOR = 0.8
_MIN_PEAK_RATIO = 3.0  # to the neighbouring frequencies, which a step or a trend raises too
_MIN_SCREENED_SIZE = 100  # with fewer values, a cycle's own power inflates the mean too much


def screen_periods(time: Floats, innovations: Floats, periods: list[float]) -> list[float]:
    """The ``periods`` with a harmonic that stands out in the periodogram of ``innovations``."""
    if len(time) < _MIN_SCREENED_SIZE:
        return periods
    innovations = innovations - innovations.mean()
    threshold = _MIN_POWER_FACTOR * math.log(len(time)) * (innovations @ innovations)
    neighbours = np.exp(2j * np.pi / np.ptp(time) * _NEIGHBOUR_OFFSETS[:, None] * time)

    def has_peak(period: float) -> bool:
        fundamental, terms = np.exp(2j * np.pi / period * time), innovations.astype(complex)
        for _ in range(_HARMONIC_COUNT):
            terms *= fundamental
            background = np.mean(np.abs(neighbours @ terms) ** 2)
            if abs(terms.sum()) ** 2 > max(threshold, _MIN_PEAK_RATIO * background):
                return True
        return False

    return [period for period in periods if has_peak(period)]
