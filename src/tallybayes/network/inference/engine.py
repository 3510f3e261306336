"""Exact inference: selects, prunes and caches the junction tree for each query."""

import itertools
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Self

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.network.cpds import CPDSet
from tallybayes.network.graph import find_connected, find_reachable
from tallybayes.network.inference.batches import (
    VariableSet,
    group_rows,
    run_groups,
    to_variable_set,
)
from tallybayes.network.inference.junction_tree import (
    BUILD_COST_PER_VARIABLE,
    InferenceResult,
    JunctionTree,
)
from tallybayes.network.variables import MISSING_CODE

# A full tree of at most this size runs many times in the time that building a pruned one takes.
_SMALL_TREE_CELL_COUNT = 4000
_LARGE_TREE_CELL_COUNT = 10**7
_TREE_CACHE_SIZE = 32
_CONFLICT_SEARCH_BUDGET = 2 * 10**8  # clique cells spent on a more precise error message


class InferenceEngine:
    """Evaluates queries on one `CPDSet`, with LRU caches of trees keyed by query pattern.

    Evidence is an int32 array with one state code, or `MISSING_CODE`, per variable.
    """

    def __init__(self, cpds: CPDSet) -> None:
        self._cpds = cpds
        self._variables = range(len(cpds.cardinalities))
        cache = lru_cache(_TREE_CACHE_SIZE)
        self._get_query_tree = cache(partial(_build_query_tree, cpds))
        self._get_pruned_trees = cache(self._build_pruned_trees)
        self._get_max_product_tree = cache(partial(JunctionTree, cpds, self._variables))
        self._get_query_counter = cache(lambda *pattern: itertools.count())

    def __reduce__(self) -> tuple[type[Self], tuple[CPDSet]]:
        return type(self), (self._cpds,)  # the caches cannot be pickled

    def compute_marginals(self, codes: Array) -> Array | None:
        """Return the concatenated posteriors of all variables, or None for impossible evidence."""
        if self._full_tree.cell_count <= _LARGE_TREE_CELL_COUNT:
            trees = [self._full_tree]
        else:
            trees = self._get_pruned_trees(to_variable_set(codes >= 0))
        marginals = None
        for tree in trees:
            result = tree.run(self._cpds, codes[None])
            if result.log_evidence[0] == -np.inf:
                return None
            if marginals is None:
                marginals = result.marginals
            else:  # a tree leaves zeros for the variables that it does not contain
                marginals = np.where(marginals > 0, marginals, result.marginals)
        assert marginals is not None
        marginals /= np.add.reduceat(marginals, self._state_offsets).repeat(self._cardinalities)
        return marginals

    def query_rows(self, targets: Sequence[int], codes: Array) -> InferenceResult:
        """Run variable elimination for each row of `codes`.

        `log_evidence` is the probability of the evidence only if there are no `targets`, because
        factors that cannot affect the posterior are pruned.
        """
        groups = group_rows(codes, partial(self._get_query_tree, tuple(targets)))
        return run_groups(self._cpds, groups, codes)

    def query_row(self, targets: Sequence[int], codes: Array) -> tuple[float, Array]:
        """Return `log_evidence` and the posterior of `query_rows` for a single row."""
        if len(targets) > 1 or not self._should_use_full_tree(targets, codes):
            tree = self._get_query_tree(tuple(targets), to_variable_set(codes >= 0), (), 1)
            log_evidence, posteriors, _ = tree.run(self._cpds, codes[None])
            return log_evidence.item(), posteriors[0]
        target = targets[0] if targets else None
        log_evidence, _, marginals = self._full_tree.run(
            self._cpds, codes[None], distribute=target is not None, marginal_variable=target
        )
        if target is not None and log_evidence.item() > -np.inf:
            start = self._state_offsets.item(target)
            marginals = marginals[start : start + self._cpds.cardinalities[target]]
            marginals /= sum(marginals.tolist())
        return log_evidence.item(), marginals

    def find_most_probable(self, codes: Array) -> tuple[Array, float]:
        """Return the most probable completion of `codes`, and its log probability."""
        if self._is_small:
            tree = self._full_tree
        else:
            tree = self._get_max_product_tree(always_observed=to_variable_set(codes >= 0))
        return tree.find_most_probable(self._cpds, codes)

    def find_minimal_conflict(self, codes: Array) -> Array:
        """Remove observations from impossible evidence for as long as it stays impossible."""
        conflict = codes.copy()
        budget = float(_CONFLICT_SEARCH_BUDGET)
        for variable in to_variable_set(codes >= 0):
            conflict[variable] = MISSING_CODE
            tree = _build_query_tree(self._cpds, (), to_variable_set(conflict >= 0), (), 1)
            budget -= tree.cell_count + len(tree.spec.families) * BUILD_COST_PER_VARIABLE
            if budget < 0 or tree.run(self._cpds, conflict[None]).log_evidence[0] > -np.inf:
                conflict[variable] = codes[variable]
            if budget < 0:
                break
        return conflict

    @cached_property
    def _full_tree(self) -> JunctionTree:
        """The tree over all variables, which accepts any evidence."""
        return JunctionTree(
            self._cpds,
            self._variables,
            sometimes_observed=self._variables,
            marginal_kind="variables",
            run_count=10,
        )

    @cached_property
    def _is_small(self) -> bool:
        return (
            len(self._cpds.values) <= _SMALL_TREE_CELL_COUNT
            and self._full_tree.cell_count <= _SMALL_TREE_CELL_COUNT
        )

    @cached_property
    def _cardinalities(self) -> Array:
        return np.array(self._cpds.cardinalities)

    @cached_property
    def _state_offsets(self) -> Array:
        offsets: Array = np.cumsum(self._cardinalities) - self._cardinalities
        return offsets

    def _should_use_full_tree(self, targets: Sequence[int], codes: Array) -> bool:
        """A pruned tree is worth building only if its pattern recurs before it is evicted."""
        if self._is_small:
            return True
        previous_count = next(self._get_query_counter(*targets, (codes >= 0).tobytes()))
        if previous_count or self._get_query_counter.cache_info().currsize < _TREE_CACHE_SIZE:
            return False
        return self._full_tree.cell_count <= len(codes) * BUILD_COST_PER_VARIABLE // 4

    def _build_pruned_trees(self, observed: VariableSet) -> list[JunctionTree]:
        """Cover all variables with trees over the ancestors of the evidence and of one leaf each.

        High treewidth often comes from moral edges of unobserved children, which these trees omit.
        The full tree is returned instead if it is cheaper.
        """
        cpds = self._cpds
        full_tree = self._full_tree
        budget = full_tree.cell_count if full_tree.is_tractable else np.inf
        if len(self._variables) * BUILD_COST_PER_VARIABLE > budget:
            return [full_tree]
        evidence_ancestors = find_reachable(cpds.parents, observed)
        trees = []
        covered: set[int] = set()
        for leaf in reversed(cpds.topological_order):
            if leaf in covered:
                continue
            variables = evidence_ancestors | find_reachable(cpds.parents, [leaf])
            covered |= variables
            tree = JunctionTree(
                cpds, variables, always_observed=observed, marginal_kind="variables"
            )
            trees.append(tree)
            # The build cost is amortized over 20 calls, because the trees are cached.
            budget -= tree.cell_count + len(variables) * BUILD_COST_PER_VARIABLE / 20
            if not full_tree.is_tractable:
                tree.check_tractable()
            elif budget < 0 or not tree.is_tractable:
                return [full_tree]
        return trees


def _build_query_tree(
    cpds: CPDSet,
    targets: VariableSet,
    always_observed: VariableSet,
    sometimes_observed: VariableSet,
    run_count: int,
) -> JunctionTree:
    """Build the tree of one query pattern, without barren or d-separated variables."""
    fixed_variables = set(always_observed) - set(targets)
    variables: Iterable[int] = find_reachable(
        cpds.parents, [*targets, *always_observed, *sometimes_observed]
    )
    if targets:
        # A d-separated factor matters only if it can make the evidence impossible.
        sources = set(targets)
        for variable in variables:
            if cpds.has_zero[variable]:
                sources.update(cpds.get_family(variable))
        relevant = find_connected(
            cpds.parents, sources - fixed_variables, variables, fixed_variables
        )
        variables = [
            variable
            for variable in variables
            if cpds.has_zero[variable] or not relevant.isdisjoint(cpds.get_family(variable))
        ]
    return JunctionTree(
        cpds,
        variables,
        always_observed=fixed_variables,
        sometimes_observed={*always_observed, *sometimes_observed} - fixed_variables,
        targets=targets,
        run_count=run_count,
    )
