"""PC-stable: constraint-based structure learning from conditional independence tests."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

from tallybayes.exceptions import InputError
from tallybayes.i18n import Parameter
from tallybayes.kernels.jit import Array
from tallybayes.network.graph import find_reachable
from tallybayes.network.learning.constraints import EdgeConstraints, iter_edges, to_parent_lists
from tallybayes.network.learning.independence import IndependenceResult

# Tests the last two columns of its argument, conditional on the others.
type IndependenceTest = Callable[[Sequence[int]], IndependenceResult]

MAX_TEST_COUNT = 10**7  # per conditioning set size


class Skeleton(NamedTuple):
    """The undirected graph that remains after the tests."""

    neighbors: list[set[int]]
    separating_sets: dict[tuple[int, int], set[int]]  # of each removed edge (a, b) with a < b
    strengths: list[list[float]]  # each pair's minimum conditional mutual information


class PartiallyDirectedGraph:
    """A skeleton whose edges are being oriented."""

    def __init__(self, neighbors: list[set[int]], forbidden: Array) -> None:
        self._neighbors = neighbors
        self._forbidden = forbidden
        self._undirected = [set(adjacent) for adjacent in neighbors]
        self.parents: list[set[int]] = [set() for _ in neighbors]

    def orient_edge(self, parent: int, child: int) -> bool:
        """Orient an undirected edge unless that is forbidden or cyclic; return whether it was."""
        if child not in self._undirected[parent] or self._forbidden[child, parent]:
            return False
        if child in find_reachable(self.parents, [parent]):
            return False
        self._remove_undirected_edge(parent, child)
        self.parents[child].add(parent)
        return True

    def orient_remaining_edges(self) -> None:
        """Apply Meek's rules, and orient the first undirected edge whenever none applies."""
        while edges := [
            (a, b) for a, adjacent in enumerate(self._undirected) for b in sorted(adjacent)
        ]:
            if sum(self._is_compelled(a, b) and self.orient_edge(a, b) for a, b in edges):
                continue
            a, b = edges[0]
            if not (self.orient_edge(a, b) or self.orient_edge(b, a)):
                self._remove_undirected_edge(a, b)

    def _remove_undirected_edge(self, a: int, b: int) -> None:
        self._undirected[a].remove(b)
        self._undirected[b].remove(a)

    def _is_compelled(self, a: int, b: int) -> bool:
        """Return whether Meek's rules imply a -> b: b -> a would add a v-structure or a cycle."""
        neighbors = self._neighbors
        parents = self.parents
        if parents[a] - neighbors[b]:  # rule 1
            return True
        if any(a in parents[c] for c in parents[b]):  # rule 2
            return True
        pairs = combinations(parents[b] & self._undirected[a], 2)
        if any(c not in neighbors[d] for c, d in pairs):  # rule 3
            return True
        return any(  # rule 4
            (parents[c] & neighbors[a]) - neighbors[b] for c in parents[b] & neighbors[a]
        )


def run_pc_stable(
    test: IndependenceTest, constraints: EdgeConstraints, significance: float, max_given: int
) -> Array:
    """Return the adjacency matrix of one DAG in the equivalence class that `test` implies."""
    neighbors, separating_sets, strengths = _learn_skeleton(
        test, constraints, significance, max_given
    )
    graph = PartiallyDirectedGraph(neighbors, constraints.forbidden)
    for child, parent in iter_edges(constraints.required):
        graph.orient_edge(parent, child)
    for child, parent in iter_edges(constraints.forbidden):
        graph.orient_edge(child, parent)
    v_structures = [
        (min(strengths[a][collider], strengths[b][collider]), a, collider, b)
        for collider, adjacent in enumerate(neighbors)
        for a, b in combinations(sorted(adjacent), 2)
        if (a, b) in separating_sets and collider not in separating_sets[a, b]
    ]
    for _, a, collider, b in sorted(v_structures, reverse=True):  # the stronger one wins a conflict
        if collider not in graph.parents[a] and collider not in graph.parents[b]:
            graph.orient_edge(a, collider)
            graph.orient_edge(b, collider)
    graph.orient_remaining_edges()

    # `max_parents` keeps the required parents first, and then the strongest.
    adjacency = constraints.required.copy()
    required_parents = to_parent_lists(constraints.required)
    for child, parents in enumerate(graph.parents):
        ranking = sorted(
            (parent not in required_parents[child], -strengths[parent][child], parent)
            for parent in parents
        )
        for _, _, parent in ranking[: constraints.max_parents]:
            adjacency[child, parent] = True
    return adjacency


def _learn_skeleton(
    test: IndependenceTest, constraints: EdgeConstraints, significance: float, max_given: int
) -> Skeleton:
    is_allowed = ~(constraints.forbidden & constraints.forbidden.T)
    is_required = (constraints.required | constraints.required.T).tolist()
    neighbors = list(map(set, to_parent_lists(is_allowed)))
    separating_sets: dict[tuple[int, int], set[int]] = {}
    strengths = [[math.inf] * len(neighbors) for _ in neighbors]
    for set_size in range(min(max_given, len(neighbors)) + 1):
        # Conditioning on a snapshot makes the skeleton independent of the column order.
        snapshot = list(map(sorted, neighbors))
        _check_test_count(snapshot, set_size)
        for a, b in [(a, b) for a, adjacent in enumerate(snapshot) for b in adjacent if a < b]:
            if is_required[a][b]:
                continue
            candidates = (
                _rank_conditioning_sets(snapshot, strengths, a, b, set_size) if set_size else [()]
            )
            for conditioning_set in candidates:
                result = test([*conditioning_set, a, b])
                strengths[a][b] = strengths[b][a] = min(strengths[a][b], result.information)
                if result.p_value > significance:
                    neighbors[a].remove(b)
                    neighbors[b].remove(a)
                    separating_sets[a, b] = set(conditioning_set)
                    break
    return Skeleton(neighbors, separating_sets, strengths)


def _check_test_count(neighbors: list[list[int]], set_size: int) -> None:
    degrees = filter(None, map(len, neighbors))
    test_count = sum(degree * math.comb(degree - 1, set_size) for degree in degrees)
    if set_size > 1 and test_count > MAX_TEST_COUNT:
        raise InputError(
            "network.learning.too_many_tests",
            set_size=set_size,
            count=test_count,
            limit=MAX_TEST_COUNT,
            max_given=Parameter("max_given", set_size - 1),
        )


def _rank_conditioning_sets(
    neighbors: list[list[int]], strengths: list[list[float]], a: int, b: int, set_size: int
) -> list[tuple[int, ...]]:
    """Return the candidate sets, with those that depend most on both `a` and `b` first."""
    candidates: set[tuple[int, ...]] = set()
    for endpoint, other in (a, b), (b, a):
        if len(neighbors[endpoint]) > set_size:
            others = [node for node in neighbors[endpoint] if node != other]
            candidates.update(combinations(others, set_size))
    if len(candidates) < 2:
        return list(candidates)
    a_strengths = strengths[a]
    b_strengths = strengths[b]
    costs = {
        node: -min(a_strengths[node], b_strengths[node]) for node in neighbors[a] + neighbors[b]
    }
    ranking = sorted([(sum(map(costs.__getitem__, nodes)), nodes) for nodes in candidates])
    return [nodes for _, nodes in ranking]
