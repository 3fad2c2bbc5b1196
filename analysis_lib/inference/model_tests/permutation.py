"""Compare two models by permuting a predictor and refitting both."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from ...core.arrays import Floats, Ints
from ...core.errors import check_count
from ...core.limits import MAX_RESAMPLES
from ...core.parallel import Workers, run_jobs, show_progress
from ...data.columns import coerce_table, find_column
from ...models.least_squares import factorise_matrix
from ...models.mixed.cross_products import build_layout
from ...models.mixed.design import MixedDesign
from ...models.mixed.fit import MixedFit
from ..monte_carlo import Seed, draw_resamples, get_batch_size, resolve_seed
from .hypothesis import describe_null_hypothesis, plan_permutation_test, split_columns
from .model_pair import ModelPair, ModelTest, Refitter, fit_model_pair
from .permutation_schemes import PermutationScheme

_MAX_LOOKUP_ELEMENTS = 2**22
_MAX_MULTISTART_ASSIGNMENTS = 500


def permutation_test(
    null: str,
    alternative: str,
    data: pd.DataFrame,
    *,
    permute: str,
    exhaustive: bool = True,
    n_resamples: int = 9999,
    rng: Seed = None,
    workers: Workers = 1,
) -> ModelTest:
    """Test whether the column ``permute`` has anything to do with the response.

    The statistic is the likelihood ratio of two formulas, nested or not, mixed or not, fitted by
    maximum likelihood to the rows that both can use. Its null distribution comes from shuffling
    ``permute``: between whole groups if it is constant in each, otherwise between the rows of a
    group, and always within any higher level. If it was assigned at random in that way, the test is
    exact whatever the errors are like (Ernst 2004). The hypothesis is that ``permute`` does nothing
    at all, which is not that ``null`` is true: :func:`bootstrap_test` tests that, and serves for
    the designs that allow no shuffle.

    Args:
        exhaustive: Try every distinct assignment once, if there are at most ``n_resamples``.

    >>> import analysis_lib as al
    >>> test = al.permutation_test(
    ...     "response ~ time + cov + (time || subject)",
    ...     "response ~ time + time:cov + (time || subject)",
    ...     al.load_dataset("growth"),
    ...     permute="cov",
    ... )
    >>> round(test.statistic, 3), test.exact, test.pvalue == 1 / 28
    (14.644, True, True)
    """
    pair = fit_model_pair(null, alternative, data)
    scheme = plan_permutation_test(pair, find_column(permute, coerce_table(data).columns))
    return run_permutation_test(pair, scheme, exhaustive, n_resamples, rng, workers)


def run_permutation_test(
    pair: ModelPair,
    scheme: PermutationScheme,
    exhaustive: bool,
    n_resamples: int,
    rng: Seed,
    workers: Workers,
) -> ModelTest:
    """:func:`permutation_test`, for models that are already fitted."""
    n_resamples, seed = check_count("n_resamples", n_resamples, 1, MAX_RESAMPLES), resolve_seed(rng)
    hypothesis = describe_null_hypothesis(pair, scheme)
    total = scheme.count if exhaustive and (scheme.count or np.inf) <= n_resamples else None
    models = [_build_permuted_model(fit, scheme, total) for fit in (pair.null, pair.alternative)]
    width = max(model.refitter.width for model in models)

    def compute_statistics(assigned: Ints) -> Floats:
        return models[0].compute_deviance(assigned) - models[1].compute_deviance(assigned)

    if total:
        values = _enumerate_statistics(
            lambda numbers: compute_statistics(scheme.unrank_assignments(numbers)),
            total,
            width,
            workers,
        )
    else:
        values = draw_resamples(
            lambda rng, size: compute_statistics(scheme.draw_assignments(rng, size)),
            n_resamples,
            width=width,
            rng=seed,
            workers=workers,
            description="Shuffling",
        )
    return ModelTest(
        pair,
        "permutation",
        hypothesis,
        pair.statistic,
        pair.snap_ties(values),
        bool(total),
        scheme,
    )


@dataclass(frozen=True)
class _PermutedModel:
    refitter: Refitter
    columns: Callable[[Ints], Floats] | None
    """From (n, B) values of the shuffled column to the (n, B, columns) of X that it changes."""
    unit: Ints
    y: Floats

    def compute_deviance(self, assigned: Ints) -> Floats:
        if self.columns is None:
            return self.refitter.compute_deviance(self.y[:, None, None])
        columns = self.columns(assigned.T[self.unit])
        varying = np.empty((len(self.y), columns.shape[2] + 1, len(assigned)))
        varying[:, :-1], varying[:, -1] = columns.mT, self.y[:, None]
        return self.refitter.compute_deviance(varying)


def _build_permuted_model(
    fit: MixedFit, scheme: PermutationScheme, assignment_count: int | None
) -> _PermutedModel:
    design, n, levels = fit.design, fit.nobs, len(scheme.values)
    x, is_permuted = split_columns(design, scheme.column)
    order, fixed_count = np.argsort(is_permuted, kind="stable"), np.count_nonzero(~is_permuted)
    projection = factorise_matrix(x[:, order], [design.encoder.names[i] for i in order])
    refitter = Refitter.from_fit(fit, build_layout(design.terms, projection.basis[:, :fixed_count]))
    if assignment_count:
        # An exact test has no Monte Carlo error to absorb a missed minimum.
        start = refitter.start if assignment_count > _MAX_MULTISTART_ASSIGNMENTS else None
        refitter = replace(refitter, start=start, audit_all=True)
    # The transform that orthonormalises the observed columns keeps the permuted ones well scaled.
    columns = partial(
        _encode_permuted_columns,
        design,
        scheme,
        projection.inverse[np.argsort(order), fixed_count:],
    )
    if is_permuted.any() and x.size * levels <= _MAX_LOOKUP_ELEMENTS:
        lookup = columns(np.tile(np.arange(levels), (n, 1))).reshape(n * levels, -1)
        columns = partial(_look_up_columns, lookup, levels * np.arange(n)[:, None])
    return _PermutedModel(
        refitter,
        columns if is_permuted.any() else None,
        scheme.unit,
        design.y,
    )


def _encode_permuted_columns(
    design: MixedDesign, scheme: PermutationScheme, scaling: Floats, codes: Ints
) -> Floats:
    n, count = codes.shape
    table = design.sample.table[design.formula.fixed.columns].iloc[np.repeat(np.arange(n), count)]
    table[scheme.column] = scheme.values.array.take(codes.ravel())
    return (design.encoder(table) @ scaling).reshape(n, count, -1)


def _look_up_columns(lookup: Floats, starts: Ints, codes: Ints) -> Floats:
    return lookup.take(starts + codes, axis=0)


def _enumerate_statistics(
    statistics: Callable[[Ints], Floats], total: int, width: int, workers: Workers
) -> Floats:
    batch = get_batch_size(width)
    jobs = (np.arange(start, min(start + batch, total)) for start in range(0, total, batch))
    parts = []
    with (
        show_progress(total, "Shuffling") as bar,
        closing(run_jobs(statistics, jobs, workers)) as done,
    ):
        for part in done:
            parts.append(part)
            bar.update(len(part))
    return np.concatenate(parts)
