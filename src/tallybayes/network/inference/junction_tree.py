"""A junction tree for one query pattern: its cost estimate and its message passing."""

import math
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tallybayes.exceptions import InputError
from tallybayes.kernels import junction_tree as tree_kernels
from tallybayes.kernels.jit import Array
from tallybayes.kernels.junction_tree import TreeArrays, TreeWorkspace
from tallybayes.network.cpds import CPDSet
from tallybayes.network.inference.elimination import build_clique_tree, count_cells
from tallybayes.network.inference.layout import TreeLayout
from tallybayes.network.inference.spec import MarginalKind, TreeSpec

MAX_MESSAGE_BYTES = 2 * 2**30
MAX_CLIQUE_CELL_COUNT = 4 * 10**9
# The cost of building a tree, per variable, in clique cells of message passing.
BUILD_COST_PER_VARIABLE = 20_000
_MAX_CACHED_BUFFER_SIZE = 2**17
_NO_MARGINALS = np.zeros(0)
_UNIT_WEIGHT = np.ones(1)


class TreewidthError(InputError):
    """Exact inference would exceed the limit on memory or on computation."""


class InferenceResult(NamedTuple):
    """The output of message passing for several rows of evidence."""

    log_evidence: Array  # (n_rows,); -inf for impossible evidence
    posteriors: Array  # (n_rows, n_joint_states) of the targets
    marginals: Array  # flat; the weighted sum over the rows


class PropagationWorkspace(NamedTuple):
    """The kernel arguments for one `CPDSet` and one semiring. Only one call uses it at a time."""

    cpds: CPDSet
    tree_arrays: TreeArrays
    buffers: TreeWorkspace


class JunctionTree:
    """Evaluates a `TreeSpec` over the CPDs of `variables`, for any `CPDSet` of the same shape.

    Construction only triangulates and estimates the cost; the arrays are built on first use.
    `run_count` is the expected number of evaluations, which bounds the search for a good order.
    """

    def __init__(
        self,
        cpds: CPDSet,
        variables: Iterable[int],
        *,
        always_observed: Collection[int] = (),
        sometimes_observed: Collection[int] = (),
        targets: Sequence[int] = (),
        marginal_kind: MarginalKind | None = None,
        run_count: int = 1,
    ) -> None:
        self.spec = spec = TreeSpec(
            cardinalities=cpds.cardinalities,
            cpd_offsets=cpds.offsets,
            families={variable: cpds.get_family(variable) for variable in sorted(variables)},
            always_observed=frozenset(always_observed),
            sometimes_observed=sometimes_observed,
            targets=tuple(targets),
            marginal_kind=marginal_kind,
        )
        scopes = map(spec.get_free_variables, spec.families.values())
        root_scope = spec.get_free_variables(targets)
        self._cliques = build_clique_tree(scopes, root_scope, spec.cardinalities, run_count)
        self._idle_workspaces: dict[int, PropagationWorkspace] = {}  # by semiring
        self.cell_count = math.inf
        self.message_bytes = math.inf
        if self._cliques:
            self.cell_count = sum(clique.cell_count for clique in self._cliques)
            # Each separator has two float64 messages.
            self.message_bytes = 16 * sum(
                count_cells(clique.separator, spec.cardinalities) for clique in self._cliques
            )

    @property
    def is_tractable(self) -> bool:
        """Whether the tree is within the limits on memory and computation."""
        return self.message_bytes <= MAX_MESSAGE_BYTES and self.cell_count <= MAX_CLIQUE_CELL_COUNT

    def check_tractable(self) -> None:
        """Raise `TreewidthError` unless the tree is tractable."""
        if not self.is_tractable:
            raise TreewidthError(
                "network.query.intractable" if self._cliques else "network.query.no_order",
                gibibytes=self.message_bytes / 2**30,
                cell_count=self.cell_count,
                max_gibibytes=MAX_MESSAGE_BYTES / 2**30,
                max_cell_count=MAX_CLIQUE_CELL_COUNT,
            )

    def run(
        self,
        cpds: CPDSet,
        codes: Array,
        weights: Array | None = None,
        *,
        distribute: bool = True,
        marginal_variable: int | None = None,
    ) -> InferenceResult:
        """Run sum-product for each row of `codes`, of shape (n_rows, n_variables).

        `distribute=False` skips the marginals, and `marginal_variable` restricts them to one.
        """
        layout = self._layout
        codes = np.ascontiguousarray(codes, np.int32)
        if weights is None:
            weights = _UNIT_WEIGHT if len(codes) == 1 else np.ones(len(codes))
        marginals = np.zeros(layout.marginal_size if self.spec.marginal_kind and distribute else 0)
        route = layout.get_route(marginal_variable)
        log_evidence, posteriors, underflow_count = self._propagate(
            cpds, tree_kernels.SUM_PRODUCT, codes, weights, route, marginals
        )
        if underflow_count:  # those rows are NaN; repeat them in log space
            mask = np.isnan(log_evidence)
            log_evidence[mask], posteriors[mask], _ = self._propagate(
                cpds, tree_kernels.LOG_SUM_PRODUCT, codes[mask], weights[mask], route, marginals
            )
        return InferenceResult(log_evidence, posteriors, marginals)

    def find_most_probable(self, cpds: CPDSet, codes: Array) -> tuple[Array, float]:
        """Return the most probable completion of one row of `codes`, and its log probability."""
        layout = self._layout
        semiring = tree_kernels.LOG_MAX_PRODUCT
        workspace = self._acquire_workspace(cpds, semiring)
        _, tree_arrays, buffers = workspace
        log_joint = np.empty(1)
        tree_kernels.propagate_evidence(
            tree_arrays,
            semiring,
            codes[None],
            _UNIT_WEIGHT,
            buffers,
            log_joint,
            np.empty((1, 1)),
            layout.get_route(None),
            _NO_MARGINALS,
        )
        assignment = np.maximum(codes, 0)
        if log_joint[0] > -np.inf:
            best_cells = np.zeros(len(tree_arrays[0]), np.int64)
            tree_kernels.trace_map_assignment(tree_arrays, buffers, best_cells)
            variables, clique_indices, strides, cardinalities = layout.decoding_table
            assignment[variables] = best_cells[clique_indices] // strides % cardinalities
        self._release_workspace(workspace, semiring)
        return assignment, float(log_joint[0])

    @cached_property
    def _layout(self) -> TreeLayout:
        self.check_tractable()
        assert self._cliques
        return TreeLayout(self.spec, self._cliques)

    def _propagate(
        self,
        cpds: CPDSet,
        semiring: int,
        codes: Array,
        weights: Array,
        route: Array,
        marginals: Array,
    ) -> tuple[Array, Array, int]:
        workspace = self._acquire_workspace(cpds, semiring)
        log_evidence = np.empty(len(codes))
        posteriors = np.empty((len(codes), self._layout.posterior_size))
        underflow_count = tree_kernels.propagate_evidence(
            workspace.tree_arrays,
            semiring,
            codes,
            weights,
            workspace.buffers,
            log_evidence,
            posteriors,
            route,
            marginals,
        )
        self._release_workspace(workspace, semiring)
        return log_evidence, posteriors, underflow_count

    def _acquire_workspace(self, cpds: CPDSet, semiring: int) -> PropagationWorkspace:
        """Take the idle workspace or allocate one. `pop` is atomic, so threads can share a tree."""
        if (workspace := self._idle_workspaces.pop(semiring, None)) and workspace.cpds is cpds:
            return workspace
        layout = self._layout
        clique_count = len(layout.arrays[0])
        link_count = len(layout.arrays[1])
        values = np.empty(layout.buffer_size)
        factor_values = values[: layout.message_offset]
        factor_values[: len(cpds.values)] = cpds.values
        factor_values[len(cpds.values) :] = 0
        factor_values[layout.indicator_offset] = 1
        if semiring != tree_kernels.SUM_PRODUCT:
            with np.errstate(divide="ignore"):
                np.log(factor_values, out=factor_values)
        # A lower bound on each clique's nonzero products, with which the kernel detects underflow.
        lower_bounds = np.ones(clique_count)
        factor_minima = cpds.min_positive_values[layout.factor_variables]
        np.multiply.at(lower_bounds, layout.factor_cliques, factor_minima)
        buffers = (
            values,
            np.empty(layout.max_block_size),
            np.empty(clique_count),
            np.empty(link_count, np.int64),
        )
        return PropagationWorkspace(cpds, (*layout.arrays, lower_bounds), buffers)

    def _release_workspace(self, workspace: PropagationWorkspace, semiring: int) -> None:
        if self._layout.buffer_size <= _MAX_CACHED_BUFFER_SIZE:
            self._idle_workspaces[semiring] = workspace
