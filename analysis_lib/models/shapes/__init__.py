"""The registry of shapes. To add one, subclass ``Basis`` in a new module and list it here."""

import numpy as np

from ...core.errors import InputError, check_choice, format_quantity
from ..basis import Basis, PiecewiseBasis
from .quadratic_threshold import QuadraticThreshold
from .threshold import LineThreshold, LineThresholdLine, ThresholdLine, ThresholdLineThreshold

SHAPES: dict[str, type[Basis]] = {
    basis.shape: basis
    for basis in (
        PiecewiseBasis,
        LineThreshold,
        ThresholdLine,
        QuadraticThreshold,
        LineThresholdLine,
        ThresholdLineThreshold,
    )
}


def create_basis(shape: str, knot_count: int | None = None, jumps: bool = False) -> Basis:
    """A basis of the named shape, with its knots at zero. By default it has the fewest knots."""
    check_choice("shape", shape, SHAPES)
    basis_class = SHAPES[shape]
    if basis_class is PiecewiseBasis:
        return PiecewiseBasis(np.zeros(1 if knot_count is None else knot_count), jumps)
    count = basis_class.knot_count or 1
    if knot_count not in (None, count):
        raise InputError(
            f"shape={shape!r} has {format_quantity(count, 'knot')}, not {knot_count}. "
            "For any other number, use shape='line-line'."
        )
    if jumps:
        raise InputError(f"shape={shape!r} is continuous. For jumps=True, use shape='line-line'.")
    return basis_class(np.zeros(count))
