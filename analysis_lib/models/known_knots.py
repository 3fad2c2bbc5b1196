"""Fit a piecewise regression at knots that the user gives."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Floats
from ..core.errors import InputError, check_count, check_flag
from ..core.limits import MAX_KNOWN_KNOTS
from ..data.design import Design
from .basis import PiecewiseBasis
from .families import build_family_design
from .fitting import fit_basis
from .linear import PiecewiseFit
from .shapes import create_basis


def fit_piecewise(
    formula: str,
    data: pd.DataFrame,
    *,
    knots: Any,
    jumps: bool = False,
    degree: int = 1,
    smooth: bool = False,
    shape: str = "line-line",
    loss: str = "squared",
    family: str = "gaussian",
    exposure: Any = None,
    trials: Any = None,
    weights: Any = None,
) -> PiecewiseFit:
    """Fit a regression whose slope changes at knots that were fixed before seeing the response.

    The first term on the right of ``formula`` bends, and later terms are covariates. The p-values
    assume independent errors, and do not hold for a knot that was chosen by eye or by
    trial: use :func:`find_knots` and :func:`calibrate_breakpoint` for that.

    Args:
        knots: One x position or several, inside the data. With none, the fit is one polynomial.
        jumps: Let the pieces part at each knot. A point on a knot belongs to the left piece.
        degree: Of each piece: 1, 2 or 3. With no knots, up to 8.
        smooth: Join curved pieces with no corner, which makes them a regression spline.
        shape: As in :func:`find_knots`, as are ``loss``, ``family``, ``exposure`` and ``trials``.
        weights: A column name, or one number a row, inversely proportional to the error variance.

    >>> import analysis_lib as al
    >>> girls = al.load_dataset("fev").query("sex == 'girl'")
    >>> al.fit_piecewise("fev ~ age", girls, knots=11.5).segments["slope"].round(3).tolist()
    [0.241, 0.01]
    """
    design = build_family_design(
        formula, data, family=family, exposure=exposure, trials=trials, weights=weights
    )
    positions = _encode_knots(design, [] if knots is None else knots)
    degree = check_count("degree", degree, 1, 3 if len(positions) else 8)
    jumps, smooth = check_flag("jumps", jumps), check_flag("smooth", smooth)
    if smooth and (jumps or degree == 1):
        raise InputError("smooth=True needs curved pieces (degree 2 or 3) and no jumps.")
    if shape == "line-line":
        return fit_basis(design, PiecewiseBasis(positions, jumps, degree, smooth), loss=loss)
    basis = create_basis(shape, len(positions), jumps)
    if degree != 1:
        raise InputError(f"shape={shape!r} fixes the degree of each piece. Leave out degree=.")
    return fit_basis(design, replace(basis, knots=positions), loss=loss)


def _encode_knots(design: Design, knots: Any) -> Floats:
    axis = design.axis
    positions = np.sort(axis.encode(knots, "knots"))
    check_count("The number of knots", len(positions), 0, MAX_KNOWN_KNOTS)
    for knot in positions:
        if not design.x[0] < knot < design.x[-1]:
            raise InputError(
                f"The knot {axis.decode(knot)} is outside the data, or on their edge. A knot must "
                f"lie between {axis.decode(design.x[0])} and {axis.decode(design.x[-1])}, "
                f"the range of {axis.name!r}."
            )
    repeated = positions[1:][np.diff(positions) == 0]
    if len(repeated):
        raise InputError(f"The knot {axis.decode(repeated[0])} is given twice.")
    return positions
