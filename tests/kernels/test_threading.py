"""The thread pool and its limits."""

import multiprocessing
import os
import subprocess
import sys
import threading

import pytest

from tallybayes.kernels.threading import get_thread_count, limit_threads, map_in_threads


def compute_nested_sums():
    return map_in_threads(lambda n: sum(map_in_threads(abs, range(n))), range(30))


def test_nested_calls_preserve_order():
    assert compute_nested_sums() == [sum(range(n)) for n in range(30)]


def test_earliest_exception_is_raised():
    with pytest.raises(ValueError, match="first"):
        map_in_threads(int, ["1"] * 50 + ["first"] + ["later"] * 50)


def test_nested_limits_are_restored():
    default_count = get_thread_count()
    with limit_threads(1):
        assert get_thread_count() == 1
        with limit_threads(None):
            assert get_thread_count() == 1
        with limit_threads(-1):
            assert get_thread_count() == default_count
        assert get_thread_count() == 1
    assert get_thread_count() == default_count


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="requires fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_pool_works_after_fork():
    expected = compute_nested_sums()
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(compute_nested_sums()), daemon=True)
    child.start()
    assert results.get(timeout=60) == expected
    child.join()


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="requires Linux")
def test_tasks_run_concurrently_with_the_callers_affinity():
    cpus = os.sched_getaffinity(0)
    barrier = threading.Barrier(2, timeout=60)

    def get_affinity(_):
        barrier.wait()
        return os.sched_getaffinity(0)

    with limit_threads(2):
        for _ in range(20):
            assert map_in_threads(get_affinity, range(2)) == [cpus, cpus]


@pytest.mark.parametrize("warmup", ["", "compute_sum()"])
def test_tasks_run_during_interpreter_shutdown(warmup):
    script = f"""
import atexit, threading
from tallybayes.kernels.threading import map_in_threads, set_thread_limit
set_thread_limit("test", 2)
compute_sum = lambda: sum(map_in_threads(abs, range(5)))
{warmup}
atexit.register(lambda: print(compute_sum()))
threading.Thread(target=lambda: (threading.main_thread().join(), print(compute_sum()))).start()
"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"10", b"10"]


def test_tasks_run_when_no_thread_can_start(monkeypatch):
    def raise_start_error(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", raise_start_error)
    with limit_threads(37):
        assert map_in_threads(abs, range(-40, 0)) == list(range(40, 0, -1))
