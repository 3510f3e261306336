"""Confusion counts at every score threshold: the basis of ROC and precision-recall curves."""

from typing import NamedTuple

import numpy as np

from tallybayes.kernels.jit import Array

type RocCurve = tuple[Array, Array]  # false positive rates, true positive rates


class ThresholdCounts(NamedTuple):
    """Cumulative confusion counts at each distinct score, in descending score order."""

    thresholds: Array
    true_positives: Array
    false_positives: Array

    def compute_roc_curve(self) -> RocCurve:
        """Return the false and true positive rates, starting at the origin."""
        false_positive_rates = np.append(0, self.false_positives / self.false_positives[-1])
        true_positive_rates = np.append(0, self.true_positives / self.true_positives[-1])
        return false_positive_rates, true_positive_rates

    def compute_precision(self) -> Array:
        """Return the precision at each threshold."""
        return np.asarray(self.true_positives / (self.true_positives + self.false_positives))

    def compute_average_precision(self) -> float:
        """Return the mean of the precisions, weighted by the increase in recall."""
        increments = np.diff(self.true_positives, prepend=0)
        return float(increments @ self.compute_precision() / self.true_positives[-1])


def compute_threshold_counts(y_true: Array, y_score: Array) -> ThresholdCounts:
    """Count the true and false positives of the rule `y_score >= threshold`.

    >>> counts = compute_threshold_counts(np.array([True, False, True]), np.array([0.9, 0.4, 0.4]))
    >>> [column.tolist() for column in counts]
    [[0.9, 0.4], [1, 2], [0, 1]]
    """
    order = np.argsort(y_score)[::-1]
    sorted_scores = y_score[order]
    is_last_of_tie = np.append(sorted_scores[1:] != sorted_scores[:-1], True)
    threshold_indices = np.flatnonzero(is_last_of_tie)
    true_positives = np.cumsum(y_true[order])[threshold_indices]
    false_positives = threshold_indices + 1 - true_positives
    return ThresholdCounts(sorted_scores[threshold_indices], true_positives, false_positives)
