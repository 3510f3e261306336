"""Hidden temporary files and directories, and the removal of those that a killed process left.

A process locks its temporary path while it uses it. The operating system releases the lock when
the process ends, so an unlocked path is orphaned. On Windows, an open file cannot be deleted,
which has the same effect.
"""

import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_MAX_NAME_LENGTH = 40
_TOKEN_BYTES = 4
_DIRECTORY_LOCK_NAME = "lock"


@contextmanager
def create_temporary_path(target: Path, *, is_directory: bool = False) -> Iterator[Path]:
    """Yield an empty file or directory next to `target`, and remove it afterward."""
    target.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{target.name[:_MAX_NAME_LENGTH]}."
    _remove_orphans(target.parent, prefix)
    while True:
        path = target.with_name(f"{prefix}{secrets.token_hex(_TOKEN_BYTES)}.tmp")
        with ExitStack() as stack:
            stack.callback(_remove_path, path)
            if is_directory:
                # `tempfile` creates private directories, but a cluster's workers write to this one.
                path.mkdir()
            lock_path = path / _DIRECTORY_LOCK_NAME if is_directory else path
            stream = stack.enter_context(lock_path.open("ab"))
            if sys.platform != "win32":
                with suppress(OSError):  # without lock support, no process removes orphans
                    fcntl.flock(stream, fcntl.LOCK_EX)
            elif not is_directory:
                stream.close()  # an open file cannot be renamed
            # Another process may have removed the path before it was locked.
            if lock_path.exists():
                yield path
                return


def _remove_orphans(directory: Path, prefix: str) -> None:
    pattern = re.compile(rf"{re.escape(prefix)}[0-9a-f]{{{2 * _TOKEN_BYTES}}}\.tmp")
    with suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            if pattern.fullmatch(entry.name) and not entry.is_symlink():
                with suppress(OSError):  # in use, or owned by another user
                    _remove_if_unlocked(Path(entry.path))


def _remove_if_unlocked(path: Path) -> None:
    lock_path = path / _DIRECTORY_LOCK_NAME if path.is_dir() else path
    if sys.platform == "win32":
        lock_path.unlink(missing_ok=True)
        _remove_path(path)
    else:
        with lock_path.open("ab") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _remove_path(path)


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
