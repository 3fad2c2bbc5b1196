"""The two distributions of the residuals that a null hypothesis leaves free.

With the variance known they are standard normal. Otherwise we condition on their length, take it
as the unit, and they are uniform on a sphere. U stands for any one of their coordinates.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from ...core.arrays import Floats

# In standard deviations. Beyond it a normal density adds under 1e-7 of its mass.
_NORMAL_CUTOFF = 5.5
_TABLE_STEPS = 2048


@dataclass(frozen=True)
class Sphere:
    """Uniform on the unit sphere in ``dimension`` dimensions."""

    dimension: int

    def compute_unit(self, rss: Floats) -> Floats:
        """The length that counts as 1, for residuals with this sum of squares."""
        return np.sqrt(rss)

    def compute_tail(self, square: Floats) -> Floats:
        """P(U >= g), for g² = ``square``."""
        return special.betainc((self.dimension - 1) / 2, 0.5, (1 - square).clip(0, 1)) / 2

    def compute_density(self, square: Floats) -> Floats:
        """Of U at g, for g² = ``square``."""
        constant = math.exp(-special.betaln((self.dimension - 1) / 2, 0.5))
        return constant * self._compute_complement_power(square, (self.dimension - 3) / 2)

    def compute_plane_tail(self, square: Floats) -> Floats:
        """The chance that the squares of two coordinates add up to ``square`` or more."""
        return self._compute_complement_power(square, (self.dimension - 2) / 2)

    def compute_support_radius(self, square: Floats) -> Floats:
        """The effective bound on another coordinate, given that U² is ``square``."""
        return min(1, _NORMAL_CUTOFF / math.sqrt(self.dimension)) * self._compute_complement_power(
            square, 0.5
        )

    def compute_crossing_rate(self, square: Floats, slope: Floats) -> Floats:
        """Rice's rate at which U rises through a bound of height g and this slope, >= 0."""
        rest = np.sqrt(np.maximum(1 - square, 1e-200))
        return (
            self.compute_density(square)
            * rest
            * _interpolate_mean_excess(Sphere(self.dimension - 1), slope / rest)
        )

    def compute_mean_excess(self, t: Floats) -> Floats:
        """E[(U - t)+]."""
        if self.dimension == 1:
            return (1 - t) / 2
        return self.compute_density(t**2) * (1 - t**2) / (
            self.dimension - 1
        ) - t * self.compute_tail(t**2)

    def _compute_complement_power(self, square: Floats, power: float) -> Floats:
        return np.power(1 - square, power, out=np.zeros(np.shape(square)), where=square < 1)


@dataclass(frozen=True)
class Normal:
    """Standard normal, in any dimension. The methods mean what those of :class:`Sphere` do."""

    def compute_unit(self, rss: Floats) -> Floats:
        return np.ones_like(rss)

    def compute_tail(self, square: Floats) -> Floats:
        return special.ndtr(-np.sqrt(square))

    def compute_density(self, square: Floats) -> Floats:
        return np.exp(-square / 2) / math.sqrt(2 * math.pi)

    def compute_plane_tail(self, square: Floats) -> Floats:
        return np.exp(-square / 2)

    def compute_support_radius(self, square: Floats) -> Floats:
        return np.full_like(square, _NORMAL_CUTOFF)

    def compute_crossing_rate(self, square: Floats, slope: Floats) -> Floats:
        return self.compute_density(square) * _interpolate_mean_excess(self, slope)

    def compute_mean_excess(self, t: Floats) -> Floats:
        return self.compute_density(t**2) - t * self.compute_tail(t**2)


ResidualDistribution = Sphere | Normal


def _interpolate_mean_excess(distribution: ResidualDistribution, t: Floats) -> Floats:
    """From a table, which is good to 1e-6 and far quicker than the incomplete beta function.

    The table is evenly spaced, so it needs none of the searching that ``np.interp`` does.
    """
    step, values, increments = _tabulate_mean_excess(distribution)
    position = np.minimum(t / step, _TABLE_STEPS)
    row = position.astype(np.intp)
    return values[row] + (position - row) * increments[row]


@lru_cache(maxsize=32)
def _tabulate_mean_excess(distribution: ResidualDistribution) -> tuple[float, Floats, Floats]:
    t, step = np.linspace(
        0, float(distribution.compute_support_radius(np.zeros(()))), _TABLE_STEPS + 1, retstep=True
    )
    values = np.append(distribution.compute_mean_excess(t[:-1]), 0)
    return float(step), values, np.diff(values, append=0)
