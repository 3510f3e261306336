"""Closed-form leave-one-out scores of count columns."""

from collections.abc import Callable

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.kernels.leave_one_out import (
    COUNT_FAMILIES,
    leave_out_dense_counts,
    leave_out_sparse_counts,
)
from tallybayes.kernels.simd import LANES
from tallybayes.kernels.value_domains import cast_to_dtype
from tallybayes.likelihoods.arithmetic import compute_remaining_weight, invert_positive
from tallybayes.likelihoods.base import Predictor
from tallybayes.likelihoods.count_families import (
    MIN_NORMALIZED_ALPHA,
    compute_log_proportions,
    sum_other_classes,
)
from tallybayes.likelihoods.held_out.count_folds import has_scalar_smoothing, sum_log_absences
from tallybayes.likelihoods.held_out.folds import (
    FoldData,
    LeaveOneOutScorer,
    densify_table,
    stack_padded,
)
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.likelihoods.statistics import ColumnSums
from tallybayes.preprocessing.input_table import InputTable, SparseTable
from tallybayes.preprocessing.labels import EncodedLabels
from tallybayes.preprocessing.text.term_rows import TermRows


class CountDowndater:
    """Corrects the scores of a `predictor` of all rows for the removal of each scored row."""

    def __init__(
        self,
        family: str,
        statistics: ColumnSums,
        predictor: Predictor,
        folds: FoldData,
        smoothing: SmoothingParams,
    ) -> None:
        self._family = family
        self._family_index = COUNT_FAMILIES.index(family)
        self._statistics = statistics
        self._predictor = predictor
        self._folds = folds
        self._smoothing = smoothing
        sums = statistics.sums
        class_count, column_count = sums.shape
        min_alpha = MIN_NORMALIZED_ALPHA if smoothing.norm else 0.0
        self._alphas = np.full(column_count, np.maximum(smoothing.alpha, min_alpha))
        self._counts = sum_other_classes(sums) if family == "complement" else sums
        self._class_params = np.zeros((class_count, 4))
        self._class_params[:, 0] = invert_positive(self._counts.sum(axis=1) + self._alphas.sum())
        if smoothing.norm:
            self._class_params[:, 1] = compute_log_proportions(self._counts + self._alphas).sum(
                axis=1
            )
        self._class_params[:, 2] = column_count
        self._class_params[:, 3] = folds.total_class_weights

    def supports_sparse_rows(self) -> bool:
        """Return whether the table is sparse and its zeros need no correction one by one."""
        if not isinstance(self._folds.table, SparseTable) or self._family == "poisson":
            return False
        if self._family == "bernoulli" and not has_scalar_smoothing(self._smoothing):
            return False
        return self._statistics.missing_weights is None

    def build_dense_scorer(self, domain: int, threshold: float) -> LeaveOneOutScorer:
        """Return a scorer that reads every cell in the value `domain`."""
        observed_weights = self._statistics.get_observed_weights(self._folds.total_class_weights)
        smoothed_counts = self._counts + self._alphas
        if self._family == "bernoulli":
            inverse_totals = invert_positive(observed_weights + 2 * self._alphas)
            absent_counts = compute_remaining_weight(observed_weights, self._counts)
            family_params = invert_positive(absent_counts + self._alphas)
        else:
            inverse_totals = invert_positive(observed_weights + self._alphas)
            family_params = smoothed_counts * inverse_totals  # the Poisson rates
        column_params = stack_padded(
            invert_positive(smoothed_counts), inverse_totals, family_params
        )

        def score_rows(table: InputTable, labels: EncodedLabels, scores: Array) -> None:
            for row_slice, block in table.iter_blocks(range(len(self._alphas))):
                block = densify_table(block)
                self._predictor.add_scores(block, scores[row_slice])
                X = block.to_numpy()
                block_labels = labels[row_slice]
                leave_out_dense_counts(
                    X,
                    domain,
                    cast_to_dtype(threshold, X),
                    self._family_index,
                    block_labels.codes,
                    block_labels.weights,
                    column_params,
                    self._class_params,
                    scores[row_slice],
                )

        return score_rows

    def build_sparse_scorer(
        self, to_term_rows: Callable[[InputTable], TermRows]
    ) -> LeaveOneOutScorer:
        """Return a scorer that reads only the entries that `to_term_rows` extracts."""
        counts_by_column = self._counts.T
        if self._family == "complement":  # the kernel reads all classes of a column
            counts_by_column = np.ascontiguousarray(counts_by_column)
        zero_row_corrections = None
        if self._family == "bernoulli":
            zero_row_corrections = self._compute_zero_row_corrections()

        def score_rows(table: InputTable, labels: EncodedLabels, scores: Array) -> None:
            self._predictor.add_scores(table, scores)
            indptr, indices, values = to_term_rows(table)
            assert values is not None
            leave_out_sparse_counts(
                indptr,
                indices,
                values,
                self._family_index,
                labels.codes,
                labels.weights,
                counts_by_column,
                self._alphas,
                self._class_params,
                np.empty(2 * LANES),
                scores,
            )
            if zero_row_corrections is not None:
                start = table.row_offset - self._folds.table.row_offset
                corrections = zero_row_corrections[start : start + table.row_count]
                scores[np.arange(table.row_count), labels.codes] += corrections

        return score_rows

    def _compute_zero_row_corrections(self) -> Array:
        """Return how removing each row changes its class's Bernoulli score of a row of zeros."""
        labels = self._folds.labels
        alpha = float(self._alphas[0])
        column_count = len(self._alphas)
        corrections = np.empty(self._folds.table.row_count)
        for class_index, row_indices in enumerate(labels.group_rows_by_class()):
            weights = (
                np.ones(len(row_indices)) if labels.weights is None else labels.weights[row_indices]
            )
            # The appended weight of 0 gives the score under the full model.
            class_weight = self._folds.total_class_weights[class_index]
            remaining_weights = np.maximum(class_weight - np.append(weights, 0), 0)
            scores = sum_log_absences(self._counts[class_index], remaining_weights, alpha)
            scores -= column_count * np.log(remaining_weights + 2 * alpha)
            corrections[row_indices] = scores[:-1] - scores[-1]
        return corrections
