"""Adding rows to a saved model, and subtracting them."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tallybayes.diagnostics import Diagnostic, merge_diagnostics
from tallybayes.exceptions import InputError
from tallybayes.i18n import Message, Parameter
from tallybayes.jobs.dataset import Dataset
from tallybayes.jobs.drift import DriftMonitor
from tallybayes.jobs.schema import ModelSchema
from tallybayes.jobs.sources import InputData, open_input
from tallybayes.model.drift import extend_value_ranges, forget_value_ranges
from tallybayes.model.model import Model
from tallybayes.model.priors import align_to_classes
from tallybayes.persistence.archive import load_model, save_model
from tallybayes.preprocessing.encoding import get_exact_name
from tallybayes.tables import DEFAULT_READ_OPTIONS, ReadOptions
from tallybayes.tables.sources import buffer_source
from tallybayes.training.merging import get_pruning_diagnostics
from tallybayes.training.streaming import TrainingResult, apply_batch
from tallybayes.utils.files import FilePath, expand_user, lock_file

# A calibration is stale once more than this fraction of its rows has been added or removed.
_MAX_CHANGED_FRACTION = 0.2
# An error lists this many of the labels that the model lacks.
_MAX_REJECTED_CLASS_COUNT = 12

# Applies all batches to the model in place, and returns further diagnostics.
type _Modification = Callable[[Model, Iterable[Dataset], bool], list[Diagnostic]]


def update(
    path: FilePath,
    data: InputData,
    target: str | None = None,
    *,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    new_classes: Collection[Any] = (),
    allow_drift: bool = False,
) -> TrainingResult:
    r"""Add labeled rows to a saved model.

    Parameters
    ----------
    path : path
        The model file. It is locked during the job, and replaced only if the job succeeds.
    data : path, glob, tuple of paths or globs, or bytes
        The labeled rows, as in `train`.
    target : str, default=None
        The label column. By default, the one that the model was trained on.
    options : ReadOptions, optional
        How to parse the input. By default, as the training data was parsed.
    new_classes : collection of labels, default=()
        The classes that the rows may add. Any other label that the model lacks raises `InputError`.
    allow_drift : bool, default=False
        As in `predict`.

    Returns
    -------
    TrainingResult
        The named tuple `(model, row_count, diagnostics)`.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from tallybayes import GaussianNB
    >>> with TemporaryDirectory() as directory:
    ...     GaussianNB().fit({"size": [1.5, 8.5]}, ["a", "b"]).save(f"{directory}/model.tb")
    ...     update(f"{directory}/model.tb", b"size,y\n2.5,a\n", "y").model.get_class_row_counts()
    {'a': 2.0, 'b': 1.0}
    """
    labels = [new_classes] if isinstance(new_classes, str) else new_classes
    modify = partial(_add_datasets, set(map(get_exact_name, labels)), allow_drift)
    return _modify_saved_model(modify, path, data, target, options)


def forget(
    path: FilePath,
    data: InputData,
    target: str | None = None,
    *,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
) -> TrainingResult:
    r"""Subtract labeled rows from a saved model that has learned them.

    Parameters
    ----------
    path, data, target, options
        As in `update`.

    Returns
    -------
    TrainingResult
        The named tuple `(model, row_count, diagnostics)`.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from tallybayes import GaussianNB
    >>> with TemporaryDirectory() as directory:
    ...     GaussianNB().fit({"size": [1.5, 8.5]}, ["a", "b"]).save(f"{directory}/model.tb")
    ...     forget(f"{directory}/model.tb", b"size,y\n1.5,a\n", "y").model.get_class_row_counts()
    {'b': 1.0}
    """
    return _modify_saved_model(_subtract_datasets, path, data, target, options)


def _add_datasets(
    new_class_names: Collection[str | None],
    allow_drift: bool,
    model: Model,
    datasets: Iterable[Dataset],
    is_streamed: bool,
) -> list[Diagnostic]:
    monitor = DriftMonitor(model, allow_drift, is_updated=is_streamed)
    classes = model.classes.tolist()
    accepted_names = {*map(get_exact_name, classes), *new_class_names}
    rejected_counts: Counter[str | None] = Counter()
    first_location = None
    for dataset in datasets:
        monitor.add_dataset(dataset)
        # A model without classes has no labels to mistype, and one with fixed classes raises.
        if classes and not model.has_fixed_classes:
            for label in dataset.labels.unique(maintain_order=True):
                if (name := get_exact_name(label)) not in accepted_names:
                    row_indices = (dataset.labels == label).arg_true()
                    rejected_counts[name] += len(row_indices)
                    first_location = first_location or dataset.get_row_location(row_indices[0])
                if len(rejected_counts) >= _MAX_REJECTED_CLASS_COUNT:
                    break
        if not rejected_counts:
            apply_batch(model, dataset, Model.update, prune=is_streamed)
            extend_value_ranges(model, dataset.features)
    if first_location is not None:
        raise InputError(
            "drift.new_classes",
            labels=list(rejected_counts),
            count=rejected_counts.total(),
            location=first_location.to_message(),
            classes=classes,
            parameter=Parameter("new_classes", list(rejected_counts)),
        )
    return monitor.check_counts()


def _subtract_datasets(
    model: Model, datasets: Iterable[Dataset], is_streamed: bool
) -> list[Diagnostic]:
    for dataset in datasets:
        apply_batch(model, dataset, Model.forget, prune=is_streamed)
        forget_value_ranges(model, dataset.features)
    return []


def _modify_saved_model(
    modify: _Modification,
    path: FilePath,
    data: InputData,
    target: str | None,
    options: ReadOptions,
) -> TrainingResult:
    # Fail before locking, so that a nonexistent path leaves no lock file.
    expand_user(path).stat()
    if data == "-":
        # Other processes must not wait for the lock while this one waits for standard input.
        data = buffer_source("-")
    row_count = 0
    diagnostics: list[Diagnostic] = []

    def track_datasets(datasets: Iterable[Dataset]) -> Iterator[Dataset]:
        nonlocal row_count, diagnostics
        for dataset in datasets:
            row_count += len(dataset.labels)
            diagnostics = merge_diagnostics(diagnostics + dataset.diagnostics)
            yield dataset

    with lock_file(path), open_input(data) as job_input:
        model = load_model(path)
        schema = ModelSchema.from_model(model, target, labeled=True, options=options)
        datasets = job_input.iter_datasets(schema, Message("training.progress.counting"))
        findings = modify(model, track_datasets(datasets), job_input.is_streamed)
        diagnostics += findings + get_pruning_diagnostics(model)
        diagnostics += _track_calibration_staleness(model, row_count)
        save_model(model, path)
    return TrainingResult(model, row_count, diagnostics)


def _track_calibration_staleness(model: Model, row_count: int) -> list[Diagnostic]:
    """Record `row_count` more changed rows, and return a diagnostic if the calibration is stale."""
    tuning_class_rows = model.metadata.tuning_class_rows
    if not tuning_class_rows:
        return []
    recorded_count = model.metadata.changed_row_count + row_count
    model.metadata = replace(model.metadata, changed_row_count=recorded_count)

    tuning_counts = align_to_classes(tuning_class_rows, model.classes, 0.0)
    # `partial_fit` records no count, but its rows show in the class totals.
    net_change = int(np.abs(model.class_totals[1] - tuning_counts).sum())
    changed_count = max(recorded_count, net_change)
    tuning_row_count = sum(tuning_class_rows.values())
    new_classes = model.classes[tuning_counts == 0].tolist()
    details = {"changed_rows": changed_count}
    values = {"tuning_row_count": tuning_row_count, "classes": new_classes}
    if new_classes:
        return [Diagnostic("jobs.stale.classes", details=details, values=values)]
    if changed_count > _MAX_CHANGED_FRACTION * tuning_row_count:
        return [Diagnostic("jobs.stale.rows", details=details, values=values)]
    return []
