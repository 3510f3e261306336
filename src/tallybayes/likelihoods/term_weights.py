"""A memory-efficient lookup table for smoothed multinomial and complement text models."""

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.kernels.linear import build_lookup_table
from tallybayes.kernels.threading import map_in_threads, split_range
from tallybayes.likelihoods.count_families import sum_other_classes
from tallybayes.likelihoods.linear import LinearModel

_CELLS_PER_BLOCK = 1 << 17
_MIN_CELLS_FOR_SHARING = 1 << 22
_MAX_SHARED_COUNT = 4


def build_term_model(
    counts: Array, alpha: float, is_complement: bool, free_capacity: int
) -> tuple[LinearModel, Array | None]:
    """Return a model with the weights `log(counts + alpha)`, and each term's lookup table row.

    Each class's denominator is a separate offset, so counting one more term changes one weight.
    `free_capacity` rows are reserved for new terms.

    In a large vocabulary, most terms occur a few times in one class. Those with equal class and
    count then share a row, and the row indices end with -1 for unknown terms. Otherwise the row
    indices are None, and a term's id is its row.
    """
    class_count, term_count = counts.shape
    table_rows = None
    unshared_ids = np.arange(term_count)
    shared_counts: Array = np.zeros((class_count, 0))
    is_large = 2 < class_count < term_count // 100 and counts.size > _MIN_CELLS_FOR_SHARING
    if is_large and not free_capacity:
        shared_counts = np.kron(np.eye(class_count), np.arange(1, _MAX_SHARED_COUNT + 1))
        blocks = np.array_split(counts, counts.size // _CELLS_PER_BLOCK + 1, axis=1)
        table_rows = np.concatenate(
            [*map_in_threads(_find_shared_rows, blocks), [-1]], dtype=np.int32
        )
        unshared_ids = np.flatnonzero(table_rows[:-1] < 0)
        table_rows[unshared_ids] = shared_counts.shape[1] + np.arange(len(unshared_ids))
    unshared_count = len(unshared_ids)

    shared_weights = compute_term_weights(shared_counts, alpha, is_complement)
    lookup_table = build_lookup_table(shared_weights, unshared_count + free_capacity)
    unshared_weights = lookup_table[shared_counts.shape[1] :, :class_count]
    unshared_weights[unshared_count:] = np.log(alpha)

    def fill_rows(bounds: tuple[int, int]) -> None:
        row_slice = slice(*bounds)
        block = counts[:, row_slice if table_rows is None else unshared_ids[row_slice]]
        unshared_weights[row_slice] = compute_term_weights(block, alpha, is_complement).T

    block_count = class_count * unshared_count // _CELLS_PER_BLOCK
    map_in_threads(fill_rows, split_range(unshared_count, block_count))

    model = LinearModel.from_lookup_table(lookup_table, class_count)
    class_totals = counts.sum(axis=1)
    model.offsets[1] = -compute_term_weights(class_totals, alpha * term_count, is_complement)
    model.offsets[2] = class_totals
    return model, table_rows


def compute_term_weights(counts: Array, alpha: float, is_complement: bool) -> Array:
    """Return `log(counts + alpha)`, or minus that of the other classes' counts (first axis)."""
    log_counts: Array = np.log((sum_other_classes(counts) if is_complement else counts) + alpha)
    return -log_counts if is_complement else log_counts


def _find_shared_rows(counts: Array) -> Array:
    """Return each term's shared row, or -1 unless it has a small integer count in one class."""
    max_counts = counts.max(axis=0)
    is_small_integer = (max_counts <= _MAX_SHARED_COUNT) & (max_counts % 1 == 0)
    is_shared = is_small_integer & (np.count_nonzero(counts, axis=0) == 1)
    shared_rows = counts.argmax(axis=0) * _MAX_SHARED_COUNT + max_counts - 1
    return np.where(is_shared, shared_rows, -1).astype(np.int32)
