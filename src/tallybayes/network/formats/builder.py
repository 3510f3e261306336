"""The parsers' common output, and all validation that does not depend on the format."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, product, repeat

import numpy as np

from tallybayes.exceptions import InputError, suggest_name
from tallybayes.network.cpds import (
    CPDRowError,
    CPDSet,
    NetworkComponents,
    check_all_rows_defined,
    check_cpd_size,
    get_row_index,
    normalize_cpds,
)
from tallybayes.network.formats.escaping import restore_names
from tallybayes.network.graph import CyclicGraphError, sort_topologically
from tallybayes.network.variables import Name, NameIndex

# A line number, the parent states (None for the default row), and the probabilities.
type LabeledRow = tuple[int, tuple[str, ...] | None, list[float]]

UNTRACKED_LINE = 1  # the line number that the fast path records

_NUMBER = re.compile(r"[-+]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?+[0-9]++)?+")


class LineError(InputError):
    """An error on one `line` of a network file."""

    def __init__(self, line: int, code: str, /, **values: object) -> None:
        super().__init__(code, **values)
        self.line = line


def add_error_line(error: InputError, line: int) -> LineError:
    """Return `error` as a `LineError`, keeping its line if it has one."""
    if isinstance(error, LineError):
        return error
    return LineError(line, error.message.key, **error.message.values)


def parse_probability(token: str, line: int) -> float:
    """Parse a decimal number. Unlike `float`, reject nan, inf and underscores."""
    if not _NUMBER.fullmatch(token):
        raise LineError(line, "network.syntax.invalid_number", token=token[:40])
    return float(token)


@dataclass(slots=True)
class CPDDefinition:
    """A CPD as written in a file: either a flat list of `values`, or labeled `rows`."""

    line: int
    child: str
    parents: list[str]
    values: list[float] | None = None
    value_lines: list[int] = field(default_factory=list)  # empty on the fast path
    is_child_major: bool = False  # whether the child's state varies slowest in `values`
    rows: list[LabeledRow] = field(default_factory=list)


class NetworkBuilder:
    """Collects variables and CPDs in any order, and validates them in `build`."""

    def __init__(self) -> None:
        self._states: dict[str, NameIndex] = {}
        self._declaration_lines: dict[str, int] = {}
        self._name_properties: dict[str, str] = {}
        self._definitions: dict[str, CPDDefinition] = {}

    def add_variable(
        self, line: int, name: str, states: Sequence[str], name_property: str = ""
    ) -> None:
        """Declare a variable. `name_property` is the value of its `NAMES_PROPERTY`, if any."""
        if name in self._states:
            previous_line = self._declaration_lines[name]
            raise LineError(
                line, "network.file.duplicate_variable", variable=name, previous_line=previous_line
            )
        try:
            self._states[name] = NameIndex.from_states(name, states)
        except InputError as error:
            raise add_error_line(error, line) from None
        self._declaration_lines[name] = line
        self._name_properties[name] = name_property

    def add_cpd(self, definition: CPDDefinition) -> None:
        """Define the CPD of a variable, which may be declared later."""
        child = definition.child
        if previous := self._definitions.get(child):
            raise LineError(
                definition.line,
                "network.file.duplicate_cpd",
                variable=child,
                previous_line=previous.line,
            )
        if len({child, *definition.parents}) <= len(definition.parents):
            raise LineError(definition.line, "network.file.duplicate_parent", variable=child)
        self._definitions[child] = definition

    def build(self) -> NetworkComponents:
        """Return the validated network, with its original names restored."""
        if not self._states:
            raise LineError(1, "network.file.no_variables")
        values_by_variable, cell_count = self._collect_values()
        names = list(self._states)
        states = list(self._states.values())
        indices = {name: index for index, name in enumerate(names)}
        parents = [[indices[node] for node in self._definitions[name].parents] for name in names]
        values = chain.from_iterable(map(values_by_variable.__getitem__, names))
        cpds = CPDSet(parents, list(map(len, states)), np.fromiter(values, float, cell_count))
        try:
            cpds = normalize_cpds(cpds, names, states)
            sort_topologically(parents, names)
        except CPDRowError as error:
            line = self._find_row_line(self._definitions[names[error.variable]], error.row_index)
            raise add_error_line(error, line) from None
        except CyclicGraphError as error:
            line = max(self._definitions[names[node]].line for node in error.nodes)
            raise add_error_line(error, line) from None
        restored = self._restore_names() if any(self._name_properties.values()) else self._states
        return NetworkComponents(NameIndex.from_variables(restored), list(restored.values()), cpds)

    def _collect_values(self) -> tuple[dict[str, Iterable[float]], int]:
        """Return the row-major values of each CPD, and their total number."""
        values_by_variable = {}
        cell_count = 0
        for child, definition in self._definitions.items():
            try:
                family_states = self._get_family_states(definition)
                cell_count = check_cpd_size(child, list(map(len, family_states)), cell_count)
                values_by_variable[child] = _flatten_values(definition, family_states)
            except InputError as error:
                raise add_error_line(error, definition.line) from None
        for name, line in self._declaration_lines.items():
            if name not in values_by_variable:
                raise LineError(line, "network.file.missing_cpd", variable=name)
        return values_by_variable, cell_count

    def _get_family_states(self, definition: CPDDefinition) -> list[NameIndex]:
        try:
            return [self._states[name] for name in (*definition.parents, definition.child)]
        except KeyError as error:
            (name,) = error.args
            suggestion = suggest_name(name, self._states)
            raise InputError(
                "network.file.undeclared", variable=name, suggestion=suggestion
            ) from None

    def _find_row_line(self, definition: CPDDefinition, row_index: int) -> int:
        family_states = self._get_family_states(definition)
        if definition.values is None:
            line, _, _ = _order_rows(definition, family_states)[row_index]
            return line
        if definition.value_lines:
            return definition.value_lines[row_index * len(family_states[-1])]
        return definition.line

    def _restore_names(self) -> dict[Name, NameIndex]:
        restored: dict[Name, NameIndex] = {}
        for name, states in self._states.items():
            line = self._declaration_lines[name]
            if name_property := self._name_properties[name]:
                try:
                    name, state_names = restore_names(name, states, name_property)
                    states = NameIndex.from_states(name, state_names)
                except InputError as error:
                    raise add_error_line(error, line) from None
            if name in restored:
                raise LineError(line, "network.file.duplicate_restored_name", variable=name)
            restored[name] = states
        return restored


def _flatten_values(definition: CPDDefinition, family_states: list[NameIndex]) -> Iterable[float]:
    values = definition.values
    if values is None:
        return chain.from_iterable([row for _, _, row in _order_rows(definition, family_states)])
    if definition.rows:
        raise InputError("network.file.table_and_rows", variable=definition.child)
    state_count = len(family_states[-1])
    row_count = math.prod(map(len, family_states[:-1]))
    if len(values) != row_count * state_count:
        raise InputError(
            "network.file.value_count",
            variable=definition.child,
            count=len(values),
            expected=row_count * state_count,
            row_count=row_count,
            state_count=state_count,
        )
    if definition.is_child_major and row_count > 1:
        return chain.from_iterable(values[index::row_count] for index in range(row_count))
    return values


def _order_rows(definition: CPDDefinition, family_states: list[NameIndex]) -> list[LabeledRow]:
    """Return one row per parent configuration, filling undefined ones with the default row."""
    child = definition.child
    *parent_states, states = family_states
    row_count = math.prod(map(len, parent_states))
    if len(definition.rows) == row_count:
        rows_by_labels = {row[1]: row for row in definition.rows if len(row[2]) == len(states)}
        with suppress(KeyError):  # an invalid row, a default row, or a label such as 1.0 for 1
            return list(map(rows_by_labels.__getitem__, product(*parent_states)))
    rows_by_index: dict[int, LabeledRow] = {}
    default_row = None
    for row in definition.rows:
        line, labels, values = row
        if len(values) != len(states):
            raise LineError(
                line,
                "network.cpd.row_length",
                variable=child,
                expected=len(states),
                count=len(values),
            )
        if labels is None:
            default_row = row
            continue
        try:
            row_index = get_row_index(child, labels, parent_states)
        except InputError as error:
            raise add_error_line(error, line) from None
        if row_index in rows_by_index:
            previous_line, _, _ = rows_by_index[row_index]
            raise LineError(
                line, "network.file.duplicate_row", variable=child, previous_line=previous_line
            )
        rows_by_index[row_index] = row
    if default_row:
        return list(map(rows_by_index.get, range(row_count), repeat(default_row)))
    is_defined = np.zeros(row_count, bool)
    is_defined[list(rows_by_index)] = True
    check_all_rows_defined(child, is_defined, parent_states)
    return [rows_by_index[row_index] for row_index in range(row_count)]
