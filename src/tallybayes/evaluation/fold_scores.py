"""The value of one named metric in each fold."""

from typing import Any, Literal

import numpy as np

from tallybayes.evaluation.metrics import (
    CLASS_METRIC_NAMES,
    METRIC_NAMES,
    ClassificationMetrics,
    ClassMetricName,
    MetricName,
    compute_log_losses,
    compute_metrics,
)
from tallybayes.evaluation.ranking import group_rows_by_fold
from tallybayes.exceptions import InputError, suggest_name
from tallybayes.kernels.jit import Array
from tallybayes.training.out_of_fold.predictions import HeldOutPredictions

type _Average = Literal["macro", "weighted"]

_AVERAGES: tuple[_Average, ...] = ("macro", "weighted")
_TOP_LEVEL_METRICS: dict[str, MetricName] = {name: name for name in METRIC_NAMES}
# The following two have scikit-learn's scorer names as keys.
_NEGATED_METRICS = {"neg_log_loss": "log_loss", "neg_brier_score": "brier"}
_AVERAGED_METRICS: dict[str, tuple[_Average, ClassMetricName]] = {
    f"{name}_{average}": (average, name) for name in CLASS_METRIC_NAMES for average in _AVERAGES
}
_SCORING_NAMES = (*_TOP_LEVEL_METRICS, *_NEGATED_METRICS, *_AVERAGED_METRICS)


def compute_fold_scores(
    metric: str,
    classes: Array,
    positive: Any,
    y_true: Array,
    predictions: HeldOutPredictions,
    fold_ids: Array,
) -> Array:
    """Return `metric` for each fold, or NaN where a fold does not define it."""
    if metric not in _SCORING_NAMES:
        suggestion = suggest_name(metric, _SCORING_NAMES)
        raise InputError("evaluation.unknown_metric", metric=metric, suggestion=suggestion)
    if loss_name := _NEGATED_METRICS.get(metric):
        return -compute_fold_scores(loss_name, classes, positive, y_true, predictions, fold_ids)
    if metric == "accuracy":
        return _average_by_fold(predictions.get_class_indices() == y_true, fold_ids)
    log_proba = predictions.compute_log_proba()
    if metric == "log_loss":
        return _average_by_fold(compute_log_losses(y_true, log_proba), fold_ids)

    y_pred = predictions.get_class_indices()
    scores = []
    for indices in group_rows_by_fold(fold_ids):
        metrics = compute_metrics(
            classes, y_true[indices], log_proba[indices], positive=positive, y_pred=y_pred[indices]
        )
        scores.append(_get_score(metrics, metric))
    return np.array(scores, np.float64)


def _average_by_fold(row_values: Array, fold_ids: Array) -> Array:
    return np.asarray(np.bincount(fold_ids, row_values) / np.bincount(fold_ids))


def _get_score(metrics: ClassificationMetrics, metric: str) -> float | None:
    if metric in _AVERAGED_METRICS:
        average, name = _AVERAGED_METRICS[metric]
        return metrics[average][name]
    if metric == "precision":  # as in scikit-learn, it is 0 without positive predictions
        return metrics["precision"] or 0.0
    return metrics[_TOP_LEVEL_METRICS[metric]]
