"""Isolated virtual environments that hold given requirements and nothing else.

Distributions are linked from the running environment, so no package index is needed.
"""

import json
import os
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from packaging.requirements import Requirement

ISOLATED_ENVIRON = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def create_environment(directory, requirements):
    """Create an environment with the closure of ``requirements``, and return its interpreter."""
    venv.create(directory, symlinks=True)
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(directory)}))
    pending, visited = [Requirement(line) for line in requirements], set()
    while pending:
        requirement = pending.pop()
        if (key := (requirement.name, frozenset(requirement.extras))) in visited:
            continue
        visited.add(key)
        installed = distribution(requirement.name)
        for name in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (site_packages / name).is_symlink():
                (site_packages / name).symlink_to(installed.locate_file(name))
        extras = [{"extra": extra} for extra in ("", *requirement.extras)]
        for dependency in map(Requirement, installed.requires or []):
            if not dependency.marker or any(map(dependency.marker.evaluate, extras)):
                pending.append(dependency)
    return directory / "bin/python"


def execute_in_environment(python, path):
    """Execute the notebook at ``path`` in its directory, on a kernel of the given interpreter."""
    kernels = python.parent.parent / "kernels"
    (kernels / "isolated").mkdir(parents=True, exist_ok=True)
    argv = [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (kernels / "isolated/kernel.json").write_text(json.dumps({"argv": argv, "display_name": ""}))
    manager = AsyncKernelManager(
        kernel_name="isolated", kernel_spec_manager=KernelSpecManager(kernel_dirs=[str(kernels)])
    )
    client = NotebookClient(nbformat.read(path, as_version=4), km=manager)
    return client.execute(cwd=str(path.parent), env=ISOLATED_ENVIRON, cleanup_kc=True)
