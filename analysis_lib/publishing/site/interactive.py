"""Serve the interactive figures, which ``book/_static/interactive.js`` draws with Plotly.

A notebook computes a figure's data, and stores them in the output metadata key
``interactive_figure``. The static figure of the same cell is the fallback for print.
"""

import html
import json
from importlib.metadata import distribution
from pathlib import Path
from shutil import copyfile
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx

_LIBRARY_NAME = "plotly.min.js"


def make_placeholder(specification: dict[str, Any]) -> nodes.raw:
    data = html.escape(json.dumps(specification, separators=(",", ":"), allow_nan=False))
    element = f'<div class="interactive-figure" data-figure="{data}"></div>'
    # Sphinx would index the text of a raw node, but not a tag's attributes.
    return nodes.raw("", element, format="html", interactive=True)


def add_scripts(app: Sphinx, page: str, template: str, context: Any, doctree: Any) -> None:
    """The library is large, so only a page with an interactive figure loads it."""
    if doctree and any(node.get("interactive") for node in doctree.findall(nodes.raw)):
        for name in (_LIBRARY_NAME, "interactive.js"):
            app.add_js_file(name, loading_method="defer")


def copy_plotting_library(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        source = distribution("plotly").locate_file(f"plotly/package_data/{_LIBRARY_NAME}")
        copyfile(str(source), Path(app.outdir, "_static", _LIBRARY_NAME))
