"""Dispatch on the type of a result to describe it, to state its methods and to draw it."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import TYPE_CHECKING, Any

import pandas as pd

from ...core.console import make_printable
from ..outputs import escape_html
from ..prose import Prose
from ..style import get_style_settings
from ..tables import format_table_html, format_table_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Description:
    """A title, then plain sentences and tables from ``format_cells``. Empty parts are skipped."""

    title: str
    parts: Sequence[str | pd.DataFrame]

    def as_text(self) -> str:
        blocks = [
            textwrap.fill(part, 88) if isinstance(part, str) else f"\n{format_table_text(part)}\n"
            for part in self.parts
            if len(part)
        ]
        return "\n".join([self.title, *blocks]).replace("\n\n\n", "\n\n").rstrip()

    def as_html(self) -> str:
        blocks = [
            f"<p>{escape_html(part)}</p>" if isinstance(part, str) else format_table_html(part)
            for part in self.parts
            if len(part)
        ]
        title = f"<p><strong>{escape_html(self.title)}</strong></p>"
        return "\n".join(['<div class="result tex2jax_ignore">', title, *blocks, "</div>"])


@singledispatch
def describe(result: object) -> Description:
    raise TypeError(f"{type(result).__name__} has no description.")


@singledispatch
def describe_methods(result: object) -> str:
    raise TypeError(f"{type(result).__name__} has no methods paragraph.")


class _PrintableProse(Prose):
    def __str__(self) -> str:
        return make_printable(self)


def write_methods(result: object) -> str:
    """``describe_methods``, as text that ``print`` can write in any encoding."""
    return _PrintableProse(describe_methods(result))


@singledispatch
def draw(result: object, ax: Any, **options: Any) -> None:
    raise TypeError(f"{type(result).__name__} has no plot.")


def plot(result: object, ax: "Axes | None", **options: Any) -> "Axes":
    """Draw in the book's style, leaving the caller's own Matplotlib settings as they were."""
    import matplotlib

    if ax is None:
        from matplotlib import pyplot

        pyplot.get_backend()  # a notebook's backend must start outside the temporary settings
        pyplot.install_repl_displayhook()
    with matplotlib.rc_context(get_style_settings()):
        ax = pyplot.subplots()[1] if ax is None else ax
        draw(result, ax, **options)
    return ax


def describe_row_counts(nobs: int, n_dropped: int) -> str:
    """The sentence that counts the rows."""
    dropped = f"; {n_dropped:,} dropped for a missing value or zero weight" if n_dropped else ""
    return f"{nobs:,} rows used{dropped}."
