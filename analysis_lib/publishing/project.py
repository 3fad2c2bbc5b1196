"""The project's metadata, and its wheel."""

import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..core.paths import BOOK, DATA, PACKAGE, ROOT
from ..core.version import __version__
from .staging import read_files, write_files

WHEEL_NAME = f"analysis_book-{__version__}-py3-none-any.whl"
_ROOT_FILES = ("pyproject.toml", "README.md", "LICENSE", "_config.yml", "_toc.yml")


def read_project() -> dict[str, Any]:
    """The ``project`` table of ``pyproject.toml``."""
    return tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def build_wheel() -> bytes:
    """A wheel of the running package, whether that is installed or checked out."""
    from hatchling.builders.wheel import WheelBuilder

    code = read_files(PACKAGE, "analysis_lib/")
    files = {name: content for name, content in code.items() if "/_bundled/" not in name}
    files |= read_files(BOOK, "book/") | read_files(DATA, "data/")
    files |= {name: (ROOT / name).read_bytes() for name in _ROOT_FILES}
    with TemporaryDirectory() as source_directory:
        write_files(Path(source_directory), files)
        (wheel,) = map(Path, WheelBuilder(source_directory).build(versions=["standard"]))
        return wheel.read_bytes()
