"""The errors for bad input, and the checks of simple arguments."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real


class InputError(ValueError):
    """The data or an argument cannot be used. The message names the cause and the remedy."""


class AmbiguousFileError(InputError):
    """A file has several possible readings, and an option of ``read_table`` selects one.

    Attributes:
        option: The keyword of ``read_table`` to set.
        choices: A ``(value, label)`` pair for each reading.
    """

    def __init__(
        self, message: str, option: str = "", choices: Iterable[tuple[object, str]] = ()
    ) -> None:
        super().__init__(message)
        self.option = option
        self.choices = list(choices)


def format_values(values: Iterable[object], maximum: int = 30) -> str:
    """Quote values for a message.

    >>> format_values(["a", "b", "c"], maximum=2)
    "'a', 'b' and 1 more"
    """
    quoted = [repr(str(value)) for value in values]
    rest = f" and {len(quoted) - maximum} more" if len(quoted) > maximum else ""
    return ", ".join(quoted[:maximum]) + rest


def format_quantity(count: int, noun: str) -> str:
    """A count with its noun, for a message.

    >>> format_quantity(1, "knot"), format_quantity(2, "knot")
    ('1 knot', '2 knots')
    """
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


@contextmanager
def prefix_input_errors(prefix: str) -> Iterator[None]:
    """Raise any ``InputError`` again, with ``prefix`` before its message."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}: {error}") from error


def check_count(name: str, value: object, minimum: int, maximum: int | None = None) -> int:
    """Return ``value`` if it is a whole number in the given range."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        count = int(value)
        if minimum <= count and (maximum is None or count <= maximum):
            return count
    allowed = f"of at least {minimum:,}" if maximum is None else f"from {minimum:,} to {maximum:,}"
    raise InputError(f"{name} must be a whole number {allowed}, not {value!r}.")


def check_flag(name: str, value: object) -> bool:
    """Refuse anything but true or false: the text "no" would otherwise count as true."""
    if value not in (False, True):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_level(level: object) -> float:
    """Return a confidence level if it lies strictly between 0 and 1."""
    if isinstance(level, Real) and 0 < float(level) < 1:
        return float(level)
    raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is not one of ``choices``."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {format_values(choices)}, not {value!r}.")


def require_rows(row_count: int, required_count: int, purpose: str = "this model") -> None:
    """Raise InputError if ``row_count`` is below ``required_count``."""
    if row_count < required_count:
        raise InputError(
            f"Too few points: {purpose} needs at least {required_count} complete rows, "
            f"and there are {row_count}."
        )
