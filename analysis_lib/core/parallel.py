"""Run a list of jobs in order, in this process or on workers, under one progress bar."""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from .errors import check_count
from .limits import MAX_WORKERS

Job = TypeVar("Job")
Output = TypeVar("Output")
Workers = int | Executor
"""A number of local processes, or any executor, such as a Dask client's."""

_JOBS_IN_FLIGHT = 64
_open_bars: list[object] = []

PROGRESS_LISTENERS: list[Callable[[int, int | None], None]] = []
"""Called with the completed and total counts of the outermost bar, even if it is hidden."""


class _ProgressBar(tqdm):  # type: ignore[type-arg]
    completed_count = 0

    def update(self, n: float | None = 1) -> bool | None:
        if n and _open_bars and _open_bars[0] is self:
            self.completed_count += int(n)
            for listener in PROGRESS_LISTENERS:
                listener(self.completed_count, None if self.total is None else int(self.total))
        return super().update(n or 0)


def run_jobs(
    work: Callable[[Job], Output], jobs: Iterable[Job], workers: Workers = 1
) -> Generator[Output]:
    """Yield ``work(job)`` for each job, in order. Closing the generator cancels the rest."""
    if not isinstance(workers, Executor) and check_count("workers", workers, 1, MAX_WORKERS) == 1:
        yield from (_run_single_threaded(work, job) for job in jobs)
        return
    pending: deque[Future[Output]] = deque()
    max_pending = _JOBS_IN_FLIGHT if isinstance(workers, Executor) else 2 * workers
    # The BLAS limit is process-wide. Overlapping jobs would restore each other's value of it, so
    # this thread holds it from before the first job starts until after the last has ended.
    is_threaded = isinstance(workers, ThreadPoolExecutor)
    blas_limit = _limit_blas_threads() if is_threaded else nullcontext()
    with blas_limit, _open_executor(workers) as executor:
        try:
            for job in jobs:
                pending.append(executor.submit(_run_single_threaded, work, job))
                if len(pending) > max_pending:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            running = [future for future in pending if not future.cancel()]
            if is_threaded:
                wait(running)


def is_notebook_kernel() -> bool:
    """Whether this process is a Jupyter kernel, and not merely one that starts kernels."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@contextmanager
def show_progress(total: int | None, description: str) -> Iterator["tqdm[Any]"]:
    """A bar that appears on a long job, in a terminal or a notebook, and then clears itself.

    Only the outermost bar is shown. Setting ``TQDM_DISABLE=1`` hides them all.
    """
    is_interactive = is_notebook_kernel() or (sys.stderr is not None and sys.stderr.isatty())
    hidden = not is_interactive or bool(_open_bars) or bool(os.environ.get("TQDM_DISABLE"))
    with _ProgressBar(total=total, desc=description, delay=1.5, leave=False, disable=hidden) as bar:
        _open_bars.append(bar)
        try:
            yield bar
        finally:
            _open_bars.pop()


@contextmanager
def _open_executor(workers: Workers) -> Iterator[Executor]:
    if isinstance(workers, Executor):
        yield workers
        return
    # Unlike the standard pool, loky takes lambdas and works in notebooks and unguarded scripts.
    from loky import get_reusable_executor

    pool = get_reusable_executor(max_workers=workers, env={"TQDM_DISABLE": "1"})
    try:
        yield pool
    except KeyboardInterrupt:
        pool.shutdown(wait=True, kill_workers=True)
        raise


def _run_single_threaded(work: Callable[[Job], Output], job: Job) -> Output:
    # BLAS threads would compete with the workers, and could change the last digit of a sum.
    with _limit_blas_threads():
        return work(job)


def _limit_blas_threads() -> AbstractContextManager[object]:
    return _get_threadpool_controller().limit(limits=1, user_api="blas")


@cache
def _get_threadpool_controller() -> Any:
    return ThreadpoolController()
