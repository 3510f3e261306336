"""The groups of rows that must not be split between training and testing."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from tallybayes.evaluation.splits import encode_groups
from tallybayes.jobs import Dataset
from tallybayes.kernels.jit import Array
from tallybayes.reporting.summary import EvaluationSummary
from tallybayes.tables.column_names import find_name


@dataclass(frozen=True)
class RowGrouping:
    """The user's groups, merged wherever they have a text in common.

    A duplicate of a training text would leak into the test rows. `group_ids` is None if each row is
    independent.
    """

    group_ids: Array | None
    group_column: str | None
    has_duplicate_texts: bool

    @classmethod
    def from_dataset(cls, dataset: Dataset, group_column: str | None) -> Self:
        """Group the rows of `dataset` by `group_column` and by their text columns."""
        row_count = dataset.features.height
        group_ids = None
        if group_column is not None:
            frame = dataset.read_result.frame
            column = frame[str(find_name(group_column, frame.columns))]
            if dataset.row_indices is not None:
                column = column[dataset.row_indices]
            group_ids = encode_groups(column, row_count)
        text_keys = _find_duplicate_texts(dataset)
        if text_keys is not None:
            text_ids = encode_groups(text_keys, row_count)
            group_ids = text_ids if group_ids is None else _merge_groups(group_ids, text_ids)
        return cls(group_ids, group_column, has_duplicate_texts=text_keys is not None)

    def annotate_method(self, method: EvaluationSummary) -> None:
        """Record in `method` what the rows are grouped by."""
        if self.group_column:
            method["group"] = self.group_column
        if self.has_duplicate_texts:
            method["joins_copies"] = True


def _find_duplicate_texts(dataset: Dataset) -> pl.Series | None:
    """Return a key for each row's texts, which is null if they are blank. None if none repeats."""
    text_columns = [name for name, kind in dataset.kinds.items() if kind == "text"]
    if not text_columns:
        return None
    texts = dataset.features.select(text_columns)
    is_blank = texts.select(pl.all_horizontal(pl.all().fill_null("") == "")).to_series()
    keys = texts.to_struct().rank("dense").set(is_blank, None)
    return keys if keys.drop_nulls().is_duplicated().any() else None


def _merge_groups(first_ids: Array, second_ids: Array) -> Array:
    """Return the connected components of the bipartite graph in which each row is an edge."""
    row_count = len(first_ids)
    edges = (first_ids, row_count + second_ids)
    adjacency = coo_array((np.ones(row_count), edges), shape=(2 * row_count, 2 * row_count))
    _, component_ids = connected_components(adjacency, directed=False)
    return encode_groups(component_ids[first_ids], row_count)
