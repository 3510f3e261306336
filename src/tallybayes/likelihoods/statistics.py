"""Sufficient statistics that several families share: sums by column, and counts by key."""

from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.arithmetic import (
    compute_remaining_weight,
    reindex_rows,
    subtract_counts,
)
from tallybayes.likelihoods.base import SufficientStatistics
from tallybayes.likelihoods.validation import (
    require,
    require_counts,
    require_type,
    require_within_class_weights,
)
from tallybayes.utils.serialization import serializable


@serializable("column_sums", "sums", "missing_weights")
@dataclass
class ColumnSums(SufficientStatistics):
    """Non-negative sums of shape (class_count, column_count).

    `missing_weights` has the same shape and holds the weight of the missing cells. It is None if
    no cell was missing, or if the family does not need it.
    """

    sums: Array
    missing_weights: Array | None = None

    def reindex_classes(self, source_indices: Array) -> Self:
        """Reorder the rows of both arrays."""
        sums = reindex_rows(self.sums, source_indices)
        if self.missing_weights is None:
            return type(self)(sums)
        return type(self)(sums, reindex_rows(self.missing_weights, source_indices))

    def add(self, other: Self) -> None:
        """Add elementwise."""
        self.sums += other.sums
        if other.missing_weights is not None:
            previous = 0 if self.missing_weights is None else self.missing_weights
            self.missing_weights = other.missing_weights + previous

    def subtract(self, other: Self) -> Self:
        """Subtract elementwise."""
        missing_weights = None if self.missing_weights is None else self.missing_weights.copy()
        if other.missing_weights is not None:
            previous = np.zeros_like(self.sums) if missing_weights is None else missing_weights
            missing_weights = subtract_counts(previous, other.missing_weights)
        return type(self)(subtract_counts(self.sums, other.sums), missing_weights)

    def get_observed_weights(self, class_weights: Array) -> Array:
        """Return the weight of the non-missing cells, broadcastable to the shape of `sums`."""
        if self.missing_weights is None:
            return class_weights[:, None]
        return compute_remaining_weight(class_weights[:, None], self.missing_weights)

    def validate(self, class_weights: Array, column_count: int) -> None:
        """Raise `InconsistentStateError` unless the arrays agree with the arguments."""
        require_counts(self.sums, (len(class_weights), column_count))
        require(not self.sums[class_weights == 0].any(), "likelihoods.state.empty_class_has_counts")
        if self.missing_weights is not None:
            require_counts(self.missing_weights, self.sums.shape)
            require_within_class_weights(self.missing_weights, class_weights)


class KeyIndex(Protocol):
    """Assigns consecutive ids to keys, as `Vocabulary` and `CategoryIndex` do."""

    def __len__(self) -> int: ...

    def add_all(self, other: Self, /) -> Array:
        """Insert the keys of `other`, and return their ids."""

    def find_all(self, other: Self, /) -> Array:
        """Return the ids of the keys of `other`, with -1 for unknown keys."""

    def take(self, ids: Array, /) -> Any:
        """Return a new index of the keys with these `ids`."""


@serializable("keyed_counts", "keys", "counts", "row_counts", "missing_weights", "has_fixed_keys")
@dataclass
class KeyedCounts[Keys: KeyIndex = Any](SufficientStatistics):
    """Counts of keys that training discovers: terms or categories.

    Attributes
    ----------
    counts
        Shape (class_count, capacity). The capacity may exceed the number of keys.
    row_counts
        Shape (capacity,). A key's support in integer rows, which subtract without rounding error.
        A key exists while this is positive.
    missing_weights
        By class, the weight of the rows whose text was missing.
    has_fixed_keys
        Whether `keys` belongs to the likelihood, and keeps unused keys.
    """

    keys: Keys
    counts: Array
    row_counts: Array
    missing_weights: Array
    has_fixed_keys: bool = False

    @classmethod
    def from_keys(cls, keys: Keys, class_count: int, has_fixed_keys: bool = False) -> Self:
        """Return zero counts of `keys`."""
        key_count = len(keys)
        counts = np.zeros((class_count, key_count))
        return cls(keys, counts, np.zeros(key_count), np.zeros(class_count), has_fixed_keys)

    def get_state(self) -> dict[str, object]:
        """Return the fields to store in a model file, without free capacity."""
        row_counts = self.row_counts[: len(self.keys)]
        return vars(self) | {"counts": self.get_counts(), "row_counts": row_counts}

    def get_counts(self) -> Array:
        """Return a view of `counts` without free capacity."""
        return self.counts[:, : len(self.keys)]

    def reserve_capacity(self, extra_count: int = 0) -> None:
        """Grow the arrays geometrically to hold all keys and `extra_count` more."""
        required_capacity = len(self.keys) + extra_count
        capacity = len(self.row_counts)
        if required_capacity <= capacity:
            return
        new_capacity = required_capacity + capacity // 2
        counts = np.zeros((len(self.counts), new_capacity))
        row_counts = np.zeros(new_capacity)
        counts[:, :capacity] = self.counts
        row_counts[:capacity] = self.row_counts
        self.counts = counts
        self.row_counts = row_counts

    def reindex_classes(self, source_indices: Array) -> Self:
        """Reorder the classes, and copy the keys unless they are fixed."""
        return type(self)(
            self.keys if self.has_fixed_keys else self.keys.take(np.arange(len(self.keys))),
            reindex_rows(self.counts, source_indices),
            self.row_counts.copy(),
            reindex_rows(self.missing_weights, source_indices),
            self.has_fixed_keys,
        )

    def add(self, other: Self) -> None:
        """Add by key, inserting new keys."""
        key_ids = self.keys.add_all(other.keys)
        self.reserve_capacity()
        self.counts[:, key_ids] += other.get_counts()
        self.row_counts[key_ids] += other.row_counts[: len(key_ids)]
        self.missing_weights += other.missing_weights

    def subtract(self, other: Self) -> Self:
        """Subtract by key, dropping the keys that lose their last row."""
        key_ids = self.keys.find_all(other.keys)
        require(key_ids.min(initial=0) >= 0, "likelihoods.state.unknown_key")
        counts = self.counts.copy()
        row_counts = self.row_counts.copy()
        counts[:, key_ids] = subtract_counts(counts[:, key_ids], other.get_counts())
        row_counts[key_ids] = subtract_counts(row_counts[key_ids], other.row_counts[: len(key_ids)])
        removed_ids = key_ids[row_counts[key_ids] == 0]
        require(not counts[:, removed_ids].any(), "likelihoods.state.different_counts")
        missing_weights = subtract_counts(self.missing_weights, other.missing_weights)
        result = replace(
            self, counts=counts, row_counts=row_counts, missing_weights=missing_weights
        )
        return result.drop_unused_keys()

    def drop_unused_keys(self) -> Self:
        """Return the counts without the keys that occur in no row. The result may be `self`."""
        used_ids = self.row_counts.nonzero()[0]
        if self.has_fixed_keys or len(used_ids) == len(self.keys):
            return self
        return type(self)(
            self.keys.take(used_ids),
            self.counts.take(used_ids, axis=1),
            self.row_counts[used_ids],
            self.missing_weights,
        )

    def prune(self, max_key_count: int) -> bool:
        """Keep the `max_key_count // 2` most frequent keys, so that pruning stays infrequent."""
        key_count = len(self.keys)
        if self.has_fixed_keys or key_count <= max_key_count:
            return False
        ids_by_frequency = np.argsort(-self.row_counts[:key_count], kind="stable")
        self.row_counts[ids_by_frequency[max_key_count // 2 :]] = 0
        pruned = self.drop_unused_keys()
        self.keys = pruned.keys
        self.counts = pruned.counts
        self.row_counts = pruned.row_counts
        return True

    def validate(self, class_weights: Array, key_type: type) -> None:
        """Raise `InconsistentStateError` unless the fields agree with the arguments."""
        require_type(self.keys, key_type)
        key_count = len(self.keys)
        capacity = len(self.row_counts)
        require_counts(self.row_counts, (max(key_count, capacity),))
        require_counts(self.counts, (len(class_weights), capacity))
        require(not self.row_counts[key_count:].any(), "likelihoods.state.duplicate_key")
        require_counts(self.missing_weights, class_weights.shape)
        require_within_class_weights(self.missing_weights, class_weights)
        empty_class_counts = self.counts[class_weights == 0]
        require(not empty_class_counts.any(), "likelihoods.state.empty_class_has_counts")
