"""A deterministic sample of rows, and the predictive power of a single column in it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from tallybayes.kernels.jit import Array
from tallybayes.preprocessing.encoding import factorize
from tallybayes.preprocessing.inputs import to_narwhals_series

_MIN_SAMPLE_ROWS = 300
_MAX_SAMPLE_ROWS = 2000
_MAX_SAMPLE_CELLS = 500_000
_MAX_UNBINNED_CODE = 20
_ROWS_PER_BIN = 5


@dataclass(frozen=True)
class DataSample:
    """Sampled features and labels, with the kind of each feature."""

    features: pl.DataFrame
    labels: pl.Series
    kinds: Mapping[str, str]

    @classmethod
    def from_frame(
        cls, features: pl.DataFrame, labels: pl.Series, kinds: Mapping[str, str]
    ) -> Self:
        """Take the rows of `sample_row_indices`."""
        row_indices = sample_row_indices(len(labels), features.width)
        if len(row_indices) == len(labels):
            return cls(features, labels, kinds)
        return cls(features[row_indices], labels[row_indices], kinds)

    @cached_property
    def class_indices(self) -> Array:
        """The class index of each row."""
        return encode_series(self.labels)

    def compute_error_reduction(self, column_name: str) -> float:
        """Return the fraction of the majority-class classifier's errors that one column removes.

        Each row is predicted as the most frequent class among the other rows in its bin.
        """
        class_sizes = np.bincount(self.class_indices)
        class_count = len(class_sizes)
        bin_indices = _bin_column(self.features[column_name]).astype(np.int64)
        cell_ids, counts = np.unique(
            bin_indices * class_count + self.class_indices, return_counts=True
        )
        # Sort the non-empty (bin, class) cells by bin, and then by decreasing count.
        order = np.lexsort((-counts, cell_ids // class_count))
        cell_bins, cell_classes = np.divmod(cell_ids[order], class_count)
        counts = counts[order]
        is_first_in_bin = np.append(True, np.diff(cell_bins) > 0)
        is_last_in_bin = np.append(is_first_in_bin[1:], True)
        next_counts = np.where(is_last_in_bin, 0, np.roll(counts, -1))
        leave_one_out_margins = counts - 1 - next_counts
        # A tie, or a row that is alone in its bin, is predicted as the majority class.
        wins_tie = (leave_one_out_margins == 0) & (cell_classes == class_sizes.argmax())
        is_correct = is_first_in_bin & ((leave_one_out_margins > 0) | wins_tie)
        baseline_error_count = max(len(self.class_indices) - class_sizes.max(), 1)
        return float((counts[is_correct].sum() - class_sizes.max()) / baseline_error_count)


def _bin_column(column: pl.Series) -> Array:
    """Return each row's bin: its value, or its quantile if the column is continuous."""
    codes = encode_series(column)
    if not column.dtype.is_numeric() or codes.max() <= _MAX_UNBINNED_CODE:
        return codes
    ranks: Array = column.rank("min").fill_null(len(column) + _ROWS_PER_BIN).to_numpy()
    return ranks // _ROWS_PER_BIN


def sample_row_indices(row_count: int, column_count: int) -> Array:
    """Return sorted random row indices that depend only on the shape of the table."""
    sample_size = max(_MIN_SAMPLE_ROWS, min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // column_count))
    if sample_size >= row_count:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(0).choice(row_count, sample_size, replace=False))


def encode_series(column: pl.Series) -> Array:
    """Return an integer code for each row. Null has a code of its own."""
    _, codes = factorize(to_narwhals_series(column))
    return codes
