"""Data from errors that the user specifies, with a break at a given knot or with none."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...core.arrays import Floats, divide_or_zero, sum_squares
from ...core.errors import InputError
from ...core.parallel import Workers
from ...data.design import Design
from ...search.hinge_scan import HingePath
from ..monte_carlo import draw_resamples
from .clamping import Bounds, fit_unclamped

Responses = Callable[[np.random.Generator, tuple[int, int]], Any]


@dataclass(frozen=True)
class SimulatedNull:
    """Errors that are normal, or drawn by the user's function, then rounded and clamped."""

    design: Design
    path: HingePath
    responses: Responses | None
    bounds: Bounds | None
    round_to: float | None

    @cached_property
    def residuals(self) -> Floats:
        return self.path.hinges.linear.compute_residuals(self.design.whitened_y)

    @cached_property
    def scale(self) -> float:
        """What turns a fall in the residual sum of squares into the statistic."""
        best, (along,) = self.path.find_best_points(self.residuals[None])
        return 1 / float(sum_squares(self.residuals - along * best.compute_directions()[0]))

    def simulate(self, knot: float | None, count: int, seed: int, workers: Workers) -> Floats:
        """(count,) relative falls in RSS from the best knot, against ``knot`` or no hinge."""
        hinges, weighting = self.path.hinges, self.design.weighting
        direction = None if knot is None else hinges.get_directions(np.array([knot]))[0]

        def project_bend(whitened: Floats) -> Floats:
            return 0 * whitened if direction is None else direction * (direction @ whitened)

        if self.responses is None:
            df = hinges.dimension - (knot is not None)
            model = fit_unclamped(
                self.design,
                lambda y: hinges.linear.compute_residuals(y) - project_bend(y),
                df,
                self.bounds,
            )
            draw = partial(_draw_normal, *model)
        else:
            draw = partial(
                _draw_custom,
                self.responses,
                self.design,
                weighting.unwhiten(project_bend(self.residuals)),
            )
        statistics = partial(self._compute_statistics, draw, direction)
        return draw_resamples(statistics, count, width=self.design.n, rng=seed, workers=workers)

    def _compute_statistics(
        self, draw: Any, direction: Floats | None, rng: np.random.Generator, size: int
    ) -> Floats:
        responses = draw(rng, size)
        if self.round_to is not None:
            responses *= 1 / self.round_to
            np.rint(responses, out=responses)
            responses *= self.round_to
        if self.bounds is not None:
            responses.clip(*self.bounds, out=responses)
        whitened = self.design.weighting.whiten(responses)
        residuals = self.path.hinges.linear.compute_residuals(whitened)
        total, best = sum_squares(residuals), self.path.compute_max_reduction(residuals)
        reduction = best if direction is None else best - (residuals @ direction) ** 2
        # Clamping can leave a simulated response with no scatter, and so no sign of a break.
        has_variance = total > 1e-26 * sum_squares(whitened)
        return has_variance * divide_or_zero(reduction, (total - best).clip(min=1e-16 * total))


def _draw_normal(mean: Floats, spread: Floats, rng: np.random.Generator, size: int) -> Floats:
    responses = rng.standard_normal((size, len(mean)))
    responses *= spread
    responses += mean
    return responses


def _draw_custom(
    function: Responses, design: Design, bend: Floats, rng: np.random.Generator, size: int
) -> Floats:
    responses = np.asarray(function(rng, (size, design.n)), dtype=float)
    if responses.shape != (size, design.n):
        raise InputError(
            f"errors(rng, size) must return an array of shape size = {(size, design.n)}, with a "
            f"row for each simulated data set, but it returned shape {responses.shape}."
        )
    if not np.isfinite(responses).all():
        raise InputError("errors(rng, size) returned a missing or infinite response.")
    return responses[:, design.table_ranks] + bend
