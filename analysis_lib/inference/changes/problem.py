"""A design with its search options, and the fits that every analysis of it needs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.limits import MAX_ROWS_WITH_TIME_OR_GROUPS
from ...data.design import Design
from ...models.basis import Basis, PiecewiseBasis
from ...models.error_model import MAX_FIT_UNITS, select_error_model
from ...models.fitting import fit_basis
from ...models.gls_fit import refit_mean
from ...models.least_squares import require_residual_variance
from ...models.linear import PiecewiseFit
from ...models.seasonality import Period, add_seasonal_cycles
from ...search.knots import search_knots
from ...search.options import KnotSearch


@dataclass(frozen=True)
class Problem:
    """A design in any family, with the options that shape every fit to it."""

    design: Design
    search: KnotSearch
    loss: str = "squared"

    def fit_basis(self, basis: Basis) -> PiecewiseFit:
        """The fit at knots that were searched for. The design has any seasonal cycle already."""
        x, knots = self.design.x, basis.knots
        following = x[np.searchsorted(x, knots, side="right").clip(max=len(x) - 1)]
        intervals = np.column_stack([knots, np.where(basis.is_step, following, knots)])
        fit = fit_basis(self.design, basis, intervals if len(knots) else None, loss=self.loss)
        return replace(fit, knot_limits=self.search.get_allowed_range(self.design), period=None)

    @cached_property
    def line(self) -> PiecewiseFit:
        return self.fit_basis(PiecewiseBasis(np.empty(0)))

    @cached_property
    def single_bend(self) -> PiecewiseFit:
        return self.search_knots(1)

    def linearize_for_tests(self) -> Design:
        """The Gaussian design on which one line is tested.

        A family is linearised about its best bend. About the line, the working response of a
        strong bend is no longer a bend, and its misfit passes for correlated errors.
        """
        is_linked = self.design.family != "gaussian" and not self.single_bend.separated
        return (self.single_bend if is_linked else self.line).linearize()

    def fit_line_under_errors(self) -> PiecewiseFit:
        return refit_under_errors(self.line)

    def require_testable(self) -> None:
        """Refuse a design with no room for a knot, no scatter about its best one, or more rows than
        can be resampled."""
        design, fit = self.design, self.single_bend
        if fit.perfect:
            require_residual_variance(fit.rss, fit.linearize().whitened_y)
        if (design.time or design.groups) and design.n > MAX_ROWS_WITH_TIME_OR_GROUPS:
            raise InputError(
                f"time= and groups= are limited to {MAX_ROWS_WITH_TIME_OR_GROUPS:,} rows, and "
                f"there are {design.n:,}. Average neighbouring rows first."
            )

    def search_knots(self, count: int | None, **options: Any) -> PiecewiseFit:
        fit = search_knots(self.design, count, self.search, loss=self.loss, **options)
        return replace(fit, period=None)

    def add_cycles(self, period: Period, basis: Basis | None = None) -> "Problem":
        """This problem with the seasonal cycles in its residuals from ``basis``, or a line."""
        fit = self.line if basis is None else self.fit_basis(basis)
        design, trend = self.design, fit.basis.build_columns(self.design.x).T
        if not fit.perfect:
            for cycle in add_seasonal_cycles(fit.linearize(), period, trend).cycles:
                design = design.add_cycle(cycle)
        return self if design is self.design else replace(self, design=design)

    def has_room(self, basis: Basis) -> bool:
        return self.design.n > basis.size + len(basis.knots) + len(self.design.covariate_names)


def refit_under_errors(fit: PiecewiseFit, *, moves_bends: bool = True) -> PiecewiseFit:
    """``fit`` by generalised least squares, unless its errors are independent."""
    inference = fit.inference
    if inference.errors.is_independent or fit.separated:
        return fit
    errors = select_error_model(inference.mean, MAX_FIT_UNITS)
    limits = fit.knot_limits if fit.searched and moves_bends else None
    mean, effects = refit_mean(inference.mean, errors, limits)
    intervals = fit.knot_intervals
    if intervals is not None:
        intervals = np.where(mean.basis.is_step[:, None], intervals, mean.basis.knots[:, None])
    moved = fit_basis(fit.design, mean.basis, intervals, loss=fit.loss)
    coefficients = np.concatenate([mean.coefficients, effects])
    predictor = mean.basis.build_model_matrix(fit.design.x, fit.design.covariates) @ coefficients
    working = moved.linearize()
    response = fit.design.y if fit.family == "gaussian" else working.y
    return replace(
        moved,
        coefficients=coefficients,
        whitened_residuals=working.weighting.whiten(response - predictor),
        knot_limits=fit.knot_limits,
        repeat_search=fit.repeat_search,
        period=None,
        is_generalized=True,
    )
