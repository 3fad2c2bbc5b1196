"""The p-value and the confidence set of a searched knot in repeated measures."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ...core.arrays import Floats, sum_squares
from ...core.errors import InputError, check_choice, check_level
from ...core.interval_sets import extend_to_limits
from ...core.parallel import Workers
from ...data.axis import Position
from ...data.design import Design
from ...models.basis import Basis
from ...models.results import DesignResult
from ...models.subjects.curve_space import CurveSpace
from ...models.subjects.design import SubjectDesign
from ...models.subjects.fit import MixedPiecewiseFit
from ...search.mixed_profile import search_mixed_knots
from ...search.options import KnotSearch
from ..inversion import merge_intervals
from .integration import POINT_COUNT, NullNoise, build_null_noise
from .inversion import KnotTest
from .paths import CurvePath, KnotFamily

_MIN_EFFECTIVE_POINT_COUNT = 4  # gives a relative integration error of a half at most


@dataclass(frozen=True, repr=False, eq=False)
class MixedCalibration(DesignResult):
    """The naive and the calibrated p-value of a searched knot in repeated measures."""

    JSON_MEMBERS = (
        *("nobs", "n_dropped", "errors", "knot", "statistic", "df", "pvalue", "naive_pvalue"),
        "false_positive_rate",
    )
    OTHER_MEMBERS = ("fit", "estimates", "null_statistics", "null_distribution", "confidence_set")

    design: Design
    fit: MixedPiecewiseFit
    """The fit at the best knot."""
    errors: str
    """``"robust"`` or ``"normal"``."""
    family: KnotFamily
    path: CurvePath
    """The knots that were searched: those of ``family``, or only the candidates."""
    limits: tuple[float, float]

    @property
    def knot(self) -> Position:
        """The maximum-likelihood knot."""
        return self.fit.knots[0]

    @property
    def estimates(self) -> pd.DataFrame:
        """Those of ``fit``. They take the break for granted."""
        return self.fit.estimates

    @cached_property
    def statistic(self) -> float:
        """The likelihood-ratio statistic of the best knot against none, at the fitted variances."""
        return float(self.path.compute_max_gain(self.family.space.observed[None])[0])

    @cached_property
    def df(self) -> float:
        """The degrees of freedom of its variance. For robust errors, fewer than the subjects."""
        space = self.family.space
        return space.compute_df(self.path.find_best_direction(space.observed))

    @cached_property
    def pvalue(self) -> float:
        """The calibrated p-value, which allows for the search."""
        return compute_search_pvalue(self.family.space, self.path, self.noise)

    @property
    def naive_pvalue(self) -> float:
        """The chi-squared test that treats the knot as fixed beforehand. It is too small."""
        return float(special.chdtrc(1, self.statistic))

    @cached_property
    def null_statistics(self) -> Floats:
        """The same statistic at each integration point of the distribution with no break."""
        return self.path.compute_max_gain(self.noise.draw_points(self.df))

    @property
    def null_distribution(self) -> Floats:
        """The naive p-value at each of those points."""
        return special.chdtrc(1, self.null_statistics)

    @property
    def n_resamples(self) -> int:
        return POINT_COUNT

    @property
    def false_positive_rate(self) -> float:
        """How often the naive test finds a break at the 5% level when there is none."""
        return float(np.mean(self.null_distribution <= 0.05))

    @cached_property
    def noise(self) -> NullNoise:
        return build_null_noise(self.family.space.scores, self.family.path.directions)

    def confidence_set(
        self, level: float = 0.95, *, workers: Workers = 1
    ) -> list[tuple[Position, Position]]:
        """Every knot that a test under the same errors does not reject, as ``[(low, high), ...]``.

        A knot outside the data means no break, so the set is unbounded whenever ``pvalue`` is above
        ``1 - level``. ``workers`` has no effect, because nothing is resampled.
        """
        return merge_intervals(self.find_scaled_set(check_level(level)), self.axis)

    def find_scaled_set(self, level: float) -> list[tuple[float, float]]:
        """:meth:`confidence_set` in scaled x, with its intervals not yet merged."""
        intervals = KnotTest(self.family, self.noise).find_accepted_intervals(level)
        knot, flat_segments = self.fit.basis.knots[0], self.fit.basis.flat_segments
        (first, last), (low, high) = self.family.knot_range, self.limits
        # Past the outermost knots that were tried, the data cannot reject what they accept there.
        intervals = extend_to_limits(intervals, first, last, self.limits)
        # A random change also informs the knot through the variances, which the test holds fixed.
        nearest = min(
            (np.clip(knot, *ends) for ends in intervals), key=lambda t: abs(t - knot), default=knot
        )
        intervals = sorted([*intervals, (min(knot, nearest), max(knot, nearest))])
        is_null_accepted = self.pvalue > 1 - level
        # With its knot at or beyond its flat end, a plateau shape is one sloping segment.
        if intervals[0][0] == self.design.x[0] if 0 in flat_segments else is_null_accepted:
            intervals.append((-math.inf, low))
        reach = max(end for _, end in intervals)
        if reach == self.design.x[-1] if 1 in flat_segments else is_null_accepted:
            intervals.append((high, math.inf))
        return intervals


def calibrate_subject_design(
    design: SubjectDesign,
    basis: Basis,
    search: KnotSearch,
    *,
    errors: Any = "robust",
    random_changes: bool = False,
) -> MixedCalibration:
    """:func:`calibrate_breakpoint` for a design with random terms and a ``basis`` of one knot."""
    check_choice("errors", errors, ["robust", "normal"])
    if len(basis.knots) != 1:
        raise InputError(
            f"shape={basis.shape!r} has {len(basis.knots)} knots, and a test with random terms "
            "allows one. find_knots fits this shape, with intervals."
        )
    if errors == "robust":
        design.require_subjects("errors='robust'", ", or use errors='normal'")
    fit = search_mixed_knots(design, basis, search, random_changes=random_changes)
    space = fit.space if errors == "robust" else fit.build_space(robust=False)
    first, last = fit.knot_ranges[0]
    family = KnotFamily(space, fit.basis, (first, last))
    path, limits = family.path, search.get_limits(design.fixed)
    if (candidates := search.encode_candidates(design.fixed)) is not None:
        candidates, limits = candidates[(first <= candidates) & (candidates <= last)], (first, last)
        path = CurvePath(family.compute_directions(candidates), is_continuous=False)
    return MixedCalibration(design.fixed, fit, errors, family, path, limits)


def compute_search_pvalue(space: CurveSpace, path: CurvePath, noise: NullNoise) -> float:
    """The probability, under the null model, that a curve on ``path`` fits as well as the best."""
    best = path.find_best_direction(space.observed)
    statistic, df = float(best @ space.observed) ** 2, space.compute_df(best)
    if statistic <= 0:
        return 1.0
    # The chi-squared of the multivariate t is integrated exactly, so the p-value has no floor.
    probabilities = special.chdtr(df, df * path.compute_max_gain(noise.normal) / statistic)
    if probabilities.sum() > _MIN_EFFECTIVE_POINT_COUNT * probabilities.max():
        return float(probabilities.mean())
    # Far in the tail a few points dominate. Bonferroni's bound then errs on the large side.
    variances = sum_squares(np.vstack([path.directions, best]) @ noise.factor.T)
    bound = special.fdtrc(1, df, statistic / variances[variances > 0]).sum()
    return float(np.clip(bound, np.finfo(float).tiny, _MIN_EFFECTIVE_POINT_COUNT / POINT_COUNT))
