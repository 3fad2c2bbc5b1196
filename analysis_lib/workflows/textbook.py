"""The simpler analyses that a report sets beside its own."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..inference.calibration.calibrate import Calibration, calibrate_problem
from ..inference.conditional_lr.fit import fit_broken_design
from ..inference.cross_validation.scores import CrossValidation
from ..inference.cross_validation.shapes import cross_validate_design
from ..inference.cross_validation.splits import split_design
from ..models.basis import PiecewiseBasis
from ..models.linear import PiecewiseFit
from ..search.hinge_scan import HINGE_SHAPES

_MAX_ROWS_FOR_EXACT_SET = 2000
_MAX_SIMULATED_VALUES = 10**7
_CROSS_VALIDATED_VALUES = 2000  # rows times repeats, for at most five repeats


@dataclass(frozen=True)
class TextbookComparison:
    """For the one-bend ``test``, the ``shape`` of the single knot, and the reported ``fit``."""

    test: Calibration
    shape: str
    fit: PiecewiseFit

    @cached_property
    def rivals(self) -> dict[str, PiecewiseFit]:
        problem = self.test.problem
        rivals, polynomials = {"line": problem.line, "bend": self.test.fit}, []
        with suppress(InputError):  # too few points
            rivals["step"] = problem.search_knots(1, jumps=True)
        for degree in range(2, 1 + int(np.clip(len(np.unique(problem.design.x)) // 3, 2, 6))):
            with suppress(InputError):  # too few points, or a covariate is already this power of x
                polynomials.append(problem.fit_basis(PiecewiseBasis(np.empty(0), degree=degree)))
        return rivals | (
            {"curve": min(polynomials, key=lambda fit: fit.bic)} if polynomials else {}
        )

    @cached_property
    def skill(self) -> dict[str, CrossValidation]:
        """Under serial correlation a random fold is predicted from its neighbours' errors, which
        flatters the flexible shapes. So the folds are then blocks of neighbouring x."""
        problem = self.test.problem
        is_blocked = self.fit.inference.errors.structure.is_serial
        is_refitted = problem.design.family != "gaussian" or problem.loss != "squared"
        repeats = (
            1 if is_refitted else int(np.clip(_CROSS_VALIDATED_VALUES // problem.design.n, 1, 5))
        )
        splits = split_design(problem.design, 10, repeats, blocked=is_blocked, rng=self.test.seed)
        return cross_validate_design(
            problem.design, splits, search=problem.search, loss=problem.loss
        )

    def get_r2(self, kind: str) -> float | None:
        """The cross-validated R² of a rival, or None if some fold cannot be fitted."""
        with suppress(InputError):
            return self.skill[kind].r2
        return None

    @cached_property
    def normal_errors(self) -> dict[str, Any]:
        """The one-bend ``pvalue`` and the exact ``confidence_set`` under independent normal errors.
        Either is None where it does not apply."""
        test, problem = self.test, self.test.problem
        design, search = problem.design, problem.search
        if design.family != "gaussian" or problem.loss != "squared":
            return {"pvalue": None, "confidence_set": None}
        # Normal errors are drawn row by row, so a very long series gets fewer resamples.
        count = min(test.n_resamples, max(199, _MAX_SIMULATED_VALUES // design.n))
        pvalue = calibrate_problem(problem, count, test.seed, 1, errors="normal").pvalue
        is_exact = (
            search.search_range is None and search.min_size <= 2 and self.shape in HINGE_SHAPES
        )
        exact_set = None
        if is_exact and design.n <= _MAX_ROWS_FOR_EXACT_SET:
            exact_set = fit_broken_design(design, self.shape, variance_known=False).confidence_set()
        return {"pvalue": pvalue, "confidence_set": exact_set}
