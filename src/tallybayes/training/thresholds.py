"""The decision threshold that meets a precision or recall target at a confidence level."""

import numpy as np
lazy from scipy.special import betaincinv

from tallybayes.exceptions import InputError
from tallybayes.kernels.jit import Array
from tallybayes.training.threshold_counts import compute_threshold_counts


def find_threshold(
    y_true: Array, y_score: Array, *, metric: str, target: float, confidence: float, label: object
) -> float:
    """Return the score threshold whose `metric` has a lower confidence bound of at least `target`.

    The bound is Clopper and Pearson's. Of the qualifying thresholds, the result is the lowest for
    "precision" and the highest for "recall". `label` names the positive class in the error.
    """
    counts = compute_threshold_counts(y_true, y_score)
    # Only the score of a positive row can be optimal.
    is_candidate = np.diff(counts.true_positives, prepend=0) > 0
    true_positives = counts.true_positives[is_candidate]
    positive_count = int(y_true.sum())
    if metric == "precision":
        error_counts = counts.false_positives[is_candidate]
    else:
        error_counts = positive_count - true_positives
    # One extra error offsets the selection bias of taking the best of many thresholds.
    penalized_error_counts = error_counts + (error_counts > 0)
    lower_bounds = betaincinv(true_positives, penalized_error_counts + 1, 1 - confidence)

    thresholds = counts.thresholds[is_candidate][lower_bounds >= target]
    if not len(thresholds):
        raise InputError(
            "training.wrappers.target_unreachable",
            metric=metric,
            target=target,
            label=label,
            confidence=confidence,
            row_count=positive_count,
            max_target=float(np.floor(lower_bounds.max(initial=0) * 1000) / 1000),
        )
    return float(thresholds[-1] if metric == "precision" else thresholds[0])
