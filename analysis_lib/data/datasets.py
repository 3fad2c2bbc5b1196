"""The book's data sets, and the way that a chapter gets its data."""

from collections.abc import Hashable, Iterable
from typing import Any

import pandas as pd

from ..core.arrays import Floats
from ..core.errors import InputError, check_choice
from ..core.paths import BOOK, DATA, list_dataset_names
from .columns import find_column
from .reading.matrix import read_matrix
from .reading.options import Options
from .reading.source import File
from .reading.table import read_file


def load_dataset(name: str) -> pd.DataFrame:
    """Load one of the book's data sets.

    >>> load_dataset("indy500").shape
    (109, 2)
    """
    check_choice("The data set", name, list_dataset_names())
    return pd.read_csv(DATA / f"{name}.csv")


def load_study(name: str) -> pd.DataFrame:
    """The stored result of one of the long simulations or timings in ``benchmarks/``."""
    directory = BOOK / "results"
    check_choice("The study", name, sorted(path.stem for path in directory.glob("*.csv")))
    return pd.read_csv(directory / f"{name}.csv")


def load_data(
    data: File, columns: Iterable[str | None] = (), *, keep_invalid: bool = False, **reading: Any
) -> pd.DataFrame:
    """Load a bundled data set by name or a file by path, and check the ``columns`` to be used.

    The whole table comes back, with those columns spelt as they were asked for; ``None`` stands for
    a column not in use. Any other column that cannot be read with certainty is left as text. The
    index is each row's number in the file, as a spreadsheet shows it, so that a reader can find a
    row that a message names. ``reading`` has the options of :func:`read_table`.

    With ``keep_invalid``, a cell that cannot be parsed raises its error only in an analysis that
    uses its row, so that :func:`analyse_groups` loses one group and not all.

    >>> load_data("indy500", ["Year", None]).head(1)
       Year   speed
    2  1911  74.602
    """
    required = [name for name in columns if name is not None]
    table = read_file(_resolve_path(data), Options(**reading), required, keep_invalid)
    spelling: dict[Hashable, str] = {}
    for name in required:
        if (other := spelling.setdefault(find_column(name, table.columns), name)) != name:
            raise InputError(f"{other!r} and {name!r} are the same column. Spell it one way.")
    return table.rename(columns=spelling)


def load_covariance(data: File, **reading: Any) -> Floats:
    """Load a square matrix, bundled or from a file, with or without a header and row labels.

    Labels are skipped, not matched: the rows must be in the same order as those of the data.

    >>> load_covariance("drinking_survey_cov").shape
    (8, 8)
    """
    return read_matrix(_resolve_path(data), Options(**reading))


def _resolve_path(data: File) -> File:
    return DATA / f"{data}.csv" if isinstance(data, str) and data in list_dataset_names() else data
