"""The result of a cross-validation."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ...core.arrays import Floats, Ints, divide_or_zero, sum_squares
from ...core.errors import InputError, check_level
from ...core.result import Result
from ...models.families import get_family
from .splits import Splits


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation(Result):
    """How well a model predicted rows that it had not seen. Arrays are in the data's order."""

    model: str
    """The formula, or a description of the model."""
    response: str
    """The name of the response."""
    splits: Splits
    y: Floats
    """(n,), in the order of ``splits``, like the next two."""
    errors: Floats
    """(R, n): observed less predicted."""
    weights: Floats
    n_dropped: int
    """Rows left out for a missing value or a weight of zero."""
    n_unseen: int = 0
    """Rows that needed an effect, such as their category's, that their training rows did not
    show. That effect was taken to be average."""
    family: str = "gaussian"
    """Outside the Gaussian family, every R² uses the deviance in place of squared errors."""
    denominators: Floats | None = None
    means: Floats | None = None
    """(R, n): for counts, the predictions per unit of ``denominators``."""

    JSON_MEMBERS = (
        *("model", "response", "family", "nobs", "n_dropped", "n_unseen"),
        *("r2", "rmse", "mae", "deviance", "r2_by_repeat"),
    )
    OTHER_MEMBERS = (
        *("interval", "r2_by_fold", "r2_within_folds"),
        *("rows", "observed", "predictions", "fold_labels"),
    )

    @property
    def nobs(self) -> int:
        """Rows used."""
        return len(self.y)

    @property
    def r2(self) -> float:
        """One less the held-out sum of squared errors over the total sum of squares, averaged over
        the repeats. Below zero, the model predicts worse than the response's mean."""
        return float(self.r2_by_repeat.mean())

    @property
    def rmse(self) -> float:
        """The root of the mean squared held-out error, in the units of the response."""
        return float(np.sqrt(np.average(np.mean(self.errors**2, axis=0), weights=self.weights)))

    @property
    def mae(self) -> float:
        """The mean absolute held-out error. Outliers affect it less, so it suits Huber's loss."""
        return float(np.average(np.abs(self.errors).mean(axis=0), weights=self.weights))

    @property
    def deviance(self) -> float:
        """The held-out deviance or sum of squared errors, averaged over the repeats."""
        return float(self._losses.sum())

    @property
    def r2_by_repeat(self) -> Floats:
        """(repeats,). Their spread reflects the random splits, and not sampling error."""
        return 1 - self._row_losses @ self.weights / self._spreads.sum()

    @property
    def r2_by_fold(self) -> Floats:
        """(repeats, folds): each fold scored against its own mean, or NaN if it has no spread.

        Small folds make these erratic and far too low, so do not average them.
        """
        held_errors, spread = self._by_fold
        return np.where(spread > 0, 1 - divide_or_zero(held_errors, spread), np.nan)

    @property
    def r2_within_folds(self) -> Floats:
        """(repeats,): like ``r2_by_repeat``, but with each fold's spread about its own mean, as
        some authors have it. Small folds bias it down, and leave-one-out makes it NaN."""
        held_errors, spread = (sums.sum(axis=1) for sums in self._by_fold)
        return np.where(spread > 0, 1 - divide_or_zero(held_errors, spread), np.nan)

    @property
    def rows(self) -> Ints:
        """(nobs,): the positions in the table of the rows used."""
        return self.splits.rows[self._order]

    @property
    def observed(self) -> Floats:
        """(nobs,): the response."""
        return self.y[self._order]

    @property
    def predictions(self) -> Floats:
        """(repeats, nobs): each row's expected response, as predicted without its fold."""
        return (self.y - self.errors)[:, self._order]

    @property
    def fold_labels(self) -> Ints:
        """(repeats, nobs): each row's fold, from 0."""
        return self.splits.labels[:, self._order].astype(int)

    def interval(
        self, rival: "CrossValidation | None" = None, *, level: float = 0.95
    ) -> tuple[float, float]:
        """A rough interval for ``r2``, or for its lead over a rival's on the same splits.

        It treats the rows, or the groups or blocks that were held out, as independent. Their errors
        share training rows, so no such interval is exact (Bengio and Grandvalet 2004).
        """
        baseline = self._spreads if rival is None else self._align_losses(rival)
        cluster = pd.factorize(self.splits.clusters)[0]
        gains, spreads = (np.bincount(cluster, v) for v in (baseline - self._losses, self._spreads))
        lead, count = gains.sum() / spreads.sum(), len(gains)
        variance = sum_squares(gains - lead * spreads) * count / (count - 1)
        # A coefficient that is near zero by chance makes every gain small, and hides its noise.
        variance += (2 * self._losses.mean()) ** 2
        margin = special.stdtrit(count - 1, (1 + check_level(level)) / 2) * np.sqrt(variance)
        high = lead + margin / spreads.sum()
        return float(2 * lead - high), float(min(high, 1) if rival is None else high)

    def _align_losses(self, rival: "CrossValidation") -> Floats:
        if not isinstance(rival, CrossValidation):
            raise InputError(
                f"rival must be another cross-validation, not {type(rival).__name__}. "
                "Give a level by name, as in interval(level=0.9)."
            )
        same = np.array_equal(self.observed, rival.observed)
        if not (same and np.array_equal(self.fold_labels, rival.fold_labels)):
            raise InputError(
                "These cross-validations differ in their rows, responses or splits, so they cannot "
                "be compared. Drop incomplete rows first, and give both the same table and rng."
            )
        if not np.array_equal(self.weights[self._order], rival.weights[rival._order]):
            raise InputError("These cross-validations have different weights.")
        if self.family != rival.family or not np.isclose(self._spreads.sum(), rival._spreads.sum()):
            raise InputError("These cross-validations differ in family, exposure or trials.")
        return rival._losses[rival._order][self._order.argsort()]

    @cached_property
    def _by_fold(self) -> tuple[Floats, Floats]:
        """Each fold's sum of squared errors, and its sum of squares about its own mean."""
        labels = self.splits.labels
        shape = len(labels), int(labels.max()) + 1
        cell = labels + shape[1] * np.arange(shape[0])[:, None]

        def sum_by_cell(values: Any) -> Any:
            weighted = np.broadcast_to(values * self.weights, cell.shape)
            return np.bincount(cell.ravel(), weighted.ravel(), shape[0] * shape[1])

        if self.family != "gaussian":
            means = divide_or_zero(sum_by_cell(self.y), sum_by_cell(self.denominators))[cell]
            pair = self._row_losses, self._compute_deviances(means)
            return sum_by_cell(pair[0]).reshape(shape), sum_by_cell(pair[1]).reshape(shape)
        # Measured from one of its own values, a constant fold has a spread of exactly zero.
        origin = np.zeros(shape[0] * shape[1])
        origin[cell] = self.y
        y = self.y - origin[cell]
        spread = sum_by_cell(y**2) - divide_or_zero(sum_by_cell(y) ** 2, sum_by_cell(1.0))
        return sum_by_cell(self.errors**2).reshape(shape), spread.reshape(shape)

    @cached_property
    def _order(self) -> Ints:
        return self.splits.rows.argsort()

    @property
    def _row_losses(self) -> Floats:
        """(R, n), before weighting."""
        return self.errors**2 if self.means is None else self._compute_deviances(self.means)

    @cached_property
    def _losses(self) -> Floats:
        return self.weights * self._row_losses.mean(axis=0)

    @cached_property
    def _spreads(self) -> Floats:
        """(n,): the losses of a constant."""
        if self.denominators is not None:
            return self._compute_deviances(np.array(self.y.sum() / self.denominators.sum()))
        return self.weights * (self.y - np.average(self.y, weights=self.weights)) ** 2

    def _compute_deviances(self, means: Floats) -> Floats:
        family, sizes = get_family(self.family), np.asarray(self.denominators)
        # A probability can round to 0 or 1. The nearest float inside keeps its link finite.
        is_boundary = family.compute_variance(means) == 0
        means = np.where(is_boundary, np.nextafter(means, 0.5), means)
        return sizes * family.compute_unit_deviance(self.y / sizes, family.apply_link(means), means)
