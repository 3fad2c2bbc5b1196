"""Make text printable on a standard output whose encoding is not UTF-8."""

import codecs
import sys
import unicodedata

_ASCII_SYMBOLS = {"−": "-", "–": "-", "≤": "<=", "≥": ">=", "≈": "~", "∞": "inf", "×": "x"}
_ERROR_HANDLER = "analysis_lib.transliterate"


def make_printable(text: str) -> str:
    """Replace each character that ``sys.stdout`` cannot encode with an ASCII equivalent or escape.

    Redirected output on Windows is cp1252, which lacks the minus sign, for example.
    """
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, _ERROR_HANDLER).decode(encoding)


def _transliterate(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    name = unicodedata.name(character, "")
    if name.startswith("GREEK SMALL LETTER"):
        replacement = name.split()[-1].lower()
    elif unicodedata.category(character) == "Zs":
        replacement = " "
    else:
        escape = character.encode("ascii", "backslashreplace").decode()
        replacement = _ASCII_SYMBOLS.get(character, escape)
    return replacement, error.start + 1


codecs.register_error(_ERROR_HANDLER, _transliterate)
