"""Build the website: execute the notebooks that have changed, then run Jupyter Book strictly."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
import yaml
from click import ClickException

from ..core.errors import InputError, format_values
from ..core.parallel import run_jobs
from ..core.paths import BOOK, ROOT
from .chapters import get_code_cells
from .job import get_versions
from .kernel import execute_notebook, open_kernel
from .pdf import find_browser, print_book
from .progress import track_progress
from .staging import (
    find_conflicting_files,
    prepare_output_directory,
    read_files,
    read_library_files,
    read_manifest,
    update_directory,
    write_files,
)

CACHE_DIRECTORY = Path("_build/executed")
_MAX_KERNELS = 4


def build_site(output_directory: Path, *, pdf: bool, stored: bool) -> list[str]:
    """Write the site in ``output_directory``, and return the names of the executed notebooks."""
    browser = find_browser() if pdf else None
    with prepare_output_directory(output_directory), TemporaryDirectory() as temporary_directory:
        # The most likely conflict, checked before the slow steps.
        _reject_conflicts(output_directory, {"index.html": b""})
        source = Path(temporary_directory).resolve()
        # Not the permissions: an installed package may be read-only.
        shutil.copytree(BOOK, source / "book", copy_function=shutil.copyfile)
        (source / "book").chmod(0o755)
        executed = [] if stored else execute_notebooks(source / "book", CACHE_DIRECTORY)
        site = _run_jupyter_book(source)
        if browser:
            with track_progress(None, "Printing"):
                print_book(site, browser)
        files = read_files(site)
        _reject_conflicts(output_directory, files)
        update_directory(output_directory, files)
    return executed


def execute_notebooks(directory: Path, cache: Path) -> list[str]:
    """Give each notebook in ``directory`` fresh outputs, and return the names of those executed.

    Outputs are reused while the notebook's code, the library, the data and the versions of the
    numerical packages all stay the same. Editing prose executes nothing.
    """
    base_hash = hashlib.sha256(repr((read_library_files(), get_versions())).encode())
    paths = sorted(path for path in directory.rglob("*.ipynb") if path.parent.name[0] != ".")
    notebooks = {path: nbformat.read(path, as_version=4) for path in paths}
    entries = {}
    for path, notebook in notebooks.items():
        key = base_hash.copy()
        key.update(json.dumps([cell.source for cell in get_code_cells(notebook)]).encode())
        entries[path] = cache.absolute() / f"{path.stem}.{key.hexdigest()[:16]}.ipynb"

    stale = [(path, entry) for path, entry in entries.items() if not entry.exists()]
    workers = max(1, min(len(stale), os.cpu_count() or 1, _MAX_KERNELS))
    with (
        prepare_output_directory(cache),
        track_progress(len(stale), "Executing notebooks") as advance,
    ):
        for _ in run_jobs(_execute_into_cache, stale, workers):
            advance()

    for path, notebook in notebooks.items():
        executed = nbformat.read(entries[path], as_version=4)
        for cell, completed in zip(get_code_cells(notebook), get_code_cells(executed), strict=True):
            cell.update(outputs=completed.outputs, execution_count=completed.execution_count)
        nbformat.write(notebook, path)
    return [path.stem for path, _ in stale]


def _execute_into_cache(job: tuple[Path, Path]) -> None:
    path, entry = job
    try:
        with open_kernel(path.parent) as kernel:
            executed = execute_notebook(nbformat.read(path, as_version=4), kernel)
    except (InputError, ClickException) as error:
        raise ClickException(f"{path.name}: {error}") from None
    for outdated in entry.parent.glob(f"{path.stem}.{'?' * 16}.ipynb"):
        outdated.unlink()
    write_files(entry.parent, {entry.name: nbformat.writes(executed).encode()})


def _run_jupyter_book(source: Path) -> Path:
    """Always a full build, since an incremental one does not repeat earlier warnings."""
    config = yaml.safe_load((ROOT / "_config.yml").read_bytes())
    config["execute"]["execute_notebooks"] = "off"
    (source / "_config.yml").write_text(yaml.safe_dump(config))
    shutil.copyfile(ROOT / "_toc.yml", source / "_toc.yml")
    command = [sys.executable, "-P", "-c", "from jupyter_book.cli.main import main; main()"]
    with track_progress(None, "Writing pages"):
        completed = subprocess.run(
            [*command, "build", source, "--warningiserror", "--keep-going", "--quiet"],
            capture_output=True,
            text=True,
        )
    if completed.returncode:
        # Jupyter Book follows Sphinx's messages with a traceback that adds nothing to them.
        messages = completed.stderr.rpartition("Traceback (most")[0] or completed.stderr
        raise ClickException(f"The build failed.\n{messages.replace(f'{source}{os.sep}', '')}")
    return source / "_build" / "html"


def _reject_conflicts(output_directory: Path, files: dict[str, bytes]) -> None:
    manifest = read_manifest(output_directory)
    if conflicts := find_conflicting_files(output_directory, files, manifest):
        raise InputError(
            f"The build would replace files in {output_directory} that it did not write, or that "
            f"have been edited: {format_values(conflicts, 3)}. Move them, or use another --out."
        )
