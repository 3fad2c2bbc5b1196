"""Permutation tests for mixed models: Mouksassi (2025), on eight simulated subjects."""

from collections.abc import Iterator

import numpy as np

from ..data.datasets import load_dataset
from ..inference.comparison import compare
from ..inference.model_tests.permutation import permutation_test
from ..inference.monte_carlo import compute_monte_carlo_error
from ..models.mixed.fit import fit_mixed
from .entry import Entry

_FIXED = ("time", "time + cov", "time + time:cov", "time * cov")
_MODELS = [f"response ~ {fixed} + (1 | subject) + (0 + time | subject)" for fixed in _FIXED]
_PUBLISHED_RESAMPLE_COUNT = 1_000


def compute_entries() -> Iterator[Entry]:
    growth = load_dataset("growth")
    fits = [fit_mixed(model, growth, reml=False) for model in _MODELS]
    for number, loglik in enumerate(["-96.54292", "-90.71743", "-83.39519", "-77.56794"]):
        yield Entry(f"Model {number}: log-likelihood", loglik, fits[number].loglik)
    rounded_twice = "The printed log-likelihood gives 193.4349, which was rounded twice."
    yield Entry("Model 1: AIC", "193.44", fits[1].aic, 0.0005, rounded_twice)
    yield Entry("Model 2: AIC", "178.79", fits[2].aic)
    yield Entry("Model 3: AIC", "169.14", fits[3].aic)
    for number, bic in enumerate(["208.30", "193.65", "186.48"], start=1):
        yield Entry(f"Model {number}: BIC", bic, fits[number].bic)

    nested = compare(fits[2], fits[3]).iloc[1]
    yield Entry("Model 3 against 2: chi-squared", "11.655", nested["chi2"])
    yield Entry("Model 3 against 2: p", "0.0006405", nested["pvalue"])

    exact = permutation_test(_MODELS[1], _MODELS[2], growth, permute="cov")
    ordered = np.sort(exact.null_distribution)
    last_digit = "Ours is 14.6444855, which differs in the last digit, as optimisers do."
    yield Entry("Model 2 against 1: statistic", "14.64448", exact.statistic, 1e-6, last_digit)
    yield Entry("Distinct assignments", "28", exact.n_resamples)
    yield Entry("Exact permutation p", "0.0357", exact.pvalue)
    yield Entry("Next largest statistic", "1.24709", ordered[-2], in_source=False)
    yield Entry("Smallest statistic", "-2.84946", ordered[0], in_source=False)

    sampled = permutation_test(
        _MODELS[1], _MODELS[2], growth, permute="cov", exhaustive=False, rng=1
    )
    yield Entry(
        "Permutation p from random shuffles",
        "0.03",
        sampled.pvalue,
        3 * compute_monte_carlo_error(exact.pvalue, _PUBLISHED_RESAMPLE_COUNT),
        "The source drew 1,000 shuffles: three Monte Carlo standard errors are allowed. We also "
        "count the observed assignment as one more shuffle.",
    )

    no_slope = fit_mixed("response ~ time * cov + (1 | subject)", growth, reml=False)
    statistic = 2 * (fits[3].loglik - no_slope.loglik)
    yield Entry("Random slope in model 3: statistic", "216.452", statistic, in_source=False)
