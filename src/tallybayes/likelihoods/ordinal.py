"""Ordinal columns: numeric categories, where an unseen number stands for the nearest category."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise
from operator import contains

import numpy as np

from tallybayes.kernels.jit import Array

_ROWS_PER_GROUP = 64


def _parse_number(name: str | None) -> float:
    """Return the number that a category name denotes, or NaN."""
    try:
        return math.nan if name is None else float(name)
    except ValueError:
        return math.nan


class OrdinalScale:
    """The numeric categories of a column. A number midway between two takes the lower one.

    >>> scale = OrdinalScale(["0", "1", "4"])
    >>> [scale.find_nearest(name) for name in ("-3", "2.5", "3", "12", "many", None)]
    ['0', '1', '4', '4', 'many', None]
    """

    def __init__(self, categories: Iterable[str]) -> None:
        self._categories = frozenset(categories)
        pairs = ((_parse_number(name), name) for name in self._categories)
        numeric_pairs = sorted(pair for pair in pairs if math.isfinite(pair[0]))
        self._names = [name for _, name in numeric_pairs]
        self._values = [value for value, _ in numeric_pairs]
        self.value_set = frozenset(self._values)
        self._midpoints = [lower / 2 + upper / 2 for lower, upper in pairwise(self._values)]

    def find_nearest[Name: (str, str | None)](self, name: Name) -> Name:
        """Return the nearest category if `name` is an unseen number, or else `name`."""
        if name in self._categories or not self._names:
            return name
        value = _parse_number(name)
        return self._names[bisect_left(self._midpoints, value)] if math.isfinite(value) else name

    def contains_range(self, minimum: float, maximum: float) -> bool:
        """Return whether all integers from `minimum` to `maximum` are categories."""
        count = bisect_right(self._values, maximum) - bisect_left(self._values, minimum)
        return count == maximum - minimum + 1

    def find_nearest_codes(self, values: Array) -> tuple[Array, Array]:
        """Return the indices of the unseen finite `values`, and their nearest categories.

        The categories must be integers.
        """
        if not self._values:
            return np.zeros(0, np.intp), np.zeros(0)
        values = np.ascontiguousarray(values)
        is_unseen = (values < self._values[0]) | (values > self._values[-1])
        if values.dtype.kind == "f":
            is_unseen |= np.floor(values) < values
        for lower, upper in pairwise(self._values):
            if upper - lower > 1:
                is_unseen |= (values > lower) & (values < upper)
        row_indices = np.flatnonzero(is_unseen)
        row_indices = row_indices[np.isfinite(values[row_indices])]
        nearest_indices = np.searchsorted(self._midpoints, values[row_indices])
        return row_indices, np.take(self._values, nearest_indices)


class OrdinalScales(dict[int, OrdinalScale]):
    """The scale of each ordinal column, by column index."""

    @cached_property
    def _value_sets(self) -> list[frozenset[float]]:
        return [scale.value_set for scale in self.values()]

    def round_codes(self, X: Array) -> Array:
        """Return `X`, or a copy with the nearest categories, which must be integers."""
        if not self or not len(X):
            return X
        if len(X) == 1:  # set lookups are much faster than array operations on one row
            minima = maxima = row = X[0].tolist()
            if all(map(contains, self._value_sets, map(row.__getitem__, self), strict=True)):
                return X
        else:
            minima = _reduce_columns(np.fmin, X).tolist()
            maxima = _reduce_columns(np.fmax, X).tolist()
        has_fractions = np.zeros(X.shape[1], np.bool_)
        if X.dtype.kind == "f":
            has_fractions = _reduce_columns(np.logical_or, np.floor(X) < X)
        rounded = X
        for index, scale in self.items():
            if not has_fractions[index] and scale.contains_range(minima[index], maxima[index]):
                continue
            row_indices, codes = scale.find_nearest_codes(X[:, index])
            if len(row_indices):
                if rounded is X:
                    rounded = X.astype(np.float64)
                rounded[row_indices, index] = codes
        return rounded


def _reduce_columns(operation: np.ufunc, X: Array) -> Array:
    """Reduce each column of `X`. Short rows are concatenated first, which vectorizes the loop."""
    if X.flags.c_contiguous and (stop := len(X) // _ROWS_PER_GROUP * _ROWS_PER_GROUP):
        partial_results = operation.reduce(X[:stop].reshape(-1, _ROWS_PER_GROUP * X.shape[1]))
        X = np.vstack([partial_results.reshape(_ROWS_PER_GROUP, -1), X[stop:]])
    reduced: Array = operation.reduce(X)
    return reduced
