"""Main effects: the components that depend on a single column."""

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.training.auto.binning import (
    BinnedColumn,
    compute_normal_scores,
    merge_bins,
    sum_bin_weights,
)
from tallybayes.training.auto.candidates import CandidateSet
from tallybayes.training.auto.solver import AdditiveModel, Penalty, ScoredLabels

MAX_COLUMN_COUNT = 150
MAX_CANDIDATES_PER_COLUMN = 5  # three grids, the fine bins and a trend
_NESTED_GRIDS = np.array([(4.0, 0), (12, 0), (36, 0)])
_MIN_ROWS_PER_BIN = 8
_SHRINKAGE_PER_DEPTH = 4.0
_TREND_SHRINKAGE = 1.0
_L2_PENALTY = 3.0
_REFINEMENT_PENALTY = Penalty(l2=_L2_PENALTY, l1=1.0)
_PRIOR_MEAN_WEIGHT = 0.6  # of a column's primary component, for up to 8 columns
_MAX_UNSEEN_RATE = 0.1
_MIN_ROW_COUNT_FOR_PRUNING = 300  # fewer rows cannot distinguish a weak column from noise
_MIN_LOSS_REDUCTION = 1.5
_MIN_Z_SCORE = 2.0


def add_main_effects(candidates: CandidateSet, columns: list[BinnedColumn]) -> dict[int, Array]:
    """Add the splits and the trend of each column that passes screening.

    Returns `counts[class, code]` by column index, for the columns that may be combined.
    """
    screened_counts = _screen_columns(candidates, columns)
    # An unseen category stops a row's descent through a tree, and has no normal score.
    combinable_counts = {
        column_index: counts
        for column_index, counts in screened_counts.items()
        if columns[column_index].estimate_unseen_rate() < _MAX_UNSEEN_RATE
    }
    total_weight = float(candidates.labels.weights.sum())
    # With few rows, weights stay near a fraction of 1, their value in Naive Bayes.
    width_factor = min(1.0, (8 / max(len(columns), 1)) ** 0.5)
    primary_penalty = Penalty(l2=_L2_PENALTY, l1=-_L2_PENALTY * _PRIOR_MEAN_WEIGHT * width_factor)

    for done_count, (column_index, counts) in enumerate(screened_counts.items()):
        column = columns[column_index]
        bin_weights = sum_bin_weights(counts)
        has_trend = column.is_ordinal and len(bin_weights) > 2 and column_index in combinable_counts
        identity = np.arange(counts.shape[1], dtype=np.int32)
        partitions: list[Array] = [identity]
        if column.codebook.is_numeric and has_trend:
            partitions = _build_nested_partitions(bin_weights, identity, total_weight)
        budget = candidates.free_capacity // (len(screened_counts) - done_count)
        penalty = _REFINEMENT_PENALTY if has_trend else primary_penalty
        nodes = candidates.root
        for depth, branches in enumerate(partitions[: budget - has_trend], 1):
            nodes = candidates.split_nodes(
                nodes, column_index, column.codes, branches, _SHRINKAGE_PER_DEPTH * depth, penalty
            )
        if has_trend:
            normal_scores = compute_normal_scores(bin_weights)
            candidates.add_trend(
                column_index, column.codes, counts, normal_scores, _TREND_SHRINKAGE, primary_penalty
            )
    return combinable_counts


def _build_nested_partitions(
    bin_weights: Array, identity: Array, total_weight: float
) -> list[Array]:
    """Return increasingly fine code-to-branch maps, as far as the sample size supports them."""
    grid_count = max(1, np.sum(_NESTED_GRIDS[:, 0] * _MIN_ROWS_PER_BIN <= total_weight))
    partitions = list(merge_bins(bin_weights, _NESTED_GRIDS[:grid_count]))
    if total_weight >= 3 * _MIN_ROWS_PER_BIN * len(bin_weights):
        partitions.append(identity)
    # Nested partitions with the same number of branches are equal.
    return list({branches[-1]: branches for branches in partitions}.values())


def drop_uninformative_effects(
    candidates: CandidateSet, columns: list[BinnedColumn], counts_by_column: dict[int, Array]
) -> None:
    """Remove the columns that neither reduce the loss nor are associated with the class."""
    labels = candidates.labels
    if labels.weights.sum() < _MIN_ROW_COUNT_FOR_PRUNING:
        return
    model = candidates.model
    full_scores = model.predictions.scores
    scores = full_scores
    weights = model.weights.copy()
    candidate_columns = np.array(
        [
            candidates.splits[candidate.split_indices[0]].column if candidate.split_indices else -1
            for candidate in candidates.candidates
        ]
    )
    for column_index, counts in counts_by_column.items():
        if _compute_z_score(counts, columns[column_index]) < _MIN_Z_SCORE:
            indices = np.flatnonzero(candidate_columns == column_index)
            column_weights = weights[indices].astype(np.float32)
            column_scores = np.tensordot(column_weights, candidates.scores[indices], 1)
            loss_without_column = ScoredLabels(labels, full_scores - column_scores).loss
            if loss_without_column < model.loss + _MIN_LOSS_REDUCTION:
                scores = scores - column_scores
                weights[indices] = 0
    if scores is not full_scores:
        candidates.set_model(AdditiveModel(weights, model.offsets, ScoredLabels(labels, scores)))
        candidates.set_model(candidates.fit_model(max_iter=2))


def _screen_columns(candidates: CandidateSet, columns: list[BinnedColumn]) -> dict[int, Array]:
    """Return the counts of the columns that are neither constant nor identifiers.

    If there are too many, those most strongly associated with the class are selected.
    """

    def count_column(index: int) -> Array:
        return candidates.count_by_class(columns[index].codes, columns[index].codebook.code_count)

    indices = [
        index
        for index, column in enumerate(columns)
        if column.codes.min() < column.codes.max() and column.estimate_unseen_rate() < 1
    ]
    max_count = min(MAX_COLUMN_COUNT, candidates.free_capacity // 2)
    if len(indices) > max_count:
        z_scores = np.array(
            [_compute_z_score(count_column(index), columns[index]) for index in indices]
        )
        # The threshold grows with the number of columns, to correct for multiple testing.
        threshold = np.sqrt(2 * np.log(len(indices) / max_count)) + 0.5
        selected_count = np.clip(np.sum(z_scores > threshold), min(max_count, 5), max_count)
        top_ranked = np.argsort(-z_scores, kind="stable")[:selected_count]
        indices = [indices[position] for position in np.sort(top_ranked)]
    return {index: count_column(index) for index in indices}


def _compute_z_score(counts: Array, column: BinnedColumn) -> float:
    """Return Pearson's chi-squared statistic against the class, as a Wilson-Hilferty z-score."""
    if column.codebook.is_numeric:
        quartiles = merge_bins(sum_bin_weights(counts), _NESTED_GRIDS[:1])[0]
        counts = np.add.reduceat(counts, np.unique(quartiles, return_index=True)[1], axis=1)
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    expected_counts = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    chi_squared = ((counts - expected_counts) ** 2 / expected_counts).sum()
    degrees_of_freedom = max((counts.shape[0] - 1) * (counts.shape[1] - 1), 1)
    variance = 2 / (9 * degrees_of_freedom)
    return float((np.cbrt(chi_squared / degrees_of_freedom) - 1 + variance) / np.sqrt(variance))
