"""Parse a column of dates: each digit mask gives a ``strptime`` format, which pandas applies."""

import re
from datetime import date

import pandas as pd

from ..periods import WEEK, parse_weeks
from .numbers import mask_digits
from .options import CHOICES, CellError, Options, describe_cell, make_ambiguity_error, reject_cells
from .period_codes import parse_numbered_periods

_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ "
_ORDINAL = r"\d\d?(?:st|nd|rd|th)?"
DATE = re.compile(
    rf"""{WEEK.pattern} | (?:{_WEEKDAY})?
    (?P<day>
        \d{{4}}[-/.]\d\d?[-/.]\d\d? | \d\d?[-/.]\d\d?[-/.](?:\d\d){{1,2}}
      | (?:{_ORDINAL}[-/. ]*{_MONTH} | {_MONTH}[-/. ]+{_ORDINAL}(?!\d))[-/., ]*(?:\d\d){{1,2}}
      | [12]\d{{3}}(?:[-/]\d\d? | [- ]?q[1-4] | [-/ ]?{_MONTH}(?:[-/ ]\d\d?)?)
      | {_MONTH}[-/ ']\d\d(?![\d:])
      | (?:\d\d?[-/] | q[1-4][- ] | {_MONTH}[-/., ]*)[12]\d{{3}}
    )
    (?P<time>[T, ]+\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?\s?(?:[ap]m)?\ ?)?
    (?(time)(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)""",
    re.VERBOSE | re.IGNORECASE,
)
_REWRITES = {
    rf"\b{_WEEKDAY}|(?<=\d)(st|nd|rd|th)\b": "",
    rf"(?={_MONTH}(?![a-z]))([a-z]{{3}})[a-z]*": r"\1",
    "UTC|GMT": "Z",
    r"(?<=[T ])0?0(?=:[\d:.,]+\s?[AP]M)": "12",
    **{f"Q{n}": month for n, month in enumerate(("JAN", "APR", "JUL", "OCT"), 1)},
}


def parse_dates(cells: pd.Series, options: Options) -> pd.Series:
    """One order of day, month and year must fit every cell, and no other may give other dates.

    >>> parse_dates(pd.Series(["01/02/2024", "13/02/2024"]), Options()).dt.month.tolist()
    [2, 2]
    """
    text = "\0".join(cells.tolist()).upper()
    for pattern, replacement in _REWRITES.items() if re.search("[A-SU-Y]", text) else ():
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    texts = pd.Series(text.split("\0"), cells.index, object)
    masks = pd.Series(mask_digits(texts.tolist()), cells.index, "category")
    matches = {mask: match for mask in masks.unique() if (match := DATE.fullmatch(mask))}

    def select_cells(pattern: str, group: str | int = 0) -> pd.Series:
        found = [mask for mask, m in matches.items() if re.fullmatch(pattern, m[group] or "")]
        return cells[masks.isin(found)]

    if 2 * len(select_cells(WEEK.pattern)) > len(cells):
        weeks = parse_weeks(texts)
        reject_cells(cells[weeks.isna()], "week of ISO 8601")
        return weeks
    reject_cells(cells.drop(select_cells(".+", "day").index), "date")
    if len(select_cells(r"1111\W11?|11?\W1111")) == len(cells):
        return parse_numbered_periods(cells, options)
    if len(short := select_cells(r"[A-Z]+\W11", "day")) and not options.date_order:
        problem = f"{describe_cell(short)} could end in a year or a day. If a day, add the year."
        raise make_ambiguity_error(problem, "date_order", [("dmy", "it ends in a year")])
    if 0 < len(year_last := select_cells(r"11?\W11?\W1+", "day")) < len(cells):
        raise CellError(
            min(year_last, cells.drop(year_last.index), key=len),
            "is formatted unlike the other dates, so a spreadsheet may have swapped some days and "
            "months. Check them, and use one format.",
        )
    if 0 < len(zoned := select_cells(".+", "zone")) < len(cells):
        raise CellError(cells.drop(zoned.index), "lacks the time zone of other rows. Add it.")
    utc = len(zoned) > 0 and len(set(re.findall(r"(Z|[-+][\d:]+)(?:\0|$)", text))) > 1

    def parse_in_order(order: str, step: int = 1) -> pd.Series:
        parts = [
            pd.to_datetime(part, format=_build_format(matches[m], order), errors="coerce", utc=utc)
            for m, part in texts.iloc[::step].groupby(masks, observed=True)
        ]
        return pd.concat([part.dropna() for part in parts if part.notna().any()] or parts)

    orders = [options.date_order] if options.date_order else CHOICES["date_order"]
    orders = orders if len(year_last) else orders[:1]
    if len(orders) > 1 and (step := len(cells) // 100) > 1:  # an order that fails here is excluded
        counts = {order: parse_in_order(order, step).count() for order in orders}
        orders = [order for order in orders if counts[order] == max(counts.values())]
    readings = {order: parse_in_order(order).reindex(cells.index) for order in orders}
    dates = max(readings.values(), key=pd.Series.count)
    fitting = {order: other for order, other in readings.items() if other.count() == dates.count()}
    reject_cells(cells[dates.isna()], "date")
    if len(differing := cells[pd.DataFrame(fitting).ne(dates, axis=0).any(axis=1)]):
        choices = [(o, f"it is {other[differing.index[0]].date()}") for o, other in fitting.items()]
        problem = f"{describe_cell(differing)} could be more than one date."
        raise make_ambiguity_error(problem, "date_order", choices)
    short_years = select_cells("(?!.*1111).*", "day")
    if len(future := short_years[dates.dt.year > date.today().year + 1]):
        raise CellError(future, "could be in either century. Write the years in full.")
    return dates


def _build_format(mask: re.Match[str], order: str) -> str:
    """The format for a mask. ``order`` applies only where the mask does not determine it."""
    fields = re.findall("1+|[A-Z]+", mask["day"])
    if fields[0] == "1111":
        order = "ymd"
    elif len(fields) == 2 or fields[0].isalpha():
        order = "mdy" if len(fields) == 3 else "my"
    elif fields[1].isalpha():
        order = "dmy"
    day_codes = (
        "%b" if field.isalpha() else "%Y" if field == "1111" and code == "y" else f"%{code}"
        for field, code in zip(fields, order, strict=False)
    )
    time = mask["time"] or ""
    time_codes = iter(("%I" if "M" in time else "%H", "%M", "%S", "%f"))
    return (
        re.sub("1+|[A-Z]+", lambda _: next(day_codes), mask["day"])
        + re.sub("1+", lambda _: next(time_codes), re.sub("[AP]M", "%p", time))
        + ("%z" if mask["zone"] else "")
    )
