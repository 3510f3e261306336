"""The graph of a network, addressed by variable names."""

from collections.abc import Iterable
from itertools import chain

from tallybayes.exceptions import InputError
from tallybayes.network.graph import (
    ParentLists,
    find_markov_blanket,
    is_d_separated,
    sort_topologically,
)
from tallybayes.network.validation import validate_edges
from tallybayes.network.variables import Edge, Name, NameIndex


class NetworkStructure:
    """A directed acyclic graph of named variables.

    The variables are ordered by first occurrence in `leading_nodes`, `edges` and `trailing_nodes`.
    """

    _variables: NameIndex
    _parents: ParentLists

    def __init__(
        self, edges: Iterable[Edge], leading_nodes: Iterable[Name], trailing_nodes: Iterable[Name]
    ) -> None:
        edges = validate_edges(edges)
        names = dict.fromkeys(chain(leading_nodes, chain.from_iterable(edges), trailing_nodes))
        variables = NameIndex.from_variables(names)
        if not variables:
            raise InputError("network.graph.empty")
        parents: list[list[int]] = [[] for _ in variables]
        for parent, child in dict.fromkeys(edges):
            parents[variables.get_index(child)].append(variables.get_index(parent))
        sort_topologically(parents, variables)  # rejects cycles
        self._variables = variables
        self._parents = parents

    @property
    def nodes(self) -> list[Name]:
        """The names of the variables."""
        return list(self._variables)

    @property
    def edges(self) -> list[Edge]:
        """The (parent, child) pairs, grouped by child."""
        return [
            (self._variables[parent], child)
            for child, parents in zip(self._variables, self._parents, strict=True)
            for parent in parents
        ]

    def parents(self, variable: Name) -> list[Name]:
        """Return the parents of a variable.

        Parameters
        ----------
        variable : str or number
            The name of a variable.

        Returns
        -------
        list
            The parents, in the order of the axes of the variable's table.

        Examples
        --------
        >>> import tallybayes as tb
        >>> tb.BayesianNetwork([("rain", "wet"), ("sprinkler", "wet")]).parents("wet")
        ['rain', 'sprinkler']
        """
        parents = self._parents[self._variables.get_index(variable)]
        return [self._variables[parent] for parent in parents]

    def markov_blanket(self, variable: Name) -> list[Name]:
        """Return the Markov blanket of a variable.

        Parameters
        ----------
        variable : str or number
            The name of a variable.

        Returns
        -------
        list
            Its parents, its children and their other parents, in the order of `nodes`.

        Examples
        --------
        >>> import tallybayes as tb
        >>> tb.BayesianNetwork([("rain", "wet"), ("sprinkler", "wet")]).markov_blanket("rain")
        ['wet', 'sprinkler']
        """
        blanket = find_markov_blanket(self._parents, self._variables.get_index(variable))
        return [self._variables[node] for node in blanket]

    def d_separated(self, one: Name, other: Name, given: Name = ()) -> bool:
        """Test two sets of variables for d-separation.

        Parameters
        ----------
        one, other : name or list of names
            The variables to test.
        given : name or list of names, default=()
            The conditioning set. It must be disjoint from `one` and `other`.

        Returns
        -------
        bool
            Whether the graph implies that `one` is independent of `other` given `given`.

        Examples
        --------
        >>> import tallybayes as tb
        >>> net = tb.BayesianNetwork([("rain", "wet"), ("sprinkler", "wet")])
        >>> net.d_separated("rain", "sprinkler"), net.d_separated("rain", "sprinkler", "wet")
        (True, False)
        """
        first = set(self._variables.get_indices(one))
        second = set(self._variables.get_indices(other))
        conditioning_set = set(self._variables.get_indices(given))
        if overlap := (first | second) & conditioning_set:
            names = [self._variables[node] for node in overlap]
            raise InputError("network.graph.tested_and_given", names=names)
        return is_d_separated(self._parents, first, second, conditioning_set)
