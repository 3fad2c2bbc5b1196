"""Turn a notebook into a page: folded cells, captioned figures and a chapter's opening."""

import re
from itertools import groupby
from pathlib import Path

import nbformat
from docutils import nodes
from nbformat.v4 import new_markdown_cell
from sphinx.application import Sphinx

from ...core.paths import BOOK
from ..chapters import get_tags, is_solution, list_chapter_names, load_chapter
from .interactive import make_placeholder

FOLD_MARKER = "fold"
"""The metadata key of the cells that open and close a solution's ``details`` element."""

_SOLUTION_TAGS = ('<details class="solution"><summary>Solution</summary>', "</details>")
_PARAMETER_PROMPTS = {
    "code_prompt_show": "Show the parameters",
    "code_prompt_hide": "Hide the parameters",
}


def is_notebook(app: Sphinx, page: str) -> bool:
    return str(app.env.doc2path(page)).endswith(".ipynb")


def read_executed_notebook(app: Sphinx, page: str) -> nbformat.NotebookNode:
    """MyST-NB stores each notebook as it was rendered, with the output metadata that it ignores."""
    directory = app.env.mystnb_config.output_folder  # type: ignore[attr-defined]
    return nbformat.read(Path(directory, f"{page}.ipynb"), as_version=4)


def fold_cells(app: Sphinx, page: str, source: list[str]) -> None:
    """Fold the parameters cell and each solution."""
    if not is_notebook(app, page):
        return
    notebook, cells = nbformat.reads(source[0], as_version=4), []
    for cell in notebook.cells:
        if "parameters" in get_tags(cell):
            cell.metadata.update(
                tags=sorted(get_tags(cell) | {"hide-input"}), mystnb=_PARAMETER_PROMPTS
            )
    for is_folded, cell_group in groupby(notebook.cells, key=is_solution):
        html_tags = _SOLUTION_TAGS if is_folded else ()
        markers = [new_markdown_cell(tag, metadata={FOLD_MARKER: True}) for tag in html_tags]
        cells += [*markers[:1], *cell_group, *markers[1:]]
    notebook.cells = cells
    source[0] = nbformat.writes(notebook)


def convert_outputs(app: Sphinx, doctree: nodes.document) -> None:
    """Give each image its caption and alt text, and each interactive figure its placeholder."""
    if not is_notebook(app, app.env.docname):
        return
    cells = read_executed_notebook(app, app.env.docname).cells
    for cell in _find_containers(doctree, "cell_code"):
        outputs = [output for output in cells[cell["cell_index"]].outputs if "data" in output]
        # A cell tagged remove-output has outputs but no bundles.
        for bundle, output in zip(_find_containers(cell, "mime_bundle"), outputs, strict=False):
            if "repeats_caption" in output.metadata:
                bundle.parent.remove(bundle)
            elif specification := output.metadata.get("interactive_figure"):
                bundle.replace_self(make_placeholder(specification))
            elif description := output.metadata.get("image/png"):
                (image,) = bundle.findall(nodes.image)
                image["alt"] = description["alt"]
                del image["width"]  # the style sheet sets it
                figure = nodes.figure("", image, nodes.caption("", description["caption"]))
                doctree.set_id(figure)  # Sphinx numbers figures by their ids
                bundle.replace_self(figure)


def add_chapter_opening(app: Sphinx, doctree: nodes.document) -> None:
    """Put a chapter's question and a figure under its title.

    The figure is a copy of that of the cell with the metadata key ``opening_figure``, or else of
    the first. A chapter with a figure before its first subheading gets none.
    """
    name = app.env.docname.removeprefix("book/")
    if name not in list_chapter_names():
        return
    section = next(doctree.findall(nodes.section))
    figures = list(section.findall(nodes.figure))
    opens_with_figure = any(
        any(child.findall(nodes.figure)) for child in section if child.tagname != "section"
    )
    if figures and not opens_with_figure:
        chosen = [
            figure
            for cell in _find_containers(section, "cell_code")
            if cell["cell_metadata"].get("opening_figure")
            for figure in cell.findall(nodes.figure)
        ]
        image, caption = [*chosen, *figures][0].deepcopy().children
        # A legend, unlike a caption, takes no figure number.
        opening = nodes.figure("", image, nodes.legend("", nodes.paragraph("", caption.astext())))
        section.insert(1, opening)
    question = _read_questions().get(name) or load_chapter(name).summary
    section.insert(1, nodes.paragraph("", question, classes=["chapter-question"]))


def _read_questions() -> dict[str, str]:
    """Each chapter's question by its name, from the table of chapters on the front page."""
    path = BOOK / "index.ipynb"
    cells = nbformat.read(path, as_version=4).cells if path.exists() else []
    rows = (re.findall(r"\]\((\w+)\.ipynb\) \| (.+\?) \|", cell.source) for cell in cells)
    return {name: question for matches in rows for name, question in matches}


def _find_containers(parent: nodes.Element, kind: str) -> list[nodes.container]:
    return [node for node in parent.findall(nodes.container) if node.get("nb_element") == kind]
