"""Send an output to a notebook, or its plain text to a terminal."""

import html
from typing import Any

from ..core.console import make_printable
from ..core.parallel import is_notebook_kernel


def emit_output(formats: dict[str, str], metadata: dict[str, Any] | None = None) -> None:
    """Show one output, given in one or more media types."""
    if is_notebook_kernel():
        from IPython.display import display

        display(formats, metadata=metadata, raw=True)
    elif text := formats.get("text/plain", formats.get("text/markdown")):
        print(make_printable(text))


def escape_html(text: object) -> str:
    """Text that stays text in HTML, where MathJax would otherwise pair up dollar signs."""
    return html.escape(str(text)).replace("$", "<span>$</span>")
