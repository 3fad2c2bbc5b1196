"""One step on the hinge scan, and the alternative positions of a searched step."""

from dataclasses import replace

import numpy as np

from ..core.arrays import Floats, divide_or_zero
from ..data.design import Design
from ..models.basis import PiecewiseBasis
from ..models.fitting import fit_basis
from ..models.linear import PiecewiseFit
from .candidates import Candidates
from .hinge_scan import HingeScan

_ALTERNATIVE_COUNT = 24


def compute_step_reductions(hinges: HingeScan, knots: Floats, whitened: Floats) -> Floats:
    """The drop in RSS from a step after each knot, or minus infinity where it cannot be fitted.

    A step frees the height as well as the slope, and so the whole plane of its gap.
    """
    gap = np.searchsorted(hinges.values, knots, side="right")
    step, hinge = (
        sums[0, gap]
        for sums in hinges.compute_sums(hinges.linear.compute_residuals(whitened[None]))
    )
    step_length, rest_length = hinges.step_length[gap], hinges.rest_length[gap]
    drops = divide_or_zero(step, step_length) ** 2
    drops += divide_or_zero(hinge - hinges.overlap[gap] * step, rest_length) ** 2
    return np.where((step_length > 0) & (rest_length > 0), drops, -np.inf)


def build_conditional_scan(design: Design, held: PiecewiseBasis) -> HingeScan:
    """The hinges for one more knot, with some searched knots held where they are."""
    fit = fit_basis(design, held, np.column_stack([held.knots, held.knots]))
    return HingeScan(design.x, fit.projection, design.weighting, "line-line")


def fit_steps(
    design: Design,
    candidates: Candidates,
    knots: Floats,
    limits: tuple[float, float],
    loss: str = "squared",
) -> PiecewiseFit:
    """The fit at searched steps."""
    chosen = np.searchsorted(candidates.low, knots)
    gaps = np.column_stack([candidates.before[chosen], candidates.after[chosen]])
    fit = fit_basis(
        design, PiecewiseBasis(knots, jumps=True), candidates.values[gaps].clip(*limits), loss=loss
    )
    return add_alternative_knots(fit, candidates)


def add_alternative_knots(fit: PiecewiseFit, candidates: Candidates) -> PiecewiseFit:
    """Add each step's alternatives: evenly spaced quantiles of the likelihood of its position among
    the step ``candidates``, with the other knots held."""
    if fit.perfect or fit.separated:
        return fit
    design, knots, is_step = fit.linearize(), fit.basis.knots, fit.basis.is_step
    indices = np.searchsorted(candidates.low, knots, side="right") - 1
    alternatives = np.tile(knots, (is_step.sum(), _ALTERNATIVE_COUNT, 1))
    for knot_sets, j in zip(alternatives, np.flatnonzero(is_step), strict=True):
        free = candidates.find_free_indices(np.delete(indices, j))
        positions = candidates.low[free[np.searchsorted(np.delete(indices, j), free) == j]]
        held = PiecewiseBasis(np.delete(knots, j), jumps=np.delete(is_step, j))
        hinges = build_conditional_scan(design, held)
        drops = compute_step_reductions(hinges, positions, design.whitened_y)
        if np.isfinite(drops).any():
            mass = np.exp((drops - drops.max()) / (2 * fit.sigma**2)).cumsum()
            levels = (np.arange(_ALTERNATIVE_COUNT) + 0.5) / _ALTERNATIVE_COUNT
            knot_sets[:, j] = positions[np.searchsorted(mass, levels * mass[-1])]
    return replace(fit, alternative_knots=alternatives)
