"""The Sphinx extension behind the site's figures, solutions, reference pages and downloads."""

from typing import Any

from sphinx.application import Sphinx

from .site import downloads, function_links, interactive, notebooks, reference, search, study_tables


def setup(app: Sphinx) -> None:
    app.add_directive("study-table", study_tables.StudyTable)
    app.connect("source-read", notebooks.fold_cells)
    app.connect("source-read", reference.expand_markers)
    app.connect("autodoc-process-docstring", reference.convert_google_docstring)
    # Priority 100 precedes the collection of images.
    app.connect("doctree-read", notebooks.convert_outputs, priority=100)
    app.connect("doctree-read", notebooks.add_chapter_opening, priority=110)
    app.connect("doctree-read", downloads.add_download_links, priority=120)
    app.connect("doctree-read", function_links.link_function_names, priority=120)
    app.connect("doctree-read", search.add_keywords)
    app.connect("html-page-context", interactive.add_scripts)
    app.connect("html-page-context", _remove_thebe_scripts, priority=900)
    app.connect("build-finished", interactive.copy_plotting_library)
    app.connect("build-finished", downloads.write_downloads)
    app.connect("build-finished", search.write_function_index)
    for name in search.SCRIPT_NAMES:
        app.add_js_file(name, loading_method="defer")


def _remove_thebe_scripts(
    app: Sphinx, page: str, template: str, context: dict[str, Any], _: Any
) -> None:
    """The book has no live cells, and Thebe's settings, declared twice, are a script error."""
    scripts = context["script_files"]
    scripts[:] = [s for s in scripts if "thebe" not in f"{s.filename}{s.attributes}".lower()]
