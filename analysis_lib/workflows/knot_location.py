"""Where could the knot be: by the exact method where it applies, and else by the error model."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from ..core.errors import InputError
from ..data.axis import Position
from ..data.design import Design, build_design
from ..inference.calibration.calibrate import Calibration, calibrate_problem
from ..inference.changes.problem import Problem
from ..inference.conditional_lr.fit import BrokenLineFit, fit_broken_line
from ..inference.monte_carlo import Seed, resolve_seed
from ..models.linear import PiecewiseFit
from ..models.results import DesignResult
from ..search.options import UNRESTRICTED
from .response_scale import analyse_on_simpler_scale
from .verdict import LEVEL

KnotSet = list[tuple[Position, Position]]


@dataclass(frozen=True, repr=False, eq=False)
class KnotLocationAnalysis(DesignResult):
    """A test and a confidence set for one knot, by the method that the data allow."""

    design: Design
    exact: BrokenLineFit
    """The fit for exact inference."""
    robust: Calibration | None = None
    """The test under the error model, if it replaces the exact one."""
    objection: str | None = None
    """Why it does: ``residuals`` (they fail a check), ``errors`` (the error model is not
    independence), ``unconfirmed`` (only the exact test finds a bend), or ``scale``."""
    other_family: str | None = None
    """The family that was tried and not used, if the response is counts or proportions."""

    JSON_MEMBERS = (
        *("n", "n_dropped", "verdict", "method", "objection", "pvalue", "null_hypothesis"),
        *("knot", "confidence_set", "height", "slopes", "family", "other_family"),
        *("exact_pvalue", "exact_set", "approximate_set"),
    )
    OTHER_MEMBERS = ("exact", "robust", "fit", "estimates")

    @property
    def method(self) -> str:
        """``exact`` or ``robust``: the source of ``pvalue`` and ``confidence_set``."""
        return "robust" if self.robust else "exact"

    @property
    def fit(self) -> PiecewiseFit:
        """The broken line that is reported."""
        return self.robust.fit if self.robust else self.exact.base_fit

    @property
    def estimates(self) -> pd.DataFrame:
        """Those of ``fit``. They take the break for granted."""
        return self.fit.estimates

    @property
    def family(self) -> str:
        """The family of ``fit``."""
        return self.fit.family

    @property
    def pvalue(self) -> float:
        """For the broken line against ``null_hypothesis``, allowing for the search."""
        return self.robust.pvalue if self.robust else self.exact_pvalue

    @property
    def null_hypothesis(self) -> str:
        """What ``pvalue`` tests, in words."""
        return "one straight line" if self.robust else self.exact.null_hypothesis

    @property
    def verdict(self) -> str:
        """``bend`` if one straight line, of any slope, is rejected; and otherwise ``none``."""
        is_rejected = self.pvalue <= LEVEL
        if is_rejected and not self.robust and self.exact.shape != "line-line":
            # One sloping line is the threshold shape with its knot beyond the flat end.
            ends = self.exact_set[0][0], self.exact_set[-1][1]
            is_rejected = ends[self.exact.shape == "line-threshold"] not in (-math.inf, math.inf)
        return "bend" if is_rejected else "none"

    @property
    def knot(self) -> Position:
        """The best knot."""
        return (self.robust or self.exact).knot

    @cached_property
    def confidence_set(self) -> KnotSet:
        """The 95% set for ``knot``."""
        return self.robust.confidence_set() if self.robust else self.exact_set

    @property
    def height(self) -> float:
        """Of the line at the knot, with every covariate at zero."""
        if self.robust is None:
            return self.exact.height
        basis = self.fit.basis
        return float(basis.build_columns(basis.knots)[0] @ self.fit.coefficients[: basis.size])

    @property
    def slopes(self) -> tuple[float, ...]:
        """Before the knot and after it."""
        return tuple(self.fit.segments["slope"]) if self.robust else self.exact.slopes

    @property
    def exact_pvalue(self) -> float:
        """The exact test's p-value, whether or not it applies."""
        return self.exact.evidence.pvalue

    @cached_property
    def exact_set(self) -> KnotSet:
        """The exact 95% set, whether or not it applies."""
        return self.exact.confidence_set()

    @cached_property
    def approximate_set(self) -> KnotSet:
        """The 95% set of the approximate F test."""
        return self.exact.confidence_set(method="af")

    @property
    def model_size(self) -> float:
        return float(self.verdict == "bend")


def analyse_knot_location(
    formula: str,
    data: pd.DataFrame,
    *,
    shape: str = "line-line",
    weights: Any = None,
    cov: Any = None,
    variance_known: bool = False,
    n_resamples: int = 9999,
    rng: Seed = None,
) -> KnotLocationAnalysis:
    """Give a confidence set for one knot: the exact one, unless the data cast doubt on it.

    :func:`calibrate_breakpoint` replaces :func:`fit_broken_line`, whose options these are, if the
    residuals fail a check. The checks miss much in a short series. So unless ``cov`` or
    ``variance_known`` states the errors, it also does so if the error model is not independence,
    if it does not confirm the exact test's bend, or if counts or proportions have no bend on the
    log or log-odds scale.

    >>> import analysis_lib as al
    >>> analysis = al.analyse_knot_location("mpg ~ wt + hp", al.load_dataset("mtcars"), rng=1)
    >>> analysis.method, analysis.objection
    ('robust', 'residuals')
    """
    exact = fit_broken_line(
        formula, data, shape=shape, weights=weights, cov=cov, variance_known=variance_known
    )
    analysis, seed = KnotLocationAnalysis(exact.design, exact), resolve_seed(rng)
    has_stated_errors = cov is not None or variance_known

    def analyse_by_simulation(family: str, objection: str) -> KnotLocationAnalysis:
        # The error model has no use for a covariance, and needs the flat level to be free.
        design = replace(build_design(formula, data, weights=weights), has_intercept=True)
        problem = Problem(replace(design, family=family), UNRESTRICTED).add_cycles("auto")
        robust = calibrate_problem(problem, n_resamples, seed, 1, shape)
        return replace(analysis, robust=robust, objection=objection)

    def analyse_family(family: str) -> KnotLocationAnalysis:
        if family != "gaussian":
            return analyse_by_simulation(family, "scale")
        if exact.problems:
            return analyse_by_simulation(family, "residuals")
        with suppress(InputError):  # too few points for an error model
            if not has_stated_errors:
                other = analyse_by_simulation(family, "unconfirmed")
                if other.fit.design.cycles or not other.fit.inference.errors.is_independent:
                    return replace(other, objection="errors")
                if other.model_size < analysis.model_size:
                    return other
        return analysis

    is_gaussian = has_stated_errors or not exact.design.has_intercept
    return analyse_on_simpler_scale(analyse_family, "gaussian" if is_gaussian else None)
