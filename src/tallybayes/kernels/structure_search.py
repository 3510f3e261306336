"""The inner loops of score-based structure learning. Matrices are indexed `[child, parent]`."""

import math

import numpy as np

from tallybayes.kernels.jit import Array, Output, inline, kernel

SCORE_TOLERANCE = 1e-6  # the scores of Markov-equivalent structures differ by rounding

# Score types.
BIC = 0
BDEU = 1
K2 = 2

# A score type and its parameter: the penalty per free parameter for BIC, or the equivalent sample
# size for BDeu.
type ScoreSpec = tuple[int, float]


@kernel
def compute_score_deltas(
    counts: Array,
    state_ranges: Array,
    candidates: Array,
    parents: Array,
    sizes: Array,
    score_spec: ScoreSpec,
    deltas: Output,
) -> None:
    """Set `deltas[v]` to the change of a family's score if the parent v is added or removed.

    counts : (parent combinations, child states, concatenated states of the `candidates`).
    state_ranges : (n_candidates, 2), each candidate's range on the last axis of `counts`.
    parents : the current parents, in the order of the first axis of `counts`.
    sizes, deltas : (n_variables,).
    """
    current_score = 0.0
    parent_stride = len(counts)
    # Index -1 scores the current family. A single call site keeps the compilation short.
    for index in range(-1, len(candidates) + len(parents)):
        is_addition = 0 <= index < len(candidates)
        range_index = 0
        removed_size = 1
        removed_stride = 1
        if is_addition:
            range_index = index
            variable = candidates[index]
        elif index >= 0:
            variable = parents[index - len(candidates)]
            removed_size = sizes[variable]
            parent_stride = parent_stride // removed_size
            removed_stride = parent_stride
        state_start = state_ranges[range_index, 0]
        state_stop = state_ranges[range_index, 1]
        score = _score_family(
            counts, state_start, state_stop, is_addition, removed_size, removed_stride, score_spec
        )
        if index < 0:
            current_score = score
        else:
            deltas[variable] = score - current_score


@inline
def _score_family(
    counts: Array,
    state_start: int,
    state_stop: int,
    is_addition: bool,
    removed_size: int,
    removed_stride: int,
    score_spec: ScoreSpec,
) -> float:
    """Return the score of the family in `counts`, with one parent added or removed.

    The candidate with the states from `state_start` to `state_stop` is a parent if `is_addition`,
    and is summed out otherwise. The parent with `removed_size` states and the stride
    `removed_stride` on the first axis is summed out.
    """
    score_type, parameter = score_spec
    n_states = counts.shape[1]
    step = 1 if is_addition else state_stop - state_start
    n_contexts = len(counts) // removed_size * ((state_stop - state_start) // step)
    alpha = parameter / (n_contexts * n_states) if score_type == BDEU else 1.0
    log_gamma_cell = math.lgamma(alpha)
    log_gamma_context = math.lgamma(alpha * n_states)
    score = -parameter * n_contexts * (n_states - 1) if score_type == BIC else 0.0
    for block_start in range(0, len(counts), removed_size * removed_stride):
        for first_row in range(block_start, block_start + removed_stride):
            for start in range(state_start, state_stop, step):
                total = context_score = 0.0
                for state in range(n_states):
                    count = 0.0
                    for removed_state in range(removed_size):
                        row = np.uint64(first_row + removed_state * removed_stride)
                        for candidate_state in range(np.uint64(start), np.uint64(start + step)):
                            count += counts[row, state, candidate_state]
                    if count:
                        total += count
                        if score_type == BIC:
                            context_score += count * math.log(count)
                        else:
                            context_score += math.lgamma(count + alpha) - log_gamma_cell
                if total:
                    if score_type == BIC:
                        score += context_score - total * math.log(total)
                    else:
                        normalizer = math.lgamma(total + alpha * n_states) - log_gamma_context
                        score += context_score - normalizer
    return score


@kernel
def find_best_move(
    adjacency: Array,
    deltas: Array,
    constraints: tuple[Array, Array, int],
    tabu_pairs: Array,
    aspiration_delta: float,
    workspace: tuple[Array, ...],
    move_deltas: Output,
) -> int:
    """Return the flat index in `move_deltas` of the best legal move, or -1. Ties go to the first.

    adjacency, deltas : (n, n), the graph, and the score change from toggling each edge.
    constraints : the (n, n) masks of required and forbidden edges, and the maximum parent count.
    tabu_pairs : (n_tabu, 2), pairs that may change only for a gain above `aspiration_delta`.
    workspace : three integer arrays of shape (n,), and a boolean array of shape (n, n).
    move_deltas : (2, n, n), receives the score change from toggling (0) and from reversing (1)
        each edge, with -inf for an illegal move.
    """
    required, forbidden, max_parents = constraints
    parent_counts, in_degrees, order, has_indirect_path = workspace
    n_nodes = len(adjacency)
    _find_indirect_paths(adjacency, parent_counts, in_degrees, order, has_indirect_path)
    for child in range(n_nodes):
        for parent in range(n_nodes):
            delta = deltas[child, parent]
            toggle_delta = reverse_delta = -np.inf
            if not adjacency[child, parent]:
                is_cyclic = adjacency[parent, child] | has_indirect_path[parent, child]
                if parent_counts[child] < max_parents and not (
                    is_cyclic | forbidden[child, parent]
                ):
                    toggle_delta = delta
            elif not required[child, parent]:
                toggle_delta = delta
                is_cyclic = has_indirect_path[child, parent]
                if parent_counts[parent] < max_parents and not (
                    is_cyclic | forbidden[parent, child]
                ):
                    reverse_delta = delta + deltas[parent, child]
            move_deltas[0, child, parent] = toggle_delta
            move_deltas[1, child, parent] = reverse_delta
    for pair in tabu_pairs:
        for move_type in range(2):
            for a, b in (pair[0], pair[1]), (pair[1], pair[0]):
                if move_deltas[move_type, a, b] <= aspiration_delta:
                    move_deltas[move_type, a, b] = -np.inf
    best_delta = -np.inf
    for delta in move_deltas.flat:
        best_delta = max(best_delta, delta)
    for index in range(move_deltas.size if best_delta > -np.inf else 0):
        if move_deltas.flat[index] >= best_delta - SCORE_TOLERANCE:
            return index
    return -1


@inline
def _find_indirect_paths(
    adjacency: Array,
    parent_counts: Output,
    in_degrees: Output,
    order: Output,
    has_indirect_path: Output,
) -> None:
    """Set `has_indirect_path[b, a]` if a path of two or more edges leads from a to b.

    Nodes are visited in topological order (Kahn's algorithm). Also fills `parent_counts`.
    """
    n_ordered = 0
    for node in range(len(order)):
        count = 0
        for other in range(len(order)):
            count += adjacency[node, other]
            has_indirect_path[node, other] = False
        parent_counts[node] = in_degrees[node] = count
        if count == 0:
            order[n_ordered] = node
            n_ordered += 1
    for position in range(len(order)):
        parent = order[position]
        for child in range(len(order)):
            if adjacency[child, parent]:
                child_paths = has_indirect_path[child]
                parent_paths = has_indirect_path[parent]
                grandparents = adjacency[parent]
                for node in range(len(order)):
                    child_paths[node] |= parent_paths[node] | grandparents[node]
                in_degrees[child] -= 1
                if in_degrees[child] == 0:
                    order[n_ordered] = child
                    n_ordered += 1
