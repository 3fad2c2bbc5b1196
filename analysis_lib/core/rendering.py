"""The interface through which a result prints and plots without importing the display layer."""

from collections.abc import Callable
from typing import Any, Protocol


class Renderer(Protocol):
    """Formats results as text, as HTML and as figures."""

    def describe(self, result: object) -> Any: ...
    def write_methods(self, result: object) -> str: ...
    def plot(self, result: object, ax: Any, **options: Any) -> Any: ...


_renderer_factories: list[Callable[[], Renderer]] = []


def register_renderer(factory: Callable[[], Renderer]) -> None:
    """Set the function that returns the renderer. It is called when a result is displayed."""
    _renderer_factories[:] = [factory]


def get_renderer() -> Renderer:
    return _renderer_factories[0]()
