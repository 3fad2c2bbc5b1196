"""Write the usual pair of models for repeated measures from the names of their columns."""

import pandas as pd

from ...core.errors import InputError, check_flag
from ...data.columns import coerce_table, find_column
from ...data.encoding import is_category_code
from ...data.formula import quote_name
from .fit import fit_mixed


def profile_formulas(
    data: pd.DataFrame,
    y: str,
    x: str,
    subject: str,
    treatment: str | None = None,
    *,
    numeric_treatment: bool = False,
) -> tuple[str, str]:
    """A null and an alternative: does ``treatment`` change the level of ``y`` or its slope on
    ``x``? With no treatment, is there a slope at all?

    Each subject has their own intercept and slope, or only an intercept if the rows are too few.
    A treatment of a few whole numbers, such as diets 1, 2 and 3, is categorical, unless
    ``numeric_treatment`` asks for one slope on it.

    >>> import analysis_lib as al
    >>> profile_formulas(al.load_dataset("growth"), "response", "time", "subject", "cov")
    ('response ~ time + (time | subject)', 'response ~ time * cov + (time | subject)')
    """
    roles = [name for name in (y, x, subject, treatment) if name is not None]
    if len(set(roles)) < len(roles):
        raise InputError(f"One column is given two roles in {roles}. Each needs its own.")
    term = None if treatment is None else quote_name(treatment)
    if treatment is not None and not check_flag("numeric_treatment", numeric_treatment):
        table = coerce_table(data)
        names = [find_column(name, table.columns) for name in (subject, treatment)]
        if is_category_code(table[names].drop_duplicates()[names[1]]):
            term = f"C({term})"
    y, x, subject = map(quote_name, (y, x, subject))
    null, alternative = ("1", x) if term is None else (x, f"{x} * {term}")
    random = f"({x} | {subject})"
    try:
        fit_mixed(f"{y} ~ {alternative} + {random}", data, reml=False)
    except InputError:  # an error unrelated to the slope is raised again by the simpler model
        random = f"(1 | {subject})"
    return f"{y} ~ {null} + {random}", f"{y} ~ {alternative} + {random}"
