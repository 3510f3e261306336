"""Bin edges for a numeric column. A value equal to an edge belongs to the bin below it."""

import math

import numpy as np

from tallybayes.kernels.jit import Array


def compute_quantile_edges(values: Array, bin_count: int) -> Array:
    """Return the edges of at most `bin_count` equal-frequency bins. Tied values share a bin.

    >>> compute_quantile_edges(np.array([0.0, 0, 0, 0, 1, 2, 3, 4]), 4).tolist()
    [0.5, 2.5]
    """
    sorted_values = np.sort(values)
    size = len(sorted_values)
    if not size:
        return sorted_values
    quantiles = sorted_values[np.maximum(np.arange(1, bin_count) * size // bin_count - 1, 0)]
    split_indices = np.searchsorted(sorted_values, quantiles, side="right")
    # No value lies above a tie at the maximum, so split below that tie instead.
    split_indices[split_indices == size] = np.searchsorted(sorted_values, sorted_values[-1])
    return _compute_midpoints(sorted_values, np.unique(split_indices[split_indices > 0]))


def compute_mdl_edges(values: Array, class_indices: Array) -> Array:
    """Return the edges of Fayyad and Irani's entropy-based discretization.

    An interval is split recursively at the minimum of the class entropy, while the information
    gain exceeds the minimum description length (MDL) of the split.

    >>> compute_mdl_edges(np.arange(20.0), np.arange(20) // 10).tolist()
    [9.5]
    """
    order = np.argsort(values, kind="stable")
    sorted_values = values[order]
    sorted_classes = class_indices[order]
    split_indices = []
    stack = [(0, len(sorted_values))]
    while stack:
        start, stop = stack.pop()
        if left_size := _find_best_split(sorted_values[start:stop], sorted_classes[start:stop]):
            split_index = start + left_size
            split_indices.append(split_index)
            stack += [(start, split_index), (split_index, stop)]
    return _compute_midpoints(sorted_values, np.array(sorted(split_indices), np.int64))


def _compute_midpoints(sorted_values: Array, split_indices: Array) -> Array:
    lower = sorted_values[split_indices - 1]
    upper = sorted_values[split_indices]
    midpoints = lower / 2 + upper / 2
    # The midpoint of adjacent floats may round up to `upper`, which belongs to the next bin.
    edges: Array = np.where(midpoints < upper, midpoints, lower)
    return edges


def _find_best_split(sorted_values: Array, class_indices: Array) -> int:
    """Return the number of rows left of the best split, or 0 if the MDL criterion rejects it."""
    size = len(sorted_values)
    candidates = np.flatnonzero(np.diff(sorted_values)) + 1
    if not len(candidates):
        return 0
    prefix_bits = _compute_prefix_bits(class_indices)
    suffix_bits = _compute_prefix_bits(class_indices[::-1])
    left_size = int(candidates[np.argmin(prefix_bits[candidates] + suffix_bits[size - candidates])])
    right_size = size - left_size
    total_bits = prefix_bits[size]
    left_bits = prefix_bits[left_size]
    right_bits = suffix_bits[right_size]

    class_count = len(np.unique(class_indices))
    left_class_count = len(np.unique(class_indices[:left_size]))
    right_class_count = len(np.unique(class_indices[left_size:]))
    cost = math.log2(size - 1) + math.log2(3**class_count - 2) - class_count * total_bits / size
    cost += left_class_count * left_bits / left_size + right_class_count * right_bits / right_size
    return left_size if total_bits - left_bits - right_bits > cost else 0


def _compute_prefix_bits(class_indices: Array) -> Array:
    """Return, for each n from 0, n times the entropy in bits of the first n labels."""
    size = len(class_indices)
    order = np.argsort(class_indices, kind="stable")
    sorted_classes = class_indices[order]
    ranks = np.empty(size, np.int64)  # the number of earlier rows of the same class
    ranks[order] = np.arange(size) - np.searchsorted(sorted_classes, sorted_classes)
    counts = np.arange(size + 1.0)
    n_log_n = counts * np.log2(np.maximum(counts, 1))
    bits: Array = n_log_n - np.append(0, np.cumsum(n_log_n[ranks + 1] - n_log_n[ranks]))
    return bits
