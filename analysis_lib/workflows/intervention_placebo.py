"""Repeat an intervention analysis at dates before the intervention."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from ..core.errors import InputError
from .intervention_model import InterventionModel, fit_intervention, get_min_side_count

MAX_PLACEBO_COUNT = 10
"""Neighbouring dates share most of their rows, so more of them would add little."""


def run_placebo_tests(model: InterventionModel, level: float) -> pd.DataFrame:
    """The changes at evenly spaced untreated dates, fitted to untreated rows alone.

    Each date has at least a third of the untreated series before it. Its follow-up is as long as
    the real one, up to a third of that series. A window needs two values of x for each coefficient,
    since fewer leave too few residuals to weigh the error models.
    """
    design, basis = model.fit.linearize(), model.basis
    values = np.unique(design.x)
    untreated_count = int(np.searchsorted(values, basis.knots[0], side="right"))
    min_count = get_min_side_count(len(values))
    first_index = max(min_count, untreated_count // 3)
    follow_up_count = min(first_index, len(values) - untreated_count)
    candidates = np.arange(first_index, untreated_count - follow_up_count + 1)
    candidates = candidates[candidates + follow_up_count >= 2 * len(model.coefficients)]
    ranks = np.linspace(0, len(candidates) - 1, min(MAX_PLACEBO_COUNT, len(candidates)))
    records = []
    for index in candidates[ranks.round().astype(int)]:
        window = design.select_rows(design.x <= values[index + follow_up_count - 1])
        moved = replace(basis, knots=values[[index - 1]], origin=values[index])
        with suppress(InputError):  # the window does not determine every covariate
            placebo = fit_intervention(window, moved, None)
            if placebo.fit.perfect:
                continue
            rows = placebo.build_change_rows()
            low, high = placebo.compute_intervals(rows[:1], level)[:, 0]
            pvalue = combine_pvalues(placebo.compute_pvalues(rows))
            estimate = rows[0] @ placebo.coefficients
            records.append([design.axis.decode(values[index]), estimate, low, high, pvalue])
    return pd.DataFrame(records, columns=["start", "level_change", "low", "high", "pvalue"])


def combine_pvalues(pvalues: np.ndarray) -> float:
    """Bonferroni's p-value for the hypothesis that every one of the null hypotheses holds."""
    return float(np.minimum(len(pvalues) * pvalues.min(), 1))
