"""Fit one linear mixed model, and report it in the user's terms."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ...core.arrays import Floats, sum_squares
from ...core.errors import InputError, check_level
from ...core.result import Result
from ...data.columns import coerce_table
from ..least_squares import Projection
from ..results import Criteria
from .cross_products import build_layout
from .design import MixedDesign, RandomTerm, build_mixed_design, select_sample
from .identifiability import require_finite_variances, require_identifiable
from .likelihood import evaluate_deviance, get_pivot_weights
from .optimiser import ZERO_VARIANCE, minimize_multistart
from .satterthwaite import compute_satterthwaite_df
from .syntax import parse_mixed


@dataclass(frozen=True, repr=False, eq=False)
class MixedFit(Result, Criteria):
    """A fitted linear mixed model. Where a predictor holds dates, it counts days from the first."""

    design: MixedDesign
    reml: bool
    """Whether the restricted likelihood was maximised."""
    loglik: float
    """The maximised log-likelihood, which is the restricted one under REML."""
    sigma: float
    """The residual standard deviation."""
    coefficients: Floats
    standard_errors: Floats
    satterthwaite_df: Floats
    psi: Floats
    """The covariance matrix of all the terms' scaled effects, over σ²."""
    roots: tuple[Floats, ...]
    """For each term, the symmetric square root of its block of ``psi``."""
    effects: tuple[Floats, ...]
    """For each term, (groups, effects): the conditional means of its scaled effects."""
    singular: bool
    """Whether a variance is zero or a correlation is perfect. Such an optimum is valid."""
    multimodal: bool
    """Whether the likelihood has another, lower local maximum."""

    JSON_MEMBERS = (
        *("formula", "reml", "nobs", "n_dropped", "n_groups", "estimates", "params", "bse"),
        *("pvalues", "variances", "correlations", "sigma", "n_params", "loglik", "aic", "bic"),
        *("singular", "multimodal"),
    )
    OTHER_MEMBERS = ("random_effects", "residuals", "predict", "compute_estimates")

    @property
    def formula(self) -> str:
        """The formula, as it was given."""
        return self.design.formula.text

    @property
    def projection(self) -> Projection:
        return self.design.projection

    @property
    def nobs(self) -> int:
        """Rows used."""
        return self.design.n

    @property
    def n_dropped(self) -> int:
        """Rows left out for a missing value."""
        return self.design.sample.n_dropped

    @property
    def n_groups(self) -> dict[str, int]:
        """The number of groups in each grouping."""
        return {term.grouping.name: term.grouping.size for term in self.design.terms}

    @property
    def n_params(self) -> int:
        """Fixed effects, variances, covariances and the residual variance, as lme4 counts them."""
        return len(self.coefficients) + sum(math.comb(len(r) + 1, 2) for r in self.roots) + 1

    @property
    def params(self) -> pd.Series:
        """The fixed effects."""
        return pd.Series(self.coefficients, index=self.design.encoder.names)

    @property
    def bse(self) -> pd.Series:
        """Their standard errors, which treat the estimated variances as known."""
        return pd.Series(self.standard_errors, index=self.design.encoder.names)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided t tests of the fixed effects, on Satterthwaite's degrees of freedom."""
        t = np.abs(self.coefficients / self.standard_errors)
        return pd.Series(2 * special.stdtr(self.satterthwaite_df, -t), self.design.encoder.names)

    @property
    def estimates(self) -> pd.DataFrame:
        """A row for each fixed effect: ``estimate``, its 95% interval from ``low`` to ``high``,
        ``se``, Satterthwaite's ``df`` and ``pvalue``."""
        return self.compute_estimates(0.95)

    def compute_estimates(self, level: float) -> pd.DataFrame:
        """``estimates``, with intervals at another confidence ``level``."""
        quantile = special.stdtrit(self.satterthwaite_df, (1 + check_level(level)) / 2)
        margin = quantile * self.standard_errors
        columns = {
            "estimate": self.coefficients,
            "low": self.coefficients - margin,
            "high": self.coefficients + margin,
            "se": self.standard_errors,
            "df": self.satterthwaite_df,
            "pvalue": self.pvalues.to_numpy(),
        }
        return pd.DataFrame(columns, pd.Index(self.design.encoder.names, name="term"))

    @property
    def variances(self) -> pd.DataFrame:
        """The variance and standard deviation of each random effect, and of the residual."""
        rows = [
            (term.grouping.name, effect, variance)
            for term, factor in self._iterate_covariance_factors()
            for effect, variance in zip(term.names, sum_squares(factor), strict=True)
        ]
        rows.append(("Residual", "", self.sigma**2))
        table = pd.DataFrame(rows, columns=["group", "effect", "variance"])
        return table.assign(sd=np.sqrt(table["variance"])).set_index(["group", "effect"])

    @property
    def correlations(self) -> pd.DataFrame:
        """Of each pair of effects that may correlate. It is NaN where one has no variance."""
        rows = []
        for term, factor in self._iterate_covariance_factors():
            sd = np.sqrt(sum_squares(factor))[:, None]
            pairs = combinations(zip(term.names, factor / np.where(sd, sd, np.nan), strict=True), 2)
            rows += [(term.grouping.name, a, b, np.clip(u @ v, -1, 1)) for (a, u), (b, v) in pairs]
        return pd.DataFrame(rows, columns=["group", "effect", "with", "correlation"])

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """For each grouping, a row a group: its predicted departures from the fixed effects."""
        tables: dict[str, list[pd.DataFrame]] = {}
        for term, effects in zip(self.design.terms, self.effects, strict=True):
            table = pd.DataFrame(effects @ term.to_user_units.T, term.grouping.labels, term.names)
            tables.setdefault(term.grouping.name, []).append(table.iloc[term.grouping.label_order])
        return {name: pd.concat(parts, axis=1) for name, parts in tables.items()}

    @property
    def residuals(self) -> Floats:
        """Observed less fitted, with the group effects, for the rows used, in the data's order."""
        return self.design.restore_row_order(self.design.y) - self.predict()

    def predict(self, data: Any = None, *, population: bool = False) -> Floats:
        """The fitted mean for a table of new rows; by default, for the rows used.

        A row from a fitted group gets that group's effects. One from a new group, or with no group
        given, gets the population mean, as every row does with ``population=True``.
        """
        design = self.design
        table = design.sample.table if data is None else coerce_table(data)
        mean = design.encoder(table) @ self.coefficients
        for term, effects in () if population else zip(design.terms, self.effects, strict=True):
            group = term.grouping.codes if data is None else term.grouping.find_groups(table)
            known = group >= 0
            if known.any():
                z = term.encode(table[known])
                mean[known] += np.einsum("ni,ni->n", z, effects[group[known]])
        return design.restore_row_order(mean) if data is None else mean

    def _iterate_covariance_factors(self) -> Iterator[tuple[RandomTerm, Floats]]:
        """Each term, with an F such that F F' is its covariance matrix in the user's units."""
        for term, root in zip(self.design.terms, self.roots, strict=True):
            yield term, self.sigma * term.to_user_units @ root


def fit_mixed(formula: str, data: pd.DataFrame, *, reml: bool = True) -> MixedFit:
    """Fit a linear mixed model, with normal group effects and independent normal errors.

    Random terms are written as in lme4 (Bates, Mächler, Bolker and Walker 2015): ``(1 | id)`` for
    intercepts, ``(time | id)`` for correlated intercepts and slopes, ``(time || id)`` for
    uncorrelated ones, ``(1 | site/id)`` for nested groups and ``(1 | id) + (1 | item)`` for crossed
    ones. ``hinge(time, 5)`` is a change of slope at a known knot, in either part. Group labels are
    names, even if they are numbers. Uncorrelated effects, unlike correlated ones, make a model that
    depends on where ``time`` is zero.

    Intervals and p-values for the fixed effects use Satterthwaite's degrees of freedom, as in
    lmerTest (Kuznetsova, Brockhoff and Christensen 2017). They assume the model's own errors;
    :func:`bootstrap_test` allows for serial correlation and unequal variances.

    Args:
        reml: Maximise the restricted likelihood, whose variances are less biased. Use ``False``,
            for maximum likelihood, to compare models whose fixed effects differ.

    >>> import analysis_lib as al
    >>> growth = al.load_dataset("growth")
    >>> fit = al.fit_mixed("response ~ time * cov + (time || subject)", growth, reml=False)
    >>> round(fit.loglik, 3), fit.singular
    (-77.568, False)
    """
    if not isinstance(reml, bool | np.bool_):
        raise InputError(f"reml must be True or False, not {reml!r}.")
    table = coerce_table(data)
    model = parse_mixed(formula, table.columns.tolist())
    return fit_mixed_design(
        build_mixed_design(model, select_sample(table, [model])), reml=bool(reml)
    )


def fit_mixed_design(design: MixedDesign, *, reml: bool) -> MixedFit:
    """Fit an encoded model, as a stack of one."""
    projection = design.projection
    n, p = projection.basis.shape
    layout = build_layout(design.terms, projection.basis)
    products = layout.compute_products(design.y[:, None, None])
    require_identifiable(design, layout, products)
    weights = get_pivot_weights(n, p, reml)
    optimum, multimodal = minimize_multistart(layout, products, weights)
    require_finite_variances(design, optimum.psi)

    psi, roots, singular = optimum.psi[0].copy(), [], False
    for block in layout.blocks:
        variances, axes = np.linalg.eigh(psi[block, block])
        variances[variances < ZERO_VARIANCE + 1e-14 * variances[-1]] = 0
        singular |= bool(variances[0] == 0)
        roots.append(axes * np.sqrt(variances) @ axes.T)
        psi[block, block] = roots[-1] @ roots[-1]

    at = evaluate_deviance(layout, products, psi[None], weights, all_columns=True)
    whitener = at.whitener[0]
    length, df = 1 / whitener[p, p], float(weights[p])
    sigma = float(length / math.sqrt(df))
    correction = projection.inverse @ whitener[p, :p] * length
    # REML's likelihood depends on the scale of X, and is quoted for the user's columns.
    rescaling = design.log_gram_determinant * reml
    scores = [*at.primary_scores, *[at.secondary_scores] * len(layout.group_indices)]
    scores = [
        s.ravel()[group_indices] * length
        for s, group_indices in zip(scores, layout.group_indices, strict=False)
    ]
    contrasts = projection.inverse @ whitener[:p, :p].T
    return MixedFit(
        design=design,
        reml=reml,
        loglik=float(-(at.deviance[0] + rescaling + df * (1 + math.log(2 * math.pi / df))) / 2),
        sigma=sigma,
        coefficients=projection.solve_coefficients(design.y) - correction,
        standard_errors=sigma * np.sqrt(sum_squares(contrasts)),
        satterthwaite_df=compute_satterthwaite_df(layout, at, psi, contrasts, df),
        psi=psi,
        roots=tuple(roots),
        effects=tuple(np.transpose(scores[block]) @ psi[block, block] for block in layout.blocks),
        singular=singular,
        multimodal=bool(multimodal[0]),
    )
