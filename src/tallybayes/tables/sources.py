"""The sources of a table: paths, database URLs, standard input and chunks of a file."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from tallybayes.tables.options import ReadOptions
from tallybayes.utils.files import escape_undecoded_bytes


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a file, which can be read like a small file.

    Attributes
    ----------
    name
        The path of the file.
    content
        A frame, or the bytes of the rows preceded by the file's header.
    offset
        The start of the rows in the file: a row index for Parquet, otherwise a byte offset.
    row_offset
        The number of earlier rows in the file.
    progress
        The fraction of the file that has been read at the end of the chunk.
    options
        The options inferred from the start of the file. They override those of a request.
    """

    name: str
    content: bytes | pl.DataFrame
    offset: int = 0
    row_offset: int = 0
    progress: float = 1.0
    options: ReadOptions | None = None


type Source = str | os.PathLike[str] | bytes | Chunk  # bytes are buffered standard input
type BufferedSource = str | bytes | Chunk


def buffer_source(source: Source) -> BufferedSource:
    """Return a source that can be read repeatedly. For "-", this consumes standard input."""
    if isinstance(source, Chunk):
        return source
    return sys.stdin.buffer.read() if source == "-" else os.fspath(source)


def get_source_name(source: BufferedSource) -> str:
    """Return the name of `source` for messages, without credentials."""
    if isinstance(source, Chunk):
        return escape_undecoded_bytes(source.name)
    if isinstance(source, bytes):
        return "standard input"
    return _remove_credentials(source) if is_url(source) else escape_undecoded_bytes(source)


def is_url(source: str) -> bool:
    """Return whether `source` is a URL rather than a path."""
    return re.match(r"[a-z][a-z0-9+_]+://", source) is not None


def parse_sqlite_url(source: str) -> Path | None:
    """Return the path in a `sqlite:///` URL, or None for any other source."""
    match = re.fullmatch(r"sqlite(?:\+\w+)?:///([^?]+).*", source)
    return Path(match[1]) if match else None


def _remove_credentials(url: str) -> str:
    """Remove the user information and the query string.

    >>> _remove_credentials("postgresql://ann:s@fe@host/shop?password=safe")
    'postgresql://host/shop'
    """
    return re.sub(r"://.*@", "://", url).split("?")[0]
