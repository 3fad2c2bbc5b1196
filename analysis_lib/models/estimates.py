"""The table of estimates that every fit reports, and the error model behind its intervals."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from ..core.arrays import Floats
from ..core.interval_sets import Interval
from ..data.design import Design
from .covariance import INDEPENDENT, OVERDISPERSED, UNIT_ROOT, ArmaErrors
from .error_model import ErrorModel, MeanFunction, select_error_model
from .intervals import IntervalEstimator
from .seasonality import Period, add_seasonal_cycles

_MAX_STEP_POSITIONS = 16  # each costs a fit under every error structure


@dataclass(frozen=True)
class FitInference:
    """Inference about a fitted mean function, with the error model chosen from its residuals."""

    fitted_mean: MeanFunction
    coefficients: Floats
    """Of the basis, then of the covariates."""
    limits: Interval
    period: Period
    is_perfect: bool

    @cached_property
    def mean(self) -> MeanFunction:
        """``fitted_mean``, on a design that has any seasonal cycle as covariates."""
        mean = self.fitted_mean
        if self.is_perfect or self.period is None:
            return mean
        trend = mean.basis.build_columns(mean.design.x).T
        return replace(mean, design=add_seasonal_cycles(mean.design, self.period, trend))

    @cached_property
    def estimator(self) -> IntervalEstimator:
        return IntervalEstimator(self.mean, self.limits)

    @cached_property
    def errors(self) -> ErrorModel:
        return ErrorModel(INDEPENDENT, 0, 1) if self.is_perfect else select_error_model(self.mean)

    @property
    def error_model_name(self) -> str:
        return describe_error_model(self.errors, self.mean.design)

    def compute_knot_set(self, index: int, level: float) -> list[Interval]:
        """The confidence set of a searched knot, in scaled x."""
        if self.is_perfect:
            knot = self.fitted_mean.basis.knots[index]
            return [(knot, knot)]
        return self.estimator.compute_knot_set(index, level)

    def compute_band(self, x: Floats, covariates: Floats, level: float) -> Floats:
        """(2, n): pointwise intervals for the linear predictor at scaled ``x``. A seasonal cycle
        that the fit itself lacks is left at its mean."""
        design, basis = self.fitted_mean.design, self.fitted_mean.basis
        values = basis.build_model_matrix(x, covariates) @ self.coefficients
        if self.is_perfect:
            return np.array([values, values])
        extra_count = self.mean.design.covariates.shape[1] - covariates.shape[1]
        centred = np.pad(covariates - design.covariates.mean(axis=0), [(0, 0), (0, extra_count)])
        build_rows = partial(basis.build_model_matrix, x, centred)
        low, high = self.estimator.compute_intervals(build_rows, level)
        # Within a step's confidence set the mean may be at either level. Weighting the levels by
        # their likelihood covers as little as 80% there, so the band reaches both.
        for index in np.flatnonzero(basis.is_step & self.fitted_mean.is_searched):
            intervals = self.compute_knot_set(int(index), level)
            is_inside = (intervals[0][0] < x) & (x < intervals[-1][1])
            for position in _sample_step_positions(design.x, intervals) if is_inside.any() else ():
                mixture = self.estimator.compute_conditional_mixture(
                    int(index), position, build_rows
                )
                ends = np.where(is_inside, mixture.compute_interval(level), values)
                low, high = np.minimum(low, ends[0]), np.maximum(high, ends[1])
        return np.array([np.minimum(low, values), np.maximum(high, values)])

    def compute_estimates(self, level: float) -> pd.DataFrame:
        """Rows "knot 1", "height 1", "slope 1", ...; columns estimate, low and high."""
        design, basis = self.fitted_mean.design, self.fitted_mean.basis
        contrasts = basis.build_contrasts(design).append_covariates(design.covariates.mean(axis=0))
        values = contrasts.matrix @ self.coefficients
        ends = np.array([values, values])
        knot_ends = np.array([basis.knots, basis.knots]).T
        if not self.is_perfect:
            estimator = self.estimator
            ends = estimator.compute_intervals(estimator.build_basis_contrasts, level)
            # The fit may be by least squares, and the intervals are centred on an efficient one.
            ends = np.array([np.minimum(ends[0], values), np.maximum(ends[1], values)])
            ends[:, ~contrasts.matrix.any(axis=1)] = 0  # the slope of a plateau
            for index in range(len(basis.knots) * self.fitted_mean.is_searched):
                intervals = estimator.compute_knot_set(index, level)
                knot_ends[index] = intervals[0][0], intervals[-1][1]
        rows = {
            f"knot {index + 1}": [design.axis.decode(value) for value in (knot, *knot_ends[index])]
            for index, knot in enumerate(basis.knots)
        }
        rows |= dict(zip(contrasts.labels, np.vstack([values, ends]).T.tolist(), strict=True))
        labels = pd.Index(list(rows), name="quantity")
        return pd.DataFrame(list(rows.values()), labels, ["estimate", "low", "high"])


def _sample_step_positions(x: Floats, intervals: list[Interval]) -> Floats:
    """The start of each gap of ``x`` in a step's confidence set, and the end of the last gap. A
    long set is thinned evenly."""
    starts = np.unique(np.concatenate([x[(low <= x) & (x < high)] for low, high in intervals]))
    positions = np.append(starts, np.nextafter(intervals[-1][1], -np.inf))
    return positions[np.unique(np.linspace(0, len(positions) - 1, _MAX_STEP_POSITIONS).astype(int))]


def describe_error_model(errors: ErrorModel, design: Design) -> str:
    """Such as "AR(1) with correlation 0.6; spread rising with x; a seasonal cycle of period 12"."""
    structure, x_name = errors.structure, design.axis.name
    dependence = structure.name if design.weighting.factor is None else "the given covariance"
    if structure == OVERDISPERSED and design.minimum_dispersion:
        dependence = f"independent, overdispersed by a factor of {errors.dispersion:.3g}"
    elif dependence == "shared" and design.groups is not None:
        dependence = f"shared within each {design.groups.name}"
    elif dependence == "shared" and design.minimum_dispersion:
        dependence = "independent, overdispersed"
    elif dependence == "shared":
        dependence = f"shared by rows with the same {design.time_column.axis.name}"
    elif isinstance(structure, ArmaErrors) and structure.share:
        if structure.correlation == UNIT_ROOT:
            dependence = "a random walk" + (
                " plus independent noise" if structure.share < 1 else ""
            )
        elif structure.share == 1:
            dependence += f" with correlation {structure.correlation:g}"
            dependence += " at the mean spacing" if structure.by_distance else ""
        dependence += f" along {design.time.axis.name}" if design.time else ""
        dependence += f" within each {design.groups.name}" if design.groups else ""
    parts = [dependence]
    if errors.spread_slope:
        parts.append(f"spread {'rising' if errors.spread_slope > 0 else 'falling'} with {x_name}")
    for cycle in design.cycles:
        unit = " days" if cycle.axis.is_dates else ""
        parts.append(f"a seasonal cycle of period {cycle.period:g}{unit}")
    return "; ".join(parts)
