"""Classification metrics with confidence intervals, as JSON-compatible mappings."""

from dataclasses import dataclass
from typing import Any, Literal, Self, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from tallybayes.evaluation.intervals import (
    Interval,
    compute_auc_interval,
    compute_average_interval,
    compute_f1_interval,
    compute_mean_interval,
    compute_wilson_interval,
)
from tallybayes.evaluation.ranking import compute_class_threshold_counts, compute_mean_auc
from tallybayes.exceptions import InputError, suggest_name
from tallybayes.kernels.jit import Array
from tallybayes.preprocessing.encoding import get_category_name
from tallybayes.preprocessing.labels import find_class_indices
from tallybayes.training.threshold_counts import ThresholdCounts

type ClassMetricName = Literal["precision", "recall", "f1", "roc_auc", "average_precision"]
type LossName = Literal["log_loss", "brier", "calibration_error"]
type MetricName = Literal["accuracy", "balanced_accuracy", ClassMetricName, LossName]

RANKING_METRIC_NAMES: tuple[ClassMetricName, ...] = ("roc_auc", "average_precision")
CLASS_METRIC_NAMES: tuple[ClassMetricName, ...] = (
    "precision",
    "recall",
    "f1",
    *RANKING_METRIC_NAMES,
)
LOSS_NAMES: tuple[LossName, ...] = ("log_loss", "brier", "calibration_error")
METRIC_NAMES: tuple[MetricName, ...] = (
    "accuracy",
    "balanced_accuracy",
    *CLASS_METRIC_NAMES,
    *LOSS_NAMES,
)
CALIBRATION_BIN_COUNT = 10

# As in scikit-learn, so that one row of probability 0 does not make the log loss infinite.
_MIN_LOG_PROBABILITY = np.log(np.finfo(np.float64).eps)
_MAX_LOG_PROBABILITY = 1e-6  # 0, with a tolerance for rounding
_POSITIVE_LABELS = frozenset(
    {"1", "+1", "+", "true", "t", "yes", "y", "pos", "positive", "spam", "fraud"}
    | {"是", "有", "真", "正", "正类", "正例", "正面", "阳性", "好评", "垃圾", "违约"}
)


class OneVsRestMetrics(TypedDict):
    """The metrics of one class against the rest, or their average. Undefined values are None."""

    precision: float | None
    recall: float | None
    f1: float | None
    roc_auc: float | None
    average_precision: float | None
    intervals: dict[str, Interval | None]


# `class` is a keyword, so only the functional syntax can declare that key.
_ClassIdentity = TypedDict("_ClassIdentity", {"class": Any, "rows": int})


class ClassMetrics(_ClassIdentity, OneVsRestMetrics):
    """The metrics of one class, with its label in `class` and its support in `rows`."""


class ClassificationMetrics(OneVsRestMetrics):
    """The result of `compute_metrics`. docs/evaluation.md describes each key."""

    accuracy: float | None
    balanced_accuracy: float | None
    log_loss: float | None
    brier: float | None
    calibration_error: float | None
    macro: OneVsRestMetrics
    weighted: OneVsRestMetrics
    confusion: list[list[int]]
    unseen: list[int]
    unsure: list[int]
    answered: float | None
    accuracy_when_answered: float | None
    classes: list[Any]
    positive: Any
    rows: int
    per_class: list[ClassMetrics]


@dataclass
class MetricTotals:
    """The confusion counts and loss sums, which are additive over batches of rows."""

    confusion: Array
    losses: dict[LossName, float]

    @classmethod
    def from_batch(cls, y_true: Array, log_proba: Array, y_pred: Array) -> Self:
        """Return the totals of one batch."""
        row_losses = _compute_row_losses(y_true, log_proba)
        del row_losses["calibration_error"]  # its signs depend on all rows
        losses = {name: float(values.sum()) for name, values in row_losses.items()}
        return cls(_count_confusion(y_true, log_proba, y_pred), losses)

    def __add__(self, other: MetricTotals) -> MetricTotals:
        losses = {name: total + other.losses[name] for name, total in self.losses.items()}
        return MetricTotals(self.confusion + other.confusion, losses)


def resolve_positive_class(classes: Array, class_counts: Any, requested: Any = None) -> Any:
    """Return the positive label of a binary problem, or None unless there are two `classes`.

    It is `requested` if that is set, else the label with a conventional positive name, else the
    minority class by `class_counts`.

    >>> resolve_positive_class(np.array(["否", "是"]), [3, 9])
    '是'
    >>> resolve_positive_class(np.array(["a", "b"]), [3, 9])
    'a'
    """
    labels = classes.tolist()
    if requested is not None:
        class_index = find_class_indices(classes, [requested])[0]
        if class_index < 0:
            suggestion = suggest_name(requested, labels)
            raise InputError("evaluation.unknown_positive", label=requested, suggestion=suggestion)
        if len(labels) != 2:
            raise InputError("evaluation.positive_not_binary", class_count=len(labels))
        return labels[class_index]
    if len(labels) != 2:
        return None
    matches = [
        label
        for label in labels
        if str(get_category_name(label)).strip().lower() in _POSITIVE_LABELS
    ]
    if len(matches) == 1:
        return matches[0]
    return labels[1] if class_counts[1] <= class_counts[0] else labels[0]


def compute_metrics(
    classes: Array,
    y_true: Array,
    log_proba: Array,
    *,
    positive: Any = None,
    fold_ids: Array | None = None,
    y_pred: Array | None = None,
    repeats: float = 1,
    totals: MetricTotals | None = None,
) -> ClassificationMetrics:
    """Compute all metrics of the predicted log-probabilities.

    Parameters
    ----------
    classes : ndarray of shape (class_count,)
        The sorted labels.
    y_true : ndarray of shape (row_count,)
        Indices into `classes`. -1 is a label that the model lacks: such rows are errors, and are
        counted in `unseen` instead of `confusion`.
    log_proba : ndarray of shape (row_count, class_count)
        The predicted log-probabilities.
    positive : label, optional
        The class of the top-level precision, recall, F1 and ranking metrics of a binary problem.
        With more classes, these are macro averages.
    fold_ids : ndarray of shape (row_count,), optional
        If set, the ranking metrics are means over the folds.
    y_pred : ndarray of shape (row_count,), optional
        The class indices that a decision rule predicted. `len(classes)` is an abstention, which is
        counted in `unsure`. The default is the most probable class.
    repeats : float, default=1
        How often each row occurs. The intervals count it once.
    totals : MetricTotals, optional
        The totals of all rows, if the arrays are a sample. They make every metric exact, except
        the ranking metrics and the calibration error.

    Returns
    -------
    ClassificationMetrics
        A value that the rows do not define is None.

    Examples
    --------
    >>> log_proba = np.log([[0.9, 0.1]] * 3)
    >>> metrics = compute_metrics(np.array(["ham", "spam"]), np.array([0, 1, -1]), log_proba)
    >>> [metrics[key] for key in ("positive", "confusion", "unseen", "precision", "recall")]
    ['spam', [[1, 0], [1, 0]], [1, 0], None, 0.0]
    """
    y_true, log_proba = validate_scores(classes, y_true, log_proba)
    confusion = totals.confusion if totals else _count_confusion(y_true, log_proba, y_pred)
    labels = classes.tolist()
    row_count = int(confusion.sum())
    correct_count = confusion.diagonal()[:-1].sum()
    answered_count = confusion[:, :-1].sum()
    supports = confusion[:-1].sum(axis=1)

    threshold_counts = compute_class_threshold_counts(y_true, log_proba, fold_ids)
    per_class = [
        _compute_class_metrics(label, index, confusion, threshold_counts[index], repeats)
        for index, label in enumerate(labels)
    ]
    # As in scikit-learn, macro averages are over the classes that are true or predicted in some
    # row. Unseen labels count as one more class, which scores 0.
    is_present = np.array([class_metrics["f1"] is not None for class_metrics in per_class])
    present_class_count = int(is_present.sum() + confusion[-1].any())
    macro = _average_class_metrics(per_class, is_present / max(present_class_count, 1))
    true_class_count = int(np.count_nonzero(confusion.sum(axis=1)))
    balanced = _average_class_metrics(per_class, (supports > 0) / max(true_class_count, 1))
    positive = resolve_positive_class(classes, supports, positive)
    overall = macro if positive is None else per_class[labels.index(positive)]

    accuracy = _divide_or_none(correct_count, row_count)
    intervals = {
        "accuracy": compute_wilson_interval(accuracy, row_count / repeats),
        "balanced_accuracy": balanced["intervals"]["recall"],
        **overall["intervals"],
    }
    losses: dict[LossName, float | None] = {}
    for name, row_losses in _compute_row_losses(y_true, log_proba).items():
        if totals and name in totals.losses:
            losses[name] = totals.losses[name] / row_count
        else:
            losses[name] = _divide_or_none(row_losses.sum(), len(row_losses))
        intervals[name] = compute_mean_interval(losses[name], row_losses, row_count / repeats)

    return ClassificationMetrics(
        accuracy=accuracy,
        balanced_accuracy=balanced["recall"],
        precision=overall["precision"],
        recall=overall["recall"],
        f1=overall["f1"],
        roc_auc=overall["roc_auc"],
        average_precision=overall["average_precision"],
        log_loss=losses["log_loss"],
        brier=losses["brier"],
        calibration_error=losses["calibration_error"],
        intervals=intervals,
        macro=macro,
        weighted=_average_class_metrics(per_class, supports / max(row_count, 1)),
        confusion=confusion[:-1, :-1].tolist(),
        unseen=confusion[-1, :-1].tolist(),
        unsure=confusion[:-1, -1].tolist(),
        answered=_divide_or_none(answered_count, row_count),
        accuracy_when_answered=_divide_or_none(correct_count, answered_count),
        classes=labels,
        positive=positive,
        rows=row_count,
        per_class=per_class,
    )


def validate_scores(classes: Array, y_true: ArrayLike, log_proba: ArrayLike) -> tuple[Array, Array]:
    """Return `y_true` and `log_proba` as arrays, after checking their shapes and ranges."""
    y_true = np.asarray(y_true, np.intp)
    log_proba = np.asarray(log_proba, np.float64)
    if y_true.ndim != 1 or log_proba.shape != (len(y_true), len(classes)):
        raise InputError(
            "evaluation.score_shape",
            shape=log_proba.shape,
            row_count=y_true.size,
            class_count=len(classes),
        )
    if not ((y_true >= -1) & (y_true < len(classes))).all():
        raise InputError("evaluation.class_index_out_of_range", max_index=len(classes) - 1)
    if not (log_proba <= _MAX_LOG_PROBABILITY).all():
        raise InputError("evaluation.not_log_probabilities")
    return y_true, log_proba


def compute_log_losses(y_true: Array, log_proba: Array) -> Array:
    """Return each row's log loss. An unseen label has the minimum probability."""
    true_log_proba = np.where(y_true >= 0, log_proba[np.arange(len(y_true)), y_true], -np.inf)
    return np.asarray(np.abs(np.clip(true_log_proba, _MIN_LOG_PROBABILITY, 0)))


def _count_confusion(y_true: Array, log_proba: Array, y_pred: Array | None) -> Array:
    """Return the confusion matrix, with a last row for unseen labels and column for abstentions."""
    if y_pred is None:
        y_pred = log_proba.argmax(axis=1)
    size = log_proba.shape[1] + 1
    flat_indices = y_true % size * size + y_pred
    return np.bincount(flat_indices, minlength=size * size).reshape(size, size)


def _compute_class_metrics(
    label: Any,
    class_index: int,
    confusion: Array,
    counts_by_fold: list[ThresholdCounts],
    repeats: float,
) -> ClassMetrics:
    true_positives = confusion[class_index, class_index]
    support = confusion[class_index].sum()
    predicted_count = confusion[:, class_index].sum()

    precision = _divide_or_none(true_positives, predicted_count)
    recall = _divide_or_none(true_positives, support)
    f1 = _divide_or_none(2 * true_positives, support + predicted_count)
    roc_auc = compute_mean_auc([counts.compute_roc_curve() for counts in counts_by_fold])
    average_precision = _divide_or_none(
        sum(counts.compute_average_precision() for counts in counts_by_fold), len(counts_by_fold)
    )

    positive_count = support / repeats
    negative_count = (confusion.sum() - support) / repeats
    union_size = (support + predicted_count - true_positives) / repeats
    return {
        "class": label,
        "rows": int(support),
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "roc_auc": roc_auc,
        "average_precision": average_precision,
        "intervals": {
            "precision": compute_wilson_interval(precision, predicted_count / repeats),
            "recall": compute_wilson_interval(recall, positive_count),
            "f1": compute_f1_interval(f1, union_size),
            "roc_auc": compute_auc_interval(roc_auc, positive_count, negative_count),
            "average_precision": compute_wilson_interval(average_precision, positive_count),
        },
    }


def _average_class_metrics(per_class: list[ClassMetrics], class_weights: Array) -> OneVsRestMetrics:
    """Return the weighted averages of the class metrics.

    An undefined precision counts as 0, or never predicting a class would raise the average.
    Ranking metrics are averaged over the classes that define them.
    """
    averages = OneVsRestMetrics(
        intervals={}, precision=None, recall=None, f1=None, roc_auc=None, average_precision=None
    )
    for name in CLASS_METRIC_NAMES:
        values = [class_metrics[name] for class_metrics in per_class]
        weights = class_weights
        if name in RANKING_METRIC_NAMES:
            weights = class_weights * [value is not None for value in values]
            weights = weights / (weights.sum() or 1)
        if weights.any():
            averages[name] = float(weights @ [value or 0 for value in values])
        intervals = [class_metrics["intervals"][name] for class_metrics in per_class]
        averages["intervals"][name] = compute_average_interval(values, intervals, weights.tolist())
    return averages


def _compute_row_losses(y_true: Array, log_proba: Array) -> dict[LossName, Array]:
    """Return, for each loss, the per-row values whose mean it is."""
    proba = np.exp(log_proba)
    true_proba = np.where(y_true >= 0, proba[np.arange(len(y_true)), y_true], 0)
    squared_errors = np.maximum(np.einsum("ik,ik->i", proba, proba) - 2 * true_proba + 1, 0)
    if proba.shape[1] == 2:  # the binary Brier score is that of one class
        squared_errors /= 2

    # With the sign of its bin's sum, the residuals add up to the sum of absolute bin errors.
    confidence = proba.max(axis=1, initial=0)
    residuals = confidence - (proba.argmax(axis=1) == y_true)
    scaled_confidence = np.minimum(confidence * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1)
    bin_indices = scaled_confidence.astype(np.intp)
    residuals *= np.sign(np.bincount(bin_indices, residuals))[bin_indices]
    return {
        "log_loss": compute_log_losses(y_true, log_proba),
        "brier": squared_errors,
        "calibration_error": residuals,
    }


def _divide_or_none(numerator: float, denominator: float) -> float | None:
    return float(numerator / denominator) if denominator else None
