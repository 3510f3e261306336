"""Support for `threadpoolctl.threadpool_limits`, which scikit-learn uses to limit threads."""

import threadpoolctl

from tallybayes._version import __version__
from tallybayes.kernels.threading import get_thread_count, set_thread_limit


class _ThreadPoolController(threadpoolctl.LibController):  # type: ignore[misc]
    """Exposes the kernels' thread pool to threadpoolctl."""

    user_api = "tallybayes"
    internal_api = "tallybayes"
    # A controller must belong to a loaded shared library. This one compiles the kernels.
    filename_prefixes = ("libllvmlite", "llvmlite")

    def get_num_threads(self) -> int:
        """Return the current thread count."""
        return get_thread_count()

    def set_num_threads(self, num_threads: int) -> None:
        """Set the limit, or remove it if `num_threads` restores the unlimited count."""
        set_thread_limit(_ThreadPoolController, None)
        if num_threads != get_thread_count():
            set_thread_limit(_ThreadPoolController, max(1, num_threads))

    def get_version(self) -> str:
        """Return the package version."""
        return __version__


def register_thread_controller() -> None:
    """Make threadpoolctl list and limit the kernels' thread pool."""
    threadpoolctl.register(_ThreadPoolController)
