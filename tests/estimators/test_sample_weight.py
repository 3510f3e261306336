"""Classes of total weight 0, and the routing of `sample_weight` by meta-estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, get_config, naive_bayes
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.ensemble import BaggingClassifier
from sklearn.model_selection import cross_validate

import tallybayes as tb

X, y = load_iris(return_X_y=True)
ESTIMATORS = [
    tb.GaussianNB(),
    tb.MultinomialNB(),
    tb.ComplementNB(),
    tb.BernoulliNB(binarize=3),
    tb.CategoricalNB(),
    tb.MixedNB(),
    tb.AutoNB(),
    tb.TAN(),
    tb.AODE(),
    tb.Calibrated(tb.GaussianNB()),
    tb.Calibrated(tb.GaussianNB(), method="isotonic"),
    tb.Balanced(tb.GaussianNB()),
    tb.Decision(tb.GaussianNB(), threshold={2: 0.3}),
]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_class_of_weight_zero_has_probability_zero(estimator, tmp_path):
    model = clone(estimator).fit(X, y, sample_weight=y != 0)
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.class_prior_[0] == 0
    probabilities = model.predict_proba(X)
    assert_array_equal(probabilities[:, 0], 0)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert 0 not in model.predict(X)
    model.save(tmp_path / "model.tb")
    assert_allclose(tb.load(tmp_path / "model.tb").predict_proba(X), probabilities)
    assert model.partial_fit(X[:2], [0, 3]).classes_.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("estimator", ESTIMATORS[:6], ids=repr)
def test_class_of_weight_zero_does_not_change_the_other_probabilities(estimator):
    expected = clone(estimator).fit(X[50:], y[50:]).predict_proba(X[50:])
    model = clone(estimator).fit(X, y, sample_weight=y != 0)
    assert_allclose(model.predict_proba(X[50:])[:, 1:], expected, atol=1e-12)


@pytest.mark.parametrize("container", [list, pd.Series, pl.Series])
@pytest.mark.parametrize("classes", [["a", "b", "c"], [1, 2, 3]])
def test_missing_label_of_weight_zero_is_not_a_class(container, classes):
    model = tb.MultinomialNB().fit(X[:4], container([*classes, None]), [1, 0, 1, 0])
    assert model.classes_.tolist() == classes


@pytest.mark.parametrize("params", [{}, {"class_prior": [0.2, 0.3, 0.5]}, {"fit_prior": False}])
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_class_of_weight_zero_matches_scikit_learn(params):
    expected = naive_bayes.MultinomialNB(**params).fit(X, y, y != 1).predict_proba(X)
    assert_allclose(tb.MultinomialNB(**params).fit(X, y, y != 1).predict_proba(X), expected)


@pytest.mark.parametrize("label", [0, 1, 2])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_calibration_with_a_class_of_weight_zero(label):
    actual, expected = (
        CalibratedClassifierCV(module.MultinomialNB()).fit(X, y, 1.0 * (y != label))
        for module in (tb, naive_bayes)
    )
    assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=1e-6)


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_bagging_with_a_class_of_two_rows():
    actual, expected = (
        BaggingClassifier(module.MultinomialNB(), 30, oob_score=True, random_state=0)
        for module in (tb, naive_bayes)
    )
    assert_allclose(
        actual.fit(X[48:], y[48:]).oob_decision_function_,
        expected.fit(X[48:], y[48:]).oob_decision_function_,
    )


@pytest.mark.skipif("enable_metadata_auto_requests" not in get_config(), reason="needs 1.10")
def test_weights_are_routed_without_an_explicit_request():
    params = {"sample_weight": np.random.default_rng(0).random(len(y))}
    with config_context(enable_metadata_routing=True):
        actual, expected = (
            cross_validate(module.MultinomialNB(), X, y, params=params)["test_score"]
            for module in (tb, naive_bayes)
        )
        cross_validate(tb.Calibrated(tb.MultinomialNB()), X, y, params=params, error_score="raise")
    assert_allclose(actual, expected)
