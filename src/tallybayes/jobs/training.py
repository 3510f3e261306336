"""Training a model on files, through the pipeline of `training.streaming`."""

from collections.abc import Collection, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import polars as pl

from tallybayes.diagnostics import Diagnostic
from tallybayes.exceptions import InputError
from tallybayes.jobs.config import TrainingConfig
from tallybayes.jobs.consistency import DecimalCommaError
from tallybayes.jobs.dataset import (
    Dataset,
    build_dataset,
    drop_uninformative_columns,
    get_dropped_columns,
    prepare_training_dataset,
    read_columns,
)
from tallybayes.jobs.inspection import run_data_checks
from tallybayes.jobs.schema import IncompleteSchemaError, InferredSchema, ModelSchema
from tallybayes.jobs.sources import InputData, JobInput, open_input
from tallybayes.jobs.trainer_selection import select_trainer
from tallybayes.model.drift import record_value_ranges
from tallybayes.model.model import Model
from tallybayes.persistence.archive import save_model
from tallybayes.tables import DEFAULT_READ_OPTIONS, Chunk, ReadOptions, ReadRequest, check_not_input
from tallybayes.tables.concatenation import read_concatenated
from tallybayes.tables.large_files import can_load_together
from tallybayes.tables.locations import ReadError
from tallybayes.tables.read import parse_table, read_raw_table
from tallybayes.training.batch_sources import BatchSource
from tallybayes.training.streaming import SampleFit, TrainingResult, TrainingSample, fit_source
from tallybayes.training.trainers import Trainer
from tallybayes.utils.files import FilePath, check_model_output, expand_user, lock_file

_SCREENING_ROW_COUNT = 20_000
_PROVISIONAL_FIT_ROW_COUNT = 200
_CONSTANT_PROBE_ROW_COUNT = 50


@dataclass(frozen=True)
class _FirstBatchSummary:
    """What the first batch of streamed files determines.

    Row numbers are detected here because they are not consecutive in a sample.
    """

    schema: InferredSchema
    row_number_findings: list[Diagnostic]
    provisional_model: Model | None
    file_format: str


def train(
    data: InputData,
    target: str | None = None,
    out: FilePath = "model.tb",
    *,
    model: str | None = None,
    settings: Mapping[str, Any] | None = None,
    drop: Collection[str] = (),
    keep: Collection[str] = (),
    kinds: Mapping[str, str] | None = None,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    cluster: str | None = None,
) -> TrainingResult:
    r"""Train a model on labeled rows, and save it.

    Parameters
    ----------
    data : path, glob, tuple of paths or globs, or bytes
        Tables, a directory of texts or a database. Files that are large in total are streamed.
    target : str, default=None
        The label column, by name or by 1-based position. Some formats imply it.
    out : path, default="model.tb"
        The model file to write.
    model : str, default=None
        "auto", "mixed", "gaussian", "multinomial", "complement", "bernoulli", "categorical", "tan",
        "spode", "aode" or "kdb". By default "auto", or "mixed" if `settings` or `kinds` need it.
        That is calibrated, unless `settings` has smoothing, priors or `ddof`.
    settings : mapping, default=None
        Parameters of the estimator, of `TextNB` for text columns, and of `Decision`. Also
        "calibrate" (a `method` of `Calibrated`) and "balance" ("weights", "priors" or "smote").
    drop : collection of str, default=()
        Columns to exclude.
    keep : collection of str, default=()
        Columns to use even if the data checks would exclude them.
    kinds : mapping of str to str, default=None
        For some columns, a kind of `MixedNB`, or "number", "category" or "text".
    options : ReadOptions, optional
        How to parse the input.
    cluster : str, default=None
        The address of a Dask scheduler, or "local" to start a cluster.

    Returns
    -------
    TrainingResult
        The named tuple `(model, row_count, diagnostics)`.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> table = b"size,y\n1.5,a\n1.1,a\n8.5,b\n9.2,b\n"
    >>> with TemporaryDirectory() as directory:
    ...     model, row_count, _ = train(table, "y", f"{directory}/model.tb", model="gaussian")
    >>> model.classes.tolist(), row_count
    (['a', 'b'], 4)
    """
    config = TrainingConfig(target, model, settings, drop, keep, kinds, options)
    with open_input(data, cluster) as job_input:
        check_not_input(out, job_input.sources)
        check_model_output(out)
        result = _fit_input(job_input, config)
    with lock_file(out) if expand_user(out).is_file() else nullcontext():
        save_model(result.model, out)
    return result


def fit_dataset(dataset: Dataset, trainer: Trainer) -> Model:
    r"""Fit a model to a dataset, and record how its file was parsed.

    Parameters
    ----------
    dataset : Dataset
        The result of `read_dataset`.
    trainer : Trainer
        The result of `select_trainer`.

    Returns
    -------
    Model
        The fitted model, which the other jobs accept in place of a model file.

    Examples
    --------
    >>> from tallybayes.jobs import read_dataset
    >>> dataset = read_dataset(b"size,y\n1.5,a\n1.1,a\n8.5,b\n", "y")
    >>> fit_dataset(dataset, select_trainer(dataset, "gaussian")).column_names
    ('size',)
    """
    with dataset.add_error_location():
        model = trainer.fit(dataset.features, dataset.labels)
    model.metadata = replace(model.metadata, input_schema=dataset.read_result.input_schema)
    record_value_ranges(model, dataset.features)
    return model


def _fit_input(job_input: JobInput, config: TrainingConfig) -> TrainingResult:
    if (dataset := _load_input(job_input, config)) is not None:
        dataset = prepare_training_dataset(dataset, config.keep)
        return fit_source(BatchSource.from_batch(dataset), partial(_fit_sample, config, None))
    with suppress(DecimalCommaError):
        return _fit_streamed_input(job_input, config)
    # A later batch has the evidence that the first one lacked, so all batches are parsed again.
    options = replace(config.options, decimal=",")
    return _fit_streamed_input(job_input, replace(config, options=options))


def _load_input(job_input: JobInput, config: TrainingConfig) -> Dataset | None:
    """Return all rows as one table, or None if the input must be streamed."""
    sources = job_input.sources
    if not job_input.is_streamed:
        return read_columns(sources[0], config)
    if job_input.executor.is_remote or not can_load_together(map(str, sources)):
        return None
    read_result = read_concatenated(sources, config.build_read_request())
    return None if read_result is None else build_dataset(read_result, config)


def _fit_streamed_input(job_input: JobInput, config: TrainingConfig) -> TrainingResult:
    summary = job_input.process_first_batch(
        config.build_read_request(),
        partial(read_columns, config=config),
        partial(_summarize_first_batch, config),
    )
    while True:  # each repetition specifies at least one more column
        try:
            return _fit_batches(job_input, config, summary)
        except IncompleteSchemaError as error:
            summary = replace(summary, schema=error.schema)


def _fit_batches(
    job_input: JobInput, config: TrainingConfig, summary: _FirstBatchSummary
) -> TrainingResult:
    def reopen_source(sample_model: Model) -> BatchSource[Dataset]:
        schema = ModelSchema.from_model(sample_model, None, labeled=True, options=config.options)
        return job_input.create_batch_source(schema)

    return fit_source(
        job_input.create_batch_source(summary.schema),
        partial(_fit_sample, config, summary),
        provisional_model=summary.provisional_model,
        track_variation=True,
        reopen_source=reopen_source,
    )


def _summarize_first_batch(config: TrainingConfig, dataset: Dataset) -> _FirstBatchSummary:
    dataset.require_label()
    schema = InferredSchema.from_dataset(dataset, config.build_read_request())
    file_format = dataset.read_result.description["format"]
    dataset = dataset.take_first_rows(_SCREENING_ROW_COUNT)
    if not dataset.labels.count():
        return _FirstBatchSummary(schema, [], None, file_format)
    dataset = drop_uninformative_columns(dataset.drop_unlabeled_rows(), config.keep)
    findings = [finding for finding in dataset.diagnostics if finding.code == "row_number"]
    provisional_model = _build_provisional_model(dataset, config)
    return _FirstBatchSummary(schema, findings, provisional_model, file_format)


def _build_provisional_model(dataset: Dataset, config: TrainingConfig) -> Model | None:
    """Return an empty model if the column kinds alone determine its likelihoods."""
    # An error that also applies to the full input is raised when its sample is fitted.
    with suppress(InputError):
        trainer = select_trainer(dataset, config.model, config.settings)
        if trainer.supports_subtraction:
            first_rows = dataset.take_first_rows(_PROVISIONAL_FIT_ROW_COUNT)
            model = trainer.fit(first_rows.features, first_rows.labels)
            if all(likelihood.is_data_independent() for likelihood in model.likelihoods):
                return model.create_empty()
    return None


def _fit_sample(
    config: TrainingConfig, summary: _FirstBatchSummary | None, sample: TrainingSample
) -> SampleFit:
    """Select, fit and check a model. `summary` is None for an input in memory."""
    if summary is None:
        dataset = cast("Dataset", sample.batch)
    else:
        dataset = _read_streamed_sample(sample, summary, config)
    trainer = select_trainer(dataset, config.model, config.settings)
    if not sample.is_complete:
        trainer.check_streaming_support()
    with sample.batch.add_error_location():
        model = trainer.fit(dataset.features, dataset.labels)
    diagnostics = run_data_checks(dataset, config.model, config.settings).diagnostics
    input_schema = dataset.read_result.input_schema
    if summary is not None:
        diagnostics = summary.row_number_findings + diagnostics
        input_schema = summary.schema.request.input_schema
    model.metadata = replace(model.metadata, input_schema=input_schema)
    record_value_ranges(model, dataset.features)
    has_merged_categories = any(diagnostic.code == "merged" for diagnostic in diagnostics)
    return SampleFit(model, diagnostics, is_recoded=has_merged_categories)


def _read_streamed_sample(
    sample: TrainingSample, summary: _FirstBatchSummary, config: TrainingConfig
) -> Dataset:
    """Infer the kinds of the sampled rows and screen their columns, as for a table in memory."""
    label = str(summary.schema.request.label)
    row_number_names = get_dropped_columns(summary.row_number_findings)
    columns = [column for column in sample.batch.features if column.name not in row_number_names]
    frame = pl.DataFrame([*columns, sample.batch.labels.alias(label)])
    # A column that varies in the input is kept even if its sample is constant.
    keep = [
        column.name
        for column in columns
        if column.name in sample.varying_columns and _is_constant(column)
    ]
    keep += [name for name in config.keep if name in frame]
    source_name = "the data" if sample.is_complete else "a sample of the data"
    table = read_raw_table(Chunk(source_name, frame), ReadRequest())
    # The format decides whether variants of a category, from different batches, are merged.
    table.description["format"] = summary.file_format
    sample_config = TrainingConfig(label, kinds=config.kinds)
    try:
        read_result = parse_table(table, sample_config.build_read_request())
    except ReadError as error:
        raise replace(error.location, source=source_name).make_error(error.message) from None
    return prepare_training_dataset(build_dataset(read_result, sample_config), keep)


def _is_constant(column: pl.Series) -> bool:
    return column.head(_CONSTANT_PROBE_ROW_COUNT).n_unique() == 1 and column.n_unique() == 1
