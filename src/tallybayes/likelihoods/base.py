"""The interface of a likelihood family.

A `Likelihood` is the frozen specification of a block of columns. It reduces rows to
`SufficientStatistics`, and smooths those into a `Predictor`. Only the abstract methods are
required: the others add descriptions and faster algorithms, and have neutral defaults.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.kernels.threading import WORK_PER_TASK, map_in_threads, split_range
from tallybayes.likelihoods.contributions import Contributions, RankedFeatures
from tallybayes.likelihoods.description import (
    ClassConditional,
    ConditionalTable,
    FormulaSpec,
    ParameterRow,
    SklearnReference,
)
from tallybayes.likelihoods.held_out.folds import FoldData, LeaveOneOutScorer
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.likelihoods.summary import ColumnSummary
from tallybayes.preprocessing.input_table import DenseTable, InputTable, ListTable, SparseTable
from tallybayes.preprocessing.labels import EncodedLabels
from tallybayes.preprocessing.text.tokenizer import Tokenizer

_MAX_PARTITION_COUNT = 16


class SufficientStatistics(ABC):
    """Unsmoothed statistics by class, which can be added and subtracted."""

    @abstractmethod
    def reindex_classes(self, source_indices: Array, /) -> Self:
        """Return a copy whose class k is class `source_indices[k]`, or empty where that is -1."""

    @abstractmethod
    def add(self, other: Self, /) -> None:
        """Add, in place, statistics of the same likelihood and classes."""

    @abstractmethod
    def subtract(self, other: Self, /) -> Self:
        """Return new statistics without `other`. Raise `InputError` if they would be inexact."""

    def prune(self, max_key_count: int, /) -> bool:
        """Drop rare keys if there are over `max_key_count`, and return whether any were dropped."""
        return False


class Predictor(ABC):
    """A likelihood's smoothed parameters, laid out for its kernel.

    Each `table` argument has the likelihood's columns only.
    """

    # Whether `compute_contributions` accepts `NO_CLASS` as the second class.
    has_log_likelihoods = False

    @abstractmethod
    def add_scores(self, table: InputTable, scores: Array, /) -> None:
        """Add each row's log-likelihood under each class to `scores[row, class]`."""

    @abstractmethod
    def compute_contributions(
        self, table: InputTable, first_classes: Array, second_classes: Array, /
    ) -> list[Contributions]:
        """Decompose each row's score for its first class minus its score for its second class."""

    def compute_shared_log_likelihood(self, table: InputTable, /) -> Array | float:
        """Return the class-independent part of each row's log-likelihood, which scores omit."""
        return 0.0

    def rank_features(self, max_count: int, /) -> list[RankedFeatures]:
        """Return up to `max_count` terms, values or ranges per class that most favor it."""
        return []

    def get_distributions(self, table: InputTable, /) -> list[ClassConditional] | None:
        """Return the class-conditional distributions, or None if columns have none of their own."""
        return None

    def get_parameters(self) -> list[ParameterRow]:
        """Return the parameters that a report lists."""
        return []

    def get_conditional_table(self) -> ConditionalTable | None:
        """Return the conditional probabilities, if columns depend on other columns."""
        return None

    def get_sklearn_reference(
        self, table: InputTable, class_indices: Array, /
    ) -> SklearnReference | None:
        """Return the equivalent scikit-learn estimator for these training rows, if one exists."""
        return None


class OnlineUpdater[Statistics](Protocol):
    """Adds unweighted texts of known classes in a time that is independent of the model's size."""

    def add_small_batch(
        self, statistics: Statistics, predictor: Any, texts: ListTable, class_indices: Array, /
    ) -> bool:
        """Update `statistics` and `predictor` (or None). Return whether `predictor` is current."""

    def add_large_batch(
        self, statistics: Statistics, table: InputTable, labels: EncodedLabels, /
    ) -> None:
        """Update `statistics` on all threads."""


@dataclass(frozen=True)
class ColumnBlock:
    """The columns of one kind in a training table, and the options for modeling them.

    `sample_rows` selects unweighted rows that represent the weighted table. `build_text` returns
    the likelihood of a text column under the trainer's text options.
    """

    kind: str
    columns: tuple[int, ...]
    table: InputTable
    labels: EncodedLabels
    sample_rows: slice | Array
    bin_count: int
    build_text: Callable[[int], Likelihood[Any]]

    def get_sample(self, column: int) -> tuple[Array, Array]:
        """Return the finite values of `column` in `sample_rows`, and their class indices."""
        values = self.table.select_columns([column]).to_numpy()[:, 0]
        values = values[self.sample_rows].astype(np.float64)
        # Infinity is rejected during counting, where its row is known.
        is_finite = np.isfinite(values)
        return values[is_finite], self.labels.codes[self.sample_rows][is_finite]


@dataclass(frozen=True)
class Likelihood[Statistics: SufficientStatistics](ABC):
    """A block of columns and the family of distributions that models them.

    `columns` holds ascending indices into the model's columns, and a `column_index` counts within
    `columns`. Each `table` argument has all of the model's columns.
    """

    uses_alpha: ClassVar[bool] = True
    # Whether `alpha` may be an array with one value per column.
    supports_column_alpha: ClassVar[bool] = False
    # Whether a model of this likelihood alone reads an inner list as tokens instead of as a row.
    accepts_token_lists: ClassVar[bool] = False
    missing_is_informative: ClassVar[bool] = False
    # Whether a contribution of several columns is that of the first, given the others.
    has_conditional_contributions: ClassVar[bool] = False

    columns: Sequence[int]

    @classmethod
    def from_block(cls, block: ColumnBlock) -> Sequence[Likelihood[Any]]:
        """Return the likelihoods that model the columns of `block`."""
        return [cls(block.columns)]

    @abstractmethod
    def get_kind(self, column_index: int, /) -> str:
        """Return the name of the column's kind in the registry."""

    @abstractmethod
    def create_statistics(self, class_count: int, /) -> Statistics:
        """Return the statistics of no rows."""

    @abstractmethod
    def compute_statistics(self, table: InputTable, labels: EncodedLabels, /) -> Statistics:
        """Return the statistics of these rows."""

    @abstractmethod
    def build_predictor(
        self, statistics: Statistics, class_weights: Array, smoothing: SmoothingParams, /
    ) -> Predictor:
        """Smooth `statistics`. `class_weights` holds each class's total row weight."""

    @abstractmethod
    def validate(self, statistics: Statistics, class_weights: Array, /) -> None:
        """Raise `InconsistentStateError` unless some rows could have produced these arguments."""

    def estimate_work(self, table: InputTable, /) -> int:
        """Return the approximate cost of one pass over `table`, in cells."""
        return table.row_count * len(self.columns)

    # Incremental training

    def extend_vocabulary(
        self, table: InputTable, labels: EncodedLabels, previous_weight: float, /
    ) -> Self:
        """Return the specification extended to the new terms of rows that will be counted.

        `previous_weight` is the total weight of the rows that are already counted.
        """
        return self

    def prune_vocabulary(self, before: Statistics, after: Statistics, /) -> Self:
        """Return the specification without the terms that are in `before` but not in `after`."""
        return self

    def freeze_vocabulary(self) -> Self:
        """Return a specification that `extend_vocabulary` leaves unchanged, so partitions merge."""
        return self

    def merge_spec(self, other: Likelihood[Any], /) -> Self | None:
        """Return a specification that covers both, or None if they are incompatible."""
        return self if self == other else None

    def get_online_updater(self) -> OnlineUpdater[Statistics] | None:
        """Return the in-place update algorithm, if there is one."""
        return None

    # Out-of-fold scores

    def is_data_independent(self) -> bool:
        """Return whether any training rows would give this specification.

        If so, cross-validation combines statistics instead of refitting on each fold.
        """
        return False

    def build_leave_one_out_scorer(
        self, folds: FoldData, smoothing: SmoothingParams, /
    ) -> LeaveOneOutScorer | None:
        """Return the closed form of the leave-one-out scores, if there is one."""
        return None

    def add_scores_by_subtraction(
        self, folds: FoldData, smoothings: Sequence[SmoothingParams], scores: Array, /
    ) -> bool:
        """Add out-of-fold scores to `scores[smoothing, row, class]`, or return False if unable."""
        return False

    # Descriptions

    def get_formulas(self) -> list[FormulaSpec]:
        """Return the formulas that define the likelihood."""
        return []

    def get_score_formula(self) -> FormulaSpec | None:
        """Return the formula of a class's score, unless it is the naive Bayes sum."""
        return None

    def get_categories(self, statistics: Statistics, /) -> dict[int, tuple[str, ...]]:
        """Return the observed categories of each categorical column, by model column index."""
        return {}

    def summarize_columns(
        self, statistics: Statistics, class_totals: Array, /
    ) -> dict[int, ColumnSummary]:
        """Return the training distributions that drift checks use, by model column index.

        `class_totals` has each class's weight and row count. A column without one is not checked.
        """
        return {}

    def get_bin_edges(self, column_index: int, /) -> Sequence[float] | None:
        """Return the column's inner bin edges, or None if it is not binned."""
        return None

    def get_tokenizer(self) -> Tokenizer | None:
        """Return the tokenizer, if the column is text."""
        return None

    def get_used_columns(self) -> Collection[int]:
        """Return the model column indices that affect the scores."""
        return self.columns

    def get_dependency_edges(self) -> list[tuple[int, int]] | None:
        """Return the (parent, child) model column indices, or None if there is no single graph."""
        return None


def count_in_parallel[Statistics: SufficientStatistics](
    table: InputTable,
    labels: EncodedLabels,
    work: int,
    statistics_size: int,
    count_rows: Callable[[InputTable, EncodedLabels], Statistics],
) -> Statistics:
    """Apply `count_rows` to partitions of the rows on all threads, and add the results in order.

    The partitions depend on `work` and `statistics_size` only, both in cells, so the result does
    not depend on the thread count.
    """
    # Each partition pays for allocating and adding statistics of its own.
    if work < max(2 * WORK_PER_TASK, 5 * statistics_size):
        return count_rows(table, labels)
    partition_count = work // max(WORK_PER_TASK, 8 * statistics_size)
    partition_count = min(max(2, partition_count), _MAX_PARTITION_COUNT)
    if isinstance(table, DenseTable | SparseTable):
        # Other tables are copied for counting, so their partitions must stay small.
        partition_count = min(partition_count, max(2, work // (5 * WORK_PER_TASK)))
    power_of_two = 1 << (partition_count.bit_length() - 1)
    total, *others = map_in_threads(
        lambda bounds: count_rows(table.slice_rows(*bounds), labels[slice(*bounds)]),
        split_range(table.row_count, power_of_two),
    )
    for other in others:
        total.add(other)
    return total
