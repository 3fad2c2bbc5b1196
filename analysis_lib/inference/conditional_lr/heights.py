"""The height of the line at a hypothesised knot, and the heights that are not rejected there."""

import numpy as np

from ...core.arrays import Floats, Ints, divide_or_zero, sum_squares
from ...core.errors import check_level
from ...data.design import Design
from .intervals import find_accepted_knots
from .knot_tests import KnotHypotheses, Sample
from .roots import MIN_DISTANCE, find_critical_excess

_KNOTS_PER_INTERVAL = 50
_MARGIN = 0.1  # of the data's range: how far an unbounded region is followed


class HeightTests:
    """At each of K knots: the fitted height, for these (c,) values of the covariates."""

    def __init__(self, hypotheses: KnotHypotheses, design: Design, covariates: Floats) -> None:
        self.hypotheses = hypotheses
        points, hinges = hypotheses.points, hypotheses.points.hinges
        knots, linear = points.low, hinges.linear
        side = np.where(points.gap < hinges.split, -1.0, 1.0)
        hinge = design.weighting.whiten((side[:, None] * (design.x - knots[:, None])).clip(0))
        # The hinge is zero at its knot, so the height there is that of the linear part.
        leading = [np.ones_like(knots), knots][: 1 + (hinges.shape == "line-line")]
        row = np.column_stack([*leading, np.tile(covariates, (len(knots), 1))]) @ linear.inverse
        length = np.einsum("kn,kn->k", hinge, hypotheses.directions)
        loading = divide_or_zero((row * (hinge @ linear.basis)).sum(axis=1), np.abs(length))
        loading *= np.sign(length)
        self.fitted = row @ (design.whitened_y @ linear.basis) - loading * hypotheses.z
        self.spread = np.sqrt(sum_squares(row) + loading**2)
        """The standard error of the fitted height, for errors of variance 1."""
        self.coupling = -loading / self.spread

    def compute_pvalues(self, method: str, row: Ints, offset: Floats) -> Floats:
        """Joint p-values by "clr" or "af", for these offsets at these knots."""
        hypotheses = self.hypotheses
        if method == "clr":
            return hypotheses.compute_joint_pvalues(row, offset, self.coupling[row])
        return hypotheses.sample.compute_f_pvalue(
            hypotheses.df[row] + 1, hypotheses.excess[row] + offset**2
        )

    def compute_best_pvalues(self, method: str) -> Floats:
        """(K,) joint p-values at the fitted heights."""
        return self.compute_pvalues(method, np.arange(len(self.fitted)), np.zeros_like(self.fitted))

    def compute_limits(self, method: str, alpha: float) -> Floats:
        """(K, 2): the lowest and highest accepted heights, or the fitted height twice if none."""
        hypotheses, best = self.hypotheses, self.compute_best_pvalues(method)
        row = np.repeat(np.flatnonzero(best > alpha), 2)
        side = np.resize([1.0, -1.0], len(row))

        def compute_pvalues(indices: Ints, square: Floats) -> Floats:
            return self.compute_pvalues(method, row[indices], side[indices] * np.sqrt(square))

        df = hypotheses.df[row] + 1
        squares = find_critical_excess(
            hypotheses.sample, df, alpha, compute_pvalues, pvalues_at_zero=best[row]
        )
        offsets = np.zeros((len(best), 2))
        offsets[row[::2]] = (side * np.sqrt(squares)).reshape(-1, 2)
        return self.fitted[:, None] - self.spread[:, None] * offsets


def find_accepted_region(
    sample: Sample, design: Design, covariates: Floats, level: float, method: str
) -> tuple[Floats, list[Floats]]:
    """The (I, 2) intervals that the joint region spans, and :func:`compute_outline` for each."""

    def compute_best_height_pvalues(hypotheses: KnotHypotheses) -> Floats:
        return HeightTests(hypotheses, design, covariates).compute_best_pvalues(method)

    spans = find_accepted_knots(
        sample, lambda knots: sample.map_knots(knots, compute_best_height_pvalues), level
    )
    grids = [_build_knot_grid(sample.path.hinges.values, low, high) for low, high in spans]
    return spans, [
        compute_outline(sample, design, covariates, level, method, knots) for knots in grids
    ]


def compute_outline(
    sample: Sample, design: Design, covariates: Floats, level: float, method: str, knots: Floats
) -> Floats:
    """(knots, 3): each scaled knot, and the lowest and highest heights accepted there."""

    def compute_limits(hypotheses: KnotHypotheses) -> Floats:
        return HeightTests(hypotheses, design, covariates).compute_limits(
            method, 1 - check_level(level)
        )

    return np.column_stack([knots, sample.map_knots(knots, compute_limits)])


def _build_knot_grid(values: Floats, low: float, high: float) -> Floats:
    """Knots that crowd toward the ends of a piece of the region, where its outline turns."""
    margin = _MARGIN * (values[-1] - values[0])
    low = min(values[0], high) - margin if low == -np.inf else low + MIN_DISTANCE
    high = max(values[-1], low) + margin if high == np.inf else high - MIN_DISTANCE
    shares = (1 - np.cos(np.linspace(0, np.pi, _KNOTS_PER_INTERVAL))) / 2
    corners = values[(low < values) & (values < high)]
    return np.union1d(low + (high - low) * shares, corners if len(corners) < len(shares) else [])
