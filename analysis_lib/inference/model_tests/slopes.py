"""Test random slopes under heteroscedastic and serially correlated errors, which both mimic them.

Both models get the same error model: a standard deviation whose logarithm is linear in the
slopes' columns and, along a time, an AR(1) process plus white noise. Whitening keeps each row in
its group, so the whitened model is an ordinary mixed model.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special

from ...core.arrays import Floats, Ints
from ...core.parallel import show_progress
from ...data.columns import coerce_dtype
from ...models.mixed.cross_products import CrossProducts, Layout, build_layout
from ...models.mixed.design import MixedDesign, RandomTerm, factorize_columns, get_group_values
from ...models.mixed.fit import MixedFit
from ...models.mixed.likelihood import evaluate_deviance, get_pivot_weights
from ...models.mixed.optimiser import minimize_multistart, minimize_newton
from .model_pair import ModelPair, Safeguard

_DIFFERENCE_STEP = 1e-6
_MAX_LOG_SCALE_SLOPE = 4.0  # in log SD, from the mean of a column to its extreme
_SERIAL_BOUNDS = np.log([(0.001, 0.99), (1e-6, 0.999)]).tolist()
_SERIAL_STARTS = np.log([(0.6, 0.6), (0.002, 0.01)])  # short memory, and nearly a random walk


@dataclass(frozen=True)
class _ErrorCovariance:
    """A family of error covariances. Its parameters are a log-SD slope for each scale column;
    then, if there is a time, log(1 - ρ) at the median gap, and the log of the autoregressive share
    of the innovation variance."""

    scale_columns: Floats
    """(n, k): centred columns, at most 1 in size."""
    order: Ints
    """(n,): the rows by group, and then by time."""
    gaps: Floats | None
    """(n,), in that order: the time since the last row, in typical gaps; infinite for the first."""

    def whiten(self, parameters: Floats, columns: Floats) -> tuple[Floats, float]:
        """(n, c) columns whitened, and the covariance's log determinant."""
        k = self.scale_columns.shape[1]
        columns = columns * np.exp(-self.scale_columns @ parameters[:k])[:, None]
        if self.gaps is None:
            return columns, 0.0
        correlation, innovation_share = -np.expm1(parameters[k]), np.exp(parameters[k + 1])
        lag_correlation, autoregressive, noise = (
            correlation**self.gaps,
            innovation_share / (1 - correlation**2),
            1 - innovation_share,
        )
        # After quasi-differencing, the covariance is tridiagonal.
        differences = columns[self.order]
        differences -= lag_correlation[:, None] * np.roll(differences, 1, axis=0)
        band = [
            autoregressive * (1 - lag_correlation**2) + noise * (1 + lag_correlation**2),
            -noise * np.roll(lag_correlation, -1),
        ]
        root = linalg.cholesky_banded(band, lower=True)
        columns[self.order] = linalg.solve_banded((1, 0), root, differences)
        return columns, float(2 * np.log(root[0]).sum())


def run_slope_safeguard_test(pair: ModelPair) -> Safeguard | None:
    """The likelihood-ratio test under that error model, if the null's groups gain slopes."""
    null, alternative = pair.null.design, pair.alternative.design
    groupings = {term.grouping.columns for term in null.terms}
    added = [term for term in pair.added_terms if term.grouping.columns in groupings]
    if not (pair.nested and added):
        return None
    slopes = np.hstack([term.z for term in added])
    axes, lengths, _ = np.linalg.svd(slopes - slopes.mean(axis=0), full_matrices=False)
    scale_columns = axes[:, lengths > 1e-8]
    if not scale_columns.size:
        return None
    time = _find_time_column(pair.null, alternative, added)
    errors = _ErrorCovariance(
        scale_columns / np.abs(scale_columns).max(axis=0), *_order_by_time(alternative, time)
    )

    with show_progress(None, "Fitting error models") as bar:
        smaller, larger = (_minimize_deviance(d, errors, bar.update) for d in (null, alternative))
    ratio = max(smaller - larger, 0)
    # However many variances are on the boundary, this mixture bounds the tail in large samples.
    df = pair.alternative.n_params - pair.null.n_params
    adds_variance = len(pair.alternative.psi) > len(pair.null.psi)
    lower_df = df - adds_variance
    tail = special.chdtrc(df, ratio) + (special.chdtrc(lower_df, ratio) if lower_df else 0)
    pvalue = float(tail / 2) if ratio > 1e-3 else 1.0
    return Safeguard(ratio, pvalue, None if time is None else str(time.name))


def _find_time_column(
    null: MixedFit, design: MixedDesign, added: list[RandomTerm]
) -> pd.Series | None:
    """The slope column, as numbers, along which the smallest groups are separate series.

    Among several, it is the one along which the null model's residuals are most autocorrelated.
    """
    smallest = design.terms[0].grouping
    if not all(smallest.is_nested_in(term.grouping.codes) for term in design.terms):
        return None
    names = sorted({name for term in added for name in term.encoder.terms.columns}, key=str)
    candidates = []
    for column in (coerce_dtype(design.sample.table[name]) for name in names):
        visits = factorize_columns([smallest.codes, column], design.n)
        # With two values in each group, serial correlation and a random slope are confounded.
        time_count = np.bincount(get_group_values(smallest.codes, visits)).max()
        if column.dtype.kind in "fiuM" and time_count >= 3:
            candidates.append(pd.to_numeric(column - column.min()).astype(float))
    residuals = null.residuals[np.argsort(np.argsort(design.rows))]

    def compute_lag_product(time: pd.Series) -> float:
        ordered = residuals[np.lexsort((time.to_numpy(), smallest.codes))]
        return float(ordered[1:] @ ordered[:-1])

    return max(candidates, key=compute_lag_product, default=None)


def _order_by_time(design: MixedDesign, time: pd.Series | None) -> tuple[Ints, Floats | None]:
    if time is None:
        return np.arange(design.n), None
    group, values = design.terms[0].grouping.codes, time.to_numpy()
    order = np.lexsort((values, group))
    gaps = np.where(np.diff(group[order], prepend=-1), np.inf, np.diff(values[order], prepend=0))
    return order, gaps / np.median(gaps[np.isfinite(gaps) & (gaps > 0)])


def _minimize_deviance(
    design: MixedDesign, errors: _ErrorCovariance, report_progress: Callable[[], object]
) -> float:
    """Minimised over the errors' parameters and the model's own, less a constant set by n."""
    blocks = [design.projection.basis, *(term.z for term in design.terms)]
    columns = np.column_stack([*blocks, design.projection.compute_residuals(design.y)])
    ends = np.cumsum([block.shape[1] for block in blocks])
    weights = get_pivot_weights(design.n, ends[0], reml=False)

    def whiten_model(parameters: Floats) -> tuple[Layout, CrossProducts, float]:
        values, log_determinant = errors.whiten(parameters, columns)
        x, *zs, y = np.split(values, ends, axis=1)
        terms = tuple(replace(term, z=z) for term, z in zip(design.terms, zs, strict=True))
        layout = build_layout(terms, np.linalg.qr(x)[0])
        return layout, layout.compute_products(y[:, None]), log_determinant

    def compute_deviance(whitened: tuple[Layout, CrossProducts, float], psi: Floats) -> float:
        layout, products, log_determinant = whitened
        deviance = evaluate_deviance(layout, products, psi, weights).deviance[0]
        return float(deviance + log_determinant)

    def profile_deviance(parameters: Floats, psi: Floats) -> tuple[float, Floats]:
        """The value and gradient. Each call leaves its optimum in ``psi``, as the next start."""
        report_progress()
        whitened = whiten_model(parameters)
        psi[:] = minimize_newton(*whitened[:2], weights, psi).psi
        # By the envelope theorem, Ψ can be held at its optimum in the finite differences.
        value = compute_deviance(whitened, psi)
        steps = _DIFFERENCE_STEP * np.eye(len(parameters))
        shifted = [compute_deviance(whiten_model(parameters + step), psi) for step in steps]
        return value, (np.array(shifted) - value) / _DIFFERENCE_STEP

    k, serial, minimum = errors.scale_columns.shape[1], errors.gaps is not None, np.inf
    bounds = [(-_MAX_LOG_SCALE_SLOPE, _MAX_LOG_SCALE_SLOPE)] * k
    if serial:
        bounds += _SERIAL_BOUNDS
    for autoregressive in _SERIAL_STARTS if serial else [()]:
        start = np.append(np.zeros(k), autoregressive)
        psi = minimize_multistart(*whiten_model(start)[:2], weights)[0].psi
        options = {"ftol": 1e-4 / (design.n * 10), "gtol": 1e-2}
        found = optimize.minimize(
            profile_deviance, start, (psi,), "L-BFGS-B", True, bounds=bounds, options=options
        )
        minimum = min(minimum, found.fun)
    return float(minimum)
