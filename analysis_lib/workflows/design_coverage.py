"""Does a knot's confidence set keep its promise, for the design and the errors at hand?"""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..data.design import Design
from ..inference.conditional_lr.coverage import Coverage, simulate_fit_coverage
from ..inference.monte_carlo import Seed, resolve_seed
from ..models.results import DesignResult
from .knot_location import KnotLocationAnalysis, analyse_knot_location

_NOMINAL_COVERAGE = 0.95
_NEGLIGIBLE_SHORTFALL = 0.005
_MAX_SIMULATED_VALUES, _MIN_RESAMPLES = 100_000_000, 2000


@dataclass(frozen=True, repr=False, eq=False)
class CoverageAnalysis(DesignResult):
    """The simulated coverage of the exact and the approximate set, and the set to use."""

    design: Design
    location: KnotLocationAnalysis
    """The knot's set, by the method that the data allow."""
    normal: Coverage
    """Under the errors that the exact method assumes."""
    coverage: Coverage
    """The same, or under the fitted error model if the exact method does not apply."""

    JSON_MEMBERS = ("verdicts",)
    OTHER_MEMBERS = ("location", "normal", "coverage", "estimates")

    @property
    def estimates(self) -> pd.DataFrame:
        """Those of ``location``."""
        return self.location.estimates

    @property
    def verdicts(self) -> dict[str, str]:
        """For ``clr`` and ``af``: whether the coverage is ``close`` to 95%, ``low`` or ``high``."""
        coverage = self.coverage
        margin = max(_NEGLIGIBLE_SHORTFALL, 3 * coverage.mc_error)
        excesses = {"clr": coverage.clr - _NOMINAL_COVERAGE, "af": coverage.af - _NOMINAL_COVERAGE}
        return {
            method: "close" if abs(excess) <= margin else "low" if excess < 0 else "high"
            for method, excess in excesses.items()
        }

    def to_dict(self) -> dict[str, Any]:
        """The results, as in the JSON file of the ``coverage`` chapter."""
        location, coverage = self.location.to_dict(), self.coverage.to_dict()
        return (
            {key: location[key] for key in ("n", "n_dropped", "knot", "method", "confidence_set")}
            | {key: coverage[key] for key in ("errors", "clr", "af", "mc_error", "n_resamples")}
            | super().to_dict()
        )


def analyse_coverage(
    formula: str,
    data: pd.DataFrame,
    *,
    shape: str = "line-line",
    weights: Any = None,
    cov: Any = None,
    variance_known: bool = False,
    n_resamples: int = 100_000,
    rng: Seed = None,
) -> CoverageAnalysis:
    """Simulate the coverage of a knot's 95% sets, taking the fitted broken line as the truth.

    The errors are normal. If :func:`analyse_knot_location`, whose options these are, sets the exact
    method aside, they are drawn from the fitted error model as well. A long series gets fewer than
    ``n_resamples`` data sets.

    >>> import analysis_lib as al
    >>> surveys, cov = al.load_dataset("drinking_survey"), al.load_covariance("drinking_survey_cov")
    >>> options = {"cov": cov, "variance_known": True, "n_resamples": 4000, "rng": 1}
    >>> al.analyse_coverage("log_odds ~ year", surveys, **options).verdicts["clr"]
    'close'
    """
    seed, errors = resolve_seed(rng), {"weights": weights, "cov": cov}
    location = analyse_knot_location(
        formula, data, shape=shape, variance_known=variance_known, rng=seed, **errors
    )
    fit = location.exact
    count = min(n_resamples, max(_MIN_RESAMPLES, _MAX_SIMULATED_VALUES // fit.nobs))
    coverage = normal = simulate_fit_coverage(fit, errors="normal", n_resamples=count, rng=seed)
    if location.method == "robust":
        coverage = simulate_fit_coverage(fit, errors="robust", n_resamples=count, rng=seed)
    return CoverageAnalysis(fit.design, location, normal, coverage)
