"""Run a chapter on a table, as ``analysis-book run`` would, without a new kernel each time."""

import json
from dataclasses import dataclass
from pathlib import Path

import nbformat
import pytest

from analysis_lib.publishing.chapters import load_chapter
from analysis_lib.publishing.job import plan_job
from analysis_lib.publishing.kernel import execute_notebook, open_kernel
from analysis_lib.publishing.run import make_outputs


@dataclass(frozen=True, repr=False)
class Report:
    results: dict
    notebook: nbformat.NotebookNode
    html: str

    @property
    def text(self):
        """Every cell's source, and every output that is text, captions included."""
        parts = []
        for cell in self.notebook.cells:
            parts.append(cell.source)
            for output in cell.get("outputs", []):
                data = output.get("data", {"text/plain": output.get("text", "")})
                parts += [text for kind, text in data.items() if kind.startswith("text/")]
        return "\n".join(parts)


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("workspace")


@pytest.fixture(scope="session")
def reset_kernel(workspace):
    """A function that returns a kernel in ``workspace`` with no variables, but cached imports."""
    reset_notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("%reset -f")])
    reset_notebook.metadata["language_info"] = {"name": "python"}
    with open_kernel(workspace) as kernel:

        def delete_variables():
            execute_notebook(reset_notebook, kernel)
            return kernel

        yield delete_variables


@pytest.fixture(scope="session")
def run_chapter(workspace, reset_kernel):
    """``run_chapter("fev", data, x="a", y="b")``, with a DataFrame, a path or a data set's name.

    Bad input raises ``InputError``, where the command would exit with status 2.
    """

    def run_on_data(name, data, /, **values):
        if not isinstance(data, str | Path):
            data.to_csv(workspace / "input.csv", index=False)
            data = workspace / "input.csv"
        chapter = load_chapter(name)
        assert set(values) <= set(chapter.parameters)
        job = plan_job(chapter, values | {"data": str(data)})
        files = make_outputs(job, reset_kernel(), workspace)
        notebook = nbformat.reads(files[f"{name}.ipynb"], as_version=4)
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        assert [output.text for output in outputs if output.get("name") == "stderr"] == []
        return Report(json.loads(files[f"{name}.json"]), notebook, files[f"{name}.html"])

    return run_on_data
