import nbformat
import pytest
from click import ClickException
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from analysis_lib.publishing import build
from analysis_lib.publishing.staging import read_files, update_directory


@pytest.mark.slow
def test_execute_notebooks_reuses_cache_until_code_or_data_change(tmp_path, monkeypatch):
    book, cache = tmp_path / "book", tmp_path / "cache"
    book.mkdir()

    def write_notebook(name, prose, code):
        cells = [new_markdown_cell(prose), new_code_cell(code)]
        notebook = new_notebook(cells=cells, metadata={"language_info": {"name": "python"}})
        nbformat.write(notebook, book / f"{name}.ipynb")

    write_notebook("a", "Draft", "1 + 1")
    assert build.execute_notebooks(book, cache) == ["a"]
    write_notebook("a", "Edited", "1 + 1")
    write_notebook("b", "Draft", "2 + 2")
    assert build.execute_notebooks(book, cache) == ["b"]
    prose, code = nbformat.read(book / "a.ipynb", as_version=4).cells
    assert (prose.source, code.outputs[0].data["text/plain"]) == ("Edited", "2")

    write_notebook("b", "Draft", "1 / 0")
    with pytest.raises(ClickException, match=r"(?s)b\.ipynb.*ZeroDivisionError"):
        build.execute_notebooks(book, cache)

    (book / "b.ipynb").unlink()
    library = build.read_library_files()
    assert {"analysis_lib/search/hinge_scan.py", "data/fev.csv"} < set(library)
    monkeypatch.setattr(build, "read_library_files", lambda: library | {"data/fev.csv": b"changed"})
    assert build.execute_notebooks(book, cache) == ["a"]


@pytest.mark.slow
def test_build_fails_on_warning_and_keeps_previous_site(run_cli, project, working_directory):
    (working_directory / "notes.txt").write_text("mine")
    assert "Executed toy." in run_cli("build", "--out", ".")
    assert "Rows: 109" in (working_directory / "book/toy.html").read_text("utf-8")
    before = read_files(working_directory)
    assert before["notes.txt"] == b"mine"

    (project / "book/index.md").write_text("# Preface\n\nSee [nothing](lost.md).\n")
    assert "lost.md" in run_cli("build", "--out", ".", status=1)
    assert read_files(working_directory) == before


@pytest.mark.slow
def test_build_rejects_unrelated_index_page(run_cli, working_directory):
    (working_directory / "index.html").write_text("mine")
    assert "'index.html'" in run_cli("build", "--out", ".", status=2)
    assert (working_directory / "index.html").read_text() == "mine"


def test_update_directory_removes_only_generated_files(tmp_path):
    update_directory(tmp_path, dict.fromkeys(["a/old", "edited", "dropped", "changed"], b"1"))
    for name in ("edited", "dropped", "mine"):
        (tmp_path / name).write_bytes(b"by hand")
    for _ in range(2):
        conflicts = update_directory(
            tmp_path, dict.fromkeys(["edited", "mine", "changed", "a/new"], b"2")
        )
        assert conflicts == ["edited", "mine"]
    found = read_files(tmp_path)
    del found[".analysis-book.json"]
    user_files = dict.fromkeys(["edited", "dropped", "mine"], b"by hand")
    assert found == user_files | {"changed": b"2", "a/new": b"2"}
