"""Let a student check a numerical answer without being shown it."""

import base64
import json
import math

from .prose import say


def encode_answer(value: float) -> str:
    """Encode an answer in base 64. This prevents accidental reading, and is not encryption."""
    return base64.b64encode(json.dumps(value).encode()).decode()


def check_answer(value: float | None, encoded_answer: str) -> None:
    """Say how near ``value`` is to the encoded answer. A whole number must be exact.

    >>> check_answer(0.241, encode_answer(0.24083))
    Right, to three significant digits.
    >>> check_answer(1941, encode_answer(1942))
    Not yet: that is too low.
    """
    expected = json.loads(base64.b64decode(encoded_answer))
    if value is None:
        say("Put your number in place of `None`, and run this cell again.")
    elif value == expected:
        say("Right.")
    elif isinstance(expected, float) and abs(value - expected) <= _compute_rounding_tolerance(
        expected
    ):
        say("Right, to three significant digits.")
    elif isinstance(expected, float) and math.isclose(value, expected, rel_tol=0.1):
        say("Within 10%. Rounding or another seed may explain that; if not, look again.")
    else:
        say("Not yet: that is too {side}.", side="high" if value > expected else "low")


def _compute_rounding_tolerance(value: float) -> float:
    """Half a unit in the third significant digit, or in the last digit before the point."""
    return 0.5 * 10.0 ** min(0, math.floor(math.log10(abs(value))) - 2) if value else 1e-9
