"""Summaries of training columns, derived from sufficient statistics, to compare new rows with.

All counts are in rows. Nothing here is stored, so a summary follows every update of its model.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Self

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.arithmetic import invert_positive
from tallybayes.preprocessing.category_index import CategoryIndex
from tallybayes.preprocessing.columns import is_missing, to_float_array
from tallybayes.preprocessing.encoding import factorize_categories, find_category_code
from tallybayes.preprocessing.input_table import InputTable
from tallybayes.preprocessing.power_transform import PowerTransform
from tallybayes.preprocessing.text.term_rows import encode_texts
from tallybayes.preprocessing.text.tokenizer import Tokenizer
from tallybayes.preprocessing.text.vocabulary import Vocabulary

_PSI_BIN_COUNT = 10
_MAX_EXAMPLE_COUNT = 3
_RANGE_IN_STANDARD_DEVIATIONS = 5
# A positive value this many times below the smallest one suggests another unit.
_UNIT_RATIO = 10
# A vocabulary of n texts is assumed to miss all terms of a new text at this rate, divided by n.
_UNSEEN_TEXT_FACTOR = 10


@dataclass(frozen=True)
class ColumnCounts:
    """How the rows of new data compare with a summary. The counts of batches add.

    `distant` counts the values that are far out of range. `histogram` has the summary's cells, and
    `total` is the sum of the values. `examples` holds a few unseen or out-of-range values.
    """

    rows: int = 0
    missing: int = 0
    unseen: int = 0
    out_of_range: int = 0
    distant: int = 0
    total: float = 0.0
    histogram: Array | int = 0
    examples: tuple[str, ...] = ()

    @property
    def present(self) -> int:
        """The number of values that are not missing."""
        return self.rows - self.missing

    def __add__(self, other: Self) -> Self:
        sums = {
            item.name: getattr(self, item.name) + getattr(other, item.name) for item in fields(self)
        }
        sums["examples"] = tuple(dict.fromkeys(sums["examples"]))[:_MAX_EXAMPLE_COUNT]
        return type(self)(**sums)


@dataclass(frozen=True)
class ValueRange:
    """The interval of a column's training values.

    An estimated interval can exclude up to `excluded_fraction` of them. An exact one excludes none.
    """

    low: float
    high: float
    excluded_fraction: float = 0.0

    def widen(self) -> tuple[float, float]:
        """Return the bounds beyond which a value is far out of range.

        >>> ValueRange(10.0, 30.0).widen(), ValueRange(0.0, 1.0).widen()
        ((1.0, 50.0), (-1.0, 2.0))
        """
        width = self.high - self.low
        if not np.isfinite(width):
            width = 0.0
        low = max(self.low - width, self.low / _UNIT_RATIO) if self.low > 0 else self.low - width
        return low, self.high + width


@dataclass(frozen=True, kw_only=True)
class ColumnSummary(ABC):
    """The distribution of one training column over all classes.

    `present_count` is the number of values that were not missing, or None if it is unknown.
    `histogram` holds the row count of each cell, and may be empty. A column of numbers may
    have a `value_range`.
    """

    present_count: float | None = None
    histogram: Array = field(default_factory=lambda: np.zeros(0))
    value_range: ValueRange | None = None

    @abstractmethod
    def count_values(self, table: InputTable, column_index: int, /) -> ColumnCounts:
        """Compare one column of `table` with the summary."""

    @abstractmethod
    def estimate_mismatch_rate(self, row_count: float, /) -> float:
        """Return the expected fraction of unseen or out-of-range values in data without drift."""

    def compute_psi(self, counts: ColumnCounts) -> float | None:
        """Return the population stability index of the non-missing values, if it is defined."""
        if not self.histogram.any() or not np.any(counts.histogram):
            return None
        expected = self.histogram / self.histogram.sum()
        actual = counts.histogram / np.sum(counts.histogram)
        # An empty cell counts as half a row, or as the other sample's fraction if that is smaller.
        expected = np.where(expected > 0, expected, np.minimum(actual, 0.5 / self.histogram.sum()))
        actual = np.where(actual > 0, actual, np.minimum(expected, 0.5 / counts.present))
        is_used = expected > 0
        return float((actual - expected)[is_used] @ np.log(actual[is_used] / expected[is_used]))

    def freeze(self) -> Self:
        """Return a summary that later updates of the model do not change."""
        return self


@dataclass(frozen=True, kw_only=True)
class NumericSummary(ColumnSummary):
    """A histogram whose bins include their upper edge, or else a mean and a variance.

    The moments are those of the values after `transform`.
    """

    edges: Sequence[float] = ()
    mean: float = 0.0
    variance: float = 0.0
    transform: PowerTransform | None = None

    @classmethod
    def from_bins(cls, edges: Sequence[float] | Array, bin_counts: Array) -> Self:
        """Merge the bins into deciles, and estimate the range from the outer edges."""
        total = float(bin_counts.sum())
        if not total:
            return cls(present_count=0.0)
        edge_array = np.asarray(edges, np.float64)
        cumulative = np.cumsum(bin_counts)
        cuts = np.arange(len(edge_array))
        if len(cuts) >= _PSI_BIN_COUNT:
            targets = np.arange(1, _PSI_BIN_COUNT) * total / _PSI_BIN_COUNT
            cuts = np.unique(np.searchsorted(cumulative, targets).clip(max=len(cuts) - 1))
        summary = cls(
            present_count=total,
            edges=edge_array[cuts].tolist(),
            histogram=np.diff([0.0, *cumulative[cuts], cumulative[-1]]),
        )
        return summary.with_estimated_range(edge_array, bin_counts[[0, -1]].sum() / total)

    @classmethod
    def from_moments(
        cls, row_counts: Array, means: Array, variances: Array, transform: PowerTransform | None
    ) -> Self:
        """Pool the moments of the classes. Chebyshev's inequality bounds the range."""
        total = float(row_counts.sum())
        if not total:
            return cls(present_count=0.0)
        mean = float(row_counts @ means) / total
        variance = float(row_counts @ (variances + (means - mean) ** 2)) / total
        if not variances.any() and np.ptp(means[row_counts > 0]) == 0:
            return cls(present_count=total)  # a constant column does not affect the scores
        deviations = np.sqrt(variances if variances.any() else np.full_like(means, variance))
        margins = _RANGE_IN_STANDARD_DEVIATIONS * deviations
        low = float((means - margins)[row_counts > 0].min())
        high = float((means + margins)[row_counts > 0].max())
        if transform is not None:
            low = _invert_transform(transform, low)
            high = _invert_transform(transform, high)
        return cls(
            present_count=total,
            mean=mean,
            variance=variance,
            transform=transform,
            value_range=ValueRange(low, high, _RANGE_IN_STANDARD_DEVIATIONS**-2),
        )

    def with_estimated_range(self, edges: Array, outer_fraction: float) -> Self:
        """Extend the span of `edges`, whose two outer bins hold `outer_fraction` of the values."""
        if len(edges) < 2:
            return self
        low, high = ValueRange(float(edges[0]), float(edges[-1])).widen()
        if edges[0] <= edges[1] - edges[0]:  # the first bin may reach zero
            low = float(2 * edges[0] - edges[-1])
        return replace(self, value_range=ValueRange(low, high, max(float(outer_fraction), 0.01)))

    def count_values(self, table: InputTable, column_index: int) -> ColumnCounts:
        """Count the missing and out-of-range values, and fill the histogram."""
        values = to_float_array(table.get_column(column_index))
        if (is_nan := np.isnan(values)).any():
            values = values[~is_nan]
        counts = ColumnCounts(table.row_count, missing=table.row_count - len(values))
        if len(self.histogram):
            cumulative = [np.count_nonzero(values <= edge) for edge in self.edges]
            counts = replace(counts, histogram=np.diff([0, *cumulative, len(values)]))
        elif self.variance:
            with np.errstate(all="ignore"):
                transformed = values if self.transform is None else self.transform.apply(values)
                counts = replace(counts, total=float(np.sum(transformed - self.mean)))
        if self.value_range is None:
            return counts
        outside = values[(values < self.value_range.low) | (values > self.value_range.high)]
        low, high = self.value_range.widen()
        distant = outside[(outside < low) | (outside > high)]
        examples = (distant if len(distant) else outside)[:_MAX_EXAMPLE_COUNT]
        return replace(
            counts,
            out_of_range=len(outside),
            distant=len(distant),
            examples=tuple(dict.fromkeys(f"{value:.10g}" for value in examples)),
        )

    def estimate_mismatch_rate(self, row_count: float) -> float:
        """Add the chance that a new value is the smallest or the largest so far."""
        excluded_fraction = self.value_range.excluded_fraction if self.value_range else 0.0
        return excluded_fraction + 2 / ((self.present_count or row_count) + 1)

    def compute_psi(self, counts: ColumnCounts) -> float | None:
        """Without a histogram, return the PSI of two normal distributions of equal variance."""
        if self.variance and counts.present:
            shift = counts.total / counts.present
            return shift * shift / self.variance if np.isfinite(shift) else None
        return super().compute_psi(counts)


@dataclass(frozen=True, kw_only=True)
class CategorySummary(ColumnSummary):
    """The histogram cell of each known category. Unseen categories fall in the last cell."""

    cells: Mapping[str, int]
    singleton_count: float
    bool_as_int: bool = False

    @classmethod
    def from_groups(
        cls, groups: Mapping[str, int], group_counts: Array, bool_as_int: bool = False
    ) -> Self:
        """Summarize the categories in `groups`, which gives their index in `group_counts`."""
        groups = {name: group for name, group in groups.items() if group_counts[group] > 0}
        group_sizes = np.bincount(np.array([*groups.values()], int), minlength=len(group_counts))
        # The most frequent groups have a cell each, and the others share one.
        ranks = np.argsort(np.argsort(-group_counts, kind="stable")).clip(max=_PSI_BIN_COUNT - 1)
        cell_count = min(len(group_counts), _PSI_BIN_COUNT) + 1
        return cls(
            present_count=float(group_counts.sum()),
            histogram=np.bincount(ranks, group_counts, cell_count),
            cells={name: int(ranks[group]) for name, group in groups.items()},
            # A group of n categories and r rows has about n * exp(1 - r / n) with one row.
            singleton_count=float(
                group_sizes @ np.exp(np.minimum(1 - group_counts / group_sizes.clip(1), 0))
            ),
            bool_as_int=bool_as_int,
        )

    def to_ordinal(self) -> Self:
        """Return the summary with the range of its numbers, so that no number is unseen."""
        numbers = np.array([*map(_parse_number, self.cells)])
        if np.isnan(numbers).all():
            return self
        value_range = ValueRange(float(np.nanmin(numbers)), float(np.nanmax(numbers)))
        return replace(self, value_range=value_range)

    def count_values(self, table: InputTable, column_index: int) -> ColumnCounts:
        """Count the missing values and the unseen categories, and fill the histogram."""
        names, codes = factorize_categories(table, column_index, bool_as_int=self.bool_as_int)
        unseen_cell = len(self.histogram) - 1
        missing_cell = unseen_cell + 1
        cells = [
            missing_cell if name is None else find_category_code(self.cells, name, unseen_cell)
            for name in names
        ]
        name_counts = np.bincount(codes, minlength=len(names))
        histogram = np.bincount(np.array(cells, int), name_counts, missing_cell + 1)
        is_unseen = np.equal(cells, unseen_cell)
        is_outside = np.zeros(len(names), bool)
        is_distant = is_outside
        if self.value_range is not None:
            numbers = np.array([*map(_parse_number, names)])
            low, high = self.value_range.widen()
            is_unseen &= np.isnan(numbers)
            is_outside = (numbers < self.value_range.low) | (numbers > self.value_range.high)
            is_distant = (numbers < low) | (numbers > high)
        example_indices = np.flatnonzero(is_unseen | is_outside)[:_MAX_EXAMPLE_COUNT]
        return ColumnCounts(
            table.row_count,
            missing=int(histogram[missing_cell]),
            unseen=int(name_counts[is_unseen].sum()),
            out_of_range=int(name_counts[is_outside].sum()),
            distant=int(name_counts[is_distant].sum()),
            histogram=histogram[:missing_cell],
            examples=tuple(names[index] for index in example_indices),
        )

    def estimate_mismatch_rate(self, row_count: float) -> float:
        """Return the Good-Turing estimate of the probability of an unseen category."""
        return self.singleton_count / self.present_count if self.present_count else 1.0


@dataclass(frozen=True, kw_only=True)
class TextSummary(ColumnSummary):
    """A vocabulary. A text is unseen if it has no known term, and missing if it is blank."""

    tokenizer: Tokenizer
    vocabulary: Vocabulary

    def count_values(self, table: InputTable, column_index: int) -> ColumnCounts:
        """Count the blank texts, and the others that have no known term."""
        texts = table.get_texts(column_index)
        is_blank = np.fromiter(map(_is_blank, texts.values), bool, texts.row_count)
        is_unseen = ~is_blank
        for row_slice, rows in encode_texts(texts, self.tokenizer.split, self.vocabulary, False):
            known_offsets = np.concatenate([[0], np.cumsum(rows.term_ids >= 0)])
            is_unseen[row_slice] &= np.diff(known_offsets[rows.indptr]) == 0
        example_indices = np.flatnonzero(is_unseen)[:_MAX_EXAMPLE_COUNT]
        return ColumnCounts(
            table.row_count,
            missing=int(is_blank.sum()),
            unseen=int(is_unseen.sum()),
            examples=tuple(str(texts.values[index]) for index in example_indices),
        )

    def estimate_mismatch_rate(self, row_count: float) -> float:
        """Allow for short texts, and for the gaps of a small vocabulary."""
        return 0.25 + _UNSEEN_TEXT_FACTOR / (row_count + 1)

    def freeze(self) -> Self:
        """Copy the vocabulary, which updates extend in place."""
        return replace(self, vocabulary=self.vocabulary.take(np.arange(len(self.vocabulary))))


def get_rows_per_weight(class_totals: Array) -> Array:
    """Return the factor that converts each class's weights to rows."""
    factors: Array = class_totals[1] * invert_positive(class_totals[0])
    return factors


def summarize_discrete_columns(
    categories: CategoryIndex,
    row_counts: Array,
    bin_edges: Sequence[Sequence[float] | None],
    ordinal_indices: Sequence[int],
    bool_as_int: bool = False,
) -> list[ColumnSummary]:
    """Summarize columns whose `categories` are names, or bin indices if they have `bin_edges`."""
    summaries: list[ColumnSummary] = []
    for ids, edges in zip(categories.group_by_column(len(bin_edges)), bin_edges, strict=True):
        counts = row_counts[list(ids.values())]
        if edges is None:
            groups = {name: index for index, name in enumerate(ids)}
            summary = CategorySummary.from_groups(groups, counts, bool_as_int)
            summaries.append(summary.to_ordinal() if len(summaries) in ordinal_indices else summary)
        else:
            bin_counts = np.bincount(np.array([*map(int, ids)], int), counts, len(edges) + 1)
            summaries.append(NumericSummary.from_bins(edges, bin_counts))
    return summaries


def _parse_number(name: str | None) -> float:
    try:
        return float(name or "nan")
    except ValueError:
        return np.nan


def _is_blank(text: object) -> bool:
    if isinstance(text, str):
        return not text or text.isspace()
    return not isinstance(text, list | tuple | np.ndarray) and is_missing(text)


def _invert_transform(transform: PowerTransform, value: float) -> float:
    """Return the x that `transform` maps to `value`, or the limit if there is none."""
    is_negative = transform.method == "yeo-johnson" and value < 0
    sign = -1 if is_negative else 1
    power = 2 - transform.power if is_negative else transform.power
    with np.errstate(all="ignore"):
        log = np.log1p(max(power * sign * value, -1.0)) / power if power else sign * value
        if transform.method == "yeo-johnson":
            return float(sign * np.expm1(log))
        return float(transform.scale * np.exp(log))
