"""Verify the outputs of release 0.1.0, which wrote no manifest.

Its outputs are redundant. The HTML renders the notebook, the JSON repeats the notebook's metadata,
and the CSV repeats the JSON, so a file that can be regenerated from the others is unedited.
"""

import json
import re
from pathlib import Path
from typing import Any

import nbformat

from .chapters import get_tags, iter_output_metadata
from .report import render_notebook, render_page
from .spreadsheet import format_csv
from .staging import Manifest, format_json, hash_bytes

_SUFFIXES = ("ipynb", "html", "json", "csv")
_STYLE = re.compile(r"<style>.*?</style>", re.DOTALL)
_STYLE_CHECKSUM = "ae51eb6846c2458b"
# Of the cell sources that the HTML omits: for each chapter, on its own data and on other data.
_HIDDEN_SOURCE_CHECKSUMS = {
    "4f53cda18c2baa0c", "49d7dae30f052b0c", "2dc70fbfe4903ad0", "e3a578cf2369367b",
    "f6b774d515fcba41", "fefc52bab5cb4efa", "f572d2dc54b56575", "eaee91176ec6ba08",
    "2e96d686ba1f118a", "aeb2e88b92ce0638", "c6b53d4161a0fe7f", "93f16d710d167a82",
    "d9bc90775fa061d1", "2d5c36a37dc779f7", "5ee148710903e9ec", "f641dcfefb00ddf0",
}  # fmt: skip


def reconstruct_manifest(output_directory: Path, chapter_name: str) -> Manifest:
    """The checksums of the chapter's files as 0.1.0 wrote them, or nothing if that is unknown."""
    try:
        paths = (output_directory / f"{chapter_name}.{suffix}" for suffix in _SUFFIXES)
        texts = {
            path.suffix[1:]: path.read_bytes().decode(errors="replace")
            for path in paths
            if path.is_file()
        }
        expected = _regenerate_outputs(chapter_name, texts)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, nbformat.ValidationError):
        return {}  # arbitrary user files with these names
    return {f"{chapter_name}.{suffix}": hash_bytes(t.encode()) for suffix, t in expected.items()}


def _regenerate_outputs(chapter_name: str, texts: dict[str, str]) -> dict[str, str]:
    notebook, stored = nbformat.v4.reads(texts["ipynb"]), json.loads(texts["json"])
    provenance = stored["provenance"]  # the notebook has it too, but with sorted keys
    title = notebook.cells[0].source.splitlines()[0].lstrip("# ")
    page = render_page(title, render_notebook(notebook), provenance)
    (style,) = _STYLE.findall(texts["html"])
    if (
        provenance != notebook.metadata.provenance
        or _STYLE.sub("", page) != _STYLE.sub("", texts["html"])
        or hash_bytes(style.encode())[:16] != _STYLE_CHECKSUM
        or _hash_hidden_sources(notebook) not in _HIDDEN_SOURCE_CHECKSUMS
    ):
        return {}
    # A notebook editor appends a newline on saving, which nbformat.writes does not.
    expected = {"html": texts["html"], "ipynb": nbformat.v4.writes(notebook)}
    header = {"format_version": 1, "chapter": chapter_name, "provenance": provenance}
    results: dict[str, Any]
    if "by" in stored:
        expected["csv"] = format_csv(stored["by"], stored["groups"])
        # The notebook has no copy of these results, so the CSV verifies the JSON.
        is_verified = texts.get("csv") == expected["csv"]
        results = {"by": stored["by"], "groups": stored["groups"]} if is_verified else {}
    else:
        (results,) = iter_output_metadata(notebook.cells, "results")
    if stored == header | results:
        expected["json"] = format_json(stored)
    return expected


def _hash_hidden_sources(notebook: nbformat.NotebookNode) -> str:
    sources = [
        cell.source
        for cell in notebook.cells
        if cell.cell_type == "raw" or get_tags(cell) & {"remove-input", "remove-cell"}
    ]
    return hash_bytes(json.dumps(sources).encode())[:16]
