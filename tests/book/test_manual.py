"""The manual's examples run, and its figures are the library's."""

import re

import numpy as np
import pandas as pd
import pytest

import analysis_lib as al
from analysis_lib.core import limits
from analysis_lib.core.paths import BOOK, ROOT

PAGES = [ROOT / "README.md", *sorted(BOOK.rglob("*.md"))]
EXAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_python_examples_run(page, tmp_path, monkeypatch):
    year = np.arange(1960, 2020)
    flow = np.minimum(1990 - year, 0) + np.random.default_rng(1).normal(size=60)
    pd.DataFrame({"year": year, "flow": flow}).to_excel(tmp_path / "flow.xlsx", index=False)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(["import analysis_lib as al", *EXAMPLE.findall(page.read_text())]), names)
    assert set(names) - {"al", "__builtins__"}


def test_manual_names_only_public_functions():
    named = {name for page in PAGES for name in re.findall(r"\bal\.(\w+)", page.read_text())}
    assert named <= set(al.__all__)


def test_manual_states_every_limit():
    stated = (BOOK / "using/limits.md").read_text() + (BOOK / "methods/search.md").read_text()
    values = {name: value for name, value in vars(limits).items() if name.startswith("MAX_")}
    assert [name for name, value in values.items() if f"| {value:,} " not in stated] == []
