"""Interactions: oblivious trees over several columns, grown on the gradient of the loss."""

from typing import NamedTuple

import numpy as np

from tallybayes.i18n import Message
from tallybayes.kernels.auto_trees import compute_split_gains, create_nodes
from tallybayes.kernels.jit import Array
from tallybayes.training.auto.binning import (
    MAX_BRANCH_COUNT,
    BinnedColumn,
    build_candidate_partitions,
)
from tallybayes.training.auto.candidates import CandidateSet, NodeAssignment
from tallybayes.training.auto.solver import AdditiveModel, Penalty, ScoredLabels, fit_weights
from tallybayes.utils.progress import ProgressTracker

MAX_TREE_COUNT = 60
MAX_DEPTH = 8
_MAX_STORED_COUNTS = 12_000_000  # nodes times classes, over all trees
_MIN_ROW_COUNT = 40
_MAX_PARTITIONS_PER_SPLIT = 15  # drawn at random for each split; a wider search overfits
_SEARCH_ROW_COUNT = 1000
_SHRINKAGE = 8.0
_MIN_GAIN_RATIO = 0.5  # a tree stops when its gain falls below this fraction of its best

# The loss reduction required per tree, in nats, at a mean loss of `_REFERENCE_LOSS` or more.
# The first round requires more, so that additive data gets no trees.
_MIN_REDUCTION_PER_TREE = 1.0
_MIN_FIRST_REDUCTION_PER_TREE = 4.0
_REFERENCE_LOSS = 0.3
_MIN_RELATIVE_REDUCTION = 0.004
_MIN_MEAN_LOSS = 0.003

# Penalties grow linearly with the fraction of the prior's loss that the model leaves unexplained.
_BASE_L2_PENALTY = 3.0
_NOISE_L2_PENALTY = 150.0
_NOISE_L1_PENALTY = 1.0
_CURRENT_SCORES_PENALTY = Penalty(l2=1e-3)


def add_interactions(
    candidates: CandidateSet,
    columns: list[BinnedColumn],
    counts_by_column: dict[int, Array],
    progress: ProgressTracker,
) -> None:
    """Add rounds of trees while they reduce the leave-one-out loss enough."""
    total_weight = float(candidates.labels.weights.sum())
    if len(counts_by_column) < 2 or total_weight < _MIN_ROW_COUNT:
        return
    grower = _TreeGrower(candidates, columns, counts_by_column)
    round_size = 3
    min_reduction = _MIN_FIRST_REDUCTION_PER_TREE
    while (
        grower.tree_count < MAX_TREE_COUNT
        and grower.has_capacity()
        and candidates.model.loss > _MIN_MEAN_LOSS * total_weight
    ):
        mean_loss = candidates.model.loss / total_weight
        predictions = candidates.model.predictions
        for _ in range(round_size):
            number = grower.tree_count + 1
            progress.update(Message("auto.progress.growing_tree", number=number, loss=mean_loss))
            if grower.has_capacity():
                predictions = grower.grow_tree(predictions)
        model = candidates.fit_model(max_iter=2)
        reduction = candidates.model.loss - model.loss
        if reduction < min_reduction * round_size * min(1, mean_loss / _REFERENCE_LOSS) ** 0.5:
            candidates.set_model(candidates.model)  # discards this round's trees
            return
        candidates.set_model(model)
        if reduction < _MIN_RELATIVE_REDUCTION * model.loss:
            return
        round_size = min(round_size + 2, 10)
        min_reduction = _MIN_REDUCTION_PER_TREE


class _SearchSample(NamedTuple):
    """The rows on which one tree's splits are chosen."""

    row_indices: Array
    codes: Array  # (column_count, row_count)
    class_pairs: Array  # (2, row_count): the true and the best other class; zeros if binary
    derivatives: Array  # (row_count, 2): the negative gradient and the Hessian


class _TreeGrower:
    """Grows oblivious trees, in which all nodes of a level split by the same partition."""

    def __init__(
        self,
        candidates: CandidateSet,
        columns: list[BinnedColumn],
        counts_by_column: dict[int, Array],
    ) -> None:
        self.tree_count = 0
        self._candidates = candidates
        self._column_indices = list(counts_by_column)
        self._codes = np.array([columns[index].codes for index in counts_by_column])
        self._stored_count = 0
        self._prior_loss = AdditiveModel.from_prior(candidates.labels).loss

        # A row of `_layout` holds a partition's row in `_codes`, its branch count, and its offset
        # in `_branches`.
        self._partitions: list[Array] = []
        layout = []
        offset = 0
        for code_row, (index, counts) in enumerate(counts_by_column.items()):
            for branches in build_candidate_partitions(counts, columns[index].is_ordinal):
                self._partitions.append(branches)
                layout.append((code_row, branches.max() + 1, offset))
                offset += len(branches)
        self._layout = np.array(layout, np.int64)
        self._branches = np.concatenate([np.zeros(0, np.int32), *self._partitions])

        class_count = candidates.labels.class_count
        max_node_count = (_SEARCH_ROW_COUNT + 2) * MAX_BRANCH_COUNT
        score_count = class_count if class_count > 2 else 1
        self._histogram = np.zeros((max_node_count, score_count, 2), np.float32)

    def has_capacity(self) -> bool:
        """Return whether a tree of maximum depth still fits."""
        return (
            len(self._partitions) > 1
            and self._candidates.free_capacity >= MAX_DEPTH
            and self._stored_count < _MAX_STORED_COUNTS
        )

    def grow_tree(self, predictions: ScoredLabels) -> ScoredLabels:
        """Add the splits of one tree as candidates.

        Returns `predictions` after one Newton step on the new splits, so that the next tree of the
        round is grown on different residuals.
        """
        candidates = self._candidates
        first_candidate_index = len(candidates.candidates)
        # The noisier the labels, the more of a tree's apparent gain is due to chance.
        noise_level = predictions.loss / self._prior_loss
        penalty = Penalty(
            l2=_BASE_L2_PENALTY + _NOISE_L2_PENALTY * noise_level,
            l1=_NOISE_L1_PENALTY * noise_level,
        )
        sample = self._draw_search_sample(predictions)
        level = candidates.root
        best_gain = 0.0
        is_unused = np.ones(len(self._partitions), np.bool_)
        for depth in range(min(MAX_DEPTH, len(self._partitions))):
            partition_index, gain = self._find_best_split(level, sample, np.flatnonzero(is_unused))
            has_small_nodes = 2 * level.node_count > len(level.nodes)
            if depth >= 2 and (gain < best_gain * _MIN_GAIN_RATIO or has_small_nodes):
                break
            best_gain = max(best_gain, gain)
            is_unused[partition_index] = False
            code_row = self._layout[partition_index, 0]
            level = candidates.split_nodes(
                level,
                self._column_indices[code_row],
                self._codes[code_row],
                self._partitions[partition_index],
                _SHRINKAGE,
                penalty,
            )
            self._stored_count += level.node_count * candidates.labels.class_count
        self.tree_count += 1

        # The current scores enter as a single component of weight 1.
        tree_scores = candidates.scores[first_candidate_index : len(candidates.candidates)]
        return fit_weights(
            np.concatenate([predictions.scores[None], tree_scores]),
            AdditiveModel(np.ones(1), np.zeros(len(predictions.scores)), predictions),
            [_CURRENT_SCORES_PENALTY, *candidates.get_penalties(first_candidate_index)],
            max_iter=1,
            rng=candidates.rng,
        ).predictions

    def _draw_search_sample(self, predictions: ScoredLabels) -> _SearchSample:
        """Sample rows by importance and compute the derivatives of their loss."""
        rng = self._candidates.rng
        row_indices, weights = predictions.sample_by_importance(_SEARCH_ROW_COUNT, rng)
        row_count = len(row_indices)
        probabilities = predictions.probabilities.take(row_indices, axis=1)
        y_true = predictions.labels.class_indices.take(row_indices)
        derivatives = np.empty((row_count, 2), np.float32)
        if len(probabilities) == 2:
            class_pairs = np.zeros((1, row_count), np.int32)
            probability = probabilities[1]
            derivatives[:, 0] = weights * (y_true - probability)
        else:  # reduce each row to its true class against the most probable other class
            probabilities[y_true, np.arange(row_count)] = -1
            class_pairs = np.array([y_true, probabilities.argmax(axis=0)], np.int32)
            probability = probabilities.max(axis=0)
            derivatives[:, 0] = weights * probability
        derivatives[:, 1] = weights * probability * (1 - probability)
        codes = self._codes.take(row_indices, axis=1)
        return _SearchSample(row_indices, codes, class_pairs, derivatives)

    def _find_best_split(
        self, level: NodeAssignment, sample: _SearchSample, unused_indices: Array
    ) -> tuple[int, float]:
        """Return the index and gain of the best of a random subset of the unused partitions."""
        subset_size = min(_MAX_PARTITIONS_PER_SPLIT, max(2, len(self._partitions) // 2))
        partition_indices = self._candidates.rng.permutation(unused_indices)[:subset_size]
        # Renumber the nodes that the sample occupies, which keeps the histogram in cache.
        parents, workspace = np.empty((2, len(sample.row_indices)), np.int32)
        create_nodes(
            self._candidates.root.nodes,
            level.nodes.take(sample.row_indices),
            np.arange(level.node_count, dtype=np.int32),
            np.zeros((2, level.node_count), np.int32),
            parents,
        )
        gains = np.empty(len(partition_indices))
        compute_split_gains(
            parents,
            sample.codes,
            self._layout[partition_indices],
            self._branches,
            sample.class_pairs,
            sample.derivatives,
            self._histogram,
            workspace,
            gains,
        )
        return int(partition_indices[gains.argmax()]), float(gains.max())
