"""Encoding of a table as integer codes: one per category, or per bin of a numeric column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.categorical import CategoricalLikelihood
from tallybayes.likelihoods.ordinal import OrdinalScale
from tallybayes.likelihoods.top_features import format_bins
from tallybayes.likelihoods.validation import make_cell_error, require
from tallybayes.preprocessing.encoding import (
    FactorizedColumn,
    factorize_categories,
    find_category_code,
)
from tallybayes.preprocessing.input_table import InputTable
from tallybayes.utils.serialization import serializable

BINNED_KINDS = ("mdl", "quantile")
DISCRETE_KINDS = (*BINNED_KINDS, "bernoulli", "categorical")


class DiscreteColumns(NamedTuple):
    """Encoded columns. A code is an index into its column's `categories`, or -1 if missing."""

    codes: Array  # int32, (column_count, row_count)
    categories: list[list[str]]
    ordinal_indices: tuple[int, ...] = ()

    def recode(self, category_codes: Sequence[Mapping[str, int]]) -> Array:
        """Return the codes under each column's mapping in `category_codes`, or -1 if unseen.

        In an ordinal column, an unseen number gets the code of the nearest category.
        """
        recoded = np.empty_like(self.codes)
        columns = zip(self.codes, self.categories, category_codes, recoded, strict=True)
        for index, (codes, categories, mapping, out) in enumerate(columns):
            new_codes = [find_category_code(mapping, category, -1) for category in categories]
            if -1 in new_codes and index in self.ordinal_indices:
                nearest = map(OrdinalScale(mapping).find_nearest, categories)
                new_codes = [mapping.get(category, -1) for category in nearest]
            np.array([*new_codes, -1], np.int32).take(codes, out=out)  # -1 takes the last item
        return recoded


@serializable("discrete_encoder", "column_types", "bin_edges", "ordinal_indices")
@dataclass(frozen=True)
class DiscreteEncoder:
    """Each column's kind and bin edges. The category of a bin is its index, as a string."""

    column_types: tuple[str, ...]
    bin_edges: tuple[tuple[float, ...], ...]
    ordinal_indices: tuple[int, ...] = ()

    @cached_property
    def _discretizer(self) -> CategoricalLikelihood:
        """A likelihood over the numeric columns, used only to assign their bins."""
        indices = [index for index, kind in enumerate(self.column_types) if kind != "categorical"]
        return CategoricalLikelihood(
            indices, edges=tuple(self.bin_edges[index] for index in indices)
        )

    @cached_property
    def _bin_labels(self) -> list[list[str]]:
        return list(map(format_bins, self.bin_edges))

    def encode_table(self, table: InputTable, weights: Array | None = None) -> DiscreteColumns:
        """Encode `table`. All values of a row with weight 0 are encoded as missing."""
        codes = np.empty((len(self.column_types), table.row_count), np.int32)
        if numeric_columns := list(self._discretizer.columns):
            for row_slice, block in table.iter_blocks(numeric_columns):
                block_weights = None if weights is None else weights[row_slice]
                bins = self._discretizer.encode_numbers(block, block_weights)
                codes[numeric_columns, row_slice] = np.fmax(bins, -1).T  # NaN becomes -1
        categories = []
        for index, kind in enumerate(self.column_types):
            if kind == "bernoulli":
                _check_binary(table.select_columns([index]), weights)
            if kind == "categorical":
                column = factorize_categories(table, index, weights)
                categories.append(_encode_categories(column, out=codes[index]))
            else:
                categories.append(list(map(str, range(len(self.bin_edges[index]) + 1))))
        if weights is not None:
            codes[:, weights == 0] = -1
        return DiscreteColumns(codes, categories, self.ordinal_indices)

    def format_category(self, column_index: int, category: str) -> str:
        """Return the display label of `category`: itself, "false" or "true", or a range."""
        if self.column_types[column_index] == "categorical":
            return category
        if self.column_types[column_index] == "bernoulli":
            return "false" if category == "0" else "true"
        return self._bin_labels[column_index][int(category)]

    def validate(self, column_count: int) -> None:
        """Raise `InconsistentStateError` unless each column has a known kind and sorted edges."""
        require(
            len(self.column_types) == len(self.bin_edges) == column_count,
            "semi_naive.invalid.column_count",
        )
        require(set(self.column_types) <= set(DISCRETE_KINDS), "semi_naive.invalid.column_kind")
        require(
            all(lower < upper for edges in self.bin_edges for lower, upper in pairwise(edges)),
            "likelihoods.state.unsorted_bins",
        )


def _encode_categories(column: FactorizedColumn, out: Array) -> list[str]:
    """Write the codes of `column` to `out` and return its categories."""
    # Distinct values, such as 1 and "1", can be the same category.
    category_codes: dict[str, int] = {}
    value_codes = [
        -1 if value is None else category_codes.setdefault(value, len(category_codes))
        for value in column.values
    ]
    column.encode(value_codes, out=out)
    return list(category_codes)


def _is_non_binary(values: Array) -> Array:
    is_non_binary: Array = (values != 0) & (values != 1) & (values == values)  # NaN is missing
    return is_non_binary


def _check_binary(column: InputTable, weights: Array | None) -> None:
    """Raise an error if a row with positive weight has a value other than 0, 1 or missing."""
    values = column.to_numpy()
    if _is_non_binary(values if weights is None else values[weights > 0]).any():
        raise make_cell_error(column, _is_non_binary, "semi_naive.non_binary_value", weights)
