"""Validation and encoding of class labels and sample weights."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from sklearn.exceptions import DataConversionWarning

from tallybayes.exceptions import InputError
from tallybayes.i18n import Message
from tallybayes.kernels.categorical import count_classes, count_small_integers
from tallybayes.kernels.jit import Array
from tallybayes.preprocessing.columns import Column, is_missing
from tallybayes.preprocessing.encoding import factorize, get_category_name
from tallybayes.preprocessing.frames import adapt_integer_series
from tallybayes.preprocessing.inputs import to_narwhals_series

MAX_CLASS_COUNT = 100_000
MAX_SAMPLE_WEIGHT = 1e20

_MAX_RESAMPLED_ROW_COUNT = 200_000
_BLOCK_ROW_COUNT = 1 << 15
# Above this many rows, `count_classes` is faster with several accumulators.
_MAX_SINGLE_ACCUMULATOR_ROW_COUNT = 1 << 12
# Labels of these dtypes are counted without hashing if they are in `range(_SMALL_INTEGER_LIMIT)`.
_SMALL_INTEGER_DTYPES = frozenset(map(np.dtype, ("i8", "i4", "i2", "i1", "u1", "?")))
_SMALL_INTEGER_LIMIT = 1024


@dataclass(slots=True)
class EncodedLabels:
    """The class index and the weight of each row. A row of weight 0 is treated as absent.

    The *support* of a row is its weight rounded up. Sums of support are exact integers, so they
    decide whether a class, a category or a term still exists after a subtraction.
    """

    classes: Array  # sorted unique labels
    codes: Array  # int32 indices into `classes`
    weights: Array | None = None
    class_counts: Array | None = None  # rows per class, if already counted

    def __getitem__(self, rows: slice | Array) -> EncodedLabels:
        weights = None if self.weights is None else self.weights[rows]
        return EncodedLabels(self.classes, self.codes[rows], weights)

    def get_total_weight(self) -> float:
        """Return the sum of the weights, or the row count if there are none."""
        return len(self.codes) if self.weights is None else float(self.weights.sum())

    def compute_class_totals(self) -> Array:
        """Return an array of shape (2, n_classes): each class's weight and its support."""
        if self.weights is None and self.class_counts is not None:
            return np.array((self.class_counts, self.class_counts), np.float64)
        accumulator_count = 4 if len(self.codes) > _MAX_SINGLE_ACCUMULATOR_ROW_COUNT else 1
        totals = np.zeros((2 * accumulator_count, len(self.classes)))
        count_classes(self.codes, self.weights, totals)
        if accumulator_count == 1:
            return totals
        summed: Array = totals.reshape(accumulator_count, 2, -1).sum(axis=0)
        return summed

    def group_rows_by_class(self) -> list[Array]:
        """Return the ascending row indices of each class."""
        return group_rows(self.codes, len(self.classes))

    def to_support_labels(self) -> EncodedLabels:
        """Return the same rows as a single class, weighted by their support."""
        weights = None if self.weights is None else np.ceil(self.weights)
        return EncodedLabels(self.classes[:1], np.zeros_like(self.codes), weights)

    def resample_by_weight(self) -> slice | Array:
        """Return an unweighted systematic resample of the rows, for choices such as bin edges.

        With integer weights of moderate sum, each row is repeated exactly `weight` times.
        """
        if self.weights is None:
            return slice(None)
        cumulative_weights = np.cumsum(self.weights)
        total_weight = cumulative_weights[-1]
        max_size = max(len(self.codes), _MAX_RESAMPLED_ROW_COUNT)
        is_exact = total_weight <= max_size and np.array_equal(self.weights, np.ceil(self.weights))
        size = int(total_weight) if is_exact else np.count_nonzero(self.weights)
        quantiles = (np.arange(size) + 0.5) * (total_weight / size)
        return np.asarray(np.searchsorted(cumulative_weights, quantiles))


def group_rows(codes: Array, group_count: int = 0) -> list[Array]:
    """Return the ascending row indices of each code, for at least `group_count` codes.

    >>> [rows.tolist() for rows in group_rows(np.array([2, 0, 2]))]
    [[1], [], [0, 2]]
    """
    end_offsets = np.cumsum(np.bincount(codes, minlength=group_count))
    return np.split(np.argsort(codes, kind="stable"), end_offsets[:-1])


def encode_labels(y: Any, row_count: int, sample_weight: Any = None) -> EncodedLabels:
    """Validate and encode `y` and `sample_weight` for an `X` of `row_count` rows.

    A label that occurs only in rows of weight 0 is neither validated nor a class.

    >>> labels = encode_labels(["spam", "ham", "spam"], 3)
    >>> labels.classes.tolist(), labels.codes.tolist()
    (['ham', 'spam'], [1, 0, 1])
    """
    column = _to_label_column(y)
    if not row_count:
        raise InputError("preprocessing.no_samples")
    if len(column) != row_count:
        raise InputError(
            "preprocessing.inconsistent_lengths", row_count=row_count, label_count=len(column)
        )
    weights = None if sample_weight is None else validate_sample_weight(sample_weight, row_count)
    has_zero_weight = weights is not None and not weights[weights.argmin()]
    if not has_zero_weight and (labels := _encode_small_integers(column)):
        labels.weights = weights
        return labels

    values, codes = _factorize_labels(column)
    if weights is None:
        observed_codes = np.arange(len(values))
    else:
        observed_codes = np.bincount(codes, weights).nonzero()[0]
    observed_labels = _validate_labels(values, observed_codes, codes)
    classes = np.array(sorted(set(observed_labels.tolist())), observed_labels.dtype)
    class_indices = np.zeros(len(values), np.int32)
    class_indices[observed_codes] = classes.searchsorted(observed_labels)
    if not isinstance(column, (list, tuple)) and classes.dtype.kind == "U":
        is_fixed_width = isinstance(column, np.ndarray) and column.dtype.kind == "U"
        classes = classes.astype(column.dtype if is_fixed_width else object)
    codes = _remap_codes(codes, class_indices)
    class_counts = np.bincount(codes) if weights is None and row_count <= _BLOCK_ROW_COUNT else None
    return EncodedLabels(classes, codes, weights, class_counts)


def find_all_classes(y: Any, row_count: int, sample_weight: Any) -> Array | None:
    """Return the classes including those of total weight 0, or None if there is no such class.

    A label of total weight 0 is omitted if it is missing or of another type than the classes.

    >>> find_all_classes(["spam", "ham", None], 3, [1, 0, 0]).tolist()
    ['ham', 'spam']
    """
    column = _to_label_column(y)
    if not 0 < row_count == len(column):
        return None  # `encode_labels` reports this
    weights = validate_sample_weight(sample_weight, row_count)
    if weights[weights.argmin()]:
        return None
    classes = encode_labels(column, row_count, weights).classes
    values, codes = _factorize_labels(column)
    if len(values) == len(classes):
        return None
    has_string_classes = isinstance(classes[0], str)
    is_valid = np.array(
        [isinstance(value, str) if has_string_classes else _is_integral(value) for value in values]
    )
    all_classes = encode_labels(column, row_count, is_valid[codes] | (weights > 0)).classes
    return all_classes if len(all_classes) > len(classes) else None


def validate_sample_weight(sample_weight: Any, row_count: int) -> Array:
    """Return `sample_weight` as a contiguous float64 array. A scalar is broadcast."""
    try:
        weights = np.asarray(sample_weight, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError("preprocessing.non_numeric_weights", reason=str(error)) from None
    weights = np.full(row_count, weights) if weights.ndim == 0 else np.ascontiguousarray(weights)
    if weights.shape != (row_count,):
        raise InputError("preprocessing.weight_shape", shape=weights.shape, row_count=row_count)
    # `argmin` and `argmax` have less call overhead than `min` and `max`.
    min_weight = weights[weights.argmin()]
    max_weight = weights[weights.argmax()]
    if not (min_weight >= 0 and max_weight <= MAX_SAMPLE_WEIGHT):
        index = int(np.argmin((weights >= 0) & (weights <= MAX_SAMPLE_WEIGHT)))
        raise InputError("preprocessing.weight_range", index=index, value=weights.item(index))
    if max_weight == 0:
        raise InputError("preprocessing.zero_weights")
    return weights


def merge_classes(classes: Array, other_classes: Array) -> tuple[Array, Array, Array]:
    """Return the sorted union of two class arrays, and the indices of each of them in it.

    Labels that differ only in type, such as 1, 1.0 and "1", are one class.
    """
    if not len(classes):
        return other_classes, np.zeros(0, np.int32), np.arange(len(other_classes), dtype=np.int32)
    other_indices = find_class_indices(classes, other_classes)
    is_new = other_indices < 0
    matched_indices = other_indices[~is_new]
    if len(np.unique(matched_indices)) < len(matched_indices):
        raise InputError("preprocessing.equivalent_labels", labels=other_classes.tolist())
    new_classes = other_classes[is_new]
    if not len(new_classes):
        return classes, np.arange(len(classes), dtype=np.int32), other_indices
    if isinstance(classes[0], str):
        new_classes = np.array([str(label) for label in new_classes.tolist()])
    elif isinstance(new_classes[0], str):
        raise InputError(
            "preprocessing.string_label_for_numeric_classes",
            classes=classes.tolist(),
            labels=new_classes.tolist(),
        )
    merged, inverse = np.unique(np.concatenate([classes, new_classes]), return_inverse=True)
    other_indices[is_new] = np.arange(len(classes), len(inverse))
    return merged, inverse[: len(classes)].astype(np.int32), inverse[other_indices].astype(np.int32)


def find_class_indices(classes: Array, labels: Iterable[Any]) -> Array:
    """Return the index of each label in `classes`, or -1. Falls back to the category name."""
    by_value = {label: index for index, label in enumerate(classes.tolist())}
    by_name = {get_category_name(label): index for label, index in by_value.items()}
    values = labels.tolist() if isinstance(labels, np.ndarray) else labels
    indices = [by_value.get(label, by_name.get(get_category_name(label), -1)) for label in values]
    return np.array(indices, np.int32)


def _to_label_column(y: Any) -> Column:
    if y is None:
        raise InputError("preprocessing.missing_y")
    if isinstance(y, (list, tuple)):
        return y
    if not isinstance(y, np.ndarray):
        if (integers := adapt_integer_series(y)) is not None:
            return integers
        if (series := to_narwhals_series(y)) is not None:
            return series
    column = np.asarray(y)
    if column.ndim == 2 and column.shape[1] == 1:
        message = str(Message("preprocessing.column_vector_y"))
        warnings.warn(message, DataConversionWarning, stacklevel=2)
        return column[:, 0]
    if column.ndim != 1:
        raise InputError("preprocessing.y_shape", shape=column.shape)
    return column


def _encode_small_integers(column: Column) -> EncodedLabels | None:
    """Encode booleans or small non-negative integers by counting. Returns None for other labels."""
    if type(column) is not np.ndarray or column.dtype not in _SMALL_INTEGER_DTYPES:
        return None
    codes = np.empty(len(column), np.int32)
    counts = np.zeros(_SMALL_INTEGER_LIMIT, np.int64)
    upper_bound = count_small_integers(np.ascontiguousarray(column), codes, counts)
    if upper_bound < 0:
        return None
    counts = counts[:upper_bound]
    observed = counts.nonzero()[0]
    if len(observed) < upper_bound:
        codes = _remap_codes(codes, (counts > 0).cumsum(dtype=np.int32) - 1)
        counts = counts[observed]
    return EncodedLabels(observed.astype(column.dtype), codes, None, counts)


def _remap_codes(codes: Array, new_codes: Array) -> Array:
    """Return `new_codes[codes]`, in place if `codes` is writable."""
    codes = codes if codes.flags.writeable else codes.copy()
    # In blocks, because `take` copies its indices to int64.
    for start in range(0, len(codes), _BLOCK_ROW_COUNT):
        block = codes[start : start + _BLOCK_ROW_COUNT]
        new_codes.take(block, out=block, mode="clip")
    return codes


def _is_integral(value: object) -> bool:
    if isinstance(value, (float, np.floating)):
        return value.is_integer()
    return isinstance(value, (int, np.integer, np.bool_))


def _factorize_labels(column: Column) -> tuple[list[Any] | Array, Array]:
    try:
        return factorize(column)
    except TypeError:  # the items of `column` are lists
        return _factorize_nested_labels(column)


def _factorize_nested_labels(y: Column) -> tuple[list[Any] | Array, Array]:
    try:
        return factorize(_to_label_column(np.asarray(y)))
    except TypeError, ValueError:
        raise InputError("preprocessing.nested_y") from None


def _validate_labels(values: list[Any] | Array, observed_codes: Array, codes: Array) -> Array:
    """Return `values[observed_codes]` as an array of valid class labels.

    `codes` locates the row of a missing label.
    """
    if len(observed_codes) > MAX_CLASS_COUNT:
        raise InputError(
            "preprocessing.too_many_classes", count=len(observed_codes), limit=MAX_CLASS_COUNT
        )
    labels: list[Any] | Array
    if isinstance(values, np.ndarray):
        labels = values[observed_codes]
        if labels.dtype.kind in "biuU":
            return labels
    else:
        labels = [values[code] for code in observed_codes.tolist()]
    for code, label in zip(observed_codes, labels, strict=True):
        if is_missing(label):
            raise InputError("preprocessing.missing_label", index=int(np.argmax(codes == code)))
    string_count = sum(isinstance(label, str) for label in labels)
    array = np.asarray(labels)
    if 0 < string_count < len(labels) or array.dtype.kind not in "biufU" or array.ndim != 1:
        raise InputError("preprocessing.mixed_label_types", labels=list(map(str, labels)))
    if array.dtype.kind == "f" and not all(label.is_integer() for label in array):
        raise InputError("preprocessing.continuous_labels")
    return array
