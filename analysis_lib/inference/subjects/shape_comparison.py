"""Compare a bend with a step and a smooth curve as descriptions of the subjects' mean.

Each kind has a simple form, with at most the two parameters of one bend, and flexible forms. Only
the simple forms compete, unless a flexible one is significantly better than all of them. A kind is
ruled out if, were it true, the best form would rarely lead it by as much as it does.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ...core.arrays import Floats, divide_or_zero, sum_squares
from ...core.subspaces import orthogonalize
from ...search.grid_refinement import minimize_on_grid
from ..monte_carlo import compute_resampled_pvalue
from .calibration import MixedCalibration, compute_search_pvalue
from .paths import CurvePath

_BEND_SHARE = 0.8  # of the level of the test of any change: 4% for a bend and 1% for the rest
_FLEXIBILITY_LEVEL = 0.01
_EXCLUSION_LEVEL = 0.025  # for each of the two other kinds
_MIN_LEAD = 2.0  # in error variances: one AIC parameter. Forms that close are interchangeable
_MIN_KNOT_SEPARATION = 2  # in gaps of x: two bends that are any closer imitate a step
_MIN_CURVE_WIDTH = 0.5  # in gaps of x: a narrower sigmoid is a step, and a narrower peak an outlier
_GRADUAL_RISE_WIDTH = 0.2  # of the range of x: two gaps, in a study with ten or so times
_MAX_SIGMOID_STEEPNESS = 50  # the grid of 17 centres cannot locate a narrower one
_MAX_DEGREE = 7  # gives a polynomial the six parameters of three bends
_POINT_COUNT = 1024
_GAIN_TOLERANCE = 0.01


@dataclass(frozen=True)
class ShapeRanking:
    plausible: tuple[str, ...]
    """The kinds that are not ruled out, the best first."""
    knot_count: int
    """Of the best form."""


@dataclass(frozen=True)
class _Subspaces:
    """A finite family of models with several columns each."""

    bases: Floats
    """(d, M, r): M sets of d orthonormal vectors."""

    def compute_max_gain(self, responses: Floats) -> Floats:
        return np.square(self.bases @ responses.T).sum(axis=0).max(axis=0)

    def find_best_direction(self, response: Floats) -> Floats:
        along = self.bases @ response
        best = np.square(along).sum(axis=0).argmax()
        return divide_or_zero(
            along[:, best] @ self.bases[:, best], np.sqrt(sum_squares(along[:, best]))
        )


@dataclass(frozen=True)
class _Member:
    family: CurvePath | _Subspaces
    parameter_count: int
    knot_count: int = 0


@dataclass(frozen=True, eq=False)
class _Form:
    """Families of one kind, with the best of them for the observed data."""

    kind: str
    members: list[_Member]
    best: _Member
    score: float
    """The best member's fall in the residual sum of squares, less its penalty."""


@dataclass(frozen=True)
class ShapeComparison:
    """For the calibration of two joined lines against one."""

    test: MixedCalibration

    def compute_any_change_pvalue(self) -> float:
        """The p-value of a bend, a step or a polynomial term against one line, by Bonferroni."""
        others = np.vstack([self._build_steps(self._step_positions), self._polynomials])
        path = CurvePath(self._encode_functions(others), is_continuous=False)
        other_pvalue = compute_search_pvalue(self.test.family.space, path, self.test.noise)
        return min(1.0, self.test.pvalue / _BEND_SHARE, other_pvalue / (1 - _BEND_SHARE))

    def rank_shapes(self, extra_bends: Floats | None = None) -> ShapeRanking:
        """``extra_bends`` (K, D) is a path of curves that count as one rounded bend."""
        bends = [_Member(self.test.path, 2, 1)]
        if extra_bends is not None:
            bends.append(_Member(CurvePath(self._encode_functions(extra_bends), True), 3, 1))
        forms = [
            self._score_form("bend", bends),
            self._score_form("curve", self._build_simple_curves()),
        ]
        if len(self._step_positions):
            steps = CurvePath(
                self._encode_functions(self._build_steps(self._step_positions)), False
            )
            forms.append(self._score_form("step", [_Member(steps, 2, 1)]))
        leader = max(forms, key=lambda form: form.score)

        flexible = self._build_flexible_forms(0)
        needed = [
            form
            for form in flexible
            if self._is_significantly_better(form, leader, _FLEXIBILITY_LEVEL)
        ]
        if needed:
            leader = max(needed, key=lambda form: form.score)
        if leader.kind == "step":
            # A gradual rise passes for a step unless the flexible forms may contest it. A steep
            # enough one can never be ruled out, so only the gradual ones take part.
            forms += self._build_flexible_forms(_GRADUAL_RISE_WIDTH)
        elif needed:
            forms += flexible
        forms.sort(key=lambda form: -form.score)
        rivals = {form.kind: form for form in reversed(forms) if form.kind != leader.kind}
        ranked = [f for f in forms if rivals.get(f.kind) is f]
        remaining = [
            f.kind for f in ranked if not self._is_significantly_better(leader, f, _EXCLUSION_LEVEL)
        ]
        return ShapeRanking((leader.kind, *remaining), leader.best.knot_count)

    def _is_significantly_better(self, form: _Form, other: _Form, level: float) -> bool:
        lead, space = form.score - other.score, self.test.family.space
        if lead <= _MIN_LEAD * self._variance:
            return False
        directions = [f.best.family.find_best_direction(space.observed) for f in (form, other)]
        fitted, other_fitted = (d * (d @ space.observed) for d in directions)
        noise = self.test.noise.draw_points(space.compute_df(fitted - other_fitted))
        responses = other_fitted + noise[:_POINT_COUNT]
        scores = [self._compute_scores(f.members, responses).max(axis=0) for f in (form, other)]
        return compute_resampled_pvalue(scores[0] - scores[1], lead) <= level

    def _score_form(self, kind: str, members: list[_Member]) -> _Form:
        scores = self._compute_scores(members, self.test.family.space.observed[None])[:, 0]
        return _Form(kind, members, members[scores.argmax()], float(scores.max()))

    def _compute_scores(self, members: list[_Member], responses: Floats) -> Floats:
        """(members, B). The penalty is BIC's, for a series with a point at each node."""
        penalty = max(2.0, math.log(len(self._unit_nodes))) * self._variance
        return np.array(
            [m.family.compute_max_gain(responses) - penalty * m.parameter_count for m in members]
        )

    def _build_simple_curves(self) -> list[_Member]:
        """A parabola, and exponentials, logarithms and hyperbolas that are steep at either end."""
        members = [_Member(CurvePath(self._encode_functions(self._polynomials[:1]), False), 1)]
        for distance in (self._unit_nodes, 1 - self._unit_nodes):
            # A curve that turns within the first three gaps is a bend, for all the data can tell.
            finest = min(1 / 9, np.sort(distance)[:4][-1])
            scales = np.geomspace(finest, 30, 40)[:, None]
            curves = (
                np.exp(-distance / scales),
                1 / (distance + scales),
                np.log(distance + scales / 10),
            )
            members += [
                _Member(CurvePath(self._encode_functions(curve), True), 2) for curve in curves
            ]
        return members

    def _build_flexible_forms(self, min_width: float) -> list[_Form]:
        """No ramp or sigmoid rises within less than ``min_width``, a share of the range of x."""
        u, spare_count = self._unit_nodes, len(self.test.family.space.observed) - 3
        first, last = (np.array(self.test.family.knot_range) - self._origin) / self._span
        members: dict[str, list[_Member]] = {"bend": [], "step": [], "curve": []}

        def build_bends(knots: Floats) -> Floats:
            ranks = np.interp(knots, u, np.arange(len(u)))
            is_apart = (np.diff(ranks) >= _MIN_KNOT_SEPARATION) & (np.diff(knots) >= min_width)
            return (u - knots.T[..., None]).clip(0) * is_apart.all(axis=1, keepdims=True)

        for count, size in [(2, 20), (3, 11)]:
            if 2 * count <= spare_count:
                family = self._optimise_parameters(
                    build_bends, [np.linspace(first, last, size)] * count
                )
                members["bend"].append(_Member(family, 2 * count, count))

        def build_sigmoids(parameters: Floats) -> Floats:
            return special.expit((u - parameters[:, :1]) / np.exp(parameters[:, 1:]))[None]

        def build_peaks(parameters: Floats) -> Floats:
            return np.exp(-(((u - parameters[:, :1]) / np.exp(parameters[:, 1:])) ** 2) / 4)[None]

        if spare_count >= 3:
            gap = 1 / (len(self.test.fit.subject_design.x_values) - 1)
            # A logistic curve makes most of its rise within four times its scale.
            min_scale = max(_MIN_CURVE_WIDTH * gap, min_width / 4, 1 / _MAX_SIGMOID_STEEPNESS)
            log_widths = np.linspace(math.log(min_scale), 0, 8)
            for build in (build_sigmoids, build_peaks):
                family = self._optimise_parameters(build, [np.linspace(0, 1, 17), log_widths])
                members["curve"].append(_Member(family, 3))
        for count in range(2, min(spare_count, _MAX_DEGREE - 1) + 1):
            bases = self._orthonormalise_columns(self._polynomials[:count, None])
            members["curve"].append(_Member(_Subspaces(bases), count))
        steps = self._build_steps(self._step_positions)
        if spare_count >= 3 and len(steps):
            bases = self._orthonormalise_columns(np.array([steps, steps * u]))
            members["step"].append(_Member(_Subspaces(bases), 3, 1))
        pairs = np.array(np.triu_indices(len(steps), _MIN_KNOT_SEPARATION + 1))
        if spare_count >= 4 and pairs.size:
            members["step"].append(
                _Member(_Subspaces(self._orthonormalise_columns(steps[pairs])), 4, 2)
            )
        return [self._score_form(kind, found) for kind, found in members.items() if found]

    def _optimise_parameters(
        self, build: Callable[[Floats], Floats], axes: list[Floats]
    ) -> _Subspaces:
        """The models that ``build`` gives on the grid ``axes``, and its best for the observed data.

        ``build`` maps (M, k) parameters to (d, M, D) columns, which are zero where not allowed.
        """

        def compute_loss(parameters: Floats) -> Floats:
            along = (
                self._orthonormalise_columns(build(parameters)) @ self.test.family.space.observed
            )
            return -np.square(along).sum(axis=0)

        best = minimize_on_grid(compute_loss, axes, tolerance=_GAIN_TOLERANCE)[0]
        grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))
        bases = self._orthonormalise_columns(build(np.vstack([grid, best])))
        is_kept = bases[0].any(axis=1)
        is_kept[-1] = True
        return _Subspaces(bases[:, is_kept])

    def _orthonormalise_columns(self, columns: Floats) -> Floats:
        """(d, M, D) functions to (d, M, r) orthonormal coordinates, by Gram-Schmidt."""
        vectors = self._encode_functions(columns)
        for index in range(1, len(vectors)):
            overlaps = np.einsum("dmr,mr->dm", vectors[:index], vectors[index])
            vectors[index] -= np.einsum("dmr,dm->mr", vectors[:index], overlaps)
            squares = sum_squares(vectors[index])[:, None]
            vectors[index] /= np.sqrt(np.where(squares > 1e-12, squares, np.inf))
        return vectors

    def _encode_functions(self, functions: Floats) -> Floats:
        """(..., D) values at the nodes to (..., r) unit vectors orthogonal to a line."""
        family = self.test.family
        return orthogonalize(functions @ family.space.transform, family.null_basis.T)

    def _build_steps(self, positions: Floats) -> Floats:
        return (self.test.family.space.nodes > positions[:, None]).astype(float)

    @cached_property
    def _step_positions(self) -> Floats:
        nodes, (first, last) = self.test.family.space.nodes, self.test.family.knot_range
        return nodes[1:-2][(first <= nodes[1:-2]) & (nodes[1:-2] < last)]

    @cached_property
    def _polynomials(self) -> Floats:
        """(degrees, D): Legendre polynomials, from degree 2."""
        degree = min(_MAX_DEGREE, len(self._unit_nodes) - 1)
        return np.polynomial.legendre.legvander(2 * self._unit_nodes - 1, degree).T[2:]

    @cached_property
    def _variance(self) -> float:
        """The estimated variance of a coordinate along a bend: 1 if the fitted model holds."""
        return float(sum_squares(self.test.path.directions @ self.test.noise.factor.T).mean())

    @property
    def _origin(self) -> float:
        return self.test.design.x[0]

    @property
    def _span(self) -> float:
        return self.test.design.x[-1] - self._origin

    @cached_property
    def _unit_nodes(self) -> Floats:
        return (self.test.family.space.nodes - self._origin) / self._span
