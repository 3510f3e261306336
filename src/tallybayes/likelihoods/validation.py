"""Checks of sufficient statistics, and errors for invalid input values."""

from collections.abc import Callable, Iterable

import numpy as np

from tallybayes.exceptions import InputError
from tallybayes.i18n import Message
from tallybayes.kernels.jit import Array
from tallybayes.kernels.value_domains import MAX_VALUE
from tallybayes.preprocessing.input_table import InputTable, SparseTable

NEGATIVE_COUNT_KEY = "likelihoods.cell.negative_count"
NOT_FINITE_KEY = "likelihoods.cell.not_finite"

_WEIGHT_TOLERANCE = 1e-9


class InconsistentStateError(InputError):
    """Statistics that no training rows could have produced.

    The message is a clause, which `forget` and the model loader embed in their own errors.
    """


def require(condition: object, key: str, /, **values: object) -> None:
    """Raise `InconsistentStateError` with the catalog entry `key` unless `condition` is true."""
    if not condition:
        raise InconsistentStateError(key, **values)


def require_type(statistics: object, expected_type: type) -> None:
    """Require that `statistics` has the type that its likelihood expects."""
    require(isinstance(statistics, expected_type), "likelihoods.state.wrong_family")


def require_counts(counts: object, shape: tuple[int, ...]) -> None:
    """Require a finite, non-negative float64 array of this `shape`."""
    if not (
        isinstance(counts, np.ndarray) and counts.dtype == np.float64 and counts.shape == shape
    ):
        raise InconsistentStateError("likelihoods.state.wrong_shape")
    is_valid = 0 <= counts.min(initial=0) <= counts.max(initial=0) < np.inf
    require(is_valid, "likelihoods.state.negative_count")


def require_within_class_weights(weights: Array, class_weights: Array) -> None:
    """Require that no entry of `weights[k]` exceeds the total weight of class k."""
    limits = class_weights * (1 + _WEIGHT_TOLERANCE)
    require((limits >= weights.T).all(), "likelihoods.state.count_exceeds_class")


def is_too_large(values: Array) -> Array:
    """Return the mask of the `values` whose sum of squares could overflow."""
    return np.abs(values) > np.float64(MAX_VALUE)


def make_cell_error(
    table: InputTable,
    is_invalid: Callable[[Array], Array],
    key: str = NOT_FINITE_KEY,
    weights: Array | None = None,
    **values: object,
) -> InputError:
    """Locate the first invalid cell of `table`, after a kernel has reported that one exists.

    The catalog entry `key` receives the cell as `value`, and `values`. Infinite and very large
    cells have messages of their own. Rows whose entry in `weights` is 0 are skipped.
    """
    for row_slice, block in _iterate_candidate_blocks(table, is_invalid):
        block_values = block.to_numpy()
        invalid_mask = is_invalid(block_values)
        if weights is not None:
            invalid_mask = invalid_mask & (weights[row_slice, None] > 0)
        if not invalid_mask.any():
            continue
        row_index, column_index = np.unravel_index(np.argmax(invalid_mask), invalid_mask.shape)
        value = float(block_values[row_index, column_index])
        if np.isinf(value):
            key = "likelihoods.cell.infinite"
        elif abs(value) > MAX_VALUE:
            key = "likelihoods.cell.too_large"
        reason = Message(key, value=f"{value:g}", **values)
        return block.make_cell_error(reason, int(row_index), int(column_index))
    # Duplicate sparse entries can be invalid one by one and valid in sum.
    return InputError(key, value=Message("likelihoods.cell.sparse_entry"), **values)


def _iterate_candidate_blocks(
    table: InputTable, is_invalid: Callable[[Array], Array]
) -> Iterable[tuple[slice, InputTable]]:
    if not isinstance(table, SparseTable) or is_invalid(np.zeros(1)):
        return table.iter_blocks(range(len(table.column_names)))
    # A wide sparse matrix is too large to densify, so only rows with invalid entries are read.
    entries = table.to_csr().tocoo()
    row_indices = np.unique(entries.row[is_invalid(entries.data)])
    return ((slice(row, row + 1), table.slice_rows(row, row + 1)) for row in row_indices)
