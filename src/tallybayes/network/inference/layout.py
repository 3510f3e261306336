"""Compilation of a clique tree to the arrays that `kernels.junction_tree` documents.

The kernel reads one buffer of values, which holds in this order: the CPDs; the vector
0 ... 0 1 0 ... 0, whose windows are the indicator factors; and an upward and a downward message
for each clique.
"""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tallybayes.kernels import junction_tree as tree_kernels
from tallybayes.kernels.jit import Array
from tallybayes.network.inference.elimination import Clique, CliqueTree, count_cells
from tallybayes.network.inference.spec import TreeSpec

type AxisStrides = tuple[tuple[int, int], ...]  # the length and the stride of each axis
type Factor = tuple[int, Sequence[int]]  # an offset in a buffer, and a scope

# Bounds on the cells of a block, as far as the cardinalities allow.
_MIN_BLOCK_SIZE = 32
_MAX_BLOCK_SIZE = 512
_MAX_CACHED_MAP_SIZE = 512
_MAX_CACHED_ROUTE_COUNT = 1024


class BlockPartition(NamedTuple):
    """The variables of a clique that index its blocks, and those that vary within a block."""

    outer: list[int]
    inner: list[int]


class LinkTableBuilder:
    """Accumulates the kernel's links, evidence offsets and index maps."""

    def __init__(self, spec: TreeSpec) -> None:
        self._cardinalities = spec.cardinalities
        self._always_observed = spec.always_observed
        self.links: list[tuple[int, ...]] = []
        self._evidence_strides: list[tuple[int, int, int]] = []
        self._maps: list[Array] = []
        self._map_offsets: dict[AxisStrides, int] = {}
        self._total_map_size = 0

    def add_link(
        self,
        partition: BlockPartition,
        offset: int,
        scope: Sequence[int],
        message_size: int = 0,
        indicator_variable: int = -1,
    ) -> None:
        """Link a clique to the factor, message or marginal over `scope` that starts at `offset`."""
        outer, inner = partition
        strides = _compute_strides(scope, self._cardinalities)
        for variable in self._always_observed.intersection(scope):
            self._evidence_strides.append((len(self.links), variable, strides[variable]))
        inner_map = -1 if strides.keys().isdisjoint(inner) else self._add_map(inner, strides)
        outer_map = self._add_map(outer, strides)
        self.links.append((offset, message_size, inner_map, outer_map, indicator_variable))

    def build_arrays(self) -> tuple[Array, Array, Array]:
        """Return the links, the (link, variable, stride) triples of the evidence, and the maps."""
        return (
            np.array(self.links, np.int64),
            np.array(self._evidence_strides, np.int64).reshape(-1, 3),
            np.concatenate(self._maps),
        )

    def _add_map(self, variables: list[int], strides: dict[int, int]) -> int:
        """Return the offset of the index map of `variables`. Equal maps are stored once."""
        axes = tuple([(self._cardinalities[node], strides.get(node, 0)) for node in variables])
        if axes not in self._map_offsets:
            is_small = math.prod([length for length, _ in axes]) <= _MAX_CACHED_MAP_SIZE
            index_map = _get_cached_index_map(axes) if is_small else _compute_index_map(axes)
            self._map_offsets[axes] = self._total_map_size
            self._maps.append(index_map)
            self._total_map_size += len(index_map)
        return self._map_offsets[axes]


class TreeLayout:
    """The immutable arrays and buffer sizes of one junction tree."""

    def __init__(self, spec: TreeSpec, cliques: CliqueTree) -> None:
        self._spec = spec
        self._cliques = cliques
        max_cardinality = max(spec.cardinalities)
        self.indicator_offset = spec.cpd_offsets[-1] + max_cardinality
        self.message_offset = self.indicator_offset + max_cardinality
        self._separators = [spec.targets, *(sorted(clique.separator) for clique in cliques[1:])]
        self._message_sizes = [count_cells(scope, spec.cardinalities) for scope in self._separators]
        *self._message_offsets, self.buffer_size = accumulate(
            (2 * size for size in self._message_sizes), initial=self.message_offset
        )
        self.posterior_size = self._message_sizes[0]
        has_family_marginals = spec.marginal_kind == "families"
        self.marginal_size = (
            spec.cpd_offsets[-1] if has_family_marginals else sum(spec.cardinalities)
        )

        factor_cliques = [
            cliques.find_smallest_clique(spec.get_free_variables(family))
            for family in spec.families.values()
        ]
        self.factor_cliques = np.array(factor_cliques, np.intp)
        self.factor_variables = np.array(list(spec.families), np.intp)
        # For each variable: a clique, and the index of the variable among that clique's outputs.
        self._marginal_locations: dict[int, tuple[int, int]] = {}

        builder = LinkTableBuilder(spec)
        clique_rows = self._link_cliques(builder, *self._assign_to_cliques(factor_cliques))
        self.max_block_size = max(row[tree_kernels.BLOCK_SIZE] for row in clique_rows)
        self.arrays = np.array(clique_rows, np.int64), *builder.build_arrays()
        full_route = [
            (index, row[tree_kernels.FIRST_CHILD_LINK], row[tree_kernels.END_LINK])
            for index, row in enumerate(clique_rows)
        ]
        self._routes: dict[int | None, Array] = {None: np.array(full_route, np.int64)}

    def get_route(self, variable: int | None) -> Array:
        """Return the distribute pass from the root to the marginal of `variable`, or to all.

        Each row is a clique index and the range of its links to compute.
        """
        if (route := self._routes.get(variable)) is not None:
            return route
        assert variable is not None
        clique_table = self.arrays[0]
        clique_index, output_index = self._marginal_locations[variable]
        link = clique_table.item(clique_index, tree_kernels.SEPARATOR_LINK) + 1 + output_index
        steps = []
        while clique_index >= 0:
            steps.append((clique_index, link, link + 1))
            link = clique_table.item(clique_index, tree_kernels.PARENT_LINK)
            clique_index = clique_table.item(clique_index, tree_kernels.PARENT)
        route = np.array(steps[::-1], np.int64)
        if len(self._routes) < _MAX_CACHED_ROUTE_COUNT:
            self._routes[variable] = route
        return route

    @cached_property
    def decoding_table(self) -> Array:
        """Four rows: each free variable, a clique with it, its stride there, its cardinality."""
        cardinalities = self._spec.cardinalities
        entries = {}
        for clique_index, clique in enumerate(self._cliques):
            strides = _compute_strides(sorted(clique.variables), cardinalities)
            for variable, stride in strides.items():
                entries[variable] = variable, clique_index, stride, cardinalities[variable]
        return np.array(list(entries.values()), np.int64).reshape(-1, 4).T

    def _assign_to_cliques(
        self, factor_cliques: list[int]
    ) -> tuple[list[list[Factor]], list[list[int]], list[list[Factor]]]:
        """Return the CPD factors, indicator variables and marginal outputs of each clique."""
        spec = self._spec
        cliques = self._cliques
        factors: list[list[Factor]] = [[] for _ in cliques]
        indicators: list[list[int]] = [[] for _ in cliques]
        outputs: list[list[Factor]] = [[] for _ in cliques]
        state_offsets = list(accumulate(spec.cardinalities, initial=0))
        for (variable, family), factor_clique in zip(
            spec.families.items(), factor_cliques, strict=True
        ):
            factors[factor_clique].append((spec.cpd_offsets[variable], family))
            smallest_clique = cliques.find_smallest_clique(spec.get_free_variables([variable]))
            if variable in spec.sometimes_observed:
                indicators[smallest_clique].append(variable)
            if spec.marginal_kind == "families":
                outputs[factor_clique].append((spec.cpd_offsets[variable], family))
            elif spec.marginal_kind == "variables":
                self._marginal_locations[variable] = smallest_clique, len(outputs[smallest_clique])
                outputs[smallest_clique].append((state_offsets[variable], [variable]))
        return factors, indicators, outputs

    def _link_cliques(
        self,
        builder: LinkTableBuilder,
        factors: list[list[Factor]],
        indicators: list[list[int]],
        outputs: list[list[Factor]],
    ) -> list[tuple[int, ...]]:
        """Add the links of every clique to `builder`, and return the rows of the clique table."""
        cardinalities = self._spec.cardinalities
        clique_rows: list[tuple[int, ...]] = []
        parent_links = {0: -1}
        for index, clique in enumerate(self._cliques):
            partition = _partition_clique(clique, cardinalities)
            first_link = len(builder.links)
            for offset, scope in factors[index]:
                builder.add_link(partition, offset, scope)
            for variable in indicators[index]:
                builder.add_link(
                    partition, self.indicator_offset, [variable], indicator_variable=variable
                )
            first_child_link = len(builder.links)
            for sender in (*clique.children, index):
                builder.add_link(
                    partition,
                    self._message_offsets[sender],
                    self._separators[sender],
                    self._message_sizes[sender],
                )
            separator_link = len(builder.links) - 1
            for link, child in enumerate(clique.children, first_child_link):
                parent_links[child] = link
            for offset, scope in outputs[index]:
                builder.add_link(partition, offset, scope)
            link_bounds = first_link, first_child_link, separator_link, len(builder.links)
            block_size = count_cells(partition.inner, cardinalities)
            block_count = clique.cell_count // block_size
            clique_rows.append(
                (*link_bounds, block_size, block_count, clique.parent, parent_links[index])
            )
        return clique_rows


def _partition_clique(clique: Clique, cardinalities: Sequence[int]) -> BlockPartition:
    outer = sorted(clique.variables)
    inner: list[int] = []
    block_size = 1
    while outer and (
        block_size < _MIN_BLOCK_SIZE or block_size * cardinalities[outer[-1]] <= _MAX_BLOCK_SIZE
    ):
        inner.insert(0, outer.pop())
        block_size *= cardinalities[inner[0]]
    return BlockPartition(outer, inner)


def _compute_index_map(axes: AxisStrides) -> Array:
    """Return the flat offset of every joint state of `axes`, in row-major order."""
    offsets = np.zeros(1, np.uint32)
    for length, stride in axes:
        offsets = np.add.outer(offsets, np.arange(length, dtype=np.uint32) * stride).ravel()
    return offsets


_get_cached_index_map = lru_cache(4096)(_compute_index_map)  # most trees share a few shapes


def _compute_strides(scope: Sequence[int], cardinalities: Sequence[int]) -> dict[int, int]:
    """Return the row-major stride of each variable in an array over `scope`."""
    strides = {}
    stride = 1
    for variable in reversed(scope):
        strides[variable] = stride
        stride *= cardinalities[variable]
    return strides
