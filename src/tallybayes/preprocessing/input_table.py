"""A common interface to arrays, sparse matrices, frames and lists. Data is copied on demand."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from operator import length_hint
from typing import Any

import numpy as np
lazy import narwhals.stable.v2 as nw
lazy from scipy.sparse import csr_array

from tallybayes.exceptions import CellError, InputError
from tallybayes.i18n import Message
from tallybayes.kernels.jit import Array
from tallybayes.kernels.threading import split_range
from tallybayes.preprocessing.columns import Column, take_every, to_float_array, to_list
lazy from tallybayes.kernels.csr import DISTINCT, UNSORTED, find_duplicates

# Columns without names are identified by their indices in the original input.
type ColumnNames = Sequence[str | int]

# The dtypes that kernels read without conversion. Each is compiled separately, on first use.
NATIVE_DTYPES = frozenset(map(np.dtype, ("f8", "f4", "i8", "i4", "i2", "i1", "u1")))

_BLOCK_SIZE = 1 << 18  # values per block
# Each block has a fixed cost per column, so blocks are neither too short nor too many.
_MIN_BLOCK_ROW_COUNT = 1024
_MAX_BLOCK_COUNT = 32
_TEXT_SAMPLE_SIZE = 32
# Tokenizing one character costs about as much as reading this many matrix values.
_WORK_PER_CHARACTER = 4
_EMPTY_WORKSPACE = np.zeros(0, np.int32)


class InputTable(ABC):
    """A two-dimensional input.

    A slice keeps its `column_names` and its `row_offset` in the original input, so that an error
    can name the location of a value.
    """

    __slots__ = ("column_names", "row_count", "row_offset")
    row_count: int
    column_names: ColumnNames
    row_offset: int

    @abstractmethod
    def slice_rows(self, start: int, stop: int) -> InputTable:
        """Return the rows from `start` to `stop`, as a view where possible."""

    @abstractmethod
    def take_rows(self, row_indices: Array) -> InputTable:
        """Return a copy of the rows at `row_indices`, with a `row_offset` of 0."""

    @abstractmethod
    def _take_columns(self, column_indices: Sequence[int], column_names: ColumnNames) -> InputTable:
        """Return the columns at `column_indices`, named `column_names`."""

    @abstractmethod
    def get_column(self, column_index: int) -> Column:
        """Return one column as a list, an array or a Narwhals series."""

    @abstractmethod
    def is_numeric(self) -> bool:
        """Return whether the dtypes guarantee that every value is a number."""

    def get_texts(self, column_index: int) -> ListTable:
        """Return one column as a table of Python values."""
        column_names = [self.column_names[column_index]]
        return ListTable(to_list(self.get_column(column_index)), column_names, self.row_offset)

    def estimate_text_work(self, column_index: int) -> int:
        """Estimate the cost of tokenizing a column, in units of one matrix value read."""
        sample = take_every(self.get_column(column_index), self.row_count // _TEXT_SAMPLE_SIZE + 1)
        character_count = sum(map(length_hint, sample))
        return self.row_count * (1 + _WORK_PER_CHARACTER * character_count // max(len(sample), 1))

    def select_columns(self, column_indices: Sequence[int]) -> InputTable:
        """Return the columns at `column_indices`, in that order."""
        column_names = [self.column_names[index] for index in column_indices]
        return self._take_columns(column_indices, column_names)

    def subset_columns(self, column_indices: Sequence[int]) -> InputTable:
        """Return the columns at the ascending `column_indices`, or `self` if they are all."""
        if len(column_indices) == len(self.column_names):
            return self
        return self.select_columns(column_indices)

    def to_numpy(self) -> Array:
        """Return a matrix of one of the `NATIVE_DTYPES`, with NaN for missing values."""
        matrix = np.empty((self.row_count, len(self.column_names)), order="F")
        for column_index in range(len(self.column_names)):
            try:
                matrix[:, column_index] = to_float_array(self.get_column(column_index))
            except CellError as error:
                raise self.make_cell_error(error.reason, error.row, column_index) from None
        return matrix

    def iter_blocks(self, column_indices: Sequence[int]) -> Iterator[tuple[slice, InputTable]]:
        """Yield row slices and their blocks of `column_indices`, which are cheap to copy."""
        for start, stop in split_range(self.row_count, self._count_blocks(len(column_indices))):
            yield slice(start, stop), self.slice_rows(start, stop).subset_columns(column_indices)

    def _count_blocks(self, column_count: int) -> int:
        return min(
            _MAX_BLOCK_COUNT,
            self.row_count * column_count // _BLOCK_SIZE,
            self.row_count // _MIN_BLOCK_ROW_COUNT + 1,
        )

    def make_cell_error(
        self,
        reason: Message,
        row_index: int,
        column_index: int,
    ) -> CellError:
        """Return an error for one value, located in the original input."""
        return CellError(reason, self.row_offset + int(row_index), self.column_names[column_index])


def normalize_column_names(keys: Sequence[object]) -> tuple[str, ...] | range:
    """Return `keys` as strings if any of them is a string, and their indices otherwise."""
    key_types = set(map(type, keys))
    if key_types == {str}:
        return tuple(keys)  # type: ignore[arg-type]
    if any(issubclass(key_type, str) for key_type in key_types):
        return tuple(map(str, keys))
    return range(len(keys))


def make_malformed_matrix_error() -> InputError:
    """Return the error for a sparse matrix whose `indices` or `indptr` are inconsistent."""
    return InputError("preprocessing.malformed_sparse_matrix")


class DenseTable(InputTable):
    """A two-dimensional NumPy array of any dtype and memory order."""

    __slots__ = ("array",)

    def __init__(
        self, array: Array, column_names: ColumnNames | None = None, row_offset: int = 0
    ) -> None:
        self.array = array
        self.row_count, column_count = array.shape
        self.column_names = column_names or range(column_count)
        self.row_offset = row_offset

    def slice_rows(self, start: int, stop: int) -> InputTable:
        """Return a view of the rows."""
        return DenseTable(self.array[start:stop], self.column_names, self.row_offset + start)

    def take_rows(self, row_indices: Array) -> InputTable:
        """Return a copy of the rows."""
        # `take` is faster than indexing, but first copies an array that is not C-contiguous.
        if self.array.flags.c_contiguous:
            return DenseTable(self.array.take(row_indices, 0), self.column_names)
        return DenseTable(self.array[row_indices], self.column_names)

    def _take_columns(self, column_indices: Sequence[int], column_names: ColumnNames) -> InputTable:
        indices = list(column_indices)
        start = indices[0]
        stop = start + len(indices)
        indexer = slice(start, stop) if indices == list(range(start, stop)) else indices
        return DenseTable(self.array[:, indexer], column_names, self.row_offset)

    def get_column(self, column_index: int) -> Column:
        """Return a view of the column."""
        return self.array[:, column_index]

    def is_numeric(self) -> bool:
        """Return whether the dtype is boolean, integer or floating-point."""
        return self.array.dtype.kind in "biuf"

    def to_numpy(self) -> Array:
        """Return the array itself if kernels can read its dtype, and a conversion otherwise."""
        if self.array.dtype in NATIVE_DTYPES:
            return self.array
        if self.array.dtype == np.bool_:
            return self.array.view(np.uint8)
        return self.array.astype(np.float64) if self.is_numeric() else super().to_numpy()

    def iter_blocks(self, column_indices: Sequence[int]) -> Iterator[tuple[slice, InputTable]]:
        """Yield a single block if it needs no copy."""
        if len(column_indices) == len(self.column_names) and self.array.dtype in NATIVE_DTYPES:
            return iter([(slice(None), self)])
        return super().iter_blocks(column_indices)


class SparseTable(InputTable):
    """A matrix in CSR format. `indices` is not validated here: kernels check it as they read."""

    __slots__ = ("data", "indices", "indptr")

    def __init__(
        self,
        indptr: Array,
        indices: Array,
        data: Array,
        column_names: ColumnNames,
        row_offset: int = 0,
    ) -> None:
        self.indptr = indptr
        self.indices = indices
        self.data = data
        self.row_count = len(indptr) - 1
        self.column_names = column_names
        self.row_offset = row_offset

    @classmethod
    def from_csr(
        cls, matrix: csr_array, column_names: ColumnNames | None = None, row_offset: int = 0
    ) -> SparseTable:
        """Wrap a SciPy CSR matrix, after validating its `indptr`."""
        row_count, column_count = matrix.shape
        data = matrix.data
        indptr = matrix.indptr
        if data.dtype not in NATIVE_DTYPES:
            if data.dtype.kind == "c":
                raise InputError("preprocessing.complex_data")
            data = data.astype(np.float64)
        if len(data) != len(matrix.indices) or len(indptr) != row_count + 1:
            raise make_malformed_matrix_error()
        if indptr[0] != 0 or indptr[-1] > len(data) or np.count_nonzero(indptr[1:] < indptr[:-1]):
            raise make_malformed_matrix_error()
        return cls(indptr, matrix.indices, data, column_names or range(column_count), row_offset)

    def slice_rows(self, start: int, stop: int) -> SparseTable:
        """Return a view that shares `indices` and `data`, so its `indptr` need not start at 0."""
        indptr = self.indptr[start : stop + 1]
        row_offset = self.row_offset + start
        return SparseTable(indptr, self.indices, self.data, self.column_names, row_offset)

    def take_rows(self, row_indices: Array) -> InputTable:
        """Return a sparse copy of the rows."""
        return SparseTable.from_csr(self.to_csr()[row_indices], self.column_names)

    def _take_columns(self, column_indices: Sequence[int], column_names: ColumnNames) -> InputTable:
        matrix = self.to_csr()[:, list(column_indices)]
        return SparseTable.from_csr(matrix, column_names, self.row_offset)

    def get_column(self, column_index: int) -> Column:
        """Return the column as a dense array."""
        return self.to_csr()[:, [column_index]].toarray()[:, 0]

    def is_numeric(self) -> bool:
        """Return True: a sparse matrix holds only numbers."""
        return True

    def estimate_work(self) -> int:
        """Estimate the cost of one pass over the entries, in units of one dense value read."""
        return 2 * int(self.indptr[-1] - self.indptr[0]) + self.row_count

    def to_numpy(self) -> Array:
        """Return a dense copy."""
        array: Array = self.to_csr().toarray()
        return array

    def _count_blocks(self, column_count: int) -> int:
        return self.row_count * column_count // _BLOCK_SIZE

    def to_csr(self) -> csr_array:
        """Return a copy as a fully validated SciPy matrix."""
        entries = slice(self.indptr[0], self.indptr[-1])
        arrays = (self.data[entries], self.indices[entries], self.indptr - self.indptr[0])
        try:
            matrix = csr_array(arrays, shape=(self.row_count, len(self.column_names)), copy=True)
            matrix.check_format(full_check=True)
        except ValueError:
            raise make_malformed_matrix_error() from None
        return matrix

    def sum_duplicates(self) -> SparseTable:
        """Return an equal table with at most one entry per row and column, or `self`."""
        status = find_duplicates(self.indptr, self.indices, _EMPTY_WORKSPACE)
        if status == UNSORTED:
            workspace = np.zeros(len(self.column_names), np.int32)
            status = find_duplicates(self.indptr, self.indices, workspace)
        if status == DISTINCT:
            return self
        matrix = self.to_csr()
        matrix.sum_duplicates()
        return SparseTable.from_csr(matrix, self.column_names, self.row_offset)


class FrameTable(InputTable):
    """A pandas, Polars or Arrow frame, accessed through Narwhals."""

    __slots__ = ("_column_keys", "_is_numeric", "frame")

    def __init__(
        self,
        frame: nw.DataFrame[Any],
        column_names: ColumnNames,
        row_offset: int = 0,
        is_numeric: bool | None = None,
    ) -> None:
        self.frame = frame
        self.row_count = len(frame)
        self.column_names = column_names
        self.row_offset = row_offset
        self._is_numeric = is_numeric  # cached, because reading a frame's schema is slow
        self._column_keys: list[str] = []  # cached for the same reason

    def slice_rows(self, start: int, stop: int) -> InputTable:
        """Return a slice of the frame."""
        if stop - start == self.row_count:
            return self
        row_offset = self.row_offset + start
        return FrameTable(self.frame[start:stop], self.column_names, row_offset, self.is_numeric())

    def take_rows(self, row_indices: Array) -> InputTable:
        """Return a new frame of the rows."""
        return FrameTable(self.frame[row_indices], self.column_names)

    def _take_columns(self, column_indices: Sequence[int], column_names: ColumnNames) -> InputTable:
        frame = self.frame[:, list(column_indices)]
        # A subset of a frame that is not numeric may still be numeric.
        return FrameTable(frame, column_names, self.row_offset, self._is_numeric or None)

    def get_column(self, column_index: int) -> Column:
        """Return the column as a Narwhals series."""
        # Selecting by key is several times faster than by position.
        self._column_keys = self._column_keys or self.frame.columns
        return self.frame.get_column(self._column_keys[column_index])

    def is_numeric(self) -> bool:
        """Return whether every column has an integer or floating-point dtype."""
        if self._is_numeric is None:
            dtypes = self.frame.schema.dtypes()
            self._is_numeric = all(dtype.is_integer() or dtype.is_float() for dtype in dtypes)
        return self._is_numeric

    def to_numpy(self) -> Array:
        """Convert a numeric frame in one call, and any other column by column."""
        if self.is_numeric():
            array: Array = self.frame.to_numpy()
            if array.dtype in NATIVE_DTYPES:
                return array
        return super().to_numpy()


class ColumnsTable(InputTable):
    """Separate columns of equal length, each with its own type."""

    __slots__ = ("columns",)

    def __init__(
        self, columns: list[Column], column_names: ColumnNames, row_offset: int = 0
    ) -> None:
        self.columns = columns
        self.row_count = len(columns[0]) if columns else 0
        self.column_names = column_names
        self.row_offset = row_offset

    def slice_rows(self, start: int, stop: int) -> InputTable:
        """Slice each column."""
        if stop - start == self.row_count:
            return self
        columns = [column[start:stop] for column in self.columns]
        return ColumnsTable(columns, self.column_names, self.row_offset + start)

    def take_rows(self, row_indices: Array) -> InputTable:
        """Copy the rows from each column."""
        columns = [_take_values(column, row_indices) for column in self.columns]
        return ColumnsTable(columns, self.column_names)

    def _take_columns(self, column_indices: Sequence[int], column_names: ColumnNames) -> InputTable:
        columns = [self.columns[index] for index in column_indices]
        return ColumnsTable(columns, column_names, self.row_offset)

    def get_column(self, column_index: int) -> Column:
        """Return the column as it was passed in."""
        return self.columns[column_index]

    def is_numeric(self) -> bool:
        """Return whether every column is an integer or floating-point array."""
        return all(
            type(column) is np.ndarray and column.dtype.kind in "iuf" for column in self.columns
        )

    def to_numpy(self) -> Array:
        """Stack numeric arrays in their common dtype, and convert other columns to float64."""
        if not self.columns or not self.is_numeric():
            return super().to_numpy()
        array = np.concatenate(self.columns).reshape(len(self.columns), self.row_count).T
        return DenseTable(array).to_numpy()


class ListTable(InputTable):
    """A single column of Python values, such as texts."""

    __slots__ = ("values",)

    def __init__(
        self, values: list[Any], column_names: ColumnNames = range(1), row_offset: int = 0
    ) -> None:
        self.values = values
        self.row_count = len(values)
        self.column_names = column_names
        self.row_offset = row_offset

    def slice_rows(self, start: int, stop: int) -> ListTable:
        """Slice the list."""
        return ListTable(self.values[start:stop], self.column_names, self.row_offset + start)

    def take_rows(self, row_indices: Array) -> InputTable:
        """Return a new list of the values."""
        return ListTable(_take_values(self.values, row_indices), self.column_names)

    def _take_columns(self, column_indices: Sequence[int], column_names: ColumnNames) -> InputTable:
        return self

    def get_column(self, column_index: int) -> Column:
        """Return the list."""
        return self.values

    def is_numeric(self) -> bool:
        """Return False: a list has no dtype."""
        return False

    def get_texts(self, column_index: int) -> ListTable:
        """Return `self`."""
        return self


def _take_values(column: Column, row_indices: Array) -> Column:
    if type(column) is list:
        return list(map(column.__getitem__, row_indices.tolist()))
    return column[row_indices]
