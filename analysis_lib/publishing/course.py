"""Write the chapters as course material: a directory for students, and one with the solutions."""

import re
from itertools import groupby
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell

from ..display.answer_checks import encode_answer
from .chapters import (
    is_solution,
    iter_output_metadata,
    list_chapter_names,
    load_chapter,
    make_standalone,
)
from .project import read_project
from .report import TEMPLATES
from .staging import prepare_output_directory, read_library_files, update_directory

_PUBLISHING_REQUIREMENTS = re.compile(
    r"beautifulsoup4|click|docutils|hatchling|jinja2|jupyter-|latex2mathml|markdown-it|markupsafe"
    r"|mdit|nbclient|nbformat|papermill|plotly|pygments|pyyaml|sphinx"
)


def write_course(output_directory: Path) -> list[str]:
    """Write both editions, and return the names of the edited files, which are kept."""
    with prepare_output_directory(output_directory):
        return update_directory(output_directory, make_course_files())


def make_course_files() -> dict[str, bytes]:
    """The content of each file under ``student/`` and ``solutions/``.

    Each edition includes the library and the data, laid out as in the repository, so that it runs
    without installing the package.
    """
    chapters = [load_chapter(name) for name in list_chapter_names()]
    notebook_names = tuple(f"{chapter.name}.ipynb" for chapter in chapters)
    requirements = [
        line for line in read_project()["dependencies"] if not _PUBLISHING_REQUIREMENTS.match(line)
    ]
    files: dict[str, bytes] = {}
    for edition, transform in (("student", remove_solutions), ("solutions", add_solution_headings)):
        texts = {
            name: TEMPLATES.get_template(f"course/{name}").render(
                chapters=chapters, requirements=requirements, edition=edition
            )
            for name in ("README.md", "environment.yml", "requirements.txt")
        }
        for name, chapter in zip(notebook_names, chapters, strict=True):
            notebook = make_standalone(chapter.notebook, keep=notebook_names)
            texts[name] = nbformat.writes(transform(notebook))
        contents = read_library_files() | {name: text.encode() for name, text in texts.items()}
        files |= {f"{edition}/{name}": content for name, content in contents.items()}
    return files


def remove_solutions(notebook: NotebookNode) -> NotebookNode:
    """Replace each solution with room to work, and a cell that checks the student's number."""
    cells: list[NotebookNode] = []
    for solution, group in groupby(notebook.cells, key=is_solution):
        cell_group = list(group)
        if not solution:
            cells += cell_group
            continue
        cells.append(new_code_cell("# Your working", id=f"working-{len(cells)}"))
        for answer in iter_output_metadata(cell_group, "answer"):
            source = (
                "from analysis_lib.display import check_answer\n\n"
                f"my_answer = None  # {answer['what']}\n"
                f'check_answer(my_answer, "{encode_answer(answer["value"])}")'
            )
            cells.append(new_code_cell(source, id=f"check-{len(cells)}"))
    notebook.cells = cells
    return notebook


def add_solution_headings(notebook: NotebookNode, *, collapsed: bool = False) -> NotebookNode:
    """Start each solution with a heading. If ``collapsed``, Jupyter folds the cells under it."""
    metadata = {"jp-MarkdownHeadingCollapsed": True} if collapsed else {}
    cells: list[NotebookNode] = []
    for solution, cell_group in groupby(notebook.cells, key=is_solution):
        if solution:
            cells.append(
                new_markdown_cell("#### Solution", id=f"solution-{len(cells)}", metadata=metadata)
            )
        cells += cell_group
    notebook.cells = cells
    return notebook
