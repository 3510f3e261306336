"""Tiling of dense matrices, with eight rows of one column in each vector.

Scoring then runs the same instructions for any memory order, and wastes no lanes when there are
few columns or classes. A tile consists of panels of eight rows. A panel has one vector per column.
"""

import threading

import numpy as np

from tallybayes.kernels.jit import Array, Index, Output, Strided, inline
from tallybayes.kernels.simd import (
    LANES,
    allocate_aligned_zeros,
    load_column,
    load_contiguous_row,
    prefetch,
    store,
)
from tallybayes.kernels.value_domains import (
    REAL,
    check_value_range,
    create_value_range,
    map_vector,
    update_value_range,
)

# A constant, so that a row's summation order does not depend on the batch. It is odd, so that
# panels do not map to the same cache sets.
TILE_COLUMN_COUNT = 127
_MAX_TILE_ROW_COUNT = 32


class _TileWorkspace(threading.local):
    """Each thread's buffer for one tile."""

    def __init__(self) -> None:
        self.buffer = allocate_aligned_zeros(_MAX_TILE_ROW_COUNT * TILE_COLUMN_COUNT + LANES)


_workspace = _TileWorkspace()


def get_workspace(vector_count: int = 0) -> Array:
    """Return a buffer for one tile or `vector_count` vectors. The thread's next call reuses it."""
    buffer = _workspace.buffer
    return buffer if vector_count * LANES <= len(buffer) else np.empty(vector_count * LANES)


@inline
def get_tile_row_count(X: Strided) -> int:
    """Return one panel's rows, or several panels' if the columns of `X` are contiguous."""
    return _MAX_TILE_ROW_COUNT if X.strides[0] == X.itemsize else LANES


@inline
def load_tile(
    X: Strided,
    row_start: Index,
    column_start: Index,
    domain: int | None,
    threshold: float,
    tile: Output,
) -> int:
    """Fill `tile` with the feature values of one tile of `X`, and return their status flags.

    The following rows are prefetched. A `domain` of None copies finite values and NaN unchanged.
    """
    row_stride, column_stride = X.strides
    value_range = create_value_range()
    n_columns = min(TILE_COLUMN_COUNT, X.shape[1] - column_start)
    if row_stride == X.itemsize:
        transposed = X.T
        row_stop = min(row_start + _MAX_TILE_ROW_COUNT, X.shape[0])
        for j in range(column_start, column_start + n_columns):
            offset = (j - column_start) * LANES
            for i in range(row_start, row_stop, LANES):
                prefetch(X, (i + 2 * _MAX_TILE_ROW_COUNT) * row_stride + j * column_stride)
                values = load_contiguous_row(transposed, j, i)
                store(tile, offset, map_vector(values, domain, threshold))
                value_range = update_value_range(value_range, values)
                offset += n_columns * LANES
    else:
        next_panel = (row_start + LANES) * row_stride + column_start * column_stride
        for j in range(n_columns):
            prefetch(X, next_panel + (j & 7) * row_stride + j * column_stride)
            values = load_column(X, row_start, column_start + j)
            store(tile, j * LANES, map_vector(values, domain, threshold))
            value_range = update_value_range(value_range, values)
    return check_value_range(value_range, REAL if domain is None else domain)
