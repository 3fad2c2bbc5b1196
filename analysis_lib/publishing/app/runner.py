"""Start, monitor and cancel a worker process."""

import os
import pickle
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread

from . import worker
from .request import Request
from .worker import Failure, Outputs, Progress

_POLL_SECONDS = 0.05
_TERMINATION_TIMEOUT_SECONDS = 10


class AnalysisRun:
    """A request that runs in the background. Its temporary directory is deleted when it ends."""

    def __init__(self, request: Request) -> None:
        self.request, self.progress, self.start_time = request, Progress(), time.monotonic()
        self.outcome: Outputs | Failure | None = None
        self._cancelled = Event()
        self._thread = Thread(target=self._run_in_temporary_directory)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def cancel(self) -> None:
        self._cancelled.set()

    def _run_in_temporary_directory(self) -> None:
        try:
            with TemporaryDirectory(prefix="analysis-book-") as directory:
                self._run_worker(Path(directory))
        except OSError as error:
            self.outcome = self.outcome or Failure(str(error), is_input_error=False)

    def _run_worker(self, directory: Path) -> None:
        file, working_directory = self.request.file, directory / "data"
        working_directory.mkdir()
        if file.content is not None:
            (working_directory / file.name).write_bytes(file.content)
        (directory / "request").write_bytes(pickle.dumps(self.request))
        with (
            (directory / "request").open("rb") as stdin,
            (directory / "log").open("wb") as log,
            subprocess.Popen(
                # -P keeps the upload off the module search path.
                [sys.executable, "-P", "-c", f"from {worker.__name__} import main; main()"],
                cwd=working_directory,
                env=os.environ | {"TMPDIR": str(directory)},
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,  # the terminal's signals go to the server alone
            ) as process,
        ):
            reader = Thread(target=self._read_messages, args=[process])
            reader.start()
            self._wait_for_exit(process)
            reader.join()
        if self.outcome is None and not self._cancelled.is_set():
            message = (directory / "log").read_text("utf-8", "replace")
            status = f"The worker exited with status {process.returncode}."
            self.outcome = Failure(message or status, is_input_error=False)

    def _wait_for_exit(self, process: "subprocess.Popen[bytes]") -> None:
        while process.poll() is None:
            if self._cancelled.wait(_POLL_SECONDS):
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_TERMINATION_TIMEOUT_SECONDS)
                process.kill()
                process.wait()

    def _read_messages(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdout is not None
        with suppress(EOFError, pickle.UnpicklingError):  # the worker ended, perhaps mid-message
            while isinstance(message := pickle.load(process.stdout), Progress):
                self.progress = message
            self.outcome = message
