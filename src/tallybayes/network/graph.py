"""Algorithms on a directed acyclic graph, stored as the parent lists of the nodes 0, 1, 2, ..."""

from collections.abc import Collection, Container, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

from tallybayes.exceptions import InputError

type ParentLists = Sequence[Sequence[int]]


class CyclicGraphError(InputError):
    """The edges form a cycle, whose node indices are `nodes`."""

    def __init__(self, nodes: Sequence[int], names: Sequence[object]) -> None:
        super().__init__("network.graph.cycle", names=[names[node] for node in nodes])
        self.nodes = nodes


def sort_topologically(parents: ParentLists, names: Sequence[object] = ()) -> list[int]:
    """Return the nodes with parents before their children (Kahn's algorithm).

    A cycle raises `CyclicGraphError`, whose message uses `names`.
    """
    children = get_children(parents)
    in_degrees = list(map(len, parents))
    # Roots are ordered by first occurrence. Seeded samples depend on this order.
    nodes = dict.fromkeys(
        [node for child, child_parents in enumerate(parents) for node in (child, *child_parents)]
    )
    order = [node for node in nodes if not in_degrees[node]]
    for node in order:
        for child in children[node]:
            in_degrees[child] -= 1
            if not in_degrees[child]:
                order.append(child)
    if len(order) < len(parents):
        try:  # graphlib is several times slower, but it reports the cycle
            TopologicalSorter(dict(enumerate(parents))).prepare()
        except CycleError as error:
            raise CyclicGraphError(error.args[1], names or range(len(parents))) from None
    return order


def get_children(parents: ParentLists) -> list[list[int]]:
    """Return the children of each node."""
    children: list[list[int]] = [[] for _ in parents]
    for child, child_parents in enumerate(parents):
        for parent in child_parents:
            children[parent].append(child)
    return children


def find_reachable(adjacency: Sequence[Iterable[int]], sources: Iterable[int]) -> set[int]:
    """Return `sources` and the nodes reachable from them: with parent lists, their ancestors."""
    visited = set(sources)
    stack = list(visited)
    while stack:
        for node in adjacency[stack.pop()]:
            if node not in visited:
                visited.add(node)
                stack.append(node)
    return visited


def find_connected(
    parents: ParentLists, sources: Iterable[int], subgraph: Iterable[int], blocked: Container[int]
) -> set[int]:
    """Return the nodes connected to `sources` in the moral graph of `subgraph` minus `blocked`."""
    adjacency: list[list[int]] = [[] for _ in parents]
    for child in subgraph:
        family = [node for node in (*parents[child], child) if node not in blocked]
        # A star connects the same nodes as the family's clique, with fewer edges.
        for node in family[1:]:
            adjacency[node].append(family[0])
            adjacency[family[0]].append(node)
    return find_reachable(adjacency, sources)


def is_d_separated(
    parents: ParentLists, first: set[int], second: set[int], given: Collection[int]
) -> bool:
    """Return whether `given` separates `first` from `second` in the moralized ancestral graph."""
    ancestors = find_reachable(parents, [*first, *second, *given])
    return second.isdisjoint(find_connected(parents, first, ancestors, given))


def find_markov_blanket(parents: ParentLists, node: int) -> list[int]:
    """Return the parents, children and co-parents of `node`, in ascending order."""
    families = ((*child_parents, child) for child, child_parents in enumerate(parents))
    return sorted({member for family in families if node in family for member in family} - {node})
