"""Breakpoint regression and honest model comparison.

The public names are listed in ``__init__.pyi``. Each is imported on first use, so that the command
line starts without the numerical stack.
"""

import lazy_loader

from .core.rendering import Renderer, register_renderer
from .core.version import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def _load_renderer() -> Renderer:
    from .display import results

    results.register_result_types()
    return results


register_renderer(_load_renderer)
