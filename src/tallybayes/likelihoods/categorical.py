"""Categorical columns, and numeric columns that are discretized into bins."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from tallybayes.kernels.categorical import build_code_table, count_codes, score_codes
from tallybayes.kernels.contributions import compute_code_contributions
from tallybayes.kernels.jit import Array
from tallybayes.kernels.leave_one_out import leave_out_codes
from tallybayes.kernels.threading import WORK_PER_TASK, map_in_threads
from tallybayes.kernels.tiles import get_workspace
from tallybayes.likelihoods.arithmetic import reindex_rows
from tallybayes.likelihoods.base import ColumnBlock, Likelihood, Predictor, count_in_parallel
from tallybayes.likelihoods.category_counting import count_column_codes, estimate_code_count
from tallybayes.likelihoods.category_layout import CategoryLayout, compute_survival_factors
from tallybayes.likelihoods.contributions import (
    UNSEEN,
    USED,
    ColumnContributions,
    Contributions,
    FeatureKey,
    RankedFeatures,
    get_column_subjects,
)
from tallybayes.likelihoods.description import (
    ClassConditional,
    DiscreteDistribution,
    FormulaSpec,
    ParameterRow,
    SklearnReference,
)
from tallybayes.likelihoods.held_out.folds import FoldData, LeaveOneOutScorer
from tallybayes.likelihoods.ordinal import OrdinalScale, OrdinalScales
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.likelihoods.statistics import ColumnSums, KeyedCounts
from tallybayes.likelihoods.summary import (
    ColumnSummary,
    get_rows_per_weight,
    summarize_discrete_columns,
)
from tallybayes.likelihoods.top_features import format_bins, rank_counts
from tallybayes.likelihoods.validation import (
    make_cell_error,
    require,
    require_type,
    require_within_class_weights,
)
from tallybayes.preprocessing.category_index import CategoryIndex, parse_code
from tallybayes.preprocessing.discretization import compute_mdl_edges, compute_quantile_edges
from tallybayes.preprocessing.encoding import (
    FactorizedColumn,
    factorize_categories,
    find_category_code,
)
from tallybayes.preprocessing.input_table import DenseTable, InputTable
from tallybayes.preprocessing.labels import EncodedLabels
from tallybayes.utils.serialization import serializable

type CategoryCounts = KeyedCounts[CategoryIndex]

_UNSEEN_CODE = -1
_MISSING_CODE = -2

_FORMULA = FormulaSpec(
    "categorical",
    {"Nv": "N_{kj}, N_{kjv}", "r": "r_j", "alpha": r"\alpha"},
    (r"p(x_j = v \mid c_k) = \frac{N_{kjv} + \alpha}{N_{kj} + \alpha r_j}",),
)


@serializable(
    "categorical_likelihood", "columns", "uses_codes", "edges", "binning", "ordinal_indices"
)
@dataclass(frozen=True)
class CategoricalLikelihood(Likelihood[CategoryCounts]):
    """One category per distinct value, or per bin if each column has `edges`.

    With `uses_codes`, small integers are ordinal codes as in scikit-learn: all from 0 to the
    largest are categories. `binning` names the method that chose the edges. In the columns at
    `ordinal_indices`, an unseen number is scored as the nearest category.
    """

    uses_codes: bool = False
    edges: tuple[tuple[float, ...], ...] = ()
    binning: str = "quantile"
    ordinal_indices: tuple[int, ...] = ()

    @classmethod
    def from_block(cls, block: ColumnBlock) -> Sequence[Self]:
        """Fit each column's bin edges if the kind names a binning method."""
        if block.kind == "categorical":
            return [cls(block.columns)]
        edges = []
        for values, class_indices in map(block.get_sample, block.columns):
            if block.kind == "mdl":
                edges.append(tuple(compute_mdl_edges(values, class_indices).tolist()))
            else:
                edges.append(tuple(compute_quantile_edges(values, block.bin_count).tolist()))
        return [cls(block.columns, edges=tuple(edges), binning=block.kind)]

    def get_kind(self, column_index: int) -> str:
        """Return the binning method, or "categorical"."""
        return self.binning if self.edges else "categorical"

    def create_statistics(self, class_count: int) -> CategoryCounts:
        """Return counts without any category."""
        return KeyedCounts.from_keys(CategoryIndex(), class_count)

    def compute_statistics(self, table: InputTable, labels: EncodedLabels) -> CategoryCounts:
        """Count columns of small integers directly, and factorize the others."""
        table = table.subset_columns(self.columns)
        # Weighted rows need a second pass, which counts each category's support in integer rows.
        label_passes = [labels] if labels.weights is None else [labels, labels.to_support_labels()]
        # Without `uses_codes`, True is the category "true", as it is in a frame, instead of 1.
        is_boolean = not self.uses_codes and type(table) is DenseTable and table.array.dtype == bool
        if self.edges or (table.is_numeric() and not is_boolean):
            statistics, remaining_columns = self._count_coded_columns(table, label_passes)
        else:
            statistics = self.create_statistics(len(labels.classes))
            remaining_columns = list(range(len(self.columns)))
        if not remaining_columns:
            return statistics
        self._add_factorized_columns(statistics, table, remaining_columns, label_passes)
        return statistics.drop_unused_keys()

    def _count_coded_columns(
        self, table: InputTable, label_passes: list[EncodedLabels]
    ) -> tuple[CategoryCounts, list[int]]:
        """Return the counts of the columns that hold only codes, and the indices of the others."""
        code_count = max(map(len, self.edges)) + 1 if self.edges else estimate_code_count(table)
        counts, is_out_of_range = self._count_codes(table, label_passes[0], code_count)
        support = counts
        if len(label_passes) > 1:
            support, _ = self._count_codes(table, label_passes[1], code_count)
        row_counts = np.add.reduce(support)
        remaining_columns = is_out_of_range.nonzero()[0].tolist()
        if remaining_columns:
            row_counts[remaining_columns] = 0
        flat_indices = row_counts.ravel().nonzero()[0]
        statistics = KeyedCounts(
            CategoryIndex.from_codes(*divmod(flat_indices, code_count)),
            counts.reshape(len(counts), -1).take(flat_indices, 1),
            row_counts.take(flat_indices),
            np.zeros(len(counts)),
        )
        return statistics, remaining_columns

    def _count_codes(
        self, table: InputTable, labels: EncodedLabels, code_count: int
    ) -> tuple[Array, Array]:
        """Return `counts[class, column, code]`, and the mask of the columns with other values."""
        class_count = len(labels.classes)
        column_count = len(self.columns)
        is_out_of_range = np.zeros(column_count, np.bool_)

        def count_rows(partition: InputTable, partition_labels: EncodedLabels) -> ColumnSums:
            counts = np.zeros((class_count, column_count, code_count))
            for row_slice, block in partition.iter_blocks(range(column_count)):
                block_labels = partition_labels[row_slice]
                X = self.encode_numbers(block, block_labels.weights)
                count_codes(X, block_labels.codes, block_labels.weights, counts, is_out_of_range)
            return ColumnSums(counts)

        work = table.row_count * column_count
        size = class_count * column_count * code_count
        return count_in_parallel(table, labels, work, size, count_rows).sums, is_out_of_range

    def _add_factorized_columns(
        self,
        statistics: CategoryCounts,
        table: InputTable,
        column_indices: list[int],
        label_passes: list[EncodedLabels],
    ) -> None:
        def count_column(column_index: int) -> tuple[Sequence[str | None], list[Array]]:
            names, codes = self.factorize_column(table, column_index, label_passes[0].weights)
            return names, [count_column_codes(codes, labels, len(names)) for labels in label_passes]

        map_columns = map_in_threads if table.row_count > WORK_PER_TASK // 10 else map
        names_by_column, counts = zip(*map_columns(count_column, column_indices), strict=True)
        keys = [
            (column_index, name)
            for column_index, names in zip(column_indices, names_by_column, strict=True)
            for name in names
        ]
        present_indices = [index for index, (_, name) in enumerate(keys) if name is not None]
        counts_by_pass = [
            np.concatenate(pass_counts, axis=1).take(present_indices, 1)
            for pass_counts in zip(*counts, strict=True)
        ]
        key_ids = statistics.keys.add(map(keys.__getitem__, present_indices))
        statistics.reserve_capacity()
        # Ids can repeat, because values such as 1 and "1" have the same name.
        np.add.at(statistics.counts.T, key_ids, counts_by_pass[0].T)
        np.add.at(statistics.row_counts, key_ids, counts_by_pass[-1].sum(axis=0))

    def encode_numbers(self, table: InputTable, weights: Array | None = None) -> Array:
        """Return the bin indices of a table of `columns`, or its values if there are no bins."""
        X = table.to_numpy()
        if not self.edges:
            return X
        if np.isinf(X if weights is None else X[weights > 0]).any():
            raise make_cell_error(table, np.isinf, weights=weights)
        bin_indices = np.empty(X.shape, np.float32, order="F")
        for column_index, edges in enumerate(self.edges):
            bin_indices[:, column_index] = np.searchsorted(edges, X[:, column_index])
        bin_indices[np.isnan(X)] = np.nan
        return bin_indices

    def factorize_column(
        self, table: InputTable, column_index: int, weights: Array | None = None
    ) -> FactorizedColumn:
        """Return a column's category names (None if missing), and each row's index among them."""
        return factorize_categories(table, column_index, weights, self.uses_codes)

    def build_predictor(
        self, statistics: CategoryCounts, class_weights: Array, smoothing: SmoothingParams
    ) -> CategoricalPredictor:
        """Apply additive smoothing to each column's counts."""
        return CategoricalPredictor(self, statistics, smoothing)

    def validate(self, statistics: CategoryCounts, class_weights: Array) -> None:
        """Check the edges, and that each category belongs to a column and a bin."""
        column_count = len(self.columns)
        require_type(statistics, KeyedCounts)
        statistics.validate(class_weights, CategoryIndex)
        require(len(self.edges) in (0, column_count), "likelihoods.state.no_bins")
        has_valid_ordinals = all(0 <= index < column_count for index in self.ordinal_indices)
        require(has_valid_ordinals, "likelihoods.state.category_without_column")
        is_ascending = all(low < high for edges in self.edges for low, high in pairwise(edges))
        require(is_ascending, "likelihoods.state.unsorted_bins")
        column_indices = np.array([index for index, _ in statistics.keys.ids], np.int64)
        is_in_range = (column_indices >= 0) & (column_indices < column_count)
        require(is_in_range.all(), "likelihoods.state.category_without_column")
        if self.edges:
            for column_index, name in statistics.keys.ids:
                is_bin = 0 <= parse_code(name) <= len(self.edges[column_index])
                require(is_bin, "likelihoods.state.unknown_bin")
        column_weights = np.zeros((column_count, len(class_weights)))
        np.add.at(column_weights, column_indices, statistics.get_counts().T)
        require_within_class_weights(column_weights.T, class_weights)

    def is_data_independent(self) -> bool:
        """Return False if there are fitted bin edges."""
        return not self.edges

    def build_leave_one_out_scorer(
        self, folds: FoldData, smoothing: SmoothingParams
    ) -> LeaveOneOutScorer:
        """Subtract each row's weight from its class's counts."""

        def fit_predictor(labels: EncodedLabels) -> CategoricalPredictor:
            return CategoricalPredictor(
                self, self.compute_statistics(folds.table, labels), smoothing
            )

        predictor = unweighted = fit_predictor(folds.labels)
        if folds.labels.weights is not None:
            is_present = np.sign(folds.labels.weights)
            unweighted = fit_predictor(
                EncodedLabels(folds.labels.classes, folds.labels.codes, is_present)
            )
        return predictor.build_leave_one_out_scorer(unweighted.counts)

    def get_formulas(self) -> list[FormulaSpec]:
        """Return the smoothed estimate and the binning method."""
        return [_FORMULA, FormulaSpec(self.binning)] if self.edges else [_FORMULA]

    def get_categories(self, statistics: CategoryCounts) -> dict[int, tuple[str, ...]]:
        """Return the categories in natural order, unless they are bins."""
        if self.edges:
            return {}
        categories = map(tuple, statistics.keys.group_by_column(len(self.columns)))
        return dict(zip(self.columns, categories, strict=True))

    def summarize_columns(
        self, statistics: CategoryCounts, class_totals: Array
    ) -> dict[int, ColumnSummary]:
        """Return the row count of each category or bin."""
        edges = self.edges or [None] * len(self.columns)
        counts = get_rows_per_weight(class_totals) @ statistics.counts
        items = summarize_discrete_columns(
            statistics.keys, counts, edges, self.ordinal_indices, self.uses_codes
        )
        return dict(zip(self.columns, items, strict=True))

    def get_bin_edges(self, column_index: int) -> Sequence[float] | None:
        """Return the column's entry of `edges`."""
        return self.edges[column_index] if self.edges else None


class CategoricalPredictor(Predictor):
    """`P(x_j = v | k) = (N_kjv + alpha) / (N_kj + alpha * cardinality_j)` for each column j."""

    has_log_likelihoods = True

    def __init__(
        self,
        likelihood: CategoricalLikelihood,
        statistics: CategoryCounts,
        smoothing: SmoothingParams,
    ) -> None:
        self.likelihood = likelihood
        self._smoothing = smoothing
        column_count = len(likelihood.columns)
        min_categories = 0 if smoothing.min_categories is None else smoothing.min_categories
        self._layout = layout = CategoryLayout(
            statistics.keys.group_by_column(column_count),
            np.full(column_count, min_categories).tolist(),
            [len(edges) + 1 for edges in likelihood.edges] or [0] * column_count,
            likelihood.uses_codes,
        )
        self.categories = layout.categories
        self.cardinalities = layout.cardinalities
        self._scales = OrdinalScales(
            {index: OrdinalScale(self.categories[index]) for index in likelihood.ordinal_indices}
        )

        self._counts = reindex_rows(statistics.counts.T, layout.key_ids).T
        smoothed_counts = self._counts + smoothing.alpha
        is_smoothed = smoothing.alpha > 0
        if not is_smoothed:  # a class in which the column was always missing is uniform
            smoothed_counts += layout.broadcast_column_sums(smoothed_counts) == 0
        with np.errstate(divide="ignore"):
            log_totals = np.log(layout.sum_by_column(smoothed_counts))
            self._log_probs = np.log(smoothed_counts) - log_totals.repeat(
                self.cardinalities, axis=1
            )
        # Without smoothing, a category that no row has would exclude every class.
        self._is_known: Array = np.logical_or(self._counts.any(axis=0), is_smoothed)
        known_log_probs = np.where(self._is_known, self._log_probs, 0)
        self._lookup_table = build_code_table(layout.to_table_order(known_log_probs))
        self._float_offsets = layout.offsets.astype(np.float64)

    @cached_property
    def counts(self) -> list[Array]:
        """For each column, its counts by class and category."""
        return self._layout.split_by_column(self._counts)

    @cached_property
    def log_probs(self) -> list[Array]:
        """For each column, its log-probabilities by class and category."""
        return self._layout.split_by_column(self._log_probs)

    def add_scores(self, table: InputTable, scores: Array) -> None:
        """Add each known category's log-probability."""
        self._add_code_scores(table, self._encode_table(table)[0], self._lookup_table, scores)

    def _add_code_scores(
        self, table: InputTable, codes: Array, lookup_table: Array, scores: Array
    ) -> None:
        if score_codes(codes, self._float_offsets, lookup_table, get_workspace(), scores):
            raise make_cell_error(table, np.isinf)

    def _encode_table(self, table: InputTable) -> tuple[Array, float]:
        """Return each cell's code, and the code that marks a missing cell."""
        if self._layout.is_directly_coded and (self.likelihood.edges or table.is_numeric()):
            return self._scales.round_codes(self.likelihood.encode_numbers(table)), np.nan
        codes = np.empty((table.row_count, len(self.categories)), np.int32, order="F")
        for column_index, known_codes in enumerate(self._layout.codes_by_category):
            column = self.likelihood.factorize_column(table, column_index)
            scale = self._scales.get(column_index)
            name_codes = [
                _MISSING_CODE
                if name is None
                else find_category_code(known_codes, name, _UNSEEN_CODE)
                for name in (map(scale.find_nearest, column.values) if scale else column.values)
            ]
            column.encode(name_codes, out=codes[:, column_index])
        return codes, float(_MISSING_CODE)

    def build_leave_one_out_scorer(self, row_counts: list[Array]) -> LeaveOneOutScorer:
        """Return the scorer of the training rows. `row_counts` is `counts` without weights."""
        layout = self._layout
        alpha = float(self._smoothing.alpha)
        column_factors = [
            compute_survival_factors(
                categories, counts, self._smoothing, self.likelihood.uses_codes
            )
            for categories, counts in zip(self.categories, row_counts, strict=True)
        ]
        for index in self._scales:  # the row of a singleton moves to the nearest category
            column_factors[index][column_factors[index] == 0] = np.nan
        factors = layout.to_table_order(np.concatenate(column_factors)[None])[0]
        counts = np.where(factors == 1, layout.to_table_order(self._counts), -1.0)
        totals = np.ascontiguousarray(layout.sum_by_column(self._counts + alpha))
        lookup_table = build_code_table(np.zeros(counts.shape))
        table_rows = np.flatnonzero(factors)
        lookup_table[table_rows] = self._lookup_table[table_rows] * factors[table_rows, None]

        def score_rows(table: InputTable, labels: EncodedLabels, scores: Array) -> None:
            codes, _ = self._encode_table(table)
            self._add_code_scores(table, codes, lookup_table, scores)
            lacks_closed_form = np.isnan(scores[:, 0]) if np.isnan(factors).any() else slice(0)
            weights = labels.weights
            leave_out_codes(
                codes, layout.offsets, counts, totals, alpha, labels.codes, weights, scores
            )
            scores[lacks_closed_form] = np.nan
            # Rows of weight 0 were never counted, so the full model scores them.
            if weights is not None and len(uncounted := np.flatnonzero(weights == 0)):
                full_scores = np.zeros((len(uncounted), scores.shape[1]))
                self.add_scores(table.take_rows(uncounted), full_scores)
                scores[uncounted] = full_scores

        return score_rows

    @cached_property
    def _code_status(self) -> Array:
        is_known = self._layout.to_table_order(self._is_known[None])[0]
        return np.where(is_known, USED, UNSEEN).astype(np.uint8)

    def compute_contributions(
        self, table: InputTable, first_classes: Array, second_classes: Array
    ) -> list[Contributions]:
        """Return each column's log-probability ratio."""
        codes, missing_code = self._encode_table(table)
        log_odds = np.empty(codes.shape)
        cell_status = np.empty(codes.shape, np.uint8)
        parameters = self._layout.offsets, self._lookup_table, self._code_status
        compute_code_contributions(
            codes, *parameters, missing_code, first_classes, second_classes, log_odds, cell_status
        )
        return [ColumnContributions(get_column_subjects(codes.shape[1]), log_odds, cell_status)]

    def _format_categories(self, column_index: int, separator: str = " to ") -> list[str]:
        edges = self.likelihood.get_bin_edges(column_index)
        return self.categories[column_index] if edges is None else format_bins(edges, separator)

    def rank_features(self, max_count: int) -> list[RankedFeatures]:
        """Rank the categories of all columns together."""
        column_indices = np.arange(len(self.cardinalities)).repeat(self.cardinalities)
        start_offsets = np.cumsum([0, *self.cardinalities])
        get_labels = cache(self._format_categories)

        def get_features(indices: Array) -> list[FeatureKey]:
            return [
                ((column_index,), get_labels(column_index)[index - start_offsets[column_index]])
                for index, column_index in zip(
                    indices, column_indices[indices].tolist(), strict=True
                )
            ]

        totals = self._layout.broadcast_column_sums(self._counts)
        return rank_counts(self._counts, totals, max_count, get_features)

    def get_distributions(self, table: InputTable) -> list[ClassConditional]:
        """Return the distribution of each column that has any category."""
        likelihood = self.likelihood
        bin_indices = likelihood.encode_numbers(table) if likelihood.edges else None
        distributions: list[ClassConditional] = []
        for column_index, log_probs in enumerate(self.log_probs):
            labels = self._format_categories(column_index, " – ")
            if bin_indices is None:
                indices: dict[str | None, int] = {label: i for i, label in enumerate(labels)}
                names, name_indices = likelihood.factorize_column(table, column_index)
                codes = np.array([indices.get(name, np.nan) for name in names])[name_indices]
            else:
                codes = bin_indices[:, column_index]
            if labels:
                kind = likelihood.get_kind(column_index)
                distributions.append(
                    DiscreteDistribution(column_index, kind, labels, log_probs, codes)
                )
        return distributions

    def get_parameters(self) -> list[ParameterRow]:
        """Return each category's probabilities."""
        return [
            ParameterRow(column_index, "level", probabilities, label, float(row_count))
            for column_index, counts in enumerate(self.counts)
            for label, probabilities, row_count in zip(
                self._format_categories(column_index),
                np.exp(self.log_probs[column_index]).T,
                counts.sum(axis=0),
                strict=False,  # `min_categories` can add categories that have no label
            )
        ]

    def get_sklearn_reference(self, table: InputTable, class_indices: Array) -> SklearnReference:
        """Return `CategoricalNB` on ordinal codes."""
        if self.likelihood.edges:
            X = self.likelihood.encode_numbers(table)
        else:
            column_indices = range(len(self.categories))
            X = np.column_stack(
                [self.likelihood.factorize_column(table, i).codes for i in column_indices]
            )
        params = {
            "alpha": self._smoothing.alpha,
            "fit_prior": False,
            "min_categories": self.cardinalities,
        }
        return SklearnReference("CategoricalNB", params, X)
