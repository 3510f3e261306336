"""Sparse conditional probability tables: smoothing, lookup, mixtures and marginalization.

A *factor* is the table of one column given its parents. A *context* is one combination of parent
codes, and has the key `offset + sum(stride * code)`. The column's code in that context has the key
`context + code + 1`. Only observed keys have a row of log-probabilities in `table`, in the order of
the sorted `keys`. The row of a context serves every code that was not observed in it.

`direct_rows[key]` is the table row of each key of the smallest factors, which have the lowest keys.
Other keys are found by binary search.
"""

import math

import numpy as np

from tallybayes.kernels.jit import Array, Output, inline, kernel
from tallybayes.kernels.simd import LANES, load, load_partial, select_greater, splat, store_partial
from tallybayes.kernels.value_domains import FLOAT_MAX
from tallybayes.kernels.vector_math import compute_exp

# The fields of a row of `factors`.
FACTOR_OFFSET = 0
FACTOR_CATEGORY_COUNT = 1
FACTOR_UNIFORM_ROW = 2  # the table row for an unobserved context
FACTOR_BACKOFF = 3  # the factor without the last parent
FACTOR_PAIR_COUNT = 4
FACTOR_PAIRS = 5  # (column, stride) pairs start here: the factor's column, then its parents

_ZERO_ROW = 0  # the table row for a missing value. Its key is negative.


@kernel
def smooth_factor_counts(
    count_rows: Array,
    category_counts: Array,
    counts: Array,
    alpha: float,
    held_out_weight: float,
    table: Output,
) -> None:
    """Fill `table` with `log((count + alpha) / (context total + alpha * n_categories))`.

    count_rows : (n_keys,), each key's row in `counts`, or -1 for a context.
    category_counts : (n_keys,), the number of categories, read at the contexts.
    counts : (n_observed, n_classes).
    held_out_weight : subtracted from each count and from its context total, for leave-one-out.
    """
    context = _ZERO_ROW + 1
    while context < len(count_rows):
        stop = context + 1
        while stop < len(count_rows) and count_rows[stop] >= 0:
            stop += 1
        for k in range(counts.shape[1]):
            total = 0.0
            for row in range(context + 1, stop):
                total += counts[count_rows[row], k]
            total = max(total - held_out_weight, 0.0)
            pseudocount = alpha if alpha > 0 or total > 0 else 1.0  # uniform instead of 0 / 0
            denominator = total + pseudocount * category_counts[context]
            log_unobserved = math.log(pseudocount / denominator)
            table[context, k] = log_unobserved
            for row in range(context + 1, stop):
                count = counts[count_rows[row], k] - held_out_weight
                table[row, k] = (
                    math.log((count + pseudocount) / denominator) if count > 0 else log_unobserved
                )
        context = stop


@inline
def _find_key(keys: Array, key: int) -> int:
    """Return the index of `key` in the sorted `keys`, or -1."""
    low = 0
    high = len(keys)
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if keys[middle] <= key else (low, middle)
    return low if keys[low] == key else -1


@inline
def _find_table_row(
    keys: Array, direct_rows: Array, context: int, code: int, uniform_row: int
) -> int:
    """Return the row of `code` in `context`, or else the context's row, or else `uniform_row`."""
    if context < len(direct_rows):
        return int(direct_rows[np.uint64(context + code + 1)])
    row = _find_key(keys, context + code + 1)
    row = _find_key(keys, context) if row < 0 else row
    return uniform_row if row < 0 else row


@kernel
def find_table_rows(
    codes: Array,
    network_factors: Array,
    factors: Array,
    keys: Array,
    direct_rows: Array,
    table_rows: Output,
) -> None:
    """Set `table_rows[network, j, i]` to the table row of `codes[j, i]` given its parents.

    codes : (n_columns, n_rows), with -1 for a missing or unseen value. The first such parent and
        all later parents are dropped from the context.
    network_factors : (n_networks, n_columns), the factor of each column in each network.
    """
    for network in range(network_factors.shape[0]):
        for j in range(network_factors.shape[1]):
            column_codes = codes[j]
            output = table_rows[network, j]
            for i in range(len(column_codes)):
                if column_codes[i] < 0:
                    output[i] = _ZERO_ROW
                    continue
                factor = np.uint64(network_factors[network, j])
                context = factors[factor, FACTOR_OFFSET]
                pair = 1
                while pair < factors[factor, FACTOR_PAIR_COUNT]:
                    field = np.uint64(FACTOR_PAIRS + 2 * pair)
                    parent_code = codes[np.uint64(factors[factor, field]), i]
                    context += factors[factor, field + np.uint64(1)] * parent_code
                    pair += 1
                    if parent_code < 0:
                        factor = np.uint64(factors[factor, FACTOR_BACKOFF])
                        context = factors[factor, FACTOR_OFFSET]
                        pair = 1
                output[i] = _find_table_row(
                    keys, direct_rows, context, column_codes[i], factors[factor, FACTOR_UNIFORM_ROW]
                )


@kernel
def add_table_rows(table_rows: Array, table: Array, scores: Output) -> None:
    """Add `sum_j table[table_rows[network, j, i], k]` to `scores[network, i, k]`."""
    n_networks, n_columns, n_rows = table_rows.shape
    n_classes = scores.shape[2]
    stride = table.shape[1]
    for network in range(n_networks):
        for i in range(n_rows):
            for k in range(0, n_classes, LANES):
                offset = (network * n_rows + i) * n_classes + k
                count = n_classes - k
                score = load_partial(scores, offset, count)
                for j in range(n_columns):
                    score = score + load(table, table_rows[network, j, i] * stride + k)
                store_partial(scores, offset, count, score)


@kernel
def sum_mixture(scores: Array, log_weights: Array, maxima: Output, sums: Output) -> None:
    """Compute `sum_n exp(scores[n, i, k] + log_weights[n, i])` as `exp(maxima) * sums`.

    scores : (n_networks, n_rows, n_classes). maxima, sums : (n_rows, n_classes).
    """
    n_networks, n_rows, n_classes = scores.shape
    for i in range(n_rows):
        for k in range(0, n_classes, LANES):
            offset = i * n_classes + k
            count = n_classes - k
            maximum = splat(-FLOAT_MAX)
            total = splat(0.0)
            for network in range(n_networks):
                score = load_partial(scores, network * n_rows * n_classes + offset, count)
                score = score + splat(log_weights[network, i])
                maximum = select_greater(score, maximum, score, maximum)
            for network in range(n_networks):
                if log_weights[network, i] > -np.inf:
                    score = load_partial(scores, network * n_rows * n_classes + offset, count)
                    total = total + compute_exp(score + splat(log_weights[network, i]) - maximum)
            store_partial(maxima, offset, count, maximum)
            store_partial(sums, offset, count, total)


@kernel
def marginalize_forest(
    codes: Array,
    factor_order: Array,
    factors: Array,
    keys: Array,
    direct_rows: Array,
    table: Array,
    message_offsets: Array,
    messages: Output,
    scores: Output,
) -> None:
    """Add the log-likelihood under a forest to `scores`, marginalizing the missing values.

    codes : (n_columns, n_rows), with -1 for a missing or unseen value.
    factor_order : the forest's factors, children before parents.
    messages : workspace with `n_classes` columns. For a missing column j, row
        `message_offsets[j] + code` accumulates the log-likelihood of its observed descendants, and
        row `message_offsets[j] - 1` flags whether it has any.
    """
    n_classes = scores.shape[1]
    for i in range(codes.shape[1]):
        for column in range(len(codes)):
            messages[message_offsets[column] - 1, 0] = 0
        for factor in factor_order:
            j = factors[factor, FACTOR_PAIRS]
            n_categories = factors[factor, FACTOR_CATEGORY_COUNT]
            code = codes[j, i]
            offset = message_offsets[j]
            if code < 0 and not messages[offset - 1, 0]:
                continue  # without observed descendants, its probabilities sum to 1
            if code < 0:
                _normalize_message(messages, offset, n_categories, scores, i)
            has_parent = factors[factor, FACTOR_PAIR_COUNT] > 1
            parent = factors[factor, FACTOR_PAIRS + 2] if has_parent else -1
            start = 0 if parent < 0 else codes[parent, i]
            stop = start + 1
            is_parent_missing = start < 0
            if is_parent_missing:
                start = 0
                stop = message_offsets[parent + 1] - message_offsets[parent] - 1
                if not messages[message_offsets[parent] - 1, 0]:
                    for parent_code in range(stop):
                        for k in range(n_classes):
                            messages[message_offsets[parent] + parent_code, k] = 0.0
                    messages[message_offsets[parent] - 1, 0] = 1
            for parent_code in range(start, stop):
                context = factors[factor, FACTOR_OFFSET] + parent_code * (n_categories + 1)
                uniform_row = factors[factor, FACTOR_UNIFORM_ROW]
                row = _find_table_row(keys, direct_rows, context, code, uniform_row)
                for k in range(n_classes):
                    message = table[row, k]
                    if code < 0:
                        message = _compute_log_expectation(
                            keys, table, row, context, n_categories, messages, offset, k
                        )
                    if is_parent_missing:
                        messages[message_offsets[parent] + parent_code, k] += message
                    else:
                        scores[i, k] += message


@inline
def _normalize_message(
    messages: Output, offset: int, n_categories: int, scores: Output, i: int
) -> None:
    """Replace a log message by its softmax, and add its log-sum-exp to `scores[i]`."""
    for k in range(scores.shape[1]):
        maximum = -np.inf
        total = 0.0
        for row in range(offset, offset + n_categories):
            maximum = max(maximum, messages[row, k])
        for row in range(offset, offset + n_categories):
            messages[row, k] = math.exp(messages[row, k] - maximum) if maximum > -np.inf else 1.0
            total += messages[row, k]
        for row in range(offset, offset + n_categories):
            messages[row, k] /= total
        scores[i, k] += maximum + math.log(total)


@inline
def _compute_log_expectation(
    keys: Array,
    table: Array,
    row: int,
    context: int,
    n_categories: int,
    messages: Array,
    offset: int,
    k: int,
) -> float:
    """Return `log(sum_code P(code | context) * message[code])` for a normalized message.

    `row` is the context's table row. Only the observed codes, which follow it, are visited.
    """
    unobserved = expectation = math.exp(table[row, k])
    if row < len(keys):
        row += 1
        while row < len(keys) and keys[row] <= context + n_categories:
            excess = math.exp(table[row, k]) - unobserved
            expectation += excess * messages[offset + keys[row] - context - 1, k]
            row += 1
    return math.log(expectation)
