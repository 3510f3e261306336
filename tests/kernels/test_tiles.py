"""Dense scoring and counting at tile and vector boundaries, compared with the formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import tallybayes as tb

# (row_count, column_count, class_count)
SHAPES = [(7, 1, 2), (9, 129, 3), (131, 9, 5), (261, 260, 9)]
MEMORY_LAYOUTS = {
    "row-major": np.ascontiguousarray,
    "column-major": np.asfortranarray,
    "negative strides": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
}


def make_data(row_count, column_count, class_count):
    X = np.random.default_rng(row_count).poisson(2, (row_count, column_count)).astype(float)
    return X, np.arange(row_count) % class_count


def compute_log_likelihoods(model, X):
    """Return each value's log-likelihood, with shape (row_count, class_count, column_count)."""
    values = X[:, None]
    if isinstance(model, tb.GaussianNB):
        return norm.logpdf(values, model.theta_, np.sqrt(model.var_))
    log_prob = model.feature_log_prob_
    if isinstance(model, tb.CategoricalNB):
        column_codes = np.nan_to_num(X).astype(int).T
        columns = [table.T[codes] for table, codes in zip(log_prob, column_codes, strict=True)]
        return np.stack(columns, axis=2)
    if isinstance(model, tb.BernoulliNB):
        return np.where(values > 0, log_prob, np.log1p(-np.exp(log_prob)))
    return values * log_prob


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", ["GaussianNB", "MultinomialNB", "BernoulliNB", "CategoricalNB"])
def test_scores_match_formula_for_any_batch_and_layout(name, shape):
    X, y = make_data(*shape)
    model = getattr(tb, name)().fit(X, y)
    X[::5, ::3] = np.nan
    log_likelihoods = np.where(np.isnan(X)[:, None], 0, compute_log_likelihoods(model, X))
    expected = log_likelihoods.sum(axis=2) + model.class_log_prior_

    single_row_scores = np.vstack([model.predict_joint_log_proba(row[None]) for row in X])
    assert_allclose(single_row_scores, expected, rtol=1e-12, atol=1e-12)
    for to_layout in MEMORY_LAYOUTS.values():
        assert_array_equal(model.predict_joint_log_proba(to_layout(X)), single_row_scores)


@pytest.mark.parametrize("to_layout", MEMORY_LAYOUTS.values(), ids=MEMORY_LAYOUTS)
@pytest.mark.parametrize("index", [(0, 0), (130, 126), (260, 259)])
@pytest.mark.parametrize("invalid_value", [-1, np.inf])
def test_invalid_value_is_detected_at_any_index(to_layout, index, invalid_value):
    X, y = make_data(*SHAPES[-1])
    model = tb.MultinomialNB().fit(to_layout(X), y)
    assert_array_equal(model.feature_count_, np.eye(9)[y].T @ X)
    X[index] = invalid_value
    for method in model.predict, lambda X: model.fit(X, y):
        with pytest.raises(tb.InputError, match=f"column {index[1]}"):
            method(to_layout(X))


def test_int64_conversion_rounds_like_numpy():
    X = np.random.default_rng(0).integers(-(2**63), 2**63, (2, 60)) >> np.arange(60)
    X[:, 0] = -(2**63), 2**63 - 1
    assert_array_equal(tb.GaussianNB().fit(X, [0, 1]).theta_, X.astype(float))


def test_invalid_codes_do_not_change_scores():
    model = tb.CategoricalNB().fit([[0, np.nan], [1, np.nan], [1, np.nan]], [0, 1, 1])
    X = [[value, 0] for value in (-1, -0.25, 0.5, 1.25, 2, 2.0**52, 2.0**53 + 2, 1e300)]
    assert_allclose(model.predict_proba(X), [[1 / 3, 2 / 3]] * len(X))
