"""The maximum-likelihood knots of a mixed model, from its profile deviance.

At given knots the model is linear, and the knots' columns are extra columns of its cross-products.
So all the trial knots are fitted as one stack, each with its own variances.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Bools, Floats, divide_or_zero, sum_squares
from ..core.errors import InputError, check_flag, format_quantity
from ..core.limits import MAX_KNOTS_WITH_RANDOM_TERMS
from ..models.basis import Basis
from ..models.least_squares import factorise_matrix
from ..models.mixed.cross_products import CrossProducts, Layout, build_layout
from ..models.mixed.identifiability import require_identifiable
from ..models.mixed.likelihood import get_pivot_weights
from ..models.mixed.optimiser import Optimum, minimize_multistart, minimize_newton
from ..models.subjects.design import SubjectDesign, require_subject_count
from ..models.subjects.fit import MixedPiecewiseFit, fit_subject_basis
from ..models.subjects.random_changes import add_random_changes
from .grid_refinement import minimize_on_grid
from .options import UNRESTRICTED, KnotSearch

_STENCIL_TOLERANCE = 1e-4  # in deviance. The best point of such a stencil is about 100 times closer
_TIE_TOLERANCE = 1e-6
_MAX_BATCH_ELEMENTS = 2**21
# Points on each axis of the grid, by the number of knots. Each trial of a random change needs its
# own factorisation, and costs about 30 times as much.
_GRID_SIZES = {1: 128, 2: 40, 3: 20}
_RANDOM_CHANGE_GRID_SIZES = {1: 24, 2: 12, 3: 8}
_STEP_GRID_SIZE = 2000  # the deviance of a step is too rough to refine from a coarse grid
_PILOT_COUNT = 12  # grid points fitted from several starts, since variances can have several optima
_NEIGHBOUR_COUNT = 16  # distinct x on each side of the optimum whose gaps are searched again


@dataclass(frozen=True)
class KnotConstraints:
    """Where the knots of a basis may lie, in scaled x."""

    x_values: Floats
    basis: Basis
    min_sizes: list[int]
    """The fewest distinct x in each segment."""
    limits: tuple[float, float]
    candidates: Floats | None
    """The only positions allowed, or None."""

    def is_allowed(self, knots: Floats) -> Bools:
        """(M,), for (M, K) ``knots``."""
        side: Literal["left", "right"] = "right" if self.basis.is_step.any() else "left"
        starts = np.pad(np.searchsorted(self.x_values, knots, side), ((0, 0), (1, 0)))
        stops = np.searchsorted(self.x_values, knots, "right")
        stops = np.pad(stops, ((0, 0), (0, 1)), constant_values=len(self.x_values))
        conditions = np.hstack([stops - starts >= self.min_sizes, np.diff(knots) > 0])
        return np.asarray(conditions.all(axis=1))

    def get_ranges(self, knots: Floats) -> Floats:
        """(K, 2): the extreme positions of each of (K,) ``knots`` while the others are held."""
        positions = np.union1d(self.x_values.clip(*self.limits), knots)
        ranges = np.empty((len(knots), 2))
        for index in range(len(knots)):
            trials = np.where(np.arange(len(knots)) == index, positions[:, None], knots)
            ranges[index] = positions[self.is_allowed(trials)][[0, -1]]
        return ranges


def search_mixed_knots(
    design: SubjectDesign,
    basis: Basis,
    search: KnotSearch = UNRESTRICTED,
    *,
    random_changes: bool = False,
) -> MixedPiecewiseFit:
    """Fit ``design`` with the knots of ``basis`` moved to their maximum-likelihood positions."""
    random_changes = check_flag("random_slope_change", random_changes)
    constraints = _build_constraints(design, basis, search, random_changes)
    profile = _Profile(design, basis, constraints, random_changes)
    profile.require_estimable()
    knots = _minimize_profile(profile)
    return fit_subject_basis(
        design,
        replace(basis, knots=knots),
        constraints.get_ranges(knots),
        random_changes=random_changes,
    )


def _build_constraints(
    design: SubjectDesign, basis: Basis, search: KnotSearch, random_changes: bool
) -> KnotConstraints:
    """Refuse a search that has no room, and say how many distinct x it needs."""
    fixed, values, count = design.fixed, design.x_values, len(basis.knots)
    if count > MAX_KNOTS_WITH_RANDOM_TERMS:
        raise InputError(
            f"n_knots is limited to {MAX_KNOTS_WITH_RANDOM_TERMS} with random terms, not {count}."
        )
    is_step = bool(basis.is_step.any())
    size = max(2, search.min_size)
    # Beside a flat segment of one value, a random change would duplicate a random slope.
    sizes = [size] * (count + 1) if random_changes else search.get_min_sizes(basis)
    required_count = max(sum(sizes) - count * (not is_step), basis.size + count * (not is_step))
    if len(values) < required_count:
        raise InputError(
            f"Too few times: a search for {format_quantity(count, 'step' if is_step else 'knot')} "
            f"with min_size={size} needs at least {required_count} distinct "
            f"values of {fixed.axis.name!r}, and there are {len(values)}."
        )
    low, high = search.get_limits(fixed)
    low, high = max(low, values[sizes[0] - 1]), min(high, values[-sizes[-1] - is_step])
    candidates = search.encode_candidates(fixed)
    if candidates is None and is_step:
        candidates = values
    if candidates is not None:
        candidates = candidates[(low <= candidates) & (candidates <= high)]
        low, high = (candidates[0], candidates[-1]) if len(candidates) else (np.inf, -np.inf)
    if low > high:
        raise _make_room_error(design, search.restriction_name)
    return KnotConstraints(values, basis, sizes, (low, high), candidates)


@dataclass(frozen=True)
class _Profile:
    design: SubjectDesign
    basis: Basis
    constraints: KnotConstraints
    random_changes: bool

    def require_estimable(self) -> None:
        """Refuse, before the search, random effects that no position of the knots identifies."""
        first = self.design.mixed.terms[0]
        change_count = self.basis.size - self.basis.change_columns.start
        effect_count = len(first.names) + self.random_changes * change_count
        require_subject_count(first.grouping.name, first.grouping.size, effect_count)
        row_count = np.bincount(first.grouping.codes).max()
        if row_count <= effect_count and len(self.design.mixed.terms) == 1:
            raise InputError(
                f"Too few times: {effect_count} random effects for each {first.grouping.name!r} "
                f"need at least {effect_count + 1} rows from a subject, and no subject has more "
                f"than {row_count}. Add measurements, or use fewer random effects."
            )
        products = self._layout.compute_products(self.design.mixed.y[:, None, None])
        require_identifiable(self.design.mixed, self._layout, products)

    def compute_deviance(self, knots: Floats) -> Floats:
        """(M,), less a constant, for (M, K) ``knots``; infinite where they are not allowed."""
        deviance, is_allowed = np.full(len(knots), np.inf), self.constraints.is_allowed(knots)
        if is_allowed.any():
            distinct, inverse = np.unique(knots[is_allowed], axis=0, return_inverse=True)
            if not self._optima:
                self._fit_knots(
                    distinct[_subsample_positions(np.arange(len(distinct)), _PILOT_COUNT)]
                )
            deviance[is_allowed] = self._fit_knots(distinct)[inverse]
        return deviance

    def _fit_knots(self, knots: Floats) -> Floats:
        """The deviances of (M, K) allowed ``knots``, in batches of bounded memory."""
        size = _MAX_BATCH_ELEMENTS // (self._layout.element_count * self.basis.size)
        size = 1 if self.random_changes else max(1, size)
        optima = [self._fit_batch(knots[i : i + size]) for i in range(0, len(knots), size)]
        self._optima.append((knots, np.concatenate([optimum.psi for optimum in optima])))
        return np.concatenate([optimum.deviance for optimum in optima])

    def _fit_batch(self, knots: Floats) -> Optimum:
        layout = self._layout
        if self.random_changes:
            terms = add_random_changes(self.design, replace(self.basis, knots=knots[0]))
            layout = build_layout(terms, self._null_basis)
        products = self._compute_products(layout, knots)
        optimum = None
        if self._optima:
            # The variances change slowly with the knots, so the nearest fit is a close start.
            fitted_knots, psi = map(np.concatenate, zip(*self._optima, strict=True))
            nearest = sum_squares(knots[:, None] - fitted_knots).argmin(axis=1)
            optimum = minimize_newton(layout, products, self._weights, psi[nearest])
        if optimum is None or (optimum.min_z_score < 0).any():
            optimum = minimize_multistart(layout, products, self._weights)[0]
        return optimum

    def _compute_products(self, layout: Layout, knots: Floats) -> CrossProducts:
        fixed = self.design.fixed
        columns = self.basis.build_columns(fixed.x, knots).mT[:, self.basis.change_columns]
        varying = np.empty((fixed.n, columns.shape[1] + 1, len(knots)))
        varying[:, :-1] = divide_or_zero(columns, np.sqrt(sum_squares(columns))[..., None]).T
        varying[:, -1] = fixed.y[:, None]
        return layout.compute_products(varying)

    @cached_property
    def _optima(self) -> list[tuple[Floats, Floats]]:
        """The knots and the variances of each batch fitted so far."""
        return []

    @cached_property
    def _null_basis(self) -> Floats:
        """(n, p), orthonormal: the columns that do not depend on the knots."""
        fixed, count = self.design.fixed, self.basis.change_columns.start
        matrix = np.hstack([self.basis.build_columns(fixed.x)[:, :count], fixed.covariates])
        names = [*self.basis.get_names(fixed.axis.name)[:count], *fixed.covariate_names]
        return factorise_matrix(matrix, names).basis

    @cached_property
    def _layout(self) -> Layout:
        return build_layout(self.design.mixed.terms, self._null_basis)

    @cached_property
    def _weights(self) -> Floats:
        fixed = self.design.fixed
        return get_pivot_weights(fixed.n, self.basis.size + len(fixed.covariate_names), False)


def _minimize_profile(profile: _Profile) -> Floats:
    constraints, count = profile.constraints, len(profile.basis.knots)
    size = (_RANDOM_CHANGE_GRID_SIZES if profile.random_changes else _GRID_SIZES)[count]
    compute_deviance: Callable[[Floats], Floats] = profile.compute_deviance
    if (positions := constraints.candidates) is None:
        positions = np.unique(constraints.x_values.clip(*constraints.limits))
        grid = _build_grid(positions, size)
    else:
        size = _STEP_GRID_SIZE if count == 1 and not profile.random_changes else size
        grid = _subsample_positions(positions, size)

        def compute_deviance(knots: Floats) -> Floats:
            return profile.compute_deviance(_round_to_positions(knots, positions))

    def minimize_deviance(axes: list[Floats]) -> tuple[Floats, float]:
        steps = 1 if profile.random_changes else None
        return minimize_on_grid(compute_deviance, axes, tolerance=_STENCIL_TOLERANCE, steps=steps)

    knots, deviance = minimize_deviance([grid] * count)
    if deviance == np.inf:
        raise _make_room_error(profile.design, "The search")
    if not np.isin(positions, grid).all():
        # Each distinct x is a kink, beside which a coarse grid can miss a slightly better optimum.
        reach = _NEIGHBOUR_COUNT // count**2
        starts = np.searchsorted(positions, knots)
        windows = [positions[max(0, start - reach) : start + reach + 1] for start in starts]
        results = [(knots, deviance), minimize_deviance([_build_grid(w, size) for w in windows])]
        knots, deviance = min(results, key=lambda result: result[1])
    if constraints.candidates is not None:
        return _round_to_positions(knots, positions)
    for index, nearest in enumerate(
        _round_to_positions(knots, positions)
    ):  # an optimum on a kink is exact
        moved = np.where(np.arange(count) == index, nearest, knots)
        if compute_deviance(moved[None])[0] <= deviance + _TIE_TOLERANCE:
            knots = moved
    return knots


def _build_grid(positions: Floats, size: int) -> Floats:
    """About ``size`` points at most: ``positions``, with each gap split in up to three."""
    if len(positions) > size:
        evenly_spaced = np.linspace(positions[0], positions[-1], size // 4)
        return np.union1d(_subsample_positions(positions, size * 3 // 4), evenly_spaced)
    ranks = np.arange(len(positions))
    parts = min(3, size // len(positions))
    return np.interp(np.arange(ranks[-1] * parts + 1) / parts, ranks, positions)


def _subsample_positions(positions: NDArray[Any], size: int) -> NDArray[Any]:
    return np.unique(positions[np.linspace(0, len(positions) - 1, size).round().astype(int)])


def _round_to_positions(knots: Floats, positions: Floats) -> Floats:
    """The nearest of the ascending ``positions`` to each knot."""
    return positions[np.searchsorted((positions[:-1] + positions[1:]) / 2, knots)]


def _make_room_error(design: SubjectDesign, restriction_name: str) -> InputError:
    axis = design.fixed.axis
    return InputError(
        f"{restriction_name} leaves no position for the knots at which each segment has min_size "
        f"distinct values of {axis.name!r}, which runs {axis.describe_range(design.x_values)}. "
        "Widen search_range or candidates, or lower min_size."
    )
