"""Running the data checks on a dataset, and the `inspect` job."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypedDict

import polars as pl

from tallybayes.data_checks.assumptions import check_assumptions
from tallybayes.data_checks.duplicates import check_duplicates
from tallybayes.data_checks.labels import check_classes, is_continuous_target
from tallybayes.data_checks.leakage import check_leakage
from tallybayes.data_checks.sample import DataSample
from tallybayes.diagnostics import DiagnosticRecord
from tallybayes.evaluation.cross_validation import cross_validate
from tallybayes.jobs.config import TrainingConfig
from tallybayes.jobs.dataset import Dataset, drop_uninformative_columns, read_columns
from tallybayes.jobs.trainer_selection import resolve_model_name, select_trainer
from tallybayes.tables import DEFAULT_READ_OPTIONS, ReadOptions, Source, SourceDescription
from tallybayes.training.registry import get_trainer_type

_MAX_LISTED_CLASSES = 100
_DUPLICATE_SAMPLE_ROWS = 2000
_EXAMPLE_SAMPLE_ROWS = 200
_MAX_EXAMPLE_COUNT = 3
_MAX_EXAMPLE_LENGTH = 40


class InspectedColumn(TypedDict):
    """The summary of one column. `left_out` is the reason why it is not a feature, or None."""

    name: str
    kind: str | None
    left_out: str | None
    missing: int
    distinct: int
    examples: list[str]


class Inspection(TypedDict):
    """The result of `inspect`, as `inspect --json` prints it."""

    reading: SourceDescription
    rows: int
    label: str | None
    classes: dict[str, int]
    columns: list[InspectedColumn]
    notes: list[DiagnosticRecord]


def inspect(
    data: Source,
    target: str | None = None,
    *,
    drop: Collection[str] = (),
    keep: Collection[str] = (),
    kinds: Mapping[str, str] | None = None,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
) -> Inspection:
    """Describe how a file is parsed, and run the data checks on it.

    Parameters
    ----------
    data : str or path-like
        Any source that `read_table` accepts.
    target : str, optional
        The label column, by name or by 1-based position. Most checks require it.
    drop : collection of str, default=()
        Columns to exclude.
    keep : collection of str, default=()
        Columns to retain even if they seem uninformative.
    kinds : mapping of str to str, optional
        The kinds of the columns whose kind must not be inferred.
    options : ReadOptions, optional
        The options for reading `data`.

    Returns
    -------
    dict
        JSON-compatible data: `reading` (the format and dialect), `rows` (the row count), `label`,
        `classes` (the sizes of the 100 largest classes), `columns` (a summary of each) and
        `notes` (the diagnostics).

    Examples
    --------
    >>> from tallybayes import jobs
    >>> inspection = jobs.inspect("examples/loans.csv", "defaulted")
    >>> inspection["rows"], inspection["columns"][0]["kind"]
    (800, 'gaussian')
    """
    config = TrainingConfig(target, drop=drop, kinds=kinds, options=options)
    unscreened = read_columns(data, config)
    read_result = unscreened.read_result
    label = read_result.label
    dataset = unscreened.drop_unlabeled_rows() if label else unscreened
    dataset = drop_uninformative_columns(dataset, keep)
    if dataset.features.width:
        if label:
            dataset = run_data_checks(dataset, force_assumption_checks=True)
        else:
            dataset = _run_unlabeled_checks(dataset)
    return Inspection(
        reading=read_result.description,
        rows=read_result.frame.height,
        label=label,
        classes=_count_classes(dataset.labels),
        columns=_summarize_columns(dataset, unscreened.kinds),
        notes=[diagnostic.to_record() for diagnostic in dataset.diagnostics],
    )


def run_data_checks(
    dataset: Dataset,
    model: str | None = None,
    settings: Mapping[str, Any] | None = None,
    force_assumption_checks: bool = False,
) -> Dataset:
    """Check the classes, leakage, duplicates and assumptions of a labeled dataset.

    Parameters
    ----------
    dataset : Dataset
        The result of `read_dataset`.
    model : str, optional
        The name of the model to be trained. By default it is selected as in `train`.
    settings : mapping, optional
        The model's parameters.
    force_assumption_checks : bool, default=False
        Whether to check the Naive Bayes assumptions even if the model does not make them.

    Returns
    -------
    Dataset
        A copy of `dataset` with the findings appended to `diagnostics`.

    Examples
    --------
    >>> from tallybayes import jobs
    >>> dataset = jobs.read_dataset("examples/loans.csv", "defaulted")
    >>> checked_dataset = jobs.run_data_checks(dataset, "tan")
    >>> "leak" in [diagnostic.code for diagnostic in checked_dataset.diagnostics]
    False
    """
    model_name = resolve_model_name(dataset, model, settings)
    diagnostics = check_classes(dataset.labels)
    if not is_continuous_target(dataset.labels):
        kinds = _get_modeled_kinds(dataset.kinds, model_name)
        sample = DataSample.from_frame(dataset.features, dataset.labels, kinds)
        score_without = partial(_score_without_columns, dataset, sample, model_name, settings or {})
        diagnostics += check_leakage(sample, score_without)
        diagnostics += check_duplicates(dataset.features, dataset.labels, sample.features)
        if force_assumption_checks or get_trainer_type(model_name).assumes_independence:
            diagnostics += check_assumptions(sample)
    return replace(dataset, diagnostics=dataset.diagnostics + diagnostics)


def _run_unlabeled_checks(dataset: Dataset) -> Dataset:
    features = dataset.features
    constant_labels = pl.repeat(0, features.height, eager=True)
    diagnostics = check_duplicates(features, constant_labels, features.head(_DUPLICATE_SAMPLE_ROWS))
    return replace(dataset, diagnostics=dataset.diagnostics + diagnostics)


def _get_modeled_kinds(kinds: Mapping[str, str], model_name: str) -> Mapping[str, str]:
    """Return the kind that the model assigns to each column. A single-family model overrides it."""
    if model_name in ("gaussian", "categorical"):
        return dict.fromkeys(kinds, model_name)
    if model_name in ("multinomial", "complement", "bernoulli"):
        return {name: kind if kind == "text" else "counts" for name, kind in kinds.items()}
    return kinds


def _score_without_columns(
    dataset: Dataset,
    sample: DataSample,
    model_name: str,
    settings: Mapping[str, Any],
    excluded_names: Sequence[str],
) -> float | None:
    """Return the cross-validated accuracy on `sample`, or None if no column would remain."""
    kinds = {name: kind for name, kind in dataset.kinds.items() if name not in excluded_names}
    if not kinds:
        return None
    features = sample.features[list(kinds)]
    # `super_parent` may name an excluded column.
    settings = {name: value for name, value in settings.items() if name != "super_parent"}
    trainer = select_trainer(replace(dataset, features=features, kinds=kinds), model_name, settings)
    trainer = trainer.unwrap()  # the sample may not reach a wrapper's target
    return float(cross_validate(trainer, features, sample.labels).fold_scores().mean())


def _count_classes(labels: pl.Series) -> dict[str, int]:
    counts = labels.alias("label").value_counts().sort("count", "label", descending=[True, False])
    return {str(label): count for label, count in counts.head(_MAX_LISTED_CLASSES).rows()}


def _summarize_columns(dataset: Dataset, kinds: Mapping[str, str]) -> list[InspectedColumn]:
    """Summarize every column of the file. `kinds` includes those that screening dropped."""
    drop_reasons = {
        name: diagnostic.code
        for diagnostic in dataset.diagnostics
        for name in diagnostic.details.get("left_out", ())
    }
    summaries = []
    for column in dataset.read_result.frame:
        is_label = column.name == dataset.read_result.label
        is_used = is_label or column.name in dataset.kinds
        values = column.drop_nulls()
        examples = values.head(_EXAMPLE_SAMPLE_ROWS).unique(maintain_order=True)
        summary = InspectedColumn(
            name=column.name,
            kind="label" if is_label else kinds.get(column.name),
            left_out=None if is_used else drop_reasons.get(column.name, "dropped"),
            missing=column.null_count(),
            distinct=values.n_unique(),
            examples=[
                str(value)[:_MAX_EXAMPLE_LENGTH]
                for value in examples.head(_MAX_EXAMPLE_COUNT).to_list()
            ],
        )
        summaries.append(summary)
    return summaries
