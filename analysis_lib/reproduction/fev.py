"""Lung function: Massey University's lecture "Piecewise Regression Models"."""

from collections.abc import Iterator
from typing import cast

from ..data.datasets import load_dataset
from ..models.known_knots import fit_piecewise
from ..search.knots import find_knots
from .entry import Entry, build_coefficient_entries, build_knot_set_entries

_FORMULA = "fev ~ age"


def compute_entries() -> Iterator[Entry]:
    children = load_dataset("fev")
    girls, boys = (children[children["sex"] == sex] for sex in ("girl", "boy"))
    bend = fit_piecewise(_FORMULA, girls, knots=11.5)
    quartic = fit_piecewise(_FORMULA, girls, knots=[], degree=4)

    yield Entry("Girls", "318", bend.nobs)
    yield from build_coefficient_entries(
        "Knot at 11.5", bend, estimates="0.20796 0.24083 -0.23117", errors="0.10561 0.01157 0.02612"
    )
    yield Entry("Knot at 11.5: residual standard deviation", "0.3905442", bend.sigma)
    yield Entry("Knot at 11.5: R²", "0.6365", bend.r2)
    yield Entry("Quartic: residual standard deviation", "0.3897186", quartic.sigma)

    best_girls, best_boys = find_knots(_FORMULA, girls), find_knots(_FORMULA, boys)
    yield Entry("Girls: best knot", "11.329", cast(float, best_girls.knots[0]), in_source=False)
    yield from build_knot_set_entries("Girls", _FORMULA, girls, "10.32", "12.06")
    yield Entry("Boys: best knot", "13.5515", cast(float, best_boys.knots[0]), in_source=False)
    yield Entry("Boys: RSS at the best knot", "111.9141", best_boys.rss, in_source=False)
