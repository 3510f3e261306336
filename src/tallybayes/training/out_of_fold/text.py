"""Out-of-fold scores of a text model whose IDF or capped vocabulary is refitted on each fold."""

from collections.abc import Sequence

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.kernels.term_counts import count_terms
from tallybayes.kernels.threading import map_in_threads
from tallybayes.likelihoods.count_families import build_linear_model
from tallybayes.likelihoods.held_out.count_folds import reset_empty_text_scores
from tallybayes.likelihoods.held_out.folds import FoldData
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.preprocessing.text.term_matrix import finalize_rows
from tallybayes.preprocessing.text.term_rows import TermRows, compute_idf
from tallybayes.training.text import TextLikelihoodBuilder


def score_with_refitted_vocabulary(
    builder: TextLikelihoodBuilder, folds: FoldData, smoothings: Sequence[SmoothingParams]
) -> Array | None:
    """Return `scores[smoothing, row, class]` from one tokenization, or None if unsupported."""
    likelihood = builder.build_unfitted_likelihood(0)
    if likelihood.find_missing_texts(folds.table.get_texts(0)):
        return None
    class_count = len(folds.labels.classes)
    corpus = folds.get_corpus(0, likelihood.tokenizer)
    sorted_ids = corpus.sorted_term_ids
    term_count = len(sorted_ids)
    indptr, term_ids, values = corpus.count_ngrams(likelihood.tokenizer.ngram_range)
    assert values is not None
    scores = np.zeros((len(smoothings), folds.test_row_count, class_count))
    is_empty = np.zeros(folds.test_row_count, np.bool_)

    def score_fold(fold: int) -> None:
        test_slice = slice(folds.offsets[fold], folds.offsets[fold + 1])
        class_weights = folds.train_class_weights[fold]
        train_weights = folds.mask_weights(test_slice)

        def sum_by_class(rows: TermRows, column_count: int) -> Array:
            sums = np.zeros((class_count, column_count))
            count_terms(*rows, folds.labels.codes, train_weights, sums, np.zeros(column_count))
            return sums

        class_frequencies = sum_by_class(TermRows(indptr, term_ids), term_count)
        frequencies = class_frequencies.sum(axis=0)
        selected_ids = builder.select_terms(
            sorted_ids[frequencies[sorted_ids] > 0],
            class_frequencies,
            lambda: sum_by_class(TermRows(indptr, term_ids, values), term_count),
            class_weights,
        )
        column_indices = np.full(term_count, -1, np.int32)
        column_indices[selected_ids] = np.arange(len(selected_ids))
        idf = None
        if builder.weighting == "tfidf":
            idf = compute_idf(class_weights.sum(), frequencies[selected_ids])
        rows = TermRows(indptr.copy(), term_ids.copy(), values.copy())
        rows = finalize_rows(rows, len(selected_ids), column_indices, likelihood.weighting, idf)
        sums = sum_by_class(rows, len(selected_ids))

        test_indptr = rows.indptr[test_slice.start : test_slice.stop + 1]
        is_empty[test_slice] = test_indptr[1:] == test_indptr[:-1]
        for smoothing, output in zip(smoothings, scores, strict=True):
            model = build_linear_model(likelihood.variant, sums, class_weights[:, None], smoothing)
            model.add_term_scores(rows._replace(indptr=test_indptr), output[test_slice])

    map_in_threads(score_fold, range(folds.fold_count))
    reset_empty_text_scores(scores, is_empty, folds, smoothings)
    return scores
