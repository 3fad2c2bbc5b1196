"""Run the optional parts of an analysis, and record why any could not be run."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from ..core.errors import InputError

Outcome = TypeVar("Outcome")


def run_optional_jobs(
    jobs: Mapping[str, Callable[[], Outcome]], omitted: dict[str, str]
) -> dict[str, Outcome]:
    """The outcome of each named job. One that raises ``InputError`` is added to ``omitted``."""
    outcomes = {}
    for name, job in jobs.items():
        try:
            outcomes[name] = job()
        except InputError as error:
            omitted[name] = str(error)
    return outcomes
