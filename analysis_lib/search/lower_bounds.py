"""A lower bound on the RSS over a box of knots, exact when each knot has one candidate left.

A *box* confines each of K knots to a *block* of consecutive candidates. The rows between two
blocks have a known segment. The rows inside a block do not, and there the fit is a straight
*reference* line g plus a *departure* D. For any ``share`` in (0, 1], their RSS is at least

    |r - g|² - share A² - (1 / share - 1) |D|²,

where A² is the most of ``|r - g|²`` that two lines could explain. That is a quadratic in the
segments' lines, whatever the knot, so one small least-squares problem bounds the whole box.
The book's appendix on the search derives this, and the terms for covariates.

Arrays end in the axes (K, N), for N boxes. A leading axis of 4 runs over the coordinates of the
lines to the left and right of a block.
"""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Bools, Floats, Ints, divide_or_zero, sum_squares
from ..data.design import Design
from ..models.least_squares import Projection
from .candidates import Candidates
from .continuity import (
    PIVOT_TOLERANCE,
    compute_continuity_cost,
    factorise_batch,
    solve_lower_triangular,
)
from .range_sums import Lines, RangeSums


@dataclass(frozen=True)
class Bounds:
    """The lower bounds of N boxes."""

    rss: Floats
    """(N,). Minus infinity where there is no bound; infinity where the knots cannot be fitted."""
    slack: Floats
    """(K, N): roughly how much each block lowers the bound, and so which is worth bisecting."""
    knots: Floats
    """(K, N): the best knots in a box of single candidates, and an estimate in any other."""


@dataclass(frozen=True)
class _Blocks:
    """The blocks of N boxes, and the segments around them."""

    low: Floats
    high: Floats
    segments: Lines
    inside: Lines
    gain: Floats
    """The most by which two lines beat one in each block."""
    count: Floats
    with_response: Floats
    """(columns, K, N): products with the response, once each block's own lines are removed."""
    scatter: Floats
    """(covariates, K, N): sums of squares, likewise."""
    is_shared: Bools
    """Whether the block overlaps that of another knot."""

    @property
    def sides(self) -> tuple[Lines, Lines]:
        return self.segments[:-1], self.segments[1:]

    @property
    def is_determined(self) -> Bools:
        """Whether the rows outside the block determine both neighbouring lines."""
        sloped = self.segments.lengths[1] > 0
        return sloped[:-1] & sloped[1:]


class LowerBounds:
    """The sums from which any box is bounded."""

    def __init__(self, design: Design, linear: Projection, candidates: Candidates) -> None:
        self.candidates, self.n = candidates, design.n
        root_weights, columns = (
            design.weighting.whiten(np.ones(design.n)),
            build_adjusted_columns(design, linear),
        )
        self.response = columns[:, 0]
        self.products = columns.T @ columns
        self.total = float(self.products[0, 0])

        # Where lines join on a value of x, each of them gets half of its weight.
        copy_count = 1 if candidates.jumps else 2
        self.boundaries = (
            candidates.after if candidates.jumps else candidates.before + candidates.after + 1
        )

        def sum_by_point(*values: Floats) -> Floats:
            sums = np.add.reduceat(np.column_stack(values), candidates.starts)
            return np.repeat(sums / copy_count, copy_count, axis=0)

        weighted = sum_by_point(root_weights**2, root_weights[:, None] * columns)
        self.range_sums = RangeSums(
            np.repeat(candidates.values, copy_count), weighted[:, 0], weighted[:, 1:]
        )
        sums = sum_by_point(np.ones(design.n), columns * columns[:, :1], columns[:, 1:] ** 2)
        self.cumulative = np.pad(sums.T.cumsum(axis=1), ((0, 0), (1, 0)))
        self.first, self.last, self.children = candidates.build_blocks()
        self._split_gains = np.full(len(self.first), np.nan)

    def compute_bounds(self, boxes: Ints, upper_bound: float) -> Bounds:
        """Bound (K, N) boxes, given as blocks. A bound above ``upper_bound`` may be infinite."""
        blocks = self._gather_blocks(boxes)
        variance = min(upper_bound, self.total) / self.n
        matrix, slack, jump_rows = self._build_quadratic_form(blocks, variance)
        pivots = factorise_batch(matrix[:-1, :-1])
        is_definite = pivots.min(axis=0) > -PIVOT_TOLERANCE
        coefficients = solve_lower_triangular(matrix[:-1, :-1], matrix[-1, :-1])
        rss = matrix[-1, -1] - np.square(coefficients).sum(axis=0)
        # A block's loss from a covariate matters in inverse proportion to that one's pivot.
        remaining = pivots[2 * len(boxes) + 2 :, None].clip(PIVOT_TOLERANCE)
        slack = slack[0] + variance * (slack[1:] / remaining).sum(axis=0)

        fraction = np.full(boxes.shape, 0.5 * (jump_rows is None))
        open_indices = np.flatnonzero(is_definite & (rss < upper_bound))
        if jump_rows is not None and len(open_indices):
            constraints: Floats = np.zeros((len(coefficients), len(boxes), 2, len(open_indices)))
            for j in range(len(boxes)):
                constraints[2 * j : 2 * j + 4, j] = jump_rows[:, :, j, open_indices].swapaxes(0, 1)
            constraints = solve_lower_triangular(
                matrix[:-1, :-1].take(open_indices, axis=2), constraints
            )
            cost, fraction[:, open_indices] = compute_continuity_cost(
                constraints, coefficients[:, open_indices], upper_bound - rss[open_indices]
            )
            rss[open_indices] += cost
        knots = np.where(
            fraction == 1, blocks.high, blocks.low + fraction * (blocks.high - blocks.low)
        )
        rss[~is_definite] = -np.inf
        rss[
            (boxes < len(self.boundaries)).all(axis=0) & (pivots.min(axis=0) <= PIVOT_TOLERANCE)
        ] = np.inf
        return Bounds(rss, slack, knots)

    def _compute_split_gains(self, boxes: Ints) -> Floats:
        """The most that two lines can explain in each block, computed on first use."""
        missing = np.unique(boxes[np.isnan(self._split_gains[boxes])])
        if len(missing):
            first, last = self.first[missing], self.last[missing]
            sizes = last - first + 1
            starts = sizes.cumsum() - sizes
            ends = np.repeat([first, first - starts, last], sizes, axis=1)
            ends[1] += np.arange(sizes.sum())
            lines = self.range_sums.fit_lines(self.boundaries[ends[:-1]], self.boundaries[ends[1:]])
            self._split_gains[missing] = np.maximum.reduceat(lines.explained.sum(axis=0), starts)
        return self._split_gains[boxes]

    def _gather_blocks(self, boxes: Ints) -> _Blocks:
        first, last = self.first[boxes], self.last[boxes]
        # The edges of segment, block, segment and so on.
        edges = np.zeros((2 * len(boxes) + 2, boxes.shape[1]), dtype=int)
        edges[1:-1:2], edges[2:-1:2] = self.boundaries[first], self.boundaries[last]
        edges[-1] = self.cumulative.shape[1] - 1
        overlap = edges[1::2] < edges[::2]
        edges = np.maximum.accumulate(edges)
        lines = self.range_sums.fit_lines(edges[:-1], edges[1:])
        inside, sums = lines[1::2], self.cumulative.take(edges[1:-1], axis=1)
        sums, block_coordinates = sums[:, 1::2] - sums[:, ::2], inside.coordinates
        with_response, squares = np.split(sums[1:], [len(self.products)])
        return _Blocks(
            low=self.candidates.low[first],
            high=self.candidates.high[last],
            segments=lines[::2],
            inside=inside,
            gain=(self._compute_split_gains(boxes) - inside.explained).clip(min=0),
            count=sums[0],
            with_response=with_response
            - (block_coordinates * block_coordinates[:, :1]).sum(axis=0),
            scatter=(squares - np.square(block_coordinates[:, 1:]).sum(axis=0)).clip(min=0),
            is_shared=overlap[:-1] | overlap[1:],
        )

    def _build_quadratic_form(
        self, blocks: _Blocks, variance: float
    ) -> tuple[Floats, Floats, Floats | None]:
        """The bound as a (d, d, N) form in the lines, the covariates and the response, in that
        order; about how much each block takes from each column's sum of squares; and, for
        joined lines, the (2, 4, K, N) rows that give the jump between them at a block's ends."""
        reference, departure = (
            _build_step_rows(blocks) if self.candidates.jumps else _build_bend_rows(blocks)
        )
        share, slack = _choose_shares(blocks, reference, departure, variance)
        rows = np.concatenate([reference, departure])
        scales = np.stack([1 - share] * 2 + [1 - 1 / share] * len(departure))
        jump_rows = None
        if not self.candidates.jumps:
            jump_rows = blocks.is_determined * np.stack(
                [_build_jump_rows(blocks, blocks.low), _build_jump_rows(blocks, blocks.high)]
            )
            # Penalising a jump that is constrained to zero keeps the matrix positive definite.
            is_point = blocks.low == blocks.high
            rows[2] = np.where(is_point, jump_rows[0], rows[2])
            scales[2] = np.where(
                is_point, divide_or_zero(1.0, np.square(jump_rows[0]).sum(0)), scales[2]
            )

        block_coordinates, (knot_count, box_count) = blocks.inside.coordinates, share.shape
        size, column_count = 2 * knot_count + 2, len(self.products)
        lines = np.zeros((size, size, box_count))
        lines[range(size), range(size)] = 1
        cross = blocks.segments.coordinates.transpose(2, 0, 1, 3).reshape(
            size, column_count, box_count
        )
        local = np.einsum("fi...,fj...->ij...", rows * scales[:, None], rows)
        cross_terms = np.einsum("fi...,fc...->ic...", reference, block_coordinates * (1 - share))
        for j in range(knot_count):
            pair = slice(2 * j, 2 * j + 4)
            lines[pair, pair] += local[:, :, j]
            cross[pair] += cross_terms[:, :, j]

        # The rows of a shared block are omitted. In any other, a positive `eta`
        # splits what two lines could explain between the response and the covariates.
        scatter = blocks.scatter.sum(axis=0)
        eta = np.sqrt(scatter) + 10 * scatter
        loss = np.where(blocks.is_shared, 1, share * (1 + divide_or_zero(1.0, eta)))
        loss = loss * blocks.scatter * len(blocks.scatter)
        omitted = (blocks.with_response * blocks.is_shared).sum(axis=1)
        omitted[0] += (share * (1 + eta) * blocks.gain * ~blocks.is_shared).sum(axis=0)
        columns = self.products[..., None] - np.einsum(
            "fikn,fjkn->ijn", block_coordinates * share, block_coordinates
        )
        columns[0] -= omitted
        columns[range(1, column_count), range(1, column_count)] -= loss.sum(axis=1)

        # Only the lower triangle is read.
        order = [*range(1, column_count), 0]
        matrix = np.empty((size + column_count, size + column_count, box_count))
        matrix[:size, :size], matrix[size:, :size] = lines, cross[:, order].swapaxes(0, 1)
        matrix[size:, size:] = columns[np.ix_(order, order)]
        slack[1:] += loss
        return matrix, slack, jump_rows


def build_adjusted_columns(design: Design, linear: Projection) -> Floats:
    """(n, 1 + covariates): the response, then an orthonormal basis of the covariates, all whitened
    and less their straight lines. Two choices change no fit, but tighten the bounds.

    The response has an estimate of the covariates' effects removed, made from short runs so that a
    break does not bias it. And the basis begins with the covariates that are straightest within
    those runs, such as a dummy for a period, so that they stay so.
    """
    r, basis = linear.compute_residuals(design.whitened_y), linear.basis[:, 2:]
    if not design.covariate_names:
        return r[:, None]
    runs = np.array_split(np.column_stack([linear.basis, r]), 1 + min(design.n // 50, 63))
    local = np.vstack(
        [run[:, 2:] - run[:, :2] @ np.linalg.lstsq(run[:, :2], run[:, 2:])[0] for run in runs]
    )
    z = local[:, :-1]
    effects = np.linalg.solve(z.T @ z + 1e-3 * np.eye(z.shape[1]), z.T @ local[:, -1])
    original = np.linalg.inv(linear.inverse[2:, 2:])
    roughness = sum_squares((z @ original).T) / sum_squares(original.T)
    rotation = np.linalg.qr(original[:, np.argsort(roughness)]).Q
    return np.column_stack([r - basis @ effects, basis @ rotation])


def _build_step_rows(blocks: _Blocks) -> tuple[Floats, Floats]:
    """For steps, the (2, 4, K, N) rows that give the reference, midway between the two lines, and
    the departure. Both are in the block's own coordinates."""
    constant_norm, x_norm = blocks.inside.lengths
    left, right = (
        np.stack(
            [constant_norm * side.build_height_contrast(blocks.inside.centre), x_norm * side.slope]
        )
        / 2
        for side in blocks.sides
    )
    return np.hstack([left, right]), np.hstack([-left, right])


def _build_bend_rows(blocks: _Blocks) -> tuple[Floats, Floats]:
    """For bends the reference is the chord across the corner, and the departure a tent on it,
    whose length is at most a multiple of the change in slope."""
    (left, right), (constant_norm, x_norm) = blocks.sides, blocks.inside.lengths
    start, end = left.build_height_contrast(blocks.low), right.build_height_contrast(blocks.high)
    width = blocks.high - blocks.low
    fraction = divide_or_zero(blocks.inside.centre - blocks.low, width)
    height = constant_norm * np.vstack([(1 - fraction) * start, fraction * end])
    slope = divide_or_zero(x_norm, width) * np.vstack([-start, end])
    tent = (
        np.sqrt(((constant_norm * width) ** 2 * fraction * (1 - fraction) - x_norm**2).clip(min=0))
        / 2
    )
    return np.stack([height, slope]), (tent * np.vstack([-left.slope, right.slope]))[None]


def _build_jump_rows(blocks: _Blocks, position: Floats) -> Floats:
    left, right = blocks.sides
    return np.vstack([-left.build_height_contrast(position), right.build_height_contrast(position)])


def _choose_shares(
    blocks: _Blocks, reference: Floats, departure: Floats, variance: float
) -> tuple[Floats, Floats]:
    """Each block's share, and its slack in each column. Any share is valid. The lines through the
    outer rows suggest the tightest, and the leverage term keeps the quadratic positive definite."""
    lines = np.vstack([side.coordinates for side in blocks.sides])
    misfit = np.einsum("fi...,i...->f...", reference, lines[:, 0]) - blocks.inside.coordinates[:, 0]
    residual_bound = blocks.gain + np.square(misfit).sum(axis=0) + variance
    departure_norms = np.square(np.einsum("fi...,ic...->fc...", departure, lines)).sum(axis=0)
    leverage = np.square(departure).sum(axis=(0, 1))
    share = 2.5 * leverage + np.sqrt((departure_norms[0] + leverage * variance) / residual_bound)
    share = np.where(blocks.is_determined, share.clip(1e-15, 1), 1)
    slack = (1 / share - 1) * departure_norms
    slack[0] += np.maximum(share * residual_bound, blocks.is_shared * blocks.count * variance)
    return share, slack
