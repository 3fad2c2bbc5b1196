"""A cross-validation in words and in a figure."""

from typing import Any

from ...inference.cross_validation.scores import CrossValidation
from ..figures import label_axes
from ..numbers import format_interval, format_number
from ..style import BLUE, INK
from .registry import Description, describe, describe_row_counts, draw

_MAX_POINTS = 20_000


@describe.register
def _describe_cross_validation(result: CrossValidation) -> Description:
    by_repeat = result.r2_by_repeat
    return Description(
        f"Cross-validation of {result.model}",
        [
            f"{describe_row_counts(result.nobs, result.n_dropped)} Splits: {result.splits.scheme}.",
            f"Held-out R² = {format_number(result.r2)} (rough 95% interval "
            f"{format_interval(*result.interval())}); root mean squared error "
            f"{format_number(result.rmse)}.",
            f"R² is the share of the {result.family} deviance that the predictions explain."
            if result.family != "gaussian"
            else "",
            f"Over the splits, R² runs from {format_interval(by_repeat.min(), by_repeat.max())}."
            if len(by_repeat) > 1
            else "",
            f"Rows with a category, or another effect, that their training rows lacked: "
            f"{result.n_unseen:,}. It was taken to be average."
            if result.n_unseen
            else "",
        ],
    )


@draw.register
def _draw_cross_validation(result: CrossValidation, ax: Any) -> None:
    subsample = slice(None, None, -(-result.nobs // _MAX_POINTS))
    observed, predicted = result.y[subsample], (result.y - result.errors[0])[subsample]
    ax.scatter(predicted, observed, color=BLUE, alpha=min(0.85, 10 / len(observed) ** 0.5))
    middle = predicted.mean()
    ax.axline((middle, middle), slope=1, color=INK, linestyle="--", linewidth=1.2, label="Perfect")
    ax.legend()
    label_axes(ax, "Predicted without the row's fold", f"Observed {result.response}")
