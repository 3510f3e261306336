"""Conversions of a single column from any supported library."""

from contextlib import suppress
from typing import Any

import numpy as np
lazy import narwhals.stable.v2 as nw

from tallybayes.exceptions import CellError
from tallybayes.i18n import Message
from tallybayes.kernels.jit import Array

# A list, a one-dimensional array or a Narwhals series.
type Column = Any

_BOOLEAN_STRINGS = {"true": 1.0, "false": 0.0}
_MAX_DISPLAYED_LENGTH = 60


def is_missing(value: Any) -> bool:
    """Return whether `value` is None, NaN, NaT or pandas' NA."""
    equals_itself = value == value
    if isinstance(equals_itself, (bool, np.bool_)):
        return value is None or not equals_itself
    return equals_itself is value  # `pd.NA == pd.NA` evaluates to `pd.NA`


def is_token_list(value: Any) -> bool:
    """Return whether `value` is a list, tuple or one-dimensional array of strings."""
    is_sequence = isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) == 1
    return is_sequence and all(isinstance(token, str) for token in value)


def to_list(column: Column) -> list[Any]:
    """Return `column` as a list of Python values. A list is not copied."""
    if isinstance(column, list):
        return column
    values: list[Any] = column.tolist() if isinstance(column, np.ndarray) else column.to_list()
    return values


def take_every(column: Column, step: int) -> list[Any]:
    """Return every `step`-th value of `column`."""
    is_sliceable = isinstance(column, (list, np.ndarray))
    return to_list(column[::step] if is_sliceable else column.gather_every(step))


def to_float_array(column: Column) -> Array:
    """Return `column` as float64, with NaN for missing values.

    A value that is not a number raises a `CellError` whose `column` is 0; the caller knows the
    actual column.
    """
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        return np.asarray(column, np.float64)
    if hasattr(column, "implementation"):  # a Narwhals series
        if column.dtype.is_integer():  # Arrow's cast rejects integers above 2**53
            return np.asarray(column.to_numpy(), np.float64)
        if column.dtype.is_numeric() or column.dtype == nw.Boolean:
            return np.asarray(column.cast(nw.Float64).to_numpy(), np.float64)
    values = to_list(column)
    if set(map(type, values)) <= {float, bool, type(None), int}:
        with suppress(OverflowError):
            return np.array(values, np.float64)
    return _parse_floats(values)


def _parse_floats(values: list[Any]) -> Array:
    """Convert `values` one at a time, accepting numeric strings, "true" and "false"."""
    floats = np.empty(len(values))
    for row_index, value in enumerate(values):
        if isinstance(value, (dict, list, set)):
            float(value)  # type: ignore[arg-type]  # raises the TypeError that scikit-learn expects
        try:
            floats[row_index] = np.nan if is_missing(value) else value
        except TypeError, ValueError, OverflowError:
            text = str(value)
            if text.lower() not in _BOOLEAN_STRINGS:
                reason = Message("preprocessing.not_a_number", value=text[:_MAX_DISPLAYED_LENGTH])
                raise CellError(reason, row_index, 0) from None
            floats[row_index] = _BOOLEAN_STRINGS[text.lower()]
    return floats
