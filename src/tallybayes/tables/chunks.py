"""Splitting a file into chunks, each of which is read like a small file."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl
lazy import numpy as np

from tallybayes.i18n import Message
from tallybayes.tables import large_files
from tallybayes.tables.large_files import (
    ChunkableFormat,
    InputStream,
    detect_chunkable_format,
    is_gzip,
    measure_parquet,
    open_input,
    scan_parquet_file,
)
from tallybayes.tables.locations import RowLocation, SourceLocation
from tallybayes.tables.options import ReadOptions
from tallybayes.tables.read import read_raw_table
from tallybayes.tables.readers.content import GZIP_ERRORS
from tallybayes.tables.readers.csv_dialect import DETECTED_SEPARATORS, NO_SEPARATOR, is_single_byte
from tallybayes.tables.readers.csv_scanning import count_bytes
from tallybayes.tables.schema import ReadRequest
from tallybayes.tables.sources import Chunk
lazy from tallybayes.kernels.csv_records import find_records_end

CHUNKS_PER_PARTITION = 10

_MAX_RECORD_BYTES = 256 * 2**20
_DIALECT_SAMPLE_BYTES = 2**18
_ALL_RECORDS = -1


@dataclass(frozen=True)
class FilePartition:
    """A range of a file, after `row_offset` rows: row indices for Parquet, otherwise bytes."""

    path: str
    start: int = 0
    stop: int | None = None
    row_offset: int = 0


@dataclass(frozen=True)
class _TextDialect:
    """What the start of a text file determines for all of its chunks.

    `header` is the bytes before the first data row. `separator` is the byte after which a quote
    opens a cell, or None if each line is a record.
    """

    header: bytes
    separator: int | None
    options: ReadOptions


def partition_file(path: str, request: ReadRequest) -> list[FilePartition]:
    """Split a file into runs of chunks that different workers can read."""
    file_format = detect_chunkable_format(path)
    if file_format == "parquet":
        row_count, chunk_row_count = measure_parquet(path)
        step = chunk_row_count * CHUNKS_PER_PARTITION
        return [
            FilePartition(path, start, min(start + step, row_count), row_offset=start)
            for start in range(0, row_count, step)
        ]
    if file_format is None or is_gzip(path):
        return [FilePartition(path)]
    partitions: list[FilePartition] = []
    for index, chunk in enumerate(_iter_text_chunks(FilePartition(path), file_format, request)):
        if index % CHUNKS_PER_PARTITION == 0:
            if partitions:
                partitions[-1] = replace(partitions[-1], stop=chunk.offset)
            partitions.append(FilePartition(path, chunk.offset, row_offset=chunk.row_offset))
    return partitions


def iter_chunks(partition: FilePartition, request: ReadRequest) -> Iterator[Chunk | str]:
    """Yield sources for `read_batch`: chunks, or the path if its format cannot be chunked."""
    file_format = detect_chunkable_format(partition.path)
    try:
        if file_format is None:
            yield partition.path
        elif file_format == "parquet":
            yield from _iter_parquet_chunks(partition)
        else:
            yield from _iter_text_chunks(partition, file_format, request)
    except (*GZIP_ERRORS, pl.exceptions.PolarsError) as error:
        reason = Message("tables.source.corrupt")
        raise SourceLocation(partition.path).make_error(reason) from error


def _iter_parquet_chunks(partition: FilePartition) -> Iterator[Chunk]:
    row_count, chunk_row_count = measure_parquet(partition.path)
    offset = partition.start
    stop = row_count if partition.stop is None else partition.stop
    scan = scan_parquet_file(partition.path).slice(offset, stop - offset)
    for frame in scan.collect_batches(chunk_size=chunk_row_count):
        progress = (offset + frame.height) / row_count
        yield Chunk(partition.path, frame, offset, row_offset=offset, progress=progress)
        offset += frame.height


def _iter_text_chunks(
    partition: FilePartition, file_format: ChunkableFormat, request: ReadRequest
) -> Iterator[Chunk]:
    path = partition.path
    file_size = Path(path).stat().st_size
    chunk_bytes = large_files.CHUNK_BYTES
    row_offset = partition.row_offset
    with open_input(path) as stream:
        if file_format == "csv":
            dialect = _detect_csv_dialect(stream, path, request)
        else:
            dialect = _TextDialect(b"", None, request.options)
        header_size = len(dialect.header)
        offset = max(partition.start, header_size)
        stream.seek(offset)
        # The buffer holds the header and then the rows. Reusing it avoids page faults.
        buffer = bytearray(dialect.header) + bytearray(chunk_bytes)
        filled_size = header_size
        is_exhausted = False
        while not is_exhausted and (partition.stop is None or offset < partition.stop):
            if filled_size == len(buffer):
                _check_record_size(filled_size, path, row_offset + 1)
                buffer += bytes(filled_size)
            pending_size = filled_size - header_size
            target_size = min(len(buffer), header_size + max(chunk_bytes, 2 * pending_size))
            filled_size += stream.readinto(memoryview(buffer)[filled_size:target_size])
            is_exhausted = filled_size < target_size
            if is_exhausted:
                end = filled_size
                record_count = 0
            else:
                end, record_count = _find_chunk_end(buffer, filled_size, dialect)
            if end > header_size:
                content = bytes(memoryview(buffer)[:end])
                progress = getattr(stream, "fileobj", stream).tell() / file_size
                yield Chunk(path, content, offset, row_offset, progress, dialect.options)
            # The incomplete last record starts the next chunk.
            remainder = buffer[end:filled_size]
            filled_size = header_size + len(remainder)
            buffer[header_size:filled_size] = remainder
            offset += end - header_size
            row_offset += record_count


def _check_record_size(byte_count: int, path: str, row_number: int) -> None:
    if byte_count > _MAX_RECORD_BYTES:
        reason = Message("tables.limit.record_size", limit=_MAX_RECORD_BYTES // 2**20)
        raise SourceLocation(path, row=RowLocation("row", row_number)).make_error(reason)


def _find_chunk_end(buffer: bytearray, stop: int, dialect: _TextDialect) -> tuple[int, int]:
    """Return the end of the last complete record in `buffer[:stop]`, and the record count."""
    start = len(dialect.header)
    if dialect.separator is not None and buffer.find(b'"', start, stop) >= 0:
        data = np.frombuffer(buffer, np.uint8, stop - start, start)
        length, record_count = find_records_end(data, dialect.separator, _ALL_RECORDS)
        return start + length, record_count
    end = max(start, buffer.rfind(b"\n", start, stop) + 1)
    return end, count_bytes(buffer, "\n", start, stop)


def _detect_csv_dialect(stream: InputStream, path: str, request: ReadRequest) -> _TextDialect:
    sample = stream.read(_DIALECT_SAMPLE_BYTES) + stream.readline()
    data = np.frombuffer(sample, np.uint8)
    if len(sample) >= _DIALECT_SAMPLE_BYTES:
        # The separator is not yet known, so end at the earliest of the candidates' last records.
        record_ends = [
            find_records_end(data, ord(separator), _ALL_RECORDS)[0]
            for separator in DETECTED_SEPARATORS
        ]
        sample = sample[: min(filter(None, record_ends), default=len(sample))]
    table = read_raw_table(Chunk(path, sample), request)
    separator = table.description["separator"] or NO_SEPARATOR
    separator_byte = ord(separator if is_single_byte(separator) else NO_SEPARATOR)
    header_row = table.description["header_row"]
    header = b""
    if header_row:
        header_size, _ = find_records_end(data, separator_byte, header_row)
        header = sample[: header_size or len(sample)]
    options = replace(request.options, separator=separator, header=header_row is not None)
    has_literal_quotes = any(
        diagnostic.code == "literal_quotes" for diagnostic in table.diagnostics
    )
    is_line_based = has_literal_quotes or not is_single_byte(separator) or table.row_unit == "line"
    return _TextDialect(header, None if is_line_based else separator_byte, options)
