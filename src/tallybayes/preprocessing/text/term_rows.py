"""Encoding of documents as CSR rows of term ids, and term weighting."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tallybayes.exceptions import InputError
from tallybayes.kernels.csr import count_duplicates
from tallybayes.kernels.jit import Array
from tallybayes.kernels.term_counts import apply_tfidf
from tallybayes.kernels.threading import (
    WORK_PER_TASK,
    get_thread_count,
    map_in_threads,
    split_range,
)
from tallybayes.preprocessing.input_table import ListTable
from tallybayes.preprocessing.text.spans import TokenSpans
from tallybayes.preprocessing.text.vocabulary import Vocabulary
from tallybayes.utils.serialization import serializable

NORM_ORDERS = {None: 0, "l1": 1, "l2": 2}
# Small enough for a batch's buffers to stay in the cache and to be reused by the allocator.
_WORK_PER_BATCH = 400_000
# With less work, merging a thread's private vocabulary costs more than the thread saves.
_WORK_PER_VOCABULARY = 1_250_000

type Splitter = Callable[[ListTable], TokenSpans]
type RowRange = tuple[int, int]


class TermRows(NamedTuple):
    """Documents in CSR format. Without `values`, an entry is one occurrence, or -1 if unknown."""

    indptr: Array
    term_ids: Array
    values: Array | None = None

    def sum_duplicates(self, term_count: int) -> TermRows:
        """Return one entry per known term and row, with its count. Overwrites these arrays."""
        counts = np.empty(len(self.term_ids))
        workspace = np.empty(term_count, np.int32)
        entry_count = count_duplicates(self.indptr, self.term_ids, counts, workspace)
        return TermRows(self.indptr, self.term_ids[:entry_count], counts[:entry_count])


@serializable("term_weighting", "presence", "sublinear", "norm")
@dataclass(frozen=True)
class TermWeighting:
    """The term-frequency transform and the row normalization of a document.

    `presence` replaces each count by 1, and `sublinear` by `1 + log(count)`. `norm` is applied
    after the IDF.
    """

    presence: bool = False
    sublinear: bool = False
    norm: str | None = None

    def __post_init__(self) -> None:
        if self.norm not in NORM_ORDERS:
            raise InputError("preprocessing.invalid_norm", norm=self.norm)

    def apply(self, rows: TermRows, term_count: int, idf: Array | None) -> TermRows:
        """Weight rows of single occurrences. Overwrites the arrays of `rows`."""
        if not (self.sublinear or self.norm or self.presence or idf is not None):
            return rows
        return self.scale(rows.sum_duplicates(term_count), idf)

    def scale(self, rows: TermRows, idf: Array | None) -> TermRows:
        """Weight rows of counts without duplicates, in place."""
        indptr, term_ids, values = rows
        assert values is not None
        if self.presence:
            values.fill(1)
        if self.sublinear or self.norm or idf is not None:
            apply_tfidf(indptr, term_ids, values, self.sublinear, idf, NORM_ORDERS[self.norm])
        return rows


def compute_idf(document_count: float, document_frequencies: Array, smooth: bool = True) -> Array:
    """Return `log((n + smooth) / (df + smooth)) + 1`, as scikit-learn defines the IDF."""
    idf: Array = np.log((document_count + smooth) / (document_frequencies + smooth)) + 1
    return idf


def split_into_batches(texts: ListTable, work: int = 0) -> list[RowRange]:
    """Split `texts` into row ranges that fit in the cache and keep all threads busy.

    `work` is `texts.estimate_text_work(0)`, if the caller has already computed it.
    """
    if texts.row_count == 1:
        return [(0, 1)]
    work = work or texts.estimate_text_work(0)
    min_batch_count = min(work // WORK_PER_TASK, 2 * get_thread_count())
    return split_range(texts.row_count, max(work // _WORK_PER_BATCH, min_batch_count))


def find_term_ids(texts: ListTable, split: Splitter, vocabulary: Vocabulary) -> TermRows:
    """Encode `texts` as one batch, with -1 for terms that are not in `vocabulary`."""
    text, bounds, indptr = split(texts)
    return TermRows(indptr, vocabulary.find(text, bounds))


def extend_vocabulary(
    texts: ListTable, split: Splitter, vocabulary: Vocabulary
) -> list[tuple[slice, TermRows]]:
    """Compute `encode_texts` with `add_new_terms`, for a `vocabulary` that has most of the terms.

    `vocabulary` changes only after all texts are tokenized, so an invalid text leaves it intact.
    """

    def encode_batch(batch: RowRange) -> tuple[TermRows, Array, Vocabulary | None]:
        text, bounds, indptr = split(texts.slice_rows(*batch))
        term_ids = vocabulary.find(text, bounds)
        new_entries = np.flatnonzero(term_ids < 0)
        new_terms = None
        if len(new_entries):
            new_terms = Vocabulary()
            new_bounds = bounds.reshape(-1, 2).take(new_entries, axis=0).ravel()
            term_ids[new_entries] = new_terms.add(text, new_bounds)
        return TermRows(indptr, term_ids), new_entries, new_terms

    batches = split_into_batches(texts)
    results = map_in_threads(encode_batch, batches)
    encoded_batches = []
    for batch, (rows, new_entries, new_terms) in zip(batches, results, strict=True):
        if new_terms is not None:
            id_map = vocabulary.add_all(new_terms)
            rows.term_ids[new_entries] = id_map.take(rows.term_ids[new_entries])
        encoded_batches.append((slice(*batch), rows))
    return encoded_batches


def encode_texts(
    texts: ListTable, split: Splitter, vocabulary: Vocabulary, add_new_terms: bool
) -> list[tuple[slice, TermRows]]:
    """Encode `texts` in parallel, and return the row slice and the term rows of each batch.

    With `add_new_terms`, unknown terms are added to `vocabulary` in order of first occurrence,
    whatever the number of threads.
    """
    work = texts.estimate_text_work(0)
    batches = split_into_batches(texts, work)

    def encode_batch(batch: RowRange, target: Vocabulary = vocabulary) -> tuple[slice, TermRows]:
        text, bounds, indptr = split(texts.slice_rows(*batch))
        term_ids = target.add(text, bounds) if add_new_terms else target.find(text, bounds)
        return slice(*batch), TermRows(indptr, term_ids)

    if not add_new_terms or len(batches) == 1:
        return map_in_threads(encode_batch, batches)

    # Each thread encodes consecutive batches into a private vocabulary. These are merged in order.
    partitions = split_range(len(batches), min(get_thread_count(), work // _WORK_PER_VOCABULARY))
    vocabularies = [vocabulary] + [Vocabulary() for _ in partitions[1:]]

    def encode_partition(index: int) -> list[tuple[slice, TermRows]]:
        start, stop = partitions[index]
        return [encode_batch(batch, vocabularies[index]) for batch in batches[start:stop]]

    encoded_partitions = map_in_threads(encode_partition, range(len(partitions)))
    remap_tasks = []
    for private_vocabulary, partition in zip(vocabularies[1:], encoded_partitions[1:], strict=True):
        id_map = vocabulary.add_all(private_vocabulary)
        remap_tasks += [(rows.term_ids, id_map) for _, rows in partition]
    map_in_threads(lambda task: _remap_term_ids(*task), remap_tasks)
    return [batch for partition in encoded_partitions for batch in partition]


def _remap_term_ids(term_ids: Array, id_map: Array) -> None:
    id_map.take(term_ids, out=term_ids, mode="clip")  # "clip" avoids a buffered copy
