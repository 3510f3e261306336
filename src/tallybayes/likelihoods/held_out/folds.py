"""Training rows sorted by cross-validation fold."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.kernels.simd import allocate_aligned_zeros, pad_to_lanes
from tallybayes.likelihoods.arithmetic import compute_remaining_weight
from tallybayes.likelihoods.held_out.corpus import TokenizedCorpus
from tallybayes.preprocessing.input_table import DenseTable, InputTable
from tallybayes.preprocessing.labels import EncodedLabels
from tallybayes.preprocessing.text.tokenizer import Tokenizer

# Receives a slice of the training rows (the likelihood's columns only), their labels, and zeros of
# shape (row_count, class_count). It writes the scores, with NaN in rows that have no closed form.
type LeaveOneOutScorer = Callable[[InputTable, EncodedLabels, Array], None]


@dataclass
class FoldData:
    """A table and its labels, with the test rows of each fold contiguous.

    Attributes
    ----------
    offsets
        Fold f tests the rows from `offsets[f]` to `offsets[f + 1]`. Later rows are only trained on.
    original_indices
        Each row's index before sorting.
    corpora
        Tokenized columns that several likelihoods share, by column and tokenizer.
    """

    table: InputTable
    labels: EncodedLabels
    offsets: Array
    original_indices: Array
    corpora: dict[tuple[int, Tokenizer], TokenizedCorpus] = field(default_factory=dict)

    @classmethod
    def from_fold_ids(cls, table: InputTable, labels: EncodedLabels, fold_ids: Array) -> Self:
        """Sort the rows by `fold_ids`, which count from 0. A row with -1 is never tested."""
        offsets = np.append(0, np.cumsum(np.bincount(fold_ids + 1)[1:]))
        if fold_ids[0] == 0 and (fold_ids[1:] >= fold_ids[:-1]).all():
            return cls(table, labels, offsets, np.arange(len(fold_ids)))
        # As an unsigned integer, -1 sorts last. Narrow integers are radix-sorted.
        order = np.argsort(fold_ids.astype(np.min_scalar_type(len(offsets))), kind="stable")
        return cls(table.take_rows(order), labels[order], offsets, order)

    @property
    def fold_count(self) -> int:
        """The number of folds."""
        return len(self.offsets) - 1

    @property
    def test_row_count(self) -> int:
        """The number of rows that belong to a fold."""
        return int(self.offsets[-1])

    @property
    def is_leave_one_out(self) -> bool:
        """Whether each fold has a single row."""
        return self.fold_count >= self.test_row_count

    @cached_property
    def fold_ids(self) -> Array:
        """The fold of each test row."""
        return np.repeat(np.arange(self.fold_count), np.diff(self.offsets))

    @cached_property
    def total_class_weights(self) -> Array:
        """The weight of each class over all rows."""
        weights: Array = self.labels.compute_class_totals()[0]
        return weights

    @cached_property
    def train_class_weights(self) -> Array:
        """The weight of each fold's training rows, by fold and class."""
        weights = self.labels.weights
        if weights is None:
            return self.sum_train_rows(None)
        if not self.is_leave_one_out:
            has_rows = self.sum_train_rows(np.ceil(weights)) > 0
            return np.where(has_rows, self.sum_train_rows(weights), 0)
        # Removing one row changes the weight of its own class only.
        class_indices = self.labels.codes[: self.test_row_count]
        test_weights = weights[: self.test_row_count]
        class_weights, class_row_counts = self.labels.compute_class_totals()
        has_rows = class_row_counts.take(class_indices) > np.ceil(test_weights)
        remaining = compute_remaining_weight(class_weights.take(class_indices), test_weights)
        result = np.tile(class_weights, (self.test_row_count, 1))
        result.put(
            np.arange(0, result.size, len(class_weights)) + class_indices, remaining * has_rows
        )
        return result

    def sum_train_rows(self, values: Array | None) -> Array:
        """Sum the rows' `values` (default 1) over each fold's training rows, by fold and class."""
        class_count = len(self.labels.classes)
        test_slice = slice(self.test_row_count)
        flat_indices = self.fold_ids * class_count + self.labels.codes[test_slice]
        test_values = None if values is None else values[test_slice]
        test_sums = np.bincount(flat_indices, test_values, self.fold_count * class_count)
        totals = np.bincount(self.labels.codes, values, class_count)
        return compute_remaining_weight(totals, test_sums.reshape(-1, class_count))

    def mask_weights(self, excluded_rows: list[int] | slice) -> Array:
        """Return a copy of the row weights with 0 for `excluded_rows`."""
        weights = self.labels.weights
        masked = np.ones(self.table.row_count) if weights is None else weights.copy()
        masked[excluded_rows] = 0
        return masked

    def exclude_from_training(self, row_indices: list[int]) -> Self:
        """Return the same folds, in which `row_indices` are tested but never trained on."""
        if not row_indices:
            return self
        return replace(self, labels=replace(self.labels, weights=self.mask_weights(row_indices)))

    def get_corpus(self, column: int, tokenizer: Tokenizer) -> TokenizedCorpus:
        """Return the shared corpus of a text `column`, or else tokenize it."""
        if corpus := self.corpora.get((column, tokenizer)):
            return corpus
        return TokenizedCorpus.from_texts(self.table.get_texts(column), tokenizer)


def densify_table(table: InputTable) -> DenseTable:
    """Convert `table` to an array once, for a scorer that reads it twice."""
    return DenseTable(table.to_numpy(), table.column_names, table.row_offset)


def stack_padded(*arrays: Array) -> Array:
    """Stack arrays of shape (class, column) to the kernels' shape (class, array, padded column)."""
    class_count, column_count = arrays[0].shape
    stacked = allocate_aligned_zeros(class_count, len(arrays), pad_to_lanes(column_count))
    for index, array in enumerate(arrays):
        stacked[:, index, :column_count] = array
    return stacked
