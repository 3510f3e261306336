"""Computing held-out predictions, by a `Trainer` or by refitting another library's classifier."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
lazy from sklearn.base import clone
lazy from sklearn.utils import _safe_indexing, indexable

from tallybayes.evaluation.splits import SplitSet
from tallybayes.kernels.jit import Array
from tallybayes.preprocessing.labels import (
    EncodedLabels,
    encode_labels,
    find_class_indices,
    validate_sample_weight,
)
from tallybayes.training.out_of_fold.predictions import (
    HeldOutPredictions,
    fit_on_subset,
    iterate_out_of_fold_predictions,
    predict_held_out,
    remap_error_rows,
)
from tallybayes.training.trainers import Trainer


def get_trainer(model: Any) -> Trainer | None:
    """Return the trainer of `model`, or None if it is another library's classifier."""
    if isinstance(model, Trainer):
        return model
    return model._build_trainer() if hasattr(type(model), "_build_trainer") else None


class RowSubset(NamedTuple):
    """Row indices, and for trainers the `InputTable` of those rows."""

    indices: Array
    table: Any


@dataclass
class CrossValidator:
    """Labeled data, and classifiers that all take it in the same representation.

    Attributes
    ----------
    models
        Either trainers, or classifiers of other libraries.
    X
        An `InputTable` for trainers, or else any indexable input.
    labels
        The labels and sample weights of all rows.
    """

    models: Sequence[Any]
    X: Any
    labels: EncodedLabels

    @classmethod
    def from_data(cls, models: Sequence[Any], X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Convert `X`, `y` and `sample_weight` once for all `models`."""
        if trainer := get_trainer(models[0]):
            models = [get_trainer(model) for model in models]
            X = trainer.convert_input(X)
            row_count = X.row_count
        else:
            (X,) = indexable(X)
            row_count = X.shape[0] if hasattr(X, "shape") else len(X)
        # The labels are encoded without the weights, because rows of weight 0 are evaluated too.
        labels = encode_labels(y, row_count)
        if sample_weight is not None:
            labels.weights = validate_sample_weight(sample_weight, row_count)
        return cls(models, X, labels)

    @property
    def uses_trainers(self) -> bool:
        """Whether `models` are trainers."""
        return isinstance(self.models[0], Trainer)

    def iterate_predictions(self, split_set: SplitSet) -> Iterator[tuple[int, HeldOutPredictions]]:
        """Yield each model's index and its predictions for the test rows, in row order."""
        if self.uses_trainers and split_set.train_indices is None:
            yield from iterate_out_of_fold_predictions(
                self.models, self.X, self.labels, split_set.fold_ids
            )
            return
        splits = list(split_set.iterate_splits())
        row_order = np.argsort(np.concatenate([test_indices for _, test_indices in splits]))
        for model_index, model in enumerate(self.models):
            fold_predictions = []
            for train_indices, test_indices in splits:
                train = self.take_rows(train_indices)
                fold_predictions += self.fit_predict(model, train, [self.take_rows(test_indices)])
            yield model_index, HeldOutPredictions.concatenate(fold_predictions).take(row_order)

    def take_rows(self, indices: Array) -> RowSubset:
        """Return a reusable subset of the rows.

        Other libraries may overwrite their input, so `fit_predict` copies their rows at each use.
        """
        return RowSubset(indices, self.X.take_rows(indices) if self.uses_trainers else None)

    def fit_predict(
        self, model: Any, train: RowSubset, tests: Sequence[RowSubset]
    ) -> list[HeldOutPredictions]:
        """Fit `model` on `train`, and return its predictions for each of `tests`."""
        classes = self.labels.classes
        train_labels = self.labels[train.indices]
        if isinstance(model, Trainer):
            with remap_error_rows(train.indices):
                fitted_model = fit_on_subset(model, train.table, train_labels)
            predictions = []
            for test in tests:
                with remap_error_rows(test.indices):
                    predictions.append(predict_held_out(fitted_model, test.table, classes))
            return predictions

        fit_params = {} if train_labels.weights is None else {"sample_weight": train_labels.weights}
        X_train = _safe_indexing(self.X, train.indices)
        estimator = clone(model).fit(X_train, classes[train_labels.codes], **fit_params)
        return [
            _predict_with_estimator(estimator, _safe_indexing(self.X, test.indices), classes)
            for test in tests
        ]


def _predict_with_estimator(estimator: Any, X: Any, classes: Array) -> HeldOutPredictions:
    """Return the predictions of another library's classifier, with a column for all `classes`."""
    y_pred = find_class_indices(classes, np.asarray(estimator.predict(X))).astype(np.intp)
    class_indices = find_class_indices(classes, estimator.classes_)
    log_odds = np.full((len(y_pred), len(classes)), -np.inf)
    with np.errstate(divide="ignore"):
        if hasattr(estimator, "predict_log_proba"):
            log_odds[:, class_indices] = estimator.predict_log_proba(X)
        elif hasattr(estimator, "predict_proba"):
            log_odds[:, class_indices] = np.log(estimator.predict_proba(X))
        elif hasattr(estimator, "decision_function"):
            margins = estimator.decision_function(X)
            log_odds[:, class_indices] = margins if margins.ndim == 2 else np.outer(margins, [0, 1])
        else:
            log_odds[np.arange(len(y_pred)), y_pred] = 0
    return HeldOutPredictions(log_odds, y_pred)
