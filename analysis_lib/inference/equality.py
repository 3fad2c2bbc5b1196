"""What the tests of a common knot share, whether the groups are series or sets of subjects."""

from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError, prefix_input_errors
from ..core.interval_sets import Interval
from ..data.axis import Axis
from .monte_carlo import compute_resampled_pvalue

GAIN_TOLERANCE = 1e-6
"""Likelihood ratios that differ by less than this are tied."""


def compute_equality_pvalue(null: Floats, observed: Any) -> float:
    """``observed`` is one likelihood ratio, or one for each entry of ``null``."""
    return compute_resampled_pvalue(null, observed - GAIN_TOLERANCE, tolerance=0)


def find_overlap(knot_ranges: Sequence[Interval], shifts: Floats, axis: Axis) -> Interval:
    """The range of t for which t plus each group's shift lies in that group's range."""
    ranges = np.array(knot_ranges) - shifts[:, None]
    first, last = ranges[:, 0].max(), ranges[:, 1].min()
    if first > last and not shifts.any():
        raise InputError(
            f"No value of {axis.name!r} can be a knot of every group, because their ranges do not "
            "overlap. Compare groups measured over the same range."
        )
    return first, max(first, last)


def prefix_group_errors(by: Hashable, label: Hashable) -> AbstractContextManager[None]:
    return prefix_input_errors(f"Where {str(by)!r} is {str(label)!r}")
