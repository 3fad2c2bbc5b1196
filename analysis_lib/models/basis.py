"""The basis interface, and the unconstrained piecewise polynomial."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from math import comb
from typing import ClassVar

import numpy as np

from ..core.arrays import Bools, Floats, divide_or_zero
from ..data.axis import Axis
from ..data.design import Design

_CHANGE_NAMES = {0: "jump", 1: "slope change", 2: "quadratic change", 3: "cubic change"}
# Forward-difference step in scaled x: truncation error 1e-7, rounding error 1e-9.
_KNOT_INCREMENT = 2.0**-23


@dataclass(frozen=True)
class Contrasts:
    """Labelled linear functions of the coefficients, in the user's units and on the link scale."""

    labels: tuple[str, ...]
    matrix: Floats
    """(..., len(labels), size)."""

    def append_covariates(self, values: Floats) -> "Contrasts":
        """Add a column for each covariate, so that heights are at the (c,) covariate ``values``."""
        is_height = np.array([label.startswith("height") for label in self.labels])
        extra = np.broadcast_to(is_height[:, None] * values, (*self.matrix.shape[:-1], len(values)))
        return Contrasts(self.labels, np.concatenate([self.matrix, extra], axis=-1))


@dataclass(frozen=True)
class Basis(ABC):
    """The columns that a shape contributes to a model matrix. The first column is the constant.

    ``dataclasses.replace(basis, knots=...)`` moves the knots. A method with a ``knots`` argument
    takes an array of shape (..., K) in place of the basis's own, and is batched over its leading
    axes. A row on a knot belongs to the segment on its left.
    """

    knots: Floats
    """(K,), in scaled x, ascending."""

    shape: ClassVar[str]
    """The value of ``shape=`` that selects this basis."""
    knot_count: ClassVar[int | None] = None
    """The number of knots that the shape has, or None for any number."""
    flat_segments: ClassVar[tuple[int, ...]] = ()
    """The indices, from 0, of the segments whose slope is fixed at zero."""

    @abstractmethod
    def compute_columns(self, x: Floats, knots: Floats) -> list[Floats]:
        """The columns after the constant, for (n,) ``x`` and (K, ..., 1) ``knots``."""

    @abstractmethod
    def get_terms(self, x_name: str) -> list[tuple[str, int]]:
        """For each column, the constant included: its name, and the power of x in its units."""

    @property
    def size(self) -> int:
        return len(self.get_terms("x"))

    @property
    def max_power(self) -> int:
        return max(power for _, power in self.get_terms("x"))

    @property
    def is_step(self) -> Bools:
        """(K,): whether the fitted function may be discontinuous at each knot."""
        return np.zeros(len(self.knots), dtype=bool)

    @property
    def has_plateau(self) -> bool:
        return bool(self.flat_segments)

    @property
    def change_columns(self) -> slice:
        """The columns whose coefficients are zero when the knots have no effect."""
        return slice(1, self.size)

    def get_names(self, x_name: str) -> list[str]:
        return [name for name, _ in self.get_terms(x_name)]

    def get_column_names(self, design: Design) -> list[str]:
        """The names of the columns of :meth:`build_model_matrix`."""
        return [*self.get_names(design.axis.name), *design.covariate_names]

    def describe_shape(self) -> str:
        return self.shape

    def build_columns(self, x: Floats, knots: Floats | None = None) -> Floats:
        """(..., n, size), with each column contiguous. ``x`` is (n,), or (..., n) like knots."""
        knots = self.knots if knots is None else knots
        columns = self.compute_columns(x, np.moveaxis(knots, -1, 0)[..., None])
        matrix = np.empty((*knots.shape[:-1], 1 + len(columns), x.shape[-1]))
        matrix[..., 0, :] = 1
        for index, column in enumerate(columns, start=1):
            matrix[..., index, :] = column
        return matrix.swapaxes(-1, -2)

    def build_model_matrix(
        self, x: Floats, covariates: Floats, knots: Floats | None = None
    ) -> Floats:
        """(..., n, size + c): :meth:`build_columns`, then the (n, c) covariates."""
        columns = self.build_columns(x, knots).swapaxes(-1, -2)
        if covariates.shape[1]:
            repeated = np.broadcast_to(covariates.T, (*columns.shape[:-2], *covariates.T.shape))
            columns = np.concatenate([columns, repeated], axis=-2)
        return columns.swapaxes(-1, -2)

    def build_unit_conversion(self, axis: Axis) -> Floats:
        """(size, size): converts coefficients of scaled x to coefficients of the user's x."""
        return np.diag([axis.unit**-power for _, power in self.get_terms("x")])

    def build_slope_contrasts(self, design: Design, knots: Floats | None = None) -> Floats:
        """(..., K + 1, size): each segment's mean slope, in the user's units."""
        knots = self.knots if knots is None else knots
        first, last = (np.full((*knots.shape[:-1], 1), design.x[index]) for index in (0, -1))
        ends = np.concatenate([first, knots, last], axis=-1)
        rises = np.diff(self.build_columns(ends, knots), axis=-2)
        rises[..., self.size - self.is_step.sum() :] = 0  # the jump columns
        return divide_or_zero(rises, np.diff(ends)[..., None]) / design.axis.unit

    def build_contrasts(self, design: Design, knots: Floats | None = None) -> Contrasts:
        """The rows "height i", "slope i", "slope change i" and "jump i", numbered from 1.

        A height is the fitted value at knot i, or just before it for a step. A curved segment has
        its mean slope. Only a step has a jump, and a smooth join has no slope change.
        """
        knots = self.knots if knots is None else knots
        slopes, numbers = self.build_slope_contrasts(design, knots), np.arange(len(self.knots)) + 1
        changes = self._build_slope_changes(slopes, design.axis)
        jumps = np.eye(self.size)[self.size - self.is_step.sum() :]
        groups = [
            ("height", numbers, self.build_columns(knots, knots)),
            ("slope", range(1, len(numbers) + 2), slopes),
            ("slope change", numbers[: changes.shape[-2]], changes),
            ("jump", numbers[self.is_step], jumps),
        ]
        blocks = [np.broadcast_to(rows, knots.shape[:-1] + rows.shape[-2:]) for *_, rows in groups]
        labels = tuple(f"{name} {number}" for name, indices, _ in groups for number in indices)
        return Contrasts(labels, np.concatenate(blocks, axis=-2))

    def _build_slope_changes(self, slopes: Floats, axis: Axis) -> Floats:
        return np.diff(slopes, axis=-2) if self.max_power == 1 else np.empty((0, self.size))

    def build_knot_tangents(self, x: Floats, coefficients: Floats) -> Floats:
        """(n, bends): the direction in which the fit moves as each knot that is no step moves."""
        return self.differentiate_knots(lambda knots: self.build_columns(x, knots), coefficients)

    def differentiate_knots(
        self, build_rows: Callable[[Floats], Floats], coefficients: Floats
    ) -> Floats:
        """(rows, K): the derivative of ``build_rows(knots) @ coefficients`` in each knot."""
        increments = _KNOT_INCREMENT * np.eye(len(self.knots) + 1, len(self.knots), -1)
        rows = build_rows(self.knots + increments)
        return ((rows[1:] - rows[0]) @ coefficients[: self.size]).T / _KNOT_INCREMENT


@dataclass(frozen=True)
class PiecewiseBasis(Basis):
    """A polynomial in scaled x, plus the powers of ``(x - knot)+`` that change it at each knot.

    The columns are 1, x, ..., then the changes in slope, in higher powers, and the jumps.
    """

    jumps: bool | Bools = False
    """Whether the knots are steps: one value for all, or (K,). Read it through ``is_step``."""
    degree: int = 1
    smooth: bool = False

    shape = "line-line"

    @property
    def is_step(self) -> Bools:
        return np.full(len(self.knots), self.jumps, dtype=bool)

    @property
    def change_columns(self) -> slice:
        return slice(1 + self.degree, self.size)

    @property
    def _changes(self) -> list[tuple[int, int]]:
        """The (power, knot index) of each column after the polynomial."""
        powers = range(self.degree if self.smooth else 1, self.degree + 1)
        changes = [(power, index) for power in powers for index in range(len(self.knots))]
        return changes + [(0, index) for index in np.flatnonzero(self.is_step).tolist()]

    def compute_columns(self, x: Floats, knots: Floats) -> list[Floats]:
        hinges = np.maximum(x - knots, 0)
        changes = [hinges[i] ** power if power else hinges[i] > 0 for power, i in self._changes]
        return [*(x**power for power in range(1, self.degree + 1)), *changes]

    def get_terms(self, x_name: str) -> list[tuple[str, int]]:
        powers = [(f"{x_name}^{power}", power) for power in range(2, self.degree + 1)]
        changes = [(f"{_CHANGE_NAMES[power]} {i + 1}", power) for power, i in self._changes]
        return [("Intercept", 0), (x_name, 1), *powers, *changes]

    def describe_shape(self) -> str:
        kind = {1: "line", 2: "quadratic", 3: "cubic"}.get(self.degree, f"degree {self.degree}")
        if not len(self.knots):
            return kind
        if self.is_step.any():
            join = "separate" if self.is_step.all() else "joined or separate"
        else:
            join = "smoothly joined" if self.smooth else "joined"
        return f"{len(self.knots) + 1} {join} {kind}s"

    def build_unit_conversion(self, axis: Axis) -> Floats:
        shift = np.eye(self.size)
        for j in range(self.degree + 1):
            for i in range(j):
                shift[i, j] = comb(j, i) * axis.zero ** (j - i)
        return super().build_unit_conversion(axis) @ shift

    def _build_slope_changes(self, slopes: Floats, axis: Axis) -> Floats:
        count = 0 if self.smooth else len(self.knots)
        return np.eye(count, self.size, 1 + self.degree) / axis.unit

    def build_knot_tangents(self, x: Floats, coefficients: Floats) -> Floats:
        # Unscaled by the slope change, so that the direction survives a change of zero.
        return (x[:, None] > self.knots[~self.is_step]).astype(float)
