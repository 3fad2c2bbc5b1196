"""Many roots at once, for functions that are costly to evaluate and nearly straight."""

from collections.abc import Callable

import numpy as np

from ...core.arrays import Floats, Ints
from .knot_tests import Sample

MIN_DISTANCE = 1e-13
"""The least distance in scaled x that counts as a different position."""

# As shares of the F test's critical excess.
_MAX_EXCESS_RATIO = 1000.0
_TOLERANCE = 1e-4


def find_roots(
    function: Callable[[Ints, Floats], Floats], ends: Floats, values: Floats, tolerance: float
) -> Floats:
    """A root between each pair of (2, R) ``ends``, at which the function has opposite ``values``.

    ``function(indices, x)`` evaluates some of the R problems. This is false position in the form of
    Anderson and Björck (1973). SciPy's solver would first evaluate the ends again and then bisect,
    which here doubles the work.
    """
    (old, new), (old_values, new_values) = ends.copy(), values.copy()
    roots, indices = np.empty(len(new)), np.arange(len(new))
    for step in range(1, 1000):
        # An occasional bisection bounds the work where the function is far from straight.
        share = new_values / (new_values - old_values) if step % 6 else 0.5 * (new_values != 0)
        roots[indices] = x = new + share * (old - new)
        has_converged = (np.abs(x - new) <= tolerance) & (np.abs(new_values) <= 1e-2)
        is_active = ~has_converged & (np.abs(old - new) > 4 * MIN_DISTANCE * (1 + np.abs(new)))
        if not is_active.any():
            break
        indices, x, old, new, old_values, new_values = (
            a[is_active] for a in (indices, x, old, new, old_values, new_values)
        )
        x_values = function(indices, x)
        crossed, shrink = (x_values > 0) != (new_values > 0), 1 - x_values / new_values
        old = np.where(crossed, new, old)
        old_values = np.where(
            crossed, new_values, old_values * np.where(shrink > 0.01, shrink, 0.5)
        )
        new, new_values = x, x_values
    return roots


def find_critical_excess(
    sample: Sample,
    df: Floats,
    alpha: float,
    pvalues: Callable[[Ints, Floats], Floats],
    *,
    pvalues_at_zero: Floats,
) -> Floats:
    """The excess at which each of R tests, ``pvalues(indices, excess)``, falls to ``alpha``.

    The tests are close to F tests on (R,) ``df``, on whose scale they are nearly straight lines.
    """
    critical = sample.invert_f_pvalue(df, np.array(alpha))

    def compute_margin(indices: Ints, values: Floats) -> Floats:
        return (
            sample.invert_f_pvalue(df[indices], values.clip(1e-30)) / critical[indices] - 1
        ).clip(max=10)

    def evaluate_margin(indices: Ints, share: Floats) -> Floats:
        return compute_margin(indices, pvalues(indices, share * critical[indices]))

    start, far = (
        compute_margin(np.arange(len(df)), pvalues_at_zero),
        np.full(len(df), _MAX_EXCESS_RATIO),
    )
    ends, values = np.stack([0 * far, far]), np.stack([start, start + far])
    return critical * find_roots(evaluate_margin, ends, values, _TOLERANCE)
