"""Equality and validity checks for specifications that contain arrays."""

from dataclasses import fields, is_dataclass

import numpy as np


def are_equal(first: object, second: object) -> bool:
    """Compare nested dataclasses, tuples and arrays by value."""
    if first is second:
        return True
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.array_equal(np.asarray(first), np.asarray(second))
    if is_dataclass(first) and type(first) is type(second):
        names = (field.name for field in fields(first))
        return all(are_equal(getattr(first, name), getattr(second, name)) for name in names)
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(are_equal, first, second, strict=True))
    return bool(first == second)


def is_finite_array(array: object, shape: tuple[int, ...], dtype: type = np.float64) -> bool:
    """Return whether `array` has this `shape` and `dtype`, and only finite values."""
    if not isinstance(array, np.ndarray) or array.dtype != dtype or array.shape != shape:
        return False
    return bool(np.isfinite(array).all())


def is_index_array(array: object, ndim: int, size: int) -> bool:
    """Return whether `array` is a non-empty int32 array of indices in `range(size)`."""
    if not isinstance(array, np.ndarray) or array.dtype != np.int32 or array.ndim != ndim:
        return False
    return array.size > 0 and bool(0 <= array.min() <= array.max() < size)
