"""The interface that every fitted model shares."""

import math
from typing import Any, Protocol, runtime_checkable

from ..core.arrays import Floats
from ..core.result import Result
from ..data.axis import Axis
from ..data.design import Design


@runtime_checkable
class FitResult(Protocol):
    """Any fitted model: piecewise, in any family and with any loss, or mixed."""

    @property
    def nobs(self) -> int: ...
    @property
    def n_params(self) -> int: ...
    @property
    def loglik(self) -> float: ...
    @property
    def residuals(self) -> Floats: ...
    def predict(self, data: Any = None) -> Floats: ...


class DesignResult(Result):
    """A result that keeps the design that it came from."""

    design: Design

    @property
    def axis(self) -> Axis:
        """The x axis, for ``display.format_position`` and ``display.format_knot_set``."""
        return self.design.axis

    @property
    def nobs(self) -> int:
        """Rows used."""
        return self.design.n

    @property
    def n(self) -> int:
        """``nobs``, under the name that a chapter's JSON file gives it."""
        return self.nobs

    @property
    def n_dropped(self) -> int:
        """Rows left out for a missing value or a weight of zero."""
        return len(self.design.dropped)


def compute_bic(minus_two_loglik: Any, parameter_count: Any, row_count: int) -> Any:
    """Schwarz's criterion, for numbers or arrays."""
    return minus_two_loglik + math.log(row_count) * parameter_count


class Criteria:
    """AIC and BIC, for a :class:`FitResult`."""

    @property
    def aic(self: Any) -> float:
        """Akaike's information criterion."""
        return 2 * self.n_params - 2 * self.loglik

    @property
    def bic(self: Any) -> float:
        """The Bayesian information criterion."""
        return compute_bic(-2 * self.loglik, self.n_params, self.nobs)
