"""A one-parameter family of curves as a path of unit vectors, and the best fit along it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.arrays import Floats, divide_or_zero
from ...core.subspaces import orthogonalize, orthonormalize
from ...models.basis import Basis
from ...models.subjects.curve_space import CurveSpace

_MIN_ARC_SINE_SQUARED = 1e-12  # below this, an arc's ends are one direction up to rounding
_CURVED_PATH_VERTEX_COUNT = 32


@dataclass(frozen=True)
class CurvePath:
    directions: Floats
    """(K, r): unit vectors orthogonal to the null model, or zero vectors."""
    is_continuous: bool
    """Whether the great-circle arcs between neighbouring directions belong to the family."""

    def compute_max_gain(self, responses: Floats) -> Floats:
        """(B,): the largest fall in the residual sum of squares of (B, r) ``responses``."""
        along = self.directions @ responses.T
        gains = along**2
        if not self.is_continuous or len(along) == 1:
            return gains.max(axis=0)
        cosine, inverse_sine_squared = self._arcs
        ahead = along[1:] - cosine * along[:-1]
        # The optimum is inside an arc when it has weights of one sign on the arc's two ends.
        is_inside = ahead * (along[:-1] - cosine * along[1:]) > 0
        gains[:-1] += is_inside * ahead**2 * inverse_sine_squared
        return gains.max(axis=0)

    def find_best_direction(self, response: Floats) -> Floats:
        """(r,): the unit vector on the path that fits an (r,) ``response`` best."""
        candidates = self.directions
        if self.is_continuous:
            along, cosine = (self.directions @ response)[:, None], self._arcs[0]
            start, end = along[:-1] - cosine * along[1:], along[1:] - cosine * along[:-1]
            inside: Floats = (start * candidates[:-1] + end * candidates[1:]) * (start * end > 0)
            inside = orthogonalize(inside * (self._arcs[1] > 0), np.empty((0, len(response))))
            candidates = np.vstack([candidates, inside])
        return candidates[np.abs(candidates @ response).argmax()]

    @cached_property
    def _arcs(self) -> tuple[Floats, Floats]:
        cosine = np.einsum("kr,kr->k", self.directions[:-1], self.directions[1:])[:, None]
        sine_squared = 1 - cosine**2
        return cosine, divide_or_zero(1.0, sine_squared * (sine_squared > _MIN_ARC_SINE_SQUARED))


@dataclass(frozen=True)
class KnotFamily:
    """The curves of a shape with one knot, and the null model in which the knot has no effect."""

    space: CurveSpace
    basis: Basis
    knot_range: tuple[float, float]

    @cached_property
    def null_basis(self) -> Floats:
        """(r, m), orthonormal: a line, or a constant for a shape with a plateau."""
        columns = self.basis.build_columns(self.space.nodes)[:, : self.basis.change_columns.start]
        return orthonormalize(self.space.encode_columns(columns).T).T

    @cached_property
    def vertices(self) -> Floats:
        """The knots between which the path is a great circle, exactly so for straight segments."""
        extra = np.linspace(
            *self.knot_range, 2 + _CURVED_PATH_VERTEX_COUNT * (self.basis.max_power > 1)
        )
        return np.unique(
            np.concatenate([self.space.nodes, self.basis.knots, extra]).clip(*self.knot_range)
        )

    @cached_property
    def path(self) -> CurvePath:
        return CurvePath(self.compute_directions(self.vertices), not self.basis.is_step[0])

    def compute_directions(self, knots: Floats) -> Floats:
        """(M, r): the unit vector that each of (M,) ``knots`` adds to the null model."""
        columns = self.basis.build_columns(self.space.nodes, knots[:, None])[..., -1]
        return orthogonalize(columns @ self.space.transform, self.null_basis.T)
