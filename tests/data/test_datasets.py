"""The catalogue matches the data files, and the data page lists every entry."""

import tomllib

import nbformat
import pytest

import analysis_lib as al
from analysis_lib.core.paths import BOOK, DATA, list_dataset_names

CATALOGUE = tomllib.loads((DATA / "catalogue.toml").read_text(encoding="utf-8"))


def test_catalogue_and_data_page_list_every_file():
    assert sorted(CATALOGUE) == list_dataset_names()
    cells = {cell.source for cell in nbformat.read(BOOK / "datasets.ipynb", 4).cells}
    assert {f'describe("{name}")' for name in CATALOGUE} <= cells


@pytest.mark.parametrize("name", CATALOGUE)
def test_catalogue_entry_matches_file(name):
    entry, table = CATALOGUE[name], al.load_dataset(name)
    assert set(entry) == {"rows", "about", "source", "columns"}
    assert (entry["rows"], list(entry["columns"])) == (len(table), list(table))
    assert all(set(column) - {"unit"} == {"meaning"} for column in entry["columns"].values())
    assert table.notna().all(axis=None)


def test_unknown_name_error_lists_data_sets():
    with pytest.raises(al.InputError, match=r"one of .*'fev', .* not '\.\./indy500'"):
        al.load_dataset("../indy500")
