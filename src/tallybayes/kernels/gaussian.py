"""Gaussian sufficient statistics in double-double precision, and Gaussian log densities.

`moments[k, power, part, j]` has shape (n_classes, 3, 2, pad_to_lanes(n_columns)). It holds the sum
of `weight * x ** power` as a high part and a low part, which together carry about 30 digits. The
variance therefore stays accurate with a mean of 1e9, and after an outlier is subtracted.
"""

import math

import numpy as np

from tallybayes.kernels.jit import (
    Array,
    Index,
    Output,
    Strided,
    inline,
    kernel,
    replace_without_fma,
    simd_kernel,
)
from tallybayes.kernels.simd import (
    LANES,
    Vector,
    fma,
    is_within,
    load,
    load_column,
    load_row,
    prefetch,
    round_to_26_bits,
    select_greater,
    select_nan,
    splat,
    sqrt,
    store,
    store_column,
)
from tallybayes.kernels.tiles import TILE_COLUMN_COUNT, get_tile_row_count, load_tile
from tallybayes.kernels.value_domains import (
    INVALID,
    MAX_VALUE,
    get_column_block_size,
    get_row_weight,
)

# A run is a group of rows of one class that is summed in registers. Longer runs save work, until
# the pending rows leave the cache or the low parts start to round.
RUN_LENGTH = 44
# Weighted sums are compute-bound rather than memory-bound, and fewer runs round the totals less.
WEIGHTED_RUN_LENGTH = 256
_MAX_PENDING_ROW_COUNT = 2048
_MAX_SQUARE = MAX_VALUE**2
_BIAS_FACTOR = 2 * math.sqrt(RUN_LENGTH)


@inline
def _compute_product_error(left: Vector, right: Vector, product: Vector) -> Vector:
    """Return the exact rounding error of `product = left * right`."""
    return fma(left, right, splat(0.0) - product)


@replace_without_fma(_compute_product_error)
def _compute_dekker_product_error(left: Vector, right: Vector, product: Vector) -> Vector:
    """Split each factor into two halves, whose four products are exact (Dekker's algorithm)."""
    left_high = round_to_26_bits(left)
    left_low = left - left_high
    right_high = round_to_26_bits(right)
    right_low = right - right_high
    cross_terms = left_high * right_low + left_low * right_high
    return ((left_high * right_high - product) + cross_terms) + left_low * right_low


@inline
def _add_product(high: Vector, low: Vector, left: Vector, right: Vector) -> tuple[Vector, Vector]:
    """Return `(high, low) + left * right`. The product must be exact or have the sign of `high`."""
    rounded = fma(left, right, high)
    negative_increment = high - rounded
    error = (high - (rounded + negative_increment)) + fma(left, right, negative_increment)
    return rounded, low + error


@inline
def _add_value(high: Vector, low: Vector, value: Vector) -> tuple[Vector, Vector]:
    """Return `(high, low) + value`."""
    return _add_product(high, low, value, splat(1.0))


@replace_without_fma(_add_value)
def _add_unfused_value(high: Vector, low: Vector, value: Vector) -> tuple[Vector, Vector]:
    rounded = value + high
    negative_increment = high - rounded
    error = (high - (rounded + negative_increment)) + (value + negative_increment)
    return rounded, low + error


@inline
def _add_cancelling_product(
    high: Vector, low: Vector, left: Vector, right: Vector
) -> tuple[Vector, Vector]:
    """Return `(high, low) + left * right` for any product, even one that cancels `high`."""
    product = left * right
    product_error = fma(left, right, splat(0.0) - product)
    high, sum_error = _add_product(high, splat(0.0), product, splat(1.0))
    return high, (low + product_error) + sum_error


@replace_without_fma(_add_cancelling_product)
@replace_without_fma(_add_product)
def _add_unfused_product(
    high: Vector, low: Vector, left: Vector, right: Vector
) -> tuple[Vector, Vector]:
    product = left * right
    high, error = _add_value(high, _compute_product_error(left, right, product), product)
    return high, low + error


@inline
def _add_small_square(high: Vector, low: Vector, values: Vector) -> tuple[Vector, Vector]:
    """Return `(high, low) + values ** 2`, for squares that do not exceed `high` (Fast2Sum)."""
    rounded = fma(values, values, high)
    return rounded, low + fma(values, values, high - rounded)


@replace_without_fma(_add_small_square)
def _add_small_unfused_square(high: Vector, low: Vector, values: Vector) -> tuple[Vector, Vector]:
    square = values * values
    rounded = high + square
    error = (square + (high - rounded)) + _compute_product_error(values, values, square)
    return rounded, low + error


@inline
def _accumulate_pair(moments: Output, offset: int, stride: int, high: Vector, low: Vector) -> None:
    """Add `(high, low)` to the pair stored at `offset`, and renormalize it."""
    high, low = _add_value(load(moments, offset), load(moments, offset + stride) + low, high)
    high, low = _add_value(high, splat(0.0), low)
    store(moments, offset, high)
    store(moments, offset + stride, low)


@inline
def _try_add_biased_run(
    X: Strided,
    rows: Array,
    j: int,
    moments: Output,
    offset: Index,
    one: Vector,
    prefetch_offset: Index,
) -> bool:
    """Compute an unweighted `_add_run` with half the operations.

    Each sum starts from a bias that exceeds all its terms, so one subtraction recovers the rounding
    error (Fast2Sum). Returns False, and adds nothing, if a value is missing or far larger than the
    earlier values from which the bias is estimated.
    """
    zero = splat(0.0)
    count = splat(len(rows))
    stride = moments.shape[3]
    square_bias = load(moments, offset + 4 * stride) * splat(3.0 * len(rows) + 48)
    square_bias = square_bias / (load(moments, offset) + one)
    sum_bias = sqrt(square_bias) * splat(_BIAS_FACTOR)
    sums = sum_bias
    squares = square_bias
    sums_low = squares_low = zero
    for position in range(len(rows)):
        prefetch(X, prefetch_offset + position * LANES * X.itemsize)
        values = load_row(X, rows[np.uint64(position)], j)
        rounded = sums + values
        sums_low = fma(fma(values, one, sums - rounded), one, sums_low)
        sums = rounded
        squares, squares_low = _add_small_square(squares, squares_low, values)
    squares = squares - square_bias
    if not is_within(squares, zero, select_greater(squares, splat(_MAX_SQUARE), zero, square_bias)):
        return False
    _accumulate_pair(moments, offset, stride, count, zero)
    _accumulate_pair(moments, offset + 2 * stride, stride, sums - sum_bias, sums_low)
    _accumulate_pair(moments, offset + 4 * stride, stride, squares, squares_low)
    return True


@inline
def _add_run(
    X: Strided,
    rows: Array,
    weights: Array | None,
    j: int,
    moments: Output,
    offset: Index,
    prefetch_offset: Index,
) -> bool:
    """Add `X[rows, j : j + LANES]` to the moments at `offset`. Returns False above `MAX_VALUE`."""
    zero = splat(0.0)
    stride = moments.shape[3]
    is_valid = True
    counts = counts_low = sums = sums_low = squares = squares_low = zero
    for position in range(len(rows)):
        prefetch(X, prefetch_offset + position * LANES * X.itemsize)
        i = rows[np.uint64(position)]
        raw_values = load_row(X, i, j)
        weight = select_nan(raw_values, zero, splat(get_row_weight(weights, i)))
        values = select_nan(raw_values, zero, raw_values)
        is_valid &= is_within(values, splat(-MAX_VALUE), splat(MAX_VALUE))
        counts, counts_low = _add_value(counts, counts_low, weight)
        weighted = weight * values
        if weights is not None:
            product_error = _compute_product_error(weight, values, weighted)
            sums_low = sums_low + product_error
            squares_low = fma(product_error, values, squares_low)
        sums, sums_low = _add_value(sums, sums_low, weighted)
        squares, squares_low = _add_product(squares, squares_low, weighted, values)
    _accumulate_pair(moments, offset, stride, counts, counts_low)
    _accumulate_pair(moments, offset + 2 * stride, stride, sums, sums_low)
    _accumulate_pair(moments, offset + 4 * stride, stride, squares, squares_low)
    return is_valid


@simd_kernel
def count_moments(
    X: Strided, y: Array, weights: Array | None, one: float | None, moments: Output, runs: Output
) -> int:
    """Add `weights[i] * X[i, j] ** power` to `moments[y[i], power, :, j]`, skipping NaN.

    one : 1.0 enables the biased fast path, which requires `weights=None`. Since the value is opaque
        to LLVM, half of the additions stay `fma` instructions and run on the multiplier ports.
        With None, the fast path is not compiled.
    runs : zeroed int64 workspace (n_classes, run_length + 2). Row k holds the pending rows of class
        k and then their count. The last column lists the classes that have pending rows.

    Returns INVALID if a value exceeds `MAX_VALUE` in magnitude, and 0 otherwise.
    """
    stride = moments.shape[3]
    block_size = get_column_block_size(X)
    run_length = runs.shape[1] - 2
    flags = 0
    i = 0
    while i < len(y):
        # The first runs have no bias estimate and take the slow path, so they are kept short.
        row_stop = min(min(2 * i + 10 * len(runs), i + _MAX_PENDING_ROW_COUNT), len(y))
        n_pending_classes = 0
        while i < row_stop:
            row_class = np.uint64(y[np.uint64(i)])
            length = runs[row_class, run_length]
            if length == run_length:
                break
            if get_row_weight(weights, i) > 0:
                if length == 0:
                    runs[n_pending_classes, run_length + 1] = row_class
                    n_pending_classes += 1
                runs[row_class, np.uint64(length)] = i
                runs[row_class, run_length] = length + 1
            i += 1
        prefetch_offset = i * X.strides[0]
        for column_start in range(0, X.shape[1], block_size):
            for k in runs[:n_pending_classes, run_length + 1]:
                rows = runs[k, : runs[k, run_length]]
                for j in range(column_start, min(column_start + block_size, X.shape[1]), LANES):
                    offset = k * 6 * stride + j
                    is_added = False
                    if one is not None:
                        is_added = _try_add_biased_run(
                            X, rows, j, moments, offset, splat(one), prefetch_offset
                        )
                    if not (
                        is_added or _add_run(X, rows, weights, j, moments, offset, prefetch_offset)
                    ):
                        flags = INVALID
                    prefetch_offset += len(rows) * min(LANES, X.shape[1] - j) * X.itemsize
        for k in runs[:n_pending_classes, run_length + 1]:
            runs[k, run_length] = 0
    return flags


@kernel
def add_moments(moments: Output, other: Array, sign: float) -> None:
    """Add `sign * other` to `moments`, which has the same shape. `sign` is 1 or -1."""
    stride = moments.shape[3]
    for pair in range(moments.shape[0] * 3):
        for offset in range(pair * 2 * stride, (pair * 2 + 1) * stride, LANES):
            high = load(other, offset) * splat(sign)
            low = load(other, offset + stride) * splat(sign)
            _accumulate_pair(moments, offset, stride, high, low)


@simd_kernel
def sum_squared_deviations(moments: Array, means: Array, deviations: Output) -> None:
    """Set `deviations[k, j]` to `sum(w * (x - means[k, j]) ** 2)`.

    With m the rounded mean and `r = sum(w x) - m sum(w)`, this is `sum(w x²) - m sum(w x) - m r`.
    `means` and `deviations` have shape (n_classes, pad_to_lanes(n_columns)).
    """
    stride = moments.shape[3]
    zero = splat(0.0)
    for k in range(moments.shape[0]):
        for j in range(0, stride, LANES):
            offset = k * 6 * stride + j
            target = k * stride + j
            negative_mean = zero - load(means, target)
            sums = load(moments, offset + 2 * stride)
            sums_low = load(moments, offset + 3 * stride)
            counts = load(moments, offset)
            residual, low = _add_cancelling_product(sums, sums_low, negative_mean, counts)
            residual = residual + fma(negative_mean, load(moments, offset + stride), low)
            squares = load(moments, offset + 4 * stride)
            low = load(moments, offset + 5 * stride)
            squares, low = _add_cancelling_product(squares, low, negative_mean, sums)
            squares, low = _add_cancelling_product(squares, low, negative_mean, sums_low)
            store(deviations, target, fma(negative_mean, residual, squares) + low)


@inline
def _compute_negative_log_density(values: Vector, params: Array, k: Index, j: Index) -> Vector:
    z = (values - splat(params[k, 0, j])) * splat(params[k, 1, j])
    return fma(z, z, splat(params[k, 2, j]))


@simd_kernel
def score_gaussian(X: Strided, params: Array, tile: Output, scores: Output) -> int:
    """Add `sum_j log N(X[i, j]; mean[k, j], sd[k, j])` to `scores[i, k]`, skipping NaN.

    params : (n_classes, 3, at least n_columns): the mean, `1 / (sd * sqrt(2))` and the negative
        log density at the mean.
    tile : from `get_workspace`.

    Returns INVALID if a value is infinite, and 0 otherwise.
    """
    n_rows, n_classes = scores.shape
    tile_row_count = get_tile_row_count(X)
    flags = 0
    zero = splat(0.0)
    for column_start in range(0, X.shape[1], TILE_COLUMN_COUNT):
        n_columns = min(TILE_COLUMN_COUNT, X.shape[1] - column_start)
        for row_start in range(0, n_rows, tile_row_count):
            tile_flags = load_tile(X, row_start, column_start, None, 0.0, tile)
            flags |= tile_flags
            # Two classes at a time share each load.
            for class_start in range(0, n_classes, 2):
                class_a = np.uint64(class_start)
                class_b = np.uint64(min(class_start + 1, n_classes - 1))
                for i in range(row_start, min(row_start + tile_row_count, n_rows), LANES):
                    position = (i - row_start) * n_columns
                    sum_a = sum_b = zero
                    for j in range(np.uint64(column_start), np.uint64(column_start + n_columns)):
                        values = load(tile, position)
                        position += LANES
                        term_a = _compute_negative_log_density(values, params, class_a, j)
                        term_b = _compute_negative_log_density(values, params, class_b, j)
                        if tile_flags:
                            term_a = select_nan(values, zero, term_a)
                            term_b = select_nan(values, zero, term_b)
                        sum_a = sum_a + term_a
                        sum_b = sum_b + term_b
                    for k in range(class_start, min(class_start + 2, n_classes)):
                        store_column(scores, i, k, load_column(scores, i, k) - sum_a)
                        sum_a = sum_b
    return flags & INVALID
