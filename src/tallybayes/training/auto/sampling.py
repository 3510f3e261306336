"""The deduplicated row sample on which the structure and weights are fitted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.preprocessing.labels import EncodedLabels
from tallybayes.training.auto.solver import WeightedLabels

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_MIN_UNIQUE_ROW_COUNT = 20
_MAX_LABEL_CONFLICT_RATE = 0.05


class DeduplicatedSample(NamedTuple):
    """One representative row for each group of duplicates."""

    row_indices: Array  # into the rows passed to `deduplicate_rows`
    labels: WeightedLabels
    unit_weight: float  # the `sample_weight` that corresponds to 1 in `labels`


def sample_rows(labels: EncodedLabels, max_row_count: int, rng: np.random.Generator) -> Array:
    """Return the sorted indices of up to `max_row_count` rows with nonzero weight."""
    if labels.weights is None:
        row_indices = np.arange(len(labels.codes))
    else:
        row_indices = np.flatnonzero(labels.weights)
    if len(row_indices) <= max_row_count:
        return row_indices
    return np.sort(rng.choice(row_indices, max_row_count, replace=False))


def deduplicate_rows(
    labels: EncodedLabels, column_codes: Sequence[Array], text_hashes: Sequence[Array], prior: Array
) -> DeduplicatedSample:
    """Merge the rows with equal codes, text hashes and class.

    Duplicates are treated as copies, as in oversampled data, if they agree in class and are
    unlikely to occur by chance. Leave-one-out scoring removes all copies of a row together,
    because they would otherwise leak its label.
    """
    row_hashes = np.zeros(len(labels.codes), np.uint64)
    for values in (*column_codes, *text_hashes):
        _update_hashes(row_hashes, values)
    unique_count = len(np.unique(row_hashes))
    _update_hashes(row_hashes, labels.codes)
    _, row_indices, group_ids = np.unique(row_hashes, return_index=True, return_inverse=True)

    entropy = np.inf if text_hashes else _compute_collision_entropy(column_codes, labels)
    are_copies = (
        len(row_indices) <= (1 + _MAX_LABEL_CONFLICT_RATE) * unique_count
        and unique_count >= _MIN_UNIQUE_ROW_COUNT
        and entropy > 2 * np.log(unique_count) + 2  # the birthday bound
    )
    if text_hashes and not are_copies:  # texts use folds, which cannot divide a merged row
        row_indices = group_ids = np.arange(len(row_hashes))
    weights = np.bincount(group_ids, labels.weights).astype(np.float64)
    if text_hashes:  # restore the row order, since text hashes depend on the order of term ids
        weights = weights[np.argsort(row_indices)]
        row_indices = np.sort(row_indices)

    class_indices = labels.codes[row_indices]
    if are_copies:
        loo_weights = _clip_outlier_weights(weights, class_indices)
    elif labels.weights is None or np.array_equal(labels.weights, np.ceil(labels.weights)):
        loo_weights = np.ones(len(row_indices))
    else:
        loo_weights = np.bincount(group_ids, labels.weights**2) / weights
    unit_weight = float(loo_weights @ weights / weights.sum())

    def normalize_weights(values: Array) -> Array:
        normalized: Array = np.maximum(values / unit_weight, 1e-12).astype(np.float32)
        return normalized

    sample_labels = WeightedLabels(
        class_indices, normalize_weights(weights), normalize_weights(loo_weights), prior
    )
    return DeduplicatedSample(row_indices, sample_labels, unit_weight)


def _update_hashes(row_hashes: Array, values: Array) -> None:
    """Mix one value per row into `row_hashes`, in place."""
    row_hashes += values.astype(np.uint64)
    row_hashes *= _HASH_MULTIPLIER
    row_hashes ^= row_hashes >> np.uint64(31)


def _compute_collision_entropy(column_codes: Sequence[Array], labels: EncodedLabels) -> float:
    """Return `-log P(two random rows are equal)`, assuming independent columns."""
    entropy = 0.0
    for codes in column_codes:
        frequencies = np.bincount(codes, labels.weights) / labels.get_total_weight()
        entropy -= float(np.log(frequencies @ frequencies))
    return entropy


def _clip_outlier_weights(weights: Array, class_indices: Array) -> Array:
    """Clip `weights` to the 90th percentile of their class.

    A row that is far more frequent than the others, such as all zeros, is not a copy.
    """
    clipped = weights.copy()
    for class_index in np.unique(class_indices[weights > weights.min()]):
        in_class = class_indices == class_index
        class_weights = weights[in_class]
        percentile = np.sort(class_weights)[(len(class_weights) - 1) * 9 // 10]
        clipped[in_class] = np.minimum(class_weights, percentile)
    return clipped
