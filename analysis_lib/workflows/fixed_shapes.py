"""Score a shape with flat segments beside the free joined lines."""

from dataclasses import dataclass, replace

import numpy as np

from ..inference.changes.candidates import Candidate
from ..inference.changes.penalties import BEND_SIZE, compute_penalty
from ..inference.changes.problem import refit_under_errors
from ..inference.changes.selection import ModelScores
from ..models.gls import GlsGrid
from ..models.gls_fit import compute_rss
from ..models.linear import PiecewiseFit
from ..models.spread import CHI_SQUARED_99


@dataclass(frozen=True)
class ShapeCheck:
    """The fit of a shape that the user asked for, and whether the data allow it."""

    fit: PiecewiseFit
    candidate: Candidate
    is_contradicted: bool


def check_shape(scores: ModelScores, shape: str) -> ShapeCheck:
    """The shape is contradicted if free joined lines beat it at about the 1% level."""
    fit = refit_under_errors(scores.problem.search_knots(None, shape=shape))
    finder, free = scores.finder, scores.candidates.get("bend", scores.candidates["line"])
    series, grid = finder.series, finder.grid
    # A flat segment does not nest the line, so both are fitted beside a constant alone.
    level = GlsGrid(
        series, np.delete(finder.linear, 1, axis=0), grid.structures, grid.spread_slopes
    )
    shaped, unconstrained = (
        level.compute_deviance(
            compute_rss(level, series.embed(basis.build_columns(series.x).T[1:]))
        ).min()
        for basis in (fit.basis, free.basis)
    )
    excess, size = float(shaped - unconstrained), BEND_SIZE * len(fit.knots)
    # The verdict must not assume the shape, so it gets no credit for its fixed slopes.
    criterion = free.deviance + excess + compute_penalty(finder.grid, size)
    candidate = replace(
        free,
        kind="bend",
        basis=fit.basis,
        deviance=free.deviance + excess,
        size=size,
        criterion=criterion,
    )
    is_contradicted = criterion - free.criterion > CHI_SQUARED_99 + finder.unit_penalty * (
        len(fit.basis.flat_segments) > 1
    )
    return ShapeCheck(fit, candidate, bool(is_contradicted))
