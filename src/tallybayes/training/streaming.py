"""The training pipeline over a `BatchSource`.

1. The sampling pass draws a uniform sample of all rows. An input in memory is its own sample.
2. A model is fitted to the sample, which fixes its likelihoods, bins and calibration.
3. Unless the sample had every row, the counting pass adds all rows to an empty copy of that model.

The sampling pass can also count into a provisional model. If that turns out to have the
likelihoods of step 2, step 3 is skipped.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from tallybayes.diagnostics import Diagnostic, merge_diagnostics
from tallybayes.exceptions import InputError
from tallybayes.i18n import Message
from tallybayes.model.model import Model
from tallybayes.training.batch_sources import Batch, BatchSource, FrameBatch, KeyedBatches
from tallybayes.training.merging import (
    ModelAccumulator,
    create_mergeable_model,
    get_pruning_diagnostics,
    limit_vocabulary,
    merge_into,
)
from tallybayes.training.sampling import Reservoir

# `Model.update` or `Model.forget`, called with the model, features, labels and weights.
type ModelOperation = Callable[[Model, Any, Any, Any], None]

# Most columns vary within this many rows, which saves scanning the batch.
_VARIATION_PROBE_ROW_COUNT = 100


class TrainingResult(NamedTuple):
    """The outcome of training or updating a model.

    Attributes
    ----------
    model : Model
        The resulting model. `tallybayes.load` opens its file as an estimator.
    row_count : int
        The number of labeled rows that were added or removed.
    diagnostics : list of Diagnostic
        The findings about the data.
    """

    model: Model
    row_count: int
    diagnostics: list[Diagnostic]


@dataclass(frozen=True)
class TrainingSample:
    """The rows on which a model's likelihoods are chosen.

    Attributes
    ----------
    batch
        The only batch of an input in memory, or else a `FrameBatch` of sampled rows.
    is_complete
        Whether `batch` has every row of the input.
    varying_columns
        The columns with two or more values in the input, if the sampling pass tracked them.
    """

    batch: Batch
    is_complete: bool
    varying_columns: Collection[str] = ()


@dataclass(frozen=True)
class SampleFit:
    """A model of a `TrainingSample`, and the findings about the sample.

    `is_recoded` says that fitting merged some values of the sample, so that counts of the batches
    as first parsed do not apply.
    """

    model: Model
    diagnostics: Sequence[Diagnostic] = ()
    is_recoded: bool = False


@dataclass
class _SamplingPassResult:
    """What the sampling pass has collected from one or more partitions."""

    reservoir: Reservoir = field(default_factory=Reservoir)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    distinct_values: dict[str, set[Hashable]] = field(default_factory=dict)  # at most 2 per column
    provisional_model: Model | None = None

    def add_distinct_values(self, name: str, values: Iterable[Hashable]) -> None:
        """Record `values` of the column `name`."""
        all_values = {*self.distinct_values.get(name, ()), *values}
        self.distinct_values[name] = set(islice(all_values, 2))


def fit_source(
    source: BatchSource[Any],
    fit_sample: Callable[[TrainingSample], SampleFit],
    *,
    provisional_model: Model | None = None,
    track_variation: bool = False,
    reopen_source: Callable[[Model], BatchSource[Any]] | None = None,
) -> TrainingResult:
    """Return a model of all rows of `source`.

    Parameters
    ----------
    fit_sample
        Fits a model to the sample. It runs on a worker if the source is remote.
    provisional_model
        An empty model into which the sampling pass counts.
    track_variation
        Whether to compute `TrainingSample.varying_columns`.
    reopen_source
        Returns the source for the counting pass, given the sample's model, whose categories may
        determine how values are parsed. By default, `source` is read again.
    """
    if source.is_in_memory:
        (batch,) = source.partitions
        fit = fit_sample(TrainingSample(batch, is_complete=True))
        return TrainingResult(fit.model, len(batch.labels), list(fit.diagnostics))

    sample_model, (model, row_count, diagnostics) = source.map_reduce(
        Message("training.progress.reading"),
        partial(_sample_batches, provisional_model, track_variation),
        _merge_sampling_results,
        partial(_fit_sampling_result, fit_sample),
    )
    if not model.class_totals.any():
        counting_source = reopen_source(sample_model) if reopen_source else source
        model = count_source(counting_source, model)
        if model.metadata.tuning_class_rows is not None:
            # The sample represents these rows, so they do not make its calibration stale.
            model.metadata = replace(model.metadata, tuning_class_rows=model.get_class_row_counts())
    return TrainingResult(model, row_count, diagnostics + get_pruning_diagnostics(model))


def count_source(source: BatchSource[Any], template: Model) -> Model:
    """Return a new model with the likelihoods of `template` and only the rows of `source`."""
    return source.map_reduce(
        Message("training.progress.counting"),
        partial(_count_batches, template.create_empty()),
        _merge_models,
        _return_model,
    )


def apply_batch(
    model: Model, batch: Batch, operation: ModelOperation = Model.update, *, prune: bool = True
) -> None:
    """Add or subtract the rows of `batch` in place. `prune` keeps the vocabulary bounded."""
    if batch.labels.is_empty():
        return
    with batch.add_error_location():
        operation(model, batch.features, batch.labels, batch.weights)
    if prune:
        limit_vocabulary(model)


def _sample_batches(
    provisional_model: Model | None, track_variation: bool, batches: KeyedBatches[Batch]
) -> _SamplingPassResult:
    result = _SamplingPassResult()
    if provisional_model is not None:
        result.provisional_model = provisional_model.create_empty()
    for batch_key, batch in batches:
        result.reservoir.add_rows(FrameBatch.from_batch(batch).frame, batch_key)
        result.diagnostics = merge_diagnostics([*result.diagnostics, *batch.diagnostics])
        if track_variation:
            _record_distinct_values(result, batch)
        if result.provisional_model is not None:
            try:
                apply_batch(result.provisional_model, batch)
            except InputError:
                # The final model either accepts these rows or reports them in the counting pass.
                result.provisional_model = None
    return result


def _record_distinct_values(result: _SamplingPassResult, batch: Batch) -> None:
    features = batch.features
    for name in features.columns:
        for row_count in _VARIATION_PROBE_ROW_COUNT, features.height:
            if len(result.distinct_values.get(name, ())) < 2:
                result.add_distinct_values(name, features[name].head(row_count).unique().head(2))


def _merge_sampling_results(results: Iterable[_SamplingPassResult]) -> _SamplingPassResult:
    merged = _SamplingPassResult()
    accumulator = None
    for index, result in enumerate(results):
        merged.reservoir.merge(result.reservoir)
        merged.diagnostics = merge_diagnostics(merged.diagnostics + result.diagnostics)
        for name, values in result.distinct_values.items():
            merged.add_distinct_values(name, values)
        # The provisional counts are usable only if every partition has them.
        if result.provisional_model is None:
            accumulator = None
        elif index == 0:
            accumulator = ModelAccumulator(result.provisional_model)
        elif accumulator is not None:
            accumulator.add_model(result.provisional_model)
    merged.provisional_model = accumulator.model if accumulator else None
    return merged


def _fit_sampling_result(
    fit_sample: Callable[[TrainingSample], SampleFit], result: _SamplingPassResult
) -> tuple[Model, TrainingResult]:
    """Return the sample's model, and a result whose model has either all rows or none."""
    row_count = result.reservoir.row_count
    frame = result.reservoir.to_frame()
    if not frame.width:
        raise InputError("training.no_samples")
    is_complete = frame.height == row_count
    varying_columns = {name for name, values in result.distinct_values.items() if len(values) > 1}
    fit = fit_sample(TrainingSample(FrameBatch(frame), is_complete, varying_columns))
    diagnostics = merge_diagnostics([*result.diagnostics, *fit.diagnostics])
    if is_complete:
        return fit.model, TrainingResult(fit.model, row_count, diagnostics)

    diagnostics.append(Diagnostic("training.sampled", details={"rows": frame.height}))
    model = create_mergeable_model(fit.model)
    provisional_model = result.provisional_model
    if (
        provisional_model is not None
        and not fit.is_recoded
        and provisional_model.column_names == fit.model.column_names
        and provisional_model.likelihoods == fit.model.likelihoods
    ):
        with suppress(InputError):  # the sample's labels may have another type
            merge_into(model, provisional_model)
    return fit.model, TrainingResult(model, row_count, diagnostics)


def _count_batches(template: Model, batches: KeyedBatches[Batch]) -> Model:
    model = template.create_empty()
    for _, batch in batches:
        apply_batch(model, batch)
    return model


def _merge_models(models: Iterable[Model]) -> Model:
    iterator = iter(models)
    accumulator = ModelAccumulator(next(iterator))
    for model in iterator:
        accumulator.add_model(model)
    return accumulator.model


def _return_model(model: Model) -> Model:
    return model
