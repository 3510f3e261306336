"""The most confident misclassifications among held-out rows, with their explanations."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tallybayes.explanation import Contribution, explain_rows
from tallybayes.explanation.row import has_multiple_columns
from tallybayes.jobs import Dataset
from tallybayes.kernels.jit import Array
from tallybayes.model.calibration import compute_finite_log_odds
from tallybayes.model.model import Model
from tallybayes.preprocessing.labels import find_class_indices
from tallybayes.reporting.summary import Label, MisclassificationRecord
from tallybayes.tables import RowLocation
from tallybayes.training.out_of_fold.predictions import HeldOutPredictions
from tallybayes.utils.text import truncate_label

REASON_COUNT = 3

_MAX_MISCLASSIFICATION_COUNT = 5
_MAX_EXCERPT_LENGTH = 100
_MIN_REASON_LOG_ODDS = 0.005  # a smaller one would be formatted as +0.00


@dataclass(frozen=True)
class Misclassification:
    """A misclassified row. `probability` and `log_odds` are those of the predicted class."""

    location: RowLocation
    true_class: Label
    predicted_class: Label
    probability: float
    log_odds: float
    reasons: list[str]
    text_excerpt: str

    def to_record(self) -> MisclassificationRecord:
        """Return the entry of summary.json."""
        return MisclassificationRecord(
            place=str(self.location),
            true=self.true_class,
            predicted=self.predicted_class,
            probability=self.probability,
            log_odds=self.log_odds,
            reasons=self.reasons,
            text=self.text_excerpt,
        )


def find_confident_errors(y_true: Array, predictions: HeldOutPredictions) -> Array:
    """Return the indices of the most confident wrong predictions. Abstentions are excluded."""
    y_pred = predictions.get_class_indices()
    class_count = predictions.log_odds.shape[1]
    error_indices = np.flatnonzero((y_pred != y_true) & (y_pred < class_count))
    log_odds = compute_finite_log_odds(predictions.compute_log_proba()[error_indices])
    confidence = log_odds[np.arange(len(error_indices)), y_pred[error_indices]]
    order = np.argsort(-confidence, kind="stable")
    return np.asarray(error_indices[order[:_MAX_MISCLASSIFICATION_COUNT]])


def explain_misclassifications(
    model: Model,
    dataset: Dataset,
    row_indices: Array,
    predictions: HeldOutPredictions,
    classes: Array,
) -> list[Misclassification]:
    """Explain the most confident errors among the `predictions` of `model` for `row_indices`.

    `predictions` has a column for each of `classes`, some of which `model` may lack.
    """
    y_true = find_class_indices(classes, dataset.labels[row_indices].to_list())
    error_indices = find_confident_errors(y_true, predictions)
    errors = predictions.take(error_indices)
    log_proba = errors.compute_log_proba()
    text_columns = [name for name, kind in model.get_column_kinds().items() if kind == "text"]

    misclassifications = []
    for row_index, class_index, row_log_proba in zip(
        row_indices[error_indices].tolist(), errors.get_class_indices(), log_proba, strict=True
    ):
        row = dataset.features[row_index]
        true_class = dataset.labels[row_index]
        predicted_class = classes.tolist()[class_index]
        class_pair = [predicted_class, true_class]
        contributions = []
        if (find_class_indices(model.classes, class_pair) >= 0).all():
            contributions = explain_rows(model, row, class_pair).reasons(REASON_COUNT)[0]
        text = " ".join(str(row[name][0] or "") for name in text_columns)
        misclassifications.append(
            Misclassification(
                location=dataset.get_row_location(row_index),
                true_class=true_class,
                predicted_class=predicted_class,
                probability=float(np.exp(row_log_proba[class_index])),
                log_odds=float(compute_finite_log_odds(row_log_proba[None])[0, class_index]),
                reasons=format_reasons(contributions),
                text_excerpt=truncate_label(" ".join(text.split()), _MAX_EXCERPT_LENGTH),
            )
        )
    return misclassifications


def select_most_confident(
    misclassifications: Iterable[Misclassification],
) -> list[Misclassification]:
    """Return the most confident errors of several folds, with each row at most once."""
    by_location: dict[RowLocation, Misclassification] = {}
    for error in sorted(misclassifications, key=lambda error: -error.log_odds):
        by_location.setdefault(error.location, error)
    return list(by_location.values())[:_MAX_MISCLASSIFICATION_COUNT]


def format_reasons(contributions: list[Contribution]) -> list[str]:
    """Format the first of `contributions`, and the others unless they are negligible."""
    include_column = has_multiple_columns(contributions)
    return [
        f"{contribution.format_label(include_column)} ({_format_log_odds(contribution.log_odds)})"
        for rank, contribution in enumerate(contributions)
        if rank == 0 or contribution.log_odds >= _MIN_REASON_LOG_ODDS
    ]


def _format_log_odds(log_odds: float) -> str:
    return f"{log_odds:+.2f}" if abs(log_odds) < 1e4 else f"{log_odds:+.2g}"
