"""Dependency structures. The class is an implicit parent of every column."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import combinations

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.validation import InconsistentStateError, require
from tallybayes.utils.serialization import serializable

MAX_PARENT_COUNT = 8
MAX_AVERAGED_COLUMN_COUNT = 300  # every pair of columns has a table

type Family = tuple[int, ...]  # a column followed by its parents
type ParentSets = tuple[tuple[int, ...], ...]  # the parents of each column


@serializable("dependency_graph", "parents")
@dataclass(frozen=True)
class DependencyGraph:
    """A single network. Each column's parents are in descending order of gain."""

    parents: ParentSets

    @cached_property
    def families(self) -> list[Family]:
        """Each column alone, then each column with every non-empty prefix of its parents."""
        marginal_families = [(column,) for column in range(len(self.parents))]
        conditional_families = [
            (column, *parents[:length])
            for column, parents in enumerate(self.parents)
            for length in range(1, len(parents) + 1)
        ]
        return [*marginal_families, *conditional_families]

    def build_networks(self) -> list[ParentSets]:
        """Return the only network."""
        return [self.parents]

    def sort_children_first(self) -> list[int]:
        """Return the columns in reverse topological order."""
        return list(TopologicalSorter(dict(enumerate(self.parents))).static_order())[::-1]

    def validate(self, column_count: int) -> None:
        """Raise `InconsistentStateError` unless this is a DAG over `column_count` columns."""
        require(len(self.parents) == column_count, "semi_naive.invalid.column_count")
        for parents in self.parents:
            require(
                len(set(parents)) == len(parents) <= MAX_PARENT_COUNT
                and all(0 <= parent < column_count for parent in parents),
                "semi_naive.invalid.parents",
            )
        try:
            self.sort_children_first()
        except CycleError:
            raise InconsistentStateError("semi_naive.invalid.cycle") from None


@serializable("averaged_structure", "column_count", "min_count", "weighted")
@dataclass(frozen=True)
class AveragedStructure:
    """The mixture of all networks in which one column is the super-parent of the others."""

    column_count: int
    min_count: float = 1.0  # a value with a lower count is not used as a super-parent
    weighted: bool = False  # weight each super-parent by its mutual information with the class

    @cached_property
    def families(self) -> list[Family]:
        """Each column alone, then each unordered pair."""
        columns = range(self.column_count)
        return [*combinations(columns, 1), *combinations(columns, 2)]

    def build_networks(self) -> list[ParentSets]:
        """Return one network per super-parent, then Naive Bayes as the fallback."""
        columns = range(self.column_count)
        networks = [build_star(self.column_count, super_parent) for super_parent in columns]
        return [*networks, ((),) * self.column_count]

    def validate(self, column_count: int) -> None:
        """Raise `InconsistentStateError` unless this structure suits `column_count` columns."""
        require(
            self.column_count == column_count <= MAX_AVERAGED_COLUMN_COUNT,
            "semi_naive.invalid.column_count",
        )
        require(0 <= self.min_count < np.inf, "semi_naive.invalid.min_count")


def build_star(column_count: int, super_parent: int) -> ParentSets:
    """Return the network in which `super_parent` is the only parent of every other column.

    >>> build_star(3, super_parent=1)
    ((1,), (), (1,))
    """
    return tuple(
        () if column == super_parent else (super_parent,) for column in range(column_count)
    )


def stack_families(families: Sequence[Family]) -> Array:
    """Return `families` as the rows of a matrix, padded with -1."""
    max_size = max(map(len, families))
    return np.array([family + (-1,) * (max_size - len(family)) for family in families])
