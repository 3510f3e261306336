"""Sparse joint counts of each family of columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.arithmetic import reindex_rows, subtract_counts
from tallybayes.likelihoods.base import SufficientStatistics
from tallybayes.likelihoods.semi_naive.contingency import ContingencyCounter, check_model_size
from tallybayes.likelihoods.semi_naive.structure import Family, stack_families
from tallybayes.likelihoods.validation import require, require_counts, require_within_class_weights
from tallybayes.preprocessing.category_index import CategoryIndex
from tallybayes.preprocessing.encoding import factorize_combinations
from tallybayes.utils.serialization import serializable


class _CellUnion(NamedTuple):
    """The cells of two statistics, numbered by first occurrence, and each operand's indices."""

    family_ids: Array
    category_ids: Array
    left_indices: Array
    right_indices: Array


@serializable(
    "joint_count_statistics", "categories", "family_ids", "category_ids", "counts", "row_counts"
)
@dataclass
class JointCountStatistics(SufficientStatistics):
    """Class counts of each cell: an observed combination of the categories of one family."""

    categories: CategoryIndex
    family_ids: Array  # (cell_count,); family j < column_count is column j alone
    category_ids: Array  # (cell_count, max_family_size), padded with -1
    counts: Array  # (cell_count, class_count)
    row_counts: Array  # (cell_count,), with weights rounded up; a cell exists while this is > 0

    @classmethod
    def create_empty(cls, max_family_size: int, class_count: int) -> Self:
        """Return statistics without cells."""
        return cls(
            categories=CategoryIndex(),
            family_ids=np.zeros(0, np.int32),
            category_ids=np.zeros((0, max_family_size), np.int32),
            counts=np.zeros((0, class_count)),
            row_counts=np.zeros(0),
        )

    @classmethod
    def from_counter(cls, counter: ContingencyCounter, families: Sequence[Family]) -> Self:
        """Count each family on the rows in which all of its columns are observed."""
        stored_count = 0

        def count_family(family: Family) -> tuple[Array, Array]:
            nonlocal stored_count
            codes, counts = counter.count_family(family)
            stored_count += counts.size
            check_model_size(stored_count)
            return codes, counts

        tables = counter.map_tasks(count_family, families)
        cell_counts = [len(counts) for _, counts in tables]
        counts = np.concatenate([counts for _, counts in tables])
        row_counts = counts.sum(axis=1)
        support_counter = None
        if counter.labels.weights is not None:
            support_counter = ContingencyCounter(
                counter.columns, counter.labels.to_support_labels()
            )

        column_categories = counter.columns.categories
        category_offsets = np.cumsum([0, *map(len, column_categories)])
        category_ids = np.full((len(counts), max(map(len, families))), -1, np.int32)
        for family, (codes, _), stop in zip(families, tables, np.cumsum(cell_counts), strict=True):
            cells = slice(stop - codes.shape[1], stop)
            category_ids[cells, : len(family)] = codes.T + category_offsets[list(family)]
            if support_counter:
                row_counts[cells] = _count_support(support_counter, family, codes)

        categories = CategoryIndex()
        categories.add(
            (column, category)
            for column, names in enumerate(column_categories)
            for category in names
        )
        family_ids = np.repeat(np.arange(len(families), dtype=np.int32), cell_counts)
        statistics = cls(categories, family_ids, category_ids, counts, row_counts)
        return statistics._drop_unused_categories()

    def reindex_classes(self, sources: Array) -> Self:
        """Reindex the counts. The result shares its other arrays with `self`."""
        check_model_size(len(self.family_ids) * len(sources))
        return replace(self, counts=np.ascontiguousarray(reindex_rows(self.counts.T, sources).T))

    def _unite_cells(self, other: Self, new_category_ids: Array) -> _CellUnion:
        """Align the cells of `other`, whose category ids map to ours by `new_category_ids`."""
        family_ids = np.concatenate([self.family_ids, other.family_ids])
        other_category_ids = _renumber_categories(other.category_ids, new_category_ids)
        category_ids = np.concatenate([self.category_ids, other_category_ids])
        first_cells, cell_ids = factorize_combinations([family_ids, *category_ids.T])
        left_indices, right_indices = np.split(cell_ids, [len(self.family_ids)])
        return _CellUnion(
            family_ids[first_cells], category_ids[first_cells], left_indices, right_indices
        )

    def add(self, other: Self) -> None:
        """Add `other` by replacing the arrays, which `reindex_classes` may have shared."""
        categories = self.categories.take(np.arange(len(self.categories)))
        union = self._unite_cells(other, categories.add_all(other.categories))
        cell_count = len(union.family_ids)
        class_count = self.counts.shape[1]
        check_model_size(cell_count * class_count)
        counts = np.zeros((cell_count, class_count))
        row_counts = np.zeros(cell_count)
        for indices, operand in (union.left_indices, self), (union.right_indices, other):
            counts[indices] += operand.counts
            row_counts[indices] += operand.row_counts
        self.categories = categories
        self.family_ids = union.family_ids
        self.category_ids = union.category_ids
        self.counts = counts
        self.row_counts = row_counts

    def subtract(self, other: Self) -> Self:
        """Return the difference, without the cells and categories that have no rows left."""
        new_category_ids = self.categories.find_all(other.categories)
        require(new_category_ids.min(initial=0) >= 0, "likelihoods.state.unknown_key")
        union = self._unite_cells(other, new_category_ids)
        require(len(union.family_ids) == len(self.family_ids), "semi_naive.forget.unseen_cell")
        # Without new cells, the union has the order of this object's cells.
        indices = union.right_indices
        counts = self.counts.copy()
        counts[indices] = subtract_counts(counts[indices], other.counts)
        row_counts = self.row_counts.copy()
        row_counts[indices] = subtract_counts(row_counts[indices], other.row_counts)
        has_rows = row_counts > 0
        require(not counts[~has_rows].any(), "likelihoods.state.different_counts")
        return type(self)(
            self.categories,
            self.family_ids[has_rows],
            self.category_ids[has_rows],
            counts[has_rows],
            row_counts[has_rows],
        )._drop_unused_categories()

    def _drop_unused_categories(self) -> Self:
        is_used = np.zeros(len(self.categories) + 1, np.bool_)  # the padding -1 sets the last item
        is_used[self.category_ids] = True
        is_used = is_used[:-1]
        if is_used.all():
            return self
        return replace(
            self,
            categories=self.categories.take(np.flatnonzero(is_used)),
            category_ids=_renumber_categories(self.category_ids, np.cumsum(is_used) - 1),
        )

    def validate(self, families: Sequence[Family], class_weights: Array) -> None:
        """Raise `InconsistentStateError` unless the cells are distinct cells of `families`."""
        family_columns = stack_families(families)
        family_count, max_family_size = family_columns.shape
        family_ids = self.family_ids
        category_ids = self.category_ids
        cell_count = len(category_ids)
        require(
            family_ids.shape == (cell_count,)
            and family_ids.dtype == np.int32
            and ((family_ids >= 0) & (family_ids < family_count)).all(),
            "semi_naive.invalid.family_ids",
        )
        require(
            category_ids.shape == (cell_count, max_family_size)
            and category_ids.dtype == np.int32
            and ((category_ids >= -1) & (category_ids < len(self.categories))).all(),
            "semi_naive.invalid.category_ids",
        )
        require_counts(self.counts, (cell_count, len(class_weights)))
        require_counts(self.row_counts, (cell_count,))

        category_columns = np.array([column for column, _ in self.categories.ids], np.int64)
        cell_columns = np.append(category_columns, -1)[category_ids]
        require(
            (cell_columns == family_columns[family_ids]).all() and (category_columns >= 0).all(),
            "semi_naive.invalid.category_ids",
        )
        marginal_ids = category_ids[(category_ids[:, 1:] < 0).all(axis=1), 0]
        require(
            len(np.unique(marginal_ids)) == len(category_columns),
            "semi_naive.invalid.missing_marginal",
        )
        unique_cells = factorize_combinations([family_ids, *category_ids.T])[0]
        require(len(unique_cells) == cell_count, "semi_naive.invalid.duplicate_cell")
        family_weights = np.zeros((family_count, len(class_weights)))
        np.add.at(family_weights, family_ids, self.counts)
        require_within_class_weights(family_weights.T, class_weights)


def _renumber_categories(category_ids: Array, new_ids: Array) -> Array:
    """Map `category_ids` through `new_ids`, preserving the padding."""
    renumbered: Array = np.append(new_ids, -1).astype(np.int32)[category_ids]
    return renumbered


def _count_support(support_counter: ContingencyCounter, family: Family, codes: Array) -> Array:
    """Return the row counts of the cells `codes[column, cell]`, in that order."""
    support_codes, counts = support_counter.count_family(family)
    if not np.array_equal(codes, support_codes):  # dense and sparse counting differ in order
        cell_ids = factorize_combinations(np.hstack([support_codes, codes]))[1]
        counts = counts[cell_ids[len(counts) :]]
    return counts[:, 0]
