"""Encoding and validation of labels and sample weights, in each library's containers."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import tallybayes as tb

X = np.eye(3)
CONTAINERS = [
    list,
    tuple,
    np.array,
    lambda y: np.array(y, object),
    lambda y: np.array(y, "T" if isinstance(y[0], str) else None),
    lambda y: pd.Series(y, index=[7, 5, 6]),
    lambda y: pd.Series(y, dtype="category"),
    lambda y: pd.Series(y).convert_dtypes(),
    pd.Categorical,
    pd.Index,
    pl.Series,
    pa.array,
    lambda y: pa.array(y).dictionary_encode(),
]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "y",
    [["是", "否", "是"], ["b", "", "long"], [5, -1, 2**40], [True, False, True], [2.0, 1.0, 2.0]],
)
def test_labels_round_trip(container, y, tmp_path):
    path = tmp_path / "model.tb"
    tb.MultinomialNB().fit(X, container(y)).partial_fit(X, container(y)).save(path)
    model = tb.load(path).forget(X, y)
    assert model.classes_.tolist() == sorted(set(y))
    assert model.predict(9 * X).tolist() == y


@pytest.mark.parametrize("labels", [[5, 1023, 5, 0], [3, 1024, 3, 1], [-1, 2, -1, 0], [1, 0, 1, 0]])
@pytest.mark.parametrize("dtype", ["i8", "i2", ">i4", "?"])
@pytest.mark.parametrize("sample_weight", [None, [1, 2, 1, 0.5], [1, 2, 1, 0]])
def test_integer_labels_keep_dtype_and_weight(labels, dtype, sample_weight):
    y = np.array(labels).astype(dtype)
    weights = np.array(sample_weight or [1] * 4)
    model = tb.MultinomialNB().fit(np.eye(4), y, sample_weight)
    assert_array_equal(model.classes_, np.unique(y), strict=True)
    assert_array_equal(model.class_count_, [weights[y == label].sum() for label in model.classes_])


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("y", [["a", None, "b"], [1, None, 2], [1.0, np.nan, 2.0]])
def test_missing_label_raises_unless_its_weight_is_zero(container, y):
    with pytest.raises(tb.InputError, match=r"y\[1\] has no label"):
        tb.MultinomialNB().fit(X, container(y))
    assert tb.MultinomialNB().fit(X, container(y), [1, 0, 1]).classes_.tolist() == y[::2]


def test_partial_fit_widens_string_labels_and_matches_integers():
    model = tb.MultinomialNB().fit(X, np.array(["1", "2", "2"]))
    model.partial_fit(X, np.array(["1", "longer", "2"])).partial_fit(X, [1, 1, 2])
    assert model.classes_.tolist() == ["1", "2", "longer"]
    assert model.class_count_.tolist() == [4, 4, 1]


@pytest.mark.parametrize(
    ("y", "sample_weight", "message"),
    [
        ([0.5, 1, 2], None, "continuous"),
        ([0, "a", 1], None, "all strings or all integers"),
        ([0, 1], None, "3 rows and y has 2"),
        ([[0, 1]] * 3, None, "1d array"),
        ([[0], [0, 1], [1]], None, "1d array"),
        ([0, 1, 1], [1, -1, 1], r"sample_weight\[1\]"),
        ([0, 1, 1], [1, 1, np.nan], r"sample_weight\[2\]"),
        ([0, 1, 1], [1, 1, "heavy"], "sample_weight"),
        ([0, 1, 1], [0, 0, 0], "non-zero"),
        ([0, 1, 1], [1, 1], "shape"),
    ],
)
def test_invalid_labels_or_weights_raise(y, sample_weight, message):
    with pytest.raises(tb.InputError, match=message):
        tb.MultinomialNB().fit(X, y, sample_weight)
