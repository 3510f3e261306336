"""Single-threaded BLAS, because the rounding of a matrix product depends on the thread count."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

lazy from threadpoolctl import ThreadpoolController

from tallybayes.kernels.locks import create_fork_safe_lock

_lock = create_fork_safe_lock()
# One callback per active block, in any thread. Only the first restores the original limits, so
# they run as a stack whichever block exits first.
_restore_callbacks: list[Callable[[], None]] = []


@cache
def _get_controller() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread in the whole process, until the last active block exits."""
    with _lock:
        limiter = _get_controller().limit(limits=1, user_api="blas")
        _restore_callbacks.append(limiter.restore_original_limits)
    try:
        yield
    finally:
        with _lock:
            _restore_callbacks.pop()()
