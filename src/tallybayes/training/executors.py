"""Map and map-reduce over partitions, in this process or with Dask."""

import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import batched
from typing import Any, cast

lazy import dask
lazy import distributed
lazy from dask.delayed import Delayed

from tallybayes.utils.progress import ProgressTracker

_REDUCTION_FAN_IN = 4


class Executor:
    """Processes partitions sequentially in this process.

    The functions that it is given must be picklable and must not modify their arguments, so that
    a subclass can run them remotely and retry them. Only a remote executor updates `progress`:
    local functions report their own.
    """

    is_remote = False

    def call[R](self, function: Callable[[], R]) -> R:
        """Return `function()`, evaluated where the data is accessible."""
        return function()

    def map[P, R](
        self,
        function: Callable[[P], R],
        partitions: Sequence[P],
        progress: ProgressTracker | None = None,
    ) -> list[R]:
        """Return `function` of each partition, in order."""
        return [function(partition) for partition in partitions]

    def map_reduce[P, T, R](
        self,
        function: Callable[[P], T],
        partitions: Sequence[P],
        merge: Callable[[Iterable[T]], T],
        finalize: Callable[[T], R],
        progress: ProgressTracker | None = None,
    ) -> R:
        """Return `finalize(merge(map(function, partitions)))`. `merge` must be associative."""
        return finalize(merge(map(function, partitions)))


class DaskExecutor(Executor):
    """Processes partitions with Dask, and keeps rows and partial results on the workers.

    Dask reruns a lost task. Each task returns its result, so a rerun counts no row twice. Without
    a `client`, Dask's current scheduler is used.
    """

    is_remote = True

    def __init__(self, client: distributed.Client | None = None) -> None:
        self._client = client

    def call[R](self, function: Callable[[], R]) -> R:
        """Evaluate `function` on one worker."""
        return self.map(lambda _: function(), [None])[0]

    def map[P, R](
        self,
        function: Callable[[P], R],
        partitions: Sequence[P],
        progress: ProgressTracker | None = None,
    ) -> list[R]:
        """Run one task per partition."""
        tasks = _create_tasks(function, partitions)
        return cast("list[R]", self._compute(_delay(list)(tasks), tasks, progress))

    def map_reduce[P, T, R](
        self,
        function: Callable[[P], T],
        partitions: Sequence[P],
        merge: Callable[[Iterable[T]], T],
        finalize: Callable[[T], R],
        progress: ProgressTracker | None = None,
    ) -> R:
        """Merge in a tree, and finalize on a worker."""
        leaf_tasks = _create_tasks(function, partitions)
        tasks = leaf_tasks
        while len(tasks) > 1:
            groups = batched(tasks, _REDUCTION_FAN_IN, strict=False)
            tasks = [_delay(merge)(list(group)) for group in groups]
        return cast("R", self._compute(_delay(finalize)(tasks[0]), leaf_tasks, progress))

    def _compute(
        self,
        root_task: Delayed,
        leaf_tasks: list[Delayed],
        progress: ProgressTracker | None,
    ) -> object:
        if self._client is None:
            return dask.compute(root_task)[0]
        # Waiting on the leaves themselves would keep all their results in memory.
        completion_tasks = map(_delay(bool), leaf_tasks)
        result, *completions = self._client.compute([root_task, *completion_tasks])
        for completed_count, future in enumerate(distributed.as_completed(completions), 1):
            future.result()
            if progress is not None:
                progress.update(fraction=completed_count / len(completions))
        return result.result()


def _delay(function: Callable[..., Any], *, traverse: bool = True) -> Delayed:
    # Results are never cached by their arguments, because a path may hold other rows next time.
    return dask.delayed(function, pure=False, traverse=traverse)


def _create_tasks[P](function: Callable[[P], object], partitions: Sequence[P]) -> list[Delayed]:
    # All tasks share one graph node for the function, which may hold a large model.
    shared_function = _delay(function, traverse=False)
    return [_delay(operator.call)(shared_function, partition) for partition in partitions]
