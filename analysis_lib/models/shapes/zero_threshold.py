"""A threshold whose level is known to be zero. It is fitted by least squares only."""

import numpy as np

from ...core.arrays import Floats
from ..basis import Basis
from .threshold import LineThreshold, ThresholdLine


class _WithoutConstant(Basis):
    """A one-knot shape less its constant. The knot may lie outside the data, or at infinity, where
    the line becomes a constant."""

    def build_columns(self, x: Floats, knots: Floats | None = None) -> Floats:
        columns = super().build_columns(x, knots)
        return columns[..., 1:] if np.isfinite(self.knots).all() else columns[..., :1]

    @property
    def change_columns(self) -> slice:
        return slice(0, 1)

    def get_terms(self, x_name: str) -> list[tuple[str, int]]:
        return [(x_name, 1) if np.isfinite(self.knots).all() else ("level", 0)]


class LineZero(_WithoutConstant, LineThreshold):
    pass


class ZeroLine(_WithoutConstant, ThresholdLine):
    pass


ZERO_THRESHOLDS: dict[str, type[Basis]] = {basis.shape: basis for basis in (LineZero, ZeroLine)}
