"""Greedy elimination orders, and the clique trees that they induce."""

import heapq
import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

type Scope = frozenset[int]
type EliminationStep = tuple[int, Scope]  # a variable, and its neighbors when it is eliminated
type UndirectedGraph = dict[int, set[int]]

_MAX_NEIGHBOR_COUNT = 40  # a larger clique is intractable
_INTRACTABLE_CELL_COUNT = 1e12
_ATTEMPT_COST = 4000  # of one elimination order, per variable, in clique cells
_MAX_ATTEMPT_COUNT = 12
_MAX_CELLS_PER_SEPARATOR_CELL = 2**16  # of a clique that absorbs further variables
_MAX_CANDIDATE_COUNT = 64  # a variable of high degree can occur in thousands of cliques
# Attempts cycle through these heuristics. From the second cycle on, the costs are perturbed.
_HEURISTICS = _WEIGHTED_MIN_FILL, _MIN_FILL, _MIN_WEIGHT = range(3)


@dataclass
class Clique:
    """A node of a `CliqueTree`. The root's `separator` holds the query variables."""

    variables: Scope
    separator: Scope
    parent: int
    cell_count: int
    children: list[int] = field(default_factory=list)


class CliqueTree(list[Clique]):
    """The cliques of an elimination order, with parents before their children."""

    def __init__(
        self, steps: Sequence[EliminationStep], root_scope: Scope, cardinalities: Sequence[int]
    ) -> None:
        root = Clique(root_scope, root_scope, -1, count_cells(root_scope, cardinalities))
        super().__init__([root])
        self._cliques_by_variable = {variable: [0] for variable in root_scope}
        for variable, neighbors in reversed(steps):
            parent_index = self.find_smallest_clique(neighbors)
            parent = self[parent_index]
            cell_count = count_cells(neighbors, cardinalities) * cardinalities[variable]
            separator_cell_count = count_cells(parent.separator, cardinalities)
            is_small = cell_count <= _MAX_CELLS_PER_SEPARATOR_CELL * separator_cell_count
            if parent.variables == neighbors and not parent.children and is_small:
                # The parent is not a maximal clique, so it absorbs the variable.
                parent.variables = neighbors | {variable}
                parent.cell_count = cell_count
                self._cliques_by_variable[variable] = [parent_index]
                continue
            parent.children.append(len(self))
            for member in (*neighbors, variable):
                self._cliques_by_variable.setdefault(member, []).append(len(self))
            self.append(Clique(neighbors | {variable}, neighbors, parent_index, cell_count))

    def find_smallest_clique(self, scope: Scope) -> int:
        """Return the index of the smallest clique, among the first few, that contains `scope`."""
        if not scope:
            return 0
        indices = min((self._cliques_by_variable[variable] for variable in scope), key=len)
        candidates = (index for index in indices if scope <= self[index].variables)
        return min(
            islice(candidates, _MAX_CANDIDATE_COUNT), key=lambda index: self[index].cell_count
        )


def build_clique_tree(
    scopes: Iterable[Scope], root_scope: Scope, cardinalities: Sequence[int], run_count: int
) -> CliqueTree | None:
    """Return a tree that eliminates all variables but `root_scope`, or None if it is intractable.

    More elimination orders are tried while that is cheaper than `run_count` runs of the best tree.
    """
    graph: UndirectedGraph = {}
    for scope in (*scopes, root_scope):
        for variable in scope:
            graph.setdefault(variable, set()).update(scope - {variable})
    best_steps = None
    best_cell_count = math.inf
    for attempt in range(_MAX_ATTEMPT_COUNT):
        if result := _find_greedy_order(graph, root_scope, cardinalities, attempt, best_cell_count):
            best_steps, best_cell_count = result
        attempt_count = attempt + 1
        if best_cell_count > _INTRACTABLE_CELL_COUNT and attempt_count >= len(_HEURISTICS):
            break
        if best_cell_count * run_count <= attempt_count * _ATTEMPT_COST * len(graph):
            break
    return None if best_steps is None else CliqueTree(best_steps, root_scope, cardinalities)


def count_cells(scope: Iterable[int], cardinalities: Sequence[int]) -> int:
    """Return the number of joint states of the variables in `scope`."""
    return math.prod(map(cardinalities.__getitem__, scope))


def _find_greedy_order(
    moral_graph: UndirectedGraph,
    root_scope: Scope,
    cardinalities: Sequence[int],
    attempt: int,
    max_cell_count: float,
) -> tuple[list[EliminationStep], int] | None:
    """Return an order and its total clique cells, or None if they reach `max_cell_count`."""
    graph = {variable: set(neighbors) for variable, neighbors in moral_graph.items()}
    heuristic = attempt % len(_HEURISTICS)
    is_perturbed = attempt >= len(_HEURISTICS)
    rng = random.Random(attempt)
    get_cardinality = cardinalities.__getitem__

    def compute_priority(variable: int) -> tuple[float, int, int]:
        neighbors = graph[variable]
        if len(neighbors) > _MAX_NEIGHBOR_COUNT:
            return math.inf, 0, variable
        separator_cell_count = count_cells(neighbors, cardinalities)
        # `neighbors - graph[node]` is `node` itself plus the ends of its fill-in edges.
        if heuristic == _MIN_FILL:
            cost = sum(len(neighbors - graph[node]) - 1 for node in neighbors)
        else:
            cost = sum(
                cardinalities[node]
                * (sum(map(get_cardinality, neighbors - graph[node])) - cardinalities[node])
                for node in neighbors
            )
        if heuristic == _MIN_WEIGHT and cost:
            cost = separator_cell_count * cardinalities[variable]
        return cost * (rng.uniform(1, 1.5) if is_perturbed else 1), separator_cell_count, variable

    priorities = {node: compute_priority(node) for node in graph if node not in root_scope}
    heap = sorted(priorities.values())
    steps = []
    total_cell_count = 0
    while priorities:
        priority = heapq.heappop(heap)
        cost, separator_cell_count, variable = priority
        if priorities.get(variable) != priority:  # a stale heap entry
            continue
        total_cell_count += separator_cell_count * cardinalities[variable]
        if cost == math.inf or total_cell_count >= max_cell_count:
            return None
        del priorities[variable]
        neighbors = graph.pop(variable)
        steps.append((variable, frozenset(neighbors)))
        affected = set(neighbors)
        for node in neighbors:
            graph[node].remove(variable)
            for new_neighbor in neighbors - graph[node] - {node}:
                affected |= graph[node] & graph[new_neighbor]
                graph[node].add(new_neighbor)
        for node in affected - root_scope - {variable}:
            priorities[node] = compute_priority(node)
            heapq.heappush(heap, priorities[node])
    return steps, total_cell_count
