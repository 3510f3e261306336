"""Log-odds contributions as numeric arrays, before any column name or value is looked up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.base import Predictor
from tallybayes.likelihoods.contributions import (
    ZEROS_LABEL,
    ColumnContributions,
    Contributions,
    SparseContributions,
    get_column_subjects,
)
from tallybayes.preprocessing.input_table import InputTable, SparseTable


class ContributionBlock(NamedTuple):
    """One array of contributions, and the model column indices of its likelihood."""

    columns: Sequence[int]
    contributions: Contributions

    def slice_rows(self, start: int, stop: int) -> ContributionBlock:
        """Return the contributions of rows `start` to `stop`, exclusive."""
        source = self.contributions
        sliced: Contributions
        if isinstance(source, ColumnContributions):
            sliced = source._replace(
                log_odds=source.log_odds[start:stop],
                cell_status=None if source.cell_status is None else source.cell_status[start:stop],
            )
        else:
            entry_slice = slice(source.indptr[start], source.indptr[stop])
            sliced = source._replace(
                indptr=source.indptr[start : stop + 1] - source.indptr[start],
                indices=source.indices[entry_slice],
                log_odds=source.log_odds[entry_slice],
                values=None if source.values is None else source.values[entry_slice],
            )
        return ContributionBlock(self.columns, sliced)


def compute_contribution_blocks(
    predictor: Predictor,
    columns: Sequence[int],
    table: InputTable,
    first_indices: Array,
    second_indices: Array,
) -> list[ContributionBlock]:
    """Return one likelihood's contributions to the log-odds between two classes per row.

    `table` has all of the model's columns, and `columns` selects those of the likelihood.
    """
    subtable = table.subset_columns(columns)
    results: list[Contributions] = []
    for contributions in predictor.compute_contributions(subtable, first_indices, second_indices):
        if (
            isinstance(subtable, SparseTable)
            and isinstance(contributions, ColumnContributions)
            and len(contributions.subjects) == len(columns)
            and contributions.subjects == get_column_subjects(len(columns))
        ):
            results += _merge_implicit_zeros(contributions, subtable)
        else:
            results.append(contributions)
    return [ContributionBlock(columns, contributions) for contributions in results]


def compute_log_likelihoods(predictor: Predictor, table: InputTable, class_count: int) -> Array:
    """Return the predictor's scores, of shape (row_count, class_count).

    `table` has only the columns of the predictor's likelihood.
    """
    scores = np.zeros((table.row_count, class_count))
    predictor.add_scores(table, scores)
    return scores


def _merge_implicit_zeros(dense: ColumnContributions, table: SparseTable) -> list[Contributions]:
    """Keep the contributions of stored entries, and sum the others into one per row."""
    matrix = table.sum_duplicates().to_csr()
    row_indices = np.arange(table.row_count).repeat(np.diff(matrix.indptr))
    stored = SparseContributions(
        column=None,
        indptr=matrix.indptr,
        indices=matrix.indices,
        log_odds=dense.log_odds[row_indices, matrix.indices],
        values=matrix.data,
    )
    dense.log_odds[row_indices, matrix.indices] = 0
    with np.errstate(invalid="ignore"):
        zero_totals = dense.log_odds.sum(axis=1, keepdims=True)
    zero_totals[np.isnan(zero_totals)] = 0
    return [stored, ColumnContributions([ZEROS_LABEL], zero_totals)]
