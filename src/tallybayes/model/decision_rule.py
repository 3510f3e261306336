"""Decision rules that map class probabilities to predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.validation import require
from tallybayes.model.calibration import compute_log_odds
from tallybayes.model.priors import align_to_classes
from tallybayes.preprocessing.labels import find_class_indices
from tallybayes.utils.serialization import serializable

UNSURE_LABEL = "unsure"


def decode_predictions(class_indices: Array, classes: Array) -> Array:
    """Return the labels of `class_indices`. The index `len(classes)` is an abstention.

    >>> decode_predictions(np.array([1, 2]), np.array(["ham", "spam"])).tolist()
    ['spam', 'unsure']
    """
    if class_indices.max(initial=0) >= len(classes):
        classes = np.array([*classes.tolist(), UNSURE_LABEL], object)
    return np.asarray(classes.take(class_indices))


@serializable("decision_rule", "priors", "label", "min_log_odds", "costs", "unsure_below")
@dataclass(frozen=True)
class DecisionRule:
    """Replaces the argmax. It names classes by label, because updates may add classes.

    Attributes
    ----------
    priors
        Class priors that replace the model's.
    label, min_log_odds
        `label` is predicted exactly when its one-vs-rest log-odds reach `min_log_odds`.
    costs
        Misclassification costs by true and predicted label. The default is zero-one loss.
    unsure_below
        The rule abstains if the highest probability is below this.
    """

    priors: dict[Any, float] | None = None
    label: Any = None
    min_log_odds: float = 0.0
    costs: dict[Any, dict[Any, float]] | None = None
    unsure_below: float = 0.0

    def choose_classes(self, log_proba: Array, classes: Array) -> Array:
        """Return each row's index into `classes`, or `len(classes)` for an abstention."""
        utilities = log_proba
        if self.costs is not None:
            utilities = -np.exp(log_proba) @ _build_cost_matrix(self.costs, classes)
        positive_index = -1 if self.label is None else find_class_indices(classes, [self.label])[0]
        if positive_index < 0 or len(classes) == 1:
            predicted: Array = utilities.argmax(axis=1)
        else:
            other_indices = np.delete(np.arange(len(classes)), positive_index)
            best_other = utilities[:, other_indices].argmax(axis=1) if len(classes) > 2 else 0
            is_positive = compute_log_odds(log_proba)[:, positive_index] >= self.min_log_odds
            predicted = np.where(is_positive, positive_index, other_indices[best_other])
        if self.unsure_below:
            predicted[np.exp(log_proba.max(axis=1)) < self.unsure_below] = len(classes)
        return predicted

    def validate(self) -> None:
        """Raise `InconsistentStateError` unless the values are finite and no prior is negative."""
        costs = [cost for row in (self.costs or {}).values() for cost in row.values()]
        priors = list((self.priors or {}).values())
        is_finite = np.isfinite([*costs, *priors, self.unsure_below]).all()
        require(is_finite and not np.isnan(self.min_log_odds), "model.state.invalid_decision_rule")
        require(min(priors, default=0) >= 0, "model.state.negative_prior")


def _build_cost_matrix(costs: dict[Any, dict[Any, float]], classes: Array) -> Array:
    matrix = 1 - np.eye(len(classes))
    true_indices = find_class_indices(classes, list(costs))
    for true_index, costs_by_label in zip(true_indices, costs.values(), strict=True):
        if true_index >= 0:
            row = align_to_classes(costs_by_label, classes, np.nan)
            matrix[true_index] = np.where(np.isnan(row), matrix[true_index], row)
    return matrix
