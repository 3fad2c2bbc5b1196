"""Execute notebooks with papermill, on a kernel of the interpreter that is running."""

import os
import re
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import papermill
from click import ClickException
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import ensure_event_loop, run_sync
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from ..core.errors import AmbiguousFileError, InputError

_ANSI_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class Kernel(AsyncKernelManager):
    """A kernel that closes its clients' channels, which papermill leaves to a kernel's owner."""

    clients: ExitStack

    def client(self, **options: Any) -> Any:
        client = super().client(**options)
        self.clients.callback(client.stop_channels)
        return client


@contextmanager
def open_kernel(directory: Path) -> Iterator[Kernel]:
    """Start a kernel in ``directory``. However the block ends, the kernel and its workers stop."""
    # With no directories to search, the only kernel is this interpreter's own.
    kernel = Kernel(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    kernel.transport_encryption = "auto"
    with TemporaryDirectory() as profile:
        # Load neither the user's IPython profile nor modules from the working directory.
        run_sync(kernel.start_kernel)(
            cwd=str(directory),
            env=os.environ | {"TQDM_DISABLE": "1", "IPYTHONDIR": profile, "PYTHONSAFEPATH": "1"},
            extra_arguments=["--ignore-cwd", "--HistoryManager.enabled=False"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            yield kernel
        finally:
            run_sync(kernel.shutdown_kernel)(now=True)


def execute_notebook(
    notebook: NotebookNode, kernel: Kernel, on_cell_executed: Callable[[], Any] = lambda: None
) -> NotebookNode:
    """An executed copy of a notebook. An ``InputError`` in the kernel is raised again here."""
    try:
        with ExitStack() as kernel.clients:
            executed = papermill.execute_notebook(
                notebook,
                None,
                kernel_name="python3",
                km=kernel,
                progress_bar=False,
                record_timing=False,
                coalesce_streams=True,
                on_cell_executed=lambda **_: on_cell_executed(),
            )
    except papermill.PapermillExecutionError as error:
        if error.ename in (InputError.__name__, AmbiguousFileError.__name__):
            raise InputError(error.evalue) from None
        raise ClickException(
            _ANSI_COLOUR.sub("", "\n".join(["A cell failed.", *error.traceback]))
        ) from None
    except KeyboardInterrupt:
        # The tasks that were waiting on the kernel would each report its end with a traceback.
        ensure_event_loop().set_exception_handler(lambda *_: None)
        raise
    except DeadKernelError:
        raise ClickException("The kernel died, perhaps for lack of memory.") from None
    for part in (executed, *executed.cells):
        del part.metadata["papermill"]
    return executed
