"""Out-of-fold log-likelihoods and priors, from sufficient statistics instead of refitting."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.kernels.threading import WORK_PER_TASK, map_in_threads, split_range
from tallybayes.likelihoods.base import Likelihood, SufficientStatistics
from tallybayes.likelihoods.held_out.folds import FoldData, LeaveOneOutScorer
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.model.priors import align_to_classes

# With more folds, statistics are recomputed instead of cached, which bounds memory.
_MAX_CACHED_FOLD_COUNT = 64


def add_out_of_fold_scores(
    likelihood: Likelihood[Any],
    folds: FoldData,
    smoothings: Sequence[SmoothingParams],
    scores: Array,
) -> None:
    """Add the scores of a data-independent `likelihood` to `scores[smoothing, row, class]`."""
    if folds.is_leave_one_out:
        for smoothing, output in zip(smoothings, scores, strict=True):
            scorer = likelihood.build_leave_one_out_scorer(folds, smoothing)
            if scorer is None:  # a family has a closed form for all smoothings or for none
                break
            output += _compute_leave_one_out_scores(likelihood, scorer, folds, smoothing)
        else:
            return
    _add_fold_scores(likelihood, folds, smoothings, scores)


def compute_out_of_fold_priors(smoothing: SmoothingParams, folds: FoldData) -> Array:
    """Return unnormalized log priors by test row and class, with `-inf` for untrained classes."""
    labels = folds.labels
    class_count = len(labels.classes)
    if folds.fold_count == folds.test_row_count > class_count and labels.weights is None:
        # All rows of a class leave the same class weights, so one case per class suffices.
        class_weights = folds.total_class_weights - np.eye(class_count)
        case_indices = labels.codes[: folds.test_row_count]
    else:
        class_weights = folds.train_class_weights
        case_indices = folds.fold_ids
    priors: Array | float
    if smoothing.prior_in_score and smoothing.prior is not None:
        priors = align_to_classes(smoothing.prior, labels.classes, 0.0)
    elif smoothing.prior_in_score and smoothing.fit_prior:
        priors = class_weights + smoothing.prior_alpha
    else:
        priors = 1.0
    with np.errstate(divide="ignore"):
        log_priors = np.where(class_weights > 0, np.log(priors), -np.inf)
    return log_priors.take(case_indices, axis=0)


def _compute_leave_one_out_scores(
    likelihood: Likelihood[Any],
    scorer: LeaveOneOutScorer,
    folds: FoldData,
    smoothing: SmoothingParams,
) -> Array:
    scores = np.zeros((folds.test_row_count, len(folds.labels.classes)))

    def score_partition(bounds: tuple[int, int]) -> None:
        table = folds.table.slice_rows(*bounds).subset_columns(likelihood.columns)
        row_slice = slice(*bounds)
        scorer(table, folds.labels[row_slice], scores[row_slice])

    work = likelihood.estimate_work(folds.table) * folds.test_row_count // folds.table.row_count
    map_in_threads(score_partition, split_range(folds.test_row_count, work // (2 * WORK_PER_TASK)))
    if np.isnan(scores.min()):
        # Rows without a numerically safe closed form are scored as ordinary folds.
        row_indices = np.flatnonzero(np.isnan(scores).any(axis=1))
        fold_ids = np.full(folds.table.row_count, -1)
        fold_ids[row_indices] = np.arange(len(row_indices))
        remaining_folds = FoldData.from_fold_ids(folds.table, folds.labels, fold_ids)
        exact_scores = np.zeros((1, len(row_indices), scores.shape[1]))
        _add_fold_scores(likelihood, remaining_folds, [smoothing], exact_scores)
        scores[row_indices] = exact_scores[0]
    return scores


def _add_fold_scores(
    likelihood: Likelihood[Any],
    folds: FoldData,
    smoothings: Sequence[SmoothingParams],
    scores: Array,
) -> None:
    if not likelihood.add_scores_by_subtraction(folds, smoothings, scores):
        _add_scores_by_merging(likelihood, folds, smoothings, scores)


def _add_scores_by_merging[Statistics: SufficientStatistics](
    likelihood: Likelihood[Statistics],
    folds: FoldData,
    smoothings: Sequence[SmoothingParams],
    scores: Array,
) -> None:
    """Score each fold with the sum of the other folds' statistics.

    Recursive halving needs O(k log k) additions for k folds, and no subtraction, which could
    cancel catastrophically.
    """
    class_count = len(folds.labels.classes)
    offsets = folds.offsets.tolist()

    def count_rows(start: int, stop: int) -> Statistics:
        if start == stop:
            return likelihood.create_statistics(class_count)
        table = folds.table.slice_rows(start, stop)
        return likelihood.compute_statistics(table, folds.labels[start:stop])

    @cache
    def count_fold(fold: int) -> Statistics:
        return count_rows(offsets[fold], offsets[fold + 1])

    def add_folds(statistics: Statistics, fold_range: range) -> Statistics:
        total = statistics.reindex_classes(np.arange(class_count))
        if folds.fold_count > _MAX_CACHED_FOLD_COUNT:
            total.add(count_rows(offsets[fold_range.start], offsets[fold_range.stop]))
        else:
            for fold in fold_range:
                total.add(count_fold(fold))
        return total

    def score_folds(fold_range: range, outside_statistics: Statistics) -> None:
        if len(fold_range) > 1:
            first_half = fold_range[: len(fold_range) // 2]
            second_half = fold_range[len(fold_range) // 2 :]
            score_folds(first_half, add_folds(outside_statistics, second_half))
            score_folds(second_half, add_folds(outside_statistics, first_half))
            return
        fold = fold_range.start
        start, stop = offsets[fold : fold + 2]
        table = folds.table.slice_rows(start, stop).subset_columns(likelihood.columns)
        class_weights = folds.train_class_weights[fold]
        for smoothing, output in zip(smoothings, scores, strict=True):
            predictor = likelihood.build_predictor(outside_statistics, class_weights, smoothing)
            predictor.add_scores(table, output[start:stop])

    score_folds(range(folds.fold_count), count_rows(folds.test_row_count, folds.table.row_count))
