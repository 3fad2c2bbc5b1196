"""Does a trend level off, and does a bend describe it better than a polynomial?"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from ..core.parallel import Workers
from ..data.axis import Position
from ..inference.calibration.calibrate import Calibration, calibrate_breakpoint
from ..inference.changes.nested import robust_f_test
from ..inference.monte_carlo import Seed
from . import known_knots
from .known_knots import JOINED, LINE, KnotAnalysis, Request
from .omission import run_optional_jobs
from .verdict import LEVEL, STRONG_EVIDENCE

_DEGREES = {"Quadratic": 2, "Cubic": 3, "Quartic": 4}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class PlateauAnalysis(KnotAnalysis):
    """Joined lines against one line and against polynomials, with the slope after the last knot."""

    test: Calibration
    """The test of the best single knot, which allows for the search."""

    JSON_MEMBERS = (
        *known_knots.JSON_MEMBERS,
        *("final_trend", "search_pvalue", "confidence_set", "aic"),
    )
    OTHER_MEMBERS = (*known_knots.OTHER_MEMBERS, "test", "best_polynomial", "aic_preference")

    @property
    def knot(self) -> Position:
        """The best single knot."""
        return (self.search or self.test).knot

    @property
    def search_pvalue(self) -> float:
        """The p-value of ``test``."""
        return self.test.pvalue

    @cached_property
    def confidence_set(self) -> list[tuple[Position, Position]]:
        """The 95% set for ``knot``, under the error model."""
        return self.search.confidence_set if self.search else self.test.confidence_set()

    @property
    def locates_single_bend(self) -> bool:
        """Is there evidence of a bend at ``knot``, and no better model of another kind?"""
        is_single_bend = self.verdict == "none" or (
            len(self.fit.knots) == 1 and not self.fit.basis.is_step.any()
        )
        if self.search and self.verdict == "none":
            return False
        return self.search_pvalue <= LEVEL and is_single_bend

    @property
    def final_trend(self) -> str | None:
        """After the last bend of ``fit``: ``rising``, ``falling``, or ``level`` if the slope's
        interval includes zero. None if ``fit`` is not joined lines."""
        if not self.fit.knots or self.fit.basis.is_step.any():
            return None
        low, high = self.segments[["low", "high"]].iloc[-1]
        return "rising" if low > 0 else "falling" if high < 0 else "level"

    @property
    def aic(self) -> dict[str, float]:
        """The textbook AIC of the ``line``, the ``bend`` and each polynomial."""
        keys = {LINE: "line", JOINED: "bend"}
        scores = self.comparison["aic"].items()
        return {keys.get(str(name), str(name).lower()): score for name, score in scores}

    @property
    def best_polynomial(self) -> str | None:
        """The name of the curve with the lowest ``aic``, if any could be fitted."""
        return min(self.curves, key=lambda name: self.aic[name.lower()], default=None)

    @property
    def aic_preference(self) -> str | None:
        """``bend`` or ``curve``, if ``aic`` clearly prefers it to the other."""
        if self.best_polynomial is None:
            return None
        gap = self.aic[self.best_polynomial.lower()] - self.aic["bend"]
        return None if abs(gap) <= STRONG_EVIDENCE else "bend" if gap > 0 else "curve"


def analyse_plateau(
    formula: str,
    data: pd.DataFrame,
    *,
    knots: Any = None,
    family: str | None = None,
    exposure: Any = None,
    trials: Any = None,
    weights: Any = None,
    n_resamples: int = 9999,
    rng: Seed = None,
    workers: Workers = 1,
) -> PlateauAnalysis:
    """Ask whether a trend levels off, and whether a polynomial describes it better than a bend.

    Joined lines at ``knots`` are tested against one line by :func:`robust_f_test`. With no
    ``knots``, :func:`analyse_breakpoint` gives the verdict. The other options are as in that
    function. No slope is held at zero, so the last one's interval says how level it is.

    >>> import analysis_lib as al
    >>> girls = al.load_dataset("fev").query("sex == 'girl'")
    >>> analysis = al.analyse_plateau("fev ~ age", girls, knots=11.5, n_resamples=999, rng=1)
    >>> analysis.verdict, analysis.final_trend
    ('bend', 'level')
    """
    options = {"family": family, "exposure": exposure, "trials": trials, "weights": weights}
    return known_knots.run_knot_analysis(
        _analyse_request, formula, data, knots, options, n_resamples, rng, workers
    )


def _analyse_request(request: Request) -> PlateauAnalysis:
    omitted: dict[str, str] = {}
    fields: dict[str, Any]
    line, joined = request.fit_known(knots=[]), request.fit_lines()
    curves = run_optional_jobs(known_knots.list_polynomial_jobs(request, _DEGREES), omitted)
    if search := request.search:
        fields = known_knots.get_search_fields(search) | {"test": search.test}
    else:
        test = robust_f_test(line, joined, **request.resampling)
        verdict, fit = ("bend", joined) if test.pvalue <= LEVEL else ("none", line)
        better_curve = known_knots.find_better_curve(curves, fit)
        if better_curve and verdict == "bend":
            verdict, fit = "curve", curves[better_curve]
        fields = {"verdict": verdict, "fit": fit, "better_curve": better_curve}
        fields |= {"pvalue": test.pvalue, "textbook_pvalue": test.textbook_pvalue}
        fields["test"] = calibrate_breakpoint(
            request.formula, request.data, **request.fit_options, **request.resampling
        )
    return PlateauAnalysis(
        design=line.design,
        models={LINE: line, JOINED: joined} | curves,
        curves=curves,
        omitted=omitted,
        search=search,
        **fields,
    )
