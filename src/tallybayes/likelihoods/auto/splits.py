"""Tree splits, each of which divides all nodes of its parent split by one column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tallybayes.kernels.auto_trees import apply_splits
from tallybayes.kernels.jit import Array
from tallybayes.kernels.threading import split_range
from tallybayes.likelihoods.auto.codebook import FIRST_CODE
from tallybayes.likelihoods.auto.validation import is_finite_array, is_index_array
from tallybayes.likelihoods.validation import require
from tallybayes.utils.serialization import serializable

ROOT = -1  # the parent of a tree's first split
ROOT_NODE_COUNT = 2  # node 0 stands for unknown values at every level; node 1 holds all rows

_NODE_IDS_PER_BLOCK = 1 << 18
_MIN_VARIANCE = 0.05


@serializable(
    "tree_split",
    "parent",
    "column",
    "branches",
    "children",
    "shrinkage",
    "weight",
    "normal_scores",
    "lda_features",
)
@dataclass(frozen=True, eq=False)
class TreeSplit:
    """One level of an oblivious tree. It scores `weight * log(P(k | node) / P(k | parent node))`.

    With `normal_scores`, it is a trend: its score is linear in the normal score of the code. With
    `lda_features`, its score is the column's part of the linear discriminant.
    """

    parent: int  # the index of an earlier split, or ROOT
    column: int  # an index into the likelihood's columns
    branches: Array  # the branch of each code
    children: Array  # the node of each (parent node, branch)
    shrinkage: float  # the pseudo-count of the parent node's class distribution
    weight: float
    normal_scores: Array | None = None  # (code_count,)
    lda_features: Array | None = None  # (feature_count, code_count)

    @classmethod
    def from_normal_scores(cls, column: int, normal_scores: Array, shrinkage: float) -> Self:
        """Return a trend of weight 0, with one node per code."""
        branches = np.arange(len(normal_scores), dtype=np.int32)
        children = build_root_children(branches)
        return cls(ROOT, column, branches, children, shrinkage, 0.0, normal_scores=normal_scores)

    @classmethod
    def from_lda_features(cls, column: int, lda_features: Array) -> Self:
        """Return a column's part of the discriminant, with weight 0 and one node per code."""
        branches = np.arange(lda_features.shape[1], dtype=np.int32)
        children = build_root_children(branches)
        return cls(ROOT, column, branches, children, 1.0, 0.0, lda_features=lda_features)

    @cached_property
    def node_count(self) -> int:
        """The number of nodes, including node 0."""
        return int(self.children.max()) + 1

    def find_parent_nodes(self) -> Array:
        """Return the parent node of each node."""
        flat_indices = np.zeros(self.node_count, np.intp)
        flat_indices[self.children.ravel()] = np.arange(self.children.size)
        flat_indices[0] = 0
        parent_nodes: Array = flat_indices // self.children.shape[1]
        return parent_nodes

    def validate(self, earlier_splits: Sequence[TreeSplit], code_counts: Sequence[int]) -> None:
        """Raise `InconsistentStateError` if a kernel could index out of bounds.

        `code_counts` holds the number of codes of each column.
        """
        require(ROOT <= self.parent < len(earlier_splits), "auto.invalid.split_parent")
        require(0 <= self.column < len(code_counts), "auto.invalid.split_column")
        require(is_index_array(self.children, 2, self.children.size), "auto.invalid.split_children")
        parent_node_count = (
            ROOT_NODE_COUNT if self.parent == ROOT else earlier_splits[self.parent].node_count
        )
        require(len(self.children) == parent_node_count, "auto.invalid.split_children")
        require(
            is_index_array(self.branches, 1, self.children.shape[1])
            and len(self.branches) == code_counts[self.column],
            "auto.invalid.split_branches",
        )
        require(0 < self.shrinkage < np.inf and 0 <= self.weight < np.inf, "auto.invalid.weight")
        if self.normal_scores is not None:
            is_valid = is_finite_array(self.normal_scores, (self.node_count,))
            require(is_valid, "auto.invalid.split_features")
        if self.lda_features is not None:
            is_valid = is_finite_array(self.lda_features, (len(self.lda_features), self.node_count))
            is_valid &= self.node_count == len(self.branches)
            require(is_valid, "auto.invalid.split_features")


def build_root_children(branches: Array) -> Array:
    """Return the `children` of a split of the root, where node and branch numbers are equal."""
    children = np.zeros((ROOT_NODE_COUNT, branches.max() + 1), np.int32)
    children[1] = np.arange(children.shape[1])
    return children


def compute_root_probabilities(class_weights: Array, unit_weight: float) -> Array:
    """Return the class distribution of the root, smoothed with half a row per class."""
    smoothed_weights = class_weights + unit_weight / 2
    probabilities: Array = smoothed_weights / smoothed_weights.sum()
    return probabilities


def fit_trend(counts: Array, normal_scores: Array, shrinkage: float) -> tuple[Array, Array, float]:
    """Fit equal-variance Gaussians to the normal scores, from `counts[class, code]`.

    Returns each class's sum of scores, its weight plus `shrinkage`, and the within-class variance.
    """
    observed_counts = counts[:, FIRST_CODE:]
    sums = observed_counts @ normal_scores[FIRST_CODE:]
    class_weights = observed_counts.sum(axis=1) + shrinkage
    between_variance = (sums**2 / class_weights).sum() / max(observed_counts.sum(), shrinkage)
    return sums, class_weights, max(1 - float(between_variance), _MIN_VARIANCE)


class SplitRouter:
    """Splits flattened into arrays, for the kernel that assigns rows to nodes.

    Nodes are numbered consecutively through all splits, starting at `node_offsets[split]`.
    """

    def __init__(self, splits: Sequence[TreeSplit]) -> None:
        self.columns = sorted({split.column for split in splits})
        self.code_rows = {column: row for row, column in enumerate(self.columns)}
        self.node_offsets = np.cumsum([0] + [split.node_count for split in splits])
        self.node_count = int(self.node_offsets[-1])
        self._layout = np.zeros((len(splits), 6), np.int64)
        branch_offset = 0
        child_offset = 0
        for index, split in enumerate(splits):
            self._layout[index] = (
                split.parent,
                self.code_rows[split.column],
                split.children.shape[1],
                branch_offset,
                child_offset,
                self.node_offsets[index],
            )
            branch_offset += split.branches.size
            child_offset += split.children.size
        empty = np.zeros(0, np.int32)
        self._branches = np.concatenate([empty, *(split.branches for split in splits)])
        self._children = np.concatenate([empty, *(split.children.ravel() for split in splits)])

    def get_node_slice(self, split_index: int) -> slice:
        """Return the nodes of one split."""
        return slice(*self.node_offsets[split_index : split_index + 2])

    def iter_nodes(self, codes: Array) -> Iterator[tuple[slice, Array]]:
        """Yield row slices and their `nodes[split, row]`. `codes` has a row per `columns` item."""
        row_count = codes.shape[1]
        split_count = len(self._layout)
        for start, stop in split_range(row_count, row_count * split_count // _NODE_IDS_PER_BLOCK):
            nodes = np.empty((split_count, stop - start), np.int32)
            block_codes = np.ascontiguousarray(codes[:, start:stop])
            apply_splits(block_codes, self._layout, self._branches, self._children, nodes)
            yield slice(start, stop), nodes
