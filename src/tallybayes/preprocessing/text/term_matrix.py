"""Assembly of batches of term rows into the arrays of one CSR matrix, for the vectorizers."""

from collections.abc import Callable, Iterable
from itertools import accumulate

import numpy as np
from numpy.typing import DTypeLike

from tallybayes.kernels.csr import sort_indices
from tallybayes.kernels.jit import Array
from tallybayes.kernels.term_counts import count_terms
from tallybayes.kernels.threading import map_in_threads
from tallybayes.preprocessing.text.term_rows import TermRows, TermWeighting

_TERMS_PER_BATCH = 100_000


def build_term_batches[Term](
    documents: Iterable[Iterable[Term]], get_term_ids: Callable[[list[Term]], Iterable[int]]
) -> list[TermRows]:
    """Encode `documents` that Python code has tokenized, calling `get_term_ids` once per batch."""
    batches: list[TermRows] = []
    terms: list[Term] = []
    indptr = [0]

    def flush_batch() -> None:
        term_ids = np.fromiter(get_term_ids(terms), np.int32, len(terms))
        batches.append(TermRows(np.array(indptr, np.int32), term_ids))
        terms.clear()
        del indptr[1:]

    for document in documents:
        terms.extend(document)
        indptr.append(len(terms))
        if len(terms) > _TERMS_PER_BATCH:
            flush_batch()
    flush_batch()
    return batches


def count_frequencies(batches: list[TermRows], term_count: int) -> tuple[Array, Array]:
    """Return each term's total count and document frequency. The rows must have no duplicates."""
    total_counts = np.zeros((1, term_count))
    document_frequencies = np.zeros(term_count)
    for rows in batches:
        single_class = np.zeros(len(rows.indptr), np.int32)
        count_terms(*rows, single_class, None, total_counts, document_frequencies)
    return total_counts[0], document_frequencies


def finalize_rows(
    rows: TermRows,
    column_count: int,
    column_map: Array | None,
    weighting: TermWeighting,
    idf: Array | None,
) -> TermRows:
    """Map the term ids to matrix columns, sort each row and apply `weighting`, in place.

    `rows` must have no duplicates. Terms that `column_map` maps to -1 are dropped.
    """
    indptr, term_ids, values = rows
    assert values is not None
    column_bits = np.zeros(column_count // 64 + 1, np.uint64)
    word_bits = np.zeros(column_count // 64**2 + 1, np.uint64)
    entry_count = sort_indices(
        indptr, term_ids, values, column_map, np.empty(column_count), column_bits, word_bits
    )
    return weighting.scale(TermRows(indptr, term_ids[:entry_count], values[:entry_count]), idf)


def stack_batches(batches: list[TermRows], dtype: DTypeLike) -> tuple[Array, Array, Array]:
    """Concatenate `batches` vertically, and return the CSR `data`, `indices` and `indptr`."""
    entry_offsets = list(accumulate((len(rows.term_ids) for rows in batches), initial=0))
    row_offsets = list(accumulate((len(rows.indptr) - 1 for rows in batches), initial=0))
    index_dtype = np.int32 if entry_offsets[-1] < 2**31 else np.int64
    data = np.empty(entry_offsets[-1], dtype)
    indices = np.empty(entry_offsets[-1], index_dtype)
    indptr = np.zeros(row_offsets[-1] + 1, index_dtype)

    def copy_batch(index: int) -> None:
        rows = batches[index]
        entries = slice(entry_offsets[index], entry_offsets[index + 1])
        data[entries] = rows.values
        indices[entries] = rows.term_ids
        row_ends = slice(row_offsets[index] + 1, row_offsets[index + 1] + 1)
        indptr[row_ends] = rows.indptr[1:] + index_dtype(entries.start)

    map_in_threads(copy_batch, range(len(batches)))
    return data, indices, indptr
