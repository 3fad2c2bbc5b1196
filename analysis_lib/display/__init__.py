"""Figures, tables and computed sentences. This layer does no file I/O.

The documented interface that the chapters use is listed in ``__init__.pyi``. It is imported on
first use, so that a command can format text without loading the numerical stack.
"""

from typing import Any

import lazy_loader

from ..core.rendering import get_renderer

_get_attribute, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in __all__:
        get_renderer()  # a function here may describe or draw any kind of result
    return _get_attribute(name)
