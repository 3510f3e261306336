"""The fitting procedure: sample rows, fit the additive model, then count all rows."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tallybayes.i18n import Message
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.auto.codebook import Codebook, iter_columns
from tallybayes.likelihoods.auto.splits import TreeSplit
from tallybayes.likelihoods.auto.trees import AdditiveTreeLikelihood
from tallybayes.likelihoods.base import Likelihood, SufficientStatistics
from tallybayes.preprocessing.input_table import InputTable
from tallybayes.preprocessing.labels import EncodedLabels
from tallybayes.training.auto.binning import (
    BinnedColumn,
    bin_categorical_column,
    bin_numeric_column,
)
from tallybayes.training.auto.candidates import CandidateSet
from tallybayes.training.auto.discriminant import add_discriminant
from tallybayes.training.auto.interactions import MAX_DEPTH, MAX_TREE_COUNT, add_interactions
from tallybayes.training.auto.main_effects import (
    MAX_CANDIDATES_PER_COLUMN,
    MAX_COLUMN_COUNT,
    add_main_effects,
    drop_uninformative_effects,
)
from tallybayes.training.auto.sampling import DeduplicatedSample, deduplicate_rows, sample_rows
from tallybayes.training.auto.text import TextComponentFitter
from tallybayes.training.out_of_fold.splits import shuffle_within_classes
from tallybayes.utils.progress import ProgressTracker

# Limits of the sample. Scores are rows times classes, and cells are rows times columns.
_MAX_ROW_COUNT = 100_000
_MAX_SCORE_COUNT = 2_000_000
_MAX_CELL_COUNT = 50_000_000
_MAX_TEXT_SCORE_COUNT = 5_000_000
_MAX_CANDIDATE_SCORE_COUNT = 250_000_000  # float32 values, over all candidates
_FOLD_COUNT = 5
_SUFFICIENT_TEST_ROW_COUNT = 1200  # for the few weights of a text-only model


class AdditiveFitResult(NamedTuple):
    """Fitted likelihoods, their statistics over all rows, and each class's offset."""

    likelihoods: list[Likelihood[Any]]
    statistics: list[SufficientStatistics]
    offsets: Array


def fit_additive_model(
    table: InputTable,
    labels: EncodedLabels,
    is_categorical: Mapping[int, bool],
    ordinal_columns: Collection[int],
    text_fitters: Sequence[TextComponentFitter],
    rng: np.random.Generator,
    progress: ProgressTracker,
) -> AdditiveFitResult:
    """Fit the model. The keys of `is_categorical` are the columns outside `text_fitters`."""
    max_row_count = _compute_max_row_count(len(labels.classes), len(is_categorical))
    row_indices = sample_rows(labels, max_row_count, rng)
    columns = _bin_columns(table, labels, is_categorical, row_indices, progress)
    for column_index, column in zip(sorted(is_categorical), columns, strict=True):
        if column_index in ordinal_columns:
            column.codebook = replace(column.codebook, is_ordinal=True)
    class_weights = labels.compute_class_totals()[0]
    sample = deduplicate_rows(
        labels[row_indices],
        column_codes=[column.codes for column in columns],
        text_hashes=[fitter.hash_rows()[row_indices] for fitter in text_fitters],
        prior=np.maximum(class_weights / class_weights.sum(), 1e-12),
    )
    candidates = _select_components(sample, row_indices, columns, text_fitters, rng, progress)
    weights = candidates.get_weights()
    splits = candidates.get_selected_splits(sample.unit_weight)
    offsets = np.append(0, candidates.model.offsets)
    del candidates  # frees the score matrix before all rows are counted

    # A single text absorbs the offsets, so that a text without known terms gets the prior.
    text_offsets = offsets * (not columns and len(text_fitters) == 1)
    result = AdditiveFitResult([], [], offsets - text_offsets)
    progress.update(Message("auto.progress.counting", row_count=table.row_count))
    for fitter in text_fitters:
        text = fitter.build_likelihood(weights, sample.unit_weight, text_offsets)
        result.likelihoods.append(text)
        result.statistics.append(text.count_term_rows(fitter.vocabulary, fitter.term_rows, labels))
    if columns:
        trees = _build_tree_likelihood(sorted(is_categorical), columns, splits, sample.unit_weight)
        if len(row_indices) < table.row_count or not splits:
            statistics = trees.compute_statistics(table, labels)
        else:  # the sample is the entire table, so its codes can be reused
            statistics = trees.create_statistics(len(labels.classes))
            codes = np.array([columns[index].codes for index in trees.router.columns])
            trees.count_codes(codes, labels, statistics)
        result.likelihoods.append(trees)
        result.statistics.append(statistics)
    return result


def _compute_max_row_count(class_count: int, column_count: int) -> int:
    """Return the sample size limit for `column_count` numeric and categorical columns."""
    if not column_count:
        return _MAX_TEXT_SCORE_COUNT // class_count
    return min(
        _MAX_ROW_COUNT, _MAX_SCORE_COUNT // class_count, max(_MAX_CELL_COUNT // column_count, 500)
    )


def _bin_columns(
    table: InputTable,
    labels: EncodedLabels,
    is_categorical: Mapping[int, bool],
    row_indices: Array,
    progress: ProgressTracker,
) -> list[BinnedColumn]:
    """Bin the sampled rows of the numeric and categorical columns, in column order."""
    if not is_categorical:
        return []
    column_indices = tuple(sorted(is_categorical))
    total = len(column_indices)
    sources = iter_columns(table.subset_columns(column_indices))
    columns: list[BinnedColumn] = []
    for column_index, (source, source_index) in zip(column_indices, sources, strict=True):
        progress.update(Message("auto.progress.column", number=len(columns) + 1, total=total))
        bin_column = bin_categorical_column if is_categorical[column_index] else bin_numeric_column
        columns.append(bin_column(source, source_index, row_indices, labels.weights))
    return columns


def _select_components(
    sample: DeduplicatedSample,
    sampled_row_indices: Array,
    columns: list[BinnedColumn],
    text_fitters: Sequence[TextComponentFitter],
    rng: np.random.Generator,
    progress: ProgressTracker,
) -> CandidateSet:
    """Generate the candidates in stages, and fit their weights on held-out scores."""
    labels = sample.labels
    row_indices = sample.row_indices
    text_scores = []
    if text_fitters:
        folds = _make_stratified_folds(labels.class_indices, rng)
        if not columns:
            folds = folds[: math.ceil(_SUFFICIENT_TEST_ROW_COUNT / len(folds[0]))]
        text_scores = [
            fitter.fit_out_of_fold(sampled_row_indices[row_indices], labels, folds, rng, progress)
            for fitter in text_fitters
        ]
        test_rows = np.concatenate(folds)
        labels = labels[test_rows]
        row_indices = row_indices[test_rows]

    capacity = MAX_CANDIDATES_PER_COLUMN * min(len(columns), MAX_COLUMN_COUNT)
    if len(columns) > 1:
        capacity += MAX_TREE_COUNT * MAX_DEPTH
    capacity = min(capacity, _MAX_CANDIDATE_SCORE_COUNT // (labels.row_count * labels.class_count))
    candidates = CandidateSet(labels, capacity + sum(map(len, text_scores)), rng)
    for fitter, fitter_scores in zip(text_fitters, text_scores, strict=True):
        for candidate, scores in zip(fitter.candidates, fitter_scores, strict=True):
            candidates.add_candidate(candidate)[:] = scores

    progress.update(Message("auto.progress.main_effects"))
    columns = [replace(column, codes=column.codes.take(row_indices)) for column in columns]
    counts_by_column = add_main_effects(candidates, columns)
    if labels.class_count == 1:
        candidates.set_default_weights()
        return candidates
    candidates.set_model(candidates.fit_model(max_iter=15))
    drop_uninformative_effects(candidates, columns, counts_by_column)
    add_discriminant(candidates, columns, counts_by_column)
    add_interactions(candidates, columns, counts_by_column, progress)
    return candidates


def _make_stratified_folds(class_indices: Array, rng: np.random.Generator) -> list[Array]:
    """Return the sorted row indices of each non-empty fold."""
    order = shuffle_within_classes(class_indices, rng)
    return [np.sort(order[start::_FOLD_COUNT]) for start in range(min(_FOLD_COUNT, len(order)))]


def _build_tree_likelihood(
    column_indices: Sequence[int],
    columns: list[BinnedColumn],
    splits: tuple[TreeSplit, ...],
    unit_weight: float,
) -> AdditiveTreeLikelihood:
    """Assemble the likelihood. An unused column keeps its type, but no bins or categories."""
    used_indices = {split.column for split in splits}
    codebooks = tuple(
        column.codebook
        if index in used_indices
        else Codebook(np.zeros(0) if column.codebook.is_numeric else None)
        for index, column in enumerate(columns)
    )
    return AdditiveTreeLikelihood(tuple(column_indices), codebooks, splits, unit_weight)
