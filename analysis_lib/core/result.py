"""What every result has in common: it is frozen, it prints, it plots and it exports."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .console import make_printable
from .rendering import get_renderer
from .serialization import to_json

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Result:
    """Mix into a ``@dataclass(frozen=True, repr=False, eq=False)``.

    Text and figures come from the renderer that the package registers.
    """

    JSON_MEMBERS: ClassVar[tuple[str, ...]] = ()
    """The members that :meth:`to_dict` exports. The reference page documents them."""
    OTHER_MEMBERS: ClassVar[tuple[str, ...]] = ()
    """The other members that the reference page documents. All the rest are internal."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    def __repr__(self) -> str:
        return get_renderer().describe(self).as_text()

    def __str__(self) -> str:
        return make_printable(repr(self))

    def _repr_html_(self) -> str:
        return get_renderer().describe(self).as_html()

    def to_dict(self) -> dict[str, Any]:
        """The result as strict JSON values."""
        return {name: to_json(getattr(self, name)) for name in self.JSON_MEMBERS}

    def describe_methods(self) -> str:
        """A paragraph in Markdown for the methods section of a paper."""
        return get_renderer().write_methods(self)

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Draw the result on ``ax``, or on a new figure, and return the axes."""
        return get_renderer().plot(self, ax, **options)
