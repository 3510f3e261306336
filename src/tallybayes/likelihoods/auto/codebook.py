"""Integer codes of a column: 0 if unknown, 1 if missing, and from 2 for bins or categories."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tallybayes.exceptions import CellError
from tallybayes.kernels.auto_trees import assign_bins
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.auto.validation import is_finite_array
from tallybayes.likelihoods.ordinal import OrdinalScale
from tallybayes.likelihoods.top_features import format_range
from tallybayes.likelihoods.validation import make_cell_error, require
from tallybayes.preprocessing.columns import to_float_array
from tallybayes.preprocessing.encoding import FactorizedColumn
from tallybayes.preprocessing.input_table import ColumnsTable, InputTable, SparseTable
from tallybayes.utils.serialization import serializable

UNKNOWN_CODE = 0
MISSING_CODE = 1
FIRST_CODE = 2


@serializable("codebook", "bin_edges", "categories", "is_ordinal")
@dataclass(frozen=True, eq=False)
class Codebook:
    """The bin edges of a numeric column, or the categories of a categorical one.

    With `is_ordinal`, an unseen number gets the code of the nearest category.
    """

    bin_edges: Array | None = None
    categories: tuple[str, ...] = ()
    is_ordinal: bool = False

    @property
    def is_numeric(self) -> bool:
        """Whether the codes stand for bins."""
        return self.bin_edges is not None

    @property
    def code_count(self) -> int:
        """The number of codes, including those for unknown and missing values."""
        if self.bin_edges is None:
            return FIRST_CODE + len(self.categories)
        return FIRST_CODE + len(self.bin_edges) + 1

    @cached_property
    def category_codes(self) -> dict[str | None, int]:
        """The code of each category, and of None, the missing value."""
        codes = {category: code for code, category in enumerate(self.categories, FIRST_CODE)}
        return {None: MISSING_CODE} | codes

    @cached_property
    def _scale(self) -> OrdinalScale:
        return OrdinalScale(self.categories)

    def round_categories(self, column: FactorizedColumn) -> FactorizedColumn:
        """Replace the unseen numbers of an ordinal `column` by their nearest categories."""
        if not self.is_ordinal:
            return column
        return FactorizedColumn(list(map(self._scale.find_nearest, column.values)), column.codes)

    def encode_numbers(self, values: Array) -> Array:
        """Return the code of each float64 value. Bins include their upper edge."""
        assert self.bin_edges is not None
        codes = np.empty(len(values), np.int32)
        assign_bins(values, self.bin_edges, codes)
        return codes

    def encode_categories(self, column: FactorizedColumn) -> Array:
        """Return the code of each row of `column`."""
        return column.encode_with(self.category_codes, UNKNOWN_CODE)

    def format_codes(self, codes: Array) -> str:
        """Return a label for the values of `codes`, which must be consecutive if they are bins."""
        if codes[0] == MISSING_CODE:
            return "missing"
        if self.bin_edges is None:
            return " or ".join(self.categories[code - FIRST_CODE] for code in codes)
        bounds = np.concatenate([[-np.inf], self.bin_edges, [np.inf]])
        return format_range(bounds[codes[0] - FIRST_CODE], bounds[codes[-1] - FIRST_CODE + 1])

    def validate(self) -> None:
        """Raise `InconsistentStateError` unless the edges increase and categories are unique."""
        if (edges := self.bin_edges) is not None:
            require(is_finite_array(edges, (edges.size,)), "auto.invalid.bin_edges")
            require((np.diff(edges) > 0).all() and not self.categories, "auto.invalid.bin_edges")
        require(len(set(self.categories)) == len(self.categories), "auto.invalid.categories")


def iter_columns(table: InputTable) -> Iterator[tuple[InputTable, int]]:
    """Yield, for each column, a table with fast access to it and the column's index there."""
    matrix = table.to_csr().tocsc() if isinstance(table, SparseTable) else None
    for column_index, name in enumerate(table.column_names):
        if matrix is None:
            yield table, column_index
        else:
            entries = slice(*matrix.indptr[column_index : column_index + 2])
            values = np.bincount(matrix.indices[entries], matrix.data[entries], table.row_count)
            yield ColumnsTable([values], [name], table.row_offset), 0


def read_numeric_column(
    table: InputTable, column_index: int, weights: Array | None = None
) -> Array:
    """Return a column as contiguous float64. Infinity is an error, except in rows of weight 0."""
    try:
        values = np.ascontiguousarray(to_float_array(table.get_column(column_index)))
    except CellError as error:
        raise table.make_cell_error(error.reason, error.row, column_index) from None
    if np.isinf(values if weights is None else values[weights > 0]).any():
        raise make_cell_error(table.select_columns([column_index]), np.isinf, weights=weights)
    return values
