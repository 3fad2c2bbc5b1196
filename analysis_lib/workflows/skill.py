"""Which shape predicts rows that it has not seen, by more than the errors alone would let it?"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError, check_count
from ..data.columns import coerce_table, find_column
from ..data.design import Design
from ..inference.changes.nested import run_constant_test
from ..inference.cross_validation.scores import CrossValidation
from ..inference.cross_validation.shapes import cross_validate_design
from ..inference.cross_validation.splits import split_design_rows
from ..inference.monte_carlo import Seed, resolve_seed
from ..models.covariance import INDEPENDENT
from ..models.known_knots import fit_piecewise
from ..models.linear import PiecewiseFit
from ..models.results import DesignResult
from ..search.knots import find_knots
from .breakpoint import BreakpointAnalysis, analyse_breakpoint
from .omission import run_optional_jobs
from .verdict import LEVEL

_RESAMPLE_COUNT = 1999
_MAX_PREDICTIONS = 300_000  # rows times repeats, beyond the first repeat
_MAX_REFITTED_REPEATS = 3  # outside the Gaussian family, every fold runs its own full search
_TIE = 1e-9


@dataclass(frozen=True, repr=False, eq=False)
class SkillAnalysis(DesignResult):
    """The held-out skill of a line, a bend, a step and a curve, and the simplest that will do."""

    design: Design
    fits: dict[str, PiecewiseFit]
    """Each shape, fitted to all the rows."""
    skill: dict[str, CrossValidation]
    """Each shape's cross-validation, on the same splits. The simplest comes first."""
    supported: tuple[str, ...]
    """The shapes whose skill the error model cannot explain as a pattern in the noise."""
    held_out: str
    """``rows``; ``groups`` or ``blocks``, as asked; or, as the errors require, ``runs`` of
    neighbouring x or ``replicates`` at one x."""
    unit_column: str | None
    omitted: dict[str, str]
    """Why each shape that could not be fitted was left out."""
    n_dropped_labels: int
    other_family: str | None
    """The family that was tried and not used, if the response is counts or proportions."""

    JSON_MEMBERS = (
        *("n", "n_dropped", "verdict", "r2", "r2_interval", "rmse", "r2_by_shape", "splits"),
        *("shape", "supported", "held_out", "family", "other_family"),
    )
    OTHER_MEMBERS = ("fit", "fits", "skill", "estimates", "omitted")

    @property
    def n_dropped(self) -> int:
        """Rows left out for a missing value, group or block, or a weight of zero."""
        return len(self.design.dropped) + self.n_dropped_labels

    @property
    def family(self) -> str:
        """The family of every fit. Outside the Gaussian, R² is a share of the deviance."""
        return self.design.family

    @cached_property
    def predictive(self) -> list[str]:
        """The shapes whose interval for R² is above zero."""
        return [name for name, skill in self.skill.items() if skill.interval()[0] > 0]

    @cached_property
    def contenders(self) -> list[str]:
        """The supported, predictive shapes that the best of them does not clearly beat."""
        useful = {name: self.skill[name] for name in self.predictive if name in self.supported}
        best = max(useful.values(), key=lambda skill: skill.r2, default=None)
        return [name for name, skill in useful.items() if best and best.interval(skill)[0] <= _TIE]

    @property
    def verdict(self) -> str:
        """The simplest supported shape that predicts about as well as any, or ``none``."""
        return self.shape if self.contenders else "none"

    @property
    def shape(self) -> str:
        """The verdict's shape, or under ``none`` the one with the highest score."""
        return next(iter(self.contenders), max(self.r2_by_shape, key=self.r2_by_shape.__getitem__))

    @property
    def beats_line(self) -> bool:
        return self.verdict not in ("none", "line") and self.has_lead(self.shape)

    @property
    def unsupported_leaders(self) -> list[str]:
        """The shapes that clearly outscore the verdict's, but may be following the errors."""
        others = [name for name in self.predictive if name not in self.supported]
        return [name for name in others if not self.contenders or self.has_lead(name, self.shape)]

    def has_lead(self, shape: str, rival: str = "line") -> bool:
        return self.skill[shape].interval(self.skill[rival])[0] > 0

    @property
    def fit(self) -> PiecewiseFit:
        """The fit of ``shape`` to all the rows."""
        return self.fits[self.shape]

    @property
    def estimates(self) -> pd.DataFrame:
        """Those of ``fit``."""
        return self.fit.estimates

    @property
    def r2(self) -> float:
        """The held-out R² of ``shape``."""
        return self.skill[self.shape].r2

    @property
    def r2_interval(self) -> tuple[float, float]:
        """A rough 95% interval for ``r2``."""
        return self.skill[self.shape].interval()

    @property
    def rmse(self) -> float:
        """The root mean squared held-out error of ``shape``."""
        return self.skill[self.shape].rmse

    @property
    def r2_by_shape(self) -> dict[str, float]:
        """The held-out R² of every shape."""
        return {name: skill.r2 for name, skill in self.skill.items()}

    @property
    def splits(self) -> str:
        """How the rows were split, in words."""
        return self.skill["line"].splits.scheme


def analyse_skill(
    formula: str,
    data: pd.DataFrame,
    *,
    degree: int = 4,
    folds: int = 10,
    repeats: int = 20,
    groups: str | None = None,
    blocks: str | None = None,
    family: str | None = None,
    exposure: Any = None,
    trials: Any = None,
    weights: str | None = None,
    rng: Seed = None,
) -> SkillAnalysis:
    """Cross-validate a line, a bend, a step and a curve, and name the simplest that predicts well.

    Correlated errors give a shape skill that it would not have in a new series, and a short series
    hides them. So the folds follow any dependence in the error model, and a shape also needs
    the support of a test under that model: the line against a constant, and the others
    against the line, as in :func:`analyse_breakpoint`. Whole ``groups`` need no such test.
    ``family`` is as in that function, and the other options as in :func:`cross_validate_shapes`.

    Args:
        degree: Of the polynomial curve, from 2 to 8.
        repeats: The most random splits to average. A long table, counts and proportions get fewer.

    >>> import analysis_lib as al
    >>> girls = al.load_dataset("fev").query("sex == 'girl'")
    >>> al.analyse_skill("fev ~ age", girls, repeats=2, rng=1).verdict
    'bend'
    """
    check_count("degree", degree, 2, 8)
    table, seed = coerce_table(data), resolve_seed(rng)
    columns = [find_column(name, table.columns) for name in (groups, blocks) if name is not None]
    labelled = table.dropna(subset=columns)
    options: dict[str, Any] = {
        "family": family or "gaussian",
        "exposure": exposure,
        "trials": trials,
        "weights": weights,
    }
    fit_polynomial = partial(fit_piecewise, formula, labelled, knots=[])
    x_name = fit_polynomial(**options).axis.name
    time = None if blocks is None or columns[-1] == x_name else blocks
    search: BreakpointAnalysis | None = None
    options["family"] = family
    with suppress(InputError):  # too few points, too many along a time, or no scatter
        search = analyse_breakpoint(
            formula, labelled, time=time, n_resamples=_RESAMPLE_COUNT, rng=seed, **options
        )
    options["family"] = search.family if search else family or "gaussian"

    omitted: dict[str, str] = {}
    jobs = {
        "bend": partial(find_knots, formula, labelled, **options),
        "step": partial(find_knots, formula, labelled, jumps=True, **options),
        "curve": partial(fit_polynomial, degree=degree, **options),
    }
    fits = {"line": fit_polynomial(**options)} | run_optional_jobs(jobs, omitted)
    design = fits["line"].design
    held_out = "groups" if groups else "blocks" if blocks else _select_unit(search)
    if held_out in ("runs", "replicates"):
        # The term that bends need not be a column of the table.
        unit = " ".join(["x", *map(str, labelled.columns)])
        values = pd.Series(design.x, design.rows).reindex(range(len(labelled))).to_numpy()
        labelled = labelled.assign(**{unit: values})
        groups, blocks = (None, unit) if held_out == "runs" else (unit, None)
    folds = min(check_count("folds", folds, 2), design.n)
    repeats = min(check_count("repeats", repeats, 1), 1 + _MAX_PREDICTIONS // design.n)
    if design.family != "gaussian":
        repeats = min(repeats, _MAX_REFITTED_REPEATS)
    splits = split_design_rows(design, labelled, folds, repeats, groups, blocks, seed)
    skill = cross_validate_design(design, splits, degrees=[degree])

    supported = tuple(fits)
    if search and held_out != "groups" and search.best in ("line", "drift"):
        allows_drift = search.best == "drift"
        test = run_constant_test(search.fit, _RESAMPLE_COUNT, seed, allows_drift=allows_drift)
        supported = ("line",) if test.pvalue <= LEVEL else ()
    return SkillAnalysis(
        design,
        fits,
        {name: skill[name] for name in fits},
        supported,
        held_out,
        str(columns[0]) if columns else None,
        omitted,
        len(table) - len(labelled),
        search.other_family if search else None,
    )


def _select_unit(search: BreakpointAnalysis | None) -> str:
    """What the error model requires to be held out together."""
    if search is None:
        return "rows"
    design, structure = search.design, search.fit.inference.errors.structure
    if structure.is_serial or design.cycles:
        return "runs"
    has_replicates = len(np.unique(design.x)) < design.n
    return "replicates" if has_replicates and structure != INDEPENDENT else "rows"
