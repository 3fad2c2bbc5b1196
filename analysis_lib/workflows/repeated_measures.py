"""Is there a change in the subjects' mean curve, of what kind, and where?"""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..core.arrays import Floats, sum_squares
from ..core.errors import InputError, check_flag
from ..core.subspaces import orthogonalize, orthonormalize
from ..data.axis import Position
from ..data.design import Design
from ..inference.inversion import merge_intervals
from ..inference.subjects.calibration import MixedCalibration, calibrate_subject_design
from ..inference.subjects.random_knot import (
    RandomKnotFit,
    fit_random_knot,
    require_random_knot_design,
)
from ..inference.subjects.shape_comparison import ShapeComparison, ShapeRanking
from ..models.basis import Basis, PiecewiseBasis
from ..models.results import DesignResult
from ..models.shapes import create_basis
from ..models.subjects.design import SubjectDesign
from ..models.subjects.fit import MixedPiecewiseFit, decode_knot_rows, fit_subject_basis
from ..search.mixed_profile import search_mixed_knots
from ..search.options import KnotSearch
from .verdict import LEVEL

_PLATEAU_LEVEL = 0.01  # the user's choice of a plateau is overruled only by strong evidence
_MAX_CURVE_DEGREE = 6


@dataclass(frozen=True, repr=False, eq=False)
class RepeatedMeasuresAnalysis(DesignResult):
    """A breakpoint analysis of repeated measures. Costly parts are computed on first access."""

    JSON_MEMBERS = (
        *("nobs", "n_dropped", "n_subjects", "verdict", "best", "plausible", "pvalue"),
        *("pvalue_any_change", "knot", "confidence_set", "knot_sd", "subject_knots", "changes"),
        *("estimates", "segments", "error_model", "plateau_is_contradicted"),
    )
    OTHER_MEMBERS = ("pvalue_against_drift", "fit", "test", "summary")

    design: Design
    test: MixedCalibration
    """Of a bend against one line."""
    requested_basis: Basis
    search: KnotSearch
    has_random_change: bool
    has_random_knot: bool

    @property
    def n_subjects(self) -> int:
        """The number of independent subjects, on which every p-value and interval rests."""
        return self.subject_design.require_subjects("analyse_breakpoint").size

    @property
    def subject_design(self) -> SubjectDesign:
        return self.test.fit.subject_design

    @property
    def pvalue(self) -> float:
        """For a bend against one line, allowing for the search."""
        return self.test.pvalue

    @cached_property
    def pvalue_any_change(self) -> float:
        """For a bend, a step or a curve against one line. Above 0.05, ``verdict`` is ``none``."""
        return self._comparison.compute_any_change_pvalue()

    @property
    def pvalue_against_drift(self) -> float:
        """The same as ``pvalue_any_change``, which already lets each subject's errors drift."""
        return self.pvalue_any_change

    @property
    def verdict(self) -> str:
        """``none`` (no evidence against one line), ``bend``, ``step``, ``curve``, or ``unclear``
        (not one line, but the data cannot say which)."""
        return "unclear" if len(self.plausible) > 1 else (*self.plausible, "none")[0]

    @property
    def plausible(self) -> tuple[str, ...]:
        """Which of bend, step and curve are not ruled out, the best first."""
        return self._ranking.plausible if self.pvalue_any_change <= LEVEL else ()

    @property
    def best(self) -> str:
        """The best-supported of ``line``, ``bend``, ``step`` and ``curve``."""
        return (*self.plausible, "line")[0]

    @property
    def error_model(self) -> str:
        """What the p-values and intervals assume about the errors."""
        return "independent subjects, with any correlation and spread within each"

    @cached_property
    def fit(self) -> MixedPiecewiseFit | RandomKnotFit:
        """The fit that the verdict calls for; a bend is preferred to a curve if both are plausible.

        With ``random_knot=True`` it is the fit with a knot for each subject.
        """
        design = self.subject_design
        if self.has_random_knot:
            return self._random_knot_fit
        if self.kind == "line":
            return fit_subject_basis(design, PiecewiseBasis(np.empty(0)), np.empty((0, 2)))
        if self.kind == "curve":
            return _fit_best_polynomial(design)
        if self.kind == self.best and self._ranking.knot_count > 1:
            basis = create_basis("line-line", self._ranking.knot_count, self.kind == "step")
            return search_mixed_knots(design, basis, self.search)
        return self._single_knot_test.fit

    @property
    def is_smooth(self) -> bool:
        """Is the requested shape, if it is kept, one that has no corner at its knot?"""
        return self.requested_basis.max_power > 1 and not self.plateau_is_contradicted

    @property
    def kind(self) -> str:
        """What ``fit`` is: a ``line``, ``bend``, ``step`` or ``curve``."""
        # A quadratic that meets a plateau is smooth, so a curve is no evidence against it.
        is_bend = "bend" in self.plausible or (self.is_smooth and "curve" in self.plausible)
        return "bend" if (is_bend and self.best != "step") or self.has_random_knot else self.best

    @property
    def knot(self) -> Position:
        """The best single knot, or with ``random_knot=True`` the subjects' mean knot. For a step,
        it is the last x before it."""
        return self._random_knot_fit.knot if self.has_random_knot else self._single_knot_test.knot

    @cached_property
    def confidence_set(self) -> list[tuple[Position, Position]]:
        """The 95% set for ``knot``, as ``[(low, high), ...]``. Ends may be infinite."""
        return merge_intervals(self._scaled_set, self.axis)

    @property
    def knot_sd(self) -> float | None:
        """With ``random_knot=True``, the SD of the knots. ``estimates`` has its interval."""
        return self._random_knot_fit.knot_sd if self.has_random_knot else None

    @property
    def subject_knots(self) -> pd.DataFrame | None:
        """With ``random_knot=True``, each subject's knot: ``estimate`` and conditional ``sd``."""
        return self._random_knot_fit.subject_knots if self.has_random_knot else None

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """Each knot, height, slope and change of ``fit``, with a 95% interval."""
        table = self.fit.scaled_estimates.copy()
        if len(self.fit.knots) == 1:
            table.loc["knot 1", ["low", "high"]] = (
                np.min(self._scaled_set),
                np.max(self._scaled_set),
            )
        return decode_knot_rows(table, self.design)

    @property
    def segments(self) -> pd.DataFrame:
        """The slopes of ``fit``, with 95% intervals that allow for the search."""
        return self.fit.segments

    @property
    def changes(self) -> pd.DataFrame:
        """A row a knot: ``position``, ``kind``, ``level_change``, ``slope_change``."""
        estimates = self.fit.scaled_estimates["estimate"]
        is_supported = self.kind in self.plausible or (self.is_smooth and "curve" in self.plausible)
        rows = [
            (
                knot,
                self.kind,
                estimates.get(f"jump {i}", 0.0),
                estimates.get(f"slope change {i}", 0.0),
            )
            for i, knot in enumerate(self.fit.knots if is_supported else (), start=1)
        ]
        return pd.DataFrame(rows, columns=["position", "kind", "level_change", "slope_change"])

    @cached_property
    def plateau_is_contradicted(self) -> bool:
        """Does the side that was to be flat have a slope, at the 1% level? Then it is left free."""
        if not self.requested_basis.has_plateau:
            return False
        fit = self._requested_test.fit
        basis, space = fit.basis, fit.space
        side = np.minimum if 0 in basis.flat_segments else np.maximum
        tangents = basis.build_knot_tangents(space.nodes, fit.mixed.coefficients)
        fitted = space.encode_columns(np.hstack([basis.build_columns(space.nodes), tangents]))
        slope = side(space.nodes - basis.knots[0], 0) @ space.transform
        direction = orthogonalize(slope, orthonormalize(fitted.T))
        critical = special.fdtri(1, space.compute_df(direction), 1 - _PLATEAU_LEVEL)
        return bool(
            (direction @ space.observed) ** 2 > critical * sum_squares(space.scores @ direction)
        )

    @property
    def summary(self) -> dict[str, Any]:
        """The headline results."""
        names = [
            "n_dropped",
            "n_subjects",
            "verdict",
            "best",
            "knot",
            "pvalue",
            "pvalue_any_change",
        ]
        names += ["confidence_set", "knot_sd", "plateau_is_contradicted"]
        knots = {"n_knots": len(self.fit.knots), "knots": list(self.fit.knots)}
        return {"n": self.nobs} | {name: getattr(self, name) for name in names} | knots

    @cached_property
    def _comparison(self) -> ShapeComparison:
        return ShapeComparison(self.test)

    @cached_property
    def _ranking(self) -> ShapeRanking:
        if not self.has_random_knot:
            return self._comparison.rank_shapes()
        family, sd = self.test.family, self._random_knot_fit.knot_sd / self.axis.unit
        return self._comparison.rank_shapes(
            _average_hinges(family.space.nodes, family.vertices, sd)
        )

    @cached_property
    def _scaled_set(self) -> list[tuple[float, float]]:
        if not self.has_random_knot:
            return self._single_knot_test.find_scaled_set(1 - LEVEL)
        if self._bend_test.pvalue > LEVEL:  # with no bend, the likelihood says nothing of a knot
            return [(-math.inf, math.inf)]
        low, high = self._random_knot_fit.scaled_estimates[["low", "high"]].to_numpy()[0]
        first, last = self.search.get_limits(self.design)
        low = max(low, first) if first > self.design.x[0] else low
        return [(low, min(high, last) if last < self.design.x[-1] else high)]

    @cached_property
    def _single_knot_test(self) -> MixedCalibration:
        if self.kind != "step":
            return self._bend_test
        return calibrate_subject_design(
            self.subject_design, create_basis("line-line", 1, True), self.search
        )

    @cached_property
    def _bend_test(self) -> MixedCalibration:
        if self.plateau_is_contradicted:
            return self._calibrate_basis(create_basis("line-line"))
        return self._requested_test

    @cached_property
    def _requested_test(self) -> MixedCalibration:
        return self._calibrate_basis(self.requested_basis)

    @cached_property
    def _random_knot_fit(self) -> RandomKnotFit:
        return fit_random_knot(self._bend_test.fit)

    def _calibrate_basis(self, basis: Basis) -> MixedCalibration:
        random_changes = self.has_random_change and not self.has_random_knot
        if not basis.has_plateau and not random_changes:
            return self.test
        return calibrate_subject_design(
            self.subject_design, basis, self.search, random_changes=random_changes
        )


def analyse_subject_design(
    design: SubjectDesign,
    basis: Basis,
    search: KnotSearch,
    *,
    random_slope_change: bool,
    random_knot: bool,
) -> RepeatedMeasuresAnalysis:
    """:func:`analyse_breakpoint` for a design with random terms."""
    random_slope_change = check_flag("random_slope_change", random_slope_change)
    if random_knot := check_flag("random_knot", random_knot):
        require_random_knot_design(design)
    design.require_subjects("analyse_breakpoint")
    test = calibrate_subject_design(design, create_basis("line-line"), search)
    analysis = RepeatedMeasuresAnalysis(
        design.fixed, test, basis, search, random_slope_change, random_knot
    )
    analysis._requested_test  # noqa: B018  # refuses a model that cannot be fitted, now
    return analysis


def _average_hinges(x: Floats, means: Floats, sd: float) -> Floats:
    """(means, x): the mean of (x - knot)+ over normal knots, which is a rounded corner."""
    distances = x - means[:, None]
    scores = distances / max(sd, 1e-9)
    return distances * special.ndtr(scores) + sd * np.exp(-(scores**2) / 2) / math.sqrt(2 * math.pi)


def _fit_best_polynomial(design: SubjectDesign) -> MixedPiecewiseFit:
    """The polynomial with the lowest BIC."""
    fits = []
    for degree in range(1, min(_MAX_CURVE_DEGREE, len(design.x_values) - 1) + 1):
        with suppress(InputError):  # a covariate is already this power of x
            basis = PiecewiseBasis(np.empty(0), degree=degree)
            fits.append(fit_subject_basis(design, basis, np.empty((0, 2))))
    return min(fits[1:] or fits, key=lambda fit: fit.bic)
