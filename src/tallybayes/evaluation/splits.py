"""Converting the `cv` parameter into sets of disjoint folds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Protocol

import numpy as np

from tallybayes.exceptions import InputError
from tallybayes.kernels.jit import Array
from tallybayes.preprocessing.columns import is_missing
from tallybayes.preprocessing.encoding import factorize
from tallybayes.preprocessing.inputs import to_narwhals_series
from tallybayes.preprocessing.labels import EncodedLabels
from tallybayes.training.out_of_fold.splits import assign_folds
from tallybayes.training.validation import check_integer

type Split = tuple[Array, Array]  # training row indices, test row indices


class Splitter(Protocol):
    """A scikit-learn cross-validation splitter."""

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterable[Split]:
        """Generate the training and test indices of each split."""


type CrossValidationSpec = int | str | Splitter | Iterable[Split]


@dataclass
class SplitSet:
    """Splits with disjoint test rows, such as one repeat of k-fold cross-validation.

    Attributes
    ----------
    fold_ids
        The fold in which each row is tested, or -1 if there is none.
    train_indices
        The training rows. If None, each fold trains on the complement of its test rows.
    """

    fold_ids: Array
    train_indices: Array | None = None

    @property
    def fold_count(self) -> int:
        """The number of folds."""
        return int(self.fold_ids.max()) + 1

    def iterate_splits(self) -> Iterator[Split]:
        """Yield the training and test indices of each fold."""
        for fold_id in range(self.fold_count):
            is_test = self.fold_ids == fold_id
            train_indices = self.train_indices
            if train_indices is None:
                train_indices = np.flatnonzero(~is_test)
            yield train_indices, np.flatnonzero(is_test)


def build_split_sets(
    cv: CrossValidationSpec, X: Any, labels: EncodedLabels, groups: Any, repeats: int, seed: int
) -> list[SplitSet]:
    """Return the splits that the parameters of `cross_validate` specify."""
    row_count = len(labels.codes)
    repeats = check_integer("repeats", repeats)
    if isinstance(cv, Integral):
        group_ids = None if groups is None else encode_groups(groups, row_count)
        return [
            SplitSet(assign_folds(labels.codes, int(cv), seed + repeat_index, group_ids))
            for repeat_index in range(repeats)
        ]
    if repeats != 1:
        raise InputError("evaluation.repeats_without_fold_count")
    if isinstance(cv, str) and cv != "loo":
        raise InputError("evaluation.invalid_cv", value=repr(cv))
    if isinstance(cv, str) or type(cv).__name__ == "LeaveOneOut":
        fold_ids = np.arange(row_count) if groups is None else encode_groups(groups, row_count)
        return [SplitSet(fold_ids)]

    splits: Any = cv
    if hasattr(cv, "split"):
        if isinstance(X, Mapping):  # a splitter would take its column count for the row count
            X = np.empty((row_count, 0))
        y = labels.classes[labels.codes]
        splits = cv.split(X, y) if groups is None else cv.split(X, y, groups)
    split_sets: list[SplitSet] = []
    all_indices = np.arange(row_count)
    try:
        for train, test in splits:
            _append_split(split_sets, all_indices[train], all_indices[test], row_count)
    except TypeError, IndexError:
        raise InputError("evaluation.invalid_cv", value=repr(splits)) from None
    if not split_sets:
        raise InputError("evaluation.no_splits")
    return split_sets


def _append_split(
    split_sets: list[SplitSet], train_indices: Array, test_indices: Array, row_count: int
) -> None:
    """Add the split to the last set if it is a further disjoint fold, or else to a new set."""
    if not len(train_indices) or not len(test_indices):
        raise InputError(
            "evaluation.empty_split", train_count=len(train_indices), test_count=len(test_indices)
        )
    occurrences = np.bincount(np.append(train_indices, test_indices), minlength=row_count)
    is_partition = (occurrences == 1).all()
    extends_last_set = (
        split_sets
        and is_partition
        and split_sets[-1].train_indices is None
        and (split_sets[-1].fold_ids[test_indices] < 0).all()
    )
    if not extends_last_set:
        split_sets.append(SplitSet(np.full(row_count, -1), None if is_partition else train_indices))
    split_sets[-1].fold_ids[test_indices] = split_sets[-1].fold_count


def concatenate_test_rows(split_sets: Sequence[SplitSet]) -> tuple[Array, Array]:
    """Return the row index and the fold of each test row. Fold ids continue across the sets."""
    row_indices = []
    fold_ids = []
    fold_offset = 0
    for split_set in split_sets:
        test_indices = np.flatnonzero(split_set.fold_ids >= 0)
        row_indices.append(test_indices)
        fold_ids.append(split_set.fold_ids[test_indices] + np.intp(fold_offset))
        fold_offset += split_set.fold_count
    return np.concatenate(row_indices), np.concatenate(fold_ids)


def encode_groups(groups: Any, row_count: int) -> Array:
    """Return consecutive group ids from 0. Each row with a missing group forms its own group."""
    column = groups
    if not isinstance(groups, list):
        series = None if isinstance(groups, tuple | np.ndarray) else to_narwhals_series(groups)
        column = np.asarray(groups) if series is None else series
    if len(column) != row_count:
        raise InputError("evaluation.groups_length", length=len(column), row_count=row_count)
    unique_values, codes = factorize(column)
    missing_mask = np.array([is_missing(value) for value in unique_values])[codes]
    codes = np.where(missing_mask, len(unique_values) + np.arange(row_count), codes)
    return np.unique(codes, return_inverse=True)[1]
