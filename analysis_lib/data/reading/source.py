"""The bytes of a data file, read once, and the record of where a table came from."""

import hashlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any, BinaryIO, Self

from ...core.errors import InputError
from ...core.limits import MAX_CELLS, MAX_COLUMNS_IN_FILE, MAX_FILE_BYTES, MAX_ROWS

File = str | Path | BinaryIO


class SourceRecord(dict[str, Any]):
    """The value of ``table.attrs["source"]``. Derived tables share it, so treat it as read-only."""

    def __deepcopy__(self, memo: object) -> Self:
        # pandas deep-copies attrs in every operation, and hidden_rows can be very long.
        return self


READ_LISTENERS: list[Callable[[Path, SourceRecord], None]] = []
"""Called with each path that is read and its record, which the reader then completes in place."""


def check_size(row_count: int = 0, column_count: int = 0, byte_count: int = 0) -> None:
    for size, limit, unit in (
        (byte_count, MAX_FILE_BYTES, "bytes"),
        (row_count, MAX_ROWS, "rows"),
        (column_count, MAX_COLUMNS_IN_FILE, "columns"),
        (row_count * column_count, MAX_CELLS, "cells"),
    ):
        if size > limit:
            raise InputError(
                f"The file has at least {size:,} {unit}, and the limit is {limit:,}. "
                "Save only the rows and columns that the analysis needs."
            )


@contextmanager
def open_file(file: File) -> Iterator[tuple[bytes, SourceRecord]]:
    """Yield the content of a path or binary file object, and a record whose hash is set on exit."""
    try:
        if isinstance(file, str | os.PathLike):
            path = Path(file).expanduser()
            check_size(byte_count=path.stat().st_size)
            name, content = path.name, path.read_bytes()
        elif hasattr(file, "read") and isinstance(file.read(0), bytes):
            # An upload may carry a client's path, with either kind of slash.
            name = PureWindowsPath(str(getattr(file, "name", "data"))).name
            content = file.read(MAX_FILE_BYTES + 1)
        else:
            raise InputError(
                f"Give the path of a file or a binary file object, not a {type(file).__name__}."
            )
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror or error}.") from error
    check_size(byte_count=len(content))
    record = SourceRecord(name=name, sha256="", skipped_rows=[], hidden_rows=[])
    for listener in READ_LISTENERS if isinstance(file, str | os.PathLike) else ():
        listener(path, record)
    with ThreadPoolExecutor(1) as executor:  # hashlib releases the GIL
        executor.submit(lambda: record.update(sha256=hashlib.sha256(content).hexdigest()))
        yield content, record
