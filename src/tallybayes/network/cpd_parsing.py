"""Conversion of the `tables` argument of `BayesianNetwork` (arrays or mappings) to a `CPDSet`."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from tallybayes.exceptions import InputError
from tallybayes.kernels.jit import Array
from tallybayes.network.cpds import (
    CPDSet,
    check_all_rows_defined,
    check_cpd_sizes,
    get_row_index,
    normalize_cpds,
)
from tallybayes.network.graph import ParentLists
from tallybayes.network.variables import Name, NameIndex

type CPDLike = ArrayLike | Mapping[Name, ArrayLike | Mapping[Name, float]]


def parse_cpds(
    variables: NameIndex,
    parents: ParentLists,
    declared_states: Sequence[NameIndex | None],
    tables: Mapping[Name, CPDLike],
) -> tuple[list[NameIndex], CPDSet]:
    """Return the states and the validated CPDs. Undeclared states are inferred from `tables`."""
    if missing_names := [name for name in variables if name not in tables]:
        raise InputError("network.cpd.missing", variables=missing_names)
    states = [
        declared or NameIndex.from_states(name, _infer_states(name, tables[name]))
        for name, declared in zip(variables, declared_states, strict=True)
    ]
    cardinalities = list(map(len, states))
    check_cpd_sizes(variables, parents, cardinalities)
    arrays = [
        _parse_cpd(name, tables[name], [states[parent] for parent in parents[index]], states[index])
        for index, name in enumerate(variables)
    ]
    cpds = CPDSet(parents, cardinalities, np.concatenate(arrays, axis=None))
    return states, normalize_cpds(cpds, variables, states)


def _infer_states(variable: Name, table: object) -> Sequence[Name]:
    """Return the innermost keys of a mapping, or 0, 1, 2, ... for an array."""
    if not isinstance(table, Mapping):
        return range(_to_float_array(variable, table).shape[-1])
    rows = [row for row in table.values() if hasattr(row, "__len__")]
    if not rows:
        return list(table)
    return list(dict.fromkeys(state for row in rows for state in _infer_states(variable, row)))


def _parse_cpd(
    variable: Name, table: CPDLike, parent_states: Sequence[NameIndex], states: NameIndex
) -> Array:
    """Return the values of one CPD in row-major order, without checking the probabilities."""
    shape = (*map(len, parent_states), len(states))
    row_count = math.prod(shape[:-1])
    if not isinstance(table, Mapping):
        array = _to_float_array(variable, table)
        if array.shape not in (shape, (row_count, len(states))):
            raise InputError(
                "network.cpd.wrong_shape", variable=variable, shape=array.shape, expected=shape
            )
        return array
    array = np.zeros((row_count, len(states)))
    is_defined = np.zeros(row_count, bool)
    for key, row in table.items() if parent_states else [((), table)]:
        configuration = key if isinstance(key, tuple) else (key,)
        row_index = get_row_index(variable, configuration, parent_states)
        if isinstance(row, Mapping):
            probabilities = _to_float_array(variable, list(row.values()), ndim=1)
            array[row_index, states.get_indices(list(row))] = probabilities
        else:
            probabilities = _to_float_array(variable, row, ndim=1)
            if len(probabilities) != len(states):
                raise InputError(
                    "network.cpd.row_length",
                    variable=variable,
                    expected=len(states),
                    count=len(probabilities),
                )
            array[row_index] = probabilities
        is_defined[row_index] = True
    check_all_rows_defined(variable, is_defined, parent_states)
    return array


def _to_float_array(variable: Name, values: object, ndim: int | None = None) -> Array:
    try:
        array = np.array(values, np.float64)
    except TypeError, ValueError:
        raise InputError("network.cpd.not_numeric", variable=variable) from None
    if not array.ndim or ndim not in (None, array.ndim):
        raise InputError("network.cpd.not_numeric", variable=variable)
    return array
