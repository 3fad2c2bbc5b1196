"""Read a chapter's parameters cell, parse values by their declared types, and write the cell."""

import ast
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ..core.errors import InputError, format_values


@dataclass(frozen=True)
class Parameter:
    """One line of a parameters cell, ``name: type = default  # help``."""

    name: str
    type: str
    default: Any
    help: str

    @property
    def type_description(self) -> str:
        """The type in words.

        >>> Parameter("knots", "list[float | str] | None", None, "").type_description
        'a list of numbers or text, or none'
        """
        required = self.type.removesuffix(" | None")
        words = " or ".join(_SCALAR_TYPES[kind][0] for kind in _list_scalar_types(required))
        if required.startswith("list"):
            words = "a list of " + re.sub(r"a ([\w ]*number)", r"\1s", words)
        return words if required == self.type else f"{words}, or none"


def read_cell(source: str) -> dict[str, Parameter]:
    """The parameters that a cell declares.

    >>> read_cell('x: str = "year"  # the column that bends')["x"]
    Parameter(name='x', type='str', default='year', help='the column that bends')
    """
    lines, parameters = source.encode().splitlines(), {}
    for line in ast.parse(source).body:
        assert isinstance(line, ast.AnnAssign), f"Not a parameter: {ast.unparse(line)}"
        assert line.value and line.end_lineno  # noqa: PT018
        name, comment = ast.unparse(line.target), lines[line.end_lineno - 1][line.end_col_offset :]
        default, help = ast.literal_eval(line.value), comment.decode().strip("# ")
        parameters[name] = Parameter(name, ast.unparse(line.annotation), default, help)
    return parameters


def write_cell(parameters: Iterable[Parameter], values: Mapping[str, Any]) -> str:
    """A parameters cell in which each value is a literal, so that none is ever run as code."""
    return "\n".join(f"{p.name}: {p.type} = {values[p.name]!r}  # {p.help}" for p in parameters)


def parse_values(
    parameters: Mapping[str, Parameter], pairs: Iterable[tuple[str, str]]
) -> dict[str, Any]:
    """Turn ``(name, text)`` pairs from the command line into values of the declared types."""
    texts: dict[str, list[str]] = {}
    for name, text in pairs:
        if name not in parameters:
            raise InputError(
                f"There is no parameter {name!r}. The parameters are {format_values(parameters)}."
            )
        texts.setdefault(name, []).append(text)
    return {name: _parse_value(parameters[name], given) for name, given in texts.items()}


def format_value(value: Any) -> str:
    """A value as it would be typed after ``-p NAME``.

    >>> [format_value(v) for v in ("year", [1917, 1942], None, True)]
    ['year', '[1917, 1942]', 'none', 'true']
    """
    if value is None:
        return "none"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _parse_value(parameter: Parameter, texts: Sequence[str]) -> Any:
    optional, is_list = parameter.type.endswith(" | None"), parameter.type.startswith("list")
    if len(texts) > 1 and not is_list:
        raise InputError(f"{parameter.name} takes one value, but was given {format_values(texts)}.")
    if [text.lower() for text in texts] in (["none"], ["null"]) and (optional or is_list):
        return None if optional else []

    def parse_scalar(text: str) -> Any:
        for kind in _list_scalar_types(parameter.type):
            with suppress(ValueError):
                return _SCALAR_TYPES[kind][1](text)
        raise InputError(f"{parameter.name} must be {parameter.type_description}, not {text!r}.")

    if is_list:
        return [parse_scalar(item) for text in texts for item in split_list(text)]
    return parse_scalar(texts[0])


def _list_scalar_types(annotation: str) -> list[str]:
    names = annotation.removesuffix(" | None").removeprefix("list[").removesuffix("]")
    return [name.partition("[")[0] for name in names.split(" | ")]


def split_list(text: str) -> list[str]:
    with suppress(ValueError):
        if isinstance(items := json.loads(text), list):
            return [format_value(item) for item in items]
    return [item.strip() for item in text.split(",") if item.strip()]


def _parse_number(text: str) -> float:
    with suppress(ValueError):
        return int(text)  # a float would round a nanosecond timestamp
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def _parse_integer(text: str) -> int:
    if (value := _parse_number(text)) % 1:
        raise ValueError(text)
    return int(value)


def _parse_boolean(text: str) -> bool:
    return ["false", "true", "no", "yes", "0", "1"].index(text.lower()) % 2 == 1


def _parse_object(text: str) -> dict[str, Any]:
    if not isinstance(
        value := json.loads(text, parse_constant=_parse_number, parse_float=_parse_number), dict
    ):
        raise ValueError(text)
    return value


_SCALAR_TYPES: dict[str, tuple[str, Callable[[str], Any]]] = {
    "str": ("text", str),
    "int": ("a whole number", _parse_integer),
    "float": ("a number", _parse_number),
    "bool": ("true or false", _parse_boolean),
    "dict": ("a JSON object", _parse_object),
}
