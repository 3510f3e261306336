"""`Dataset`: a parsed table as features and labels, with the locations of its rows."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

import polars as pl

from tallybayes.data_checks.labels import is_continuous_target
from tallybayes.data_checks.sample import DataSample
from tallybayes.data_checks.screening import screen_columns
from tallybayes.diagnostics import Diagnostic
from tallybayes.exceptions import CellError, InputError, suggest_name
from tallybayes.i18n import Parameter
from tallybayes.jobs.config import TrainingConfig
from tallybayes.preprocessing.column_types import infer_column_type
from tallybayes.preprocessing.inputs import to_narwhals_series
from tallybayes.tables import (
    DEFAULT_READ_OPTIONS,
    ReadOptions,
    ReadResult,
    RowLocation,
    Source,
    SourceLocation,
    read_batch,
)
from tallybayes.tables.column_names import find_name, match_names


@dataclass(frozen=True)
class Dataset:
    """The rows and columns of a table that a model uses.

    Attributes
    ----------
    features : polars.DataFrame
        The feature columns.
    labels : polars.Series
        The labels. It is empty for data that was read without labels.
    read_result : ReadResult
        The parsed table, with all its rows and columns.
    diagnostics : list of Diagnostic
        The findings about the data.
    kinds : dict of str to str
        The kind of each feature. It is inferred from all rows, so that all folds agree.
    user_kinds : mapping of str to str
        The kinds that the user specified.
    row_indices : polars.Series or None
        The index of each row in `read_result`, or None if no row was dropped.
    """

    features: pl.DataFrame
    labels: pl.Series
    read_result: ReadResult
    diagnostics: list[Diagnostic]
    kinds: dict[str, str]
    user_kinds: Mapping[str, str]
    row_indices: pl.Series | None = None

    @property
    def source(self) -> str:
        """The name of the input, as messages show it."""
        return str(self.read_result.description["source"])

    @property
    def weights(self) -> None:
        """None, because files provide no sample weights."""
        return None

    def get_row_location(self, row_index: int) -> RowLocation:
        """Return the location in the input of the row `row_index` of `features`."""
        if self.row_indices is not None:
            row_index = self.row_indices[row_index]
        return self.read_result.get_row_location(row_index)

    @contextmanager
    def add_error_location(self) -> Iterator[None]:
        """Convert a `CellError` in `features` to an error that names the file, column and row."""
        try:
            yield
        except CellError as error:
            column = error.column
            name = column if isinstance(column, str) else self.features.columns[column]
            row = self.get_row_location(error.row)
            location = SourceLocation(self.source, column=name, row=row)
            raise location.make_error(error.reason) from None

    def require_label(self) -> None:
        """Raise `InputError` if the label column is neither specified nor implied by the format."""
        if self.read_result.label is None:
            columns = self.read_result.frame.columns
            raise InputError("jobs.target_required", source=self.source, columns=columns)

    def take_first_rows(self, row_count: int) -> Dataset:
        """Return the first `row_count` rows."""
        features = self.features.head(row_count)
        return replace(self, features=features, labels=self.labels.head(row_count))

    def drop_unlabeled_rows(self) -> Dataset:
        """Return the labeled rows, with a diagnostic that counts the others."""
        labels = self.labels
        unlabeled_count = labels.null_count()
        if unlabeled_count == len(labels) and not self.read_result.is_chunk:
            raise InputError("jobs.no_labels", source=self.source, column=labels.name)
        if not unlabeled_count:
            return self
        is_labeled = labels.is_not_null()
        first_location = self.get_row_location(labels.is_null().arg_true()[0])
        diagnostic = Diagnostic(
            "jobs.unlabelled",
            labels.name,
            details={"count": unlabeled_count},
            values={"location": first_location.to_message()},
        )
        return replace(
            self,
            features=self.features.filter(is_labeled) if self.features.width else self.features,
            labels=labels.drop_nulls(),
            diagnostics=[*self.diagnostics, diagnostic],
            row_indices=is_labeled.arg_true(),
        )


def read_dataset(
    data: Source,
    target: str | None = None,
    *,
    drop: Collection[str] = (),
    keep: Collection[str] = (),
    kinds: Mapping[str, str] | None = None,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
) -> Dataset:
    r"""Read training data into memory, without unlabeled rows and uninformative columns.

    Parameters
    ----------
    data : path or bytes
        One table, directory of texts or database.
    target, drop, keep, kinds, options
        As in `train`.

    Returns
    -------
    Dataset
        The features and labels, with diagnostics about what was dropped.

    Examples
    --------
    >>> read_dataset(b"size,unit,y\n1.5,cm,a\n1.1,cm,a\n8.5,cm,b\n", "y").kinds
    {'size': 'gaussian'}
    """
    config = TrainingConfig(target, drop=drop, kinds=kinds, options=options)
    return prepare_training_dataset(read_columns(data, config), keep)


def read_columns(data: Source, config: TrainingConfig) -> Dataset:
    """Read all rows and all columns that are not in `config.drop`, and infer their kinds."""
    return build_dataset(read_batch(data, config.build_read_request()), config)


def build_dataset(read_result: ReadResult, config: TrainingConfig) -> Dataset:
    """Split a parsed table into labels and the columns not in `config.drop`, and infer kinds."""
    frame = read_result.frame
    excluded_names = _resolve_column_names(config.drop, read_result) | {read_result.label}
    features = build_feature_frame(column for column in frame if column.name not in excluded_names)
    labels = pl.Series() if read_result.label is None else frame[read_result.label]
    specified_kinds = config.parse_kinds()
    user_kinds = {
        actual_name: specified_kinds[name]
        for name, actual_name in match_names(specified_kinds, features.columns).items()
    }
    kinds = _infer_kinds(features, user_kinds)
    return Dataset(features, labels, read_result, list(read_result.diagnostics), kinds, user_kinds)


def prepare_training_dataset(dataset: Dataset, keep: Collection[str]) -> Dataset:
    """Validate the labels, and drop unlabeled rows and uninformative columns not in `keep`."""
    dataset.require_label()
    dataset = dataset.drop_unlabeled_rows()
    _check_labels(dataset.labels, dataset.source)
    dataset = drop_uninformative_columns(dataset, keep)
    if not dataset.features.width:
        raise InputError("jobs.no_features", source=dataset.source, column=dataset.labels.name)
    return dataset


def build_feature_frame(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Return `columns` as a frame. Temporal columns become strings, as no model supports them."""
    return pl.DataFrame(
        [column.cast(pl.String) if column.dtype.is_temporal() else column for column in columns]
    )


def drop_uninformative_columns(dataset: Dataset, keep: Collection[str]) -> Dataset:
    """Drop identifiers, constants and similar columns, unless in `keep` or given a kind."""
    protected_names = _resolve_column_names(keep, dataset.read_result) | set(dataset.user_kinds)
    features = dataset.features
    if not features.width:
        return dataset
    labels = dataset.labels if len(dataset.labels) else pl.repeat(0, features.height, eager=True)
    sample = DataSample.from_frame(features, labels, dataset.kinds)
    findings = screen_columns(sample, features, labels, protected_names)
    dropped_names = get_dropped_columns(findings)

    features = pl.DataFrame([column for column in features if column.name not in dropped_names])
    kinds = {name: kind for name, kind in dataset.kinds.items() if name not in dropped_names}
    if len(kinds) == 1:  # short strings are more likely text if they are the only column
        kinds = _infer_kinds(features, dataset.user_kinds)
    diagnostics = [
        diagnostic for diagnostic in dataset.diagnostics if diagnostic.column not in dropped_names
    ]
    return replace(dataset, features=features, kinds=kinds, diagnostics=diagnostics + findings)


def get_dropped_columns(findings: Iterable[Diagnostic]) -> set[str]:
    """Return the columns that the screening `findings` exclude."""
    return {name for finding in findings for name in finding.details["left_out"]}


def _check_labels(labels: pl.Series, source: str) -> None:
    if labels.is_empty():
        raise InputError("jobs.no_labels", source=source, column=labels.name)
    if is_continuous_target(labels):
        raise InputError(
            "jobs.continuous_labels",
            source=source,
            column=labels.name,
            examples=labels.head(3).to_list(),
            parameter=Parameter("kinds", {labels.name: "category"}),
        )
    if (labels == labels[0]).all():
        raise InputError("jobs.single_class", source=source, column=labels.name, label=labels[0])


def _infer_kinds(features: pl.DataFrame, user_kinds: Mapping[str, str]) -> dict[str, str]:
    is_only_column = features.width == 1
    return {
        column.name: user_kinds.get(column.name)
        or infer_column_type(to_narwhals_series(column), is_only_column=is_only_column)
        for column in features
    }


def _resolve_column_names(names: Iterable[str], read_result: ReadResult) -> set[str]:
    """Return the columns that `names` denote, by name or by position."""
    column_names = read_result.frame.columns
    resolved_names = set()
    for name in names:
        resolved_name = find_name(name, column_names)
        if resolved_name is None:
            raise InputError(
                "jobs.unknown_column",
                source=read_result.description["source"],
                name=name,
                suggestion=suggest_name(name, column_names),
            )
        resolved_names.add(resolved_name)
    return resolved_names
