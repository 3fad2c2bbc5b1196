"""Minimise a convex deviance for a batch of model matrices or responses, by damped Newton steps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Bools, Floats

Derivatives = tuple[Floats, Floats, Floats]
"""The (B,) deviance, and minus half its (B, n) gradient and half its (B, n) curvature in the
linear predictor."""

TOLERANCE = 1e-11
_ROUNDING = 1e-6  # the deviance of large counts is a difference of much larger terms
_EPSILON = 1e-14  # the relative rounding error of a predictor
_MAX_ITERATIONS = 200
_RIDGE = 1e-14  # relative to the diagonal: gives a singular matrix a finite Newton step


@dataclass(frozen=True)
class BatchFit:
    """Fits stacked on the leading axes."""

    coefficients: Floats
    """(..., p)."""
    predictor: Floats
    """(..., n): the linear predictor, with no offset."""
    deviance: Floats
    """(...)."""
    converged: Bools
    """(...)."""


def minimize_deviance(
    differentiate: Callable[[Floats, Floats], Derivatives],
    matrices: Floats,
    responses: Floats,
    start: Floats,
    tolerance: float,
    unit: float,
) -> BatchFit:
    """Fit (..., n, p) ``matrices`` to (..., n) ``responses``, with the leading axes broadcast.

    The first column of each matrix must be the constant. ``start`` is a (..., n) predictor, which
    need not lie in the column space. Iteration stops when the Newton decrement is below
    ``tolerance`` times the deviance plus ``unit``, which is about one row's deviance.
    """
    n, p = matrices.shape[-2:]
    shape = np.broadcast_shapes(matrices.shape[:-2], responses.shape[:-1], start.shape[:-1])
    count = int(np.prod(shape))

    def flatten_batch(array: Floats, tail: tuple[int, ...]) -> Floats:
        """Merge the leading axes. An array that the whole batch shares is not repeated."""
        is_shared = array.size == np.prod(tail)
        return (array if is_shared else np.broadcast_to(array, shape + tail)).reshape(-1, *tail)

    columns = flatten_batch(matrices.swapaxes(-1, -2), (p, n))
    responses, start = flatten_batch(responses, (n,)), flatten_batch(start, (n,))
    # A constant predictor is the fallback if the first step, from outside the column space, fails.
    _, score, curvature = differentiate(responses, start)
    level = (start * curvature).sum(axis=1, keepdims=True) / curvature.sum(axis=1, keepdims=True)
    coefficients = np.zeros((count, p))
    coefficients[:, :1] = level
    predictor = np.repeat(coefficients[:, :1], n, axis=1)
    deviance = np.full(count, differentiate(responses, np.repeat(level, n, axis=1))[0])
    step = np.full(
        (count, p), _solve_newton_step(columns, score + curvature * (start - level), curvature)[0]
    )

    noise = np.broadcast_to(_EPSILON**2 * (curvature * start**2).sum(axis=1), count)
    active, converged = np.arange(count), np.zeros(count, dtype=bool)
    for _ in range(_MAX_ITERATIONS):
        trial = coefficients[active] + step
        trial_predictor = (trial[:, None] @ columns)[:, 0]
        trial_deviance, score, curvature = differentiate(responses, trial_predictor)
        threshold = tolerance * (np.abs(deviance[active]) + unit) + noise[active]
        is_accepted = trial_deviance <= deviance[active] + threshold
        accepted = active[is_accepted]
        coefficients[accepted], deviance[accepted] = trial[is_accepted], trial_deviance[is_accepted]
        predictor[accepted] = trial_predictor[is_accepted]
        newton_step, decrement = _solve_newton_step(columns, score, curvature)
        step = np.where(is_accepted[:, None], newton_step, step / 2)
        # A rejected trial that is itself stationary differs from the optimum by rounding error.
        is_level = trial_deviance - deviance[active] <= _ROUNDING * (deviance[active] + unit)
        is_done = (decrement <= threshold) & (is_accepted | is_level)
        if is_done.any():
            converged[active[is_done]] = True
            if is_done.all():
                break
            active, step = active[~is_done], step[~is_done]
            columns, responses = (a if len(a) == 1 else a[~is_done] for a in (columns, responses))
    return BatchFit(
        coefficients.reshape(*shape, p),
        predictor.reshape(*shape, n),
        deviance.reshape(shape),
        converged.reshape(shape),
    )


def _solve_newton_step(columns: Floats, score: Floats, curvature: Floats) -> tuple[Floats, Floats]:
    """The (B, p) Newton step for (B, p, n) columns, and the (B,) predicted drop in deviance."""
    hessian = (columns * curvature[:, None]) @ columns.swapaxes(1, 2)
    gradient = columns @ score[..., None]
    step = solve_regularized(hessian, gradient)
    return step[..., 0], np.abs((step * gradient).sum(axis=(1, 2)))


def solve_regularized(gram: Floats, right: Floats) -> Floats:
    """Solve with (..., p, p) positive semidefinite matrices, whose diagonals are modified."""
    diagonal = np.einsum("...ii->...i", gram)
    diagonal += _RIDGE * diagonal + _RIDGE**2 * diagonal[..., :1] + 1e-150
    return np.linalg.solve(gram, right)
