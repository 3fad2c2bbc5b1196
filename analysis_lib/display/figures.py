"""Make a figure in the book's style, and show it with a caption and alt text."""

import base64
import io
import textwrap
import warnings
from typing import TYPE_CHECKING, Any

from .outputs import emit_output, escape_html
from .style import HEIGHT, WIDTH, get_style_settings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DPI = 180
_PIXELS_PER_INCH = 108


def new_figure(rows: int = 1, columns: int = 1, *, height: float = HEIGHT, **grid: Any) -> Any:
    """Axes, or an array of them, for :func:`show_figure`. Sets the notebook's style too."""
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update(get_style_settings())
    return Figure(figsize=(WIDTH, height)).subplots(rows, columns, **grid)


def label_axes(ax: "Axes", x: str | None = None, y: str | None = None) -> None:
    """Label axes with text that is never read as mathematics, wrapped to fit."""
    for axis, text, width in ((ax.xaxis, x, 60), (ax.yaxis, y, 36)):
        if text is not None:
            axis.set_label_text(textwrap.fill(text, width, max_lines=2), parse_math=False)


def label_figure(axes: Any, x: str, y: str) -> None:
    """Label a grid of axes that share their scales, once along each side."""
    figure = axes.flat[0].figure
    figure.supxlabel(textwrap.fill(x, 60, max_lines=2))
    figure.supylabel(textwrap.fill(y, 40, max_lines=2))


def show_figure(axes: Any, caption: str, *, alt: str) -> None:
    """Show the figure that holds ``axes``. ``caption`` and ``alt`` are plain text."""
    figure = (axes.flat[0] if hasattr(axes, "flat") else axes).figure
    metadata = {"alt": alt, "caption": caption, "width": round(WIDTH * _PIXELS_PER_INCH)}
    emit_output(
        {"image/png": encode_png(figure), "text/plain": f"Figure: {alt}"}, {"image/png": metadata}
    )
    # Jupyter ignores a caption in metadata, so it gets one as text. The book and reports skip it.
    emit_output(
        {"text/html": f'<p class="tex2jax_ignore"><em>{escape_html(caption)}</em></p>'},
        {"repeats_caption": True},
    )


def encode_png(figure: Any, dpi: int = _DPI) -> str:
    """A figure as a PNG in base 64."""
    from matplotlib.ticker import NullFormatter

    for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
        if axis.get_scale() == "log" and axis.isDefault_majfmt:
            # The default labels are written as mathematics, which the style turns off.
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(NullFormatter())
    png = io.BytesIO()
    with warnings.catch_warnings():
        # A missing glyph is drawn as a box, which makes the warning redundant.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(png, format="png", dpi=dpi, metadata={"Software": None})
    return base64.b64encode(png.getvalue()).decode()
