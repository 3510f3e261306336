"""Paths, atomic writes and file locks."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO

lazy from filelock import BaseFileLock, FileLock

from tallybayes.exceptions import InputError
from tallybayes.utils.file_types import check_model_path, check_type_matches_suffix
from tallybayes.utils.temporary_files import create_temporary_path

type FilePath = str | os.PathLike[str]

_UNDECODED_BYTES = re.compile("[\udc80-\udcff]+")


def expand_user(path: FilePath) -> Path:
    """Replace a leading `~` component with the home directory.

    `Path.expanduser` on Windows would also treat `~old.csv` as a user's home directory.
    """
    result = Path(path)
    # `Path` normalizes "./~" to "~", so the raw string is checked too.
    if result.parts[:1] == ("~",) and os.fspath(path).startswith("~"):
        return Path(os.path.expanduser(result))  # noqa: PTH111
    return result


def escape_undecoded_bytes(file_name: str) -> str:
    r"""Return `file_name` as valid Unicode, with backslash escapes for bytes that are not UTF-8.

    >>> print(escape_undecoded_bytes("caf\udcc3\udca9 \udcc4\udcd0.csv"))
    café \xc4\xd0.csv
    """

    def decode_match(match: re.Match[str]) -> str:
        return match[0].encode(errors="surrogateescape").decode(errors="backslashreplace")

    decoded = _UNDECODED_BYTES.sub(decode_match, file_name)
    return decoded.encode(errors="backslashreplace").decode()


@contextmanager
def write_atomically(path: FilePath, scratch_directory: Path | None = None) -> Iterator[BinaryIO]:
    """Yield a stream whose content replaces `path` if the block ends without an exception.

    Until then the content is in a hidden file, either next to `path` or in `scratch_directory`,
    which must come from `make_scratch_directory`. A file whose content does not match its suffix
    is not replaced.
    """
    with _attribute_os_errors(path):
        target = expand_user(path)
        if target.exists() and not target.is_file():
            # A rename would replace the device or pipe with a regular file.
            with target.open("wb") as stream:
                yield stream
            return
        check_type_matches_suffix(target)
        target = target.resolve()
        sibling_path = target if scratch_directory is None else scratch_directory / target.name
        with create_temporary_path(sibling_path) as temporary_path:
            with temporary_path.open("wb") as stream:
                # The only mode on Windows is read-only, which would prevent the cleanup.
                if os.name != "nt" and target.exists():
                    shutil.copymode(target, temporary_path)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            temporary_path.replace(target)


def make_scratch_directory(path: FilePath) -> AbstractContextManager[Path]:
    """Return a context with a hidden directory on the file system of `path`."""
    return create_temporary_path(expand_user(path).resolve(), is_directory=True)


def check_model_output(path: FilePath) -> None:
    """Raise `InputError` if `path` has the suffix of another format, or is not a model file."""
    check_model_path(expand_user(path))


def check_output_is_not_input(output_path: FilePath, input_path: Path) -> None:
    """Raise `InputError` if `output_path` is `input_path` under any name, or a file inside it."""
    target = expand_user(output_path)
    source = expand_user(input_path)
    # Unlike `Path.exists`, this accepts a database URL that is too long to be a path.
    if not target.is_file() or not os.path.exists(source):  # noqa: PTH110
        return
    if target.samefile(source) or source.resolve() in target.resolve().parents:
        raise InputError("common.output_is_input", path=output_path)


def lock_file(path: FilePath) -> BaseFileLock:
    """Return a lock that serializes the writers of `path`. A killed process releases it."""
    target = expand_user(path).resolve()
    return FileLock(target.with_name(f".{target.name}.lock"))


@contextmanager
def _attribute_os_errors(path: FilePath) -> Iterator[None]:
    """Name `path` in an `OSError`, which otherwise names the temporary file or no file."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
