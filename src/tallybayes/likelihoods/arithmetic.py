"""Arithmetic on weighted counts that accounts for floating-point rounding."""

import numpy as np

from tallybayes.exceptions import InputError
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.validation import require

# The relative difference between two sums of the same weights in different orders.
_SUM_TOLERANCE = 1e-11
_MAX_EXACT_INTEGER = 2**53
# A difference that is smaller than its operands by more than this factor has under nine digits.
_MAX_CANCELLATION = 1e7


def reindex_rows(array: Array, source_indices: Array) -> Array:
    """Return `array[source_indices]`, with a row of zeros for each index of -1.

    >>> reindex_rows(np.array([5.0, 7.0]), np.array([1, -1, 0])).tolist()
    [7.0, 0.0, 5.0]
    """
    result = np.zeros((len(source_indices), *array.shape[1:]))
    has_source = source_indices >= 0
    result[has_source] = array[source_indices[has_source]]
    return result


def sum_segments(values: Array, offsets: Array) -> Array:
    """Sum `values[offsets[i] : offsets[i + 1]]` along the first axis. A segment may be empty.

    >>> sum_segments(np.array([1.0, 2.0, 3.0]), np.array([0, 2, 2, 3])).tolist()
    [3.0, 0.0, 3.0]
    """
    sums = np.zeros((len(offsets) - 1, *values.shape[1:]))
    if len(values):
        is_nonempty = offsets[1:] > offsets[:-1]
        sums[is_nonempty] = np.add.reduceat(values, offsets[:-1][is_nonempty])
    return sums


def invert_positive(values: Array) -> Array:
    """Return `1 / values` where `values` is positive, and 0 elsewhere."""
    return np.divide(1.0, values, out=np.zeros(values.shape), where=values > 0)


def compute_remaining_weight(total: Array, removed: Array) -> Array:
    """Return `total - removed`, or 0 where that is negative or only rounding error."""
    remaining = total - removed
    return np.where(remaining > _SUM_TOLERANCE * total, remaining, 0.0)


def subtract_counts(counts: Array, removed: Array) -> Array:
    """Return `counts - removed` without rounding residue. Raise if it is negative or imprecise."""
    remaining: Array = counts - removed
    is_integer = (counts == np.floor(counts)) & (removed == np.floor(removed))
    is_inexact = ~(is_integer & (counts < _MAX_EXACT_INTEGER))
    remaining[is_inexact & (np.abs(remaining) <= _SUM_TOLERANCE * counts)] = 0
    require(remaining.min(initial=0) >= 0, "likelihoods.state.count_underflow")
    if (is_inexact & (counts > _MAX_CANCELLATION * np.maximum(remaining, 1))).any():
        raise make_precision_error()
    return remaining


def make_precision_error() -> InputError:
    """Return the error for a subtraction with catastrophic cancellation."""
    return InputError("likelihoods.precision_lost")
