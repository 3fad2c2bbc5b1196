"""The registry of error structures, and the grid of candidates that it proposes for a series."""

from collections.abc import Callable, Iterable

import numpy as np

from .covariance import INDEPENDENT, OVERDISPERSED, UNIT_ROOT, ArmaErrors, CovarianceStructure
from .series import Series

Proposer = Callable[[Series], Iterable[CovarianceStructure]]

# With fewer units, a line and one knot leave at most one degree of freedom between units, which
# cannot show whether errors are shared or correlated.
MIN_UNITS_FOR_DEPENDENCE = 6
# Stationary noise amounts to at least this many independent values: m (1 - r) / (1 + r).
_MIN_EFFECTIVE_UNITS = 3
# The means of fewer replicated levels, such as doses, cannot separate a shared variance from a
# serial correlation, and any smooth response would pass for the two together.
_MIN_REPLICATED_GAPS = 11

# (correlation, share). Neighbours differ by about a quarter in the standard error of a mean.
_ARMA_GRID = (
    *((correlation, 1.0) for correlation in (0.2, 0.4, 0.55, 0.7, 0.82, 0.9, UNIT_ROOT)),
    *((correlation, share) for correlation in (0.7, 0.9) for share in (0.5, 0.2)),
    *((UNIT_ROOT, share) for share in (0.5, 0.2, 0.06, 0.015, 0.004)),
)
_DISTANCE_GRID = (
    (0.4, 1.0),
    (0.7, 1.0),
    (0.7, 0.5),
    (0.9, 1.0),
    (UNIT_ROOT, 1.0),
    (UNIT_ROOT, 0.2),
)
_GROUP_SHARES = (0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.995, 0.9995)

_proposers: list[Proposer] = []


def register_error_structure(proposer: Proposer) -> Proposer:
    """Add a function that gives the structures to try on a series."""
    _proposers.append(proposer)
    return proposer


def propose_structures(series: Series) -> tuple[CovarianceStructure, ...]:
    """Every structure to try. The first is independent errors."""
    if series.follows_x and series.unit_count < MIN_UNITS_FOR_DEPENDENCE:
        return (INDEPENDENT, OVERDISPERSED) if series.has_known_variance else (INDEPENDENT,)
    return INDEPENDENT, *(structure for proposer in _proposers for structure in proposer(series))


@register_error_structure
def _propose_serial(series: Series) -> list[ArmaErrors]:
    gaps = series.gaps[np.isfinite(series.gaps)]
    is_replicated = series.within_df.sum() >= series.unit_count and not series.has_known_variance
    if not gaps.any() or (is_replicated and series.follows_x and len(gaps) < _MIN_REPLICATED_GAPS):
        return []
    # Calendar months differ in length by a tenth, and are still evenly spaced.
    is_uneven = not series.is_merged and gaps.max() > 1.2 * gaps[gaps > 0].min()
    structures = [ArmaErrors(*parameters) for parameters in _ARMA_GRID]
    if is_uneven:
        structures += [ArmaErrors(*parameters, True) for parameters in _DISTANCE_GRID]
    # A short series cannot tell noise from drift at as high a correlation as a long one can.
    count = series.unit_count
    limit = (count - _MIN_EFFECTIVE_UNITS) / (count + _MIN_EFFECTIVE_UNITS)
    structures = [s for s in structures if s.is_drift or s.correlation <= limit]
    # Units at the same time have the same autoregressive part, so they need noise of their own.
    return [structure for structure in structures if gaps.all() or structure.share < 1]


@register_error_structure
def _propose_shared(series: Series) -> list[ArmaErrors]:
    structures = []
    if np.isinf(series.gaps[1:]).any() and np.isfinite(series.gaps).any():
        structures += [ArmaErrors(1.0, share) for share in _GROUP_SHARES]
    if not series.gaps.all():
        structures += [ArmaErrors(0.0, share) for share in _GROUP_SHARES]
    elif not np.allclose(series.variances, series.shared_variances, atol=0):
        structures += [ArmaErrors(0.0, 0.5), ArmaErrors(0.0, 1.0)]
    if series.within_df.any():
        structures.append(OVERDISPERSED)
    return structures
