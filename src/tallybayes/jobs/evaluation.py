"""Evaluating a saved model on labeled files of any size."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tallybayes.diagnostics import Diagnostic, merge_diagnostics
from tallybayes.evaluation.metrics import (
    ClassificationMetrics,
    MetricTotals,
    compute_metrics,
    resolve_positive_class,
)
from tallybayes.exceptions import InputError
from tallybayes.i18n import Message
from tallybayes.jobs.dataset import Dataset
from tallybayes.jobs.drift import DriftMonitor
from tallybayes.jobs.models import ModelSource, resolve_model
from tallybayes.jobs.prediction import predict_class_indices
from tallybayes.jobs.schema import ModelSchema
from tallybayes.jobs.sources import InputData, open_input
from tallybayes.kernels.jit import Array
from tallybayes.model.model import Model
from tallybayes.model.prediction import LOG_PROBABILITY
from tallybayes.preprocessing.labels import encode_labels, find_class_indices
from tallybayes.tables import DEFAULT_READ_OPTIONS, ReadOptions

MAX_SAMPLED_SCORE_COUNT = 4_000_000
_MAX_UNSEEN_LABELS_PER_BATCH = 20


class EvaluationResult(NamedTuple):
    """The outcome of `evaluate`.

    Attributes
    ----------
    metrics : ClassificationMetrics
        The metrics by name, as `tallybayes evaluate` prints them in JSON.
    dataset : Dataset
        The evaluated rows, or the last batch of a streamed input, with all diagnostics.
    """

    metrics: ClassificationMetrics
    dataset: Dataset


class _ScoredRows(NamedTuple):
    """The labels, log-probabilities and predictions of evaluated rows."""

    y_true: Array  # class indices, with -1 for a label that the model lacks
    log_proba: Array
    y_pred: Array

    def select_rows(self, mask: Array) -> _ScoredRows:
        """Return the rows where `mask` is true."""
        return _ScoredRows(*(array[mask] for array in self))


class _ScoreAccumulator:
    """Exact metric totals, and a uniform sample of bounded size for the ranking metrics."""

    def __init__(self, model: Model) -> None:
        self.totals: MetricTotals | None = None
        self.sampling_rate = 1.0
        self.unseen_labels: dict[object, None] = {}  # an ordered set
        self._model = model
        self._rng = np.random.default_rng(0)
        self._samples: list[_ScoredRows] = []

    def add_dataset(self, dataset: Dataset) -> None:
        """Score the rows of `dataset`, and add them to the totals and the sample."""
        rows = self._score_dataset(dataset)
        totals = MetricTotals.from_batch(*rows)
        self.totals = totals if self.totals is None else totals + self.totals
        self._samples.append(self._subsample(rows, self.sampling_rate))
        # An input of one batch is never subsampled.
        while len(self._samples) > 1 and self._count_scores() > MAX_SAMPLED_SCORE_COUNT:
            self._samples = [self._subsample(sample, 0.5) for sample in self._samples]
            self.sampling_rate /= 2

    def get_sample(self) -> _ScoredRows:
        """Return the sampled rows of all batches."""
        if not self._samples:
            raise InputError("jobs.no_labeled_rows")
        return _ScoredRows(*map(np.concatenate, zip(*self._samples, strict=True)))

    def _score_dataset(self, dataset: Dataset) -> _ScoredRows:
        with dataset.add_error_location():
            log_proba = self._model.compute_scores(dataset.features, LOG_PROBABILITY)
        y_pred = predict_class_indices(self._model, dataset.features, log_proba)
        labels = encode_labels(dataset.labels, len(dataset.labels))
        class_indices = find_class_indices(self._model.classes, labels.classes)
        unseen_labels = labels.classes[class_indices < 0][:_MAX_UNSEEN_LABELS_PER_BATCH]
        self.unseen_labels |= dict.fromkeys(unseen_labels.tolist())
        return _ScoredRows(class_indices[labels.codes].astype(np.intp), log_proba, y_pred)

    def _subsample(self, rows: _ScoredRows, rate: float) -> _ScoredRows:
        return rows.select_rows(self._rng.random(len(rows.y_true)) < rate)

    def _count_scores(self) -> int:
        return sum(sample.log_proba.size for sample in self._samples)


def evaluate(
    model: ModelSource,
    data: InputData,
    target: str | None = None,
    *,
    positive: Any = None,
    rule: Mapping[str, Any] | None = None,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    allow_drift: bool = False,
) -> EvaluationResult:
    r"""Compute a model's metrics on labeled rows.

    Parameters
    ----------
    model, rule, options, allow_drift
        As in `predict`.
    data : path, glob, tuple of paths or globs, or bytes
        The labeled rows, as in `train`.
    target : str, default=None
        The label column. By default, the one that the model was trained on.
    positive : label, default=None
        With two classes, the one that precision and recall refer to.

    Returns
    -------
    EvaluationResult
        The named tuple `(metrics, dataset)`.

    Examples
    --------
    >>> from tallybayes.training.trainers import GaussianTrainer
    >>> model = GaussianTrainer().fit({"size": [1.0, 2.0, 8.0, 9.0]}, ["a", "a", "b", "b"])
    >>> evaluate(model, b"size,y\n1.5,a\n2.5,b\n", "y").metrics["accuracy"]
    0.5
    """
    model = resolve_model(model, rule)
    positive = resolve_positive_class(model.classes, model.class_totals[0], positive)
    schema = ModelSchema.from_model(model, target, labeled=True, options=options)
    accumulator = _ScoreAccumulator(model)
    monitor = DriftMonitor(model, allow_drift)
    diagnostics: list[Diagnostic] = []
    with open_input(data) as job_input:
        for dataset in job_input.iter_datasets(schema, Message("jobs.progress.evaluating")):
            diagnostics = merge_diagnostics(diagnostics + dataset.diagnostics)
            if len(dataset.labels):
                accumulator.add_dataset(dataset)
                monitor.add_dataset(dataset)

    y_true, log_proba, y_pred = accumulator.get_sample()
    unseen_labels = list(accumulator.unseen_labels)
    if (y_true < 0).all():
        raise InputError(
            "jobs.labels_not_in_model",
            source=dataset.source,
            labels=unseen_labels,
            classes=model.classes.tolist(),
        )
    diagnostics += monitor.check_counts()
    if unseen_labels:
        diagnostics.append(
            Diagnostic("jobs.unseen_class", dataset.labels.name, values={"labels": unseen_labels})
        )
    totals = None
    if accumulator.sampling_rate < 1:
        totals = accumulator.totals
        diagnostics.append(Diagnostic("jobs.sampled", details={"rows": len(y_true)}))
    metrics = compute_metrics(
        model.classes, y_true, log_proba, positive=positive, y_pred=y_pred, totals=totals
    )
    return EvaluationResult(metrics, replace(dataset, diagnostics=diagnostics))
