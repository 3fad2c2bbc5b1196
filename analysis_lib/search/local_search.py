"""Improve a set of knots, with every coefficient refitted, until no single knot can move."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr, solve_triangular

from ..core.arrays import Floats, sum_squares
from ..data.design import Design
from ..models.least_squares import Projection, is_perfect_fit
from .candidates import Candidates
from .hinge_scan import HingeScan
from .steps import compute_step_reductions

_RELATIVE_TOLERANCE = 1e-11  # a smaller relative decrease in the RSS is rounding error
_COLLINEARITY_TOLERANCE = 1e-11  # of a column's length
_MAX_ITERATIONS = 50  # convergence takes two to five; this bounds the time on a degenerate input


@dataclass(frozen=True)
class Solution:
    """Knots in scaled x, ascending, and their RSS, which is infinite if they cannot be fitted."""

    knots: Floats
    rss: float


class LocalSearch:
    """Least-squares fits of one design at any allowed knots."""

    def __init__(self, design: Design, linear: Projection, candidates: Candidates) -> None:
        self.design, self.linear, self.candidates = design, linear, candidates
        self.residuals = linear.compute_residuals(design.whitened_y)

    def build_columns(self, knots: Floats, step_knots: Floats | None = None) -> Floats:
        """(columns, n), whitened: a hinge at each knot, then a jump at each of ``step_knots``."""
        if step_knots is None:
            step_knots = knots if self.candidates.jumps else knots[:0]
        x = self.design.x
        columns = np.vstack([np.maximum(x - knots[:, None], 0), x > step_knots[:, None]])
        return self.design.weighting.whiten(columns)

    def evaluate_knots(self, knots: Floats) -> Solution:
        basis, _ = self._factorise_columns(self.build_columns(knots))
        if basis is None:
            return Solution(knots, np.inf)
        rss = float(sum_squares(self.residuals - basis @ (self.residuals @ basis)))
        # A perfect fit counts as zero, so that rounding error never passes for an improvement.
        return Solution(knots, 0.0 if is_perfect_fit(rss, self.design.whitened_y) else rss)

    def remove_covariates(self, knots: Floats) -> Floats:
        """The whitened response, less the covariates' effects in the fit at ``knots``."""
        columns, y = self.build_columns(knots), self.design.whitened_y
        coefficients = np.linalg.lstsq(self.linear.compute_residuals(columns).T, self.residuals)[0]
        covariates = self.linear.basis[:, 2:]
        return y - covariates @ ((y - coefficients @ columns) @ covariates)

    def insert_knot(self, knots: Floats) -> Floats | None:
        """``knots`` and the best allowed knot to add, or None if no more can be fitted."""
        candidates = self.candidates
        allowed = candidates.find_free_indices(candidates.find_indices(knots))
        basis, _ = self._factorise_columns(self.build_columns(knots))
        if basis is None or not len(allowed):
            return None
        basis = np.hstack([self.linear.basis, basis])
        projection = Projection(basis, np.eye(basis.shape[1]))
        scan = HingeScan(self.design.x, projection, self.design.weighting, "line-line")
        low, high = candidates.low[allowed], candidates.high[allowed]
        if candidates.jumps:
            knot = low[compute_step_reductions(scan, low, self.residuals).argmax()]
        else:
            path = scan.build_arcs(scan.find_gap(high), low, high)
            knot = path.find_best_points(projection.compute_residuals(self.residuals[None]))[0].low[
                0
            ]
        return np.sort(np.append(knots, knot))

    def refine_knots(self, knots: Floats) -> Solution:
        """Alternate Gauss-Newton steps with moving each knot to its best allowed position."""
        best, unimproved_count = self.evaluate_knots(knots), 0
        for iteration in range(_MAX_ITERATIONS * len(knots)):
            index = iteration % len(knots)
            moved = self.insert_knot(np.delete(best.knots, index))
            trial = best if moved is None else self.evaluate_knots(moved)
            if index == len(knots) - 1:
                trial = self._run_gauss_newton(trial if is_better(trial, best) else best)
            unimproved_count += 1
            if is_better(trial, best):
                best, unimproved_count = trial, 0
            if unimproved_count >= len(knots):
                break
        return best

    def _run_gauss_newton(self, best: Solution) -> Solution:
        """Move each bend that is inside a gap to where its two lines cross if left unjoined.

        If every crossing stays in its gap, that is the exact optimum for those gaps (Hudson 1966).
        """
        candidates = self.candidates
        for _ in range(_MAX_ITERATIONS):
            knots, indices = best.knots, candidates.find_indices(best.knots)
            low, high = candidates.low[indices], candidates.high[indices]
            is_free, shift = low < high, np.zeros(len(knots))
            if not is_free.any():
                break
            basis, triangle = self._factorise_columns(self.build_columns(knots, knots[is_free]))
            if basis is None:
                break
            slopes, jumps = np.split(
                solve_triangular(triangle, self.residuals @ basis), [len(knots)]
            )
            np.divide(-jumps, slopes[is_free], out=jumps, where=slopes[is_free] != 0)
            shift[is_free] = jumps
            for moved in (knots + shift, knots + shift / 2, (knots + shift).clip(low, high)):
                if candidates.allows_knots(moved) and is_better(
                    trial := self.evaluate_knots(moved), best
                ):
                    best = trial
                    break
            else:
                break
        return best

    def _factorise_columns(self, columns: Floats) -> tuple[Floats | None, Floats]:
        """The QR factors of the columns less their linear part. Q is None if they are collinear."""
        basis, triangle = qr(
            self.linear.compute_residuals(columns).T, mode="economic", check_finite=False
        )
        is_regular = np.diag(triangle) ** 2 > _COLLINEARITY_TOLERANCE**2 * sum_squares(columns)
        return basis if is_regular.all() else None, triangle


def is_better(trial: Solution, best: Solution) -> bool:
    """Is the RSS of ``trial`` lower than that of ``best`` by more than rounding error?"""
    return trial.rss < best.rss * (1 - _RELATIVE_TOLERANCE)
