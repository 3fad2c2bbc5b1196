"""The hinge scan: the best knot for many responses at once, exactly, in O(n) each.

Project the linear part of the model out of the whitened response, leaving residuals r, and out of
the hinge at t, leaving a vector that is scaled to the unit direction c(t). A knot at t lowers the
residual sum of squares by the *drop* ``(c(t) . r)²``.

Within a gap between neighbouring x values, the hinge is a fixed hinge plus a multiple of a fixed
step. So c(t) stays in one plane, on an arc of a great circle, and the best point of each arc has a
closed form. :class:`HingeScan` holds those planes; :class:`HingePath` holds the arcs to search.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Bools, Floats, Ints, divide_or_zero, sum_squares
from ..core.errors import InputError, check_choice
from ..data.design import Design
from ..data.weighting import Weighting
from ..models.least_squares import Projection, factorise_matrix

HINGE_SHAPES = ("line-line", "line-threshold", "threshold-line")

# The share of a squared length below which a projected vector is rounding error.
_ROUNDING_TOLERANCE = 1e-11
_DENSE_ROWS = 256  # up to this many directions, one matrix product beats the cumulative sums
_DENSE_ELEMENTS = 2**22
_BLOCK_SIZE = 2**14


class HingeScan:
    """The plane of projected hinges in each gap of a sorted x.

    With V distinct values there are V + 1 gaps: gap g runs from ``edges[g]`` to ``edges[g + 1]``,
    and the outer two are unbounded. Gaps below ``split`` use the hinge that opens to the left,
    ``(t - x)+``, and the others ``(x - t)+``. For two lines these are the same once projected, and
    taking the shorter one avoids cancellation near the ends of the data.

    In a gap's plane, the first axis is the projected step. The hinge at distance d from the gap's
    ``anchor`` has coordinates ``((overlap + d) * step_length, rest_length)``.
    """

    def __init__(self, x: Floats, linear: Projection, weighting: Weighting, shape: str) -> None:
        self.x, self.linear, self.weighting, self.shape = x, linear, weighting, shape
        self._starts = np.flatnonzero(np.append(True, x[1:] > x[:-1]))
        self.edges = np.concatenate([[-np.inf], x[self._starts], [np.inf]])
        self.values = self.edges[1:-1]
        n_gaps = len(self.values) + 1
        middle = np.searchsorted(self.values, np.average(x, weights=weighting.weights))
        self.split = {"threshold-line": 0, "line-threshold": n_gaps}.get(
            shape, int(np.clip(middle, 1, n_gaps - 1))
        )
        self.anchor = np.concatenate([self.edges[: self.split], self.edges[self.split + 1 :]])
        self.anchor = self.anchor.clip(x[0], x[-1])

        self.raw_products = ss, sh, hh = self._compute_raw_products()
        step, hinge = self.compute_sums(linear.basis.T)
        step_squared = ss - sum_squares(step.T)
        step_squared[step_squared <= _ROUNDING_TOLERANCE * ss] = 0
        self.overlap = divide_or_zero(sh - np.einsum("pg,pg->g", step, hinge), step_squared)
        rest_squared = hh - sum_squares(hinge.T) - self.overlap**2 * step_squared
        rest_squared[rest_squared <= _ROUNDING_TOLERANCE * (hh + self.overlap**2 * ss)] = 0
        self.step_length, self.rest_length = np.sqrt(step_squared), np.sqrt(rest_squared)

    @property
    def dimension(self) -> int:
        """Of the space of residuals from the linear part."""
        return len(self.x) - self.linear.basis.shape[1]

    def compute_sums(self, whitened: Floats) -> tuple[Floats, Floats]:
        """Dot products of (B, n) whitened vectors with each gap's step and hinge: (B, V + 1)."""
        return self._accumulate_sums(self.weighting.whiten(whitened, transpose=True))

    def find_gap(self, knots: Floats) -> Ints:
        return np.searchsorted(self.values, knots)

    def compute_distance(self, gap: Ints, knots: Floats) -> Floats:
        """From each gap's anchor to a knot in that gap."""
        return np.where(gap < self.split, knots - self.anchor[gap], self.anchor[gap] - knots)

    def compute_first_coordinate(self, gap: Ints, knots: Floats) -> Floats:
        """The hinge's component along the projected step, set to zero where it is rounding."""
        d = self.compute_distance(gap, knots).clip(-1e100, 1e100)
        along = (self.overlap[gap] + d) * self.step_length[gap]
        ss, sh, hh = (products[gap] for products in self.raw_products)
        is_rounding = along**2 <= _ROUNDING_TOLERANCE * (hh + 2 * d * sh + d**2 * ss)
        return np.where(is_rounding & (self.rest_length[gap] == 0), 0.0, along)

    def combine_columns(self, gap: Ints, of_step: Floats, of_hinge: Floats) -> Floats:
        """The (K, n) whitened, projected combinations of the given gaps' steps and hinges."""
        side = np.where(gap < self.split, -1.0, 1.0)
        beyond = (self.x - self.anchor[gap, None]) * side[:, None]
        inside = beyond >= 0
        beyond *= of_hinge[:, None]
        beyond += of_step[:, None]
        beyond *= inside
        return self.linear.compute_residuals(self.weighting.whiten(beyond))

    def get_directions(self, knots: Floats) -> Floats:
        """c(t) for each knot: (K, n), with a row of zeros where the hinge adds nothing."""
        return self.build_points(knots).compute_directions()

    def build_points(self, knots: Floats) -> "HingePath":
        """A path of single knots."""
        return self.build_arcs(self.find_gap(knots), knots, knots)

    def build_path(self, low: float = -np.inf, high: float = np.inf) -> "HingePath":
        """The path of every knot from ``low`` to ``high``."""
        if low == high:
            return self.build_points(np.array([low]))
        gap = np.flatnonzero((self.edges[1:] > low) & (self.edges[:-1] < high))
        return self.build_arcs(
            gap, self.edges[gap].clip(min=low), self.edges[gap + 1].clip(max=high)
        )

    def build_arcs(self, gap: Ints, low: Floats, high: Floats) -> "HingePath":
        """The path of the intervals from ``low`` to ``high``, each within one gap."""
        middle, turn = np.empty((2, len(gap)))
        for part in _split_blocks(len(gap)):
            start, end = self._compute_angles(gap[part], low[part], high[part])
            middle[part], turn[part] = (start + end) / 2, (end - start) / 2
        return HingePath(self, gap, low, high, middle, turn)

    def _compute_angles(self, gap: Ints, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        first, last = (
            self.compute_first_coordinate(gap, low),
            self.compute_first_coordinate(gap, high),
        )
        rest = self.rest_length[gap]
        start, end = np.arctan2(first, rest), np.arctan2(last, rest)
        # Where the plane is only a line, every knot that has a direction has the same one.
        only = np.sign(np.where(np.abs(first) > np.abs(last), first, last)) * np.pi / 2
        return np.where(rest > 0, start, only), np.where(rest > 0, end, only)

    def _accumulate_sums(self, values: Floats) -> tuple[Floats, Floats]:
        if len(self.values) < len(self.x):
            values = np.add.reduceat(values, self._starts, axis=1)
        step, hinge = np.zeros((2, len(values), len(self.values) + 1))
        for inward, count, widths in self._get_sweeps():
            s, h = step[:, inward], hinge[:, inward]
            np.cumsum(values[:, inward][:, :count], axis=1, out=s[:, 1 : count + 1])
            np.cumsum(s[:, 1:count] * widths, axis=1, out=h[:, 2 : count + 1])
        return step, hinge

    def _get_sweeps(self) -> list[tuple[slice, int, Floats]]:
        """For each end: the sweep inward, how many x values it passes, and their spacings."""
        widths = np.diff(self.values)
        sweeps = [
            (slice(None), self.split - 1),
            (slice(None, None, -1), len(widths) + 1 - self.split),
        ]
        return [(sweep, count, widths[sweep][: count - 1]) for sweep, count in sweeps if count > 0]

    def _compute_raw_products(self) -> tuple[Floats, Floats, Floats]:
        """step.step, step.hinge and hinge.hinge in each gap, after whitening."""
        if self.weighting.factor is not None:
            step, hinge = self.compute_sums(np.eye(len(self.x)))
            return sum_squares(step.T), (step * hinge).sum(axis=0), sum_squares(hinge.T)
        weights = np.ones(len(self.x)) if self.weighting.weights is None else self.weighting.weights
        (ss,), (sh,) = self._accumulate_sums(weights[None])
        hh = np.zeros_like(ss)
        for inward, count, widths in self._get_sweeps():
            growth = widths * (2 * sh[inward][1:count] + widths * ss[inward][1:count])
            hh[inward][2 : count + 1] = np.cumsum(growth)
        return ss, sh, hh


@dataclass(frozen=True)
class HingePath:
    """A path of A arcs. Arc i holds the knots from ``low[i]`` to ``high[i]``, in ``gap[i]``.

    Angles run from the second axis of the gap's plane toward the first. As the knot rises, an arc
    goes from ``middle - turn`` to ``middle + turn``. A single knot, or an interval of knots that
    all fit alike, has no turn.
    """

    hinges: HingeScan
    gap: Ints
    low: Floats
    high: Floats
    middle: Floats
    turn: Floats

    @cached_property
    def has_direction(self) -> Bools:
        return (self.hinges.rest_length[self.gap] > 0) | (self.middle != 0)

    def compute_directions(self, *, across: bool = False) -> Floats:
        """(A, n): the direction at the middle of each arc, or the tangent there."""
        return self.hinges.combine_columns(self.gap, *self._weights[across])

    def compute_coordinates(self, residuals: Floats, *, across: bool = True) -> list[Floats]:
        """(B, n) residuals along, and unless told otherwise across, each arc's middle: (A, B).

        At angle a from the middle, toward higher knots, ``c . r = along cos(a) + across sin(a)``.
        """
        rows = (1 + across) * len(self.gap)
        n_responses, n = residuals.shape
        if n_responses > 2 and rows <= _DENSE_ROWS and rows * n <= _DENSE_ELEMENTS:
            return np.split(self._dense[:rows] @ residuals.T, 1 + across)
        return self._combine_sums(self.hinges.compute_sums(residuals), across)

    def _combine_sums(self, sums: tuple[Floats, Floats], across: bool = True) -> list[Floats]:
        step, hinge = (part[:, self._gaps] for part in sums)
        return [(step * s + hinge * h).T for s, h in self._weights[: 1 + across]]

    def compute_reductions(self, residuals: Floats) -> Floats:
        """The largest drop on each arc, for (B, n) residuals: (A, B)."""
        if not self._has_turns:
            (along,) = self.compute_coordinates(residuals, across=False)
            return np.square(along, out=along)
        return self._compute_drops(*self.compute_coordinates(residuals))

    def compute_max_reduction(self, residuals: Floats) -> Floats:
        """The largest drop on the whole path: (B,)."""
        return self.compute_reductions(residuals).max(axis=0)

    def find_best_points(self, residuals: Floats) -> tuple["HingePath", Floats]:
        """Each response's best knot, as a path of B points, and the (B,) values of c . r there."""
        if len(blocks := _split_blocks(len(self.gap))) > 1:
            sums, parts = self.hinges.compute_sums(residuals), map(self._select_arcs, blocks)
            block_optima = [part._find_best_arcs(*part._combine_sums(sums)) for part in parts]
            arcs = np.unique(np.add(block_optima, [[block.start] for block in blocks]))
            best_arcs = self._select_arcs(arcs)
            return best_arcs._refine_best_arcs(*best_arcs._combine_sums(sums))
        return self._refine_best_arcs(*self.compute_coordinates(residuals))

    def _select_arcs(self, arcs: slice | Ints) -> "HingePath":
        fields = self.gap, self.low, self.high, self.middle, self.turn
        return HingePath(self.hinges, *(field[arcs] for field in fields))  # type: ignore[arg-type]

    def _find_best_arcs(self, along: Floats, across: Floats) -> Ints:
        drops = self._compute_drops(along.copy(), across.copy())
        drops[~self.has_direction] = -1
        return drops.argmax(axis=0)

    def _refine_best_arcs(self, along: Floats, across: Floats) -> tuple["HingePath", Floats]:
        arc, response = self._find_best_arcs(along, across), np.arange(along.shape[1])
        along, across, turn = along[arc, response], across[arc, response], self.turn[arc]
        angle = np.arctan2(across * np.sign(along), np.abs(along)).clip(-abs(turn), abs(turn))
        knots = self.convert_angles(arc, angle)
        middle = self.middle[arc] + np.where(turn < 0, -angle, angle)
        points = HingePath(self.hinges, self.gap[arc], knots, knots, middle, np.zeros_like(turn))
        return points, along * np.cos(angle) + across * np.sin(angle)

    def _compute_drops(self, along: Floats, across: Floats) -> Floats:
        """The whole plane's drop, less what lies beyond the arc's nearer end. Reuses its input."""
        np.abs(along, out=along)
        np.abs(across, out=across)
        beyond = across * self._cos_sin[0]
        beyond -= along * self._cos_sin[1]
        np.maximum(beyond, 0, out=beyond)
        along *= along
        along += np.square(across, out=across)
        along -= np.square(beyond, out=beyond)
        return along

    def convert_angles(self, arc: Ints, angle: Floats) -> Floats:
        """The knot at each angle from the middle of an arc, toward higher knots."""
        hinges, gap, turn = self.hinges, self.gap[arc], self.turn[arc]
        low, high = self.low[arc], self.high[arc]
        first = hinges.rest_length[gap] * np.tan(self.middle[arc] + np.sign(turn) * angle)
        d = divide_or_zero(first, hinges.step_length[gap]) - hinges.overlap[gap]
        knots = (hinges.anchor[gap] + np.where(gap < hinges.split, d, -d)).clip(low, high)
        knots = np.where(angle >= abs(turn), high, np.where(angle <= -abs(turn), low, knots))
        # On a flat interval, report the finite end at which the hinge is longer.
        at_low, at_high = (
            np.where(np.isfinite(end), np.abs(hinges.compute_first_coordinate(gap, end)), -1)
            for end in (low, high)
        )
        return np.where(turn == 0, np.where(at_low > at_high, low, high), knots)

    @cached_property
    def _weights(self) -> list[tuple[Floats, Floats]]:
        """The multiples of step and hinge that make the along and across directions."""
        hinges, gap = self.hinges, self.gap
        sin, cos = np.sin(self.middle), np.cos(self.middle)
        rising = np.where(self.turn < 0, -1.0, 1.0)
        weights: list[tuple[Floats, Floats]] = []
        for first, second in ((sin, cos), (rising * cos, -rising * sin)):
            of_hinge = divide_or_zero(second, hinges.rest_length[gap])
            of_step = (
                divide_or_zero(first, hinges.step_length[gap]) - hinges.overlap[gap] * of_hinge
            )
            weights.append((of_step, of_hinge))
        return weights

    @cached_property
    def _dense(self) -> Floats:
        return np.vstack([self.compute_directions(), self.compute_directions(across=True)])

    @cached_property
    def _gaps(self) -> slice | Ints:
        """A slice where possible, since it needs no copy."""
        consecutive = (np.diff(self.gap) == 1).all()
        return slice(self.gap[0], self.gap[-1] + 1) if consecutive else self.gap

    @cached_property
    def _has_turns(self) -> bool:
        return bool(self.turn.any())

    @cached_property
    def _cos_sin(self) -> tuple[Floats, Floats]:
        return np.cos(self.turn)[:, None], np.abs(np.sin(self.turn))[:, None]


def _split_blocks(count: int) -> list[slice]:
    """A long path is worked on in parts, so that its temporary arrays stay small and in cache."""
    return [slice(start, start + _BLOCK_SIZE) for start in range(0, count, _BLOCK_SIZE)]


def build_linear_part(design: Design, shape: str = "line-line") -> tuple[Floats, list[str]]:
    """The columns that a model of this shape has besides its hinge, and their names."""
    check_choice("shape", shape, HINGE_SHAPES)
    if shape == "line-line" and not design.has_intercept:
        raise InputError(
            f"Two joined lines need an intercept, which {design.formula!r} leaves out. "
            "'+ 0' is for a threshold shape whose level is known to be zero."
        )
    columns: list[Floats] = [np.ones(design.n)] if design.has_intercept else []
    if shape == "line-line":
        columns.append(design.x)
    names = ["Intercept", design.axis.name][: len(columns)]
    return np.column_stack([*columns, design.covariates]), [*names, *design.covariate_names]


def build_hinge_scan(design: Design, shape: str = "line-line") -> HingeScan:
    """The hinges of a design, with the linear part for this shape projected out."""
    linear = factorise_matrix(*build_linear_part(design, shape), design.weighting)
    return HingeScan(design.x, linear, design.weighting, shape)
