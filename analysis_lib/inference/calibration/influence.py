"""Find out whether a single point carries a break."""

import numpy as np
from scipy import special

from ...core.arrays import sum_squares
from ...core.errors import InputError
from ...data.design import Design
from ...search.bends import build_search_path
from ...search.hinge_scan import build_hinge_scan
from ...search.options import KnotSearch

_MAX_NAIVE_PVALUE = 0.005  # a naive p-value this small is about what a search needs to reach 5%
_MAX_REMAINING_SHARE = 1 / 3


def find_influential_point(design: Design, search: KnotSearch, naive_pvalue: float) -> int | None:
    """The index of a row without which a striking bend all but disappears."""
    if naive_pvalue > _MAX_NAIVE_PVALUE:
        return None
    path = build_search_path(design, search)
    residuals = path.hinges.linear.compute_residuals(design.whitened_y)
    best, (along,) = path.find_best_points(residuals[None])
    contributions = np.sign(along) * best.compute_directions()[0] * residuals
    for point in dict.fromkeys([*np.argsort(-contributions)[:2], 0, design.n - 1]):
        try:
            hinges = build_hinge_scan(
                subset := design.select_rows(np.arange(design.n) != point), path.hinges.shape
            )
        except InputError:  # a covariate needs this point, so it cannot pull on the bend
            continue
        remaining = hinges.linear.compute_residuals(subset.whitened_y[None])
        reduction, df = (
            hinges.build_path(path.low[0], path.high[-1]).compute_max_reduction(remaining)[0],
            hinges.dimension - 1,
        )
        critical = (
            special.fdtri(1, df, 1 - _MAX_NAIVE_PVALUE)
            * (sum_squares(remaining[0]) - reduction)
            / df
        )
        if reduction < _MAX_REMAINING_SHARE * along**2 and reduction <= max(
            critical, 1e-12 * along**2
        ):
            return int(point)
    return None
