"""The likelihood shared by TAN, SPODE, AODE and k-DB."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.base import Likelihood
from tallybayes.likelihoods.description import FormulaSpec
from tallybayes.likelihoods.semi_naive.contingency import ContingencyCounter
from tallybayes.likelihoods.semi_naive.encoding import BINNED_KINDS, DiscreteEncoder
from tallybayes.likelihoods.semi_naive.factors import FactorTables
from tallybayes.likelihoods.semi_naive.predictors import (
    AveragedPredictor,
    GraphPredictor,
    SemiNaivePredictor,
)
from tallybayes.likelihoods.semi_naive.statistics import JointCountStatistics
from tallybayes.likelihoods.semi_naive.structure import AveragedStructure, DependencyGraph
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.likelihoods.summary import (
    ColumnSummary,
    get_rows_per_weight,
    summarize_discrete_columns,
)
from tallybayes.likelihoods.validation import require, require_type
from tallybayes.preprocessing.category_index import parse_code
from tallybayes.preprocessing.input_table import InputTable
from tallybayes.preprocessing.labels import EncodedLabels
from tallybayes.utils.serialization import serializable

_GRAPH_SCORE_FORMULA = FormulaSpec(
    "graph",
    {"xj": "x_j", "pi": r"\pi_k", "u": "u_j"},
    (r"s_k(x) = \ln \pi_k + \sum_j \ln p(x_j \mid u_j, c_k)",),
)
_AVERAGED_SCORE_FORMULA = FormulaSpec(
    "aode",
    {"xj": "x_j", "pi": r"\pi_k", "S": "S"},
    (
        r"s_k(x) = \ln \pi_k + \ln \frac{1}{\mathrm{card}(S)} \sum_{i \in S} p(x_i \mid c_k)"
        r" \prod_{j \ne i} p(x_j \mid x_i, c_k)",
    ),
)
_CONDITIONAL_FORMULA = FormulaSpec(
    "parents",
    {"u": "u_j", "Nu": "N(u_j, c_k)", "r": "r_j", "alpha": r"\alpha"},
    (r"p(x_j \mid u_j, c_k) = \frac{N(x_j, u_j, c_k) + \alpha}{N(u_j, c_k) + \alpha r_j}",),
)


@serializable("semi_naive_likelihood", "columns", "encoder", "structure")
@dataclass(frozen=True)
class SemiNaiveLikelihood(Likelihood[JointCountStatistics]):
    """Discrete columns, each with a probability table conditional on its parents and the class."""

    has_conditional_contributions = True

    encoder: DiscreteEncoder
    structure: DependencyGraph | AveragedStructure

    def get_kind(self, column_index: int) -> str:
        """Return the kind under which the column is encoded."""
        return self.encoder.column_types[column_index]

    def get_bin_edges(self, column_index: int) -> Sequence[float] | None:
        """Return the bin edges of any column that is not categorical."""
        if self.get_kind(column_index) == "categorical":
            return None
        return self.encoder.bin_edges[column_index]

    def get_categories(self, statistics: JointCountStatistics) -> dict[int, tuple[str, ...]]:
        """Return the observed categories of the categorical columns."""
        categories = statistics.categories.group_by_column(len(self.columns))
        return {
            column: tuple(categories[index])
            for index, column in enumerate(self.columns)
            if self.get_kind(index) == "categorical"
        }

    def summarize_columns(
        self, statistics: JointCountStatistics, class_totals: Array
    ) -> dict[int, ColumnSummary]:
        """Return the row count of each category or bin, from the families of one column."""
        is_marginal = statistics.family_ids < len(self.columns)
        row_counts = np.bincount(
            statistics.category_ids[is_marginal, 0],
            statistics.counts[is_marginal] @ get_rows_per_weight(class_totals),
            len(statistics.categories),
        )
        edges = list(map(self.get_bin_edges, range(len(self.columns))))
        summaries = summarize_discrete_columns(
            statistics.categories, row_counts, edges, self.encoder.ordinal_indices
        )
        return dict(zip(self.columns, summaries, strict=True))

    def get_dependency_edges(self) -> list[tuple[int, int]] | None:
        """Return the edges of the graph, or None for AODE, which has no single graph."""
        if not isinstance(self.structure, DependencyGraph):
            return None
        return [
            (self.columns[parent], child)
            for child, parents in zip(self.columns, self.structure.parents, strict=True)
            for parent in parents
        ]

    def get_formulas(self) -> list[FormulaSpec]:
        """Return the formula of a conditional table, then the binning methods in use."""
        binning_methods = [kind for kind in BINNED_KINDS if kind in self.encoder.column_types]
        return [_CONDITIONAL_FORMULA, *map(FormulaSpec, binning_methods)]

    def get_score_formula(self) -> FormulaSpec:
        """Return the factorization of a single network, or AODE's mixture."""
        if isinstance(self.structure, DependencyGraph):
            return _GRAPH_SCORE_FORMULA
        return _AVERAGED_SCORE_FORMULA

    def estimate_work(self, table: InputTable) -> int:
        """Count one unit of work per row and family."""
        return table.row_count * len(self.structure.families)

    def create_statistics(self, class_count: int) -> JointCountStatistics:
        """Return statistics without cells."""
        max_family_size = max(map(len, self.structure.families))
        return JointCountStatistics.create_empty(max_family_size, class_count)

    def compute_statistics(self, table: InputTable, labels: EncodedLabels) -> JointCountStatistics:
        """Count every family of the structure."""
        columns = self.encoder.encode_table(table.subset_columns(self.columns), labels.weights)
        counter = ContingencyCounter(columns, labels)
        return JointCountStatistics.from_counter(counter, self.structure.families)

    def build_predictor(
        self, statistics: JointCountStatistics, class_weights: Array, smoothing: SmoothingParams
    ) -> SemiNaivePredictor:
        """Return the predictor for the structure's type, smoothed with `smoothing.alpha`."""
        factors = FactorTables(self.structure, statistics)
        alpha = float(smoothing.alpha)
        if isinstance(self.structure, DependencyGraph):
            return GraphPredictor(self.encoder, factors, alpha, self.structure)
        return AveragedPredictor(self.encoder, factors, alpha, self.structure)

    def validate(self, statistics: JointCountStatistics, class_weights: Array) -> None:
        """Check the encoder, the structure, and that `statistics` matches them."""
        require_type(statistics, JointCountStatistics)
        column_count = len(self.columns)
        require(column_count, "semi_naive.invalid.column_count")
        self.encoder.validate(column_count)
        self.structure.validate(column_count)
        statistics.validate(self.structure.families, class_weights)
        for column_index, category in statistics.categories.ids:
            if (edges := self.get_bin_edges(column_index)) is not None:
                require(0 <= parse_code(category) <= len(edges), "likelihoods.state.unknown_bin")
