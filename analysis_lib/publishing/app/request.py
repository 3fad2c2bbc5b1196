"""What the user has asked for, as the arguments of ``analysis-book run``."""

import io
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PureWindowsPath

from ...core.errors import InputError
from ...data.reading.source import File
from ..chapters import Chapter
from ..cli import READER_OPTIONS
from ..parameters import Parameter, format_value, parse_values
from .questions import BY, Field, Question

Values = Mapping[str, str | list[str]]
"""The text of each field by its name, or the chosen names for a field of several columns."""

_RESERVED_CHARACTERS = re.compile(r'[\x00-\x1f:*?"<>|]' if os.name == "nt" else r"[\x00-\x1f]")
_POWERSHELL_QUOTES = re.compile("['\u2018-\u201b]")


@dataclass(frozen=True, eq=False)
class DataFile:
    """An upload, held in memory; or a bundled data set, whose ``content`` is None."""

    name: str
    content: bytes | None = field(default=None, repr=False)

    @classmethod
    def from_upload(cls, client_name: str, content: bytes) -> "DataFile":
        """Keep only the base name, so that no name can refer to another file."""
        path = PureWindowsPath(_RESERVED_CHARACTERS.sub("_", client_name))
        # Without an extension, a name could be that of a bundled data set or a settings file.
        if not path.suffix.strip("."):
            raise InputError(f"{path.name!r} has no extension. Save the table as .csv or .xlsx.")
        return cls(path.name, content)

    @property
    def argument(self) -> str:
        """The value of ``--data`` in the file's directory. A leading ``~`` or ``-`` is literal."""
        return self.name if self.name[0].isalnum() else f"./{self.name}"

    def open(self) -> File:
        """An argument for ``load_data``."""
        if self.content is None:
            return self.name
        file = io.BytesIO(self.content)
        file.name = self.name
        return file


@dataclass(frozen=True)
class Request:
    """One run of a chapter. The worker and the displayed command use the same ``pairs``."""

    chapter: str
    file: DataFile
    pairs: tuple[tuple[str, str], ...]
    """The name and text of each parameter and reader option."""
    by: str | None = None

    def list_arguments(self) -> list[str]:
        arguments = ["run", self.chapter, "--data", self.file.argument]
        for name, text in self.pairs:
            flag = [f"--{name.replace('_', '-')}"] if name in READER_OPTIONS else ["-p", name]
            arguments += [*flag, text]
        return arguments + ([] if self.by is None else ["--by", self.by])

    def format_command(self, is_powershell: bool = os.name == "nt") -> str:
        """The command line, quoted so that a shell evaluates nothing in it."""
        quote = _quote_for_powershell if is_powershell else _quote_for_posix
        return " ".join(["analysis-book", *map(quote, self.list_arguments())])


def build_request(question: Question, chapter: Chapter, file: DataFile, values: Values) -> Request:
    """The request for the form's ``values``, without the parameters that are at their defaults."""
    pairs = []
    for form_field in question.all_fields:
        if form_field is BY:
            continue
        name, parameter = form_field.name, chapter.parameters[form_field.name]
        text = _format_parameter(form_field, parameter, values[name])
        # plan_job may apply either default to the chapter's own data set.
        defaults = [chapter.other_data.get(name, parameter.default)]
        if file.name == chapter.defaults["data"]:
            defaults.append(parameter.default)
        value = parse_values(chapter.parameters, [(name, text)])[name]
        if form_field.is_required or any(value != default for default in defaults):
            pairs.append((name, text))
    by = str(values.get(BY.name, "")) or None
    return Request(chapter.name, file, (*pairs, *list_reader_pairs(values)), by)


def list_reader_pairs(values: Values) -> list[tuple[str, str]]:
    return [(name, str(values[name])) for name in READER_OPTIONS if values.get(name)]


def _format_parameter(form_field: Field, parameter: Parameter, value: str | list[str]) -> str:
    """Text that ``parse_values`` reads back as ``value``."""
    if not value:
        return form_field.default or "none"

    def parse_text(text: str) -> object:
        return parse_values({parameter.name: parameter}, [(parameter.name, text)])[parameter.name]

    if isinstance(value, list):
        joined = ",".join(value)
        return joined if parse_text(joined) == value else format_value(value)
    if form_field.kind != "column" or (parsed := parse_text(value)) == value:
        return value
    if parsed is None:  # "None" would mean no column; names are matched ignoring spaces
        return f" {value}"
    raise InputError(f"The column name {value!r} would be taken for a number. Rename the column.")


def _quote_for_posix(text: str) -> str:
    if text.isprintable():
        return f"'{text}'" if re.fullmatch(r"=\w+", text, re.ASCII) else shlex.quote(text)  # zsh
    # A terminal would act on a pasted control character, even between quotes.
    return "$'" + "".join(f"\\x{byte:02x}" for byte in text.encode(errors="replace")) + "'"


def _quote_for_powershell(text: str) -> str:
    if re.fullmatch(r"(--?)?[A-Za-z][\w-]*", text, re.ASCII):
        return text
    return "'" + _POWERSHELL_QUOTES.sub(r"\g<0>\g<0>", text) + "'"
