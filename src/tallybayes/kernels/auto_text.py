"""AutoNB's passes over documents, given as CSR rows (`indptr`, `term_ids`) of distinct terms.

Each term of a row has the implicit value `1 / sqrt(row length)`, so rows have unit L2 norm.
"""

import numpy as np

from tallybayes.kernels.hashing import FIRST_MULTIPLIER, SECOND_MULTIPLIER
from tallybayes.kernels.jit import Array, Output, kernel


@kernel
def select_row_terms(
    indptr: Array,
    term_ids: Array,
    rows: Array,
    term_map: Array,
    output_indptr: Output,
    output_ids: Output,
) -> int:
    """Copy `rows` with their ids mapped through `term_map`, dropping those that map to -1.

    output_indptr : (len(rows) + 1,).
    output_ids : has capacity for all entries of `rows`.

    Returns the number of entries written.
    """
    n_output = output_indptr[0] = 0
    for i in range(len(rows)):
        for entry in range(np.uint64(indptr[rows[i]]), np.uint64(indptr[rows[i] + 1])):
            mapped_id = term_map[np.uint64(term_ids[entry])]
            output_ids[np.uint64(n_output)] = mapped_id
            n_output += mapped_id >= 0
        output_indptr[i + 1] = n_output
    return n_output


@kernel
def hash_term_rows(indptr: Array, term_ids: Array, row_hashes: Output) -> None:
    """Set `row_hashes[i]` (uint64) to a hash of the terms of row i that ignores their order."""
    for i in range(len(row_hashes)):
        row_hash = np.uint64(0)
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            mixed = np.uint64(term_ids[entry] + 1) * FIRST_MULTIPLIER
            row_hash += (mixed ^ (mixed >> np.uint64(29))) * SECOND_MULTIPLIER
        row_hashes[i] = row_hash


@kernel
def count_row_terms(
    indptr: Array, term_ids: Array, rows: Array, y: Array, weights: Array, counts: Output
) -> None:
    """Add `weights[i]` to `counts[y[i], term]`, for each term of each row i in `rows`."""
    for i in rows:
        k = np.uint64(y[i])
        weight = weights[i]
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            counts[k, np.uint64(term_ids[entry])] += weight


@kernel
def sum_term_weights(indptr: Array, term_ids: Array, term_weights: Array, sums: Output) -> None:
    """Set `sums[m, i]` to `sum_term term_weights[m, term] / sqrt(row length)`.

    term_weights : float32 (n_outputs, n_terms). sums : (n_outputs, n_rows).
    """
    for output in range(len(term_weights)):
        for i in range(len(indptr) - 1):
            total = np.float32(0)
            for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                total += term_weights[output, np.uint64(term_ids[entry])]
            sums[output, i] = total / np.sqrt(max(indptr[i + 1] - indptr[i], 1))


@kernel
def run_svm_epoch(
    indptr: Array,
    term_ids: Array,
    row_order: Array,
    signs: Array,
    weights: Array,
    bias_variance: float,
    term_params: Output,
    duals: Output,
) -> None:
    """Run one epoch of dual coordinate descent for a binary SVM with squared hinge loss.

    signs, weights, duals : (n_rows,): the label as 1 or -1, the cost C and the dual variable.
    term_params : float32 (n_terms + 1, 2): each term's coefficient and its prior variance, which
        is the inverse of its L2 penalty. The last coefficient is the bias.
    """
    bias_index = len(term_params) - 1
    for i in row_order:
        start = np.uint64(indptr[i])
        stop = np.uint64(indptr[i + 1])
        coefficient_sum = variance_sum = np.float32(0)
        for entry in range(start, stop):
            coefficient_sum += term_params[np.uint64(term_ids[entry]), 0]
            variance_sum += term_params[np.uint64(term_ids[entry]), 1]
        value = 1 / np.sqrt(max(indptr[i + 1] - indptr[i], 1))
        diagonal = 0.5 / weights[i]
        margin = signs[i] * (coefficient_sum * value + term_params[bias_index, 0])
        negative_gradient = 1 - margin - duals[i] * diagonal
        curvature = variance_sum * value * value + bias_variance + diagonal
        step = max(negative_gradient / curvature, -np.float64(duals[i]))
        if step != 0:
            duals[i] += step
            term_params[bias_index, 0] += step * signs[i] * bias_variance
            scale = np.float32(step * signs[i] * value)
            for entry in range(start, stop):
                term = np.uint64(term_ids[entry])
                term_params[term, 0] += scale * term_params[term, 1]
