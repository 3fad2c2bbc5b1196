"""Split a formula in lme4's notation into its fixed part and its ``(effects | group)`` terms."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from ...core.errors import InputError
from ...data.formula import QUOTED_NAME, Terms, parse_formula, parse_terms

_STRUCTURE = re.compile(rf"""{QUOTED_NAME}|'[^']*'|"[^"]*"|[\w.]+\s*\(|\|\|?|[(){{}}]""")


@dataclass(frozen=True)
class RandomPart:
    """``(effects | grouping)``, for one grouping. ``(1 | site/id)`` is two of these."""

    effects: Terms
    grouping: tuple[Hashable, ...]
    """The columns whose values, together, name a group."""
    correlated: bool


@dataclass(frozen=True)
class MixedFormula:
    text: str
    response: Terms
    fixed: Terms
    random: tuple[RandomPart, ...]

    @property
    def slope_columns(self) -> list[Hashable]:
        return [column for part in self.random for column in part.effects.columns]

    @property
    def grouping_columns(self) -> list[Hashable]:
        return [column for part in self.random for column in part.grouping]

    @property
    def columns(self) -> list[Hashable]:
        used = self.response.columns + self.fixed.columns + self.slope_columns
        return list(dict.fromkeys(used + self.grouping_columns))


def parse_mixed(formula: str, columns: Sequence[Hashable]) -> MixedFormula:
    """Parse a formula that may have random terms.

    >>> model = parse_mixed("y ~ t + (t || site/id)", ["y", "t", "site", "id"])
    >>> [(part.grouping, part.correlated) for part in model.random]
    [(('site',), False), (('site', 'id'), False)]
    """
    if not isinstance(formula, str):
        raise InputError(
            f"Give a formula as text, such as 'y ~ x + (1 | group)', not {type(formula).__name__}."
        )
    fixed = formula
    random: list[RandomPart] = []
    for start, bar, end in reversed(list(_find_random_spans(formula))):
        before, after = fixed[:start].rstrip(), fixed[end:].lstrip()
        if not before.endswith(("+", "~")) or after[:1] not in ("", "+", "-"):
            raise InputError(
                f"The random term {formula[start:end]!r} must be added to the right of '~' with "
                "'+', as in 'y ~ x + (1 | group)'."
            )
        fixed = f"{before[:-1]} {after}" if before.endswith("+") else f"{before} 1 {after}"
        effects, grouping = formula[start + 1 : bar.start()], formula[bar.end() : end - 1]
        random[:0] = _parse_random_parts(effects, grouping, bar[0] == "|", columns)
    model = MixedFormula(formula, *parse_formula(fixed, columns), tuple(random))
    for column in set(model.response.columns) & {*model.slope_columns, *model.grouping_columns}:
        raise InputError(f"{str(column)!r} is on both sides of {formula!r}.")
    return model


def has_random_terms(formula: object) -> bool:
    """Does ``formula`` have a term such as ``(1 | id)``?"""
    return isinstance(formula, str) and "|" in formula and any(_find_random_spans(formula))


def split_formula(formula: str) -> list[str]:
    """The two sides of the tilde that is not inside a quoted name."""
    return re.split(r"~(?=[^`]*(?:`[^`]*`[^`]*)*$)", formula, maxsplit=1)


def _find_random_spans(formula: str) -> Iterator[tuple[int, re.Match[str], int]]:
    """The start, bar and end of each outermost plain bracket that holds a bar."""
    opened: list[re.Match[str]] = []
    bar = None
    for token in _STRUCTURE.finditer(formula):
        if token[0].endswith(("(", "{")):
            opened.append(token)
        elif token[0] in (")", "}") and opened:
            start = opened.pop().start()
            if bar and not opened:
                yield start, bar, token.end()
                bar = None
        elif token[0] in ("|", "||") and all(bracket[0] == "(" for bracket in opened):
            if bar or len(opened) != 1:
                raise InputError(
                    f"Each random term in {formula!r} needs one bar and its own pair of brackets, "
                    "as in 'y ~ x + (1 | group)'."
                )
            bar = token
    if opened:
        raise InputError(f"A bracket in {formula!r} is never closed.")


def _parse_random_parts(
    effects: str, grouping: str, correlated: bool, columns: Sequence[Hashable]
) -> list[RandomPart]:
    varying, groups = parse_terms(effects, columns), parse_terms(grouping, columns)
    named = [term for term in groups.terms if term.degree]
    plain = {form.format(alias) for alias in groups.aliases for form in ("{}", "C({})")}
    factors = {factor.expr for term in named for factor in term.factors}
    if not (effects.strip() and varying.terms and named and factors <= plain):
        raise InputError(
            f"'({effects}|{grouping})' needs effects on the left of its bar and a column of group "
            "labels on the right, as in (1 | id), (time | id) or (1 | site/id)."
        )
    return [RandomPart(varying, tuple(groups.select_terms([t]).columns), correlated) for t in named]
