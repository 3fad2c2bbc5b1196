"""Parse a formula against a table's columns.

formulaic evaluates parts of a formula as Python. So every column name is replaced by an alias,
and every other name must be a known function: no column name or value is executed.
"""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from formulaic import Formula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Term

from ..core.errors import InputError, format_values
from .columns import find_column
from .transforms import FUNCTIONS, is_row_wise

QUOTED_NAME = r"`(?P<quoted>(?:[^`\\]|\\.)*)`"
_TOKEN = re.compile(
    rf"""{QUOTED_NAME}
    | Q\(\s*(?P<mark>['"])(?P<patsy>.*?)(?P=mark)\s*\)
    | (?P<literal>'[^'\\]*'|"[^"\\]*"|\d+\.?\d*(?:[eE][-+]?\d+)?|\.\d+|\w+\s*=(?!=))
    | (?P<function>[^\W\d][\w.]*)\s*\(
    | (?P<name>[^\W\d][\w.]*)
    | (?P<power>\*\*|\^)
    | (?P<symbol>.)""",
    re.VERBOSE | re.DOTALL,
)
_ALIAS = re.compile(r"_column\d+_")
_R_FUNCTION_REMEDIES = {
    "cbind": "Give the cases as the response, with family='binomial' and their total as trials=.",
    "offset": "Give the population, with no logarithm, as exposure=, with family='poisson'.",
}
_SELF_PRODUCT = r"(_column\d+_)[*:]\1"


@dataclass(frozen=True)
class Terms:
    """One side of a formula. ``terms`` are in the order written, and refer to columns by alias."""

    terms: tuple[Term, ...]
    aliases: dict[str, Hashable]

    @property
    def columns(self) -> list[Hashable]:
        """The table's columns that these terms use."""
        return list(self.aliases.values())

    @property
    def has_intercept(self) -> bool:
        return any(term.degree == 0 for term in self.terms)

    def restore_names(self, aliased: object) -> str:
        """Replace the aliases in the name of a term or coefficient by the column names."""
        return _ALIAS.sub(lambda found: str(self.aliases.get(found[0], found[0])), str(aliased))

    def select_terms(self, terms: Iterable[Term]) -> "Terms":
        """Some of the terms, with only the columns that they use."""
        kept = tuple(terms)
        used = _ALIAS.findall(" ".join(map(str, kept)))
        return Terms(kept, {alias: self.aliases[alias] for alias in used if alias in self.aliases})


def quote_name(name: object) -> str:
    """Quote a column name so that a formula parses it as one identifier."""
    text = str(name)
    return text if text.isidentifier() and text.isascii() else f"`{_escape_name(text)}`"


def _escape_name(text: str) -> str:
    return text.replace("\\", "\\\\").replace("`", "\\`")


def make_formula(
    y: object, *columns: object, subject: object = None, random_slope: bool = False
) -> str:
    """Write ``y ~ first + second + ...`` from column names, quoting those that need it.

    Each ``subject`` gets a random intercept, and with ``random_slope`` a slope on the first column.

    >>> make_formula("flow (m3/s)", "year")
    '`flow (m3/s)` ~ year'
    >>> make_formula("protein", "week", "diet", subject="cow", random_slope=True)
    'protein ~ week + diet + (week | cow)'
    """
    terms = list(map(quote_name, columns)) or ["1"]
    if subject is not None:
        terms.append(f"({terms[0] if random_slope else 1} | {quote_name(subject)})")
    return f"{quote_name(y)} ~ {' + '.join(terms)}"


def format_formula(response: Terms, predictors: Terms) -> str:
    """The inverse of :func:`parse_formula`, with every column name quoted as needed."""

    def format_terms(terms: Terms) -> list[str]:
        quoted = replace(terms, aliases={key: quote_name(v) for key, v in terms.aliases.items()})
        return [quoted.restore_names(term) for term in terms.terms if term.degree]

    right = format_terms(predictors) + ([] if predictors.has_intercept else ["0"])
    return f"{format_terms(response)[0]} ~ {' + '.join(right or ['1'])}"


def remove_group_terms(predictors: Terms, by: Hashable, other_columns: list[Hashable]) -> Terms:
    """``predictors`` without the terms that involve the column ``by``, which may be neither the x
    that bends nor one of ``other_columns``."""
    terms = [t for t in predictors.terms if by not in predictors.select_terms([t]).columns]
    bending = next((term for term in predictors.terms if term.degree), None)
    if by in other_columns or bending not in [None, *terms]:
        raise InputError(f"by={str(by)!r} must be a column of group labels, not the response or x.")
    return predictors.select_terms(terms)


def parse_formula(formula: str, columns: Sequence[Hashable]) -> tuple[Terms, Terms]:
    """Split ``response ~ predictors`` into its two sides."""
    text = formula if isinstance(formula, str) else ""
    tildes = [token.start() for token in _TOKEN.finditer(text) if token["symbol"] == "~"]
    if len(tildes) != 1:
        raise InputError(f"A formula needs one '~', as in 'y ~ x', but this one is {formula!r}.")
    left = parse_terms(text[: tildes[0]], columns, is_response=True)
    response = left.select_terms(term for term in left.terms if term.degree)
    if len(response.terms) != 1:
        raise InputError(f"{formula!r} must have one response on the left of '~'.")
    predictors = parse_terms(text[tildes[0] + 1 :], columns)
    if response.terms[0] in predictors.terms:
        raise InputError(
            f"{response.restore_names(response.terms[0])!r} is on both sides of {formula!r}."
        )
    return response, predictors


def parse_terms(text: str, columns: Sequence[Hashable], *, is_response: bool = False) -> Terms:
    """Parse the right-hand side of a formula. It has an intercept unless it says ``+ 0``."""
    code, aliases = _alias_columns(text, columns, is_response)
    try:
        terms = _parse_aliased_code(code)
    except (FormulaicError, SyntaxError) as error:
        raise InputError(f"{text.strip()!r} is not a valid part of a formula.") from error
    parsed = Terms(terms, aliases).select_terms(terms)
    for factor in (factor for term in terms for factor in term.factors):
        if not is_row_wise(factor.expr):
            raise InputError(
                f"{parsed.restore_names(factor)!r} must compute each row from that row's own "
                "values, so it cannot use a subscript or a list as an operand, or a column as an "
                "option. Write the constant as a number, or compute a new column first."
            )
    return parsed


@lru_cache(maxsize=256)
def _parse_aliased_code(code: str) -> tuple[Term, ...]:
    return tuple(Formula(code, _ordering="none"))


def _alias_columns(
    text: str, columns: Sequence[Hashable], is_response: bool
) -> tuple[str, dict[str, Hashable]]:
    aliases: dict[str, Hashable] = {}
    pieces, outside_calls = [], ""
    in_call = [False]  # for each open bracket: is it, or one around it, a function's?
    for token in _TOKEN.finditer(text):
        piece = token[0]
        if token["function"]:
            piece = _resolve_function_name(token["function"]) + "("
            in_call.append(True)
        elif piece in ("(", "{"):
            in_call.append(in_call[-1] or piece == "{")
        elif piece in (")", "}") and len(in_call) > 1:
            in_call.pop()
        elif token["power"]:
            piece = "**"
            if not in_call[-1]:
                raise InputError(
                    f"A bare power, as in {text.strip()!r}, is ambiguous. "
                    "Write I(x^2) for a square, or a * b for an interaction."
                )
        elif token["symbol"] and not (
            piece.isspace() or piece in _get_allowed_symbols(in_call[-1])
        ):
            raise InputError(
                f"Unexpected {piece!r} in {text.strip()!r}. "
                + ("For random effects, use fit_mixed. " if piece == "|" else "")
                + "Put a column name with spaces or symbols in `backticks`."
            )
        elif (name := _extract_column_name(token, in_call[-1])) is not None:
            column = find_column(name, columns)
            piece = f"_column{list(columns).index(column)}_"
            aliases[piece] = column
        pieces.append(piece)
        outside_calls += "" if in_call[-1] else piece.strip()
    # As operators on terms, these would silently turn y - z into y, and x * x into x.
    if re.search(r"[-+*/:]" if is_response else _SELF_PRODUCT, outside_calls):
        raise InputError(
            f"{text.strip()!r} is not arithmetic in a formula. Put arithmetic inside I(), as in "
            "I(y - z) or I(x^2), and a column name with symbols in `backticks`."
        )
    return "".join(pieces), aliases


def _get_allowed_symbols(in_call: bool) -> str:
    return "+-*/:)<>=!,[]&|%" if in_call else "+-*/:)"


def _extract_column_name(token: re.Match[str], in_call: bool) -> str | None:
    if token["quoted"] is not None:
        return re.sub(r"\\([`\\])", r"\1", token["quoted"])
    if in_call and token["name"] in ("True", "False"):
        return None
    return token["name"] or token["patsy"]


def _resolve_function_name(written: str) -> str:
    name = "C" if written in ("factor", "as.factor") else written.removeprefix("np.")
    if name in _R_FUNCTION_REMEDIES:
        raise InputError(f"Formulas have no function {name!r}. {_R_FUNCTION_REMEDIES[name]}")
    if name not in FUNCTIONS:
        raise InputError(
            f"Formulas have no function {written!r}; if it begins a column name, put that name in "
            f"`backticks`. The functions are {format_values(sorted(FUNCTIONS))}."
        )
    return name
