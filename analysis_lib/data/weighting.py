"""Known weights or a known covariance, and the whitening that makes errors independent."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import LinAlgError, cholesky, solve_triangular

from ..core.arrays import Bools, Floats, Ints
from ..core.errors import InputError
from ..core.limits import MAX_ROWS_WITH_COVARIANCE
from .columns import coerce_dtype, find_column, make_text_error
from .encoding import evaluate_term
from .formula import Terms


@dataclass(frozen=True)
class Weighting:
    """Errors with covariance proportional to ``diag(1 / weights)``, or to ``factor @ factor.T``.

    With neither, the errors are already white. Methods act along the last axis, of length n.
    """

    weights: Floats | None = None
    factor: Floats | None = None

    def whiten(self, values: Floats, *, transpose: bool = False) -> Floats:
        """Multiply by W, where W'W is the inverse covariance; or by W' if ``transpose``."""
        if self.factor is not None:
            trans: Any = "T" if transpose else "N"
            return solve_triangular(self.factor, values.T, trans, lower=True, check_finite=False).T
        return values if self.weights is None else values * self._sqrt_weights

    def unwhiten(self, values: Floats) -> Floats:
        """Undo :meth:`whiten`."""
        if self.factor is not None:
            return values @ self.factor.T
        return values if self.weights is None else values / self._sqrt_weights

    @cached_property
    def _sqrt_weights(self) -> Floats:
        return np.sqrt(np.asarray(self.weights))

    @cached_property
    def log_determinant(self) -> float:
        """Of the covariance, for a log-likelihood."""
        if self.factor is not None:
            return 2 * float(np.log(np.diag(self.factor)).sum())
        return 0.0 if self.weights is None else -float(np.log(self.weights).sum())


def read_weights(weights: Any, table: pd.DataFrame, argument: str = "weights") -> Floats:
    """One value for each row of ``table``, from a column's name, a Series or an array."""
    if isinstance(weights, str):
        weights = table[find_column(weights, table.columns)]
    elif isinstance(weights, pd.Series) and not weights.index.equals(table.index):
        if not (weights.index.is_unique and table.index.isin(weights.index).all()):
            raise InputError(
                f"The index of {argument} does not match the data's. "
                "Pass a column name, or an array in the order of the rows."
            )
        weights = weights.loc[table.index]
    if np.shape(weights) != (len(table),):
        raise InputError(
            f"{argument} must be a column name or {len(table)} numbers, one for each row, "
            f"but its shape is {np.shape(weights)}."
        )
    column = coerce_dtype(pd.Series(weights, name=getattr(weights, "name", None) or argument))
    if column.dtype.kind not in "fiub":
        raise make_text_error(column)
    values = column.to_numpy(dtype=float)
    is_invalid = (values < 0) | np.isinf(values)
    if is_invalid.any():
        row = is_invalid.argmax()
        raise InputError(
            f"{argument} cannot be negative or infinite, but row {table.index[row]} "
            f"has {values[row]:g}."
        )
    return values


def read_denominators(
    denominator: tuple[str, Any], table: pd.DataFrame, response: Terms, is_complete: Bools
) -> Floats:
    """Each row's exposure or trials, from the argument's name and value. One number serves all
    rows. Zero is allowed only where the response is zero too, and that row is then dropped."""
    argument, value = denominator
    each = np.full(len(table), value) if isinstance(value, Real) else value
    sizes = read_weights(each, table, argument)
    empty = table[is_complete & (sizes == 0)]
    if len(empty) and (has_cases := evaluate_term(response, empty).to_numpy() != 0).any():
        raise InputError(
            f"{argument} is 0 in row {empty.index[has_cases][0]}, but the response is not. "
            "Correct that value, or leave it empty."
        )
    return sizes


def factor_covariance(cov: Any, row_count: int, rows: Ints) -> Floats:
    """The Cholesky factor of the part of ``cov`` that belongs to ``rows``, in their order."""
    if row_count > MAX_ROWS_WITH_COVARIANCE:
        raise InputError(f"cov is limited to {MAX_ROWS_WITH_COVARIANCE:,} rows, not {row_count:,}.")
    try:
        matrix = np.asarray(cov, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError("cov must be a square table of numbers, with no labels in it.") from error
    if matrix.shape != (row_count, row_count):
        raise InputError(
            f"cov is the wrong size: its shape is {matrix.shape}, but the data have {row_count} "
            f"rows, so it must be {row_count} by {row_count}."
        )
    matrix = matrix[np.ix_(rows, rows)]
    if not np.isfinite(matrix).all():
        raise InputError("cov has missing or infinite entries. Write 0 for no correlation.")
    standard_deviations = np.sqrt(np.abs(np.diag(matrix)))
    asymmetric = np.abs(matrix - matrix.T) > 1e-8 * np.outer(
        standard_deviations, standard_deviations
    )
    if asymmetric.any():
        i, j = rows[np.argwhere(asymmetric)[0]]
        raise InputError(f"cov is not symmetric: entries [{i}, {j}] and [{j}, {i}] differ.")
    try:
        factor = cholesky(matrix, lower=True, check_finite=False)
        if (np.diag(factor) > 1e-7 * standard_deviations).all():
            return factor
    except LinAlgError:
        pass
    raise InputError(
        "cov is not positive definite: it gives some combination of rows a variance of zero "
        "or less. Check its entries."
    )
