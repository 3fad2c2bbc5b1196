"""Collect, inside a kernel, the reader's record of each file that a chapter reads.

The checksum and the skipped rows in a report thus describe the bytes that were analysed, even if
the file changes during the run.
"""

from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..data.reading.source import READ_LISTENERS
from ..display.outputs import emit_output

START_CODE = f"import {__name__}; {__name__}.start_recording()"
STOP_CODE = f"import {__name__}; {__name__}.stop_recording()"

_reads: list[tuple[Path, dict[str, Any]]] = []


def start_recording() -> None:
    _reads.clear()
    READ_LISTENERS[:] = [lambda path, record: _reads.append((path.resolve(), record))]


def stop_recording() -> None:
    """Emit the records, by resolved path, under the output metadata key ``sources``."""
    READ_LISTENERS.clear()
    records: dict[str, dict[str, Any]] = {}
    for path, record in _reads:
        if records.setdefault(str(path), record)["sha256"] != record["sha256"]:
            raise InputError(f"{path.name} changed during the analysis. Run it again.")
    emit_output({"text/plain": ""}, {"sources": records})
