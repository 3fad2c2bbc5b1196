"""A mixed model whose mean is piecewise in x, with knots that were searched for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import Floats
from ...data.axis import Position
from ...data.design import Design
from ..basis import Basis
from ..least_squares import factorise_matrix
from ..mixed.fit import MixedFit, fit_mixed_design
from ..results import Criteria, DesignResult
from .curve_space import CurveSpace, build_curve_space, select_nodes
from .design import SubjectDesign
from .estimates import compute_estimates
from .random_changes import add_random_changes


@dataclass(frozen=True, repr=False, eq=False)
class MixedPiecewiseFit(DesignResult, Criteria):
    """A piecewise mean curve with random effects, fitted by maximum likelihood.

    Intervals come from the scatter between subjects, so they allow for errors that are correlated
    or uneven in spread within a subject. With crossed groupings they assume the fitted model.
    """

    JSON_MEMBERS = (
        *("formula", "nobs", "n_dropped", "n_groups", "knots", "estimates", "params", "variances"),
        *("sigma", "loglik", "aic", "bic", "singular"),
    )
    OTHER_MEMBERS = ("segments", "correlations", "random_effects", "residuals", "predict")

    design: Design
    subject_design: SubjectDesign
    basis: Basis
    knot_ranges: Floats
    """(K, 2): the scaled positions that each knot could take with the others held."""

    mixed: MixedFit
    """The fit with the knots held. Its coefficients are of scaled x, then of the covariates."""
    repeat_search: Callable[[pd.DataFrame], Any] | None = None
    """Runs the search that found these knots on another table."""

    @property
    def base_fit(self) -> MixedFit:
        return self.mixed

    @property
    def formula(self) -> str:
        """The formula as given."""
        return self.design.formula

    @property
    def knots(self) -> tuple[Position, ...]:
        """The maximum-likelihood knots. For a step, the last x before it."""
        return tuple(map(self.axis.decode, self.basis.knots))

    @property
    def loglik(self) -> float:
        """The log-likelihood, maximised over the knots too."""
        return self.mixed.loglik

    @property
    def n_params(self) -> int:
        """Fixed effects, knots, variances and covariances."""
        return self.mixed.n_params + len(self.basis.knots)

    @property
    def n_groups(self) -> dict[str, int]:
        """The number of groups in each grouping."""
        return self.mixed.n_groups

    @property
    def sigma(self) -> float:
        """The residual standard deviation."""
        return self.mixed.sigma

    @property
    def singular(self) -> bool:
        """Is a variance zero, or a correlation perfect? That is a true optimum, not a failure."""
        return self.mixed.singular

    @property
    def variances(self) -> pd.DataFrame:
        """The variance and standard deviation of each random effect, and of the residual."""
        return self.mixed.variances

    @property
    def correlations(self) -> pd.DataFrame:
        """Of each pair of random effects that may correlate."""
        return self.mixed.correlations

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """For each grouping, a row a group: its predicted departures from the fixed effects."""
        return self.mixed.random_effects

    @property
    def params(self) -> pd.Series:
        """The fixed effects. Where x holds dates, slopes are per day."""
        curve, covariates = np.split(self.mixed.coefficients, [self.basis.size])
        values = np.append(self.basis.build_unit_conversion(self.axis) @ curve, covariates)
        names = self.basis.get_column_names(self.design)
        return pd.Series(values, index=names)

    @property
    def estimates(self) -> pd.DataFrame:
        """Each knot, height, slope and change, with a 95% interval that allows for the search.

        Heights are at the covariates' means.
        """
        return decode_knot_rows(self.scaled_estimates, self.design)

    @property
    def segments(self) -> pd.DataFrame:
        """Each segment's ends, and its slope with a 95% interval."""
        return build_segments(self.scaled_estimates, self.design)

    @property
    def residuals(self) -> Floats:
        """Observed less fitted, with the group effects, for the rows used, in the data's order."""
        return self.design.restore_row_order(self.design.y) - self.predict()

    def predict(self, data: Any = None, *, population: bool = False) -> Floats:
        """The fitted mean for a table of new rows or bare x values; by default, the rows used.

        A row from a fitted group gets that group's effects. Any other row gets the population
        mean, as every row does with ``population=True``.
        """
        design, table = self.design, pd.DataFrame(data) if isinstance(data, dict) else data
        x, covariates = (design.x, design.covariates) if data is None else design.encode_new(data)
        mean = self.basis.build_model_matrix(x, covariates) @ self.mixed.coefficients
        terms = () if population else zip(self.mixed.design.terms, self.mixed.effects, strict=True)
        for term, effects in terms:
            if data is None:
                mean += np.einsum("ni,ni->n", term.z, effects[term.grouping.codes])
            elif isinstance(table, pd.DataFrame):
                group = term.grouping.find_groups(table)
                if (is_known := group >= 0).any():
                    z = term.encode(table[is_known])
                    mean[is_known] += np.einsum("ni,ni->n", z, effects[group[is_known]])
        return design.restore_row_order(mean) if data is None else mean

    @property
    def curve_coefficients(self) -> Floats:
        """Of ``basis``, at the covariates' means."""
        curve, effects = np.split(self.mixed.coefficients, [self.basis.size])
        return curve + np.eye(len(curve))[0] * (self.design.covariates.mean(axis=0) @ effects)

    @cached_property
    def scaled_estimates(self) -> pd.DataFrame:
        """``estimates`` with standard errors, and with the knots in scaled x."""
        return compute_estimates(self.design, self.basis, self.space, self.knot_ranges)

    @cached_property
    def space(self) -> CurveSpace:
        """The data's coordinates, with their covariance estimated between subjects."""
        return self.build_space(robust=True)

    def build_space(self, *, robust: bool) -> CurveSpace:
        nodes = select_nodes(self.subject_design.x_values, self.basis.knots)
        tangents = self.basis.build_knot_tangents(nodes, self.mixed.coefficients)
        columns = np.hstack([self.basis.build_columns(nodes), tangents])
        return build_curve_space(self.subject_design, self.mixed, nodes, columns, robust=robust)


def fit_subject_basis(
    design: SubjectDesign, basis: Basis, knot_ranges: Floats, *, random_changes: bool = False
) -> MixedPiecewiseFit:
    """Fit ``design`` at the knots of ``basis``, which a search found within ``knot_ranges``."""
    fixed = design.fixed
    names = tuple(basis.get_column_names(fixed))
    mixed = replace(
        design.mixed,
        encoder=replace(design.mixed.encoder, names=names),
        projection=factorise_matrix(basis.build_model_matrix(fixed.x, fixed.covariates), names),
        terms=add_random_changes(design, basis) if random_changes else design.mixed.terms,
    )
    fit = fit_mixed_design(mixed, reml=False)
    return MixedPiecewiseFit(fixed, design, basis, knot_ranges, fit)


def decode_knot_rows(scaled_estimates: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Columns ``estimate``, ``low`` and ``high``, with the rows "knot i" in the user's units."""
    table = scaled_estimates[["estimate", "low", "high"]]
    table = table.astype(object if design.axis.is_dates else float)
    is_knot = table.index.str.fullmatch(r"knot \d+")
    table.loc[is_knot] = table.loc[is_knot].map(design.axis.decode)
    return table.rename_axis("parameter")


def build_segments(scaled_estimates: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Columns ``start``, ``end``, ``slope``, ``se``, ``low`` and ``high``, a row a segment."""
    knots = scaled_estimates.filter(regex=r"^knot \d+$", axis=0)["estimate"]
    ends = [design.axis.decode(end) for end in (design.x[0], *knots, design.x[-1])]
    slopes = scaled_estimates.filter(regex=r"^slope \d+$", axis=0)
    table = slopes.rename(columns={"estimate": "slope"})
    table = table.set_axis(pd.RangeIndex(1, len(ends), name="segment"))
    return table.assign(start=ends[:-1], end=ends[1:])[["start", "end", *table.columns]]
