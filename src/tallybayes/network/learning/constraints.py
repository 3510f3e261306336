"""Edge constraints and adjacency matrices. `adjacency[child, parent]` is true for an edge."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from tallybayes.exceptions import InputError
from tallybayes.kernels.jit import Array
from tallybayes.network.cpds import MAX_PARENT_COUNT
from tallybayes.network.graph import sort_topologically
from tallybayes.network.validation import validate_edges, validate_integer
from tallybayes.network.variables import Edge, NameIndex


def iter_edges(adjacency: Array) -> Iterable[tuple[int, int]]:
    """Return the (child, parent) pairs of an adjacency matrix."""
    children, parents = adjacency.nonzero()
    return zip(children.tolist(), parents.tolist(), strict=True)


def to_parent_lists(adjacency: Array) -> list[list[int]]:
    """Return the parents of each node of an adjacency matrix, in ascending order."""
    parents: list[list[int]] = [[] for _ in range(len(adjacency))]
    for child, parent in iter_edges(adjacency):
        parents[child].append(parent)
    return parents


@dataclass
class EdgeConstraints:
    """Adjacency matrices of the required and forbidden edges, and the maximum in-degree."""

    required: Array
    forbidden: Array
    max_parents: int

    @classmethod
    def from_edges(
        cls,
        columns: NameIndex,
        required: Iterable[Edge],
        forbidden: Iterable[Edge],
        max_parents: int | None,
    ) -> Self:
        """Validate the arguments of `learn_network`. Self-loops are always forbidden."""
        limit = MAX_PARENT_COUNT
        if max_parents is not None:
            limit = min(limit, validate_integer("max_parents", max_parents, 0))
        constraints = cls(
            required=_to_adjacency(columns, required),
            forbidden=_to_adjacency(columns, forbidden) | np.eye(len(columns), dtype=bool),
            max_parents=limit,
        )
        if constraints.required.any():
            constraints._check_satisfiable(columns)
        return constraints

    def _check_satisfiable(self, columns: NameIndex) -> None:
        sort_topologically(to_parent_lists(self.required), columns)  # rejects cycles
        for child, parent in iter_edges(self.required & self.forbidden):
            raise InputError(
                "network.learning.required_and_forbidden",
                parent=columns[parent],
                child=columns[child],
            )
        for child in np.flatnonzero(self.required.sum(axis=1) > self.max_parents).tolist():
            raise InputError(
                "network.learning.too_many_required",
                variable=columns[child],
                limit=self.max_parents,
            )


def _to_adjacency(columns: NameIndex, edges: Iterable[Edge]) -> Array:
    adjacency = np.zeros((len(columns), len(columns)), bool)
    for parent, child in validate_edges(edges):
        adjacency[columns.get_index(child), columns.get_index(parent)] = True
    return adjacency
