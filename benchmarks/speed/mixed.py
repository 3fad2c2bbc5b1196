"""Mixed models: one fit, and each of many refits, beside lme4, lme-python and statsmodels."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import analysis_lib as al
from analysis_lib.inference.model_tests.model_pair import Refitter
from analysis_lib.models.mixed.cross_products import build_layout

from ..harness import (
    MISSING,
    Timing,
    has_python,
    has_r,
    measure_megabytes,
    measure_time,
    measure_time_in_r,
    require_agreement,
)

SLOPES = "y ~ time * trt + (time | id)"
_RESAMPLES = 9_999
_PEER_REFITS = 10


def simulate_subjects(subjects: int, items: int = 20, slope_sd: float = 0.5) -> pd.DataFrame:
    """Five to fifteen rows a subject at uneven times, with ten subjects to a site."""
    rng = np.random.default_rng(subjects)
    subject = np.repeat(np.arange(subjects), rng.integers(5, 16, subjects))
    n = len(subject)
    time, item, site = rng.uniform(0, 10, n), rng.integers(0, items, n), subject // 10
    level, slope = (rng.normal(size=(subjects, 2)) @ [[2, slope_sd / 3], [0, slope_sd]])[subject].T
    y = level + (1 + slope) * time + rng.normal(size=subjects)[site] + rng.normal(size=n)
    y += rng.normal(0, 0.5, items)[item]
    columns = {"id": subject, "site": site, "item": item, "time": time, "trt": subject % 2}
    return pd.DataFrame(columns | {"y": y})


def _simulate_balanced_visits() -> pd.DataFrame:
    """Twenty-seven subjects measured at the same four ages, with random intercepts and slopes."""
    rng = np.random.default_rng(0)
    subject, visit = np.divmod(np.arange(108), 4)
    level, slope = rng.normal(size=(2, 27))[:, subject]
    y = 1.8 * level + (0.66 + 0.2 * slope) * (2 * visit - 3) + rng.normal(0, 1.3, 108)
    return pd.DataFrame({"id": subject, "time": 8 + 2 * visit, "trt": subject % 2, "y": y})


def measure_timings() -> Iterator[Timing]:
    names = {"response": "y", "subject": "id", "cov": "trt"}
    growth = al.load_dataset("growth").rename(columns=names)
    uncorrelated = "y ~ time * trt + (1 | id) + (0 + time | id)"
    yield from _time_refits("the growth data", uncorrelated, growth)
    yield from _time_refits("60 unbalanced subjects", SLOPES, simulate_subjects(60))
    yield from _time_refits(
        "60 subjects, no slope variance", SLOPES, simulate_subjects(60, slope_sd=0)
    )
    yield from _time_refits(
        "12 subjects, no slope variance", SLOPES, simulate_subjects(12, slope_sd=0)
    )
    yield from _time_refits("500 unbalanced subjects", SLOPES, simulate_subjects(500))

    yield from _time_refits("27 subjects of 4 rows", SLOPES, _simulate_balanced_visits(), 500)

    nested, crossed = "y ~ time + trt + (1 | site/id)", "y ~ time + (1 | id) + (1 | item)"
    yield _time_single_fit("the growth data", uncorrelated, growth, 3)
    yield _time_single_fit("60 subjects in 6 sites", nested, simulate_subjects(60), 3)
    yield _time_single_fit("60 subjects crossed with 20 items", crossed, simulate_subjects(60), 3)
    yield _time_single_fit(
        "1,000 subjects crossed with 300 items", crossed, simulate_subjects(1_000, 300), 2
    )
    yield _time_single_fit("10,000 subjects in 1,000 sites", nested, simulate_subjects(10_000))
    smaller = _time_single_fit("10,000 rows in 1,000 groups", SLOPES, simulate_subjects(1_000))
    larger = _time_single_fit("100,000 rows in 10,000 groups", SLOPES, simulate_subjects(10_000))
    yield from (smaller, larger)
    yield Timing(larger.job, larger.ours, "a tenth of the rows", smaller.ours, target=1 / 12)


def _time_refits(
    name: str, formula: str, table: pd.DataFrame, statsmodels_target: float | None = None
) -> Iterator[Timing]:
    """Ours is half of a whole test's time a resample, with its set-up and its random numbers."""
    fit = al.fit_mixed(formula, table, reml=False)
    rng = np.random.default_rng(0)
    responses = rng.normal(fit.predict(), fit.sigma, (_PEER_REFITS, len(table)))
    refitter = Refitter.from_fit(fit, build_layout(fit.design.terms, fit.projection.basis))
    deviance = refitter.compute_deviance(responses.T[fit.design.sample.rows, None])
    ours = -(deviance + fit.nobs * (1 + np.log(2 * np.pi / fit.nobs))) / 2
    peers: dict[str, tuple[float, float, list[float] | None]] = {
        "lme-python, prepared once": (10, *_time_lme_python_refits(formula, table, responses)),
        "lme4's refit": (50, *_time_lme4_refits(formula, table, responses)),
    }
    if statsmodels_target:
        peers["statsmodels"] = (statsmodels_target, *_time_statsmodels_refits(table, responses))
    count = _RESAMPLES if len(table) < 100 else 1_999
    null = formula.replace("time * trt", "time + trt")
    tests = {
        "bootstrap": partial(al.bootstrap_test, errors="normal"),
        "permutation": partial(al.permutation_test, permute="trt", exhaustive=False),
    }
    for kind, test in tests.items():
        run = partial(test, null, formula, table, n_resamples=count, rng=1)
        job, each = f"Each {kind} refit, {name}", measure_time(run)[0] / (2 * count)
        megabytes = measure_megabytes(partial(run, n_resamples=999))
        for peer, (target, seconds, theirs) in peers.items():
            require_agreement(theirs is None or _is_loglik_no_lower(ours, np.array(theirs)), job)
            yield Timing(job, each, peer, seconds / _PEER_REFITS, target, megabytes)


def _time_lme_python_refits(
    formula: str, table: pd.DataFrame, responses: np.ndarray
) -> tuple[float, list[float] | None]:
    if not has_python("lme_python"):
        return MISSING, None
    import lme_python
    import polars

    columns = {name: table[name].to_numpy(dtype=float) for name in ("y", "time", "trt")}
    frame = polars.DataFrame(columns | {"id": table["id"].astype(str).tolist()})
    prepared, lists = lme_python.prepare_lmer(formula, frame), responses.tolist()
    return measure_time(lambda: [prepared.fit(y=y, reml=False).log_likelihood for y in lists])


def _time_statsmodels_refits(
    table: pd.DataFrame, responses: np.ndarray
) -> tuple[float, list[float]]:
    """The model ``SLOPES``, from arrays that are built once."""
    from statsmodels.regression.mixed_linear_model import MixedLM

    time, treatment = table["time"], table["trt"]
    x = np.column_stack([np.ones(len(table)), time, treatment, time * treatment])
    with warnings.catch_warnings(action="ignore"):
        return measure_time(
            lambda: [MixedLM(y, x, table["id"], x[:, :2]).fit(reml=False).llf for y in responses]
        )


def _time_lme4_refits(
    formula: str, table: pd.DataFrame, responses: np.ndarray
) -> tuple[float, list[float] | None]:
    if not has_r("lme4"):
        return MISSING, None
    return measure_time_in_r(
        f'library(lme4); fit <- lmer({formula}, d, REML = FALSE); ys <- d[grep("^new", names(d))]',
        "unname(sapply(ys, function(y) as.numeric(logLik(refit(fit, y)))))",
        table.join(pd.DataFrame(responses.T).add_prefix("new")),
        budget=0.5,
    )


def _time_single_fit(name: str, formula: str, table: pd.DataFrame, target: float = 1) -> Timing:
    job, fit = f"One fit, {name}", partial(al.fit_mixed, formula, table)
    (ours, result), theirs = measure_time(fit), MISSING
    if has_r("lme4"):
        theirs, loglik = measure_time_in_r("library(lme4)", f"logLik(lmer({formula}, d))[1]", table)
        require_agreement(_is_loglik_no_lower(result.loglik, loglik), job)
    return Timing(job, ours, "lme4", theirs, target, measure_megabytes(fit), most_megabytes=1_000)


def _is_loglik_no_lower(ours: np.ndarray | float, theirs: np.ndarray | float) -> bool:
    """The peers sometimes stop short near a boundary, but should agree as a rule."""
    excess = np.subtract(ours, theirs)
    return bool(excess.min() > -1e-5 and np.quantile(excess, 0.25) < 1e-2)
