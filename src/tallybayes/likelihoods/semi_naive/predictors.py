"""Log-likelihoods under a single network, or under a mixture of networks."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.kernels.mutual_information import compute_conditional_mutual_information
from tallybayes.kernels.semi_naive import sum_mixture
from tallybayes.likelihoods.base import Predictor
from tallybayes.likelihoods.contributions import (
    MISSING,
    NO_CLASS,
    UNSEEN,
    USED,
    ColumnContributions,
    Contributions,
    FeatureKey,
    RankedFeatures,
    compute_score_difference,
)
from tallybayes.likelihoods.description import ConditionalTable
from tallybayes.likelihoods.semi_naive.encoding import DiscreteEncoder
from tallybayes.likelihoods.semi_naive.factors import FactorTables, sum_log_probabilities
from tallybayes.likelihoods.semi_naive.structure import AveragedStructure, DependencyGraph
from tallybayes.likelihoods.top_features import rank_counts
from tallybayes.preprocessing.input_table import InputTable


class SemiNaivePredictor(Predictor):
    """Smoothed conditional probability tables. Subclasses combine their networks."""

    # The label of the contribution that holds the log-odds not attributed to any column.
    remainder_label: ClassVar[str]
    _subjects: list[tuple[int, ...]]  # the columns that each column's contribution depends on

    def __init__(self, encoder: DiscreteEncoder, factors: FactorTables, alpha: float) -> None:
        self.encoder = encoder
        self.factors = factors
        self.log_probabilities = factors.compute_log_probabilities(alpha)

    @abstractmethod
    def _compute_log_likelihoods(self, codes: Array, table_rows: Array) -> Array:
        """Return the log-likelihoods, with shape (row, class)."""

    @abstractmethod
    def _combine_log_odds(self, codes: Array, log_odds: Array) -> tuple[Array, Array]:
        """Reduce `log_odds[network, column, row]` to the shape (row, column).

        Also returns a mask of the rows whose columns do not sum to their total log-odds.
        """

    def add_scores(self, table: InputTable, scores: Array) -> None:
        """Add the log-likelihoods. An unseen category is treated as missing."""
        all_codes = self.encoder.encode_table(table).recode(self.factors.category_codes)
        for row_slice in self.factors.split_rows(table.row_count):
            codes = all_codes[:, row_slice]
            table_rows = self.factors.look_up_rows(codes)
            scores[row_slice] += self._compute_log_likelihoods(codes, table_rows)

    def compute_contributions(
        self, table: InputTable, first: Array, second: Array
    ) -> list[Contributions]:
        """Return one contribution per column, and the remainder if any row has one."""
        encoded = self.encoder.encode_table(table)
        codes = encoded.recode(self.factors.category_codes)
        log_odds = np.zeros((table.row_count, len(self._subjects)))
        remainders = np.zeros(table.row_count)
        has_remainder = np.zeros(table.row_count, np.bool_)
        with np.errstate(invalid="ignore"):  # with alpha=0, both classes can have probability 0
            for rows in self.factors.split_rows(table.row_count):
                log_odds[rows], remainders[rows], has_remainder[rows] = self._explain_block(
                    codes[:, rows], first[rows], second[rows]
                )
        status = np.select([encoded.codes < 0, codes < 0], [MISSING, UNSEEN], USED)
        contributions: list[Contributions] = [
            ColumnContributions([*self._subjects], log_odds, status.T.astype(np.uint8))
        ]
        if has_remainder.any():
            contributions.append(ColumnContributions([self.remainder_label], remainders[:, None]))
        return contributions

    def _explain_block(
        self, codes: Array, first: Array, second: Array
    ) -> tuple[Array, Array | float, Array]:
        """Return the columns' log-odds, the remainders, and a mask of the rows that have one."""
        table_rows = self.factors.look_up_rows(codes)
        factor_log_odds = self.log_probabilities[table_rows, first]
        second_log_probabilities = self.log_probabilities[table_rows, second]
        factor_log_odds -= np.where(second == NO_CLASS, 0, second_log_probabilities)
        log_odds, has_remainder = self._combine_log_odds(codes, factor_log_odds)
        log_odds[np.isnan(log_odds) | (np.isinf(log_odds) & has_remainder[:, None])] = 0
        if not has_remainder.any():
            return log_odds, 0.0, has_remainder
        log_likelihoods = self._compute_log_likelihoods(codes, table_rows)
        remainders = compute_score_difference(log_likelihoods, first, second) - log_odds.sum(axis=1)
        return (
            log_odds,
            np.where(has_remainder & ~np.isnan(remainders), remainders, 0),
            has_remainder,
        )

    def rank_features(self, max_count: int) -> list[RankedFeatures]:
        """Rank categories by their marginal counts, regardless of the parents' values."""
        factors = self.factors
        column_totals = [counts.sum(axis=0) for counts in factors.marginal_counts]
        totals = np.repeat(column_totals, factors.cardinalities, axis=0)
        features = [
            (column, category)
            for column, categories in enumerate(factors.categories)
            for category in categories
        ]

        def describe_features(indices: Array) -> list[FeatureKey]:
            return [
                ((column,), self.encoder.format_category(column, category))
                for column, category in map(features.__getitem__, indices)
            ]

        return rank_counts(
            np.vstack(factors.marginal_counts).T, totals.T, max_count, describe_features
        )

    def get_conditional_table(self) -> ConditionalTable:
        """Return the observed cells of every factor that a network uses."""
        entries = self.factors.get_entries()
        return ConditionalTable(
            members=entries.columns,
            codes=entries.codes,
            counts=entries.counts,
            totals=entries.context_counts,
            log_probs=self.log_probabilities[entries.table_rows],
            categories=[
                [self.encoder.format_category(column, category) for category in categories]
                for column, categories in enumerate(self.factors.categories)
            ],
        )


class GraphPredictor(SemiNaivePredictor):
    """A single network. A forest marginalizes missing parents; other graphs back off."""

    remainder_label = "summed out"
    has_log_likelihoods = True

    def __init__(
        self, encoder: DiscreteEncoder, factors: FactorTables, alpha: float, graph: DependencyGraph
    ) -> None:
        super().__init__(encoder, factors, alpha)
        self._subjects = [(column, *parents) for column, parents in enumerate(graph.parents)]
        self._marginalized_columns: list[int] = []
        if max(map(len, graph.parents)) == 1:
            # A column without categories cannot be marginalized, so its children become roots.
            parent_by_child = {
                child: parents[0]
                for child, parents in enumerate(graph.parents)
                if parents and factors.cardinalities[parents[0]]
            }
            self._marginalized_columns = sorted(set(parent_by_child.values()))
            self._factor_order = np.array(
                [
                    factors.network_factors[0, column] if column in parent_by_child else column
                    for column in graph.sort_children_first()
                ]
            )

    def _has_missing_parent(self, codes: Array) -> Array:
        return np.asarray((codes[self._marginalized_columns] < 0).any(axis=0))

    def _compute_log_likelihoods(self, codes: Array, table_rows: Array) -> Array:
        log_likelihoods: Array = sum_log_probabilities(table_rows, self.log_probabilities)[0]
        incomplete_rows = np.flatnonzero(self._has_missing_parent(codes))
        if len(incomplete_rows):
            log_likelihoods[incomplete_rows] = self.factors.marginalize_missing(
                codes[:, incomplete_rows], self._factor_order, self.log_probabilities
            )
        return log_likelihoods

    def _combine_log_odds(self, codes: Array, log_odds: Array) -> tuple[Array, Array]:
        return log_odds[0].T, self._has_missing_parent(codes)


class AveragedPredictor(SemiNaivePredictor):
    """AODE: the mean of `P(x_i | k) * prod_j P(x_j | x_i, k)` over the frequent values x_i."""

    remainder_label = "mixture"

    def __init__(
        self,
        encoder: DiscreteEncoder,
        factors: FactorTables,
        alpha: float,
        structure: AveragedStructure,
    ) -> None:
        super().__init__(encoder, factors, alpha)
        self._subjects = [(column,) for column in range(structure.column_count)]
        column_weights = np.ones(structure.column_count)
        if structure.weighted:
            information = list(map(compute_conditional_mutual_information, factors.marginal_counts))
            # Without rounding, a rounding error could get all of a row's weight.
            column_weights = np.round(information, 14)
        min_count = structure.min_count * (1 - 1e-9)
        # Each column has a weight of 0 for the code -1, followed by one weight per category.
        is_frequent = np.concatenate(
            [
                np.append(False, counts.sum(axis=1) >= min_count)
                for counts in factors.marginal_counts
            ]
        )
        code_counts = factors.cardinalities + 1
        self._value_weights = is_frequent * np.repeat(column_weights, code_counts)
        self._value_offsets = (np.cumsum(code_counts) - factors.cardinalities)[:, None]

    def _compute_mixture_weights(self, codes: Array) -> Array:
        """Return the normalized weights, with shape (network, row)."""
        weights = self._value_weights[self._value_offsets + codes]
        weights = np.vstack([weights, ~weights.any(axis=0)])  # the last network is Naive Bayes
        normalized: Array = weights / weights.sum(axis=0)
        return normalized

    def _compute_log_likelihoods(self, codes: Array, table_rows: Array) -> Array:
        by_network = sum_log_probabilities(table_rows, self.log_probabilities)
        maxima, sums = np.empty((2, *by_network.shape[1:]))
        with np.errstate(divide="ignore"):
            log_weights = np.ascontiguousarray(np.log(self._compute_mixture_weights(codes)))
            sum_mixture(by_network, log_weights, maxima, sums)
            log_likelihoods: Array = maxima + np.log(sums)
        return log_likelihoods

    def _combine_log_odds(self, codes: Array, log_odds: Array) -> tuple[Array, Array]:
        weights = self._compute_mixture_weights(codes)[:, None]
        means = np.where(weights > 0, weights * log_odds, 0).sum(axis=0).T
        return means, np.ones(len(means), np.bool_)
