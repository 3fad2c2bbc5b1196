import io
import sys

import pytest

import analysis_lib as al
from analysis_lib.core.console import make_printable


def use_stdout(monkeypatch, encoding):
    stream = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)
    return stream.buffer


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [
        ("utf-8", "−1 ≤ ρ in Zürich, 水"),
        ("cp1252", r"-1 <= rho in Zürich, \u6c34"),
        ("ascii", r"-1 <= rho in Z\xfcrich, \u6c34"),
    ],
)
def test_make_printable_replaces_only_unencodable_characters(monkeypatch, encoding, expected):
    use_stdout(monkeypatch, encoding)
    assert make_printable("−1 ≤ ρ in Zürich, 水") == expected


def test_result_prints_on_cp1252_stdout(monkeypatch):
    fit = al.fit_piecewise("mpg ~ wt", al.load_dataset("mtcars"), knots=[3])
    assert "−" in repr(fit)
    buffer = use_stdout(monkeypatch, "cp1252")
    print(fit)
    assert buffer.getvalue().decode("cp1252").count("-") >= repr(fit).count("−")


def test_methods_paragraph_prints_on_cp1252_stdout(monkeypatch):
    rates = al.load_dataset("colorectal_incidence").query("sex == 'both'")
    analysis = al.analyse_rates("rate ~ year", rates, n_knots=0, rng=1)
    buffer = use_stdout(monkeypatch, "cp1252")
    methods = analysis.describe_methods()
    print(methods)
    assert "− 1" in methods
    assert "- 1" in buffer.getvalue().decode("cp1252")


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("fit_broken_line", {}, "conditional likelihood ratio"),
        ("analyse_coverage", {"n_resamples": 99, "rng": 1}, "99 data sets"),
        ("analyse_knot_search", {"by": "am", "n_resamples": 99, "rng": 1}, "Bonferroni"),
        ("analyse_groups", {"by": "am", "n_resamples": 99, "rng": 1}, "Holm"),
        ("analyse_rate_groups", {"by": "am", "n_resamples": 99, "rng": 1}, "joinpoint"),
    ],
)
def test_fits_and_analyses_have_estimates_and_methods(name, options, expected):
    result = getattr(al, name)("mpg ~ wt", al.load_dataset("mtcars"), **options)
    assert "slope 1" in result.estimates.index.get_level_values(-1)
    assert expected in result.describe_methods()
