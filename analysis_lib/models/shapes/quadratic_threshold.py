"""The quadratic-plateau model."""

import numpy as np

from ...core.arrays import Floats
from ..basis import Basis


class QuadraticThreshold(Basis):
    """A parabola up to its vertex, which is the knot, then a plateau."""

    shape = "quadratic-threshold"
    knot_count = 1
    flat_segments = (1,)

    def compute_columns(self, x: Floats, knots: Floats) -> list[Floats]:
        return [np.minimum(x - knots[0], 0) ** 2]

    def get_terms(self, x_name: str) -> list[tuple[str, int]]:
        return [("Plateau", 0), (f"({x_name} - knot)^2", 2)]
