"""Predictions for rows by models that were not trained on them. They equal refitting each fold."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tallybayes.exceptions import CellError, InputError
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.held_out.corpus import TokenizedCorpus
from tallybayes.likelihoods.held_out.folds import FoldData
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.model.model import Model
from tallybayes.model.prediction import (
    CLASS_INDEX,
    LOG_PROBABILITY,
    PROBABILITY,
    compute_posterior,
)
from tallybayes.preprocessing.input_table import InputTable
from tallybayes.preprocessing.labels import EncodedLabels, find_class_indices
from tallybayes.preprocessing.text.tokenizer import Tokenizer
from tallybayes.training.out_of_fold.scores import (
    add_out_of_fold_scores,
    compute_out_of_fold_priors,
)
from tallybayes.training.out_of_fold.text import score_with_refitted_vocabulary
from tallybayes.training.trainers import TextTrainer, Trainer


class HeldOutPredictions(NamedTuple):
    """Predictions for test rows, over the classes of the whole dataset.

    Attributes
    ----------
    log_odds
        Log-probabilities of shape (row_count, class_count), up to a constant per row.
    predicted
        The class indices that a decision rule chose, with `class_count` for an abstention.
    """

    log_odds: Array
    predicted: Array | None = None

    @classmethod
    def concatenate(cls, batches: Sequence[HeldOutPredictions]) -> HeldOutPredictions:
        """Return the rows of all `batches`."""
        if len(batches) == 1:
            return batches[0]
        log_odds = np.vstack([batch.log_odds for batch in batches])
        predicted = [batch.predicted for batch in batches if batch.predicted is not None]
        return cls(log_odds, np.hstack(predicted) if predicted else None)

    def take(self, row_indices: Array) -> HeldOutPredictions:
        """Return the predictions for `row_indices`."""
        predicted = None if self.predicted is None else self.predicted[row_indices]
        return HeldOutPredictions(self.log_odds.take(row_indices, axis=0), predicted)

    def get_class_indices(self) -> Array:
        """Return the decision rule's choices, or else the most probable classes."""
        return self.log_odds.argmax(axis=1) if self.predicted is None else self.predicted

    def compute_log_proba(self) -> Array:
        """Return the normalized log-probabilities."""
        log_prior = np.zeros(self.log_odds.shape[1])
        return compute_posterior(self.log_odds.copy(), log_prior, LOG_PROBABILITY)

    def compute_proba(self) -> Array:
        """Return the probabilities."""
        log_prior = np.zeros(self.log_odds.shape[1])
        return compute_posterior(self.log_odds.copy(), log_prior, PROBABILITY)


def predict_out_of_fold(
    trainer: Trainer, table: InputTable, labels: EncodedLabels, fold_ids: Array
) -> HeldOutPredictions:
    """Predict each row whose fold id is not -1, in table order, from the rows outside its fold."""
    _, predictions = next(iterate_out_of_fold_predictions([trainer], table, labels, fold_ids))
    return predictions


def iterate_out_of_fold_predictions(
    trainers: Sequence[Trainer], table: InputTable, labels: EncodedLabels, fold_ids: Array
) -> Iterator[tuple[int, HeldOutPredictions]]:
    """Yield each trainer's index and `predict_out_of_fold` result, sharing work among them."""
    folds = FoldData.from_fold_ids(table, labels, fold_ids)
    counted_fold_ids = fold_ids if labels.weights is None else fold_ids[labels.weights > 0]
    if 0 <= counted_fold_ids.min() == counted_fold_ids.max():
        raise InputError("out_of_fold.no_training_rows")
    sorted_indices = np.empty(table.row_count, np.intp)
    sorted_indices[folds.original_indices] = np.arange(table.row_count)
    test_indices = sorted_indices[fold_ids >= 0]
    with remap_error_rows(folds.original_indices):
        _build_corpora(trainers, folds)
    for trainer_indices in _group_by_statistics(trainers):
        group = [trainers[index] for index in trainer_indices]
        with remap_error_rows(folds.original_indices):
            results = _predict_from_statistics(group, folds)
        for group_index, trainer_index in enumerate(trainer_indices):
            if results is None:
                predictions = _predict_by_refitting(group[group_index], table, labels, fold_ids)
            else:
                predictions = results[group_index]
            yield trainer_index, predictions.take(test_indices)


def fit_on_rows(
    trainer: Trainer, table: InputTable, labels: EncodedLabels, train_indices: Array
) -> Model:
    """Fit a model on the rows `train_indices`."""
    with remap_error_rows(train_indices):
        return fit_on_subset(trainer, table.take_rows(train_indices), labels[train_indices])


def fit_on_subset(trainer: Trainer, table: InputTable, labels: EncodedLabels) -> Model:
    """Fit a model on a subset of rows, whose `labels` list the classes of the whole dataset."""
    # A prior in list form refers to all classes, including those that the subset lacks.
    has_prior = trainer.build_smoothing(labels.classes).prior is not None
    y = labels.classes[labels.codes]
    return trainer.fit(table, y, labels.weights, labels.classes if has_prior else None)


def predict_held_out(model: Model, table: InputTable, classes: Array) -> HeldOutPredictions:
    """Predict `table` over `classes`. A class without training rows gets probability 0."""
    class_indices = find_class_indices(classes, model.classes)
    has_rows = model.class_totals[1] > 0
    log_proba = model.compute_scores(table, LOG_PROBABILITY)
    if not (has_rows.all() and np.array_equal(class_indices, np.arange(len(classes)))):
        aligned = np.full((table.row_count, len(classes)), -np.inf)
        aligned[:, class_indices[has_rows]] = log_proba[:, has_rows]
        log_proba = aligned
    if model.decision_rule is None:
        return HeldOutPredictions(log_proba)
    predicted = np.append(class_indices, len(classes))[model.compute_scores(table, CLASS_INDEX)]
    return HeldOutPredictions(log_proba, predicted)


@contextmanager
def remap_error_rows(original_indices: Array) -> Iterator[None]:
    """Translate the row of a `CellError` in reordered rows to its index in the original table."""
    try:
        yield
    except CellError as error:
        raise CellError(error.reason, int(original_indices[error.row]), error.column) from None


def _group_by_statistics(trainers: Sequence[Trainer]) -> list[list[int]]:
    """Group the indices of the trainers that differ only in `alpha` and so share statistics."""
    groups: dict[object, list[int]] = defaultdict(list)
    for index, trainer in enumerate(trainers):
        # Parameters are compared by identity, because arrays are not hashable.
        param_ids = tuple(id(value) for name, value in vars(trainer).items() if name != "alpha")
        groups[type(trainer), param_ids if trainer.supports_subtraction else index].append(index)
    return list(groups.values())


def _build_corpora(trainers: Sequence[Trainer], folds: FoldData) -> None:
    """Tokenize once for all text trainers whose tokenizers differ only in `ngram_range`."""
    text_trainers = (trainer for trainer in trainers if isinstance(trainer, TextTrainer))
    groups: dict[Tokenizer, list[Tokenizer]] = defaultdict(list)
    for tokenizer in {trainer.build_tokenizer() for trainer in text_trainers}:
        groups[replace(tokenizer, ngram_range=(1, 1))].append(tokenizer)
    for unigram_tokenizer, tokenizers in groups.items():
        lengths = [length for tokenizer in tokenizers for length in tokenizer.ngram_range]
        widest_tokenizer = replace(unigram_tokenizer, ngram_range=(min(lengths), max(lengths)))
        corpus = TokenizedCorpus.from_texts(folds.table.get_texts(0), widest_tokenizer)
        folds.corpora.update(((0, tokenizer), corpus) for tokenizer in tokenizers)


def _predict_from_statistics(
    trainers: list[Trainer], folds: FoldData
) -> list[HeldOutPredictions] | None:
    """Predict for trainers that differ only in `alpha`, or return None if they need refitting."""
    if not trainers[0].supports_subtraction:
        return None
    smoothings = [trainer.build_smoothing(folds.labels.classes) for trainer in trainers]
    for smoothing in smoothings:
        smoothing.validate(len(folds.table.column_names))
    scores = _compute_log_likelihoods(trainers[0], folds, smoothings)
    if scores is None:
        return None
    log_priors = compute_out_of_fold_priors(smoothings[0], folds)
    scores += log_priors
    if scores.min() == -np.inf:
        # As in prediction, a row that is impossible in every class gets the prior.
        for trainer_scores in scores:
            is_impossible = trainer_scores.max(axis=1) == -np.inf
            trainer_scores[is_impossible] = log_priors[is_impossible]
    return [HeldOutPredictions(trainer_scores) for trainer_scores in scores]


def _compute_log_likelihoods(
    trainer: Trainer, folds: FoldData, smoothings: list[SmoothingParams]
) -> Array | None:
    if isinstance(trainer, TextTrainer) and trainer.requires_fitted_vocabulary():
        return score_with_refitted_vocabulary(trainer, folds, smoothings)
    likelihoods = trainer.build_likelihoods(folds.table, folds.labels)
    if not all(likelihood.is_data_independent() for likelihood in likelihoods):
        return None
    scores = np.zeros((len(smoothings), folds.test_row_count, len(folds.labels.classes)))
    for likelihood in likelihoods:
        add_out_of_fold_scores(likelihood, folds, smoothings, scores)
    return scores


def _predict_by_refitting(
    trainer: Trainer, table: InputTable, labels: EncodedLabels, fold_ids: Array
) -> HeldOutPredictions:
    batches = []
    for fold in range(fold_ids.max() + 1):
        model = fit_on_rows(trainer, table, labels, np.flatnonzero(fold_ids != fold))
        test_indices = np.flatnonzero(fold_ids == fold)
        with remap_error_rows(test_indices):
            batches.append(predict_held_out(model, table.take_rows(test_indices), labels.classes))
    return HeldOutPredictions.concatenate(batches)
