"""Fork-safe locks. A lock that another thread holds during a fork stays locked in the child."""

import os
import threading
import weakref

_lock_references: set[weakref.ref[threading.RLock]] = set()
_fork_state = threading.local()


def create_fork_safe_lock() -> threading.RLock:
    """Return a reentrant lock that `os.fork` acquires beforehand and releases in both processes."""
    lock = threading.RLock()
    _lock_references.add(weakref.ref(lock, _lock_references.discard))
    return lock


def _acquire_all_locks() -> None:
    locks = [lock for reference in tuple(_lock_references) if (lock := reference())]
    acquired: list[threading.RLock] = []
    _fork_state.acquired = acquired
    while (index := len(acquired)) < len(locks):
        # Block only while holding nothing, because a lock's owner may be waiting for another lock.
        if locks[index].acquire(blocking=index == 0):
            acquired.append(locks[index])
        else:
            locks.insert(0, locks.pop(index))
            _release_all_locks()


def _release_all_locks() -> None:
    while _fork_state.acquired:
        _fork_state.acquired.pop().release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_acquire_all_locks,
        after_in_parent=_release_all_locks,
        after_in_child=_release_all_locks,
    )
