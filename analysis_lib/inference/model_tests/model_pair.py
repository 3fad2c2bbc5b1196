"""Two models fitted to the same rows, their refits, and the result."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ...core.arrays import Floats
from ...core.errors import InputError
from ...core.result import Result
from ...data.columns import coerce_table
from ...models.mixed.cross_products import Layout
from ...models.mixed.design import MixedDesign, RandomTerm, build_mixed_design, select_sample
from ...models.mixed.fit import MixedFit, fit_mixed_design
from ...models.mixed.likelihood import get_pivot_weights
from ...models.mixed.nesting import contains_span, is_random_part_nested, is_term_nested
from ...models.mixed.optimiser import refit_deviance
from ...models.mixed.syntax import parse_mixed
from ..monte_carlo import compute_monte_carlo_error, compute_resampled_pvalue, count_exceedances
from .permutation_schemes import PermutationScheme

_TIE_TOLERANCE = 1e-6  # ten times the optimiser's tolerance
_BATCH_FACTOR = 12  # Newton's method makes many small calls, which only a large batch amortises


@dataclass(frozen=True)
class ModelPair:
    """Two maximum-likelihood fits of the same rows."""

    null: MixedFit
    alternative: MixedFit

    @cached_property
    def nested(self) -> bool:
        return _is_special_case(self.null.design, self.alternative.design)

    @cached_property
    def same_fixed_part(self) -> bool:
        a, b = self.null.projection.basis, self.alternative.projection.basis
        return contains_span(a, b) and contains_span(b, a)

    @cached_property
    def same_random_part(self) -> bool:
        a, b = self.null.design, self.alternative.design
        return is_random_part_nested(a, b) and is_random_part_nested(b, a)

    @cached_property
    def added_terms(self) -> list[RandomTerm]:
        """The alternative's random terms that no term of the null model contains."""
        null_terms = self.null.design.terms
        return [t for t in self.alternative.design.terms if not is_term_nested(t, null_terms)]

    @property
    def statistic(self) -> float:
        return float(
            _snap_to_value(np.array(2 * (self.alternative.loglik - self.null.loglik)), 0.0)
        )

    def snap_ties(self, statistics: Floats) -> Floats:
        """Round statistics to zero or to the observed value, within the optimiser's tolerance."""
        return _snap_to_value(_snap_to_value(statistics, 0.0), self.statistic)


@dataclass(frozen=True)
class Refitter:
    """Refits one model to stacks of new columns, by maximum likelihood."""

    layout: Layout
    start: Floats | None
    audit_all: bool = False
    """As in ``refit_deviance``."""

    @classmethod
    def from_fit(cls, fit: MixedFit, layout: Layout) -> "Refitter":
        """Start from the fit's own optimum, unless its likelihood is multimodal."""
        return cls(layout, None if fit.multimodal else fit.psi)

    @property
    def width(self) -> int:
        """For the resampling driver."""
        return math.ceil(self.layout.element_count / _BATCH_FACTOR)

    def compute_deviance(self, varying: Floats) -> Floats:
        """Minus twice the log-likelihood of each of (n, columns, B), less a constant set by n."""
        n, p = self.layout.basis.shape
        weights = get_pivot_weights(n, p + varying.shape[1] - 1, reml=False)
        return refit_deviance(
            self.layout,
            self.layout.compute_products(varying),
            weights,
            self.start,
            audit_all=self.audit_all,
        )


@dataclass(frozen=True)
class Safeguard:
    """A large-sample test of random slopes, in which both models' errors may be heteroscedastic."""

    statistic: float
    pvalue: float
    time: str | None
    """The column along which they may also be serially correlated, if there is one."""


@dataclass(frozen=True, repr=False, eq=False)
class ModelTest(Result):
    """A likelihood-ratio test whose p-value comes from resampling."""

    pair: ModelPair
    method: str
    """``"permutation"``, or the kind of bootstrap."""
    null_hypothesis: str
    """What a small p-value is evidence against, in words."""
    statistic: float
    """Twice the alternative's log-likelihood less the null's."""
    null_distribution: Floats
    """The statistic in each resample."""
    exact: bool = False
    """Whether every distinct assignment was tried once, so that there is no Monte Carlo error."""
    scheme: PermutationScheme | None = None
    safeguard: Safeguard | None = None
    """A second test. Where there is one, ``pvalue`` is the larger of the two."""

    JSON_MEMBERS = (
        *("null", "alternative", "nobs", "n_dropped", "method", "null_hypothesis", "statistic"),
        *("pvalue", "resampled_pvalue", "mc_error", "smallest_pvalue", "exact", "n_resamples"),
        *("nested", "df", "naive_pvalue"),
    )
    OTHER_MEMBERS = (
        *("null_fit", "alternative_fit", "null_distribution", "assignments", "safeguard"),
        "safeguard_decides",
    )

    @property
    def null(self) -> str:
        """The null model's formula."""
        return self.null_fit.formula

    @property
    def alternative(self) -> str:
        """The alternative's formula."""
        return self.alternative_fit.formula

    @property
    def is_parametric(self) -> bool:
        """Whether the resamples have normal errors."""
        return self.method in ("parametric bootstrap", "safeguarded bootstrap")

    @property
    def null_fit(self) -> MixedFit:
        """The null model, fitted by maximum likelihood."""
        return self.pair.null

    @property
    def alternative_fit(self) -> MixedFit:
        """The alternative, fitted by maximum likelihood."""
        return self.pair.alternative

    @property
    def nested(self) -> bool:
        """Whether the null model is a special case of the alternative."""
        return self.pair.nested

    @property
    def pvalue(self) -> float:
        """The p-value to report."""
        return max(self.resampled_pvalue, self.safeguard.pvalue if self.safeguard else 0)

    @property
    def resampled_pvalue(self) -> float:
        """The same as ``pvalue``, unless there is a safeguard."""
        return compute_resampled_pvalue(
            self.null_distribution, self.statistic, enumerated=self.exact
        )

    @property
    def safeguard_decides(self) -> bool:
        """Whether ``pvalue`` is the safeguard's, and so not from the resamples."""
        return self.pvalue > self.resampled_pvalue

    @property
    def smallest_pvalue(self) -> float:
        """The p-value of the most extreme result that these resamples allow."""
        maximum = self.null_distribution.max()
        # Permutations and signs are discrete, so they can tie at the maximum. Normal draws cannot.
        finite = not self.is_parametric
        tied = (
            int(count_exceedances(self.null_distribution, maximum, _TIE_TOLERANCE)) if finite else 1
        )
        return tied / (self.n_resamples + (not self.exact))

    @property
    def df(self) -> int:
        """How many more parameters the alternative has."""
        return self.alternative_fit.n_params - self.null_fit.n_params

    @property
    def naive_pvalue(self) -> float:
        """The textbook chi-squared p-value. Models that are not nested have none (NaN)."""
        return float(special.chdtrc(self.df, self.pair.statistic)) if self.nested else math.nan

    @property
    def mc_error(self) -> float:
        """The Monte Carlo standard error of ``resampled_pvalue``."""
        return (
            0.0
            if self.exact
            else compute_monte_carlo_error(self.resampled_pvalue, self.n_resamples)
        )

    @property
    def n_resamples(self) -> int:
        """The number of resamples, or of assignments in an exact test."""
        return len(self.null_distribution)

    @property
    def nobs(self) -> int:
        """Rows used."""
        return self.null_fit.nobs

    @property
    def n_dropped(self) -> int:
        """Rows left out because either model lacked a value."""
        return self.null_fit.n_dropped

    @property
    def assignments(self) -> pd.DataFrame:
        """For an exact test: a row for each of ``null_distribution``, a column for each unit."""
        if self.scheme is None or not self.exact:
            raise InputError("Only an exact permutation test lists its assignments.")
        return self.scheme.tabulate_assignments(np.arange(self.n_resamples))


def fit_model_pair(null: str, alternative: str, data: Any) -> ModelPair:
    """Fit both formulas to the rows that both can use, and refuse a pair that cannot be tested."""
    table = coerce_table(data)
    formulas = [parse_mixed(formula, table.columns.tolist()) for formula in (null, alternative)]
    if formulas[0].response != formulas[1].response:
        raise InputError(
            f"{null!r} and {alternative!r} have different responses, so their likelihoods cannot "
            "be compared."
        )
    sample = select_sample(table, formulas)
    first, second = (build_mixed_design(formula, sample) for formula in formulas)
    pair = ModelPair(fit_mixed_design(first, reml=False), fit_mixed_design(second, reml=False))
    if _is_special_case(second, first):
        raise InputError(
            f"{null!r} and {alternative!r} are the same model, so there is nothing to test."
            if pair.nested
            else f"The null model {null!r} is larger than the alternative {alternative!r}, and "
            "contains it. Swap them: the simpler model comes first."
        )
    return pair


def _is_special_case(smaller: MixedDesign, larger: MixedDesign) -> bool:
    fixed_nested = contains_span(larger.projection.basis, smaller.projection.basis)
    return fixed_nested and is_random_part_nested(smaller, larger)


def _snap_to_value(statistics: Floats, value: float) -> Floats:
    return np.where(
        np.abs(statistics - value) <= _TIE_TOLERANCE * (1 + abs(value)), value, statistics
    )
