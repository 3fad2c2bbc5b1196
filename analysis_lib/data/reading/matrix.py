"""Read a square matrix of numbers."""

import pandas as pd

from ...core.arrays import Floats
from ...core.errors import InputError
from .numbers import NUMBER, infer_decimal_mark, parse_numbers
from .options import CellError, Options
from .source import File, open_file
from .table import iterate_stripped_rows, open_source


def read_matrix(path: File, options: Options) -> Floats:
    """The square of numbers in a file, without any header or row labels."""
    with open_file(path) as (content, record):
        name = record["name"]
        source = open_source(content, name, options)
    rows = {number: row for number, row in enumerate(iterate_stripped_rows(source), 1) if any(row)}
    for row in rows.values():
        while not row[-1]:
            row.pop()
    last = rows[max(rows)] if rows else [""]
    body = [number for number, row in rows.items() if len(row) > 1 and NUMBER.fullmatch(row[-1])]
    full = sum(len(row) == len(last) and bool(NUMBER.fullmatch(row[0])) for row in rows.values())
    # Labels may be numbers too. They show as one column more than there are full rows of numbers.
    size = len(last) - (full < len(last))
    if not size or len(body) - size not in (0, 1):
        raise InputError(
            f"{name} must hold a square table of numbers, but it has {len(body)} rows "
            f"of {len(last)} cells."
        )
    for number in body[-size:]:
        if len(rows[number]) != len(last):
            raise InputError(
                f"Row {number} of {name} has {len(rows[number])} cells, and the last "
                f"has {len(last)}. Fill in the whole square, with 0 for no correlation."
            )
    cells = [cell for number in body[-size:] for cell in rows[number][-size:]]
    column = pd.Series(cells, dtype=object, name=name)
    row_numbers = pd.Index(body[-size:]).repeat(size)
    usual_mark = "," if source.separator == ";" else "."
    try:
        mark = options.decimal or infer_decimal_mark(column.set_axis(row_numbers), usual_mark)
        return parse_numbers(column, mark).to_numpy(dtype=float).reshape(size, size)
    except CellError as error:
        index = error.cells.index[0]
        raise InputError(
            f"{name}, row {row_numbers[index]}: {cells[index]!r} is not a number."
        ) from None
