"""The seat-belt law: R's ``arima``, by exact maximum likelihood under ARMA(1, 1) errors."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import optimize, special

from ..core.arrays import Floats, sum_squares
from ..data.datasets import load_dataset
from ..data.design import build_design
from ..models.covariance import ArmaErrors, CovarianceStack
from ..models.series import Series, build_series
from ..workflows.intervention_model import InterventionBasis
from .entry import Entry

_FIRST_TREATED_INDEX = 169  # February 1983
_INCREMENT = 0.002  # for the curvature of a profile likelihood; a 25th of a standard error
_REFERENCES = (
    ("Level only: level change", False, 2, "-0.198", "0.051"),
    ("Level and slope: level change", True, 2, "-0.245", "0.055"),
    ("Level and slope: slope change a year", True, 3, "0.084", "0.052"),
)


def compute_entries() -> Iterator[Entry]:
    months = load_dataset("seatbelts")
    months = months.assign(year=months.index / 12, season=months.index % 12)
    design = build_design("log(drivers) ~ year + C(season)", months)
    series, years = build_series(design, design.n), months["year"].to_numpy()
    knots, origin = years[[_FIRST_TREATED_INDEX - 1]], years[_FIRST_TREATED_INDEX]
    for label, has_slope_change, index, estimate, error in _REFERENCES:
        basis = InterventionBasis(knots, origin, has_slope_change)
        columns = basis.build_model_matrix(years, design.covariates).T
        deviance, coefficients = _maximize_likelihood(series, columns, design.y)
        others = np.delete(columns, index, axis=0)
        profile = [
            _maximize_likelihood(series, others, design.y - value * columns[index])[0]
            for value in coefficients[index] + np.array([-_INCREMENT, _INCREMENT])
        ]
        standard_error = _INCREMENT / math.sqrt(np.mean(profile) - deviance)
        yield Entry(label, estimate, coefficients[index], in_source=False)
        yield Entry(f"{label}, standard error", error, standard_error, in_source=False)


def _maximize_likelihood(series: Series, columns: Floats, y: Floats) -> tuple[float, Floats]:
    """The least deviance over the error parameters, and the coefficients of (p, n) ``columns``."""

    def fit_coefficients(logits: Floats) -> tuple[float, Floats]:
        correlation, share = special.expit(logits)
        # The stack scales each covariance to one determinant, so the deviance has no such term.
        stack = CovarianceStack(series, [ArmaErrors(correlation, share)], np.zeros(1))
        whitened = stack.whiten(np.vstack([columns, y]))[0]
        coefficients = np.linalg.lstsq(whitened[:-1].T, whitened[-1])[0]
        rss = sum_squares(whitened[-1] - coefficients @ whitened[:-1])
        return len(y) * math.log(rss), coefficients

    optimum = optimize.minimize(lambda logits: fit_coefficients(logits)[0], np.array([2.0, -1.0]))
    return fit_coefficients(optimum.x)
