"""The contract of every chapter, checked on the stored notebooks."""

import ast
import re
from itertools import groupby

import pytest
from bs4 import BeautifulSoup

import analysis_lib as al
from analysis_lib import display
from analysis_lib.core.paths import ROOT
from analysis_lib.publishing.chapters import (
    get_code_cells,
    get_tags,
    is_solution,
    iter_output_metadata,
    list_chapter_names,
    load_chapter,
)
from analysis_lib.publishing.job import Job
from analysis_lib.publishing.parameters import format_value, parse_values
from analysis_lib.publishing.report import render_notebook
from analysis_lib.publishing.run import prepare_notebook

KNOWN_TAGS = {"parameters", "case-study", "teaching", "exercise", "solution"} | {
    f"{verb}-{part}" for verb in ("hide", "remove") for part in ("input", "output", "cell")
}


@pytest.fixture(scope="module", params=list_chapter_names())
def chapter(request):
    return load_chapter(request.param)


def test_chapter_is_in_contents_and_starts_with_title(chapter):
    assert f"book/{chapter.name}\n" in (ROOT / "_toc.yml").read_text()
    first = chapter.notebook.cells[0]
    assert first.source.startswith("# ")
    assert "case-study" in get_tags(first)
    assert set().union(*map(get_tags, chapter.notebook.cells)) <= KNOWN_TAGS


def test_parameters_are_documented_and_parseable(chapter):
    parameters = chapter.parameters
    assert {"data", "reading", "seed", *chapter.columns, *chapter.other_data} <= set(parameters)
    assert "data" in chapter.files
    assert [name for name, parameter in parameters.items() if not parameter.help] == []
    for values in (chapter.defaults, chapter.other_data):
        typed = [(name, format_value(value)) for name, value in values.items()]
        assert parse_values(parameters, typed) == values


def test_other_data_run_has_one_headline(chapter, tmp_path):
    report = prepare_notebook(Job(chapter, chapter.defaults | {"data": "other"}), tmp_path)
    for notebook in (chapter.notebook, report):
        (results,) = iter_output_metadata(notebook.cells, "results")
        assert not {"format_version", "chapter", "provenance"} & set(results)


def test_each_exercise_has_solution_with_numeric_answer(chapter):
    groups = [list(group) for _, group in groupby(chapter.notebook.cells, key=is_solution)]
    pairs = list(zip(groups[::2], groups[1::2], strict=False))
    assert 3 <= len(pairs) <= 5
    for number, (before, solution) in enumerate(pairs, start=1):
        assert before[-1].source.startswith(f"### Exercise {number}")
        assert "exercise" in get_tags(before[-1])
        assert {type(answer["value"]) for answer in iter_output_metadata(solution, "answer")} in (
            {int},
            {float},
        )
        # A heading would start a new section, and so escape from the fold.
        assert not any(c.source.startswith("#") for c in solution if c.cell_type == "markdown")


def test_stored_outputs_have_no_errors_or_raw_reprs(chapter):
    cells = get_code_cells(chapter.notebook)
    assert all(cell.execution_count for cell in cells), "nbval skips a cell that was never run"
    for output in (output for cell in cells for output in cell.outputs):
        assert output.output_type != "error"
        assert output.get("name") != "stderr"
        text = output.get("data", {}).get("text/plain", output.get("text", ""))
        assert not re.search(r"<Axes|<Figure| at 0x|np\.float64|dtype:", text)


def test_chapter_renders_without_sphinx(chapter):
    prose = "\n".join(c.source for c in chapter.notebook.cells if c.cell_type == "markdown")
    assert not re.search(r"```\{|:::|\{[a-z:]+\}`", prose), "a MyST directive or role"
    page = BeautifulSoup(render_notebook(chapter.notebook), "html.parser")
    assert [math.text for math in page.select("math") if re.search(r"\\|&", math.text)] == []
    assert page.select("figure")
    for figure in page.select("figure"):
        assert figure.img["alt"]
        assert figure.figcaption.text


def test_chapter_uses_only_documented_names(chapter):
    documented = {"analysis_lib": {*al.__all__, "display"}, "analysis_lib.display": display.__all__}
    aliases = {"al": "analysis_lib", "show": "analysis_lib.display"}
    source = "\n".join(cell.source for cell in get_code_cells(chapter.notebook))
    used = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            used += [(node.module, alias.name) for alias in node.names]
        elif isinstance(node, ast.Import):
            used += [alias.name.rpartition(".")[::2] for alias in node.names]
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in aliases:
            used.append((aliases[node.value.id], node.attr))
    used = {(module, name) for module, name in used if module.startswith("analysis_lib")}
    assert used
    assert {
        (module, name) for module, name in used if name not in documented.get(module, ())
    } == set()
