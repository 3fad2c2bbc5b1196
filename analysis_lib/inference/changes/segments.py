"""The slopes of a fit, with intervals that allow for its error model and its search."""

import pandas as pd
from scipy import special

from ...core.errors import InputError
from ...models.least_squares import require_residual_variance
from ...models.linear import PiecewiseFit
from ...models.results import FitResult
from ..comparison import get_base_fit


def robust_segments(fit: FitResult, *, level: float = 0.95) -> pd.DataFrame:
    """``fit.segments``, with the intervals of ``fit.estimates`` in place of the textbook ones.

    They allow for the search, and for errors that are correlated, shared by replicates, seasonal
    or uneven in spread. ``se`` is the standard error that would give a normal interval as wide.

    >>> import analysis_lib as al
    >>> girls = al.load_dataset("fev").query("sex == 'girl'")
    >>> segments = al.robust_segments(al.find_knots("fev ~ age", girls))
    >>> (segments["low"] > 0).tolist()
    [True, False]
    """
    base = get_base_fit(fit, "robust_segments")
    if not isinstance(base, PiecewiseFit):
        raise InputError(
            "robust_segments needs a fit with segments, and a mixed model has none. "
            "Its intervals are in .estimates."
        )
    require_residual_variance(base.rss, base.linearize().whitened_y)
    estimates = base.estimates if level == 0.95 else base.estimates_at(level)
    slopes = estimates.filter(regex=r"^slope \d", axis=0)
    low, high = slopes[["low", "high"]].to_numpy(dtype=float).T
    se = (high - low) / (2 * special.ndtri((1 + level) / 2))
    return base.segments.assign(se=se, low=low, high=high)
