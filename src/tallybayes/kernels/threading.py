"""The thread pool and its limits. Kernels release the GIL, so Python threads use all cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import pairwise
from numbers import Integral
from threading import Lock
from typing import Any
lazy from concurrent.futures import ThreadPoolExecutor

from tallybayes.exceptions import InputError

# Waking a thread costs about as much as reading this many matrix values.
WORK_PER_TASK = 100_000

_LIMIT_VARIABLES = ("TALLYBAYES_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS")
# The active limits by owner; the most recent applies. Blocks in different threads may exit in any
# order, so this is not a stack.
_active_limits: dict[object, int] = {}


def get_thread_count() -> int:
    """Return the number of threads that one call may use."""
    if not _active_limits:
        return _get_default_thread_count()
    # Another thread may remove the last limit after the check above.
    return [_get_default_thread_count(), *_active_limits.values()][-1]


def set_thread_limit(owner: object, thread_count: int | None) -> None:
    """Set the process-wide limit of `owner`, or remove it if `thread_count` is None."""
    _active_limits.pop(owner, None)
    if thread_count is not None:
        _active_limits[owner] = thread_count


@contextmanager
def limit_threads(n_jobs: int | None) -> Iterator[None]:
    """Limit the number of threads that tallybayes uses inside a `with` block.

    The limit applies to the whole process. Results do not depend on it.

    Parameters
    ----------
    n_jobs : int or None
        The number of threads. -1 means all cores, -2 all but one, and so on. None keeps the
        current limit.

    Returns
    -------
    context manager
        Removes the limit on exit.

    Examples
    --------
    >>> import tallybayes as tb
    >>> with tb.limit_threads(1):
    ...     model = tb.GaussianNB().fit([[0.0], [0.1], [1.0], [1.1]], ["a", "a", "b", "b"])
    >>> model.predict([[0.9]]).tolist()
    ['b']
    """
    thread_count = None
    if n_jobs is not None:
        if not isinstance(n_jobs, Integral) or n_jobs == 0:
            raise InputError("kernels.invalid_n_jobs", value=repr(n_jobs))
        thread_count = int(
            n_jobs if n_jobs > 0 else max(1, _get_default_thread_count() + 1 + n_jobs)
        )
    owner = object()
    set_thread_limit(owner, thread_count)
    try:
        yield
    finally:
        set_thread_limit(owner, None)


def get_environment_thread_limit() -> int | None:
    """Return the first valid limit among the environment's `_LIMIT_VARIABLES`, or None."""
    values = (os.environ.get(name, "") for name in _LIMIT_VARIABLES)
    return next((max(1, int(value)) for value in values if value.isdecimal()), None)


@cache
def _get_default_thread_count() -> int:
    return get_environment_thread_limit() or os.process_cpu_count() or 1


@cache
def _get_executor(worker_count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(worker_count, "tallybayes")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_get_executor.cache_clear)  # threads do not survive a fork


def split_range(length: int, part_count: int) -> list[tuple[int, int]]:
    """Split `range(length)` into between 1 and `part_count` (start, stop) pairs of even size.

    >>> split_range(10, 3)
    [(0, 3), (3, 6), (6, 10)]
    """
    part_count = max(1, min(part_count, length))
    return list(pairwise(length * index // part_count for index in range(part_count + 1)))


def map_in_threads[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task]
) -> list[Result]:
    """Return `function(task)` for each task, in order, or raise the earliest task's exception.

    The calling thread runs tasks too, so a nested call or a busy pool cannot deadlock.
    """
    thread_count = get_thread_count()
    worker_count = min(len(tasks), thread_count) - 1
    if worker_count < 1:
        return [function(task) for task in tasks]
    results: list[Any] = [None] * len(tasks)
    errors: dict[int, BaseException] = {}
    pending_indices = iter(range(len(tasks)))

    def run_tasks() -> None:
        while not errors and (index := next(pending_indices, None)) is not None:
            try:
                results[index] = function(tasks[index])
            except BaseException as error:
                errors[index] = error

    def run_worker(lock: Lock) -> None:
        with lock:
            run_tasks()

    # Wait on locks rather than on futures: a worker that has not started must not be waited for.
    worker_locks = [Lock() for _ in range(worker_count)]
    with suppress(RuntimeError):  # the interpreter is shutting down, or no thread can be started
        executor = _get_executor(thread_count - 1)
        for lock in worker_locks:
            executor.submit(run_worker, lock)
    run_tasks()
    for lock in worker_locks:
        with lock:  # a worker that starts after this finds no pending task
            pass
    if errors:
        raise errors[min(errors)]
    return results
