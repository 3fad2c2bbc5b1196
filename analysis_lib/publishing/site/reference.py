"""Generate the pages on the chapters' parameters and on the library from their source."""

import inspect
import re
from collections.abc import Iterator
from typing import Any

from sphinx.application import Sphinx
from sphinx.ext.napoleon.docstring import GoogleDocstring

import analysis_lib as al

from ... import display
from ...core.result import Result
from ...display.results import register_result_types, registry
from ..chapters import list_chapter_names, load_chapter
from ..project import WHEEL_NAME, read_project
from ..report import TEMPLATES

_MARKER = re.compile(r"<!-- generated from (\S+) -->")


def expand_markers(app: Sphinx, page: str, source: list[str]) -> None:
    """Replace each marker in a page with the template that it names."""
    source[0] = _MARKER.sub(lambda marker: _render_template(marker[1]), source[0])


def convert_google_docstring(
    app: Sphinx, kind: str, name: str, item: Any, options: Any, lines: list[str]
) -> None:
    """Napoleon's own hook would take all before a colon in an attribute's docstring for a type."""
    lines[:] = GoogleDocstring(lines, what="function").lines()


def get_public_functions(module: Any) -> dict[str, Any]:
    members = {name: getattr(module, name) for name in module.__all__}
    return {name: member for name, member in members.items() if inspect.isfunction(member)}


def list_result_classes() -> list[type[Result]]:
    """The results that a public function returns, and any other that declares its members."""
    annotations = [
        str(inspect.signature(function).return_annotation)
        for function in get_public_functions(al).values()
    ]
    returned = set(re.findall(r"\w+", " ".join(annotations)))
    classes = {
        result
        for result in _iter_subclasses(Result)
        if result.__module__.startswith(f"{al.__name__}.")
        and (result.__name__ in returned or {"JSON_MEMBERS", "OTHER_MEMBERS"} & set(vars(result)))
    }
    return sorted(classes, key=lambda result: result.__name__)


def list_documented_members(result: type[Result]) -> list[str]:
    """The members that ``result`` declares, then each common method that it supports."""
    register_result_types()
    renderers: dict[str, Any] = {
        "describe_methods": registry.describe_methods,
        "plot": registry.draw,
    }
    supported = {"to_dict": bool(result.JSON_MEMBERS)} | {
        name: renderer.dispatch(result) is not renderer.dispatch(object)
        for name, renderer in renderers.items()
    }
    methods = [
        name
        for name, is_supported in supported.items()
        if is_supported or getattr(result, name) is not getattr(Result, name)
    ]
    return list(dict.fromkeys([*result.JSON_MEMBERS, *result.OTHER_MEMBERS, *methods]))


def _render_template(template: str) -> str:
    functions = get_public_functions(al)
    return TEMPLATES.get_template(template).render(
        chapters=map(load_chapter, list_chapter_names()),
        functions={name: get_summary(function) for name, function in functions.items()},
        results={result: list_documented_members(result) for result in list_result_classes()},
        extras=read_project()["optional-dependencies"],
        wheel_name=WHEEL_NAME,
        display_functions=get_public_functions(display),
    )


def _iter_subclasses(base: type[Result]) -> Iterator[type[Result]]:
    for subclass in base.__subclasses__():
        yield subclass
        yield from _iter_subclasses(subclass)


def get_summary(function: Any) -> str:
    return " ".join(function.__doc__.split("\n\n")[0].split())
