"""The confidence set for one knot in repeated measures, by inverting its likelihood-ratio test."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Floats
from ..inversion import find_nonnegative_intervals
from .integration import NullNoise
from .paths import CurvePath, KnotFamily

NullStatistics = Callable[[bool], Floats]
"""From ``screening`` to a test's statistic at the integration points, or at a few of them."""


@dataclass(frozen=True)
class KnotTest:
    """The test that the knot is at a given position, conditional on the change fitted there.

    The fitted change measures how well the knot is determined, so conditioning on it keeps the
    test valid from a barely visible bend to a sharp one (Knowles, Siegmund and Zhang 1991).
    """

    family: KnotFamily
    noise: NullNoise

    def compute_margin(self, knot: float, level: float) -> float:
        """Positive where ``knot`` is not rejected."""
        family, observed = self.family, self.family.space.observed
        (direction,) = family.compute_directions(np.array([knot]))
        index = np.searchsorted(family.vertices, knot)
        path = CurvePath(
            np.insert(family.path.directions, index, direction, axis=0), family.path.is_continuous
        )
        # The null distribution is even in the change, so negating y must not alter the result.
        best, change = path.find_best_direction(observed), abs(direction @ observed)
        df = family.space.compute_df(best - direction * (best @ direction))

        def compute_null_statistics(screening: bool) -> Floats:
            points = self.noise.draw_points(df, screening=screening)
            points += np.outer(change - points @ direction, direction)
            return path.compute_max_gain(points) - change**2

        return compute_margin((best @ observed) ** 2 - change**2, compute_null_statistics, level)

    def find_accepted_intervals(self, level: float) -> list[tuple[float, float]]:
        """The intervals of scaled knots, within the range searched, that are not rejected."""
        vertices = self.family.vertices
        if not self.family.path.is_continuous:  # a step may lie anywhere up to the next value of x
            nodes = self.family.space.nodes
            ends = nodes[np.searchsorted(nodes, vertices, "right")]
            pairs = zip(vertices, ends, strict=True)
            return [(start, end) for start, end in pairs if self.compute_margin(start, level) >= 0]
        grid = np.union1d(vertices, (vertices[:-1] + vertices[1:]) / 2)
        return find_nonnegative_intervals(lambda knot: self.compute_margin(knot, level), grid)


def compute_margin(statistic: float, compute_null: NullStatistics, level: float) -> float:
    """A number from -1 to 1 that is positive if ``statistic`` is below its critical value.

    It compares square roots, which are nearly linear in the position of a knot.
    """
    null = compute_null(True)
    # The screening points settle a statistic far from the critical value on either side.
    if np.median(null) < statistic < 2 * null.max() or not 0.75 < level < 0.995:
        null = compute_null(False)
    critical, observed = (
        math.sqrt(max(float(np.quantile(null, level)), 0)),
        math.sqrt(max(statistic, 0)),
    )
    return (critical - observed) / max(critical, observed) if observed > 1e-6 else 1.0
