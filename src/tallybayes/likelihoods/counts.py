"""Count and binary columns, dense or sparse."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.special import gammaln

from tallybayes.kernels import value_domains
from tallybayes.kernels.column_sums import sum_dense, sum_sparse
from tallybayes.kernels.jit import Array
from tallybayes.kernels.simd import allocate_aligned_zeros, pad_to_lanes
from tallybayes.kernels.value_domains import cast_to_dtype
from tallybayes.likelihoods.arithmetic import compute_remaining_weight
from tallybayes.likelihoods.base import ColumnBlock, Likelihood, Predictor, count_in_parallel
from tallybayes.likelihoods.contributions import (
    ZEROS_LABEL,
    ColumnContributions,
    Contributions,
    FeatureKey,
    RankedFeatures,
    SparseContributions,
)
from tallybayes.likelihoods.count_families import (
    FAMILIES_BY_NAME,
    build_linear_model,
    compute_term_probabilities,
    make_sklearn_reference,
)
from tallybayes.likelihoods.description import (
    ClassConditional,
    DiscreteDistribution,
    FormulaSpec,
    NumericDistribution,
    ParameterRow,
    SklearnReference,
    TermDistribution,
)
from tallybayes.likelihoods.held_out.count_folds import add_count_scores, supports_subtraction
from tallybayes.likelihoods.held_out.count_leave_one_out import CountDowndater
from tallybayes.likelihoods.held_out.folds import FoldData, LeaveOneOutScorer
from tallybayes.likelihoods.linear import check_kernel_flags
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.likelihoods.statistics import ColumnSums
from tallybayes.likelihoods.summary import ColumnSummary, NumericSummary, get_rows_per_weight
from tallybayes.likelihoods.top_features import rank_counts
from tallybayes.likelihoods.validation import require, require_type, require_within_class_weights
from tallybayes.preprocessing.input_table import InputTable, SparseTable
from tallybayes.preprocessing.labels import EncodedLabels
from tallybayes.preprocessing.text.term_rows import TermRows
from tallybayes.utils.serialization import serializable

# Families in which each column has a distribution of its own, and missing cells change it.
_UNIVARIATE_FAMILIES = ("bernoulli", "poisson")
# Wider Bernoulli blocks are described as a vocabulary instead of column by column.
_MAX_SEPARATE_BINARY_COLUMNS = 200
# Up to this many single-row folds, adding the other folds' statistics is faster than subtraction.
_MAX_MERGED_FOLD_COUNT = 16
# Replaces the log of a zero rate, so that a count of 0 does not give `0 * -inf`.
_MIN_LOG_RATE = -1e9


@serializable("count_likelihood", "columns", "family", "threshold")
@dataclass(frozen=True)
class CountLikelihood(Likelihood[ColumnSums]):
    """Multinomial, complement, Bernoulli or Poisson columns.

    A Bernoulli value above `threshold` counts as 1. Without one, values must lie in [0, 1].
    """

    supports_column_alpha = True

    family: str = "multinomial"
    threshold: float | None = None

    @classmethod
    def from_block(cls, block: ColumnBlock) -> Sequence[Self]:
        """Return one likelihood of the family that the kind names."""
        return [cls(block.columns, "multinomial" if block.kind == "counts" else block.kind)]

    def get_kind(self, column_index: int) -> str:
        """Return "bernoulli", "poisson" or "counts"."""
        return self.family if self.family in _UNIVARIATE_FAMILIES else "counts"

    def get_value_domain(self) -> tuple[int, float]:
        """Return the kernels' value domain and threshold."""
        if self.family != "bernoulli":
            return value_domains.COUNT, 0.0
        if self.threshold is None:
            return value_domains.FRACTION, 0.0
        return value_domains.PRESENCE, self.threshold

    def estimate_work(self, table: InputTable) -> int:
        """Count only the stored entries of a sparse table."""
        return table.estimate_work() if type(table) is SparseTable else super().estimate_work(table)

    def create_statistics(self, class_count: int) -> ColumnSums:
        """Return zero sums."""
        return ColumnSums(np.zeros((class_count, len(self.columns))))

    def compute_statistics(self, table: InputTable, labels: EncodedLabels) -> ColumnSums:
        """Sum each column by class."""
        statistics_size = len(labels.classes) * len(self.columns) // 2
        work = self.estimate_work(table)
        return count_in_parallel(table, labels, work, statistics_size, self._count_rows)

    def _count_rows(self, table: InputTable, labels: EncodedLabels) -> ColumnSums:
        sum_columns = self._sum_sparse if type(table) is SparseTable else self._sum_dense
        sums, flags = sum_columns(table, labels, *self.get_value_domain())
        if flags & value_domains.MISSING and self.family in _UNIVARIATE_FAMILIES:
            missing_weights, _ = sum_columns(table, labels, value_domains.MISSING_INDICATOR, 0.0)
            return ColumnSums(sums, missing_weights)
        return ColumnSums(sums)

    def _sum_sparse(
        self, table: InputTable, labels: EncodedLabels, domain: int, threshold: float
    ) -> tuple[Array, int]:
        block = table.subset_columns(self.columns)
        assert isinstance(block, SparseTable)
        if domain >= value_domains.FRACTION:  # these domains are not additive in the entries
            block = block.sum_duplicates()
        sums = np.zeros((len(labels.classes), len(self.columns)))
        threshold = cast_to_dtype(threshold, block.data)
        csr = block.indptr, block.indices, block.data
        flags = sum_sparse(*csr, labels.codes, labels.weights, domain, threshold, sums)
        check_kernel_flags(flags, block, domain, labels.weights)
        return sums, flags

    def _sum_dense(
        self, table: InputTable, labels: EncodedLabels, domain: int, threshold: float
    ) -> tuple[Array, int]:
        column_count = len(self.columns)
        sums = allocate_aligned_zeros(len(labels.classes), pad_to_lanes(column_count))
        flags = 0
        for row_slice, block in table.iter_blocks(self.columns):
            block_labels = labels[row_slice]
            weights = block_labels.weights
            X = block.to_numpy()
            block_threshold = cast_to_dtype(threshold, X)
            flags |= sum_dense(X, block_labels.codes, weights, domain, block_threshold, sums)
            check_kernel_flags(flags, block, domain, weights)
        return sums[:, :column_count].copy(), flags

    def build_predictor(
        self, statistics: ColumnSums, class_weights: Array, smoothing: SmoothingParams
    ) -> CountPredictor:
        """Estimate the family's parameters."""
        observed_weights = statistics.get_observed_weights(class_weights)
        return CountPredictor(self, statistics.sums, observed_weights, smoothing)

    def validate(self, statistics: ColumnSums, class_weights: Array) -> None:
        """Check the family and the sums."""
        require_type(statistics, ColumnSums)
        require(self.family in FAMILIES_BY_NAME, "likelihoods.state.unknown_family")
        statistics.validate(class_weights, len(self.columns))
        if self.family == "bernoulli":
            missing_weights = statistics.missing_weights
            weights = statistics.sums + (0 if missing_weights is None else missing_weights)
            require_within_class_weights(weights, class_weights)

    def is_data_independent(self) -> bool:
        """Return True: the specification has no fitted values."""
        return True

    def build_leave_one_out_scorer(
        self, folds: FoldData, smoothing: SmoothingParams
    ) -> LeaveOneOutScorer:
        """Correct the full model's scores for the removal of each row's counts."""
        statistics = self.compute_statistics(folds.table, folds.labels)
        predictor = self.build_predictor(statistics, folds.total_class_weights, smoothing)
        downdater = CountDowndater(self.family, statistics, predictor, folds, smoothing)
        if downdater.supports_sparse_rows():
            return downdater.build_sparse_scorer(self._to_term_rows)
        return downdater.build_dense_scorer(*self.get_value_domain())

    def add_scores_by_subtraction(
        self, folds: FoldData, smoothings: Sequence[SmoothingParams], scores: Array
    ) -> bool:
        """Score many single-row folds, which lack a closed form if rare columns have `alpha=0`."""
        is_applicable = (
            folds.is_leave_one_out
            and folds.fold_count > _MAX_MERGED_FOLD_COUNT
            and supports_subtraction(self.family, smoothings)
            and self.compute_statistics(folds.table, folds.labels).missing_weights is None
        )
        if is_applicable:
            rows = self._to_term_rows(folds.table.subset_columns(self.columns))
            add_count_scores(rows, len(self.columns), self.family, folds, smoothings, scores)
        return is_applicable

    def _to_term_rows(self, table: InputTable) -> TermRows:
        """Return the nonzero cells of a validated table of `columns`, after thresholding."""
        if not isinstance(table, SparseTable):
            table = SparseTable.from_csr(csr_array(table.to_numpy()))
        indptr, indices, values = _get_unique_entries(table)
        if self.threshold is not None:
            values = values > cast_to_dtype(self.threshold, values)
        if values.dtype.kind == "f" and np.isnan(values.sum()):
            values = np.nan_to_num(values)
        return TermRows(indptr, indices, np.asarray(values, np.float64))

    def summarize_columns(
        self, statistics: ColumnSums, class_totals: Array
    ) -> dict[int, ColumnSummary]:
        """Summarize Bernoulli and Poisson columns, unless they are as many as a vocabulary."""
        if (
            self.family not in _UNIVARIATE_FAMILIES
            or len(self.columns) > _MAX_SEPARATE_BINARY_COLUMNS
        ):
            return {}
        factors = get_rows_per_weight(class_totals)
        weights = np.broadcast_to(
            statistics.get_observed_weights(class_totals[0]), statistics.sums.shape
        )
        columns = zip(self.columns, factors @ weights, factors @ statistics.sums, strict=True)
        if self.family == "poisson":  # real counts are overdispersed, so the mean bounds nothing
            return {column: NumericSummary(present_count=count) for column, count, _ in columns}
        edges = [0.5 if self.threshold is None else self.threshold]
        return {
            column: NumericSummary.from_bins(edges, np.array([max(count - total, 0), total]))
            for column, count, total in columns
        }

    def get_formulas(self) -> list[FormulaSpec]:
        """Return the family's formula."""
        return [FAMILIES_BY_NAME[self.family].formula]


class CountPredictor(Predictor):
    """The linear model of a `CountLikelihood`."""

    has_log_likelihoods = True

    def __init__(
        self,
        likelihood: CountLikelihood,
        sums: Array,
        observed_weights: Array,
        smoothing: SmoothingParams,
    ) -> None:
        self.likelihood = likelihood
        self.sums = sums
        self._observed_weights = observed_weights
        self._smoothing = smoothing
        self._linear_model = build_linear_model(
            likelihood.family, sums, observed_weights, smoothing
        )
        self._domain, self._threshold = likelihood.get_value_domain()

    def compute_log_parameters(self) -> Array:
        """Return the log-probabilities, complement weights or log rates, by class and column."""
        family = FAMILIES_BY_NAME[self.likelihood.family]
        return family.compute_log_parameters(self.sums, self._observed_weights, self._smoothing)

    def add_scores(self, table: InputTable, scores: Array) -> None:
        """Add the linear scores."""
        self._linear_model.add_scores(table, self._domain, self._threshold, scores)

    def compute_shared_log_likelihood(self, table: InputTable) -> Array | float:
        """Return the Poisson term `-log(x!)`. The multinomial coefficient is omitted."""
        if self.likelihood.family != "poisson":
            return 0.0
        log_factorials: Array = np.nansum(gammaln(table.to_numpy() + 1.0), axis=1)
        return -log_factorials

    def compute_contributions(
        self, table: InputTable, first_classes: Array, second_classes: Array
    ) -> list[Contributions]:
        """Return a contribution per dense cell, or per sparse entry and one for all zeros."""
        arguments = self._domain, self._threshold, first_classes, second_classes
        if not isinstance(table, SparseTable):
            return [self._linear_model.decompose_dense(table.to_numpy(), *arguments)]
        indptr, indices, values = _get_unique_entries(table)
        # The result outlives this call, and SciPy may sort the caller's matrix in place.
        rows = TermRows(indptr, indices.copy(), values.copy())
        entry_log_odds, zeros_log_odds = self._linear_model.decompose_sparse(rows, *arguments)
        return [
            SparseContributions(None, indptr, rows.term_ids, entry_log_odds, values=rows.values),
            ColumnContributions([ZEROS_LABEL], zeros_log_odds[:, None]),
        ]

    def rank_features(self, max_count: int) -> list[RankedFeatures]:
        """Rank the columns, or for Bernoulli columns both of their outcomes."""
        counts = self.sums
        column_count = counts.shape[1]
        totals = np.broadcast_to(self._observed_weights, counts.shape)
        outcomes = ["each count"]
        if self.likelihood.family == "bernoulli":
            counts = np.hstack([counts, compute_remaining_weight(totals, counts)])
            totals = np.tile(totals, 2)
            threshold = self.likelihood.threshold
            outcomes = (
                ["yes", "no"] if threshold is None else [f"> {threshold:g}", f"≤ {threshold:g}"]
            )
        elif self.likelihood.family != "poisson":
            totals = counts.sum(axis=1)

        def get_features(indices: Array) -> list[FeatureKey]:
            return [
                ((index % column_count,), outcomes[index // column_count])
                for index in indices.tolist()
            ]

        return rank_counts(counts, totals, max_count, get_features)

    def get_distributions(self, table: InputTable) -> list[ClassConditional]:
        """Return one distribution per Poisson or Bernoulli column, or else one for the block."""
        family = self.likelihood.family
        column_count = len(self.likelihood.columns)
        if family == "poisson":
            return [
                NumericDistribution(
                    column_index, family, partial(_compute_poisson_log_pmf, logs), is_integer=True
                )
                for column_index, logs in enumerate(self.compute_log_parameters().T)
            ]
        if family == "bernoulli" and column_count <= _MAX_SEPARATE_BINARY_COLUMNS:
            return self._get_binary_distributions(np.asarray(table.to_numpy(), np.float64))

        def get_probabilities(column_indices: Sequence[int]) -> Array:
            probabilities = compute_term_probabilities(
                family, self.sums, self._observed_weights, self._smoothing
            )
            return probabilities[:, list(column_indices)]

        return [TermDistribution(family, column_count, get_probabilities)]

    def _get_binary_distributions(self, X: Array) -> list[ClassConditional]:
        threshold = self.likelihood.threshold
        if threshold is None:
            categories = ["0", "1"]
            threshold = 0.5
        elif threshold == 0:
            categories = ["0", "> 0"]
        else:
            categories = [f"≤ {threshold:g}", f"> {threshold:g}"]
        codes = np.where(np.isnan(X), np.nan, threshold < X)
        present_logs = self.compute_log_parameters()
        with np.errstate(divide="ignore"):
            absent_logs = np.log1p(-np.minimum(np.exp(present_logs), 1))
        log_probs = np.stack([absent_logs, present_logs], axis=2)
        return [
            DiscreteDistribution(
                index, "bernoulli", categories, log_probs[:, index], codes[:, index]
            )
            for index in range(X.shape[1])
        ]

    def get_parameters(self) -> list[ParameterRow]:
        """Return each column's probabilities, rates or complement weights."""
        family = self.likelihood.family
        log_parameters = self.compute_log_parameters()
        parameters = log_parameters if family == "complement" else np.exp(log_parameters)
        return [ParameterRow(index, family, values) for index, values in enumerate(parameters.T)]

    def get_sklearn_reference(
        self, table: InputTable, class_indices: Array
    ) -> SklearnReference | None:
        """Return the estimator of the same family. scikit-learn has no Poisson model."""
        return make_sklearn_reference(self.likelihood.family, self._smoothing, table.to_numpy())


def _get_unique_entries(table: SparseTable) -> tuple[Array, Array, Array]:
    """Return the zero-based `indptr`, the `indices` and the `data` of `table`, deduplicated."""
    table = table.sum_duplicates()
    entry_slice = slice(table.indptr[0], table.indptr[-1])
    return table.indptr - entry_slice.start, table.indices[entry_slice], table.data[entry_slice]


def _compute_poisson_log_pmf(log_rates: Array, values: Array) -> Array:
    counts = np.maximum(values, 0)[:, None]
    finite_log_rates = np.maximum(log_rates, _MIN_LOG_RATE)
    return np.asarray(counts * finite_log_rates - np.exp(log_rates) - gammaln(counts + 1))
