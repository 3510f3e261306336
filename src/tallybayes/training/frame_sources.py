"""Polars LazyFrames and Dask DataFrames as batch sources."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import narwhals as nw  # the main namespace also recognizes wrappers from the stable ones
import polars as pl
lazy import dask.array as da
lazy import dask.dataframe as dd
lazy import pandas as pd
lazy from dask.dataframe.utils import make_meta

from tallybayes.exceptions import InputError, suggest_name
from tallybayes.preprocessing.encoding import get_exact_name
from tallybayes.preprocessing.input_table import normalize_column_names
from tallybayes.preprocessing.labels import validate_sample_weight
from tallybayes.training.batch_sources import (
    LABEL_COLUMN,
    WEIGHT_COLUMN,
    BatchSource,
    FrameBatch,
    KeyedBatches,
)
from tallybayes.training.executors import DaskExecutor
from tallybayes.utils.progress import ProgressTracker

BATCH_BYTES = 32 << 20
_SIZE_PROBE_ROW_COUNT = 1000


def create_frame_source(X: Any, y: Any, sample_weight: Any) -> tuple[BatchSource[FrameBatch], bool]:
    """Return the labeled batches of a lazy frame, and whether its features have names.

    `y` and `sample_weight` are column names, or have one value per row of `X`.
    """
    extra_columns = {LABEL_COLUMN: y}
    if sample_weight is not None:
        extra_columns[WEIGHT_COLUMN] = sample_weight
    frame = to_native_frame(X)
    if isinstance(frame, pl.LazyFrame):
        for name, values in extra_columns.items():
            frame = _add_polars_column(frame, name, values)
        return BatchSource([frame], _read_polars_partition), True

    if frame.ndim == 1:
        frame = frame.to_frame()
    for name, values in extra_columns.items():
        frame = _add_dask_column(frame, name, values)
    feature_names = [name for name in frame.columns if name not in extra_columns]
    has_names = isinstance(normalize_column_names(feature_names), tuple)
    partitions = list(enumerate(frame.to_delayed()))
    read_partition = partial(_read_dask_partition, len(partitions))
    return BatchSource(partitions, read_partition, DaskExecutor()), has_names


def to_native_frame(X: Any) -> Any:
    """Return the Polars or Dask frame inside a Narwhals lazy frame, or else `X`."""
    if not isinstance(X, nw.LazyFrame):
        return X
    if not (X.implementation.is_polars() or X.implementation.is_dask()):
        raise InputError("training.frames.unsupported")
    return X.to_native()


def iter_polars_batches(lazy_frame: pl.LazyFrame) -> Iterator[FrameBatch]:
    """Yield the rows of `lazy_frame` in non-empty batches of about `BATCH_BYTES`."""
    probe = lazy_frame.head(_SIZE_PROBE_ROW_COUNT).collect()
    batch_row_count = max(1, int(BATCH_BYTES * probe.height / (probe.estimated_size() + 1)))
    row_offset = 0
    for frame in lazy_frame.collect_batches(chunk_size=batch_row_count):
        if frame.height:
            yield FrameBatch(frame, row_offset)
        row_offset += frame.height


def _read_polars_partition(
    lazy_frame: pl.LazyFrame, progress: ProgressTracker
) -> KeyedBatches[FrameBatch]:
    for batch in iter_polars_batches(lazy_frame):
        yield (0, batch.row_offset or 0), batch


def _read_dask_partition(
    partition_count: int, partition: tuple[int, pd.DataFrame], progress: ProgressTracker
) -> KeyedBatches[FrameBatch]:
    index, frame = partition
    if len(frame):
        reported_index = index if partition_count > 1 else None
        yield (index, 0), FrameBatch(_convert_pandas_frame(frame), 0, reported_index)


def _check_column_exists(name: str, column_names: Sequence[object]) -> None:
    if name not in column_names:
        suggestion = suggest_name(name, column_names)
        raise InputError("training.frames.unknown_column", name=name, suggestion=suggestion)


def _add_polars_column(frame: pl.LazyFrame, name: str, values: Any) -> pl.LazyFrame:
    """Add `values` as the column `name`, by position. A string names a column to rename."""
    if isinstance(values, str):
        _check_column_exists(values, frame.collect_schema().names())
        return frame.rename({values: name})
    row_count = _count_rows(frame)
    values = to_native_frame(values)
    if not isinstance(values, pl.LazyFrame | pl.DataFrame):
        if name == WEIGHT_COLUMN:
            values = validate_sample_weight(values, row_count)
        values = pl.DataFrame({name: values})
    column = values.lazy()
    if len(column.collect_schema()) != 1 or _count_rows(column) != row_count:
        raise InputError("training.frames.length_mismatch")
    return pl.concat([frame, column.select(pl.first().alias(name))], how="horizontal")


def _count_rows(frame: pl.LazyFrame) -> int:
    return int(frame.select(pl.len()).collect().item())


def _add_dask_column(frame: dd.DataFrame, name: str, values: Any) -> dd.DataFrame:
    """Add `values` as the column `name`, by partition. A string names a column to rename."""
    if isinstance(values, str):
        _check_column_exists(values, list(frame.columns))
        return frame.rename(columns={values: name})
    # Dask's `assign` would join on the index, which repeats across files.
    series = _align_partitions(frame, values)
    has_index = hasattr(values, "index")
    meta = _assign_column(make_meta(frame), make_meta(series), name, has_index)
    return dd.map_partitions(
        _assign_column, frame, series, name, has_index, meta=meta, enforce_metadata=False
    )


def _align_partitions(frame: dd.DataFrame, values: Any) -> dd.Series:
    """Return `values` as a Dask series with the partitions of `frame`."""
    if isinstance(values, dd.DataFrame) and len(values.columns) == 1:
        values = values[values.columns[0]]
    if isinstance(values, da.Array) and values.ndim == 1:
        values = dd.from_dask_array(values).clear_divisions()
    if not isinstance(values, dd.Series):
        raise InputError("training.frames.not_a_dask_series")
    divisions = frame.divisions
    has_same_range = (divisions[0], divisions[-1]) == (values.divisions[0], values.divisions[-1])
    if frame.known_divisions and has_same_range and divisions != values.divisions:
        values = values.repartition(divisions=divisions)
    if values.npartitions != frame.npartitions:
        raise InputError("training.frames.misaligned")
    return values


def _assign_column(
    frame: pd.DataFrame, series: pd.Series, name: str, has_index: bool
) -> pd.DataFrame:
    is_aligned = frame.index.equals(series.index) if has_index else len(frame) == len(series)
    if not is_aligned:
        raise InputError("training.frames.misaligned")
    return frame.assign(**{name: series.array})


def _convert_pandas_frame(frame: pd.DataFrame) -> pl.DataFrame:
    frame = frame.rename(columns=str)
    for name in frame.columns[frame.dtypes == "object"]:
        # Arrow has no type for a column of mixed objects.
        if pd.api.types.infer_dtype(frame[name]) in ("mixed", "mixed-integer"):
            frame[name] = frame[name].map(get_exact_name, na_action="ignore")
    return pl.from_pandas(frame)
