"""How each kind of result is described and drawn. Importing a module here registers its kinds."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from .registry import describe, describe_methods, plot, write_methods


@cache
def register_result_types() -> None:
    """Import every module here. Some of ``display`` imports them, so this cannot run on import."""
    for module in iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")


__all__ = ["describe", "describe_methods", "plot", "register_result_types", "write_methods"]
