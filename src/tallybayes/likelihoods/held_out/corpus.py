"""A text column that is tokenized once, for any narrower n-gram range and any weighting."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.kernels.threading import map_in_threads
from tallybayes.preprocessing.input_table import ListTable
from tallybayes.preprocessing.text.term_matrix import stack_batches
from tallybayes.preprocessing.text.term_rows import TermRows, encode_texts
from tallybayes.preprocessing.text.tokenizer import Tokenizer
from tallybayes.preprocessing.text.vocabulary import Vocabulary


@dataclass
class TokenizedCorpus:
    """The term ids of all texts, in `batches` that have one entry per occurrence."""

    vocabulary: Vocabulary
    batches: list[TermRows]
    ngram_range: tuple[int, int]

    @classmethod
    def from_texts(cls, texts: ListTable, tokenizer: Tokenizer) -> Self:
        """Tokenize `texts` into a new vocabulary."""
        vocabulary = Vocabulary()
        batches = encode_texts(texts, tokenizer.split, vocabulary, add_new_terms=True)
        return cls(vocabulary, [rows for _, rows in batches], tokenizer.ngram_range)

    @cached_property
    def sorted_term_ids(self) -> Array:
        """The term ids in lexicographic order of their terms."""
        return self.vocabulary.argsort()

    def count_ngrams(self, ngram_range: tuple[int, int]) -> TermRows:
        """Return each text's unique terms within `ngram_range`, with their counts."""
        min_length, max_length = ngram_range

        def count_batch(rows: TermRows) -> TermRows:
            term_ids = rows.term_ids.copy()
            if ngram_range != self.ngram_range:
                lengths = self._compute_ngram_lengths(np.diff(rows.indptr))
                term_ids[(lengths < min_length) | (lengths > max_length)] = -1
            return TermRows(rows.indptr.copy(), term_ids).sum_duplicates(len(self.vocabulary))

        counts, term_ids, indptr = stack_batches(
            map_in_threads(count_batch, self.batches), np.float64
        )
        return TermRows(indptr, term_ids, counts)

    def _compute_ngram_lengths(self, term_counts: Array) -> Array:
        """Return the length in tokens of each occurrence, given each text's number of them.

        A text of t tokens has `t - n + 1` n-grams, and lists shorter n-grams first. Its number of
        occurrences therefore determines t.
        """
        lengths = np.arange(self.ngram_range[0], self.ngram_range[1] + 1)
        token_counts = np.arange(term_counts.max() + lengths[0])
        ngram_counts = np.maximum(token_counts[:, None] - lengths + 1, 0)
        text_ngram_counts = ngram_counts[np.searchsorted(ngram_counts.sum(axis=1), term_counts)]
        all_lengths = np.tile(lengths.astype(np.int8), len(term_counts))
        return np.repeat(all_lengths, text_ngram_counts.ravel())
