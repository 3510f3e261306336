"""The order of the categories of several columns in parameter arrays and in the lookup table."""

from collections.abc import Sequence
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.arithmetic import sum_segments
from tallybayes.likelihoods.smoothing import MAX_CATEGORY_COUNT, SmoothingParams
from tallybayes.preprocessing.category_index import parse_code

# Non-negative integers below this limit index the lookup table directly, without factorization.
SMALL_CODE_LIMIT = 256


class _ColumnLayout(NamedTuple):
    """The categories of one column, in natural order."""

    categories: list[str]
    key_ids: list[int]  # in the statistics, or -1 for a code that no row has
    codes: Sequence[int]  # within the column's rows of the lookup table
    is_directly_coded: bool  # whether each category is an integer that equals its code


class CategoryLayout:
    """Maps categories to two orders, both of which list one column after another.

    Parameter arrays have one entry per category. The lookup table has one row per code, and a
    directly coded column may have codes without a category.

    Parameters
    ----------
    key_ids_by_column
        Each column's observed categories in natural order, with their ids in the statistics.
    min_cardinalities, bin_counts
        By column, or 0 where they do not apply.
    fills_gaps
        Whether all integers from 0 to a column's largest code are categories.

    Attributes
    ----------
    key_ids
        For each parameter, its id in the statistics, or -1 if the category was not observed.
    offsets
        Each column's first row in the lookup table, followed by the number of rows.
    """

    def __init__(
        self,
        key_ids_by_column: list[dict[str, int]],
        min_cardinalities: list[int],
        bin_counts: list[int],
        fills_gaps: bool,
    ) -> None:
        self._columns = list(
            map(
                _lay_out_column,
                key_ids_by_column,
                min_cardinalities,
                bin_counts,
                repeat(fills_gaps),
            )
        )
        self.is_directly_coded = all(column.is_directly_coded for column in self._columns)
        self.categories = [column.categories for column in self._columns]
        self.cardinalities = list(
            map(max, map(len, self.categories), min_cardinalities, strict=True)
        )
        key_ids = []
        table_rows = []
        offsets = [0]
        for column, cardinality in zip(self._columns, self.cardinalities, strict=True):
            padding = [-1] * (cardinality - len(column.categories))
            offset = offsets[-1]
            key_ids += column.key_ids + padding
            table_rows += [offset + code for code in column.codes] + padding
            offsets.append(offset + max(column.codes, default=-1) + 1)
        self.key_ids = np.array(key_ids, np.intp)
        self.offsets = np.array(offsets)
        self._table_rows = np.array(table_rows, np.intp)

    @cached_property
    def codes_by_category(self) -> list[dict[str, int]]:
        """For each column, the code of each category."""
        return [dict(zip(column.categories, column.codes, strict=True)) for column in self._columns]

    def split_by_column(self, parameters: Array) -> list[Array]:
        """Split `parameters[class, category]` into one array per column."""
        return np.split(parameters, np.cumsum(self.cardinalities)[:-1], axis=1)

    def sum_by_column(self, parameters: Array) -> Array:
        """Sum `parameters[class, category]` over the categories of each column."""
        return sum_segments(parameters.T, np.cumsum([0, *self.cardinalities])).T

    def broadcast_column_sums(self, parameters: Array) -> Array:
        """Return, for each entry of `parameters[class, category]`, the sum over its column."""
        return self.sum_by_column(parameters).repeat(self.cardinalities, axis=1)

    def to_table_order(self, parameters: Array) -> Array:
        """Scatter `parameters[class, category]` to shape (class_count, lookup table rows)."""
        # The extra last column receives the categories that have no code.
        scattered = np.zeros((len(parameters), self.offsets[-1] + 1))
        scattered[:, self._table_rows] = parameters
        return scattered[:, :-1]


def compute_survival_factors(
    categories: list[str], row_counts: Array, smoothing: SmoothingParams, fills_gaps: bool
) -> Array:
    """Return what removing one of its rows does to each category of a column.

    The factor is 1 if it remains, 0 if it disappears, and NaN if other categories change too.
    `row_counts` is unweighted, by class and category.
    """
    is_singleton = row_counts.sum(axis=0) == 1
    if smoothing.min_categories is not None:
        return np.where(is_singleton, np.nan, 1.0)
    factors = np.where(is_singleton, 0.0, 1.0)
    if not fills_gaps or not categories:
        return factors
    out_of_range = [
        index
        for index, category in enumerate(categories)
        if not 0 <= parse_code(category) < SMALL_CODE_LIMIT
    ]
    if not out_of_range and smoothing.alpha:  # codes below the largest always remain
        factors[:-1] = 1
    # The largest code, or the only value that is not a code, determines the cardinality.
    decisive_index = out_of_range[0] if out_of_range else -1
    if len(out_of_range) < 2 and is_singleton[decisive_index]:
        factors[decisive_index] = np.nan
    return factors


def _lay_out_column(
    ids_by_category: dict[str, int], min_cardinality: int, bin_count: int, fills_gaps: bool
) -> _ColumnLayout:
    categories = list(ids_by_category)
    key_ids = list(ids_by_category.values())
    codes = list(map(parse_code, categories))
    code_count = bin_count or max(codes, default=-1) + 1
    code_limit = MAX_CATEGORY_COUNT if min_cardinality else SMALL_CODE_LIMIT
    if not bin_count and (min(codes, default=0) < 0 or code_count > code_limit):
        return _ColumnLayout(categories, key_ids, range(len(categories)), False)
    cardinality = max(code_count, min_cardinality)
    if (bin_count or fills_gaps) and len(codes) < cardinality:
        codes = list(range(cardinality))
        categories = list(map(str, codes))
        key_ids = [ids_by_category.get(category, -1) for category in categories]
    return _ColumnLayout(categories, key_ids, codes, True)
