"""Checks of the assumptions of Naive Bayes: conditional independence and normality."""

from collections import defaultdict
from typing import Literal

import numpy as np
import polars as pl

from tallybayes.data_checks.sample import DataSample, encode_series
from tallybayes.diagnostics import Diagnostic
from tallybayes.i18n import Message, Parameter
from tallybayes.kernels.jit import Array
from tallybayes.tables.messages import join_messages

type _ShapeViolation = Literal["zeros", "skew", "modes"]

STRONG_DEPENDENCE = 0.7  # of |r| or Cramér's V
MAX_NUMERIC_COLUMNS = 400
MAX_CATEGORICAL_COLUMNS = 60

_MIN_ROWS = 30
_MIN_GROUP_ROWS = 10  # of a class, or of the rows in which both columns have a value
_MAX_CATEGORIES = 12
_MAX_CLASSES = 10
_MAX_PUBLISHED_PAIRS = 20
_MAX_EXAMPLE_PAIRS = 3
_ROUNDING_TOLERANCE = 1e-14
_MIN_ZERO_FRACTION = 0.25
_MAX_SKEWNESS = 1.5
_MAX_HISTOGRAM_CLASSES = 4
_MAX_HISTOGRAM_BINS = 12
_MIN_VALLEY_Z_SCORE = 3.5

_SUGGESTED_KINDS: dict[_ShapeViolation, str] = {
    "zeros": "quantile",
    "skew": "yeo-johnson",
    "modes": "kde",
}


def check_assumptions(sample: DataSample) -> list[Diagnostic]:
    """Report strongly dependent column pairs and Gaussian columns that are not normal."""
    if len(sample.class_indices) < _MIN_ROWS:
        return []
    return [
        *_check_dependence("data_checks.correlation", *compute_correlations(sample)),
        *_check_dependence("data_checks.association", *compute_associations(sample)),
        *_check_normality(sample),
    ]


def _check_dependence(key: str, names: list[str], strengths: Array) -> list[Diagnostic]:
    pairs = find_strongest_pairs(names, strengths, STRONG_DEPENDENCE)
    if not pairs:
        return []
    examples = join_messages(
        Message("data_checks.pairs.example", first=first, second=second, strength=strength)
        for first, second, strength in pairs[:_MAX_EXAMPLE_PAIRS]
    )
    if len(pairs) > _MAX_EXAMPLE_PAIRS:
        omitted_count = len(pairs) - _MAX_EXAMPLE_PAIRS
        examples = Message("data_checks.pairs.truncated", examples=examples, count=omitted_count)
    details = {"pairs": pairs[:_MAX_PUBLISHED_PAIRS], "count": len(pairs)}
    return [Diagnostic(key, None, details, {"examples": examples})]


def find_strongest_pairs(
    names: list[str], matrix: Array, min_strength: float
) -> list[tuple[str, str, float]]:
    """Return the pairs whose absolute entry is at least `min_strength`, strongest first."""
    index_pairs = np.argwhere(np.triu(np.abs(matrix) >= min_strength, 1))
    pairs = [(names[i], names[j], float(matrix[i, j])) for i, j in index_pairs]
    return sorted(pairs, key=lambda pair: -abs(pair[2]))


def compute_correlations(sample: DataSample) -> tuple[list[str], Array]:
    """Return the numeric columns and their pooled within-class Pearson correlations.

    Each correlation uses the rows in which both columns have a value.
    """
    names = [
        name
        for name, kind in sample.kinds.items()
        if kind not in ("categorical", "text") and sample.features[name].dtype != pl.String
    ][:MAX_NUMERIC_COLUMNS]
    if len(names) < 2:
        return [], np.zeros((0, 0))
    residuals = np.array(
        [
            _center_by_class(_to_scaled_array(sample.features[name]), sample.class_indices)
            for name in names
        ]
    )
    is_observed = np.isfinite(residuals).astype(np.float64)
    residuals = np.nan_to_num(residuals)
    sums_of_squares = residuals**2 @ is_observed.T
    has_enough_rows = is_observed @ is_observed.T >= _MIN_GROUP_ROWS
    norms = np.where(has_enough_rows, np.sqrt(sums_of_squares * sums_of_squares.T), 0)
    return names, _divide_or_zero(residuals @ residuals.T, norms)


def compute_associations(sample: DataSample) -> tuple[list[str], Array]:
    """Return the categorical columns and their bias-corrected within-class Cramér's V.

    V² is averaged over the largest classes, weighted by class size.
    """
    names = [name for name, kind in sample.kinds.items() if kind == "categorical"]
    names = names[:MAX_CATEGORICAL_COLUMNS]
    if len(names) < 2:
        return [], np.zeros((0, 0))
    blocks = [_encode_one_hot(sample.features[name]) for name in names]
    indicators = np.hstack(blocks)
    membership = np.repeat(np.eye(len(names)), [block.shape[1] for block in blocks], axis=1)
    weighted_sum = np.zeros((len(names), len(names)))
    total_row_count = 0
    for class_index in _find_largest_classes(sample.class_indices):
        class_indicators = indicators[sample.class_indices == class_index]
        weighted_sum += len(class_indicators) * _compute_squared_v(class_indicators, membership)
        total_row_count += len(class_indicators)
    return names, np.sqrt(weighted_sum / max(total_row_count, 1))


def _compute_squared_v(indicators: Array, membership: Array) -> Array:
    """Return the bias-corrected V² of all column pairs.

    `indicators` is one-hot, of shape (rows, categories). `membership`, of shape (columns,
    categories), is 1 where a category belongs to a column.
    """
    joint_counts = (indicators.T @ indicators).astype(np.float64)
    # The count of each category among the rows that have a value in the other category's column.
    marginal_counts = (joint_counts @ membership.T) @ membership
    ratios = _divide_or_zero(joint_counts**2, marginal_counts * marginal_counts.T)
    phi_squared = membership @ ratios @ membership.T - 1
    row_counts = np.maximum(membership @ joint_counts @ membership.T, 2)
    degrees_of_freedom = np.maximum(membership @ (joint_counts.diagonal() > 0) - 1, 0)
    bias = np.outer(degrees_of_freedom, degrees_of_freedom) / (row_counts - 1)
    max_phi_squared = np.maximum(np.minimum.outer(degrees_of_freedom, degrees_of_freedom), 1)
    squared_v: Array = np.maximum(phi_squared - bias, 0) / max_phi_squared
    return squared_v


def _divide_or_zero(numerators: Array, denominators: Array) -> Array:
    quotients = np.zeros(denominators.shape)
    np.divide(numerators, denominators, out=quotients, where=denominators > 0)
    return quotients


def _encode_one_hot(column: pl.Series) -> Array:
    """Return an indicator for each frequent category and one for all others. Nulls are all 0."""
    codes = encode_series(column)
    frequency_ranks = np.argsort(np.argsort(-np.bincount(codes)))
    indicator_indices = np.minimum(frequency_ranks, _MAX_CATEGORIES - 1)
    identity = np.eye(indicator_indices.max() + 1, dtype=np.float32)
    indicators: Array = identity[indicator_indices[codes]]
    indicators[column.is_null().to_numpy()] = 0
    return indicators


def _find_largest_classes(class_indices: Array) -> Array:
    class_sizes = np.bincount(class_indices)
    largest_classes: Array = np.argsort(-class_sizes, kind="stable")[:_MAX_CLASSES]
    return largest_classes[class_sizes[largest_classes] >= _MIN_GROUP_ROWS]


def _to_scaled_array(column: pl.Series) -> Array:
    """Return the values scaled to [-1, 1], so that their powers cannot overflow."""
    values = column.cast(pl.Float64).to_numpy()
    scaled_values: Array = values / (np.abs(np.nan_to_num(values)).max() or 1)
    return scaled_values


def _center_by_class(values: Array, class_indices: Array) -> Array:
    class_sums = np.bincount(class_indices, np.nan_to_num(values))
    observed_counts = np.bincount(class_indices, np.isfinite(values))
    class_means = class_sums / np.maximum(observed_counts, 1)
    residuals = values - class_means[class_indices]
    return np.where(np.abs(residuals) < _ROUNDING_TOLERANCE, 0, residuals)


def _check_normality(sample: DataSample) -> list[Diagnostic]:
    gaussian_names = [name for name, kind in sample.kinds.items() if kind == "gaussian"]
    names_by_violation = defaultdict(list)
    for name in gaussian_names[:MAX_NUMERIC_COLUMNS]:
        values = _to_scaled_array(sample.features[name])
        if violation := _find_shape_violation(values, sample.class_indices):
            names_by_violation[violation].append(name)
    return [
        Diagnostic(
            f"data_checks.{violation}",
            names[0] if len(names) == 1 else None,
            {"columns": names},
            {"kinds": Parameter("kinds", {names[0]: _SUGGESTED_KINDS[violation]})},
        )
        for violation, names in names_by_violation.items()
    ]


def _find_shape_violation(values: Array, class_indices: Array) -> _ShapeViolation | None:
    is_observed = np.isfinite(values)
    values = values[is_observed]
    class_indices = class_indices[is_observed]
    if len(values) < _MIN_ROWS:
        return None
    if _is_zero_inflated(values):
        return "zeros"
    if _is_skewed(_center_by_class(values, class_indices)):
        return "skew"
    largest_classes = _find_largest_classes(class_indices)[:_MAX_HISTOGRAM_CLASSES]
    if any(_is_multimodal(values[class_indices == index]) for index in largest_classes):
        return "modes"
    return None


def _is_zero_inflated(values: Array) -> bool:
    """Return whether zeros are frequent, and twice as frequent as the smallest other value."""
    zero_fraction = np.mean(values == 0)
    if zero_fraction < _MIN_ZERO_FRACTION:
        return False
    smallest_nonzero = np.min(values[values != 0], initial=1)
    return bool(zero_fraction > 2 * np.mean(values == smallest_nonzero))


def _is_skewed(residuals: Array) -> bool:
    squares = residuals * residuals
    return bool(abs(np.mean(squares * residuals)) > _MAX_SKEWNESS * np.mean(squares) ** 1.5)


def _is_multimodal(values: Array) -> bool:
    """Return whether the histogram has a significant valley, below half of the peaks around it."""
    sorted_values = np.sort(values)
    lower, upper = np.interp([0.01, 0.99], np.linspace(0, 1, len(values)), sorted_values)
    spacings = np.sort(np.diff(sorted_values))
    spacings = spacings[spacings > 0]
    if len(values) < 2 * _MIN_ROWS or len(spacings) < _MAX_HISTOGRAM_BINS or upper == lower:
        return False
    # A bin spans at least two median spacings, so that discrete values leave no empty bins.
    median_spacing = spacings[len(spacings) // 2]
    bin_count = max(3, min(_MAX_HISTOGRAM_BINS, int((upper - lower) / median_spacing / 2)))
    edges = np.linspace(lower, np.nextafter(upper, np.inf), bin_count + 1)
    counts = np.diff(np.searchsorted(sorted_values, edges))
    left_peaks = np.maximum.accumulate(counts)
    right_peaks = np.maximum.accumulate(counts[::-1])[::-1]
    lower_peaks = np.minimum(left_peaks, right_peaks)
    is_valley = counts < lower_peaks / 2
    is_significant = lower_peaks - counts > _MIN_VALLEY_Z_SCORE * np.sqrt(lower_peaks + counts)
    has_major_peaks = lower_peaks > counts.max() / 4
    return bool((is_valley & is_significant & has_major_peaks).any())
