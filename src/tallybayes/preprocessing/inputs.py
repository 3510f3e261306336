"""Conversion of any supported `X` argument to an `InputTable`."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np
lazy import narwhals.stable.v2 as nw

from tallybayes.exceptions import InputError, suggest_name
from tallybayes.kernels.jit import Array
from tallybayes.preprocessing.columns import Column, is_missing, is_token_list, to_list
from tallybayes.preprocessing.frames import adapt_native_frame
from tallybayes.preprocessing.input_table import (
    ColumnsTable,
    DenseTable,
    FrameTable,
    InputTable,
    ListTable,
    SparseTable,
    normalize_column_names,
)


def to_input_table(data: Any, keep_dtypes: bool = False) -> InputTable:
    """Wrap an array, sparse matrix, frame, list of rows, dict of columns or column of strings.

    With `keep_dtypes`, the integer columns of a frame are not converted to the floating-point
    dtype of its other columns.
    """
    if type(data) is np.ndarray:
        if data.ndim == 2 and data.dtype.kind != "c":
            return DenseTable(data)
    elif table := adapt_native_frame(data, keep_dtypes):
        return table
    elif isinstance(data, InputTable):
        return data
    elif (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(data):
        if data.ndim == 2:
            if data.format == "csc":  # validate first: `tocsr` does not check the indices
                SparseTable.from_csr(data.T).to_csr()
            return SparseTable.from_csr(data.tocsr())
        data = data.toarray()
    elif isinstance(data, (list, tuple)):
        if data and isinstance(data[0], str):
            return ListTable(list(data))
        if data and isinstance(data[0], Mapping):
            return _convert_records(data)
        data = _stack_rows(data)
    elif isinstance(data, Mapping):
        return _convert_mapping(data)
    if not isinstance(data, np.ndarray) and (table := _convert_with_narwhals(data, keep_dtypes)):
        return table
    return _convert_array_like(data)


def to_text_table(data: Any) -> InputTable:
    """Wrap documents, each a string or a list of tokens, as a table with one document per row."""
    if type(data) is list:
        return _convert_records(data) if data and type(data[0]) is dict else ListTable(data)
    if isinstance(data, (str, bytes)):
        raise InputError("preprocessing.single_string")
    if isinstance(data, InputTable):
        return data
    if hasattr(type(data), "to_list"):  # a pandas, Polars or Narwhals series
        return ListTable(data.to_list())
    if isinstance(data, (tuple, Iterator)) or getattr(data, "ndim", 0) == 1:
        return ListTable(data.tolist() if hasattr(data, "tolist") else list(data))
    if (series := to_narwhals_series(data)) is not None:
        return ListTable(to_list(series))
    return to_input_table(data)


def to_narwhals_series(data: Any) -> nw.Series[Any] | None:
    """Return `data` as a Narwhals series, or None if it is not a series of any library."""
    if (pyarrow := sys.modules.get("pyarrow")) and isinstance(data, pyarrow.Array):
        data = pyarrow.chunked_array([data])
    series = nw.from_native(data, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def has_column_names(table: InputTable) -> bool:
    """Return whether the columns of `table` are identified by names rather than by indices."""
    return len(table.column_names) > 0 and isinstance(table.column_names[0], str)


def select_by_name(table: InputTable, names: tuple[str, ...]) -> InputTable:
    """Return the columns of `table` in the order of `names`, all of which must exist."""
    if tuple(table.column_names) == names:
        return table
    indices = {name: index for index, name in enumerate(table.column_names)}
    if missing_names := [name for name in names if name not in indices]:
        expected_names = set(names)
        unused_names = [name for name in table.column_names if name not in expected_names]
        if not unused_names:
            raise InputError("preprocessing.missing_columns", names=missing_names)
        raise InputError(
            "preprocessing.missing_columns_with_suggestion",
            names=missing_names,
            suggestion=suggest_name(missing_names[0], unused_names),
        )
    return table.select_columns([indices[name] for name in names])


def _convert_array_like(data: Any) -> InputTable:
    if isinstance(data, np.ma.MaskedArray):
        fill_value: Any = np.nan if data.dtype.kind in "biuf" else None
        data = np.where(np.ma.getmaskarray(data), fill_value, data.data)
    array = np.asarray(data)
    if array.dtype.kind == "c":
        raise InputError("preprocessing.complex_data")
    if array.ndim == 1 and array.dtype.kind in "UOT":
        values = array.tolist()
        if any(isinstance(value, str) for value in values) or all(map(is_missing, values)):
            return ListTable(values)
    if array.ndim != 2:
        raise InputError("preprocessing.not_two_dimensional", ndim=array.ndim)
    return DenseTable(array)


def _stack_rows(rows: Sequence[Any]) -> Array:
    try:
        array = np.asarray(rows)
    except ValueError:
        raise InputError("preprocessing.ragged_rows") from None
    # NumPy converts the numbers and NaN of mixed rows to strings.
    return np.array(rows, dtype=object) if array.dtype.kind == "U" else array


def _convert_records(records: Sequence[Any]) -> InputTable:
    """Convert one mapping per row. A key that a row lacks is a missing value."""
    if not all(isinstance(record, Mapping) for record in records):
        raise InputError("preprocessing.mixed_records")
    keys = list(dict.fromkeys(key for record in records for key in record))
    columns = [[record.get(key) for record in records] for key in keys]
    return ColumnsTable(columns, normalize_column_names(keys))


def _convert_mapping(mapping: Mapping[Any, Any]) -> InputTable:
    """Convert a mapping whose values are either columns or the values of one row."""
    if not all(map(_is_column, mapping.values())):
        if any(_is_column(value) and not is_token_list(value) for value in mapping.values()):
            raise InputError("preprocessing.mixed_columns_and_scalars")
        return _convert_records([mapping])
    columns = list(map(_to_column, mapping.values()))
    if len(set(map(len, columns))) > 1:
        raise InputError("preprocessing.ragged_columns")
    return ColumnsTable(columns, normalize_column_names(list(mapping)))


def _is_column(value: object) -> bool:
    is_sequence = isinstance(value, Sized) and getattr(value, "ndim", 1) > 0
    return is_sequence and not isinstance(value, (str, bytes))


def _to_column(values: Any) -> Column:
    if type(values) is list or (type(values) is np.ndarray and values.ndim == 1):
        return values
    if (series := to_narwhals_series(values)) is not None:
        return series
    return values.tolist() if isinstance(values, np.ndarray) else list(values)


def _convert_with_narwhals(data: Any, keep_dtypes: bool) -> InputTable | None:
    """Convert a frame or a non-numeric series. Returns None for any other input."""
    if pyarrow := sys.modules.get("pyarrow"):
        if isinstance(data, pyarrow.RecordBatch):  # Narwhals does not support record batches
            return to_input_table(pyarrow.Table.from_batches([data]), keep_dtypes)
        if isinstance(data, pyarrow.Table) and pyarrow.string_view() in data.schema.types:
            # Arrow's `take` does not support string views.
            dtypes = [
                pyarrow.large_string() if dtype == "string_view" else dtype
                for dtype in data.schema.types
            ]
            data = data.cast(pyarrow.schema(zip(data.column_names, dtypes, strict=True)))
    try:
        frame = nw.from_native(data, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError:
        name_counts = Counter(data.column_names if hasattr(data, "column_names") else data.columns)
        duplicates = [name for name, count in name_counts.items() if count > 1]
        raise InputError("preprocessing.duplicate_columns", names=duplicates) from None
    if not isinstance(frame, nw.DataFrame):
        if isinstance(nw.from_native(data, pass_through=True), nw.LazyFrame):
            raise InputError("preprocessing.lazy_frame")
        series = to_narwhals_series(data)
        if series is None or series.dtype.is_numeric():
            return None
        return ListTable(to_list(series))
    if frame.implementation.is_polars():  # NumPy has no 128-bit integers
        names = [name for name, dtype in frame.schema.items() if dtype in (nw.Int128, nw.UInt128)]
        if names:
            frame = frame.with_columns(nw.col(names).cast(nw.Decimal(38)))
    return FrameTable(frame, normalize_column_names(frame.columns))
