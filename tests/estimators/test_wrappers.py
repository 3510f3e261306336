"""The `Calibrated`, `Decision` and `Balanced` wrappers."""

import pickle
import re

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss, precision_score, recall_score
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.utils.estimator_checks import parametrize_with_checks

import tallybayes as tb
from tallybayes.exceptions import InputError

CLASS_NAMES = np.array(["ham", "spam", "work"])
CALIBRATION_METHODS = ["temperature", "sigmoid", "isotonic"]


def make_duplicated_column(row_count, class_count=2, seed=0, copy_count=50):
    """Return copies of one Gaussian column, the labels, and the true posterior."""
    rng = np.random.default_rng(seed)
    class_indices = rng.integers(class_count, size=row_count)
    class_means = 2.0 * np.arange(class_count)
    column = rng.normal(class_means[class_indices])[:, None]
    true_proba = softmax(-((column - class_means) ** 2) / 2, axis=1)
    return np.repeat(column, copy_count, axis=1), CLASS_NAMES[class_indices], true_proba


@pytest.fixture(scope="module")
def fitted():
    """A binary model, with its training data."""
    X, y, _ = make_duplicated_column(400, copy_count=1)
    return tb.GaussianNB().fit(X, y), X, y


@pytest.mark.parametrize("method", CALIBRATION_METHODS)
@pytest.mark.parametrize("class_count", [2, 3])
def test_calibration_recovers_true_posterior_of_duplicated_column(method, class_count):
    X_train, y_train, _ = make_duplicated_column(3000, class_count)
    X_test, y_test, true_proba = make_duplicated_column(9000, class_count, seed=1)
    proba = tb.Calibrated(tb.GaussianNB(), method).fit(X_train, y_train).predict_proba(X_test)
    assert log_loss(y_test, proba) < log_loss(y_test, true_proba) + 0.015
    np.testing.assert_allclose(proba.sum(axis=1), 1)


def test_calibration_preserves_explicit_priors():
    X, y, _ = make_duplicated_column(3000)
    model = tb.Calibrated(tb.GaussianNB(priors={"spam": 0.1, "ham": 0.9})).fit(X, y)
    assert model.predict_proba([[1.0] * 50])[0, 1] == pytest.approx(0.1, abs=0.02)


def test_calibration_does_not_saturate_on_separable_data():
    model = tb.Calibrated(tb.GaussianNB()).fit([[0], [1], [2], [8], [9], [10]], list("aaabbb"))
    assert 0.6 < model.predict_proba([[1]])[0, 0] < 0.95


def test_calibration_returns_prior_on_noise():
    noise = np.random.default_rng(0).normal(size=(400, 60))
    proba = tb.Calibrated(tb.GaussianNB()).fit(noise, np.arange(400) % 4 == 0).predict_proba(noise)
    assert np.abs(proba[:, 1] - 0.25).mean() < 0.05


@pytest.mark.parametrize(
    "rule",
    [
        {"threshold": 0.9},
        {"threshold": {"ham": 0.1}},
        {"costs": [[0, 9], [1, 0]]},
        {"costs": {("ham", "spam"): 9}},
        {"costs": {"ham": 9}},
    ],
)
def test_equivalent_thresholds_and_costs_predict_equally(fitted, rule):
    model, X, _ = fitted
    expected = model.predict_proba(X)[:, 1] >= 0.9
    assert np.array_equal(tb.Decision(model, **rule).predict(X) == "spam", expected)


def test_unsure_below_abstains_and_counts_as_error(fitted):
    model, X, y = fitted
    spam_proba = model.predict_proba(X)[:, 1]
    decision = tb.Decision(model, unsure_below=0.8)
    assert np.array_equal(decision.predict(X) == "unsure", np.abs(spam_proba - 0.5) < 0.3)
    metrics = tb.cross_validate(decision, X, y).metrics
    assert sum(metrics["unsure"]) + np.sum(metrics["confusion"]) == 400
    expected_accuracy = metrics["accuracy_when_answered"] * metrics["answered"]
    assert metrics["accuracy"] == pytest.approx(expected_accuracy)


def test_priors_are_replaced_without_refitting(fitted):
    model, X, y = fitted
    decision = tb.Decision(model, priors={"spam": 0.05, "ham": 0.95})
    expected = tb.GaussianNB(priors=[0.95, 0.05]).fit(X, y)
    np.testing.assert_allclose(decision.predict_proba(X), expected.predict_proba(X))

    decision.set_params(priors="balanced")
    expected = tb.GaussianNB(priors=[0.5, 0.5]).fit(X, y)
    np.testing.assert_allclose(decision.predict_proba(X), expected.predict_proba(X))

    decision.partial_fit(X, y)
    assert model.class_count_.sum() == 400


@pytest.mark.parametrize(
    ("metric", "compute_score"), [("precision", precision_score), ("recall", recall_score)]
)
def test_target_holds_on_test_data_at_its_confidence(metric, compute_score):
    X_test, y_test, _ = make_duplicated_column(40_000, seed=99, copy_count=1)
    scores = []
    for seed in range(40):
        X, y, _ = make_duplicated_column(1000, seed=seed, copy_count=1)
        model = tb.Decision(tb.GaussianNB(), **{metric: {"spam": 0.9}}).fit(X, y)
        scores.append(compute_score(y_test == "spam", model.predict(X_test) == "spam"))
    assert np.mean(np.array(scores) >= 0.9) >= 0.9
    assert np.mean(scores) < 0.95


def test_unattainable_target_error_gives_attainable_value(fitted):
    model, X, y = fitted
    pattern = r"cannot support a precision of 0.999.* support (0\.9\d*)"
    with pytest.raises(InputError, match=pattern) as error_info:
        tb.Decision(model, precision=0.999).fit(X, y)
    attainable = float(re.search(pattern, str(error_info.value))[1])
    assert tb.Decision(model, precision=attainable).fit(X, y).threshold_ > 0.5


def test_target_requires_fit(fitted):
    model, X, _ = fitted
    with pytest.raises(NotFittedError):
        tb.Decision(model, precision=0.8).predict(X)


def test_precision_target_of_99_percent_holds_on_sms_spam(shared):
    frame = pl.read_parquet(shared / "data/text/sms_spam.parquet")
    texts = frame["text"].to_list()
    y = (frame["label"] == "spam").to_numpy()
    precisions = []
    recalls = []
    for seed in range(20):
        X_train, X_test, y_train, y_test = train_test_split(
            texts, y, test_size=0.3, stratify=y, random_state=seed
        )
        model = tb.Decision(tb.TextNB(), precision={True: 0.99}).fit(X_train, y_train)
        y_pred = model.predict(X_test)
        precisions.append(precision_score(y_test, y_pred))
        recalls.append(recall_score(y_test, y_pred))
    assert np.sum(np.array(precisions) < 0.99) <= 2
    assert np.mean(recalls) >= 0.8


@pytest.mark.parametrize(
    "rule",
    [
        {"threshold": 1.5},
        {"threshold": {"spma": 0.5}},
        {"threshold": 0.5, "costs": [[0, 1], [1, 0]]},
        {"costs": [1, 2]},
        {"costs": {"ham": -1}},
        {"priors": {"ham": 1}},
        {"precision": 0.9, "priors": "balanced"},
        {"precision": 0.8, "confidence": 95},
    ],
)
def test_invalid_rule_raises(fitted, rule):
    _, X, y = fitted
    with pytest.raises(InputError):
        tb.Decision(tb.GaussianNB(), **rule).fit(X, y)


def test_wrapping_sklearn_classifier_suggests_sklearn_wrapper(fitted):
    _, X, y = fitted
    with pytest.raises(InputError, match="CalibratedClassifierCV"):
        tb.Calibrated(GaussianNB()).fit(X, y)


@pytest.mark.parametrize("method", CALIBRATION_METHODS)
def test_restored_wrappers_support_partial_fit_and_forget(tmp_path, method):
    X, y, _ = make_duplicated_column(300, class_count=3, copy_count=3)
    calibrated = tb.Calibrated(tb.Balanced(tb.GaussianNB()), method)
    model = tb.Decision(calibrated, costs={"work": 3}, unsure_below=0.6).fit(X, y)
    model.save(tmp_path / "model.tb")
    new_class_rows = (X[:9] + 20, ["new"] * 9)
    for restored in (tb.load(tmp_path / "model.tb"), pickle.loads(pickle.dumps(model))):
        assert repr(restored) == repr(model)
        assert restored.partial_fit(*new_class_rows).predict([[21] * 3])[0] in ("new", "unsure")
        restored.partial_fit(X[:9], y[:9]).forget(*new_class_rows).forget(X[:9], y[:9])
        np.testing.assert_allclose(restored.predict_proba(X), model.predict_proba(X), atol=1e-9)
        assert restored.predict(X).tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(model.estimator_.theta_, tb.GaussianNB().fit(X, y).theta_)


def test_calibrated_online_updates_equal_batch_update():
    texts = ["win cash", "win big", "cash in", "see you", "see mum", "you in"]
    labels = list("ssshhh")
    online = tb.Calibrated(tb.TextNB(), cv=3).fit(texts, labels)
    batch = tb.Calibrated(tb.TextNB(), cv=3).fit(texts, labels)
    for text in texts[:3]:
        online.partial_fit([text], ["s"]).predict([text])
    batch.partial_fit(texts[:3], np.array(["s"] * 3))
    np.testing.assert_allclose(online.predict_proba(texts), batch.predict_proba(texts))


@pytest.mark.parametrize("by", ["weights", "smote"])
def test_balancing_raises_minority_recall_without_leakage(by):
    if by == "smote":
        pytest.importorskip("imblearn")
    rng = np.random.default_rng(0)
    y = np.arange(600) % 20 == 0
    X = pl.DataFrame(rng.normal(y[:, None], size=(600, 2)))
    balanced = tb.Balanced(tb.GaussianNB(), by)
    unbalanced_recall = tb.cross_validate(tb.GaussianNB(), X, y).metrics["recall"]
    assert tb.cross_validate(balanced, X, y).metrics["recall"] > unbalanced_recall + 0.3
    noise = rng.normal(size=(600, 40))
    assert tb.cross_validate(balanced, noise, y).metrics["roc_auc"] < 0.65


def get_expected_failures(estimator):
    if not isinstance(estimator, tb.Calibrated):
        return {}
    reason = "copies of a row fall into several folds, but a weighted row falls into one"
    return {
        "check_sample_weight_equivalence_on_dense_data": reason,
        "check_sample_weight_equivalence_on_sparse_data": reason,
    }


@parametrize_with_checks(
    [tb.Calibrated(tb.GaussianNB()), tb.Decision(tb.GaussianNB())],
    expected_failed_checks=get_expected_failures,
)
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


def test_subclass_may_add_parameters():
    class Abstaining(tb.Decision):
        def __init__(self, estimator, level=0):
            super().__init__(estimator, unsure_below=0.6)
            self.level = level

    model = Abstaining(tb.CategoricalNB()).fit([["red"], ["blue"]], ["a", "b"])
    assert model.predict([["red"], ["green"]]).tolist() == ["a", "unsure"]
