"""A reader's text stays text, in the Markdown of Jupyter and of the book."""

import html
import json
import re
import string

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from myst_parser.config.main import MdParserConfig
from myst_parser.parsers.mdit import create_md_parser

from analysis_lib.display import answer, headline, join_phrases, phrase, prose, say

EXTENSIONS = {"amsmath", "colon_fence", "deflist", "dollarmath", "linkify", "substitution"}
PARSERS = {
    "GitHub": MarkdownIt("gfm-like"),
    "MyST": create_md_parser(MdParserConfig(enable_extensions=EXTENSIONS), RendererHTML),
}
MARKUP = [
    *["<b>x</b>", "[a](b)", "![a](b)", "&amp;", "$x$", "$$", r"\(x\)", r"\begin{align}", "{{ a }}"],
    *["{sub}`2`", "(label)=", "1.", "2) b", "- a", "+++", "% c", "# h", "> q", ":::", "~~a~~"],
    *["www.example.com", "WWW.EXAMPLE.COM", "163.com", "a@b.org", "http://a.b", "a\n\nb", "[^1]"],
]


def render_text(parser, markdown):
    """The text of a paragraph, which must have no markup but the spans that hide mathematics."""
    rendered = re.sub(r"<span>(.)</span>", r"\1", parser.render(markdown))
    return html.unescape(re.fullmatch(r"<p>([^<>]*)</p>\n", rendered)[1])


@pytest.mark.parametrize("parser", PARSERS.values(), ids=PARSERS)
@given(st.lists(st.sampled_from([*MARKUP, *string.punctuation, " ", "a", "1"])).map("".join))
@example(" ".join(MARKUP))
def test_phrase_escapes_inline_markup(parser, text):
    expected = " ".join(text.split())
    assert render_text(parser, phrase("Of {a}, {a}.", a=text)) == f"Of {expected}, {expected}."


@pytest.mark.parametrize("parser", PARSERS.values(), ids=PARSERS)
def test_phrase_escapes_block_markup(parser):
    for text in MARKUP:
        expected = " ".join(text.split())
        assert render_text(parser, phrase("{a}", a=text)) == expected
        assert render_text(parser, phrase("{a} rose.", a=text)) == f"{expected} rose."


def test_phrase_escapes_math_delimiters():
    rendered = PARSERS["GitHub"].render(phrase("{a}", a=r"$a$ \(b\) \[c\]"))
    assert re.findall(r"[$\\].", rendered) == ["$<"] * 2 + ["\\<"] * 4


def test_phrase_preserves_template_markup_and_escapes_once():
    names = join_phrases(["a_b", phrase("*{c}*", c="c*")], "or")
    rendered = PARSERS["GitHub"].renderInline(phrase("**Use** {names}", names=names))
    assert rendered == "<strong>Use</strong> a_b or <em>c*</em>"
    assert (join_phrases([]), join_phrases(["a"])) == ("", "a")


def test_phrase_formats_numbers():
    text = phrase("{a} {a:.1f} {b:.0%} {b:p}", a=np.float64(-1.2345), b=0.25)
    assert text == "−1.23 −1.2 25% p\xa0=\xa00.25"


def test_say_does_not_reformat_prose(capsys):
    say(phrase("{a}", a="{b}"))
    assert capsys.readouterr().out == "\\{b\\}\n"


def test_headline_and_answer_record_strict_json(monkeypatch):
    outputs = []
    monkeypatch.setattr(prose, "emit_output", lambda *output: outputs.append(output))
    results = {
        "n": np.int64(3),
        "knot": pd.Timestamp("2020-01-02"),
        "set": [(-np.inf, np.float32(0.5))],
        "absent": [np.nan, pd.NaT, pd.NA],
        "flags": np.array([True]),
    }
    headline("One.\n\nTwo {n}.", results, n=3)
    answer(np.float64(0.12345), "the slope")
    assert outputs[0][0] == {"text/markdown": "> One.\n> \n> Two 3."}
    assert json.loads(json.dumps(outputs[0][1]["results"], allow_nan=False)) == {
        "n": 3,
        "knot": "2020-01-02T00:00:00",
        "set": [[None, 0.5]],
        "absent": [None] * 3,
        "flags": [True],
    }
    assert outputs[1] == (
        {"text/markdown": "**Answer.** the slope: 0.123"},
        {"answer": {"what": "the slope", "value": 0.12345}},
    )
