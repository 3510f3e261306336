"""The Parquet reader."""

from pathlib import Path
from typing import BinaryIO

import polars as pl

from tallybayes.tables.column_names import deduplicate_names
from tallybayes.tables.limits import check_shape
from tallybayes.tables.locations import ReadError
from tallybayes.tables.readers.content import FileContent
from tallybayes.tables.results import RawTable

PARQUET_MAGIC = b"PAR1"

_PAGE_HEADER_START = b"\x15"


def is_parquet(content: FileContent) -> bool:
    """Return whether `content` is Parquet, even if truncated, and not text that starts "PAR1"."""
    if content[:4] != PARQUET_MAGIC:
        return False
    return content[-4:] == PARQUET_MAGIC or content[4:5] == _PAGE_HEADER_START


def scan_parquet(source: Path | bytes | BinaryIO) -> pl.LazyFrame:
    """Scan one file, without interpreting its path as a glob or as Hive partitions."""
    return pl.scan_parquet(source, glob=False, hive_partitioning=False)


def read_parquet(source: Path | bytes) -> RawTable:
    """Read a Parquet file, after checking its shape against the limits."""
    try:
        scan = scan_parquet(source)
        check_shape(len(scan.collect_schema()), scan.select(pl.len()).collect().item())
        frame = scan.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ReadError("tables.source.corrupt_parquet") from error
    return wrap_typed_frame(frame)


def wrap_typed_frame(frame: pl.DataFrame) -> RawTable:
    """Wrap a frame as a table whose dictionary-encoded columns are categorical."""
    names = deduplicate_names(frame.columns)
    if names != frame.columns:
        frame = frame.rename(dict(zip(frame.columns, names, strict=True)))
    categorical_columns = [
        name
        for name, dtype in zip(names, frame.dtypes, strict=True)
        if isinstance(dtype, pl.Categorical | pl.Enum)
    ]
    return RawTable(frame, {"format": "parquet"}, categorical_columns=categorical_columns)
