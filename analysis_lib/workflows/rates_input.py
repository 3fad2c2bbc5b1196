"""From counts or rates, known jumps and excluded periods to the design of a log-linear trend."""

import re
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Bools, Floats
from ..core.errors import InputError, require_rows
from ..core.limits import MAX_RATE_PERIODS
from ..data.axis import Axis
from ..data.columns import coerce_table
from ..data.design import Design, build_design
from ..data.encoding import evaluate_term
from ..data.weighting import Weighting, read_weights
from ..models.families.base import require_counts
from ..models.mixed.syntax import has_random_terms

_LOGARITHM = re.compile(r"(np\.)?(log(2|10|1p)?|ln)\(")
_RATE_BASES = (1, 1_000, 100_000, 1_000_000)
_MIN_PERIODS = 3
_MIN_PERIODS_BESIDE_JUMP = 2  # with one, the jump would only fit that period exactly


@dataclass(frozen=True)
class RateData:
    """A Poisson design, or a Gaussian one of log rates. The jumps are its last covariates."""

    design: Design
    kind: str
    """``counts``, ``rates with standard errors`` or ``rates``."""
    jumps: Floats
    """(J,): the first scaled x after each known jump, ascending."""
    excluded_x: Floats
    """(E,), scaled: one for each complete row that was excluded."""
    excluded_rates: Floats

    @property
    def rates(self) -> Floats:
        """(n,): as observed."""
        design = self.design
        return design.y / design.denominators if self.kind == "counts" else np.exp(design.y)

    @property
    def base(self) -> float:
        """The smallest conventional exposure in which the mean count is 1 or more; 1 for rates."""
        if self.kind != "counts" or np.all(self.design.denominators == 1):
            return 1
        return next(
            (base for base in _RATE_BASES if base * self.rates.mean() >= 1), _RATE_BASES[-1]
        )

    def format_label(self, base: float) -> str:
        """The name of the rate, once multiplied by ``base``."""
        design = self.design
        if base == 1 and np.all(design.denominators == 1):
            return design.response
        multiplier = "" if base == 1 else f"{base:,.0f}"
        unit = f"{multiplier} {design.denominator_name or ''}"
        return f"{design.response} per {unit.strip() or 'unit of exposure'}"

    @property
    def jump_columns(self) -> slice:
        """Among the covariates."""
        count = len(self.design.covariate_names)
        return slice(count - len(self.jumps), count)


def read_rate_data(
    formula: str,
    data: Any,
    *,
    exposure: Any = None,
    standard_errors: Any = None,
    jump: Any = None,
    exclude: Any = None,
    checks_exclusions: bool = True,
) -> RateData:
    """Check the arguments of the same names in :func:`analyse_rates`. With ``checks_exclusions``,
    a value of ``exclude`` outside the range of x is refused."""
    if exposure is not None and standard_errors is not None:
        raise InputError(
            "Give exposure= if the response is a count, or standard_errors= if it is a rate, "
            "but not both."
        )
    if has_random_terms(formula):
        raise InputError(f"A trend in rates cannot have the random terms of {formula!r}.")
    table = coerce_table(data)
    errors = None
    if standard_errors is not None:
        errors = read_weights(standard_errors, table, "standard_errors")
    design = build_design(
        formula,
        table,
        # A missing standard error drops its row. A zero is kept, to be refused below.
        weights=None if errors is None else errors + (errors == 0),
        denominator=None if exposure is None else ("exposure", exposure),
    )
    _check_formula(design)
    is_excluded = _find_excluded_rows(design, table, exclude, checks_exclusions)
    excluded = design.x[is_excluded], (design.y / design.denominators)[is_excluded]
    design = design.select_rows(~is_excluded)
    _check_period_count(design)
    if exposure is None:
        design = _take_logarithms(design, None if errors is None else errors[design.rows])
        kind = "rates" if errors is None else "rates with standard errors"
    else:
        design, kind = replace(design, family="poisson"), "counts"
        remedy = "If it is a rate already, leave out exposure=."
        require_counts(design, design.y, design.response, remedy)
    jumps = _locate_jumps(design, jump)
    design = replace(
        design,
        covariates=np.hstack([design.covariates, design.x[:, None] >= jumps]),
        covariate_names=(
            *design.covariate_names,
            *(f"jump at {design.axis.describe_position(j)}" for j in jumps),
        ),
    )
    return RateData(design, kind, jumps, *excluded)


def encode_periods(axis: Axis, values: Any, argument_name: str) -> tuple[Floats, Floats]:
    """The scaled first and last position of each value. They differ only on an axis of dates,
    where a whole number stands for that calendar year."""
    values = [] if values is None else values
    values = list(values) if pd.api.types.is_list_like(values) else [values]
    bounds = [(value, value) for value in values]
    for index, value in enumerate(values):
        is_year = isinstance(value, Integral) or (isinstance(value, Real) and value % 1 == 0)
        if axis.is_dates and is_year:
            bounds[index] = f"{int(value):04}-01-01", f"{int(value):04}-12-31 23:59:59"
    ends = np.array([axis.encode(pair, argument_name) for pair in bounds]).reshape(-1, 2)
    if not np.isfinite(ends).all():
        raise InputError(f"{argument_name} has a missing or infinite value.")
    return ends[:, 0], ends[:, 1]


def _check_formula(design: Design) -> None:
    if _LOGARITHM.match(design.response):
        raise InputError(
            f"The response {design.response!r} is a logarithm, and the model takes logarithms "
            "itself. Give the count or the rate."
        )
    if design.x_in_covariates:
        raise InputError(
            f"A later term of {design.formula!r} also involves {design.axis.name!r}, so there is "
            "no single percent change. Analyse each group separately, or use compare_knots."
        )


def _find_excluded_rows(
    design: Design, table: pd.DataFrame, exclude: Any, is_checked: bool
) -> Bools:
    first, last = encode_periods(design.axis, exclude, "exclude")
    is_match = (first <= design.x[:, None]) & (design.x[:, None] <= last)
    for index in np.flatnonzero(~is_match.any(axis=0) & is_checked):
        # A period that is absent, or incomplete, is excluded already.
        x = design.axis.encode(evaluate_term(design.bending, table).dropna())
        if last[index] < x.min() or first[index] > x.max():
            raise InputError(
                f"exclude has {design.axis.describe_position(first[index])}, but "
                f"{design.axis.name!r} runs {design.axis.describe_range(x)}."
            )
    return np.asarray(is_match.any(axis=1))


def _check_period_count(design: Design) -> None:
    require_rows(design.n, _MIN_PERIODS, "a trend")
    count = len(np.unique(design.x))
    if not _MIN_PERIODS <= count <= MAX_RATE_PERIODS:
        raise InputError(
            f"A trend in rates needs from {_MIN_PERIODS} to {MAX_RATE_PERIODS:,} distinct values "
            f"of {design.axis.name!r}, and there are {count:,}."
            + (" Pool the rows into longer periods." if count > MAX_RATE_PERIODS else "")
        )


def _take_logarithms(design: Design, errors: Floats | None) -> Design:
    """By the delta method, the logarithm of a rate has variance ``(error / rate) ** 2``."""
    if (design.y <= 0).any():
        index = int((design.y <= 0).argmax())
        raise InputError(
            f"{design.response!r} is {design.y[index]:g} {design.describe_row(index)}, and a rate "
            "must be positive to have a logarithm. Counts may be zero: give them as the response, "
            "with the population as exposure=, or exposure=1 if there is none."
        )
    if errors is None:
        return replace(design, y=np.log(design.y))
    if not errors.all():
        raise InputError(
            f"standard_errors is 0 {design.describe_row(int(errors.argmin()))}. It must be "
            "positive, or missing to leave out that row."
        )
    weighting = Weighting((design.y / errors) ** 2)
    return replace(design, y=np.log(design.y), weighting=weighting, minimum_dispersion=1.0)


def _locate_jumps(design: Design, jump: Any) -> Floats:
    values = np.unique(design.x)
    indices = np.searchsorted(values, np.unique(encode_periods(design.axis, jump, "jump")[0]))
    counts = np.diff([0, *indices, len(values)])
    if len(indices) and counts.min() < _MIN_PERIODS_BESIDE_JUMP:
        raise InputError(
            f"jump={jump!r} must leave at least {_MIN_PERIODS_BESIDE_JUMP} values of "
            f"{design.axis.name!r} on each side, and leaves {counts.tolist()}. It is the first "
            f"value after the change, and the data run {design.axis.describe_range(values)}."
        )
    return values[indices]
