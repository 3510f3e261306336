"""Deciding whether the rows of an input fit a model, from counts over all of its batches."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tallybayes.diagnostics import Diagnostic
from tallybayes.exceptions import InputError
from tallybayes.i18n import Message
from tallybayes.jobs.dataset import Dataset
from tallybayes.likelihoods.summary import (
    CategorySummary,
    ColumnCounts,
    ColumnSummary,
    TextSummary,
)
from tallybayes.model.drift import count_columns, count_training_rows, summarize_model
from tallybayes.model.model import Model
from tallybayes.preprocessing.input_table import InputTable

# A job stops if this fraction of a column's values mismatch, in at least this many rows.
_STOP_FRACTION = 0.9
_MIN_STOP_ROW_COUNT = 20
_MIN_STOP_VALUE_COUNT = 10
# Below this rate of unseen categories in training, each one is reported.
_MAX_RARE_RATE = 0.05
_MIN_REPORTED_FRACTION = 0.02
_MIN_MISSING_EXCESS = 0.2
# Where the training rate of missing values is unknown, only a nearly empty column is reported.
_DEFAULT_MISSING_RATE = 0.7
_MIN_REPORTED_PSI = 0.25
_SIGNIFICANCE_LEVEL = 1e-3
# A batch's texts are tokenized only if enough texts of a probe are blank or unseen.
_PROBE_ROW_COUNT = 256
_MIN_PROBE_FRACTION = 0.1
_DATE = re.compile(r"\d{4}[-/.年]\d\d?[-/.月]\d\d?.*|\d{4}-\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}.*")


class DriftMonitor:
    """Counts how batches differ from the used columns of a model, as it was at construction."""

    def __init__(self, model: Model, allow_drift: bool, *, is_updated: bool = False) -> None:
        used_columns = {
            column for likelihood in model.likelihoods for column in likelihood.get_used_columns()
        }
        self.counts: dict[int, ColumnCounts] = {}
        self._model = model
        self._allow_drift = allow_drift
        self._training_row_count = float(count_training_rows(model).sum())
        self._summaries = {
            column: summary.freeze() if is_updated else summary
            for column, summary in summarize_model(model).items()
            if column in used_columns
        }
        self._names: list[Any] = list(model.column_names or range(1, model.column_count + 1))

    def count_dataset(self, dataset: Dataset) -> dict[int, ColumnCounts]:
        """Return the counts of one batch, without adding them."""
        if not self._summaries or not dataset.features.shape[0]:
            return {}
        table = self._model.prepare_table(dataset.features)
        matching_counts = {
            column: ColumnCounts(table.row_count)
            for column, summary in self._summaries.items()
            if isinstance(summary, TextSummary) and _probe_matches(summary, table, column)
        }
        summaries = {
            column: summary
            for column, summary in self._summaries.items()
            if column not in matching_counts
        }
        with dataset.add_error_location():
            return count_columns(summaries, table) | matching_counts

    def add_dataset(self, dataset: Dataset) -> None:
        """Count one batch."""
        self.add_counts(self.count_dataset(dataset))

    def add_counts(self, counts: Mapping[int, ColumnCounts]) -> None:
        """Add a result of `count_dataset`."""
        self.counts = add_column_counts(self.counts, counts)

    def check_counts(self) -> list[Diagnostic]:
        """Return the findings about all batches so far, or raise `InputError` for severe drift."""
        diagnostics = []
        severe_diagnostics = []
        for column, counts in sorted(self.counts.items()):
            summary = self._summaries[column]
            name = str(self._names[column])
            rate = summary.estimate_mismatch_rate(self._training_row_count)
            is_severe = _is_severe(counts, rate) and not _holds_dates(summary, counts)
            if is_severe or _is_mismatch_reported(summary, counts, rate):
                diagnostics.append(_describe_mismatch(name, summary, counts))
                severe_diagnostics += diagnostics[-1:] * is_severe
            elif not counts.unseen:  # expected unseen categories would inflate the PSI
                diagnostics += self._check_distribution(name, summary, counts)
            diagnostics += self._check_missing_values(name, summary, counts)
        if severe_diagnostics and not self._allow_drift:
            first, *others = severe_diagnostics
            evidence = first.message
            if others:
                names = [diagnostic.column for diagnostic in others]
                evidence = Message("drift.other_columns", evidence=evidence, columns=names)
            raise InputError("drift.stopped", evidence=evidence)
        return diagnostics

    def _check_distribution(
        self, name: str, summary: ColumnSummary, counts: ColumnCounts
    ) -> list[Diagnostic]:
        psi = summary.compute_psi(counts)
        if psi is None or counts.present < _MIN_STOP_ROW_COUNT or not summary.present_count:
            return []
        # Without drift, the PSI is chi-squared times the sum of the inverse sample sizes.
        degrees = max(len(summary.histogram) - 1, 1)
        log_level = -math.log(_SIGNIFICANCE_LEVEL)
        chi_squared_bound = degrees + 2 * math.sqrt(degrees * log_level) + 2 * log_level
        noise = chi_squared_bound * (1 / counts.present + 1 / summary.present_count)
        if psi <= _MIN_REPORTED_PSI + noise:
            return []
        return [Diagnostic("drift.shifted", name, {"psi": psi, "rows": counts.present})]

    def _check_missing_values(
        self, name: str, summary: ColumnSummary, counts: ColumnCounts
    ) -> list[Diagnostic]:
        rate = _DEFAULT_MISSING_RATE
        if summary.present_count is not None:
            rate = max(1 - summary.present_count / self._training_row_count, 0.0)
        is_empty = counts.rows > 1 and not counts.present and rate <= _DEFAULT_MISSING_RATE
        is_sparser = (
            counts.missing > 2
            and counts.missing / counts.rows >= rate + _MIN_MISSING_EXCESS
            and _is_significant(counts.missing, counts.rows, rate + 1 / self._training_row_count)
        )
        if not (is_empty or is_sparser):
            return []
        details = {"count": counts.missing, "rows": counts.rows}
        return [Diagnostic("drift.missing_values", name, details)]


def add_column_counts(
    first: Mapping[int, ColumnCounts], second: Mapping[int, ColumnCounts]
) -> dict[int, ColumnCounts]:
    """Return the sum of the counts of two batches."""
    sums = {column: first[column] + counts for column, counts in second.items() if column in first}
    return {**first, **second, **sums}


def _probe_matches(summary: TextSummary, table: InputTable, column: int) -> bool:
    if table.row_count < 2 * _PROBE_ROW_COUNT:
        return False
    row_indices = np.linspace(0, table.row_count - 1, _PROBE_ROW_COUNT).astype(np.intp)
    counts = summary.count_values(table.take_rows(row_indices), column)
    return counts.missing + counts.unseen < _MIN_PROBE_FRACTION * counts.rows


def _holds_dates(summary: ColumnSummary, counts: ColumnCounts) -> bool:
    """Return whether the old and the new categories are dates, which are expected to move on."""
    if not isinstance(summary, CategorySummary):
        return False
    return all(map(_DATE.fullmatch, [*counts.examples, *summary.cells]))


def _is_significant(count: int, total: int, rate: float) -> bool:
    """Return whether `count` of `total` is well above `rate`, by the Chernoff bound too."""
    fraction = count / max(total, 1)
    if rate >= 1 or fraction <= max(min(3 * rate, (1 + rate) / 2), _MIN_REPORTED_FRACTION):
        return False
    divergence = fraction * math.log(fraction / max(rate, 1e-12))
    if fraction < 1:
        divergence += (1 - fraction) * math.log((1 - fraction) / (1 - rate))
    return total * divergence > -math.log(_SIGNIFICANCE_LEVEL)


def _is_severe(counts: ColumnCounts, rate: float) -> bool:
    mismatch_count = counts.unseen + counts.out_of_range
    return (
        counts.rows >= _MIN_STOP_ROW_COUNT
        and mismatch_count >= max(_STOP_FRACTION * counts.present, _MIN_STOP_VALUE_COUNT)
        and rate < (1 + _STOP_FRACTION) / 3
        and _is_significant(mismatch_count, counts.present, rate)
    )


def _is_mismatch_reported(summary: ColumnSummary, counts: ColumnCounts, rate: float) -> bool:
    if counts.unseen and rate < _MAX_RARE_RATE:
        return True
    value_range = summary.value_range
    if value_range and counts.distant > value_range.excluded_fraction * counts.present:
        return True
    return _is_significant(counts.unseen + counts.out_of_range, counts.present, rate)


def _describe_mismatch(name: str, summary: ColumnSummary, counts: ColumnCounts) -> Diagnostic:
    details: dict[str, Any] = {
        "count": counts.unseen + counts.out_of_range,
        "rows": counts.present,
        "examples": list(counts.examples),
    }
    if (value_range := summary.value_range) and counts.out_of_range >= counts.unseen:
        bounds = {"low": f"{value_range.low:.6g}", "high": f"{value_range.high:.6g}"}
        diagnostic = Diagnostic("drift.out_of_range.exact", name, details, bounds)
        if value_range.excluded_fraction:
            return replace(diagnostic, key="drift.out_of_range.estimated")
        return diagnostic
    if isinstance(summary, TextSummary):
        return Diagnostic("drift.unseen.texts", name, details)
    return Diagnostic("drift.unseen.categories", name, details)
