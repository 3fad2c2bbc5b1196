"""Every imported package is declared, in the project and in the course."""

import ast
import json
import sys
from importlib.metadata import packages_distributions
from itertools import chain

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from analysis_lib.core.paths import BOOK, PACKAGE
from analysis_lib.publishing.course import make_course_files
from analysis_lib.publishing.project import read_project
from analysis_lib.publishing.staging import read_files


def iter_sources(files):
    for name, content in files.items():
        if name.endswith(".py"):
            yield content
        elif name.endswith(".ipynb"):
            cells = json.loads(content)["cells"]
            yield from ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")


def find_undeclared_modules(files, requirements):
    modules = set()
    for node in (node for source in iter_sources(files) for node in ast.walk(ast.parse(source))):
        if isinstance(node, ast.Import):
            modules |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            modules.add(node.module.partition(".")[0])
    declared = {canonicalize_name(Requirement(line).name) for line in requirements}
    distributions = packages_distributions()
    return {
        module
        for module in modules - {"analysis_lib", *sys.stdlib_module_names}
        if declared.isdisjoint(map(canonicalize_name, distributions.get(module, [])))
    }


@pytest.mark.slow
def test_project_declares_every_imported_package():
    project = read_project()
    extras = [lines for name, lines in project["optional-dependencies"].items() if name != "test"]
    requirements = chain(project["dependencies"], *extras)
    assert find_undeclared_modules(read_files(PACKAGE) | read_files(BOOK), requirements) == set()


def test_undeclared_import_is_detected():
    files = {"a.py": b"import numpy\ndef f():\n    from yaml import safe_load"}
    assert find_undeclared_modules(files, ["numpy>=2"]) == {"yaml"}


@pytest.mark.slow
def test_course_declares_every_imported_package():
    files = make_course_files()
    requirements = files["student/requirements.txt"].decode().splitlines()
    assert find_undeclared_modules(files, requirements) == set()
