"""scikit-learn's estimator checks, and compatibility with its meta-estimators."""

import copy
import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

import tallybayes as tb

CLASSIC_NAMES = ["GaussianNB", "MultinomialNB", "ComplementNB", "BernoulliNB", "CategoricalNB"]
ESTIMATOR_NAMES = [*CLASSIC_NAMES, "MixedNB", "TextNB"]


@parametrize_with_checks([getattr(tb, name)() for name in ESTIMATOR_NAMES if name != "TextNB"])
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


# scikit-learn skips all checks of an estimator that accepts no matrix. These need no data.
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_valid_tag_types,
        estimator_checks.check_mixin_order,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_estimators_unfitted,
    ],
)
def test_scikit_learn_estimator_checks_of_text_classifier(check):
    check("TextNB", tb.TextNB())


def make_dataset(name):
    y = np.arange(60) % 2
    X = np.random.default_rng(0).poisson(np.array([[1, 2, 3], [3, 2, 1]])[y])
    if name == "TextNB":
        return [f"a{a} b{b} c{c}" for a, b, c in X], y
    return X, y


@pytest.mark.parametrize("name", CLASSIC_NAMES)
@pytest.mark.slow
def test_parallel_grid_search_over_a_pipeline_matches_scikit_learn(name):
    param_name = "var_smoothing" if name == "GaussianNB" else "alpha"
    grid = {f"{name.lower()}__{param_name}": [0.01, 1.0]}

    def compute_search_scores(library, n_jobs):
        discretizer = KBinsDiscretizer(3, encode="ordinal", strategy="uniform")
        pipeline = make_pipeline(discretizer, getattr(library, name)())
        search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3, n_jobs=n_jobs)
        return search.fit(*make_dataset(name)).cv_results_["mean_test_score"]

    assert_allclose(compute_search_scores(tb, 2), compute_search_scores(naive_bayes, None))


@pytest.mark.parametrize("name", ["MixedNB", "TextNB"])
def test_parallel_grid_search_matches_a_serial_one(name):
    search = GridSearchCV(getattr(tb, name)(), {"alpha": [0.1, 5]}, scoring="neg_log_loss", cv=3)
    serial_score = search.fit(*make_dataset(name)).best_score_
    assert search.set_params(n_jobs=2).fit(*make_dataset(name)).best_score_ == serial_score


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
@pytest.mark.parametrize(
    "copy_model", [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_updating_a_copy_leaves_the_original_unchanged(name, copy_model):
    X, y = make_dataset(name)
    model = getattr(tb, name)().fit(X[:30], y[:30])
    expected = model.predict_proba(X)
    model_copy = copy_model(model)
    assert_array_equal(model_copy.predict_proba(X), expected)
    model_copy.partial_fit(X[30:], y[30:].tolist())
    assert_array_equal(model.predict_proba(X), expected)
    assert model.class_count_.tolist() == [15, 15]
    assert model_copy.class_count_.tolist() == [30, 30]
    assert copy_model(clone(model)).get_params() == model.get_params()


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
@pytest.mark.parametrize("mmap_mode", ["r", "r+"])
def test_updating_a_memory_mapped_model_leaves_its_file_unchanged(name, mmap_mode, tmp_path):
    X, y = make_dataset(name)
    model = getattr(tb, name)().fit(X, y)
    path = tmp_path / "model.joblib"
    joblib.dump(model, path)
    original_bytes = path.read_bytes()
    mapped_model = joblib.load(path, mmap_mode=mmap_mode).partial_fit(X, y.tolist())
    assert_allclose(mapped_model.predict_proba(X), model.partial_fit(X, y).predict_proba(X))
    assert path.read_bytes() == original_bytes


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_unfitted_estimator_raises_not_fitted_error(name, tmp_path):
    X, y = make_dataset(name)
    model = getattr(tb, name)()
    assert not hasattr(model, "classes_")
    for call in [
        lambda: model.predict(X),
        lambda: model.forget(X, y),
        lambda: model.save(tmp_path / "model.tb"),
        lambda: clone(model).fit(X, y).merge(model),
        model.empty,
    ]:
        with pytest.raises(NotFittedError):
            call()


@pytest.mark.parametrize(
    ("name", "param_name", "value"),
    [
        ("GaussianNB", "var_smoothing", -1),
        ("GaussianNB", "var_smoothing", "Auto"),
        ("MultinomialNB", "alpha", np.nan),
        ("MultinomialNB", "alpha", [1, 2]),
        ("MultinomialNB", "alpha", [1, -2, 1]),
        ("MultinomialNB", "alpha", ["a", "b", "c"]),
        ("MultinomialNB", "fit_prior", "no"),
        ("ComplementNB", "norm", "l2"),
        ("BernoulliNB", "binarize", "0"),
        ("CategoricalNB", "alpha", [1, 1, 1]),
        ("CategoricalNB", "min_categories", 0),
        ("CategoricalNB", "min_categories", 2.5),
        ("CategoricalNB", "min_categories", 10**12),
        ("MixedNB", "ddof", 2),
        ("MixedNB", "bins", 1),
        ("MixedNB", "columns", ["gaussian"]),
        ("TextNB", "variant", "gaussian"),
        ("TextNB", "tokens", "words"),
        ("TextNB", "ngram_range", (2, 1)),
        ("TextNB", "ngram_range", (1, 99)),
        ("TextNB", "stop_words", "french"),
        ("TextNB", "user_words", "one string"),
        ("TextNB", "stop_words", iter(["single", "pass"])),
        ("TextNB", "min_df", 1.5),
        ("TextNB", "max_features", 0),
        ("TextNB", "k_best", 2.5),
        ("TextNB", "select", "mutual_info"),
    ],
)
def test_error_names_the_invalid_parameter(name, param_name, value):
    with pytest.raises(tb.InputError, match=param_name):
        getattr(tb, name)(**{param_name: value}).fit(*make_dataset(name))


def test_small_alpha_is_clipped_without_force_alpha():
    with pytest.warns(UserWarning, match="alpha too small"):
        model = tb.MultinomialNB(alpha=[0, 0.5], force_alpha=False).fit([[0, 0.5]], [0])
    assert_allclose(np.exp(model.feature_log_prob_), [[1e-10, 1]])
