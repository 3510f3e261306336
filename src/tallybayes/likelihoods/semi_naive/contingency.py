"""Contingency tables of columns and the class, in memory proportional to the number of rows."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tallybayes.exceptions import InputError
from tallybayes.kernels.jit import Array
from tallybayes.kernels.joint_counts import MAX_JOINT_CELLS, BitPackedCodes, compute_joint_counts
from tallybayes.kernels.mutual_information import compute_dependence_statistics
from tallybayes.kernels.threading import WORK_PER_TASK, map_in_threads
from tallybayes.likelihoods.semi_naive.encoding import DiscreteColumns
from tallybayes.preprocessing.encoding import factorize_combinations
from tallybayes.preprocessing.labels import EncodedLabels

MAX_STORED_COUNTS = 50_000_000  # observed combinations times classes


def check_model_size(stored_count: int) -> None:
    """Raise `InputError` if a model of `stored_count` counts would exceed the limit."""
    if stored_count > MAX_STORED_COUNTS:
        raise InputError("semi_naive.too_many_counts", max_count=MAX_STORED_COUNTS)


class ContingencyCounter:
    """Counts combinations of encoded columns, skipping rows in which one of them is missing.

    The class can be used as a column, with the index `class_column`.
    """

    def __init__(self, columns: DiscreteColumns, labels: EncodedLabels) -> None:
        self.columns = columns
        self.labels = labels
        self.column_count = len(columns.categories)
        self.class_column = self.column_count
        self._codes = np.vstack([columns.codes, labels.codes], dtype=np.int32).T
        self._cardinalities = [*map(len, columns.categories), len(labels.classes)]
        self._max_dense_size = min(max(1 << 14, 8 * len(labels.codes)), MAX_JOINT_CELLS)

    def _count_dense(self, columns: Sequence[int]) -> Array | None:
        """Return the full contingency table, or None if it is large relative to the row count."""
        shape = [self._cardinalities[column] for column in columns]
        if math.prod(shape) > self._max_dense_size:
            return None
        return compute_joint_counts(self._codes, columns, shape, self.labels.weights)

    def _factorize_rows(self, columns: Sequence[int]) -> tuple[Array, Array, EncodedLabels]:
        """Return the observed combinations, and each complete row's combination id and label."""
        codes = self._codes.T[list(columns)]
        complete_rows = np.flatnonzero(codes.min(axis=0) >= 0)
        first_rows, combination_ids = factorize_combinations(codes[:, complete_rows])
        return codes[:, complete_rows[first_rows]], combination_ids, self.labels[complete_rows]

    def _pack_codes(self) -> BitPackedCodes | None:
        """Return the codes as bit sets, which can count unweighted rows only."""
        if self.labels.weights is not None:
            return None
        return BitPackedCodes(self._codes, self._cardinalities)

    def map_tasks[T, R](self, function: Callable[[T], R], tasks: Sequence[T]) -> list[R]:
        """Apply `function` to `tasks`, in threads if a pass over the rows is long enough."""
        if len(self._codes) > WORK_PER_TASK // 2:
            return map_in_threads(function, tasks)
        return list(map(function, tasks))

    def count_family(self, columns: Sequence[int]) -> tuple[Array, Array]:
        """Return the observed combinations as `codes[column, cell]`, and `counts[cell, class]`."""
        if (table := self._count_dense([*columns, self.class_column])) is not None:
            observed_cells = np.nonzero(table.any(axis=-1))
            return np.array(observed_cells), table[observed_cells]
        combinations, combination_ids, labels = self._factorize_rows(columns)
        shape = [combinations.shape[1], len(labels.classes)]
        check_model_size(math.prod(shape))
        codes = np.array([combination_ids, labels.codes]).T
        return combinations, compute_joint_counts(codes, [0, 1], shape, labels.weights)

    def compute_gain(self, columns: Sequence[int]) -> tuple[float, float]:
        """Return `n * I(a; b | z)` and `n`, the weight of the complete rows.

        `columns` is `[*z, a, b]`.
        """
        if (table := self._count_dense(columns)) is not None:
            gain, weight, _ = compute_dependence_statistics(table)[:, 0].tolist()
            return gain, weight
        combinations, combination_ids, labels = self._factorize_rows(columns)
        counts = np.bincount(combination_ids, labels.weights).astype(np.float64)
        if not len(counts):
            return 0.0, 0.0

        def sum_margin(group_ids: Array) -> Array:
            return np.bincount(group_ids, counts)[group_ids]

        *z_codes, a_codes, b_codes = combinations
        z_ids = factorize_combinations([np.zeros_like(a_codes), *z_codes])[1]
        z_counts = sum_margin(z_ids)
        az_counts = sum_margin(factorize_combinations([z_ids, a_codes])[1])
        bz_counts = sum_margin(factorize_combinations([z_ids, b_codes])[1])
        gain = float(counts @ np.log(counts / az_counts * (z_counts / bz_counts)))
        return max(gain, 0.0), counts.sum()

    def compute_pairwise_gains(self) -> tuple[Array, Array]:
        """Return `compute_gain` of all column pairs given the class, as two symmetric matrices."""
        upper_triangles = np.zeros((2, self.column_count, self.column_count))
        packed = self._pack_codes()

        def fill_row(first: int) -> None:
            is_pending = np.arange(self.column_count) > first
            family = [self.class_column, first]
            if packed and first in packed.columns:
                is_later = (first < packed.columns) & (packed.columns < self.class_column)
                if is_later.any() and (counts := packed.count_with_family(family)) is not None:
                    later_columns = packed.columns[is_later]
                    results = compute_dependence_statistics(counts, packed.state_ranges[is_later])
                    upper_triangles[:, first, later_columns] = results[:2]
                    is_pending[later_columns] = False
            for second in is_pending.nonzero()[0].tolist():
                upper_triangles[:, first, second] = self.compute_gain([*family, second])

        self.map_tasks(fill_row, range(self.column_count))
        gains, weights = upper_triangles
        return gains + gains.T, weights + weights.T
