"""Select the test of two models that assumes least about the errors."""

from contextlib import suppress
from typing import Any, cast

import pandas as pd

from ...core.errors import InputError
from ...core.parallel import Workers
from ...data.columns import coerce_table, find_column
from ...data.formula import quote_name
from ...models.known_knots import fit_piecewise
from ...models.linear import PiecewiseFit
from ...models.mixed.syntax import split_formula
from ..changes.nested import robust_f_test
from ..diagnostics import check_residuals
from ..monte_carlo import Seed
from .bootstrap import run_bootstrap_test
from .hypothesis import plan_permutation_test
from .model_pair import ModelPair, ModelTest, fit_model_pair
from .permutation import run_permutation_test
from .permutation_schemes import NoValidPermutationError


def robust_model_test(
    null: str,
    alternative: str,
    data: pd.DataFrame,
    *,
    permute: str | None = None,
    n_resamples: int = 9999,
    rng: Seed = None,
    workers: Workers = 1,
) -> ModelTest:
    """Test two models by the safest method that the design allows.

    The first of these that applies is run. The p-values play no part in the choice.

    1. :func:`permutation_test`, if ``permute`` can be shuffled between whole groups. A shuffle of
       single rows is passed over, because serial correlation or uneven spread can defeat it.
    2. :func:`robust_f_test`, with its own statistic, for nested ordinary regressions. It takes the
       rows as a series in whichever predictor shows the most serial correlation.
    3. :func:`bootstrap_test` with its default errors.

    >>> import analysis_lib as al
    >>> growth = al.load_dataset("growth")
    >>> flat, sloped = "response ~ (time | subject)", "response ~ time + (time | subject)"
    >>> al.robust_model_test(flat, sloped, growth, permute="time", n_resamples=99, rng=0).method
    'wild bootstrap'
    """
    pair, table = fit_model_pair(null, alternative, data), coerce_table(data)
    options: dict[str, Any] = {"n_resamples": n_resamples, "rng": rng, "workers": workers}
    if permute is not None:
        with suppress(NoValidPermutationError):
            scheme = plan_permutation_test(pair, find_column(permute, table.columns))
            if scheme.between:
                return run_permutation_test(pair, scheme, exhaustive=True, **options)
    if series := _fit_as_series(pair, table):
        # Of the smaller fit it needs only the columns, so one with no slope at all will do.
        test = robust_f_test(cast(PiecewiseFit, pair.null), series, **options)
        hypothesis = (
            f"The model {null!r} gives the right mean, with errors that may be uneven in spread "
            f"and serially correlated in {series.axis.name!r}."
        )
        method = "autoregressive bootstrap"
        return ModelTest(pair, method, hypothesis, test.statistic, test.null_distribution)
    return run_bootstrap_test(pair, "auto", **options)


def _fit_as_series(pair: ModelPair, table: pd.DataFrame) -> PiecewiseFit | None:
    """The alternative as a line, if it is an ordinary regression along some ordered predictor."""
    design = pair.alternative.design
    if design.terms or not pair.nested:
        return None
    rows, lines = table.iloc[sorted(design.sample.rows)], []
    formula = design.formula
    response, terms = split_formula(formula.text)
    columns = sorted(quote_name(column) for column in formula.fixed.columns)
    for right in [*(f"{column} + {terms}" for column in columns), terms]:
        # It fails where the first predictor is a category, or there is no intercept.
        with suppress(InputError):
            line = fit_piecewise(f"{response} ~ {right}", rows, knots=[])
            if line.n_params == pair.alternative.n_params and len(set(line.design.x)) > 2:
                lines.append(line)
    return min(lines, key=_compute_independence_pvalue, default=None)


def _compute_independence_pvalue(line: PiecewiseFit) -> float:
    """The least p-value of the checks that errors at the same or at nearby x are unrelated."""
    dependence = ("serial correlation", "errors shared at the same x")
    return min(
        (c.pvalue for c in check_residuals(line).checks if c.problem in dependence), default=1
    )
