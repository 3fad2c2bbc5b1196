"""Minimise the profile deviance over the knots, for any basis and any model.

The profile has a kink at each distinct x and often several minima, but it is smooth between two
neighbouring values of x. So a beam search runs over those values and the intervals between them,
from a coarse grid to a fine one, and Gauss-Newton steps then refine the best intervals. Where the
first grid can hold every position, as on a short series, the search is exhaustive.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import combinations_with_replacement, product
from math import comb

import numpy as np

from ..core.arrays import Floats, Ints, sum_squares
from ..core.errors import InputError
from ..data.design import Design
from ..data.weighting import Weighting
from ..models.basis import Basis, PiecewiseBasis
from ..models.huber import Huber
from ..models.least_squares import factorise_matrix
from ..models.model import LeastSquares, Model
from ..models.newton import BatchFit, solve_regularized
from .positions import Positions

Proposer = Callable[[Design], Floats]
"""From a Gaussian design to its best knots by least squares: one set, or (M, K)."""

# These set the effort, and not the model. benchmarks/studies/profile_search.py measures how often
# the result falls short of an exhaustive search.
_BEND_BUDGET = 2**16  # rows times fits in the first grid, for one bend
_GENERAL_BUDGET = 2**20  # for a step or several knots, whose profiles are rougher
_MIN_GRID_SIZE = 16
_BEAM_WIDTHS = (3, 24)  # the least and the most
_POOL_SIZE = 512  # the number of best sets among which local minima are sought
_BATCH_ELEMENTS = 2**15  # rows times fits at once, which keeps the arrays in cache
_MAX_ITERATIONS = 50
_MAX_RESTARTS = 12  # two local minima can each be the better at the other's scale
_TOLERANCE = 1e-12  # relative, for the deviance


class _OutwardBasis(PiecewiseBasis):
    """The same column space, with each hinge and jump opening toward the nearer end of the data.

    Near the left end, the usual hinge is almost collinear with x, which stalls Newton's method.
    """

    def compute_columns(self, x: Floats, knots: Floats) -> list[Floats]:
        is_left = knots < x[len(x) // 2]
        hinges = np.maximum(np.where(is_left, -1.0, 1.0) * (x - knots), 0)
        jumps = ((x > knots[i]) != is_left[i] for i in np.flatnonzero(self.is_step))
        return [x, *hinges, *jumps]


class Profile:
    """The deviance as a function of the knots, with the coefficients minimised out."""

    def __init__(self, design: Design, basis: Basis, model: Model) -> None:
        self.design, self.basis, self.model = design, basis, model
        self.covariates = design.covariates
        if design.covariate_names:  # orthogonal columns keep the normal equations accurate
            matrix = np.column_stack([np.ones(design.n), design.covariates])
            projection = factorise_matrix(matrix, ["Intercept", *design.covariate_names])
            self.covariates = projection.basis[:, 1:] * np.sqrt(design.n)

    def build_matrices(self, knots: Floats) -> Floats:
        return self.basis.build_model_matrix(self.design.x, self.covariates, knots)

    def build_line_matrix(self) -> Floats:
        return np.column_stack([np.ones(self.design.n), self.design.x, self.covariates])

    def fit_knots(self, knots: Floats, start: Floats | None = None) -> BatchFit:
        return self.model.fit_batch(self.design, self.build_matrices(knots), start=start)

    def compute_deviances(self, knots: Floats, start: Floats | None = None) -> Floats:
        """(B, K) knots to (B,) deviances."""
        basis, deviances = self.basis, np.empty(len(knots))
        if isinstance(basis, PiecewiseBasis) and basis.degree == 1:
            basis = _OutwardBasis(basis.knots, basis.jumps)
        for part in self.split_batches(len(knots)):
            matrices = basis.build_model_matrix(self.design.x, self.covariates, knots[part])
            fit = self.model.fit_batch(self.design, matrices, start=start, tolerance=1e-10)
            deviances[part] = fit.deviance
        return deviances

    def get_tolerance(self, deviance: Floats) -> Floats:
        """The least change in ``deviance`` that counts as an improvement."""
        return _TOLERANCE * (np.abs(deviance) + self.model.deviance_unit)

    def split_batches(self, count: int) -> list[slice]:
        size = max(1, _BATCH_ELEMENTS // self.design.n)
        return [slice(first, first + size) for first in range(0, count, size)]

    def refine_knots(
        self, low: Floats, high: Floats, start: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The best knots within (B, K) bounds that enclose no value of x, and their deviances."""
        knots = (low + high) / 2
        fit = self.fit_knots(knots, start)
        coefficients, predictor, deviance = fit.coefficients, fit.predictor, fit.deviance
        active, damping = np.flatnonzero((low < high).any(axis=1)), np.ones((len(knots), 1))
        for _ in range(_MAX_ITERATIONS):
            if not len(active):
                break
            bounds = low[active], high[active]
            step, drop = self._compute_step(
                knots[active], *bounds, coefficients[active], predictor[active]
            )
            trial_knots = (knots[active] + damping[active] * step).clip(*bounds)
            trial = self.fit_knots(trial_knots, predictor[active])
            is_better = trial.deviance < deviance[active]
            accepted = active[is_better]
            knots[accepted], deviance[accepted] = trial_knots[is_better], trial.deviance[is_better]
            coefficients[accepted] = trial.coefficients[is_better]
            predictor[accepted] = trial.predictor[is_better]
            damping[active] = np.where(is_better[:, None], 1, damping[active] / 4)
            drop *= damping[active, 0] ** 2
            # An interval is abandoned once ten times its predicted drop would not make it the best.
            can_win = deviance[active] - 10 * drop <= deviance.min()
            active = active[can_win & (drop > self.get_tolerance(deviance[active]))]
        return knots, deviance

    def _compute_step(
        self, knots: Floats, low: Floats, high: Floats, coefficients: Floats, predictor: Floats
    ) -> tuple[Floats, Floats]:
        """The (B, K) Gauss-Newton step, and the (B,) drop in deviance that it predicts."""
        columns = self.build_matrices(knots).swapaxes(1, 2)
        # The difference is taken toward the middle of the interval, so it never crosses a kink.
        increments = np.where(2 * knots < low + high, 1e-5, -1e-5) * (high - low)
        tangents = np.empty((*knots.shape, self.design.n))
        for index, unit in enumerate(np.eye(knots.shape[1])):
            moved = self.build_matrices(knots + unit * increments).swapaxes(1, 2)
            tangents[:, index] = (coefficients[:, None] @ (moved - columns))[:, 0]
        tangents /= np.where(increments == 0, np.inf, increments)[..., None]
        _, score, curvature = self.model.differentiate(self.design, self.design.y, predictor)
        descent = (tangents @ score[..., None])[..., 0]
        tangents[np.where(descent > 0, knots >= high, knots <= low)] = 0
        jacobian = np.concatenate([columns, tangents], axis=1)
        gradient = jacobian @ score[..., None]
        hessian = (jacobian * curvature[:, None]) @ jacobian.swapaxes(1, 2)
        step = solve_regularized(hessian, gradient)
        return step[:, columns.shape[1] :, 0], (step * gradient).sum(axis=(1, 2))


class BeamSearch:
    """Holds every set of positions tried, as (N, K) ``indices`` sorted by their ``deviances``."""

    def __init__(self, profile: Profile, positions: Positions) -> None:
        self.profile, self.positions = profile, positions
        self.knot_count = knot_count = len(profile.basis.knots)
        self.indices, self.deviances = np.empty((0, knot_count), dtype=int), np.empty(0)
        self.visited: set[tuple[int, ...]] = set()
        self.start: Floats | None = None
        self.is_exhaustive = False
        is_one_bend = knot_count == 1 and not profile.basis.is_step.any()
        # A least-squares fit needs no iteration, so it costs about a quarter as much.
        budget = _BEND_BUDGET if is_one_bend else _GENERAL_BUDGET
        self.fit_budget = budget * (4 if isinstance(profile.model, LeastSquares) else 1)
        self.fit_budget //= profile.design.n
        self.width = int(np.clip(self.fit_budget // (16 * knot_count), *_BEAM_WIDTHS))
        units = np.eye(knot_count, dtype=int)
        self.moves = np.vstack([0 * units[:1], units, -units])
        if knot_count <= 3:
            self.moves = np.array(list(product((-1, 0, 1), repeat=knot_count)))

    def find_best_knots(self, propose: Proposer | None) -> Floats:
        """The best knots."""
        grid, stride = self._build_grid()
        self.evaluate_indices(self.positions.find_earliest_indices()[None])
        if comb(len(grid) + self.knot_count - 1, self.knot_count) <= 8 * max(self.fit_budget, 256):
            self.evaluate_indices(
                np.array(list(combinations_with_replacement(grid, self.knot_count)))
            )
        self.is_exhaustive = stride == 1
        if self.is_exhaustive:
            return self.refine_best()
        if propose is not None:
            design, model = self.profile.design, self.profile.model
            line = self.profile.build_line_matrix()
            self._try_proposal(propose, model.fit_batch(design, line).predictor)
            if isinstance(model, LeastSquares):  # its linearisation never changes
                propose = None
            else:
                self._try_proposal(propose, model.compute_start(design, design.y))
        proposed_from: set[tuple[int, ...]] = set()
        for _ in range(_MAX_ITERATIONS):
            self._refine_best_sets(stride)
            best = self.deviances[0]
            if self.knot_count > 1:
                self._relocate_knots(grid)
            for indices in self._select_minima(stride)[: 3 if self.knot_count <= 2 else 1]:
                if propose is not None and tuple(indices) not in proposed_from:
                    proposed_from.add(tuple(indices))
                    knots = self.positions.centres[indices]
                    self._try_proposal(propose, self.profile.fit_knots(knots).predictor)
            if not self._has_improved(best):
                break
        return self.refine_best()

    def evaluate_indices(self, indices: Ints) -> bool:
        """Add the allowed sets among (B, K) ``indices``. Return whether any was new."""
        indices = np.sort(indices.reshape(-1, self.knot_count).clip(0, len(self.positions) - 1))
        new = sorted(
            set(map(tuple, indices[self.positions.is_allowed(indices)].tolist())) - self.visited
        )
        if not new:
            return False
        self.visited.update(new)
        deviances = self.profile.compute_deviances(
            self.positions.centres[np.array(new)], self.start
        )
        self.deviances = np.append(self.deviances, deviances)
        order = np.argsort(self.deviances, stable=True)
        self.indices, self.deviances = np.vstack([self.indices, new])[order], self.deviances[order]
        return True

    def refine_best(self) -> Floats:
        """Refine the best sets within their intervals, then the neighbours of the winner."""
        positions, best_deviance = self.positions, np.inf
        best = positions.centres[self.indices[0]]
        if (positions.low == positions.high).all():
            return best
        neighbours = self._select_minima(2)[:, None] + self.moves
        indices = np.vstack([self.indices[: 4 * self.width], *neighbours])
        refined: set[tuple[int, ...]] = set()
        for _ in range(_MAX_ITERATIONS):
            indices = np.sort(indices.clip(0, len(positions) - 1))
            new = set(map(tuple, indices[positions.is_allowed(indices)].tolist())) - refined
            if not new:
                break
            refined |= new
            indices = np.array(sorted(new))
            results = [
                self.profile.refine_knots(
                    positions.low[indices[part]], positions.high[indices[part]], self.start
                )
                for part in self.profile.split_batches(len(indices))
            ]
            knots, deviances = map(np.concatenate, zip(*results, strict=True))
            if deviances.min() >= best_deviance - self.profile.get_tolerance(deviances.min()):
                break
            best, best_deviance = np.sort(knots[deviances.argmin()]), deviances.min()
            indices = positions.find_indices(best) + self.moves
        return best

    def _has_improved(self, previous: Floats) -> bool:
        return bool(self.deviances[0] < previous - 100 * self.profile.get_tolerance(previous))

    def _build_grid(self) -> tuple[Ints, int]:
        """Position indices for the first pass, and their spacing: 1 if it is exhaustive."""
        count, stride = len(self.positions), 1
        while count > _MIN_GRID_SIZE * stride and (
            comb(count // stride + self.knot_count - 1, self.knot_count) > self.fit_budget
        ):
            stride *= 2
        if comb(count + self.knot_count - 1, self.knot_count) > 8 * max(self.fit_budget, 256):
            stride = max(stride, 2)
        # A few rows at either end can decide the fit, so the grid is denser there.
        offsets = 2 ** np.arange(stride.bit_length() - 1)
        grid = np.r_[0:count:stride, offsets, count - 1 - offsets, count - 1]
        return np.unique(grid.clip(0, count - 1)), stride

    def _refine_best_sets(self, stride: int) -> None:
        """Halve the spacing around the best sets, then follow them until they stop moving."""
        self.start = self.profile.fit_knots(self.positions.centres[self.indices[0]]).predictor
        while stride:
            best = self.deviances[0]
            beam = np.vstack([self.indices[: self.width], self._select_minima(stride)])
            self.evaluate_indices(beam[:, None] + max(stride // 2, 1) * self.moves)
            if not self._has_improved(best) or (self.knot_count == 1 and stride > 1):
                stride //= 2

    def _select_minima(self, radius: int) -> Ints:
        """The best sets that have no better one within ``radius`` positions in every knot."""
        pool = self.indices[:_POOL_SIZE]
        is_near = np.tri(len(pool), k=-1, dtype=bool)
        for column in pool.T:
            is_near &= np.abs(column - column[:, None]) <= radius
        return pool[~is_near.any(axis=1)][: self.width]

    def _relocate_knots(self, grid: Ints) -> None:
        """Move each knot of the best set in turn to every position of the grid."""
        if len(self.positions) * self.knot_count <= self.fit_budget:
            grid = np.arange(len(self.positions))
        is_moved = np.eye(self.knot_count, dtype=bool)[:, None]
        self.evaluate_indices(np.where(is_moved, grid[:, None], self.indices[0]))

    def _try_proposal(self, propose: Proposer, predictor: Floats) -> None:
        """Evaluate the least-squares knots of the model's linearisation at ``predictor``."""
        working = self.profile.model.linearize(self.profile.design, predictor)
        if (weights := working.weighting.weights) is not None:
            # Under separation, vanishing weights would leave the least-squares search singular.
            floored = np.maximum(weights, 1e-4 * weights.mean())
            y = predictor + (working.y - predictor) * weights / floored
            working = replace(working, y=y, weighting=Weighting(floored))
        with suppress(InputError):  # too many ties to prove an optimum; other moves still apply
            self.evaluate_indices(self.positions.find_indices(propose(working)))


def search_profile(
    design: Design, basis: Basis, model: Model, positions: Positions, propose: Proposer | None
) -> tuple[Floats, bool]:
    """The knots with the least deviance, and whether every set of positions was tried.

    A loss that has a scale, such as Huber's, needs one scale for all knots. The result is then a
    fixed point: the best knots at the scale that their own residuals give.
    """
    profile = Profile(design, basis, model)
    search = BeamSearch(profile, positions)
    if not isinstance(model, Huber):
        return search.find_best_knots(propose), search.is_exhaustive
    scaled, searched_scale = model.estimate_scale(design, profile.build_line_matrix()), np.inf
    for iteration in range(_MAX_ITERATIONS):
        profile.model = previous = scaled
        # A change of scale under 1% can move the optimum, but hardly to another local minimum.
        if abs(scaled.scale / searched_scale - 1) > 0.01 and iteration < _MAX_RESTARTS:
            searched_scale, search = scaled.scale, BeamSearch(profile, positions)
            knots = search.find_best_knots(propose)
        else:
            knots = search.refine_best()
        scaled = model.estimate_scale(design, profile.build_matrices(knots))
        if abs(scaled.scale / previous.scale - 1) < 1e-5:
            break
    return knots, search.is_exhaustive


def find_unidentified_intervals(design: Design, basis: Basis, ends: Floats) -> Floats:
    """(K, 2): how far each bend can move, to a neighbour among the ascending ``ends``, while the
    coefficients compensate exactly."""
    intervals = np.column_stack([basis.knots, basis.knots])
    profile = Profile(design, basis, LeastSquares())
    matrix = profile.build_matrices(basis.knots)
    for (index, knot), side in product(enumerate(basis.knots), (0, 1)):
        neighbours = ends[ends > knot][:1] if side else ends[ends < knot][-1:]
        if len(neighbours):
            knots = basis.knots.copy()
            knots[index] = (knot + neighbours[0]) / 2
            moved = profile.build_matrices(knots)
            change = moved - matrix
            remainder = change - moved @ np.linalg.lstsq(moved, change)[0]
            if sum_squares(remainder.ravel()) < 1e-12 * sum_squares(change.ravel()):
                intervals[index, side] = neighbours[0]
    return intervals
