"""A semi-naive model's conditional probability tables, for the summary and probabilities.csv."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from tallybayes.explanation.frames import format_column_name, to_string_series
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.description import ConditionalTable
from tallybayes.model.model import Model
from tallybayes.reporting.summary import (
    ConditionalProbabilityRow,
    ConditionalProbabilitySummary,
    Label,
)

_MAX_LISTED_COUNT = 60
_MAX_WRITTEN_COUNT = 100_000


@dataclass(frozen=True)
class ConditionalProbabilities:
    """The observed combinations of a column's value with those of its parents.

    Entries of `table` with fewer than `min_row_count` rows are not disclosed. `column_names` are
    those of the table's likelihood.
    """

    table: ConditionalTable
    column_names: list[str]
    classes: list[Label]
    min_row_count: int

    @classmethod
    def from_model(cls, model: Model, min_row_count: int) -> Self | None:
        """Return the tables of `model`, or None if no column has a parent other than the class."""
        for likelihood, predictor in zip(model.likelihoods, model.get_predictors(), strict=True):
            if table := predictor.get_conditional_table():
                names = [format_column_name(model.column_names, i) for i in likelihood.columns]
                return cls(table, names, model.classes.tolist(), min_row_count)
        return None

    def summarize_entries(self, leading_columns: Sequence[str]) -> ConditionalProbabilitySummary:
        """Return the entries that fit on a page, starting with those of `leading_columns`."""
        entry_indices = self._select_entries(_MAX_LISTED_COUNT, leading_columns)
        return ConditionalProbabilitySummary(
            lines=[self._describe_entry(entry_index) for entry_index in entry_indices],
            count=len(self.table.members),
            written=len(self._select_entries(_MAX_WRITTEN_COUNT)),
        )

    def to_frame(self) -> pl.DataFrame:
        """Return the probabilities, with the numerator and denominator counts of each."""
        table = self.table
        entry_indices = self._select_entries(_MAX_WRITTEN_COUNT)
        members = table.members[entry_indices]
        codes = table.codes[entry_indices]
        cardinalities = np.array([len(categories) for categories in table.categories])
        start_offsets = np.cumsum([0, *cardinalities])
        # The padding, -1, selects the trailing None of both.
        names = to_string_series([*self.column_names, None])
        categories = to_string_series(
            [*(name for names in table.categories for name in names), None]
        )

        columns: dict[str, pl.Series | Array] = {}
        for position, column_indices in enumerate(members.T):
            name_key = f"parent_{position}" if position else "column"
            value_key = f"value_{position}" if position else "value"
            columns[name_key] = names.gather(column_indices)
            columns[value_key] = categories.gather(
                start_offsets[column_indices] + codes[:, position]
            )
        columns["levels"] = cardinalities[members[:, 0]]
        matrices = {
            "p": np.exp(table.log_probs[entry_indices]),
            "n": table.counts[entry_indices],
            "of": table.totals[entry_indices],
        }
        for prefix, matrix in matrices.items():
            for class_index, label in enumerate(self.classes):
                columns[f"{prefix}_{label}"] = matrix[:, class_index]
        return pl.DataFrame(columns)

    def _describe_entry(self, entry_index: int) -> ConditionalProbabilityRow:
        table = self.table
        members = zip(table.members[entry_index], table.codes[entry_index], strict=True)
        (column, category), *parents = (
            (self.column_names[column_index], table.categories[column_index][code])
            for column_index, code in members
            if column_index >= 0
        )
        return ConditionalProbabilityRow(
            column=column,
            level=category,
            given=parents,
            rows=float(table.counts[entry_index].sum()),
            values=np.exp(table.log_probs[entry_index]).tolist(),
        )

    def _select_entries(self, max_count: int, leading_columns: Sequence[str] = ()) -> Array:
        """Return the indices of the most frequent entries, sorted by column.

        The selection is round-robin over the columns, so that each one is represented.
        """
        ordered_names = dict.fromkeys([*leading_columns, *self.column_names])
        rank_by_name = {name: rank for rank, name in enumerate(ordered_names)}
        ranks = np.array([rank_by_name[name] for name in self.column_names])
        column_ranks = ranks[self.table.members[:, 0]]
        row_counts = self.table.counts.sum(axis=1)

        indices = np.flatnonzero(row_counts >= self.min_row_count)
        indices = indices[np.lexsort((-row_counts[indices], column_ranks[indices]))]
        column_starts = np.searchsorted(column_ranks[indices], column_ranks[indices])
        rank_within_column = np.arange(len(indices)) - column_starts
        indices = indices[np.argsort(rank_within_column, kind="stable")[:max_count]]
        return indices[np.lexsort((indices, column_ranks[indices]))]
