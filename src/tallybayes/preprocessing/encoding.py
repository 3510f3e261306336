"""Category encoding, shared by classifiers and networks.

A column is first factorized into its unique values and one code per row. Names are then resolved
once per unique value, and the rows are encoded with a single `take`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import count
from typing import Any, NamedTuple

import numpy as np
lazy import narwhals.stable.v2 as nw
lazy import polars as pl

from tallybayes.i18n import Message
from tallybayes.kernels.jit import Array
from tallybayes.preprocessing.columns import Column, is_missing
lazy from tallybayes.kernels.hashing import SEED, factorize_items
lazy from tallybayes.preprocessing.input_table import InputTable

_INTEGER_WITH_ZERO_FRACTION = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
# `factorize_items` needs items of at least 8 bytes. Maps a dtype kind to its 8-byte dtype.
_EIGHT_BYTE_DTYPES = {"b": "i8", "i": "i8", "u": "i8", "f": "f8", "U": "U2", "S": "S8"}
_INITIAL_CAPACITY = 64
_CAPACITY_GROWTH_FACTOR = 16
# Among this many strings, a 64-bit hash collision has a probability below 1e-13.
_MAX_HASHED_STRINGS = 1024
# Below this count, indexing a Polars series item by item is faster than one gather.
_MIN_GATHER_COUNT = 20


class FactorizedColumn(NamedTuple):
    """The unique values of a column, missing ones included, and each row's index among them.

    >>> column = FactorizedColumn(["b", "a", None], np.array([0, 1, 0, 2], np.int32))
    >>> column.encode_with({"a": 0, "b": 1}, default=-1).tolist()
    [1, 0, 1, -1]
    >>> column.take_rows(np.array([1, 3])).values
    ['a', None]
    """

    values: list[Any]
    codes: Array

    def take_rows(self, row_indices: Array) -> FactorizedColumn:
        """Return the rows at `row_indices`, without the values that no longer occur."""
        observed, codes = _factorize_array(self.codes.take(row_indices))
        return FactorizedColumn([self.values[code] for code in observed.tolist()], codes)

    def encode(self, value_codes: Sequence[int], out: Array | None = None) -> Array:
        """Return `value_codes[codes]` as int32. `value_codes` has one item per unique value."""
        # mode="clip" lets `take` write to `out` without buffering.
        return np.array(value_codes, np.int32).take(self.codes, out=out, mode="clip")

    def encode_with(self, mapping: Mapping[Any, int], default: int) -> Array:
        """Return the code of each row's category in `mapping`, or `default`, as int32."""
        return self.encode([find_category_code(mapping, value, default) for value in self.values])

    def find_first_row(self, value_index: int) -> int:
        """Return the index of the first row that holds `values[value_index]`."""
        return int(np.argmax(self.codes == value_index))


def get_category_name(value: Any) -> str | None:
    """Return the canonical name of a category, or None for a missing value.

    The name does not depend on the type that a file or a frame gave the value.

    >>> [get_category_name(value) for value in (1, 1.0, "1.0", "007", 0.5, True, float("nan"))]
    ['1', '1', '1', '007', '0.5', 'true', None]
    """
    if isinstance(value, str):
        if match := _INTEGER_WITH_ZERO_FRACTION.fullmatch(value):
            return match[1]
        return value.lower() if value in ("True", "TRUE", "False", "FALSE") else str(value)
    if is_missing(value):
        return None
    if isinstance(value, (bool, np.bool_)):
        return str(value).lower()
    if isinstance(value, (float, np.floating)) and value.is_integer():
        return str(int(value))
    if isinstance(value, Decimal):
        digits = f"{value:f}"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    return str(value)


def get_exact_name(value: Any) -> str | None:
    """Return the category name, but keep the digits of a string: the code "250.0" is not "250".

    >>> [get_exact_name(value) for value in (250, 250.0, "250.0")]
    ['250', '250', '250.0']
    """
    return str(value) if isinstance(value, str) and "." in value else get_category_name(value)


def find_category_code(codes: Mapping[Any, int], name: str | None, default: int) -> int:
    """Return the code of `name`, or else of the same integer with or without a zero fraction.

    >>> [find_category_code({"1": 0, "1.0": 1, "2.0": 2}, name, -1) for name in ("1.0", "2", "3")]
    [1, 2, -1]
    """
    code = codes.get(name)
    if code is not None or name is None:
        return default if code is None else code
    canonical_name = get_category_name(name)
    return codes.get(canonical_name, codes.get(f"{canonical_name}.0", default))


def factorize_column(table: InputTable, column_index: int) -> FactorizedColumn:
    """Factorize a column of `table` into Python values. Raises `TypeError` for unhashable ones."""
    values, codes = _factorize_table_column(table, column_index)
    return FactorizedColumn(values.tolist() if isinstance(values, np.ndarray) else values, codes)


def factorize_categories(
    table: InputTable, column_index: int, weights: Array | None = None, bool_as_int: bool = False
) -> FactorizedColumn:
    """Factorize a column of `table` into category names, with None for missing values.

    Two values may have the same name, such as 1 and "1". Infinity raises a `CellError` unless its
    row has weight 0. With `bool_as_int`, True and False are named "1" and "0".
    """
    values, codes = _factorize_table_column(table, column_index)
    for code, value in enumerate(values):
        if isinstance(value, (float, np.floating)) and np.isinf(value):
            row_mask = (codes == code) & (True if weights is None else weights > 0)
            if row_mask.any():
                reason = Message("preprocessing.infinite_category")
                raise table.make_cell_error(reason, int(np.argmax(row_mask)), column_index)
    if bool_as_int:
        values = [int(value) if isinstance(value, (bool, np.bool_)) else value for value in values]
    return FactorizedColumn(list(map(get_exact_name, values)), codes)


def factorize_combinations(columns: Iterable[Array]) -> tuple[Array, Array]:
    """Factorize the rows formed by integer `columns`, whose values are at least -1.

    Returns the index of one representative row per combination, and each row's code.
    """
    first_column, *other_columns = columns
    keys = first_column.astype(np.int64) + 1
    for column in other_columns:
        radix = int(column.max(initial=0)) + 2
        if int(keys.max(initial=0)) * radix >= 2**62:  # compact the keys before they overflow
            keys = factorize(keys)[1].astype(np.int64)
        keys = keys * radix + (column + 1)
    unique_keys, codes = factorize(keys)
    representative_rows = np.empty(len(unique_keys), np.intp)
    representative_rows[codes] = np.arange(len(codes))
    return representative_rows, codes


def factorize(column: Column) -> tuple[list[Any] | Array, Array]:
    """Return the unique values of `column`, missing ones included, and each row's int32 code.

    >>> values, codes = factorize(["b", None, "b"])
    >>> values, codes.tolist()
    (['b', None], [0, 1, 0])
    """
    if not isinstance(column, (np.ndarray, list, tuple)):
        return _factorize_series(column)
    if isinstance(column, np.ndarray):
        if column.dtype.kind in _EIGHT_BYTE_DTYPES:
            return _factorize_array(column)
        column = column.tolist() if column.dtype.kind in "OT" else list(column)
    codes_by_value: dict[Any, int] = defaultdict(count().__next__)
    get_code = codes_by_value.__getitem__
    try:  # bytes() fills a buffer from an iterator faster than NumPy does
        codes = np.frombuffer(bytes(map(get_code, column)), np.uint8).astype(np.int32)
    except ValueError:  # more than 256 unique values
        codes = np.fromiter(map(get_code, column), np.int32, len(column))
    return list(codes_by_value), codes


def _factorize_table_column(
    table: InputTable, column_index: int
) -> tuple[list[Any] | Array, Array]:
    try:
        return factorize(table.get_column(column_index))
    except TypeError, NotImplementedError:  # Arrow raises the second for a list column
        column_name = table.column_names[column_index]
        raise TypeError(
            str(Message("preprocessing.unhashable_value", column=column_name))
        ) from None


def _factorize_bytes(items: Array, max_count: float = np.inf) -> tuple[Array, Array] | None:
    """Return the first row of each unique item and the codes, or None above `max_count` items."""
    buffer = np.ascontiguousarray(items).view(np.uint8)
    codes = np.empty(len(items), np.int32)
    capacity = _INITIAL_CAPACITY
    while capacity <= max_count:
        slots = np.zeros((4 * capacity, 2), np.uint64)
        first_rows = np.empty(capacity, np.int64)
        unique_count = factorize_items(buffer, items.itemsize, SEED, slots, first_rows, codes)
        if unique_count >= 0:
            return first_rows[:unique_count], codes
        capacity *= _CAPACITY_GROWTH_FACTOR
    return None


def _factorize_array(column: Array) -> tuple[Array, Array]:
    dtype_kind = column.dtype.kind
    is_wide_enough = column.itemsize == 8 or (column.itemsize > 8 and dtype_kind in "US")
    items = column if is_wide_enough else column.astype(_EIGHT_BYTE_DTYPES[dtype_kind])
    factorized = _factorize_bytes(items)
    assert factorized
    first_rows, codes = factorized
    return column[first_rows], codes


def _factorize_series(series: nw.Series[Any]) -> tuple[list[Any] | Array, Array]:
    # Narwhals has no factorize, and each library's own is many times faster than a dict.
    native = series.to_native()
    is_pandas = series.implementation.is_pandas_like()
    # The native dtype rules out most pandas columns faster than Narwhals converts it.
    if not is_pandas or native.dtype.kind != "O":
        dtype = series.dtype
        if dtype.is_numeric() and (dtype.is_float() or not series.null_count()):
            return factorize(series.to_numpy())
    if is_pandas:
        # An extension array factorizes twice as fast as its series, which also builds an index.
        source = native if isinstance(native.dtype, np.dtype) else native.array
        codes, values = source.factorize(use_na_sentinel=False)
        return values.tolist(), codes.astype(np.int32)
    return _factorize_polars(series.to_polars())


def _factorize_polars(series: pl.Series) -> tuple[list[Any] | Array, Array]:
    """Factorize a Polars series. String values come sorted, with None last."""
    if series.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return factorize(series.to_list())
    if series.dtype == pl.String and (factorized := _factorize_by_hash(series)):
        return factorized
    values = series.unique().cast(pl.String).sort()[int(series.has_nulls()) :]
    codes = series.cast(pl.Enum(values)).to_physical()
    if not series.has_nulls():
        return values.to_list(), codes.to_numpy().astype(np.int32)
    return [*values.to_list(), None], codes.cast(pl.Int32).fill_null(len(values)).to_numpy()


def _factorize_by_hash(strings: pl.Series) -> tuple[list[Any], Array] | None:
    """Factorize `strings` by their hashes. Returns None above `_MAX_HASHED_STRINGS` values."""
    hashes = strings.to_frame().hash_rows(SEED).to_numpy()
    factorized = _factorize_bytes(hashes, _MAX_HASHED_STRINGS)
    if not factorized:
        return None
    first_rows, codes = factorized
    if len(first_rows) < _MIN_GATHER_COUNT:
        values = [strings[row_index] for row_index in first_rows.tolist()]
    else:
        values = strings[first_rows].to_list()
    order = sorted(range(len(values)), key=lambda code: (values[code] is None, values[code]))
    return [values[code] for code in order], np.argsort(order).astype(np.int32).take(codes)
