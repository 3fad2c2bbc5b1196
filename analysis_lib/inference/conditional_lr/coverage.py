"""How often do the confidence sets hold the true knot?

A set holds the true knot if the test of that knot does not reject, so no set need be found. With
the design and the knot fixed, the test depends on a data set through two numbers alone, z and the
excess. We find the critical excess as a function of z once; each data set then costs one scan.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from ...core.arrays import Bools, Floats, Ints, divide_or_zero, sum_squares
from ...core.errors import InputError, check_choice, check_level
from ...core.parallel import Workers
from ...core.result import Result
from ...data.design import build_design
from ...search.hinge_scan import HingePath
from ..changes.row_sampler import RowSampler
from ..monte_carlo import Seed, compute_monte_carlo_error, draw_resamples
from .fit import BrokenLineFit, build_full_path
from .knot_tests import TIE_TOLERANCE, KnotHypotheses, Sample
from .roots import find_critical_excess

Errors = Callable[[np.random.Generator, tuple[int, int]], Any]

_MIN_CURVE_POINTS = 97
_NEGLIGIBLE_PROBABILITY = 1e-9
_MAX_SIGNAL = 1e3  # standard errors: a stronger bend has the same coverage, and more rounding error


@dataclass(frozen=True, repr=False, eq=False)
class Coverage(Result):
    """The share of simulated data sets whose confidence set held the true knot."""

    clr: float
    """By the conditional likelihood-ratio test."""
    af: float
    """By the approximate F test."""
    level: float
    """The confidence level of the sets."""
    errors: str
    """``normal``, ``robust`` or ``custom``."""
    nobs: int
    """Rows in each data set."""
    n_resamples: int
    """The number of data sets."""

    JSON_MEMBERS = ("clr", "af", "mc_error", "level", "errors", "nobs", "n_resamples")

    @property
    def mc_error(self) -> float:
        """The Monte Carlo standard error of ``clr``."""
        return compute_monte_carlo_error(self.clr, self.n_resamples)


def simulate_coverage(
    x: Any,
    *,
    knot: Any,
    slopes: tuple[float, float],
    sigma: float = 1.0,
    level: float = 0.95,
    errors: Errors | None = None,
    n_resamples: int = 100_000,
    rng: Seed = None,
    workers: Workers = 1,
) -> Coverage:
    """Measure the coverage of both confidence sets, when the truth is two given lines.

    Each data set is analysed as :func:`fit_broken_line` would by default: as two lines, with
    independent normal errors of unknown variance. A knot outside ``x`` means no break.

    Args:
        slopes: Before the knot and after it; per day, if ``x`` holds dates.
        errors: A function ``(rng, size) -> errors`` to use in place of standard normal ones, where
            ``size`` is the shape (data sets, values of x). They are multiplied by ``sigma``.

    >>> import analysis_lib as al
    >>> x = [1.0, 1.1, 1.3, 1.7, 2.4, 3.9, 5.7, 7.6, 8.4, 8.6]
    >>> coverage = al.simulate_coverage(x, knot=3, slopes=(-1, 0.5), rng=1)
    >>> round(coverage.clr, 2), round(coverage.af, 2)
    (0.95, 0.91)
    """
    if np.asarray(x, dtype=object).ndim != 1:
        raise InputError("x must be a list of numbers or dates, with one for each row.")
    if np.asarray(slopes, dtype=object).shape != (2,) or not all(map(_is_number, slopes)):
        raise InputError(f"slopes must be two numbers, before the knot and after, not {slopes!r}.")
    if not (_is_number(sigma) and sigma > 0):
        raise InputError(f"sigma must be a positive number, not {sigma!r}.")
    if not (errors is None or callable(errors)):
        raise InputError(f"errors must be a function (rng, size) -> errors, not {errors!r}.")
    design = build_design("y ~ x", {"x": x, "y": np.arange(len(x))})
    if len(design.dropped):
        raise InputError("x has a missing value. Leave it out.")
    position = design.axis.encode(knot, "knot")
    if len(position) != 1 or not np.isfinite(position[0]):
        raise InputError(f"knot must be one finite value of x, not {knot!r}.")
    path = build_full_path(design, "line-line", variance_known=False)
    hinge = (design.x - position.clip(design.x[0], design.x[-1])).clip(min=0) * design.axis.unit
    bend = path.hinges.linear.compute_residuals(hinge * (slopes[1] - slopes[0]) / sigma)
    hypothesis = _build_true_hypothesis(path, bend, position[0], variance_known=False)
    draw = (
        _draw_normal_errors if errors is None else partial(_draw_custom_errors, errors, design.rows)
    )
    name = "normal" if errors is None else "custom"
    return _estimate_coverage(hypothesis, draw, name, level, n_resamples, rng, workers)


def simulate_fit_coverage(
    fit: BrokenLineFit,
    *,
    errors: str = "robust",
    level: float = 0.95,
    n_resamples: int = 100_000,
    rng: Seed = None,
    workers: Workers = 1,
) -> Coverage:
    """:func:`simulate_coverage`, taking a fit's design, shape, weights and estimates as the truth.

    Args:
        errors: ``"normal"`` draws the errors that the fit assumes. ``"robust"`` draws from the
            error model that its residuals support, with their correlation, uneven spread and heavy
            tails, though not their skew. From few rows, that is only a rough imitation.

    >>> import analysis_lib as al
    >>> fit = al.fit_broken_line("mpg ~ wt + hp", al.load_dataset("mtcars"))
    >>> round(al.simulate_fit_coverage(fit, errors="normal", rng=1).clr, 2)
    0.95
    """
    check_choice("errors", errors, ["robust", "normal"])
    bend = (fit.sample.residuals - fit.whitened_residuals) / fit.sigma
    hypothesis = _build_true_hypothesis(fit.sample.path, bend, fit.scaled_knot, fit.variance_known)
    draw = _draw_normal_errors if errors == "normal" else RowSampler.from_fit(fit.base_fit)
    return _estimate_coverage(hypothesis, draw, errors, level, n_resamples, rng, workers)


def _build_true_hypothesis(
    path: HingePath, bend: Floats, knot: float, variance_known: bool
) -> KnotHypotheses:
    """The true knot, hypothesised for a sample that has this bend, no noise and a best RSS of 1."""
    bend = bend / max(1, math.sqrt(sum_squares(bend)) / _MAX_SIGNAL)
    return Sample(path, bend, 1.0, variance_known).build_hypotheses(np.array([knot]))


def _estimate_coverage(
    hypothesis: KnotHypotheses,
    draw: Errors,
    errors: str,
    level: float,
    n_resamples: int,
    rng: Seed,
    workers: Workers,
) -> Coverage:
    sample, alpha, n = hypothesis.sample, 1 - check_level(level), hypothesis.directions.size
    z = _build_z_grid(sample, abs(hypothesis.z[0]))
    row = np.zeros(len(z), dtype=int)

    def compute_pvalues(indices: Ints, excess: Floats) -> Floats:
        unit = 1.0 if sample.variance_known else np.sqrt(1 + excess)
        return hypothesis.compute_expected_count(row[indices], z[indices] * unit, excess).clip(
            max=1
        )

    clr = find_critical_excess(
        sample, hypothesis.df[row], alpha, compute_pvalues, pvalues_at_zero=np.ones(len(z))
    )
    af = sample.invert_f_pvalue(hypothesis.df[0], np.array(alpha))
    simulate_batch = partial(
        _simulate_acceptance, sample, hypothesis.directions[0], draw, (z, clr), af
    )
    covered = draw_resamples(simulate_batch, n_resamples, width=n, rng=rng, workers=workers).mean(
        axis=0
    )
    return Coverage(float(covered[0]), float(covered[1]), level, errors, n, n_resamples)


def _build_z_grid(sample: Sample, signal: float) -> Floats:
    """A grid that spans |z|, in the unit on which the test conditions.

    Only with that held fixed is the p-value sure to fall as the excess grows.
    """
    ends = np.array([max(signal - 6, 0), signal + 6])
    if not sample.variance_known:
        ends /= np.sqrt(
            special.chdtri(
                sample.df_resid + 1, [_NEGLIGIBLE_PROBABILITY, 1 - _NEGLIGIBLE_PROBABILITY]
            )
        )
    noise = 1 / math.sqrt(1 if sample.variance_known else sample.df_resid)
    low, high = np.arcsinh(ends / noise)
    # With very few points, the critical excess changes abruptly.
    count = max(_MIN_CURVE_POINTS, 2000 // max(sample.df_resid, 1) ** 2)
    return noise * np.sinh(np.linspace(low, high, count))


def _simulate_acceptance(
    sample: Sample,
    direction: Floats,
    draw: Errors,
    clr: tuple[Floats, Floats],
    af: Floats,
    rng: np.random.Generator,
    size: int,
) -> Bools:
    """(size, 2): does each test accept the true knot?"""
    residuals = sample.path.hinges.linear.compute_residuals(draw(rng, (size, len(direction))))
    residuals += sample.residuals
    drop, z = sample.path.compute_max_reduction(residuals), residuals @ direction
    total = sum_squares(residuals)
    excess = drop - z**2 - TIE_TOLERANCE * total
    if not sample.variance_known:
        excess, z = (
            divide_or_zero(excess, total - drop),
            np.sqrt(divide_or_zero(z**2, total - z**2)),
        )
    return np.column_stack([excess < np.interp(np.abs(z), *clr), excess < af])


def _draw_normal_errors(rng: np.random.Generator, size: tuple[int, int]) -> Floats:
    return rng.standard_normal(size)


def _draw_custom_errors(
    errors: Errors, rows: Ints, rng: np.random.Generator, size: tuple[int, int]
) -> Floats:
    drawn = np.asarray(errors(rng, size), dtype=float)
    if drawn.shape != size or not np.isfinite(drawn).all():
        raise InputError(f"errors(rng, size) must return finite numbers, of shape size = {size}.")
    return drawn[:, rows]


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)
