"""Comparing new rows with the training columns of a model."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
lazy import polars as pl

from tallybayes.exceptions import CellError
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.registry import get_column_kind
from tallybayes.likelihoods.summary import (
    ColumnCounts,
    ColumnSummary,
    NumericSummary,
    ValueRange,
)
from tallybayes.model.model import Model
from tallybayes.model.priors import align_to_classes
from tallybayes.preprocessing.columns import is_missing, to_float_array, to_list
from tallybayes.preprocessing.input_table import InputTable, SparseTable

type ValueRanges = dict[int, tuple[float, float]]


def summarize_model(model: Model) -> dict[int, ColumnSummary]:
    """Return the summary of each column that has one, by ascending column index."""
    summaries: dict[int, ColumnSummary] = {}
    with model.lock:
        if not model.class_totals.any():
            return {}
        class_totals = np.vstack([model.class_totals[0], count_training_rows(model)])
        for likelihood, statistics in zip(model.likelihoods, model.statistics, strict=True):
            summaries |= likelihood.summarize_columns(statistics, class_totals)
        for column, bounds in model.metadata.value_ranges.items():
            summary = summaries.get(column, NumericSummary())
            if isinstance(summary, NumericSummary):
                summaries[column] = replace(summary, value_range=ValueRange(*bounds))
    return dict(sorted(summaries.items()))


def count_training_rows(model: Model) -> Array:
    """Return the row count of each class, without the weights that balance the classes."""
    weights, row_counts = model.class_totals
    if model.class_weight_factors is not None:
        row_counts = weights / align_to_classes(model.class_weight_factors, model.classes, 1.0)
    return np.asarray(row_counts)


def count_columns(
    summaries: Mapping[int, ColumnSummary], table: InputTable
) -> dict[int, ColumnCounts]:
    """Compare each summarized column of the prepared `table` with its summary."""
    counts = {}
    for column, summary in summaries.items():
        try:
            counts[column] = summary.count_values(table, column)
        except CellError as error:
            raise table.make_cell_error(error.reason, error.row, column) from None
    return counts


def compute_drift_frame(model: Model, X: Any) -> pl.DataFrame:
    """Return the PSI and the mismatch fractions of each column. Unknown values are null."""
    table = model.prepare_table(X)
    with model.lock:
        summaries = summarize_model(model)
        counts_by_column = count_columns(summaries, table)
    row_count = max(table.row_count, 1)
    rows: list[tuple[object, ...]] = []
    for column, name in enumerate(model.column_names or range(model.column_count)):
        if column in summaries:
            counts = counts_by_column[column]
            mismatch_counts = counts.unseen, counts.missing, counts.out_of_range
            psi = summaries[column].compute_psi(counts)
            rows.append((name, psi, *(count / row_count for count in mismatch_counts)))
        else:
            rows.append((name, None, None, _compute_missing_fraction(table, column), None))
    schema = {"column": pl.String if model.column_names else pl.Int64} | dict.fromkeys(
        ["psi", "unseen", "missing", "out_of_range"], pl.Float64
    )
    return pl.DataFrame(rows, schema, orient="row")


def record_value_ranges(model: Model, X: Any) -> None:
    """Store the exact range of each measured column of the training rows `X`."""
    columns = [
        column
        for column, kind in enumerate(model.get_column_kinds().values())
        if get_column_kind(kind).is_continuous or kind == "poisson"
    ]
    _set_value_ranges(model, _compute_value_ranges(model, X, columns))


def extend_value_ranges(model: Model, X: Any) -> None:
    """Extend the stored ranges to the added rows `X`."""
    ranges = dict(model.metadata.value_ranges)
    for column, (low, high) in _compute_value_ranges(model, X, ranges).items():
        ranges[column] = min(low, ranges[column][0]), max(high, ranges[column][1])
    _set_value_ranges(model, ranges)


def forget_value_ranges(model: Model, X: Any) -> None:
    """Delete each stored range that has a bound in the subtracted rows `X`."""
    ranges = dict(model.metadata.value_ranges)
    for column, (low, high) in _compute_value_ranges(model, X, ranges).items():
        if low <= ranges[column][0] or high >= ranges[column][1]:
            del ranges[column]
    _set_value_ranges(model, ranges)


def _set_value_ranges(model: Model, ranges: ValueRanges) -> None:
    model.metadata = replace(model.metadata, value_ranges=ranges)


def _compute_value_ranges(model: Model, X: Any, columns: Collection[int]) -> ValueRanges:
    if not columns:
        return {}
    table = model.prepare_table(X)
    ranges = {}
    for column in columns:
        values = to_float_array(table.get_column(column))
        low = float(np.fmin.reduce(values, initial=np.inf))
        high = float(np.fmax.reduce(values, initial=-np.inf))
        if low <= high:
            ranges[column] = low, high
    return ranges


def _compute_missing_fraction(table: InputTable, column: int) -> float | None:
    if isinstance(table, SparseTable):  # extracting each column would take quadratic time
        return None
    values = table.get_column(column)
    if table.is_numeric():
        missing_count = int(np.isnan(to_float_array(values)).sum())
    else:
        missing_count = sum(map(is_missing, to_list(values)))
    return float(missing_count / max(table.row_count, 1))
