"""Validation of `X`."""

import numpy as np
import pytest
from scipy import sparse

import tallybayes as tb


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([1.0, 2.0], "Expected 2D"),
        ([[1, 2], [3]], "differ in length"),
        ({"a": [1, 2], "b": [3]}, "differ in length"),
        ({"a": [1, 2], "b": 3}, "mixes columns with single values"),
        ([{"a": 1}, [2]], "dict"),
        ([[1j], [2]], "Complex"),
        ({}, "0 feature"),
    ],
)
def test_non_tabular_input_raises(X, message):
    with pytest.raises(tb.InputError, match=message):
        tb.GaussianNB().fit(X, [0, 1])


@pytest.mark.parametrize("estimator_class", [tb.GaussianNB, tb.MultinomialNB, tb.BernoulliNB])
@pytest.mark.parametrize(
    ("attribute", "index", "value"),
    [("indices", 1, 3), ("indices", 1, -1), ("indptr", 3, 9), ("indptr", 1, -1), ("indptr", 1, 3)],
)
def test_malformed_sparse_matrix_raises(estimator_class, attribute, index, value):
    matrix = sparse.csr_array(np.eye(3))
    model = estimator_class().fit(matrix, [0, 1, 2])
    getattr(matrix, attribute)[index] = value
    for method in model.fit, model.score:
        with pytest.raises(tb.InputError, match="malformed"):
            method(matrix, [0, 1, 2])
