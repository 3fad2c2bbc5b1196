"""Indianapolis 500: Massey University's lecture "Piecewise Regression Models"."""

from collections.abc import Iterator
from typing import cast

from ..data.datasets import load_dataset
from ..inference.comparison import compare
from ..models.known_knots import fit_piecewise
from ..search.knots import find_knots
from .entry import Entry, build_coefficient_entries, build_knot_set_entries

_FORMULA = "speed ~ year"
_WARS = [1917.5, 1943.5]


def compute_entries() -> Iterator[Entry]:
    races = load_dataset("indy500")
    early = races.query("year <= 1971")
    line = fit_piecewise(_FORMULA, early, knots=[])
    joined = fit_piecewise(_FORMULA, early, knots=_WARS)
    jumps = fit_piecewise(_FORMULA, early, knots=_WARS, jumps=True)

    yield Entry("Races to 1971", "55", line.nobs)
    yield Entry("One line: RSS", "595.20", line.rss)
    yield from build_coefficient_entries(
        "Joined lines",
        joined,
        estimates="-3723.0220 1.9878 -0.9716 0.4690",
        errors="700.5807 0.3657 0.4070 0.1170",
    )
    yield Entry("Joined lines: RSS", "452.16", joined.rss)
    yield Entry("Joined lines: residual standard deviation", "2.978", joined.sigma)
    for i, published in enumerate(["2", "1", "1.5"], start=1):
        yield Entry(f"Joined lines: slope {i}, mph a year", published, joined.segments["slope"][i])
    yield from build_coefficient_entries(
        "With jumps",
        jumps,
        estimates="-4669.9643 2.4828 -1.2202 0.3914 -4.8004 -7.1176",
        errors="1177.1425 0.6152 0.6205 0.1052 2.9102 1.6596",
    )
    yield Entry("With jumps: RSS", "324.52", jumps.rss)
    yield Entry("With jumps: residual standard deviation", "2.573", jumps.sigma)
    yield Entry(
        "With jumps: the drop named in the text, mph",
        "7.1",
        -jumps.params["jump 2"],
        reason="The lecture credits this drop to the first jump. It is the second.",
    )

    tests = compare(line, joined, jumps)
    for row, pair, f, df, pvalue in [
        (1, "One line against joined lines", "8.0668", "51", "0.0009038"),
        (2, "Joined lines against jumps", "9.6366", "49", "0.0002956"),
    ]:
        test = tests.iloc[row]
        yield Entry(f"{pair}: F", f, test["F"])
        yield Entry(f"{pair}: numerator degrees of freedom", "2", test["df"])
        yield Entry(f"{pair}: denominator degrees of freedom", df, test["df_resid"])
        yield Entry(f"{pair}: p", pvalue, test["pvalue"])

    full_fit = find_knots(_FORMULA, races)
    yield Entry(
        "All races to 2025: best knot", "1971", cast(float, full_fit.knots[0]), in_source=False
    )
    yield from build_knot_set_entries("All races to 2025", _FORMULA, races, "1965.1", "1976.1")
