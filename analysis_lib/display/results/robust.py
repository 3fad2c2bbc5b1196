"""Residual checks and the robust test between nested fits, in words and in figures."""

from typing import Any

import numpy as np
import pandas as pd

from ...inference.changes.nested import RobustTest
from ...inference.comparison import describe_model
from ...inference.diagnostics import ResidualChecks
from ..figures import label_axes
from ..numbers import format_p
from ..style import BLUE, INK, ORANGE
from ..tables import format_cells
from .calibration import ERRORS
from .piecewise import draw_scatter
from .registry import Description, describe, draw


@describe.register
def _describe_checks(checks: ResidualChecks) -> Description:
    found = f"The residuals show {', '.join(checks.problems)}."
    whitening = ", once whitened" if checks.design.weighting.factor is not None else ""
    return Description(
        f"Residual checks for {checks.design.formula}",
        [
            f"Nothing contradicts {checks.assumption}{whitening}." if checks.ok else found,
            format_cells(build_check_table(checks), {"p": "p"}),
        ],
    )


def build_check_table(checks: ResidualChecks) -> pd.DataFrame:
    """The checks, labelled for a reader."""
    table = checks.table.set_axis(["Looking for", "Measure", "Value", "p"], axis=1)
    return table.assign(**{"Looking for": [check.problem.capitalize() for check in checks.checks]})


@draw.register
def _draw_checks(checks: ResidualChecks, ax: Any) -> None:
    design = checks.design
    draw_scatter(ax, design, checks.whitened_residuals, color=BLUE)
    ax.axhline(0, color=INK, linewidth=1)
    plain = design.weighting.weights is None and design.weighting.factor is None
    label_axes(ax, design.axis.name, "Residual" if plain else "Standardised residual")


@describe.register
def _describe_test(test: RobustTest) -> Description:
    return Description(
        f"{describe_model(test.larger)}, against {describe_model(test.smaller)}",
        [
            f"{format_p(test.pvalue)}, from {test.n_resamples:,} data sets drawn from the smaller "
            f"model with {ERRORS['robust']}.",
            f"The textbook F test gives {format_p(test.textbook_pvalue)}.",
        ],
    )


@draw.register
def _draw_test(test: RobustTest, ax: Any) -> None:
    low, high = np.quantile(test.null_distribution, [0, 0.999])
    bins = np.linspace(low, max(high, test.statistic), 41)
    ax.hist(test.null_distribution, bins, color=BLUE, label="Smaller model true")
    ax.axvline(test.statistic, color=ORANGE, label="Observed")
    ax.legend()
    label_axes(ax, "Likelihood-ratio statistic", "Data sets")
