import re
import subprocess
from functools import partial

import nbformat
import pytest

from analysis_lib.publishing.chapters import (
    is_solution,
    iter_output_metadata,
    list_chapter_names,
    load_chapter,
)
from analysis_lib.publishing.course import write_course
from analysis_lib.publishing.kernel import execute_notebook
from tests.book.environments import ISOLATED_ENVIRON, create_environment, execute_in_environment


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    out = tmp_path_factory.mktemp("course")
    assert write_course(out) == []
    return out


@pytest.mark.parametrize("name", list_chapter_names())
def test_student_edition_omits_only_solutions(course, name):
    cells = load_chapter(name).notebook.cells
    student, full = (
        nbformat.read(course / edition / f"{name}.ipynb", as_version=4).cells
        for edition in ("student", "solutions")
    )
    ids = [cell.id for cell in cells]
    assert [c.id for c in full if c.id in ids] == ids
    assert [c.id for c in student if c.id in ids] == [c.id for c in cells if not is_solution(c)]
    checks = [cell for cell in student if "check_answer(" in cell.source]
    assert len(checks) == len(list(iter_output_metadata(cells, "answer")))
    for cell in full:
        for link in re.findall(r"\]\((?!https?:|#)([^)#]+\.\w+)[#)]", cell.source):
            assert (course / "solutions" / link).exists()


def test_student_notebook_accepts_correct_answers(course, reset_kernel):
    notebook = nbformat.read(course / "student/indy500.ipynb", as_version=4)
    answers = list(iter_output_metadata(load_chapter("indy500").notebook.cells, "answer"))
    checks = [cell for cell in notebook.cells if "check_answer(" in cell.source]
    for cell, answer in zip(checks[1:], answers[1:], strict=True):
        cell.source = cell.source.replace("None", str(answer["value"]), 1)
    executed = execute_notebook(notebook, reset_kernel())
    messages = [
        c.outputs[0].data["text/markdown"] for c in executed.cells if "check_answer(" in c.source
    ]
    assert messages[0].startswith("Put your number")
    assert set(messages[1:]) == {"Right."}


def test_course_runs_in_environment_of_its_own_requirements(course, tmp_path):
    requirements = (course / "student/requirements.txt").read_text().splitlines()
    requirements.remove("jupyterlab>=4")  # the editor, which no notebook imports
    python = create_environment(tmp_path, requirements)
    run = partial(subprocess.run, env=ISOLATED_ENVIRON, capture_output=True, text=True)
    assert "ModuleNotFoundError" in run([python, "-c", "import analysis_lib"], cwd=tmp_path).stderr

    script = "import analysis_lib as al; print(len(al.load_dataset('fev')), al.core.paths.DATA)"
    for edition in ("student", "solutions"):
        printed = run([python, "-c", script], cwd=course / edition).stdout
        assert printed.strip() == f"654 {course / edition / 'data'}"
    executed = execute_in_environment(python, course / "student/breakpoint.ipynb")
    assert list(iter_output_metadata(executed.cells, "results"))


def test_write_course_keeps_edited_notebook(tmp_path):
    write_course(tmp_path)
    (tmp_path / "student/indy500.ipynb").write_text("my work")
    assert write_course(tmp_path) == ["student/indy500.ipynb"]
    assert (tmp_path / "student/indy500.ipynb").read_text() == "my work"
