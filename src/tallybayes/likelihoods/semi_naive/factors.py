"""Joint counts in the key-sorted layout that `kernels.semi_naive` describes.

A factor is one column's conditional table, and a context is one assignment of its parents.
"""

from typing import NamedTuple

import numpy as np

from tallybayes.exceptions import InputError
from tallybayes.kernels.jit import Array
from tallybayes.kernels.semi_naive import (
    FACTOR_OFFSET,
    FACTOR_PAIRS,
    add_table_rows,
    find_table_rows,
    marginalize_forest,
    smooth_factor_counts,
)
from tallybayes.kernels.simd import LANES, allocate_aligned_zeros
from tallybayes.likelihoods.arithmetic import sum_segments
from tallybayes.likelihoods.semi_naive.statistics import JointCountStatistics
from tallybayes.likelihoods.semi_naive.structure import (
    AveragedStructure,
    DependencyGraph,
    Family,
    stack_families,
)

_MAX_KEY_COUNT = 2**62
# The smallest factors get a direct lookup table of this size; the rest use binary search.
_BASE_LOOKUP_SIZE = 1 << 16
_LOOKUP_SIZE_PER_KEY = 8
_VALUES_PER_BLOCK = 1 << 18


def compute_key_radices(cardinalities: Array, family_columns: Array) -> Array:
    """Return the radix of each digit of each factor's mixed-radix keys.

    The child's digit has one extra value, for the context's own row. Raises `InputError` if the
    keys would overflow.
    """
    radices: Array = np.maximum(np.append(cardinalities, 1), 1)[family_columns]
    radices[:, 0] += 1
    if radices.prod(axis=1, dtype=np.float64).sum() >= _MAX_KEY_COUNT:
        raise InputError("semi_naive.too_many_combinations")
    return radices


class FactorEntries(NamedTuple):
    """The observed cells of the factors that the networks use."""

    table_rows: Array  # indices into the table of log-probabilities
    columns: Array  # (entry, member): the child, then its parents, padded with -1
    codes: Array  # (entry, member)
    counts: Array  # (entry, class)
    context_counts: Array  # (entry, class): `counts` summed over the child's categories


class FactorTables:
    """The unsmoothed factors of all networks of a structure.

    `network_factors[network, column]` is a factor index, and `marginal_counts[column]` has shape
    (cardinality, class_count).
    """

    def __init__(
        self, structure: DependencyGraph | AveragedStructure, statistics: JointCountStatistics
    ) -> None:
        networks = structure.build_networks()
        column_count = len(networks[0])
        self._counts = np.ascontiguousarray(statistics.counts)

        ids_by_column = statistics.categories.group_by_column(column_count)
        self.categories = [list(category_ids) for category_ids in ids_by_column]
        self.category_codes = [
            {category: code for code, category in enumerate(categories)}
            for categories in self.categories
        ]
        self.cardinalities = np.array(list(map(len, self.categories)))
        codes_by_id = np.zeros(len(statistics.categories) + 1, np.int64)  # padding gets code 0
        for category_ids in ids_by_column:
            codes_by_id[list(category_ids.values())] = np.arange(len(category_ids))

        families = structure.families
        factor_ids = statistics.family_ids
        codes = codes_by_id[statistics.category_ids]
        count_rows = np.arange(len(factor_ids))
        marginal_cells = np.flatnonzero(factor_ids < column_count)
        order = np.lexsort((codes[marginal_cells, 0], factor_ids[marginal_cells]))
        self.marginal_counts = np.split(
            self._counts[marginal_cells[order]], np.cumsum(self.cardinalities)[:-1]
        )
        if isinstance(structure, AveragedStructure):  # a pair's counts give both of its factors
            pairs = families[column_count:]
            pair_cells = np.flatnonzero(factor_ids >= column_count)
            count_rows = np.append(count_rows, pair_cells)
            factor_ids = np.append(factor_ids, factor_ids[pair_cells] + len(pairs))
            codes = np.vstack([codes, codes[pair_cells, ::-1]])
            families = [*families, *(pair[::-1] for pair in pairs)]

        factor_indices = {family: index for index, family in enumerate(families)}
        self.network_factors = np.array(
            [
                [factor_indices[column, *parents] for column, parents in enumerate(network)]
                for network in networks
            ]
        )
        self._build_index(factor_indices, factor_ids, codes, count_rows)

    def _build_index(
        self, factor_indices: dict[Family, int], factor_ids: Array, codes: Array, count_rows: Array
    ) -> None:
        """Build the keys, layout and lookup table from each cell's factor, codes and counts."""
        family_columns = stack_families(list(factor_indices))
        child_columns = family_columns[:, 0]
        child_cardinalities = self.cardinalities[child_columns]
        radices = compute_key_radices(self.cardinalities, family_columns)
        strides = np.cumprod(radices, axis=1) // radices

        # Smaller factors get the lower keys, so that the lookup table covers as many as possible.
        key_counts = radices.prod(axis=1)
        by_size = np.argsort(key_counts, kind="stable")
        end_offsets = np.cumsum(key_counts[by_size])
        offsets = np.empty_like(key_counts)
        offsets[by_size] = end_offsets - key_counts[by_size]
        parent_keys = np.einsum("ij,ij->i", strides[factor_ids, 1:], codes[:, 1:])
        context_keys = offsets[factor_ids] + parent_keys
        self._sort_cells(context_keys, codes[:, 0], count_rows, child_cardinalities[factor_ids])

        uniform_rows = len(self._keys) + child_columns
        backoff_factors = [factor_indices.get(family[:-1], 0) for family in factor_indices]
        family_sizes = (family_columns >= 0).sum(axis=1)
        column_strides = np.dstack([family_columns, strides]).reshape(len(offsets), -1)
        self._layout = np.column_stack(
            [
                offsets,
                child_cardinalities,
                uniform_rows,
                backoff_factors,
                family_sizes,
                column_strides,
            ]
        )
        small = by_size[end_offsets <= _BASE_LOOKUP_SIZE + _LOOKUP_SIZE_PER_KEY * len(self._keys)]
        self._lookup = self._build_lookup(radices[small, 0], key_counts[small], uniform_rows[small])

    def _sort_cells(
        self, context_keys: Array, child_codes: Array, count_rows: Array, cardinalities: Array
    ) -> None:
        """Sort the cells by key, and insert row 0 and a row before the cells of each context."""
        order = np.argsort(context_keys + child_codes)
        context_keys = context_keys[order]
        cardinalities = cardinalities[order]
        context_starts = np.flatnonzero(np.diff(context_keys, prepend=-1))
        inserted = np.append(0, context_starts)
        cell_keys = context_keys + child_codes[order] + 1
        self._keys = np.insert(cell_keys, inserted, np.append(-1, context_keys[context_starts]))
        self._count_rows = np.insert(count_rows[order], inserted, -1)
        self._row_cardinalities = np.insert(
            cardinalities, inserted, np.append(0, cardinalities[context_starts])
        )

    def _build_lookup(self, child_radices: Array, key_counts: Array, uniform_rows: Array) -> Array:
        """Map each key of the first factors to its own row, its context's, or the uniform row."""
        context_counts = key_counts // child_radices
        keys_per_context = np.repeat(child_radices, context_counts)
        table_rows = np.arange(1, np.searchsorted(self._keys, key_counts.sum()))
        context_rows = table_rows[self._count_rows[table_rows] < 0]
        observed_contexts = np.searchsorted(
            np.cumsum(keys_per_context), self._keys[context_rows], side="right"
        )
        default_rows = np.repeat(uniform_rows, context_counts).astype(np.int32)
        default_rows[observed_contexts] = context_rows
        lookup = np.repeat(default_rows, keys_per_context)
        lookup[self._keys[table_rows]] = table_rows
        return lookup

    def compute_log_probabilities(self, alpha: float, removed_weight: float = 0.0) -> Array:
        """Return `log((N(x, u, k) + alpha) / (N(u, k) + alpha * r))` by table row and class k.

        Each cell is computed as if `removed_weight` were subtracted from its own count.
        """
        key_count = len(self._keys)
        # One uniform row per column follows the keys. Kernels load entire vectors, hence `LANES`.
        table = allocate_aligned_zeros(
            key_count + len(self.cardinalities) + LANES, self._counts.shape[1]
        )
        smooth_factor_counts(
            self._count_rows,
            self._row_cardinalities,
            self._counts,
            float(alpha),
            removed_weight,
            table,
        )
        table[key_count:-LANES] = -np.log(np.maximum(self.cardinalities, 1))[:, None]
        return table

    def get_entries(self) -> FactorEntries:
        """Return the observed cells, grouped by factor and then by context."""
        table_rows = np.flatnonzero(self._count_rows >= 0)
        offsets = self._layout[:, FACTOR_OFFSET]
        by_offset = np.argsort(offsets)
        ranks = np.searchsorted(offsets[by_offset], self._keys[table_rows], side="right") - 1
        is_used = np.isin(by_offset[ranks], self.network_factors)
        table_rows = table_rows[is_used]
        factor_ids = by_offset[ranks[is_used]]

        family_columns = self._layout[:, FACTOR_PAIRS::2]
        strides = self._layout[:, FACTOR_PAIRS + 1 :: 2]
        radices = compute_key_radices(self.cardinalities, family_columns)
        local_keys = self._keys[table_rows] - offsets[factor_ids]
        codes = local_keys[:, None] // strides[factor_ids] % radices[factor_ids]
        codes[:, 0] -= 1

        counts = self._counts[self._count_rows[table_rows]]
        # Each context's own row leaves a gap before the rows of its cells.
        context_starts = np.flatnonzero(np.diff(table_rows, prepend=-1) > 1)
        indptr = np.append(context_starts, len(table_rows))
        context_counts = sum_segments(counts, indptr).repeat(np.diff(indptr), axis=0)
        return FactorEntries(table_rows, family_columns[factor_ids], codes, counts, context_counts)

    def split_rows(self, row_count: int) -> list[slice]:
        """Return row slices that bound the size of the temporary arrays."""
        network_count, column_count = self.network_factors.shape
        values_per_row = network_count * max(column_count, self._counts.shape[1])
        block_size = max(16, _VALUES_PER_BLOCK // values_per_row)
        return [slice(start, start + block_size) for start in range(0, row_count, block_size)]

    def look_up_rows(self, codes: Array) -> Array:
        """Return the table rows for `codes[column, row]`, with shape (network, column, row)."""
        table_rows = np.empty((*self.network_factors.shape, codes.shape[1]), np.int32)
        codes = np.ascontiguousarray(codes)
        find_table_rows(
            codes, self.network_factors, self._layout, self._keys, self._lookup, table_rows
        )
        return table_rows

    def marginalize_missing(
        self, codes: Array, factor_order: Array, log_probabilities: Array
    ) -> Array:
        """Return `log_likelihoods[row, class]` under a forest, summing over missing values.

        `factor_order` lists the forest's factors, children before parents.
        """
        class_count = log_probabilities.shape[1]
        message_offsets = 1 + np.append(0, np.cumsum(self.cardinalities + 1))
        messages = np.empty((message_offsets[-1], class_count))
        log_likelihoods = np.zeros((codes.shape[1], class_count))
        marginalize_forest(
            np.ascontiguousarray(codes),
            factor_order,
            self._layout,
            self._keys,
            self._lookup,
            log_probabilities,
            message_offsets,
            messages,
            log_likelihoods,
        )
        return log_likelihoods


def sum_log_probabilities(table_rows: Array, log_probabilities: Array) -> Array:
    """Sum `log_probabilities[table_rows]` over columns, giving the shape (network, row, class)."""
    network_count, _, row_count = table_rows.shape
    log_likelihoods = np.zeros((network_count, row_count, log_probabilities.shape[1]))
    add_table_rows(table_rows, log_probabilities, log_likelihoods)
    return log_likelihoods
