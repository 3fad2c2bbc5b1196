"""A joinpoint analysis of each of many sites or populations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError
from ..core.parallel import Workers
from ..core.rendering import get_renderer
from ..inference.monte_carlo import Seed
from .groups import GroupAnalyses, GroupDetails, collect_group_results
from .rates import RateAnalysis, analyse_rate_data
from .rates_input import read_rate_data
from .sketch import Sketch, sample_points


@dataclass(frozen=True, repr=False, eq=False)
class RateGroupAnalyses(GroupAnalyses):
    """One joinpoint analysis for each group."""

    COLUMNS = (
        *("n", "n_dropped", "n_knots", "knots", "pvalue", "start", "end"),
        *("aapc", "aapc_low", "aapc_high", "last_apc", "last_apc_low", "last_apc_high"),
        *("last_trend", "apc", "apc_low", "apc_high", "jump_ratios", "excluded"),
        *("rival_counts", "best", "error_model", "error"),
    )
    PVALUE_COLUMN = "pvalue"
    OTHER_MEMBERS = ("table", "segments", "estimates", "to_dict")

    @property
    def segments(self) -> pd.DataFrame:
        """The ``segments`` of every group that was analysed, indexed by group and segment."""
        tables = {}
        for group, row in zip(self.groups, self.summaries, strict=True):
            if "apc" in row:
                ends = [row["start"], *row["knots"], row["end"]]
                table = {"start": ends[:-1], "end": ends[1:], "apc": row["apc"]}
                table |= {"low": row["apc_low"], "high": row["apc_high"]}
                tables[group] = pd.DataFrame(table, pd.RangeIndex(1, len(ends), name="segment"))
        return pd.concat(tables, names=["group"])


def analyse_rate_groups(
    formula: str,
    data: pd.DataFrame,
    *,
    by: str,
    rng: Seed = None,
    workers: Workers = 1,
    **options: Any,
) -> RateGroupAnalyses:
    """:func:`analyse_rates`, with its ``options``, on the rows of each value of column ``by``.

    Each group's numbers are those of an analysis of its rows alone, and ``table`` adjusts the
    p-values for the number of groups. A group that cannot be analysed is a row with its reason.

    >>> import analysis_lib as al
    >>> rates = al.load_dataset("colorectal_incidence")
    >>> sexes = al.analyse_rate_groups("rate ~ year", rates, by="sex", max_knots=3, rng=1)
    >>> sexes.table["knots"]["both"]
    (1985.0, 1995.0, 1998.0)
    """
    parts = collect_group_results(_analyse_group, formula, data, by, None, rng, workers, options)
    analyses = RateGroupAnalyses(formula, str(by), *parts)
    exclude = options.get("exclude")
    is_given = exclude is not None and np.size(exclude)
    if is_given and not any(row.get("excluded") or row.get("n_dropped") for row in parts[1]):
        raise InputError(f"exclude={exclude!r} matches no row of any group.")
    return analyses


def _analyse_group(
    formula: str, rows: pd.DataFrame, has_page: bool, *, weights: None, **options: Any
) -> tuple[dict[str, Any], GroupDetails]:
    names = ("exposure", "standard_errors", "jump", "exclude")
    reading = {name: options.pop(name, None) for name in names}
    # A site whose records end before an excluded year is no error.
    rates = read_rate_data(formula, rows, checks_exclusions=False, **reading)
    analysis = analyse_rate_data(rates, **options)
    text = (get_renderer().describe(analysis), analysis.describe_methods()) if has_page else ()
    return _summarise_analysis(analysis), GroupDetails(
        analysis.estimates, _sketch_rates(analysis), *text
    )


def _summarise_analysis(analysis: RateAnalysis) -> dict[str, Any]:
    average, segments = analysis.aapc, analysis.segments
    names = ("n_dropped", "n_knots", "knots", "pvalue", "excluded", "rival_counts", "best")
    summary = {name: getattr(analysis, name) for name in (*names, "error_model")}
    summary |= {"n": analysis.nobs, "start": average.start, "end": average.end}
    summary |= {"aapc": average.estimate, "aapc_low": average.low, "aapc_high": average.high}
    for key, column in (("apc", "apc"), ("apc_low", "low"), ("apc_high", "high")):
        summary[key] = segments[column].tolist()
        summary[f"last_{key}"] = summary[key][-1]
    ratios = analysis.jumps["ratio"].tolist()
    return summary | {"last_trend": analysis.trends[-1], "jump_ratios": ratios}


def _sketch_rates(analysis: RateAnalysis) -> Sketch:
    x, axis, base = np.unique(analysis.design.x), analysis.axis, analysis.data.base
    observed, fitted = base * analysis.fitted[["observed", "fitted"]].to_numpy().T
    ends = analysis.estimates.filter(like="knot", axis=0)[["low", "high"]].to_numpy().tolist()
    return Sketch(
        axis,
        analysis.data.format_label(base),
        len(x),
        sample_points(x, observed),
        np.split(np.array([x, fitted]), np.searchsorted(x, analysis.data.jumps), axis=1),
        [axis.encode(interval).tolist() for interval in ends],
    )
