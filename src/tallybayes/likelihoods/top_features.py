"""Ranking the features that favor each class by a shrunk log-odds ratio, and naming ranges."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.kernels.top_features import (
    CLASS_INDEX,
    FEATURE_INDEX,
    FIELD_COUNT,
    LOG_ODDS,
    select_top_features,
)
from tallybayes.likelihoods.contributions import FeatureKey, RankedFeatures

_ABOVE, _BELOW, _BETWEEN = range(3)
# A one-sided range is easier to read, so it wins unless the two-sided one is clearly better.
_TWO_SIDED_PENALTY = 0.9
_MIN_DIGITS = 4


def rank_counts(
    counts: Array, totals: Array, max_count: int, get_features: Callable[[Array], list[FeatureKey]]
) -> list[RankedFeatures]:
    """Return up to `max_count` features per class from `counts[class, feature]`.

    `totals` holds the denominators by class, or by class and feature. `get_features` maps feature
    indices to their keys.
    """
    class_indices, feature_indices, metrics = _select_features(counts, totals, max_count)
    return [
        RankedFeatures(class_indices.tolist(), get_features(feature_indices), *metrics.tolist())
    ]


def rank_bin_ranges(
    counts: Array, totals: Array, get_feature: Callable[[int, int], FeatureKey]
) -> list[RankedFeatures]:
    """Greedily select each class's best non-adjacent ranges of bins from `counts[class, bin]`.

    `totals` is by class. `get_feature` maps a range's first and last bin to its key.
    """
    first_bins, last_bins = np.triu_indices(counts.shape[1])
    cumulative_counts = np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0)))
    range_counts = cumulative_counts[:, last_bins + 1] - cumulative_counts[:, first_bins]
    class_indices, range_indices, metrics = _select_features(range_counts, totals, len(first_bins))
    first_bins = first_bins[range_indices]
    last_bins = last_bins[range_indices]
    selected = []
    for class_index in range(len(counts)):
        candidates = np.flatnonzero(class_indices == class_index)
        while len(candidates):
            best = candidates[0]
            selected.append(best)
            is_above = first_bins[candidates] > last_bins[best] + 1
            is_below = last_bins[candidates] < first_bins[best] - 1
            candidates = candidates[is_above | is_below]
    features = list(
        map(get_feature, first_bins[selected].tolist(), last_bins[selected].tolist(), strict=True)
    )
    return [
        RankedFeatures(class_indices[selected].tolist(), features, *metrics[:, selected].tolist())
    ]


def rank_value_ranges(
    class_index: int, bounds: Array, weights_below: Array, totals: Array, max_count: int
) -> list[RankedFeatures]:
    """Select one range per column for a class: above its lower bound, below its upper, or between.

    `bounds` has shape (2, column_count). `weights_below` has shape (2, class_count, column_count)
    and holds the weight below each bound. `totals` is by class and column.
    """
    below_low, below_high = weights_below
    range_weights = np.stack([totals - below_low, below_high, below_high - below_low], axis=-1)
    counts = range_weights.reshape(len(range_weights), -1)
    _, range_indices, metrics = _select_features(
        counts, totals.repeat(3, axis=1), counts.shape[1], slice(class_index, class_index + 1)
    )
    columns, range_types = np.divmod(range_indices, 3)
    scores = metrics[-1] * np.where(range_types == _BETWEEN, _TWO_SIDED_PENALTY, 1)
    order = np.lexsort((range_indices, -scores))
    _, best_ranks = np.unique(columns[order], return_index=True)
    selected = order[np.sort(best_ranks)[:max_count]]
    features: list[FeatureKey] = []
    for column, range_type in zip(columns[selected].tolist(), range_types[selected], strict=True):
        low, high = bounds[:, column]
        name = format_range(low, high, range_type != _BELOW, range_type != _ABOVE)
        features.append(((column,), name))
    return [RankedFeatures([class_index] * len(selected), features, *metrics[:, selected].tolist())]


def format_range(low: float, high: float, has_low: bool = True, has_high: bool = True) -> str:
    """Return the label of the interval (`low`, `high`], or of one of its sides.

    >>> format_range(1.23456, 2), format_range(20001.26, 20009, has_high=False)
    ('1.235 to 2', '> 20001.3')
    >>> format_range(-np.inf, 3)
    '≤ 3'
    """
    if high == -low == np.inf:
        return "present"
    low_label, high_label = _format_bounds([low, high])
    if not has_low or low == -np.inf:
        return f"≤ {high_label}"
    return f"{low_label} to {high_label}" if has_high and high < np.inf else f"> {low_label}"


def format_bins(edges: Sequence[float], separator: str = " to ") -> list[str]:
    """Return the label of each bin. An edge has the same digits in both of its bins.

    >>> format_bins([20001.26, 20009]), format_bins([])
    (['≤ 20001.3', '20001.3 to 20009', '> 20009'], ['present'])
    """
    labels = _format_bounds(edges)
    if not labels:
        return ["present"]
    return [f"≤ {labels[0]}", *map(separator.join, pairwise(labels)), f"> {labels[-1]}"]


def _format_bounds(bounds: Sequence[float]) -> list[str]:
    """Round each bound to enough significant digits to distinguish it from its neighbors."""
    digit_counts = [_MIN_DIGITS] * len(bounds)
    for index, (low, high) in enumerate(pairwise(bounds)):
        magnitude = max(abs(low), abs(high))
        if low < high and magnitude < np.inf:
            required_count = int(np.log10(magnitude / (high - low))) + 3
            digit_counts[index] = max(digit_counts[index], required_count)
            digit_counts[index + 1] = max(_MIN_DIGITS, required_count)
    labels = []
    for bound, digit_count in zip(bounds, digit_counts, strict=True):
        rounded = float(f"{float(bound):.{digit_count}g}")
        # The higher precision avoids scientific notation below 1e9.
        labels.append(f"{rounded:.{max(digit_count, 9)}g}")
    return labels


def _select_features(
    counts: Array, totals: Array, max_count: int, class_slice: slice = slice(None)
) -> tuple[Array, Array, Array]:
    """Select up to `max_count` features for each class of `class_slice`, best first.

    Return their class indices within the slice, their feature indices, and an array whose rows are
    the numeric fields of `RankedFeatures`.
    """
    totals = totals.reshape(len(counts), totals.size // len(counts))
    max_count = min(max_count, counts.shape[1])
    class_counts = counts[class_slice]
    records = np.zeros((len(class_counts) * max_count + 1, FIELD_COUNT))
    record_count = select_top_features(
        class_counts,
        totals[class_slice],
        counts.sum(axis=0),
        totals.sum(axis=0),
        max_count,
        records,
    )
    fields = records[:record_count].T
    class_indices = fields[CLASS_INDEX].astype(np.intp)
    return class_indices, fields[FEATURE_INDEX].astype(np.intp), fields[LOG_ODDS:]
