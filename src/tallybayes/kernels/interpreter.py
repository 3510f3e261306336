"""Running a small job as plain Python, in a process that would spend longer importing Numba."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from inspect import unwrap
from typing import Any, cast

_STEP_BUDGET = 200_000  # the interpreter takes less time for these than Numba takes to import

_remaining_steps: ContextVar[float] = ContextVar("remaining_steps", default=0)


@contextmanager
def allow_interpretation() -> Iterator[None]:
    """Let kernels run uncompiled in the block, up to a total of `_STEP_BUDGET` steps."""
    with _remaining_steps.set(_STEP_BUDGET):
        yield


def interpretable[Kernel: Callable[..., Any]](
    estimate_steps: Callable[..., float],
) -> Callable[[Kernel], Kernel]:
    """Mark a kernel that is also valid Python. `estimate_steps` takes the kernel's arguments."""

    def decorate_kernel(compiled_kernel: Kernel) -> Kernel:
        @wraps(compiled_kernel)
        def call_kernel(*arguments: Any) -> Any:
            budget = _remaining_steps.get()
            if budget and (step_count := estimate_steps(*arguments)) < budget:
                _remaining_steps.set(budget - step_count)
                return unwrap(compiled_kernel)(*arguments)
            return compiled_kernel(*arguments)

        return cast(Kernel, call_kernel)

    return decorate_kernel
