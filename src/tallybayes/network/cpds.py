"""Storage and validation of tabular conditional probability distributions (CPDs).

A CPD has one axis per parent and a last axis for its variable. A *row* is the distribution for one
parent configuration; rows are numbered with the last parent varying fastest. A *family* is a
variable's parents followed by the variable.
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise, product
from typing import NamedTuple

import numpy as np

from tallybayes.exceptions import InputError
from tallybayes.i18n import Message
from tallybayes.kernels.jit import Array
from tallybayes.network.graph import ParentLists, sort_topologically
from tallybayes.network.variables import Name, NameIndex

MAX_CELL_COUNT = 2**25  # of all CPDs together
MAX_PARENT_COUNT = 30
_ROUNDING_TOLERANCE = 0.0101  # accepts 0.33 0.33 0.33
_EXACT_TOLERANCE = 1e-13  # rows within this are not normalized, so a file round trip is exact


class CPDRowError(InputError):
    """Row `row_index` of the CPD of `variable` is not a probability distribution."""

    def __init__(self, code: str, variable: int, row_index: int, /, **values: object) -> None:
        super().__init__(code, **values)
        self.variable = variable
        self.row_index = row_index


@dataclass(frozen=True)
class CPDSet:
    """All CPDs of a network, concatenated in `values` so that one NumPy call processes them all.

    The same layout also holds counts and pseudocounts.
    """

    parents: ParentLists
    cardinalities: Sequence[int]
    values: Array

    @cached_property
    def row_counts(self) -> list[int]:
        """The number of parent configurations of each variable."""
        return [math.prod(map(self.cardinalities.__getitem__, nodes)) for nodes in self.parents]

    @cached_property
    def offsets(self) -> list[int]:
        """The start of each CPD in `values`, followed by the total length."""
        return [0, *accumulate(map(operator.mul, self.row_counts, self.cardinalities, strict=True))]

    @cached_property
    def arrays(self) -> list[Array]:
        """A view of each CPD, with one axis per member of its family."""
        arrays = []
        for variable, (start, stop) in enumerate(pairwise(self.offsets)):
            shape = [self.cardinalities[member] for member in self.get_family(variable)]
            arrays.append(self.values[start:stop].reshape(shape))
        return arrays

    @cached_property
    def has_zero(self) -> list[bool]:
        """Whether each CPD contains a zero probability."""
        return list(np.logical_or.reduceat(self.values == 0, self.offsets[:-1]).tolist())

    @cached_property
    def min_positive_values(self) -> Array:
        """The smallest positive probability of each CPD."""
        return np.minimum.reduceat(np.where(self.values > 0, self.values, 1), self.offsets[:-1])

    @cached_property
    def topological_order(self) -> list[int]:
        """The variables, with parents before their children."""
        return sort_topologically(self.parents)

    def get_family(self, variable: int) -> tuple[int, ...]:
        """Return the parents of `variable`, followed by `variable`."""
        return (*self.parents[variable], variable)

    def sum_rows(self, values: Array) -> tuple[Array, Array]:
        """Return the sum and the length of each row of `values`, which has this set's layout."""
        lengths = np.array(self.cardinalities).repeat(self.row_counts)
        return np.add.reduceat(values, lengths.cumsum() - lengths), lengths


class NetworkComponents(NamedTuple):
    """A validated network: its variables, the states of each, and the CPDs."""

    variables: NameIndex
    states: list[NameIndex]
    cpds: CPDSet


def check_cpd_size(variable: Name, shape: Sequence[int], previous_cell_count: int = 0) -> int:
    """Check a CPD's size before it is allocated, and return the running total of cells."""
    cell_count = previous_cell_count + math.prod(shape[: MAX_PARENT_COUNT + 1])
    if cell_count > MAX_CELL_COUNT or len(shape) > MAX_PARENT_COUNT + 1:
        raise InputError(
            "network.cpd.too_large",
            variable=variable,
            parent_count=len(shape) - 1,
            max_parent_count=MAX_PARENT_COUNT,
            max_cell_count=MAX_CELL_COUNT,
        )
    return cell_count


def check_cpd_sizes(
    variables: Sequence[Name], parents: ParentLists, cardinalities: Sequence[int]
) -> None:
    """Raise `InputError` if the CPDs of this structure would exceed the size limits."""
    cell_count = 0
    for variable, name in enumerate(variables):
        shape = [cardinalities[member] for member in (*parents[variable], variable)]
        cell_count = check_cpd_size(name, shape, cell_count)


def normalize_cpds(cpds: CPDSet, variables: Sequence[Name], states: Sequence[NameIndex]) -> CPDSet:
    """Return `cpds` with rounded rows rescaled to sum to 1. Other errors raise `CPDRowError`."""

    def make_row_error(code: str, row_index: int, **values: object) -> CPDRowError:
        variable = 0
        while row_index >= cpds.row_counts[variable]:
            row_index -= cpds.row_counts[variable]
            variable += 1
        row = _describe_row([states[parent] for parent in cpds.parents[variable]], row_index)
        return CPDRowError(
            code, variable, row_index, variable=variables[variable], row=row, **values
        )

    values = cpds.values
    if not 0 <= values.min() <= values.max() <= 1 + _ROUNDING_TOLERANCE:
        is_in_range = (values >= 0) & (values <= 1 + _ROUNDING_TOLERANCE)
        invalid_counts, _ = cpds.sum_rows(~is_in_range)
        raise make_row_error("network.cpd.out_of_range", int(invalid_counts.nonzero()[0][0]))
    sums, lengths = cpds.sum_rows(values)
    errors = abs(sums - 1)
    max_error = errors.max()
    if max_error <= _EXACT_TOLERANCE:
        return cpds
    if max_error > _ROUNDING_TOLERANCE:
        row_index = int(np.argmax(errors > _ROUNDING_TOLERANCE))
        raise make_row_error("network.cpd.not_normalized", row_index, total=float(sums[row_index]))
    divisors = np.where(errors > _EXACT_TOLERANCE, sums, 1)
    return replace(cpds, values=values / divisors.repeat(lengths))


def get_row_index(
    variable: Name, configuration: Sequence[Name], parent_states: Sequence[NameIndex]
) -> int:
    """Return the index of the row for a `configuration` of parent states."""
    if len(configuration) != len(parent_states):
        raise InputError(
            "network.cpd.configuration_length",
            variable=variable,
            state_count=len(configuration),
            parent_count=len(parent_states),
        )
    row_index = 0
    for state, states in zip(configuration, parent_states, strict=True):
        row_index = row_index * len(states) + states.get_index(state)
    return row_index


def check_all_rows_defined(
    variable: Name, is_defined: Array, parent_states: Sequence[NameIndex]
) -> None:
    """Raise `InputError` for the first row whose entry in `is_defined` is false."""
    if not is_defined.all():
        row = _describe_row(parent_states, int(is_defined.argmin()))
        raise InputError("network.cpd.missing_row", variable=variable, row=row)


def list_configurations(states: Sequence[NameIndex]) -> Sequence[Name]:
    """Return the joint states in row-major order: names for one variable, tuples for several."""
    return states[0] if len(states) == 1 else list(product(*states))


def _describe_row(parent_states: Sequence[NameIndex], row_index: int) -> Message:
    if not parent_states:
        return Message("network.cpd.only_row")
    configuration: list[Name] = []
    for states in reversed(parent_states):
        row_index, code = divmod(row_index, len(states))
        configuration.insert(0, states[code])
    return Message("network.cpd.row", states=configuration)
