"""Likelihood-ratio tests that groups of subjects share a knot, or their whole curve but its level.

Each group has its own fit. Their coordinates are placed side by side, and the covariance of all of
them is estimated between subjects, so a subject may also appear in several groups.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from ...core.arrays import Floats, Ints, sum_squares
from ...core.errors import InputError
from ...core.subspaces import orthogonalize, orthonormalize
from ...data.axis import Axis
from ...data.formula import remove_group_terms
from ...models.basis import Basis
from ...models.mixed.syntax import parse_mixed
from ...models.subjects.curve_space import compute_satterthwaite_df
from ...models.subjects.design import build_subject_design
from ...models.subjects.fit import MixedPiecewiseFit
from ...search.grid_refinement import minimize_on_grid
from ...search.options import KnotSearch
from ..equality import GAIN_TOLERANCE, compute_equality_pvalue, find_overlap, prefix_group_errors
from ..inversion import find_nonnegative_intervals
from .calibration import MixedCalibration, calibrate_subject_design
from .integration import NullNoise, build_null_noise
from .inversion import NullStatistics, compute_margin
from .paths import CurvePath, KnotFamily

# Shares of the range: an even grid, and a geometric one beside the optimum, where it is sharp.
_EVEN_GRID = np.linspace(0, 1, 41)
_LOCAL_GRID = np.outer([-1, 1], 2.0 ** -np.arange(4, 14, 0.5)).ravel()
_DIFFERENCE_GRID_SIZE = 17


@dataclass(frozen=True)
class SubjectKnotEquality:
    """For each group's calibration, all on one scale of x."""

    tests: list[MixedCalibration]

    @property
    def axis(self) -> Axis:
        return self.tests[0].axis

    @property
    def fits(self) -> list[MixedPiecewiseFit]:
        return [test.fit for test in self.tests]

    def compute_break_pvalue(self, group: int) -> float:
        return self.tests[group].pvalue

    def find_knot_set(self, group: int, level: float) -> list[tuple[float, float]]:
        return self.tests[group].find_scaled_set(level)

    @cached_property
    def common_knot(self) -> float:
        """The scaled knot that fits all the groups best."""
        return self._fit_shifted_knots(self._all_groups, np.zeros(len(self.tests)))[0]

    def compute_common_knot_pvalue(self) -> float:
        statistic, compute_null = self._build_test(self._all_groups, np.zeros(len(self.tests)))
        return compute_equality_pvalue(compute_null(False), statistic)

    def compute_parallel_pvalue(self) -> float:
        """For one knot and one set of slopes, with a level for each group."""
        families = self._families
        constants = block_diag(*(family.space.transform.sum(axis=0) for family in families)).T
        first, last = self._get_overlap(self._all_groups, np.zeros(len(families)))
        knots = np.unique(np.concatenate([f.vertices for f in families]).clip(first, last))
        # (knots, r, size): the shape's columns, shared by all the groups.
        columns = np.hstack(
            [
                f.space.encode_columns(f.basis.build_columns(f.space.nodes, knots[:, None]))
                for f in families
            ]
        )
        null_basis = orthonormalize(np.hstack([constants, columns[0, :, 1:-1]]).T).T
        path = CurvePath(orthogonalize(columns[..., -1], null_basis.T), is_continuous=True)
        separate_null_basis = block_diag(*(family.null_basis for family in families))

        def compute_statistics(responses: Floats) -> Floats:
            gains = [
                f.path.compute_max_gain(responses[:, s])
                for f, s in zip(families, self._slices, strict=True)
            ]
            linear = sum_squares(responses @ separate_null_basis) - sum_squares(
                responses @ null_basis
            )
            return sum(gains) + linear - path.compute_max_gain(responses)

        observed = np.concatenate([family.space.observed for family in families])
        direction = path.find_best_direction(observed)
        common = np.column_stack([null_basis, direction])
        separate = block_diag(
            *(
                np.column_stack([f.null_basis, f.path.find_best_direction(f.space.observed)])
                for f in families
            )
        )
        df = self._compute_df(separate @ (observed @ separate) - common @ (observed @ common))
        points = self._noise.draw_points(df)
        points += np.outer(direction @ observed - points @ direction, direction)
        statistic = compute_statistics(observed[None])[0]
        return compute_equality_pvalue(compute_statistics(points), statistic)

    def compute_difference_margin(
        self, group: int, reference: int, difference: float, level: float
    ) -> float:
        """Positive where ``difference``, of the two groups' scaled knots, is not rejected."""
        test = self._build_test(np.array([reference, group]), np.array([0, difference]))
        return compute_margin(*test, level)

    def find_difference_interval(
        self, group: int, reference: int, level: float
    ) -> tuple[float, float]:
        """The smallest interval of all the differences that are not rejected.

        It is unbounded if either group may have no break, because its knot could then be anywhere.
        """
        tests = self.tests[group], self.tests[reference]
        if max(test.pvalue for test in tests) > 1 - level:
            return -math.inf, math.inf
        (first, last), (reference_first, reference_last) = (t.family.knot_range for t in tests)
        estimate = tests[0].fit.basis.knots[0] - tests[1].fit.basis.knots[0]
        grid = np.linspace(first - reference_last, last - reference_first, _DIFFERENCE_GRID_SIZE)
        intervals = find_nonnegative_intervals(
            lambda difference: self.compute_difference_margin(group, reference, difference, level),
            np.union1d(grid, estimate),
        )
        ends = np.append(intervals, estimate)
        return float(ends.min()), float(ends.max())

    def _build_test(self, groups: Ints, shifts: Floats) -> tuple[float, NullStatistics]:
        """The statistic, and its null distribution, for knots that differ by exactly ``shifts``."""
        knot, gain = self._fit_shifted_knots(groups, shifts)
        first, last = self._get_overlap(groups, shifts)
        grid = np.concatenate(
            [[knot], first + (last - first) * _EVEN_GRID, knot + (last - first) * _LOCAL_GRID]
        )
        discrepancy, statistic, parts = np.zeros(self._slices[-1].stop), -gain, []
        for group, shift in zip(groups, shifts, strict=True):
            family, observed = self._families[group], self._families[group].space.observed
            directions = family.compute_directions(grid.clip(first, last) + shift)
            best, null = family.path.find_best_direction(observed), directions[0]
            statistic += (best @ observed) ** 2
            discrepancy[self._slices[group]] = (best - null * (best @ null)) * (best @ observed)
            parts.append((family, self._slices[group], directions, null @ observed))
        df = self._compute_df(discrepancy)

        def compute_null_statistics(screening: bool) -> Floats:
            points = self._noise.draw_points(df, screening=screening)
            separate, common = np.zeros(len(points)), np.zeros((len(grid), len(points)))
            for family, columns, directions, change in parts:
                responses = points[:, columns]
                responses += np.outer(change - responses @ directions[0], directions[0])
                separate += family.path.compute_max_gain(responses)
                common += np.square(directions @ responses.T)
            return separate - common.max(axis=0)

        return statistic, compute_null_statistics

    def _fit_shifted_knots(self, groups: Ints, shifts: Floats) -> tuple[float, float]:
        """The best t, and its total gain, where each group's knot is t plus its shift."""
        pairs = [
            (self._families[group], shift) for group, shift in zip(groups, shifts, strict=True)
        ]

        def compute_loss(knots: Floats) -> Floats:
            along = [
                f.compute_directions(knots[:, 0] + shift) @ f.space.observed for f, shift in pairs
            ]
            return -np.square(along).sum(axis=0)

        first, last = self._get_overlap(groups, shifts)
        grid = [first + (last - first) * _EVEN_GRID, *(f.vertices - shift for f, shift in pairs)]
        axis = np.unique(np.concatenate(grid).clip(first, last))
        knots, loss = minimize_on_grid(compute_loss, [axis], tolerance=GAIN_TOLERANCE)
        return float(knots[0]), -loss

    def _get_overlap(self, groups: Ints, shifts: Floats) -> tuple[float, float]:
        return find_overlap([self._families[g].knot_range for g in groups], shifts, self.axis)

    def _compute_df(self, direction: Floats) -> float:
        diagonal, factors = np.zeros(self._subject_count), []
        for family, columns, rows in zip(
            self._families, self._slices, self._subject_rows, strict=True
        ):
            assert family.space.residuals is not None
            variances, factor = family.space.residuals.compute_score_covariance(direction[columns])
            diagonal[rows] += variances
            factors.append(np.zeros((self._subject_count, factor.shape[1])))
            factors[-1][rows] = factor
        df = compute_satterthwaite_df(diagonal, np.hstack(factors), float(direction @ direction))
        return min(df, self._subject_count - 1)

    @cached_property
    def _noise(self) -> NullNoise:
        scores, extra_rows = np.zeros((self._subject_count, self._slices[-1].stop)), []
        for family, columns, rows in zip(
            self._families, self._slices, self._subject_rows, strict=True
        ):
            scores[rows, columns] = family.space.scores[: len(rows)]
            extra_rows.append(family.space.scores[len(rows) :])
        directions = block_diag(*(family.path.directions for family in self._families))
        return build_null_noise(np.vstack([scores, block_diag(*extra_rows)]), directions)

    @cached_property
    def _subject_rows(self) -> list[Ints]:
        """For each group, the index of each of its subjects among those of all the groups."""
        labels = [t.fit.subject_design.require_subjects("compare_knots").labels for t in self.tests]
        codes = pd.factorize(labels[0].append(labels[1:]))[0]
        return np.split(codes, np.cumsum([len(group_labels) for group_labels in labels])[:-1])

    @cached_property
    def _subject_count(self) -> int:
        return 1 + max(int(rows.max()) for rows in self._subject_rows)

    @cached_property
    def _slices(self) -> list[slice]:
        ends = np.cumsum([0, *(len(family.space.observed) for family in self._families)])
        return list(map(slice, ends[:-1], ends[1:]))

    @property
    def _families(self) -> list[KnotFamily]:
        return [test.family for test in self.tests]

    @property
    def _all_groups(self) -> Ints:
        return np.arange(len(self.tests))


def build_subject_knot_equality(
    formula: str,
    groups: dict[Hashable, pd.DataFrame],
    by: Hashable,
    basis: Basis,
    search: KnotSearch,
) -> SubjectKnotEquality:
    """Fit each of ``groups``, without the fixed terms of ``formula`` that involve column ``by``."""
    table = pd.concat(groups.values())
    model = parse_mixed(formula, list(table))
    terms = remove_group_terms(model.fixed, by, model.response.columns + model.slope_columns)
    if (by,) in [part.grouping for part in model.random]:
        raise InputError(
            f"by={str(by)!r} names the subjects of a random term, and must name groups of them. "
            "For a knot for each subject, use analyse_breakpoint with random_knot=True."
        )
    model = replace(model, fixed=terms)
    pooled = build_subject_design(model, table).fixed
    x = np.full(len(table), np.nan)
    x[pooled.rows] = pooled.x

    tests, start = [], 0
    for label, rows in groups.items():
        with prefix_group_errors(by, label):
            design = build_subject_design(model, rows)
            fixed = replace(design.fixed, axis=pooled.axis, x=x[start + design.fixed.rows])
            tests.append(calibrate_subject_design(replace(design, fixed=fixed), basis, search))

        start += len(rows)
    equality = SubjectKnotEquality(tests)
    equality.common_knot  # noqa: B018  # refuses groups whose ranges do not overlap, now
    return equality
