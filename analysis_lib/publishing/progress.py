"""A progress bar for work that happens in another process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread
from typing import Any

from ..core.parallel import show_progress


@contextmanager
def track_progress(step_count: int | None, description: str) -> Iterator[Callable[[], Any]]:
    """Yield a function to call after each step. A thread updates the elapsed time between steps."""
    finished = Event()
    with show_progress(step_count, description) as bar:
        # Steps differ too much in length for a meaningful rate or remaining time.
        bar.bar_format = "{l_bar}{bar}| {elapsed}" if step_count else "{desc}: {elapsed}"

        def refresh_periodically() -> None:
            while not finished.wait(0.25):
                bar.miniters = 0
                bar.update(0)

        refresh_thread = Thread(target=refresh_periodically)
        refresh_thread.start()
        try:
            yield bar.update
        finally:
            finished.set()
            refresh_thread.join()
