"""Subtraction of cross-validation folds from sparse counts."""

import numpy as np

from tallybayes.kernels.jit import Array, Output, kernel
from tallybayes.kernels.simd import LANES, load_partial, select_nan, splat, store_partial
from tallybayes.kernels.value_domains import get_row_weight
from tallybayes.kernels.vector_math import compute_log


@kernel
def subtract_folds(
    indptr: Array,
    term_ids: Array,
    data: Array,
    y: Array,
    weights: Array | None,
    fold_offsets: Output,
    counts: Array,
    last_pairs: Output,
    entry_pairs: Output,
    pair_terms: Output,
    remaining_counts: Output,
) -> int:
    """For each (fold, term) pair that occurs, compute the term's counts without that fold.

    indptr, term_ids, data : a CSR matrix whose rows are sorted by fold.
    fold_offsets : (n_folds + 1,), the row offsets of the folds. Overwritten with pair offsets.
    counts : (n_terms, n_classes + 1), for all rows. The last column is the support.
    last_pairs : (n_terms,) workspace. It need not be initialized.
    entry_pairs : (n_entries,), receives the pair of each entry.
    pair_terms : (max_pairs,), receives the term of each pair.
    remaining_counts : (max_pairs, n_classes + 1), receives `counts[term]` minus the fold's counts.

    Returns the number of pairs.
    """
    n_pairs = 0
    support_column = np.uint64(counts.shape[1] - 1)
    for fold in range(len(fold_offsets) - 1):
        rows = range(fold_offsets[fold], fold_offsets[fold + 1])
        fold_offsets[fold] = n_pairs
        for i in rows:
            weight = get_row_weight(weights, i)
            k = np.uint64(y[i])
            for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                term = np.uint64(term_ids[entry])
                pair = np.int64(last_pairs[term])
                if not (
                    fold_offsets[fold] <= pair < n_pairs
                    and pair_terms[np.uint64(pair)] == term_ids[entry]
                ):
                    pair = np.int64(n_pairs)
                    n_pairs += 1
                    last_pairs[term] = pair
                    pair_terms[np.uint64(pair)] = term
                    for column in range(support_column + np.uint64(1)):
                        remaining_counts[np.uint64(pair), column] = counts[term, column]
                entry_pairs[entry] = pair
                remaining_counts[np.uint64(pair), k] -= weight * data[entry]
                remaining_counts[np.uint64(pair), support_column] -= np.ceil(weight)
    fold_offsets[-1] = n_pairs
    return n_pairs


@kernel
def compute_smoothed_logs(counts: Array, alpha: float, logs: Output) -> None:
    """Set `logs` to `log(counts + alpha)`, or 0 where a count is NaN. The shapes are equal."""
    for offset in range(0, counts.size, LANES):
        n_remaining = counts.size - offset
        values = load_partial(counts, offset, n_remaining)
        result = select_nan(values, splat(0.0), compute_log(values + splat(alpha)))
        store_partial(logs, offset, n_remaining, result)
