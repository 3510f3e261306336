"""Common failure modes of Naive Bayes, tested on each estimator to which they apply."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score

import tallybayes as tb

BALANCED_LABELS = [0, 0, 1, 1]
CONTINUOUS_KINDS = ["gaussian", "log", "box-cox", "yeo-johnson", "quantile", "mdl", "kde"]
GAUSSIAN_MODELS = [tb.GaussianNB(), tb.MixedNB("gaussian")]
SKLEARN_GAUSSIAN = tb.GaussianNB(var_smoothing=1e-9)
TERM_COUNT_MODELS = [tb.MultinomialNB(), tb.ComplementNB(), tb.MixedNB("counts")]
COUNT_MODELS = [*TERM_COUNT_MODELS, tb.MixedNB("poisson")]
CATEGORICAL_MODELS = [tb.CategoricalNB(), tb.MixedNB("categorical")]
NUMERIC_MODELS = [
    tb.GaussianNB(),
    tb.BernoulliNB(binarize=2),
    *COUNT_MODELS,
    *CATEGORICAL_MODELS,
    *map(tb.MixedNB, CONTINUOUS_KINDS),
]
MODELS_WITH_PRIORS = [
    tb.GaussianNB(),
    tb.BernoulliNB(),
    *TERM_COUNT_MODELS,
    tb.CategoricalNB(),
    *map(tb.TextNB, ["multinomial", "complement", "bernoulli"]),
]


def parametrize_models(models):
    return pytest.mark.parametrize("model", models, ids=repr)


def make_dataset(row_count=90):
    rng = np.random.default_rng(0)
    y = (np.arange(row_count) % 3 > 0).astype(int)
    return 1.0 + rng.binomial(5, np.array([[0.1, 0.6, 0.4], [0.7, 0.2, 0.3]])[y]), y


@parametrize_models(GAUSSIAN_MODELS)
def test_large_scale_column_does_not_mask_a_small_one(model):
    model = clone(model).fit([[0.1, 1e6], [0.2, 3e6], [0.8, 1e6], [0.9, 3e6]], BALANCED_LABELS)
    assert model.predict_proba([[0.85, 2e6]])[0, 1] > 0.999


@parametrize_models(
    [tb.GaussianNB(), *(tb.MixedNB(kind) for kind in CONTINUOUS_KINDS if kind != "yeo-johnson")]
)
def test_predictions_are_scale_invariant(model):
    X, y = make_dataset()
    X += np.random.default_rng(1).random(X.shape)
    X[y == 0, 2] = 3  # zero variance in one class
    X_scaled = X * np.array([1e-30, 1e30, 1e-7])
    expected = clone(model).fit(X, y).predict_proba(X)
    assert_allclose(clone(model).fit(X_scaled, y).predict_proba(X_scaled), expected, atol=1e-6)


@parametrize_models([*GAUSSIAN_MODELS, SKLEARN_GAUSSIAN])
def test_partial_fit_equals_a_single_fit(model):
    X = [[0.1, 5], [0.2, 5], [0.8, 5], [0.9, 5], [0.15, 0], [0.85, 2e4]]
    y = [*BALANCED_LABELS, 0, 1]
    batched = clone(model).partial_fit(X[:4], y[:4]).partial_fit(X[4:], y[4:])
    expected = clone(model).fit(X, y).predict_joint_log_proba(X)
    assert_allclose(batched.predict_joint_log_proba(X), expected, rtol=1e-12)


@parametrize_models([*NUMERIC_MODELS, tb.MixedNB(), SKLEARN_GAUSSIAN])
@pytest.mark.parametrize("outlier", [1e6, 200, -1, np.inf])
def test_integer_weights_equal_repeated_rows(model, outlier):
    X, y = make_dataset()
    weights = np.arange(len(y)) % 4
    repeated = clone(model).fit(X.repeat(weights, axis=0), y.repeat(weights))
    model = clone(model).fit(np.vstack([X, [outlier] * 3]), [*y, 7], [*weights, 0])
    assert model.classes_.tolist() == [0, 1, 7]
    scores = model.predict_joint_log_proba(X)
    assert_allclose(scores[:, :2], repeated.predict_joint_log_proba(X), 1e-7)
    assert (scores[:, 2] == -np.inf).all()


@parametrize_models([*GAUSSIAN_MODELS, SKLEARN_GAUSSIAN, *map(tb.MixedNB, CONTINUOUS_KINDS[1:])])
@pytest.mark.parametrize("value", [1.0, 0.1, 1e9 + 0.1])
def test_identical_rows_give_the_prior(model, value):
    model = clone(model).fit([[value, 2]] * 4, [0, 1, 1, 1])
    assert_allclose(model.predict_proba([[value, 2], [5, 7]]), [[0.25, 0.75]] * 2)


@parametrize_models(GAUSSIAN_MODELS)
def test_zero_variance_does_not_exclude_a_class(model):
    X = np.repeat([[0, 0, 0, 0], [1, 1, 1, 1]], 10, axis=0)
    y = np.repeat([0, 1], 10)
    assert clone(model).fit(X, y).predict_proba([[1, 1, 1, 0]])[0, 1] > 0.99
    # Class 0 now varies in the first three columns, and class 1 only in the last.
    X[0, :3] = 1
    X[10, 3] = 0
    assert clone(model).fit(X, y).predict([[0, 0, 0, 1]]).tolist() == [0]


@parametrize_models([*GAUSSIAN_MODELS, tb.MixedNB("log"), tb.MixedNB("kde")])
def test_class_with_one_row_has_positive_variance(model):
    model = clone(model).fit([[1.0], [1.2], [1.4], [5.0]], [0, 0, 0, 1])
    assert model.predict([[1.1], [4.8], [5.3]]).tolist() == [0, 1, 1]
    assert np.isfinite(model.predict_log_proba([[1.1], [4.8]])).all()


@parametrize_models([*GAUSSIAN_MODELS, SKLEARN_GAUSSIAN])
def test_constant_column_causes_no_loss_of_precision(model):
    model = clone(model).fit(np.array([[1, 0], [2, 0], [8, 0], [9, 0]], "f4"), BALANCED_LABELS)
    assert_allclose(model.predict_proba(np.array([[9, 10]], "f4")), [[0, 1]], atol=1e-12)


@parametrize_models(NUMERIC_MODELS)
@pytest.mark.parametrize("outlier", [1e10, 1e30, 1e140])
def test_probabilities_of_outliers_sum_to_one(model, outlier):
    model = clone(model).fit(*make_dataset())
    X_test = [[outlier, 1, 1], [outlier, outlier, outlier]]
    assert_allclose(model.predict_proba(X_test).sum(axis=1), 1)
    assert_allclose(np.exp(model.predict_log_proba(X_test)).sum(axis=1), 1)


@parametrize_models([tb.GaussianNB(), *map(tb.MixedNB, CONTINUOUS_KINDS)])
def test_predict_accepts_values_near_the_float_limit(model):
    assert_allclose(clone(model).fit(*make_dataset()).predict_proba([[1e308, 1, 1]]).sum(), 1)


@parametrize_models(COUNT_MODELS)
def test_count_that_would_overflow_is_rejected(model):
    model = clone(model).fit(*make_dataset())
    for method in model.score, model.partial_fit:
        with pytest.raises(tb.InputError, match=r"column 1, .* 1e\+308 is too large"):
            method([[1, 1e308, 1]], [0])


def test_invalid_value_is_located_without_densifying():
    X = sparse.eye_array(100_000, format="csr")
    X.data[-1] = -1
    with pytest.raises(tb.InputError, match="column 99999, row 99999"):
        tb.MultinomialNB().fit(X, np.arange(100_000) % 2)


@parametrize_models(
    [*COUNT_MODELS, *CATEGORICAL_MODELS, tb.BernoulliNB(), tb.ComplementNB(norm=True)]
)
@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_alpha_zero_gives_exact_probabilities(model, convert):
    X = convert(2 * np.eye(3))
    model = clone(model).set_params(alpha=0).fit(X, [0, 1, 2])
    assert model.predict(X).tolist() == [0, 1, 2]
    if not getattr(model, "norm", False):
        assert_array_equal(model.predict_proba(X), np.eye(3))


def test_row_with_zero_likelihood_in_all_classes_gets_the_prior():
    model = tb.MultinomialNB(alpha=0).fit([[1, 0], [0, 1], [0, 1], [0, 1]], [0, 1, 1, 1])
    assert_allclose(model.predict_proba([[1, 1]]), [[0.25, 0.75]])


def clone_with_prior(model, prior):
    name = "priors" if isinstance(model, tb.GaussianNB) else "class_prior"
    return clone(model).set_params(**{name: prior})


def make_spam_dataset(model):
    y = ["spam", "spam", "ham", "ham"]
    if isinstance(model, tb.TextNB):
        return ["a b", "a", "b c", "c"], y
    return [[1, 0], [2, 1], [0, 3], [1, 2]], y


@parametrize_models(MODELS_WITH_PRIORS)
@pytest.mark.parametrize(
    "prior", [[0.1, 0.9], {"spam": 0.9, "ham": 0.1}, pd.Series({"spam": 0.9, "ham": 0.1})]
)
def test_prior_is_aligned_by_label_and_shifts_the_log_odds(model, prior):
    X, y = make_spam_dataset(model)
    default_log_odds = np.diff(clone(model).fit(X, y).predict_log_proba(X))
    log_odds = np.diff(clone_with_prior(model, prior).fit(X, y).predict_log_proba(X))
    assert_allclose(log_odds - default_log_odds, np.log(9))


@parametrize_models(MODELS_WITH_PRIORS)
@pytest.mark.parametrize(
    "prior", [[2, -1], [np.nan, 1], [0, 0], [1], {"spam": 1}, {"spam": 0.5, "hm": 0.5}, "even", {}]
)
def test_invalid_prior_is_rejected(model, prior):
    with pytest.raises(tb.InputError, match=r"[Pp]rior"):
        clone_with_prior(model, prior).fit(*make_spam_dataset(model))


def test_class_prior_is_normalized():
    model = tb.BernoulliNB(class_prior=[1, 3]).fit([[0]] * 4, BALANCED_LABELS)
    assert_allclose(model.class_prior_, [0.25, 0.75])


def to_nullable_columns(X):
    return {
        f"c{index}": [None if np.isnan(value) else int(value) for value in column]
        for index, column in enumerate(X.T)
    }


MISSING_VALUE_FORMATS = {
    "nan": np.array,
    "sparse": sparse.csr_array,
    "none": lambda X: np.where(np.isnan(X), None, X),
    "masked": lambda X: np.ma.array(np.nan_to_num(X, nan=9), mask=np.isnan(X)),
    "dict": to_nullable_columns,
    "pandas": lambda X: pd.DataFrame(to_nullable_columns(X), dtype="Int64"),
    "polars": lambda X: pl.DataFrame(to_nullable_columns(X)),
    "arrow": lambda X: pa.table(to_nullable_columns(X)),
}


@parametrize_models([model for model in NUMERIC_MODELS if model not in TERM_COUNT_MODELS])
@pytest.mark.parametrize("format_name", MISSING_VALUE_FORMATS)
def test_missing_value_is_marginalized(model, format_name):
    X, y = make_dataset()
    X[np.random.default_rng(2).random(X.shape) < 0.2] = np.nan
    X[0] = np.nan
    expected = np.tile(np.log(np.bincount(y) / len(y)), (len(y), 1))
    for column in X.T:
        is_observed = ~np.isnan(column)
        X_column = column[is_observed, None]
        column_model = clone(model).fit(X_column, y[is_observed])
        log_joint = column_model.predict_joint_log_proba(X_column)
        expected[is_observed] += log_joint - column_model.class_log_prior_
    X_converted = MISSING_VALUE_FORMATS[format_name](X)
    actual = clone(model).fit(X_converted, y).predict_joint_log_proba(X_converted)
    assert_allclose(actual, expected, 1e-9)


@parametrize_models(TERM_COUNT_MODELS)
@pytest.mark.parametrize("format_name", MISSING_VALUE_FORMATS)
def test_missing_count_equals_zero(model, format_name):
    X, y = make_dataset()
    X[::4, 1] = np.nan
    expected = clone(model).fit(np.nan_to_num(X), y).predict_proba(np.nan_to_num(X))
    X_converted = MISSING_VALUE_FORMATS[format_name](X)
    assert_allclose(clone(model).fit(X_converted, y).predict_proba(X_converted), expected)


@parametrize_models([model for model in NUMERIC_MODELS if not isinstance(model, tb.ComplementNB)])
def test_table_of_missing_values_gives_the_prior(model):
    model = clone(model).fit(np.full((4, 2), np.nan), [0, 1, 1, 1])
    assert_allclose(model.predict_proba([[1, 2], [np.nan, 3]]), [[0.25, 0.75]] * 2)


@parametrize_models(CATEGORICAL_MODELS)
@pytest.mark.parametrize("unseen", [2, -1, 0.5, 300, 1e18, "other"])
def test_unseen_category_is_ignored(model, unseen):
    model = clone(model).fit([[0], [1], [1], [1]], [0, 1, 1, 1])
    assert_allclose(model.predict_proba([[unseen]]), [[0.25, 0.75]])


@parametrize_models(CATEGORICAL_MODELS)
@pytest.mark.parametrize(
    "categories", [("a", "b"), (0.1, 0.2), (2020, 2021), (-1, 1), (2**62, 2**62 + 1), (3, "x")]
)
def test_categories_may_be_arbitrary_values(model, categories):
    X = [[category] for category in categories]
    assert_allclose(clone(model).fit(X, [0, 1]).predict_proba(X), [[2 / 3, 1 / 3], [1 / 3, 2 / 3]])


@pytest.mark.parametrize(
    ("batches", "min_categories", "expected_count"),
    [
        ([[0, 255]], None, 256),
        ([[0, 256]], None, 2),
        ([[0, 9], [256, 9]], None, 3),
        ([[0, 9], [-1, 9]], None, 3),
        ([[0, 300]], 2, 301),
        ([["a", "b"]], 5, 5),
        ([[0, 10**12]], 3, 3),
    ],
)
def test_small_non_negative_integers_are_category_codes(batches, min_categories, expected_count):
    model = tb.CategoricalNB(min_categories=min_categories)
    for batch in batches:
        model.partial_fit([[value] for value in batch], [0, 1])
    assert model.n_categories_.tolist() == [expected_count]
    assert model.predict([[batches[0][1]]]).tolist() == [1]


@parametrize_models(MODELS_WITH_PRIORS)
def test_new_class_is_added_unless_classes_were_declared(model):
    X, y = make_spam_dataset(model)
    extended = clone(model).partial_fit(X, y).partial_fit(X[:1], ["eggs"])
    assert extended.classes_.tolist() == ["eggs", "ham", "spam"]
    assert extended.class_count_.tolist() == [1, 2, 2]
    for declared in clone(model), clone(model).fit(X, y):
        declared.partial_fit(X, y, classes=["spam", "ham", "toast"])
        with pytest.raises(tb.InputError, match="eggs"):
            declared.partial_fit(X[:1], ["eggs"])
        assert declared.classes_.tolist() == ["ham", "spam", "toast"]
        assert not declared.predict_proba(X)[:, 2].any()


def test_bernoulli_accepts_one_alpha_per_feature():
    model = tb.BernoulliNB(alpha=[1, 10]).fit([[1, 1], [1, 1]], [0, 1])
    assert_allclose(np.exp(model.feature_log_prob_), [[2 / 3, 11 / 21]] * 2)


@pytest.mark.parametrize(
    ("model", "invalid_value"),
    [(model, value) for model in NUMERIC_MODELS for value in (np.inf, -np.inf)]
    + [(model, -1) for model in [*COUNT_MODELS, tb.MixedNB("log"), tb.MixedNB("box-cox")]],
    ids=repr,
)
def test_fit_and_predict_report_the_location_of_an_invalid_value(model, invalid_value):
    X, y = make_dataset()
    fitted = clone(model).fit(pd.DataFrame(X, columns=["a", "b", "c"]), y)
    X[70, 1] = invalid_value
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    for method in clone(model).fit, fitted.partial_fit, fitted.forget, fitted.score:
        with pytest.raises(tb.InputError, match='column "b", row 71'):
            method(frame, y)
        with pytest.raises(tb.InputError, match="column 1, row 70"):
            method(sparse.csr_array(X), y)


@parametrize_models([tb.GaussianNB(), tb.MultinomialNB(), tb.CategoricalNB(), tb.MixedNB("kde")])
def test_error_location_skips_rows_of_weight_zero_in_a_large_table(model):
    X, y = make_dataset(120_000)
    X[[100_000, 100_001], 2] = np.inf
    weights = np.arange(len(y)) != 100_000
    with pytest.raises(tb.InputError, match="column 2, row 100001 "):
        clone(model).fit(X, y, weights)


@parametrize_models(NUMERIC_MODELS)
def test_empty_input_gives_empty_predictions(model):
    model = clone(model).fit(*make_dataset())
    assert model.predict_proba(np.empty((0, 3))).shape == (0, 2)
    assert model.predict(np.empty((0, 3))).shape == (0,)


def test_default_gaussian_accuracy_on_digits():
    assert cross_val_score(tb.GaussianNB(), *load_digits(return_X_y=True), cv=10).mean() >= 0.80


@pytest.mark.parametrize("is_weighted", [False, True])
def test_small_variance_survives_a_large_mean(is_weighted):
    rng = np.random.default_rng(0)
    X = 1e9 + rng.normal(0, 0.01, (60_000, 4))
    y = np.arange(60_000) % 2
    weights = rng.uniform(0.1, 2, len(y)) if is_weighted else np.ones(len(y))
    model = tb.GaussianNB().fit(X, y, weights if is_weighted else None)
    model.forget(X[:100], y[:100], weights[:100])
    for class_index in 0, 1:
        class_rows = slice(100 + class_index, None, 2)
        covariance = np.cov((X[class_rows] - 1e9).T, aweights=weights[class_rows], ddof=0)
        assert_allclose(model.var_[class_index], np.diag(covariance), rtol=1e-9)


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_forgetting_an_outlier_restores_the_variance(convert):
    values = [0.1, 0.2, 0.15, 0.12]
    model = tb.GaussianNB().fit(convert(np.c_[[*values, 99999999]]), [0] * 5)
    model.forget([[99999999]], [0])
    assert_allclose([model.theta_[0, 0], model.var_[0, 0]], [0.1425, np.var(values)], rtol=1e-9)


@parametrize_models([tb.GaussianNB(), tb.MultinomialNB(), tb.MixedNB("poisson")])
@pytest.mark.parametrize("power", [3, 6, 8, 10, 12, 14, 17, 30, 100])
def test_forget_is_exact_or_raises(model, power):
    X = np.array([[0.1, 1], [0.2, 2], [0.15, 1], [0.12, 3], [1, 1], [2, 4], [10.0**power - 1, 2]])
    y = [0, 0, 0, 0, 1, 1, 0]
    actual = clone(model).fit(X, y)
    expected = clone(model).fit(X[:-1], y[:-1])
    try:
        actual.forget(X[-1:], y[-1:])
    except tb.InputError as error:
        assert power > 6
        assert "cannot be forgotten exactly" in str(error)
        expected = clone(model).fit(X, y)
    assert_allclose(actual.predict_log_proba(X[:6]), expected.predict_log_proba(X[:6]), 1e-9, 1e-9)
