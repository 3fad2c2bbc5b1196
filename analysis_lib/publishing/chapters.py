"""Find the book's chapters, and read what their tags and metadata declare."""

import copy
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from ..core.errors import check_choice
from ..core.paths import BOOK, ROOT, list_dataset_names
from .parameters import Parameter, read_cell

_PAGE_LINK = re.compile(r"\[([^\[\]]+)\]\(([\w./-]+\.(?:ipynb|md))(?:#[^)\s]*)?\)")


@dataclass(frozen=True)
class Chapter:
    """A notebook that can be run on other data."""

    name: str
    notebook: NotebookNode
    parameters: dict[str, Parameter]
    summary: str
    report_title: str
    columns: list[str]
    """The parameters that name columns."""
    other_data: dict[str, Any]
    """The parameter values that replace the case study's when the data differ."""

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: parameter.default for name, parameter in self.parameters.items()}

    @property
    def files(self) -> list[str]:
        """The parameters that take a data set or a path: those whose default is a data set."""
        bundled = list_dataset_names()
        return [
            n for n, value in self.defaults.items() if value in bundled and n not in self.columns
        ]


def list_chapter_names() -> list[str]:
    """The chapters, in the order of the table of contents."""
    contents = (ROOT / "_toc.yml").read_text("utf-8")
    paths = sorted(BOOK.glob("*.ipynb"), key=lambda path: contents.find(f"book/{path.stem}\n"))
    return [p.stem for p in paths if "analysis_book" in json.loads(p.read_bytes())["metadata"]]


def load_chapter(name: str) -> Chapter:
    check_choice("The chapter", name, list_chapter_names())
    return read_chapter(BOOK / f"{name}.ipynb")


def read_chapter(path: Path) -> Chapter:
    notebook = nbformat.read(path, as_version=4)
    (cell,) = (cell for cell in notebook.cells if "parameters" in get_tags(cell))
    declared = {"columns": [], "other_data": {}} | json.loads(
        json.dumps(notebook.metadata.analysis_book)  # plain lists and dictionaries, for their repr
    )
    return Chapter(path.stem, notebook, read_cell(cell.source), **declared)


def get_tags(cell: NotebookNode) -> set[str]:
    return set(cell.metadata.get("tags", []))


def is_solution(cell: NotebookNode) -> bool:
    return "solution" in get_tags(cell)


def get_code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def iter_output_metadata(cells: list[NotebookNode], key: str) -> Iterator[Any]:
    """The output metadata at ``key``: "results" from ``headline``, "answer" from ``answer``."""
    for cell in cells:
        for output in cell.get("outputs", []):
            if key in output.get("metadata", {}):
                yield output.metadata[key]


def make_standalone(notebook: NotebookNode, keep: tuple[str, ...] = ()) -> NotebookNode:
    """A copy for use outside the site: links to pages other than ``keep`` become plain text."""

    def remove_links(text: str) -> str:
        return _PAGE_LINK.sub(lambda link: link[0] if link[2] in keep else link[1], text)

    notebook = copy.deepcopy(notebook)
    notebook.metadata.pop("analysis_book", None)
    for cell in notebook.cells:
        cell.source = remove_links(cell.source)
        for output in cell.get("outputs", []):
            if "text/markdown" in output.get("data", {}):
                output.data["text/markdown"] = remove_links(output.data["text/markdown"])
    return notebook
