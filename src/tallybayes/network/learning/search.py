"""Score-based structure search: K2, and hill climbing with tabu search.

Both return an adjacency matrix, indexed by `[child, parent]`.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import cycle

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.kernels.structure_search import SCORE_TOLERANCE, find_best_move
from tallybayes.kernels.threading import WORK_PER_TASK, map_in_threads
from tallybayes.network.learning.constraints import EdgeConstraints, iter_edges, to_parent_lists
from tallybayes.network.learning.scores import FamilyScorer


def run_k2(scorer: FamilyScorer, constraints: EdgeConstraints, order: Sequence[int]) -> Array:
    """Greedily add to each variable the best of its predecessors in `order`."""
    adjacency = constraints.required.copy()
    required_parents = to_parent_lists(constraints.required)
    forbidden_parents = to_parent_lists(constraints.forbidden)
    for rank, child in enumerate(order):
        parents = frozenset(required_parents[child])
        candidates = sorted(set(order[:rank]).difference(parents, forbidden_parents[child]))
        while candidates and len(parents) < constraints.max_parents:
            deltas = scorer.get_deltas(child, parents).tolist()
            max_delta = max(map(deltas.__getitem__, candidates))
            if max_delta <= SCORE_TOLERANCE:
                break
            # Ties within the tolerance go to the first candidate, so rounding cannot decide them.
            best = next(node for node in candidates if deltas[node] >= max_delta - SCORE_TOLERANCE)
            candidates.remove(best)
            parents |= {best}
            adjacency[child, best] = True
    return adjacency


def run_hill_climbing(
    scorer: FamilyScorer, constraints: EdgeConstraints, max_tabu_length: int
) -> Array:
    """Find a local optimum, then cycle through tabu list lengths until none improves it.

    Short lists search near the optimum and long lists farther away; each finds optima that the
    others miss.
    """
    if scorer.codes.size > WORK_PER_TASK:  # fill the cache in parallel; later steps are serial
        variables = range(len(scorer.cardinalities))
        map_in_threads(partial(_get_deltas, scorer, constraints.required), variables)
    best, _ = _run_tabu_search(scorer, constraints, constraints.required, 0)
    tabu_lengths = sorted({math.ceil(max_tabu_length / divisor) for divisor in (1, 2, 4, 8)} - {0})
    failure_count = 0
    for tabu_length in cycle(tabu_lengths):
        best, has_improved = _run_tabu_search(scorer, constraints, best, tabu_length)
        failure_count = 0 if has_improved else failure_count + 1
        if failure_count == len(tabu_lengths):
            break
    return _remove_neutral_edges(scorer, constraints, best)


def _get_deltas(scorer: FamilyScorer, adjacency: Array, child: int) -> Array:
    return scorer.get_deltas(child, frozenset(adjacency[child].nonzero()[0].tolist()))


def _remove_neutral_edges(
    scorer: FamilyScorer, constraints: EdgeConstraints, adjacency: Array
) -> Array:
    """Drop the edges that do not improve the score, which tabu search adds on plateaus."""
    pruned = adjacency.copy()
    for child, parent in iter_edges(adjacency & ~constraints.required):
        pruned[child, parent] = _get_deltas(scorer, pruned, child)[parent] < -SCORE_TOLERANCE
    return pruned


def _run_tabu_search(
    scorer: FamilyScorer, constraints: EdgeConstraints, initial: Array, tabu_length: int
) -> tuple[Array, bool]:
    """Apply the best addition, removal or reversal until `2 * tabu_length` moves bring no gain.

    Returns the best graph, and whether it is better than `initial`.
    """
    node_count = len(initial)
    adjacency = initial.copy()
    parents = list(map(frozenset, to_parent_lists(initial)))
    deltas = np.array([scorer.get_deltas(child, parents[child]) for child in range(node_count)])
    kernel_constraints = constraints.required, constraints.forbidden, constraints.max_parents
    workspace = *np.empty((3, node_count), np.int64), np.empty_like(adjacency)
    move_deltas = np.empty((2, node_count, node_count))
    # A ring buffer of recently changed pairs. Once it holds every pair, no move is left.
    tabu_pairs = np.zeros((min(tabu_length, node_count**2), 2), np.int64)
    best = initial
    score_above_best = 0.0
    step_count = 0
    steps_since_best = 0
    while steps_since_best <= 2 * tabu_length:
        aspiration_threshold = SCORE_TOLERANCE - score_above_best
        move = find_best_move(
            adjacency,
            deltas,
            kernel_constraints,
            tabu_pairs[:step_count],
            aspiration_threshold,
            workspace,
            move_deltas,
        )
        if move < 0:
            break
        is_reversal, pair_index = divmod(move, node_count**2)
        child, parent = divmod(pair_index, node_count)
        toggled_edges = [(child, parent), (parent, child)] if is_reversal else [(child, parent)]
        for target, source in toggled_edges:
            parents[target] ^= {source}
            adjacency[target, source] = source in parents[target]
            deltas[target] = scorer.get_deltas(target, parents[target])
        if tabu_length:
            tabu_pairs[step_count % len(tabu_pairs)] = child, parent
        step_count += 1
        steps_since_best += 1
        score_above_best += move_deltas.item(move)
        if score_above_best > SCORE_TOLERANCE:
            best = adjacency.copy()
            score_above_best = 0.0
            steps_since_best = 0
    return best, best is not initial
