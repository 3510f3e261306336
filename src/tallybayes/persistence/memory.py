"""Recognizing the errors that a lack of memory causes, which say nothing about a file."""

import errno
import sys

_LOW_LIMIT_BYTES = 4 << 30

# Under an address-space limit, loading a library or starting a thread fails with these texts.
_OUT_OF_MEMORY_TEXTS = (
    "failed to map segment",
    "cannot map zero-fill pages",
    "cannot allocate memory",
    "out of memory",
    "bad_alloc",
    "can't start new thread",
    "could not spawn threads",
    "error -4 while",  # zlib's Z_MEM_ERROR
)


def has_low_memory_limit() -> bool:
    """Return whether the address space of the process is limited to under 4 GiB."""
    if sys.platform == "win32":
        return False
    import resource  # noqa: PLC0415 (Windows lacks it)

    return 0 <= resource.getrlimit(resource.RLIMIT_AS)[0] < _LOW_LIMIT_BYTES


def is_out_of_memory(error: BaseException | None) -> bool:
    """Return whether `error`, or an error that caused it, results from a failed allocation.

    >>> is_out_of_memory(ImportError("libllvmlite.so: failed to map segment from shared object"))
    True
    """
    while error is not None:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            return True
        # A `ValueError` or a `LookupError` may quote the user's data.
        if not isinstance(error, ValueError | LookupError) and not getattr(error, "filename", None):
            text = str(error).lower()
            if any(fragment in text for fragment in _OUT_OF_MEMORY_TEXTS):
                return True
        error = error.__cause__ or error.__context__
    return False
