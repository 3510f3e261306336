"""Evaluating the reported model by cross-validation, on a holdout, or on a test file."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from time import perf_counter
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from tallybayes.diagnostics import Diagnostic
from tallybayes.evaluation.cross_validation import CrossValidationResult, cross_validate
from tallybayes.evaluation.metrics import ClassificationMetrics
from tallybayes.evaluation.splits import (
    CrossValidationSpec,
    Split,
    SplitSet,
    build_split_sets,
    concatenate_test_rows,
)
from tallybayes.i18n import Message
from tallybayes.jobs import Dataset, evaluate, read_dataset_for_model
from tallybayes.kernels.jit import Array
from tallybayes.kernels.threading import get_thread_count
from tallybayes.model.model import Model
from tallybayes.preprocessing.labels import encode_labels, find_class_indices
from tallybayes.reporting.analysis.grouping import RowGrouping
from tallybayes.reporting.analysis.misclassifications import (
    Misclassification,
    explain_misclassifications,
    find_confident_errors,
    select_most_confident,
)
from tallybayes.reporting.summary import EvaluationSummary, Label
from tallybayes.tables import ReadOptions, Source
from tallybayes.training.out_of_fold.predictions import (
    HeldOutPredictions,
    fit_on_rows,
    predict_held_out,
)
from tallybayes.training.out_of_fold.splits import make_holdout_mask
from tallybayes.training.trainers import Trainer
from tallybayes.utils.progress import suppress_progress

type ProgressCallback = Callable[[Message], object]

_MAX_COMPARISON_FOLD_COUNT = 10
_MAX_CONCURRENT_FOLD_COUNT = 3  # each one holds a model in memory


class TimedResult(NamedTuple):
    """A cross-validation result, and the wall-clock time of its fitting and predicting."""

    result: CrossValidationResult
    seconds: float


@dataclass(frozen=True)
class ComparisonSplit:
    """The rows and folds on which other models are compared with the reported one.

    Attributes
    ----------
    fold_ids
        The fold in which each row is tested, or -1 if it is only used for training.
    reported_result
        The reported model's result on exactly these folds, if it is already known.
    """

    features: pl.DataFrame
    labels: pl.Series
    fold_ids: Array
    reported_result: TimedResult | None = None

    def list_splits(self) -> list[Split]:
        """Return the training and test indices of each fold."""
        return list(SplitSet(self.fold_ids).iterate_splits())


@dataclass(frozen=True)
class HeldOutScores:
    """The metrics of a model, and the predictions from which its curves are drawn."""

    metrics: ClassificationMetrics
    y_true: Array
    log_proba: Array
    fold_ids: Array | None = None

    @classmethod
    def from_result(cls, result: CrossValidationResult) -> Self:
        """Take the metrics of `result`, and the predictions behind its ranking metrics."""
        ranking = result.ranking_result
        return cls(result.metrics, ranking.y_true, ranking.log_proba, ranking.fold_ids)


@dataclass(frozen=True)
class Assessment:
    """The evaluation of the reported model. `test_diagnostics` are those of a test file."""

    method: EvaluationSummary
    scores: HeldOutScores
    comparison_split: ComparisonSplit
    misclassifications: list[Misclassification]
    fold_accuracies: list[float] = field(default_factory=list)
    test_diagnostics: list[Diagnostic] = field(default_factory=list)


class _FoldResult(NamedTuple):
    """The predictions, misclassifications and timings of one fold."""

    predictions: HeldOutPredictions
    misclassifications: list[Misclassification]
    fit_seconds: float
    explain_seconds: float


class _FoldRefitter:
    """Fits a model for each fold, so that an error is explained by the model that made it."""

    def __init__(self, dataset: Dataset, trainer: Trainer) -> None:
        self._dataset = dataset
        self._trainer = trainer
        self._table = trainer.convert_input(dataset.features)
        self.labels = encode_labels(dataset.labels, len(dataset.labels))

    def evaluate_splits(
        self,
        split_sets: list[SplitSet],
        positive: Label,
        on_progress: ProgressCallback | None = None,
    ) -> tuple[TimedResult, list[Misclassification]]:
        """Cross-validate on `split_sets`, and explain the most confident errors."""
        splits = [split for split_set in split_sets for split in split_set.iterate_splits()]
        start_time = perf_counter()
        folds = self._evaluate_concurrently(splits, on_progress)
        # As for the compared models, this is wall-clock time: concurrent folds count once.
        fit_seconds = sum(fold.fit_seconds for fold in folds)
        explain_seconds = sum(fold.explain_seconds for fold in folds)
        seconds = (perf_counter() - start_time) * fit_seconds / (fit_seconds + explain_seconds)

        _, fold_ids = concatenate_test_rows(split_sets)
        row_order = np.argsort(np.argsort(fold_ids, kind="stable"))
        predictions = HeldOutPredictions.concatenate([fold.predictions for fold in folds])
        result = CrossValidationResult.from_predictions(
            predictions.take(row_order), split_sets, self.labels, positive
        )
        errors = select_most_confident(error for fold in folds for error in fold.misclassifications)
        return TimedResult(result, seconds), errors

    def explain_errors(self, result: CrossValidationResult) -> list[Misclassification]:
        """Refit only the folds with the most confident errors, as subtraction leaves no model."""
        error_indices = find_confident_errors(result.y_true, result.predictions)
        errors = []
        for fold_id in np.unique(result.fold_ids[error_indices]):
            test_indices = result.row_indices[result.fold_ids == fold_id]
            train_indices = np.delete(np.arange(result.row_count), test_indices)
            errors += self._evaluate_fold((train_indices, test_indices)).misclassifications
        return select_most_confident(errors)

    def _evaluate_concurrently(
        self, splits: list[Split], on_progress: ProgressCallback | None
    ) -> list[_FoldResult]:
        folds = []
        executor = ThreadPoolExecutor(min(get_thread_count(), _MAX_CONCURRENT_FOLD_COUNT))
        try:
            with threadpool_limits(1, "blas"):  # the folds already occupy the cores
                for fold in executor.map(self._evaluate_fold, splits):
                    folds.append(fold)
                    if on_progress:
                        counts = {"completed_count": len(folds), "fold_count": len(splits)}
                        on_progress(Message("report.progress.measuring_fold", **counts))
        finally:
            executor.shutdown(cancel_futures=True)
        return folds

    def _evaluate_fold(self, split: Split) -> _FoldResult:
        train_indices, test_indices = split
        classes = self.labels.classes
        start_time = perf_counter()
        with suppress_progress():  # a worker thread does not inherit the report's tracker
            model = fit_on_rows(self._trainer, self._table, self.labels, train_indices)
        predictions = predict_held_out(model, self._table.take_rows(test_indices), classes)
        predicted_time = perf_counter()
        errors = explain_misclassifications(
            model, self._dataset, test_indices, predictions, classes
        )
        return _FoldResult(
            predictions, errors, predicted_time - start_time, perf_counter() - predicted_time
        )


def assess_by_cross_validation(
    dataset: Dataset,
    trainer: Trainer,
    cv: CrossValidationSpec,
    *,
    repeats: int = 1,
    group_column: str | None = None,
    positive: Label = None,
    seed: int = 0,
    on_progress: ProgressCallback | None = None,
) -> Assessment:
    """Evaluate `trainer` on each row of `dataset`. The parameters are those of `report`."""
    grouping = RowGrouping.from_dataset(dataset, group_column)
    refitter = _FoldRefitter(dataset, trainer)
    if isinstance(cv, Iterator):  # it is read twice
        cv = list(cv)
    split_sets = build_split_sets(
        cv, dataset.features, refitter.labels, grouping.group_ids, repeats, seed
    )
    first_set = split_sets[0]
    is_leave_one_out = first_set.fold_count == dataset.features.height
    timed_result = None
    with dataset.add_error_location():
        if trainer.supports_subtraction or is_leave_one_out:
            result = cross_validate(
                trainer,
                dataset.features,
                dataset.labels,
                cv,
                groups=grouping.group_ids,
                repeats=repeats,
                positive=positive,
                seed=seed,
            )
            errors = refitter.explain_errors(result)
        else:
            timed_result, errors = refitter.evaluate_splits(split_sets, positive, on_progress)
            result = timed_result.result
        scores = HeldOutScores.from_result(result)

    fold_count = (int(result.fold_ids.max()) + 1) // repeats
    method = EvaluationSummary(method="cross-validation", folds=fold_count, seed=int(seed))
    if repeats > 1:
        method["repeats"] = repeats
    grouping.annotate_method(method)

    has_ranking_folds = result.ranking_result is not result
    fold_ids = first_set.fold_ids
    reported_result = None
    if has_ranking_folds:
        fold_ids = result.ranking_result.fold_ids
    elif first_set.fold_count > _MAX_COMPARISON_FOLD_COUNT:
        fold_ids = np.where(fold_ids < 0, -1, fold_ids % _MAX_COMPARISON_FOLD_COUNT)
    elif len(split_sets) == 1 and first_set.train_indices is None:
        reported_result = timed_result
    return Assessment(
        method,
        scores,
        ComparisonSplit(dataset.features, dataset.labels, fold_ids, reported_result),
        errors,
        fold_accuracies=[] if has_ranking_folds else result.fold_scores().tolist(),
    )


def assess_on_holdout(
    dataset: Dataset,
    trainer: Trainer,
    fraction: float,
    *,
    group_column: str | None,
    positive: Label,
    seed: int,
) -> Assessment:
    """Evaluate `trainer` on a stratified `fraction` of the rows, or of the groups."""
    refitter = _FoldRefitter(dataset, trainer)
    grouping = RowGrouping.from_dataset(dataset, group_column)
    y_true = refitter.labels.codes
    if grouping.group_ids is None:
        test_mask = make_holdout_mask(y_true, fraction, seed)
    else:  # a group is stratified by the class of its first row
        _, first_rows = np.unique(grouping.group_ids, return_index=True)
        test_mask = make_holdout_mask(y_true[first_rows], fraction, seed)[grouping.group_ids]
    fold_ids = np.where(test_mask, 0, -1)
    with dataset.add_error_location():
        timed_result, errors = refitter.evaluate_splits([SplitSet(fold_ids)], positive)

    method = EvaluationSummary(method="holdout", share=float(fraction), seed=int(seed))
    grouping.annotate_method(method)
    result = timed_result.result
    return Assessment(
        method,
        HeldOutScores(result.metrics, result.y_true, result.log_proba),
        ComparisonSplit(dataset.features, dataset.labels, fold_ids, timed_result),
        errors,
    )


def assess_on_test_file(
    dataset: Dataset, model: Model, test: Source, *, positive: Label, options: ReadOptions
) -> Assessment:
    """Evaluate `model`, which was trained on `dataset`, on the rows of `test`."""
    metrics, test_dataset = evaluate(model, test, positive=positive, options=options)
    diagnostics = test_dataset.diagnostics
    if test_dataset.read_result.is_chunk:  # the figures, errors and comparison need all rows
        test_dataset = read_dataset_for_model(model, test, options=options)
    row_count = len(test_dataset.labels)
    labels = encode_labels(test_dataset.labels, row_count)
    y_true = find_class_indices(model.classes, labels.classes)[labels.codes]
    predictions = predict_held_out(model, model.prepare_table(test_dataset.features), model.classes)
    return Assessment(
        EvaluationSummary(method="test file", source=test_dataset.source),
        HeldOutScores(metrics, y_true, predictions.compute_log_proba()),
        _append_test_rows(dataset, test_dataset, model.classes, y_true),
        explain_misclassifications(
            model, test_dataset, np.arange(row_count), predictions, model.classes
        ),
        test_diagnostics=diagnostics,
    )


def _append_test_rows(
    dataset: Dataset, test_dataset: Dataset, classes: Array, y_true: Array
) -> ComparisonSplit:
    """Return one split of both datasets. Unseen labels, which no model can predict, are dropped."""
    is_known = y_true >= 0
    test_features = test_dataset.features.filter(is_known)
    test_columns = [
        test_features[name].cast(pl.Float64 if dtype.is_numeric() else dtype, strict=False)
        for name, dtype in dataset.features.schema.items()
    ]
    features = pl.concat([dataset.features, pl.DataFrame(test_columns)], how="vertical_relaxed")
    labels = pl.Series(dataset.labels.to_list() + classes[y_true[is_known]].tolist())
    fold_ids = np.repeat([-1, 0], [len(dataset.labels), test_features.height])
    return ComparisonSplit(features, labels, fold_ids)
