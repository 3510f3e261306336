"""Metrics and their confidence intervals, against scikit-learn and simulation."""

import json
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn import metrics as sklearn_metrics

from tallybayes.evaluation.metrics import compute_metrics, resolve_positive_class
from tallybayes.exceptions import InputError


def make_tied_scores(class_count, row_count=300):
    """Return classes, labels and log-probabilities that have many ties and beat chance."""
    rng = np.random.default_rng(class_count)
    y_true = rng.integers(class_count, size=row_count)
    scores = rng.normal(size=(row_count, class_count)) + np.eye(class_count)[y_true]
    source_rows = np.minimum(rng.integers(row_count // 3, size=row_count), range(row_count))
    return np.arange(class_count), y_true, log_softmax(scores, axis=1)[source_rows]


@pytest.mark.parametrize("class_count", [2, 3, 7])
def test_metrics_match_sklearn(class_count):
    classes, y_true, log_proba = make_tied_scores(class_count)
    metrics = compute_metrics(classes, y_true, log_proba)
    proba = np.exp(log_proba)
    y_pred = log_proba.argmax(axis=1)
    precision, recall, f1, _ = sklearn_metrics.precision_recall_fscore_support(
        y_true, y_pred, average="binary" if class_count == 2 else "macro"
    )
    y_score = proba[:, 1] if class_count == 2 else proba
    expected = {
        "accuracy": sklearn_metrics.accuracy_score(y_true, y_pred),
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "log_loss": sklearn_metrics.log_loss(y_true, proba),
        "roc_auc": sklearn_metrics.roc_auc_score(y_true, y_score, multi_class="ovr"),
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)
    assert metrics["confusion"] == sklearn_metrics.confusion_matrix(y_true, y_pred).tolist()
    expected_f1 = sklearn_metrics.f1_score(y_true, y_pred, average=None)
    assert [scores["f1"] for scores in metrics["per_class"]] == pytest.approx(expected_f1)


def test_saturated_probabilities_are_ranked_by_log_odds():
    log_proba = np.array([[-900.0, 0], [-800, 0], [-np.inf, 0], [0, -np.inf]])
    assert compute_metrics(np.arange(2), [1, 0, 1, 0], log_proba)["roc_auc"] == 1


def test_roc_auc_is_mean_over_folds_with_both_classes():
    classes, y_true, log_proba = make_tied_scores(2)
    fold_ids = np.arange(len(y_true)) % 3
    fold_ids[np.flatnonzero(y_true)[:4]] = 3
    fold_aucs = [
        sklearn_metrics.roc_auc_score(
            y_true[fold_ids == fold_id], log_proba[fold_ids == fold_id, 1]
        )
        for fold_id in range(3)
    ]
    metrics = compute_metrics(classes, y_true, log_proba, fold_ids=fold_ids)
    assert metrics["roc_auc"] == pytest.approx(np.mean(fold_aucs))


def test_unseen_label_counts_as_error():
    classes, y_true, log_proba = make_tied_scores(3)
    y_true[:30] = -1
    metrics = compute_metrics(classes, y_true, log_proba)
    y_pred = log_proba.argmax(axis=1)
    assert metrics["accuracy"] == pytest.approx((y_true == y_pred).mean())
    assert metrics["f1"] == pytest.approx(sklearn_metrics.f1_score(y_true, y_pred, average="macro"))
    assert sum(metrics["unseen"]) == 30
    assert np.sum(metrics["confusion"]) == 270
    assert metrics["rows"] == 300
    assert 3.6 < metrics["log_loss"] < 6


def test_class_that_is_never_predicted_lowers_macro_precision():
    metrics = compute_metrics(np.arange(4), [0, 1, 2], np.log([[0.7, 0.1, 0.1, 0.1]] * 3))
    assert metrics["precision"] == pytest.approx(1 / 9)
    assert [scores["precision"] for scores in metrics["per_class"]] == [1 / 3, None, None, None]


@pytest.mark.parametrize("row_count", [0, 2])
def test_undefined_metrics_are_none(row_count):
    log_proba = np.tile([0, -np.inf], (row_count, 1))
    metrics = compute_metrics(np.array(["否", "是"]), [0] * row_count, log_proba)
    assert [metrics[name] for name in ("precision", "recall", "f1", "roc_auc")] == [None] * 4
    assert json.loads(json.dumps(metrics, allow_nan=False)) == metrics


@pytest.mark.parametrize(
    ("classes", "class_counts", "requested", "expected"),
    [
        ([0, 1], [1, 9], None, 1),
        ([False, True], [1, 9], None, True),
        (["-1", "1"], [1, 9], None, "1"),
        (["No", "Yes"], [1, 9], None, "Yes"),
        (["bad", "good"], [3, 7], None, "bad"),
        (["a", "b"], [5, 5], None, "b"),
        ([0, 1], [9, 1], "0", 0),
        ([False, True], [9, 1], "False", False),
        (["a", "b", "yes"], [1, 2, 3], None, None),
    ],
)
def test_resolve_positive_class(classes, class_counts, requested, expected):
    positive = resolve_positive_class(np.array(classes), class_counts, requested)
    assert positive == expected
    assert type(positive) is type(expected)


def test_invalid_positive_class_raises():
    with pytest.raises(InputError, match='Did you mean "spam"'):
        resolve_positive_class(np.array(["ham", "spam"]), [1, 1], "spma")
    with pytest.raises(InputError, match="requires exactly two classes, but there are 3"):
        resolve_positive_class(np.arange(3), [1, 1, 1], 1)


@pytest.mark.parametrize(
    ("y_true", "log_proba", "message"),
    [
        ([0, 1], [[-1, -1]], "shape"),
        ([2], [[-1, -1]], "class indices from 0 to 1"),
        ([0], [[0.4, 0.6]], "above 0"),
    ],
)
def test_invalid_scores_raise(y_true, log_proba, message):
    with pytest.raises(InputError, match=message):
        compute_metrics(np.arange(2), y_true, log_proba)


def test_import_does_not_load_sklearn_or_matplotlib():
    code = (
        "import sys; from tallybayes.evaluation import cross_validation, tuning; "
        "print(sorted({'sklearn', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize("class_count", [2, 5])
def test_averaged_metrics_match_sklearn_and_lie_within_intervals(class_count):
    rng = np.random.default_rng(0)
    proba = rng.dirichlet(np.arange(1, class_count + 1) / 3, 400)
    y_true = np.array([rng.choice(class_count, p=row) for row in proba])
    y_pred = proba.argmax(axis=1)
    metrics = compute_metrics(np.arange(class_count), y_true, np.log(proba))

    expected_balanced_accuracy = sklearn_metrics.balanced_accuracy_score(y_true, y_pred)
    assert metrics["balanced_accuracy"] == pytest.approx(expected_balanced_accuracy)
    assert metrics["brier"] == pytest.approx(sklearn_metrics.brier_score_loss(y_true, proba))
    one_hot = np.eye(class_count)[y_true]
    names = ("precision", "recall", "f1", "roc_auc", "average_precision")
    for average in ("macro", "weighted"):
        expected = [
            *sklearn_metrics.precision_recall_fscore_support(y_true, y_pred, average=average)[:3],
            sklearn_metrics.roc_auc_score(one_hot, proba, average=average),
            sklearn_metrics.average_precision_score(one_hot, proba, average=average),
        ]
        assert [metrics[average][name] for name in names] == pytest.approx(expected)
    assert metrics["calibration_error"] < 0.08
    for name, (lower, upper) in metrics["intervals"].items():
        assert lower < metrics[name] < upper < lower + 0.25


def test_interval_coverage_exceeds_90_percent():
    rng = np.random.default_rng(0)

    def simulate_metrics(row_count):
        y_true = (rng.random(row_count) < 0.3).astype(int)
        log_odds = rng.normal(2 * y_true - 1, 1.3) * 1.2 - 0.8
        log_proba = -np.logaddexp(0, np.column_stack([log_odds, -log_odds]))
        return compute_metrics(np.arange(2), y_true, log_proba)

    population = simulate_metrics(400_000)
    samples = [simulate_metrics(250) for _ in range(200)]
    for name in set(population["intervals"]) - {"calibration_error"}:
        intervals = [sample["intervals"][name] for sample in samples]
        coverage = np.mean([lower <= population[name] <= upper for lower, upper in intervals])
        assert coverage > 0.9, name
