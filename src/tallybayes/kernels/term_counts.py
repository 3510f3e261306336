"""Weighting and counting of documents in CSR format (`indptr`, `term_ids`, `data`)."""

import numpy as np

from tallybayes.kernels.jit import Array, Output, kernel
from tallybayes.kernels.value_domains import get_entry_value, get_row_weight


@kernel
def apply_tfidf(
    indptr: Array,
    term_ids: Array,
    data: Output,
    sublinear: bool,
    idf: Array | None,
    norm_order: int,
) -> None:
    """Replace each count c by `tf * idf[term]`, where tf is `1 + log(c)` if `sublinear`, else c.

    A `norm_order` of 1 or 2 then scales each row to unit L1 or L2 norm; 0 does not.
    """
    for i in range(len(indptr) - 1):
        total = 0.0
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            value = np.float64(data[entry])
            if sublinear and value != 1:
                value = 1 + np.log(value)
            if idf is not None:
                value *= idf[np.uint64(term_ids[entry])]
            data[entry] = value
            total += value * value if norm_order == 2 else abs(value)
        if norm_order and total > 0:
            scale = 1 / (np.sqrt(total) if norm_order == 2 else total)
            for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                data[entry] *= scale


@kernel
def count_terms(
    indptr: Array,
    term_ids: Array,
    data: Array | None,
    y: Array,
    weights: Array | None,
    counts: Output,
    support: Output,
) -> None:
    """For each entry, add `w * value` to `counts[y[i], term]` and `ceil(w)` to `support[term]`.

    Without `data`, each value is 1. Entries with the id -1 are skipped.
    """
    for i in range(len(indptr) - 1):
        weight = get_row_weight(weights, i)
        k = np.uint64(y[i])
        row_support = np.ceil(weight)
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            if term_ids[entry] >= 0:
                term = np.uint64(term_ids[entry])
                counts[k, term] += weight * get_entry_value(data, entry)
                support[term] += row_support


@kernel
def update_term_log_counts(
    indptr: Array,
    term_ids: Array,
    data: Array | None,
    y: Array,
    counts: Array,
    alpha: float,
    n_terms: int,
    table: Output,
    offsets: Output,
) -> None:
    """Update a multinomial's `score_sparse` arrays for unweighted rows just added to `counts`.

    table : `table[term, k]` is `log(counts[k, term] + alpha)`.
    offsets : (3, n_classes). Row 2 is each class's total count, and row 1 is
        `-log(total + alpha * n_terms)`.
    """
    for i in range(len(indptr) - 1):
        row_class = y[i]
        for entry in range(indptr[i], indptr[i + 1]):
            term = term_ids[entry]
            table[term, row_class] = np.log(counts[row_class, term] + alpha)
            offsets[2, row_class] += get_entry_value(data, entry)
    for k in range(offsets.shape[1]):
        offsets[1, k] = -np.log(offsets[2, k] + alpha * n_terms)
