"""Result order, cancellation, BLAS thread limits and progress bars of ``run_jobs``."""

import io
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count, islice
from threading import Event

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from analysis_lib.core.parallel import run_jobs, show_progress


def test_results_preserve_job_order():
    second_done = Event()

    def run_job(job):
        second_done.wait(10) if job == 0 else second_done.set()
        return job

    with ThreadPoolExecutor(2) as pool:
        assert list(run_jobs(run_job, range(200), pool)) == list(range(200))


def test_integer_workers_run_lambda_in_subprocesses():
    assert os.getpid() not in run_jobs(lambda job: os.getpid(), range(3), 2)


def test_close_cancels_jobs_without_shutting_down_executor():
    with ThreadPoolExecutor(1) as pool:
        with closing(run_jobs(abs, count(), pool)) as results:
            assert list(islice(results, 3)) == [0, 1, 2]
        assert pool.submit(abs, -1).result() == 1


def test_job_exception_propagates():
    with ThreadPoolExecutor(2) as pool, pytest.raises(ZeroDivisionError):
        list(run_jobs(lambda job: 1 / job, [2, 1, 0, 3], pool))


def test_job_limits_blas_to_one_thread():
    with threadpool_limits(2, user_api="blas"):
        (pools,) = run_jobs(lambda job: threadpool_info(), [0])
    assert {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"} <= {1}


@pytest.mark.parametrize(
    ("terminal", "setting", "shown"), [(True, "", True), (False, "", False), (True, "1", False)]
)
def test_only_outermost_progress_bar_is_shown_on_terminal(monkeypatch, terminal, setting, shown):
    stderr = io.StringIO()
    stderr.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.setenv("TQDM_DISABLE", setting)
    with show_progress(5, "outer") as outer, show_progress(5, "inner") as inner:
        assert (outer.disable, inner.disable) == (not shown, True)


def test_blas_limit_holds_until_last_overlapping_job_ends():
    def get_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    second_started, first_returned = Event(), Event()

    def run_job(job):
        if job == 0:
            second_started.wait(10)
        else:
            second_started.set()
            first_returned.wait(10)
        return get_thread_counts()

    with threadpool_limits(2, user_api="blas"), ThreadPoolExecutor(2) as pool:
        expected = get_thread_counts()
        for thread_counts in run_jobs(run_job, range(2), pool):
            first_returned.set()
            assert thread_counts <= {1}
        assert get_thread_counts() == expected
