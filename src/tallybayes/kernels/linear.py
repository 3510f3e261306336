"""Scores that are linear in the feature values, such as counts times log-probabilities."""

import numpy as np

from tallybayes.kernels.jit import Array, Index, Output, Strided, inline, kernel, simd_kernel
from tallybayes.kernels.simd import (
    LANES,
    allocate_aligned_zeros,
    fma,
    load,
    load_column,
    load_partial,
    pad_to_lanes,
    prefetch,
    splat,
    store_column,
    store_partial,
)
from tallybayes.kernels.tiles import TILE_COLUMN_COUNT, get_tile_row_count, load_tile
from tallybayes.kernels.value_domains import MALFORMED, get_entry_value, map_value

# A table with more weights than this exceeds the L2 cache, and its rows are prefetched.
_MAX_CACHED_TABLE_SIZE = 1 << 15
_PREFETCH_DISTANCE = 16  # in sparse entries


def build_lookup_table(weights: Array, extra_row_count: int = 0) -> Array:
    """Transpose `weights` (n_classes, n_columns), padding the classes to 2 or to full vectors."""
    class_count, column_count = weights.shape
    stride = 2 if class_count <= 2 else pad_to_lanes(class_count)
    table = allocate_aligned_zeros(max(column_count + extra_row_count, 1), stride)
    table[:column_count, :class_count] = weights.T
    return table


def interleave_classes(weights: Array) -> Array:
    """Rearrange `weights` (n_classes, n_columns) to shape (ceil(n_classes / 4), n_columns, 4)."""
    class_count, column_count = weights.shape
    padded = np.zeros((-(-class_count // 4) * 4, column_count))
    padded[:class_count] = weights
    return np.ascontiguousarray(padded.reshape(-1, 4, column_count).transpose(0, 2, 1))


@simd_kernel
def score_dense(
    X: Strided,
    domain: int,
    threshold: float,
    weights: Array,
    offsets: Array,
    tile: Output,
    scores: Output,
) -> int:
    """Add `offsets[0, k] + sum_j x[i, j] * w[k, j]` to `scores[i, k]`, and return status flags.

    X : (n_rows, n_columns), mapped to x by `domain` and `threshold`.
    weights : `interleave_classes(w)`.
    tile : from `get_workspace`.
    """
    n_rows, n_classes = scores.shape
    tile_row_count = get_tile_row_count(X)
    flags = 0
    for column_start in range(0, X.shape[1], TILE_COLUMN_COUNT):
        n_columns = min(TILE_COLUMN_COUNT, X.shape[1] - column_start)
        for row_start in range(0, n_rows, tile_row_count):
            flags |= load_tile(X, row_start, column_start, domain, threshold, tile)
            # Four classes at a time share each load and hide the latency of `fma`.
            for class_block in range(len(weights)):
                for i in range(row_start, min(row_start + tile_row_count, n_rows), LANES):
                    position = (i - row_start) * n_columns
                    block = np.uint64(class_block)
                    a = b = c = d = splat(0.0)
                    for j in range(np.uint64(column_start), np.uint64(column_start + n_columns)):
                        values = load(tile, position)
                        position += LANES
                        a = fma(values, splat(weights[block, j, 0]), a)
                        b = fma(values, splat(weights[block, j, 1]), b)
                        c = fma(values, splat(weights[block, j, 2]), c)
                        d = fma(values, splat(weights[block, j, 3]), d)
                    for k in range(4 * class_block, min(4 * class_block + 4, n_classes)):
                        a = a + splat(0.0 if column_start else offsets[0, np.uint64(k)])
                        store_column(scores, i, k, load_column(scores, i, k) + a)
                        a, b, c = b, c, d
    return flags


@inline
def _read_entry(
    indices: Array, data: Array | None, entry: Index, domain: int, threshold: float
) -> tuple[Index, float, int]:
    """Return a sparse entry's column, feature value and status flags."""
    j = np.int64(indices[entry])
    if data is None:
        return max(j, np.int64(0)), np.float64(j >= 0), 0
    value, flags = map_value(get_entry_value(data, entry), domain, threshold)
    return j, value, flags


@kernel
def score_sparse(
    indptr: Array,
    indices: Array,
    data: Array | None,
    domain: int,
    threshold: float,
    table: Array,
    offsets: Array,
    scores: Output,
) -> int:
    """Add `offsets[0, k] + sum_j x[i, j] * (table[j, k] + offsets[1, k])` to `scores[i, k]`.

    indptr, indices, data : a CSR matrix, mapped to x by `domain` and `threshold`. Without `data`,
        each entry is one occurrence of a term, and an index of -1 is an unknown term.
    table : from `build_lookup_table`.
    offsets : (at least 2, n_classes).

    Returns status flags.
    """
    flags = 0
    n_classes = scores.shape[1]
    stride = table.shape[1]
    zero = splat(0.0)
    last_entry = np.uint64(max(len(indices) - 1, 0))
    is_large_table = table.size > _MAX_CACHED_TABLE_SIZE
    for i in range(len(indptr) - 1):
        if not 0 <= indptr[i] <= indptr[i + 1] <= len(indices):
            return MALFORMED
        entries = range(np.uint64(indptr[i]), np.uint64(indptr[i + 1]))
        if stride == 2:
            first_score = second_score = row_sum = 0.0
            for entry in entries:
                j, value, entry_flags = _read_entry(indices, data, entry, domain, threshold)
                if np.uint64(j) >= np.uint64(len(table)):
                    return MALFORMED
                flags |= entry_flags
                row_sum += value
                first_score += value * table[np.uint64(j), 0]
                second_score += value * table[np.uint64(j), 1]
            scores[i, 0] += offsets[0, 0] + row_sum * offsets[1, 0] + first_score
            if n_classes == 2:
                scores[i, 1] += offsets[0, 1] + row_sum * offsets[1, 1] + second_score
            continue
        # Up to three vectors of classes share one pass over the entries.
        for class_start in range(0, n_classes, 3 * LANES):
            a = b = c = zero
            row_sum = 0.0
            for entry in entries:
                j, value, entry_flags = _read_entry(indices, data, entry, domain, threshold)
                if np.uint64(j) >= np.uint64(len(table)):
                    return MALFORMED
                flags |= entry_flags
                row_sum += value
                position = j * stride + class_start
                future_entry = min(entry + np.uint64(_PREFETCH_DISTANCE), last_entry)
                future_position = indices[future_entry] * stride + class_start
                byte_offset = 8 * (future_position if is_large_table else position)
                prefetch(table, byte_offset)
                a = fma(splat(value), load(table, position), a)
                if stride - class_start > LANES:
                    prefetch(table, byte_offset + 8 * LANES)
                    b = fma(splat(value), load(table, position + LANES), b)
                if stride - class_start > 2 * LANES:
                    prefetch(table, byte_offset + 16 * LANES)
                    c = fma(splat(value), load(table, position + 2 * LANES), c)
            for k in range(class_start, min(class_start + 3 * LANES, n_classes), LANES):
                count = n_classes - k
                offset = i * n_classes + k
                score = fma(splat(row_sum), load_partial(offsets, n_classes + k, count), a)
                score = score + load_partial(offsets, k, count)
                store_partial(scores, offset, count, load_partial(scores, offset, count) + score)
                a, b = b, c
    return flags
