"""Predicting the rows of files with a saved model."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from tallybayes.diagnostics import Diagnostic, merge_diagnostics
from tallybayes.i18n import Message
from tallybayes.jobs.dataset import Dataset
from tallybayes.jobs.drift import DriftMonitor, add_column_counts
from tallybayes.jobs.models import ModelSource, build_text_frame, get_model_paths, resolve_model
from tallybayes.jobs.schema import ModelSchema
from tallybayes.jobs.sources import InputData, JobInput, open_input
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.summary import ColumnCounts
from tallybayes.model.decision_rule import UNSURE_LABEL
from tallybayes.model.model import Model
from tallybayes.model.prediction import CLASS_INDEX, PROBABILITY
from tallybayes.preprocessing.encoding import get_exact_name
from tallybayes.tables import (
    DEFAULT_READ_OPTIONS,
    ReadOptions,
    add_columns,
    check_not_input,
    write_table,
)
from tallybayes.tables.write import (
    check_output_suffix,
    concat_frames,
    join_parts,
    translate_write_errors,
    write_part,
)
from tallybayes.training.batch_sources import KeyedBatches
from tallybayes.utils.files import FilePath, expand_user, make_scratch_directory

_PROGRESS_STAGE = Message("jobs.progress.predicting")
_CHECKING_STAGE = Message("training.progress.reading")


class PredictionResult(NamedTuple):
    """Predictions in memory.

    Attributes
    ----------
    table : polars.DataFrame
        The input's columns with their raw values, then `predicted` and `p_<class>`.
    diagnostics : list of Diagnostic
        The findings about the data.
    """

    table: pl.DataFrame
    diagnostics: list[Diagnostic]


class PredictionFileResult(NamedTuple):
    """A summary of predictions that were written to a file.

    Attributes
    ----------
    row_count : int
        The number of rows written.
    diagnostics : list of Diagnostic
        The findings about the data.
    """

    row_count: int
    diagnostics: list[Diagnostic]


def predict(
    model: ModelSource,
    data: InputData | list[str],
    *,
    rule: Mapping[str, Any] | None = None,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    allow_drift: bool = False,
) -> PredictionResult:
    r"""Classify each row of an input, and return all predictions in memory.

    Parameters
    ----------
    model : path
        The model file. The first item of the result of `train` is also accepted.
    data : path, glob, tuple of paths or globs, bytes, or list of str
        The rows, as in `train`. A list holds texts for a text model.
    rule : mapping, default=None
        "threshold", "costs", "unsure_below" or "priors", as in `Decision`. Each overrides that part
        of the model's own rule.
    options : ReadOptions, optional
        How to parse the input. By default, as the training data was parsed.
    allow_drift : bool, default=False
        Whether to continue if, in 20 rows or more, 90% of a used column's values are unseen or
        outside the training range. By default, that raises `InputError`.

    Returns
    -------
    PredictionResult
        The named tuple `(table, diagnostics)`.

    Examples
    --------
    >>> from tallybayes.training.trainers import TextTrainer
    >>> model = TextTrainer().fit(["free prize", "team meeting"], ["spam", "ham"])
    >>> table, _ = predict(model, ["free"])
    >>> table.columns, table["predicted"].to_list()
    (['text', 'predicted', 'p_ham', 'p_spam'], ['spam'])
    """
    model = resolve_model(model, rule)
    if isinstance(data, list):
        texts = build_text_frame(model, data)
        return PredictionResult(*add_columns(texts, predict_frame(model, data)))
    return predict_input(model, data, options, DriftMonitor(model, allow_drift))


def predict_input(
    model: Model, data: InputData, options: ReadOptions, monitor: DriftMonitor
) -> PredictionResult:
    """Return all predictions of `data`, after adding its rows to `monitor` and checking it."""
    schema = ModelSchema.from_model(model, None, labeled=False, options=options)
    batches = []
    with open_input(data) as job_input:
        for dataset in job_input.iter_datasets(schema, _PROGRESS_STAGE):
            batches.append(_predict_dataset(model, dataset))
            monitor.add_dataset(dataset)
    drift_diagnostics = monitor.check_counts()
    table = concat_frames([batch.table for batch in batches])
    diagnostics = (diagnostic for batch in batches for diagnostic in batch.diagnostics)
    return PredictionResult(table, merge_diagnostics(diagnostics) + drift_diagnostics)


def predict_batches(
    model: ModelSource,
    data: InputData | list[str],
    *,
    rule: Mapping[str, Any] | None = None,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    allow_drift: bool = False,
) -> Iterator[PredictionResult]:
    """Classify each row of an input, one batch at a time.

    A streamed input is read twice, so that drift stops the job before its first batch.

    Parameters
    ----------
    model, data, rule, options, allow_drift
        As in `predict`.

    Returns
    -------
    iterator of PredictionResult
        The predictions and diagnostics of each batch. A small input is one batch.

    Examples
    --------
    >>> from tallybayes.training.trainers import TextTrainer
    >>> model = TextTrainer().fit(["free prize", "team meeting"], ["spam", "ham"])
    >>> [batch.table.height for batch in predict_batches(model, ["free", "team"])]
    [2]
    """
    model = resolve_model(model, rule)
    if isinstance(data, list):
        yield predict(model, data)
        return
    schema = ModelSchema.from_model(model, None, labeled=False, options=options)
    monitor = DriftMonitor(model, allow_drift)
    with open_input(data) as job_input:
        # A pipe among several inputs cannot be read again.
        if not (job_input.is_streamed and all(map(_is_regular_file, job_input.sources))):
            yield predict_input(model, data, options, monitor)
            return
        for dataset in job_input.iter_datasets(schema, _CHECKING_STAGE):
            monitor.add_dataset(dataset)
        drift_diagnostics = monitor.check_counts()
        for dataset in job_input.iter_datasets(schema, _PROGRESS_STAGE):
            table, diagnostics = _predict_dataset(model, dataset)
            yield PredictionResult(table, diagnostics + drift_diagnostics)
            drift_diagnostics = []


def predict_to(
    model: ModelSource,
    data: InputData | list[str],
    out: FilePath,
    *,
    rule: Mapping[str, Any] | None = None,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    cluster: str | None = None,
    allow_drift: bool = False,
) -> PredictionFileResult:
    """Classify each row of an input of any size, and write the predictions to a file.

    Parameters
    ----------
    model, data, rule, options, allow_drift
        As in `predict`.
    out : path
        A .csv, .xlsx, .parquet or .jsonl file. It is replaced only if the job succeeds.
    cluster : str, default=None
        The address of a Dask scheduler, or "local" to start a cluster.

    Returns
    -------
    PredictionFileResult
        The named tuple `(row_count, diagnostics)`.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from tallybayes.training.trainers import TextTrainer
    >>> model = TextTrainer().fit(["free prize", "team meeting"], ["spam", "ham"])
    >>> with TemporaryDirectory() as directory:
    ...     predict_to(model, ["free", "team"], f"{directory}/predictions.csv").row_count
    2
    """
    check_not_input(out, get_model_paths(model))
    model = resolve_model(model, rule)
    if not isinstance(data, list):
        with open_input(data, cluster) as job_input:
            check_not_input(out, job_input.sources)
            if job_input.is_streamed:
                return _write_streamed_predictions(model, job_input, options, out, allow_drift)
    table, diagnostics = predict(model, data, options=options, allow_drift=allow_drift)
    write_table(table, out)
    return PredictionFileResult(table.height, diagnostics)


def predict_frame(model: Model, features: Any) -> pl.DataFrame:
    """Return the columns `predicted` and `p_<class>` for the rows of `features`."""
    proba = model.compute_scores(features, PROBABILITY)
    labels = model.classes.tolist()
    proba_columns = {
        f"p_{get_exact_name(label)}": proba[:, class_index]
        for class_index, label in enumerate(labels)
    }
    if model.decision_rule and model.decision_rule.unsure_below:
        labels = [*map(get_exact_name, labels), UNSURE_LABEL]
    predicted = pl.Series(labels).gather(predict_class_indices(model, features, proba))
    return pl.DataFrame({"predicted": predicted} | proba_columns)


def predict_class_indices(model: Model, features: Any, scores: Array) -> Array:
    """Return the predicted class indices, reusing the posterior `scores` if there is no rule."""
    if model.decision_rule:
        return model.compute_scores(features, CLASS_INDEX)
    class_indices: Array = scores.argmax(axis=1)
    return class_indices


def _is_regular_file(source: object) -> bool:
    return isinstance(source, str | Path) and expand_user(source).is_file()


def _predict_dataset(model: Model, dataset: Dataset) -> PredictionResult:
    with dataset.add_error_location():
        predictions = predict_frame(model, dataset.features)
    table, diagnostics = add_columns(dataset.read_result.get_raw_frame(), predictions)
    return PredictionResult(table, dataset.diagnostics + diagnostics)


def _write_streamed_predictions(
    model: Model, job_input: JobInput, options: ReadOptions, out: FilePath, allow_drift: bool
) -> PredictionFileResult:
    """Write each batch to a scratch directory beside `out`, and then join the parts."""
    check_output_suffix(out)
    schema = ModelSchema.from_model(model, None, labeled=False, options=options)
    monitor = DriftMonitor(model, allow_drift)
    with ExitStack() as stack:
        with translate_write_errors(out):
            directory = stack.enter_context(make_scratch_directory(out))
        write_parts = partial(_write_parts, model, monitor, directory, out)
        parts = job_input.create_batch_source(schema).map_partitions(_PROGRESS_STAGE, write_parts)
        results = [result for result, _ in parts]
        row_count = sum(result.row_count for result in results)
        if not row_count:
            raise job_input.make_no_rows_error()
        for _, counts in parts:
            monitor.add_counts(counts)
        drift_diagnostics = monitor.check_counts()
        with translate_write_errors(out):
            job_input.executor.call(partial(join_parts, directory, expand_user(out).absolute()))
    diagnostics = (diagnostic for result in results for diagnostic in result.diagnostics)
    return PredictionFileResult(row_count, merge_diagnostics(diagnostics) + drift_diagnostics)


def _write_parts(
    model: Model,
    monitor: DriftMonitor,
    directory: Path,
    out: FilePath,
    batches: KeyedBatches[Dataset],
) -> tuple[PredictionFileResult, dict[int, ColumnCounts]]:
    counts: dict[int, ColumnCounts] = {}
    row_count = 0
    diagnostics: list[Diagnostic] = []
    for batch_key, dataset in batches:
        result = _predict_dataset(model, dataset)
        with translate_write_errors(out):
            write_part(result.table, directory, batch_key)
        counts = add_column_counts(counts, monitor.count_dataset(dataset))
        row_count += result.table.height
        diagnostics = merge_diagnostics(diagnostics + result.diagnostics)
    return PredictionFileResult(row_count, diagnostics), counts
