"""Write sets of files atomically, and never overwrite a file that the user created or edited."""

import hashlib
import json
import shutil
import signal
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from click import ClickException

from ..core.errors import InputError
from ..core.paths import BOOK, DATA, PACKAGE

MANIFEST_NAME = ".analysis-book.json"
Manifest = Mapping[str, str]
"""The SHA-256 of each generated file as it was written, by relative path."""


@contextmanager
def prepare_output_directory(output_directory: Path) -> Iterator[None]:
    """Create ``output_directory`` and check that it is writable. Remove it if the block fails."""
    if any(output_directory.resolve().is_relative_to(own) for own in (PACKAGE, BOOK, DATA)):
        raise InputError(f"{output_directory} is among the book's own files. Use another --out.")
    created = [path for path in (output_directory, *output_directory.parents) if not path.exists()]
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        TemporaryDirectory(dir=output_directory).cleanup()
    except OSError as error:
        raise InputError(
            f"Cannot write in {output_directory}: {error.strerror}. Use another --out."
        ) from None
    try:
        yield
    except BaseException:
        with suppress(OSError):
            for directory in created:
                directory.rmdir()
        raise


def write_files(
    output_directory: Path, files: Mapping[str, bytes], remove: Collection[str] = ()
) -> None:
    """Write ``files`` and delete ``remove`` as one transaction, which an error rolls back."""
    target = output_directory
    try:
        with (
            TemporaryDirectory(prefix=".staged-", dir=output_directory) as staging_directory,
            ExitStack() as rollback,
        ):
            steps = []
            for index, name in enumerate([*files, *remove]):
                target = output_directory / name
                staged, backup = (Path(staging_directory, f"{index}.{s}") for s in ("new", "old"))
                if target.is_dir():
                    raise InputError(f"{target} is a directory. Move it, or use another --out.")
                if target.exists():
                    shutil.copy2(target, backup)
                if name in files:
                    staged.write_bytes(files[name])
                    target.parent.mkdir(parents=True, exist_ok=True)
                steps.append((target, staged, backup))
            with _ignore_interrupts():
                for target, staged, backup in steps:
                    if staged.exists():
                        staged.replace(target)
                    else:
                        target.unlink()
                    rollback.callback(_restore_file, target, backup)
                rollback.pop_all()
    except OSError as error:
        is_denied = isinstance(error, PermissionError)
        hint = " If it is open in another program, close it." if is_denied else ""
        raise ClickException(
            f"Cannot write {target}: {error.strerror or error}.{hint} No output was changed."
        ) from None


def update_directory(
    output_directory: Path,
    files: Mapping[str, bytes],
    manifest: Manifest | None = None,
    manifest_name: str = MANIFEST_NAME,
) -> list[str]:
    """Update a generated directory, and return the names of the conflicting files, which are kept.

    A file is replaced, or removed if it is not in ``files``, only while it matches ``manifest``.
    That defaults to the one that the previous update stored under ``manifest_name``.
    """
    if manifest is None:
        manifest = read_manifest(output_directory, manifest_name)
    conflicts = find_conflicting_files(output_directory, files, manifest)
    obsolete = [
        name
        for name in manifest
        if name not in files and is_generated_file(output_directory, name, manifest)
    ]
    written = {name: content for name, content in files.items() if name not in conflicts}
    checksums = {name: hash_bytes(content) for name, content in written.items()}
    written[manifest_name] = format_json(checksums).encode()
    write_files(output_directory, written, obsolete)
    return conflicts


def find_conflicting_files(
    output_directory: Path, files: Mapping[str, bytes], manifest: Manifest
) -> list[str]:
    """The names in ``files`` that would replace a file that the user created or edited."""
    return [
        name
        for name, content in files.items()
        if (output_directory / name).is_file()
        and not is_generated_file(output_directory, name, manifest)
        and (output_directory / name).read_bytes() != content
    ]


def is_generated_file(output_directory: Path, name: str, manifest: Manifest) -> bool:
    """Whether the file is in ``output_directory`` and has the checksum that ``manifest`` lists."""
    path = output_directory / name
    is_inside = path.resolve().is_relative_to(output_directory.resolve())
    return is_inside and path.is_file() and manifest.get(name) == hash_bytes(path.read_bytes())


def read_manifest(output_directory: Path, manifest_name: str = MANIFEST_NAME) -> Manifest:
    """The stored manifest. A missing or corrupt one is empty, so it permits no overwriting."""
    try:
        return dict(json.loads((output_directory / manifest_name).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def read_files(directory: Path, prefix: str = "") -> dict[str, bytes]:
    """The content of each file under ``directory``, by its relative path after ``prefix``."""
    paths = (path for path in sorted(directory.rglob("*")) if path.is_file())
    return {prefix + path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def read_library_files() -> dict[str, bytes]:
    """All that a chapter's code depends on, by its path in the repository."""
    excluded = {"publishing", "_bundled", "__pycache__"}
    code = read_files(PACKAGE, "analysis_lib/").items()
    used = {name: content for name, content in code if excluded.isdisjoint(name.split("/"))}
    return used | read_files(DATA, "data/") | read_files(BOOK / "results", "book/results/")


def hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def format_json(value: object) -> str:
    """Strict JSON: NaN and infinities raise ``ValueError``."""
    return json.dumps(value, indent=2, allow_nan=False) + "\n"


def _restore_file(target: Path, backup: Path) -> None:
    if backup.exists():
        backup.replace(target)
    else:
        target.unlink()


@contextmanager
def _ignore_interrupts() -> Iterator[None]:
    # Only the main thread receives signals, and only it may set their handlers.
    is_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main_thread else ()
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
