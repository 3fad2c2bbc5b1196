"""Convert an effect on a model's scale to the response's own units, and to a percentage."""

import ast
import math
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats
from ..data.design import Design
from ..data.formula import Terms
from ..models.families import get_family
from .intervention_model import InterventionModel

_LOG_BASES = {"log": math.e, "log1p": math.e, "log2": 2.0, "log10": 10.0}
_UNDEFINED = np.full(3, np.nan)


@dataclass(frozen=True)
class ResponseScale:
    """The inverse of a family's link, or of a logarithm on the left of the formula."""

    name: str
    """Of the response, without that logarithm."""
    family: str
    log_base: float | None
    has_percentages: bool
    """False for any other transformation, or a response with negative values."""
    smearing_factor: float = 1.0
    """The ratio of the arithmetic mean to the geometric mean, for a logarithm (Duan 1983)."""

    @property
    def is_linear(self) -> bool:
        return self.family == "gaussian" and self.log_base is None

    def compute_mean(self, predictor: Floats) -> Floats:
        if self.log_base is None:
            return get_family(self.family).invert_link(predictor)
        return self.smearing_factor * self.log_base**predictor

    def differentiate_mean(self, mean: Floats) -> Floats:
        """The derivative of the mean in the predictor."""
        if self.log_base is not None:
            return mean * math.log(self.log_base)
        return get_family(self.family).differentiate_mean(mean)


def read_response_scale(response: Terms, design: Design) -> ResponseScale:
    """Recognise a logarithm that is the outermost function of the response."""
    expression, family = str(response.terms[0]), design.family
    node = ast.parse(expression, mode="eval").body
    while isinstance(node, ast.Call) and ast.unparse(node.func) == "I" and node.args:
        node = node.args[0]
    if family == "gaussian" and isinstance(node, ast.Call) and node.args:
        function = ast.unparse(node.func)
        options = [*node.args[1:], *(keyword.value for keyword in node.keywords)]
        if function in _LOG_BASES and all(isinstance(each, ast.Constant) for each in options):
            base = float(ast.literal_eval(options[0])) if options else _LOG_BASES[function]
            name = response.restore_names(ast.unparse(node.args[0]))
            if function == "log1p":
                name += " + 1"
            if base > 1:
                return ResponseScale(name, family, base, has_percentages=True)
    is_transformed = any(isinstance(part, ast.Call | ast.Pow) for part in ast.walk(node))
    has_percentages = not is_transformed and bool(design.y.min() >= 0)
    return ResponseScale(response.restore_names(expression), family, None, has_percentages)


@dataclass(frozen=True)
class Total:
    """A weighted sum of mean responses, and its (p,) gradient in the coefficients."""

    value: float
    gradient: Floats


def compare_totals(
    model: InterventionModel,
    scale: ResponseScale,
    totals: list[Total],
    level: float,
    observed: float | None = None,
) -> Floats:
    """(2, 3): the estimate and interval of the treated total less the untreated one, in their
    units and in percent. Both totals are first moved so that the treated one is ``observed``.

    The model gives an interval for their difference, or for their log ratio. It is converted to
    the other form with each total held fixed in turn, and the wider ends are kept. The marginal
    variance of a total is not used, because under drift it ignores where the series is seen to be.
    """
    treated, untreated = totals
    actual = treated.value if observed is None else observed

    def compute_interval(value: float, gradient: Floats) -> Floats:
        ends = model.compute_intervals(gradient[None], level)[:, 0]
        return np.append(value, value + ends - gradient @ model.coefficients)

    if scale.is_linear:
        differences = compute_interval(
            treated.value - untreated.value, treated.gradient - untreated.gradient
        )
        baselines = actual - differences
        if not scale.has_percentages or baselines.min() <= 0:
            return np.array([differences, _UNDEFINED])
        ratios = _take_envelope(differences / baselines[0], differences / baselines)
        return np.array([differences, 100 * ratios])
    if not all(0 < total.value < math.inf for total in totals):
        return np.array([_UNDEFINED, _UNDEFINED])
    logs = compute_interval(
        math.log(treated.value / untreated.value),
        treated.gradient / treated.value - untreated.gradient / untreated.value,
    )
    ratios = np.expm1(logs)
    differences = _take_envelope(actual * np.exp(-logs[0]) * ratios, -actual * np.expm1(-logs))
    return np.array([differences, 100 * ratios])


def _take_envelope(first: Floats, second: Floats) -> Floats:
    """For two (estimate, low, high) with one estimate: the interval that contains both."""
    return np.array([first[0], min(first[1], second[1]), max(first[2], second[2])])
