"""Seeded, shuffled and stratified assignment of rows to folds or to a holdout set."""

from numbers import Integral, Real

import numpy as np

from tallybayes.exceptions import InputError
from tallybayes.kernels.jit import Array


def assign_folds(
    class_indices: Array, fold_count: int = 5, seed: int = 0, groups: Array | None = None
) -> Array:
    """Return each row's fold id. Rows with the same id in `groups` stay in one fold.

    If there are fewer groups than `fold_count`, each group is a fold.

    >>> np.bincount(assign_folds(np.array([0] * 9 + [1] * 2))).tolist()
    [3, 2, 2, 2, 2]
    """
    if not isinstance(fold_count, Integral) or fold_count < 2:
        raise InputError("out_of_fold.invalid_fold_count", value=fold_count)
    if groups is not None:
        return _assign_group_folds(class_indices, fold_count, seed, groups)[groups]
    fold_ids = np.empty(len(class_indices), np.intp)
    # The round-robin continues across classes, so small classes do not all start in fold 0.
    fold_ids[_shuffle_with_seed(class_indices, seed)] = np.arange(len(class_indices)) % fold_count
    return fold_ids


def shuffle_stratified(class_indices: Array, seed: int) -> Array:
    """Return a permutation of the rows in which each prefix has about the class proportions."""
    order = _shuffle_with_seed(class_indices, seed)
    class_sizes = np.bincount(class_indices)
    relative_ranks = _compute_ranks_in_class(class_sizes) / np.repeat(class_sizes, class_sizes)
    return np.asarray(order[np.argsort(relative_ranks, kind="stable")])


def make_holdout_mask(class_indices: Array, fraction: float, seed: int = 0) -> Array:
    """Return a mask of about `fraction` of each class's rows. Each class keeps a training row.

    >>> int(make_holdout_mask(np.array([0] * 10 + [1] * 20), 0.3).sum())
    9
    """
    if not isinstance(fraction, Real) or not 0 < fraction < 1:
        raise InputError("out_of_fold.invalid_holdout", value=fraction)
    order = _shuffle_with_seed(class_indices, seed)
    class_sizes = np.bincount(class_indices)
    max_test_sizes = np.maximum(class_sizes - 1, 0)
    if not max_test_sizes.any():
        raise InputError("out_of_fold.singleton_classes")
    quotas = fraction * class_sizes
    test_sizes = np.minimum(np.floor(quotas + 1e-9).astype(np.intp), max_test_sizes)
    # The largest remainder method distributes the rows that rounding down left over.
    by_remainder = np.argsort(test_sizes - quotas, kind="stable")
    eligible_classes = by_remainder[(test_sizes < max_test_sizes)[by_remainder]]
    shortfall = max(round(fraction * len(class_indices)), 1) - test_sizes.sum()
    test_sizes[eligible_classes[:shortfall]] += 1
    is_test = np.empty(len(class_indices), np.bool_)
    is_test[order] = _compute_ranks_in_class(class_sizes) < np.repeat(test_sizes, class_sizes)
    return is_test


def shuffle_within_classes(class_indices: Array, rng: np.random.Generator) -> Array:
    """Return the row indices sorted by class, in random order within each class."""
    permutation = rng.permutation(len(class_indices))
    # Narrow integers are radix-sorted.
    sort_keys = class_indices[permutation].astype(np.min_scalar_type(class_indices.max()))
    return permutation[np.argsort(sort_keys, kind="stable")]


def _assign_group_folds(class_indices: Array, fold_count: int, seed: int, groups: Array) -> Array:
    group_sizes = np.bincount(groups)
    if len(group_sizes) < 2:
        raise InputError("out_of_fold.single_group")
    # A group has the class of its first row. Within a class, large groups are assigned first.
    _, first_rows = np.unique(groups, return_index=True)
    group_classes = class_indices[first_rows]
    order = _shuffle_with_seed(group_classes, seed)
    order = order[np.lexsort((-group_sizes[order], group_classes[order]))]
    # Serpentine order (0, 1, 2, 2, 1, 0, ...) balances the fold sizes.
    phases = np.arange(len(group_sizes)) % (2 * fold_count)
    fold_ids = np.empty(len(group_sizes), np.intp)
    fold_ids[order] = np.minimum(phases, 2 * fold_count - 1 - phases)
    return fold_ids


def _compute_ranks_in_class(class_sizes: Array) -> Array:
    """Return each row's rank within its class, for rows that are sorted by class."""
    start_offsets = np.cumsum(class_sizes) - class_sizes
    return np.asarray(np.arange(class_sizes.sum()) - np.repeat(start_offsets, class_sizes))


def _shuffle_with_seed(class_indices: Array, seed: int) -> Array:
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError("out_of_fold.invalid_seed", value=seed)
    if len(class_indices) < 2:
        raise InputError("out_of_fold.too_few_rows")
    return shuffle_within_classes(class_indices, np.random.default_rng(seed))
