"""Is the simpler of two models enough? One test to report, and the tests that assume more."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import pandas as pd

from ..core.errors import InputError, check_flag
from ..core.parallel import Workers
from ..core.result import Result
from ..data.columns import coerce_table
from ..data.encoding import is_category_code
from ..inference.model_tests.bootstrap import run_bootstrap_test
from ..inference.model_tests.default_test import robust_model_test
from ..inference.model_tests.hypothesis import has_untested_differences
from ..inference.model_tests.model_pair import ModelTest
from ..inference.model_tests.permutation import permutation_test
from ..inference.monte_carlo import Seed, resolve_seed
from ..models.mixed.fit import MixedFit, fit_mixed_design
from ..models.mixed.syntax import parse_mixed
from .verdict import LEVEL

_MAX_SECONDARY_RESAMPLES = 1999  # enough to resolve p < 0.001, the smallest value that is printed
_TEST_KEYS = (
    *("method", "null_hypothesis", "statistic", "pvalue", "naive_pvalue", "smallest_pvalue"),
    *("exact", "n_resamples"),
)


@dataclass(frozen=True, repr=False, eq=False)
class ModelComparison(Result):
    """The test of two models that the design calls for, and what may be concluded from it."""

    test: ModelTest
    """The test to report."""
    secondary_tests: dict[str, ModelTest]
    """Tests that assume more: ``"row_permutation"`` and ``"parametric_bootstrap"``, where run."""
    permutation_error: str | None
    """Why the column ``permute`` could not be permuted, if it could not."""
    coded_columns: tuple[str, ...]
    """The columns of whole numbers that were fitted as categories, with no ``C()`` to say so."""

    JSON_MEMBERS = (
        "n",
        "n_dropped",
        "null",
        "alternative",
        "coded_columns",
        "verdict",
        "estimates",
    )
    OTHER_MEMBERS = ("test", "secondary_tests", "permutation_error", "claim", "caveats", "reml_fit")

    @property
    def n(self) -> int:
        """Rows used."""
        return self.test.nobs

    @property
    def n_dropped(self) -> int:
        """Rows left out because either model lacked a value."""
        return self.test.n_dropped

    @property
    def null(self) -> str:
        """The null model's formula."""
        return self.test.null

    @property
    def alternative(self) -> str:
        """The alternative's formula."""
        return self.test.alternative

    @property
    def estimates(self) -> pd.DataFrame:
        """The alternative's fixed effects, fitted by REML, as in ``MixedFit.estimates``."""
        return self.reml_fit.estimates

    @cached_property
    def reml_fit(self) -> MixedFit:
        """The alternative refitted by REML: with few groups, ML's intervals are too narrow."""
        return fit_mixed_design(self.test.alternative_fit.design, reml=True)

    @property
    def is_rejected(self) -> bool:
        return self.test.pvalue <= LEVEL

    @property
    def verdict(self) -> str:
        """``"rejected"`` or ``"not rejected"``: the null hypothesis, at the 5% level."""
        return "rejected" if self.is_rejected else "not rejected"

    @property
    def claim(self) -> str:
        """The name of the statement that a small p-value supports, such as ``"association"``."""
        test = self.test
        if test.scheme is not None:
            is_unjudged = self._is_permuted_column_in_null and not self.is_rejected
            return "better_description" if is_unjudged else "association"
        if test.pair.same_random_part:
            return "mean_differs"
        if test.safeguard is not None:
            return "slopes_needed" if test.pair.same_fixed_part else "terms_needed"
        return "normal_model_false" if test.is_parametric else "groups_dependent"

    @property
    def caveats(self) -> list[str]:
        """The names of the limits on that claim, such as ``"cannot_reach_significance"``."""
        test, claim, rejected = self.test, self.claim, self.is_rejected
        scheme, safeguard = test.scheme, test.safeguard
        conditions = {
            "model_not_identified": rejected and self._is_permuted_column_in_null,
            "shared_effect_untested": claim == "better_description",
            "other_terms_untested": scheme and has_untested_differences(test.pair, scheme.column),
            "errors_may_be_cause": rejected and claim == "normal_model_false",
            "serial_correlation_may_be_cause": rejected
            and (claim == "groups_dependent" or (safeguard and safeguard.time is None)),
            "slopes_not_excluded": not rejected and test.resampled_pvalue <= LEVEL,
            "cannot_reach_significance": test.smallest_pvalue > LEVEL,
            "smallest_pvalue_reached": rejected
            and test.exact
            and test.pvalue == test.smallest_pvalue,
        }
        return [name for name, holds in conditions.items() if holds]

    @property
    def _is_permuted_column_in_null(self) -> bool:
        scheme = self.test.scheme
        return scheme is not None and scheme.column in self.test.null_fit.design.formula.columns

    def to_dict(self) -> dict[str, Any]:
        """The result as strict JSON values, with the reported test's method and p-values."""
        test = self.test.to_dict()
        return super().to_dict() | {key: test[key] for key in _TEST_KEYS}


def analyse_model_pair(
    null: str,
    alternative: str,
    data: pd.DataFrame,
    *,
    permute: str | None = None,
    numeric_treatment: bool = False,
    n_resamples: int = 9999,
    rng: Seed = None,
    workers: Workers = 1,
) -> ModelComparison:
    """Compare two models for a report: the test, its verdict, and the limits of that verdict.

    The reported test is :func:`robust_model_test`, whose arguments these are. Tests that assume
    more are run for reference, and never change the verdict.

    A column of a few whole numbers that is constant within the groups of a random term, such as a
    diet or a block, is fitted as categories, unless ``numeric_treatment`` is true or a formula
    computes with it, as in ``I(dose)``.

    >>> import analysis_lib as al
    >>> growth = al.load_dataset("growth")
    >>> formulas = al.profile_formulas(growth, "response", "time", "subject", "cov")
    >>> al.analyse_model_pair(*formulas, growth, permute="cov", n_resamples=99, rng=0).verdict
    'rejected'
    """
    data, coded = coerce_table(data), []
    if not check_flag("numeric_treatment", numeric_treatment):
        coded = _find_coded_columns([null, alternative], data)
        data = data.astype(dict.fromkeys(coded, "category"))
    options: dict[str, Any] = {"rng": resolve_seed(rng), "workers": workers}
    test = robust_model_test(
        null, alternative, data, permute=permute, n_resamples=n_resamples, **options
    )
    secondary_tests, permutation_error = {}, None
    if permute is not None and test.scheme is None:
        try:
            secondary_tests["row_permutation"] = permutation_test(
                null, alternative, data, permute=permute, n_resamples=n_resamples, **options
            )
        except InputError as error:
            permutation_error = str(error)
    if test.method != "parametric bootstrap":
        secondary_tests["parametric_bootstrap"] = run_bootstrap_test(
            test.pair, "normal", min(n_resamples, _MAX_SECONDARY_RESAMPLES), **options
        )
    return ModelComparison(test, secondary_tests, permutation_error, tuple(map(str, coded)))


def _find_coded_columns(formulas: list[str], table: pd.DataFrame) -> list[Hashable]:
    """The plain fixed-effect columns that give each group of a random term one category code."""
    models = [parse_mixed(formula, table.columns.tolist()) for formula in formulas]
    columns = dict.fromkeys(column for model in models for column in model.fixed.columns)
    excluded = {c for model in models for c in (*model.response.columns, *model.slope_columns)}
    for fixed in (model.fixed for model in models):
        expressions = {factor.expr for term in fixed.terms for factor in term.factors}
        computed = " ".join(expressions - set(fixed.aliases))
        excluded.update(column for alias, column in fixed.aliases.items() if alias in computed)
    groupings = [list(part.grouping) for model in models for part in model.random]

    def is_coded(column: Hashable) -> bool:
        splits = (table.groupby(keys, observed=True)[cast(str, column)] for keys in groupings)
        return any(s.nunique().max() == 1 and is_category_code(s.first()) for s in splits)

    return [column for column in columns if column not in excluded and is_coded(column)]
