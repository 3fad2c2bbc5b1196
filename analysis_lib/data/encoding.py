"""Turn parsed terms and a table into a matrix, and do the same again for new rows."""

import math
import re
import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser.types import Factor, Term
from formulaic.utils.stateful_transforms import stateful_eval
from pandas.api.types import infer_dtype

from ..core.arrays import Floats
from ..core.errors import InputError
from ..core.limits import MAX_COLUMNS_IN_MODEL
from .axis import SECONDS_IN_DAY, Axis
from .columns import coerce_dtype, coerce_numeric, find_column, make_text_error
from .formula import Terms, quote_name
from .transforms import EVALUATION_CONTEXT, check_matrix_size, rewrite_logicals

_MAX_CODED_LEVELS = 12  # enough for months, and for the treatments or blocks of a usual trial
_MULTICOLUMN_CALL = re.compile(r"\b(C|bs|poly)\(")


@dataclass(frozen=True)
class Encoder:
    """The state estimated from the fitted rows: category levels, first dates, basis scaling."""

    terms: Terms
    names: tuple[str, ...]
    categorical: frozenset[str]
    first_dates: dict[str, pd.Timestamp]
    logical_expressions: dict[str, str]
    """The rewritten expression of each factor that has logical values."""
    spec: ModelSpec | None

    @property
    def column_terms(self) -> list[Term]:
        """The term that each column of the matrix comes from."""
        terms = _sort_terms(self.terms)
        if self.spec is None:
            return terms
        widths = map(len, self.spec.term_indices.values())
        return [term for term, width in zip(terms, widths, strict=True) for _ in range(width)]

    def __call__(self, table: pd.DataFrame) -> Floats:
        """The (rows, names) matrix for new rows, with NaN where one has a missing value."""
        numeric = self.terms.aliases.keys() - self.categorical
        columns = _coerce_columns(_get_aliased_columns(self.terms, table), numeric)
        complete = np.ones(len(table), dtype=bool)
        for column in columns.values():
            complete &= column.notna().to_numpy()
        matrix = np.full((len(table), len(self.names)), np.nan)
        if complete.any():
            present = {alias: column[complete] for alias, column in columns.items()}
            matrix[complete] = _build_matrix(self, present, table.index[complete])[0]
        return matrix


def encode_terms(
    terms: Terms, table: pd.DataFrame, numeric: Collection[str] = ()
) -> tuple[Floats, Encoder]:
    """The (rows, columns) matrix of ``terms`` for a table with no missing values.

    Text and logical values are categorical, with the first level in sorted order as the reference.
    Dates count days from the earliest. The intercept comes first, then main effects, then
    interactions, as in R. The aliases and expressions in ``numeric`` are never categorical.
    """
    originals = _get_aliased_columns(terms, table)
    columns, categorical = _coerce_columns(originals, numeric), set()
    code = " ".join(map(str, terms.terms))
    for alias, column in columns.items():
        declared = len(re.findall(rf"\bC\({alias}[,)]", code))
        if column.dtype.kind == "O" or declared:
            _check_levels(column, declared=bool(declared))
        if column.dtype.kind == "O" or declared == code.count(alias):
            categorical.add(alias)
    first_dates = {alias: col.min() for alias, col in columns.items() if col.dtype.kind == "M"}
    booleans = tuple(
        alias
        for alias, column in originals.items()
        if alias not in categorical and infer_dtype(column) == "boolean"
    )
    logical_expressions = {
        factor.expr: rewritten
        for term in terms.terms
        for factor in term.factors
        if (rewritten := rewrite_logicals(factor.expr, booleans, factor.expr not in numeric))
        != factor.expr
    }
    encoder = Encoder(terms, (), frozenset(categorical), first_dates, logical_expressions, None)
    return _build_matrix(encoder, columns, table.index)


def evaluate_term(term: Terms, table: pd.DataFrame) -> pd.Series:
    """A single term, such as ``year`` or ``log(dose)``, as one column of numbers or dates."""
    if str(term.terms[0]) not in term.aliases:
        return evaluate_encoded_term(encode_terms(term, table, [str(term.terms[0])])[1], table)
    (column,) = _coerce_columns(_get_aliased_columns(term, table), term.aliases).values()
    return column


def evaluate_encoded_term(encoder: Encoder, table: pd.DataFrame) -> pd.Series:
    """Like :func:`evaluate_term`, for new rows and a term that was encoded before."""
    name = encoder.terms.restore_names(encoder.terms.terms[0])
    if len(encoder.names) != 1:
        raise InputError(f"{name!r} gives {len(encoder.names)} columns where one is needed.")
    return pd.Series(encoder(table)[:, 0], index=table.index, name=name)


def encode_response(response: Terms, table: pd.DataFrame) -> tuple[Floats, str]:
    """The response as floats, and its name."""
    column = evaluate_term(response, table)
    name = str(column.name)
    if column.dtype.kind == "M":
        raise InputError(f"The response {name!r} holds dates. It must hold numbers.")
    y = column.to_numpy(dtype=float)
    if y.min() == y.max():
        raise InputError(f"{name!r} is constant (always {y[0]:g}), so there is nothing to explain.")
    return y, name


def is_category_code(column: pd.Series) -> bool:
    """Whether a numeric column, with one value for each unit, codes three or more categories.

    It does if it holds a few repeated whole numbers: consecutive ones, or ones that occur twice
    on average. Two values need no decision, since a slope and a contrast are the same model.

    >>> is_category_code(pd.Series([1, 2, 3, 1])), is_category_code(pd.Series([31, 45, 52, 45]))
    (True, False)
    """
    values = coerce_dtype(column).dropna()
    if values.dtype.kind not in "fiu":
        return False
    levels = np.unique(values.to_numpy(dtype=float))
    if not 3 <= len(levels) <= _MAX_CODED_LEVELS or (levels != levels.round()).any():
        return False
    is_consecutive = bool((np.diff(levels) == 1).all())
    return len(values) >= (len(levels) + 1 if is_consecutive else 2 * len(levels))


def _get_aliased_columns(terms: Terms, table: pd.DataFrame) -> dict[str, pd.Series]:
    available = table.columns.tolist()
    return {alias: table[find_column(name, available)] for alias, name in terms.aliases.items()}


def _coerce_columns(
    columns: dict[str, pd.Series], numeric: Collection[str]
) -> dict[str, pd.Series]:
    return {
        alias: (coerce_numeric if alias in numeric else coerce_dtype)(column)
        for alias, column in columns.items()
    }


def _check_levels(column: pd.Series, *, declared: bool) -> None:
    name, levels = str(column.name), pd.Series(column.unique()).astype(str)
    if len(levels) == 1:
        raise InputError(f"Column {name!r} is constant (always {levels[0]!r}). Leave it out.")
    if len(levels) > MAX_COLUMNS_IN_MODEL:
        raise InputError(
            f"Column {name!r} has {len(levels):,} categories, and the limit is "
            f"{MAX_COLUMNS_IN_MODEL:,}. Leave it out, or merge categories."
        )
    if declared or isinstance(column.dtype, pd.CategoricalDtype):
        return
    # One mistyped value must not turn a numeric column into a categorical one.
    numeric = pd.to_numeric(levels, errors="coerce").notna()
    if numeric.mean() > 0.5:
        remedy = f"If these are categories, write C({quote_name(name)})."
        raise InputError(f"{make_text_error(column)} {remedy}")


def _build_matrix(
    encoder: Encoder, columns: dict[str, pd.Series], index: pd.Index
) -> tuple[Floats, Encoder]:
    terms = encoder.terms
    values = {alias: _convert_column(encoder, alias, column) for alias, column in columns.items()}
    ordered = _sort_terms(terms)
    numeric = {"1": np.ones(len(index))} | {
        alias: column
        for alias, column in values.items()
        if isinstance(column, np.ndarray) and alias not in encoder.logical_expressions
    }
    factors = [[factor.expr for factor in term.factors] for term in ordered]
    if encoder.spec is None and all(name in numeric for names in factors for name in names):
        # Numeric columns and their products are common, and formulaic would cost more than the fit.
        check_matrix_size(len(index), len(ordered))
        products = [reduce(np.multiply, map(numeric.__getitem__, names)) for names in factors]
        matrix = np.array(products).reshape(-1, len(index)).T
        names = [terms.restore_names(term) if term.degree else "Intercept" for term in ordered]
        spec = None
    else:
        built = _run_formulaic(encoder, pd.DataFrame(values, index=range(len(index))))
        matrix, spec = np.asarray(built, dtype=float), built.model_spec
        names = [_restore_name(encoder, name) for name in built.model_spec.column_names]
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(f"{names[column]!r} is infinite or undefined in row {index[row]}.")
    return matrix, replace(encoder, names=tuple(names), spec=spec)


def _convert_column(encoder: Encoder, alias: str, column: pd.Series) -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_unused_categories().array
    if alias in encoder.categorical:
        return pd.Categorical(column.astype(str) if column.dtype.kind == "O" else column)
    if (column.dtype.kind == "M") != (alias in encoder.first_dates):
        kind = "dates" if alias in encoder.first_dates else "numbers"
        raise InputError(f"Column {str(column.name)!r} must hold {kind}, as it did in the fit.")
    if alias in encoder.first_dates:
        days = Axis(str(column.name), encoder.first_dates[alias], SECONDS_IN_DAY)
        return days.encode(column, "New data")
    return column.to_numpy(dtype=float)  # as integers, I(x^3) could overflow


def _sort_terms(terms: Terms) -> list[Term]:
    return sorted(terms.terms, key=lambda term: term.degree)


def _build_spec(encoder: Encoder) -> ModelSpec:
    rewritten = {
        original: Factor(expression, eval_method="python")
        for original, expression in encoder.logical_expressions.items()
    }
    terms = [
        Term([rewritten.get(factor.expr, factor) for factor in term.factors])
        for term in _sort_terms(encoder.terms)
    ]
    return ModelSpec.from_spec(terms, output="numpy", na_action="ignore")


def _restore_name(encoder: Encoder, text: object) -> str:
    """A coefficient's name as the user wrote it. The contrast of True with False has no suffix."""
    name = str(text)
    for original, expression in encoder.logical_expressions.items():
        name = name.replace(f"{expression}[T.True]", original).replace(expression, original)
    return encoder.terms.restore_names(name)


def _estimate_column_count(spec: ModelSpec, values: pd.DataFrame) -> int:
    """An upper bound on the width of the matrix, without forming dummies or interactions."""
    factors = {factor.expr for term in spec.formula for factor in term.factors}
    widths = {factor: _count_factor_columns(factor, values) for factor in factors}
    return sum(math.prod(widths[factor.expr] for factor in term.factors) for term in spec.formula)


def _count_factor_columns(expression: str, values: pd.DataFrame) -> int:
    if not _MULTICOLUMN_CALL.search(expression):
        dtype = values.dtypes.get(expression)
        return len(dtype.categories) if isinstance(dtype, pd.CategoricalDtype) else 1
    value = stateful_eval(expression, EVALUATION_CONTEXT | dict(values.items()), None, None, None)
    if expression.startswith("C("):
        return len(pd.unique(np.asarray(value)))
    return len(value) if isinstance(value, dict) else math.prod(np.shape(value)[1:])


def _run_formulaic(encoder: Encoder, values: pd.DataFrame) -> Any:
    spec = encoder.spec or _build_spec(encoder)
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            column_count = len(encoder.names) or _estimate_column_count(spec, values)
            check_matrix_size(len(values), column_count)
            return spec.get_model_matrix(values, context=EVALUATION_CONTEXT)
    except DataMismatchWarning as warning:
        levels = str(warning).partition("{")[2].rpartition("}")[0]
        raise InputError(f"The fitted rows did not include the category {levels}.") from warning
    except InputError:
        raise
    except (FormulaicError, TypeError, ValueError, LookupError) as error:
        cause = _restore_name(encoder, error).splitlines()[0]
        raise InputError(f"The formula cannot be evaluated. {cause}") from error
