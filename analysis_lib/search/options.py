"""The options that restrict where a knot may lie."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Floats
from ..core.errors import InputError, check_count
from ..data.design import Design
from ..models.basis import Basis


@dataclass(frozen=True, kw_only=True, eq=False)
class KnotSearch:
    """The arguments of the same names in :func:`find_knots`, in the user's units."""

    candidates: Any = None
    search_range: Any = None
    min_size: int = 2
    min_inner_size: int = 0
    """Replaces ``min_size`` for a segment between two knots, if it is larger. Internal."""

    def __post_init__(self) -> None:
        check_count("min_size", self.min_size, 1)

    @property
    def restriction_name(self) -> str:
        """The argument to name when no position is allowed."""
        return "search_range" if self.candidates is None else "candidates"

    def get_min_sizes(self, basis: Basis) -> list[int]:
        """The fewest distinct values of x in each segment of ``basis``. A flat segment has no slope
        to estimate, so it needs one fewer."""
        outer_size = max(2, self.min_size)
        inner_sizes = [max(outer_size, self.min_inner_size)] * (len(basis.knots) - 1)
        sizes = [outer_size, *inner_sizes, outer_size]
        return [size - (index in basis.flat_segments) for index, size in enumerate(sizes)]

    def get_limits(self, design: Design) -> tuple[float, float]:
        """The scaled ends of the part of ``search_range`` that lies within the data."""
        low, high, search_range = design.x[0], design.x[-1], self.search_range
        if search_range is None:
            return low, high
        if not pd.api.types.is_list_like(search_range) or len(search_range) != 2:
            raise InputError(f"search_range must be (low, high), not {search_range!r}.")
        first, last = (
            default if end is None else design.axis.encode(end, "search_range")[0]
            for end, default in zip(search_range, (-np.inf, np.inf), strict=True)
        )
        if not first <= last:
            raise InputError(f"search_range must run from low to high, not {search_range!r}.")
        return max(low, first), min(high, last)

    def get_allowed_range(self, design: Design) -> tuple[float, float]:
        """:meth:`get_limits`, narrowed to the range of any ``candidates``."""
        (low, high), candidates = self.get_limits(design), self.encode_candidates(design)
        if candidates is None or not len(candidates):
            return low, high
        return max(low, candidates[0]), min(high, candidates[-1])

    def encode_candidates(self, design: Design) -> Floats | None:
        """The distinct candidates in scaled x, ascending, or None if any position is allowed."""
        if self.candidates is None:
            return None
        knots = np.unique(design.axis.encode(self.candidates, "candidates"))
        if np.isnan(knots).any():
            raise InputError("candidates has a missing value.")
        return knots


UNRESTRICTED = KnotSearch()
