"""A run in a worker process ends with a message, or with nothing if it is cancelled."""

import pytest

from analysis_lib.publishing.app.request import DataFile, Request
from analysis_lib.publishing.app.runner import AnalysisRun
from tests.publishing.app.driver import wait_until

pytestmark = pytest.mark.slow


def start_run(content):
    file = DataFile("a.csv", content.encode())
    return AnalysisRun(Request("breakpoint", file, (("x", "x"), ("y", "y")), by="site"))


def test_cancel_stops_worker_before_last_group():
    rows = "".join(f"{site},{x},{x * x % 7}\n" for site in range(500) for x in range(20))
    run = start_run(f"site,x,y\n{rows}")
    try:
        wait_until(lambda: run.progress.completed_count or not run.is_running)
    finally:
        run.cancel()
    wait_until(lambda: not run.is_running)
    assert run.outcome is None
    assert 0 < run.progress.completed_count < run.progress.total_count == 500


def test_input_error_in_worker_becomes_failure():
    run = start_run("site,x,y\na,1,2\na,2,3\n")
    wait_until(lambda: not run.is_running)
    assert run.outcome.is_input_error
    assert "Too few points" in run.outcome.message
