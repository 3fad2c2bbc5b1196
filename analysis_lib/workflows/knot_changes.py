"""Does the slope or the level change at knots that were fixed beforehand?"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..core.parallel import Workers
from ..data.axis import Position
from ..inference.changes.nested import robust_f_test
from ..inference.comparison import compare
from ..inference.monte_carlo import Seed
from ..models.basis import PiecewiseBasis
from ..models.fitting import fit_basis
from ..models.linear import PiecewiseFit
from . import known_knots
from .known_knots import JOINED, LINE, PARTED, KnotAnalysis, Request
from .omission import run_optional_jobs
from .verdict import LEVEL

ANY_CHANGE = "Any change, against one line"
BENDS, JUMPS = "Bends, against one line", "Jumps, given bends"
BENDS_GIVEN_JUMPS = "Bends, given jumps"


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class KnownKnotsAnalysis(KnotAnalysis):
    """Bends and jumps at given knots, behind one test of any change there."""

    tests: dict[str, dict[str, float]]
    """By name: ``F``, ``textbook_pvalue``, and the ``pvalue`` under the error model."""
    pvalue_any_change: float
    """For bends or jumps against one line. With no evidence here, the verdict is ``none``."""

    JSON_MEMBERS = (*known_knots.JSON_MEMBERS, "pvalue_any_change", "tests")
    OTHER_MEMBERS = (*known_knots.OTHER_MEMBERS, "parted", "departures")

    @property
    def knot(self) -> Position:
        """The first of the given knots, or the best single one."""
        return self.search.knot if self.search else self.joined.knots[0]

    @property
    def parted(self) -> PiecewiseFit | None:
        """Lines that may jump, or None if there are too few points."""
        return self.models.get(PARTED)

    @property
    def departures(self) -> pd.DataFrame:
        """The ``residual`` from ``line`` on its link scale, in order of ``x``. ``scaled_x`` is a
        number even where ``x`` holds dates."""
        line, x = self.line, self.design.x
        residuals = line.linearize().weighting.unwhiten(line.whitened_residuals)
        return pd.DataFrame({"x": self.axis.decode_all(x), "scaled_x": x, "residual": residuals})


def analyse_known_knots(
    formula: str,
    data: pd.DataFrame,
    *,
    knots: Any,
    family: str | None = None,
    exposure: Any = None,
    trials: Any = None,
    weights: Any = None,
    n_resamples: int = 9999,
    rng: Seed = None,
    workers: Workers = 1,
) -> KnownKnotsAnalysis:
    """Test for bends and jumps at knots that were fixed before seeing the response.

    One :func:`robust_f_test`, of lines with jumps against one line, decides whether anything
    changes. Only then do the tests of the jumps and of the bends say what, so a true line gets
    one chance of a false positive. With no ``knots``, :func:`analyse_breakpoint` gives the verdict.
    The other options are as in that function.

    >>> import analysis_lib as al
    >>> girls = al.load_dataset("fev").query("sex == 'girl'")
    >>> al.analyse_known_knots("fev ~ age", girls, knots=11.5, n_resamples=999, rng=1).verdict
    'bend'
    """
    options = {"family": family, "exposure": exposure, "trials": trials, "weights": weights}
    return known_knots.run_knot_analysis(
        _analyse_request, formula, data, knots, options, n_resamples, rng, workers
    )


def _analyse_request(request: Request) -> KnownKnotsAnalysis:
    omitted: dict[str, str] = {}
    models = {LINE: request.fit_known(knots=[]), JOINED: request.fit_lines()}
    models |= run_optional_jobs({PARTED: partial(request.fit_lines, jumps=True)}, omitted)
    jobs = known_knots.list_polynomial_jobs(request, {"One quadratic": 2, "One cubic": 3})
    if search := request.search:
        fields = known_knots.get_search_fields(search)
        test = {"F": search.test.statistic, "pvalue": search.pvalue}
        test["textbook_pvalue"] = search.test.naive_pvalue
        fields |= {"tests": {BENDS: test}, "pvalue_any_change": search.pvalue_any_change}
    else:
        for degree, name in {2: "Quadratic", 3: "Cubic"}.items():
            fit_pieces = partial(request.fit_known, knots=request.knots, degree=degree)
            jobs[f"{name} pieces"] = fit_pieces
            jobs[f"{name} spline"] = partial(fit_pieces, smooth=True)
        fields = _decide_verdict(models, _run_tests(request, models, omitted))
    curves = run_optional_jobs(jobs, omitted)
    if not search and (curve := known_knots.find_better_curve(curves, fields["fit"])):
        fields["better_curve"] = curve
        fields["verdict"] = "none" if fields["verdict"] == "none" else "unclear"
    return KnownKnotsAnalysis(
        design=models[LINE].design,
        models=models | curves,
        curves=curves,
        omitted=omitted,
        search=search,
        **fields,
    )


def _run_tests(
    request: Request, models: dict[str, PiecewiseFit], omitted: dict[str, str]
) -> dict[str, dict[str, float]]:
    def run_test(smaller: PiecewiseFit, larger: PiecewiseFit) -> dict[str, float]:
        test = robust_f_test(smaller, larger, **request.resampling)
        f = float(compare(smaller, larger)["F"].iloc[1])
        return {"F": f, "pvalue": test.pvalue, "textbook_pvalue": test.textbook_pvalue}

    bends = {BENDS: run_test(models[LINE], models[JOINED])}
    if (parted := models.get(PARTED)) is None:
        return bends
    jobs = {
        ANY_CHANGE: lambda: run_test(models[LINE], parted),
        BENDS: lambda: bends[BENDS],
        JUMPS: lambda: run_test(models[JOINED], parted),
        BENDS_GIVEN_JUMPS: lambda: run_test(_fit_parallel_lines(parted), parted),
    }
    return run_optional_jobs(jobs, omitted)


def _decide_verdict(
    models: dict[str, PiecewiseFit], tests: dict[str, dict[str, float]]
) -> dict[str, Any]:
    rejected = {name for name, test in tests.items() if test["pvalue"] <= LEVEL}
    overall = ANY_CHANGE if ANY_CHANGE in tests else BENDS
    if overall not in rejected:
        verdict, model = "none", LINE
    elif JUMPS in rejected:
        verdict, model = "step", PARTED
    elif BENDS in rejected:
        verdict, model = "bend", JOINED
    else:  # neither part is significant alone
        verdict, model = "unclear", PARTED
    slopes = tests.get(BENDS_GIVEN_JUMPS, tests[BENDS]) if model == PARTED else tests[BENDS]
    return {
        "verdict": verdict,
        "fit": models[model],
        "tests": tests,
        "pvalue_any_change": tests[overall]["pvalue"],
        "pvalue": slopes["pvalue"],
        "textbook_pvalue": slopes["textbook_pvalue"],
    }


def _fit_parallel_lines(parted: PiecewiseFit) -> PiecewiseFit:
    """One slope, with a jump at each knot."""
    design, knots = parted.design, parted.basis.knots
    names = tuple(f"jump {index + 1}" for index in range(len(knots)))
    stepped = replace(
        design,
        covariates=np.hstack([design.covariates, design.x[:, None] > knots]),
        covariate_names=design.covariate_names + names,
    )
    return fit_basis(stepped, PiecewiseBasis(np.empty(0)))
