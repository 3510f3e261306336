"""Each feature's additive contribution to the log-odds between two classes.

Row i compares `classes[i]` with `references[i]`. A reference of -1 scores 0, so the contributions
are then log-likelihoods. A value that has zero probability under both classes contributes 0.
"""

import numpy as np

from tallybayes.kernels.categorical import is_valid_code
from tallybayes.kernels.jit import Array, Output, Strided, kernel
from tallybayes.kernels.simd import (
    LANES,
    is_within,
    load,
    load_row,
    select_nan,
    splat,
    store_partial,
)
from tallybayes.kernels.value_domains import get_entry_value, map_value, map_vector

# The status of a value. Only a USED value contributes.
USED = 0
MISSING = 1
UNSEEN = 2


@kernel
def select_class_pairs(
    log_proba: Array,
    log_prior: Array,
    select_reference: bool,
    classes: Output,
    references: Output,
    log_odds: Output,
) -> bool:
    """Complete each row's pair of classes, and set `log_odds[i]` to their log-odds.

    log_proba : (n_rows, n_classes).
    classes : (n_rows,). An index of `n_classes` or more is replaced by the most probable class.
    references : (n_rows,). With `select_reference`, set to the most probable other class.

    Returns whether any row's log-odds equal the prior log-odds.
    """
    n_classes = log_proba.shape[1]
    has_prior_odds = False
    for i in range(len(classes)):
        target = classes[i]
        reference = references[i]
        if target >= n_classes:
            target = 0
            for k in range(1, n_classes):
                target = k if log_proba[i, k] > log_proba[i, target] else target
        if select_reference:
            reference = np.int64(target == 0)
            best_score = -np.inf
            for k in range(n_classes if n_classes > 2 else 0):
                score = -np.inf if k == target else log_proba[i, k]
                reference = k if score > best_score else reference
                best_score = max(score, best_score)
        classes[i] = target
        references[i] = reference
        difference = log_proba[i, target] - log_proba[i, reference]
        log_odds[i] = difference
        has_prior_odds |= abs(difference - (log_prior[target] - log_prior[reference])) < 1e-12
    return has_prior_odds


@kernel
def compute_dense_contributions(
    X: Strided,
    domain: int,
    threshold: float,
    params: Array,
    classes: Array,
    references: Array,
    contributions: Output,
) -> bool:
    """Fill `contributions`, which has the shape of `X`. Returns whether a value may be missing.

    params : (n_classes + 1, 2 or 3, pad_to_lanes(n_columns)), with zeros for the last class. Two
        planes are the weights and intercepts of a linear score; three are as in `score_gaussian`.
    """
    n_columns = X.shape[1]
    stride = params.shape[2]
    class_size = params.shape[1] * stride
    last_plane = class_size - stride
    zero = splat(0.0)
    value_sum = zero
    for i in range(len(X)):
        class_offset = classes[i] * class_size
        reference_offset = (references[i] if references[i] >= 0 else len(params) - 1) * class_size
        for j in range(0, n_columns, LANES):
            values = load_row(X, i, j)
            value_sum = value_sum + values
            a = class_offset + j
            b = reference_offset + j
            intercept = load(params, a + last_plane) - load(params, b + last_plane)
            if params.shape[1] == 2:
                features = map_vector(values, domain, threshold)
                result = features * (load(params, a) - load(params, b)) + intercept
            else:
                z_a = (values - load(params, a)) * load(params, a + stride)
                z_b = (values - load(params, b)) * load(params, b + stride)
                result = z_b * z_b - z_a * z_a - intercept
            result = select_nan(values, zero, select_nan(result, zero, result))
            store_partial(contributions, i * n_columns + j, n_columns - j, result)
    return not is_within(value_sum, value_sum, value_sum)


@kernel
def compute_sparse_contributions(
    indptr: Array,
    indices: Array,
    data: Array,
    domain: int,
    threshold: float,
    table: Array,
    offsets: Array,
    intercepts: Array | None,
    classes: Array,
    references: Array,
    contributions: Output,
    zero_contributions: Output,
) -> None:
    """Compute the contributions of a CSR matrix that `score_sparse` has validated.

    table, offsets : as in `score_sparse`.
    intercepts : (n_columns, n_classes), each column's part of `offsets[0]`, or None.
    contributions : (n_entries,), receives the contribution of each entry.
    zero_contributions : (n_rows,), receives the summed contribution of each row's implicit zeros.
    """
    for i in range(len(classes)):
        a = np.uint64(classes[i])
        b = np.uint64(max(references[i], 0))
        b_weight = 1.0 * (references[i] >= 0)
        shared_slope = offsets[1, a] - b_weight * offsets[1, b]
        remainder = offsets[0, a] - b_weight * offsets[0, b]
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            j = np.uint64(indices[entry])
            value, flags = map_value(get_entry_value(data, entry), domain, threshold)
            contribution = value * (table[j, a] - b_weight * table[j, b] + shared_slope)
            if intercepts is not None:
                intercept = intercepts[j, a] - b_weight * intercepts[j, b]
                contribution = 0.0 if flags else contribution + intercept
                remainder -= intercept
            contributions[entry] = contribution
        zero_contributions[i] = remainder


@kernel
def compute_code_contributions(
    X: Strided,
    column_offsets: Array,
    table: Array,
    category_statuses: Array,
    missing_code: float,
    classes: Array,
    references: Array,
    contributions: Output,
    statuses: Output,
) -> None:
    """Compute the contribution and the status of each categorical code in `X`.

    column_offsets, table : as in `score_codes`, but with integer offsets.
    category_statuses : USED or UNSEEN, for each row of `table`.
    missing_code : an invalid code that means MISSING, as NaN does. Other invalid codes are UNSEEN.
    contributions, statuses : the shape of `X`.
    """
    for i in range(np.uint64(len(classes))):
        a = np.uint64(classes[i])
        b = np.uint64(max(references[i], 0))
        has_no_reference = references[i] < 0
        for j in range(np.uint64(X.shape[1])):
            value = X[i, j]
            offset = column_offsets[j]
            if is_valid_code(value, column_offsets[j + np.uint64(1)] - offset):
                row = np.uint64(offset + np.int64(value))
                contribution = table[row, a] - (0.0 if has_no_reference else table[row, b])
                contributions[i, j] = contribution if contribution == contribution else 0.0
                statuses[i, j] = category_statuses[row]
            else:
                contributions[i, j] = 0.0
                statuses[i, j] = MISSING if value != value or value == missing_code else UNSEEN
