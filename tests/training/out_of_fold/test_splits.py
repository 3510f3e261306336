"""Stratified fold assignment and holdout masks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallybayes.exceptions import InputError
from tallybayes.training.out_of_fold.splits import assign_folds, make_holdout_mask

CLASS_SIZES = st.lists(st.integers(1, 40), min_size=2, max_size=6)


@given(CLASS_SIZES, st.integers(2, 10))
def test_fold_sizes_differ_by_at_most_one_overall_and_per_class(class_sizes, fold_count):
    y = np.repeat(np.arange(len(class_sizes)), class_sizes)
    fold_ids = assign_folds(y, fold_count)
    assert len(set(fold_ids)) == min(fold_count, len(y))
    class_fold_ids = [fold_ids[y == class_index] for class_index in range(len(class_sizes))]
    for subset in [fold_ids, *class_fold_ids]:
        assert np.ptp(np.bincount(subset, minlength=fold_count)) <= 1


@given(CLASS_SIZES.filter(lambda sizes: max(sizes) > 1), st.floats(0.01, 0.99))
def test_holdout_is_stratified_and_leaves_training_rows_of_each_class(class_sizes, fraction):
    y = np.repeat(np.arange(len(class_sizes)), class_sizes)
    test_mask = make_holdout_mask(y, fraction)
    assert test_mask.any()
    assert len(set(y[~test_mask])) == len(class_sizes)
    assert (np.abs(np.bincount(y, test_mask) - fraction * np.array(class_sizes)) <= 1).all()


@pytest.mark.parametrize(("split", "size"), [(assign_folds, 5), (make_holdout_mask, 0.3)])
def test_seed_determines_split(split, size):
    y = np.arange(60) // 30
    assert np.array_equal(split(y, size, 1), split(y, size, 1))
    assert not np.array_equal(split(y, size, 1), split(y, size, 2))


@pytest.mark.parametrize(
    ("split", "y", "arguments", "message"),
    [
        (assign_folds, [0], (5,), "two rows"),
        (assign_folds, [0, 1], (1,), "2 or more"),
        (assign_folds, [0, 1], (5, -1), "seed"),
        (make_holdout_mask, [0, 0, 1], (30,), "between 0 and 1"),
        (make_holdout_mask, [0, 1], (0.5,), "only one"),
    ],
)
def test_invalid_split_parameters_raise(split, y, arguments, message):
    with pytest.raises(InputError, match=message):
        split(np.array(y), *arguments)
