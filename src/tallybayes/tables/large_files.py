"""Deciding which files to stream, and whether their format can be read in chunks."""

import glob
import gzip
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from io import BufferedReader
from pathlib import Path
from typing import Literal, NamedTuple

import polars as pl

from tallybayes.tables.readers.content import GZIP_ERRORS, GZIP_MAGIC, is_utf8_path
from tallybayes.tables.readers.dispatch import FORMAT_SAMPLE_BYTES, detect_text_format
from tallybayes.tables.readers.parquet import PARQUET_MAGIC, scan_parquet
from tallybayes.tables.sources import Chunk, Source, is_url
from tallybayes.utils.files import expand_user

type ChunkableFormat = Literal["csv", "jsonl", "parquet"]
type InputStream = gzip.GzipFile | BufferedReader

CHUNK_BYTES = 24 * 2**20

_MAX_IN_MEMORY_CHUNKS = 5
_GZIP_COMPRESSION_RATIO = 5
_TEXT_COPY_COUNT = 4  # the copies of a CSV file's size that reading its strings takes
_NUMERIC_CSV = re.compile(rb"[-+.,0-9eE\r\n]+")
_PARQUET_SAMPLE_ROWS = 2000
_NUMBER_BYTES = 8
_STRING_VIEW_BYTES = 16


class ParquetSize(NamedTuple):
    """The row counts of a Parquet file and of one of its chunks."""

    row_count: int
    chunk_row_count: int


def find_streamed_files(data: Source | tuple[str, ...]) -> list[str] | None:
    """Return the files to stream, or None if `data` is one source that is read into memory."""
    if isinstance(data, tuple):
        return _deduplicate_paths(
            path for pattern in data for path in _expand_glob(pattern) or [pattern]
        )
    if isinstance(data, bytes | Chunk) or is_url(os.fspath(data)):
        return None
    if paths := _expand_glob(os.fspath(data)):
        return _deduplicate_paths(paths)
    path = str(expand_user(data))
    if not os.path.isfile(path):  # noqa: PTH113
        return None
    return [path] if _estimate_size(path) > _MAX_IN_MEMORY_CHUNKS * CHUNK_BYTES else None


def can_load_together(paths: Iterable[str]) -> bool:
    """Return whether `paths` are files whose total size is below the threshold for streaming."""
    total_size = 0
    for path in paths:
        if not os.path.isfile(path):  # noqa: PTH113
            return False
        # A format that cannot be streamed, such as a workbook, may be compressed.
        total_size += _estimate_size(path) or Path(path).stat().st_size * _GZIP_COMPRESSION_RATIO
        if total_size > _MAX_IN_MEMORY_CHUNKS * CHUNK_BYTES:
            return False
    return True


def _deduplicate_paths(paths: Iterable[str]) -> list[str]:
    """Keep the first name of each file, which may also have links or other relative paths."""
    path_by_identity: dict[object, str] = {}
    for path in paths:
        identity: object = path
        with suppress(OSError, ValueError):  # the reader reports an invalid path
            status = expand_user(path).stat()
            # Some network file systems report 0 for every inode.
            identity = (status.st_dev, status.st_ino or expand_user(path).resolve())
        path_by_identity.setdefault(identity, path)
    return list(path_by_identity.values())


def _expand_glob(pattern: str) -> list[str]:
    """Return the matching files, or an empty list if `pattern` is a literal path."""
    if os.path.lexists(pattern) or glob.escape(pattern) == pattern:
        return []
    paths = glob.glob(str(expand_user(pattern)), recursive=True)  # noqa: PTH207
    return sorted(path for path in paths if Path(path).is_file())


def _estimate_size(path: str) -> int:
    """Return the size of a CSV file of equal memory use, or 0 if `path` cannot be streamed."""
    file_format = detect_chunkable_format(path)
    if file_format is None:
        return 0
    if file_format == "parquet":
        row_count, chunk_row_count = measure_parquet(path)
        return row_count * CHUNK_BYTES // chunk_row_count
    file_size = Path(path).stat().st_size
    if is_gzip(path):
        return file_size * _GZIP_COMPRESSION_RATIO
    if file_format == "csv":
        with open_input(path) as stream:
            stream.readline()
            sample = stream.read(FORMAT_SAMPLE_BYTES)
        if _NUMERIC_CSV.fullmatch(sample):  # parsed from disk, without copies of the text
            cell_count = file_size * (sample.count(b",") + sample.count(b"\n")) // len(sample)
            return _NUMBER_BYTES * cell_count // _TEXT_COPY_COUNT
    return file_size


def is_gzip(path: str) -> bool:
    """Return whether the file starts with the gzip magic number."""
    with Path(path).open("rb") as stream:
        return stream.read(len(GZIP_MAGIC)) == GZIP_MAGIC


def open_input(path: str) -> InputStream:
    """Open a file for binary reading, with transparent decompression."""
    return gzip.open(path) if is_gzip(path) else Path(path).open("rb")


def detect_chunkable_format(path: str) -> ChunkableFormat | None:
    """Return the file's format if it can be read in chunks.

    The result is None for an invalid file too, so that `read_batch` reports the error.
    """
    try:
        with open_input(path) as stream:
            sample = stream.read(FORMAT_SAMPLE_BYTES)
        if sample.startswith(PARQUET_MAGIC):
            return None if is_gzip(path) or not measure_parquet(path).row_count else "parquet"
    except (OSError, *GZIP_ERRORS, pl.exceptions.PolarsError):
        return None
    uses_line_feeds = b"\0" not in sample and (b"\n" in sample or b"\r" not in sample)
    text_format = detect_text_format(sample, Path(path))
    return text_format if uses_line_feeds and text_format in ("csv", "jsonl") else None


def scan_parquet_file(path: str) -> pl.LazyFrame:
    """Scan a Parquet file whose path may not be UTF-8."""
    file_path = Path(path)
    return scan_parquet(file_path if is_utf8_path(file_path) else file_path.open("rb"))


def measure_parquet(path: str) -> ParquetSize:
    """Return the row count of a Parquet file, and the row count that takes `CHUNK_BYTES`."""
    status = Path(path).stat()
    return _measure_parquet_version(path, (status.st_mtime_ns, status.st_size), CHUNK_BYTES)


@lru_cache(64)
def _measure_parquet_version(path: str, version: tuple[int, int], chunk_bytes: int) -> ParquetSize:
    """`version` is only part of the cache key."""
    scan = scan_parquet_file(path)
    row_count = scan.select(pl.len()).collect().item()
    dtypes = scan.collect_schema().dtypes()
    row_bytes: float = _NUMBER_BYTES * len(dtypes)
    if not all(dtype.is_numeric() for dtype in dtypes):
        sample = scan.head(_PARQUET_SAMPLE_ROWS).collect()
        row_bytes = sample.estimated_size() / max(sample.height, 1)
        row_bytes += _STRING_VIEW_BYTES * dtypes.count(pl.String())  # omitted by the estimate
    return ParquetSize(row_count, max(1, int(chunk_bytes / max(row_bytes, 1))))
