"""One-vs-rest rankings, from which ROC and precision-recall curves derive."""

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.model.calibration import compute_log_odds
from tallybayes.preprocessing.labels import group_rows
from tallybayes.training.threshold_counts import RocCurve, ThresholdCounts, compute_threshold_counts


def compute_class_threshold_counts(
    y_true: Array, log_proba: Array, fold_ids: Array | None = None
) -> list[list[ThresholdCounts]]:
    """Return each class's one-vs-rest counts, for each fold that has positives and negatives.

    Folds are not pooled, because each fold's model is biased against the rows that it held out.
    """
    log_odds = compute_log_odds(log_proba) if len(y_true) else log_proba
    fold_rows = [np.arange(len(y_true))] if fold_ids is None else group_rows_by_fold(fold_ids)
    counts_by_class = []
    for class_index in range(log_proba.shape[1]):
        counts_by_fold = []
        for row_indices in fold_rows:
            is_positive = y_true[row_indices] == class_index
            if is_positive.any() and not is_positive.all():
                scores = log_odds[row_indices, class_index]
                counts_by_fold.append(compute_threshold_counts(is_positive, scores))
        counts_by_class.append(counts_by_fold)
    return counts_by_class


def group_rows_by_fold(fold_ids: Array) -> list[Array]:
    """Return the row indices of each non-empty fold."""
    return [indices for indices in group_rows(fold_ids) if len(indices)]


def compute_mean_auc(curves: list[RocCurve]) -> float | None:
    """Return the mean area under `curves`, or None if there are none."""
    areas = [
        np.trapezoid(true_positive_rates, false_positive_rates)
        for false_positive_rates, true_positive_rates in curves
    ]
    return float(np.mean(areas)) if areas else None
