"""Intervals for knots and contrasts that allow for the search and for the unknown error model.

Under one error structure and at given knots, a contrast has Student's t distribution. The interval
comes from the mixture of those distributions, weighted by the restricted likelihood, over the
structures and over the positions of each searched knot in turn. The other bends are free to first
order meanwhile.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from ..core.arrays import Bools, Floats, divide_or_zero, sum_squares
from ..core.interval_sets import (
    Interval,
    extend_to_limits,
    find_positive_intervals,
    merge_overlapping,
)
from .basis import Contrasts, PiecewiseBasis
from .error_model import MeanFunction, select_structures
from .gls import GlsGrid, subtract_reduction
from .spread import SPREAD_SLOPES, compute_spread_deviances

RowBuilder = Callable[[Floats], Floats]
"""Maps (G, K) knots to (G, C, size + c) contrasts of the basis and the centred covariates."""

_NEGLIGIBLE_DEVIANCE = 14.0  # a weight of a thousandth
# Drift is a rival explanation and not the presumed one, so each of its parameters costs this much
# more. With less, 20 independent points get intervals half as wide again as they need; with more,
# the slope of 20 points under AR(1) 0.7 is covered less than 92% of the time.
_DRIFT_PENALTY = 2.5
_MAX_COMPONENTS = 200
_MAX_PROFILE_NUMBERS = 2**22
_OUTER_GAP_FRACTION = 0.9  # at 1, the outer segment would hold no data and have an infinite slope
_ZOOM_UNITS = 8  # a step's set that spans no more merged units than this is recomputed on rows


@dataclass(frozen=True)
class Mixture:
    """M weighted t distributions for each of C contrasts."""

    weights: Floats
    """(M,), summing to 1."""
    centres: Floats
    """(M, C)."""
    errors: Floats
    """(M, C)."""
    dfs: Floats
    """(M,)."""

    def compute_interval(self, level: float) -> Floats:
        """(2, C): equal-tailed. Each t is replaced by the normal with the same interval."""
        tail = (1 - level) / 2
        inflation = special.stdtrit(self.dfs, tail) / special.ndtri(tail)
        scales = np.maximum(self.errors * inflation[:, None], 1e-290)
        tails = np.array([tail, 1 - tail])[:, None]
        quantiles = self.centres[:, None] + scales[:, None] * special.ndtri(tails)
        # Bisection among the components' own quantiles first, since their scales may be far apart.
        ordered, low = np.sort(quantiles, axis=0), np.zeros(quantiles.shape[1:], int)
        high = low + len(ordered) - 1

        def is_below(values: Floats) -> Bools:
            scores = (values - self.centres[:, None]).clip(
                -40 * scales[:, None], 40 * scales[:, None]
            )
            return np.tensordot(self.weights, special.ndtr(scores / scales[:, None]), 1) < tails

        for _ in range(len(ordered).bit_length()):
            middle = (low + high) // 2
            below = is_below(np.take_along_axis(ordered, middle[None], 0)[0])
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        start, end = (np.take_along_axis(ordered, index[None], 0)[0] for index in (low, high))
        for _ in range(8):
            centre = (start + end) / 2
            below = is_below(centre)
            start, end = np.where(below, centre, start), np.where(below, end, centre)
        return (start + end) / 2

    def compute_pvalues(self) -> Floats:
        """(C,): twice the smaller tail beyond zero."""
        scores = divide_or_zero(self.centres, self.errors)
        tails = [self.weights @ special.stdtr(self.dfs[:, None], sign * scores) for sign in (-1, 1)]
        return np.minimum(2 * np.minimum(*tails), 1)


@dataclass(frozen=True)
class KnotProfile:
    """What the data say about one searched knot, and about the contrasts as it moves."""

    positions: Floats
    deviances: Floats
    """(G,), above their minimum, with the error structures integrated out."""
    masses: Floats
    """(G,): the likelihood of the stretch of x around each position."""
    df: float


class IntervalEstimator:
    """Intervals for a mean function whose knots lie within the scaled ``limits``."""

    def __init__(self, mean: MeanFunction, limits: Interval) -> None:
        self.mean, self.limits, self.series = mean, limits, mean.build_series()
        self._profiles: dict[int, KnotProfile] = {}

    def compute_intervals(self, build_rows: RowBuilder, level: float) -> Floats:
        """(2, C) ends for the contrasts that ``build_rows`` gives at any knots."""
        mixtures = [self.compute_mixture(build_rows)]
        mixtures += [
            self._profile_knot(index, build_rows, level) for index in self._searched_indices
        ]
        intervals = np.array([mixture.compute_interval(level) for mixture in mixtures])
        return np.array([intervals[:, 0].min(axis=0), intervals[:, 1].max(axis=0)])

    def compute_mixture(self, build_rows: RowBuilder) -> Mixture:
        """Over the error structures, with every searched bend free to first order."""
        return self._fit_positions(self.mean.basis.knots[None], None, build_rows, np.ones(1))[1]

    def compute_conditional_mixture(
        self, index: int, position: float, build_rows: RowBuilder
    ) -> Mixture:
        """:meth:`compute_mixture`, with knot ``index`` held at the scaled ``position``."""
        knots = self.mean.basis.knots[None].copy()
        knots[:, index] = position
        return self._fit_positions(knots, index, build_rows, np.ones(1))[1]

    def compute_knot_set(self, index: int, level: float) -> list[Interval]:
        """The scaled positions of knot ``index`` that a likelihood-ratio test does not reject.
        For a bend, the set also holds at least ``level`` of the likelihood's mass."""
        if index not in self._profiles:
            self._profile_knot(index, self.build_basis_contrasts, level)
        profile, is_step = self._profiles[index], self.mean.basis.is_step[index]
        positions, df = profile.positions, profile.df
        tail = special.chdtrc(1, _compute_step_critical_value(level)) if is_step else 1 - level
        critical = df * math.log1p(special.stdtrit(df, tail / 2) ** 2 / df)
        if not is_step:  # a weak bend's likelihood ratio is larger than chi-squared
            order = np.argsort(profile.deviances)
            masses = np.cumsum(profile.masses[order]) - profile.masses[order] / 2
            critical = max(critical, profile.deviances[order][masses <= level].max(initial=0))
        margins = math.sqrt(critical) - np.sqrt(profile.deviances)
        knot = self.mean.basis.knots[index]
        if not is_step:
            intervals = [*find_positive_intervals(positions, margins), (knot, knot)]
            # Beyond the second value of x from either end, every knot fits alike.
            second, penultimate = np.unique(self.series.x)[[1, -2]]
            return merge_overlapping(extend_to_limits(intervals, second, penultimate, self.limits))
        accepted = np.append(positions[margins >= 0], knot)
        return self._expand_steps(index, accepted, level)

    def build_basis_contrasts(self, knots: Floats) -> Floats:
        """The :data:`RowBuilder` for the basis's own contrasts, at the mean covariates."""
        contrasts: Contrasts = self.mean.basis.build_contrasts(self.mean.design, knots)
        return contrasts.append_covariates(np.zeros(len(self.series.covariates))).matrix

    @property
    def _searched_indices(self) -> range:
        return range(len(self.mean.basis.knots) * self.mean.is_searched)

    @cached_property
    def weighted_grid(self) -> tuple[GlsGrid, Floats]:
        """The structures and spreads that have any weight, and offsets for their deviances."""
        series, linear = self.series, self.mean.build_linear_part(self.series)
        structures = select_structures(series, linear)
        grid = GlsGrid(series, linear, structures)
        deviances = grid.compute_deviance(grid.rss)
        # Three points with the mean and variance of the spread slope's likelihood.
        weights = special.softmax(
            -compute_spread_deviances(series, linear, structures[deviances.argmin()]) / 2
        )
        centre = weights @ SPREAD_SLOPES
        slopes = centre + np.sqrt(1.5 * weights @ (SPREAD_SLOPES - centre) ** 2) * np.array(
            [-1, 0, 1]
        )
        if slopes[2] - centre < 0.3:
            slopes = slopes[1:2]
        structures = structures * len(slopes)
        spread_slopes = np.repeat(slopes, len(deviances))
        grid = GlsGrid(series, linear, structures, spread_slopes)
        # Several knots fitted to the data leave too little variation to speak against drift.
        extra_count = max(len(self._searched_indices) - 1, 0)
        surcharge = [
            _DRIFT_PENALTY * s.is_drift * (s.parameter_count + extra_count) for s in structures
        ]
        deviances = (grid.compute_deviance(grid.rss) + surcharge).reshape(len(slopes), -1)
        deviances = (-2 * special.log_softmax(-deviances / 2, axis=1)).ravel()
        kept = np.flatnonzero(deviances < deviances.min() + _NEGLIGIBLE_DEVIANCE)
        grid = GlsGrid(series, linear, [structures[i] for i in kept], spread_slopes[kept])
        return grid, deviances[kept] - grid.compute_deviance(grid.rss)

    def _profile_knot(self, index: int, build_rows: RowBuilder, level: float) -> Mixture:
        positions, widths = self._get_positions(index)
        knots = np.tile(self.mean.basis.knots, (len(positions), 1))
        knots[:, index] = positions
        log_weights, mixture = self._fit_positions(knots, index, build_rows, widths, level)
        log_likelihoods = special.logsumexp(log_weights, axis=0)
        deviances = 2 * (log_likelihoods.max() - log_likelihoods)
        masses = np.exp(-deviances / 2) * widths
        df = float(np.exp(mixture.weights @ np.log(mixture.dfs)))
        self._profiles[index] = KnotProfile(positions, deviances, masses / masses.sum(), df)
        return mixture

    def _get_positions(self, index: int) -> tuple[Floats, Floats]:
        """The positions to try for a knot, between its neighbours; and the width of each."""
        knots, values = self.mean.basis.knots, np.unique(self.series.x)
        is_step, knot = self.mean.basis.is_step, knots[index]
        edges = np.concatenate([[-np.inf], knots, [np.inf]])
        inside = values[(values > edges[index]) & (values <= edges[index + 2])]
        # A sloping segment needs two values of x; a flat one needs one.
        flat = self.mean.basis.flat_segments
        first, last = (int(segment not in flat) for segment in (index, index + 1))
        inside = inside[first : len(inside) - last - int(is_step[index])]
        if not len(inside):
            return np.array([knot]), np.ones(1)
        if not is_step[index]:  # all knots in an outer gap fit alike, but imply different slopes
            outer = values[[1, -2]] + _OUTER_GAP_FRACTION * (values[[0, -1]] - values[[1, -2]])
            inside = np.union1d(inside, outer[inside[[0, -1]] == values[[1, -2]]])
        low, high = (inside[[0, -1]].clip(*self.limits)).tolist()
        low, high = min(low, knot), max(high, knot)
        if is_step[index]:
            inside = inside[(low <= inside) & (inside <= high)]
            positions = np.union1d(inside[inside != values[values <= knot][-1]], [knot])
            return positions, np.ones(len(positions))
        offsets = np.outer([-1, 1], (high - low) * 2.0 ** -np.arange(2, 11, 0.5)).ravel()
        spread = np.quantile(inside, np.linspace(0, 1, min(2 * len(inside) - 1, 41)))
        positions = np.unique(np.concatenate([spread, knot + offsets, [knot]]).clip(low, high))
        return positions, np.gradient(positions) if len(positions) > 1 else np.ones(1)

    def _fit_positions(
        self,
        knots: Floats,
        index: int | None,
        build_rows: RowBuilder,
        widths: Floats,
        level: float = 0.95,
    ) -> tuple[Floats, Mixture]:
        """For (G, K) knots that differ in knot ``index``: (E, G) log-likelihoods; a mixture."""
        mean, series, (grid, offsets) = self.mean, self.series, self.weighted_grid
        rows = build_rows(knots)
        ends = mean.build_columns(series, knots[[0, -1]])
        is_moving = np.append(
            (ends[0] != ends[1]).any(axis=1), np.zeros(len(series.covariates), bool)
        )
        fixed = np.vstack([ends[0], series.covariates])[~is_moving]
        fixed_rows = rows[..., ~is_moving]
        if len(tangents := mean.build_tangents(series)):
            gradients = mean.basis.differentiate_knots(
                lambda moved: build_rows(moved)[..., : mean.basis.size], mean.coefficients
            )
            is_free = ~mean.basis.is_step & (np.arange(len(tangents)) != index)
            fixed = np.vstack([fixed, tangents[is_free]])
            gradients = np.broadcast_to(gradients[:, is_free], (*rows.shape[:2], is_free.sum()))
            fixed_rows = np.concatenate([fixed_rows, gradients], axis=-1)
        # A tangent duplicates the other columns where its knot can move without changing the fit.
        pivots = np.abs(np.diag(np.linalg.qr(fixed[: series.size].T, mode="r")))
        kept = np.flatnonzero(pivots > 1e-6 * np.sqrt(sum_squares(fixed[: series.size])))
        basis, triangle = np.linalg.qr(grid.covariances.whiten(fixed[kept]).mT)
        inverse = np.linalg.inv(triangle)
        response = grid.covariances.whiten(series.y[None])
        coordinates = response @ basis
        residuals = (response - coordinates @ basis.mT)[:, None]

        blocks, size = (
            [],
            max(1, _MAX_PROFILE_NUMBERS // (series.size * max(len(offsets), len(fixed)))),
        )
        for start in range(0, len(knots), size):
            columns = mean.build_columns(series, knots[start : start + size])
            columns = columns[:, is_moving[: mean.basis.size]]
            blocks.append(_project_columns(grid, columns, basis, residuals))
        overlaps, gram, scores = (
            np.concatenate(part, axis=1) for part in zip(*blocks, strict=True)
        )
        gram_inverse = np.linalg.inv(gram)
        coefficients = gram_inverse @ scores
        rss = subtract_reduction(
            sum_squares(residuals[:, 0]), (coefficients * scores).sum(axis=(2, 3))
        )
        log_likelihoods = -(grid.compute_deviance(rss) + offsets[:, None]) / 2

        log_weights = log_likelihoods + np.log(widths)
        if index is not None and mean.basis.is_step[index] and len(knots) > 1:
            log_weights += _weigh_steps(log_likelihoods, coefficients[..., -1, 0], level)
        weights = special.softmax(log_weights).ravel()
        levels = (np.arange(_MAX_COMPONENTS) + 0.5) / _MAX_COMPONENTS
        chosen, counts = np.unique(np.searchsorted(weights.cumsum(), levels), return_counts=True)
        structure, position = pair = np.unravel_index(chosen, rss.shape)
        loadings = fixed_rows[position][..., kept] @ inverse[structure]
        exposures = rows[position][..., is_moving] - loadings @ overlaps[pair].mT
        centres = loadings @ coordinates[structure].mT + exposures @ coefficients[pair]
        variances = sum_squares(loadings) + (exposures @ gram_inverse[pair] * exposures).sum(axis=2)
        scales, _, dfs = (part[pair] for part in grid.estimate_variances(rss))
        errors = np.sqrt(variances.clip(min=0) * scales[:, None])
        return log_likelihoods, Mixture(
            counts / _MAX_COMPONENTS, centres[..., 0], errors, dfs.clip(min=1)
        )

    def _expand_steps(self, index: int, accepted: Floats, level: float) -> list[Interval]:
        """The gaps of x that follow the ``accepted`` units."""
        design, series = self.mean.design, self.series
        values = np.unique(series.x)
        units = np.unique(np.searchsorted(values, accepted, side="right") - 1)
        if not series.is_merged:
            return merge_overlapping(np.column_stack([values[units], values[units + 1]]).tolist())
        # The step may lie anywhere in the runs on either side of an accepted boundary.
        starts = np.searchsorted(series.unit_indices, np.arange(series.unit_count + 1))
        if np.ptp(units) > _ZOOM_UNITS:
            gaps = design.x[np.column_stack([starts[units], starts[units + 2] - 1])]
            return merge_overlapping(gaps.clip(*self.limits).tolist())
        margin = 4 * _ZOOM_UNITS
        edges = np.searchsorted(design.x, [-np.inf, *self.mean.basis.knots, np.inf], side="right")
        first = max(edges[index], starts[max(units[0] - margin, 0)])
        last = min(edges[index + 2], starts[min(units[-1] + margin, series.unit_count)])
        window = self._isolate_step(index, slice(first, last))
        return IntervalEstimator(window, self.limits).compute_knot_set(0, level)

    def _isolate_step(self, index: int, rows: slice) -> MeanFunction:
        """Step ``index`` alone, on some rows, with the covariates' effects removed."""
        mean, design = self.mean, self.mean.design
        matrix = mean.basis.build_model_matrix(design.x, design.covariates)
        whiten = design.weighting.whiten
        effects = np.linalg.lstsq(whiten(matrix.T).T, design.whitened_y)[0][mean.basis.size :]
        window = replace(
            design, y=design.y - design.covariates @ effects, covariates=design.covariates[:, :0]
        ).select_rows(rows)
        basis = PiecewiseBasis(mean.basis.knots[[index]], jumps=True)
        return MeanFunction(window, basis, np.zeros(basis.size), is_searched=True)


def _compute_step_critical_value(level: float) -> float:
    """A step's likelihood ratio is the maximum of a two-sided random walk (Siegmund 1988)."""
    return -2 * math.log(1 - math.sqrt(level))


def _weigh_steps(log_likelihoods: Floats, jumps: Floats, level: float) -> Floats:
    """(E, G) log prior weights for a step that is known to exist.

    A negligible jump fits anywhere, and the many such positions would together outweigh the true
    one. So a position must be in the confidence set, and counts as its squared jump (the moment
    prior of Johnson and Rossell 2010).
    """
    profile = special.logsumexp(log_likelihoods, axis=0)
    is_accepted = 2 * (profile.max() - profile) <= _compute_step_critical_value(level)
    return np.where(is_accepted, 2 * np.log(np.abs(jumps).clip(min=1e-300)), -np.inf)


def _project_columns(
    grid: GlsGrid, columns: Floats, basis: Floats, residuals: Floats
) -> tuple[Floats, Floats, Floats]:
    """For (G, v, m) columns, whitened: their (E, G, v, f) coordinates in the (E, m, f) ``basis``;
    the (E, G, v, v) Gram matrices of what remains; and its (E, G, v, 1) products with residuals."""
    count, width, size = columns.shape
    whitened = (
        grid.covariances.whiten(columns.reshape(-1, size))
        if width
        else np.empty((len(basis), 0, size))
    )
    ridge = 1e-14 * sum_squares(whitened).reshape(len(basis), count, width, 1) + 1e-200
    overlaps = whitened @ basis
    remainder = (whitened - overlaps @ basis.mT).reshape(len(basis), count, width, size)
    gram = np.einsum("...im,...jm->...ij", remainder, remainder) + ridge * np.eye(width)
    overlaps = overlaps.reshape(len(basis), count, width, basis.shape[2])
    return overlaps, gram, np.einsum("...im,...jm->...ij", remainder, residuals)
