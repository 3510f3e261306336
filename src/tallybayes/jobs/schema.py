"""The schema that parses every batch of an input, from its first batch or from a fitted model."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from tallybayes.diagnostics import Diagnostic
from tallybayes.exceptions import InputError
from tallybayes.jobs.consistency import NumberFormats, has_formatted_numbers, make_code_error
from tallybayes.jobs.dataset import Dataset, build_feature_frame
from tallybayes.likelihoods.registry import get_column_kind
from tallybayes.model.model import Model
from tallybayes.preprocessing.encoding import get_exact_name
from tallybayes.tables import (
    DEFAULT_READ_OPTIONS,
    ColumnSpec,
    ReadOptions,
    ReadRequest,
    ReadResult,
    Source,
    infer_batch_request,
    read_batch,
)
from tallybayes.tables.column_names import match_names
from tallybayes.tables.parsing.categories import is_free_text
from tallybayes.tables.sources import buffer_source


@dataclass(frozen=True)
class DatasetSchema(ABC):
    """An immutable, picklable rule for parsing batches. `request` also locates file headers."""

    request: ReadRequest

    @abstractmethod
    def read_dataset(self, source: Source) -> Dataset:
        """Parse one batch."""


class IncompleteSchemaError(Exception):
    """A batch showed the number format of a column that had no values in the first batch.

    The input must be parsed again with `schema`, which includes that format.
    """

    def __init__(self, schema: InferredSchema) -> None:
        super().__init__(schema)
        self.schema = schema


@dataclass(frozen=True)
class InferredSchema(DatasetSchema):
    """The columns and types of the first batch of training data.

    `integer_names` are the columns that were inferred to be integers. A later code such as 01
    would contradict that.
    """

    feature_names: tuple[str, ...]
    boolean_names: tuple[str, ...]
    integer_names: tuple[str, ...]
    number_formats: NumberFormats

    @classmethod
    def from_dataset(cls, first_batch: Dataset, request: ReadRequest) -> Self:
        """Return the schema of `first_batch`, which was read with `request`."""
        features = first_batch.features
        text_names = {name for name, kind in first_batch.kinds.items() if _is_text_kind(kind)}
        batch_request = infer_batch_request(first_batch.read_result, request, text_names)
        integer_names = tuple(
            column.name
            for column in features
            if column.dtype.is_integer()
            and column.count()
            and column.name not in first_batch.user_kinds
        )
        return cls(
            batch_request,
            integer_names=integer_names,
            number_formats=NumberFormats.from_first_batch(first_batch.read_result, batch_request),
            feature_names=tuple(features.columns),
            boolean_names=tuple(column.name for column in features if column.dtype == pl.Boolean),
        )

    def read_dataset(self, source: Source) -> Dataset:
        """Return the labeled rows. A column that was empty in the first batch may be absent."""
        read_result = self._read_batch(source)
        self.number_formats.check_batch(read_result, self.request)
        self._check_unspecified_columns(read_result)
        frame = read_result.frame
        columns = {column.name: column for column in frame}
        null_column = pl.Series([None]).new_from_index(0, frame.height)
        features = build_feature_frame(
            columns.get(name, null_column).alias(name) for name in self.feature_names
        )
        # The request parses Boolean columns as numbers.
        boolean_columns = [
            features[name].cast(pl.Boolean)
            for name in self.boolean_names
            if features[name].is_in([0, 1]).all()
        ]
        if boolean_columns:
            features = features.with_columns(boolean_columns)
        labels = frame[str(read_result.label)]
        diagnostics = read_result.diagnostics + self._report_new_columns(read_result)
        dataset = Dataset(features, labels, read_result, diagnostics, {}, {})
        return dataset.drop_unlabeled_rows()

    def _read_batch(self, source: Source) -> ReadResult:
        """Parse `source`, inferring the type of `integer_names` again to detect codes."""
        if not self.integer_names:
            return read_batch(source, self.request)
        integer_names = set(self.integer_names)
        column_specs = {
            name: spec
            for name, spec in self.request.column_specs.items()
            if name not in integer_names
        }
        inferred = None
        with suppress(InputError):  # the complete request reports it below
            inferred = read_batch(source, replace(self.request, column_specs=column_specs))
        dtypes = {} if inferred is None else dict(inferred.frame.schema)
        if inferred and all(dtypes.get(name, pl.Null).is_numeric() for name in integer_names):
            return inferred
        read_result = read_batch(source, self.request)
        # Strings that are all valid as numbers were inferred to be codes.
        for name, actual_name in match_names(self.integer_names, list(dtypes)).items():
            if inferred and dtypes[actual_name] == pl.String and read_result.frame[name].count():
                raise make_code_error(inferred, actual_name)
        return read_result

    def _check_unspecified_columns(self, read_result: ReadResult) -> None:
        """Raise `IncompleteSchemaError` if a column without a type has formatted numbers."""
        new_specs = {
            name: ColumnSpec("number")
            for name in self.feature_names
            if name not in self.request.column_specs and has_formatted_numbers(read_result, name)
        }
        if not new_specs:
            return
        input_schema = self.request.input_schema.copy()
        input_schema["percentages"] = [
            *input_schema.get("percentages", ()),
            *(name for name in read_result.input_schema["percentages"] if name in new_specs),
        ]
        column_specs = {**self.request.column_specs, **new_specs}
        request = replace(self.request, column_specs=column_specs, input_schema=input_schema)
        # With no proven separator, a later decimal comma revises the schema or is refused.
        formats = NumberFormats(
            {**self.number_formats.decimal_by_column, **dict.fromkeys(new_specs)}
        )
        raise IncompleteSchemaError(replace(self, request=request, number_formats=formats))

    def _report_new_columns(self, read_result: ReadResult) -> list[Diagnostic]:
        """Return a diagnostic for each column with values that the first batch did not have."""
        known_names = self.request.input_schema.get("columns", ())
        matched_names = set(match_names(known_names, read_result.frame.columns).values())
        details = {"source": read_result.description["source"]}
        return [
            Diagnostic("jobs.new_column", column.name, details)
            for column in read_result.frame
            if column.name not in matched_names and column.count()
        ]


@dataclass(frozen=True)
class ModelSchema(DatasetSchema):
    """The columns, types and categories of a fitted model. Later updates do not affect it.

    Attributes
    ----------
    feature_names
        The model's column names, or None if its columns match by position.
    kinds, feature_specs
        The kind and the parsing specification of each column.
    label_spec
        The known classes, if they are strings.
    is_labeled
        Whether to read the labels too.
    """

    feature_names: tuple[str, ...] | None
    kinds: tuple[str, ...]
    feature_specs: tuple[ColumnSpec, ...]
    label_spec: ColumnSpec | None
    is_labeled: bool

    @classmethod
    def from_model(
        cls, model: Model, target: str | None, *, labeled: bool, options: ReadOptions
    ) -> Self:
        """Return the schema of `model`. `target` defaults to the label column of training."""
        input_schema = model.metadata.input_schema
        kinds = tuple(model.get_column_kinds().values())
        categories: dict[int, tuple[str, ...]] = {}
        for likelihood, statistics in zip(model.likelihoods, model.statistics, strict=True):
            categories |= likelihood.get_categories(statistics)
        feature_specs = tuple(
            ColumnSpec(get_column_kind(kind).input_type, categories.get(column_index, ()))
            for column_index, kind in enumerate(kinds)
        )
        label_spec = None
        if model.classes.dtype.kind in "UO":
            class_names = tuple(str(get_exact_name(label)) for label in model.classes)
            label_spec = ColumnSpec("category", class_names)
        request = ReadRequest(
            options,
            label=(target or input_schema.get("label")) if labeled else None,
            column_specs=dict(zip(model.column_names or (), feature_specs, strict=False)),
            input_schema=input_schema,
            specified_only=True,
        )
        return cls(request, model.column_names, kinds, feature_specs, label_spec, labeled)

    def read_dataset(self, source: Source) -> Dataset:
        """Return the model's columns, and the labeled rows only if labels are read."""
        if self.feature_names is None:
            source = buffer_source(source)
            names, label = self._match_columns_by_position(source)
        else:
            names = list(self.feature_names)
            label = self.request.label
        if self.is_labeled and label is None:
            raise InputError("jobs.label_column_unknown")
        column_specs = dict(zip(names, self.feature_specs, strict=True))
        if label is not None and not label.isdecimal() and self.label_spec is not None:
            column_specs[label] = self.label_spec

        request = replace(self.request, label=label, column_specs=column_specs)
        read_result = read_batch(source, request)
        frame = read_result.frame
        labels = frame[read_result.label] if self.is_labeled and read_result.label else pl.Series()
        kinds = dict(zip(names, self.kinds, strict=True))
        dataset = Dataset(frame[names], labels, read_result, read_result.diagnostics, kinds, {})
        if not self.is_labeled:
            return dataset
        if labels.dtype.is_float():
            raise InputError("jobs.fractional_labels", source=dataset.source, column=labels.name)
        return dataset.drop_unlabeled_rows()

    def _match_columns_by_position(self, source: Source) -> tuple[list[str], str | None]:
        """Return the feature names and the label name in `source`."""
        read_result = read_batch(source, ReadRequest(self.request.options, self.request.label))
        columns = [column for column in read_result.frame if column.name != read_result.label]
        expected_count = len(self.kinds)
        if len(columns) > 1 and expected_count == 1 and _is_text_kind(self.kinds[0]):
            columns = _find_text_columns(columns)
        names = [column.name for column in columns]
        if self.is_labeled and read_result.label is None:
            raise InputError("jobs.label_column_unknown")
        if len(names) != expected_count:
            raise InputError(
                "jobs.column_count_mismatch",
                source=read_result.description["source"],
                expected_count=expected_count,
                column_count=len(names),
                columns=names,
            )
        return names, read_result.label if self.is_labeled else None


def read_dataset_for_model(
    model: Model,
    data: Source,
    target: str | None = None,
    *,
    labeled: bool = True,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
) -> Dataset:
    r"""Read a model's columns into memory, with the types and categories of its training data.

    Parameters
    ----------
    model : Model
        The fitted model.
    data : path or bytes
        One table, directory of texts or database.
    target : str, default=None
        The label column. By default, the one that the model was trained on.
    labeled : bool, default=True
        Whether to read the labels and drop the rows without one.
    options : ReadOptions, optional
        How to parse the input.

    Returns
    -------
    Dataset
        The features in the model's column order.

    Examples
    --------
    >>> from tallybayes.training.trainers import GaussianTrainer
    >>> model = GaussianTrainer().fit({"size": [1.0, 8.0]}, ["a", "b"])
    >>> read_dataset_for_model(model, b"id,size\n7,1.5\n", labeled=False).features.rows()
    [(1.5,)]
    """
    schema = ModelSchema.from_model(model, target, labeled=labeled, options=options)
    return schema.read_dataset(data)


def _is_text_kind(kind: str) -> bool:
    return get_column_kind(kind).input_type == "text"


def _find_text_columns(columns: list[pl.Series]) -> list[pl.Series]:
    """Return the most likely candidates for the input of a text model."""
    string_columns = [column for column in columns if column.dtype == pl.String]
    return (
        [column for column in string_columns if column.name.lower() == "text"]
        or [column for column in string_columns if is_free_text(column)]
        or string_columns
    )
