"""Weighted column sums per class, from dense and sparse matrices."""

import numpy as np

from tallybayes.kernels.jit import Array, Index, Output, Strided, inline, kernel, simd_kernel
from tallybayes.kernels.simd import (
    LANES,
    Vector,
    fma,
    load,
    load_column,
    load_contiguous_row,
    prefetch,
    splat,
    store,
)
from tallybayes.kernels.value_domains import (
    MALFORMED,
    check_value_range,
    create_value_range,
    get_entry_value,
    get_row_weight,
    map_value,
    map_vector,
    update_value_range,
)


@inline
def _add_vector(sums: Output, offset: Index, values: Vector, weight: float) -> None:
    store(sums, offset, fma(splat(weight), values, load(sums, offset)))


@simd_kernel
def sum_dense(
    X: Strided, y: Array, weights: Array | None, domain: int, threshold: float, sums: Output
) -> int:
    """Add `weights[i] * x[i, j]` to `sums[y[i], j]`, and return status flags.

    X : (n_rows, n_columns), mapped to x by `domain` and `threshold`.
    sums : (n_classes, pad_to_lanes(n_columns)). The padding receives arbitrary values.
    """
    row_stride, column_stride = X.strides
    value_range = create_value_range()
    if column_stride == X.itemsize:
        for i in range(X.shape[0]):
            weight = get_row_weight(weights, i)
            offset = y[np.uint64(i)] * sums.shape[1]
            if weight > 0:
                for j in range(0, X.shape[1], LANES):
                    prefetch(X, i * row_stride + j * column_stride + 2048)
                    values = load_contiguous_row(X, i, j)
                    _add_vector(sums, offset + j, map_vector(values, domain, threshold), weight)
                    value_range = update_value_range(value_range, values)
    else:
        transposed = X.T
        for j in range(0, X.shape[1], LANES):
            for i in range(X.shape[0]):
                weight = get_row_weight(weights, i)
                offset = y[np.uint64(i)] * sums.shape[1]
                if weight > 0:
                    # Successive rows prefetch the eight columns in rotation.
                    prefetch(X, i * row_stride + (j + (i & 7)) * column_stride + 512)
                    values = load_column(transposed, j, i)
                    _add_vector(sums, offset + j, map_vector(values, domain, threshold), weight)
                    value_range = update_value_range(value_range, values)
    return check_value_range(value_range, domain)


@kernel
def sum_sparse(
    indptr: Array,
    indices: Array,
    data: Array | None,
    y: Array,
    weights: Array | None,
    domain: int,
    threshold: float,
    sums: Output,
) -> int:
    """Compute `sum_dense` for a CSR matrix. `sums` has shape (n_classes, n_columns), unpadded."""
    flags = 0
    n_columns = np.uint64(sums.shape[1])
    for i in range(len(indptr) - 1):
        weight = get_row_weight(weights, i)
        k = np.uint64(y[i])
        if not 0 <= indptr[i] <= indptr[i + 1] <= len(indices):
            return MALFORMED
        if weight > 0:
            for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                j = np.uint64(np.int64(indices[entry]))
                if j >= n_columns:
                    return MALFORMED
                value, entry_flags = map_value(get_entry_value(data, entry), domain, threshold)
                flags |= entry_flags
                sums[k, j] += weight * value
    return flags
