"""Joined lines of which some are flat."""

import numpy as np

from ...core.arrays import Floats
from ..basis import Basis


class LineThreshold(Basis):
    """A line, then a plateau."""

    shape = "line-threshold"
    knot_count = 1
    flat_segments = (1,)

    def compute_columns(self, x: Floats, knots: Floats) -> list[Floats]:
        return [np.minimum(x - knots[0], 0)]

    def get_terms(self, x_name: str) -> list[tuple[str, int]]:
        return [("Plateau", 0), (x_name, 1)]


class ThresholdLine(LineThreshold):
    """A plateau, then a line."""

    shape = "threshold-line"
    flat_segments = (0,)

    def compute_columns(self, x: Floats, knots: Floats) -> list[Floats]:
        return [np.maximum(x - knots[0], 0)]


class LineThresholdLine(Basis):
    """A plateau between two lines."""

    shape = "line-threshold-line"
    knot_count = 2
    flat_segments = (1,)

    def compute_columns(self, x: Floats, knots: Floats) -> list[Floats]:
        return [np.minimum(x - knots[0], 0), np.maximum(x - knots[1], 0)]

    def get_terms(self, x_name: str) -> list[tuple[str, int]]:
        return [("Plateau", 0), (f"{x_name} before", 1), (f"{x_name} after", 1)]


class ThresholdLineThreshold(Basis):
    """A line between two plateaus."""

    shape = "threshold-line-threshold"
    knot_count = 2
    flat_segments = (0, 2)

    def compute_columns(self, x: Floats, knots: Floats) -> list[Floats]:
        return [np.minimum(np.maximum(x, knots[0]), knots[1]) - knots[0]]

    def get_terms(self, x_name: str) -> list[tuple[str, int]]:
        return [("First plateau", 0), (x_name, 1)]
