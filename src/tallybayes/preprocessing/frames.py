"""Adapters that read small or all-numeric frames through their native library.

A Narwhals call costs about 50 µs plus a cost per column, which would dominate a one-row prediction
or a wide table. All other frames go through Narwhals (`FrameTable`).
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
lazy import narwhals.stable.v2 as nw

from tallybayes.kernels.jit import Array
from tallybayes.preprocessing.columns import Column, is_missing
from tallybayes.preprocessing.input_table import (
    ColumnNames,
    ColumnsTable,
    DenseTable,
    InputTable,
    normalize_column_names,
)

# A pandas or Polars DataFrame, or an Arrow Table. These libraries are never imported here.
type NativeFrame = Any
# One of `_NUMERIC_DTYPES`, or None for any other dtype.
type DTypeName = str | None

# Limits for converting a frame to separate columns. Above them a full copy is too costly, and the
# native library factorizes strings faster than a dict does.
_MAX_SHORT_ROW_COUNT = 10_000
_MAX_SHORT_SIZE = 1 << 18
# The row limit with `keep_dtypes`, whose callers read each column at most once.
_MAX_SINGLE_PASS_ROW_COUNT = 1000
# Limits for converting a numeric frame to one matrix. A short frame has the higher limit, because
# its blocks would have too few rows.
_MAX_MATRIX_SIZE = 1 << 19
_MAX_SHORT_MATRIX_SIZE = 1 << 21
# Up to this many rows, pandas boxes all values faster than it returns the columns.
_MAX_BOXED_ROW_COUNT = 64

_INTEGER_DTYPES = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32")
_NUMERIC_DTYPES = (*_INTEGER_DTYPES, "uint64", "float32", "float64")
# float32 is excluded: as float64, 0.1 would become the different category 0.10000000149.
_FLOAT64_COMPATIBLE_DTYPES = {*_INTEGER_DTYPES, "float64"}


class FrameAdapter(ABC):
    """The operations that differ between frame libraries."""

    @abstractmethod
    def get_column_keys(self, frame: NativeFrame) -> Sequence[object]:
        """Return the column labels, which need not be strings or unique."""

    @abstractmethod
    def get_dtypes(self, frame: NativeFrame) -> list[DTypeName]:
        """Return the name of each numeric column's dtype, and None for the other columns."""

    @abstractmethod
    def get_columns(self, frame: NativeFrame, dtypes: list[DTypeName]) -> list[Column]:
        """Return numeric columns as arrays and the other columns as lists."""

    @abstractmethod
    def select_columns(self, frame: NativeFrame, column_indices: list[int]) -> NativeFrame:
        """Return a frame of the columns at `column_indices`."""

    @abstractmethod
    def has_contiguous_columns(self, frame: NativeFrame) -> bool:
        """Return whether each numeric column converts to an array without a copy."""

    def slice_rows(self, frame: NativeFrame, start: int, stop: int) -> NativeFrame:
        """Return a frame of the rows from `start` to `stop`."""
        return frame.slice(start, stop - start)

    def to_numpy(self, frame: NativeFrame) -> Array:
        """Return a numeric frame as one matrix, with NaN for missing values."""
        array: Array = frame.to_numpy()
        return array

    def get_array_view(self, frame: NativeFrame, row_count: int) -> Array | None:
        """Return a numeric matrix that shares memory with `frame`, if the library has one."""
        return None


class _PandasAdapter(FrameAdapter):
    """Reads a pandas DataFrame."""

    def __init__(self) -> None:
        self._dtype_names = {np.dtype(name): name for name in _NUMERIC_DTYPES}

    def get_column_keys(self, frame: NativeFrame) -> Sequence[object]:
        """Return the column index as a list."""
        keys: list[object] = frame.columns.tolist()
        return keys

    def get_dtypes(self, frame: NativeFrame) -> list[DTypeName]:
        """Name the NumPy dtypes. A nullable dtype gets None."""
        return list(map(self._dtype_names.get, frame.dtypes.tolist()))

    def get_columns(self, frame: NativeFrame, dtypes: list[DTypeName]) -> list[Column]:
        """Convert a few rows through one object array, and more rows column by column."""
        if len(frame) > _MAX_BOXED_ROW_COUNT:
            return _convert_columns((series for _, series in frame.items()), dtypes)
        columns = []
        boxed_columns = frame.to_numpy(object).T
        for index, (values, dtype) in enumerate(zip(boxed_columns, dtypes, strict=True)):
            if dtype:
                columns.append(values.astype(dtype))
            elif all(map(is_missing, values)):  # only the dtype shows whether it is numeric
                columns.append(_convert_column(frame.iloc[:, index], None))
            else:
                columns.append(values.tolist())
        return columns

    def select_columns(self, frame: NativeFrame, column_indices: list[int]) -> NativeFrame:
        """Select by position, whatever the labels."""
        return frame.iloc[:, column_indices]

    def has_contiguous_columns(self, frame: NativeFrame) -> bool:
        """Return True: a column with a NumPy dtype is an array."""
        return True

    def slice_rows(self, frame: NativeFrame, start: int, stop: int) -> NativeFrame:
        """Slice by position, whatever the index."""
        return frame.iloc[start:stop]

    def get_array_view(self, frame: NativeFrame, row_count: int) -> Array | None:
        """Return the array of a single-block frame, for which two conversions share memory."""
        probe = frame if row_count <= _MAX_BOXED_ROW_COUNT else frame.iloc[:1]
        array: Array = probe.to_numpy()
        if array.dtype.kind not in "biuf" or not np.may_share_memory(array, probe.to_numpy()):
            return None
        return array if probe is frame else frame.to_numpy()


class _PolarsAdapter(FrameAdapter):
    """Reads a Polars DataFrame."""

    def __init__(self) -> None:
        self._polars = sys.modules["polars"]
        self._dtype_names = {
            getattr(self._polars, name.title().replace("Uint", "UInt")): name
            for name in _NUMERIC_DTYPES
        }

    def get_column_keys(self, frame: NativeFrame) -> Sequence[object]:
        """Return the column names."""
        names: list[str] = frame.columns
        return names

    def get_dtypes(self, frame: NativeFrame) -> list[DTypeName]:
        """Look up each dtype by its class, which is faster to hash than an instance."""
        return list(map(self._dtype_names.get, map(type, frame.dtypes)))

    def get_columns(self, frame: NativeFrame, dtypes: list[DTypeName]) -> list[Column]:
        """Convert each series."""
        return _convert_columns(frame.get_columns(), dtypes)

    def select_columns(self, frame: NativeFrame, column_indices: list[int]) -> NativeFrame:
        """Build a frame from the series, which bypasses the query engine."""
        return self._polars.DataFrame(list(map(frame.to_series, column_indices)))

    def has_contiguous_columns(self, frame: NativeFrame) -> bool:
        """Return whether each series has one chunk and no nulls."""
        return all(series.n_chunks() == 1 and not series.has_nulls() for series in frame)


class _ArrowAdapter(FrameAdapter):
    """Reads an Arrow Table."""

    def __init__(self) -> None:
        pyarrow = sys.modules["pyarrow"]
        self._dtype_names = {getattr(pyarrow, name)().id: name for name in _NUMERIC_DTYPES}

    def get_column_keys(self, frame: NativeFrame) -> Sequence[object]:
        """Return the field names of the schema."""
        names: list[str] = frame.schema.names
        return names

    def get_dtypes(self, frame: NativeFrame) -> list[DTypeName]:
        """Look up each dtype by its type id."""
        return [self._dtype_names.get(dtype.id) for dtype in frame.schema.types]

    def get_columns(self, frame: NativeFrame, dtypes: list[DTypeName]) -> list[Column]:
        """Convert each chunked array."""
        return _convert_columns(frame.columns, dtypes)

    def select_columns(self, frame: NativeFrame, column_indices: list[int]) -> NativeFrame:
        """Select without a copy."""
        return frame.select(column_indices)

    def has_contiguous_columns(self, frame: NativeFrame) -> bool:
        """Return whether each column has one chunk and no nulls."""
        return all(column.num_chunks == 1 and not column.null_count for column in frame.columns)

    def to_numpy(self, frame: NativeFrame) -> Array:
        """Convert through a column-major tensor, which requires a single record batch."""
        batches = frame.to_batches()
        (batch,) = batches if len(batches) == 1 else frame.combine_chunks().to_batches()
        array: Array = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        return array


_ADAPTER_CLASSES: dict[str, type[FrameAdapter]] = {
    "pandas.DataFrame": _PandasAdapter,
    "polars.DataFrame": _PolarsAdapter,
    "pyarrow.Table": _ArrowAdapter,
}


class NumericFrameTable(InputTable):
    """A row range of a large numeric frame with nulls or several chunks, converted on demand."""

    __slots__ = ("_adapter", "_frame", "_rows")

    def __init__(
        self,
        adapter: FrameAdapter,
        frame: NativeFrame,
        column_names: ColumnNames,
        rows: range,
        row_offset: int = 0,
    ) -> None:
        self._adapter = adapter
        self._frame = frame
        self._rows = rows
        self.row_count = len(rows)
        self.column_names = column_names
        self.row_offset = row_offset

    def _slice_frame(self, frame: NativeFrame) -> NativeFrame:
        if self.row_count == len(frame):
            return frame
        return self._adapter.slice_rows(frame, self._rows.start, self._rows.start + self.row_count)

    def slice_rows(self, start: int, stop: int) -> InputTable:
        """Narrow the row range. The frame is sliced only when it is read."""
        rows = self._rows[start:stop]
        row_offset = self.row_offset + start
        return NumericFrameTable(self._adapter, self._frame, self.column_names, rows, row_offset)

    def take_rows(self, row_indices: Array) -> InputTable:
        """Gather the rows through Narwhals."""
        source = nw.from_native(self._slice_frame(self._frame), eager_only=True)
        frame = source[row_indices].to_native()
        return NumericFrameTable(self._adapter, frame, self.column_names, range(len(frame)))

    def _take_columns(self, column_indices: Sequence[int], column_names: ColumnNames) -> InputTable:
        frame = self._adapter.select_columns(self._frame, list(column_indices))
        return NumericFrameTable(self._adapter, frame, column_names, self._rows, self.row_offset)

    def get_column(self, column_index: int) -> Column:
        """Convert only this column."""
        frame = self._slice_frame(self._adapter.select_columns(self._frame, [column_index]))
        (column,) = self._adapter.get_columns(frame, self._adapter.get_dtypes(frame))
        return column

    def is_numeric(self) -> bool:
        """Return True: only numeric frames use this class."""
        return True

    def to_numpy(self) -> Array:
        """Convert the row range in one call."""
        if not self.row_count:
            return np.empty((0, len(self.column_names)))
        return DenseTable(self._adapter.to_numpy(self._slice_frame(self._frame))).to_numpy()


def adapt_native_frame(data: Any, keep_dtypes: bool = False) -> InputTable | None:
    """Return `data` as a table if it is a small or all-numeric frame, and None otherwise.

    With `keep_dtypes`, columns of different dtypes are never merged into one matrix.
    """
    data_type: Any = type(data)
    if (adapter := _get_adapter(data_type)) is None:
        return None
    row_count, column_count = data.shape
    size = row_count * column_count
    if not size or len(set(keys := adapter.get_column_keys(data))) < column_count:
        return None
    column_names = normalize_column_names(keys)
    if not keep_dtypes and (array := adapter.get_array_view(data, row_count)) is not None:
        return DenseTable(array, column_names)

    dtypes = adapter.get_dtypes(data)
    unique_dtypes = set(dtypes)
    is_short = row_count <= (_MAX_SINGLE_PASS_ROW_COUNT if keep_dtypes else _MAX_SHORT_ROW_COUNT)
    if (
        not keep_dtypes
        and size <= (_MAX_SHORT_MATRIX_SIZE if is_short else _MAX_MATRIX_SIZE)
        and (unique_dtypes <= _FLOAT64_COMPATIBLE_DTYPES or unique_dtypes == {"float32"})
    ):
        array = adapter.to_numpy(data)
        if "int64" not in unique_dtypes or _preserves_integers(array):
            return DenseTable(array, column_names)

    is_numeric = None not in unique_dtypes
    is_small = is_short and size <= _MAX_SHORT_SIZE
    if is_small or (is_numeric and adapter.has_contiguous_columns(data)):
        return ColumnsTable(adapter.get_columns(data, dtypes), column_names)
    return NumericFrameTable(adapter, data, column_names, range(row_count)) if is_numeric else None


def adapt_integer_series(data: Any) -> Array | None:
    """Return a pandas or Polars integer series without nulls as an array, and None otherwise."""
    data_type: Any = type(data)
    type_name = _get_public_type_name(data_type)
    if type_name == "pandas.Series":
        is_integer = isinstance(data.dtype, np.dtype) and data.dtype.kind in "iu"
    elif type_name == "polars.Series":
        is_integer = str(data.dtype).lower() in _INTEGER_DTYPES and not data.has_nulls()
    else:
        return None
    return data.to_numpy() if is_integer else None


@cache
def _get_adapter(data_type: type) -> FrameAdapter | None:
    adapter_class = _ADAPTER_CLASSES.get(_get_public_type_name(data_type))
    return adapter_class() if adapter_class else None


@cache
def _get_public_type_name(data_type: type) -> str:
    return f"{data_type.__module__.partition('.')[0]}.{data_type.__name__}"


def _convert_columns(columns: Iterable[Any], dtypes: list[DTypeName]) -> list[Column]:
    return list(map(_convert_column, columns, dtypes, strict=True))


def _convert_column(column: Any, dtype: DTypeName) -> Column:
    """Return a native series as an array if that loses no digits, and as a list otherwise."""
    # pandas' nullable numeric dtypes have no `dtype` name here, but they have a numeric kind.
    if dtype or getattr(getattr(column, "dtype", None), "kind", "O") in "iuf":
        array = column.to_numpy()
        if array.dtype.kind in "iuf" and (array.dtype.name == dtype or _preserves_integers(array)):
            return array
    return column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()


def _preserves_integers(array: Array) -> bool:
    """Return whether no integer can have been rounded in the conversion to `array`."""
    return array.dtype != np.float64 or not np.fmax.reduce(np.abs(array), None) >= 2**53
