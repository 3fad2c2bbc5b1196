"""What a change costs when models with different numbers and kinds of change are compared.

The penalties change a test's power, never its level, since every test is calibrated by resampling.
"""

import math
from typing import Any

import numpy as np

from ...models.gls import GlsGrid
from ...models.series import Series

# In parameters. A bend has a position and a size. A step's position is estimated more precisely
# than a regular parameter, so it costs more (Ninomiya 2005). With these sizes, the upper tail of
# the likelihood ratio of k changes fitted to noise grows more slowly with k than the penalty.
BEND_SIZE = 2.0
STEP_SIZE = 2.75
# The logarithm of 55. In a shorter series the null likelihood ratio of a change stops shrinking.
_MIN_UNIT_PENALTY = 4.0


def get_unit_penalty(series: Series) -> float:
    """Schwarz's penalty for one parameter."""
    return max(math.log(series.unit_count), _MIN_UNIT_PENALTY)


def compute_penalty(grid: GlsGrid, size: Any) -> Any:
    """Schwarz's penalty for ``size`` parameters, plus the excess of a likelihood ratio over
    chi-squared when few degrees of freedom remain."""
    df = grid.df + min(grid.within_df, grid.df)
    return size * (get_unit_penalty(grid.series) + size / np.maximum(df - size, 1))
