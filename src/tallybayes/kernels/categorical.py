"""Counting and scoring of categories that are encoded as small non-negative integers."""

import numpy as np

from tallybayes.kernels.jit import Array, Index, Output, Strided, inline, kernel, simd_kernel
from tallybayes.kernels.linear import build_lookup_table
from tallybayes.kernels.simd import (
    LANES,
    fma,
    load,
    load_partial,
    load_uint64,
    prefetch,
    select_equal,
    select_greater,
    splat,
    store,
    store_partial,
)
from tallybayes.kernels.tiles import TILE_COLUMN_COUNT, get_tile_row_count, load_tile
from tallybayes.kernels.value_domains import INVALID, get_column_block_size, get_row_weight

_MANTISSA_MASK = np.uint64(2**52 - 1)
_ROUNDING_OFFSET = 2.0**52  # adding it rounds a float to an integer, left in its mantissa


def build_code_table(weights: Array) -> Array:
    """Return `build_lookup_table(weights)` followed by rows of zeros.

    The first extra row scores invalid codes, and the others keep full-vector loads in bounds.
    """
    return build_lookup_table(weights, LANES // 2)


@inline
def is_valid_code(value: float, n_codes: int) -> bool:
    """Return whether `value` is an integer in `range(n_codes)`."""
    if isinstance(value, (np.float32, np.float64)) and not 0 <= value < n_codes:
        return False  # converting such a float to an integer is undefined
    return bool(np.uint64(np.int64(value)) < np.uint64(n_codes) and np.int64(value) == value)


@simd_kernel
def count_small_integers(values: Array, codes: Output, counts: Output) -> int:
    """Copy `values` (n_rows,) to `codes`, and add their histogram to `counts`.

    Returns the maximum plus 1, or -1 if a value is outside `range(len(counts))`.
    """
    maximum = np.uint64(0)
    for i in range(np.uint64(len(values))):
        value = np.uint64(np.int64(values[i]))
        if value >= np.uint64(len(counts)):
            return -1
        codes[i] = value
        maximum = max(maximum, value)
        counts[value] += 1
    return int(np.int64(maximum) + 1)


@kernel
def count_classes(y: Array, weights: Array | None, totals: Output) -> None:
    """Add each row's weight w to `totals[2 * a, k]`, and `ceil(w)` to `totals[2 * a + 1, k]`.

    totals : (2 * n_accumulators, n_classes), with `n_accumulators` a power of two. Row i uses the
        accumulator `a = i % n_accumulators`, which breaks the dependency between adjacent rows.
    """
    accumulator_mask = len(totals) // 2 - 1
    for i in range(len(y)):
        k = np.uint64(y[i])
        weight = get_row_weight(weights, i)
        weight_row = np.uint64(2 * (i & accumulator_mask))
        totals[weight_row, k] += weight
        totals[weight_row + np.uint64(1), k] += np.ceil(weight)


@kernel
def count_codes(
    X: Strided, y: Array, weights: Array | None, counts: Output, has_invalid_code: Output
) -> None:
    """Add each row's weight to `counts[y[i], j, X[i, j]]`, skipping missing values.

    counts : (n_classes, n_columns, n_codes).
    has_invalid_code : (n_columns,), set where a value is neither a valid code nor NaN.
    """
    block_size = get_column_block_size(X)
    n_codes = counts.shape[2]
    for column_start in range(0, X.shape[1], block_size):
        column_stop = min(column_start + block_size, X.shape[1])
        for i in range(X.shape[0]):
            weight = get_row_weight(weights, i)
            k = np.uint64(y[i])
            if weight > 0:
                class_counts = counts[k]
                row = X[np.uint64(i)]
                for byte_offset in range(0, (column_stop - column_start) * X.itemsize, 64):
                    prefetch(X, i * X.strides[0] + byte_offset + 2048)
                for j in range(np.uint64(column_start), np.uint64(column_stop)):
                    value = row[j]
                    if is_valid_code(value, n_codes):
                        class_counts[j, np.uint64(np.int64(value))] += weight
                    elif value == value:
                        has_invalid_code[j] = True


@inline
def _convert_to_table_offsets(
    tile: Output, n_panels: Index, column_offsets: Array, table_stride: Index, zero_row: float
) -> None:
    """Replace each code in `tile` by the offset of its table row, held in the float's mantissa."""
    zero = splat(0.0)
    rounding = splat(_ROUNDING_OFFSET)
    n_columns = len(column_offsets) - 1
    invalid_offset = splat(_ROUNDING_OFFSET + zero_row * table_stride)
    position = 0
    for _ in range(n_panels):
        for j in range(np.uint64(n_columns)):
            codes = load(tile, position)
            table_rows = splat(column_offsets[j]) + codes
            row_stop = splat(column_offsets[j + np.uint64(1)])
            rounded = (select_greater(codes, zero, codes, zero) + rounding) - rounding
            offsets = fma(table_rows, splat(table_stride), rounding)
            offsets = select_greater(row_stop, table_rows, offsets, invalid_offset)
            store(tile, position, select_equal(rounded, codes, offsets, invalid_offset))
            position += LANES


@inline
def _get_table_offset(tile: Array, position: Index) -> Index:
    return np.int64(load_uint64(tile, position) & _MANTISSA_MASK)


@simd_kernel
def score_codes(
    X: Strided, column_offsets: Array, table: Array, tile: Output, scores: Output
) -> int:
    """Add `sum_j table[column_offsets[j] + X[i, j], k]` to `scores[i, k]`.

    column_offsets : float64 (n_columns + 1,), the first table row of each column.
    table : from `build_code_table`.
    tile : from `get_workspace`.

    Missing values and invalid codes add nothing. Returns INVALID if a value is infinite.
    """
    n_rows, n_classes = scores.shape
    tile_row_count = get_tile_row_count(X)
    flags = 0
    for column_start in range(0, X.shape[1], TILE_COLUMN_COUNT):
        n_columns = min(TILE_COLUMN_COUNT, X.shape[1] - column_start)
        tile_offsets = column_offsets[column_start : column_start + n_columns + 1]
        for row_start in range(0, n_rows, tile_row_count):
            flags |= load_tile(X, row_start, column_start, None, 0.0, tile)
            row_stop = min(row_start + tile_row_count, n_rows)
            n_panels = (row_stop - row_start + 7) >> 3
            _convert_to_table_offsets(
                tile, n_panels, tile_offsets, table.shape[1], column_offsets[-1]
            )
            for k in range(0, n_classes, LANES):
                # Four rows at a time, with one accumulator each, hide the latency of addition.
                for i in range(row_start, row_stop, 4):
                    start = ((i - row_start) & -LANES) * n_columns + (i & 4)
                    a = b = c = d = splat(0.0)
                    if n_classes <= 4:  # a separate loop with half-vector loads is 12% faster
                        for position in range(start, start + n_columns * LANES, LANES):
                            a = a + load_partial(table, _get_table_offset(tile, position), 4)
                            b = b + load_partial(table, _get_table_offset(tile, position + 1), 4)
                            c = c + load_partial(table, _get_table_offset(tile, position + 2), 4)
                            d = d + load_partial(table, _get_table_offset(tile, position + 3), 4)
                    else:
                        for position in range(start, start + n_columns * LANES, LANES):
                            a = a + load(table, _get_table_offset(tile, position) + k)
                            b = b + load(table, _get_table_offset(tile, position + 1) + k)
                            c = c + load(table, _get_table_offset(tile, position + 2) + k)
                            d = d + load(table, _get_table_offset(tile, position + 3) + k)
                    for row in range(i, min(i + 4, row_stop)):
                        offset = row * n_classes + k
                        count = n_classes - k
                        store_partial(
                            scores, offset, count, load_partial(scores, offset, count) + a
                        )
                        a, b, c = b, c, d
    return flags & INVALID
