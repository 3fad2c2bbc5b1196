"""Read the user's file for display, and propose the columns to analyse."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...core.errors import InputError
from ...data.axis import Axis
from ...data.columns import InvalidCell, coerce_dtype, normalize_name
from ...data.datasets import load_data
from ...data.selection import select_rows
from ...workflows.sketch import Sketch, sample_points
from ..cli import READER_OPTIONS
from ..parameters import parse_values, split_list
from .questions import Question
from .request import DataFile, Values, list_reader_pairs

_SAMPLE_ROW_COUNT = 50
_NUMBER_OR_DATE = r"\W*\d"


@dataclass(frozen=True)
class Preview:
    """Whatever could be read and drawn before ``error``, if there was one."""

    table: pd.DataFrame | None = None
    sketch: Sketch | None = None
    error: InputError | None = None


def load_table(file: DataFile, values: Values, columns: list[str]) -> pd.DataFrame:
    """The table as the chapter will read it. Only ``columns`` must be free of ambiguity."""
    reading = parse_values(READER_OPTIONS, list_reader_pairs(values))
    if by := values.get("by"):  # as make_group_outputs reads it
        reading |= {"as_text": [by, *reading.get("as_text", [])], "keep_invalid": True}
    return load_data(file.open(), columns, **reading)


def build_preview(file: DataFile, question: Question, values: Values) -> Preview:
    """Read the columns that ``values`` name, and sketch y against x if both are chosen."""
    columns, table = [], None
    for form_field in question.all_fields:
        if form_field.kind in ("column", "columns") and (value := values[form_field.name]):
            columns += value if isinstance(value, list) else [value]
    try:
        table = load_table(file, values, columns)
        if not (values["x"] and values["y"]):
            return Preview(table)
        rows = select_rows(table, split_list(str(values.get("where", ""))))
        return Preview(table, _sketch_columns(rows, str(values["x"]), str(values["y"])))
    except InputError as error:
        return Preview(table, error=error)


def guess_columns(table: pd.DataFrame) -> dict[str, str]:
    """Columns for x and y: those so named, or else the first two that hold numbers or dates."""
    candidates = [str(name) for name, column in table.items() if _is_quantitative(column)]
    dates = [name for name in candidates if table[name].dtype.kind == "M"]
    by_name = {normalize_name(name): name for name in candidates}
    x = by_name.get("x") or next(iter(dates + candidates), "")
    y = by_name.get("y") or next((name for name in candidates if name not in (x, *dates)), "")
    return {"x": x, "y": y}


def _is_quantitative(column: pd.Series) -> bool:
    """An ambiguous column is still text at this point, so its cells are inspected."""
    sample = column.dropna().head(_SAMPLE_ROW_COUNT).astype(str)
    return bool(len(sample)) and sample.str.match(_NUMBER_OR_DATE).mean() > 0.5


def _sketch_columns(table: pd.DataFrame, x_name: str, y_name: str) -> Sketch:
    if x_name == y_name:
        raise InputError(f"{x_name!r} is chosen twice. Choose another column as the response.")
    rows = table[[x_name, y_name]].dropna()
    for name in [name for name in rows if rows[name].dtype == object]:
        rows = rows[[not isinstance(cell, InvalidCell) for cell in rows[name]]]
    x, y = coerce_dtype(rows[x_name]), coerce_dtype(rows[y_name])
    for column, kinds, expected in ((x, "fiubM", "numbers or dates"), (y, "fiub", "numbers")):
        if column.dtype.kind not in kinds:
            raise InputError(f"{column.name!r} does not hold {expected}. Choose another column.")
    is_finite = np.isfinite(x.to_numpy() if x.dtype.kind != "M" else 0) & np.isfinite(y)
    x, y = x[is_finite], y[is_finite]
    if x.empty:
        raise InputError(f"No row has a value of both {x_name!r} and {y_name!r}.")
    axis = Axis.from_values(x_name, x)
    scaled = axis.encode(x)
    order = np.argsort(scaled, kind="stable")
    return Sketch(axis, y_name, len(x), sample_points(scaled[order], y.to_numpy(float)[order]))
