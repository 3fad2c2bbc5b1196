"""What the analyses of joined lines at given knots share: their fits, and rival curves."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ..core.parallel import Workers
from ..data.axis import Position
from ..data.design import Design
from ..inference.changes.segments import robust_segments
from ..inference.comparison import compare
from ..inference.monte_carlo import Seed, resolve_seed
from ..models.error_model import MAX_FIT_UNITS, select_structures
from ..models.gls import PARAMETER_PENALTY, GlsGrid
from ..models.gls_fit import compute_rss
from ..models.known_knots import fit_piecewise
from ..models.linear import PiecewiseFit
from ..models.results import DesignResult
from ..models.series import build_series
from ..search.knots import find_knots
from .breakpoint import BreakpointAnalysis, analyse_breakpoint
from .response_scale import analyse_on_simpler_scale
from .verdict import STRONG_EVIDENCE

LINE, JOINED, PARTED = "One line", "Joined lines", "Lines with jumps"


@dataclass(frozen=True)
class Request:
    """The arguments of an analysis, with its family settled."""

    formula: str
    data: pd.DataFrame
    knots: Any
    fit_options: dict[str, Any]
    resampling: dict[str, Any]
    search: BreakpointAnalysis | None

    def fit_known(self, **shape: Any) -> PiecewiseFit:
        return fit_piecewise(self.formula, self.data, **self.fit_options, **shape)

    def fit_lines(self, *, jumps: bool = False) -> PiecewiseFit:
        """Straight pieces at the given knots, or else at the best single one."""
        if self.search is None:
            return self.fit_known(knots=self.knots, jumps=jumps)
        return find_knots(self.formula, self.data, jumps=jumps, **self.fit_options)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class KnotAnalysis(DesignResult):
    """Joined lines at given knots, beside one line and some curves."""

    design: Design
    models: dict[str, PiecewiseFit]
    """Every model that was fitted, by name."""
    curves: dict[str, PiecewiseFit]
    """The curved ones among ``models``."""
    omitted: dict[str, str]
    """Why each model or test that the data could not support was left out."""
    search: BreakpointAnalysis | None
    """With no knots given, the result of :func:`analyse_breakpoint`, which gives the verdict."""
    verdict: str
    """``none``, ``bend``, ``step``, ``curve``, ``unclear``, or after a search ``drift``."""
    fit: PiecewiseFit
    """The model that the verdict, ``segments`` and ``estimates`` describe."""
    pvalue: float
    """For a change of slope, under the error model, and allowing for any search."""
    textbook_pvalue: float
    """The same, for independent normal errors and known knots."""
    better_curve: str | None = None
    """The name of a curve that fits clearly better than the straight pieces, under the errors."""
    other_family: str | None = None
    """The family that was tried and not used, if the response is counts or proportions."""

    @property
    def family(self) -> str:
        """The family of every fit, which sets the scale on which lines are straight."""
        return self.design.family

    @property
    def line(self) -> PiecewiseFit:
        """One straight line."""
        return self.models[LINE]

    @property
    def joined(self) -> PiecewiseFit:
        """Joined lines at the given knots, or else at the best single one."""
        return self.models[JOINED]

    @property
    def searched(self) -> bool:
        """Whether the knots were estimated from these data."""
        return self.search is not None

    @property
    def knots(self) -> tuple[Position, ...]:
        """Those of ``fit``, or of ``joined`` if it has none."""
        return self.fit.knots or self.joined.knots

    @property
    def error_model(self) -> str:
        """The error model of ``fit``, in words."""
        return self.fit.error_model

    @property
    def estimates(self) -> pd.DataFrame:
        """Each knot, height, slope, slope change and jump of ``fit``, with a 95% interval."""
        return self.fit.estimates

    @cached_property
    def segments(self) -> pd.DataFrame:
        """The ends and slope of each segment of ``fit``, with the intervals of ``estimates``."""
        segments = self.search.segments if self.search else robust_segments(self.fit)
        return segments.rename_axis(None)

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """A row for each of ``models``: ``n_coefficients`` (with any searched knot), ``deviance``
        (or RSS), ``sigma``, and the textbook ``aic``, which allows for overdispersion."""
        fits, table = self.models.values(), compare(*self.models.values())
        columns = {
            "n_coefficients": [fit.nobs - fit.df_resid for fit in fits],
            "deviance": [fit.deviance for fit in fits],
            "sigma": [fit.sigma for fit in fits],
            "aic": table.get("qaic", table["aic"]).to_numpy(),
        }
        return pd.DataFrame(columns, pd.Index(list(self.models), name="model"))

    @property
    def model_size(self) -> float:
        """The parameters beyond those of a line, in ``fit`` or in a curve that is better."""
        if self.verdict == "none":
            return 0
        return self.fit.n_params - self.line.n_params + (self.better_curve is not None)


JSON_MEMBERS = (
    *("n", "n_dropped", "verdict", "knots", "knot", "searched", "pvalue", "textbook_pvalue"),
    *("segments", "estimates", "error_model", "family", "other_family", "better_curve"),
)
OTHER_MEMBERS = ("fit", "line", "joined", "models", "curves", "comparison", "search", "omitted")
Analysis = TypeVar("Analysis", bound=KnotAnalysis)


def run_knot_analysis(
    analyse: Callable[[Request], Analysis],
    formula: str,
    data: pd.DataFrame,
    knots: Any,
    fit_options: dict[str, Any],
    n_resamples: int,
    rng: Seed,
    workers: Workers,
) -> Analysis:
    """Settle the family, and search if there are no ``knots``. Then call ``analyse``."""
    resampling: dict[str, Any] = {
        "n_resamples": n_resamples,
        "rng": resolve_seed(rng),
        "workers": workers,
    }

    def analyse_family(family: str, search: BreakpointAnalysis | None = None) -> Analysis:
        options = fit_options | {"family": family}
        return analyse(Request(formula, data, knots, options, resampling, search))

    if knots is not None and np.size(knots):
        return analyse_on_simpler_scale(analyse_family, fit_options["family"])
    search = analyse_breakpoint(formula, data, **fit_options, **resampling)
    return analyse_family(search.family, search)


def get_search_fields(search: BreakpointAnalysis) -> dict[str, Any]:
    """The fields of a :class:`KnotAnalysis` that a search decides."""
    fields = {name: getattr(search, name) for name in ("verdict", "fit", "pvalue", "other_family")}
    return fields | {"textbook_pvalue": search.test.naive_pvalue}


def list_polynomial_jobs(
    request: Request, degrees: Mapping[str, int]
) -> dict[str, Callable[[], PiecewiseFit]]:
    return {name: partial(request.fit_known, knots=[], degree=d) for name, d in degrees.items()}


def find_better_curve(curves: Mapping[str, PiecewiseFit], fit: PiecewiseFit) -> str | None:
    """The best of ``curves``, if its AIC is clearly below that of ``fit``.

    Each model is scored beside its own best error structure. Under the textbook AIC, a curve
    would win by following correlated noise.
    """
    series = build_series(fit.inference.mean.design, MAX_FIT_UNITS, fit.basis.knots)
    linear = series.build_linear_part()
    structures = select_structures(series, linear)
    grid = GlsGrid(series, linear, structures, fit.inference.errors.spread_slope)

    def compute_aic(model: PiecewiseFit) -> float:
        columns = series.embed(model.basis.build_columns(series.x).T[2:])
        rss = compute_rss(grid, columns) if len(columns) else grid.rss
        return float(grid.compute_deviance(rss).min() + PARAMETER_PENALTY * len(columns))

    scores = {name: compute_aic(curve) for name, curve in curves.items()}
    best = min(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best] < compute_aic(fit) - STRONG_EVIDENCE else None
