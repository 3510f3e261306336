"""Structure learning for the semi-naive models. Ties go to the column with the lower index."""

import math

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.semi_naive.contingency import ContingencyCounter
from tallybayes.likelihoods.semi_naive.factors import FactorTables, sum_log_probabilities
from tallybayes.likelihoods.semi_naive.statistics import JointCountStatistics
from tallybayes.likelihoods.semi_naive.structure import AveragedStructure, DependencyGraph
from tallybayes.model.prediction import OutputKind, compute_posterior

PRUNING_CRITERIA = ("auto", "aic", "bic", None)

# Scores are rounded so that summation order, and therefore row order, cannot break a tie.
_SCORE_DECIMALS = 11
_MAX_MARGINALIZED_CARDINALITY = 100
_MIN_ROWS_PER_PARAMETER = 10  # the common rule of thumb for an unpenalized model


def _normalize_scores(scores: Array | float, counter: ContingencyCounter) -> Array:
    """Divide `scores` by the total row weight and round them."""
    return np.asarray(np.round(scores / counter.labels.get_total_weight(), _SCORE_DECIMALS))


def _rank_columns(counter: ContingencyCounter) -> list[int]:
    """Return the columns in descending order of mutual information with the class."""
    gains = np.array(
        [
            counter.compute_gain([column, counter.class_column])[0]
            for column in range(counter.column_count)
        ]
    )
    order: list[int] = np.argsort(-_normalize_scores(gains, counter), kind="stable").tolist()
    return order


class _EdgeScorer:
    """Scores edges and applies the pruning criterion.

    An edge increases the log-likelihood by `I(child; parent | class, other parents)` per complete
    row. Chance alone contributes about 1/2 per added parameter, which favors high cardinality.
    """

    def __init__(self, counter: ContingencyCounter, prune: str | None) -> None:
        self._counter = counter
        self._prune = prune
        self._cardinalities = np.array(
            [len(counter.count_family([column])[1]) for column in range(counter.column_count)],
            float,
        )
        self._class_count = int(np.count_nonzero(counter.labels.compute_class_totals()[0]))

    def score_pairs(self) -> tuple[Array, Array]:
        """Return two symmetric matrices: each edge's score, and whether pruning retains it."""
        gains, weights = self._counter.compute_pairwise_gains()
        degrees_of_freedom = self._cardinalities - 1
        parameter_counts = np.outer(degrees_of_freedom, degrees_of_freedom) * self._class_count
        return self._score_edges(gains, weights, parameter_counts)

    def accepts_parent(self, parent: int, child: int, other_parents: tuple[int, ...]) -> bool:
        """Return whether an edge that `score_pairs` retains is retained given `other_parents`."""
        if not (other_parents and self._prune):
            return True
        columns = [self._counter.class_column, *other_parents, child, parent]
        gain, weight = self._counter.compute_gain(columns)
        degrees_of_freedom = math.prod(
            [*self._cardinalities[list(other_parents)], *self._cardinalities[[child, parent]] - 1]
        )
        return bool(self._score_edges(gain, weight, degrees_of_freedom * self._class_count)[1])

    def _score_edges(
        self, gains: Array | float, weights: Array | float, parameter_counts: Array | float
    ) -> tuple[Array, Array]:
        """Return scores and a mask. Pruned edges score at most 0, and -inf without any row."""
        scores = _normalize_scores(gains, self._counter)
        has_rows = np.asarray(weights) > 0
        is_retained = has_rows
        if self._prune:
            penalty = np.log(np.maximum(weights, 1)) / 2 if self._prune == "bic" else 1
            penalized_scores = _normalize_scores(gains - penalty * parameter_counts, self._counter)
            if self._prune == "auto":  # penalize only the tables that the rows cannot estimate
                has_enough_rows = weights * (1 + 1e-9) >= _MIN_ROWS_PER_PARAMETER * parameter_counts
                is_retained = has_rows & ((penalized_scores > 0) | has_enough_rows)
                scores = np.where(is_retained, scores, penalized_scores)
            else:
                is_retained = has_rows & (penalized_scores > 0)
                scores = penalized_scores
        return np.where(has_rows, scores, -np.inf), is_retained


def learn_chow_liu_forest(
    counter: ContingencyCounter, prune: str | None, root: int | None
) -> DependencyGraph:
    """Return the maximum spanning forest by Prim's algorithm.

    Each tree is rooted at its most informative column, unless `root` is in it. With
    `prune="auto"`, pruned edges still complete the tree, so high-cardinality columns become leaves.
    """
    column_count = counter.column_count
    scores, is_retained = _EdgeScorer(counter, prune).score_pairs()
    if prune != "auto":
        scores[~is_retained] = -np.inf
    root_order = sorted(_rank_columns(counter), key=lambda column: not is_retained[column].any())
    if root is not None:
        root_order.insert(0, root)
    parents: list[tuple[int, ...]] = [()] * column_count
    is_pending = np.ones(column_count, np.bool_)
    best_scores = np.full(column_count, -np.inf)
    for _ in range(column_count):
        added_column = int(best_scores.argmax())
        if best_scores[added_column] == -np.inf:
            added_column = next(column for column in root_order if is_pending[column])
        is_pending[added_column] = False
        best_scores[added_column] = -np.inf
        for column in np.flatnonzero(is_pending & (scores[added_column] > best_scores)):
            parents[column] = (added_column,)
            best_scores[column] = scores[added_column, column]
    return DependencyGraph(tuple(parents))


def learn_k_dependence_graph(
    counter: ContingencyCounter, k: int, prune: str | None
) -> DependencyGraph:
    """Return Sahami's graph: each column's parents are its `k` best higher-ranked columns."""
    parents: list[tuple[int, ...]] = [()] * counter.column_count
    if k:
        scorer = _EdgeScorer(counter, prune)
        ranking = _rank_columns(counter)
        scores, is_retained = scorer.score_pairs()
        for rank, child in enumerate(ranking):
            for parent_rank in np.argsort(-scores[child, ranking[:rank]], kind="stable")[:k]:
                parent = ranking[parent_rank]
                if not is_retained[child, parent]:
                    continue
                if scorer.accepts_parent(parent, child, parents[child]):
                    parents[child] += (parent,)
    return DependencyGraph(tuple(parents))


def select_super_parent(counter: ContingencyCounter, alpha: float) -> int:
    """Return the super-parent with the best leave-one-out accuracy, then the best Brier score.

    A missing super-parent is marginalized, unless its cardinality makes that too slow. Naive Bayes
    then scores the row.
    """
    labels = counter.labels
    structure = AveragedStructure(counter.column_count)
    statistics = JointCountStatistics.from_counter(counter, structure.families)
    factors = FactorTables(structure, statistics)
    all_codes = counter.columns.recode(factors.category_codes)
    class_weights = labels.compute_class_totals()[0]
    class_count = len(class_weights)
    weights = np.ones(len(labels.codes)) if labels.weights is None else labels.weights
    # A weight of 2 is two rows, of which one is left out. Smaller weights use their mean.
    loo_weight = float(np.minimum(weights[weights > 0], 1).mean())
    log_probabilities = factors.compute_log_probabilities(alpha)
    loo_log_probabilities = factors.compute_log_probabilities(alpha, loo_weight)
    with np.errstate(divide="ignore"):
        log_prior = np.log(class_weights)
        loo_log_prior = np.log(np.maximum(class_weights - loo_weight, 0))
    cardinalities = factors.cardinalities
    can_marginalize = (cardinalities > 0) & (cardinalities <= _MAX_MARGINALIZED_CARDINALITY)

    correct_weights = np.zeros(counter.column_count)
    brier_scores = np.zeros(counter.column_count)
    for row_slice in factors.split_rows(len(weights)):
        codes = all_codes[:, row_slice]
        y_true = labels.codes[row_slice]
        true_class = np.s_[:, np.arange(len(y_true)), y_true]
        table_rows = factors.look_up_rows(codes)[:-1]  # the last network is Naive Bayes
        scores = sum_log_probabilities(table_rows, log_probabilities) + log_prior
        loo_log_likelihoods = loo_log_probabilities[table_rows, y_true].sum(axis=1)
        scores[true_class] = loo_log_likelihoods + loo_log_prior[y_true]
        for super_parent in np.flatnonzero(can_marginalize & (codes < 0).any(axis=1)):
            # These rows are in none of this network's conditional tables, so nothing is subtracted.
            missing_rows = np.flatnonzero(codes[super_parent] < 0)
            factor_order = np.roll(factors.network_factors[super_parent], -super_parent - 1)
            log_likelihoods = factors.marginalize_missing(
                codes[:, missing_rows], factor_order, log_probabilities
            )
            is_true_class = y_true[missing_rows, None] == np.arange(class_count)
            row_log_priors = np.where(is_true_class, loo_log_prior, log_prior)
            scores[super_parent, missing_rows] = log_likelihoods + row_log_priors

        # This converts `scores` to probabilities in place.
        compute_posterior(
            scores.reshape(-1, class_count), np.zeros(class_count), OutputKind.PROBABILITY
        )
        y_pred = scores.round(_SCORE_DECIMALS).argmax(axis=2)
        correct_weights += (y_pred == y_true) @ weights[row_slice]
        scores[true_class] -= 1
        brier_scores += np.square(scores).sum(axis=2) @ weights[row_slice]
    accuracies = _normalize_scores(correct_weights, counter)
    return int(np.lexsort((_normalize_scores(brier_scores, counter), -accuracies))[0])
