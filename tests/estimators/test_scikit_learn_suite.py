"""scikit-learn's own Naive Bayes tests, run on the tallybayes estimators."""

import importlib.util
from unittest import mock

import numpy as np
import pytest
from sklearn import naive_bayes

import tallybayes as tb

ESTIMATOR_NAMES = ["GaussianNB", "MultinomialNB", "ComplementNB", "BernoulliNB", "CategoricalNB"]

EXPECTED_FAILURES = {
    "test_gnb_check_update_with_no_data": (AttributeError, "uses a private method"),
    "test_alpha_vector": (AttributeError, "uses a private method"),
    "test_check_alpha": (AttributeError, "uses a private method"),
    "test_NB_partial_fit_no_first_classes": (
        pytest.fail.Exception,
        "the first partial_fit needs no classes=, because later batches may add classes",
    ),
    "test_categoricalnb": (
        pytest.fail.Exception,
        "categories are arbitrary values: -1 is valid in fit, and unseen in predict",
    ),
}


@pytest.fixture(params=[0, 42])
def global_random_seed(request):
    return request.param


@pytest.fixture
def global_dtype():
    """scikit-learn's default. The fitted attributes here are float64 for any input."""
    return np.float64


def load_upstream_tests():
    """Import scikit-learn's test module with its estimators replaced."""
    spec = importlib.util.find_spec("sklearn.tests.test_naive_bayes")
    module = importlib.util.module_from_spec(spec)
    with mock.patch.multiple(naive_bayes, **{name: getattr(tb, name) for name in ESTIMATOR_NAMES}):
        spec.loader.exec_module(module)
    return {name: test for name, test in vars(module).items() if name.startswith("test_")}


UPSTREAM_TESTS = load_upstream_tests()
globals().update(UPSTREAM_TESTS)
for name, (error_type, reason) in EXPECTED_FAILURES.items():
    globals()[name] = pytest.mark.xfail(raises=error_type, reason=reason)(UPSTREAM_TESTS[name])


def test_upstream_tests_use_the_tallybayes_estimators():
    tested_types = UPSTREAM_TESTS["test_gnb"].__globals__["ALL_NAIVE_BAYES_CLASSES"]
    assert set(tested_types) == {getattr(tb, name) for name in ESTIMATOR_NAMES}
    assert naive_bayes.GaussianNB is not tb.GaussianNB
