"""Sentences whose numbers are computed, and in which a reader's text stays text."""

import inspect
import re
import string
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from ..core.serialization import to_json
from .numbers import format_number, format_p
from .outputs import emit_output

_MARKUP = re.compile(r"[\\`*_{}\[\]<>#|~&!@:]|^[-+=%(]|(?<=\d)[.)](?!\S)|\.(?=[^\W\d])")


class Prose(str):
    """Markdown that is already safe, and is put into other sentences as it stands."""


class _Formatter(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, Prose):
            return value
        if format_spec == "p":
            return format_p(value).replace(" ", "\N{NO-BREAK SPACE}")
        if isinstance(value, Real):
            signed = format(value, format_spec).replace("-", "−")
            return signed if format_spec else format_number(value)  # type: ignore[arg-type]
        text = _MARKUP.sub(r"\\\g<0>", " ".join(format(value, format_spec).split()))
        # Jupyter finds mathematics both before and after it reads Markdown's backslashes.
        return text.replace("$", "<span>&#36;</span>").replace("\\\\", "<span>&#92;</span>")


def phrase(template: str, /, **values: Any) -> Prose:
    """Fill a Markdown template. Numbers get three digits, ``{name:p}`` is a p-value, and text is
    escaped. The template itself must never contain a reader's text, so it is not an f-string.

    >>> print(phrase("*{name}* rose by {slope}.", name="a*b", slope=1.98784))
    *a\\*b* rose by 1.99.
    """
    # A one-line clause keeps its leading space, which cleandoc would strip.
    text = inspect.cleandoc(template) if "\n" in template else template
    return Prose(_Formatter().format(text, **values))


def strip_markdown(text: Prose) -> str:
    """The plain text of a :func:`phrase`.

    >>> strip_markdown(phrase("**{name}** rose.", name="a*b"))
    'a*b rose.'
    """
    plain = re.sub(r"\\(.)|\*", lambda match: match[1] or "", text)
    return plain.replace("<span>&#36;</span>", "$").replace("<span>&#92;</span>", "\\")


def join_phrases(items: Iterable[Any], last: str = "and") -> Prose:
    """List values or phrases in a sentence.

    >>> join_phrases([1.98784, 1.0162, 1.4852])
    '1.99, 1.02 and 1.49'
    """
    *leading, final = [phrase("{item}", item=item) for item in items] or [Prose()]
    return Prose(f"{', '.join(leading)} {last} {final}" if leading else final)


def join_sentences(*sentences: str) -> Prose:
    """Join sentences that are already safe Markdown, and skip the empty ones."""
    return Prose(" ".join(filter(None, sentences)))


def describe_evidence(pvalue: float) -> Prose:
    """The strength of a p-value in words, to follow "There is".

    >>> [describe_evidence(p) for p in (0.004, 0.03, 0.051, 0.2)]
    ['strong evidence', 'evidence', 'borderline evidence', 'no clear evidence']
    """
    if abs(pvalue - 0.05) < 0.0025:  # another seed could put it on the other side
        return Prose("borderline evidence")
    if pvalue > 0.05:
        return Prose("no clear evidence")
    return Prose("strong evidence" if pvalue <= 0.01 else "evidence")


def say(template: str, /, **values: Any) -> None:
    """Show a :func:`phrase` as a paragraph, unless it is empty."""
    if text := _fill_template(template, values):
        emit_output({"text/markdown": text})


def headline(template: str, /, results: Mapping[str, Any], **values: Any) -> None:
    """Show a chapter's answer, set off from the text, and record ``results`` for its JSON file."""
    quoted = "\n".join(f"> {line}" for line in _fill_template(template, values).splitlines())
    emit_output({"text/markdown": quoted}, {"results": to_json(results)})


def answer(value: float, what: str) -> None:
    """End an exercise's solution with its number, which students can check their own against."""
    text = phrase("**Answer.** {what}: {value}", what=what, value=value)
    emit_output({"text/markdown": str(text)}, {"answer": {"what": what, "value": to_json(value)}})


def _fill_template(template: str, values: dict[str, Any]) -> str:
    return str(template if isinstance(template, Prose) else phrase(template, **values))
