"""How often the mixed-model optimiser's shortcuts miss a minimum that one of its starts reaches.

The shortcuts are Fisher scoring, the merging of starts, and the audit that decides whether refits
get all starts. The designs are chosen to be multimodal: few subjects, very unequal sizes and
small variances.
"""

import numpy as np
import pandas as pd

import analysis_lib as al
from analysis_lib.core.parallel import Workers, run_jobs
from analysis_lib.inference.model_tests.model_pair import Refitter
from analysis_lib.models.mixed.cross_products import build_layout
from analysis_lib.models.mixed.likelihood import get_pivot_weights
from analysis_lib.models.mixed.optimiser import (
    generate_starts,
    minimize_multistart,
    minimize_newton,
)

_RANDOM_PARTS = ("(1 | id)", "(time || id)", "(time | id)", "(1 | id) + (1 | item)")
_MAX_ROWS_BY_SUBJECT_COUNT = {6: 20, 9: 8, 16: 12}
_RESAMPLES = 800


def study(workers: Workers) -> pd.DataFrame:
    cells = [(random, count) for random in _RANDOM_PARTS for count in _MAX_ROWS_BY_SUBJECT_COUNT]
    return pd.DataFrame(run_jobs(_count_missed_minima, cells, workers))


def _count_missed_minima(cell: tuple[str, int]) -> dict[str, object]:
    random, subject_count = cell
    rng = np.random.default_rng([_RANDOM_PARTS.index(random), subject_count])
    sizes = np.geomspace(1, _MAX_ROWS_BY_SUBJECT_COUNT[subject_count], subject_count)
    subject = np.repeat(np.arange(subject_count), sizes.round().astype(int))
    n = len(subject)
    time = rng.normal(size=subject_count)[subject] + rng.normal(size=n)
    level, slope = rng.normal(size=(2, subject_count, _RESAMPLES + 1))[:, subject]
    y = 0.7 * level + 0.3 * slope * time[:, None] + rng.normal(size=level.shape)
    columns = {"id": subject, "item": rng.integers(0, 4, n), "time": time, "trt": subject % 2}
    fit = al.fit_mixed(f"y ~ time + trt + {random}", columns | {"y": y[:, 0]}, reml=False)

    layout = build_layout(fit.design.terms, fit.projection.basis)
    responses = y[fit.design.rows, None, 1:]
    products, weights = layout.compute_products(responses), get_pivot_weights(n, 3, reml=False)
    by_start = [
        minimize_newton(
            layout, products, weights, np.tile(start, (_RESAMPLES, 1, 1)), scoring_steps=0
        ).deviance
        for start in generate_starts(layout)
    ]
    threshold = np.min(by_start, axis=0) + 1e-4
    merged = minimize_multistart(layout, products, weights)[0].deviance
    refitted = Refitter.from_fit(fit, layout).compute_deviance(responses)
    return {
        "random": random,
        "subjects": subject_count,
        "resamples": _RESAMPLES,
        "multimodal": int((np.max(by_start, axis=0) > threshold).sum()),
        "missed_by_fit": int((merged > threshold).sum()),
        "missed_by_refit": int((refitted > threshold).sum()),
        "max_excess": float(max(0, (np.maximum(merged, refitted) - threshold).max())),
    }
