"""Every published figure, beside the code that recomputes it. The book and the tests both read it.

Each analysis has a module here with a function ``compute_entries()``.
"""

from importlib import import_module
from pkgutil import iter_modules

from .entry import Entry

ANALYSES = [module.name for module in iter_modules(__path__) if module.name != "entry"]


def compute_ledger(analysis: str) -> list[Entry]:
    """Recompute the published figures of one analysis."""
    return list(import_module(f"{__name__}.{analysis}").compute_entries())
