"""Trainers of the semi-naive models: discretization, then structure learning."""

from abc import abstractmethod
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from tallybayes.exceptions import InputError, suggest_name
from tallybayes.i18n import Message, Parameter
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.base import Likelihood, SufficientStatistics
from tallybayes.likelihoods.categorical import CategoricalLikelihood
from tallybayes.likelihoods.semi_naive.contingency import ContingencyCounter
from tallybayes.likelihoods.semi_naive.encoding import DISCRETE_KINDS, DiscreteEncoder
from tallybayes.likelihoods.semi_naive.factors import compute_key_radices
from tallybayes.likelihoods.semi_naive.likelihood import SemiNaiveLikelihood
from tallybayes.likelihoods.semi_naive.statistics import JointCountStatistics
from tallybayes.likelihoods.semi_naive.structure import (
    MAX_AVERAGED_COLUMN_COUNT,
    MAX_PARENT_COUNT,
    AveragedStructure,
    DependencyGraph,
    build_star,
    stack_families,
)
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.model.model import Model
from tallybayes.preprocessing.input_table import InputTable
from tallybayes.preprocessing.labels import EncodedLabels
from tallybayes.training.params import (
    AODEParams,
    KDBParams,
    SemiNaiveParams,
    SPODEParams,
    TANParams,
    get_param_names,
)
from tallybayes.training.semi_naive.structure_search import (
    PRUNING_CRITERIA,
    learn_chow_liu_forest,
    learn_k_dependence_graph,
    select_super_parent,
)
from tallybayes.training.trainers import MixedTrainer, Trainer
from tallybayes.training.validation import (
    check_boolean,
    check_choice,
    check_integer,
    check_non_negative,
    make_parameter_error,
)

_INFERRED_NUMERIC_KINDS = ("gaussian", "counts")  # replaced by quantile bins
SUPPORTED_KINDS = frozenset({*DISCRETE_KINDS, *_INFERRED_NUMERIC_KINDS, "text"})
_BERNOULLI_EDGES = (0.5,)


@dataclass(frozen=True)
class _DiscretizedTable:
    """A training table with its non-text `columns` encoded, and the likelihoods of the rest."""

    table: InputTable
    columns: tuple[int, ...]
    encoder: DiscreteEncoder
    counter: ContingencyCounter
    text_likelihoods: list[Likelihood[Any]]

    def find_column(self, parameter_name: str, value: object) -> int:
        """Return the index in `columns` of the column that a parameter gives by name or index."""
        if isinstance(value, bool) or not isinstance(value, str | Integral):
            raise make_parameter_error(parameter_name, Message("semi_naive.expected_column"), value)
        names: list[object] = list(self.table.column_names)
        column = names.index(value) if value in names else value
        parameter = Parameter(parameter_name, value)
        if column not in range(len(names)):
            suggestion = suggest_name(value, names)
            raise InputError(
                "semi_naive.unknown_column", parameter=parameter, suggestion=suggestion
            )
        if column not in self.columns:
            raise InputError("semi_naive.text_column", parameter=parameter)
        return self.columns.index(column)


class SemiNaiveTrainer(SemiNaiveParams, Trainer):
    """Discretizes the columns as `MixedNB` does. Subclasses choose the structure."""

    assumes_independence = False
    max_column_count: ClassVar[int] = 1000  # structure learning scores every pair of columns

    @abstractmethod
    def _learn_structure(self, data: _DiscretizedTable) -> DependencyGraph | AveragedStructure:
        """Validate the model's own parameters and return its structure."""

    def build_smoothing(self, classes: Array) -> SmoothingParams:
        """Return the smoothing of `MixedNB` with the same parameters."""
        return self._build_mixed_trainer().build_smoothing(classes)

    def build_likelihoods(self, table: InputTable, labels: EncodedLabels) -> list[Likelihood[Any]]:
        """Return the semi-naive likelihood, then one likelihood per text column."""
        data = self._discretize_table(table, labels)
        return [self._build_likelihood(data), *data.text_likelihoods]

    def compute_statistics(
        self, table: InputTable, labels: EncodedLabels, smoothing: SmoothingParams
    ) -> tuple[list[Likelihood[Any]], list[SufficientStatistics], SmoothingParams]:
        """Learn the structure and count its families, encoding `table` once for both."""
        data = self._discretize_table(table, labels)
        likelihood = self._build_likelihood(data)
        # It comes first because only its update can fail on the size limit, and the model must
        # then be unchanged.
        likelihoods: list[Likelihood[Any]] = [likelihood]
        statistics: list[SufficientStatistics] = [
            JointCountStatistics.from_counter(data.counter, likelihood.structure.families)
        ]
        for text_likelihood in data.text_likelihoods:
            likelihoods.append(text_likelihood.extend_vocabulary(table, labels, 0.0))
            statistics.append(likelihoods[-1].compute_statistics(table, labels))
        return likelihoods, statistics, smoothing

    def _build_likelihood(self, data: _DiscretizedTable) -> SemiNaiveLikelihood:
        return SemiNaiveLikelihood(data.columns, data.encoder, self._learn_structure(data))

    def _build_mixed_trainer(self, **overrides: Any) -> MixedTrainer:
        params = {name: getattr(self, name) for name in get_param_names(SemiNaiveParams)}
        return MixedTrainer(**params | overrides)

    def _check_column_count(self, table: InputTable, max_count: int) -> None:
        if (column_count := len(table.column_names)) > max_count:
            raise InputError(
                "semi_naive.too_many_columns",
                estimator=self.estimator_name,
                max_count=max_count,
                column_count=column_count,
            )

    def _discretize_table(self, table: InputTable, labels: EncodedLabels) -> _DiscretizedTable:
        """Determine each column's kind and bins, and encode the non-text columns."""
        self._check_column_count(table, self.max_column_count)
        text_likelihoods = []
        unbinned_columns = []
        kinds: dict[int, str] = {}
        bin_edges: dict[int, tuple[float, ...]] = {}
        ordinal_columns = set()

        def add_column(column: int, likelihood: Likelihood[Any], index: int) -> None:
            kinds[column] = likelihood.get_kind(index)
            is_binary = kinds[column] == "bernoulli"
            edges = _BERNOULLI_EDGES if is_binary else likelihood.get_bin_edges(index)
            bin_edges[column] = tuple(edges or ())
            if (
                isinstance(likelihood, CategoricalLikelihood)
                and index in likelihood.ordinal_indices
            ):
                ordinal_columns.add(column)

        for likelihood in self._build_mixed_trainer().build_likelihoods(table, labels):
            for index, column in enumerate(likelihood.columns):
                kind = likelihood.get_kind(index)
                if kind == "text":
                    text_likelihoods.append(likelihood)
                elif kind in _INFERRED_NUMERIC_KINDS:
                    unbinned_columns.append(column)
                elif kind in DISCRETE_KINDS:
                    add_column(column, likelihood, index)
                else:
                    raise InputError(
                        "semi_naive.unsupported_kind",
                        column=table.column_names[column],
                        kind=kind,
                        estimator=self.estimator_name,
                    )
        if unbinned_columns:
            unbinned_columns.sort()
            (likelihood,) = self._build_mixed_trainer(columns="quantile").build_likelihoods(
                table.subset_columns(unbinned_columns), labels
            )
            for index, column in enumerate(unbinned_columns):
                add_column(column, likelihood, index)
        if not kinds:
            raise InputError("semi_naive.only_text", estimator=self.estimator_name)

        columns = tuple(sorted(kinds))
        encoder = DiscreteEncoder(
            column_types=tuple(kinds[column] for column in columns),
            bin_edges=tuple(bin_edges[column] for column in columns),
            ordinal_indices=tuple(map(columns.index, sorted(ordinal_columns))),
        )
        encoded = encoder.encode_table(table.subset_columns(columns), labels.weights)
        counter = ContingencyCounter(encoded, labels)
        return _DiscretizedTable(table, columns, encoder, counter, text_likelihoods)


class TANTrainer(TANParams, SemiNaiveTrainer):
    """Learns a Chow-Liu tree conditional on the class."""

    estimator_name = "TAN"

    def _learn_structure(self, data: _DiscretizedTable) -> DependencyGraph:
        prune = check_choice("prune", self.prune, PRUNING_CRITERIA)
        root = None if self.root is None else data.find_column("root", self.root)
        return learn_chow_liu_forest(data.counter, prune, root)


class SPODETrainer(SPODEParams, SemiNaiveTrainer):
    """Uses `super_parent`, or selects it by leave-one-out cross-validation."""

    estimator_name = "SPODE"

    def _learn_structure(self, data: _DiscretizedTable) -> DependencyGraph:
        if self.super_parent is None:
            self._check_column_count(data.table, MAX_AVERAGED_COLUMN_COUNT)
            alpha = check_non_negative("alpha", self.alpha)
            super_parent = select_super_parent(data.counter, alpha)
        else:
            super_parent = data.find_column("super_parent", self.super_parent)
        return DependencyGraph(build_star(len(data.columns), super_parent))


class AODETrainer(AODEParams, SemiNaiveTrainer):
    """Averages over all super-parents, so it learns no structure."""

    estimator_name = "AODE"
    max_column_count = MAX_AVERAGED_COLUMN_COUNT

    def _learn_structure(self, data: _DiscretizedTable) -> AveragedStructure:
        return AveragedStructure(
            column_count=len(data.columns),
            min_count=check_non_negative("min_count", self.min_count),
            weighted=check_boolean("weighted", self.weighted),
        )


class KDBTrainer(KDBParams, SemiNaiveTrainer):
    """Learns a k-dependence graph by Sahami's algorithm."""

    estimator_name = "KDB"

    def _learn_structure(self, data: _DiscretizedTable) -> DependencyGraph:
        k = check_integer("k", self.k, min_value=0, max_value=MAX_PARENT_COUNT)
        prune = check_choice("prune", self.prune, PRUNING_CRITERIA)
        graph = learn_k_dependence_graph(data.counter, k, prune)
        # Raise a key overflow error now, instead of at the first prediction.
        cardinalities = np.array(list(map(len, data.counter.columns.categories)))
        compute_key_radices(cardinalities, stack_families(graph.families))
        return graph


def get_dependency_edges(model: Model) -> list[tuple[str | int, str | int]]:
    """Return the `(parent, child)` edges between columns, by name or else by index.

    Edges from the class are implicit. Naive Bayes models and AODE have no edges.
    """
    names: list[str | int] = list(model.column_names or range(model.column_count))
    return [
        (names[parent], names[child])
        for likelihood in model.likelihoods
        for parent, child in likelihood.get_dependency_edges() or ()
    ]
