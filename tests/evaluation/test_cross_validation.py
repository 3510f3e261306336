"""Cross-validation, tuning and learning curves must equal refitting on each fold."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneOut,
    RepeatedStratifiedKFold,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.svm import LinearSVC

import tallybayes as tb
from tallybayes.exceptions import CellError, InputError

ROW_COUNT = 45
MATRIX_TYPES = (np.array, sparse.csr_array)
TEXT_VARIANTS = ("multinomial", "complement", "bernoulli")
_rng = np.random.default_rng(0)

LABELS = np.array(["single"] + ["a", "b", "c", "b"] * 11)
LABELS_WITHOUT_SINGLETON = np.where(LABELS == "single", "c", LABELS)
CLASS_MEANS = (LABELS == "a") + 2.0 * (LABELS == "b")
NUMBERS = _rng.normal(size=(ROW_COUNT, 3)) + CLASS_MEANS[:, None]

# An outlier, missing values, constant and nearly constant columns, and a large offset.
ILL_CONDITIONED = np.column_stack(
    [NUMBERS, LABELS == "a", np.arange(ROW_COUNT) == 7, np.ones(ROW_COUNT), 1e9 + NUMBERS[:, 0]]
)
ILL_CONDITIONED[5, 1] = 99999999
ILL_CONDITIONED[_rng.integers(ROW_COUNT, size=6), 2] = np.nan

COUNTS = _rng.poisson(0.6 + CLASS_MEANS[:, None] * _rng.random(6))
COUNTS[9, 0] = 12

TEXTS = [
    " ".join(f"w{int(rank + mean)}" for rank in _rng.zipf(1.5, _rng.integers(1, 9)))
    for mean in CLASS_MEANS
]
TEXTS[3] = ""
TEXTS[4] = "unheard of"

MIXED_FRAME = pl.DataFrame(
    {
        "size": NUMBERS[:, 0],
        "price": np.exp(NUMBERS[:, 1]),
        "color": [None, "mauve", *_rng.choice(["red", "blue"], ROW_COUNT - 2).tolist()],
        "visits": COUNTS[:, 1],
        "comment": [None, *TEXTS[1:]],
    }
)
KINDS = {"visits": "poisson", "comment": "text", "price": "log", "size": "gaussian"}

COUNTS_WITH_NAN = np.where(_rng.random(COUNTS.shape) < 0.1, np.nan, COUNTS)
RARE_COUNTS = np.column_stack([COUNTS, np.eye(ROW_COUNT)[:, :30] * _rng.random(30)])
RARE_CATEGORIES = pd.DataFrame(
    {"one": [*COUNTS[1:, 0], 300], "id": [f"n{index % 30}" for index in range(ROW_COUNT)]}
)
# In its last two columns, a class has no values or no variance.
DEGENERATE_CLASSES = np.column_stack(
    [np.tile(NUMBERS, 3), np.where(LABELS == "a", np.nan, NUMBERS[:, 1]), LABELS == "b"]
)

MODELS_AND_INPUTS = [
    *(
        (tb.GaussianNB(var_smoothing=var_smoothing), X)
        for var_smoothing in ("auto", 1e-2)
        for X in (NUMBERS, ILL_CONDITIONED[:, [0, 2, 3, 4, 5]], DEGENERATE_CLASSES)
    ),
    (tb.GaussianNB(), ILL_CONDITIONED),
    (tb.GaussianNB(), sparse.csr_array(COUNTS)),
    *(
        (estimator_class(alpha=alpha), to_matrix(COUNTS))
        for estimator_class in (tb.MultinomialNB, tb.ComplementNB, tb.BernoulliNB, tb.CategoricalNB)
        for alpha, to_matrix in product((0.5, 0), MATRIX_TYPES)
    ),
    *(
        (estimator_class(alpha=alpha), to_matrix(X))
        for estimator_class in (tb.MultinomialNB, tb.ComplementNB, tb.BernoulliNB)
        for alpha, X in (
            (np.linspace(0.1, 2, 6), COUNTS_WITH_NAN),
            (1e-9, RARE_COUNTS),
            (0, RARE_COUNTS),
            (2, COUNTS_WITH_NAN),
        )
        for to_matrix in MATRIX_TYPES
    ),
    *(
        (tb.ComplementNB(norm=True), to_matrix(X))
        for X, to_matrix in product((RARE_COUNTS, COUNTS_WITH_NAN), MATRIX_TYPES)
    ),
    *(
        (tb.MixedNB("poisson", alpha=alpha), X)
        for alpha, X in product((0, 1), (COUNTS_WITH_NAN, RARE_COUNTS))
    ),
    *(
        (tb.CategoricalNB(alpha=alpha), X)
        for alpha, X in product((0, 1), (COUNTS_WITH_NAN, RARE_CATEGORIES))
    ),
    (tb.MixedNB("gaussian", ddof=1), DEGENERATE_CLASSES),
    (tb.TextNB("complement", alpha=0), TEXTS),
    (tb.BernoulliNB(binarize=1.0, fit_prior=False), ILL_CONDITIONED),
    (tb.CategoricalNB(min_categories=20), pd.DataFrame(COUNTS)),
    *(
        (tb.TextNB(variant, alpha=0.3, **params), TEXTS)
        for variant in TEXT_VARIANTS
        for params in ({"ngram_range": (1, 2)}, {"max_features": 6}, {"k_best": 5, "min_df": 2})
    ),
    (tb.TextNB(weighting="tfidf", sublinear_tf=True), TEXTS),
    (tb.TextNB("complement", norm="l2", class_prior={"a": 1, "b": 2, "c": 3, "single": 1}), TEXTS),
    (tb.TextNB(alpha=0), TEXTS),
    (tb.TextNB("bernoulli"), MIXED_FRAME["comment"]),
    (tb.MixedNB(KINDS, ddof=1, prior_alpha=1), MIXED_FRAME),
    (tb.MixedNB(KINDS | {"size": "mdl", "price": "box-cox"}), MIXED_FRAME),
]


def take_rows(X, indices):
    return [X[index] for index in indices] if type(X) is list else getattr(X, "iloc", X)[indices]


def predict_by_refitting(model, X, y, splits, sample_weight=None):
    """Return the reference out-of-fold probabilities, from one fit for each split."""
    classes = sorted(set(y))
    proba = np.full((len(y), len(classes)), np.nan)
    for train, test in splits:
        train_weight = None if sample_weight is None else sample_weight[train]
        fitted = clone(model).fit(take_rows(X, train), y[train], train_weight)
        class_indices = np.searchsorted(classes, fitted.classes_)
        proba[test] = 0
        proba[np.ix_(test, class_indices)] = fitted.predict_proba(take_rows(X, test))
    return proba


def make_leave_one_out_splits(row_count, test_indices):
    return [(np.delete(np.arange(row_count), index), [index]) for index in test_indices]


@pytest.mark.parametrize(
    ("model", "X"),
    MODELS_AND_INPUTS,
    ids=lambda value: repr(value)[:50] if hasattr(value, "fit") else "",
)
@pytest.mark.parametrize("cv", [KFold(4, shuffle=True, random_state=0), LeaveOneOut()])
@pytest.mark.parametrize("scenario", ["unweighted", "singleton class", "weighted"])
def test_subtraction_equals_refitting(model, X, cv, scenario):
    y = LABELS if scenario == "singleton class" else LABELS_WITHOUT_SINGLETON
    sample_weight = None
    if scenario == "weighted":
        sample_weight = np.random.default_rng(1).choice([0, 0.3, 1, 2.7], ROW_COUNT)
    result = tb.cross_validate(model, X, y, cv, sample_weight=sample_weight)
    expected = predict_by_refitting(model, X, y, cv.split(y), sample_weight)
    np.testing.assert_allclose(result.proba, expected, atol=1e-7 if X is ILL_CONDITIONED else 1e-9)


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_subtraction_equals_refitting_across_text_batches(variant):
    rng = np.random.default_rng(0)
    y = rng.integers(5, size=4000)
    texts = [" ".join(map(str, rng.zipf(1.3, 60) + label)) for label in y]
    model = tb.TextNB(variant)
    cv = StratifiedKFold(3)
    expected = predict_by_refitting(model, texts, y, cv.split(texts, y))
    np.testing.assert_allclose(tb.cross_validate(model, texts, y, cv).proba, expected, atol=1e-9)

    indices = [0, 2222, 3999]
    expected = predict_by_refitting(model, texts, y, make_leave_one_out_splits(len(y), indices))
    proba = tb.cross_validate(model, texts, y, "loo").proba
    np.testing.assert_allclose(proba[indices], expected[indices], atol=1e-9)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("to_matrix", MATRIX_TYPES)
@pytest.mark.parametrize(
    "model",
    [
        tb.MultinomialNB(),
        tb.ComplementNB(),
        tb.ComplementNB(norm=True),
        tb.BernoulliNB(),
        tb.MixedNB("poisson"),
        tb.CategoricalNB(),
        tb.GaussianNB(),
    ],
    ids=repr,
)
def test_leave_one_out_is_precise_on_large_data(model, to_matrix, is_weighted):
    rng = np.random.default_rng(0)
    row_count = 30_000
    y = rng.integers(3, size=row_count)
    sample_weight = rng.random(row_count) if is_weighted else None
    X = to_matrix(rng.poisson(0.5 + y[:, None] * rng.random(19) / 4))
    indices = [0, 12_345, row_count - 1]
    splits = make_leave_one_out_splits(row_count, indices)
    np.testing.assert_allclose(
        tb.cross_validate(model, X, y, "loo", sample_weight=sample_weight).proba[indices],
        predict_by_refitting(model, X, y, splits, sample_weight)[indices],
        rtol=1e-9,
    )


@pytest.mark.parametrize(
    "cv",
    [
        TimeSeriesSplit(3),
        ShuffleSplit(3, train_size=0.5, test_size=0.2, random_state=0),
        ShuffleSplit(3, test_size=0.2, random_state=0),
        RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0),
    ],
)
@pytest.mark.parametrize("model", [tb.GaussianNB(), LogisticRegression(), LinearSVC()])
def test_fold_scores_match_cross_val_score(cv, model):
    y = LABELS == "b"
    result = tb.cross_validate(model, NUMBERS, y, cv)
    for metric in ("accuracy", "roc_auc", "f1_macro"):
        expected = cross_val_score(model, NUMBERS, y, cv=cv, scoring=metric)
        np.testing.assert_allclose(result.fold_scores(metric), expected)
    assert result.metrics["roc_auc"] == pytest.approx(result.fold_scores("roc_auc").mean())
    assert (result.metrics["log_loss"] is None) == isinstance(model, LinearSVC)


def test_each_group_stays_in_one_fold():
    groups = [f"g{index // 4}" for index in range(ROW_COUNT)]
    result = tb.cross_validate(tb.GaussianNB(), NUMBERS, LABELS, 4, groups=groups)
    assert len(set(zip(groups, result.fold_ids, strict=True))) == len(set(groups))
    assert np.ptp(np.bincount(result.fold_ids)) <= 4
    result = tb.cross_validate(tb.GaussianNB(), NUMBERS, LABELS, "loo", groups=groups)
    assert result.fold_ids.max() == 11


def test_repeats_do_not_narrow_confidence_interval():
    single = tb.cross_validate(tb.GaussianNB(), NUMBERS, LABELS)
    repeated = tb.cross_validate(tb.GaussianNB(), NUMBERS, LABELS, repeats=9)
    expected_width = np.ptp(single.metrics["intervals"]["accuracy"])
    assert np.ptp(repeated.metrics["intervals"]["accuracy"]) == pytest.approx(
        expected_width, rel=0.1
    )
    np.testing.assert_allclose(repeated.proba.sum(axis=1), np.ones(ROW_COUNT))


@pytest.mark.parametrize("cv", [5, "loo"])
def test_no_model_beats_chance_on_random_features(cv):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(120, 20))
    y = np.arange(120) % 2
    texts = [" ".join(map(str, rng.integers(400, size=30))) for _ in y]
    for model, X in [
        (tb.MixedNB("mdl"), noise),
        (tb.TextNB(k_best=15), texts),
        (tb.TextNB(), texts),
        (tb.Calibrated(tb.GaussianNB(), "isotonic"), noise),
    ]:
        metrics = tb.cross_validate(model, X, y, cv).metrics
        assert metrics["accuracy"] < 0.62
        assert 0.33 < metrics["roc_auc"] < 0.67


@pytest.mark.parametrize("model", [tb.GaussianNB(), tb.MixedNB("quantile")])
def test_cell_error_has_row_number_of_full_table(model):
    with pytest.raises(CellError, match="row 10"):
        tb.cross_validate(model, {"x": [*range(9), np.inf]}, [0, 1] * 5)


@pytest.mark.parametrize(
    "params",
    [
        {"cv": 1},
        {"cv": "all"},
        {"cv": 2.5},
        {"cv": []},
        {"cv": [([], [0])]},
        {"groups": [1] * ROW_COUNT},
        {"groups": [1]},
        {"cv": "loo", "repeats": 2},
    ],
)
def test_invalid_split_parameters_raise(params):
    with pytest.raises(InputError):
        tb.cross_validate(tb.GaussianNB(), NUMBERS, LABELS, **params)


def test_splitter_splits_rows_of_column_dict():
    columns = dict(zip("abc", NUMBERS.T, strict=True))
    result = tb.cross_validate(tb.GaussianNB(), columns, LABELS, KFold(3))
    expected = tb.cross_validate(tb.GaussianNB(), NUMBERS, LABELS, KFold(3))
    np.testing.assert_allclose(result.proba, expected.proba)


def test_sklearn_classifier_accepts_coo_matrix():
    result = tb.cross_validate(LogisticRegression(), sparse.coo_matrix(COUNTS), LABELS)
    expected = tb.cross_validate(LogisticRegression(), sparse.csr_matrix(COUNTS), LABELS)
    np.testing.assert_allclose(result.proba, expected.proba)


def test_pickled_results_exclude_training_data():
    X = np.tile(NUMBERS, 300)
    result = tb.cross_validate(tb.GaussianNB(), X, LABELS, "loo")
    search = tb.tune(tb.GaussianNB(), {"var_smoothing": [1e-9, 0.1]}, X, LABELS)
    assert len(pickle.dumps(result)) < X.nbytes
    assert len(pickle.dumps(search)) < X.nbytes
    assert pickle.loads(pickle.dumps(result)).metrics == result.metrics
    restored = pickle.loads(pickle.dumps(search)).best_estimator_
    np.testing.assert_array_equal(
        restored.predict_proba(X), search.best_estimator_.predict_proba(X)
    )


@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss"])
def test_tune_matches_grid_search_cv(scoring):
    grid = {
        "alpha": [0.1, 2.0],
        "variant": list(TEXT_VARIANTS),
        "ngram_range": [(1, 1), (1, 3), (2, 2)],
        "max_features": [None, 7],
    }
    y = LABELS_WITHOUT_SINGLETON
    cv = StratifiedKFold(3)
    search = tb.tune(tb.TextNB(), grid, TEXTS, y, cv, scoring=scoring)
    expected = GridSearchCV(tb.TextNB(), grid, cv=cv, scoring=scoring).fit(TEXTS, y)
    assert search.cv_results_["params"] == expected.cv_results_["params"]
    np.testing.assert_allclose(
        search.cv_results_["mean_test_score"],
        expected.cv_results_["mean_test_score"],
        atol=0.05 if scoring == "accuracy" else 1e-9,  # ties between classes may break either way
    )
    assert search.best_score_ == max(search.curve("alpha").values())
    assert search.best_estimator_.get_params().items() >= search.best_params_.items()
    assert search.best_estimator_.class_count_.sum() == ROW_COUNT


def test_tune_supports_nested_parameters_and_sklearn_classifiers():
    grid = {"estimator__alpha": [1e4, 1]}
    search = tb.tune(tb.Calibrated(tb.MultinomialNB()), grid, COUNTS, LABELS)
    assert len(search.curve("estimator__alpha")) == 2
    search = tb.tune(RidgeClassifier(), {"alpha": [1e6, 1]}, NUMBERS, LABELS == "b")
    assert search.best_params_ == {"alpha": 1}


def test_tune_rejects_invalid_names_and_values():
    with pytest.raises(ValueError, match="alpah"):
        tb.tune(tb.TextNB(), {"alpah": [1]}, TEXTS, LABELS)
    with pytest.raises(InputError, match='"alpha" in grid must be a non-empty list'):
        tb.tune(tb.TextNB(), {"alpha": 1}, TEXTS, LABELS)
    with pytest.raises(InputError, match='Did you mean "f1_macro"'):
        tb.tune(tb.TextNB(), {"alpha": [1]}, TEXTS, LABELS, scoring="f1_makro")
    with pytest.raises(InputError, match='"variant" is not in the grid'):
        tb.tune(tb.TextNB(), {"alpha": [1]}, TEXTS, LABELS).curve("variant")


def test_tune_distinguishes_arrays_with_equal_repr():
    word_lists = [np.array([*["aa"] * 600, word, *["zz"] * 600]) for word in ("w1", "w3")]
    search = tb.tune(tb.TextNB(), {"stop_words": word_lists}, TEXTS, LABELS, scoring="log_loss")
    expected = [
        tb.cross_validate(tb.TextNB(stop_words=words), TEXTS, LABELS).fold_scores("log_loss").mean()
        for words in word_lists
    ]
    assert expected[0] != pytest.approx(expected[1])
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], expected)


def test_learning_curve_increases_to_cross_validated_score():
    y = np.arange(500) % 2
    X = np.random.default_rng(0).normal(0.4 * y[:, None], size=(500, 30))
    curve = tb.learning_curve(tb.GaussianNB(), X, y, [10, 0.25, 1.0])
    assert curve["rows"].tolist() == [10, 100, 400]
    assert (np.diff(curve["test"].mean(axis=1)) > 0).all()
    expected = tb.cross_validate(tb.GaussianNB(), X, y).fold_scores()
    np.testing.assert_allclose(curve["test"][-1], expected)


def test_learning_curve_accepts_float32_fractions():
    curve = tb.learning_curve(tb.GaussianNB(), NUMBERS, LABELS, np.float32([0.5, 1]))
    assert curve["rows"].tolist() == [18, 36]


def test_learning_curve_cell_error_has_row_index_of_full_table():
    X = NUMBERS.copy()
    X[40, 1] = np.inf
    splits = [(np.arange(30), np.arange(30, ROW_COUNT))]
    with pytest.raises(CellError, match="column 1, row 40 "):
        tb.learning_curve(tb.GaussianNB(), X, LABELS, cv=splits)
