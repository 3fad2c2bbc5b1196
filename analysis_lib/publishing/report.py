"""Render an executed notebook as one HTML file that needs no script and no network."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markupsafe import Markup
from mdit_py_plugins.dollarmath import dollarmath_plugin
from nbformat import NotebookNode
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from .chapters import get_tags, is_solution
from .parameters import format_value


def _render_mathml(latex: str, options: dict[str, Any]) -> str:
    return convert(latex, display="block" if options["display_mode"] else "inline")


def format_ranges(numbers: Iterable[int]) -> str:
    """List increasing integers, with consecutive ones as a range.

    >>> format_ranges([3, 5, 6, 7, 10])
    '3, 5–7, 10'
    """
    groups = groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0])
    ranges = ([number for _, number in group] for _, group in groups)
    return ", ".join(f"{r[0]}–{r[-1]}" if len(r) > 1 else str(r[0]) for r in ranges)


_MARKDOWN = (
    MarkdownIt().enable("table").use(dollarmath_plugin, renderer=_render_mathml, double_inline=True)
)

TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=select_autoescape(["html"]),
    keep_trailing_newline=True,
    extensions=["jinja2.ext.do"],
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {
    "markdown": lambda text: Markup(_MARKDOWN.render(text)),
    "python": lambda code: Markup(highlight(code, PythonLexer(), HtmlFormatter())),
    "typed": format_value,
    "ranges": format_ranges,
}


def render_page(title: str, body: str, provenance: Mapping[str, Any]) -> str:
    """A whole page: ``body``, which is HTML, and then the record of how it was made."""
    return TEMPLATES.get_template("page.html").render(title=title, body=Markup(body), **provenance)


def render_notebook(notebook: NotebookNode) -> str:
    """A notebook's prose and outputs as HTML, with its code and solutions folded away."""
    cells = [cell for cell in notebook.cells if "remove-cell" not in get_tags(cell)]
    cell_groups = groupby(cells, key=is_solution)
    return TEMPLATES.get_template("notebook.html").render(
        cell_groups=cell_groups, get_tags=get_tags
    )
