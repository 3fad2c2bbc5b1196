"""P-values for hypothesised knots, alone or with the height of the line there."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from ...core.arrays import Floats, Ints, sum_squares
from ...search.hinge_scan import HingePath
from .distributions import Normal, ResidualDistribution, Sphere
from .excursions import compute_conditional_expectation, compute_tube_expectation
from .path_projection import PathProjection, project_path

TIE_TOLERANCE = 1e-10
"""The relative rounding error within which a knot fits as well as the best."""
LOW_NOISE_RATIO = 1e-7
"""A share of the RSS with no break, below which noise must be told from the scan's rounding."""

_MAX_PIECES = 4000
_MAX_PIECES_FOR_HEIGHTS = 400  # a height needs dozens of integrals where a knot needs one
_BATCH_ELEMENTS = 2**16


@dataclass(frozen=True)
class Sample:
    """One response, reduced to what the tests need."""

    path: HingePath
    residuals: Floats
    """(n,) whitened, from the linear part."""
    best_rss: float
    variance_known: bool

    @property
    def df_resid(self) -> int:
        return self.path.hinges.dimension - 2

    @property
    def variance(self) -> float:
        return 1.0 if self.variance_known else self.best_rss / self.df_resid

    @property
    def total(self) -> float:
        """The residual sum of squares with no break."""
        return float(sum_squares(self.residuals))

    def get_distribution(self, dimension: int) -> ResidualDistribution:
        return Normal() if self.variance_known else Sphere(dimension)

    def compute_f_pvalue(self, df: Floats, excess: Floats) -> Floats:
        """The approximate F test's p-value for a null model that fits worse by ``excess``."""
        if self.variance_known:
            return special.chdtrc(df, excess)
        return special.fdtrc(df, self.df_resid, excess / df / self.variance)

    def invert_f_pvalue(self, df: Floats, pvalue: Floats) -> Floats:
        """The inverse of :meth:`compute_f_pvalue`."""
        if self.variance_known:
            return special.chdtri(df, pvalue)
        return self.best_rss * (1 / special.betaincinv(self.df_resid / 2, df / 2, pvalue) - 1)

    def build_hypotheses(self, knots: Floats) -> "KnotHypotheses":
        return KnotHypotheses(self, self.path.hinges.build_points(knots))

    def map_knots(self, knots: Floats, measure: Callable[["KnotHypotheses"], Floats]) -> Floats:
        """Apply ``measure`` to many hypothesised knots, a bounded number at a time."""
        step = max(1, _BATCH_ELEMENTS // len(self.residuals))
        batches = np.split(knots, range(step, len(knots), step))
        return np.concatenate([measure(self.build_hypotheses(batch)) for batch in batches])

    def compute_pvalues(self, method: str, knots: Floats) -> Floats:
        """The p-value by "clr" or "af" at each of many knots."""
        return self.map_knots(
            knots,
            KnotHypotheses.compute_clr_pvalues
            if method == "clr"
            else KnotHypotheses.compute_af_pvalues,
        )


class KnotHypotheses:
    """K hypothesised knots for one sample. Where a hinge vanishes, the hypothesis is "no break".

    A hypothesised height is given by its *offset*: the fitted height at that knot less the
    hypothesised one, scaled so that the constraint adds ``offset²`` to the residual sum of squares.
    """

    def __init__(self, sample: Sample, points: HingePath) -> None:
        self.sample, self.points = sample, points
        self.directions = points.compute_directions()
        self.z = self.directions @ sample.residuals
        rss = sum_squares(sample.residuals - self.z[:, None] * self.directions)
        excess = rss - sample.best_rss
        self.excess = excess * (excess > TIE_TOLERANCE * np.sqrt(rss) * np.sqrt(rss + self.z**2))
        """How much worse each knot fits than the best."""
        self.df = 2.0 - points.has_direction
        """For the approximate F test: with no break, the change of slope is lost too."""
        self._projections: dict[int, PathProjection] = {}

    def compute_af_pvalues(self) -> Floats:
        """(K,) p-values by the approximate F test."""
        return self.sample.compute_f_pvalue(self.df, self.excess)

    def compute_clr_pvalues(self) -> Floats:
        """(K,) p-values by the bound on the conditional likelihood-ratio test."""
        return self.compute_expected_count(np.arange(len(self.z)), self.z, self.excess).clip(max=1)

    def compute_expected_count(
        self, row: Ints, z: Floats, excess: Floats, pieces: int = _MAX_PIECES
    ) -> Floats:
        """The expected number of excursions, for any data with this z and excess at these knots."""
        sample, path = self.sample, self.sample.path
        null_distribution, has_break = (
            sample.get_distribution(path.hinges.dimension),
            self.points.has_direction[row],
        )
        unit = null_distribution.compute_unit(sample.best_rss + excess)
        z, scaled = z / unit, excess / unit**2
        expected = np.ones(len(row))
        if (cases := ~has_break & (excess > 0)).any():
            expected[cases] = compute_tube_expectation(path, null_distribution, scaled[cases])
        if (cases := has_break & (excess > 0)).any():
            distribution = sample.get_distribution(path.hinges.dimension - 1)
            projection = self._get_projection(pieces)
            expected[cases] = compute_conditional_expectation(
                projection, distribution, row[cases], z[cases], scaled[cases]
            )
        return expected

    def compute_joint_pvalues(
        self, row: Ints, offset: Floats, coupling: Floats, cap: float = 1.0
    ) -> Floats:
        """The bound for a knot and a height, averaged over the offsets that might have been.

        ``coupling`` is the change in z for each unit of offset. The bound at each offset is capped
        at ``cap``.
        """
        sample = self.sample
        excess = self.excess[row] + offset**2
        # With few points the integrand has kinks, and more nodes cost little.
        angle, weights = _get_quadrature_rule(max(12, 96 // max(sample.df_resid, 1)))
        other, remaining_excess = np.sqrt(excess) * np.sin(angle), excess * np.cos(angle) ** 2
        z = self.z[row] + coupling * (other - offset)
        inner = self.compute_expected_count(
            np.tile(row, len(angle)), z.ravel(), remaining_excess.ravel(), _MAX_PIECES_FOR_HEIGHTS
        ).reshape(z.shape)
        pvalues = np.empty(len(row))
        for df in np.unique(self.df[row]):
            distribution, cases = (
                sample.get_distribution(sample.df_resid + 1 + int(df)),
                self.df[row] == df,
            )
            unit = distribution.compute_unit(sample.best_rss + excess[cases]) ** 2
            density = distribution.compute_density(other[:, cases] ** 2 / unit) * np.sqrt(
                remaining_excess[:, cases] / unit
            )
            inside = weights @ (density * inner[:, cases].clip(max=cap))
            pvalues[cases] = inside + 2 * distribution.compute_tail(excess[cases] / unit)
        return pvalues.clip(max=cap)

    def _get_projection(self, pieces: int) -> PathProjection:
        if pieces not in self._projections:
            sample = self.sample
            is_precise = sample.variance < LOW_NOISE_RATIO * sample.total
            self._projections[pieces] = project_path(
                sample.path, self.points, self.directions, is_precise=is_precise, max_pieces=pieces
            )
        return self._projections[pieces]


@cache
def _get_quadrature_rule(n_nodes: int) -> tuple[Floats, Floats]:
    """Gauss-Legendre angles (nodes, 1) and weights, from -pi/2 to pi/2."""
    nodes, weights = np.polynomial.legendre.leggauss(n_nodes)
    return nodes[:, None] * np.pi / 2, weights * np.pi / 2
