"""Write the site's downloads, and link to each from the pages that need it."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

import nbformat
from docutils import nodes
from nbformat.v4 import new_markdown_cell
from sphinx.application import Sphinx
from sphinx.util.osutil import relative_uri

from ...core.paths import DATA, list_dataset_names
from ..chapters import list_chapter_names, load_chapter, make_standalone
from ..course import add_solution_headings, make_course_files
from ..project import WHEEL_NAME, build_wheel
from ..staging import read_files, write_files
from .notebooks import FOLD_MARKER, read_executed_notebook

_INSTALLATION_NOTE = (
    f"This notebook is from *Where Does the Line Bend?* To run it, download `{WHEEL_NAME}` from "
    "the book's page *Running the book on your data*, and install it with "
    f"`python -m pip install {WHEEL_NAME} jupyterlab`. The data come with it."
)


def add_download_links(app: Sphinx, doctree: nodes.document) -> None:
    """List a page's downloads under its title."""
    page = app.env.docname
    if not (downloads := _list_downloads(page)):
        return
    paragraph = nodes.paragraph("", "Download: ", classes=["downloads"])
    for index, (label, path) in enumerate(downloads.items()):
        paragraph += nodes.Text(" · " if index else "")
        link = f'<a href="{relative_uri(f"{page}.html", path)}" download>{label}</a>'
        paragraph += nodes.raw("", link, format="html")
    section = next(doctree.findall(nodes.section))
    has_question = len(section) > 1 and "chapter-question" in section[1].get("classes", [])
    section.insert(1 + has_question, paragraph)


def write_downloads(app: Sphinx, error: Exception | None) -> None:
    if error is not None:
        return
    course, datasets = make_course_files(), read_files(DATA, "data/")
    files = {f"downloads/{name}": content for name, content in datasets.items()}
    files[f"downloads/{WHEEL_NAME}"] = build_wheel()
    files["downloads/data.zip"] = _make_archive(datasets, "data/")
    for edition in ("student", "solutions"):
        files[f"downloads/{edition}.zip"] = _make_archive(course, f"{edition}/")
    for page in app.env.found_docs:
        if Path(app.outdir, name := f"_sources/{page}.ipynb").exists():
            files[name] = _make_notebook_download(app, page)
    write_files(Path(app.outdir), files)


def _list_downloads(page: str) -> dict[str, str]:
    """The path in the site of each download of ``page``, by its label."""
    name = page.removeprefix("book/")
    if name == "lecturers":
        return {
            "notebooks for students (zip)": "downloads/student.zip",
            "notebooks with solutions (zip)": "downloads/solutions.zip",
        }
    if name == "datasets":
        links, datasets = {"all the data (zip)": "downloads/data.zip"}, list_dataset_names()
    elif name in list_chapter_names():
        chapter = load_chapter(name)
        links = {"this notebook": f"_sources/{page}.ipynb", "library": f"downloads/{WHEEL_NAME}"}
        datasets = [chapter.defaults[parameter] for parameter in chapter.files]
    else:
        return {}
    return links | {f"{dataset}.csv": f"downloads/data/{dataset}.csv" for dataset in datasets}


def _make_notebook_download(app: Sphinx, page: str) -> bytes:
    notebook = make_standalone(read_executed_notebook(app, page))
    notebook.cells = [cell for cell in notebook.cells if FOLD_MARKER not in cell.metadata]
    for cell in notebook.cells:
        cell.metadata.pop("execution", None)
    notebook.cells.insert(1, new_markdown_cell(_INSTALLATION_NOTE, id="download"))
    return nbformat.writes(add_solution_headings(notebook, collapsed=True)).encode()


def _make_archive(files: Mapping[str, bytes], prefix: str) -> bytes:
    """A zip archive of the ``files`` whose names start with ``prefix``."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            if name.startswith(prefix):
                archive.writestr(name, content)
    return buffer.getvalue()
