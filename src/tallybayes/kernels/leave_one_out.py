"""Closed-form leave-one-out scores: each row's scores under the model fitted without that row.

`scores` has shape (n_rows, n_classes) and holds the full model's log-likelihoods on entry. A row
that accounts for nearly all of some statistic gets NaN, because the subtraction would leave only
rounding error.
"""

import math

import numpy as np

from tallybayes.kernels.categorical import is_valid_code
from tallybayes.kernels.jit import Array, Output, Strided, inline, kernel
from tallybayes.kernels.simd import (
    LANES,
    Vector,
    fma,
    is_within,
    load,
    load_row,
    reduce_max,
    reduce_sum,
    select_greater,
    select_nan,
    splat,
    store,
)
from tallybayes.kernels.value_domains import get_row_weight, map_vector
from tallybayes.kernels.vector_math import compute_log

# The `family` argument is an index into this tuple.
COUNT_FAMILIES = ("multinomial", "complement", "bernoulli", "poisson")
_COMPLEMENT = COUNT_FAMILIES.index("complement")
_BERNOULLI = COUNT_FAMILIES.index("bernoulli")
_POISSON = COUNT_FAMILIES.index("poisson")
_MAX_REMOVED_FRACTION = 1 - 1e-5


@inline
def _compute_log1m(x: Vector) -> Vector:
    """Return `log(1 - x)`. On large data x is tiny, and five Taylor terms reach full precision."""
    if is_within(x, splat(-1e-3), splat(1e-3)):
        series = fma(fma(x, splat(-1 / 5), splat(-1 / 4)), x, splat(-1 / 3))
        return fma(fma(series, x, splat(-1 / 2)), x, splat(-1.0)) * x
    log = compute_log(splat(1.0) - x)
    return select_greater(x, splat(_MAX_REMOVED_FRACTION), splat(np.nan), log)


@inline
def _adjust_count_score(
    score: float,
    family: int,
    delta: float,
    log_sum: float,
    row_sum: float,
    weight: float,
    class_params: Array,
) -> float:
    """Return one class's leave-one-out score, adding the effect of the shared denominator.

    `delta` is the change of the score through the row's own columns, and `log_sum` the summed
    change of their log counts. `row_sum` is the sum of the row's values.
    """
    if family >= _BERNOULLI:
        return score + delta
    removed_fraction = splat(weight * row_sum * class_params[0])
    log_total_ratio: float = reduce_sum(_compute_log1m(removed_fraction)) / LANES
    delta -= row_sum * log_total_ratio
    norm = class_params[1]
    if norm:
        return float((score * norm + delta) / (norm + log_sum - class_params[2] * log_total_ratio))
    return score - delta if family == _COMPLEMENT else score + delta


@kernel
def leave_out_dense_counts(
    X: Strided,
    domain: int,
    threshold: float,
    family: int,
    y: Array,
    weights: Array | None,
    column_params: Array,
    class_params: Array,
    scores: Output,
) -> None:
    """Update `scores` for a count family. A count c changes by `log(1 - w * x / (c + alpha))`.

    column_params : (n_classes, 3, pad_to_lanes(n_columns)): the reciprocal smoothed count, the
        reciprocal smoothed row weight, and the reciprocal smoothed absence count (Bernoulli) or
        the rate (Poisson).
    class_params : (n_classes, 4): the reciprocal sum of the smoothed counts, the norm of the
        complement weights or 0, the number of columns, and the class's weight.
    """
    stride = column_params.shape[2]
    zero = splat(0.0)
    one = splat(1.0)
    for i in range(X.shape[0]):
        row_class = np.int64(y[i])
        weight = splat(get_row_weight(weights, i))
        class_start = 0 if family == _COMPLEMENT else row_class
        class_stop = len(column_params) if family == _COMPLEMENT else row_class + 1
        for k in range(class_start, class_stop):
            if family == _COMPLEMENT and k == row_class:
                continue
            delta = row_sum = log_sum = zero
            for j in range(0, stride, LANES):
                raw_values = load_row(X, i, j)
                offset = k * 3 * stride + j
                values = map_vector(raw_values, domain, threshold)
                count_fraction = weight * values * load(column_params, offset)
                log_count_ratio = _compute_log1m(count_fraction)
                delta = fma(values, log_count_ratio, delta)
                row_sum = row_sum + values
                log_sum = log_sum + log_count_ratio
                if family >= _BERNOULLI:
                    observed_weight = select_nan(raw_values, zero, weight)
                    row_fraction = observed_weight * load(column_params, offset + stride)
                    log_row_ratio = _compute_log1m(row_fraction)
                    parameter = load(column_params, offset + 2 * stride)
                    if family == _POISSON:
                        rate_change = (
                            parameter * (row_fraction - count_fraction) / (one - row_fraction)
                        )
                        delta = delta - values * log_row_ratio - rate_change
                    else:
                        absent = select_nan(raw_values, zero, one - values)
                        log_absence_ratio = _compute_log1m(weight * absent * parameter)
                        delta = fma(absent, log_absence_ratio, delta - log_row_ratio)
            scores[i, k] = _adjust_count_score(
                scores[i, k],
                family,
                reduce_sum(delta),
                reduce_sum(log_sum),
                reduce_sum(row_sum),
                get_row_weight(weights, i),
                class_params[k],
            )


@kernel
def leave_out_sparse_counts(
    indptr: Array,
    indices: Array,
    data: Array,
    family: int,
    y: Array,
    weights: Array | None,
    counts: Strided,
    alphas: Array,
    class_params: Array,
    workspace: Output,
    scores: Output,
) -> None:
    """Compute `leave_out_dense_counts` for a validated CSR matrix without duplicate entries.

    For Bernoulli, only the difference from the update of an all-zero row is added.

    counts : (n_columns, n_classes), unsmoothed. alphas : (n_columns,). workspace : two vectors.
    """
    zero = splat(0.0)
    one = splat(1.0)
    max_fraction = splat(_MAX_REMOVED_FRACTION)
    n_classes = scores.shape[1]
    for i in range(len(indptr) - 1):
        row_class = np.int64(y[i])
        weight = splat(get_row_weight(weights, i))
        entry_stop = np.uint64(indptr[i + 1])
        class_start = 0 if family == _COMPLEMENT else row_class
        class_stop = n_classes if family == _COMPLEMENT else row_class + 1
        for first_class in range(class_start, class_stop, LANES):
            delta = log_sum = zero
            row_sum = 0.0
            product = one
            for entry in range(np.uint64(indptr[i]), entry_stop):
                j = np.uint64(indices[entry])
                value = splat(data[entry])
                count = splat(counts[j, row_class])
                alpha = splat(alphas[j])
                if family == _COMPLEMENT:
                    count = load_row(counts, j, first_class)
                fraction = weight * value / (count + alpha)
                row_sum += data[entry]
                # Most values are 1, so one logarithm serves the product of up to 32 entries.
                if data[entry] == 1:
                    ratio = select_greater(fraction, max_fraction, splat(np.nan), one - fraction)
                    product = product * ratio
                else:
                    log_ratio = _compute_log1m(fraction)
                    delta = fma(value, log_ratio, delta)
                    log_sum = log_sum + log_ratio
                if entry & np.uint64(31) == 31 or entry + np.uint64(1) == entry_stop:
                    log_ratio = compute_log(product)
                    product = one
                    delta = delta + log_ratio
                    log_sum = log_sum + log_ratio
                if family == _BERNOULLI:
                    absences = splat(class_params[row_class, 3]) - count
                    removed = select_greater(weight, absences, absences, weight)
                    delta = delta - _compute_log1m(removed / (absences + alpha))
                    if data[entry] != 1:
                        fraction = weight * (one - value) / (absences + alpha)
                        delta = fma(one - value, _compute_log1m(fraction), delta)
            store(workspace, 0, delta)
            store(workspace, LANES, log_sum)
            for k in range(first_class, min(first_class + LANES, class_stop)):
                if family != _COMPLEMENT or k != row_class:
                    lane = k - first_class
                    scores[i, k] = _adjust_count_score(
                        scores[i, k],
                        family,
                        workspace[lane],
                        workspace[LANES + lane],
                        row_sum,
                        get_row_weight(weights, i),
                        class_params[k],
                    )


@kernel
def leave_out_codes(
    X: Strided,
    column_offsets: Array,
    counts: Array,
    totals: Array,
    alpha: float,
    y: Array,
    weights: Array | None,
    scores: Output,
) -> None:
    """Set `scores[i, y[i]]` to `sum_j log((count - w + alpha) / (totals[y[i], j] - w))`.

    counts : (n_classes, n_categories), indexed by `column_offsets[j] + code`. A negative count
        marks a category that disappears with its only row, and is skipped.
    totals : (n_classes, n_columns), the sum of each column's smoothed counts.
    """
    for i in range(X.shape[0]):
        k = np.uint64(y[i])
        weight = get_row_weight(weights, i)
        score = 0.0
        numerator = denominator = 1.0
        for j in range(np.uint64(X.shape[1])):
            value = X[np.uint64(i), j]
            offset = column_offsets[j]
            if not is_valid_code(value, column_offsets[j + np.uint64(1)] - offset):
                continue
            count = counts[k, np.uint64(offset + np.int64(value))]
            if count >= 0:
                remaining = count - weight + alpha
                if weights is not None and remaining < (1 - _MAX_REMOVED_FRACTION) * weight:
                    score = np.nan
                numerator *= remaining
                denominator *= totals[k, j] - weight
                if numerator < 1e-100 or denominator > 1e100:
                    score = score + math.log(numerator) - math.log(denominator)
                    numerator = denominator = 1.0
        scores[i, k] = score + math.log(numerator / denominator)


@inline
def _compute_removal_effect(
    residual: Vector, count: Vector, weight: Vector
) -> tuple[Vector, Vector]:
    """Return the increase of a value's residual, and the decrease of the sum of squares."""
    shift = select_greater(weight, splat(0.0), residual * weight / (count - weight), splat(0.0))
    return shift, shift * residual * count


@kernel
def leave_out_gaussian(
    X: Strided,
    y: Array,
    weights: Array | None,
    statistics: Array,
    is_coupled: Array,
    params: Array,
    pooled: Output,
    scores: Output,
) -> None:
    """Add to `scores` the change of the Gaussian log densities when each row is removed.

    statistics : (n_classes + 1, 5, pad_to_lanes(n_columns)). For a class: the count, the mean, the
        sum of squared deviations, the reciprocal fitted variance, and the variance before pooling
        or smoothing. The last entry holds the first three for all classes together, and then the
        within-class sum of squares.
    is_coupled : (n_classes + 1, n_vectors + 1), whether a class's variances in a vector of columns
        depend on the rows of other classes. The last row and column are the `any` of their axes.
    params : `ddof`, `var_smoothing`, and the fraction of a column's total variance that is used
        when every class is constant.
    pooled : workspace (3, pad_to_lanes(n_columns)) for the fallback variance, the total variance
        and the shift of the overall mean, all without the row.
    """
    stride = statistics.shape[2]
    n_classes = len(statistics) - 1
    zero = splat(0.0)
    one = splat(1.0)
    max_fraction = splat(_MAX_REMOVED_FRACTION)
    ddof = splat(params[0])
    var_smoothing = params[1]
    fallback_fraction = params[2]
    for i in range(X.shape[0]):
        row_class = np.int64(y[i])
        weight = splat(get_row_weight(weights, i))

        # Remove the row from the statistics of all classes together.
        max_variance = zero
        for j in range(0, stride if is_coupled[-1, -1] else 0, LANES):
            if is_coupled[-1, j // LANES]:
                values = load_row(X, i, j)
                offset = n_classes * 5 * stride + j
                count = load(statistics, offset)
                squares = load(statistics, offset + 2 * stride)
                removed = select_greater(squares, zero, select_nan(values, zero, weight), zero)
                residual = select_nan(values, zero, values - load(statistics, offset + stride))
                inverse_count = select_greater(count, removed, one / (count - removed), zero)
                shift = residual * removed * inverse_count
                within_squares = load(statistics, offset + 3 * stride)
                variance = (squares - shift * residual * count) * inverse_count
                max_variance = select_greater(variance, max_variance, variance, max_variance)
                store(pooled, stride + j, variance)
                store(pooled, 2 * stride + j, shift)
                if not var_smoothing:
                    offset = row_class * 5 * stride + j
                    residual = select_nan(values, zero, values - load(statistics, offset + stride))
                    count = load(statistics, offset)
                    _, removed_squares = _compute_removal_effect(residual, count, removed)
                    within_variance = (within_squares - removed_squares) * inverse_count
                    fallback = splat(fallback_fraction) * variance
                    store(
                        pooled, j, select_greater(within_squares, zero, within_variance, fallback)
                    )
        epsilon = splat(var_smoothing * reduce_max(max_variance))

        for k in range(n_classes):
            if k != row_class and not is_coupled[k, -1]:
                continue
            delta = zero
            ratio_product = one
            for j in range(0, stride, LANES):
                is_vector_coupled = is_coupled[k, j // LANES]
                if k != row_class and not is_vector_coupled:
                    continue
                values = load_row(X, i, j)
                offset = k * 5 * stride + j
                count = load(statistics, offset)
                precision = select_nan(values, zero, load(statistics, offset + 3 * stride))
                mean = load(statistics, offset + stride)
                residual = select_greater(precision, zero, values - mean, zero)
                shift = zero
                variance = load(statistics, offset + 4 * stride)
                if k == row_class:
                    removed = select_greater(precision, zero, weight, zero)
                    squares = load(statistics, offset + 2 * stride)
                    shift, removed_squares = _compute_removal_effect(residual, count, removed)
                    max_removed = select_greater(count, ddof, count - ddof, count) * max_fraction
                    if not (
                        is_within(removed_squares, zero, squares * max_fraction)
                        & is_within(removed, zero, max_removed)
                    ):
                        delta = splat(np.nan)
                    variance = (squares - removed_squares) / (count - removed - ddof)
                    variance = select_greater(count, ddof, variance, zero)
                if is_vector_coupled:
                    variance = select_greater(count, zero, variance, load(pooled, stride + j))
                    variance = variance + epsilon
                    variance = select_greater(variance, zero, variance, load(pooled, j))
                    shift = select_greater(count, zero, shift, load(pooled, 2 * stride + j))
                variance_ratio = select_greater(precision, zero, variance * precision, one)
                shifted = residual + shift
                delta = fma(
                    residual * residual - shifted * shifted / variance_ratio, precision, delta
                )
                ratio_product = ratio_product * variance_ratio
                if not is_within(ratio_product, splat(1e-100), splat(1e100)):
                    delta = delta - compute_log(ratio_product)
                    ratio_product = one
            if is_within(ratio_product, splat(1 - 1e-4), splat(1 + 1e-4)):
                log_ratio = _compute_log1m(one - ratio_product)
            else:
                log_ratio = compute_log(ratio_product)
            scores[i, k] += 0.5 * reduce_sum(delta - log_ratio)
