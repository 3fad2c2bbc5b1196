"""Run a chapter's analysis on each group of rows, in this process or on workers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import nbformat
from loky import cpu_count
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

import analysis_lib as al

from ..core.errors import InputError, format_values
from ..core.parallel import Workers
from ..display.results.groups import format_group_title
from ..workflows.groups import GroupAnalyses
from .job import Job
from .run import format_title, get_notebook_values, open_outputs, render_outputs
from .spreadsheet import BYTE_ORDER_MARK, format_csv

_MIN_GROUPS_PER_WORKER = 25  # a worker takes about as long to start as this many small analyses


@dataclass(frozen=True)
class GroupPlan:
    """How a chapter's parameters become a call of a public function, for each group."""

    function_name: str
    title: str
    column_options: tuple[str, ...]
    other_options: tuple[str, ...]
    refused_options: tuple[str, ...] = ()


GROUP_PLANS = {
    "breakpoint": GroupPlan(
        "analyse_groups",
        "Is there a break in each group?",
        ("weights", "exposure", "trials", "time", "groups"),
        ("family", "period", "shape", "loss", "search_range", "min_size", "n_resamples"),
        ("n_knots", "subject"),
    ),
    "rates": GroupPlan(
        "analyse_rate_groups",
        "When did each group's rate turn?",
        ("exposure", "standard_errors"),
        ("n_knots", "max_knots", "jump", "exclude", "period", "n_resamples"),
    ),
}


def run_groups(
    job: Job, by: str, output_directory: Path, workers: int | None, scheduler: str | None
) -> list[Path]:
    """Write a table, an overview, the results and a notebook that repeats them, or nothing."""
    with (
        open_outputs(job, output_directory, "csv") as write_outputs,
        _open_executor(workers, scheduler) as executor,
    ):
        files, _ = make_group_outputs(job, by, output_directory, executor)
        return write_outputs(files)


def make_group_outputs(
    job: Job, by: str, output_directory: Path, workers: Workers | None = 1
) -> tuple[dict[str, str], GroupAnalyses]:
    """The text of each output by its file name, and the analyses behind them.

    With ``workers=None``, as many cores are used as the number of groups justifies.
    """
    if (plan := GROUP_PLANS.get(job.chapter.name)) is None:
        raise InputError(
            f"--by works with the chapters {format_values(GROUP_PLANS)}, not {job.chapter.name!r}."
        )
    values = job.values
    # The case study's default condition may select one of the groups, but all are requested.
    if values["where"] == job.chapter.defaults["where"]:
        values = values | {"where": [c for c in values["where"] if c.split()[0] != by]}
    for name in plan.refused_options:
        if values[name] is not None:
            raise InputError(f"--by analyses each group as one series, so it cannot take {name}.")
    formula = al.make_formula(values["y"], values["x"], *values["covariates"])
    columns = [by, values["x"], values["y"], *values["covariates"]]
    columns += [values[name] for name in plan.column_options if isinstance(values[name], str)]
    reading = values["reading"] | {"as_text": [by, *values["reading"].get("as_text", [])]}
    reading["keep_invalid"] = True  # an invalid cell fails its own group alone
    options = {"by": by, "rng": values["seed"]}
    options |= {name: values[name] for name in (*plan.column_options, *plan.other_options)}
    table = al.load_data(values["data"], columns, **reading)
    sources = {str(job.inputs["data"].resolve()): table.attrs["source"]}
    table = al.select_rows(table, values["where"])
    if workers is None:
        workers = max(1, min(cpu_count(), table[by].nunique() // _MIN_GROUPS_PER_WORKER))
    analyses = getattr(al, plan.function_name)(formula, table, workers=workers, **options)
    data_path = get_notebook_values(job, output_directory)["data"]
    code = (
        "import analysis_lib as al\n\n"
        f"table = al.load_data({data_path!r}, {columns!r}, **{reading!r})\n"
        f"table = al.select_rows(table, {values['where']!r})\n"
        f"al.{plan.function_name}({formula!r}, table, **{options!r})"
    )
    title = format_title(plan.title, values["where"])
    if len(analyses.groups) == 1:
        title = format_title(job.chapter.report_title, [format_group_title(analyses, 0)])
    results = analyses.to_dict()
    notebook = _make_notebook(title, code, analyses)
    files = render_outputs(job, notebook, results, sources, output_directory)
    rows = [{key: row[key] for key in row if key != "estimates"} for row in results["groups"]]
    files[f"{job.chapter.name}.csv"] = BYTE_ORDER_MARK + format_csv(by, rows)
    return files, analyses


@contextmanager
def _open_executor(workers: int | None, scheduler: str | None) -> Iterator[Workers | None]:
    if scheduler is None:
        yield workers
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install distributed.") from None
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler!r}: {error}") from None
    with client:
        if not client.nthreads():
            raise InputError(f"The Dask cluster at {scheduler!r} has no workers. Start one.")
        yield client.get_executor(pure=False)


def _make_notebook(title: str, code: str, analyses: GroupAnalyses) -> nbformat.NotebookNode:
    shown = {"text/html": analyses._repr_html_(), "text/plain": repr(analyses)}
    output = new_output("execute_result", shown, execution_count=1)
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    cells = [
        new_markdown_cell(title, id="title"),
        new_code_cell(code, id="groups", execution_count=1, outputs=[output]),
    ]
    return new_notebook(cells=cells, metadata={"kernelspec": kernel})
