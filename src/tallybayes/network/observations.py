"""Encoding of a table as a matrix of state codes.

The matrix has the shape (n_rows, n_variables), is int32 and column-major, and holds
`MISSING_CODE` for a missing value.
"""

import logging
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from tallybayes.exceptions import CellError, InputError, suggest_name
from tallybayes.i18n import Message
from tallybayes.kernels.jit import Array
from tallybayes.kernels.threading import WORK_PER_TASK, map_in_threads, split_range
from tallybayes.network.variables import MISSING_CODE, Name, NameIndex
from tallybayes.preprocessing.columns import is_missing
from tallybayes.preprocessing.encoding import (
    FactorizedColumn,
    factorize_column,
    get_category_name,
)
from tallybayes.preprocessing.input_table import InputTable
from tallybayes.preprocessing.inputs import to_input_table
from tallybayes.preprocessing.labels import validate_sample_weight

MAX_STATE_COUNT = 1000
_MAX_NON_INTEGER_STATE_COUNT = 20  # a column with more is continuous

logger = logging.getLogger("tallybayes")


def to_observation_table(data: object) -> InputTable:
    """Wrap `data` without converting its columns to a common dtype."""
    if isinstance(data, str) or hasattr(data, "__fspath__"):
        raise InputError("network.data.path_given", path=str(data))
    table = to_input_table(data, keep_dtypes=True)
    NameIndex.from_columns(table.column_names)  # rejects dict keys such as 1 and "1"
    return table


def encode_training_table(
    data: object,
    variables: NameIndex,
    declared_states: Sequence[NameIndex | None],
    sample_weight: ArrayLike | None,
) -> tuple[Array, list[NameIndex], Array | None]:
    """Return the codes, the states and the weights of the rows with nonzero weight."""
    table = to_observation_table(data)
    if not table.row_count:
        raise InputError("network.data.no_rows")
    column_indices = _match_columns(table, variables)
    pairs = zip(variables, column_indices, strict=True)
    if missing_names := [name for name, column_index in pairs if column_index is None]:
        suggestion = suggest_name(missing_names[0], table.column_names)
        raise InputError("network.data.missing_columns", names=missing_names, suggestion=suggestion)
    weights = None
    row_indices = None
    if sample_weight is not None:
        weights = validate_sample_weight(sample_weight, table.row_count)
        if not weights.all():
            row_indices = np.flatnonzero(weights)
            weights = weights[row_indices]
    codes, states = encode_columns(table, column_indices, declared_states, row_indices)
    return codes, states, weights


def encode_evidence_table(
    data: object, variables: NameIndex, states: Sequence[NameIndex], ignored_variable: int | None
) -> Array:
    """Return the codes of `data`. Variables without a column are missing in every row."""
    table = to_observation_table(data)
    column_indices = _match_columns(table, variables)
    if ignored_variable is not None:
        column_indices[ignored_variable] = None
    codes, _ = encode_columns(table, column_indices, states)
    return codes


def encode_columns(
    table: InputTable,
    column_indices: Sequence[int | None],
    declared_states: Sequence[NameIndex | None] | None = None,
    row_indices: Array | None = None,
) -> tuple[Array, list[NameIndex]]:
    """Encode one column of `table` per variable, and return the codes and the states.

    States that are not declared are inferred from the selected `row_indices`. A variable whose
    column index is None must have declared states.
    """
    row_count = table.row_count if row_indices is None else len(row_indices)
    codes = np.empty((len(column_indices), row_count), np.int32)

    def encode_variable(variable: int) -> NameIndex:
        states = declared_states[variable] if declared_states else None
        if (column_index := column_indices[variable]) is None:
            assert states is not None
            codes[variable] = MISSING_CODE
            return states
        name = table.column_names[column_index]
        try:
            column = factorize_column(table, column_index)
        except TypeError:
            raise InputError("network.data.nested_value", column=name) from None
        if row_indices is not None:
            column = column.take_rows(row_indices)
        states = states or _infer_states(name, column)
        try:
            state_codes = list(map(states.get_code, column.values))
        except InputError:
            _check_known_states(name, column, states, row_indices)
            raise
        column.encode(state_codes, out=codes[variable])
        return states

    def encode_variables(bounds: tuple[int, int]) -> list[NameIndex]:
        return list(map(encode_variable, range(*bounds)))

    present_count = sum(column_index is not None for column_index in column_indices)
    tasks = split_range(len(codes), table.row_count * present_count // WORK_PER_TASK)
    results = map_in_threads(encode_variables, tasks)
    return codes.T, [states for task_states in results for states in task_states]


def _match_columns(table: InputTable, variables: NameIndex) -> list[int | None]:
    """Return each variable's column index, or None. Unmatched columns are logged."""
    column_indices: list[int | None] = [None] * len(variables)
    unknown_names = []
    for column_index, name in enumerate(table.column_names):
        if (variable := variables.find_index(name)) is None:
            unknown_names.append(name)
        else:
            column_indices[variable] = column_index
    if len(unknown_names) == len(table.column_names):
        raise InputError("network.data.no_matching_column", variables=list(variables))
    if unknown_names:
        logger.warning(Message("network.data.ignored_columns", names=unknown_names))
    return column_indices


def _check_known_states(
    name: str | int, column: FactorizedColumn, states: NameIndex, row_indices: Array | None
) -> None:
    """Raise `CellError` for the first row of `column` whose value is not in `states`."""
    for value_index in _order_by_first_row(column):
        try:
            states.get_code(column.values[value_index])
        except InputError as error:
            row_index = column.find_first_row(value_index)
            if row_indices is not None:
                row_index = row_indices.item(row_index)
            raise CellError(error.message, row_index, name) from None


def _order_by_first_row(column: FactorizedColumn) -> list[int]:
    """Return the indices of `column.values` in order of first occurrence."""
    return list(dict.fromkeys(column.codes.tolist()))


def _infer_states(name: Name, column: FactorizedColumn) -> NameIndex:
    """Return the sorted distinct values of `column` as states."""
    values = [value for value in column.values if type(value) is str or not is_missing(value)]
    if not values:
        raise InputError("network.data.empty_column", column=name)
    non_integer_count = sum(isinstance(value, float) and not value.is_integer() for value in values)
    if len(values) > MAX_STATE_COUNT or non_integer_count > _MAX_NON_INTEGER_STATE_COUNT:
        raise InputError("network.data.too_many_states", column=name, count=len(values))
    has_missing = len(values) < len(column.values)
    if len(set(map(get_category_name, values))) < len(values):
        # Equivalent values such as "1" and "1.0" are one state, named by its first occurrence.
        first_values: dict[str | None, Name] = {}
        for value_index in _order_by_first_row(column):
            value = column.values[value_index]
            first_values.setdefault(get_category_name(value), value)
        first_values.pop(None, None)
        values = list(first_values.values())
    if has_missing and not non_integer_count:  # NaN has upcast integers to floats
        values = [int(value) if isinstance(value, float) else value for value in values]
    try:
        values.sort()
    except TypeError:
        values.sort(key=str)
    return NameIndex.from_states(name, values)
