"""Codes of a year and a number, such as 2020-3 or 202352, which may count any kind of period."""

import re

import numpy as np
import pandas as pd

from ..periods import PERIODS_PER_YEAR, compute_period_starts
from .options import Options, describe_cell, make_ambiguity_error, reject_cells

_MIN_YEAR, _MAX_YEAR = 1700, 2200
_MIN_DISTINCT_CODES = 5
"""One six-digit number in eight resembles a month, so five do by chance once in 40,000."""
_NAMES = {"half": "half|semester", "quarter": "quarter|qtr", "month": "month|yymm", "week": "week"}
_DATE_NAME = re.compile("date|day|ymd|yymm|month", re.IGNORECASE)


def parse_numbered_periods(cells: pd.Series, options: Options) -> pd.Series:
    """Parse text such as 2020-03, 2020/3 or 3/2020."""
    fields = cells.str.extract(r"(\d+)\D(\d+)").astype(int)
    year, number = fields.max(axis=1), fields.min(axis=1)
    reject_cells(cells[~number.between(1, 53)], "date")
    is_standard = number.max() > 4 or bool((cells.str.len() == len("2020-01")).all())
    return _convert_periods(cells, year, number, options, is_standard, must_confirm=False)


def convert_date_codes(numbers: pd.Series, options: Options, is_typed: bool) -> pd.Series:
    """Convert numbers such as 20240131, 202401, 2024.01 or 01.2024, and return any others as is.

    ``is_typed`` workbook cells are converted only if the column's name or an option says so.
    """
    values = (numbers if numbers.dtype.kind == "f" else numbers.dropna()).to_numpy()
    low, high = (np.fmin.reduce(values), np.fmax.reduce(values)) if len(values) else (0, 0)
    if options.date_unit == "number" or not max(low, 1) <= high:
        return numbers
    must_confirm = is_typed and not _DATE_NAME.search(str(numbers.name))
    is_whole = numbers.dtype.kind != "f"
    if is_whole and high > 1e7 and _MIN_YEAR <= np.nanmedian(values) / 10_000 <= _MAX_YEAR:
        return _convert_day_codes(numbers.dropna(), options, must_confirm)
    for base in (10, 100, 10_000):
        scale = 1 if is_whole else base
        bounds = (1, 13) if base == 10_000 else (_MIN_YEAR, _MAX_YEAR + 1)
        if not bounds[0] * base / scale <= low <= high < bounds[1] * base / scale:
            continue
        codes = (numbers.dropna().astype(float) * scale).round(6)
        year, number = divmod(codes, base)[:: -1 if base == 10_000 else 1]
        limit = {10: 4, 100: 53, 10_000: 0 if is_whole else 12}[base]
        is_valid = year.between(_MIN_YEAR, _MAX_YEAR) & number.between(1, limit) & (codes % 1 == 0)
        if not is_valid.all() or codes.nunique() < _MIN_DISTINCT_CODES:
            continue
        is_multiyear = year.nunique() > 1
        is_consecutive = np.median(np.diff(np.unique(year * 100 + number))) <= 2
        # Within one year, weeks are evenly spaced as numbers, and may be serial numbers.
        resembles_months = number.max() <= 12 and (
            base == 100 if is_whole else number.nunique() >= 5 and (is_multiyear or base > 100)
        )
        if resembles_months or (is_multiyear and is_consecutive):
            is_standard = base > 100 or bool(_DATE_NAME.search(str(numbers.name)))
            return _convert_periods(
                numbers.dropna(), year, number, options, is_standard, must_confirm
            )
    return numbers


def _convert_day_codes(numbers: pd.Series, options: Options, must_confirm: bool) -> pd.Series:
    dates = pd.to_datetime(numbers.astype(str), format="%Y%m%d", errors="coerce")
    dates = dates.where(numbers.between(_MIN_YEAR * 10_000, _MAX_YEAR * 10_000))
    if dates.nunique() < _MIN_DISTINCT_CODES or dates.isna().mean() > 0.1:
        return numbers
    if options.date_unit != "day" and (must_confirm or dates.hasnans):
        cells = numbers[dates.isna()] if dates.hasnans else numbers
        problem = "is not a date, but most rows are" if dates.hasnans else "could be a date"
        choices = [("day", "they are dates"), ("number", "they are numbers")]
        raise make_ambiguity_error(f"{describe_cell(cells)} {problem}.", "date_unit", choices)
    reject_cells(numbers[dates.isna()], "date")
    return dates


def _convert_periods(
    cells: pd.Series,
    year: pd.Series,
    number: pd.Series,
    options: Options,
    is_standard: bool,
    must_confirm: bool,
) -> pd.Series:
    """The option decides the unit; then the column's name; then numbers that only months have."""
    largest = number.max()
    units = [unit for unit, count in PERIODS_PER_YEAR.items() if largest <= count]
    named = [unit for unit in units if re.search(_NAMES[unit], str(cells.name), re.IGNORECASE)]
    suggests_months = number.nunique() == 1 or (largest > 4 if year.nunique() > 1 else is_standard)
    if options.date_unit in PERIODS_PER_YEAR:
        unit = options.date_unit
    elif len(named) == 1:
        unit = named[0]
    elif "month" in units and suggests_months and not must_confirm:
        unit = "month"
    else:
        choices = [(unit, f"{unit} {largest:g} of its year") for unit in units]
        if cells.dtype.kind != "O":
            choices.append(("number", "a plain number"))
        problem = f"{describe_cell(cells[number == largest])} could be a year and a period in it."
        raise make_ambiguity_error(problem, "date_unit", choices)
    dates = compute_period_starts(year, number, unit)
    reject_cells(cells[dates.isna()], unit)
    return dates
