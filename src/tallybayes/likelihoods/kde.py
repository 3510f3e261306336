"""Kernel density estimates, from values that are linearly binned on a fixed grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.kernels.value_domains import COUNT, MAX_VALUE
from tallybayes.likelihoods.base import ColumnBlock, Likelihood, Predictor
from tallybayes.likelihoods.contributions import (
    Contributions,
    RankedFeatures,
    compute_score_difference,
    make_column_contributions,
)
from tallybayes.likelihoods.counts import CountLikelihood
from tallybayes.likelihoods.description import (
    ClassConditional,
    FormulaSpec,
    NumericDistribution,
    ParameterRow,
)
from tallybayes.likelihoods.linear import LinearModel
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.likelihoods.statistics import ColumnSums
from tallybayes.likelihoods.summary import ColumnSummary, NumericSummary, get_rows_per_weight
from tallybayes.likelihoods.top_features import rank_value_ranges
from tallybayes.likelihoods.validation import make_cell_error, require, require_type
from tallybayes.preprocessing.input_table import DenseTable, InputTable, SparseTable
from tallybayes.preprocessing.labels import EncodedLabels
from tallybayes.utils.serialization import serializable

GRID_SIZE = 2048

# Each class spreads this probability uniformly over the grid, so distant values favor no class.
_UNIFORM_MASS = 1e-6
# The grid covers at most this many interquartile ranges beyond each quartile, plus a margin.
_MAX_IQR_MULTIPLE = 50
_KERNEL_RADIUS_IN_BANDWIDTHS = 6

_FORMULA = FormulaSpec(
    "kde",
    {"h": "h_{kj}", "phi": r"\phi"},
    (
        r"p(x_j \mid c_k) = \frac{1}{N_{kj} h_{kj}} \sum_{i \in c_k}"
        r" \phi (\frac{x_j - x_{ij}}{h_{kj}})",
    ),
)


@serializable("kernel_density_likelihood", "columns", "low", "high")
@dataclass(frozen=True)
class KernelDensityLikelihood(Likelihood[ColumnSums]):
    """One column, on a grid of `GRID_SIZE` points from `low` to `high`."""

    uses_alpha = False

    low: float = 0.0
    high: float = 1.0

    @classmethod
    def from_block(cls, block: ColumnBlock) -> Sequence[Self]:
        """Return one likelihood per column."""
        return [cls.from_sample(column, block.get_sample(column)[0]) for column in block.columns]

    @classmethod
    def from_sample(cls, column: int, values: Array) -> Self:
        """Choose a grid that covers `values`, with a margin for tails and for later rows."""
        if not len(values):
            return cls((column,))
        values = values.clip(-MAX_VALUE, MAX_VALUE)
        low, q1, q3, high = np.quantile(values, [0, 0.25, 0.75, 1], method="inverted_cdf")
        if q3 > q1:
            # An outlier must not compress all other values into one grid interval.
            max_distance = _MAX_IQR_MULTIPLE * (q3 - q1)
            low = max(low, q1 - max_distance)
            high = min(high, q3 + max_distance)
        margin = (high - low or abs(high) or 1) / 2
        return cls((column,), float(low - margin), float(high + margin))

    def get_kind(self, column_index: int) -> str:
        """Return "kde"."""
        return "kde"

    def create_statistics(self, class_count: int) -> ColumnSums:
        """Return a zero weight for each class and grid point."""
        return ColumnSums(np.zeros((class_count, GRID_SIZE)))

    def compute_statistics(self, table: InputTable, labels: EncodedLabels) -> ColumnSums:
        """Sum the interpolation weights of each grid point."""
        grid_weights = self.bin_linearly(table.subset_columns(self.columns), labels.weights)
        return CountLikelihood(range(GRID_SIZE)).compute_statistics(grid_weights, labels)

    def bin_linearly(self, table: InputTable, weights: Array | None = None) -> SparseTable:
        """Split each value of a one-column table between its two nearest grid points."""
        values = table.to_numpy()[:, 0].astype(np.float64)
        if np.isinf(values if weights is None else values[weights > 0]).any():
            raise make_cell_error(table, np.isinf, weights=weights)
        steps_per_unit = (GRID_SIZE - 1) / (self.high - self.low)
        positions = (np.clip(values, self.low, self.high) - self.low) * steps_per_unit
        lower_indices = np.minimum(np.nan_to_num(positions), GRID_SIZE - 2).astype(np.int32)
        # NaN propagates to both fractions, which kernels skip as missing.
        upper_fractions = np.minimum(positions - lower_indices, 1)
        indices = np.column_stack([lower_indices, lower_indices + 1]).ravel()
        fractions = np.column_stack([1 - upper_fractions, upper_fractions]).ravel()
        return SparseTable(np.arange(0, len(indices) + 1, 2), indices, fractions, range(GRID_SIZE))

    def build_predictor(
        self, statistics: ColumnSums, class_weights: Array, smoothing: SmoothingParams
    ) -> KernelDensityPredictor:
        """Convolve the grid weights with each class's kernel."""
        return KernelDensityPredictor(self, statistics.sums)

    def validate(self, statistics: ColumnSums, class_weights: Array) -> None:
        """Check the grid and its weights."""
        require_type(statistics, ColumnSums)
        has_valid_grid = len(self.columns) == 1 and 0 < self.high - self.low < np.inf
        require(has_valid_grid, "likelihoods.state.invalid_grid")
        statistics.validate(class_weights, GRID_SIZE)

    def summarize_columns(
        self, statistics: ColumnSums, class_totals: Array
    ) -> dict[int, ColumnSummary]:
        """Return the histogram of the occupied part of the grid."""
        counts = get_rows_per_weight(class_totals) @ statistics.sums
        occupied = np.flatnonzero(counts)
        if not len(occupied):
            return {}
        # An empty bin on each side bounds the range. Values beyond the grid fall on its ends.
        start = max(occupied[0] - 1, 0)
        stop = occupied[-1] + 2
        grid = np.linspace(self.low, self.high, GRID_SIZE)[start:stop]
        # Cuts next to a point mass would separate it from a part of its interpolation weight.
        is_light = counts[start:stop] < counts.sum() / 100
        cuts = np.flatnonzero(is_light[:-1] | is_light[1:])
        bin_counts = np.add.reduceat(counts[start:stop], [0, *(cuts + 1)])
        edges = (grid[cuts] + grid[cuts + 1]) / 2
        return {self.columns[0]: NumericSummary.from_bins(edges, bin_counts)}

    def get_formulas(self) -> list[FormulaSpec]:
        """Return the kernel density estimate."""
        return [_FORMULA]


class KernelDensityPredictor(Predictor):
    """Gaussian kernel density estimates, with Silverman's bandwidth for each class."""

    has_log_likelihoods = True

    def __init__(self, likelihood: KernelDensityLikelihood, grid_weights: Array) -> None:
        self.likelihood = likelihood
        self.bandwidths = np.zeros(len(grid_weights))
        self._grid_weights = grid_weights
        step = (likelihood.high - likelihood.low) / (GRID_SIZE - 1)
        pooled_weights = grid_weights.sum(axis=0)
        masses = np.zeros(grid_weights.shape)
        if pooled_weights.any():
            for class_index, weights in enumerate(grid_weights):
                if not weights.any():
                    weights = pooled_weights
                bandwidth = _compute_bandwidth(weights) or _compute_bandwidth(pooled_weights) or 1.0
                masses[class_index] = _convolve_gaussian(weights, bandwidth) / weights.sum()
                self.bandwidths[class_index] = bandwidth * step
        self._linear_model = LinearModel(np.log((masses + _UNIFORM_MASS / GRID_SIZE) / step))

    def add_scores(self, table: InputTable, scores: Array) -> None:
        """Add the log density, interpolated between grid points."""
        self._linear_model.add_scores(self.likelihood.bin_linearly(table), COUNT, 0.0, scores)

    def _compute_scores(self, table: InputTable) -> Array:
        scores = np.zeros((table.row_count, len(self._grid_weights)))
        self.add_scores(table, scores)
        return scores

    def compute_contributions(
        self, table: InputTable, first_classes: Array, second_classes: Array
    ) -> list[Contributions]:
        """Return the column's log density ratio."""
        scores = self._compute_scores(table)
        log_odds = compute_score_difference(scores, first_classes, second_classes)
        return [make_column_contributions(log_odds[:, None], np.isnan(table.to_numpy()))]

    def rank_features(self, max_count: int) -> list[RankedFeatures]:
        """Rank the ranges that end at a class's quantiles 1/6 and 5/6."""
        grid = np.linspace(self.likelihood.low, self.likelihood.high, GRID_SIZE)
        cumulative_weights = np.cumsum(self._grid_weights, axis=1)
        totals = cumulative_weights[:, -1:]
        rankings = []
        for class_index, cumulative in enumerate(cumulative_weights):
            quantile_indices = np.searchsorted(cumulative, cumulative[-1] * np.array([1, 5]) / 6)
            # Widen the range to both grid points of the values at its ends.
            bound_indices = (quantile_indices + np.array([-2, 1])).clip(0, GRID_SIZE - 1)
            weights_below = cumulative_weights[:, bound_indices].T[:, :, None]
            rankings += rank_value_ranges(
                class_index, grid[bound_indices, None], weights_below, totals, max_count
            )
        return rankings

    def get_distributions(self, table: InputTable) -> list[ClassConditional]:
        """Return the column's density."""

        def compute_log_density(values: Array) -> Array:
            return self._compute_scores(DenseTable(values[:, None]))

        return [NumericDistribution(0, "kde", compute_log_density)]

    def get_parameters(self) -> list[ParameterRow]:
        """Return the bandwidths."""
        return [ParameterRow(0, "bandwidth", self.bandwidths)]


def _compute_bandwidth(weights: Array) -> float:
    """Return Silverman's rule of thumb in grid steps, or 0 if all values are equal."""
    positions = np.arange(GRID_SIZE)
    total_weight = weights.sum()
    mean = weights @ positions / total_weight
    scale = np.sqrt(weights @ (positions - mean) ** 2 / total_weight)
    if scale <= 0.5 + 1e-9:  # linear binning of a single value gives up to 0.5
        return 0.0
    q1, q3 = np.searchsorted(np.cumsum(weights) / total_weight, [0.25 + 1e-9, 0.75 - 1e-9])
    if q3 - q1 > 1:
        scale = min(scale, (q3 - q1) / 1.34)
    return float(max(0.9 * scale * max(total_weight, 1) ** -0.2, 0.5))


def _convolve_gaussian(weights: Array, bandwidth: float) -> Array:
    radius = min(int(_KERNEL_RADIUS_IN_BANDWIDTHS * bandwidth) + 1, GRID_SIZE - 1)
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / bandwidth) ** 2)
    return np.convolve(weights, kernel / kernel.sum())[radius : radius + GRID_SIZE]
