"""From a parsed mixed formula and a table to clean arrays, in an order that the values fix."""

import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from formulaic.parser.types import Factor, Term

from ...core.arrays import Floats, Ints
from ...core.errors import InputError
from ...data.columns import coerce_dtype, find_column, normalize_name
from ...data.design import get_canonical_order
from ...data.encoding import Encoder, encode_response, encode_terms, evaluate_term
from ...data.formula import Terms
from ...data.sample import Sample, select_complete_rows
from ..least_squares import Projection, factorise_matrix
from .syntax import MixedFormula, RandomPart

_HINGE = re.compile(r"hinge\((?:x=)?(.+), (?:knot=)?([^,]+)\)")


@dataclass(frozen=True)
class Grouping:
    """A division of the rows into groups, numbered as they first appear in the sample."""

    columns: tuple[Hashable, ...]
    codes: Ints
    """(n,)"""
    labels: pd.Index

    @property
    def name(self) -> str:
        return ":".join(map(str, self.columns))

    @property
    def size(self) -> int:
        return len(self.labels)

    @property
    def label_order(self) -> Ints:
        """The groups in the order of their labels."""
        columns = self.labels.to_frame(index=False).items()
        return get_canonical_order([_get_sort_key(column) for _, column in columns])

    def is_nested_in(self, codes: Ints) -> bool:
        """Whether ``codes`` is constant within each of these groups."""
        return bool((get_group_values(codes, self.codes)[self.codes] == codes).all())

    def find_groups(self, table: pd.DataFrame) -> Ints:
        """The group of each new row, or -1 where it is new, missing or not given at all."""
        if not set(map(normalize_name, self.columns)) <= set(map(normalize_name, table.columns)):
            return np.full(len(table), -1)
        found = table[[find_column(column, table.columns) for column in self.columns]]
        return pd.Index(_normalize_labels(self.labels.to_frame())).get_indexer(
            pd.Index(_normalize_labels(found))
        )


@dataclass(frozen=True)
class RandomTerm:
    """Effects that vary over one grouping, and are free to correlate with each other."""

    grouping: Grouping
    names: tuple[str, ...]
    encoder: Encoder
    z: Floats
    """(n, effects): orthogonal columns, whose squares sum to 1 in the average group."""
    to_user_units: Floats
    """(effects, effects): turns effects on ``z`` into effects on the named columns."""

    def encode(self, table: pd.DataFrame) -> Floats:
        """``z`` for new rows."""
        selected = [self.encoder.names.index(name) for name in self.names]
        return self.encoder(table)[:, selected] @ self.to_user_units

    @property
    def label(self) -> str:
        slopes = [name for name in self.names if name != "Intercept"]
        effects = " + ".join(["1" if "Intercept" in self.names else "0", *slopes])
        return f"({effects} | {self.grouping.name})"


@dataclass(frozen=True)
class MixedDesign:
    formula: MixedFormula
    sample: Sample
    response: str
    y: Floats
    encoder: Encoder
    projection: Projection
    """Of the fixed effects' columns."""
    terms: tuple[RandomTerm, ...]
    """Those of the grouping with the most groups come first."""

    @property
    def n(self) -> int:
        return len(self.y)

    @property
    def log_gram_determinant(self) -> float:
        """log |X'X|."""
        return float(-2 * np.log(np.abs(self.projection.inverse.diagonal())).sum())

    @property
    def rows(self) -> Ints:
        return self.sample.rows

    def restore_row_order(self, values: Floats) -> Floats:
        """Put (n, ...) values back in the order of the user's rows."""
        return values[np.argsort(self.sample.rows)]


def select_sample(table: pd.DataFrame, formulas: list[MixedFormula]) -> Sample:
    """The rows that all the formulas can use, sorted by value so that their order is irrelevant."""
    response = formulas[0].response.columns
    labels = {column for formula in formulas for column in formula.grouping_columns}
    used = {column for formula in formulas for column in formula.columns}
    # Group labels break ties last, so that renaming the groups leaves the order alone.
    columns = sorted(used, key=lambda name: (name not in response, name in labels, str(name)))
    sample = select_complete_rows(table, formulas[0].response, columns)
    return sample.reorder_rows(
        get_canonical_order([_get_sort_key(sample.table[c]) for c in columns])
    )


def build_mixed_design(formula: MixedFormula, sample: Sample) -> MixedDesign:
    """Encode the response, the fixed effects and each random term."""
    table = sample.table
    y, response = encode_response(formula.response, table)
    x, encoder = _encode_checked_terms(formula.fixed, table)
    terms = [term for part in formula.random for term in _build_random_terms(part, table)]
    terms.sort(
        key=lambda term: (
            -term.grouping.size,
            term.grouping.name,
            _get_effect_sort_key(term.names[0]),
        )
    )
    projection = factorise_matrix(x, encoder.names)
    return MixedDesign(formula, sample, response, y, encoder, projection, tuple(terms))


def factorize_columns(columns: Iterable[Ints | pd.Series | pd.Index], n: int) -> Ints:
    """Number the distinct combinations of some columns' values, as they first appear."""
    codes = np.zeros(n, dtype=np.intp)
    for column in columns:
        codes = pd.factorize(codes * n + pd.factorize(getattr(column, "array", column))[0])[0]
    return codes


def get_group_values(values: Ints, codes: Ints) -> Ints:
    """One of each group's values."""
    selected = np.empty(codes.max() + 1, dtype=values.dtype)
    selected[codes] = values
    return selected


def _build_random_terms(part: RandomPart, table: pd.DataFrame) -> Iterator[RandomTerm]:
    """As in lme4, ``||`` separates terms: the columns of one factor or basis still correlate."""
    grouping, effects = _build_grouping(part.grouping, table), part.effects
    blocks = [effects] if part.correlated else [effects.select_terms([t]) for t in effects.terms]
    for block in blocks:
        matrix, encoder = _encode_checked_terms(block, table)
        order = sorted(range(matrix.shape[1]), key=lambda i: _get_effect_sort_key(encoder.names[i]))
        names = tuple(encoder.names[i] for i in order)
        if (
            len(blocks) > 1
            and effects.has_intercept
            and len(names) > 1
            and (matrix.sum(axis=1) == 1).all()
        ):
            term = block.restore_names(block.terms[0])
            raise InputError(
                f"'||' separates terms, not the levels of {term!r}, whose effects already include "
                f"the random intercept, so the model is not identifiable. Write ({term} | "
                f"{grouping.name}), or give each contrast its own numeric column."
            )
        projection = factorise_matrix(matrix[:, order], names)
        scale = np.sign(np.diag(projection.inverse)) * np.sqrt(grouping.size)
        yield RandomTerm(
            grouping, names, encoder, projection.basis * scale, projection.inverse * scale
        )


def _build_grouping(columns: tuple[Hashable, ...], table: pd.DataFrame) -> Grouping:
    n = len(table)
    keys = [pd.Index(table[column]) for column in columns]
    codes = factorize_columns(keys, n)
    values = [key.take(get_group_values(np.arange(n), codes)) for key in keys]
    labels = pd.MultiIndex.from_arrays(values) if len(values) > 1 else values[0]
    grouping = Grouping(columns, codes, labels)
    if grouping.size in (1, n):
        fault = "only one group" if grouping.size == 1 else "a different group for every row"
        raise InputError(
            f"{grouping.name!r} has {fault}, so the variance between its groups cannot be "
            "estimated. Leave its random term out, or choose another column."
        )
    return grouping


def _encode_checked_terms(terms: Terms, table: pd.DataFrame) -> tuple[Floats, Encoder]:
    """Encode terms, and refuse a hinge whose knot is not strictly inside the data."""
    encoded = encode_terms(terms, table)
    for factor in (factor for term in terms.terms for factor in term.factors):
        if hinge := _HINGE.fullmatch(factor.expr):
            distance = Term([Factor(f"I(({hinge[1]}) - ({hinge[2]}))", eval_method="python")])
            offsets = evaluate_term(terms.select_terms([distance]), table)
            if not offsets.min() < 0 < offsets.max():
                raise InputError(
                    f"The knot in {terms.restore_names(factor.expr)!r} is outside the data, or on "
                    f"their edge. It needs values of {terms.restore_names(hinge[1])!r} on both "
                    "sides. For dates, give it in days from the first."
                )
    return encoded


def _get_effect_sort_key(effect: str) -> tuple[bool, str]:
    return effect != "Intercept", effect


def _get_sort_key(column: pd.Series) -> np.ndarray:
    return column.to_numpy() if column.dtype.kind in "fi" else pd.factorize(column, sort=True)[0]


def _normalize_labels(labels: pd.DataFrame) -> list[str]:
    """Labels as text, in which 7, 7.0 and '7' are equal, as are a date and its ISO string."""
    columns = (column for _, column in labels.items())
    rows = zip(*(coerce_dtype(c) if _holds_dates(c) else c for c in columns), strict=True)
    return [
        repr([str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in row])
        for row in rows
    ]


def _holds_dates(column: pd.Series) -> bool:
    return bool(column.dropna().astype(str).str.fullmatch(r"\d{4}-\d\d-\d\d([T ][\d:.]+)?").all())
