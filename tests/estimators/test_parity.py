"""The five classic estimators match scikit-learn's, for every input container."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import naive_bayes

import tallybayes as tb

COUNT_ATTRIBUTES = ["class_log_prior_", "feature_count_", "feature_log_prob_"]
FITTED_ATTRIBUTES = {
    "GaussianNB": ["class_prior_", "theta_", "var_", "epsilon_"],
    "MultinomialNB": COUNT_ATTRIBUTES,
    "ComplementNB": [*COUNT_ATTRIBUTES, "feature_all_"],
    "BernoulliNB": COUNT_ATTRIBUTES,
    "CategoricalNB": ["class_log_prior_", "n_categories_", "category_count_", "feature_log_prob_"],
}
parametrize_estimators = pytest.mark.parametrize("name", FITTED_ATTRIBUTES)


def make_estimators(name, **params):
    """Return a tallybayes estimator and scikit-learn's, with equal parameters."""
    if name == "GaussianNB":
        params.setdefault("var_smoothing", 1e-9)
    return getattr(tb, name)(**params), getattr(naive_bayes, name)(**params)


def make_dataset(row_count=300, column_count=11, class_count=3):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(row_count) % class_count)
    rates = rng.uniform(0.15, 0.4, (class_count, column_count))
    return rng.binomial(5, rates[y]).astype(np.float64), y


def assert_estimators_match(model, reference, X, X_reference):
    for attribute in ["class_count_", "n_features_in_", *FITTED_ATTRIBUTES[type(model).__name__]]:
        actual = getattr(model, attribute)
        expected = getattr(reference, attribute)
        is_per_column = isinstance(expected, list)
        pairs = zip(actual, expected, strict=True) if is_per_column else [(actual, expected)]
        for actual_array, expected_array in pairs:
            assert np.shape(actual_array) == np.shape(expected_array)
            assert_allclose(actual_array, expected_array, rtol=1e-9, atol=1e-12, err_msg=attribute)
    assert_array_equal(model.classes_, reference.classes_)
    for method in "predict_proba", "predict_log_proba", "predict_joint_log_proba":
        expected = getattr(reference, method)(X_reference)
        assert_allclose(getattr(model, method)(X), expected, rtol=1e-9, atol=1e-8, err_msg=method)
    assert_array_equal(model.predict(X), reference.predict(X_reference))


def assert_fits_match(name, X, X_reference, y, **params):
    model, reference = make_estimators(name, **params)
    assert_estimators_match(model.fit(X, y), reference.fit(X_reference, y), X, X_reference)


def to_read_only(X):
    X = np.asfortranarray(X)
    X.flags.writeable = False
    return X


def to_unsorted_csr(X):
    mirrored = sparse.csr_array(X[:, ::-1])
    return sparse.csr_array((mirrored.data, X.shape[1] - 1 - mirrored.indices, mirrored.indptr))


def to_csr_with_duplicates(X):
    matrix = sparse.csr_array(X)
    data = np.repeat(matrix.data / 2, 2)
    return sparse.csr_array((data, np.repeat(matrix.indices, 2), 2 * matrix.indptr))


def to_csr_with_int64_indices(X):
    matrix = sparse.csr_array(X)
    matrix.indices = matrix.indices.astype("i8")
    matrix.indptr = matrix.indptr.astype("i8")
    return matrix


def to_named_columns(X):
    return {f"c{index}": column for index, column in enumerate(X.T)}


CONVERTERS = {
    "C order": np.ascontiguousarray,
    "F order": np.asfortranarray,
    "float32": lambda X: X.astype("f4"),
    "float16": lambda X: X.astype("f2"),
    "big-endian": lambda X: X.astype(">f8"),
    "int64": lambda X: X.astype("i8"),
    "int8": lambda X: X.astype("i1"),
    "uint64": lambda X: X.astype("u8"),
    "object": lambda X: X.astype(object),
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "negative strides": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": lambda X: np.rec.fromarrays([X.astype("u1"), X])["f1"].view(np.ndarray),
    "read-only": to_read_only,
    "lists": np.ndarray.tolist,
    "csr": sparse.csr_array,
    "csr matrix": sparse.csr_matrix,
    "csr int64": lambda X: sparse.csr_array(X.astype("i8")),
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
    "csr unsorted": to_unsorted_csr,
    "csr duplicates": to_csr_with_duplicates,
    "csr int64 indices": to_csr_with_int64_indices,
    "dict": to_named_columns,
    "pandas": lambda X: pd.DataFrame(to_named_columns(X)),
    "pandas unnamed": pd.DataFrame,
    "pandas mixed dtypes": lambda X: pd.DataFrame(to_named_columns(X)).astype({"c1": "i4"}),
    "pandas nullable": lambda X: pd.DataFrame(to_named_columns(X)).astype("Int64"),
    "polars": lambda X: pl.DataFrame(to_named_columns(X)),
    "polars mixed dtypes": lambda X: pl.DataFrame(to_named_columns(X)).cast({"c1": pl.UInt16}),
    "arrow": lambda X: pa.table(to_named_columns(X)),
}


@parametrize_estimators
def test_parameters_and_defaults(name):
    expected = getattr(naive_bayes, name)().get_params()
    if name == "GaussianNB":
        expected["var_smoothing"] = "auto"
    assert getattr(tb, name)().get_params() == expected


@parametrize_estimators
@pytest.mark.parametrize("container", CONVERTERS)
def test_input_containers(name, container):
    X, y = make_dataset()
    assert_fits_match(name, CONVERTERS[container](X), X, y)


@parametrize_estimators
@pytest.mark.parametrize("container", ["C order", "csr", "pandas", "polars", "arrow", "lists"])
def test_boolean_input(name, container):
    X, y = make_dataset()
    assert_fits_match(name, CONVERTERS[container](X > 1), (X > 1).astype(float), y)


@parametrize_estimators
@pytest.mark.parametrize("class_count", [1, 2, 3, 8, 9, 20])
@pytest.mark.parametrize(
    ("container", "column_count"), [("C order", 8), ("F order", 37), ("csr", 17)]
)
def test_class_counts_with_sample_weights(name, class_count, container, column_count):
    X, y = make_dataset(600, column_count, class_count)
    weights = np.random.default_rng(1).uniform(0.1, 3, len(y))
    convert = CONVERTERS[container]
    # scikit-learn computes `epsilon_` without the weights.
    params = {"var_smoothing": 0} if name == "GaussianNB" else {}
    model, reference = make_estimators(name, **params)
    model.fit(convert(X), y, weights)
    reference.fit(X, y, weights)
    assert_estimators_match(model, reference, convert(X), X)
    assert_allclose(model.predict_proba(convert(X[:1])), reference.predict_proba(X[:1]))


@parametrize_estimators
@pytest.mark.parametrize("container", ["C order", "F order", "csr duplicates", "polars"])
def test_input_large_enough_for_threads(name, container):
    X, y = make_dataset(30_011, 19)
    assert_fits_match(name, CONVERTERS[container](X), X, y)


@parametrize_estimators
def test_partial_fit(name):
    X, y = make_dataset()
    model, reference = make_estimators(name)
    for row_indices in np.array_split(np.argsort(y), 7):
        model.partial_fit(X[row_indices], y[row_indices], classes=[0, 1, 2])
    assert_estimators_match(model, reference.fit(X, y), X, X)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("GaussianNB", {"priors": [0.2, 0.3, 0.5]}),
        ("GaussianNB", {"var_smoothing": 0.3}),
        ("MultinomialNB", {"alpha": 0.01, "fit_prior": False}),
        ("MultinomialNB", {"alpha": np.linspace(0.1, 2, 11)}),
        ("MultinomialNB", {"class_prior": [0.2, 0.3, 0.5]}),
        ("ComplementNB", {"norm": True, "alpha": 0.3}),
        ("ComplementNB", {"alpha": np.linspace(0.1, 2, 11), "fit_prior": False}),
        ("BernoulliNB", {"binarize": 1.0, "alpha": 3, "class_prior": [0.2, 0.3, 0.5]}),
        ("CategoricalNB", {"min_categories": 300, "alpha": 0.5}),
        ("CategoricalNB", {"min_categories": list(range(1, 12)), "fit_prior": False}),
    ],
)
def test_non_default_parameters(name, params):
    X, y = make_dataset()
    assert_fits_match(name, X, X, y, **params)


def test_bernoulli_without_binarize_accepts_fractions():
    X, y = make_dataset()
    assert_fits_match("BernoulliNB", X / 5, X / 5, y, binarize=None)


@pytest.mark.parametrize("container", ["C order", "csr", "polars"])
def test_float32_value_equal_to_binarize_maps_to_zero(container):
    X, y = make_dataset()
    X_float32 = CONVERTERS[container]((X / 10).astype("f4"))
    assert_fits_match("BernoulliNB", X_float32, X / 10, y, binarize=0.1)


def test_constant_column_with_numeric_var_smoothing():
    X, y = make_dataset()
    model, reference = make_estimators("GaussianNB", var_smoothing=0.01)
    X_train = np.column_stack([X, np.full(len(X), 3.0)])
    X_test = np.column_stack([X, X[:, 0]])
    assert_estimators_match(model.fit(X_train, y), reference.fit(X_train, y), X_test, X_test)


def test_results_are_float64_for_float32_input():
    X, y = make_dataset()
    model = tb.GaussianNB().fit(X.astype("f4"), y)
    for array in model.theta_, model.var_, model.predict_proba(X.astype("f4")):
        assert array.dtype == np.float64


@pytest.mark.parametrize("container", ["csr unsorted", "csr duplicates"])
@parametrize_estimators
def test_sparse_input_is_not_modified(name, container):
    X, y = make_dataset()
    matrix = CONVERTERS[container](X)
    model, _ = make_estimators(name)
    model.fit(matrix, y).predict(matrix)
    original = CONVERTERS[container](X)
    assert_array_equal(matrix.indices, original.indices)
    assert_array_equal(matrix.data, original.data)
