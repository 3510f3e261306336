"""Candidate components of the additive model, with their held-out scores on the sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tallybayes.kernels.auto_trees import compute_loo_probabilities, count_nodes, create_nodes
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.auto.codebook import FIRST_CODE
from tallybayes.likelihoods.auto.splits import (
    ROOT,
    ROOT_NODE_COUNT,
    TreeSplit,
    build_root_children,
    compute_root_probabilities,
    fit_trend,
)
from tallybayes.training.auto.solver import AdditiveModel, Penalty, WeightedLabels, fit_weights


class NodeAssignment(NamedTuple):
    """Each row's node after a split, and the row's leave-one-out class distribution there."""

    split_index: int
    nodes: Array
    node_count: int
    probabilities: Array  # (class_count, row_count)
    log_odds: Array  # against class 0


@dataclass(eq=False)
class Candidate:
    """A component with one weight. It is compared and hashed by identity."""

    penalty: Penalty
    split_indices: Sequence[int] = ()  # the splits that have its weight; none for text


class CandidateSet:
    """The candidates, their held-out scores and the current model over them.

    `scores[i]` belongs to `candidates[i]`. Candidates beyond `len(model.weights)` are unfitted.
    `splits` only grows, because a split without weight may be the parent of one with weight.
    """

    def __init__(self, labels: WeightedLabels, capacity: int, rng: np.random.Generator) -> None:
        self.labels = labels
        self.rng = rng
        self.splits: list[TreeSplit] = []
        self.candidates: list[Candidate] = []
        self.scores = np.empty((capacity, labels.class_count - 1, labels.row_count), np.float32)
        self.model = AdditiveModel.from_prior(labels)
        self._row_weights = labels.weights.astype(np.float64)
        class_weights = labels.prior * self._row_weights.sum()
        prior = compute_root_probabilities(class_weights, 1.0).astype(np.float32)
        self.root = NodeAssignment(
            split_index=ROOT,
            nodes=np.ones(labels.row_count, np.int32),
            node_count=ROOT_NODE_COUNT,
            probabilities=np.repeat(prior[:, None], labels.row_count, axis=1),
            log_odds=np.log(prior[1:] / prior[0])[:, None],
        )

    @property
    def free_capacity(self) -> int:
        """The number of candidates that can still be added."""
        return len(self.scores) - len(self.candidates)

    def add_candidate(self, candidate: Candidate) -> Array:
        """Add `candidate` and return the buffer that the caller must fill with its scores."""
        self.candidates.append(candidate)
        buffer: Array = self.scores[len(self.candidates) - 1]
        return buffer

    def add_splits(self, splits: Sequence[TreeSplit], penalty: Penalty) -> Array:
        """Add one candidate made of `splits` and return the buffer for its scores."""
        split_indices = range(len(self.splits), len(self.splits) + len(splits))
        self.splits.extend(splits)
        return self.add_candidate(Candidate(penalty, split_indices))

    def count_by_class(self, codes: Array, code_count: int) -> Array:
        """Return the weighted counts of per-row `codes`, with shape (class_count, code_count)."""
        counts = np.zeros((self.labels.class_count, code_count))
        count_nodes(codes[None], self.labels.class_indices, self._row_weights, counts)
        return counts

    def split_nodes(
        self,
        parent: NodeAssignment,
        column_index: int,
        codes: Array,
        branches: Array,
        shrinkage: float,
        penalty: Penalty,
    ) -> NodeAssignment:
        """Add the split of `parent`'s nodes by `branches[codes]` and return the child nodes."""
        if parent.split_index == ROOT:
            children = build_root_children(branches)
            nodes = branches.take(codes)
            node_count = children.shape[1]
        else:
            children = np.zeros((parent.node_count, branches.max() + 1), np.int32)
            nodes = np.empty_like(codes)
            node_count = create_nodes(parent.nodes, codes, branches, children, nodes)
        counts = self.count_by_class(nodes, node_count).astype(np.float32)
        probabilities = np.empty_like(parent.probabilities)
        compute_loo_probabilities(
            nodes,
            self.labels.class_indices,
            self.labels.loo_weights,
            counts,
            counts.sum(axis=0),
            shrinkage,
            parent.probabilities,
            probabilities,
        )
        log_odds = probabilities[1:] / probabilities[0]
        np.log(log_odds, out=log_odds)
        split = TreeSplit(parent.split_index, column_index, branches, children, shrinkage, 0.0)
        np.subtract(log_odds, parent.log_odds, out=self.add_splits([split], penalty))
        return NodeAssignment(len(self.splits) - 1, nodes, node_count, probabilities, log_odds)

    def add_trend(
        self,
        column_index: int,
        codes: Array,
        counts: Array,
        normal_scores: Array,
        shrinkage: float,
        penalty: Penalty,
    ) -> None:
        """Add a candidate that is linear in `normal_scores[codes]`."""
        labels = self.labels
        sums, class_weights, variance = fit_trend(counts, normal_scores, shrinkage)
        means = sums / class_weights
        scores_by_code = (np.outer(means, normal_scores) - means[:, None] ** 2 / 2) / variance
        scores = scores_by_code.astype(np.float32).take(codes, axis=1)

        # Leaving a row out changes only the mean of its own class.
        values = normal_scores.take(codes)
        remaining_weights = class_weights.take(labels.class_indices) - labels.loo_weights
        remaining_sums = sums.take(labels.class_indices) - labels.loo_weights * values
        loo_means = remaining_sums / np.maximum(remaining_weights, shrinkage)
        scores.ravel()[labels.true_class_indices] = loo_means * (values - loo_means / 2) / variance

        split = TreeSplit.from_normal_scores(column_index, normal_scores, shrinkage)
        self.add_splits([split], penalty)[:] = (scores[1:] - scores[0]) * (codes >= FIRST_CODE)

    def get_penalties(self, start: int = 0) -> list[Penalty]:
        """Return the penalties of the candidates from index `start` on."""
        return [candidate.penalty for candidate in self.candidates[start:]]

    def fit_model(self, max_iter: int) -> AdditiveModel:
        """Return a model over all candidates, warm-started from `model`, which is unchanged."""
        scores = self.scores[: len(self.candidates)]
        return fit_weights(scores, self.model, self.get_penalties(), max_iter, self.rng)

    def set_default_weights(self) -> None:
        """Set each weight to the minimizer of its penalty, for data with a single class."""
        l2, l1, lower_bounds = np.array(self.get_penalties()).reshape(-1, 3).T
        self.set_model(replace(self.model, weights=np.maximum(-l1 / l2, lower_bounds)))

    def set_model(self, model: AdditiveModel) -> None:
        """Adopt `model` and remove the candidates that it lacks or gives weight 0."""
        weights = model.weights.copy()
        del self.candidates[len(weights) :]
        for index in np.flatnonzero(weights == 0)[::-1]:
            last_index = len(self.candidates) - 1
            self.scores[index] = self.scores[last_index]
            weights[index] = weights[last_index]
            self.candidates[index] = self.candidates[last_index]
            self.candidates.pop()
        self.model = replace(model, weights=weights[: len(self.candidates)])

    def get_weights(self) -> dict[Candidate, float]:
        """Return the weight of each remaining candidate."""
        return dict(zip(self.candidates, self.model.weights.tolist(), strict=True))

    def get_selected_splits(self, unit_weight: float) -> tuple[TreeSplit, ...]:
        """Return the weighted splits, their ancestors and the first split of each column used.

        Shrinkage is multiplied by `unit_weight`, which converts it to the user's weight scale.
        """
        weights = {
            split_index: weight
            for candidate, weight in self.get_weights().items()
            for split_index in candidate.split_indices
        }
        selected = set(weights)
        first_split_by_column = {}
        for index, split in reversed(list(enumerate(self.splits))):
            first_split_by_column[split.column] = index
            if index in selected and split.parent != ROOT:
                selected.add(split.parent)
        selected |= {first_split_by_column[self.splits[index].column] for index in selected}
        new_indices = {index: new_index for new_index, index in enumerate(sorted(selected))}
        return tuple(
            replace(
                split,
                parent=new_indices.get(split.parent, ROOT),
                shrinkage=split.shrinkage * unit_weight,
                weight=weights.get(index, 0.0),
            )
            for index, split in enumerate(self.splits)
            if index in selected
        )
