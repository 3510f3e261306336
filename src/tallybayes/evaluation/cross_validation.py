"""`cross_validate` and its result."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from tallybayes.evaluation.cross_validator import CrossValidator
from tallybayes.evaluation.fold_scores import compute_fold_scores
from tallybayes.evaluation.metrics import (
    LOSS_NAMES,
    RANKING_METRIC_NAMES,
    ClassificationMetrics,
    OneVsRestMetrics,
    compute_metrics,
    resolve_positive_class,
)
from tallybayes.evaluation.splits import (
    CrossValidationSpec,
    SplitSet,
    build_split_sets,
    concatenate_test_rows,
)
from tallybayes.kernels.jit import Array
from tallybayes.kernels.threading import limit_threads
from tallybayes.model.decision_rule import decode_predictions
from tallybayes.preprocessing.labels import EncodedLabels
from tallybayes.training.out_of_fold.predictions import HeldOutPredictions
from tallybayes.training.out_of_fold.splits import assign_folds

# Leave-one-out takes its ranking metrics from stratified folds, unless the data is tiny.
_MAX_RANKING_FOLD_COUNT = 10
_MIN_RANKING_ROW_COUNT = 6


@dataclass(eq=False)
class CrossValidationResult:
    """The held-out predictions of a cross-validation. With repeats, a row has several.

    Attributes
    ----------
    classes : ndarray of shape (class_count,)
        The sorted labels.
    positive : label or None
        The positive class of a binary problem.
    row_count : int
        The number of rows of `X`.
    row_indices, fold_ids, y_true : ndarray of shape (prediction_count,)
        For each prediction, its row of `X`, its fold, and the index of its true class.
    predictions : HeldOutPredictions
        The scores, and the classes that a decision rule predicted.
    has_probabilities : bool
        False if the scores are a decision function, which leaves the losses undefined.
    compute_ranking_result : callable or None
        For leave-one-out, the function that computes `ranking_result`.
    """

    classes: Array
    positive: Any
    row_count: int
    row_indices: Array = field(repr=False)
    fold_ids: Array = field(repr=False)
    y_true: Array = field(repr=False)
    predictions: HeldOutPredictions = field(repr=False)
    has_probabilities: bool = field(default=True, repr=False)
    compute_ranking_result: Callable[[], CrossValidationResult] | None = field(
        default=None, repr=False
    )

    @classmethod
    def from_predictions(
        cls,
        predictions: HeldOutPredictions,
        split_sets: Sequence[SplitSet],
        labels: EncodedLabels,
        positive: Any,
        has_probabilities: bool = True,
    ) -> Self:
        """Return the result of `predictions`, which are ordered by split set and then by row."""
        row_indices, fold_ids = concatenate_test_rows(split_sets)
        return cls(
            classes=labels.classes,
            positive=positive,
            row_count=len(labels.codes),
            row_indices=row_indices,
            fold_ids=fold_ids,
            y_true=labels.codes[row_indices],
            predictions=predictions,
            has_probabilities=has_probabilities,
        )

    @cached_property
    def log_proba(self) -> Array:
        """The log-probabilities, of shape (prediction_count, class_count)."""
        return self.predictions.compute_log_proba()

    @cached_property
    def proba(self) -> Array:
        """Each row's mean probabilities, of shape (row_count, class_count). NaN if never tested."""
        proba = self.predictions.compute_proba()
        if np.array_equal(self.row_indices, np.arange(self.row_count)):
            return proba
        sums = np.column_stack(
            [np.bincount(self.row_indices, column, self.row_count) for column in proba.T]
        )
        with np.errstate(invalid="ignore"):
            return np.asarray(sums / sums.sum(axis=1, keepdims=True))

    @property
    def predicted(self) -> Array:
        """The label of each prediction. For k-fold without repeats, there is one per row of `X`."""
        return decode_predictions(self.predictions.get_class_indices(), self.classes)

    @cached_property
    def ranking_result(self) -> CrossValidationResult:
        """The result behind ROC-AUC and average precision.

        It is `self`, except for leave-one-out: a fold of one row has no ranking, so up to ten
        stratified folds are used instead.
        """
        return self.compute_ranking_result() if self.compute_ranking_result else self

    @cached_property
    def metrics(self) -> ClassificationMetrics:
        """All metrics with their confidence intervals. docs/evaluation.md describes the keys."""
        tested_row_count = np.count_nonzero(np.bincount(self.row_indices))
        metrics = compute_metrics(
            self.classes,
            self.y_true,
            self.log_proba,
            positive=self.positive,
            fold_ids=None if self.compute_ranking_result else self.fold_ids,
            y_pred=self.predictions.predicted,
            repeats=len(self.row_indices) / tested_row_count,
        )
        if self.compute_ranking_result:
            _copy_ranking_metrics(self.ranking_result.metrics, metrics)
        if not self.has_probabilities:
            for name in LOSS_NAMES:
                metrics[name] = None
                metrics["intervals"][name] = None
        return metrics

    def fold_scores(self, metric: str = "accuracy") -> Array:
        """Compute one metric for each fold.

        Parameters
        ----------
        metric : str, default="accuracy"
            A scalar key of `metrics`, or a scikit-learn scorer name such as "f1_macro" or
            "neg_log_loss".

        Returns
        -------
        ndarray of shape (fold_count,)
            The scores. NaN where a fold does not define the metric.

        Examples
        --------
        >>> import tallybayes as tb
        >>> texts = ["win cash", "win big", "see you", "see mum"]
        >>> result = tb.cross_validate(tb.TextNB(), texts, ["spam", "spam", "ham", "ham"], cv=2)
        >>> result.fold_scores("f1").tolist()
        [1.0, 1.0]
        """
        return compute_fold_scores(
            metric, self.classes, self.positive, self.y_true, self.predictions, self.fold_ids
        )

    def __getstate__(self) -> dict[str, object]:
        state = dict(vars(self))
        if self.compute_ranking_result:  # pickle its result, as the closure holds the data
            state["compute_ranking_result"] = partial(copy, self.ranking_result)
        return state


def _copy_ranking_metrics(source: ClassificationMetrics, target: ClassificationMetrics) -> None:
    def list_metric_groups(metrics: ClassificationMetrics) -> list[OneVsRestMetrics]:
        return [metrics, metrics["macro"], metrics["weighted"], *metrics["per_class"]]

    group_pairs = zip(list_metric_groups(source), list_metric_groups(target), strict=True)
    for source_group, target_group in group_pairs:
        for name in RANKING_METRIC_NAMES:
            target_group[name] = source_group[name]
            target_group["intervals"][name] = source_group["intervals"][name]


def cross_validate(
    model: Any,
    X: Any,
    y: Any,
    cv: CrossValidationSpec = 5,
    *,
    groups: Any = None,
    repeats: int = 1,
    sample_weight: Any = None,
    positive: Any = None,
    seed: int = 0,
    n_jobs: int | None = None,
) -> CrossValidationResult:
    """Predict each row with a model that was not trained on it.

    The result equals refitting on each fold. Where possible, the rows are counted once and each
    fold's statistics are subtracted.

    Parameters
    ----------
    model : classifier
        A tallybayes estimator or any scikit-learn classifier. It is not modified.
    X : array-like, sparse matrix, data frame or list of str
        The features, in any form that `model` accepts.
    y : array-like of shape (row_count,)
        The labels.
    cv : int, "loo", splitter or iterable of splits, default=5
        The number of shuffled stratified folds, leave-one-out, a scikit-learn splitter, or pairs
        of training and test indices.
    groups : array-like of shape (row_count,), optional
        Rows with equal values stay in one fold. With "loo", one group is left out at a time.
    repeats : int, default=1
        The number of times to shuffle and split. It requires an integer `cv`.
    sample_weight : array-like of shape (row_count,), optional
        Weights for fitting. The metrics are unweighted.
    positive : label, optional
        The positive class of a binary problem. By default it is inferred from the labels.
    seed : int, default=0
        The seed of the shuffle.
    n_jobs : int, optional
        The number of threads. By default, all that are allowed.

    Returns
    -------
    CrossValidationResult
        It provides `metrics`, `proba`, `predicted` and `fold_scores`.

    Examples
    --------
    >>> import tallybayes as tb
    >>> texts = ["win cash", "win big", "see you", "see mum"]
    >>> labels = ["spam", "spam", "ham", "ham"]
    >>> tb.cross_validate(tb.TextNB(), texts, labels, cv=2).metrics["accuracy"]
    1.0
    """
    validator = CrossValidator.from_data([model], X, y, sample_weight)
    labels = validator.labels
    class_counts = labels.compute_class_totals()[1]
    positive = resolve_positive_class(labels.classes, class_counts, positive)
    has_probabilities = validator.uses_trainers or hasattr(model, "predict_proba")

    @limit_threads(n_jobs)
    def compute_result(split_sets: list[SplitSet]) -> CrossValidationResult:
        predictions = HeldOutPredictions.concatenate(
            [next(validator.iterate_predictions(split_set))[1] for split_set in split_sets]
        )
        return CrossValidationResult.from_predictions(
            predictions, split_sets, labels, positive, has_probabilities
        )

    def compute_ranking_result() -> CrossValidationResult:
        fold_count = int(np.clip(class_counts.min(), 2, _MAX_RANKING_FOLD_COUNT))
        return compute_result([SplitSet(assign_folds(labels.codes, fold_count, seed))])

    result = compute_result(build_split_sets(cv, X, labels, groups, repeats, seed))
    is_leave_one_out = result.fold_ids.max() + 1 == len(result.row_indices) == result.row_count
    if is_leave_one_out and result.row_count >= _MIN_RANKING_ROW_COUNT:
        result.compute_ranking_result = compute_ranking_result
    return result
