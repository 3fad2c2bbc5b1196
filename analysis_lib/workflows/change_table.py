"""The table of a fit's bends and steps."""

import numpy as np
import pandas as pd

from ..models.linear import PiecewiseFit


def tabulate_changes(fit: PiecewiseFit) -> pd.DataFrame:
    """A row for each knot: ``position``, ``kind``, ``level_change`` and ``slope_change``."""
    contrasts, numbers = fit.build_contrasts(), range(1, len(fit.knots) + 1)
    values = dict(zip(contrasts.labels, contrasts.matrix @ fit.coefficients, strict=True))
    return pd.DataFrame(
        {
            "position": fit.axis.decode_all(fit.basis.knots),
            "kind": np.where(fit.basis.is_step, "step", "bend"),
            "level_change": np.array([values.get(f"jump {number}", 0.0) for number in numbers]),
            "slope_change": np.array(
                [values.get(f"slope change {number}", 0.0) for number in numbers]
            ),
        }
    )
