"""Periods that are numbered within a year, and spans of years, as positions on an axis."""

import re

import numpy as np
import pandas as pd

PERIODS_PER_YEAR = {"half": 2, "quarter": 4, "month": 12, "week": 53}
WEEK = re.compile(r"(\d{4})[- ]?[Ww](\d\d?)")
YEAR_SPAN = re.compile(r"([12]\d{3}) ?[-–/] ?(\d\d|[12]\d{3})")


def compute_period_starts(year: pd.Series, number: pd.Series, unit: str) -> pd.Series:
    """The first day of period ``number`` in ``year``, or NaT. Weeks follow ISO 8601."""
    month = 1 if unit == "week" else (number - 1) * (12 // PERIODS_PER_YEAR[unit]) + 1
    is_valid = number.between(1, PERIODS_PER_YEAR[unit])
    starts = pd.to_datetime(pd.DataFrame({"year": year, "month": month, "day": 1}), errors="coerce")
    if unit == "week":
        # Week 1 contains the first Thursday, and a week belongs to the year of its Thursday.
        thursdays = starts + pd.to_timedelta(
            (3 - starts.dt.day_of_week) % 7 + 7 * (number - 1), "D"
        )
        starts, is_valid = thursdays - pd.Timedelta(days=3), thursdays.dt.year == year
    return starts.where(is_valid)


def parse_weeks(labels: pd.Series) -> pd.Series:
    """The Monday of each label such as 2020-W01, or NaT."""
    fields = labels.str.extract(f"^{WEEK.pattern}$").dropna().astype(int)
    return compute_period_starts(fields[0], fields[1], "week").reindex(labels.index)


def parse_year_spans(labels: pd.Series) -> pd.Series:
    """The first year of each label such as 1990-91 whose span has the modal length, or NaN.

    >>> parse_year_spans(pd.Series(["1998-99", "1999-00", "2000-2001", "2001-05"])).tolist()
    [1998.0, 1999.0, 2000.0, nan]
    """
    fields = labels.str.extract(f"^{YEAR_SPAN.pattern}$").astype(float)
    lengths = (fields[1] - fields[0]) % 100
    # A month such as 2020-01 would be a span of 81 years; published spans are a decade at most.
    modes = lengths[lengths.between(1, 10)].mode()
    return fields[0].where(lengths == (modes.iloc[0] if len(modes) else np.nan))
