"""Exact inference for many rows of evidence, grouped by missingness pattern."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.kernels.threading import WORK_PER_TASK, map_in_threads, split_range
from tallybayes.network.cpds import CPDSet
from tallybayes.network.inference.junction_tree import (
    BUILD_COST_PER_VARIABLE,
    InferenceResult,
    JunctionTree,
)
from tallybayes.preprocessing.encoding import factorize_combinations

type VariableSet = tuple[int, ...]
# Takes the variables that are always observed, those sometimes observed, and the row count.
type TreeFactory = Callable[[VariableSet, VariableSet, int], JunctionTree]

_MAX_TASK_COUNT = 16
_MAX_TASK_BYTES = 2**26  # a tree that needs more memory runs on one thread
_MIN_BUILDS_TO_SPLIT = 20  # patterns are counted only if the work exceeds this many tree builds


class EvidenceGroup(NamedTuple):
    """A junction tree and the rows that it evaluates."""

    tree: JunctionTree
    row_indices: Array


def to_variable_set(mask: Array) -> VariableSet:
    """Return the indices of the true entries of `mask`, in a hashable form."""
    return tuple(mask.nonzero()[0].tolist())


def group_rows(codes: Array, build_tree: TreeFactory) -> list[EvidenceGroup]:
    """Return one group for all rows or, if that costs more, one per missingness pattern."""
    row_count, variable_count = codes.shape
    is_observed = codes >= 0
    is_always_observed = is_observed.all(axis=0)
    sometimes_observed = to_variable_set(is_observed.any(axis=0) & ~is_always_observed)
    shared_tree = build_tree(to_variable_set(is_always_observed), sometimes_observed, row_count)
    shared_cost = shared_tree.cell_count * row_count
    build_cost = variable_count * BUILD_COST_PER_VARIABLE
    if sometimes_observed and shared_cost > _MIN_BUILDS_TO_SPLIT * build_cost:
        example_rows, pattern_ids = factorize_combinations(is_observed.T[list(sometimes_observed)])
        if not shared_tree.is_tractable or shared_cost > 2 * build_cost * len(example_rows):
            boundaries = np.bincount(pattern_ids).cumsum()[:-1]
            rows_by_pattern = np.split(np.argsort(pattern_ids, kind="stable"), boundaries)
            groups = []
            for example_row, row_indices in zip(example_rows, rows_by_pattern, strict=True):
                tree = build_tree(to_variable_set(is_observed[example_row]), (), len(row_indices))
                tree.check_tractable()
                groups.append(EvidenceGroup(tree, row_indices))
            return groups
    shared_tree.check_tractable()
    return [EvidenceGroup(shared_tree, np.arange(row_count))]


def run_groups(
    cpds: CPDSet, groups: list[EvidenceGroup], codes: Array, weights: Array | None = None
) -> InferenceResult:
    """Evaluate every row. The tasks depend only on the input, so sums are reproducible."""

    def run_task(task: EvidenceGroup) -> InferenceResult:
        task_weights = None if weights is None else weights[task.row_indices]
        return task.tree.run(cpds, codes[task.row_indices], task_weights)

    merged = None
    for group in groups:
        tasks = _split_group(group, cpds)
        for task, result in zip(tasks, map_in_threads(run_task, tasks), strict=True):
            if len(task.row_indices) == len(codes):
                return result
            if merged is None:
                merged = InferenceResult(
                    log_evidence=np.empty(len(codes)),
                    posteriors=np.empty((len(codes), result.posteriors.shape[1])),
                    marginals=np.zeros_like(result.marginals),
                )
            merged.log_evidence[task.row_indices] = result.log_evidence
            merged.posteriors[task.row_indices] = result.posteriors
            merged.marginals[:] += result.marginals
    assert merged is not None
    return merged


def _split_group(group: EvidenceGroup, cpds: CPDSet) -> list[EvidenceGroup]:
    tree, row_indices = group
    # Each task holds the messages, a copy of the CPDs, and marginals of up to the same size.
    if tree.message_bytes + 2 * cpds.values.nbytes > _MAX_TASK_BYTES:
        return [group]
    task_count = min(int(tree.cell_count) * len(row_indices) // WORK_PER_TASK, _MAX_TASK_COUNT)
    return [
        EvidenceGroup(tree, row_indices[start:stop])
        for start, stop in split_range(len(row_indices), task_count)
    ]
