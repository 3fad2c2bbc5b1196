"""Extend the site's search with synonyms, and with each function's documentation."""

import inspect
import json
import re
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx

import analysis_lib as al

from .reference import (
    get_public_functions,
    get_summary,
    list_documented_members,
    list_result_classes,
)

SCRIPT_NAMES = ("function_index.js", "search.js")
_SYNONYMS = {
    r"confidence[ _]set|interval": ["confidence", "interval"],
    r"\bknots?\b": ["changepoint", "joinpoint"],
    r"serial correlation": ["autocorrelation"],
}
"""The search terms that readers use, by a pattern for the book's own term."""


def add_keywords(app: Sphinx, doctree: nodes.document) -> None:
    """Sphinx indexes a page's meta keywords with its text."""
    if keywords := _find_synonyms(doctree.astext()):
        doctree.append(nodes.meta(name="keywords", content=", ".join(keywords)))


def write_function_index(app: Sphinx, error: Exception | None) -> None:
    """Sphinx finds a function only by its name. ``search.js`` also matches this text."""
    if error is None:
        entries = [
            {"name": name, "summary": get_summary(function), "text": _get_search_text(function)}
            for name, function in get_public_functions(al).items()
        ]
        script = f"const FUNCTION_INDEX = {json.dumps(entries)};\n"
        Path(app.outdir, "_static", SCRIPT_NAMES[0]).write_text(script)


def _get_search_text(function: Any) -> str:
    """The docstring of ``function``, the member names of its result, and their synonyms."""
    returned = re.findall(r"\w+", str(inspect.signature(function).return_annotation))
    results = [result for result in list_result_classes() if result.__name__ in returned]
    members = [member for result in results for member in list_documented_members(result)]
    text = " ".join([function.__doc__, *members])
    return " ".join([text, *_find_synonyms(text)])


def _find_synonyms(text: str) -> list[str]:
    matches = (terms for pattern, terms in _SYNONYMS.items() if re.search(pattern, text, re.I))
    return [term for terms in matches for term in terms]
