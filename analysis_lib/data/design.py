"""From a formula and a table to the arrays of a regression in which one predictor may bend."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Bools, Floats, Ints
from ..core.errors import InputError
from .axis import Axis
from .columns import coerce_table, find_column
from .dependence import Cycle, GroupColumn, TimeColumn, read_group_column, read_time_column
from .encoding import Encoder, encode_response, encode_terms, evaluate_encoded_term, evaluate_term
from .formula import Terms, parse_formula
from .sample import select_complete_rows
from .weighting import Weighting, factor_covariance

_LEVEL = re.compile(r"\[T\..*?\](?=:|$)")


@dataclass(frozen=True)
class Design:
    """Clean arrays, sorted by x. Ties are broken by value, so the rows' order changes nothing."""

    formula: str
    response: str
    axis: Axis
    x: Floats
    """(n,), scaled by ``axis``."""
    y: Floats
    """(n,), as given."""
    has_intercept: bool
    covariates: Floats
    """(n, c), without the intercept or x."""
    covariate_names: tuple[str, ...]
    weighting: Weighting
    rows: Ints
    """(n,) positions in the user's table."""
    dropped: pd.Index
    """Labels of the rows left out, for a missing value or a weight of zero."""
    bending: Terms
    x_encoder: Encoder | None
    covariate_encoder: Encoder | None
    family: str = "gaussian"
    denominator: Floats | None = None
    """(n,): each row's exposure or number of trials, if given."""
    denominator_name: str | None = None
    """The column that holds it, if it was given by name."""
    time: TimeColumn | None = None
    groups: GroupColumn | None = None
    cycles: tuple[Cycle, ...] = ()
    minimum_dispersion: float = 0.0
    """The variance that a row of weight 1 is known to have at least, or 0 if it is unknown."""

    @cached_property
    def denominators(self) -> Floats:
        """(n,): ``denominator``, or ones."""
        return np.ones(self.n) if self.denominator is None else self.denominator

    @property
    def weights(self) -> Floats:
        """(n,): the weights of ``weighting``, or ones."""
        return np.ones(self.n) if self.weighting.weights is None else self.weighting.weights

    @property
    def trials(self) -> Floats | None:
        """(n,), in the binomial family."""
        return self.denominators if self.family == "binomial" else None

    @property
    def offset(self) -> Floats:
        """(n,): the logarithm of the exposure, or zeros."""
        return np.log(self.denominators) if self.trials is None else np.zeros(self.n)

    @property
    def time_column(self) -> TimeColumn:
        """The column along which errors are correlated and seasons recur: ``time``, or else x."""
        return self.time or TimeColumn(self.axis, self.x)

    def select_rows(self, index: Bools | Ints | slice) -> "Design":
        """The design of some of the rows, in the same order."""
        weights = self.weighting.weights
        return replace(
            self,
            x=self.x[index],
            y=self.y[index],
            covariates=self.covariates[index],
            weighting=Weighting(None if weights is None else weights[index]),
            rows=self.rows[index],
            denominator=None if self.denominator is None else self.denominator[index],
            time=self.time and replace(self.time, values=self.time.values[index]),
            groups=self.groups and replace(self.groups, codes=self.groups.codes[index]),
        )

    def add_cycle(self, cycle: Cycle) -> "Design":
        """This design with the cycle's columns as its last covariates."""
        columns = cycle.build_columns(self.time_column.values).T
        return replace(
            self,
            covariates=np.hstack([self.covariates, columns]),
            covariate_names=self.covariate_names + cycle.names,
            cycles=(*self.cycles, cycle),
        )

    def describe_row(self, index: int) -> str:
        """Identify row ``index`` by its x, for an error message."""
        return f"where {self.axis.name!r} is {self.axis.describe_position(self.x[index])}"

    @property
    def period(self) -> float | None:
        """The length of the first seasonal cycle, if there is one."""
        return self.cycles[0].period if self.cycles else None

    @property
    def formula_covariate_count(self) -> int:
        """How many of the covariates come from the formula, and not from a cycle."""
        return len(self.covariate_names) - sum(cycle.column_count for cycle in self.cycles)

    @property
    def n(self) -> int:
        return len(self.y)

    @property
    def whitened_y(self) -> Floats:
        return self.weighting.whiten(self.y)

    @property
    def x_in_covariates(self) -> bool:
        """Does a covariate, such as ``x:group`` or ``I(x^2)``, change with x too?"""
        if self.covariate_encoder is None:
            return False
        terms = self.covariate_encoder.terms
        others = terms.select_terms(term for term in terms.terms if term not in self.bending.terms)
        return bool(set(others.columns) & set(self.bending.columns))

    @property
    def covariate_terms(self) -> list[str]:
        """The covariates as a reader would list them: a categorical one once, not by its levels."""
        names = self.covariate_names[: self.formula_covariate_count]
        return list(dict.fromkeys(_LEVEL.sub("", name) or name for name in names))

    @cached_property
    def table_ranks(self) -> Ints:
        """Each row's rank in the user's table: the inverse of :meth:`restore_row_order`."""
        return np.bincount(self.rows).cumsum()[self.rows] - 1

    def restore_row_order(self, values: Floats) -> Floats:
        """Put (n, ...) values back in the order of the user's rows."""
        ordered = np.empty_like(values)
        for column, source in zip(*np.atleast_2d(ordered.T, values.T), strict=True):
            column[self.table_ranks] = source
        return ordered

    def encode_new(self, data: Any) -> tuple[Floats, Floats]:
        """Scaled x and covariates for a table of new rows, or for bare x values."""
        x, covariates = self._encode_formula_terms(data)
        time = x
        if self.cycles and self.time is not None:
            table, axis = coerce_table(data), self.time.axis
            time = axis.encode(table[find_column(axis.name, table.columns)], axis.name)
        return x, np.hstack([covariates, *(cycle.build_columns(time).T for cycle in self.cycles)])

    def _encode_formula_terms(self, data: Any) -> tuple[Floats, Floats]:
        if not isinstance(data, pd.DataFrame | dict):
            if self.formula_covariate_count:
                raise InputError("This model has covariates, so new data must be a DataFrame.")
            if self.x_encoder is not None:
                raise InputError(
                    f"Bare values could be before or after the change to {self.axis.name}, so new "
                    "data must be a DataFrame."
                )
            x = self.axis.encode(data)
            return x, np.empty((len(x), 0))
        table = coerce_table(data)
        if self.x_encoder is None:
            x = self.axis.encode(evaluate_term(self.bending, table))
        else:
            x = self.axis.encode(evaluate_encoded_term(self.x_encoder, table))
        if self.covariate_encoder is None:
            return x, np.empty((len(x), 0))
        return x, self.covariate_encoder(table)[:, 1 + self.has_intercept :]


def build_design(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    cov: Any = None,
    denominator: tuple[str, Any] | None = None,
    time: str | None = None,
    groups: str | None = None,
) -> Design:
    """Check the input once. The first term on the right of the formula is the one that bends.

    For counts and proportions, call ``models.families.build_family_design``.
    """
    table = coerce_table(data)
    response, predictors = parse_formula(formula, table.columns.tolist())
    varying = [term for term in predictors.terms if term.degree]
    if not varying or varying[0].degree > 1:
        raise InputError(f"The first term on the right of {formula!r} must be the x that bends.")
    if weights is not None and cov is not None:
        raise InputError("Give weights or cov, not both.")
    bending = predictors.select_terms(varying[:1])

    time_name, group_name = (
        None if name is None else find_column(name, table.columns) for name in (time, groups)
    )
    dependence_names = [name for name in (time_name, group_name) if name is not None]
    columns = [*predictors.columns, *dependence_names]
    sample = select_complete_rows(table, response, columns, weights, denominator)
    used, rows, weights, sizes = sample.table, sample.rows, sample.weights, sample.denominators
    size_name = None
    if denominator and isinstance(name := getattr(denominator[1], "name", denominator[1]), str):
        size_name = str(find_column(name, table.columns)) if name is denominator[1] else name

    y, response_name = encode_response(response, used)
    x_column = evaluate_term(bending, used)
    axis = Axis.from_values(str(x_column.name), x_column)
    x = axis.encode(x_column)
    x_term = str(varying[0])
    x_encoder = None if x_term in bending.aliases else encode_terms(bending, used, [x_term])[1]

    covariates, names, encoder = np.empty((len(rows), 0)), (), None
    if len(varying) > 1:
        # x is encoded with the rest, because it decides how x:group is coded.
        matrix, encoder = encode_terms(predictors, used, [x_term])
        first = 1 + predictors.has_intercept
        covariates, names = matrix[:, first:], encoder.names[first:]  # type: ignore[assignment]

    time_column = None if time_name is None else read_time_column(used[time_name])
    if time_column is not None and np.array_equal(time_column.values, x):
        time_column = None
    group_column = None if group_name is None else read_group_column(used[group_name])
    dependence_keys: list[Any] = [time_column.values] if time_column else []
    dependence_keys += [group_column.codes] if group_column else []

    order = get_canonical_order(
        [
            x,
            *dependence_keys,
            *covariates.T,
            *(key for key in (weights, sizes) if key is not None),
            y,
        ]
    )
    rows = rows[order]
    return Design(
        formula=formula,
        response=response_name,
        axis=axis,
        x=x[order],
        y=y[order],
        has_intercept=predictors.has_intercept,
        covariates=covariates[order],
        covariate_names=names,
        weighting=Weighting(
            weights=None if weights is None else weights[order],
            factor=None if cov is None else factor_covariance(cov, len(table), rows),
        ),
        rows=rows,
        dropped=sample.dropped,
        bending=bending,
        x_encoder=x_encoder,
        covariate_encoder=encoder,
        denominator=None if sizes is None else sizes[order],
        denominator_name=size_name,
        time=time_column and replace(time_column, values=time_column.values[order]),
        groups=group_column and replace(group_column, codes=group_column.codes[order]),
    )


def get_canonical_order(keys: list[Any]) -> Ints:
    """Sort rows by the first key, and break ties by the next."""
    order = np.argsort(keys[0])
    tied = (np.diff(keys[0][order]) == 0).any()
    return np.lexsort(keys[::-1]) if tied else order
