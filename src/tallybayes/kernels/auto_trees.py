"""AutoNB's trees: node assignment, counting, leave-one-out probabilities and split selection.

A split divides each node of its parent split by the group of one column's code:
`children[parent_node, group]` is the child node. Node 0 and group 0 mean "unknown". Both lead to
node 0, which contributes no evidence. A split without a parent starts from node 1.
"""

import numpy as np

from tallybayes.kernels.jit import Array, Output, kernel

_MAX_SWEEP_COUNT = 200
_RELATIVE_TOLERANCE = 1e-5


@kernel
def assign_bins(values: Array, edges: Array, codes: Output) -> None:
    """Set `codes[i]` to `2 + searchsorted(edges, values[i])`, or to 1 for NaN."""
    for i in range(len(values)):
        value = values[i]
        low = 0
        length = len(edges)
        while length > 1:  # branch-free binary search
            half = length >> 1
            low += half * (edges[np.uint64(low + half - 1)] < value)
            length -= half
        if length:
            low += edges[np.uint64(low)] < value
        codes[i] = low + 2 if value == value else 1


@kernel
def apply_splits(
    codes: Array, splits: Array, groups: Array, children: Array, nodes: Output
) -> None:
    """Set `nodes[split, i]` to the node of row i, numbered consecutively across all splits.

    codes : (n_columns, n_rows).
    splits : (n_splits, 6), parents first. The fields are the parent split or -1, the column, the
        number of groups, the offsets into `groups` and `children`, and the first node.
    groups, children : the flattened arrays of all splits, concatenated.
    """
    for split in range(len(splits)):
        parent = splits[split, 0]
        j = splits[split, 1]
        n_groups = splits[split, 2]
        group_offset = splits[split, 3]
        child_offset = splits[split, 4]
        node_offset = splits[split, 5]
        parent_offset = splits[parent, 5] if parent >= 0 else 0
        for i in range(nodes.shape[1]):
            parent_node = nodes[np.uint64(parent), i] - parent_offset if parent >= 0 else 1
            group = groups[np.uint64(group_offset + codes[np.uint64(j), i])]
            child = children[np.uint64(child_offset + parent_node * n_groups + group)]
            nodes[split, i] = node_offset + child


@kernel
def add_node_scores(nodes: Array, node_scores: Array, scores: Output) -> None:
    """Add `sum_split node_scores[nodes[split, i], k]` to `scores[i, k]`."""
    for split in range(len(nodes)):
        for i in range(len(scores)):
            node = np.uint64(nodes[split, i])
            for k in range(scores.shape[1]):
                scores[i, k] += node_scores[node, k]


@kernel
def create_nodes(
    parent_nodes: Array, codes: Array, groups: Array, children: Output, nodes: Output
) -> int:
    """Number the observed (parent node, group) pairs of one split, and set each row's node.

    parent_nodes, codes, nodes : (n_rows,).
    children : zeros of shape (n_parent_nodes, n_groups).

    Returns the number of nodes, including node 0.
    """
    n_nodes = 1
    for i in range(len(nodes)):
        parent = np.uint64(parent_nodes[i])
        group = np.uint64(groups[np.uint64(codes[i])])
        if children[parent, group] == 0 and parent != 0 and group != 0:
            children[parent, group] = n_nodes
            n_nodes += 1
        nodes[i] = children[parent, group]
    return n_nodes


@kernel
def count_nodes(nodes: Array, y: Array, weights: Array, counts: Output) -> None:
    """Add `weights[i]` to `counts[y[i], nodes[split, i]]`, for each split and row."""
    for split in range(len(nodes)):
        for i in range(len(y)):
            counts[np.uint64(y[i]), np.uint64(nodes[split, i])] += weights[i]


@kernel
def compute_loo_probabilities(
    nodes: Array,
    y: Array,
    held_out_weights: Array,
    counts: Array,
    totals: Array,
    shrinkage: float,
    parent_probabilities: Array,
    probabilities: Output,
) -> None:
    """Compute each row's leave-one-out `P(class | node)`, shrunk toward the parent's.

    With w the row's held-out weight and s the shrinkage, `probabilities[k, i]` is
    `(counts[k, node] - w * (y[i] == k) + s * parent_probabilities[k, i]) / (totals[node] - w + s)`.

    nodes : (n_rows,). counts : (n_classes, n_nodes). probabilities : float32 (n_classes, n_rows).
    """
    strength = np.float32(shrinkage)
    last_class = len(probabilities) - 1
    # The last class's row holds the reciprocal denominators until it is overwritten last.
    for i in range(len(nodes)):
        total = max(totals[np.uint64(nodes[i])] - held_out_weights[i], np.float32(0))
        probabilities[last_class, i] = np.float32(1) / (total + strength)
    for k in range(len(probabilities)):
        for i in range(len(nodes)):
            count = counts[k, np.uint64(nodes[i])]
            count -= held_out_weights[i] * np.float32(y[i] == k)
            probabilities[k, i] = probabilities[last_class, i] * (
                max(count, np.float32(0)) + strength * parent_probabilities[k, i]
            )


@kernel
def compute_split_gains(
    parent_nodes: Array,
    codes: Array,
    candidates: Array,
    groups: Array,
    class_pairs: Array,
    derivatives: Array,
    node_sums: Output,
    nodes: Output,
    gains: Output,
) -> None:
    """Set `gains[c]` to the leave-one-out Newton gain of candidate split c.

    The gain is `sum_i g_i * (G - g_i) / (H + 1)`, where G and H sum the residuals g and the
    Hessians over the row's node and class.

    codes : (n_columns, n_rows).
    candidates : (n_candidates, 3): the column, the number of groups and the offset into `groups`.
    class_pairs : (2, n_rows), each row's class and strongest competitor, whose residual is -g.
        For two classes, zeros of shape (1, n_rows).
    derivatives : float32 (n_rows, 2), the residual and the Hessian.
    node_sums : (max_nodes, n_classes, 2) workspace, zero on entry and on return.
    nodes : (n_rows,) workspace.
    """
    for candidate in range(len(candidates)):
        j = np.uint64(candidates[candidate, 0])
        n_groups = candidates[candidate, 1]
        group_offset = candidates[candidate, 2]
        for i in range(len(parent_nodes)):
            nodes[i] = parent_nodes[i] * n_groups + groups[np.uint64(group_offset + codes[j, i])]
        for side in range(len(class_pairs)):
            sign = np.float32(1 - 2 * side)
            for i in range(len(parent_nodes)):
                node = np.uint64(nodes[i])
                k = np.uint64(class_pairs[side, i])
                node_sums[node, k, 0] += sign * derivatives[i, 0]
                node_sums[node, k, 1] += derivatives[i, 1]
        gain = np.float32(0)
        for side in range(len(class_pairs)):
            sign = np.float32(1 - 2 * side)
            for i in range(len(parent_nodes)):
                node = np.uint64(nodes[i])
                k = np.uint64(class_pairs[side, i])
                residual = sign * derivatives[i, 0]
                hessian = node_sums[node, k, 1] + np.float32(1)
                gain += residual * (node_sums[node, k, 0] - residual) / hessian
        for side in range(len(class_pairs)):
            for i in range(len(parent_nodes)):
                node = np.uint64(nodes[i])
                k = np.uint64(class_pairs[side, i])
                node_sums[node, k, 0] = node_sums[node, k, 1] = 0
        gains[candidate] = gain


@kernel
def minimize_bounded_quadratic(
    hessian: Array, gradient: Output, lower_bounds: Array, x: Output
) -> None:
    """Minimize a quadratic subject to `x >= lower_bounds`, by cyclic coordinate descent.

    `hessian` has shape (n, n). `x` (n,) and the `gradient` at x are updated in place.
    """
    max_decrease = 0.0
    for _ in range(_MAX_SWEEP_COUNT):
        decrease = 0.0
        for i in range(len(x)):
            step = max(-gradient[i] / hessian[i, i], lower_bounds[i] - x[i])
            if step != 0:
                x[i] += step
                decrease += step * step * hessian[i, i]
                for j in range(len(x)):
                    gradient[j] += step * hessian[i, j]
        max_decrease = max(max_decrease, decrease)
        if decrease <= _RELATIVE_TOLERANCE * max_decrease:
            break
