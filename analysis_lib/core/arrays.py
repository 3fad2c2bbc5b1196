"""Names for the array types. Shapes are stated where arrays are used."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def sum_squares(vectors: Floats) -> Floats:
    """Sum of squares along the last axis, with no temporary array."""
    return np.einsum("...i,...i->...", vectors, vectors)


def divide_or_zero(numerator: Floats | float, denominator: Floats) -> Floats:
    """``numerator / denominator``, and zero wherever ``denominator`` is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.inf)
